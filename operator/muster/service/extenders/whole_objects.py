"""Pods and Nodes with all their fields, as extenders expect them. The core keeps only what it reads."""

import asyncio
import contextlib

import msgspec
from msgspec import Raw

from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.errors import ApiError
from muster.kube.reflector import Reflector
from muster.kube.resources import NODES, PODS
from muster.objects.pod import Pod

_READS_IN_FLIGHT = 16
_SYNC_SECONDS = 30


class _Metadata(msgspec.Struct):
    name: str
    uid: str


class _Identified(msgspec.Struct):
    metadata: _Metadata


_identify = msgspec.json.Decoder(_Identified).decode


class WholeObjects:
    """Leaves out what has been deleted, and raises KubeError. Nodes are watched from the first need on."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_READS_IN_FLIGHT)
        self._nodes = _NodeSink()
        self._reflector = Reflector(client, NODES, Raw, self._nodes)
        self._watching: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    async def pod(self, pod: Pod) -> Raw | None:
        raw = await self._get(PODS.path(pod.namespace, pod.name))
        return raw if raw is not None and _identify(raw).metadata.uid == pod.uid else None

    async def nodes(self, names: list[str]) -> list[Raw]:
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch(), name="watch whole nodes")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._reflector.synced.wait(), _SYNC_SECONDS)
        nodes = []
        for name in names:
            # This watch may be a moment behind the core's.
            known = self._nodes.by_name.get(name)
            if (raw := known[1] if known else await self._get(NODES.path(name=name))) is not None:
                nodes.append(raw)
        return nodes

    async def _watch(self) -> None:
        with contextlib.suppress(UserError):  # The reads that stand in for the watch report the cause.
            await self._reflector.run()

    async def _get(self, path: str) -> Raw | None:
        try:
            async with self._turns:
                return Raw(await self._client.request("GET", path))
        except ApiError as error:
            if error.status != 404:
                raise
            return None


class _NodeSink:
    def __init__(self) -> None:
        self.by_name: dict[str, tuple[str, Raw]] = {}
        """The UID and the JSON of each node."""

    def updated(self, raw: Raw) -> None:
        metadata = _identify(raw).metadata
        self.by_name[metadata.name] = (metadata.uid, raw.copy())  # Or it would keep its whole page alive.

    def deleted(self, raw: Raw) -> None:
        self.by_name.pop(_identify(raw).metadata.name, None)

    def listed(self, uids: set[str]) -> None:
        self.by_name = {name: entry for name, entry in self.by_name.items() if entry[0] in uids}

    async def drained(self) -> None:
        pass
