"""When a unit may have room kept for it, and for how long."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from muster.engine.holds.forecast import turn_of
from muster.engine.holds.hold import Loan, Reservation, ReservationPeriod
from muster.engine.holds.holds import Holds
from muster.engine.holds.releases import PendingReleases
from muster.engine.placement.member import Plan
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import Unit
from muster.framework import events
from muster.objects.times import seconds
from muster.state.cluster import Cluster
from muster.state.placement import Placement

_FORECAST_SECONDS = 600.0


@dataclass
class _History:
    period: ReservationPeriod | None = None
    has_reserved: bool = False
    not_before: float = 0.0
    """After a reservation has lapsed, when the next may begin."""
    attempted_at: float = 0.0


class Reservations:
    """The reservation period of each gang or lone pod, which lasts while its units come and go."""

    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        releases: PendingReleases,
        queue: SchedulingQueue,
        policy: QueuePolicy,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._releases = releases
        self._queue = queue
        self._policy = policy
        self._now = now
        self._histories: defaultdict[Hashable, _History] = defaultdict(_History)
        self._lines: dict[Hashable, list[Unit]] = {}
        """Of like lone pods only the first has room kept. These are it, and those that wait to be next."""

    def period(self, unit: Unit) -> ReservationPeriod | None:
        history = self._histories.get(unit.reserver)
        return history.period if history else None

    def loans(self, unit: Unit) -> dict[Placement, float]:
        """The pods that have borrowed the unit's room, each with when it then said that it would end."""
        period, placed = self.period(unit), self._cluster.placements
        loans = period.loans.items() if period else ()
        return {placed[uid]: placed[uid].started_at + loan.runtime for uid, loan in loans if uid in placed}

    def releases_awaited(self, unit: Unit) -> list[float]:
        """When the wait ends for each awaited pod that has ended with its devices not free yet."""
        hold = self._holds.reservation(unit)
        coming = self._releases.coming(unit, self._now()) if hold else {}
        return [coming[each.pod.uid] for each in hold.awaited if each.pod.uid in coming] if hold else []

    def worth_waiting_from(self, unit: Unit, placement: Placement) -> float:
        """From when a reservation may be made behind a batch pod. Until then it would only idle nodes.

        A pod that declares its end must do so within the reservation. One that does not, or that has overrun,
        must not have run for a whole reservation's length already while the unit waited.
        """
        period, longest, now = self.period(unit), unit.rules.max_reservation_seconds, self._now()
        since, end = period.since if period else now, placement.ends_by
        if end is not None and end > now:
            start = end + placement.pod.grace_period - longest
            return -math.inf if start <= since else max(start, since + longest if period else start)
        waited_from = max(placement.started_at, unit.complete_since + unit.rules.reserve_after_seconds)
        return math.inf if waited_from + longest <= since else -math.inf

    # Before and after an attempt

    def must_yield_turn(self, unit: Unit) -> bool:
        """If its rank is the lowest yet, wakes the units that must first reserve against it."""
        if not self._policy.note_attempt(unit):
            return False
        waiting = (each for each, _ in self._queue.unschedulable() if _reserves(each))
        higher = [each for each in waiting if self._policy.outranks(each, unit)]
        for each in higher:
            self._queue.wake(each)
        return bool(higher)

    def begin_attempt(self, unit: Unit) -> None:
        """Ends a reservation that has lasted too long, whether under this leader or an earlier one."""
        if not _reserves(unit):
            return
        history, now = self._histories[unit.reserver], self._now()
        history.attempted_at = now
        if (line := self._lines.get(_likeness(unit))) and unit not in line:
            line.append(unit)
        since = history.period.since if history.period else self._stored_since(unit)
        if since is not None and now >= since + unit.rules.max_reservation_seconds:
            history.period, history.has_reserved = None, True
            history.not_before = now + unit.rules.reserve_after_seconds

    def may_reserve(self, unit: Unit) -> bool:
        if not _reserves(unit):
            return False
        history, now = self._histories.get(unit.reserver) or _History(), self._now()
        line = self._lines.get(_likeness(unit))
        if line and line[0] is not unit and line[0].key < unit.key:
            return False
        return now >= history.not_before and (
            history.period is not None
            or now >= self._exclusive_from(unit)
            or self._policy.outranks_anything(unit)
        )

    def reserve(self, unit: Unit, plan: Plan, awaited: list[Placement]) -> None:
        history, before = self._histories[unit.reserver], self._holds.reservation(unit)
        period = history.period = history.period or self._begin(unit, awaited)
        history.has_reserved = True
        if unit.gang is None:
            line = self._lines.setdefault(_likeness(unit), [])
            line[:] = [unit, *(each for each in line if each is not unit)]
        rows = {each.row for each in (*plan.placements, *plan.surplus)}
        period.loans = {
            uid: loan
            for uid, loan in period.loans.items()
            if uid in self._cluster.placements and not rows.isdisjoint(loan.rows)
        }
        period.node_names = {
            each.pod.uid: self._cluster.nodes.infos[each.row].name for each in plan.placements
        }
        self._holds.add(hold := Reservation(unit, plan, awaited, period))
        self._forecast(hold)
        if before and (hold.earliest_start or 0) > (before.earliest_start or 0):
            self._queue.opened(hold.rows, events.ASSIGNED_POD_UPDATE, lasting=False)

    def end(self, reserver: Hashable) -> None:
        if reserver in self._histories:
            self._histories[reserver].period = None

    def leave_line(self, unit: Unit) -> None:
        """The unit is no more. If it was the first of its line, the next may reserve."""
        line = self._lines.get(key := _likeness(unit)) if self._lines else None
        if line and unit in line:
            was_first = line[0] is unit
            line.remove(unit)
            if not line:
                del self._lines[key]
            elif was_first:
                line.sort(key=lambda each: each.key)
                self._queue.wake(line[0])

    def forget(self, reserver: Hashable) -> None:
        self._histories.pop(reserver, None)

    def next_review(self, unit: Unit) -> float | None:
        """When time alone next changes what the unit may do, counting from its last attempt."""
        if not _reserves(unit):
            return None
        moments = [self._exclusive_from(unit), *self.loans(unit).values()]
        if period := self.period(unit):
            moments.append(period.since + unit.rules.max_reservation_seconds)
        if hold := self._holds.reservation(unit):
            staying = (each for each in hold.awaited if each.pod.uid in self._cluster.placements)
            moments += (each.leaves_by + unit.timeout for each in staying if each.leaves_by is not None)
            moments += self.releases_awaited(unit)
        since = self._histories[unit.reserver].attempted_at
        return min((moment for moment in moments if moment > since), default=None)

    # What happens to the room

    def pods_left(self, hold: Reservation) -> None:
        """Stop waiting for the pods that have left. The unit has a shortfall, so there is no more to do."""
        placed, lingers = self._cluster.placements, self._cluster.lingers
        self._wait_for(hold, [each for each in hold.awaited if each.pod.uid in placed or lingers(each.pod)])

    def room_taken(
        self, hold: Reservation, unit: Unit, placements: list[Placement], has_started: bool, is_lent: bool
    ) -> None:
        """The reservation gave way to a unit, which now has these placements.

        If they are batch pods that have started, the holder need not plan again: it waits for them too.
        """
        now, taken = self._now(), [each for each in placements if each.row in hold.rows]
        if is_lent:
            loan = Loan(unit.runtime or 0, frozenset(each.row for each in placements))
            hold.period.loans.update((each.pod.uid, loan) for each in placements)
        will_end = (each.pod.is_batch and self.worth_waiting_from(hold.unit, each) <= now for each in taken)
        if has_started and hold.filters and self._queue.is_short(hold.unit) and all(will_end):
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
        if hold.period.forecast > -math.inf:
            self._forecast(hold)
        if (hold.earliest_start or 0) > (before or 0):
            self._queue.opened(hold.rows, events.ASSIGNED_POD_UPDATE, lasting=False)
        elif hold.earliest_start != before:
            self._queue.terms_changed(hold.rows)
        self._queue.wake_at(hold.unit, self.next_review(hold.unit))
        self._holds.progressed(hold)

    def _is_overfull(self, hold: Reservation, row: int) -> bool:
        """Whether the node lacks room for the unit's pods even without those that it was to be rid of."""
        info = self._cluster.nodes.infos[row]
        going = [
            each.pod for each in (*hold.awaited, *hold.evictable) if info.placements.get(each.pod.uid) is each
        ]
        return any(each.pod.shape.host_ports for each in hold.placements_on(row)) or any(
            amount - sum(pod.requests.get(resource) for pod in going)
            > (info.node.allocatable.get(resource, 0) if info.node else 0)
            for resource, amount in info.requested.items()
        )

    # Periods

    def _begin(self, unit: Unit, awaited: list[Placement]) -> ReservationPeriod:
        """A period that the status records goes on, with the pods that must have come in as backfill."""
        period = ReservationPeriod(self._now(), self._exclusive_from(unit))
        if stored := self._stored_since(unit):
            period.since = stored
            closed = max(stored, period.exclusive_from, unit.created)
            period.loans = {
                each.pod.uid: Loan(each.pod.runtime, frozenset([each.row]))
                for each in awaited
                if each.pod.created > closed and each.pod.runtime is not None
                if not self._policy.outranks(each.pod, unit)
            }
        return period

    def _stored_since(self, unit: Unit) -> float | None:
        """When the reservation began that an earlier leader has left in the status."""
        group = unit.gang.group if unit.gang else None
        if group and not self._histories[unit.reserver].has_reserved:
            with suppress(ValueError):
                return seconds(group.status.get("reservation", {}).get("since"))
        return None

    def _exclusive_from(self, unit: Unit) -> float:
        history = self._histories.get(unit.reserver) or _History()
        if history.period:
            return history.period.exclusive_from
        return max(unit.complete_since + unit.rules.reserve_after_seconds, history.not_before)

    def _forecast(self, hold: Reservation) -> None:
        """It reads the whole queue, so it is redone only now and then."""
        period, now = hold.period, self._now()
        if not (hold.ends_known and hold.rows) or now < period.forecast_at + _FORECAST_SECONDS:
            return
        competes, ahead = dict[object, bool](), []
        for other, conditions in self._queue.unschedulable():
            if self._policy.goes_before(other, hold.unit):
                if conditions not in competes:
                    competes[conditions] = conditions.could_use_any(hold.usable)
                ahead += [other] * competes[conditions]
        ahead.sort(key=lambda each: each.key)
        pods = [each.pod for each in hold.placements]
        period.forecast = turn_of(pods, ahead, hold.usable, self._cluster, now) if ahead else -math.inf
        period.forecast_at = now


def _reserves(unit: Unit) -> bool:
    return unit.reserver is not None and unit.rules.max_reservation_seconds > 0


def _likeness(unit: Unit) -> Hashable:
    return None if unit.gang else (unit.framework, unit.members[0].pod.shape, unit.priority, unit.queue)
