"""Keeps the messages of waiting units from growing old."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary, WeakSet

from muster.engine.holds.hold import Hold
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.timers import Timers
from muster.engine.unit import GangUnit, Unit

_MIN_AGE_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_OUTDATED_A_SECOND = 20


class MessageRefresh:
    """A gang that lacks room is not attempted as room comes and goes, so its message would stand still.

    So now and then the one with the oldest message gets an attempt, if the room that it lacks has changed.
    Any unit that has been told of a hold gets one too, once that hold has ended.
    """

    def __init__(self, queue: SchedulingQueue, timers: Timers, now: Callable[[], float]) -> None:
        self._timers = timers
        self._told_of: dict[Unit, WeakSet[Unit]] = {}
        """By the unit whose hold their messages name."""
        self._outdated: WeakKeyDictionary[Unit, None] = WeakKeyDictionary()
        self._queue = queue
        self._now = now
        self._told: WeakKeyDictionary[GangUnit, tuple[float, float | None]] = WeakKeyDictionary()
        """When each was last looked at, and the room that it then had. The oldest is first."""
        self._next = 0.0

    def attempted(self, unit: GangUnit) -> None:
        self._told.pop(unit, None)
        self._told[unit] = (self._now(), self._queue.room_of(unit))

    def told_of(self, unit: Unit, hold: Hold) -> None:
        if hold.unit not in self._told_of:
            self._told_of[hold.unit] = WeakSet()
            hold.when_ended.append(partial(self._hold_ended, hold.unit))
        self._told_of[hold.unit].add(unit)

    def forget(self, unit: Unit) -> None:
        """It is being attempted."""
        if self._outdated:
            self._outdated.pop(unit, None)
            if not self._outdated:
                self._timers.cancel(self)

    def _hold_ended(self, holder: Unit) -> None:
        waiting = sorted(filter(self._queue.is_waiting, self._told_of.pop(holder)), key=lambda each: each.key)
        if waiting and not self._outdated:
            self._timers.set(self, self._now() + 1, self._wake_some)
        self._outdated.update(dict.fromkeys(waiting))

    def _wake_some(self) -> None:
        for unit in list(islice(self._outdated, _OUTDATED_A_SECOND)):
            del self._outdated[unit]
            self._queue.wake(unit)
        if self._outdated:
            self._timers.set(self, self._now() + 1, self._wake_some)

    def run(self) -> None:
        now = self._now()
        while self._told and now >= self._next:
            unit, (since, room) = next(iter(self._told.items()))
            if now < since + _MIN_AGE_SECONDS:
                return
            self.attempted(unit)
            if room != self._queue.room_of(unit):
                self._next = now + _PAUSE_SECONDS
                self._queue.wake(unit)
