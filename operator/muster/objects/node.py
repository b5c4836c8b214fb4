"""A node, as scheduling sees it."""

import sys
from collections.abc import Mapping

import msgspec

from muster.objects import wire
from muster.objects.quantity import LIMIT, amount
from muster.objects.selectors import Labels

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"


class Node(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """Two versions of a node are equal unless they differ in something that scheduling reads."""

    uid: str
    name: str
    labels: Labels
    taints: tuple[wire.Taint, ...]
    unschedulable: bool
    allocatable: Mapping[str, int]
    """CPU is in millicores."""
    images: Mapping[str, int]
    """The size in bytes of each image that the node has, under each of its names."""
    declared_features: tuple[str, ...] = ()

    @classmethod
    def parse(cls, manifest: wire.Json) -> "Node":
        return cls.of(msgspec.convert(manifest, wire.Node))

    @classmethod
    def of(cls, node: wire.Node) -> "Node":
        return cls(
            uid=node.metadata.uid,
            name=sys.intern(node.metadata.name),
            labels=node.metadata.labels or {},
            taints=node.spec.taints,
            unschedulable=node.spec.unschedulable,
            allocatable={
                resource: min(amount(resource, quantity), LIMIT)
                for resource, quantity in node.status.allocatable.items()
            },
            images={
                sys.intern(name): image.size_bytes
                for image in node.status.images
                for name in image.names or ()
            },
            declared_features=tuple(map(sys.intern, node.status.declared_features or ())),
        )
