"""The API as plugins may use it, and writes whose outcome must be known for certain."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec

from muster.framework.handle import RequestFailed
from muster.kube.client import Client
from muster.kube.discovery import discover
from muster.kube.errors import ApiError, KubeError, Unreachable, is_transient
from muster.kube.resources import PODS, Resource, TypeMeta
from muster.objects import wire
from muster.objects.pod import Pod
from muster.service.core import Core
from muster.service.turns import Turns

T = TypeVar("T")

_RETRY_DELAYS = (0.05, 0.25, 1.0)
_UNREACHABLE_DELAY = 0.5
_DRY_RUN = {"dryRun": "All"}

_decode_pod = msgspec.json.Decoder(wire.Pod).decode


async def persistently(request: Callable[[], Awaitable[T]]) -> T:
    """For requests that are safe to repeat. A server that errs gets a few tries; one that is away, all."""
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            return await request()
        except Unreachable:
            await asyncio.sleep(next(delays, _UNREACHABLE_DELAY))
        except ApiError as error:
            if not is_transient(error) or (delay := next(delays, None)) is None:
                raise
            await asyncio.sleep(delay)


async def reread(client: Client, pod: Pod) -> wire.Pod | None:
    """The pod as it is now, or None if it is gone or another has its name."""
    try:
        current = _decode_pod(
            await persistently(lambda: client.request("GET", PODS.path(pod.namespace, pod.name)))
        )
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return current if current.metadata.uid == pod.uid else None


async def post_binding(
    client: Client, pod: Pod, node_name: str, dry_run: bool = False, annotations: dict[str, str] | None = None
) -> None:
    """Raises KubeError only if the pod is not bound to this node. The pod gains the `annotations`."""
    path = PODS.path(pod.namespace, pod.name, "binding")
    body: wire.Json = {
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid},
        "target": {"kind": "Node", "name": node_name},
    }
    if annotations:
        body["metadata"]["annotations"] = annotations
    try:
        await persistently(lambda: client.request("POST", path, body, _DRY_RUN if dry_run else None))
    except ApiError as error:
        if error.status != 409 and not is_transient(error):
            raise
        # An earlier try may have succeeded with only its reply lost.
        current = await reread(client, pod)
        if current is None or current.spec.node_name != node_name:
            raise


class PluginApi:
    def __init__(
        self,
        core: Core,
        client: Client,
        abandoned: Callable[[], str | None] = lambda: None,
        turns: Turns | None = None,
        annotations: dict[str, str] | None = None,
    ) -> None:
        """`abandoned` says why waiting has become pointless. `turns` bounds each namespace's requests.

        `annotations` go on the Binding.
        """
        self._annotations = annotations
        self._turns = turns
        self._core = core
        self._client = client
        self._abandoned = abandoned

    async def bind(self, pod: Pod, node_name: str) -> None:
        try:
            await post_binding(self._client, pod, node_name, annotations=self._annotations)
        except KubeError as error:
            raise _failed(error) from None

    async def get(self, api_version: str, kind: str, namespace: str, name: str) -> wire.Json:
        resource = await self._resource_of({"apiVersion": api_version, "kind": kind})
        return await self._send(namespace, partial(self._client.get, resource, name, namespace or None))

    async def replace(self, manifest: wire.Json, subresource: str | None = None) -> wire.Json:
        """If only a reply is lost, the repeat fails with 409, on which callers reread in any case."""
        resource = await self._resource_of(manifest)
        request = partial(self._client.replace, resource, manifest, subresource=subresource)
        return await self._send(_namespace_of(manifest), request)

    async def create(self, manifest: wire.Json) -> wire.Json:
        request = partial(self._client.create, await self._resource_of(manifest), manifest)
        return await self._send(_namespace_of(manifest), request)

    async def patch(self, change: wire.Json, subresource: str | None = None) -> wire.Json:
        resource, about = await self._resource_of(change), change["metadata"]
        return await self._send(
            _namespace_of(change),
            partial(
                self._client.patch,
                resource,
                about["name"],
                change,
                about.get("namespace"),
                subresource=subresource,
            ),
        )

    async def delete(self, manifest: wire.Json) -> None:
        resource, about = await self._resource_of(manifest), manifest["metadata"]
        await self._send(
            _namespace_of(manifest),
            partial(
                self._client.delete, resource, about["name"], about.get("namespace"), uid=about.get("uid")
            ),
        )

    async def _resource_of(self, manifest: wire.Json) -> Resource:
        kind = TypeMeta(manifest["apiVersion"], manifest["kind"])
        return await _requested(partial(discover, self._client, kind))

    async def _send(self, namespace: str, request: Callable[[], Awaitable[T]]) -> T:
        async with self._turns.of(namespace) if self._turns else contextlib.nullcontext():
            return await _requested(request)

    async def until(self, condition: Callable[[], bool], timeout: float) -> None:
        async with asyncio.timeout(timeout):
            while not condition():
                if reason := self._abandoned():
                    raise RequestFailed(0, reason)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0.5):
                        await self._core.next_store_change()


async def _requested(request: Callable[[], Awaitable[T]]) -> T:
    try:
        return await persistently(request)
    except KubeError as error:
        raise _failed(error) from None


def _namespace_of(manifest: wire.Json) -> str:
    return str(manifest.get("metadata", {}).get("namespace") or "")


def _failed(error: KubeError) -> RequestFailed:
    return RequestFailed(error.status if isinstance(error, ApiError) else 0, str(error))
