"""The store of one kind that kopf watches, which tells the scheduler of each change once and in order.

It is client-go's informer, with kopf as the watch. kopf never says when its first list is done, misses what
is deleted while it relists, and may deliver an old object's last event after its successor's first. So the
informer lists too: at start, and whenever kopf has to list again. While the watch holds, nothing is listed.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.errors import ApiError, KubeError, Unreachable, explain, is_transient
from muster.kube.reflector import Absence, decode_envelope
from muster.kube.resources import Resource
from muster.objects.wire import Json

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_POLL_SECONDS = 5.0
_MAX_TOMBSTONES = 10_000


class _List(msgspec.Struct):
    metadata: Json
    items: list[Json] | None = None


_decode_list = msgspec.json.Decoder(_List).decode


class Informer:
    """`synced` is set after the first list, and `served` for as long as the kind can be listed.

    An `optional` kind counts as empty while its CRD is absent or RBAC has yet to allow it. Any other does so
    only if its CRD is deleted after the start.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        update: Callable[[Json], None],
        delete: Callable[[Json], None],
        *,
        optional: bool = False,
    ) -> None:
        self.resource = resource
        self.absence = Absence()
        self.synced = asyncio.Event()
        self.served = asyncio.Event()
        self._client = client
        self._update, self._delete = update, delete
        self._optional = optional
        self._objects: dict[tuple[str, str], Json] = {}
        self.listed_version = 0
        """The last list has told of everything up to this resource version."""
        self._tombstones: set[str] = set()
        """The UIDs deleted since that list began, which a list or an event under way may yet show."""
        self._due = asyncio.Event()
        self._listing = asyncio.Lock()

    def receive(self, event: Mapping[str, Any]) -> None:
        """Take in one of kopf's events."""
        manifest = dict(event["object"])
        if _version(manifest) <= self.listed_version:
            return
        if event["type"] != "DELETED":
            self._observe(manifest)
            return
        self._forget(manifest)
        if len(self._tombstones) > _MAX_TOMBSTONES:
            self.relist_soon()

    def relist_soon(self) -> None:
        """Call when the watch may have had a gap."""
        self._due.set()

    async def catch_up(self) -> None:
        """Take in the changes made before this call, or if that fails now, as soon as it can be done."""
        try:
            await self._relist()
        except KubeError:
            self.relist_soon()

    async def run(self) -> None:
        """Runs until cancelled. Raises UserError if the first list can never succeed."""
        while True:
            self._due.clear()
            try:
                await self._relist()
            except KubeError as error:
                if not (self.synced.is_set() or is_transient(error)):
                    raise UserError(explain(error, self.resource)) from None
                log.debug("Listing %s failed: %s", self.resource, explain(error, self.resource))
                self.relist_soon()
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self.served.is_set() else _POLL_SECONDS):
                    await self._due.wait()

    def _observe(self, manifest: Json) -> None:
        known = self._objects.get(_key(manifest))
        if _uid(manifest) in self._tombstones or (known and _version(known) >= _version(manifest)):
            return
        if known and _uid(known) != _uid(manifest):
            self._forget(known)
        manifest["metadata"].pop("managedFields", None)
        self._objects[_key(manifest)] = manifest
        self._update(manifest)

    def _forget(self, manifest: Json) -> None:
        self._tombstones.add(_uid(manifest))
        known = self._objects.get(_key(manifest))
        if known and _uid(known) == _uid(manifest):
            self._delete(self._objects.pop(_key(manifest)))

    async def _relist(self) -> None:
        async with self._listing:
            before, long_deleted = list(self._objects.values()), set(self._tombstones)
            listed, version = await self._list()
            self._tombstones -= long_deleted  # A list that began after a deletion is the authority on it.
            self.listed_version = version
            uids = set(map(_uid, listed))
            for manifest in before:
                if _uid(manifest) not in uids:
                    self._forget(manifest)
            for count, manifest in enumerate(listed, start=1):
                self._observe(manifest)
                if not count % 256:
                    await asyncio.sleep(0)
            self.synced.set()

    async def _list(self) -> tuple[list[Json], int]:
        try:
            reply = await self._client.request("GET", self.resource.path(), timeout=65)
            found = await decode_envelope(_decode_list, reply)
        except msgspec.DecodeError:
            raise Unreachable("the reply is not what an API server sends") from None
        except ApiError as error:
            is_first, was_served = not self.synced.is_set(), self.served.is_set()
            # A starting API server forbids everything for a moment, so a 403 never empties what was served.
            is_absent = error.status == 404 or (error.status == 403 and not was_served)
            if not is_absent or (is_first and not self._optional):
                raise
            if self._optional and (is_first or was_served):
                self.absence.note(self.resource, error)
            elif was_served:
                log.warning("%s", explain(error, self.resource))
            else:
                self.absence.revise(error)
            self.served.clear()
            return [], self.listed_version
        self.absence.revise(None)
        self.served.set()
        return found.items or [], int(found.metadata["resourceVersion"])


def _key(manifest: Json) -> tuple[str, str]:
    return (manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


def _uid(manifest: Json) -> str:
    return str(manifest["metadata"]["uid"])


def _version(manifest: Json) -> int:
    return int(manifest["metadata"]["resourceVersion"])
