"""aiohttp sessions that follow the credentials as they rotate: for proxies and kopf."""

from collections.abc import AsyncGenerator, Callable
from typing import Any

import aiohttp
from yarl import URL

from muster.kube.credentials import Credentials
from muster.kube.transport import CONNECT_TIMEOUT, USER_AGENT, Reply, Request


def open_session(
    credentials: Credentials, *middlewares: aiohttp.ClientMiddlewareType
) -> aiohttp.ClientSession:
    """A new session, which the caller closes. kopf closes its own on a 401, so never share that one.

    For `on.login`: `kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(...))`.
    """

    class TlsRequest(aiohttp.ClientRequest):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            # Connections are pooled by TLS context, so a new certificate gets new connections.
            kwargs.update(ssl=credentials.tls, server_hostname=credentials.server_name)
            super().__init__(*args, **kwargs)

    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        credentials.keep_fresh()
        presented = credentials.headers
        request.headers.extend(presented)
        try:
            response = await send(request)
        except aiohttp.ClientConnectorCertificateError:
            if credentials.headers is presented:
                await credentials.reload()  # The authority may have been rotated.
            raise
        finally:
            # aiohttp's errors show these headers in their repr, and kopf logs that.
            request.headers.popall("Authorization", None)
        if response.status == 401 and credentials.headers is presented:
            await credentials.reload()
        return response

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"User-Agent": USER_AGENT},
        proxy=credentials.proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        request_class=TlsRequest,
        middlewares=(*middlewares, authenticate),
    )


class SessionTransport:
    """A Transport through aiohttp, which knows how to use a proxy."""

    def __init__(self, credentials: Credentials) -> None:
        self._server = credentials.server
        self._session = open_session(credentials)

    async def send(self, request: Request, last_check: Callable[[Request], None]) -> Reply:
        last_check(request)
        async with self._session.request(
            request.method,
            URL(self._server + request.target, encoded=True),
            data=request.body or None,
            headers={"Content-Type": request.content_type, "Accept": request.accept},
            timeout=aiohttp.ClientTimeout(total=request.timeout, connect=CONNECT_TIMEOUT),
            allow_redirects=False,
        ) as response:
            return _reply_of(response, await response.read())

    async def stream(self, request: Request) -> AsyncGenerator[Reply, None]:
        url = URL(self._server + request.target, encoded=True)
        timeout = aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, sock_read=request.timeout)
        async with self._session.get(url, timeout=timeout, allow_redirects=False) as response:
            yield _reply_of(response, b"" if response.status == 200 else await response.read())
            async for chunk in response.content.iter_any():
                yield Reply(response.status, chunk, None, None)

    def close_idle(self) -> None:
        """aiohttp expires them itself."""

    async def close(self) -> None:
        await self._session.close()


def _reply_of(response: aiohttp.ClientResponse, body: bytes) -> Reply:
    headers = {name.lower(): value for name, value in response.raw_headers}
    return Reply(response.status, body, headers.get(b"date"), headers.get(b"retry-after"))
