"""`muster queue`."""

import asyncio
import json
import sys
from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from muster.cli import options, terminal
from muster.cli.line import print_line
from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.credentials import Credentials, load_credentials
from muster.kube.errors import KubeError
from muster.offline.cluster.line import Line
from muster.offline.cluster.waiting import follow_line, has_unbound_pods, read_line, unreadable

_UNLISTED_PODS = (
    "some pods have no node: they are new, or are another scheduler's, "
    "or muster is not running or cannot write Backlogs"
)


def command(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the kubeconfig's.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Show every namespace.")] = False,
    output: options.Output = options.Format.TEXT,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print it again when it changes.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show the pods and gangs that wait, in order, and why.

    It reads what the running scheduler has written, and needs only the view role in one namespace.
    """
    if namespace and everywhere:
        raise UserError("-n and -A contradict each other; pass one of them")
    credentials = load_credentials(kubeconfig, context)
    scope = None if everywhere else namespace or credentials.namespace or "default"
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run((_watch if watch else _show)(credentials, scope, output))
    except KubeError as error:
        raise unreadable(error, scope) from None


async def _show(credentials: Credentials, namespace: str | None, output: options.Format) -> None:
    async with Client(credentials, may_write=lambda: False) as client:
        line = await read_line(client, namespace)
        if output is options.Format.JSON:
            options.print_json(_as_json(line))
        else:
            print_line(line, namespace)
        if not line.waiting and await has_unbound_pods(client, namespace):
            terminal.notice(_UNLISTED_PODS)


async def _watch(credentials: Credentials, namespace: str | None, output: options.Format) -> None:
    async with Client(credentials, may_write=lambda: False) as client:
        async for line in follow_line(client, namespace):
            if isinstance(line, KubeError):
                terminal.notice(f"{line}; trying again")
            elif output is options.Format.JSON:
                print(json.dumps(msgspec.to_builtins(_as_json(line))))
            else:
                terminal.stdout.clear()
                print_line(line, namespace)
                terminal.say()
            sys.stdout.flush()


def _as_json(line: Line) -> dict[str, object]:
    return {"waiting": line.waiting} | ({"unlisted": line.unlisted} if line.unlisted else {})
