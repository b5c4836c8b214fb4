"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import importlib
import os
import shlex
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from muster.errors import UserError

COMMANDS = {
    "run": "Run the scheduler.",
    "demo": "Watch live profiles, a gang and a preemption on a throwaway cluster.",
    "sandbox": "Run a real Kubernetes control plane with simulated nodes, until Ctrl-C.",
    "queue": "Show the pods and gangs that wait, in order, and why.",
    "explain": "Say why a pod or a gang is pending, or what would become of a file if it were applied.",
    "top": "Show who uses the GPUs and other resources, and what is left on the nodes.",
    "dashboard": "Serve a live page of the nodes, the queues and what waits, until Ctrl-C.",
    "simulate": "Schedule workloads in virtual time, and compare profiles or queues on them.",
    "shadow": "Follow another scheduler with read rights only, and say where muster would differ.",
    "validate": "Check profiles, PodGroups, TeamQueues and scheduler configurations, without a cluster.",
    "convert": "Print SchedulingProfiles for kube-scheduler's configuration, or TeamQueues for other queues.",
    "plugins": "List the plugins that are installed here, with their extension points and arguments.",
}
"""Each with its line in `muster --help`."""


class LazyGroup(TyperGroup):
    """Finds the subcommand NAME as the function `command` of `muster.cli.NAME`.

    The module may also define `Command`, the class that parses its arguments.
    """

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Only as much of it as help and completion list."""
        return TyperCommand(cmd_name, short_help=COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in COMMANDS:  # Typer looks here for what may have been meant.
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        name, listed, rest = super().resolve_command(ctx, args)
        if listed is None:
            return name, None, rest
        module = importlib.import_module(f"muster.cli.{name}")
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        single.command(name, cls=getattr(module, "Command", TyperCommand))(module.command)
        return name, typer.main.get_command(single), rest


app = typer.Typer(
    cls=LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"muster {version('muster-scheduler')}")
        raise typer.Exit


@app.callback()
def muster(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A Kubernetes scheduler with live profiles and gangs that start whole."""


def main() -> None:
    try:
        app(prog_name="muster")
    except UserError as error:
        from muster.cli.terminal import escaped

        print(f"muster: {escaped(str(error))}", file=sys.stderr)
        sys.exit(1)


def complete_for_kubectl() -> None:
    """`kubectl_complete-muster`, which kubectl runs with the words typed after `kubectl muster`."""
    os.environ.update(
        _MUSTER_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(["muster", *sys.argv[1:]]),
        COMP_CWORD=str(len(sys.argv) - 1),
    )
    main()
