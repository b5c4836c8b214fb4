"""Runs as they are stored, and their summary as Markdown tables."""

import os
import platform
import re
import statistics
from collections import defaultdict
from pathlib import Path

import msgspec

from muster.errors import UserError

# The figures that a measurement may give, with their headings, in the order of the columns.
FIGURES = {
    "pods_per_second": "Pods/s",
    "cpu_ms_per_pod": "CPU ms a pod",
    "net_cpu_ms_per_pod": "from first bind",
    "cpu_ms_per_completion": "CPU ms a completion",
    "busy_percent": "% of a core",
    "response_cpu_seconds": "CPU, s",
    "response_seconds": "Creation to last bind, s",
    "p50_ms": "Median ms",
    "p99_ms": "99th percentile ms",
    "idle_writes": "Idle writes",
    "idle_cpu_percent": "Idle % of a core",
    "plan_seconds": "Planning, s",
    "first_write_seconds": "PodGroup to first write, s",
    "bind_seconds": "First to last bind, s",
    "probe_wait_seconds": "Longest probe, s",
    "lease_gap_seconds": "Longest between renewals, s",
    "peak_memory_mb": "Peak MB",
    "first_bind_seconds": "First bind, s",
    "bound": "Bound",
    "evicted": "Evicted",
    "events": "Events",
}
RATIOS = (
    "pods_per_second",
    "cpu_ms_per_pod",
    "net_cpu_ms_per_pod",
    "cpu_ms_per_completion",
    "response_cpu_seconds",
    "response_seconds",
    "plan_seconds",
    "p50_ms",
    "p99_ms",
    "peak_memory_mb",
)
# The columns of the short table. A workload gives at most one figure of each.
HEADLINES = {
    "Pace": ("pods_per_second",),
    "CPU": ("cpu_ms_per_pod", "cpu_ms_per_completion", "response_cpu_seconds"),
    "Wait": ("p50_ms", "response_seconds"),
    "Memory": ("peak_memory_mb",),
}


class Run(msgspec.Struct):
    workload: str
    scale: float
    contender: str
    machine: str
    figures: dict[str, float]
    faults: list[str]

    @property
    def title(self) -> str:
        return self.workload if self.scale == 1 else f"{self.workload} at {self.scale:g}"


def this_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, Python {platform.python_version()}"


def load(path: Path) -> list[Run]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Run])
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read results from {path}: {error}") from error


def save(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def append(path: Path, *runs: Run) -> None:
    earlier = load(path) if path.exists() else []
    save(path, msgspec.json.format(msgspec.json.encode([*earlier, *runs])) + b"\n")


def grouped(runs: list[Run]) -> dict[str, dict[str, list[Run]]]:
    """By title, then by contender."""
    groups: dict[str, dict[str, list[Run]]] = defaultdict(dict)
    for run in runs:
        groups[run.title].setdefault(run.contender, []).append(run)
    return groups


def values(runs: list[Run], figure: str) -> list[float]:
    """A run that failed its check does not count."""
    return [run.figures[figure] for run in runs if figure in run.figures and not run.faults]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(runs: list[Run]) -> str:
    """Medians, with ranges in brackets. Workloads that are measured alike share a table."""
    tables: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for title, contenders in grouped(runs).items():
        given = {figure for own in contenders.values() for run in own for figure in run.figures}
        figures = tuple(figure for figure in FIGURES if figure in given)
        for contender, own in contenders.items():
            passed = f"{sum(not run.faults for run in own)} of {len(own)}"
            tables[figures].append([title, contender, *(_summary(values(own, f)) for f in figures), passed])
        for rival in ("baseline", "kube-scheduler", "ceiling"):
            ratios = [_ratio(contenders.get("muster", []), contenders.get(rival, []), f) for f in figures]
            if any(ratios):
                tables[figures].append([title, f"muster / {rival}", *ratios, ""])
    blocks = [
        _table(["Workload", "Scheduler", *(FIGURES[figure] for figure in figures), "Runs passed"], rows)
        for figures, rows in tables.items()
    ]
    machines = "; ".join(sorted({run.machine for run in runs}))
    return "\n\n".join([*blocks, f"Measured on {machines}."]) + "\n"


def ratios(runs: list[Run]) -> str:
    """One short table of muster's medians over kube-scheduler's. Empty if the two were not raced."""
    rows = []
    for title, contenders in grouped(runs).items():
        ours, theirs = contenders.get("muster", []), contenders.get("kube-scheduler", [])
        cells = [
            "".join(_ratio(ours, theirs, f) for f in figures).strip("*") for figures in HEADLINES.values()
        ]
        if any(cells):
            rows.append([title, *cells])
    return _table(["Workload", *HEADLINES], rows) + "\n\n" if rows else ""


def _summary(samples: list[float]) -> str:
    if not samples:
        return ""
    low, middle, high = number(min(samples)), number(statistics.median(samples)), number(max(samples))
    return middle if low == high else f"{middle} ({low}-{high})"


def _ratio(ours: list[Run], theirs: list[Run], figure: str) -> str:
    above, below = values(ours, figure), values(theirs, figure)
    if figure not in RATIOS or not above or not below or not statistics.median(below):
        return ""
    ratio = statistics.median(above) / statistics.median(below)
    return f"**{ratio:.2f}**" if ratio >= 0.05 else f"**{ratio:.2g}**"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
