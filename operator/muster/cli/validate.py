"""`muster validate`."""

from pathlib import Path
from typing import Annotated

import typer

from muster.cli import terminal
from muster.offline.validate import validate


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="YAML or JSON files, folders, or - for standard input."),
    ],
) -> None:
    """Check profiles, PodGroups, TeamQueues and scheduler configurations, without a cluster."""
    report = validate(files)
    for fault in report.faults:
        terminal.say(fault)
    for notice in report.notices:
        terminal.notice(notice)
    if report.faults:
        terminal.say(
            terminal.text(f"{_counted(len(report.faults), 'fault')} found", "red"), to=terminal.stderr
        )
        raise typer.Exit(1)
    checked = ", ".join(_counted(count, kind) for kind, count in sorted(report.checked.items()))
    terminal.say(terminal.text(f"valid: {checked}", "green") if checked else "no profiles or groups to check")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
