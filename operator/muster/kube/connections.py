"""Keep-alive HTTP/1.1 connections that do only what a request to the API server needs.

Writes are most of the scheduler's CPU, and here one costs a fraction of what it does through aiohttp. There,
each read of a watch would also allocate 256 KiB, which fragments the heap of a busy process.
"""

import asyncio
import re
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from math import inf
from typing import cast

import httptools

from muster.kube.credentials import Credentials
from muster.kube.transport import CONNECT_TIMEOUT, USER_AGENT, Reply, Request

_IDLE_SECONDS = 30.0
"""Less than servers and load balancers allow, so that a request never races their close."""
_REST_SECONDS = 1.0
_MAX_IDLE = 32
"""As many as the Writer uses while no write is slow."""
_SPARE_SECONDS = 10.0
_READ_BYTES = 256 << 10
_RETRY_AFTER = re.compile(rb"\r\nretry-after:[ \t]*([^\r\n]*)", re.IGNORECASE)
_DATE = re.compile(rb"\r\ndate:[ \t]*([^\r\n]*)", re.IGNORECASE)
_LENGTH = re.compile(rb"\r\n(content-length|transfer-encoding):", re.IGNORECASE)


class Connection(asyncio.BufferedProtocol):
    """Carries one request at a time, and closes at its deadline: that of the request, or of being idle.

    The `on_` methods are the parser's callbacks.
    """

    _transport: asyncio.Transport

    def __init__(
        self, tls: ssl.SSLContext, buffer: memoryview, lost: Callable[["Connection"], object]
    ) -> None:
        """The connections of one event loop may share a `buffer`, which spares each read an allocation."""
        self.tls = tls
        self.reusable = True
        self.deadline = inf
        self.used_at = -inf
        """For its Pool to set."""
        self._buffer = buffer
        self._lost = lost
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_due = inf
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._chunks: list[bytes] = []
        self._arrived: asyncio.Event | None = None
        """While a reply is streamed: set when there is more of it."""
        self._unread = 0
        self._head = b""
        """What has arrived of the reply, up to the piece in which its body begins."""

    async def exchange(self, request: bytes, timeout: float) -> Reply:
        """Raises OSError if no whole reply comes in time."""
        try:
            return await self._write(request, timeout)
        except BaseException:
            self.close()  # A late reply would be taken for the next request's.
            raise
        finally:
            self._reply = None

    async def stream(self, request: bytes, silence: float) -> AsyncGenerator[Reply, None]:
        """The same, but a success comes in pieces."""
        end = self._write(request, silence)
        arrived = self._arrived = asyncio.Event()
        end.add_done_callback(lambda _: arrived.set())
        try:
            while True:
                await arrived.wait()
                arrived.clear()
                self._resume_reading()
                if piece := self._take_piece():
                    yield piece
                if end.done() and not any(self._chunks):
                    break
                self.expire_in(silence)
            yield end.result()
        finally:
            self._reply = self._arrived = None
            self._resume_reading()
            if end.cancel() or end.exception():
                self.close()

    def _write(self, request: bytes, timeout: float) -> asyncio.Future[Reply]:
        if not self.reusable or self._transport.is_closing():
            raise ConnectionResetError("the connection was closed")
        self._reply = self._loop.create_future()
        self.expire_in(timeout)
        self._transport.write(request)
        return self._reply

    def _take_piece(self) -> Reply | None:
        """What has arrived of a success that is not complete."""
        head, ended, _ = self._head.partition(b"\r\n\r\n")
        if not (ended and head.startswith(b"200", len("HTTP/1.1 "))):
            return None
        body, date = b"".join(self._chunks), _DATE.search(head)
        self._head, self._chunks = head + ended, [b""]  # Not empty, since the body has begun.
        return Reply(200, body, date and date[1], None)

    def _resume_reading(self) -> None:
        if self._unread >= _READ_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        self._unread = 0

    def expire_in(self, seconds: float) -> None:
        """Deadlines mostly move later, so the alarm is left to ring early, and is not set for each."""
        self.deadline = time.monotonic() + seconds
        if self.deadline < self._alarm_due:
            self._set_alarm()

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_due = self.deadline
        self._alarm = self._loop.call_later(self.deadline - time.monotonic(), self._ring)

    def _ring(self) -> None:
        if time.monotonic() < self.deadline:
            self._set_alarm()
        else:
            self._fail(TimeoutError)
            self.close()

    def _fail(self, error: OSError | type[OSError]) -> None:
        self.reusable = False
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ends_with_the_connection(cleanly=exc is None):
            self.on_message_complete()
        self._fail(ConnectionResetError("the connection was closed"))
        if self._alarm:
            self._alarm.cancel()
        del self._parser  # It refers back to this, which would keep the TLS state until a collection.
        self._lost(self)

    def _ends_with_the_connection(self, cleanly: bool) -> bool:
        """Whether a reply has begun that gives no length. Of a refusal, the status is enough."""
        head, ended, _ = self._head.partition(b"\r\n\r\n")
        status = self._parser.get_status_code()
        return bool(ended) and not _LENGTH.search(head) and status >= (200 if cleanly else 400)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = self._buffer[:nbytes]
        if not self._chunks:
            self._head += data
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(ConnectionError("the reply is not HTTP"))
        if self._arrived:
            self._arrived.set()
            self._unread += nbytes
            if self._unread - nbytes < _READ_BYTES <= self._unread:
                self._transport.pause_reading()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            self._head = self._head.partition(b"\r\n\r\n")[2]
            return
        # Few headers matter, so the parser is not asked to call back for each.
        date = _DATE.search(self._head)
        retry_after = _RETRY_AFTER.search(self._head) if status >= 400 else None
        reply = Reply(status, b"".join(self._chunks), date and date[1], retry_after and retry_after[1])
        self._chunks.clear()
        self._head = b""
        if self._reply is None or self._reply.done():
            self.reusable = False
        else:
            self.reusable = self._parser.should_keep_alive()
            self._reply.set_result(reply)


class Pool:
    """A Transport that opens as many connections as there are requests in flight; callers bound those.

    The one used last is the cheapest to use again. But one that has rested for a while goes first, so that a
    trickle of requests keeps them open for the next burst. To open them anew would cost handshakes, and their
    TLS buffers, of 256 KiB each, would fragment the heap. Beyond a number they are spare: used last, and
    closed soon after the burst that needed them.
    """

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._idle: deque[Connection] = deque()
        self._spare: deque[Connection] = deque()
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._prefix = credentials.url.raw_path.rstrip("/")
        self._rendered_from: object = None
        self._common_headers = ""

    async def send(self, request: Request, last_check: Callable[[Request], None]) -> Reply:
        connection = self._take_idle() or await self._connect()
        try:
            last_check(request)
            return await connection.exchange(self._render(request), request.timeout)
        finally:
            self._put_back(connection)

    async def stream(self, request: Request) -> AsyncGenerator[Reply, None]:
        connection = self._take_idle() or await self._connect()
        try:
            async with aclosing(connection.stream(self._render(request), request.timeout)) as pieces:
                async for piece in pieces:
                    yield piece
        finally:
            self._put_back(connection)

    async def close(self) -> None:
        self.close_idle()

    def close_idle(self) -> None:
        while unused := self._idle or self._spare:
            unused.pop().close()

    def _render(self, request: Request) -> bytes:
        credentials = self._credentials
        if credentials.headers is not self._rendered_from:
            self._rendered_from = credentials.headers
            host = credentials.url.host_port_subcomponent
            headers = (("Host", host), ("User-Agent", USER_AGENT), *credentials.headers)
            self._common_headers = "".join(f"{name}: {value}\r\n" for name, value in headers)
        return (
            f"{request.method} {self._prefix}{request.target} HTTP/1.1\r\n{self._common_headers}"
            f"Accept: {request.accept}\r\nContent-Type: {request.content_type}\r\n"
            f"Content-Length: {len(request.body)}\r\n\r\n"
        ).encode() + request.body

    def _take_idle(self) -> Connection | None:
        now, tls = time.monotonic(), self._credentials.tls
        while unused := self._idle or self._spare:
            has_rested = unused is self._idle and now >= unused[0].used_at + _REST_SECONDS
            connection = unused.popleft() if has_rested else unused.pop()
            if connection.reusable and connection.deadline > now and connection.tls is tls:
                return connection
            connection.close()
        return None

    async def _connect(self) -> Connection:
        url, tls = self._credentials.url, self._credentials.tls
        host, secure = url.raw_host or "", url.scheme == "https"
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(tls, self._buffer, self._forget),
                host,
                url.port or 443,
                ssl=tls if secure else None,
                server_hostname=(self._credentials.server_name or host) if secure else None,
            )
        return connection

    def _put_back(self, connection: Connection) -> None:
        connection.used_at = time.monotonic()
        if not connection.reusable:
            connection.close()
        elif len(self._idle) < _MAX_IDLE:
            connection.expire_in(_IDLE_SECONDS)
            self._idle.append(connection)
        else:
            connection.expire_in(_SPARE_SECONDS)
            self._spare.append(connection)

    def _forget(self, connection: Connection) -> None:
        for unused in (self._idle, self._spare):
            if connection in unused:
                unused.remove(connection)
