"""Keeps the figures in waiting gangs' messages from growing old."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import GangUnit

_MIN_AGE_SECONDS = 60.0
_PAUSE_SECONDS = 5.0


class MessageRefresh:
    """A gang that lacks room is not attempted as room comes and goes, so its message would stand still.

    So now and then the one with the oldest message gets an attempt, if the room that it lacks has changed.
    """

    def __init__(self, queue: SchedulingQueue, now: Callable[[], float]) -> None:
        self._queue = queue
        self._now = now
        self._told: WeakKeyDictionary[GangUnit, tuple[float, float | None]] = WeakKeyDictionary()
        """When each was last looked at, and the room that it then had. The oldest is first."""
        self._next = 0.0

    def attempted(self, unit: GangUnit) -> None:
        self._told.pop(unit, None)
        self._told[unit] = (self._now(), self._queue.room_of(unit))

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
