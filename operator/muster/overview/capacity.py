"""What is used, kept, free and stranded on the nodes, and the largest gang that would fit there."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from muster.engine import View
from muster.objects.node import ZONE_LABEL, Node
from muster.objects.pod import Pod
from muster.objects.quantity import PODS
from muster.objects.requests import Requests
from muster.overview.resources import is_gpu, plain, reported
from muster.overview.usage import running_pods
from muster.state.arrays import ALL, Mask
from muster.state.nodes import NodeTable

Column = NDArray[np.float64]
"""An amount for each row of the node table. Floats add up without overflowing."""

MEMBER_SIZES = (1, 2, 4, 8)
"""The GPUs a member for which the largest gang is given."""

_RACK = re.compile(r"(.*[/._-])?rack(-?(id|name))?")
_OTHER_DOMAINS = ("nvidia.com/gpu.clique", ZONE_LABEL)
_DOWN = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Amounts(Struct, omit_defaults=True, rename="camel"):
    """One resource on some nodes, in cores, bytes or units."""

    total: float
    used: float
    kept: float
    """Idle, and held for a preemptor or a reservation."""
    unavailable: float
    """Idle, on nodes that are cordoned or not ready."""
    free: float
    stranded: float | None = None
    """Of GPUs only: the part of `free` that the waiting work cannot use, as `simulate` measures it."""
    largest_gang: dict[int, int] | None = None
    """Of GPUs only: how many members the free ones would take, by the GPUs of a member."""


class NodeGroup(Struct):
    name: str
    """A node's name or a label's value. Empty for the nodes that lack the label."""
    nodes: int
    resources: dict[str, Amounts]


def rack_label(nodes: NodeTable) -> str | None:
    """The node label that seems to name racks, or failing that NVLink domains or zones."""
    keys = set().union(*(node.labels for node in nodes))
    racks = sorted(filter(_RACK.fullmatch, keys))
    return next((key for key in (*racks, *_OTHER_DOMAINS) if key in keys), None)


class Capacity:
    """The nodes at one moment. It must not outlive the next change to the engine."""

    def __init__(self, view: View, kept_elsewhere: Iterable[tuple[Pod, str]] = ()) -> None:
        """`kept_elsewhere` is room that another process holds: pods, each with the name of its node."""
        self._nodes = nodes = view.cluster.nodes
        self.resources = reported(nodes)
        self._open = nodes.present & ~nodes.categories(_is_closed, _is_closed, False).among([True], ALL)
        self._held = self._requests(pair for hold in view.holds() for pair in hold.pods)
        self._promised = self._requests(kept_elsewhere)
        self._columns: dict[str, dict[str, Column]] = {}
        self._gpus = list(filter(is_gpu, self.resources))
        unusable = self._unusable_share(self._demand(view)) if self._gpus else 0.0
        for resource in self._gpus:
            states = self._states(resource)
            states["stranded"] = states["free"] * unusable

    def whole(self) -> NodeGroup:
        return self._groups([""], np.zeros(self._nodes.size, np.intp))[0]

    def by_label(self, key: str) -> list[NodeGroup]:
        label = self._nodes.label(key)
        groups = self._groups([value or "" for value in label.values], label.codes)
        return sorted((each for each in groups if each.nodes), key=_natural_order)

    def by_node(self) -> list[NodeGroup]:
        groups = self._groups([info.name for info in self._nodes.infos], np.arange(self._nodes.size))
        return sorted((each for each in groups if each.nodes), key=_natural_order)

    def _requests(self, pods: Iterable[tuple[Pod, str]]) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for pod, node_name in pods:
            if info := self._nodes.find(node_name):
                for resource, amount in pod.requests.amounts:
                    if resource not in columns:
                        columns[resource] = np.zeros(self._nodes.size)
                    columns[resource][info.row] += amount
        return columns

    def _states(self, resource: str) -> dict[str, Column]:
        """By the names of the fields of Amounts. Room that is held while a pod still runs in it is used."""
        if resource not in self._columns:
            stored, held = self._nodes.resource(resource), self._held.get(resource, 0.0)
            total = stored.allocatable.astype(np.float64)
            used = (stored.requested - held) * (total > 0)
            idle = np.maximum(total - used, 0)
            kept = np.minimum(held + self._promised.get(resource, 0.0), idle) * self._open
            self._columns[resource] = {
                "total": total,
                "used": used.astype(np.float64),
                "kept": kept,
                "unavailable": idle * ~self._open,
                "free": (idle - kept) * self._open,
            }
        return self._columns[resource]

    def _unusable_share(self, demand: Mapping[Requests, int]) -> Column:
        """For each node with free GPUs, the part of the demand for which it has too little left."""
        rows = np.flatnonzero(sum(self._states(resource)["free"] for resource in self._gpus))
        free = {each: self._states(each)["free"][rows] for each in (*self.resources, PODS)}
        missed = np.zeros(rows.size)
        for requests, weight in demand.items():
            lacks = [free[resource] < amount for resource, amount in requests.amounts if resource in free]
            missed += weight * np.logical_or.reduce(lacks)
        share = np.zeros(self._nodes.size)
        share[rows] = missed / max(sum(demand.values()), 1)
        return share

    def _demand(self, view: View) -> dict[Requests, int]:
        """The GPUs that waiting pods ask for or, while none does, the number of running GPU pods."""

        def gpus(requests: Requests) -> int:
            return sum(map(requests.get, self._gpus))

        waiting = Counter([pod.requests for pod in view.pending_pods()])
        if asked := {each: count * gpus(each) for each, count in waiting.items() if gpus(each)}:
            return asked
        running = Counter([pod.requests for pod in running_pods(view)])
        return {each: count for each, count in running.items() if gpus(each)}

    def _groups(self, names: Sequence[str], codes: NDArray[np.integer]) -> list[NodeGroup]:
        """`codes` has each row's place in `names`."""

        def sums(column: Column | Mask) -> list[float]:
            totals: list[float] = np.bincount(codes, column, len(names)).tolist()
            return totals

        groups = [
            NodeGroup(*each, {}) for each in zip(names, map(int, sums(self._nodes.present)), strict=True)
        ]
        slots = self._states(PODS)["free"]
        for resource in self.resources:
            states = self._states(resource)
            columns = [[plain(resource, each) for each in sums(column)] for column in states.values()]
            for group, *amounts in zip(groups, *columns, strict=True):
                if amounts[0]:
                    group.resources[resource] = Amounts(*amounts)
            for size in MEMBER_SIZES if is_gpu(resource) else ():
                members = sums(np.minimum(states["free"] // size, slots))
                for group, count in zip(groups, members, strict=True):
                    if found := group.resources.get(resource):
                        found.largest_gang = (found.largest_gang or {}) | {size: int(count)}
        return groups


def _is_closed(node: Node) -> bool:
    return node.unschedulable or any(taint.key in _DOWN for taint in node.taints)


def _natural_order(group: NodeGroup) -> tuple[bool, str]:
    """rack-2 comes before rack-10, and the nodes without the label last."""
    return not group.name, re.sub("[0-9]+", lambda digits: digits[0].zfill(12), group.name)
