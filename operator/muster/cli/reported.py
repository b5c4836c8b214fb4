"""`muster explain`'s answer when it can only repeat what the running scheduler has said."""

from collections import Counter
from pathlib import Path

from muster.cli import options
from muster.cli.line import print_queues
from muster.cli.terminal import heading, say, table, text
from muster.offline.cluster.line import Entry
from muster.offline.cluster.scenario import compose
from muster.offline.explain.reported import Report, ReportedFinding, report
from muster.offline.explain.subjects import Finder

_LISTED = 12


def ask_scheduler(
    find: Finder, name: str, cause: str, kubeconfig: Path | None, context: str | None, namespace: str | None
) -> Report:
    """From the pods' statuses and the Backlog. Raises UserError."""
    from muster.offline.cluster.namespace import read_namespace  # The API client is slow to import.

    snapshot = read_namespace(kubeconfig, context, namespace)
    subjects = find(compose([], snapshot.objects, snapshot.namespace), snapshot.namespace, name)
    answer = report(subjects, cause, snapshot.line)
    answer.notes += snapshot.notes
    return answer


def print_report(answer: Report, output: options.Format) -> None:
    if output is options.Format.JSON:
        options.print_json(answer)
        return
    for finding in answer.findings:
        _print_finding(finding)
    print_queues(answer.queues)
    heading("Not known")
    table([[note] for note in answer.notes], "<")


def _print_finding(finding: ReportedFinding) -> None:
    pods, subject = finding.pods, text(f"{finding.subject}: ", "bold")
    if len(pods) == 1:
        [pod] = pods
        where = f", nominated to {pod.node}" if pod.outcome == "Pending" else f" on {pod.node}"
        say(subject, pod.outcome.lower(), where if pod.node else "", f" (profile {pod.profile})")
    elif pods:
        counts = Counter(pod.outcome.lower() for pod in pods)
        say(subject, f"of {len(pods)} pods, ", ", ".join(f"{count} {key}" for key, count in counts.items()))
    else:
        say(subject, "it has no pods yet")
    # Not every reason is written to the pods: a wait in Permit is not.
    said = [pod.message for pod in pods if pod.message] or [each.message for each in finding.waiting]
    if not said and any(pod.outcome == "Pending" for pod in pods):
        said = ["No scheduler has said why yet."]
    lines = [each.removeprefix(f"{finding.subject}: ") for each in dict.fromkeys(said)][:_LISTED]
    table([[each] for each in (*lines, *map(_place, finding.waiting[:_LISTED]))], "<")


def _place(entry: Entry) -> str:
    line = f"in the queue {entry.queue}" if entry.queue else "among what is in no queue"
    start = f", and is expected to start at {entry.expected_start}" if entry.expected_start else ""
    return f"The {entry.kind.lower()} {entry.name} is number {entry.position} {line}{start}."
