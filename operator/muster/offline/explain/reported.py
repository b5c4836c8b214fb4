"""What the running scheduler has said of some pods, for when its work cannot be done again here."""

from collections.abc import Iterable

from muster.api.faults import InvalidSpec, parse
from muster.api.profile import ProfileSpec
from muster.engine import NOT_SERVED
from muster.framework.profile import assemble
from muster.objects.dialects.table import gang_key
from muster.objects.pod import Pod
from muster.offline.cluster.line import Entry, Line
from muster.offline.cluster.scenario import Scenario
from muster.offline.explain.explanation import Explanation, Outcome, Verdict
from muster.offline.explain.subjects import Subjects
from muster.offline.files.fields import Fields, Json
from muster.offline.result import Result
from muster.plugins.registry import installed


class ReportedFinding(Result, kw_only=True):
    """About a pod, a gang or a workload. No outcome in it is a forecast."""

    subject: str
    pods: list[Verdict]
    waiting: list[Entry]
    """Its entries in the namespace's Backlog."""


class Report(Result, kw_only=True):
    reported: bool = True
    """Tells it from an Explanation."""
    findings: list[ReportedFinding]
    queues: list[Json]
    """Those that the entries are in, as the Backlog has them."""
    notes: list[str]


def report(subjects: Subjects, cause: str, line: Line | None = None) -> Report:
    """`cause` says why there is no forecast."""
    line = line or Line()
    notes = [f"What would become of it, since {cause}. The above is what the scheduler last said."]
    findings = [
        ReportedFinding(subject=subject, pods=list(map(_verdict, pods)), waiting=_entries(pods, line))
        for subject, pods in subjects.items()
    ]
    queues = {entry.queue for finding in findings for entry in finding.waiting}
    return Report(
        findings=findings, queues=[each for each in line.queues if each["name"] in queues], notes=notes
    )


def said_elsewhere(subjects: Subjects, explanation: Explanation) -> list[str]:
    """Notes with what pods have been told by a scheduler whose profile is not to be seen from here."""
    unserved = {
        each.pod for finding in explanation.findings for each in finding.pods if each.reason == NOT_SERVED
    }
    pods = (pod for pods in subjects.values() for pod in pods if pod.key in unserved)
    said = {pod.scheduler_name: pod.unscheduled.message for pod in pods if pod.unscheduled}
    return [
        f"The scheduler {name} cannot be run here. It last said: {message}" for name, message in said.items()
    ]


def missing_plugins(scenario: Scenario, pods: Iterable[Pod]) -> str | None:
    """Why a profile that the cluster has in force for these pods cannot run here, if there is one."""
    names = {pod.scheduler_name for pod in pods if not (pod.node_name or pod.finished or pod.terminating)}
    for item in (each for each in scenario.items if each.is_profile and not each.is_new):
        with item.blamed():
            status, name = Fields(item.manifest).child("status"), item.manifest["metadata"]["name"]
            active = item.manifest["status"].get("active") or {} if status.has("activeGeneration") else None
            if active is None or (served := active.get("schedulerName") or name) not in names:
                continue
        try:
            assemble(served, parse(ProfileSpec, active), installed(scenario.release))
        except InvalidSpec as error:
            return f"the profile {name} runs in the cluster, but cannot here ({error})"
    return None


def _entries(pods: list[Pod], line: Line) -> list[Entry]:
    unbound = [pod for pod in pods if not pod.node_name]
    wanted = {(pod.namespace, "Pod", pod.name) for pod in unbound}
    wanted |= {(key.namespace, "Gang", key.name) for key in map(gang_key, unbound) if key}
    return [each for each in line.waiting if (each.namespace, each.kind, each.name) in wanted]


def _verdict(pod: Pod) -> Verdict:
    outcome: Outcome = "Bound" if pod.node_name else "Pending"
    outcome = "Finished" if pod.finished else "Terminating" if pod.terminating else outcome
    said = pod.unscheduled if outcome == "Pending" else None
    return Verdict(
        pod=pod.key,
        profile=pod.scheduler_name,
        outcome=outcome,
        node=pod.node_name or pod.nominated_node or None,
        reason=said.reason if said else None,
        message=said.message if said else None,
    )
