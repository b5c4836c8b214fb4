"""What the scheduler makes of some pods now, found by letting it work through its whole queue."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from muster.api.faults import quoted, suggestion
from muster.engine.cycle import Failure
from muster.engine.decisions import Condition, Victim
from muster.engine.extenders import NeedsAnswers
from muster.engine.holds import Nomination, Reservation
from muster.engine.unit import Unit
from muster.errors import UserError
from muster.framework.status import PluginError
from muster.objects.group import PodGroup, gang_key
from muster.objects.pod import Pod
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.cluster.virtual import NOT_SERVED, WAITING_IN_PERMIT, VirtualCluster
from muster.offline.explain.survey import Survey, Surveyor
from muster.offline.files.documents import Document
from muster.offline.result import Result
from muster.plugins.registry import installed

Outcome = Literal["Bound", "Finished", "Terminating", "Fits", "Preempts", "WaitsInPermit", "Pending"]


class Evictee(Result, kw_only=True):
    pod: str
    node: str
    priority: int
    already_leaving: bool


class Verdict(Result, kw_only=True):
    pod: str
    profile: str
    outcome: Outcome
    node: str | None = None
    """Where it is, would go, or has room kept."""
    reason: str | None = None
    message: str | None = None


class Finding(Result, kw_only=True):
    """About a pod, a gang or a workload."""

    subject: str
    pods: list[Verdict]
    ahead: int
    """How many other pods the scheduler would bind before it came to these."""
    shortfall: str | None
    """For a gang that does not fit on what is free: how many members do, and what is short."""
    victims: list[Evictee]
    surveys: list[Survey]
    """For each kind of pod: the first that finds room, and the first that does not."""


class Explanation(Result, kw_only=True):
    findings: list[Finding]
    notes: list[str]
    """What could not be read or known."""


Subjects = dict[str, list[Pod]]


def pod_named(scenario: Scenario, namespace: str, name: str) -> Subjects:
    pods = {pod.name: [pod] for pod in scenario.pods if pod.namespace == namespace}
    return _named("pod", pods, namespace, name)


def gang_named(scenario: Scenario, namespace: str, name: str) -> Subjects:
    groups = (item.view.key for item in scenario.items if isinstance(item.view, PodGroup))
    gangs: Subjects = {key.name: [] for key in groups if key.namespace == namespace}
    for pod in scenario.pods:
        if pod.namespace == namespace and (key := gang_key(pod)):
            gangs.setdefault(key.name, []).append(pod)
    return _named("gang", gangs, namespace, name)


def _named(kind: str, found: Subjects, namespace: str, name: str) -> Subjects:
    if name not in found:
        raise UserError(
            f"there is no {kind} {quoted(name)} in the namespace {namespace}{suggestion(name, found)}"
        )
    return {f"{kind} {namespace}/{name}": found[name]}


def brought_by(scenario: Scenario, documents: Sequence[Document]) -> Subjects:
    """The pods of these documents: by gang, or else by workload."""
    subjects: Subjects = {}
    wanted = set(map(id, documents))
    for item in scenario.items:
        if isinstance(pod := item.view, Pod) and item.origin and id(item.origin) in wanted:
            key, about = gang_key(pod), item.origin.data["metadata"]
            name = about.get("name") or about.get("generateName")
            subject = f"gang {key}" if key else f"{item.origin.kind.lower()} {pod.namespace}/{name}"
            subjects.setdefault(subject, []).append(pod)
    if not subjects:
        raise UserError(
            "the files make no pods; give a Pod, Deployment, StatefulSet or Job, and if it came from a "
            "cluster, remove its metadata.uid"
        )
    return subjects


def explain(scenario: Scenario, subjects: Subjects, profile: str | None = None, seed: int = 0) -> Explanation:
    """With a `profile`, the subjects and their gangs are taken to name it. Raises UserError."""
    return _Inquiry(scenario, subjects, profile, seed).conclude()


@dataclass
class _Case:
    """What has been seen of one subject."""

    pods: list[Pod]
    ahead: int | None = None
    shortfall: str | None = None
    surveys: dict[object, Survey] = field(default_factory=dict)
    victims: dict[str, Pod] = field(default_factory=dict)


class _Inquiry(VirtualCluster):
    """Time stands still, so victims stay, and so does whatever waits in Permit."""

    def __init__(self, scenario: Scenario, subjects: Subjects, profile: str | None, seed: int) -> None:
        self._cases = {subject: _Case(pods) for subject, pods in subjects.items()}
        self._case_of = {pod.uid: case for case in self._cases.values() for pod in case.pods}
        self._gangs = {key for pods in subjects.values() for pod in pods if (key := gang_key(pod))}
        self._bound = 0
        self._evicted: set[str] = set()
        self._preemptors: set[str] = set()
        super().__init__(scenario, installed(scenario.release), seed)
        self._profile = profile and self.scheduler_name(profile)
        self.add(scenario.items)
        self.scheduler.take_over()
        self.settle()

    def created(self, pod: Pod, item: Item) -> None:
        if self._profile and (pod.uid in self._case_of or gang_key(pod) in self._gangs):
            pod = replace(pod, scheduler_name=self._profile)
        super().created(pod, item)

    def attempt(self, unit: Unit) -> None:
        case = next((self._case_of[pod.uid] for pod in unit.pods if pod.uid in self._case_of), None)
        # A preemptor may be bound at its next attempt, if its victims need only be terminating.
        is_news = self._preemptors.isdisjoint(pod.uid for pod in unit.pods)
        surveyors = self._survey(unit, case) if case and is_news else []
        super().attempt(unit)
        if case and isinstance(unit.hold, Nomination):
            self._preemptors.update(each.pod.uid for each in unit.hold.placements)
            case.victims.update((each.pod.uid, each.pod) for each in unit.hold.victims)
        for surveyor in surveyors:
            assumed = self.scheduler.barrier.assumed.get(surveyor.pod.uid)
            survey = surveyor.report(assumed[1].assignment.node_name if assumed else None)
            surveys = self._case_of[surveyor.pod.uid].surveys
            for key in [key for key, earlier in surveys.items() if earlier.pod == survey.pod]:
                del surveys[key]
            surveys.setdefault((surveyor.pod.shape, survey.feasible > 0), survey)

    def _survey(self, unit: Unit, case: _Case) -> list[Surveyor]:
        """A plugin that fails here fails the attempt too, which then says so."""
        case.ahead = self._bound if case.ahead is None else case.ahead
        if unit.framework.profile.spec.percentage_of_nodes_to_score is not None:
            note = "scores only a sample of a large cluster, so it may settle for a lesser node."
            self.notes[f"The profile {unit.framework.name} {note}"] = None
        with suppress(PluginError, NeedsAnswers):
            cycle = self.scheduler.dispatcher.cycle(unit)
            if unit.is_quorum:
                outcome = cycle.decide(may_preempt=False)
                case.shortfall = outcome.message if isinstance(outcome, Failure) else None
            asked = [member for member in cycle.members if member.pod.uid in self._case_of]
            samples = {member.pod.shape: member for member in reversed(asked)}
            return [
                Surveyor(each.attempt, each.attempt.diagnose() if unit.is_quorum else cycle.diagnosis)
                for each in asked
                if samples[each.pod.shape] is each
            ]
        return []

    def bound(self, pod: Pod, node_name: str) -> None:
        super().bound(pod, node_name)
        self._bound += 1

    def evicted(self, victim: Victim) -> None:
        super().evicted(victim)
        self._evicted.add(victim.pod.uid)

    def conclude(self) -> Explanation:
        conditions = self.conditions()
        findings = [
            Finding(
                subject=subject,
                pods=[self._verdict(pod, conditions.get(pod.uid)) for pod in case.pods],
                ahead=case.ahead or 0,
                shortfall=case.shortfall,
                victims=[self._evictee(pod) for pod in case.victims.values()],
                surveys=list(case.surveys.values()),
            )
            for subject, case in self._cases.items()
        ]
        unserved = {uid for uid, condition in conditions.items() if condition.reason == NOT_SERVED}
        if unserved & self._case_of.keys():
            note = "Profiles from `muster run --config` cannot be seen from here: add that file with -f."
            self.notes[f"{note} To ask what a profile would do with these pods, pass --profile muster."] = (
                None
            )
        if others := len(unserved - self._case_of.keys()):
            self.notes[f"{others} pending pod(s) of other schedulers may take room first."] = None
        if any(condition.reason == WAITING_IN_PERMIT for condition in conditions.values()):
            self.notes["Permit plugins were asked afresh. The running scheduler's may know more."] = None
        return Explanation(findings=findings, notes=list(self.notes))

    def _verdict(self, given: Pod, condition: Condition | None) -> Verdict:
        pod, hold = self.pods[given.uid], self.scheduler.context.holds.by_pod.get(given.uid)
        verdict = Verdict(
            pod=pod.key, profile=pod.scheduler_name, outcome="Pending", node=pod.node_name or None
        )
        if given.finished or given.terminating:
            verdict.outcome = "Finished" if given.finished else "Terminating"
        elif condition is None:
            verdict.outcome = (
                "Bound" if given.node_name else "Preempts" if pod.uid in self._preemptors else "Fits"
            )
        else:
            verdict.reason, verdict.message = condition.reason, condition.message
            if hold:
                row = next(each.row for each in hold.placements if each.pod.uid == pod.uid)
                verdict.node = self.scheduler.cluster.nodes.infos[row].name
            if hold and not isinstance(hold, Reservation):
                verdict.outcome = "Preempts" if isinstance(hold, Nomination) else "WaitsInPermit"
        return verdict

    def _evictee(self, pod: Pod) -> Evictee:
        is_leaving = pod.uid not in self._evicted
        return Evictee(pod=pod.key, node=pod.node_name, priority=pod.priority, already_leaving=is_leaving)
