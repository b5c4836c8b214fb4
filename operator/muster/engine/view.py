"""A read-only view of the engine's state, for metrics, the offline commands and tests."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Condition
from muster.engine.enqueue.units import Units
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.hold import Hold, MoveNomination, Nomination, PermitHold, Reservation
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.pods import PendingPod, PendingPods
from muster.engine.policy.standing import Standings
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.engine.teams.teams import Teams
from muster.engine.unit import GangUnit
from muster.engine.waiting import Waiting, WaitingLine
from muster.framework.handle import WaitingPod
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.objects.team_queue import Measure
from muster.state.cluster import Cluster

NOT_SERVED = "SchedulerNotServed"

HoldKind = Literal["Permit", "Nomination", "Reservation"]
_HOLD_KINDS: Mapping[type[Hold], HoldKind] = {
    PermitHold: "Permit",
    Nomination: "Nomination",
    MoveNomination: "Nomination",
    Reservation: "Reservation",
}


class HeldRoom(NamedTuple):
    kind: HoldKind
    pods: list[tuple[Pod, str]]
    """Each with the name of its node."""


class ResourceReport(NamedTuple):
    """How a TeamQueue stands in one counted resource, in the scheduler's units."""

    guaranteed: int
    limit: int | None
    used: int
    share: int
    pending: int
    capacity: int
    """What all the queues have to share."""


class QueueReport(NamedTuple):
    parent: str | None
    is_leaf: bool
    resources: dict[Measure, ResourceReport]
    """Those that it names come first."""
    waiting: int
    """Lone pods, gangs and spare members."""
    past_usage: float
    """In seconds of the whole cluster."""
    has_unmet_guarantee: bool
    """Whether a unit waits in it that is within a guarantee."""


class Turn(NamedTuple):
    """When a waiting unit may start."""

    place: int | None
    """In its TeamQueue's line, from 1. None outside the queues, or if the line is too long to count."""
    expected_start: float | None


@dataclass(frozen=True)
class View:
    """It is live: every answer is about the engine as it is just then. Nothing in it may be changed."""

    cluster: Cluster
    frameworks: Frameworks
    waiting_pods: Mapping[str, WaitingPod]
    """Those in Permit, by UID."""
    _pods: PendingPods
    _gangs: Gangs
    _teams: Teams
    _queue: SchedulingQueue
    _holds: Holds
    _nominations: Nominations
    _binding: BindingStage
    _reporter: Reporter
    _units: Units
    _standings: Standings
    _now: Callable[[], float]

    @property
    def pending_count(self) -> int:
        return len(self._pods.by_uid)

    @property
    def assumed_count(self) -> int:
        return len(self._pods.assumed)

    def pending_pods(self) -> list[Pod]:
        """The pods that have no node, whichever scheduler they name. Assumed pods are not among them."""
        assumed = self._binding.assumed
        return [each.pod for uid, each in self._pods.by_uid.items() if not assumed(uid)]

    def partly_bound(self) -> list[list[Pod]]:
        """The placed members of each gang that is below its quorum, and has others pending."""
        return [gang.census().placed for gang in self._gangs.broken]

    @property
    def has_untried(self) -> bool:
        """Whether any pod in the queue has had no attempt yet."""
        return self._queue.has_untried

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

    def queues(self, names: Iterable[str] | None = None) -> dict[str, QueueReport]:
        """Those named, or all, of the TeamQueues in force and the implicit default, as of the last step."""
        if self._teams.books is None:
            return {}
        tree, _, _, shares = self._teams.books
        reports = {}
        for queue in tree if names is None else filter(None, map(tree.queues.get, names)):
            positions = {each: tree.measures.index(each) for each in (*queue.spec.measures, *tree.measures)}
            resources = {
                measure: ResourceReport(
                    queue.guaranteed[at],
                    None if queue.limits[at] == math.inf else int(queue.limits[at]),
                    queue.running[at] + queue.leaving[at],
                    queue.share[at],
                    queue.pending[at],
                    shares.capacity[at],
                )
                for measure, at in positions.items()
            }
            past = self._teams.past_usage(queue.name).at(self._now())
            is_unmet = self._queue.has_unmet_guarantee(queue)
            reports[queue.name] = QueueReport(
                queue.spec.parent, not queue.children, resources, queue.waiting, past, is_unmet
            )
        return reports

    def queue_of(self, uid: str) -> str | None:
        """The TeamQueue that a placed pod is charged to, or that a pending one is in."""
        books, pending = self._teams.books, self._pods.by_uid.get(uid)
        charge = books.usage.charges.get(uid) if books else None
        queue = charge.queue if charge else self._teams.queue_for([pending.pod]) if pending else None
        return None if queue is None or isinstance(queue, Condition) else queue.name

    def turn_of(self, uid: str) -> Turn | None:
        """Of the unit that a pending pod is in. None if it is in none."""
        pending = self._pods.by_uid.get(uid)
        if (unit := self._units.of(pending) if pending else None) is None:
            return None
        ahead = self._standings.count_ahead(unit, unit.queue) if unit.queue else None
        kept = self._holds.reservation(unit)
        return Turn(None if ahead is None else ahead + 1, kept.expected_start if kept else None)

    def queues_open_to(self, namespace: str) -> list[str]:
        return self._teams.books.tree.open_to(namespace) if self._teams.books else []

    def waiting(self) -> list[Waiting]:
        """The pods and gangs that something keeps from starting, by queue and then in order."""
        owners = (self._pods, self._gangs, self._teams, self._holds, self._binding, self._reporter)
        return WaitingLine(self.frameworks, *owners, self._units).entries()

    def unserved(self) -> set[tuple[str, str]]:
        """The namespace and the scheduler name of the unbound pods that no profile here serves."""
        pods = (each.pod for each in self._pods if each.pod.scheduler_name not in self.frameworks)
        return {(pod.namespace, pod.scheduler_name) for pod in pods}

    @property
    def waiting_version(self) -> tuple[int, ...]:
        """While it stays the same, so do `waiting`, `unserved`, and the queues' usage and shares."""
        return self._pods.version, self._reporter.version, self._teams.version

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
