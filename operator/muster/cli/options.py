"""The options that commands share with kubectl."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from muster.api.releases import Release
from muster.errors import UserError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The cluster. Default: KUBECONFIG, or ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="For what does not name its own.")
]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--filename", "-f", metavar="FILE", help="A file, a folder, or - for standard input. Repeatable."
    ),
]
KubernetesVersion = Annotated[
    str | None,
    typer.Option(
        metavar="VERSION",
        help="Decide as this release's kube-scheduler. Default: the cluster's, or 1.34 without one.",
    ),
]


def release(version: str | None) -> Release | None:
    """What --kubernetes-version says. Raises UserError."""
    try:
        return None if version is None else Release.parse(version)
    except ValueError as error:
        raise UserError(f"--kubernetes-version: {error}") from None


def seconds(flag: str, duration: str) -> float:
    """What a flag that takes a duration says. Raises UserError."""
    from pydantic import TypeAdapter, ValidationError  # It is slow to import, and few commands need it.

    from muster.api.faults import quoted
    from muster.api.model import Duration

    try:
        found: float = TypeAdapter(Duration).validate_python(duration)
    except ValidationError:
        found = -1
    if found < 0:
        raise UserError(
            f"{flag} must be a duration with its unit, such as 90m or 24h, not {quoted(duration)}"
        )
    return found


def print_json(result: object) -> None:
    """As ASCII, which any locale can spell and no terminal obeys."""
    print(json.dumps(msgspec.to_builtins(result), indent=2))
