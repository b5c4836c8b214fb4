"""When a gang may have room kept for it, and for how long."""

from muster.engine.context import Context
from muster.engine.gang import Gang, Tenure
from muster.engine.holds import Reservation
from muster.engine.planning.member import Plan
from muster.engine.unit import Unit
from muster.framework import events
from muster.objects.times import seconds, timestamp
from muster.state.occupants import Occupants
from muster.state.placement import Placement


class Reservations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lowest_priority: int | None = None
        """Of any unit tried so far. Until a lower one comes, there is nobody to keep room from early."""

    def yields_turn(self, unit: Unit) -> bool:
        """If its priority is the lowest yet, wakes the gangs that must reserve against it first."""
        if self._lowest_priority is not None and unit.priority >= self._lowest_priority:
            return False
        self._lowest_priority = unit.priority
        gangs = [
            each
            for each, _ in self._context.queue.waiting()
            if each.is_quorum and each.priority > unit.priority
        ]
        for gang in gangs:
            self._context.queue.wake(gang)
        return bool(gangs)

    def may_reserve(self, unit: Unit) -> bool:
        """It also ends a reservation that has lasted too long."""
        gang, now = unit.gang, self._context.now()
        if gang is None or not _reserves(unit):
            return False
        if gang.tenure and now >= gang.tenure.since + unit.rules.max_reservation_seconds:
            gang.tenure, gang.reserves_from = None, now + unit.rules.reserve_after_seconds
        if now < gang.reserves_from or unit.hopeless_at == self._context.queue.epoch:
            return False
        return (
            gang.tenure is not None
            or now >= _exclusive_from(unit, gang)
            or (self._lowest_priority is not None and self._lowest_priority < unit.priority)
            or self._context.cluster.index(Occupants).any_below(unit.priority)
        )

    def keep(self, unit: Unit, gang: Gang, plan: Plan, awaited: list[Placement]) -> Reservation:
        context, before = self._context, unit.hold
        tenure = gang.tenure = gang.tenure or self._begin(unit, gang, awaited)
        tenure.lent &= context.cluster.placements.keys()
        tenure.node_names = {
            each.pod.uid: context.cluster.nodes.infos[each.row].name for each in plan.placements
        }
        context.release(before, successor=plan.placements)
        hold = Reservation(unit, plan.placements, awaited, tenure)
        context.holds.add(hold)
        if isinstance(before, Reservation) and (hold.earliest_start or 0) > (before.earliest_start or 0):
            context.queue.changes.opened(hold.rows, events.ASSIGNED_POD_UPDATE, lasting=False)
        return hold

    def next_review(self, unit: Unit) -> float | None:
        """When time alone next changes what the gang may do."""
        context, gang = self._context, unit.gang
        if gang is None or not _reserves(unit):
            return None
        moments = [_exclusive_from(unit, gang)] if unit.hopeless_at != context.queue.epoch else []
        if gang.tenure:
            lent = (context.cluster.placements.get(uid) for uid in gang.tenure.lent)
            moments += (each.ends_by for each in lent if each and each.ends_by)
            moments.append(gang.tenure.since + unit.rules.max_reservation_seconds)
        if isinstance(hold := unit.hold, Reservation):
            staying = (each for each in hold.awaited if each.pod.uid in context.cluster.placements)
            moments += (each.leaves_by + unit.timeout for each in staying if each.leaves_by is not None)
            moments += hold.releases(context.leftovers, context.now())
        return min((moment for moment in moments if moment > context.now()), default=None)

    def _begin(self, unit: Unit, gang: Gang, awaited: list[Placement]) -> Tenure:
        """One that the status records goes on, with the pods that must have come in as backfill."""
        tenure = Tenure(self._context.now(), _exclusive_from(unit, gang))
        stored = seconds(gang.group.status.get("reservation", {}).get("since")) if gang.group else None
        if stored and not gang.has_reserved:
            tenure.since = stored
            closed = max(stored, tenure.exclusive_from, unit.created)
            late = (each.pod for each in awaited if each.pod.created > closed)
            tenure.lent = {
                pod.uid for pod in late if pod.runtime is not None and pod.priority <= unit.priority
            }
        gang.has_reserved = True
        return tenure


def describe(hold: Reservation) -> str:
    start = f", for a start by {timestamp(hold.expected_start)}" if hold.expected_start else ""
    return f"Room has been kept on {len(hold.rows)} node(s) since {timestamp(hold.tenure.since)}{start}."


def _reserves(unit: Unit) -> bool:
    return unit.is_quorum and unit.spec.min_member > 1 and unit.rules.max_reservation_seconds > 0


def _exclusive_from(unit: Unit, gang: Gang) -> float:
    if gang.tenure:
        return gang.tenure.exclusive_from
    return max(unit.complete_since + unit.rules.reserve_after_seconds, gang.reserves_from)
