"""`muster explain`."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from muster.api.faults import quoted
from muster.cli import options
from muster.cli.reported import ask_scheduler, print_report
from muster.cli.source import gather, read
from muster.cli.terminal import heading, say, table, text
from muster.errors import UserError
from muster.objects.quantity import describe
from muster.objects.team_queue import Measure
from muster.offline.cluster.needs import Needs, PartialView
from muster.offline.explain.explanation import Finding, Verdict, explain
from muster.offline.explain.queues import Standing, Usage
from muster.offline.explain.reported import missing_plugins, report, said_elsewhere
from muster.offline.explain.subjects import brought_by, finder
from muster.offline.explain.survey import Survey

_SUBJECTS = "pod/NAME, gang/NAME, or a workload such as job/NAME"
_CURE = "ask for that right, or apply the work and ask about it as KIND/NAME alone"
_PHRASES = {
    "Bound": ("already bound", "green"),
    "Finished": ("finished", "dim"),
    "Terminating": ("terminating", "dim"),
    "Fits": ("would be bound", "green"),
    "Preempts": ("would be bound after preemption", "yellow"),
    "Moves": ("would be bound after moves", "yellow"),
    "WaitsInPermit": ("would wait in Permit", "yellow"),
    "Pending": ("would stay pending", "red"),
}
_LISTED = 12


def command(
    words: Annotated[list[str] | None, typer.Argument(metavar="KIND/NAME", hidden=True)] = None,
    files: options.Files = None,
    dump: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Read the cluster from `kubectl get -o yaml` output. Repeatable."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask as if the pods named this profile.")
    ] = None,
    kubernetes_version: options.KubernetesVersion = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say why a pod or a gang is pending, or what would become of a file if it were applied.

    KIND is pod, gang, job, deployment, statefulset or another kind of workload.
    It only reads the cluster, and needs no running scheduler. With rights in one namespace alone, it tells
    what the running scheduler has said.
    """
    kind, _, name = "/".join(words or ()).partition("/")
    find = finder(kind)
    if words and not (find and name):
        raise UserError(f"expected {_SUBJECTS}, not {quoted(' '.join(words))}; a file needs -f")
    if not (words or files):
        raise UserError(f"say what to explain: -f FILE, {_SUBJECTS}")
    release = options.release(kubernetes_version)
    documents = read(files)
    everything = [*read(dump), *documents]
    needs, is_what_if = Needs.DEFAULTS if files else Needs.STATE, bool(files or profile)
    try:
        scenario, namespace = gather(everything, not dump, kubeconfig, context, namespace, release, needs)
    except PartialView as gap:
        if is_what_if or not find:
            raise UserError(
                f"{gap}, and a forecast from part of the cluster could be false; {_CURE}"
            ) from None
        print_report(ask_scheduler(find, name, str(gap), kubeconfig, context, namespace), output)
        return
    subjects = find(scenario, namespace, name) if find else brought_by(scenario, documents)
    if not profile and (lack := missing_plugins(scenario, chain(*subjects.values()))):
        if is_what_if or not find:
            raise UserError(f"{lack}; install its plugins here, or pass --profile to ask about another")
        said = (
            report(subjects, lack)
            if dump
            else ask_scheduler(find, name, lack, kubeconfig, context, namespace)
        )
        print_report(said, output)
        return
    explanation = explain(scenario, subjects, profile)
    explanation.notes += said_elsewhere(subjects, explanation)
    if output is options.Format.JSON:
        options.print_json(explanation)
        return
    for index, finding in enumerate(explanation.findings):
        if index:
            say()
        _print_finding(finding)
    if explanation.notes:
        heading("Not known")
        table([[note] for note in explanation.notes], "<")


def _print_finding(finding: Finding) -> None:
    pods, subject = finding.pods, text(f"{finding.subject}: ", "bold")
    if len(pods) == 1:
        say(subject, text(*_PHRASES[pods[0].outcome]), _where(pods[0]), f" (profile {pods[0].profile})")
    elif pods:
        counts = Counter(pod.outcome for pod in pods)
        parts = [text(f"{count} {_PHRASES[key][0]}", _PHRASES[key][1]) for key, count in counts.items()]
        profiles = ", ".join(sorted({pod.profile for pod in pods}))
        say(subject, f"of {len(pods)} pods, ", text(", ").join(parts), f" (profile {profiles})")
    else:
        say(subject, "it has no pods yet")
    messages = list(dict.fromkeys(pod.message for pod in pods if pod.message))[:_LISTED]
    if finding.shortfall and not any(finding.shortfall in message for message in messages):
        messages.insert(0, f"As things are, {finding.shortfall}")
    messages += (each.message for each in finding.broken[:_LISTED])
    if finding.ahead:
        messages.append(f"This is after the {finding.ahead} pod(s) that would be bound first.")
    table([[message.removeprefix(f"{finding.subject}: ")] for message in messages], "<")
    if len(pods) > 1 and any(pod.node for pod in pods):
        _print_list("Pods", [[pod.pod, _PHRASES[pod.outcome][0] + _where(pod)] for pod in pods])
    for standing in finding.queues:
        _print_standing(standing)
    if finding.victims:
        rows = [
            [
                each.pod,
                f"on {each.node}, priority {each.priority}"
                + f", queue {each.queue}" * bool(each.queue)
                + ", already leaving" * each.already_leaving,
            ]
            for each in finding.victims
        ]
        _print_list("Victims", rows)
    if plan := finding.defragmentation:
        title = "Moves that would be made for it" if plan.carried_out else "Moves that would start it"
        wait = f", within {plan.after_seconds} s" if plan.after_seconds and plan.carried_out else ""
        _print_list(
            title + wait, [[each.pod, f"from {each.node} to {each.destination}"] for each in plan.moves]
        )
    for survey in finding.surveys:
        _print_survey(survey, f" for {survey.pod}" if len(pods) > 1 else "")


def _where(pod: Verdict) -> str:
    if pod.node is None:
        return ""
    return f", with room kept on {pod.node}" if pod.outcome == "Pending" else f" on {pod.node}"


def _print_list(title: str, rows: list[list[str]]) -> None:
    heading(title)
    table(rows[:_LISTED], "<<")
    if len(rows) > _LISTED:
        say(f"  and {len(rows) - _LISTED} more; -o json lists them all")


def _print_standing(standing: Standing) -> None:
    place = f": number {standing.place} of {standing.waiting} in line" if standing.place else ""
    start = f", expected to start at {standing.expected_start}" if standing.expected_start else ""
    heading(f"Queue {standing.queue}{place}{start}")
    if not standing.usage:
        say("  It requests nothing that queues count.")
        return
    _print_usage(standing.usage)
    if standing.borrowers:
        heading("Borrowing")
        _print_usage(standing.borrowers[:_LISTED])
    if len(standing.borrowers) > _LISTED:
        say(f"  and {len(standing.borrowers) - _LISTED} more; -o json lists them all")


def _print_usage(usage: list[Usage]) -> None:
    rows = [["", "", "used", "guaranteed", "share", "limit", "pending"]]
    for each in usage:
        amounts = (each.used, each.guaranteed, each.share, each.limit, each.pending)
        texts = ("-" if amount is None else describe(each.resource, amount) for amount in amounts)
        rows.append([each.queue, str(Measure(each.resource, tuple(each.node_selector.items()))), *texts])
    table(rows, "<<>>>>>")


def _print_survey(survey: Survey, whose: str) -> None:
    alone = " for it alone" if survey.feasible and not survey.best else ""
    heading(f"Filters{whose}: {survey.feasible} of {survey.nodes} nodes pass{alone}")
    rows = [
        [
            each.plugin,
            f"-{each.nodes}",
            ", ".join(f"{count} {reason}" for reason, count in each.reasons.items()),
        ]
        for each in survey.filters
    ]
    table(rows, "<><")
    if best := survey.best:
        choice = f": {survey.tied} tie, and chance decides" if survey.tied > 1 else ""
        if survey.planned_node:
            choice = f": the plan for its gang puts it on {survey.planned_node}"
        heading(f"Best nodes{whose}{choice}")
        scores = [[plugin, *(str(each.scores[plugin]) for each in best)] for plugin in best[0].scores]
        totals = [text(cell, "bold") for cell in ("total", *(each.total for each in best))]
        table([["", *(each.node for each in best)], *scores, totals], "<" + ">" * len(best))
    if survey.nearest_misses:
        heading(f"Nearest misses{whose}")
        table([[each.node, "; ".join(each.reasons)] for each in survey.nearest_misses], "<<")
