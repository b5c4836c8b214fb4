"""The queues' usage as it would be after some plan, and the strength that follows from it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from muster.engine.teams.measures import Ask
from muster.engine.teams.tree import Queue

SURPLUS = -1
SHARE = 0
"""A strength above this is a guarantee, and is the depth of the queue that gives it."""


class Excess(NamedTuple):
    """A limit that would be passed."""

    queue: Queue
    measure: int


class Balance:
    """What runs or is nominated, with some changes. Pods that are leaving are not in it."""

    __slots__ = ("_changes", "_guaranteed")

    def __init__(self, guaranteed: set[int], changes: dict[tuple[Queue, int], int] | None = None) -> None:
        """`guaranteed` are the measures for which any queue names a guarantee."""
        self._guaranteed = guaranteed
        self._changes = changes or {}

    def copy(self) -> "Balance":
        return Balance(self._guaranteed, self._changes.copy())

    def add(self, leaf: Queue, amounts: Mapping[int, int], sign: int = 1) -> None:
        changes = self._changes
        for queue in leaf.path:
            for measure, amount in amounts.items():
                changes[queue, measure] = changes.get((queue, measure), 0) + sign * amount

    def used(self, queue: Queue, measure: int) -> int:
        used = queue.running[measure] + queue.nominated[measure]
        return used + self._changes.get((queue, measure), 0) if self._changes else used

    def judged(self, ask: Ask) -> frozenset[int]:
        """Beside a measure that some queue is guaranteed, others have no say. So no limit on CPU, and no
        backlog that wants it, can void a guarantee of GPUs."""
        return ask.judged & self._guaranteed or ask.judged

    # Each of these is about the balance with `ask` added to it.

    def is_within_share(self, leaf: Queue, ask: Ask) -> bool:
        return self._is_within(leaf, ask, self.judged(ask), leaf.share)

    def is_within_guarantee(self, queue: Queue, ask: Ask) -> bool:
        return self._is_within(queue, ask, ask.judged & self._guaranteed, queue.guaranteed)

    def strength(self, leaf: Queue, ask: Ask) -> int:
        if not self.is_within_share(leaf, ask):
            return SURPLUS
        for height, queue in enumerate(leaf.path):
            if queue.is_bounded and self.is_within_guarantee(queue, ask):
                return len(leaf.path) - height
        return SHARE

    def excess(self, leaf: Queue, ask: Ask) -> Excess | None:
        for queue in leaf.path:
            for measure, amount in ask.amounts.items() if queue.spec.limits else ():
                if self.used(queue, measure) + amount > queue.limits[measure]:
                    return Excess(queue, measure)
        return None

    def _is_within(self, queue: Queue, ask: Ask, measures: frozenset[int], bounds: Sequence[int]) -> bool:
        for measure in measures:
            if self.used(queue, measure) + ask.amounts[measure] > bounds[measure]:
                return False
        return bool(measures)


def excess_at_start(leaf: Queue, ask: Ask) -> Excess | None:
    """A limit that would be passed by starting now, beside the pods that have not left yet."""
    for queue in leaf.path:
        for measure, amount in ask.amounts.items() if queue.spec.limits else ():
            if queue.running[measure] + queue.leaving[measure] + amount > queue.limits[measure]:
                return Excess(queue, measure)
    return None
