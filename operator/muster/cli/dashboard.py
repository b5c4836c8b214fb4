"""`muster dashboard`."""

import asyncio
import logging
import socket
from typing import Annotated

import typer

from muster import termination
from muster.cli import options
from muster.cli.terminal import say
from muster.kube.credentials import Credentials, load_credentials
from muster.offline.dashboard.server import LOOPBACK, listen, serving
from muster.offline.live.mirror import following

_SETTLE_SECONDS = 10


def command(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On loopback. 0 takes any free one.")
    ] = 8470,
    by: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Group the nodes by this label. Default: by rack.")
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Serve a live page of the nodes, the queues and what waits, until Ctrl-C.

    It listens on loopback, only reads the cluster, and uses your credentials.
    """
    termination.exit_on_request()
    logging.getLogger("muster").setLevel(logging.ERROR)  # A failing watch is on the page.
    with listen(port) as listener:
        asyncio.run(_serve(load_credentials(kubeconfig, context), listener, by))


async def _serve(credentials: Credentials, listener: socket.socket, label: str | None) -> None:
    async with following(credentials) as mirror, serving(mirror, listener, credentials.server, label):
        say(f"The dashboard is at http://{LOOPBACK}:{listener.getsockname()[1]}/ until Ctrl-C.")
        while True:  # Changes would pile up while no page is open.
            mirror.settle()
            await asyncio.sleep(_SETTLE_SECONDS)
