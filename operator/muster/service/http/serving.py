"""The HTTPS port, laid out as kube-scheduler's: open probes, and metrics for those whom RBAC allows."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from muster.errors import UserError
from muster.service.http.authorization import Authorizer
from muster.service.http.certificates import serving_context

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Returns what is wrong, or None. Anyone can read the answer."""


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with a traceback that quotes it, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log.addFilter(_is_our_fault)


@asynccontextmanager
async def serve(
    address: str,
    port: int,
    *,
    live: Check,
    ready: Check,
    registry: CollectorRegistry,
    authorizer: Authorizer,
    cert_file: Path | None = None,
    key_file: Path | None = None,
) -> AsyncIterator[None]:
    """Serve for as long as the block runs. Port 0 serves nothing."""
    if port == 0:
        yield
        return
    tls = serving_context(cert_file, key_file)
    application = web.Application()
    application.router.add_get("/healthz", _probe(live))
    application.router.add_get("/livez", _probe(live))
    application.router.add_get("/readyz", _probe(ready))
    application.router.add_get("/metrics", _metrics(registry, authorizer))
    runner = web.AppRunner(application, access_log=None, logger=log, shutdown_timeout=0.2)
    await runner.setup()
    try:
        # As in Go, either wildcard means both families, so probes work in an IPv6 cluster.
        await _listen(
            web.TCPSite(runner, None if address in ("0.0.0.0", "::") else address, port, ssl_context=tls)
        )
        log.info("Serving probes and metrics over HTTPS on %s, port %d", address, port)
        yield
    finally:
        await runner.cleanup()


async def _listen(site: web.TCPSite) -> None:
    name = site.name
    try:
        await site.start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error.strerror)
        raise UserError(
            f"cannot listen on {name}: {cause.lower()}; change --bind-address or --secure-port (0 for none)"
        ) from None


def _probe(check: Check) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        if complaint := check():
            return web.Response(status=HTTPStatus.INTERNAL_SERVER_ERROR, text=complaint)
        return web.Response(text="ok")

    return answer


def _metrics(registry: CollectorRegistry, authorizer: Authorizer) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        verdict = await authorizer.check(request.headers.get("Authorization", ""), "/metrics")
        if verdict is not HTTPStatus.OK:
            return web.Response(status=verdict, text=verdict.phrase)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    return answer
