"""`muster shadow`."""

import asyncio
import logging
import math
from collections.abc import Sequence
from typing import Annotated

import typer

from muster.cli import options
from muster.cli.source import read
from muster.cli.terminal import heading, notice, say, stderr, table, text
from muster.kube.credentials import load_credentials
from muster.offline.simulate.figures import duration
from muster.shadow.report import Outcome, Report, Verdict
from muster.shadow.session import Audience, shadow

_STYLES: dict[Outcome, str] = {
    "FirstChoice": "green",
    "RankedLower": "yellow",
    "Refused": "red",
    "Race": "dim",
}
_LISTED = 12
_REPEAT_SECONDS = 30.0


def command(
    profile: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Judge by this profile. Default: that of -f, or muster."),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="DURATION", help="Stop after this long, such as 10m. Default: at Ctrl-C."
        ),
    ] = None,
    files: options.Files = None,
    output: options.Output = options.Format.TEXT,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Follow another scheduler, and say of each pod that it binds whether muster would agree.

    It only reads the cluster, and muster need not be installed there. -f gives a profile from a file.
    """
    seconds = None if length is None else options.seconds("--for", length)
    documents = read(files)
    credentials = load_credentials(kubeconfig, context)
    logging.getLogger("muster").addHandler(_Notices(logging.WARNING))
    is_json = output is options.Format.JSON
    audience = Audience(_print_start, (lambda _: None) if is_json else _print_verdict)
    report = asyncio.run(shadow(credentials, profile, documents, seconds, audience))
    (options.print_json if is_json else _print_report)(report)


class _Notices(logging.Handler):
    """Prints the watches' warnings. They all fail together, so each wording is held back for a while."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._printed_at: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.created - self._printed_at.get(record.msg, -math.inf) > _REPEAT_SECONDS:
            self._printed_at[record.msg] = record.created
            notice(record.getMessage() + (f": {record.exc_info[1]!r}" if record.exc_info else ""))


def _print_start(profile: str, nodes: int, notes: Sequence[str]) -> None:
    for note in notes:
        notice(note)
    say(f"Following {nodes} node(s) with the profile {profile}. Ctrl-C ends with a summary.", to=stderr)


def _print_verdict(verdict: Verdict) -> None:
    say(f"{verdict.pod} on {verdict.node}: ", text(_opinion(verdict), _STYLES[verdict.outcome]))


def _opinion(verdict: Verdict) -> str:
    if verdict.allowed:
        opinion = (
            f"allowed, rank {verdict.rank} of {verdict.feasible}" + ", and nominated" * verdict.nominated
        )
    else:
        opinion = f"refused{f' by {verdict.plugin}' if verdict.plugin else ''}: {verdict.reason}"
    if verdict.race:
        return f"a race, as {verdict.race} ({opinion})"
    if verdict.first_choice not in (None, verdict.node):
        return f"{opinion}; muster's first choice is {verdict.first_choice}"
    return opinion


def _print_report(report: Report) -> None:
    summary = report.summary
    heading(
        f"{summary.bound} pod(s) bound in {duration(report.seconds)}, judged by the profile {report.profile}"
    )
    rows = [
        (summary.first_choice, "on muster's first choice, or its equal"),
        (summary.ranked_lower, "on a node that muster ranks lower"),
        (summary.refused, "on a node that muster would refuse"),
        (summary.races, "in a race with a change to the cluster"),
    ]
    table([[str(count), meaning] for count, meaning in rows], "><")
    for outcome, title, count in (
        ("Refused", "Refused", summary.refused),
        ("RankedLower", "Ranked lower", summary.ranked_lower),
        ("Race", "Races", summary.races),
    ):
        found = [each for each in report.disagreements if each.outcome == outcome][-_LISTED:]
        _print_list(title, [[each.pod, f"on {each.node}", _opinion(each)] for each in found], count)
    gangs = [
        [
            each.gang,
            f"{each.bound} bound and {each.pending} pending, minimum {each.min_member}",
            f"for {duration(each.seconds)}" + ("" if each.ended else ", and still"),
        ]
        for each in report.gangs[:_LISTED]
    ]
    _print_list("Gangs left partly bound", gangs, summary.partly_bound_gangs)
    if report.notes:
        heading("Not known")
        table([[note] for note in report.notes], "<")


def _print_list(title: str, rows: list[list[str]], count: int) -> None:
    if rows:
        heading(title)
        table(rows, "<<<")
    if count > len(rows):
        say(f"  and {count - len(rows)} more")
