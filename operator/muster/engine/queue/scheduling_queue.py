"""The order in which units get their turn, and where they wait until a turn is worth having."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial

from muster.engine.decisions import Decisions, Event
from muster.engine.observer import Observer
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.fair_heap import FairHeap
from muster.engine.queue.heap import UnitHeap
from muster.engine.queue.retries import Retries
from muster.engine.queue.rises import Rises
from muster.engine.queue.share import LoopShares
from muster.engine.queue.shortfalls import Shortfalls
from muster.engine.queue.wake_conditions import POD_DETAIL_UPDATE, Changes, WakeConditions
from muster.engine.teams.tree import Queue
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
# Nominees come and go in bursts. For a few kinds, asking the filters is cheaper than counting shortfalls.
_FEW_WATCHING = 4


class _AlikeUnits(UnitHeap):
    """Unschedulable units that fare alike. Only the first is woken, and the next if it gets anywhere."""

    def __init__(self, key: Hashable, conditions: WakeConditions) -> None:
        super().__init__()
        self.key = key
        self.conditions = conditions


class SchedulingQueue:
    """kube-scheduler's PriorityQueue, of units. All profiles share it.

    A unit is in one of these places, or else it is being attempted, waits for an answer, or is binding.

    active          not tried yet
    backoff         tried, and woken since
    (a timer)       tried, with an error; it counts as backoff
    (set aside)     its namespace has had more than its share of the loop; it counts as backoff
    unschedulable   tried, and nothing has happened that could help
    """

    def __init__(
        self,
        policy: QueuePolicy,
        shortfalls: Shortfalls,
        timers: Timers,
        decisions: Decisions,
        observer: Observer,
        now: Callable[[], float],
    ) -> None:
        self._policy = policy
        self._shortfalls = shortfalls
        self._rises = Rises[_AlikeUnits](policy)
        self._version = 0
        self._retries = Retries[_AlikeUnits](lambda: self._version + policy.teams.version, now)
        self._timers = timers
        self._decisions = decisions
        self._observer = observer
        self._now = now
        self._changes = Changes()
        self._shares = LoopShares()
        self._active, self._backoff, self._delayed = FairHeap(policy), FairHeap(policy), UnitHeap()
        self._set_aside: dict[str, FairHeap] = {}
        """By namespace."""
        self._unschedulable: dict[Hashable, _AlikeUnits] = {}
        self._watching_nodes: dict[_AlikeUnits, None] = {}
        """Those that no shortfall blocks, so that any node that opens may help."""
        self._listening: dict[str, dict[_AlikeUnits, None]] = {}
        """By event name."""
        self._places: dict[Unit, UnitHeap] = {}
        self._woken: dict[Unit, Hashable] = {}
        """Each unit that was woken on behalf of those like it, with their key."""
        self._debt = 0
        self._retrying = False

    # Putting units in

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
        """Set a unit aside until something happens that could help it, or the time comes."""
        self._debt += effort if self._retrying else 0
        key = conditions.key
        if self._woken.get(unit) == key:
            del self._woken[unit]
        self.done(unit)
        alike = self._unschedulable.get(key)
        if alike is None:
            alike = self._unschedulable[key] = _AlikeUnits(key, conditions)
        self._move(unit, alike)
        self._stop_listening(alike)
        if alike.head() is unit:
            # What gives way to any of them gives way to the first, so its shortfall stands for them all.
            conditions.merge(alike.conditions)
            alike.conditions = conditions
            self._shortfalls.remove(alike)
            if not conditions.is_for_nominees or len(self._watching_nodes) >= _FEW_WATCHING:
                conditions.find_shortfalls(partial(self._shortfalls.add, alike))
            self._retries.remove(alike)
            if conditions.misfit.may_take_more:
                self._retries.add(alike, unit.members[0].attempts)
            if unit.queue:
                self._rises.add(alike, unit.queue, conditions.misfit.is_over_limit)
        else:
            alike.conditions.merge(conditions)
        self._listen(alike)
        self.wake_at(unit, until)
        self._observer.queued("unschedulable", "ScheduleAttemptFailure", len(unit.members))

    # Taking them out

    def pop(self) -> Unit | None:
        """The unit whose turn it is. The caller must put it back, or call `done`."""
        while unit := self._first():
            if not self._shares.is_over(unit.namespace):
                break
            if unit.namespace not in self._set_aside:
                self._set_aside[unit.namespace] = FairHeap(self._policy)
            self._move(unit, self._set_aside[unit.namespace])
        if self._set_aside:
            unit = self._first_set_aside(unit)
        if unit is None:
            self._shares.reset()
            return None
        if not self._retrying:
            self._debt = max(self._debt - _REPAYMENT, 0)
        self._move(unit, None)
        return unit

    def charge(self, unit: Unit, work: int, is_in_vain: bool) -> None:
        """An attempt has cost this much."""
        self._shares.charge(unit, work, is_in_vain)

    def done(self, unit: Unit) -> None:
        """The unit has no more use for the queue."""
        self._move(unit, None)
        key = self._woken.pop(unit, None)
        if key is not None and key in self._unschedulable:
            self._wake_first(self._unschedulable[key], "ForceActivate")

    def _first(self) -> Unit | None:
        if not self._active:
            self._debt = 0
        may_retry = self._debt < _DEBT_LIMIT
        if may_retry and self._changes:
            self._react()
        if may_retry and (self._rises or self._retries):
            self._wake_the_hopeful()
        comes_before = self._policy.comes_before
        # Those who have their room are woken one at a time, since the first may well take it.
        if may_retry and (met := self._shortfalls.first_met()):
            first = met.head()
            if all(comes_before(first, each.head()) for each in (self._active, self._backoff) if each):
                self._retry(first, self._changes.last_opening)
        self._retrying = bool(self._backoff) and (
            not self._active or (may_retry and comes_before(self._backoff.head(), self._active.head()))
        )
        heap = self._backoff if self._retrying else self._active
        return heap.head() if heap else None

    def _first_set_aside(self, other: Unit | None) -> Unit | None:
        """The first of `other` and those whose namespace is within its share again, or else the nearest."""
        self._set_aside = {namespace: heap for namespace, heap in self._set_aside.items() if heap}
        first = other
        for namespace, heap in self._set_aside.items():
            if not self._shares.is_over(namespace) and (
                first is None or self._policy.comes_before(heap.head(), first)
            ):
                first = heap.head()
        if first is None and self._set_aside:
            return self._set_aside[min(self._set_aside, key=self._shares.excess)].head()
        return first

    # Waking them

    def opened(self, rows: Collection[int], event_name: str, lasting: bool = True) -> None:
        """These nodes may take more than they did. The end of a batch pod is not `lasting`."""
        self._changes.opened(rows, event_name, lasting)
        self._shortfalls.opened(rows)
        self._version += 1

    def cluster_changed(self) -> None:
        """In something that may bear on which pods can be evicted or moved."""
        self._version += 1

    def leaves_changed(self, leaves: Collection[Queue]) -> None:
        """The units of these TeamQueues may stand otherwise than they did."""
        self._rises.leaves_changed(leaves)
        is_new_epoch = self._policy.begin_epoch()
        for heap in (self._active, self._backoff, *self._set_aside.values()):
            heap.reconsider(None if is_new_epoch else leaves)

    def terms_changed(self, rows: Collection[int]) -> None:
        """What is held on these nodes may give way to others than it did."""
        self._shortfalls.opened(rows)

    def announce(self, event: ClusterEvent) -> None:
        self._version += 1
        if event.name in self._listening:
            self._changes.note(event.name, event)

    def announce_detail(self, old: Pod, new: Pod) -> None:
        """A placed pod has changed in something that no built-in plugin reads."""
        self._version += old.annotations != new.annotations
        if POD_DETAIL_UPDATE in self._listening:
            self._changes.note(POD_DETAIL_UPDATE, ClusterEvent(events.ASSIGNED_POD_UPDATE, old, new))

    def wake(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Give an unschedulable unit another turn."""
        if isinstance(self._places.get(unit), _AlikeUnits):
            self._retry(unit, event)

    def is_waiting(self, unit: Unit) -> bool:
        return isinstance(self._places.get(unit), _AlikeUnits)

    def is_short(self, unit: Unit) -> bool:
        """Whether the unit waits for a shortfall of its own to be met."""
        alike = self._unschedulable.get(unit)
        return alike is not None and alike.conditions.lacks_room

    def wake_at(self, unit: Unit, moment: float | None) -> None:
        """Set, or with None cancel, the time at which an unschedulable unit gets another turn."""
        if isinstance(self._places.get(unit), _AlikeUnits):
            self._timers.cancel(unit)
            if moment is not None:
                self._timers.set(unit, moment, partial(self.wake, unit, "UnschedulableTimeout"))

    def _react(self) -> None:
        changes, self._changes = self._changes, Changes(self._changes.last_opening)
        concerned = dict(self._watching_nodes) if changes.rows else {}
        for name in changes.events:
            concerned |= self._listening.get(name, {})
        self._debt += len(concerned) // 4
        for alike in concerned:
            try:
                event = alike.conditions.helped_by(changes)
            except PluginError as error:
                self._report(alike.head(), error)
                event = "ForceActivate"
            if event:
                self._wake_first(alike, event)

    def _wake_the_hopeful(self) -> None:
        for alike in self._rises.take_risen():
            self._wake_first(alike, "TeamQueueUpdate")
        for alike in self._retries.take_due():
            self._wake_first(alike, self._changes.last_opening)
        self._timers.cancel(self._retries)
        if (due := self._retries.next_due()) is not None:
            self._timers.set(self._retries, due, lambda: None)

    def _report(self, unit: Unit, error: PluginError) -> None:
        """As in kube-scheduler, a hint that fails counts as a yes."""
        log.warning("Retrying %s, since it cannot be told whether that will help: %s", unit, error)
        self._decisions.add(
            Event(unit.pods[0], "Warning", "FailedScheduling", "Scheduling", str(error), unit.framework.name)
        )

    def _wake_first(self, alike: _AlikeUnits, event: str) -> None:
        self._woken[unit := alike.head()] = alike.key
        self._retry(unit, event)

    def _retry(self, unit: Unit, event: str) -> None:
        self._move(unit, self._backoff)
        self._observer.queued("backoff", event, len(unit.members))

    # Looking

    def unschedulable(self) -> Iterator[tuple[Unit, WakeConditions]]:
        return ((unit, alike.conditions) for alike in self._unschedulable.values() for unit in alike)

    def has_unmet_guarantee(self, leaf: Queue) -> bool:
        return self._rises.is_any_guaranteed(leaf)

    def room_of(self, unit: Unit) -> float | None:
        """How many of the pods that it lacks room for would fit, if it has a shortfall."""
        place = self._places.get(unit)
        return None if place is None else self._shortfalls.room_of(place)

    @property
    def has_untried(self) -> bool:
        return bool(self._active)

    def sizes(self) -> Counter[str]:
        """The number of pods in each queue."""
        sizes = Counter({"active": 0, "backoff": 0, "unschedulable": 0})
        for unit, place in self._places.items():
            name = "active" if place is self._active else "backoff"
            sizes["unschedulable" if isinstance(place, _AlikeUnits) else name] += len(unit.members)
        return sizes

    # Bookkeeping

    def _move(self, unit: Unit, place: UnitHeap | None) -> None:
        old = self._places.pop(unit, None)
        if old is not None:
            old.remove(unit)
            self._timers.cancel(unit)
            if isinstance(old, _AlikeUnits) and not old:
                del self._unschedulable[old.key]
                self._shortfalls.remove(old)
                self._retries.remove(old)
                if not self._retries:
                    self._timers.cancel(self._retries)
                if unit.queue:
                    self._rises.remove(old, unit.queue)
                self._stop_listening(old)
        if place is not None:
            self._places[unit] = place
            place.add(unit)

    def _listen(self, alike: _AlikeUnits) -> None:
        if not alike.conditions.is_blocked:
            self._watching_nodes[alike] = None
        for name in alike.conditions.hints:
            self._listening.setdefault(name, {})[alike] = None

    def _stop_listening(self, alike: _AlikeUnits) -> None:
        self._watching_nodes.pop(alike, None)
        for name in alike.conditions.hints.keys() & self._listening.keys():
            self._listening[name].pop(alike, None)
            if not self._listening[name]:
                del self._listening[name]
