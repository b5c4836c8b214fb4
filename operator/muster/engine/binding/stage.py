"""The binding cycles that are under way: assume, Reserve, Permit, and the outcome of each Binding."""

from collections.abc import Callable, Iterable, Mapping

from muster.engine.binding.cycle import OBSOLETE, AssumedPod, BindingCycle, Failure, Phase
from muster.engine.binding.permit import PermitStage
from muster.engine.cache import PodCache
from muster.engine.decisions import Assignment, Bind, Decisions, Event
from muster.engine.gangs.gang import Gang
from muster.engine.holds.hold import Hold, Purpose
from muster.engine.holds.lifting import Lifting
from muster.engine.observer import Observer
from muster.engine.placement.member import Plan
from muster.engine.pods import PendingPods, PodState
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.teams.teams import Teams
from muster.engine.unit import GangUnit, Unit
from muster.framework import events
from muster.framework.fellows import still_fit
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.state.cluster import Cluster


class BindingStage:
    """Owns every assumed pod. A cycle that leaves something to requeue waits in `take_finished`."""

    def __init__(
        self,
        cluster: Cluster,
        pods: PendingPods,
        teams: Teams,
        cache: PodCache,
        queue: SchedulingQueue,
        permit: PermitStage,
        lifting: Callable[[Unit], Lifting],
        decisions: Decisions,
        observer: Observer,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._pods = pods
        self._teams = teams
        self._cache = cache
        self._queue = queue
        self._permit = permit
        self._lifting = lifting
        self._decisions = decisions
        self._observer = observer
        self._now = now
        self._assumed: dict[str, AssumedPod] = {}
        self._binding: dict[Assignment, AssumedPod] = {}
        self._quorums: dict[Gang, BindingCycle] = {}
        self._finished: list[BindingCycle] = []

    def assumed(self, uid: str) -> AssumedPod | None:
        return self._assumed.get(uid)

    def quorum_of(self, gang: Gang | None) -> BindingCycle | None:
        """The cycle in which the gang's quorum is being bound, if it is."""
        return self._quorums.get(gang) if gang else None

    def take_finished(self) -> BindingCycle | None:
        return self._finished.pop() if self._finished else None

    # From a plan to a Bind decision

    def start(self, unit: Unit, plan: Plan, attempted_at: float, mark: int | None) -> None:
        """Assume the plan's pods, and take them as far as they can go now."""
        cycle = self._assume(unit, plan, attempted_at, mark)
        try:
            failure = self._reserve(cycle) or self._permit.run(cycle)
        except PluginError as error:
            failure = Failure("SchedulerError", str(error))
        if failure:
            self.abort(cycle, failure)
        else:
            self._advance(cycle)

    def review(self) -> bool:
        """Act on what Permit plugins have said since the last call. False if they have said nothing."""
        has_acted = False
        while cycle := self._permit.next_changed():
            self._advance(cycle)
            has_acted = True
        return has_acted

    def _assume(self, unit: Unit, plan: Plan, attempted_at: float, mark: int | None) -> BindingCycle:
        cycle, quorum = (
            BindingCycle(unit, attempted_at, self._now()),
            unit.quorum([each.pod for each in plan.members]),
        )
        for member, placement in zip(plan.members, plan.placements, strict=True):
            annotations = self._teams.start(member.pod, unit.queue, mark) if unit.queue else None
            self._cluster.assume(placement)
            self._pods.move(member.pending, PodState.ASSUMED)
            member.attempt.state.quorum = quorum
            assignment = Assignment(
                member.pod, self._cluster.nodes.infos[placement.row].name, member.attempt.state, annotations
            )
            self._assumed[member.pod.uid] = cycle.add(member.pending, placement, assignment)
        if isinstance(unit, GangUnit):
            self._quorums[unit.gang] = cycle
        elif first := self.quorum_of(unit.gang):
            cycle.quorum = first
            first.spares.append(cycle)
        return cycle

    def _reserve(self, cycle: BindingCycle) -> Failure | None:
        for assumed in cycle.pods:
            each = assumed.assignment
            if verdict := cycle.unit.framework.run_reserve(each.state, each.pod, each.node_name):
                return cycle.turned_down(each.pod.name, verdict.status.reason)
        return None

    def _advance(self, cycle: BindingCycle) -> None:
        """Fail the pods that Permit has rejected, bind those that it has allowed, and hold the rest."""
        try:
            allowed, rejected = self._permit.verdicts(cycle)
        except PluginError as error:
            self.abort(cycle, Failure("SchedulerError", str(error)))
            return
        if allowed and cycle.quorum is None:
            if self._permit.is_holding(cycle):
                if not self._still_fits(cycle):
                    self.abort(cycle)
                    return
                self._cache.moved_in([each.placement for each in allowed])
            self._bind(cycle, allowed)
        if rejected:
            self._permit.leave(cycle, list(rejected), "Unschedulable")
            self._fail(cycle, rejected)
        if cycle.waits:
            self._permit.hold(cycle)

    def _bind(self, cycle: BindingCycle, pods: list[AssumedPod]) -> None:
        self._permit.leave(cycle, pods, "Success")
        for assumed in pods:
            assumed.move(Phase.BINDING)
            self._binding[assumed.assignment] = assumed
            self._queue.announce(events.ClusterEvent(events.ASSIGNED_POD_ADD, None, assumed.pending.pod))
        cycle.binds.append(bind := Bind(cycle.unit.framework, [each.assignment for each in pods]))
        self._decisions.add(bind)

    def _still_fits(self, cycle: BindingCycle) -> bool:
        """Whether the waiting pods still pass the filters on their nodes, with the same choices."""
        unit, planned = cycle.unit, [(each.pending.pod, each.placement) for each in cycle.waits]
        with self._lifting(unit) as lifting, self._cluster.transaction() as transaction:
            lifting.lift(Purpose.START)
            return still_fit(unit.framework, planned, unit.peers, transaction)

    # What calls a cycle back

    def abort(self, cycle: BindingCycle, failure: Failure = OBSOLETE) -> None:
        """Unreserve the pods that still wait, and ask that any Bind not be begun."""
        for bind in cycle.binds:
            bind.obsolete = failure.message or "the plan no longer holds"
        if waiting := cycle.pods_in(Phase.WAITING):
            self._permit.leave(cycle, waiting, "Unschedulable")
            self._fail(cycle, dict.fromkeys(waiting, failure))

    def abort_pod(self, uid: str) -> None:
        """Abort the pod's cycle, if it is assumed."""
        if assumed := self._assumed.get(uid):
            self.abort(assumed.cycle)

    def must_not_bind(self, uid: str, reason: str) -> None:
        """Stop this one pod's Binding, even if its gang's have begun."""
        if assumed := self._assumed.get(uid):
            assumed.assignment.obsolete = reason

    def pod_changed(self, assumed: AssumedPod) -> None:
        """Its labels or annotations have changed, which a Permit plugin may be waiting for."""
        try:
            self._permit.ask_again(assumed)
        except PluginError as error:
            self.abort(assumed.cycle, Failure("SchedulerError", str(error)))

    def forget(self, uid: str) -> None:
        """The pod is bound or gone. If it keeps a placement, that is the cache's from now on."""
        assumed = self._assumed.get(uid)
        if assumed and assumed.phase is Phase.WAITING:
            self.abort(assumed.cycle)
        if assumed and self._assumed.pop(uid, None):
            assumed.assignment.obsolete = "the pod is bound or gone"

    def give_way(self, holds: Iterable[Hold], preemptor: Pod, scheduler_name: str) -> None:
        """Those of these holds that are waits in Permit end, if a preemptor has left them no room."""
        for hold in holds:
            assumed = self._assumed.get(hold.placements[0].pod.uid)
            if assumed and self._permit.is_holding(assumed.cycle) and not self._still_fits(assumed.cycle):
                self.abort(assumed.cycle)
                for each in assumed.cycle.pods:
                    note = f"Preempted by pod {preemptor.uid} on node {each.assignment.node_name}"
                    self._decisions.add(
                        Event(
                            each.pending.pod,
                            "Normal",
                            "Preempted",
                            "Preempting",
                            note,
                            scheduler_name,
                            preemptor,
                        )
                    )

    # The answers to a Bind decision

    def bound(self, assignment: Assignment) -> None:
        assumed, pod, now = self._binding.pop(assignment), assignment.pod, self._now()
        framework = assumed.cycle.unit.framework
        assumed.move(Phase.BOUND)
        framework.run_post_bind(assignment.state, pod, assignment.node_name)
        note = f"Successfully assigned {pod.key} to {assignment.node_name}"
        self._decisions.add(Event(pod, "Normal", "Scheduled", "Binding", note, framework.name))
        self._observer.pod_bound(assumed.pending.attempts, now - (assumed.pending.queued_at or now))
        self._finish_if_done(assumed.cycle)

    def bind_failed(self, assignment: Assignment, message: str) -> None:
        assumed = self._binding.pop(assignment)
        self._pods.note_refusal(assumed.pending, assignment.node_name)
        self._fail(
            assumed.cycle, {assumed: Failure("SchedulerError", message, backs_off=not assignment.obsolete)}
        )

    def bind_aborted(self, bind: Bind, message: str, culprit: Assignment | None) -> None:
        """With no `culprit`, the plan was found obsolete."""
        if culprit:
            self._pods.note_refusal(self._binding[culprit].pending, culprit.node_name)
        pods = [self._binding.pop(assignment) for assignment in bind.assignments]
        self._fail(
            pods[0].cycle, dict.fromkeys(pods, Failure("SchedulerError", message) if culprit else OBSOLETE)
        )

    def _fail(self, cycle: BindingCycle, failures: Mapping[AssumedPod, Failure]) -> None:
        for assumed, failure in failures.items():
            assumed.move(Phase.FAILED, failure)
        self._finish_if_done(cycle)

    def _finish_if_done(self, cycle: BindingCycle) -> None:
        """A member that has failed keeps its room until the cycle ends, when it is planned again at once."""
        if cycle.unfinished:
            return
        unit, failed = cycle.unit, cycle.pods_in(Phase.FAILED)
        for assumed in reversed(failed):
            each = assumed.assignment
            unit.framework.run_unreserve(each.state, each.pod, each.node_name)
            if self._assumed.pop(each.pod.uid, None):
                self._pods.move(assumed.pending, PodState.READY)
                self._cache.remove(assumed.placement)
        if isinstance(unit, GangUnit):
            del self._quorums[unit.gang]
            if not (failed or unit.gang.started):
                self._observer.gang_started(unit.framework.name, self._now() - unit.complete_since)
        if cycle.failure or not failed:
            result = _RESULTS[cycle.failure.reason] if cycle.failure else "scheduled"
            self._observer.attempted(
                unit.framework.name, result, len(failed) or cycle.size, self._now() - cycle.attempted_at
            )
        cycle.drop_bound()
        if failed or isinstance(unit, GangUnit):
            self._finished.append(cycle)
        for spare in cycle.spares:
            spare.quorum = None
            if failed:
                self.abort(spare)
            self._permit.mark_changed(spare)


_RESULTS = {"SchedulerError": "error", "Unschedulable": "unschedulable"}
