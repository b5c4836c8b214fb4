"""The part of a pod's spec that decides where it fits, compiled once for all the pods that share it."""

from collections.abc import Iterator
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from muster.objects import wire
from muster.objects.constraints import AffinityTerm, NodeAffinity, SpreadConstraint, Toleration, Tolerations
from muster.objects.quantity import amount
from muster.objects.requests import is_sidecar, pod_requests

ANY_ADDRESS = "0.0.0.0"

_ANYWHERE = NodeAffinity()


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class ScalarRequest(NamedTuple):
    """One container's request for a resource with a domain, such as nvidia.com/gpu."""

    container: str
    resource: str
    amount: int
    is_transient: bool
    """Whether the container ends before the next one starts."""
    position: tuple[int, int]
    """Of the container, init containers first, and of the resource among its sorted requests."""


class PodShape:
    """Interned: two pods have the same shape exactly if they have the same PodShape object."""

    __slots__ = (
        "__weakref__",
        "affinity_terms",
        "host_ports",
        "images",
        "node_affinity",
        "node_features",
        "requests",
        "resource_claims",
        "resource_names",
        "scalar_requests",
        "spread_constraints",
        "tolerations",
        "unsupported",
        "volumes",
    )

    def __init__(self, namespace: str, spec: wire.PodSpec, volumes: list[wire.Volume]) -> None:
        affinity = spec.affinity or {}
        containers = (*spec.init_containers, *spec.containers)
        self.requests = pod_requests(spec)
        self.resource_names = tuple(
            {name for each in containers for name in (*each.resources.requests, *each.resources.limits)}
        )
        self.scalar_requests: tuple[ScalarRequest, ...] = ()
        if any("/" in name for name in self.resource_names):
            self.scalar_requests = tuple(_scalar_requests(spec))
        self.node_affinity = _ANYWHERE
        if spec.node_selector or affinity.get("nodeAffinity"):
            self.node_affinity = NodeAffinity.parse(spec.node_selector, affinity.get("nodeAffinity"))
        self.tolerations = Tolerations(tuple(map(Toleration.parse, spec.tolerations)))
        self.affinity_terms = tuple(AffinityTerm.parse_all(affinity, namespace)) if affinity else ()
        self.spread_constraints = tuple(map(SpreadConstraint.parse, spec.topology_spread_constraints))
        self.host_ports = tuple(dict.fromkeys(_host_ports(spec)))
        self.images = tuple(container.image for container in containers)
        self.volumes: tuple[wire.Json, ...] = tuple(map(msgspec.to_builtins, volumes))
        self.resource_claims = spec.resource_claims
        self.node_features = tuple(_node_features(spec))
        self.unsupported = tuple(_unsupported(spec, self.tolerations))


_shapes: WeakValueDictionary[bytes, PodShape] = WeakValueDictionary()
_encode = msgspec.json.Encoder().encode
_sources = attrgetter(*wire.Volume.__struct_fields__[3:])
_shaping_fields = attrgetter(
    "containers",
    "init_containers",
    "overhead",
    "resources",
    "node_selector",
    "affinity",
    "tolerations",
    "topology_spread_constraints",
    "resource_claims",
    "host_network",
    "host_users",
    "workload_ref",
    "scheduling_group",
)


def shape_of(namespace: str, spec: wire.PodSpec) -> PodShape:
    # Every pod has a token volume under a name of its own, which would make every shape different.
    volumes = [volume for volume in spec.volumes if any(_sources(volume))]
    key = blake2b(_encode((namespace, volumes, _shaping_fields(spec))), digest_size=16).digest()
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = PodShape(namespace, spec, volumes)
    return shape


def _scalar_requests(spec: wire.PodSpec) -> Iterator[ScalarRequest]:
    for index, container in enumerate((*spec.init_containers, *spec.containers)):
        is_transient = index < len(spec.init_containers) and not is_sidecar(container)
        for rank, (resource, quantity) in enumerate(sorted(container.resources.requests.items())):
            if "/" in resource and (count := amount(resource, quantity)):
                yield ScalarRequest(container.name, resource, count, is_transient, (index, rank))


def _host_ports(spec: wire.PodSpec) -> Iterator[HostPort]:
    for container in (*filter(is_sidecar, spec.init_containers), *spec.containers):
        for port in container.ports:
            if port.host_port > 0:
                yield HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ANY_ADDRESS)


def _node_features(spec: wire.PodSpec) -> Iterator[str]:
    """What the kubelet must declare, under its names."""
    containers = (*spec.init_containers, *spec.containers)
    if any(
        rule.action == "RestartAllContainers"
        for each in containers
        for rule in each.restart_policy_rules or ()
    ):
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    if any(mount.bind_mount_options for each in containers for mount in each.volume_mounts or ()):
        yield "VolumeBindMountOptions"


def _unsupported(spec: wire.PodSpec, tolerations: Tolerations) -> Iterator[str]:
    """The scheduling features in use that muster does not implement."""
    if spec.workload_ref is not None:
        yield "spec.workloadRef"
    if spec.scheduling_group is not None:
        yield "spec.schedulingGroup"
    for operator in sorted({each.operator for each in tolerations.each} - {"", "Equal", "Exists"}):
        yield f"the toleration operator {operator}"
