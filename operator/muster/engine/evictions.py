"""Turns a preemption's plan into evictions, and keeps the state true to how far they have got."""

from collections.abc import Iterable, Sequence

from muster.engine.barrier import Barrier
from muster.engine.context import Context
from muster.engine.decisions import Evict, ReportPod, Victim
from muster.engine.holds import Nomination
from muster.engine.reports import Reporter
from muster.engine.roster import Roster
from muster.framework import events
from muster.objects.pod import Pod
from muster.state.placement import Placement


class Evictions:
    def __init__(self, context: Context, barrier: Barrier, roster: Roster, reporter: Reporter) -> None:
        self._context = context
        self._barrier = barrier
        self._roster = roster
        self._reporter = reporter

    def evict(
        self, victims: Sequence[Placement], preemptors: dict[int, Pod], nominations: list[ReportPod]
    ) -> Evict:
        """`preemptors` is by row. A victim elsewhere goes with its gang, and is put down to the first."""
        context = self._context
        for _ in context.standings().broken_by(victims):
            context.observer.gang_broken()
        first = next(iter(preemptors.values()), None)
        decision = Evict(nominations, [])
        for victim in victims:
            node_name = context.cluster.nodes.infos[victim.row].name
            decision.victims.append(
                Victim(victim.pod, node_name, preemptors.get(victim.row, first or victim.pod))
            )
            self._set_evicted(victim.pod, context.now())
            if assumed := self._barrier.assumed.get(victim.pod.uid):
                assumed[1].assignment.obsolete = "the pod is being preempted"
        context.decisions.append(decision)
        return decision

    def failed(self, survivors: Iterable[Pod], message: str | None) -> None:
        """These victims are staying after all. Whoever counted on their room must plan again."""
        context = self._context
        staying = {pod.uid: pod for pod in survivors}
        for pod in staying.values():
            self._set_evicted(pod, None)
        for hold in context.holds:
            if isinstance(hold, Nomination) and any(victim.pod.uid in staying for victim in hold.victims):
                hold.disturbed = True
                if message is None:
                    context.queue.wake(hold.unit)
                    continue
                for member in hold.unit.members:
                    context.penalize(member)
                self._reporter.explain(hold.unit, "SchedulerError", message)
                context.queue.postpone(hold.unit)

    def resume(self) -> None:
        """Finish the evictions that an earlier leader had marked, so that no gang is left half evicted."""
        context = self._context
        nominated = [
            each.pod for each in self._roster.pending.values() if each.is_ready and each.pod.nominated_node
        ]
        infos = (
            (context.cluster.nodes.find(pod.nominated_node), pod) for pod in sorted(nominated, key=_priority)
        )
        preemptors = {info.row: pod for info, pod in infos if info}
        standings = context.standings()
        marked = [
            each
            for each in context.cluster.placements.values()
            if each.pod.preempted_by in context.frameworks and each.leaves_by is None
        ]
        victims = [
            each
            for each in marked
            if each.row in preemptors and each.pod.priority <= preemptors[each.row].priority
        ]
        for broken in standings.broken_by(victims):
            highest = max(map(_priority, preemptors.values()))
            if broken.goes_whole and all(each.pod.priority <= highest for each in broken.members):
                victims += broken.members
        # The preemptor may be bound, or gone, before the rest of a gang that it broke has been deleted.
        victims += (
            each for each in marked if (standing := standings.of(each)) and standing.is_broken_without(())
        )
        if victims:
            self.evict(list(dict.fromkeys(victims)), preemptors, [])

    def _set_evicted(self, pod: Pod, when: float | None) -> None:
        """A victim that was being bound may have lost its placement since."""
        context = self._context
        if placement := context.cluster.placements.get(pod.uid):
            context.cluster.remove(placement)
            placement.evicted_at = when
            context.cluster.place(placement)
            context.queue.changes.opened([placement.row], events.ASSIGNED_POD_UPDATE)
        if gang := context.gangs.by_member.get(pod.uid):
            (gang.evicted.discard if when is None else gang.evicted.add)(pod.uid)
            self._roster.regroup(gang)


def _priority(pod: Pod) -> int:
    return pod.priority
