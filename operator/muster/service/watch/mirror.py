"""Makes the events that kopf delivers for one CRD complete and orderly.

kopf never says when its first list is done, misses deletions while it relists, and may deliver an old
object's last event after its successor's first. So the kind is also listed here, at start and then
now and again, and both sources pass through the same check of resource versions.
"""

import asyncio
import logging
from collections.abc import Callable

from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.errors import ApiError, KubeError, explain, is_transient
from muster.kube.resources import Resource
from muster.objects.wire import Json

log = logging.getLogger(__name__)

_RELIST_SECONDS = 10.0


class Mirror:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        update: Callable[[Json], None],
        delete: Callable[[Json], None],
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self.served = False
        self._client = client
        self._update, self._delete = update, delete
        self._objects: dict[tuple[str, str], Json] = {}
        self._deleted: set[str] = set()
        """The UIDs deleted lately, which a list or an event that is under way may yet show."""
        self._due = asyncio.Event()

    def observe(self, manifest: Json) -> None:
        known = self._objects.get(_key(manifest))
        if manifest["metadata"]["uid"] in self._deleted or (known and _version(known) >= _version(manifest)):
            return
        if known and known["metadata"]["uid"] != manifest["metadata"]["uid"]:
            self.forget(known)
        manifest["metadata"].pop("managedFields", None)
        self._objects[_key(manifest)] = manifest
        self._update(manifest)

    def forget(self, manifest: Json) -> None:
        uid = manifest["metadata"]["uid"]
        self._deleted.add(uid)
        known = self._objects.get(_key(manifest))
        if known and known["metadata"]["uid"] == uid:
            self._delete(self._objects.pop(_key(manifest)))

    def relist_soon(self) -> None:
        self._due.set()

    async def run(self) -> None:
        """Raises UserError if the first list can never succeed."""
        while True:
            self._due.clear()
            try:
                await self._relist()
                self.synced.set()
            except KubeError as error:
                if not (self.synced.is_set() or is_transient(error)):
                    raise UserError(explain(error, self.resource)) from None
                log.debug("Listing %s failed: %s", self.resource, explain(error, self.resource))
            await asyncio.sleep(1)
            if self.served:
                waiting = asyncio.ensure_future(self._due.wait())
                await asyncio.wait([waiting], timeout=_RELIST_SECONDS)
                waiting.cancel()

    async def _relist(self) -> None:
        before, long_deleted = list(self._objects.values()), set(self._deleted)
        try:
            listed = await self._client.list(self.resource)
            self.served = True
        except ApiError as error:
            if error.status != 404 or not self.synced.is_set():
                raise
            if self.served:
                log.warning("%s", explain(error, self.resource))
            listed, self.served = [], False
        self._deleted -= long_deleted  # A list that began after a deletion is the authority on it.
        uids = {manifest["metadata"]["uid"] for manifest in listed}
        for manifest in before:
            if manifest["metadata"]["uid"] not in uids:
                self.forget(manifest)
        for count, manifest in enumerate(listed, start=1):
            self.observe(manifest)
            if not count % 256:
                await asyncio.sleep(0)


def _key(manifest: Json) -> tuple[str, str]:
    return (manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


def _version(manifest: Json) -> int:
    return int(manifest["metadata"]["resourceVersion"])
