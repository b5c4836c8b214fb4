"""The client against a server on loopback that answers as no API server does, but a load balancer may."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager, nullcontext, suppress

import pytest
import uvloop

from muster.kube.certificates import self_signed
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import ApiError, Unreachable
from muster.service.http.certificates import serving_context

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"


class Server:
    """Sends `answer(request)`, and then whatever `go_on` writes, and closes the connection."""

    def __init__(self, folder, inline=False):
        self.answer = lambda request: OK
        self.go_on = None
        self.url = ""
        self._folder, self._inline = folder, inline

    def rotate(self, tell_client=True):
        certificate, key = self_signed()
        (self._folder / "pair").write_bytes(certificate + key)
        if tell_client:
            (self._folder / "ca").write_bytes(certificate)
            inline = {"certificate-authority-data": base64.b64encode(certificate).decode()}
            cluster = {"server": self.url} | (inline if self._inline else {"certificate-authority": "ca"})
            config = {
                "current-context": "c",
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
                "clusters": [{"name": "c", "cluster": cluster}],
            }
            (self._folder / "config").write_text(json.dumps(config))

    @asynccontextmanager
    async def client(self):
        self.rotate()
        tls = serving_context(self._folder / "pair", self._folder / "pair")
        async with await asyncio.start_server(self._serve, "127.0.0.1", ssl=tls) as server:
            self.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            self.rotate()
            async with Client(load_credentials(self._folder / "config")) as client:
                yield client

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, OSError):
            writer.write(self.answer(await reader.readuntil(b"\r\n\r\n")))
            if self.go_on:
                await self.go_on(reader, writer)
        writer.close()


def outcome_of(reply, folder):
    async def ask():
        server = Server(folder)
        server.answer = lambda request: reply
        async with server.client() as client:
            return await client.request("POST", "/binding")

    return uvloop.run(ask())


@pytest.mark.parametrize("start", [b"HTTP/1.0", b"HTTP/1.1", b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1"])
def test_a_reply_may_end_with_its_connection(tmp_path, start):
    assert outcome_of(start + b" 200 OK\r\nServer: x\r\n\r\nall of it", tmp_path) == b"all of it"
    with pytest.raises(ApiError, match="not from here") as raised:
        outcome_of(start + b" 403 Forbidden\r\n\r\nnot from here", tmp_path)
    assert raised.value.status == 403


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nServer: x",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
        b"HTTP/1.1 200 OK\r\nnot a header\r\n\r\n",
    ],
)
def test_a_reply_that_is_cut_short_or_garbled_is_none(tmp_path, reply):
    with pytest.raises(Unreachable):
        outcome_of(reply, tmp_path)


@pytest.mark.parametrize("inline", [False, True], ids=["file", "inline"])
def test_a_request_follows_a_rotated_authority_and_trusts_no_other(tmp_path, inline):
    async def scenario():
        server = Server(tmp_path, inline)
        async with server.client() as client:
            assert await client.request("GET", "/") == b"ok"
            server.rotate()
            assert await client.request("GET", "/") == b"ok"
            server.rotate(tell_client=False)
            with pytest.raises(Unreachable, match="certificate verify failed"):
                await client.request("GET", "/")

    uvloop.run(scenario())


def test_a_watch_follows_a_rotated_authority_at_its_next_try(tmp_path):
    async def scenario():
        server = Server(tmp_path)
        async with server.client() as client:
            server.rotate()
            with pytest.raises(Unreachable):
                await anext(client.stream("/", {}, silence=30))
            assert [chunk async for chunk in client.stream("/", {}, silence=30)] == [b"ok"]

    uvloop.run(scenario())


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.mark.parametrize(
    ("reply", "body", "failure"),
    [
        (CHUNKED + chunk(b"a") + chunk(b"b") + LAST_CHUNK, b"ab", None),
        (CHUNKED + LAST_CHUNK, b"", None),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\nall of it", b"all of it", None),
        (CHUNKED + chunk(b"half"), b"half", Unreachable),
        (CHUNKED + chunk(b"half") + b"not a size", b"half", Unreachable),
        (b"HTTP/1.1 200 OK\r\nServer: x", b"", Unreachable),
        (b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno", b"", ApiError),
    ],
)
def test_a_watch_gives_all_that_came_before_it_ended(tmp_path, reply, body, failure):
    async def scenario():
        server, pieces = Server(tmp_path), []
        server.answer = lambda request: reply
        async with server.client() as client:
            with pytest.raises(failure) if failure else nullcontext():
                async for piece in client.stream("/", {}, silence=30):
                    pieces.append(piece)
        return b"".join(pieces)

    assert uvloop.run(scenario()) == body


def test_a_watch_gives_each_piece_as_it_comes_and_fails_on_silence(tmp_path):
    async def scenario():
        server, has_heard = Server(tmp_path), asyncio.Event()

        async def go_on(reader, writer):
            await has_heard.wait()
            writer.write(chunk(b"second"))
            await reader.read()

        server.answer, server.go_on = lambda request: CHUNKED + chunk(b"first"), go_on
        async with server.client() as client:
            pieces = client.stream("/", {}, silence=2)
            assert await anext(pieces) == b"first"
            has_heard.set()
            assert await anext(pieces) == b"second"
            with pytest.raises(Unreachable, match="no answer in time"):
                await anext(pieces)

    uvloop.run(scenario())


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run])
def test_a_slow_reader_holds_the_server_back_and_its_connection_serves_again(tmp_path, run):
    body = bytes(range(256)) * 40_000

    async def go_on(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK)

    async def scenario():
        server, pieces = Server(tmp_path), []
        server.answer, server.go_on = lambda request: CHUNKED + chunk(body) + LAST_CHUNK, go_on
        async with server.client() as client:
            async for piece in client.stream("/", {}, silence=30):
                pieces.append(piece)
                for _ in range(100):
                    await asyncio.sleep(0)
            assert await client.request("GET", "/") == b"ok"
        return pieces

    pieces = run(scenario())
    assert b"".join(pieces) == body
    assert max(map(len, pieces)) <= 1 << 20


def test_a_429_holds_off_only_its_own_namespace(tmp_path):
    asked = []

    def answer(request):
        asked.append(request.split(b"/")[4])
        refusal = b"HTTP/1.1 429 Busy\r\nConnection: close\r\nRetry-After: 60\r\nContent-Length: 0\r\n\r\n"
        return refusal if asked[-1] == b"busy" else OK

    async def scenario():
        server = Server(tmp_path)
        server.answer = answer
        async with server.client() as client, asyncio.timeout(30):
            held = [asyncio.create_task(client.request("POST", "/api/v1/namespaces/busy/pods"))]
            while not client._throttled_until:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            held.append(asyncio.create_task(client.request("POST", "/api/v1/namespaces/busy/events")))
            await client.request("POST", "/api/v1/namespaces/calm/pods")
            assert asked == [b"busy", b"calm"]

    uvloop.run(scenario())
