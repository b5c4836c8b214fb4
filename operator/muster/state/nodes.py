"""The node table: one row a node, one NumPy column for each thing that plugins ask of all nodes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import zip_longest
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from muster.objects.constraints import NodeAffinity, Tolerations
from muster.objects.node import REGION_LABEL, ZONE_LABEL, Node
from muster.objects.pod import Pod
from muster.objects.quantity import LIMIT
from muster.objects.selectors import NodeTerm, Requirement
from muster.objects.wire import Taint
from muster.state.arrays import ALL, Mask, Rows, Vector, only
from muster.state.categories import Categories, V
from muster.state.journal import Journal
from muster.state.placement import Placement

_MAX_CATEGORIES = 128
# Pods that were bound by hand can ask for anything, so sums saturate too.
_MAX_SUM = 2 * LIMIT


class NodeInfo:
    """A node and the pods placed on it. `node` is None while pods name a node that does not exist."""

    __slots__ = ("name", "node", "non_zero", "placements", "requested", "row", "version")

    def __init__(self, name: str, row: int) -> None:
        self.name = name
        self.row = row
        self.node: Node | None = None
        self.placements: dict[str, Placement] = {}
        self.requested: dict[str, int] = {}
        self.non_zero: dict[str, int] = {}
        self.version = 0
        """While it is the same, so are the node and its pods."""

    @property
    def pods(self) -> list[Pod]:
        return [placement.pod for placement in self.placements.values()]


class ResourceColumns:
    """One resource on every node. `non_zero` is `requested` as scoring counts CPU and memory."""

    __slots__ = ("allocatable", "divisor", "free", "non_zero", "requested")

    def __init__(self, size: int) -> None:
        self.allocatable: Vector = np.zeros(size, np.int64)
        self.divisor: Vector = np.ones(size, np.int64)
        """`allocatable`, but never 0."""
        self.requested: Vector = np.zeros(size, np.int64)
        self.non_zero: Vector = np.zeros(size, np.int64)
        self.free: Vector = np.zeros(size, np.int64)

    def update(self, resource: str, infos: list[NodeInfo], rows: Rows) -> None:
        """`infos` are those of `rows`."""
        self.allocatable[rows] = [
            each.node.allocatable.get(resource, 0) if each.node else 0 for each in infos
        ]
        self.requested[rows] = [min(each.requested.get(resource, 0), _MAX_SUM) for each in infos]
        self.non_zero[rows] = [min(each.non_zero.get(resource, 0), _MAX_SUM) for each in infos]
        self.divisor[rows] = np.maximum(self.allocatable[rows], 1)
        self.free[rows] = self.allocatable[rows] - self.requested[rows]


class NodeTable:
    """A node keeps its row while it exists or has pods. Rows without a node are False in `present`.

    Columns are built when first asked for and kept up to date from then on. Do not keep one: it is
    replaced when the table grows.
    """

    def __init__(self) -> None:
        self.infos: list[NodeInfo] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.count = 0
        self.node_changes = Journal()
        self.pod_changes = Journal()
        """Changes to nodes, and to what built-in plugins read of the pods on them."""
        self.all_changes = Journal()
        """Changes to nodes, and to anything about the pods on them."""
        self.free_as_devices: Callable[[str, Rows], int] = lambda resource, rows: 0
        """How much of an extended resource some rows can give as devices. The index of those sets it."""
        self.offered_as_devices: Callable[[str, Rows], int] = lambda resource, rows: 0
        """The same, free or not, and also for the name under which a quota counts a class of devices."""
        self._by_name: dict[str, NodeInfo] = {}
        self._vacant: list[int] = []
        self._offered: Counter[str] = Counter()
        self._resources: dict[str, ResourceColumns] = {}
        self._unoffered = ResourceColumns(0)
        self._categories: dict[Hashable, Categories[Any]] = {}
        self._scan_order: NDArray[np.intp] | None = None
        self._last_usage: tuple[object, Hashable] = (None, None)
        self._grow()

    @property
    def size(self) -> int:
        """The length of every column."""
        return len(self.infos)

    def find(self, name: str) -> NodeInfo | None:
        return self._by_name.get(name)

    def each(self, rows: Rows) -> list[NodeInfo]:
        return self.infos[rows] if isinstance(rows, slice) else [self.infos[row] for row in rows.tolist()]

    def __iter__(self) -> Iterator[Node]:
        return (info.node for info in self.infos if info.node)

    # Columns

    def resource(self, resource: str) -> ResourceColumns:
        columns = self._resources.get(resource)
        if columns is None:
            if not self._offered[resource]:
                return self._unoffered
            columns = self._resources[resource] = ResourceColumns(self.size)
            columns.update(resource, self.infos, ALL)
        return columns

    def is_offered(self, resource: str) -> bool:
        """Whether any node has some of the resource allocatable."""
        return resource in self._offered

    def offering(self, resource: str, rows: Rows) -> Mask | Literal[True]:
        """Which of the rows have any of the resource. Mostly all nodes do, and then no array is needed."""
        return self._offered[resource] == self.count or self.resource(resource).allocatable[rows] > 0

    def usage(self, row: int) -> Hashable:
        """Equal for rows that are the same in every resource's columns."""
        if self._last_usage[0] != (asked := (row, self.pod_changes.version)):  # Each plugin asks in turn.
            info = self.infos[row]
            offered = info.node.allocatable if info.node else {}
            usage = (*offered.items(),), (*info.requested.items(),), (*info.non_zero.items(),)
            self._last_usage = (asked, usage)
        return self._last_usage[1]

    def total_free(self, resource: str, rows: Rows) -> int:
        """An overcommitted node counts as having none. It is summed in two halves, which cannot overflow."""
        free = np.maximum(self.resource(resource).free[rows], 0)
        counted = (int((free >> 32).sum()) << 32) + int((free & 0xFFFFFFFF).sum())
        return counted + self.free_as_devices(resource, rows)

    def categories(self, key: Hashable, read: Callable[[Node], V], absent: V) -> Categories[V]:
        """The column of what `read` returns for each node. `key` identifies `read`."""
        column = self._categories.get(key)
        if column is None:
            if len(self._categories) >= _MAX_CATEGORIES:
                del self._categories[next(iter(self._categories))]
            column = self._categories[key] = Categories(read, absent, (info.node for info in self.infos))
        return column

    def label(self, key: str) -> Categories[str | None]:
        return self.categories(("label", key), lambda node: node.labels.get(key), None)

    def names(self) -> Categories[str | None]:
        return self.categories("name", attrgetter("name"), None)

    def taints(self) -> Categories[tuple[Taint, ...]]:
        return self.categories("taints", attrgetter("taints"), ())

    def full(self, rows: Rows, value: Any, dtype: Any = np.bool_) -> NDArray[Any]:
        """A new array with `value` for each of `rows`."""
        return np.full(len(self.present[rows]), value, dtype)

    def scan_order(self) -> NDArray[np.intp]:
        """The nodes, taking one from each zone in turn, so that any stretch is a fair sample."""
        if self._scan_order is None:
            zones: dict[Hashable, list[int]] = {}
            for info in self._by_name.values():
                if info.node:
                    zone = (info.node.labels.get(REGION_LABEL), info.node.labels.get(ZONE_LABEL))
                    zones.setdefault(zone, []).append(info.row)
            rows = [row for turn in zip_longest(*zones.values()) for row in turn if row is not None]
            self._scan_order = np.array(rows, np.intp)
        return self._scan_order

    # Selecting

    def matching(self, requirements: Iterable[Requirement], rows: Rows) -> Mask:
        mask = self.full(rows, True)
        for requirement in requirements:
            mask &= _accepted(self.label(requirement.key), requirement, rows)
        return mask

    def matching_terms(self, terms: Iterable[NodeTerm], rows: Rows) -> Mask:
        """The nodes that any of the terms selects."""
        mask = self.full(rows, False)
        for term in terms:
            if term.labels or term.names:
                selected = self.matching(term.labels, rows)
                for requirement in term.names:
                    selected &= _accepted(self.names(), requirement, rows)
                mask |= selected
        return mask

    def matching_affinity(self, affinity: NodeAffinity, rows: Rows) -> Mask:
        mask = self.matching(affinity.selector.requirements, rows)
        return mask if affinity.required is None else mask & self.matching_terms(affinity.required, rows)

    def repelling(self, tolerations: Tolerations, rows: Rows) -> Mask:
        """The nodes with a taint that keeps such a pod away."""
        return self.taints().map(
            lambda taints: tolerations.untolerated(taints, "NoSchedule", "NoExecute"), rows
        )

    # Changing. Only the Cluster does.

    def row_of(self, name: str) -> int:
        """The row of this node, which is given one if it has none."""
        info = self._by_name.get(name)
        if info is None:
            if not self._vacant:
                self._grow()
            info = self._by_name[name] = self.infos[self._vacant.pop()]
            info.name = name
        return info.row

    def set_node(self, row: int, node: Node | None) -> None:
        info = self.infos[row]
        old, info.node = info.node, node
        self.count += (node is not None) - (old is not None)
        self.present[row] = node is not None
        for resource in _offered_by(node):
            self._offered[resource] += 1
        for resource in _offered_by(old):
            self._offered[resource] -= 1
            if not self._offered[resource]:
                del self._offered[resource]
                self._resources.pop(resource, None)
        for resource, columns in self._resources.items():
            columns.update(resource, [info], only(row))
        for key, column in list(self._categories.items()):
            column.update(row, node)
            if len(column.values) > 2 * self.size:
                del self._categories[key]
        self._scan_order = None
        self.node_changes.record(row)
        self.touch(row)

    def account(self, placement: Placement, sign: int) -> None:
        """Add a pod to its node (1), or take it off (-1)."""
        info, pod = self.infos[placement.row], placement.pod
        if sign > 0:
            info.placements[pod.uid] = placement
        else:
            del info.placements[pod.uid]
        for resource, amount in pod.requests.non_zero:
            info.non_zero[resource] = total = info.non_zero.get(resource, 0) + sign * amount
            if columns := self._resources.get(resource):
                columns.non_zero[info.row] = total if total < _MAX_SUM else _MAX_SUM
        for resource, amount in pod.requests.amounts:
            info.requested[resource] = total = info.requested.get(resource, 0) + sign * amount
            if not total:
                del info.requested[resource]
            if columns := self._resources.get(resource):
                columns.requested[info.row] = total = total if total < _MAX_SUM else _MAX_SUM
                columns.free[info.row] = columns.allocatable.item(info.row) - total
        self.touch(info.row)

    def touch(self, row: int) -> None:
        self.pod_changes.record(row)
        self.touch_details(row)

    def touch_details(self, row: int) -> None:
        self.all_changes.record(row)
        self.infos[row].version = self.all_changes.version

    def release_if_unused(self, row: int) -> None:
        info = self.infos[row]
        if info.node is None and not info.placements and self._by_name.get(info.name) is info:
            del self._by_name[info.name]
            self._vacant.append(row)

    def _grow(self) -> None:
        added = range(self.size, self.size + 16 + self.size // 16)
        self.infos += [NodeInfo("", row) for row in added]
        self._vacant += reversed(added)
        self.present = np.pad(self.present, (0, len(added)))
        self._resources.clear()
        self._categories.clear()
        self._unoffered = ResourceColumns(self.size)
        self.node_changes.record_all()
        self.pod_changes.record_all()
        self.all_changes.record_all()


def _offered_by(node: Node | None) -> list[str]:
    return [resource for resource, amount in node.allocatable.items() if amount] if node else []


def _accepted(column: Categories[str | None], requirement: Requirement, rows: Rows) -> Mask:
    if requirement.operator == "In":
        return column.among(requirement.values, rows)
    if requirement.operator == "NotIn":
        return ~column.among(requirement.values, rows)
    return column.map(requirement.accepts, rows)
