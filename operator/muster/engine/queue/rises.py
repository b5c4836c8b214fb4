"""Which waiting units have risen in their TeamQueues: within a limit again, or stronger than they were."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.heap import UnitHeap
from muster.engine.teams.balance import SHARE
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit

HeapT = TypeVar("HeapT", bound=UnitHeap)


class _Seen(NamedTuple):
    """How the first unit of a heap stood when it was turned down."""

    version: int
    is_within_limits: bool
    level: float


class Rises(Generic[HeapT]):
    """It watches heaps of alike units, each by its first."""

    def __init__(self, policy: QueuePolicy) -> None:
        self._policy = policy
        self._seen: dict[Queue, dict[HeapT, _Seen]] = {}
        self._changed: dict[Queue, None] = {}

    def __bool__(self) -> bool:
        """Whether any may have risen."""
        return bool(self._changed)

    def is_any_guaranteed(self, leaf: Queue) -> bool:
        """Whether a unit waits in the leaf that is within a guarantee."""
        return any(self._policy.level(each.head()) > SHARE for each in self._seen.get(leaf, ()))

    def add(self, alike: HeapT, leaf: Queue, is_over_limit: bool) -> None:
        level = self._policy.level(alike.head())
        self._seen.setdefault(leaf, {})[alike] = _Seen(leaf.version, not is_over_limit, level)

    def remove(self, alike: HeapT, leaf: Queue) -> None:
        del self._seen[leaf][alike]
        if not self._seen[leaf]:
            del self._seen[leaf]
            self._changed.pop(leaf, None)

    def leaves_changed(self, leaves: Iterable[Queue]) -> None:
        for leaf in leaves:
            if leaf in self._seen:
                self._changed[leaf] = None

    def take_risen(self) -> list[HeapT]:
        """Only the first of each leaf, since it may well use up what is new. The next call looks further."""
        risen = []
        for leaf in list(self._changed):
            seen, version = self._seen[leaf], leaf.version
            for alike in sorted(
                (each for each in seen if seen[each].version != version), key=lambda each: each.head().key
            ):
                before, seen[alike] = seen[alike], seen[alike]._replace(version=version)
                if self._has_risen(alike.head(), before):
                    risen.append(alike)
                    break
            else:
                del self._changed[leaf]
        return risen

    def _has_risen(self, unit: Unit, before: _Seen) -> bool:
        standing = self._policy.standing(unit)
        return standing is not None and (
            self._policy.level(unit) > before.level
            or (standing.excess is None and not before.is_within_limits)
        )
