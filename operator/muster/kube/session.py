"""aiohttp sessions that follow the credentials as they rotate: for watches, proxies and kopf."""

from typing import Any

import aiohttp

from muster.kube.credentials import Credentials

USER_AGENT = "muster"
CONNECT_TIMEOUT = 5.0


def open_session(credentials: Credentials) -> aiohttp.ClientSession:
    """A new session, which the caller closes. kopf closes its own on a 401, so never share that one.

    For `on.login`: `kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(...))`.
    """

    class Request(aiohttp.ClientRequest):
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
        response = await send(request)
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
        request_class=Request,
        middlewares=(authenticate,),
    )
