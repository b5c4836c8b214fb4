"""What a pod needs of a node, and how many GPUs nodes have for it, as resources or as devices."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from muster.objects.constraints import NodeAffinity, Tolerations
from muster.objects.pod import Pod
from muster.objects.quantity import CPU, MEMORY
from muster.objects.requests import Requests
from muster.plugins.dynamic_resources.demand import Criteria, Demands, NoSuchClass, Unfit
from muster.plugins.dynamic_resources.extended import ExtendedResources
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.ledger import Ledger
from muster.plugins.dynamic_resources.references import NotReady, references
from muster.state.arrays import Rows, Vector
from muster.state.cluster import Cluster

Source = str | Criteria
"""A kind of GPU: an extended resource, or the devices that a request of a claim selects."""


class Need(msgspec.Struct, frozen=True, cache_hash=True):
    """What a pod takes from its node."""

    cpu: int
    memory: int
    gpus: int
    source: Source | None


class PodClass(msgspec.Struct, frozen=True, cache_hash=True):
    """Pods that can use the same GPUs. Their node affinity is what says which models they accept."""

    need: Need
    affinity: NodeAffinity
    tolerations: Tolerations


class Count(NamedTuple):
    """The GPUs of one kind on each of some rows."""

    total: Vector
    free: Vector


class Gpus:
    """Counts the GPUs that pods ask for and that nodes have."""

    def __init__(self, cluster: Cluster, resources: Collection[str], device_classes: Collection[str]) -> None:
        self._nodes = cluster.nodes
        self._resources = tuple(resources)
        self._device_classes = device_classes
        self._inventory = cluster.index(Inventory)
        self._ledger = cluster.index(Ledger)
        self._demands = cluster.index(Demands)
        self._extended = cluster.index(ExtendedResources)

    def need(self, pod: Pod) -> Need:
        """Of several kinds of GPU, only the one of which the pod wants most counts."""
        return _need(
            pod.requests, self._resources, tuple(self._claimed(pod)) if pod.shape.resource_claims else ()
        )

    def _claimed(self, pod: Pod) -> Iterator[tuple[Criteria, int]]:
        """A request counts by its first alternative. A claim that other pods have allocated takes nothing."""
        with suppress(NotReady, NoSuchClass, Unfit):  # DynamicResources says what is wrong.
            for _, claim, is_own in references(pod, self._ledger):
                if is_own or not claim.stored:
                    for request, *_ in self._demands.of(claim.manifest).requests:
                        if request.class_name in self._device_classes:
                            yield request.criteria, request.count or 1

    def class_of(self, pod: Pod) -> PodClass:
        affinity = pod.shape.node_affinity
        return PodClass(
            self.need(pod), NodeAffinity(affinity.selector, affinity.required), pod.shape.tolerations
        )

    def has_devices(self, source: Source) -> bool:
        """Whether any GPUs of this kind may be devices. A DeviceClass can provide an extended resource."""
        return not isinstance(source, str) or source in self._extended.classes

    def count(self, source: Source, rows: Rows) -> Count:
        if not isinstance(source, str):
            supply = self._inventory.supply(source, rows)
            return Count(supply.matching, supply.free)
        columns = self._nodes.resource(source)
        total, free = columns.allocatable[rows], columns.free[rows]
        if criteria := self._extended.criteria(source):
            devices = self.count(criteria, rows)
            return Count(np.where(total, total, devices.total), np.where(total, free, devices.free))
        return Count(total, free)


@lru_cache(maxsize=1024)
def _need(requests: Requests, resources: tuple[str, ...], claimed: tuple[tuple[Criteria, int], ...]) -> Need:
    wanted: dict[Source, int] = {name: amount for name, amount in requests.amounts if name in resources}
    for criteria, count in claimed:
        wanted[criteria] = wanted.get(criteria, 0) + count
    source = max(wanted, key=wanted.__getitem__, default=None)
    return Need(requests.get(CPU), requests.get(MEMORY), wanted[source] if source else 0, source)
