"""The order in which units get their turn, and where they wait until a turn is worth having."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from muster.engine.decisions import Decisions, Event
from muster.engine.observer import Observer
from muster.engine.queue.heap import UnitHeap
from muster.engine.queue.wake_conditions import POD_DETAIL_UPDATE, Changes, WakeConditions
from muster.engine.timers import Timers
from muster.engine.unit import Unit
from muster.framework import events
from muster.framework.events import ClusterEvent
from muster.framework.status import PluginError
from muster.objects.pod import Pod

log = logging.getLogger(__name__)

# Retries go before later newcomers, so that none of those takes the room that woke them. But work on
# retries that fail is a debt, and past this limit newcomers go first, each of which pays some of it off.
# So any number of hopeless pods delays the others by a bounded factor. The unit is one trial placement.
_DEBT_LIMIT = 512
_REPAYMENT = 8


class _AlikeUnits(UnitHeap):
    """Unschedulable units that fare alike. Only the first is woken, and the next if it gets anywhere."""

    def __init__(self, conditions: WakeConditions) -> None:
        super().__init__()
        self.conditions = conditions


class SchedulingQueue:
    """kube-scheduler's PriorityQueue, of units. All profiles share it.

    A unit is in one of four places, or else it is being attempted, waits for an answer, or is binding.

    active          not tried yet
    backoff         tried, and woken since
    (a timer)       tried, with an error; it counts as backoff
    unschedulable   tried, and nothing has happened that could help
    """

    def __init__(
        self, timers: Timers, decisions: Decisions, observer: Observer, now: Callable[[], float]
    ) -> None:
        self._changes = Changes()
        self.epoch = 0
        """Advances with every change that may let a gang reserve."""
        self._timers = timers
        self._decisions = decisions
        self._observer = observer
        self._now = now
        self._active, self._backoff, self._delayed = UnitHeap(), UnitHeap(), UnitHeap()
        self._unschedulable: dict[Hashable, _AlikeUnits] = {}
        self._listening: dict[str, dict[Hashable, None]] = {}
        self._places: dict[Unit, UnitHeap] = {}
        self._woken: dict[Unit, Hashable] = {}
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
        if unit in self._places:
            self.delay(unit, unit.not_before)

    def add_unschedulable(
        self, unit: Unit, conditions: WakeConditions, until: float | None, effort: int
    ) -> None:
        """Set a unit aside until something that it is interested in happens, or the time comes."""
        self._debt += effort if self._retrying else 0
        if self._woken.get(unit) == conditions.key:
            del self._woken[unit]
        self.done(unit)
        alike = self._unschedulable.get(conditions.key)
        if alike is None:
            alike = self._unschedulable[conditions.key] = _AlikeUnits(conditions)
        alike.conditions.merge(conditions)
        for name in conditions.hints:
            self._listening.setdefault(name, {})[conditions.key] = None
        self._move(unit, alike)
        if until is not None:
            self._timers.set(unit, until, partial(self.wake, unit, "UnschedulableTimeout"))
        self._observer.queued("unschedulable", "ScheduleAttemptFailure", len(unit.members))

    def wake(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Give an unschedulable unit another turn."""
        if isinstance(self._places.get(unit), _AlikeUnits):
            self._retry(unit, event)

    def _retry(self, unit: Unit, event: str) -> None:
        self._move(unit, self._backoff)
        self._observer.queued("backoff", event, len(unit.members))

    def done(self, unit: Unit) -> None:
        """The unit has no more use for the queue."""
        self._move(unit, None)
        key = self._woken.pop(unit, None)
        if key is not None and key in self._unschedulable:
            self._wake_first(key, "ForceActivate")

    def pop(self) -> Unit | None:
        if not self._active:
            self._debt = 0
        may_retry = self._debt < _DEBT_LIMIT
        if may_retry and self._changes:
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

    def opened(self, rows: Iterable[int], event_name: str, lasting: bool = True) -> None:
        """These nodes may take more than they did. The end of a batch pod is not `lasting`."""
        self._changes.opened(rows, event_name, lasting)

    def announce(self, event: ClusterEvent) -> None:
        if event.name in self._listening:
            self._changes.note(event.name, event)

    def announce_detail(self, old: Pod, new: Pod) -> None:
        """A placed pod has changed in something that no built-in plugin reads."""
        if POD_DETAIL_UPDATE in self._listening:
            self._changes.note(POD_DETAIL_UPDATE, ClusterEvent(events.ASSIGNED_POD_UPDATE, old, new))

    def unschedulable(self) -> Iterator[tuple[Unit, WakeConditions]]:
        return ((unit, alike.conditions) for alike in self._unschedulable.values() for unit in alike)

    def sizes(self) -> Counter[str]:
        """The number of pods in each queue."""
        sizes = Counter({"active": 0, "backoff": 0, "unschedulable": 0})
        for unit, line in list(self._places.items()):
            name = "active" if line is self._active else "backoff"
            sizes["unschedulable" if isinstance(line, _AlikeUnits) else name] += len(unit.members)
        return sizes

    def _react(self) -> None:
        changes, self._changes = self._changes, Changes()
        self.epoch += changes.lasting
        keys = (
            list(self._unschedulable)
            if changes.rows
            else list({key: None for name in changes.events for key in self._listening.get(name, ())})
        )
        self._debt += len(keys) // 4
        for key in keys:
            alike = self._unschedulable[key]
            try:
                event = alike.conditions.helped_by(changes)
            except PluginError as error:
                self._report(alike.head(), error)
                event = "ForceActivate"
            if event:
                self._wake_first(key, event)

    def _report(self, unit: Unit, error: PluginError) -> None:
        """As in kube-scheduler, a hint that fails counts as a yes."""
        log.warning("Retrying %s, since it cannot be told whether that will help: %s", unit, error)
        self._decisions.add(
            Event(unit.pods[0], "Warning", "FailedScheduling", "Scheduling", str(error), unit.framework.name)
        )

    def _wake_first(self, key: Hashable, event: str) -> None:
        unit = self._unschedulable[key].head()
        self._woken[unit] = key
        self._retry(unit, event)

    def _move(self, unit: Unit, line: UnitHeap | None) -> None:
        old = self._places.pop(unit, None)
        if old is not None:
            old.remove(unit)
            self._timers.cancel(unit)
            if isinstance(old, _AlikeUnits) and not old:
                self._drop(old.conditions)
        if line is not None:
            self._places[unit] = line
            line.add(unit)

    def _drop(self, conditions: WakeConditions) -> None:
        del self._unschedulable[conditions.key]
        for name in conditions.hints:
            del self._listening[name][conditions.key]
            if not self._listening[name]:
                del self._listening[name]
