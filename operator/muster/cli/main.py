"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import importlib
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from muster.errors import UserError

COMMANDS = ("run", "demo", "sandbox", "explain", "simulate", "validate", "convert", "plugins")


class LazyGroup(TyperGroup):
    """Finds the subcommand NAME as the function `command` of `muster.cli.NAME`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        single = typer.Typer(add_completion=False)
        single.command(cmd_name)(importlib.import_module(f"muster.cli.{cmd_name}").command)
        return typer.main.get_command(single)


app = typer.Typer(cls=LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def muster() -> None:
    """A Kubernetes scheduler with live profiles and gangs that start whole."""


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"muster: {error}", file=sys.stderr)
        sys.exit(1)
