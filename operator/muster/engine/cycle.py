"""The scheduling cycle: take a unit from the queue, decide, and act on the decision."""

import logging
import math
from collections.abc import Callable, Collection, Iterable

from muster.engine.algorithm.gang_attempt import GangAttempt
from muster.engine.algorithm.inputs import Inputs
from muster.engine.algorithm.reserving_attempt import ReservingAttempt
from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.enqueue.enqueuer import RETRY_UNEXPLAINED_SECONDS
from muster.engine.enqueue.units import Units
from muster.engine.extenders import ExtenderError, NeedsAnswers
from muster.engine.holds.hold import Hold, Nomination, Purpose
from muster.engine.holds.lifting import Lifting
from muster.engine.holds.restarts import RestartHolds
from muster.engine.observer import Observer
from muster.engine.outcomes import (
    Failed,
    FitError,
    Fits,
    KeepsWaiting,
    MovesPods,
    NeedsExtenders,
    Outcome,
    Preempts,
    Reserves,
    Restarts,
    Unschedulable,
)
from muster.engine.placement.member import OverBudget, Plan
from muster.engine.pods import PendingPods
from muster.engine.preemption.by_moving import MovePlan
from muster.engine.preemption.evictions import Evictions
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.queue.wake_conditions import WakeConditions
from muster.engine.status.refresh import MessageRefresh
from muster.engine.status.reporter import Reporter
from muster.engine.trace import Trace
from muster.engine.unit import GangUnit, GroupUnit, Unit
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.state.cluster import InconsistentState

log = logging.getLogger(__name__)

Tracer = Callable[[Trace], None]


class SchedulingCycle:
    """kube-scheduler's schedule_one.go. It owns no state: each step tells the owner what to change."""

    def __init__(
        self,
        inputs: Inputs,
        pods: PendingPods,
        queue: SchedulingQueue,
        units: Units,
        cache: PodCache,
        lifting: Callable[[Unit], Lifting],
        binding: BindingStage,
        evictions: Evictions,
        restart_holds: RestartHolds,
        reporter: Reporter,
        refresh: MessageRefresh,
        observer: Observer,
        now: Callable[[], float],
    ) -> None:
        self._inputs = inputs
        self._holds = inputs.holds
        self._nominations = inputs.nominations
        self._reservations = inputs.reservations
        self._extenders = inputs.extenders
        self._moves = inputs.moves
        self._pods = pods
        self._queue = queue
        self._units = units
        self._cache = cache
        self._lifting = lifting
        self._binding = binding
        self._evictions = evictions
        self._restart_holds = restart_holds
        self._reporter = reporter
        self._refresh = refresh
        self._observer = observer
        self._now = now

    def schedule_one(self, tracer: Tracer | None = None) -> bool:
        """Make one attempt. False if the queue has nothing to try."""
        unit = self._queue.pop()
        if unit is None:
            return False
        if self._reservations.must_yield_turn(unit):
            self._queue.add(unit, "ForceActivate")
            return True
        started = self._begin(unit)
        match self.decide(unit, tracer):
            case Fits(plan, yielding):
                self._assume(unit, plan, yielding, started)
            case Preempts(error, plan, yielding):
                self._preempt(unit, error, plan, yielding, started)
            case MovesPods(error, planned):
                self._move_pods(unit, error, planned, started)
            case Restarts() as outcome:
                self._restart(outcome, started)
            case Reserves() as outcome:
                self._reserve(unit, outcome, started)
            case KeepsWaiting(error):
                self._keep_waiting(unit, error, started)
            case Unschedulable(error):
                self._give_up(unit, error, started)
            case NeedsExtenders(questions):
                self._queue.done(unit)
                self._extenders.ask(unit, questions, started)
            case Failed(cause):
                self._fail(unit, cause, started)
        return True

    def decide(self, unit: Unit, tracer: Tracer | None = None) -> Outcome:
        """Place the unit, or else preempt, move pods, restart it, or reserve. It changes nothing."""
        may_preempt = self._binding.quorum_of(unit.gang) is None
        may_reserve = self._reservations.may_reserve(unit)
        try:
            with self._lifting(unit) as lifting:
                kind = GangAttempt if isinstance(unit, GroupUnit) else ReservingAttempt
                attempt = kind(self._inputs, unit, lifting, self._now())
                try:
                    outcome = (
                        attempt.place()
                        or attempt.preempt(may_preempt)
                        or attempt.defragment(may_preempt)
                        or attempt.restart()
                        or attempt.reserve(may_reserve)
                    )
                except OverBudget:
                    outcome = attempt.over_budget()
                if tracer:
                    lifting.lift(Purpose.START)
                    tracer(Trace(attempt, outcome))
        except NeedsAnswers as needs:
            return NeedsExtenders(needs.questions)
        except InconsistentState:
            raise
        except Exception as error:  # Every trial has been rolled back, so only this unit need suffer.
            return Failed(error)
        self._queue.charge(unit, attempt.planner.effort.work, isinstance(outcome, Unschedulable))
        if not isinstance(outcome, Fits):
            outcome.error.effort = attempt.planner.effort.spent
        return outcome

    def eviction_failed(
        self, survivors: Iterable[Pod], message: str | None, refused: Collection[Pod]
    ) -> None:
        """These victims are staying after all. Whoever counted on their room plans again."""
        survivors = list(survivors)
        if any(map(self._moves.is_moving, survivors)):
            # What a budget refuses a move says nothing of preemption, which no budget can refuse.
            self._moves.refused(refused)
            refused = ()
        for hold in self._evictions.failed(survivors, refused):
            self._holds.disturb(hold)
            if message is not None and not refused:
                self._back_off(hold.unit, message)
                self._queue.postpone(hold.unit)

    def _begin(self, unit: Unit) -> float:
        """Returns when the attempt began, which is earlier if it was interrupted to ask extenders."""
        self._reservations.begin_attempt(unit)
        self._moves.welcome(unit)
        self._refresh.forget(unit)
        if isinstance(unit, GangUnit):
            self._restart_holds.end(unit.gang)
        if (started := self._extenders.resumed_from(unit)) is not None:
            return started
        fresh = 0
        for member in unit.members:
            if not member.attempts:
                fresh += 1
                self._reporter.warn_of_markers(member.pod)
            self._pods.count_attempt(member)
        self._observer.attempt_started(len(unit.members), fresh)
        return self._now()

    # What each outcome leads to

    def _assume(self, unit: Unit, plan: Plan, yielding: dict[Hold, bool], started: float) -> None:
        mark = self._inputs.policy.mark_for(unit, plan.is_nominated)
        if self._holds.of(unit):
            self._cache.moved_in(plan.placements)
            self._holds.release(unit, taken=plan.placements)
        if unit.not_before > self._now():
            # The rest of a partly bound gang has failed to bind. Its room stays its own while it backs off.
            self._extenders.forget(unit)
            self._holds.add(Nomination(unit, plan.placements, [], {}))
            self._queue.delay(unit, unit.not_before)
        else:
            self._reservations.end(unit.reserver)
            self._units.dissolve(unit)
            for member in plan.members:
                self._reporter.forget_condition(member.pending)
            self._binding.start(unit, plan, started, mark)
        self._displace(yielding, unit, plan)

    def _preempt(
        self, unit: Unit, error: FitError, plan: Plan, yielding: dict[Hold, bool], started: float
    ) -> None:
        self._note_overdue_victims(unit)
        nomination = self._nominations.nominate(unit, plan)
        self._displace(yielding, unit, plan)
        self._reporter.unschedulable(unit, error.reason, error.message)
        self._evictions.evict_for(nomination, lambda: self._reporter.nominations(unit))
        self._wait(unit, error, started)

    def _move_pods(self, unit: Unit, error: FitError, planned: MovePlan, started: float) -> None:
        self._moves.start(unit, planned)
        self._reporter.unschedulable(unit, error.reason, error.message)
        self._moves.evict_next(lambda: self._reporter.nominations(unit))
        self._wait(unit, error, started)

    def _restart(self, outcome: Restarts, started: float) -> None:
        unit = outcome.unit
        self._give_up(unit, outcome.error, started)
        self._evictions.restart(unit.gang, outcome.victims)
        self._restart_holds.hold(unit, outcome.room)

    def _reserve(self, unit: Unit, outcome: Reserves, started: float) -> None:
        error = outcome.error
        self._note_overdue_victims(unit)
        self._nominations.withdraw(unit.members)
        self._reservations.reserve(unit, outcome.plan, outcome.awaited)
        self._displace(outcome.yielding, unit, outcome.plan)
        self._reporter.unschedulable(unit, error.reason, error.message)
        self._wait(unit, error, started)

    def _keep_waiting(self, unit: Unit, error: FitError, started: float) -> None:
        if isinstance(unit, GangUnit):  # Its message counts its victims down. A pod's stands.
            self._reporter.unschedulable(unit, error.reason, error.message)
        self._wait(unit, error, started)

    def _give_up(self, unit: Unit, error: FitError, started: float) -> None:
        self._note_overdue_victims(unit)
        self._release(unit)
        self._reporter.unschedulable(unit, error.reason, error.message)
        self._wait(unit, error, started)

    def _fail(self, unit: Unit, cause: Exception, started: float) -> None:
        if isinstance(cause, PluginError | ExtenderError):
            log.warning(
                "Scheduling %s failed: %s",
                unit,
                cause,
                exc_info=cause if log.isEnabledFor(logging.DEBUG) else None,
            )
        else:
            log.error("Scheduling %s failed", unit, exc_info=cause)
        self._extenders.forget(unit)
        self._release(unit)
        self._observer.attempted(unit.framework.name, "error", len(unit.members), self._now() - started)
        self._back_off(unit, str(cause) or type(cause).__name__)
        self._queue.delay(unit, unit.not_before)

    # Shared steps

    def _wait(self, unit: Unit, error: FitError, started: float) -> None:
        """Park the unit until an event may help it, or until time alone changes what it may do."""
        now, nomination = self._now(), self._holds.nomination(unit)
        self._observer.attempted(unit.framework.name, "unschedulable", len(unit.members), now - started)
        has_hold = self._holds.of(unit) is not None
        conditions = WakeConditions(
            unit, error.misfit, nomination is not None, has_hold, self._inputs.policy, self._holds.may_yield
        )
        moments = [
            self._reservations.next_review(unit),
            nomination.deadline(self._inputs.cluster) if nomination else None,
            *error.misfit.outlasting.values(),
            error.retry_at,
        ]
        if conditions.is_opaque:
            # What changed while extenders were being asked has gone unnoticed.
            was_interrupted = self._extenders.resumed_from(unit) is not None
            moments.append(
                now + (self._pods.backoff.maximum if was_interrupted else RETRY_UNEXPLAINED_SECONDS)
            )
        self._extenders.forget(unit)
        self._queue.add_unschedulable(
            unit,
            conditions,
            min((each for each in moments if each and each < math.inf), default=None),
            error.effort + 1,
        )
        if error.kept_by:
            self._refresh.told_of(unit, error.kept_by)
        if isinstance(unit, GangUnit):
            self._refresh.attempted(unit)

    def _displace(self, yielding: dict[Hold, bool], unit: Unit, plan: Plan) -> None:
        """Tell the holds that gave way to the unit that it has taken room."""
        if not yielding:
            return
        rows = {each.row for each in plan.room}
        has_started = self._binding.assumed(plan.placements[0].pod.uid) is not None
        for hold in (each for each in yielding if not rows.isdisjoint(each.rows)):
            if reservation := self._holds.reservation(hold.unit):
                self._reservations.room_taken(reservation, unit, plan.placements, has_started, yielding[hold])
            else:
                self._holds.disturb(hold)
        self._binding.give_way(yielding, plan.placements[0].pod, unit.framework.name)

    def _release(self, unit: Unit) -> None:
        self._holds.release(unit)
        self._nominations.withdraw(unit.members)
        self._reservations.end(unit.reserver)

    def _note_overdue_victims(self, unit: Unit) -> None:
        if self._nominations.note_overdue(unit, self._now()):
            self._observer.wait_timed_out(unit.framework.name)

    def _back_off(self, unit: Unit, message: str) -> None:
        for member in unit.members:
            self._pods.back_off(member)
        self._reporter.failed(unit, "SchedulerError", message)
