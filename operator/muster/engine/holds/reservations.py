"""When a gang may have room kept for it, and for how long."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeGuard

from muster.engine.gangs.membership import Gang
from muster.engine.holds.hold import Reservation, ReservationPeriod
from muster.engine.holds.holds import Holds
from muster.engine.holds.releases import PendingReleases
from muster.engine.placement.member import Plan
from muster.engine.policy import PriorityPolicy
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import GangUnit, Unit
from muster.framework import events
from muster.objects.times import seconds
from muster.state.cluster import Cluster
from muster.state.placement import Placement


@dataclass
class _History:
    period: ReservationPeriod | None = None
    has_reserved: bool = False
    not_before: float = 0.0
    """After a reservation has lapsed, when the next may begin."""


class Reservations:
    """Each gang's reservation period, which lasts while its units come and go."""

    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        releases: PendingReleases,
        queue: SchedulingQueue,
        policy: PriorityPolicy,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._releases = releases
        self._queue = queue
        self._policy = policy
        self._now = now
        self._histories: defaultdict[Gang, _History] = defaultdict(_History)

    def period(self, unit: Unit) -> ReservationPeriod | None:
        history = self._histories.get(unit.gang) if isinstance(unit, GangUnit) else None
        return history.period if history else None

    def backfillers(self, unit: Unit) -> list[Placement]:
        period = self.period(unit)
        return list(filter(None, map(self._cluster.placements.get, period.backfillers))) if period else []

    def releases_awaited(self, unit: Unit) -> list[float]:
        """When the wait ends for each awaited pod that has ended with its devices not free yet."""
        hold = self._holds.reservation(unit)
        coming = self._releases.coming(unit, self._now()) if hold else {}
        return [coming[each.pod.uid] for each in hold.awaited if each.pod.uid in coming] if hold else []

    def must_yield_turn(self, unit: Unit) -> bool:
        """If its rank is the lowest yet, wakes the gangs that must first reserve against it."""
        if not self._policy.note_attempt(unit):
            return False
        waiting = (each for each, _ in self._queue.unschedulable() if isinstance(each, GangUnit))
        gangs = [each for each in waiting if self._policy.outranks(each, unit)]
        for gang in gangs:
            self._queue.wake(gang)
        return bool(gangs)

    def may_reserve(self, unit: Unit) -> bool:
        """Whether the unit may have room kept now. It also ends a reservation that has lasted too long."""
        if not _reserves(unit):
            return False
        history, now = self._histories[unit.gang], self._now()
        if history.period and now >= history.period.since + unit.rules.max_reservation_seconds:
            history.period, history.not_before = None, now + unit.rules.reserve_after_seconds
        if now < history.not_before:
            return False
        return (
            history.period is not None
            or now >= self._exclusive_from(unit)
            or self._policy.outranks_anything(unit)
        )

    def reserve(self, unit: GangUnit, plan: Plan, awaited: list[Placement]) -> None:
        history, before = self._histories[unit.gang], self._holds.reservation(unit)
        period = history.period = history.period or self._begin(unit, awaited)
        history.has_reserved = True
        period.backfillers &= self._cluster.placements.keys()
        period.node_names = {
            each.pod.uid: self._cluster.nodes.infos[each.row].name for each in plan.placements
        }
        self._holds.add(hold := Reservation(unit, plan, awaited, period, self._now()))
        if before and (hold.earliest_start or 0) > (before.earliest_start or 0):
            self._queue.opened(hold.rows, events.ASSIGNED_POD_UPDATE, lasting=False)

    def pods_left(self, hold: Reservation) -> None:
        """Stop waiting for the pods that have left. The gang has a shortfall, so there is no more to do."""
        placed, lingers = self._cluster.placements, self._cluster.lingers
        self._wait_for(hold, [each for each in hold.awaited if each.pod.uid in placed or lingers(each.pod)])

    def room_taken(
        self, hold: Reservation, unit: Unit, placements: list[Placement], has_started: bool
    ) -> None:
        """The reservation gave way to a unit, which now has these placements.

        If they are batch pods that have started, the gang need not plan again: it waits for them too.
        """
        taken = [each for each in placements if each.row in hold.rows]
        if is_lent := hold.only_lends_to(unit, self._policy, self._now()):
            hold.period.backfillers.update(each.pod.uid for each in placements)
        if (
            has_started
            and hold.filters
            and self._queue.is_short(hold.unit)
            and all(each.pod.is_batch for each in taken)
        ):
            self._wait_for(hold, hold.awaited + [each for each in taken if self._is_overfull(hold, each.row)])
            if is_lent:
                self._queue.wake_at(hold.unit, self.next_review(hold.unit))
        else:
            self._holds.disturb(hold)

    def _wait_for(self, hold: Reservation, awaited: list[Placement]) -> None:
        if awaited == hold.awaited:
            return
        before = hold.earliest_start
        hold.wait_for(awaited)
        if (hold.earliest_start or 0) > (before or 0):
            self._queue.opened(hold.rows, events.ASSIGNED_POD_UPDATE, lasting=False)
        elif hold.earliest_start != before:
            self._queue.terms_changed(hold.rows)
        self._queue.wake_at(hold.unit, self.next_review(hold.unit))
        self._holds.progressed(hold)

    def _is_overfull(self, hold: Reservation, row: int) -> bool:
        """Whether the node lacks room for the gang's pods even without those that it was to be rid of."""
        info = self._cluster.nodes.infos[row]
        going = [
            each.pod for each in (*hold.awaited, *hold.evictable) if info.placements.get(each.pod.uid) is each
        ]
        return any(each.pod.shape.host_ports for each in hold.placements_on(row)) or any(
            amount - sum(pod.requests.get(resource) for pod in going)
            > (info.node.allocatable.get(resource, 0) if info.node else 0)
            for resource, amount in info.requested.items()
        )

    def end(self, gang: Gang) -> None:
        if gang in self._histories:
            self._histories[gang].period = None

    def forget(self, gang: Gang) -> None:
        self._histories.pop(gang, None)

    def next_review(self, unit: Unit) -> float | None:
        """When time alone next changes what the gang may do."""
        if not _reserves(unit):
            return None
        moments = [self._exclusive_from(unit)]
        if period := self.period(unit):
            moments += (each.ends_by for each in self.backfillers(unit) if each.ends_by)
            moments.append(period.since + unit.rules.max_reservation_seconds)
        since = self._now()
        if hold := self._holds.reservation(unit):
            since = hold.planned_at
            staying = (each for each in hold.awaited if each.pod.uid in self._cluster.placements)
            moments += (each.leaves_by + unit.timeout for each in staying if each.leaves_by is not None)
            moments += self.releases_awaited(unit)
        return min((moment for moment in moments if moment > since), default=None)

    def _begin(self, unit: GangUnit, awaited: list[Placement]) -> ReservationPeriod:
        """A period that the status records goes on, with the pods that must have come in as backfill."""
        period, group = ReservationPeriod(self._now(), self._exclusive_from(unit)), unit.gang.group
        stored = seconds(group.status.get("reservation", {}).get("since")) if group else None
        if stored and not self._histories[unit.gang].has_reserved:
            period.since = stored
            closed = max(stored, period.exclusive_from, unit.created)
            late = (
                each.pod for each in awaited if each.pod.created > closed and each.pod.runtime is not None
            )
            period.backfillers = {pod.uid for pod in late if not self._policy.outranks(pod, unit)}
        return period

    def _exclusive_from(self, unit: GangUnit) -> float:
        history = self._histories[unit.gang]
        if history.period:
            return history.period.exclusive_from
        return max(unit.complete_since + unit.rules.reserve_after_seconds, history.not_before)


def _reserves(unit: Unit) -> TypeGuard[GangUnit]:
    return isinstance(unit, GangUnit) and unit.spec.min_member > 1 and unit.rules.max_reservation_seconds > 0
