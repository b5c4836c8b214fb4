"""Which waiting units may be helped by a change in how their TeamQueues stand."""

import math
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.heap import UnitHeap
from muster.engine.teams.balance import SHARE
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit

HeapT = TypeVar("HeapT", bound=UnitHeap)

_RETRIES_AT_ONCE = 64.0
_RETRIES_A_SECOND = 2.0


class _Seen(NamedTuple):
    """How the first unit of a heap stood when it was turned down."""

    version: int
    is_within_limits: bool
    level: float


class ReclaimWakes(Generic[HeapT]):
    """It watches heaps of alike units, and wakes a heap for either of two reasons.

    Its first unit has risen: it is within its limits again, or stronger. Or that unit was entitled to evict
    in other queues and found no victims, and the cluster has changed since. Nearly any change might help
    with that, so such retries are bounded in rate, the longest waiting first.
    """

    def __init__(self, policy: QueuePolicy, now: Callable[[], float]) -> None:
        self._policy = policy
        self._now = now
        self._seen: dict[Queue, dict[HeapT, _Seen]] = {}
        self._changed: dict[Queue, None] = {}
        self._hopeful: dict[HeapT, int] = {}
        """Each with the version of the cluster that it has seen, in rising order."""
        self._openings = 0
        self._credit, self._credited_at = _RETRIES_AT_ONCE, -math.inf

    def __bool__(self) -> bool:
        return bool(self._seen)

    def guaranteed(self) -> set[Queue]:
        """The leaves in which a unit waits that is within a guarantee."""
        return {
            leaf
            for leaf, seen in self._seen.items()
            if any(self._policy.level(each.head()) > SHARE for each in seen)
        }

    def add(self, alike: HeapT, leaf: Queue, is_over_limit: bool, may_reclaim: bool) -> None:
        level = self._policy.level(alike.head())
        self._seen.setdefault(leaf, {})[alike] = _Seen(_version(leaf), not is_over_limit, level)
        self._hopeful.pop(alike, None)
        if may_reclaim:
            self._hopeful[alike] = self._cluster_version()

    def remove(self, alike: HeapT, leaf: Queue) -> None:
        self._hopeful.pop(alike, None)
        del self._seen[leaf][alike]
        if not self._seen[leaf]:
            del self._seen[leaf]
            self._changed.pop(leaf, None)

    def leaves_changed(self, leaves: Iterable[Queue]) -> None:
        self._changed.update((each, None) for each in leaves if each in self._seen)

    def nodes_changed(self) -> None:
        self._openings += 1

    def take_due(self) -> list[HeapT]:
        """Of a leaf's heaps that have risen only the first is due, since it may well use up what is new."""
        due = []
        for leaf in list(self._changed):
            seen, version = self._seen[leaf], _version(leaf)
            unseen = sorted(
                (each for each in seen if seen[each].version != version), key=lambda each: each.head().key
            )
            for alike in unseen:
                before, seen[alike] = seen[alike], seen[alike]._replace(version=version)
                if self._has_risen(alike.head(), before):
                    due.append(alike)
                    break
            else:
                del self._changed[leaf]
        if self._hopeful:
            due += self._take_hopeful(due)
        return due

    def next_due(self) -> float | None:
        """When a retry that the rate has held back may be made."""
        if self._hopeful and next(iter(self._hopeful.values())) != self._cluster_version():
            return self._credited_at + 1 / _RETRIES_A_SECOND
        return None

    def _has_risen(self, unit: Unit, before: _Seen) -> bool:
        standing = self._policy.standing(unit)
        return standing is not None and (
            self._policy.level(unit) > before.level
            or (standing.excess is None and not before.is_within_limits)
        )

    def _take_hopeful(self, besides: list[HeapT]) -> list[HeapT]:
        now, version, due = self._now(), self._cluster_version(), []
        self._credit = min(self._credit + (now - self._credited_at) * _RETRIES_A_SECOND, _RETRIES_AT_ONCE)
        self._credited_at = now
        while self._credit >= 1 and self._hopeful[alike := next(iter(self._hopeful))] != version:
            del self._hopeful[alike]
            self._hopeful[alike] = version
            if alike not in besides:
                self._credit -= 1
                due.append(alike)
        return due

    def _cluster_version(self) -> int:
        return self._policy.standings.books.usage.version + self._openings


def _version(leaf: Queue) -> int:
    return sum([queue.version for queue in leaf.path])
