"""The order in which units get their turn, and where they wait until a turn is worth having."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial

from muster.engine.interest import Changes, Interest
from muster.engine.observer import Observer
from muster.engine.timers import Timers
from muster.engine.unit import Unit

# Retries go before later newcomers, so that none of those takes the room that woke them. But work on
# retries that fail is a debt, and past this limit newcomers go first, each of which pays some of it off.
# So any number of hopeless pods delays the others by a bounded factor. The unit is one trial placement.
_DEBT_LIMIT = 512
_REPAYMENT = 8


class Line:
    """Units by their sort key."""

    def __init__(self) -> None:
        self._heap: list[tuple[tuple[float, ...], int, Unit]] = []
        self._tickets: dict[Unit, int] = {}
        self._numbers = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def __iter__(self) -> Iterator[Unit]:
        return iter(self._tickets)

    def add(self, unit: Unit) -> None:
        self._tickets[unit] = ticket = next(self._numbers)
        heapq.heappush(self._heap, (unit.key, ticket, unit))

    def remove(self, unit: Unit) -> None:
        del self._tickets[unit]
        if not self._tickets:
            self._heap.clear()
        elif self._heap[0][2] is unit:
            heapq.heappop(self._heap)
        elif len(self._heap) > 2 * len(self._tickets) + 64:
            self._heap = sorted(entry for entry in self._heap if self._tickets.get(entry[2]) == entry[1])

    def head(self) -> Unit:
        while self._tickets.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][2]


class Peers(Line):
    """Unschedulable units that fare alike. Only the first is woken, and the next if it gets anywhere."""

    def __init__(self, interest: Interest) -> None:
        super().__init__()
        self.interest = interest


class Queue:
    """A unit is in one of four places, or else it is being attempted, waits for an answer, or is binding.

    active          not tried yet
    backoff         tried, and woken since
    (a timer)       tried, with an error; it counts as backoff
    unschedulable   tried, and nothing has happened that could help
    """

    def __init__(self, timers: Timers, observer: Observer, now: Callable[[], float]) -> None:
        self.changes = Changes()
        self.epoch = 0
        """Advances with every change that may let a gang reserve."""
        self._timers = timers
        self._observer = observer
        self._now = now
        self._active, self._backoff, self._delayed = Line(), Line(), Line()
        self._unschedulable: dict[Hashable, Peers] = {}
        self._listening: dict[str, dict[Hashable, None]] = {}
        self._lines: dict[Unit, Line] = {}
        self._scouts: dict[Unit, Hashable] = {}
        self._debt = 0
        self._retrying = False

    def add(self, unit: Unit, event: str) -> None:
        """A partly bound gang does not sit out its backoff here, since it must keep its room meanwhile."""
        if unit.not_before > self._now() and not unit.partly_bound:
            self.delay(unit, unit.not_before)
        else:
            self._move(unit, self._active)
            self._observer.queued("active", event, len(unit.members))

    def delay(self, unit: Unit, until: float) -> None:
        self.done(unit)
        self._move(unit, self._delayed)
        self._timers.set(unit, until, partial(self._retry, unit, "BackoffComplete"))
        self._observer.queued("backoff", "ScheduleAttemptFailure", len(unit.members))

    def postpone(self, unit: Unit) -> None:
        """Make a unit that is anywhere in the queue sit out its members' backoff."""
        if unit in self._lines:
            self.delay(unit, unit.not_before)

    def wait(self, unit: Unit, interest: Interest, until: float | None, effort: int) -> None:
        """Set a unit aside until something that it is interested in happens, or the time comes."""
        self._debt += effort if self._retrying else 0
        if self._scouts.get(unit) == interest.key:
            del self._scouts[unit]
        self.done(unit)
        peers = self._unschedulable.get(interest.key)
        if peers is None:
            peers = self._unschedulable[interest.key] = Peers(interest)
        peers.interest.merge(interest)
        for name in interest.hints:
            self._listening.setdefault(name, {})[interest.key] = None
        self._move(unit, peers)
        if until is not None:
            self._timers.set(unit, until, partial(self.wake, unit, "UnschedulableTimeout"))
        self._observer.queued("unschedulable", "ScheduleAttemptFailure", len(unit.members))

    def wake(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Give an unschedulable unit another turn."""
        if isinstance(self._lines.get(unit), Peers):
            self._retry(unit, event)

    def _retry(self, unit: Unit, event: str) -> None:
        self._move(unit, self._backoff)
        self._observer.queued("backoff", event, len(unit.members))

    def done(self, unit: Unit) -> None:
        """The unit has no more use for the queue."""
        self._move(unit, None)
        key = self._scouts.pop(unit, None)
        if key is not None and key in self._unschedulable:
            self._send_scout(key, "ForceActivate")

    def pop(self) -> Unit | None:
        if not self._active:
            self._debt = 0
        may_retry = self._debt < _DEBT_LIMIT
        if may_retry and self.changes:
            self._react()
        self._retrying = bool(self._backoff) and (
            not self._active or (may_retry and self._backoff.head().key < self._active.head().key)
        )
        line = self._backoff if self._retrying else self._active
        if not line:
            return None
        if not self._retrying:
            self._debt = max(self._debt - _REPAYMENT, 0)
        unit = line.head()
        self._move(unit, None)
        return unit

    def is_listening(self, event_name: str) -> bool:
        return event_name in self._listening

    def waiting(self) -> Iterator[tuple[Unit, Interest]]:
        return ((unit, peers.interest) for peers in self._unschedulable.values() for unit in peers)

    def sizes(self) -> Counter[str]:
        """The number of pods in each queue."""
        sizes = Counter({"active": 0, "backoff": 0, "unschedulable": 0})
        for unit, line in list(self._lines.items()):
            name = "active" if line is self._active else "backoff"
            sizes["unschedulable" if isinstance(line, Peers) else name] += len(unit.members)
        return sizes

    def _react(self) -> None:
        changes, self.changes = self.changes, Changes()
        self.epoch += changes.lasting
        keys = (
            list(self._unschedulable)
            if changes.rows
            else list({key: None for name in changes.events for key in self._listening.get(name, ())})
        )
        self._debt += len(keys) // 4
        for key in keys:
            if event := self._unschedulable[key].interest.helped_by(changes):
                self._send_scout(key, event)

    def _send_scout(self, key: Hashable, event: str) -> None:
        scout = self._unschedulable[key].head()
        self._scouts[scout] = key
        self._retry(scout, event)

    def _move(self, unit: Unit, line: Line | None) -> None:
        old = self._lines.pop(unit, None)
        if old is not None:
            old.remove(unit)
            self._timers.cancel(unit)
            if isinstance(old, Peers) and not old:
                self._disband(old.interest)
        if line is not None:
            self._lines[unit] = line
            line.add(unit)

    def _disband(self, interest: Interest) -> None:
        del self._unschedulable[interest.key]
        for name in interest.hints:
            del self._listening[name][interest.key]
            if not self._listening[name]:
                del self._listening[name]
