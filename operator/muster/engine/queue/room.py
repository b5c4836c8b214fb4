"""How many pods of some size each node could take for a unit, going by resources alone.

The figure is an upper bound: it ignores every other filter, and is generous about what gives way. So where
it says too few, there is no need to run a filter, to lift a hold, or to wake the unit.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.engine.policy import RANK_DTYPE, Claimant, Terms
from muster.state.arrays import Rows
from muster.state.cluster import Cluster
from muster.state.placement import Placement

Floats = NDArray[np.float64]
Records = NDArray[Any]

CLAIMANT = np.dtype(list(zip(Claimant._fields, (RANK_DTYPE, "f8", "f8", "?", "?", "?", "i8"), strict=True)))
_TERMS = np.dtype(list(zip(Terms._fields, (RANK_DTYPE, "?", "?", "f8", "f8", "i8"), strict=True)))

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

    def of(self, rows: Rows) -> "Loads":
        return Loads(self.allocatable[rows], self.terms[rows], self.amounts[rows])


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
        self.loads = Loads(np.zeros((0, 0)), np.zeros((0, 1), _TERMS), np.zeros((0, 1, 0)))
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
        nodes, loads = self._nodes, self.loads
        if added := nodes.size - len(self._versions):
            self._versions += [-1] * added
            self.loads = Loads(*(_padded(each, 0, added) for each in loads))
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
            allocatable, terms, amounts = self.loads
            if (lacking := len(sums) - terms.shape[1]) > 0:
                terms, amounts = _padded(terms, 1, lacking), _padded(amounts, 1, lacking)
                self.loads = Loads(allocatable, terms, amounts)
            offered = info.node.allocatable if info.node else {}
            allocatable[row] = [offered.get(resource, 0) * _SLACK for resource in self.resources]
            amounts[row] = 0
            for position, (key, total) in enumerate(sums.items()):
                terms[row, position] = key
                amounts[row, position] = [total.get(resource, 0) for resource in self.resources]
            self._versions[row] = info.version

    def follow(self, requests: Iterable[tuple[str, int]]) -> int:
        """Follow those of these resources that any node offers, if no row is stale. Counts the new ones."""
        new = [name for name, _ in requests if name not in self.resources and self._nodes.is_offered(name)]
        if new:
            self.resources += new
            allocatable, terms, amounts = self.loads
            self.loads = Loads(_padded(allocatable, 1, len(new)), terms, _padded(amounts, 2, len(new)))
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
        terms, unit = loads.terms[:, :, None], claimants
        is_outranked = (unit["rank"] < terms["rank"]) | (unit["level"] == terms["open_to"])
        gives_way = is_outranked & np.where(terms["needs_eviction"], unit["preempts"], unit["displaces"])
        gives_way |= unit["reserves"] & terms["ends"]
        gives_way |= unit["runtime"] <= terms["lent_until"] - self._now()
        gives_way |= unit["owner"] == terms["owner"]
        in_the_way = loads.amounts.transpose(0, 2, 1) @ (~gives_way).astype(np.float64)
        fitting = (loads.allocatable[:, :, None] - in_the_way) * sizes.inverse.T + sizes.unlimited.T
        slots = np.full((len(fitting), len(claimants)), np.inf)
        for resource in range(fitting.shape[1]):  # Several times faster than a minimum over a short axis.
            np.minimum(slots, fitting[:, resource], out=slots)
        floored: Floats = np.floor(slots)
        return floored

    def slots_of(self, claimant: Claimant, requests: Sequence[tuple[str, int]], rows: Rows) -> Floats:
        """The same for one claimant, by row, and never below 0."""
        slots = self.slots(np.array([claimant], CLAIMANT), self.sizes(requests), self.loads.of(rows))
        positive: Floats = np.maximum(slots[:, 0], 0)
        return positive


def _padded(array: NDArray[Any], axis: int, count: int) -> NDArray[Any]:
    shape = (*array.shape[:axis], count, *array.shape[axis + 1 :])
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)
