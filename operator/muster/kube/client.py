"""Requests to the API server. Every write passes the leader's fence here, just before it is sent."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, Literal, Self
from urllib.parse import urlencode

import aiohttp
import msgspec

from muster.kube.clock import ServerClock
from muster.kube.connections import Pool
from muster.kube.credentials import Credentials
from muster.kube.errors import ApiError, Fenced, Unreachable
from muster.kube.framing import prune
from muster.kube.resources import Resource
from muster.kube.session import SessionTransport
from muster.kube.transport import Reply, Request, Transport

Object = dict[str, Any]
Params = Mapping[str, str | int]
PatchType = Literal["merge", "strategic", "json"]

JSON = "application/json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
"""An `accept` for writes to objects that may be large."""
PATCH_CONTENT_TYPES: Mapping[PatchType, str] = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}
PAGE_SIZE = 500

_THROTTLED_ATTEMPTS = 10
_MAX_RETRY_AFTER = 60.0
_NAMESPACE = re.compile(r"/namespaces/([^/?]+)/")


class Client:
    """Raises ApiError, Unreachable or Fenced.

    Only what is sure to have done nothing is retried: a 401, a 429, and a certificate that was not trusted.
    """

    _transport: Transport

    def __init__(self, credentials: Credentials, *, may_write: Callable[[], bool] = lambda: True) -> None:
        self.credentials = credentials
        self.may_write = may_write
        self.clock = ServerClock()
        self._throttled_until: dict[str, float] = {}
        """By namespace."""

    async def __aenter__(self) -> Self:
        credentials = self.credentials
        self._transport = Pool(credentials) if credentials.proxy is None else SessionTransport(credentials)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._transport.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Params | None = None,
        content_type: str = JSON,
        timeout: float = 30.0,
        accept: str = JSON,
        is_final: Callable[[ApiError], bool] | None = None,
    ) -> bytes:
        """`path` must be quoted, as Resource.path does. `body` is bytes, or anything that msgspec encodes.

        `is_final` tells the 429s that are an answer from those that are throttling.
        """
        target = f"{path}?{urlencode(params)}" if params else path
        if not isinstance(body, bytes):
            body = b"" if body is None else msgspec.json.encode(body)
        request = Request(method, target, body, content_type, accept, timeout)
        attempts = 0
        while True:
            attempts += 1
            if self._throttled_until:
                await self._hold_off(_namespace_in(path))
            self.credentials.keep_fresh()
            presented = self.credentials.headers
            reply = await self._send(request)
            if reply.status < 300:
                return reply.body
            error = ApiError.from_reply(reply.status, reply.body, reply.retry_after)
            if reply.status == 429 and attempts < _THROTTLED_ATTEMPTS and not (is_final and is_final(error)):
                # The server queues a scheduler's requests by namespace, so all of this one's hold off.
                pause = min(error.retry_after or 1.0, _MAX_RETRY_AFTER)
                self._throttled_until[_namespace_in(path)] = time.monotonic() + pause
            elif reply.status != 401 or attempts > 1:
                raise error
            elif self.credentials.headers is presented:
                await self.credentials.reload()

    async def stream(self, path: str, params: Params, *, silence: float) -> AsyncGenerator[bytes, None]:
        """The body of a GET as it arrives. Unreachable is raised after `silence` seconds without a byte."""
        request = Request("GET", f"{path}?{urlencode(params)}", b"", JSON, JSON, silence)
        self.credentials.keep_fresh()
        presented, sent = self.credentials.headers, time.monotonic()
        try:
            async with aclosing(self._transport.stream(request)) as pieces:
                piece: Reply | None = (head := await anext(pieces))
                if head.status != 200:
                    if head.status == 401 and self.credentials.headers is presented:
                        await self.credentials.reload()
                    raise ApiError.from_reply(head.status, head.body, head.retry_after)
                self.clock.observe(head.date, sent)
                while piece:
                    if piece.body:
                        yield piece.body
                    piece = await anext(pieces, None)
        except (OSError, aiohttp.ClientError) as failure:
            await self._recover(failure, presented)
            raise self._unreachable(failure) from None

    async def _send(self, request: Request) -> Reply:
        credentials, retried = self.credentials, False
        while True:
            self._check_fence(request)
            tls, presented, sent = credentials.tls, credentials.headers, time.monotonic()
            try:
                reply = await self._transport.send(request, self._check_fence)
            except (OSError, aiohttp.ClientError) as failure:
                await self._recover(failure, presented)
                is_untrusted = isinstance(failure, ssl.SSLCertVerificationError)
                if is_untrusted and credentials.tls is not tls and not retried:
                    retried = True
                    continue
                raise self._unreachable(failure) from None
            if reply.status < 300:  # A refusal may come from a load balancer, with a clock of its own.
                self.clock.observe(reply.date, sent)
            return reply

    async def _recover(self, failure: Exception, presented: object) -> None:
        self._transport.close_idle()  # They lead to the same server, and would each fail a request.
        if isinstance(failure, ssl.SSLCertVerificationError) and self.credentials.headers is presented:
            await self.credentials.reload()  # The authority may have been rotated.

    async def _hold_off(self, namespace: str) -> None:
        while (pause := self._throttled_until.get(namespace, 0) - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(pause)
        self._throttled_until.pop(namespace, None)

    def _check_fence(self, request: Request) -> None:
        if request.method != "GET" and not self.may_write():
            raise Fenced("this replica does not hold the Lease")

    def _unreachable(self, failure: Exception) -> Unreachable:
        return Unreachable(f"cannot reach the API server at {self.credentials.server}: {_cause(failure)}")

    async def _json(
        self, method: str, path: str, body: object, params: Params | None, content_type: str = JSON
    ) -> Object:
        reply = await self.request(method, path, body, params, content_type)
        try:
            try:
                return msgspec.json.decode(reply, type=Object)
            except RecursionError:
                return msgspec.json.decode(await asyncio.to_thread(prune, reply), type=Object)
        except ValueError:
            raise Unreachable(f"{self.credentials.server} does not answer as an API server does") from None

    async def get(self, resource: Resource, name: str, namespace: str | None = None) -> Object:
        return await self._json("GET", resource.path(namespace, name), None, None)

    async def create(
        self, resource: Resource, obj: Object, namespace: str | None = None, *, params: Params | None = None
    ) -> Object:
        return await self._json("POST", resource.path(namespace or _namespace_of(obj)), obj, params)

    async def replace(self, resource: Resource, obj: Object, *, subresource: str | None = None) -> Object:
        """A compare-and-swap, if `obj` has a resourceVersion."""
        path = resource.path(_namespace_of(obj), obj["metadata"]["name"], subresource)
        return await self._json("PUT", path, obj, None)

    async def patch(
        self,
        resource: Resource,
        name: str,
        patch: object,
        namespace: str | None = None,
        *,
        type: PatchType = "merge",
        subresource: str | None = None,
    ) -> Object:
        path = resource.path(namespace, name, subresource)
        return await self._json("PATCH", path, patch, None, PATCH_CONTENT_TYPES[type])

    async def apply(self, resource: Resource, obj: Object, *, field_manager: str = "muster") -> Object:
        """Server-side apply, taking over fields that others own."""
        path = resource.path(_namespace_of(obj), obj["metadata"]["name"])
        params = {"fieldManager": field_manager, "force": "true"}
        return await self._json("PATCH", path, obj, params, "application/apply-patch+yaml")

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        uid: str | None = None,
        grace_seconds: int | None = None,
    ) -> Object:
        """With `uid`, another object of the same name is spared, with a 409."""
        options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}
        return await self._json("DELETE", resource.path(namespace, name), options, None)

    async def list(
        self, resource: Resource, namespace: str | None = None, *, params: Params | None = None
    ) -> list[Object]:
        """Every item, with the apiVersion and kind that the server leaves out of lists."""
        items: list[Object] = []
        type_meta = {"apiVersion": resource.api_version, "kind": resource.kind}
        query = {"limit": PAGE_SIZE, **(params or {})}
        while True:
            page = await self._json("GET", resource.path(namespace), None, query)
            items += (type_meta | item for item in page["items"] or ())
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return items


def _namespace_of(obj: Object) -> str:
    return str(obj.get("metadata", {}).get("namespace") or "default")


def _namespace_in(path: str) -> str:
    found = _NAMESPACE.search(path)
    return found[1] if found else ""


def _cause(failure: Exception) -> str:
    if isinstance(failure, aiohttp.ClientResponseError):  # Its text has the proxy's URL, password and all.
        return f"the proxy or the server answered {failure.status}"
    if isinstance(failure, TimeoutError):
        return "no answer in time"
    if isinstance(failure, OSError) and not isinstance(failure, ssl.SSLError) and (failure.errno or 0) > 0:
        return os.strerror(failure.errno or 0).lower()
    return " ".join(str(failure).split()) or type(failure).__name__
