"""Each queue's share: the lesser of its guarantee and its demand, and its part by weight of the rest."""

from collections import deque
from collections.abc import Iterable, Sequence
from fractions import Fraction

from muster.engine.teams.tree import Queue, Tree

PEAK_SECONDS = 300.0
"""Demand is its peak over this long, so that it does not dip while victims are made anew."""


def divide(pot: Fraction | int, queues: Sequence[Queue], measure: int) -> list[Fraction | int]:
    """The shares of some siblings. Guarantees are given in full even if they are more than the pot."""
    shares: list[Fraction | int] = [min(each.guaranteed[measure], each.demand[measure]) for each in queues]
    rest = pot - sum(shares)
    wants = {
        index: want for index, each in enumerate(queues) if (want := each.demand[measure] - shares[index])
    }
    if rest >= sum(wants.values()):
        return [each.demand[measure] for each in queues]
    weights = sum(queues[index].spec.weight for index in wants)
    for index in (
        sorted(wants, key=lambda each: Fraction(wants[each], queues[each].spec.weight)) if rest > 0 else ()
    ):
        weight = queues[index].spec.weight
        part = min(wants[index], Fraction(rest * weight, weights))
        shares[index] += part
        rest, weights = rest - part, weights - weight
    return shares


class Peak:
    """The highest that a number has been lately."""

    def __init__(self) -> None:
        self._current = 0
        self._earlier: deque[tuple[int, float]] = deque()
        """Higher values, falling, each with when it stops counting."""

    def update(self, value: int, now: float) -> int:
        earlier = self._earlier
        if value < self._current:
            earlier.append((self._current, now + PEAK_SECONDS))
        self._current = value
        while earlier and earlier[-1][0] <= value:
            earlier.pop()
        while earlier and earlier[0][1] <= now:
            earlier.popleft()
        return earlier[0][0] if earlier else value

    @property
    def falls_at(self) -> float | None:
        return self._earlier[0][1] if self._earlier else None


class Shares:
    """Writes the queues' demands and shares. Only those siblings are divided anew whose inputs changed."""

    def __init__(self, tree: Tree, peaks: dict[tuple[str, object], Peak]) -> None:
        """`peaks` outlive the tree, so that an edit of a queue makes no demand dip."""
        self.capacity = [0] * len(tree.measures)
        self._tree = tree
        self._peaks = {
            leaf: [peaks.setdefault((leaf.name, each), Peak()) for each in tree.measures]
            for leaf in tree.leaves
        }

    def falls_at(self, leaf: Queue) -> float | None:
        """When the leaf's demand next falls if nothing happens."""
        return min(filter(None, [each.falls_at for each in self._peaks[leaf]]), default=None)

    def update(self, leaves: Iterable[Queue], capacity: list[int], now: float) -> list[Queue]:
        """These leaves' usage may have changed. Returns the leaves whose shares have."""
        stale: set[tuple[Queue | None, int]] = set()
        if capacity != self.capacity:
            stale = {(None, index) for index, each in enumerate(capacity) if each != self.capacity[index]}
            self.capacity = capacity
        for leaf in leaves:
            for measure, peak in enumerate(self._peaks[leaf]):
                demand = peak.update(leaf.running[measure] + leaf.pending[measure], now)
                for queue in leaf.path:
                    if queue is not leaf:
                        demand = sum([each.demand[measure] for each in queue.children])
                    if (demand := int(min(demand, queue.limits[measure]))) == queue.demand[measure]:
                        break
                    queue.demand[measure] = demand
                    stale.add((queue.path[1] if len(queue.path) > 1 else None, measure))
        changed: dict[Queue, None] = {}
        for parent, measure in sorted(stale, key=_from_the_top):
            if (parent, measure) in stale:
                self._divide(parent, measure, stale, changed)
        return list(changed)

    def _divide(
        self,
        parent: Queue | None,
        measure: int,
        stale: set[tuple[Queue | None, int]],
        changed: dict[Queue, None],
    ) -> None:
        stale.discard((parent, measure))
        pot = parent.exact_share[measure] if parent else self.capacity[measure]
        queues = [
            each
            for each in (parent.children if parent else self._tree.roots)
            if each.demand[measure] or each.exact_share[measure]
        ]
        for queue, share in zip(queues, divide(pot, queues, measure), strict=True):
            if share == queue.exact_share[measure]:
                continue
            queue.exact_share[measure] = share
            if queue.children:
                self._divide(queue, measure, stale, changed)
            elif int(share) != queue.share[measure]:
                changed[queue] = None
                queue.version += 1
            queue.share[measure] = int(share)


def _from_the_top(entry: tuple[Queue | None, int]) -> tuple[int, int, int]:
    parent, measure = entry
    return (len(parent.path), parent.number, measure) if parent else (0, 0, measure)
