"""What the scheduler makes of some pods now, found by letting it work through its whole queue."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from muster.engine import NOT_SERVED, WAITING_IN_PERMIT, Condition, Trace, Victim
from muster.framework.attempt import Attempt
from muster.framework.status import PluginError
from muster.objects.dialects.table import gang_key
from muster.objects.group import GangKey
from muster.objects.pod import Pod
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.cluster.virtual import BrokenGang, VirtualCluster
from muster.offline.explain.moves import Defragmenting, defragmenting
from muster.offline.explain.queues import Standing, Standings
from muster.offline.explain.restarts import Broken, Fate, describe
from muster.offline.explain.subjects import Subjects
from muster.offline.explain.survey import Survey, Surveyor
from muster.offline.result import Result
from muster.plugins.registry import installed

Outcome = Literal["Bound", "Finished", "Terminating", "Fits", "Preempts", "Moves", "WaitsInPermit", "Pending"]
_OUTCOMES_BY_HOLD: dict[str, Outcome] = {
    "Nomination": "Preempts",
    "Permit": "WaitsInPermit",
    "Reservation": "Pending",
}


class Evictee(Result, kw_only=True):
    pod: str
    node: str
    priority: int
    already_leaving: bool
    queue: str | None


class Verdict(Result, kw_only=True):
    pod: str
    profile: str
    outcome: Outcome
    node: str | None = None
    """Where it is, would go, or has room kept."""
    reason: str | None = None
    message: str | None = None
    queue: str | None = None


class Finding(Result, kw_only=True):
    """About a pod, a gang or a workload."""

    subject: str
    pods: list[Verdict]
    ahead: int
    """How many other pods the scheduler would bind before it came to these."""
    shortfall: str | None
    """For a gang that does not fit on what is free: how many members do, and what is short."""
    queues: list[Standing]
    """Its TeamQueues, as they stand when its turn comes, or in the end if any is left waiting."""
    victims: list[Evictee]
    broken: list[Broken]
    """Its gangs that are below their quorum with members bound, and whether they would be restarted."""
    surveys: list[Survey]
    """For each kind of pod: the first that finds room, and the first that does not."""
    defragmentation: Defragmenting | None = None
    """The moves that would start it, under a profile with Defragmentation."""


class Explanation(Result, kw_only=True):
    findings: list[Finding]
    notes: list[str]
    """What could not be read or known."""


def explain(scenario: Scenario, subjects: Subjects, profile: str | None = None, seed: int = 0) -> Explanation:
    """With a `profile`, the subjects and their gangs are taken to name it. Raises UserError."""
    return _Inquiry(scenario, subjects, profile, seed).conclude()


@dataclass
class _Case:
    """What has been seen of one subject."""

    pods: list[Pod]
    ahead: int | None = None
    defragmentation: Defragmenting | None = None
    shortfalls: dict[GangKey | None, str | None] = field(default_factory=dict)
    surveys: dict[object, Survey] = field(default_factory=dict)
    victims: dict[str, Pod] = field(default_factory=dict)
    queues: list[Standing] = field(default_factory=list)


class _Inquiry(VirtualCluster):
    """Time stands still, so victims stay, and so does whatever waits in Permit.

    Only once the verdicts are in does it pass, to show what becomes of broken gangs.
    """

    def __init__(self, scenario: Scenario, subjects: Subjects, profile: str | None, seed: int) -> None:
        self._cases = {subject: _Case(pods) for subject, pods in subjects.items()}
        self._case_of = {pod.uid: case for case in self._cases.values() for pod in case.pods}
        self._gangs = {key for pods in subjects.values() for pod in pods if (key := gang_key(pod))}
        self._bound = 0
        self._evicted: set[str] = set()
        self._preemptors: set[str] = set()
        self._moved_for: set[str] = set()
        self._fates: dict[GangKey, tuple[Fate, int]] = {}
        self._elapsed = 0
        self._before_restart: dict[str, Condition] = {}
        """What the members of a gang that is restarted at once were last told, by UID."""
        super().__init__(scenario, installed(scenario.release), seed)
        self._profile = profile and self.scheduler_name(profile)
        self.tracer = self._observe
        self.add(scenario.items)
        self.scheduler.take_over()
        self._broken: dict[GangKey, BrokenGang] = {each.key: each for each in self.broken_gangs()}
        self.run_until_idle()

    def created(self, pod: Pod, item: Item) -> None:
        if self._profile and (pod.uid in self._case_of or gang_key(pod) in self._gangs):
            pod = replace(pod, scheduler_name=self._profile)
        super().created(pod, item)

    def _observe(self, trace: Trace) -> None:
        asked = [each for each in trace.attempts if each.pod.uid in self._case_of]
        if asked and not (first := self._case_of[asked[0].pod.uid]).defragmentation:
            first.defragmentation = defragmenting(trace, self._elapsed)
        if asked and trace.is_moving:
            self._moved_for.update(each.pod.uid for each in asked)
        if not asked or self._elapsed:
            return
        case = self._case_of[asked[0].pod.uid]
        # A preemptor may be bound at its next attempt, if its victims need only be terminating.
        if self._preemptors.isdisjoint(each.pod.uid for each in trace.attempts):
            if case.ahead is None:
                case.ahead, case.queues = self._bound, self._standings(case, Standings(self.view))
            if trace.is_gang:
                case.shortfalls[gang_key(asked[0].pod)] = trace.message
            samples = {each.pod.shape: each for each in reversed(asked)}
            for attempt in (each for each in asked if samples[each.pod.shape] is each):
                self._survey(attempt, trace)
        if trace.message is not None:
            self._preemptors.update(trace.nodes)
            case.victims.update((pod.uid, pod) for pod in trace.victims)

    def _standings(self, case: _Case, standings: Standings) -> list[Standing]:
        return standings.of(self.pods[pod.uid] for pod in case.pods)

    def _survey(self, attempt: Attempt, trace: Trace) -> None:
        pod, framework = attempt.pod, attempt.framework
        if framework.profile.spec.percentage_of_nodes_to_score is not None:
            note = "scores only a sample of a large cluster, so it may settle for a lesser node."
            self.notes[f"The profile {framework.name} {note}"] = None
        chosen, is_member = trace.nodes.get(pod.uid), trace.is_gang or len(trace.attempts) > 1
        try:
            surveyor = Surveyor(attempt, trace.diagnosis(attempt), trace.domains(pod))
            survey = surveyor.report(chosen, is_member)
        except PluginError as error:
            self.notes[f"The nodes cannot be compared for {pod.key}: {error}"] = None
            return
        surveys = self._case_of[pod.uid].surveys
        for key in [key for key, earlier in surveys.items() if earlier.pod == survey.pod]:
            del surveys[key]
        surveys.setdefault((pod.shape, trace.message is None), survey)

    def bound(self, pod: Pod, node_name: str) -> None:
        super().bound(pod, node_name)
        self._bound += 1

    def evicted(self, victim: Victim) -> None:
        super().evicted(victim)
        self._evicted.add(victim.pod.uid)
        key, taker = gang_key(victim.pod), gang_key(victim.preemptor)
        if key is None or key not in self._broken or key in self._fates:
            return
        if key == taker:
            self._fates[key] = "Restarts", self._elapsed
            conditions = self.view.conditions().items()
            self._before_restart |= {uid: each for uid, each in conditions if gang_key(self.pods[uid]) == key}
        elif taker in self._broken and victim.pod.priority == victim.preemptor.priority:
            self._fates[key] = "GivesWay", self._elapsed
            self._fates.setdefault(taker, ("TakesRoom", self._elapsed))

    def conclude(self) -> Explanation:
        conditions = self.view.conditions() | self._before_restart
        held = {pod.uid: (hold.kind, node) for hold in self.view.holds() for pod, node in hold.pods}
        findings = [
            Finding(
                subject=subject,
                pods=[self._verdict(pod, conditions.get(pod.uid), held.get(pod.uid)) for pod in case.pods],
                ahead=case.ahead or 0,
                shortfall=next(filter(None, case.shortfalls.values()), None),
                queues=case.queues,
                victims=[self._evictee(pod) for pod in case.victims.values()],
                broken=[],
                surveys=list(case.surveys.values()),
            )
            for subject, case in self._cases.items()
        ]
        standings = Standings(self.view)
        for finding, case in zip(findings, self._cases.values(), strict=True):
            if not finding.queues or any(each.outcome == "Pending" for each in finding.pods):
                finding.queues = self._standings(case, standings)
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
        notes, outlooks = list(self.notes), self._outlooks()
        for finding, case in zip(findings, self._cases.values(), strict=True):
            keys = dict.fromkeys(map(gang_key, case.pods)) if outlooks else ()
            finding.broken = [outlooks[key] for key in keys if key and key in outlooks]
        if any(each.after_seconds for each in outlooks.values()):
            notes.append("The running scheduler counts from when it found the gang below its quorum.")
        self._await_moves(findings)
        for finding, case in zip(findings, self._cases.values(), strict=True):
            finding.defragmentation = case.defragmentation
        return Explanation(findings=findings, notes=notes)

    def _await_moves(self, findings: list[Finding]) -> None:
        """Lets time pass until whatever is pending has waited long enough to have pods moved."""
        profiles = {pod.profile for each in findings for pod in each.pods if pod.outcome == "Pending"}
        plugins = (each.move_plugin for name, each in self.view.frameworks.items() if name in profiles)
        for wait in sorted(each.rules.after_seconds for each in plugins if each):
            if wait > self._elapsed:
                self.now, self._elapsed = self.now + wait - self._elapsed, wait
                self.run_until_idle()

    def _outlooks(self) -> dict[GangKey, Broken]:
        """Lets time pass until every broken gang that may be restarted has had its chance."""
        waiting = {
            gang_key(pod) for hold in self.view.holds() if hold.kind != "Reservation" for pod, _ in hold.pods
        }
        still = {each.key for each in self.broken_gangs()} - waiting
        asked = [key for key in self._broken if key in self._gangs and (key in still or key in self._fates)]
        start, waits = self.now, {each.restart_after or 0 for each in self._broken.values() if asked}
        for wait in sorted(waits - {0}):
            self.now, self._elapsed = start + wait, wait
            self.run_until_idle()
        gangs = (self._broken[key] for key in asked)
        return {
            each.key: describe(each, *self._fates.get(each.key, ("Stays", each.restart_after)))
            for each in gangs
        }

    def _verdict(self, given: Pod, condition: Condition | None, hold: tuple[str, str] | None) -> Verdict:
        pod = self.pods[given.uid]
        verdict = Verdict(
            pod=pod.key, profile=pod.scheduler_name, outcome="Pending", node=pod.node_name or None
        )
        verdict.queue = Standings(self.view).queue_of(pod)
        if given.finished or given.terminating:
            verdict.outcome = "Finished" if given.finished else "Terminating"
        elif condition is None:
            verdict.outcome = (
                "Bound" if given.node_name else "Preempts" if pod.uid in self._preemptors else "Fits"
            )
        else:
            verdict.reason, verdict.message = condition.reason, condition.message
            if hold:
                verdict.outcome, verdict.node = _OUTCOMES_BY_HOLD[hold[0]], hold[1]
        if pod.uid in self._moved_for and verdict.outcome in ("Fits", "Preempts"):
            verdict.outcome = "Moves"
        return verdict

    def _evictee(self, pod: Pod) -> Evictee:
        is_leaving = pod.uid not in self._evicted
        queue = self.view.queue_of(pod.uid)
        return Evictee(
            pod=pod.key, node=pod.node_name, priority=pod.priority, already_leaving=is_leaving, queue=queue
        )
