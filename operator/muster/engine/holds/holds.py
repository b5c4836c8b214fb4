"""The table of holds. Between attempts, every hold's pods are in place."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from muster.engine.holds.hold import Hold, Nomination, Reservation
from muster.engine.policy import PriorityPolicy
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import Unit
from muster.framework import events
from muster.state.cluster import Cluster
from muster.state.placement import Placement

HoldT = TypeVar("HoldT", bound=Hold)


class Holds:
    """Every hold, by unit, node and pod. A unit has at most one. It wakes those whom a change concerns."""

    def __init__(self, cluster: Cluster, queue: SchedulingQueue, policy: PriorityPolicy) -> None:
        self._cluster = cluster
        self._queue = queue
        self._policy = policy
        self._by_unit: dict[Unit, Hold] = {}
        self._by_row: dict[int, dict[Hold, None]] = {}
        self._by_awaited: dict[str, dict[Hold, None]] = {}
        self._by_pod: dict[str, Hold] = {}
        self.by_pod: Mapping[str, Hold] = self._by_pod

    def __iter__(self) -> Iterator[Hold]:
        return iter(self._by_unit.values())

    def __bool__(self) -> bool:
        return bool(self._by_unit)

    def of(self, unit: Unit) -> Hold | None:
        return self._by_unit.get(unit)

    def nomination(self, unit: Unit) -> Nomination | None:
        return hold if isinstance(hold := self._by_unit.get(unit), Nomination) else None

    def reservation(self, unit: Unit) -> Reservation | None:
        return hold if isinstance(hold := self._by_unit.get(unit), Reservation) else None

    def every(self, kind: type[HoldT]) -> list[HoldT]:
        return [hold for hold in self if isinstance(hold, kind)]

    def on(self, rows: Iterable[int]) -> list[Hold]:
        if not self._by_unit:
            return []
        return list({hold: None for row in rows for hold in self._by_row.get(row, ())})

    def may_yield(self, priority: int, rows: Iterable[int]) -> bool:
        """Whether any hold on these nodes might give way to the unit, or to one like it."""
        return any(self.reservation(hold.unit) or hold.unit.priority < priority for hold in self.on(rows))

    # Making and ending holds

    def add(self, hold: Hold) -> None:
        """It replaces the unit's last one. Tentative pods are placed here; assumed ones are in place."""
        self._release(hold.unit, hold.placements)
        self._by_unit[hold.unit] = hold
        self._by_pod.update((placement.pod.uid, hold) for placement in hold.placements)
        for row in hold.rows:
            self._by_row.setdefault(row, {})[hold] = None
        for uid in hold.awaited_uids:
            self._by_awaited.setdefault(uid, {})[hold] = None
        for placement in hold.placements if hold.is_tentative else ():
            self._cluster.hold(placement)

    def release(self, unit: Unit, taken: Iterable[Placement] = ()) -> None:
        """End a unit's hold, if any. Its room is offered to others, except what the unit has `taken`."""
        if hold := self._release(unit, taken):
            hold.given_up()

    def _release(self, unit: Unit, taken: Iterable[Placement]) -> Hold | None:
        hold = self._by_unit.pop(unit, None)
        if hold is None:
            return None
        for row in hold.rows:
            self._cluster.nodes.touch(row)  # Which of its pods may be evicted has changed.
            _unlist(self._by_row, row, hold)
        for uid in hold.awaited_uids:
            _unlist(self._by_awaited, uid, hold)
        kept = {(placement.pod.uid, placement.row) for placement in taken}
        for placement in hold.placements:
            del self._by_pod[placement.pod.uid]
            if not hold.is_tentative:
                continue
            self._cluster.remove(placement)
            if (placement.pod.uid, placement.row) not in kept:
                self._queue.opened([placement.row], events.ASSIGNED_POD_DELETE)
                self._queue.announce(events.ClusterEvent(events.ASSIGNED_POD_DELETE, placement.pod, None))
        return hold

    # What happens to the room

    def taken(self, holds: Iterable[Hold], unit: Unit, placements: list[Placement], now: float) -> None:
        """The holds gave way to a unit, which has been given these placements."""
        rows = {each.row for each in placements}
        for hold in holds:
            if not rows.isdisjoint(hold.rows):
                if hold.only_lends_to(unit, self._policy, now):
                    hold.lent(placements)
                self.disturb(hold)

    def disturb(self, hold: Hold) -> None:
        """The hold may no longer be good, so its unit plans again."""
        hold.disturbed = True
        self._queue.wake(hold.unit)

    def opened(self, row: int, event_name: str) -> None:
        """A node may take more than it did. Those for whom room is held there get to look first."""
        for hold in self.on([row]):
            self._queue.wake(hold.unit, event_name)

    def node_deleted(self, row: int) -> None:
        for hold in self.on([row]):
            self.release(hold.unit)
            self._queue.wake(hold.unit, events.NODE_DELETE)

    def released(self, uid: str) -> None:
        """A gone pod's devices are free. The queue would wake only the first of like preemptors."""
        for hold in list(self._by_awaited.get(uid, ())):
            hold.releases.pop(uid, None)
            self._queue.wake(hold.unit, "ResourceClaimUpdate")


K = TypeVar("K")


def _unlist(index: dict[K, dict[Hold, None]], key: K, hold: Hold) -> None:
    del index[key][hold]
    if not index[key]:
        del index[key]
