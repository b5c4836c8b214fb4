"""A proxy that goes wrong on request, to stand between muster and a real API server.

    with Proxy(kubeconfig) as proxy:
        start_muster(kubeconfig=proxy.kubeconfig)
        lost = proxy.lose_reply("POST", "/binding$")
        ...
        lost.wait()

A fault matches a method and a path, both regular expressions, and is spent after `times` requests. The proxy
runs in a thread of its own and forwards the client's own token, so RBAC applies as it would without it.
"""

import asyncio
import json
import re
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from muster.kube.credentials import load_credentials
from muster.service.http.certificates import self_signed_key_pair, serving_context

WRITES = "POST|PUT|PATCH|DELETE"
FORWARDED_HEADERS = ("Authorization", "Accept", "Content-Type", "User-Agent", "Retry-After", "Date")


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: bytes
    status: int | None = None
    """The API server's answer, once it has given one."""

    @property
    def dry_run(self):
        return "dryRun" in self.query

    def matches(self, method, path):
        return bool(re.fullmatch(method, self.method) and re.search(path, self.path))


class Fault:
    """Strikes `times` matching requests, after letting `after` of them pass. Dry runs are spared."""

    def __init__(self, proxy, act, method, path, times=1, after=0, where=lambda request: not request.dry_run):
        self.struck = []
        self._proxy, self._act, self._method, self._path = proxy, act, method, path
        self._times, self._after, self._where = times, after, where
        self._done = 0
        self._progress = threading.Condition()
        self._lifted = asyncio.Event()

    def wait(self, count=1, timeout=60):
        """Until `count` requests have been struck; returns them."""
        with self._progress:
            reached = self._progress.wait_for(lambda: self._done >= count, timeout)
        assert reached, f"only {self._done} of {count} requests matched {self._method} {self._path}"
        return self.struck[:count]

    def lift(self):
        """Strike no more, and let held requests go on. Those whose client has gone are dropped."""
        self._times = 0
        self._proxy._loop.call_soon_threadsafe(self._lifted.set)

    def _claims(self, request):
        if len(self.struck) >= self._times or not request.matches(self._method, self._path):
            return False
        if not self._where(request):
            return False
        self._after -= 1
        if self._after < 0:
            self.struck.append(request)
        return self._after < 0

    def _count(self):
        with self._progress:
            self._done += 1
            self._progress.notify_all()


@dataclass(eq=False)
class Watch:
    path: str
    transport: asyncio.Transport
    response: web.StreamResponse
    silent: bool = False


class Proxy:
    def __init__(self, kubeconfig):
        self.requests = []
        self._upstream = load_credentials(Path(kubeconfig))
        self._faults = []
        self._watches = set()
        self._directory = tempfile.TemporaryDirectory(prefix="muster-proxy-")
        self.kubeconfig = Path(self._directory.name, "kubeconfig")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._directory.cleanup()

    @property
    def connections(self):
        """How many its clients have open."""
        return len(self._runner.server.connections)

    def seen(self, method=".*", path=""):
        return [request for request in list(self.requests) if request.matches(method, path)]

    def writes(self, path=""):
        """The requests that could change something, other than to a Lease."""
        harmless = re.compile(r"/leases(/|$)|reviews$")
        return [r for r in self.seen(WRITES, path) if not r.dry_run and not harmless.search(r.path)]

    def fail(self, method, path, status=500, **when):
        """Answer with a Status, forwarding nothing."""
        return self._answer(method, path, when, status=status, text=json.dumps(failure(status)))

    def answer(self, method, path, body, **when):
        """Answer with this as JSON, forwarding nothing."""
        return self._answer(method, path, when, text=json.dumps(body))

    def throttle(self, method, path, retry_after=1, **when):
        """Answer 429 in plain text, as priority and fairness does."""
        text, headers = "Too many requests, please try again later.", {"Retry-After": str(retry_after)}
        return self._answer(method, path, when, status=429, text=text, headers=headers)

    def lose_reply(self, method, path, **when):
        """Forward the request, then drop the connection."""

        async def act(fault, incoming, request):
            async with self._send(incoming, request) as upstream:
                request.status = upstream.status
            fault._count()
            return drop(incoming)

        return self._add(act, method, path, when)

    def hold(self, method, path, **when):
        """Keep every matching request from the API server until the fault is lifted."""

        async def act(fault, incoming, request):
            fault._count()
            await fault._lifted.wait()
            return await self._forward(incoming, request)

        return self._add(act, method, path, {"times": inf} | when)

    def expire_watches(self, path=""):
        """Cut the open watches, and answer each one's return with an in-stream 410. Returns the faults."""

        async def expire():
            line = json.dumps({"type": "ERROR", "object": failure(410)}) + "\n"
            when = {"where": lambda request: "watch" in request.query}
            faults = []
            for watch in self._open_watches(path):
                faults.append(self._answer("GET", f"^{re.escape(watch.path)}$", when, text=line))
                watch.transport.abort()
            return faults

        return self._call(expire())

    def cut_watches(self, path=""):
        """Drop the connections of the open watches."""
        self._each_watch(path, lambda watch: watch.transport.abort())

    def silence_watches(self, path=""):
        """Keep the open watches open, but pass nothing more on: not even their end."""
        self._each_watch(path, lambda watch: setattr(watch, "silent", True))

    def watching(self, path=""):
        """How many watches are open and not silenced."""
        return sum(not watch.silent for watch in self._open_watches(path))

    def _open_watches(self, path):
        return [watch for watch in list(self._watches) if re.search(path, watch.path)]

    def _each_watch(self, path, act):
        async def each():
            for watch in self._open_watches(path):
                act(watch)

        self._call(each())

    def _answer(self, method, path, when, **response):
        async def act(fault, incoming, request):
            fault._count()
            return web.Response(**response)

        return self._add(act, method, path, when)

    def _add(self, act, method, path, when):
        self._faults.append(fault := Fault(self, act, method, path, **when))
        return fault

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        key_pair = Path(self._directory.name, "proxy.pem")
        key_pair.write_bytes(self_signed_key_pair())  # noqa: ASYNC240
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._upstream.tls), timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(
            self._runner, "127.0.0.1", 0, ssl_context=serving_context(key_pair, key_pair)
        ).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"
        token = dict(self._upstream.headers)["Authorization"].removeprefix("Bearer ")
        context = {"cluster": "proxy", "user": "proxy", "namespace": self._upstream.namespace}
        cluster = {"server": self.url, "certificate-authority": str(key_pair)}
        config = {
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": context}],
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "users": [{"name": "proxy", "user": {"token": token}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, incoming):
        request = Request(incoming.method, incoming.path, dict(incoming.query), await incoming.content.read())
        self.requests.append(request)
        try:
            for fault in self._faults:
                if fault._claims(request):
                    return await fault._act(fault, incoming, request)
            return await self._forward(incoming, request)
        except (aiohttp.ClientError, OSError):
            return drop(incoming)  # To the client, the API server is as dead as it is to us.

    def _send(self, incoming, request):
        url = URL(self._upstream.server + incoming.raw_path, encoded=True)
        return self._session.request(request.method, url, data=request.body or None, headers=passed(incoming))

    async def _forward(self, incoming, request):
        async with self._send(incoming, request) as upstream:
            request.status = upstream.status
            if "watch" not in request.query or upstream.status != 200:
                return web.Response(
                    status=upstream.status, body=await upstream.read(), headers=passed(upstream)
                )
            watch = Watch(request.path, incoming.transport, web.StreamResponse(headers=passed(upstream)))
            await watch.response.prepare(incoming)
            self._watches.add(watch)
            try:
                await relay(upstream, watch)
            finally:
                self._watches.discard(watch)
            return watch.response


async def relay(upstream, watch):
    with suppress(aiohttp.ClientError):
        async for chunk in upstream.content.iter_any():
            if not watch.silent:
                await watch.response.write(chunk)
    if watch.silent:
        await asyncio.Event().wait()  # Cancelled when the client gives up.
    if upstream.content.exception():
        watch.transport.abort()


def drop(incoming):
    if incoming.transport:
        incoming.transport.abort()
    return web.Response()


def passed(message):
    return {name: message.headers[name] for name in FORWARDED_HEADERS if name in message.headers}


def failure(code):
    reason = {410: "Expired", 500: "InternalError"}.get(code, "")
    return {
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "injected fault",
    }
