"""`muster simulate`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich import progress

from muster.cli import options, terminal
from muster.cli.source import gather, read
from muster.cli.terminal import heading, say, table, text
from muster.errors import UserError
from muster.offline.cluster.scenario import Scenario
from muster.offline.queue_sets import is_team_queue
from muster.offline.simulate.figures import duration, figures, pending_by_cause, team_table
from muster.offline.simulate.report import render
from muster.offline.simulate.results import Comparison, Run
from muster.offline.simulate.simulation import Progress, simulate

_NONE, _CURRENT = "none", "current"
_LISTED = 20
_PACE_FROM_DECISIONS = 1000
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10.0


def command(
    more_files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    files: options.Files = None,
    live: Annotated[bool, typer.Option("--live", help="Start from the cluster as it is now.")] = False,
    profiles: Annotated[
        list[str] | None,
        typer.Option("--profile", metavar="NAME", help="Schedule every pod with this. Repeat it to compare."),
    ] = None,
    queues: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help=f"Use only these TeamQueues; or {_NONE}; or {_CURRENT}. Repeat it to compare.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop after this much virtual time, such as 90m.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides between nodes that tie.")] = 0,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page.")] = None,
    kubernetes_version: options.KubernetesVersion = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Schedule workloads in virtual time, and compare profiles or queues on them.

    The input is nodes, workloads, profiles and queues from files, on top of the cluster with --live.
    Nothing is written to the cluster.
    """
    paths = [*(files or ()), *(more_files or ())]
    if not (paths or live):
        raise UserError("say what to simulate: -f FILE, --live, or both")
    if report and not report.parent.is_dir():
        raise UserError(f"{report}: there is no folder {report.parent}")
    limit = None if until is None else options.seconds("--until", until)
    release = options.release(kubernetes_version)
    scenario, _ = gather(read(paths), live, kubeconfig, context, namespace, release)
    queue_sets = _queue_sets(scenario, queues or [])
    began = time.process_time()
    with _progress() as advance:
        comparison = simulate(scenario, profiles or (), seed, limit, advance, queue_sets)
    spent, decisions = time.process_time() - began, sum(run.summary.decisions for run in comparison.runs)
    if report:
        try:
            report.write_text(render(comparison), encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise UserError(f"{report}: {error.strerror}") from None
    if output is options.Format.JSON:
        options.print_json(comparison)
    else:
        _print(comparison)
    if decisions >= _PACE_FROM_DECISIONS:
        pace = f"{decisions:,} decisions in {spent:.1f} s of CPU time: {decisions / spent:,.0f} a second"
        say(text(pace, "dim"), to=terminal.stderr)


def _queue_sets(scenario: Scenario, sources: list[str]) -> dict[str, Scenario]:
    """Each is named after its file, or after its whole path if two files have one name."""
    stems = {source: Path(source).stem or source for source in sources}
    are_distinct = len(set(stems.values())) == len(stems)
    sets = {}
    for source, stem in stems.items():
        documents = [] if source in (_NONE, _CURRENT) else read([Path(source)])
        if source not in (_NONE, _CURRENT) and not any(is_team_queue(each.data) for each in documents):
            raise UserError(f"{source}: found no TeamQueue; for a run without any, pass --queues {_NONE}")
        variant = scenario if source == _CURRENT else scenario.with_queues(documents)
        sets["no queues" if source == _NONE else stem if are_distinct else source] = variant
    return sets


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar on a terminal, and otherwise a line now and then."""
    console = terminal.stderr
    pause = _REDRAW_SECONDS if console.is_terminal else _LOG_SECONDS
    due = time.monotonic() + pause
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    bar = progress.Progress(
        *columns, progress.MofNCompleteColumn(), console=console, transient=True, auto_refresh=False
    )
    task = bar.add_task("", visible=False)

    def advance(name: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + pause
        if console.is_terminal:
            label = terminal.escaped(name)
            bar.update(task, description=label, completed=done, total=total, visible=True, refresh=True)
        else:
            say(f"{name}: {done:,} of {total:,} pods tried", to=console)

    with bar if console.is_terminal else nullcontext():
        yield advance


def _print(comparison: Comparison) -> None:
    runs = comparison.runs
    rows = [[text(""), *(text(run.name, "bold") for run in runs)]]
    for label, texts, best in figures(runs):
        cells = (text(each, "green" if wins else "") for each, wins in zip(texts, best, strict=True))
        rows.append([text(label), *cells])
    table(rows, "<" + ">" * len(runs), indent="")
    if teams := team_table(runs):
        heading("Teams")
        limit = 1 + _LISTED * len(runs)
        table(teams[:limit], "<<>>>>>>>")
        if len(teams) > limit:
            say(f"  and {len(teams) - limit:,} more lines; -o json has everything")
    for run in runs:
        _print_details(run, f" under {run.name}" if len(runs) > 1 else "")
    if comparison.notes:
        heading("Notes")
        table([[note] for note in comparison.notes], "<")


def _print_details(run: Run, under: str) -> None:
    """A comparison leaves out the placements, which would drown it."""
    placed = [
        [f"{pod.namespace}/{pod.name}", pod.node or "", f"at {duration(pod.bound)}"]
        for pod in run.pods
        if pod.bound is not None and not (pod.was_bound or under)
    ]
    evicted = [[each.pod, each.node, f"at {duration(each.at)}, {each.purpose}"] for each in run.evictions]
    pending = [
        [first, f"and {count - 1} more" if count > 1 else "", message]
        for count, first, message in pending_by_cause(run)
    ]
    moved = [[each.pod, each.node, f"at {duration(each.at)}, {each.purpose}"] for each in run.moves]
    limit = _LISTED // 4 if under else _LISTED
    for title, rows in (("Placed", placed), ("Evicted", evicted), ("Moved", moved), ("Pending", pending)):
        if rows:
            heading(title + under)
            table(rows[:limit], "<<<")
        if len(rows) > limit:
            say(f"  and {len(rows) - limit:,} more lines; -o json has everything")
