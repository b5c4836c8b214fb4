"""Serves the dashboard to this machine alone."""

import hashlib
import math
import os
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from muster.errors import UserError
from muster.offline.dashboard import content
from muster.offline.dashboard.colours import Colours
from muster.offline.drawing.markup import style_sheet
from muster.offline.live.mirror import Mirror
from muster.offline.live.reading import Reading

LOOPBACK = "127.0.0.1"

# Any port is allowed, so that the page can be reached through an SSH tunnel.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_FRESH_SECONDS = 1.0
_REST_FACTOR = 3
"""A drawing is reused for this many times as long as it took, which leaves time for the watches."""


def listen(port: int) -> socket.socket:
    """Raises UserError."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UserError(f"cannot listen on {LOOPBACK}:{port}: {cause}; choose another with --port") from None


class _State:
    """What the page polls. It is drawn only when asked for, and sent only if the page has another."""

    def __init__(self, mirror: Mirror, server: str, label: str | None) -> None:
        self._mirror = mirror
        self._server = server
        self._label = label
        self._colours = Colours()
        self._content = self._version = ""
        self._stale_from = -math.inf

    async def get(self, request: web.Request) -> web.Response:
        if (began := time.monotonic()) >= self._stale_from:
            self._content = content.render(Reading(self._mirror), self._label, self._colours)
            self._version = hashlib.sha256(self._content.encode()).hexdigest()
            self._stale_from = began + max(_FRESH_SECONDS, (time.monotonic() - began) * (1 + _REST_FACTOR))
        state = {
            "server": self._server,
            "trouble": self._mirror.trouble,
            "version": self._version,
            "content": None if request.query.get("have") == self._version else self._content,
        }
        return web.Response(body=msgspec.json.encode(state), content_type="application/json")


@web.middleware
async def _local_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can point a name of its own at loopback, but its requests then carry that name."""
    if not _LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text=f"Open the dashboard as {LOOPBACK} or localhost.\n")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


def _file(name: str, content_type: str, prefix: str = "") -> Callable[[web.Request], Awaitable[web.Response]]:
    text = prefix + files(__package__).joinpath(name).read_text(encoding="utf-8")

    async def get(request: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return get


@asynccontextmanager
async def serving(
    mirror: Mirror, listener: socket.socket, server: str, label: str | None
) -> AsyncIterator[None]:
    """`server` is the cluster's address, for the heading."""
    app = web.Application(middlewares=[_local_only])
    app.router.add_get("/", _file("page.html", "text/html"))
    app.router.add_get("/page.js", _file("page.js", "text/javascript"))
    app.router.add_get("/page.css", _file("page.css", "text/css", style_sheet()))
    app.router.add_get("/state", _State(mirror, server, label).get)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
