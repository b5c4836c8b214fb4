"""The table of holds. Between attempts, every hold's pods are in place."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from muster.engine.holds.hold import Hold, Nomination, PermitHold, Reservation
from muster.engine.policy.priority import Terms
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit
from muster.framework import events
from muster.framework.status import PluginError
from muster.state.cluster import Cluster
from muster.state.placement import Placement

HoldT = TypeVar("HoldT", bound=Hold)


class Holds:
    """Every hold, by unit, node and pod. A unit has at most one. It wakes those whom a change concerns."""

    def __init__(
        self, cluster: Cluster, queue: SchedulingQueue, policy: QueuePolicy, now: Callable[[], float]
    ) -> None:
        self._now = now
        self._levels: dict[Hold, float] = {}
        """Of the holds in TeamQueues, when their terms were last read."""
        self._cluster = cluster
        self._queue = queue
        self._policy = policy
        self._by_unit: dict[Unit, Hold] = {}
        self._by_row: dict[int, dict[Hold, None]] = {}
        self._by_awaited: dict[str, dict[Hold, None]] = {}
        self._by_pod: dict[str, Hold] = {}
        self._rows: NDArray[np.intp] | None = None
        self._in_permit: dict[PermitHold, None] = {}
        self._progressed: dict[Unit, None] = {}
        self.by_pod: Mapping[str, Hold] = self._by_pod
        self.in_permit: Iterable[PermitHold] = self._in_permit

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

    def on_row(self, row: int) -> Iterable[Hold]:
        return self._by_row.get(row, ())

    def rows(self) -> NDArray[np.intp]:
        """The nodes that any hold concerns."""
        if self._rows is None:
            self._rows = np.fromiter(self._by_row, np.intp, len(self._by_row))
        return self._rows

    def may_yield(self, unit: Unit, rows: Iterable[int]) -> bool:
        """Whether any hold on these nodes might give way to the unit, or to one like it."""
        return any(
            self.reservation(hold.unit) or unit.queue or self._policy.outranks(unit, hold.unit)
            for hold in self.on(rows)
        )

    def waits_only_for_others(self, hold: Hold | None) -> list[Nomination]:
        """If it is a nomination whose victims have left, those on its nodes whose victims have not.

        Each of those takes its room twice, by its hold and by its victims.
        """
        if not isinstance(hold, Nomination) or hold.disturbed or hold.remaining(self._cluster):
            return []
        near = (each for each in self.on(hold.rows) if isinstance(each, Nomination))
        return [each for each in near if each.remaining(self._cluster)] if hold.victims else []

    def may_have_room(self, hold: Hold) -> bool:
        """Whether its unit is to be woken now that one of its nodes has more room.

        A unit that has a shortfall is woken by that.
        """
        if self._queue.is_short(hold.unit):
            return bool(self.waits_only_for_others(hold))
        if not (isinstance(hold, Nomination) and hold.filters and len(hold.unit.members) == 1):
            return True
        row, nodes = hold.placements[0].row, self._cluster.nodes
        return len(self._by_row[row]) > 1 or all(
            nodes.resource(resource).free[row] >= 0 for resource, _ in hold.filters[0].counted()
        )

    def terms(self, placement: Placement, now: float) -> Terms:
        """To whom any placed pod's room gives way."""
        hold = self._by_pod.get(placement.pod.uid)
        return hold.terms(self._policy, now) if hold else self._policy.terms(placement)

    @property
    def has_progress(self) -> bool:
        return bool(self._progressed)

    def take_progressed(self) -> list[Unit]:
        """The units whose holds wait for other pods than they did at the last call."""
        units = list(self._progressed)
        self._progressed.clear()
        return units

    # Making and ending holds

    def add(self, hold: Hold) -> None:
        """It replaces the unit's last one. Tentative pods are placed here; assumed ones are in place."""
        self._policy.set_claim(hold.unit, claim := hold.claim(self._policy, self._now))
        if before := self._release(hold.unit, hold.placements):
            before.end(hold)
            hold.when_ended = before.when_ended
        self._by_unit[hold.unit], self._rows = hold, None
        if isinstance(hold, PermitHold):
            self._in_permit[hold] = None
        self._by_pod.update((placement.pod.uid, hold) for placement in hold.placements)
        for row in hold.rows:
            self._by_row.setdefault(row, {})[hold] = None
        for uid in hold.awaited_uids:
            self._by_awaited.setdefault(uid, {})[hold] = None
        for placement in hold.placements if hold.is_tentative else ():
            self._cluster.hold(placement)
        if claim:
            self._levels[hold] = self._policy.level(hold.unit)
        self._queue.terms_changed(hold.rows)

    def release(self, unit: Unit, taken: Iterable[Placement] = ()) -> None:
        """End a unit's hold, if any. Its room is offered to others, except what the unit has `taken`."""
        if hold := self._release(unit, taken):
            self._policy.set_claim(unit, None)
            hold.end(None)
            for listener in hold.when_ended:
                listener()

    def _release(self, unit: Unit, taken: Iterable[Placement]) -> Hold | None:
        hold = self._by_unit.pop(unit, None)
        if hold is None:
            return None
        self._rows = None
        self._progressed.pop(unit, None)
        self._levels.pop(hold, None)
        if isinstance(hold, PermitHold):
            del self._in_permit[hold]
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
                for other in self.on_row(placement.row):
                    if isinstance(other, Nomination) and self.may_have_room(other):
                        self._queue.wake(other.unit, events.ASSIGNED_POD_DELETE)
        return hold

    # What happens to the room

    def disturb(self, hold: Hold) -> None:
        """The hold may no longer be good, so its unit plans again."""
        hold.disturbed = True
        self._queue.wake(hold.unit)

    def progressed(self, hold: Hold) -> None:
        self._progressed[hold.unit] = None

    def leaves_changed(self, leaves: Iterable[Queue]) -> None:
        """A reservation in these TeamQueues, or under a guarantee of theirs, may be weaker or stronger."""
        tops = {
            next((each for each in leaf.path[::-1] if each.is_bounded), leaf): None
            for leaf in leaves
            if self._levels
        }
        for claim in (each for top in tops for each in self._policy.standings.claims_under(top)):
            hold = self._by_unit[claim.unit]
            if (level := self._policy.level(claim.unit)) != self._levels[hold]:
                self._levels[hold] = level
                self._queue.opened(hold.rows, events.ASSIGNED_POD_UPDATE)

    def node_changed(self, row: int, is_resized: bool) -> None:
        """Disturb the holds on a node, unless it is plain that it suits them as well as it did."""
        for hold in self.on([row]):
            if is_resized or hold.unit.topology_keys or not _suits(hold, row):
                self.disturb(hold)

    def node_deleted(self, row: int) -> None:
        for hold in self.on([row]):
            self.release(hold.unit)
            self._queue.wake(hold.unit, events.NODE_DELETE)

    def released(self, uid: str) -> None:
        """A gone pod's devices are free. The queue would wake only the first of like preemptors."""
        for hold in list(self._by_awaited.get(uid, ())):
            hold.releases.pop(uid, None)
            self._queue.wake(hold.unit, "ResourceClaimUpdate")


def _suits(hold: Hold, row: int) -> bool:
    try:
        return bool(hold.filters) and all(each.usable()[row] for each in hold.filters)
    except PluginError:
        return False


K = TypeVar("K")


def _unlist(index: dict[K, dict[Hold, None]], key: K, hold: Hold) -> None:
    del index[key][hold]
    if not index[key]:
        del index[key]
