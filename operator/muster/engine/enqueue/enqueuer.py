"""What a change to a pod, a profile or a queue means for the units."""

from collections.abc import Callable

from muster.engine.binding.cycle import BindingCycle, Phase
from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Condition
from muster.engine.enqueue.changed import ChangedPods
from muster.engine.enqueue.gangs import GangEnqueuer
from muster.engine.enqueue.units import Units
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.reservations import Reservations
from muster.engine.holds.restarts import RestartHolds
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.preemption.moves import Moves
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.engine.teams.teams import Teams
from muster.engine.unit import GangUnit, Unit
from muster.framework.plugin import Reads
from muster.framework.runtime import Frameworks
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.state.cluster import Cluster

RETRY_UNEXPLAINED_SECONDS = 300.0
"""How often to retry what was turned down by something whose reasons muster cannot see change."""


class Enqueuer:
    """Keeps the units true as pods, groups and profiles change.

    Changes are only noted as they come. `sync` acts on them between attempts, so a burst costs one pass.
    """

    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        pods: PendingPods,
        gangs: Gangs,
        teams: Teams,
        units: Units,
        changed: ChangedPods,
        gang_enqueuer: GangEnqueuer,
        queue: SchedulingQueue,
        nominations: Nominations,
        reservations: Reservations,
        restart_holds: RestartHolds,
        moves: Moves,
        binding: BindingStage,
        reporter: Reporter,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._pods = pods
        self._gangs = gangs
        self._teams = teams
        self._units = units
        self._changed = changed
        self._gang_enqueuer = gang_enqueuer
        self._queue = queue
        self._nominations = nominations
        self._reservations = reservations
        self._restart_holds = restart_holds
        self._moves = moves
        self._binding = binding
        self._reporter = reporter
        self._now = now
        self._gate_events: set[str] = set()

    # Noting changes

    def update(self, pod: Pod) -> None:
        pending = self._pods.by_uid.get(pod.uid)
        if pending is None:
            pending = self._pods.add(pod)
            self._nominations.adopt(pending)
            self._changed.add(pending, "UnschedulablePodAdd")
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
        self._units.dissolve_unit_of(pending)
        self._changed.forget(pending)
        self._nominations.withdraw([pending])
        self._reservations.forget(pending)
        self._reporter.forget(pending)
        self._pods.move(pending, PodState.DONE)

    def reconsider(self, pending: PendingPod, event: str) -> None:
        self._changed.add(pending, event)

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
            self._units.dissolve_unit_of(pending)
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
            if not ((changed := self._changed.take()) or self._gangs.has_changed):
                return
            for pending, event in changed.items():
                self._enqueue_pod(pending, event)
            for gang in self._gangs.take_changed():
                self._gang_enqueuer.enqueue(gang)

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
                if spare := self._units.of(pending):
                    self._queue.wake(spare)
        elif unit.gang and failed:
            self._gangs.mark_changed(unit.gang)

    def _enqueue_pod(self, pending: PendingPod, event: str) -> None:
        if pending.state is PodState.ASSUMED:
            return
        self._units.dissolve_unit_of(pending)
        pod = pending.pod
        framework = self._frameworks.get(pod.scheduler_name)
        gang = self._gangs.by_member.get(pod.uid) if framework and framework.gang_rules else None
        try:
            self._pre_enqueue(pending)
            if framework and pending.state is PodState.READY and gang is None:
                queue = self._teams.queue_for((pod,))
                if isinstance(queue, Condition):
                    self._pods.move(pending, PodState.REFUSED)
                    self._reporter.set(pending, queue)
                else:
                    self._units.add(Unit(framework, [pending], pod.priority, queue), event)
        except PluginError as error:
            self._changed.try_later([pending], error)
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
                self._changed.add_at(pending, self._now() + RETRY_UNEXPLAINED_SECONDS, "UnschedulableTimeout")
        elif pod.shape.unsupported:
            self._pods.move(pending, PodState.REFUSED)
            message = f"the pod uses {' and '.join(pod.shape.unsupported)}, which muster does not implement"
            self._reporter.set(pending, Condition("UnsupportedFeature", message))
        else:
            self._pods.move(pending, PodState.READY)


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
