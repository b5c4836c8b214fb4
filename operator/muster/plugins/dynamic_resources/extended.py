"""Extended resources, such as nvidia.com/gpu, that a DeviceClass provides where a node counts none."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from muster.api.teamqueue import DEVICES_SUFFIX
from muster.objects.pod import Pod
from muster.objects.shape import ScalarRequest
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.demand import Criteria, Demands, Unfit
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.state.arrays import Mask, Rows
from muster.state.cluster import Cluster
from muster.state.placement import Index

ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"

# As the API server makes a name from a generateName.
_MAX_PREFIX, _SUFFIX_LENGTH = 58, 5

Backing = tuple[tuple[str, str], ...]
"""Some resources, in order, each with the name of its DeviceClass."""


class ExtendedResources(Index):
    """Which DeviceClass answers to which resource name."""

    def __init__(self, cluster: Cluster) -> None:
        self.classes: dict[str, str] = {}
        """By resource. It is empty on a cluster without the feature."""
        self._nodes = cluster.nodes
        self._demands = cluster.index(Demands)
        self._inventory = cluster.index(Inventory)
        self._store = cluster.stores["DeviceClass"]
        self._is_known_to_be_on = False
        self._backing = lru_cache(maxsize=256)(self._look_up)
        self._store.subscribe(lambda old, new: self._resolve())
        cluster.nodes.free_as_devices = self._total_free
        cluster.nodes.offered_as_devices = self._total

    def take_as_on(self) -> None:
        """Otherwise only a class with an extendedResourceName shows that the server has the feature on."""
        self._is_known_to_be_on = True
        self._resolve()

    def backing(self, pod: Pod) -> Backing:
        """The resources that the pod's containers request and that some class provides."""
        if not (self.classes and pod.shape.scalar_requests):
            return ()
        return self._backing(pod.shape.scalar_requests)

    def translate(self, pod: Pod, backing: Backing) -> "Translation":
        """1.34 gives an init container devices of its own, and its server lets it have only one request."""
        return _translate(pod.shape.scalar_requests, backing, may_borrow=self._is_known_to_be_on)

    def uncounted(self, resource: str, rows: Rows) -> Mask | bool:
        """The rows that have none of the resource allocatable, and so give it as devices. Mostly all do."""
        return not self._nodes.is_offered(resource) or self._nodes.resource(resource).allocatable[rows] == 0

    def criteria(self, resource: str) -> Criteria | None:
        """Which devices provide the resource, if any can."""
        if resource not in self.classes:
            return None
        return self._criteria_of(self.classes[resource])

    def _criteria_of(self, class_name: str) -> Criteria | None:
        spec = {"devices": {"requests": [_request("any", class_name, 1)]}}
        try:
            return self._demands.of({"spec": spec}).requests[0][0].criteria
        except Unfit:
            return None

    def _look_up(self, requests: tuple[ScalarRequest, ...]) -> Backing:
        wanted = sorted({each.resource for each in requests})
        return tuple((resource, self.classes[resource]) for resource in wanted if resource in self.classes)

    def _total_free(self, resource: str, rows: Rows) -> int:
        if criteria := self.criteria(resource):
            uncounted = self._nodes.present[rows] & self.uncounted(resource, rows)
            numbers = np.arange(self._nodes.size)[rows][uncounted]
            return self._inventory.total_room(criteria, numbers)
        return 0

    def _total(self, resource: str, rows: Rows) -> int:
        is_class = resource.endswith(DEVICES_SUFFIX)
        if (
            criteria := self._criteria_of(resource.removesuffix(DEVICES_SUFFIX))
            if is_class
            else self.criteria(resource)
        ):
            numbers = np.arange(self._nodes.size)[rows][
                self._nodes.present[rows] & self.uncounted(resource, rows)
            ]
            return self._inventory.total_room(criteria, numbers, "matching")
        return 0

    def _resolve(self) -> None:
        """Of two classes with one name for their resource the newer wins, and then the first by name."""
        self._backing.cache_clear()
        by_name = sorted(self._store, key=lambda each: each["metadata"]["name"], reverse=True)
        self.classes = {
            resource: each["metadata"]["name"]
            for each in sorted(
                by_name, key=lambda each: str(each["metadata"].get("creationTimestamp") or "~")
            )
            if (resource := (each.get("spec") or {}).get("extendedResourceName"))
        }
        if self.classes or self._is_known_to_be_on:
            names = (each["metadata"]["name"] for each in by_name)
            self.classes |= {IMPLICIT_PREFIX + name: name for name in names}


class Translation(NamedTuple):
    """A pod's extended resources as a claim. Neither part is to be changed."""

    spec: Json
    mappings: list[Json]
    """Which container gets the devices of which request, for the pod's status."""


@lru_cache(maxsize=256)
def _translate(wanted: tuple[ScalarRequest, ...], backing: Backing, may_borrow: bool) -> Translation:
    if not may_borrow:
        wanted = tuple(each._replace(is_transient=False) for each in wanted)
    requests: list[Json] = []
    mappings: list[Json] = []
    for resource, class_name in backing:
        counts: dict[str, int] = {}
        for each, name, count in _assign([each for each in wanted if each.resource == resource]):
            counts[name] = count
            mappings.append({"containerName": each.container, "resourceName": resource, "requestName": name})
        requests += (_request(name, class_name, count) for name, count in counts.items())
    return Translation({"devices": {"requests": sorted(requests, key=lambda each: each["name"])}}, mappings)


def _assign(wanted: Sequence[ScalarRequest]) -> Iterator[tuple[ScalarRequest, str, int]]:
    """The requests, by name and count, whose devices each container gets of one resource.

    An init container borrows those of the containers that start after it has ended. Init containers run one
    at a time, so a single further request covers the most that any of them still lacks.
    """
    lasting = [each for each in wanted if not each.is_transient]
    lacking: dict[ScalarRequest, int] = {}
    for each in wanted:
        if not each.is_transient:
            yield each, _name(each), each.amount
            continue
        lacks = each.amount
        for lender in lasting:
            if lender.position > each.position and lacks > 0:
                lacks -= lender.amount
                yield each, _name(lender), lender.amount
        if lacks > 0:
            lacking[each] = lacks
    for each in lacking:
        neediest = max(lacking, key=lacking.__getitem__)
        yield each, _name(neediest), lacking[neediest]


def _name(wanted: ScalarRequest) -> str:
    return "container-{}-request-{}".format(*wanted.position)


def _request(name: str, class_name: str, count: int) -> Json:
    exactly = {"deviceClassName": class_name, "allocationMode": "ExactCount", "count": count}
    return {"name": name, "exactly": exactly}


def claim_name(pod: Pod) -> str:
    """It follows from the pod's UID, so that no retry or crash can give a pod two claims."""
    suffix = blake2b(pod.uid.encode()).hexdigest()[:_SUFFIX_LENGTH]
    return f"{pod.name}-extended-resources-"[:_MAX_PREFIX] + suffix


def owner_of(claim: Json) -> str | None:
    """The UID of the pod for whose extended resources some scheduler has made the claim, if one has."""
    metadata = claim["metadata"]
    if (metadata.get("annotations") or {}).get(ANNOTATION) != "true":
        return None
    return next(
        (each.get("uid") for each in metadata.get("ownerReferences") or () if each.get("controller")), None
    )
