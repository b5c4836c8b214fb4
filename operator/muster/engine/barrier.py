"""From a plan to bound pods: Reserve, the wait in Permit, and the outcomes of binding."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from muster.engine.context import Context
from muster.engine.decisions import Assignment, Bind, Event
from muster.engine.gang import Gang
from muster.engine.holds import Hold, Purpose
from muster.engine.planning.member import Plan
from muster.engine.unit import PendingPod, Unit
from muster.framework import events
from muster.framework.attempt import Attempt
from muster.framework.handle import Quorum, WaitingPod
from muster.framework.plugin import PermitPlugin
from muster.framework.runtime import ask
from muster.framework.status import Code, PluginError
from muster.state.placement import Placement

MAX_PERMIT_SECONDS = 15 * 60


class Setback(NamedTuple):
    """Why a pod that was assumed has not been bound."""

    reason: str
    message: str
    backs_off: bool = True


class Seat(NamedTuple):
    pending: PendingPod
    placement: Placement
    assignment: Assignment


class Flight(Hold):
    """A unit from Reserve until every binding has an outcome. It is a hold only while it waits in Permit."""

    def __init__(self, unit: Unit, seats: list[Seat], started: float) -> None:
        super().__init__(unit, [seat.placement for seat in seats])
        self.seats = seats
        self.started = started
        self.waiting: dict[str, WaitingPod] = {}
        self.followers: list[Flight] = []
        """Members beyond the quorum, which hold their room but must not be bound before it is."""
        self.leader: Flight | None = None
        self.bind: Bind | None = None
        self.outstanding = len(seats)
        self.setbacks: dict[str, Setback] = {}
        """By the pod's UID."""

    def yields_to(self, other: Unit, purpose: Purpose, now: float) -> bool:
        return purpose is Purpose.PREEMPT and other.priority > self.unit.priority

    def blocker(self) -> tuple[str, str] | None:
        """A pod that is not allowed yet, and a plugin that it waits for."""
        waits = ((each.pod.name, plugin) for each in self.waiting.values() for plugin in list(each.deadlines))
        return next(waits, None)

    def rejection(self) -> Setback | None:
        for each in self.waiting.values():
            if each.rejection:
                return self.turned_down(each.pod.name, each.rejection[1])
        return None

    def turned_down(self, pod_name: str, reason: str) -> Setback:
        """A lone pod gets kube-scheduler's words."""
        if self.unit.is_quorum:
            return Setback("Unschedulable", f"the pod {pod_name} was turned down: {reason}.")
        return Setback("Unschedulable", f"0/1 nodes are available: 1 {reason}.")


class Barrier:
    def __init__(self, context: Context, notify: Callable[[], None]) -> None:
        """`notify` is called, from any thread, when a plugin has allowed or rejected a waiting pod."""
        self.assumed: dict[str, tuple[Flight, Seat]] = {}
        """By the pod's UID, from Reserve until the watch shows the pod bound."""
        self.leaders: dict[Gang, Flight] = {}
        """The flight of each gang's quorum."""
        self.landed: list[Flight] = []
        """Flights that have ended, well or not, for the roster to take."""
        self._context = context
        self._notify = notify
        self._binding: dict[Assignment, tuple[Flight, Seat]] = {}
        self._stirred: set[Flight] = set()

    def start(self, unit: Unit, plan: Plan) -> None:
        context = self._context
        quorum = (
            Quorum(str(unit), tuple(each.pod for each in plan.members), unit.timeout)
            if unit.is_quorum
            else None
        )
        seats = []
        for member, placement in zip(plan.members, plan.placements, strict=True):
            context.cluster.place(placement)
            member.attempt.state.quorum = quorum
            member.pending.condition = None
            node_name = context.cluster.nodes.infos[placement.row].name
            seats.append(
                Seat(member.pending, placement, Assignment(member.pod, node_name, member.attempt.state))
            )
        flight = Flight(unit, seats, context.now())
        for seat in seats:
            self.assumed[seat.pending.pod.uid] = (flight, seat)
        if unit.gang and unit.is_quorum:
            self.leaders[unit.gang] = flight
        elif unit.gang and unit.gang in self.leaders:
            flight.leader = self.leaders[unit.gang]
            flight.leader.followers.append(flight)
        try:
            refusal = self._reserve(flight) or self._permit(flight)
        except PluginError as error:
            refusal = Setback("SchedulerError", str(error))
        if refusal:
            self.abort(flight, refusal)
        elif flight.leader or flight.blocker():
            context.holds.add(flight, lifted=False)
            self._stirred.add(flight)
        else:
            self._release(flight)

    def review(self) -> None:
        """Act on what Permit plugins have said since the last call."""
        while self._stirred:
            flight = self._stirred.pop()
            if flight.unit.hold is flight:
                self._review(flight)

    def ask_again(self, uid: str) -> None:
        """A pod has changed while it waits."""
        flight, seat = self.assumed[uid]
        waiting = flight.waiting.get(uid)
        if waiting is None or flight.unit.hold is not flight:
            return
        waiting.pod = seat.pending.pod
        try:
            for plugin in flight.unit.framework.permit:
                if plugin.name in waiting.deadlines:
                    self._ask(plugin, waiting, seat.assignment)
        except PluginError as error:
            self.abort(flight, Setback("SchedulerError", str(error)))
        self._stirred.add(flight)

    def holds_up(self, flight: Flight) -> bool:
        """Whether a waiting flight's pods still pass the filters on their nodes, with the same choices."""
        context, unit = self._context, flight.unit
        context.holds.present_to(unit, Purpose.START, context.now())
        peers = [pod for pod in {pod.shape: pod for pod in unit.pods}.values() if pod.shape.affinity_terms]
        with context.cluster.transaction() as transaction:
            for seat in flight.seats:
                try:
                    attempt, row = Attempt(unit.framework, seat.pending.pod, peers), seat.placement.row
                    if not attempt.fits(row) or attempt.choices(row) != seat.placement.choices:
                        return False
                except PluginError:
                    return False
                transaction.place(seat.placement)
        return True

    def abort(self, flight: Flight, setback: Setback | None = None) -> None:
        """Unreserve every member, or ask the shell not to begin if it has the flight already."""
        if flight.bind is not None:
            flight.bind.obsolete = setback.message if setback else "the plan no longer holds"
        elif flight.outstanding:
            if flight.unit.hold is flight:
                self._end_wait(flight, "Unschedulable")
            self._fail(flight, setback or Setback("", "", backs_off=False))

    def forget(self, uid: str) -> None:
        """An assumed pod has turned out bound, or is gone. Its placement is the caller's from now on."""
        flight, seat = self.assumed[uid]
        if flight.bind is None:
            self.abort(flight)
        else:
            del self.assumed[uid]
            seat.assignment.obsolete = "the pod is bound or gone"

    # What the shell reports

    def bound(self, assignment: Assignment) -> None:
        flight, seat = self._binding.pop(assignment)
        context, pod, framework = self._context, assignment.pod, flight.unit.framework
        framework.run_post_bind(assignment.state, pod, assignment.node_name)
        note = f"Successfully assigned {pod.key} to {assignment.node_name}"
        context.decisions.append(Event(pod, "Normal", "Scheduled", "Binding", note, framework.name))
        now = context.now()
        context.observer.pod_bound(seat.pending.attempts, now - (seat.pending.queued_at or now))
        self._settle(flight)

    def bind_failed(self, assignment: Assignment, message: str) -> None:
        flight, seat = self._binding.pop(assignment)
        flight.setbacks[assignment.pod.uid] = Setback(
            "SchedulerError", message, backs_off=not assignment.obsolete
        )
        seat.pending.refused_on = (*seat.pending.refused_on[-15:], assignment.node_name)
        self._settle(flight)

    def bind_aborted(self, bind: Bind, message: str, culprit: Assignment | None) -> None:
        """With no `culprit`, the plan was found obsolete, which is nobody's failure."""
        flight = self._binding[bind.assignments[0]][0]
        for assignment in bind.assignments:
            seat = self._binding.pop(assignment)[1]
            if assignment is culprit:
                seat.pending.refused_on = (*seat.pending.refused_on[-15:], assignment.node_name)
        self._fail(
            flight, Setback("SchedulerError", message) if culprit else Setback("", "", backs_off=False)
        )

    def _reserve(self, flight: Flight) -> Setback | None:
        for seat in flight.seats:
            each = seat.assignment
            if verdict := flight.unit.framework.run_reserve(each.state, each.pod, each.node_name):
                return flight.turned_down(each.pod.name, verdict.status.reason)
        return None

    def _permit(self, flight: Flight) -> Setback | None:
        framework = flight.unit.framework
        stir = partial(self._stir, flight)
        with framework.timer(framework.name, "Permit"):
            for seat in flight.seats:
                pod = seat.assignment.pod
                waiting = WaitingPod(pod, seat.assignment.node_name, stir)
                flight.waiting[pod.uid] = self._context.handle.waiting_pods[pod.uid] = waiting
                for plugin in framework.permit:
                    self._ask(plugin, waiting, seat.assignment)
                if waiting.rejection:
                    break
        return flight.rejection()

    def _ask(self, plugin: PermitPlugin, waiting: WaitingPod, assignment: Assignment) -> None:
        status = ask("Permit", plugin, plugin.permit, assignment.state, waiting.pod, assignment.node_name)
        if status is None:
            waiting.deadlines.pop(plugin.name, None)
        elif status.code is Code.WAIT:
            waiting.deadlines.setdefault(
                plugin.name, self._context.now() + min(MAX_PERMIT_SECONDS, status.timeout)
            )
        else:
            waiting.rejection = waiting.rejection or (plugin.name, status.reason)

    def _stir(self, flight: Flight) -> None:
        if flight.unit.hold is flight:
            self._stirred.add(flight)
            self._notify()

    def _review(self, flight: Flight) -> None:
        context, unit = self._context, flight.unit
        deadlines = [due for each in flight.waiting.values() for due in list(each.deadlines.values())]
        if deadlines and unit.is_quorum:
            deadlines.append(flight.started + unit.timeout)
        if rejection := flight.rejection():
            self.abort(flight, rejection)
        elif deadlines and min(deadlines) > context.now():
            context.timers.set(flight, min(deadlines), partial(self._stirred.add, flight))
        elif blocker := flight.blocker():
            context.observer.wait_timed_out(unit.framework.name)
            waited = min(deadlines, default=flight.started) - flight.started
            reason = f"rejected due to timeout after waiting {waited:.0f}s at plugin {blocker[1]}"
            self.abort(flight, flight.turned_down(blocker[0], reason))
        elif flight.leader is None:
            # Others may have changed the nodes while it waited.
            if self.holds_up(flight):
                self._end_wait(flight, "Success")
                context.moved_in(flight.placements)
                self._release(flight)
            else:
                self.abort(flight)

    def _end_wait(self, flight: Flight, result: str) -> None:
        context = self._context
        context.holds.remove(flight, keep_placed=True)
        context.timers.cancel(flight)
        context.observer.permit_ended(result, context.now() - flight.started)

    def _release(self, flight: Flight) -> None:
        context = self._context
        self._stop_waiting(flight)
        flight.bind = Bind(flight.unit.framework, [seat.assignment for seat in flight.seats])
        for seat in flight.seats:
            self._binding[seat.assignment] = (flight, seat)
            context.announce(events.ClusterEvent(events.ASSIGNED_POD_ADD, None, seat.pending.pod))
        context.decisions.append(flight.bind)

    def _stop_waiting(self, flight: Flight) -> None:
        for uid in flight.waiting:
            del self._context.handle.waiting_pods[uid]
        flight.waiting.clear()

    def _fail(self, flight: Flight, setback: Setback) -> None:
        self._stop_waiting(flight)
        flight.setbacks = {seat.assignment.pod.uid: setback for seat in flight.seats}
        flight.outstanding = 1
        self._settle(flight)

    def _settle(self, flight: Flight) -> None:
        """A member whose binding failed keeps its room until the end, when it is planned again at once."""
        flight.outstanding -= 1
        if flight.outstanding:
            return
        unit = flight.unit
        for seat in reversed(flight.seats) if flight.setbacks else ():
            each = seat.assignment
            if each.pod.uid in flight.setbacks:
                unit.framework.run_unreserve(each.state, each.pod, each.node_name)
                if self.assumed.pop(each.pod.uid, None):
                    self._context.vacate(seat.placement)
        if unit.gang and unit.is_quorum:
            del self.leaders[unit.gang]
        self.landed.append(flight)
        for follower in flight.followers:
            follower.leader = None
            if flight.setbacks:
                self.abort(follower)
            self._stirred.add(follower)
