"""How many pods of some size each node could take for a unit, going by resources alone.

The figure is an upper bound: it ignores every other filter, and is generous about what gives way. So where
it says too few, there is no need to run a filter, to lift a hold, or to wake the unit.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import add, sub
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.engine.policy.priority import RANK_DTYPE, Claimant, Terms
from muster.state.arrays import Mask, Rows
from muster.state.cluster import Cluster
from muster.state.placement import Placement

Floats = NDArray[np.float64]
Records = NDArray[Any]

CLAIMANT = np.dtype(list(zip(Claimant._fields, (RANK_DTYPE, *"dd???qqd"), strict=True)), align=True)
_TERMS = np.dtype(list(zip(Terms._fields, (RANK_DTYPE, *"??ddqqd"), strict=True)), align=True)

# Makes up for rounding, which must never count a pod out.
_SLACK = 1 + 1e-12


class Loads(NamedTuple):
    """What is on some nodes. The pods of a node that give way on the same terms are summed as one load."""

    allocatable: Floats
    """By node and resource."""
    terms: Records
    """By node and load."""
    amounts: Floats
    """By node, load and resource."""
    counts: NDArray[np.intp]
    """How many loads each node has. The rest are empty."""
    unheld: Floats
    """By node and resource: what would be free if all that is merely held gave way."""

    def of(self, rows: Rows) -> "Loads":
        width = self.counts[rows].max(initial=1)
        return Loads(
            self.allocatable[rows],
            self.terms[rows, :width],
            self.amounts[rows, :width],
            self.counts[rows],
            self.unheld[rows],
        )

    def joined(self, other: "Loads") -> "Loads":
        """These nodes, and then the other's."""
        if (more := other.terms.shape[1] - self.terms.shape[1]) > 0:
            return self.padded(loads=more).joined(other)
        pairs = zip(self, other.padded(loads=-more) if more else other, strict=True)
        return Loads(*[np.concatenate(pair, dtype=pair[0].dtype) for pair in pairs])

    def padded(self, nodes: int = 0, loads: int = 0, resources: int = 0) -> "Loads":
        """With so many more of each, all empty."""
        return Loads(
            _padded(self.allocatable, nodes, resources),
            _padded(self.terms, nodes, loads),
            _padded(self.amounts, nodes, loads, resources),
            _padded(self.counts, nodes),
            _padded(self.unheld, nodes, resources),
        )


class Sizes(NamedTuple):
    """The requests of some pods, by pod and resource, in the form in which they divide a node's room."""

    inverse: Floats
    unlimited: Floats
    """Infinity where a resource is not requested, and otherwise 0."""


class RoomTable:
    """The loads of every node, as of the last `refresh`. It follows the resources that are asked about."""

    def __init__(
        self, cluster: Cluster, terms_of: Callable[[Placement], Terms], now: Callable[[], float]
    ) -> None:
        self.resources: list[str] = []
        self.loads = Loads(
            np.zeros((0, 0)),
            np.zeros((0, 1), _TERMS),
            np.zeros((0, 1, 0)),
            np.zeros(0, np.intp),
            np.zeros((0, 0)),
        )
        self._nodes = cluster.nodes
        self._terms_of = terms_of
        self._now = now
        self._versions: list[int] = []
        self._journal_version = 0
        self._marked: set[int] = set()

    def mark(self, rows: Iterable[int]) -> None:
        """The terms of pods on these nodes may have changed, though the pods have not."""
        self._marked.update(rows)

    def stale_rows(self) -> list[int]:
        """The rows that `refresh` must be given before the table is read. A new row reads as empty."""
        nodes = self._nodes
        if added := nodes.size - len(self._versions):
            self._versions += [-1] * added
            self.loads = self.loads.padded(nodes=added)
        touched = None if added else nodes.all_changes.since(self._journal_version)
        self._journal_version = nodes.all_changes.version
        rows = range(nodes.size) if touched is None else touched
        stale, self._marked = self._marked, set()
        stale.update(row for row in rows if nodes.infos[row].version != self._versions[row])
        return sorted(stale)

    def refresh(self, rows: Iterable[int]) -> None:
        for row in rows:
            info, sums = self._nodes.infos[row], dict[Terms, dict[str, int]]()
            for placement in info.placements.values():
                total = sums.setdefault(self._terms_of(placement), {})
                for resource, amount in placement.pod.requests.amounts:
                    total[resource] = total.get(resource, 0) + amount
            if (lacking := len(sums) - self.loads.terms.shape[1]) > 0:
                self.loads = self.loads.padded(loads=lacking)
            loads, offered = self.loads, info.node.allocatable if info.node else {}
            loads.allocatable[row] = unheld = [
                offered.get(resource, 0) * _SLACK for resource in self.resources
            ]
            loads.amounts[row], loads.counts[row] = 0, len(sums)
            for position, (terms, total) in enumerate(sums.items()):
                loads.terms[row, position] = terms
                loads.amounts[row, position] = amounts = [
                    total.get(resource, 0) for resource in self.resources
                ]
                unheld = list(map(sub, unheld, amounts)) if terms.needs_eviction else unheld
            loads.unheld[row] = unheld
            self._versions[row] = info.version

    def follow(self, requests: Iterable[tuple[str, int]]) -> int:
        """Follow those of these resources that any node offers, if no row is stale. Counts the new ones."""
        new = [name for name, _ in requests if name not in self.resources and self._nodes.is_offered(name)]
        if new:
            self.resources += new
            self.loads = self.loads.padded(resources=len(new))
            self.refresh(range(len(self._versions)))
        return len(new)

    def sizes(self, requests: Sequence[tuple[str, int]]) -> Sizes:
        amounts = dict(requests)
        wanted = [amounts.get(resource, 0) for resource in self.resources]
        inverse = [1 / amount if amount else 0.0 for amount in wanted]
        return Sizes(np.array([inverse]), np.array([[0.0 if amount else np.inf for amount in wanted]]))

    def slots(self, claimants: Records, sizes: Sizes, loads: Loads) -> Floats:
        """By node and claimant: how many pods of the claimant's size fit, at most. It may be negative."""
        # The arrays are by node, load or resource, and claimant: NumPy is quickest with the long axis last.
        is_in_the_way = ~self._gives_way(loads.terms[:, :, None], claimants)
        in_the_way = loads.amounts.transpose(0, 2, 1) @ is_in_the_way.astype(np.float64)
        fitting = (loads.allocatable[:, :, None] - in_the_way) * sizes.inverse.T + sizes.unlimited.T
        slots = np.full((len(fitting), len(claimants)), np.inf)
        for resource in range(fitting.shape[1]):  # Several times faster than a minimum over a short axis.
            np.minimum(slots, fitting[:, resource], out=slots)
        floored: Floats = np.floor(slots)
        return floored

    def _gives_way(self, terms: Records, claimants: Records) -> NDArray[np.bool_]:
        """The rules of Terms. One that applies to none of these loads is not worked out."""

        def unit(field: str) -> Records:
            return np.ascontiguousarray(claimants[field])  # Several times faster to compare.

        gives_way = _is_less(unit("rank"), terms["rank"])
        if (terms["open_to"] < np.inf).any():
            gives_way |= unit("level") == terms["open_to"]
        if terms["team"].any():
            are_apart = (terms["team"] != (teams := unit("team"))) & (terms["team"] != 0) & (teams != 0)
            gives_way = (gives_way & ~are_apart) | (are_apart & (unit("standing") > terms["standing"]))
        evicts = terms["needs_eviction"]
        gives_way &= (evicts & unit("preempts")) | (~evicts & unit("displaces"))
        gives_way |= terms["ends"] & unit("reserves")
        if (terms["lent_until"] > -np.inf).any():
            gives_way |= unit("runtime") <= terms["lent_until"] - self._now()
        if terms["owner"].any():
            gives_way |= unit("owner") == terms["owner"]
        return gives_way

    def slots_of(self, claimant: Records, size: Sizes, rows: Rows) -> Floats:
        """The same for one claimant, by row, and never below 0."""
        if claimant["preempts"][0] or claimant["reserves"][0]:
            return np.maximum(self.slots(claimant, size, self.loads.of(rows))[:, 0], 0)
        # On a full cluster, few nodes have room even if every hold gives way.
        has_room = self._has_unheld_room(size, rows)
        slots = np.zeros(len(has_room))
        if has_room.any():
            numbers = np.arange(len(self._versions))[rows][has_room]
            slots[has_room] = np.maximum(self.slots(claimant, size, self.loads.of(numbers))[:, 0], 0)
        return slots

    def _has_unheld_room(self, size: Sizes, rows: Rows) -> Mask:
        """By row: whether one pod of this size would fit if all that is merely held gave way."""
        unheld, inverse = self.loads.unheld[rows], size.inverse[0]
        has_room = np.ones(len(unheld), np.bool_)
        for resource in inverse.nonzero()[0]:
            has_room &= unheld[:, resource] * inverse[resource] >= 1
        return has_room

    def may_have_room(self, claimants: Records, sizes: Sizes, rows: Rows) -> bool:
        """False only if none of these nodes has a slot for any of the claimants. Far cheaper than `slots`."""
        if (claimants["preempts"] | claimants["reserves"]).any():
            return True
        fitting = self.loads.unheld[rows][:, :, None] * sizes.inverse.T + sizes.unlimited.T
        return bool((fitting >= 1).all(axis=1).any())


def _is_less(these: Records, those: Records) -> NDArray[np.bool_]:
    """`these < those`, by their places among the fewer: NumPy searches bytes far faster than it compares."""
    if these.size <= those.size:
        ordered = np.sort(these, None)
        return ordered.searchsorted(these) < ordered.searchsorted(those)
    ordered = np.sort(those, None)
    return ordered.searchsorted(these, "right") < ordered.searchsorted(those, "right")


def _padded(array: NDArray[Any], *more: int) -> NDArray[Any]:
    larger = np.zeros(tuple(map(add, array.shape, more)), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
