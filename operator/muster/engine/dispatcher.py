"""Runs a cycle for a unit, and carries out what it decides."""

import logging

from muster.engine import reservations
from muster.engine.barrier import Barrier, Flight
from muster.engine.context import RETRY_UNEXPLAINED_SECONDS, Context
from muster.engine.cycle import Cycle, Failure
from muster.engine.decisions import Event
from muster.engine.evictions import Evictions
from muster.engine.extenders import Consultations, ExtenderError, NeedsAnswers
from muster.engine.holds import Nomination, Reservation
from muster.engine.interest import Interest
from muster.engine.planning.member import Chooser, Plan
from muster.engine.planning.preemption import Memory
from muster.engine.reports import Reporter
from muster.engine.roster import Roster
from muster.engine.unit import Unit
from muster.framework.status import PluginError
from muster.state.placement import Placement

log = logging.getLogger(__name__)

_NAMED_VICTIMS = 3


class Dispatcher:
    def __init__(
        self,
        context: Context,
        barrier: Barrier,
        roster: Roster,
        reporter: Reporter,
        evictions: Evictions,
        consultations: Consultations,
    ) -> None:
        self._context = context
        self._barrier = barrier
        self._roster = roster
        self._reporter = reporter
        self._evictions = evictions
        self._consultations = consultations
        self._reservations = reservations.Reservations(context)
        self._chooser = Chooser(context.cluster, context.rng)
        self._memory = Memory()

    def cycle(self, unit: Unit) -> Cycle:
        return Cycle(self._context, unit, self._chooser, self._memory)

    def attempt(self, unit: Unit) -> None:
        context = self._context
        if self._reservations.yields_turn(unit):
            context.queue.add(unit, "ForceActivate")
            return
        if not unit.answers:
            unit.attempted_at = context.now()
            for member in unit.members:
                member.attempts += 1
        may_reserve = self._reservations.may_reserve(unit)
        try:
            cycle = self.cycle(unit)
            outcome = cycle.decide(unit.gang not in self._barrier.leaders, may_reserve)
        except NeedsAnswers as needs:
            context.queue.done(unit)
            self._consultations.ask(unit, needs.questions)
            return
        except Exception as error:
            self._fail(unit, error)
            return
        if isinstance(outcome, Plan):
            self._start(unit, outcome)
            return
        if may_reserve and not (outcome.reservation or outcome.preemption or outcome.keeps_hold):
            unit.hopeless_at = context.queue.epoch
        try:
            self._wait(unit, outcome, cycle.planner.effort.spent)
        except PluginError as error:
            self._fail(unit, error)

    def _fail(self, unit: Unit, error: Exception) -> None:
        context = self._context
        if isinstance(error, PluginError | ExtenderError):
            log.warning("Scheduling %s failed: %s", unit, error, exc_info=log.isEnabledFor(logging.DEBUG))
        else:
            log.error("Scheduling %s failed", unit, exc_info=error)
        unit.answers.clear()
        self._let_go(unit)
        for member in unit.members:
            context.penalize(member)
        context.observer.attempted(
            unit.framework.name, "error", len(unit.members), context.now() - unit.attempted_at
        )
        self._reporter.explain(unit, "SchedulerError", str(error) or type(error).__name__)
        context.queue.delay(unit, unit.not_before)

    def _start(self, unit: Unit, plan: Plan) -> None:
        context = self._context
        unit.answers.clear()
        if hold := unit.hold:
            context.moved_in(plan.placements)
            if isinstance(hold, Nomination) and hold.eviction:
                hold.eviction.obsolete = True
            context.release(hold, successor=plan.placements)
        if unit.not_before > context.now():
            # The rest of a partly bound gang has failed to bind. Its room stays its own while it backs off.
            context.holds.add(Nomination(unit, plan.placements, []))
            context.queue.delay(unit, unit.not_before)
        else:
            context.queue.done(unit)
            if unit.gang and unit.is_quorum:
                unit.gang.tenure = None
                self._roster.launched(unit, {member.pending for member in plan.members})
            self._barrier.start(unit, plan)
        self._displace(unit, plan.placements)

    def _wait(self, unit: Unit, failure: Failure, effort: int) -> None:
        context = self._context
        context.observer.attempted(
            unit.framework.name, "unschedulable", len(unit.members), context.now() - unit.attempted_at
        )
        self._note_outstayers(unit, failure)
        reason, message = failure.reason, failure.message
        if failure.preemption:
            self._nominate(unit, failure.preemption)
        elif failure.reservation and unit.gang:
            for member in unit.members:
                member.nominated_node = ""
            kept = self._reservations.keep(unit, unit.gang, failure.reservation, failure.awaited)
            self._displace(unit, kept.placements)
        elif not failure.keeps_hold:
            self._let_go(unit)
        hold = unit.hold
        if isinstance(hold, Reservation):
            message = f"{message} {reservations.describe(hold)}"
        elif isinstance(hold, Nomination) and unit.is_quorum:
            remaining = hold.remaining(context.cluster)
            awaited = f"{_names(remaining)} to leave" if remaining else "devices to be released"
            reason, message = "Preempting", f"waiting for {awaited}."
        if unit.outstayed:
            message = (
                f"{message} The grace period of {_names(unit.outstayed)} has ended, but it has not left."
            )
        if unit.is_quorum or not failure.keeps_hold:
            self._reporter.explain(unit, reason, message)
        if failure.preemption and isinstance(hold, Nomination):
            self._evict(unit, hold)
        interest = Interest(unit, failure.attempts, failure.rejectors, context.holds)
        moments = [self._reservations.next_review(unit)]
        if isinstance(hold, Nomination):
            moments.append(hold.deadline(context.cluster))
        if interest.is_opaque:
            # What changed while extenders were being asked has gone unnoticed.
            pause = context.backoff.maximum if unit.answers else RETRY_UNEXPLAINED_SECONDS
            moments.append(context.now() + pause)
        unit.answers.clear()
        context.queue.wait(unit, interest, min(filter(None, moments), default=None), effort + 1)

    def _note_outstayers(self, unit: Unit, failure: Failure) -> None:
        context, hold = self._context, unit.hold
        if isinstance(hold, Nomination) and not failure.keeps_hold:
            remaining = hold.remaining(context.cluster)
            if late := [each for each in remaining if unit.has_given_up_on(each, context.now())]:
                context.observer.wait_timed_out(unit.framework.name)
                unit.outstayed += late
        unit.outstayed = [each for each in unit.outstayed if not context.cluster.has_left(each.pod)]

    def _nominate(self, unit: Unit, plan: Plan) -> None:
        context = self._context
        context.release(unit.hold, successor=plan.placements)
        for pending in unit.members:
            pending.nominated_node = ""
        for member, placement in zip(plan.members, plan.placements, strict=True):
            member.pending.nominated_node = context.cluster.nodes.infos[placement.row].name
        context.holds.add(Nomination(unit, plan.placements, plan.victims, plan.leftovers))
        self._displace(unit, plan.placements)

    def _evict(self, unit: Unit, hold: Nomination) -> None:
        victims = [victim for victim in hold.victims if victim.leaves_by is None]
        self._context.observer.preemption_attempted(len(victims))
        if victims:
            preemptors = {placement.row: placement.pod for placement in hold.placements}
            hold.eviction = self._evictions.evict(victims, preemptors, self._reporter.nominations(unit))

    def _let_go(self, unit: Unit) -> None:
        self._context.release(unit.hold)
        if unit.gang and unit.is_quorum:
            unit.gang.tenure = None
        for member in unit.members:
            member.nominated_node = ""

    def _displace(self, unit: Unit, placements: list[Placement]) -> None:
        """Tell the holds that gave way to a unit that it has taken room."""
        context = self._context
        if not context.holds:
            return
        lifted = [hold for hold in context.holds.on({each.row for each in placements}) if hold.lifted]
        for hold in lifted:
            if isinstance(hold, Reservation) and not hold.is_open_to(unit, context.now()):
                hold.tenure.lent.update(each.pod.uid for each in placements)
            if not isinstance(hold, Flight):
                hold.disturbed = True
                context.queue.wake(hold.unit)
        for flight in [hold for hold in context.holds if hold.lifted and isinstance(hold, Flight)]:
            if flight.unit.hold is flight and not self._barrier.holds_up(flight):
                self._barrier.abort(flight)
                for seat in flight.seats:
                    pod, preemptor = seat.pending.pod, placements[0].pod
                    note = f"Preempted by pod {preemptor.uid} on node {seat.assignment.node_name}"
                    context.decisions.append(
                        Event(pod, "Normal", "Preempted", "Preempting", note, unit.framework.name, preemptor)
                    )


def _names(placements: list[Placement]) -> str:
    names = ", ".join(placement.pod.key for placement in placements[:_NAMED_VICTIMS])
    others = len(placements) - _NAMED_VICTIMS
    return f"{names} and {others} more" if others > 0 else names
