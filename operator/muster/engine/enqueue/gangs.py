"""The grouping of a gang's pending members into its quorum, or into spare members and segments."""

from functools import partial
from itertools import groupby

from muster.engine.binding.cycle import Phase
from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.decisions import Condition
from muster.engine.enqueue.changed import ChangedPods
from muster.engine.enqueue.units import Units
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.gangs.obstacles import incomplete_segment, obstacle_to
from muster.engine.gangs.quorum import Census, Headcount
from muster.engine.gangs.segments import Segment, divide
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.reservations import Reservations
from muster.engine.holds.restarts import RestartHolds
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.engine.teams.teams import Teams
from muster.engine.teams.tree import Queue
from muster.engine.timers import Timers
from muster.engine.unit import GangUnit, SpareMember, SpareSegment, Unit
from muster.framework.gang import DEFAULT_RULES, GangRules
from muster.framework.runtime import Frameworks
from muster.framework.status import PluginError
from muster.objects.group import GangSpec
from muster.objects.ranks import Rank, rank_of
from muster.state.cluster import Cluster

_NO_RANK = Rank((), 0)


class GangEnqueuer:
    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        pods: PendingPods,
        gangs: Gangs,
        teams: Teams,
        units: Units,
        changed: ChangedPods,
        queue: SchedulingQueue,
        cache: PodCache,
        nominations: Nominations,
        reservations: Reservations,
        restart_holds: RestartHolds,
        binding: BindingStage,
        reporter: Reporter,
        timers: Timers,
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._pods = pods
        self._gangs = gangs
        self._teams = teams
        self._units = units
        self._changed = changed
        self._queue = queue
        self._cache = cache
        self._nominations = nominations
        self._reservations = reservations
        self._restart_holds = restart_holds
        self._binding = binding
        self._reporter = reporter
        self._timers = timers

    def enqueue(self, gang: Gang) -> None:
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
        teams = self._teams
        queue = teams.queue_of_placed(census.placed) or teams.queue_for(each.pod for each in ready)
        if obstacle or spec is None or isinstance(queue, Condition):
            self._units.dissolve_gang(gang, ours)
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
        if gang.may_restart and not could_restart and (quorum := self._units.quorum_of(gang)):
            self._queue.wake(quorum)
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
            self._units.dissolve_gang(gang, ready)
            self._changed.try_later(ready, error)
            self._reporter.set_gang(gang, Condition("SchedulerError", str(error)))
            return
        if (queued := self._units.quorum_of(gang)) and unit.is_like(queued):
            return
        self._units.dissolve_gang(gang, ready)
        self._reporter.gang_queued(gang)
        self._units.add(unit, "PodGroupUpdate")

    def _enqueue_spares(
        self, gang: Gang, spec: GangSpec, census: Census, ready: list[PendingPod], queue: Queue | None
    ) -> None:
        ready = _in_order(spec, ready)
        pods = [each.pod for each in ready]
        segments = divide(spec, census.counted, pods) if spec.segments else [Segment([each]) for each in pods]
        wanted = {segment.pods[0].uid: segment for segment in segments}
        units = {unit: each for each in ready if (unit := self._units.of(each))}
        self._units.dissolve_gang(
            gang,
            [
                each
                for unit, each in units.items()
                if unit.queue is not queue or not unit.serves(spec, wanted.get(unit.members[0].pod.uid))
            ],
        )
        self._reservations.end(gang)
        self._reporter.set_gang(gang, None)
        for _, alike in groupby(segments, lambda each: each.rule):
            ahead = None
            for segment in alike:
                unit = self._enqueue_spare(gang, spec, segment, queue, None if segment.placed else ahead)
                if segment.rule and not segment.placed:
                    ahead = unit or ahead
        for pending in ready:
            if pending.state is PodState.READY:
                self._nominations.withdraw([pending])
                self._reporter.set(pending, incomplete_segment(gang, spec, pending.pod))

    def _enqueue_spare(
        self, gang: Gang, spec: GangSpec, segment: Segment, queue: Queue | None, ahead: Unit | None
    ) -> Unit | None:
        """Returns the segment's unit. One that is queued already is kept, if it is behind `ahead`."""
        members = self._pending_of([segment])
        if ahead and (queued := self._units.of(members[0])) and not queued.is_younger_than(ahead):
            self._units.dissolve(queued)
        if members[0].state is PodState.READY:
            framework = self._frameworks[members[0].pod.scheduler_name]
            try:
                unit = (
                    SpareSegment(framework, members, gang, spec, segment, queue, ahead)
                    if segment.rule
                    else SpareMember(framework, members[0], gang, spec, queue)
                )
                self._units.add(unit, "PodGroupUpdate")
            except PluginError as error:
                self._changed.try_later(members, error)
        return self._units.of(members[0])

    def _pending_of(self, segments: list[Segment]) -> list[PendingPod]:
        return [self._pods.by_uid[pod.uid] for segment in segments for pod in segment.pods]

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
