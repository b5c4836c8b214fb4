"""Turns a preemption's plan into evictions, and keeps the state true to how far they have got."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.decisions import Decisions, Event, Evict, Nominee, ReportPod, Victim
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.hold import Nomination
from muster.engine.holds.holds import Holds
from muster.engine.observer import Observer
from muster.engine.pods import PendingPods
from muster.engine.policy.queues import QueuePolicy
from muster.engine.preemption.placed_gangs import PlacedGangs
from muster.engine.timers import Timers
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement

PROTECTED_SECONDS = 300.0
"""For how long a pod whose deletion was refused is not chosen again."""


class Evictions:
    """Owns which pods count as evicted before the watch shows it. Every eviction is made here."""

    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        pods: PendingPods,
        gangs: Gangs,
        policy: QueuePolicy,
        holds: Holds,
        cache: PodCache,
        binding: BindingStage,
        timers: Timers,
        decisions: Decisions,
        observer: Observer,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._pods = pods
        self._gangs = gangs
        self._policy = policy
        self._holds = holds
        self._cache = cache
        self._binding = binding
        self._timers = timers
        self._decisions = decisions
        self._observer = observer
        self._now = now

    def evict_for(self, nomination: Nomination, reports: Callable[[], list[ReportPod]]) -> None:
        """Evict its victims that are not leaving yet, once the `reports` that nominate are stored."""
        victims = [victim for victim in nomination.victims if victim.leaves_by is None]
        self._observer.preemption_attempted(len(victims))
        if victims:
            preemptors = {placement.row: placement.pod for placement in nomination.placements}
            purpose = self._policy.purpose(nomination.unit, victims)
            self._tie(self._evict(victims, preemptors, reports(), purpose), nomination)

    def move(
        self,
        nomination: Nomination,
        source: Placement,
        later: list[Pod],
        reports: list[ReportPod],
        purpose: str,
    ) -> None:
        """Evict one pod of a plan of moves."""
        eviction = self._evict([source], {source.row: nomination.placements[0].pod}, reports, purpose)
        eviction.is_move, eviction.later = True, later
        self._tie(eviction, nomination)

    def restart(self, gang: Gang, members: list[Placement]) -> None:
        """Evict the placed members of a broken gang, so that their controllers make them anew."""
        self._evict(members, {}, [], f"to restart gang {gang.key} whole, since it has lost its quorum")
        self._gangs.note_restart(gang)

    def failed(self, survivors: Iterable[Pod], refused: Iterable[Pod]) -> list[Nomination]:
        """These victims are staying after all. Returns the nominations that counted on their room."""
        for pod in refused:
            if pod.uid in self._cluster.placements:
                self._policy.protect(pod.uid, True)
                self._timers.set(
                    pod.uid, self._now() + PROTECTED_SECONDS, partial(self._stop_protecting, pod.uid)
                )
        staying = {pod.uid: pod for pod in survivors}
        for pod in staying.values():
            self._set_evicted(pod, None)
        return [hold for hold in self._holds.every(Nomination) if not hold.awaited_uids.isdisjoint(staying)]

    def forget(self, uid: str) -> None:
        """The pod has left its node."""
        self._policy.protect(uid, False)
        self._timers.cancel(uid)

    def _stop_protecting(self, uid: str) -> None:
        self._policy.protect(uid, False)
        if placement := self._cluster.placements.get(uid):
            # Any of its gang may have been spared on its account.
            gang = self._gangs.by_member.get(uid)
            fellows = filter(None, map(self._cluster.placements.get, gang.members)) if gang else ()
            self._cache.changed({each.row for each in (placement, *fellows)})

    def resume(self) -> None:
        """Finish the evictions that an earlier leader had marked, so that no gang is left half evicted."""
        outranks, gangs = self._policy.outranks, self._placed_gangs()
        preemptors: dict[int, Pod] = {}
        for pod in (each.pod for each in self._pods if each.is_schedulable and each.pod.nominated_node):
            info = self._cluster.nodes.find(pod.nominated_node)
            if info and not outranks(preemptors.get(info.row, pod), pod):
                preemptors[info.row] = pod
        placements = self._cluster.placements.values()
        marked = [
            each
            for each in placements
            if each.pod.preempted_by in self._frameworks and each.leaves_by is None
        ]
        victims = [
            each for each in marked if each.row in preemptors and not outranks(each.pod, preemptors[each.row])
        ]
        for broken in gangs.broken_by(victims):
            if broken.goes_whole and any(
                not any(outranks(each.pod, preemptor) for each in broken.members)
                for preemptor in preemptors.values()
            ):
                victims += broken.members
        # The preemptor may be bound, or gone, before the rest of a gang that it broke has been deleted.
        victims += (
            each
            for each in marked
            if (gang := gangs.of(each)) and (gang.is_broken_without(()) or not gang.counts(each))
        )
        if victims:
            self._evict(gangs.with_segments(victims), preemptors, [], "to accommodate a higher priority pod")

    def _evict(
        self, victims: Sequence[Placement], preemptors: dict[int, Pod], reports: list[ReportPod], purpose: str
    ) -> Evict:
        """`preemptors` is by row. A victim elsewhere goes with its gang, and is put down to the first."""
        decision, first = Evict(reports, [], purpose=purpose), next(iter(preemptors.values()), None)
        for placed, lost in self._placed_gangs().losses(victims).items():
            if placed.is_broken_without(lost):
                self._observer.gang_broken()
            if group := placed.gang.group:
                note = f"{len(lost)} of its {len(placed.members)} placed members were evicted {purpose}"
                name = (first or lost[0].pod).scheduler_name
                decision.events.append(Event(group, "Warning", "Preempted", "Preempting", note, name, first))
        for victim in victims:
            node_name = self._cluster.nodes.infos[victim.row].name
            decision.victims.append(
                Victim(victim.pod, node_name, preemptors.get(victim.row, first or victim.pod))
            )
            self._set_evicted(victim.pod, self._now())
            self._binding.must_not_bind(victim.pod.uid, "the pod is being preempted")
        self._decisions.add(decision)
        return decision

    def _tie(self, eviction: Evict, nomination: Nomination) -> None:
        """Make the eviction depend on the nomination standing, and on admission letting its pods be bound."""
        nomination.evicting(eviction)
        eviction.is_for_gang = len(nomination.placements) > 1
        # A lone pod has no dry run when it is bound, and what a plugin or extender does first may matter.
        if eviction.is_for_gang or nomination.unit.framework.binds_plainly:
            samples = {each.pod.shape: each for each in nomination.placements}.values()
            eviction.bindings = [
                Nominee(each.pod, self._cluster.nodes.infos[each.row].name) for each in samples
            ]

    def _set_evicted(self, pod: Pod, when: float | None) -> None:
        """A victim that was being bound may have lost its placement since."""
        if placement := self._cluster.placements.get(pod.uid):
            self._cluster.set_evicted(placement, when)
            self._cache.changed([placement.row])
        self._gangs.set_evicted(pod.uid, when is not None)

    def _placed_gangs(self) -> PlacedGangs:
        return PlacedGangs(self._cluster, self._gangs, self._holds.by_pod, self._frameworks)
