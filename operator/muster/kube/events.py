"""Records events.k8s.io/v1 Events, folding repeats into a series as client-go does."""

import asyncio
import codecs
import socket
from collections import OrderedDict
from functools import partial
from typing import Literal

import msgspec

from muster.kube.client import PATCH_CONTENT_TYPES, Client, Object
from muster.kube.errors import ApiError, KubeError, is_transient
from muster.kube.resources import EVENTS
from muster.kube.timestamps import micro_time
from muster.kube.writer import Precedence, Writer

NOTE_BYTES = 1024

_REMEMBERED = 1024
_SERIES_GAP_SECONDS = 360.0
"""A repeat after this long starts a new Event."""
_UPDATE_SECONDS = 60.0
"""From the third occurrence on, a series is written at most this often."""
_RETRY_DELAYS = (1.0, 5.0, 15.0, 60.0)
_LONG_BACKLOG = 1000
"""Behind this many, an Event replaces the one that waits with the same object and reason."""


class ObjectRef(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    api_version: str
    kind: str
    namespace: str | None
    name: str
    uid: str


class _Occurrence(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """What makes two Events the same. Unlike in client-go the note counts, so a new message is shown."""

    regarding: ObjectRef
    type: str
    reason: str
    action: str
    note: str
    controller: str
    related: ObjectRef | None


class _Series(msgspec.Struct, eq=False, gc=False):
    what: _Occurrence
    serial: int
    first_seen: float
    last_seen: float
    count: int = 1
    stored: bool = False
    deferred: bool = False
    failures: int = 0


class Recorder:
    def __init__(self, client: Client, writer: Writer) -> None:
        self._client = client
        self._writer = writer
        self._host = socket.gethostname()
        self._recent: OrderedDict[_Occurrence, _Series] = OrderedDict()
        self._serial = 0

    def record(
        self,
        regarding: ObjectRef,
        type: Literal["Normal", "Warning"],
        reason: str,
        action: str,
        note: str,
        controller: str,
        related: ObjectRef | None = None,
    ) -> None:
        """Returns at once; the Event is built when its turn comes."""
        what = _Occurrence(regarding, type, reason, action, truncate(note), controller, related)
        now = self._client.clock.now()
        series = self._recent.pop(what, None)
        if series is None or now - series.last_seen > _SERIES_GAP_SECONDS:
            self._serial = max(self._serial + 1, int(now * 1e9))
            series = _Series(what, self._serial, now, now)
        else:
            series.count += 1
            series.last_seen = now
        self._recent[what] = series
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        if series.count <= 2:
            self._submit(series)
        else:
            self._defer(series, _UPDATE_SECONDS)

    def _submit(self, series: _Series) -> None:
        series.deferred = False
        regarding = series.what.regarding
        is_behind = self._writer.backlog(Precedence.EVENT) >= _LONG_BACKLOG
        key = (regarding.uid, series.what.reason) if is_behind else series
        self._writer.submit(Precedence.EVENT, partial(self._write, series), key, line=regarding.namespace)

    def _defer(self, series: _Series, delay: float) -> None:
        if not series.deferred:
            series.deferred = True
            asyncio.get_running_loop().call_later(delay, self._submit, series)

    async def _write(self, series: _Series) -> None:
        try:
            await self._store(series)
        except KubeError as error:
            if is_transient(error) and series.failures < len(_RETRY_DELAYS):
                self._defer(series, _RETRY_DELAYS[series.failures])
                series.failures += 1
            elif not _namespace_is_going(error):
                raise

    async def _store(self, series: _Series) -> None:
        event = self._render(series)
        namespace, name = event["metadata"]["namespace"], event["metadata"]["name"]
        if series.stored and series.count > 1:
            try:
                path, patch = EVENTS.path(namespace, name), {"series": event["series"]}
                await self._client.request("PATCH", path, patch, content_type=PATCH_CONTENT_TYPES["merge"])
                return
            except ApiError as error:
                if error.status != 404:  # Events expire.
                    raise
        try:
            await self._client.request("POST", EVENTS.path(namespace), event)
        except ApiError as error:
            if error.status != 409:  # An earlier try arrived, and only its reply was lost.
                raise
        series.stored = True

    def _render(self, series: _Series) -> Object:
        what = series.what
        # An object's name or a scheduler's may be longer than these fields allow.
        name = f"{what.regarding.name[:236].rstrip('.-')}.{series.serial:x}"
        controller = what.controller[:63].rstrip(".-")
        event = {
            "metadata": {"name": name, "namespace": what.regarding.namespace or "default"},
            "eventTime": micro_time(series.first_seen),
            "reportingController": controller,
            "reportingInstance": f"{controller}-{self._host}"[:128],
            "type": what.type,
            "reason": what.reason,
            "action": what.action,
            "note": what.note,
            "regarding": what.regarding,
            "related": what.related,
        }
        if series.count > 1:
            event["series"] = {"count": series.count, "lastObservedTime": micro_time(series.last_seen)}
        return event


def truncate(note: str) -> str:
    """The limit is in bytes, and a character is never cut in two."""
    if note.isascii() and len(note) <= NOTE_BYTES:
        return note
    encoded = note.encode(errors="replace")
    if len(encoded) <= NOTE_BYTES:
        return encoded.decode()
    # An incremental decoder keeps back a character that is not whole.
    return codecs.getincrementaldecoder("utf-8")().decode(encoded[: NOTE_BYTES - 4]) + " ..."


def _namespace_is_going(error: KubeError) -> bool:
    return isinstance(error, ApiError) and (error.status == 404 or "being terminated" in error.message)
