"""The figures by which runs are compared, worded once for the terminal and the report."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from muster.objects.quantity import CPU
from muster.offline.simulate.results import PodResult, Run
from muster.overview.resources import is_gpu

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
_WORD = re.compile(r"[A-Za-z][\w/-]*")


class Figure(NamedTuple):
    label: str
    texts: list[str]
    """One for each run."""
    best: list[bool]
    """All false if the runs agree, or if neither more nor less is better."""


def duration(seconds: float) -> str:
    """In its two largest units, such as 2h5m."""
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    whole = round(seconds)
    index = next(index for index, (size, _) in enumerate(_UNITS) if whole >= size)
    (size, unit), (smaller, small_unit) = _UNITS[index : index + 2]
    rest = whole % size // smaller
    return f"{whole // size}{unit}" + (f"{rest}{small_unit}" if rest else "")


def percent(share: float) -> str:
    return f"{share:.1%}"


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def has_gpus(runs: Sequence[Run]) -> bool:
    return any(is_gpu(resource) for resource in runs[0].summary.peak_utilization)


def figures(runs: Sequence[Run]) -> list[Figure]:
    found = []

    def add(
        label: str, values: Iterable[float], show: Callable[[float], str], better: Callable[..., float] | None
    ) -> None:
        values = list(values)
        texts = [show(value) for value in values]
        best = show(better(values)) if better and len(set(texts)) > 1 else None
        found.append(Figure(label, texts, [text == best for text in texts]))

    summaries = [run.summary for run in runs]
    takes_time = any(each.duration for each in summaries)
    add("Placements", (each.placed for each in summaries), number, None)
    add("Pods left pending", (each.pending for each in summaries), number, min)
    add("Evictions", (each.evicted for each in summaries), number, min)
    if any(each.moved for each in summaries):
        add("Moves", (each.moved for each in summaries), number, None)
    if takes_time:
        add("Wait, mean", (each.waits.mean for each in summaries), duration, min)
        add("Wait, 95th percentile", (each.waits.p95 for each in summaries), duration, min)
        add("Wait, longest", (each.waits.max for each in summaries), duration, min)
        add("Last change after", (each.duration for each in summaries), duration, None)
    if any(run.gangs for run in runs):
        waits = [[gang.wait for gang in run.gangs if gang.wait is not None] for run in runs]
        add("Gangs started", map(len, waits), number, max)
        if takes_time:
            add("Gang wait, mean", (sum(each) / (len(each) or 1) for each in waits), duration, min)
    for resource in summaries[0].peak_utilization:
        add(
            f"{resource} requested, peak",
            (s.peak_utilization.get(resource, 0) for s in summaries),
            percent,
            None,
        )
        if takes_time:
            means = (each.mean_utilization.get(resource, 0) for each in summaries)
            add(f"{resource} requested, mean", means, percent, None)
    add("Nodes in use, peak", (each.peak_nodes_in_use for each in summaries), number, None)
    if takes_time:
        add("Nodes in use, mean", (each.mean_nodes_in_use for each in summaries), number, None)
    if has_gpus(runs):
        add("Stranded GPUs, peak", (each.peak_stranded_gpus for each in summaries), number, min)
        if takes_time:
            add("Stranded GPUs, mean", (each.mean_stranded_gpus for each in summaries), number, min)
    return found


def team_table(runs: Sequence[Run]) -> list[list[str]]:
    """A head, and a row for each team in each run. The first two columns name them. Empty with no teams."""
    unit = "GPU" if has_gpus(runs) else "CPU"

    def hours(amounts: dict[str, float]) -> str:
        of_gpus = sum(amount for resource, amount in amounts.items() if is_gpu(resource))
        return number((of_gpus if unit == "GPU" else amounts.get(CPU, 0) / 1000) / 3600)

    rows = [
        [
            team.name,
            run.name if len(runs) > 1 else "",
            *map(number, (team.placed, team.pending)),
            *(duration(each) if team.placed else "-" for each in (team.waits.mean, team.waits.p95)),
            number(team.evicted),
            *map(hours, (team.used, team.lost)),
        ]
        for run in runs
        for team in run.teams
    ]
    head = ["", "", "placed", "pending", "mean wait", "p95 wait", "evicted", f"{unit}-hours", "lost"]
    return [head, *sorted(rows, key=lambda row: row[0])] if rows else []


def pending_by_cause(run: Run) -> list[tuple[int, str, str]]:
    """For pods whose messages differ only in their counts: how many, the first, and its message."""
    alike: defaultdict[frozenset[str], list[PodResult]] = defaultdict(list)
    for pod in run.pods:
        if pod.state == "Pending":
            alike[frozenset(_WORD.findall(pod.message or ""))].append(pod)
    commonest_first = sorted(alike.values(), key=len, reverse=True)
    return [
        (len(pods), f"{pods[0].namespace}/{pods[0].name}", pods[0].message or "") for pods in commonest_first
    ]
