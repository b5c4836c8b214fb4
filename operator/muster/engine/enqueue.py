"""From pending pods to queued units: PreEnqueue, and the grouping of a gang's members."""

from collections.abc import Callable, Iterable
from functools import partial

from muster.engine.binding.cycle import BindingCycle, Phase
from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.decisions import Condition
from muster.engine.extenders import ExtenderCalls
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.gangs.obstacles import incomplete_segment, obstacle_to
from muster.engine.gangs.quorum import Census, Headcount
from muster.engine.gangs.segments import Segment, divide
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.reservations import Reservations
from muster.engine.holds.restarts import RestartHolds
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.policy.queues import QueuePolicy
from muster.engine.preemption.moves import Moves
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.engine.teams.tree import Queue
from muster.engine.timers import Timers
from muster.engine.unit import GangUnit, GroupUnit, SpareMember, SpareSegment, Unit
from muster.framework.gang import DEFAULT_RULES, GangRules
from muster.framework.plugin import Reads
from muster.framework.runtime import Frameworks
from muster.framework.status import PluginError
from muster.objects.group import GangSpec
from muster.objects.pod import Pod
from muster.objects.ranks import Rank, rank_of
from muster.state.cluster import Cluster

RETRY_UNEXPLAINED_SECONDS = 300.0
"""How often to retry what was turned down by something whose reasons muster cannot see change."""

_NO_RANK = Rank((), 0)


class Enqueuer:
    """Owns which pending pods form which units, and keeps that true as pods, groups and profiles change.

    Changes are only noted as they come. `sync` acts on them between attempts, so a burst costs one pass.
    """

    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        pods: PendingPods,
        gangs: Gangs,
        policy: QueuePolicy,
        queue: SchedulingQueue,
        cache: PodCache,
        holds: Holds,
        nominations: Nominations,
        reservations: Reservations,
        restart_holds: RestartHolds,
        moves: Moves,
        extenders: ExtenderCalls,
        binding: BindingStage,
        reporter: Reporter,
        timers: Timers,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._pods = pods
        self._gangs = gangs
        self._policy = policy
        self._queue = queue
        self._cache = cache
        self._holds = holds
        self._nominations = nominations
        self._reservations = reservations
        self._restart_holds = restart_holds
        self._moves = moves
        self._extenders = extenders
        self._binding = binding
        self._reporter = reporter
        self._timers = timers
        self._now = now
        self._units: dict[PendingPod, Unit] = {}
        """The unit of each pod that is QUEUED."""
        self._quorums: dict[Gang, GangUnit] = {}
        self._changed: dict[PendingPod, str] = {}
        """The pods that must go through PreEnqueue again, each with the name of the event that caused it."""
        self._gate_events: set[str] = set()

    def unit_of(self, pending: PendingPod) -> Unit | None:
        return self._units.get(pending)

    def quorum_of(self, gang: Gang) -> GangUnit | None:
        return self._quorums.get(gang)

    # Noting changes

    def update(self, pod: Pod) -> None:
        pending = self._pods.by_uid.get(pod.uid)
        if pending is None:
            pending = self._pods.add(pod)
            self._nominations.adopt(pending)
            self._changed[pending] = "UnschedulablePodAdd"
            return
        old = pending.pod
        self._pods.update(pending, pod)
        self._reporter.pod_changed(pending)
        if not _differs(old, pod):
            return
        assumed = self._binding.assumed(pod.uid)
        if assumed is None:
            self.reconsider(pending, "UnschedulablePodUpdate")
        elif old.shape is pod.shape:
            self._binding.pod_changed(assumed)
        else:
            self._binding.abort(assumed.cycle)

    def remove(self, uid: str) -> None:
        """The pod is bound, or gone."""
        pending = self._pods.by_uid.get(uid)
        if pending is None:
            return
        self._binding.forget(uid)
        self._dissolve_unit_of(pending)
        self._changed.pop(pending, None)
        self._timers.cancel(pending)
        self._nominations.withdraw([pending])
        self._reservations.forget(pending)
        self._reporter.forget(pending)
        self._pods.move(pending, PodState.DONE)

    def reconsider(self, pending: PendingPod, event: str) -> None:
        if pending.state is not PodState.ASSUMED:
            self._changed[pending] = event

    def profile_changed(self, scheduler_name: str) -> None:
        """Pods in Permit go on under the plugins that they began with, unless the profile is gone."""
        self._moves.abandon()
        for pending in [each for each in self._pods if each.pod.scheduler_name == scheduler_name]:
            if scheduler_name not in self._frameworks:
                self._binding.abort_pod(pending.pod.uid)
            self._pods.reset_backoff(pending)
            self.reconsider(pending, "SchedulingProfileUpdate")

    def leave_queues(self, namespace: str | None = None) -> None:
        """The TeamQueues of a namespace's pods, or of all, are about to change. Each is resolved anew."""
        for pending in [each for each in self._pods if namespace in (None, each.pod.namespace)]:
            assumed = self._binding.assumed(pending.pod.uid)
            if assumed and assumed.phase is Phase.WAITING:
                self._binding.abort(assumed.cycle)
            self._dissolve_unit_of(pending)
            self.reconsider(pending, "TeamQueueUpdate")
        if namespace is None:
            self._restart_holds.leave_queues()
            self._moves.abandon()

    def note_event(self, event_name: str) -> None:
        """It may open some pods' gates."""
        if self._pods.gated:
            self._gate_events.add(event_name)

    def take_over(self) -> None:
        """A standby has known these pods since before the last leader's final writes."""
        for pending in self._pods:
            self._nominations.adopt(pending)
            # PreEnqueue is where a plugin finds what an earlier leader had claimed for a pod.
            if any(index.wanted_by(pending.pod) for index in self._cluster.lingering):
                self.reconsider(pending, "ForceActivate")

    # Acting on them

    def sync(self) -> None:
        """Bring the units up to date."""
        if self._gate_events:
            self._reopen_gates()
        while True:
            while cycle := self._binding.take_finished():
                self._requeue_after(cycle)
            if not (self._changed or self._gangs.has_changed):
                return
            changed, self._changed = self._changed, {}
            for pending, event in changed.items():
                self._enqueue_pod(pending, event)
            for gang in self._gangs.take_changed():
                self._enqueue_gang(gang)

    def dissolve(self, unit: Unit) -> None:
        """The unit is no more. Its members are READY, and if they went together, are grouped anew."""
        self._dissolve(unit)
        if isinstance(unit, GroupUnit):
            self._gangs.mark_changed(unit.gang)

    def _dissolve(self, unit: Unit) -> None:
        self._queue.done(unit)
        self._holds.release(unit)
        self._extenders.forget(unit)
        self._policy.unit_removed(unit)
        self._reservations.leave_line(unit)
        for member in unit.members:
            del self._units[member]
            self._pods.move(member, PodState.READY)
        if isinstance(unit, GangUnit):
            del self._quorums[unit.gang]

    def _dissolve_unit_of(self, pending: PendingPod) -> None:
        if unit := self._units.get(pending):
            self.dissolve(unit)

    def _add(self, unit: Unit, event: str) -> None:
        for member in unit.members:
            self._units[member] = unit
            self._pods.move(member, PodState.QUEUED)
        self._policy.unit_added(unit)
        self._queue.add(unit, event)

    def _reopen_gates(self) -> None:
        names, self._gate_events = self._gate_events, set()
        for pending in self._pods.gated.values():
            framework = self._frameworks.get(pending.pod.scheduler_name)
            hints = framework.hints.get(pending.gate.plugin.name, {}) if framework and pending.gate else {}
            if name := next(iter(names & hints.keys()), None):
                self.reconsider(pending, name)

    def _requeue_after(self, cycle: BindingCycle) -> None:
        unit, failed = cycle.unit, cycle.pods_in(Phase.FAILED)
        remaining = [each for each in failed if each.pending.state is not PodState.DONE]
        for assumed in remaining:
            self._nominations.withdraw([assumed.pending])
            self.reconsider(assumed.pending, "ScheduleAttemptFailure")
            if assumed.failure and assumed.failure.backs_off:
                self._pods.back_off(assumed.pending)
        if cycle.failure and (remaining or isinstance(unit, GangUnit)):
            self._reporter.failed(unit, cycle.failure.reason, cycle.failure.message)
        if isinstance(unit, GangUnit):
            self._gangs.mark_changed(unit.gang)
            # Spare members could not preempt while the quorum was being bound.
            for pending in filter(None, map(self._pods.by_uid.get, unit.gang.members)):
                if spare := self._units.get(pending):
                    self._queue.wake(spare)
        elif unit.gang and failed:
            self._gangs.mark_changed(unit.gang)

    # Pods

    def _enqueue_pod(self, pending: PendingPod, event: str) -> None:
        if pending.state is PodState.ASSUMED:
            return
        self._dissolve_unit_of(pending)
        pod = pending.pod
        framework = self._frameworks.get(pod.scheduler_name)
        gang = self._gangs.by_member.get(pod.uid) if framework and framework.gang_rules else None
        try:
            self._pre_enqueue(pending)
            if framework and pending.state is PodState.READY and gang is None:
                queue = self._policy.teams.queue_for((pod,))
                if isinstance(queue, Condition):
                    self._pods.move(pending, PodState.REFUSED)
                    self._reporter.set(pending, queue)
                else:
                    self._add(Unit(framework, [pending], pod.priority, queue), event)
        except PluginError as error:
            self._try_later([pending], error)
        if gang:
            self._gangs.mark_changed(gang)

    def _pre_enqueue(self, pending: PendingPod) -> None:
        pod = pending.pod
        framework = self._frameworks.get(pod.scheduler_name)
        if framework is None:
            self._pods.move(pending, PodState.UNSERVED)
        elif gate := framework.run_pre_enqueue(pod):
            self._pods.move(pending, PodState.GATED, gate)
            if gate.plugin.reads is Reads.ANYTHING:
                self._reconsider_at(pending, self._now() + RETRY_UNEXPLAINED_SECONDS, "UnschedulableTimeout")
        elif pod.shape.unsupported:
            self._pods.move(pending, PodState.REFUSED)
            message = f"the pod uses {' and '.join(pod.shape.unsupported)}, which muster does not implement"
            self._reporter.set(pending, Condition("UnsupportedFeature", message))
        else:
            self._pods.move(pending, PodState.READY)

    def _try_later(self, pods: Iterable[PendingPod], error: PluginError) -> None:
        for pending in pods:
            self._pods.move(pending, PodState.REFUSED)
            self._pods.back_off(pending)
            self._reporter.set(pending, Condition("SchedulerError", str(error)))
            self._reconsider_at(pending, pending.not_before, "BackoffComplete")

    def _reconsider_at(self, pending: PendingPod, moment: float, event: str) -> None:
        self._timers.set(pending, moment, partial(self.reconsider, pending, event))

    # Gangs

    def _enqueue_gang(self, gang: Gang) -> None:
        """Queue the gang's quorum, or what is spare if it has one, unless it cannot be tried."""
        spec, census = gang.spec, gang.census(self._pods.assumed)
        self._recount(gang, census)
        if self._call_back_cycles(gang, spec, census):
            return
        unplaced = (
            self._pods.by_uid.get(pod.uid) for pod in census.live if pod.uid not in self._pods.assumed
        )
        ours = [each for each in unplaced if each and self._keeps_gangs(each.pod.scheduler_name)]
        ready = [each for each in ours if each.is_schedulable]
        obstacle = obstacle_to(gang, census, [each.pod for each in ready])
        teams = self._policy.teams
        queue = teams.queue_of_placed(census.placed) or teams.queue_for(each.pod for each in ready)
        if obstacle or spec is None or isinstance(queue, Condition):
            self._dissolve_gang(gang, ours)
            self._reservations.end(gang)
            self._nominations.withdraw(ours)
            self._reporter.set_gang(gang, obstacle or (queue if isinstance(queue, Condition) else None))
        elif gang.has_shrunk or Headcount(spec, census.counted).has_quorum:
            self._enqueue_spares(gang, spec, census, ready, queue)
        else:
            self._enqueue_quorum(gang, spec, census, ready, queue)
        if gang not in self._gangs:
            self._reservations.forget(gang)
            self._restart_holds.end(gang)

    def _recount(self, gang: Gang, census: Census) -> None:
        """Wakes those that may now think otherwise about evicting its members, or waiting for them."""
        could_restart, is_binding = gang.may_restart, self._binding.quorum_of(gang) is not None
        exposed, due = self._gangs.recount(gang, census, self._rules_of(census), is_binding)
        if rows := [each.row for pod in exposed if (each := self._cluster.placements.get(pod.uid))]:
            self._cache.changed(rows)
        if gang.may_restart and not could_restart and gang in self._quorums:
            self._queue.wake(self._quorums[gang])
        self._timers.cancel((self, gang))
        if due is not None:
            self._timers.set((self, gang), due, partial(self._gangs.mark_changed, gang))
        self._reporter.gang_changed(gang)

    def _call_back_cycles(self, gang: Gang, spec: GangSpec | None, census: Census) -> bool:
        """Abort what is being bound under another spec, or without a quorum. Its end requeues the gang.

        A spare member that waits in Permit may yet be rejected, so no quorum can rest on it.
        """
        waiting = (each for pod in census.placed if (each := self._binding.assumed(pod.uid)))
        spares = [
            each
            for each in waiting
            if each.phase is Phase.WAITING
            and isinstance(each.cycle.unit, SpareMember | SpareSegment)
            and each.cycle.unit.gang is gang
        ]
        cycles = [
            *dict.fromkeys(each.cycle for each in spares),
            *filter(None, [self._binding.quorum_of(gang)]),
        ]
        if not cycles:
            return False
        unsure = {each.pending.pod.uid for each in spares}
        sure = [pod for pod in census.counted if pod.uid not in unsure]
        is_short = spec is None or not (gang.has_shrunk or Headcount(spec, sure).has_quorum)
        stale = [cycle for cycle in cycles if is_short or cycle.unit.spec != spec]
        for cycle in stale:
            self._binding.abort(cycle)
        return bool(stale)

    def _enqueue_quorum(
        self, gang: Gang, spec: GangSpec, census: Census, ready: list[PendingPod], queue: Queue | None
    ) -> None:
        members = ready = _in_order(spec, ready)
        segments = divide(spec, census.counted, [each.pod for each in ready]) if spec.segments else []
        if segments:
            members = self._pending_of(segments)
        try:
            unit = GangUnit(
                self._frameworks[ready[0].pod.scheduler_name], members, gang, spec, census, segments, queue
            )
        except PluginError as error:
            self._dissolve_gang(gang, ready)
            self._try_later(ready, error)
            self._reporter.set_gang(gang, Condition("SchedulerError", str(error)))
            return
        if gang in self._quorums and unit.is_like(self._quorums[gang]):
            return
        self._dissolve_gang(gang, ready)
        self._quorums[gang] = unit
        self._reporter.gang_queued(gang)
        self._add(unit, "PodGroupUpdate")

    def _enqueue_spares(
        self, gang: Gang, spec: GangSpec, census: Census, ready: list[PendingPod], queue: Queue | None
    ) -> None:
        ready = _in_order(spec, ready)
        pods = [each.pod for each in ready]
        segments = divide(spec, census.counted, pods) if spec.segments else [Segment([each]) for each in pods]
        wanted = {segment.pods[0].uid: segment for segment in segments}
        units = {self._units[each]: each for each in ready if each in self._units}
        self._dissolve_gang(
            gang,
            [
                each
                for unit, each in units.items()
                if unit.queue is not queue or not unit.serves(spec, wanted.get(unit.members[0].pod.uid))
            ],
        )
        self._reservations.end(gang)
        self._reporter.set_gang(gang, None)
        for segment in segments:
            members = self._pending_of([segment])
            if members[0].state is PodState.READY:
                self._enqueue_spare(gang, spec, segment, members, queue)
        for pending in ready:
            if pending.state is PodState.READY:
                self._nominations.withdraw([pending])
                self._reporter.set(pending, incomplete_segment(gang, spec, pending.pod))

    def _enqueue_spare(
        self, gang: Gang, spec: GangSpec, segment: Segment, members: list[PendingPod], queue: Queue | None
    ) -> None:
        framework = self._frameworks[members[0].pod.scheduler_name]
        try:
            if segment.rule:
                self._add(SpareSegment(framework, members, gang, spec, segment, queue), "PodGroupUpdate")
            else:
                self._add(SpareMember(framework, members[0], gang, spec, queue), "PodGroupUpdate")
        except PluginError as error:
            self._try_later(members, error)

    def _pending_of(self, segments: list[Segment]) -> list[PendingPod]:
        return [self._pods.by_uid[pod.uid] for segment in segments for pod in segment.pods]

    def _dissolve_gang(self, gang: Gang, members: list[PendingPod]) -> None:
        """Dissolve the gang's quorum unit, and these members' own units."""
        if unit := self._quorums.get(gang):
            self._dissolve(unit)
        for pending in members:
            self._dissolve_unit_of(pending)

    def _keeps_gangs(self, scheduler_name: str) -> bool:
        framework = self._frameworks.get(scheduler_name)
        return framework is not None and framework.gang_rules is not None

    def _rules_of(self, census: Census) -> GangRules:
        framework = self._frameworks.get(census.live[0].scheduler_name) if census.live else None
        return (framework.gang_rules if framework else None) or DEFAULT_RULES


def _in_order(spec: GangSpec, members: list[PendingPod]) -> list[PendingPod]:
    """The order in which a quorum takes them: by priority, then by rank, then by age."""

    def key(member: PendingPod) -> tuple[int, Rank, float, int]:
        pod = member.pod
        return -pod.priority, rank_of(pod, spec.rank_label) or _NO_RANK, pod.created, member.serial

    return sorted(members, key=key)


def _differs(old: Pod, new: Pod) -> bool:
    return (
        old.shape is not new.shape
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.gates != new.gates
        or old.controller != new.controller
        or old.runtime != new.runtime
        or old.claim_statuses != new.claim_statuses
    )
