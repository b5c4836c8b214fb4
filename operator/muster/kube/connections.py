"""Keep-alive HTTP/1.1 connections that do only what a request to the API server needs.

Writes are most of the scheduler's CPU, and here one costs a fraction of what it does through aiohttp.
"""

import asyncio
import ssl
import time
from typing import NamedTuple, cast

import httptools

from muster.kube.credentials import Credentials
from muster.kube.session import CONNECT_TIMEOUT, USER_AGENT

_IDLE_SECONDS = 30.0
"""Less than servers and load balancers allow, so that a request never races their close."""


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None


class Connection(asyncio.Protocol):
    """Carries one request at a time. The `on_` methods are the parser's callbacks."""

    _transport: asyncio.Transport

    def __init__(self, tls: ssl.SSLContext) -> None:
        self.tls = tls
        self.reusable = True
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._chunks: list[bytes] = []
        self._retry_after: str | None = None

    async def exchange(self, request: bytes, timeout: float) -> Reply:
        """Raises OSError if no whole reply comes in time."""
        if not self.reusable or self._transport.is_closing():
            raise ConnectionResetError("the connection was closed")
        self._reply = self._loop.create_future()
        timer = self._loop.call_later(timeout, self._fail, TimeoutError)
        try:
            self._transport.write(request)
            return await self._reply
        except BaseException:
            self.close()  # A late reply would be taken for the next request's.
            raise
        finally:
            timer.cancel()
            self._reply = None

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def _fail(self, error: OSError | type[OSError]) -> None:
        self.reusable = False
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(ConnectionResetError("the connection was closed"))

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(ConnectionError("the reply is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        reply = Reply(self._parser.get_status_code(), b"".join(self._chunks), self._retry_after)
        self._chunks.clear()
        self._retry_after = None
        if reply.status < 200:
            return
        if self._reply is None or self._reply.done():
            self.reusable = False
        else:
            self.reusable = self._parser.should_keep_alive()
            self._reply.set_result(reply)


class Pool:
    """Opens as many connections as there are requests in flight; callers bound those."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._idle: list[Connection] = []
        self._prefix = credentials.url.raw_path.rstrip("/")
        self._rendered_from: object = None
        self._common_headers = ""

    def render(self, method: str, target: str, body: bytes, content_type: str, accept: str) -> bytes:
        credentials = self._credentials
        if credentials.headers is not self._rendered_from:
            self._rendered_from = credentials.headers
            host = credentials.url.host_port_subcomponent
            headers = (("Host", host), ("User-Agent", USER_AGENT), *credentials.headers)
            self._common_headers = "".join(f"{name}: {value}\r\n" for name, value in headers)
        return (
            f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._common_headers}Accept: {accept}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    def take_idle(self) -> Connection | None:
        oldest, tls = time.monotonic() - _IDLE_SECONDS, self._credentials.tls
        while self._idle:
            connection = self._idle.pop()
            if connection.reusable and connection.idle_since > oldest and connection.tls is tls:
                return connection
            connection.close()
        return None

    async def connect(self) -> Connection:
        url, tls = self._credentials.url, self._credentials.tls
        host, secure = url.raw_host or "", url.scheme == "https"
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(tls),
                host,
                url.port or 443,
                ssl=tls if secure else None,
                server_hostname=(self._credentials.server_name or host) if secure else None,
            )
        return connection

    def put_back(self, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        self._idle.append(connection)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()
