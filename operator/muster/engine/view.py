"""A read-only view of the engine's state, for metrics, the offline commands and tests."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Condition
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.hold import Hold, Nomination, PermitHold, Reservation
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.pods import PendingPod, PendingPods
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.engine.unit import GangUnit
from muster.framework.handle import WaitingPod
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.state.cluster import Cluster

NOT_SERVED = "SchedulerNotServed"

HoldKind = Literal["Permit", "Nomination", "Reservation"]
_HOLD_KINDS: Mapping[type[Hold], HoldKind] = {
    PermitHold: "Permit",
    Nomination: "Nomination",
    Reservation: "Reservation",
}


class HeldRoom(NamedTuple):
    kind: HoldKind
    pods: list[tuple[Pod, str]]
    """Each with the name of its node."""


@dataclass(frozen=True)
class View:
    """It is live: every answer is about the engine as it is just then. Nothing in it may be changed."""

    cluster: Cluster
    frameworks: Frameworks
    waiting_pods: Mapping[str, WaitingPod]
    """Those in Permit, by UID."""
    _pods: PendingPods
    _gangs: Gangs
    _queue: SchedulingQueue
    _holds: Holds
    _nominations: Nominations
    _binding: BindingStage
    _reporter: Reporter

    @property
    def pending_count(self) -> int:
        return len(self._pods.by_uid)

    @property
    def assumed_count(self) -> int:
        return len(self._pods.assumed)

    def partly_bound(self) -> list[list[Pod]]:
        """The placed members of each gang that is below its quorum, and has others pending."""
        return [gang.census().placed for gang in self._gangs.broken]

    def queue_sizes(self) -> dict[str, int]:
        """The number of pods in each queue, by kube-scheduler's names."""
        return {**self._queue.sizes(), "gated": len(self._pods.gated)}

    def unschedulable_counts(self) -> Counter[tuple[str, str]]:
        """The number of unschedulable pods, by a plugin that may be why, and by profile."""
        counts: Counter[tuple[str, str]] = Counter()
        for unit, conditions in self._queue.unschedulable():
            for plugin in conditions.rejectors:
                counts[plugin, unit.framework.name] += len(unit.members)
        return counts

    def gang_reasons(self) -> Counter[str]:
        """The number of gangs that have members and lack their quorum, by the reason."""
        return Counter(
            each.reason for gang, each in self._reporter.gang_conditions().items() if gang.census().live
        )

    def longest_waiting_since(self) -> float | None:
        """Since when the oldest complete gang has lacked room."""
        units = (unit for unit, _ in self._queue.unschedulable() if isinstance(unit, GangUnit))
        return min((unit.complete_since for unit in units), default=None)

    def holds(self) -> list[HeldRoom]:
        infos = self.cluster.nodes.infos
        return [
            HeldRoom(_HOLD_KINDS[type(hold)], [(each.pod, infos[each.row].name) for each in hold.placements])
            for hold in self._holds
        ]

    def wanted_condition(self, uid: str) -> Condition | None:
        """What the pod's PodScheduled condition should say. A write of anything else is out of date."""
        pending = self._pods.by_uid.get(uid)
        return self._reporter.condition(pending) if pending else None

    def conditions(self) -> dict[str, Condition]:
        """Why each unbound pod is so, by UID, whether or not that is written to it."""
        of_gangs = self._reporter.gang_conditions()
        found = {}
        for uid, pending in self._pods.by_uid.items():
            gang = self._gangs.by_member.get(uid)
            found[uid] = self._condition(
                pending, (str(gang.key), of_gangs[gang]) if gang and gang in of_gangs else None
            )
        return found

    def _condition(self, pending: PendingPod, of_gang: tuple[str, Condition] | None) -> Condition:
        name = pending.pod.scheduler_name
        framework = self.frameworks.get(name)
        if framework is None:
            return Condition(NOT_SERVED, f"no profile serves the scheduler name {name}")
        if pending.gate:
            return Condition("SchedulingGated", pending.gate.status.reason)
        if assumed := self._binding.assumed(pending.pod.uid):
            progress = (assumed.cycle.quorum or assumed.cycle).progress()
            return progress._replace(nominated_node=assumed.assignment.node_name)
        if of_gang and pending.is_schedulable and framework.gang_rules:
            gang, (reason, message, _) = of_gang
            return Condition(reason, f"gang {gang}: {message}", self._nominations.node_of(pending))
        return self._reporter.condition(pending) or Condition("Queued", "it waits for its next attempt")
