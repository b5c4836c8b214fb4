"""List + watch for one kind, handing each object to a sink. It keeps no store of its own."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from math import inf
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from muster.errors import UserError
from muster.kube.client import PAGE_SIZE, Client, Params
from muster.kube.discovery import discover
from muster.kube.errors import ApiError, KubeError, Unreachable, explain
from muster.kube.framing import LineSplitter, prune
from muster.kube.resources import DEVICE_TAINT_RULES, KNOWN, Resource, TypeMeta

log = logging.getLogger(__name__)

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

_MIN_BACKOFF, _MAX_BACKOFF = 0.1, 2.0
_POLL_SECONDS = 5.0
_PATIENCE_SECONDS = 5.0
"""For how long an optional kind that is refused may keep the scheduler waiting."""
_QUIET_SECONDS = 0.3
_SLICE_SECONDS = 0.02
"""How long decoding may keep the event loop."""
_BATCH_SECONDS = 0.02
# etcd counts all that is left of a list for every page, so pages are as large as memory easily allows.
_PAGE_BYTES = 8 << 20
_MAX_PAGE_GROWTH = 8


class Sink(Protocol[T_contra]):
    def updated(self, obj: T_contra, /) -> None:
        """The object was added or changed, or was listed again."""

    def deleted(self, obj: T_contra, /) -> None:
        """The object is gone, or no longer matches the field selector."""

    def listed(self, uids: set[str], /) -> None:
        """A list is complete. Whatever is not in `uids` was deleted while nobody watched."""

    async def drained(self) -> None:
        """Return when there is room for another page."""


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    uid: str = ""
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class _Identified(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Page(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None = None


class _Change(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_identified = msgspec.json.Decoder(_Identified).decode
_decode_page = msgspec.json.Decoder(_Page).decode
_decode_change = msgspec.json.Decoder(_Change).decode


class Absence:
    """Why an optional kind counts as empty. It is kept back at first, so a failed start says one thing."""

    def __init__(self) -> None:
        self._kept: tuple[Resource | TypeMeta, ApiError] | None = None
        self._is_started = False

    @property
    def is_forbidden(self) -> bool:
        """Whether the reason that is kept back is a missing right."""
        return self._kept is not None and self._kept[1].status == 403

    def note(self, kind: Resource | TypeMeta, error: ApiError) -> None:
        if not self._is_started:
            self._kept = (kind, error)
        elif error.status == 403:
            log.warning("Taking %s as empty until RBAC lets muster list and watch it", kind)
        else:
            # Before 1.37 no server has DeviceTaintRules unless it is told to, so their absence is no news.
            level = logging.DEBUG if kind.kind == DEVICE_TAINT_RULES.kind else logging.INFO
            log.log(level, "Taking %s as empty until the API server serves it", kind)

    def revise(self, error: ApiError | None) -> None:
        """The outcome of a later list, None if it succeeded. It replaces a reason that is still kept back."""
        self._kept = (self._kept[0], error) if self._kept and error else None

    def announce(self) -> None:
        """The start has succeeded."""
        self._is_started = True
        if self._kept:
            self.note(*self._kept)


class Reflector(Generic[T]):
    """`synced` is set after the first complete list.

    An `optional` kind that is not served, or is forbidden, counts as empty and is polled for. One that may be
    listed but not watched is listed again and again. The server is asked to end each watch after about
    `watch_seconds`, so one that is quiet for longer is dead. `on_served` is told whether the kind could be
    listed, each time that the sink has had a whole list or an empty one in its place. While it `may_batch`,
    changes are left to gather for a moment, which makes each cheaper to take in.
    """

    def __init__(
        self,
        client: Client,
        kind: Resource | TypeMeta,
        decoded_type: type[T],
        sink: Sink[T],
        *,
        field_selector: str | None = None,
        optional: bool = False,
        on_served: Callable[[bool], object] = lambda _: None,
        may_batch: Callable[[], bool] = lambda: False,
        watch_seconds: int = 20,
    ) -> None:
        self.kind = KNOWN.get(kind, kind) if isinstance(kind, TypeMeta) else kind
        self.synced = asyncio.Event()
        self.served = False
        self.absence = Absence()
        self._client = client
        self._decode = msgspec.json.Decoder(decoded_type).decode
        self._sink = sink
        self._selector = field_selector or ""
        self.optional = optional
        self._on_served = on_served
        self._may_batch = may_batch
        self._watch_seconds = watch_seconds
        self._version = ""  # Where the next watch starts; empty when a list must come first.
        self._slice_ends = 0.0
        self._path = ""  # Of the collection, from the first list on.
        self._refused_since = inf
        self._complaint = ""
        self._open_watch: asyncio.Timeout | None = None
        self._caught_up: asyncio.Event | None = None
        self._target = inf
        self._heard_at = -inf

    @property
    def complaint(self) -> str:
        """Why it is failing, with the cure. Empty once a watch works again."""
        return self._complaint

    async def catch_up(self) -> None:
        """Returns when the sink has the changes made before this call.

        An open watch may be behind or dead with no sign of it. So brief ones are read instead, until one
        reaches the server's version as of now, or falls quiet, which it does only when it has sent all.
        """
        self._target = inf
        with suppress(KubeError, ValueError):
            page = await self._client.request("GET", self._path, params={"limit": 1})
            self._target = int((await decode_envelope(_decode_page, page)).metadata.resource_version)
        self._caught_up = caught_up = asyncio.Event()
        if self._open_watch:
            self._open_watch.reschedule(0)
        await caught_up.wait()

    async def run(self) -> None:
        """Runs until cancelled. Raises UserError if the first list can never succeed."""
        backoff = 0.0
        while True:
            started, pause = time.monotonic(), 0.0
            try:
                if not self._version:
                    await self._list()
                await self._watch()
            except KubeError as error:
                pause = self._recover(error)
            except msgspec.DecodeError:
                self._version = ""
                self._complain(Unreachable("the reply is not what an API server sends"))
            if time.monotonic() - started > _MAX_BACKOFF:
                backoff = 0.0
            await asyncio.sleep(max(pause, backoff * random.uniform(0.5, 1)))
            backoff = min(2 * backoff + _MIN_BACKOFF, _MAX_BACKOFF) if self._complaint else _MIN_BACKOFF

    def _recover(self, error: KubeError) -> float:
        """Decide how to go on, and return the least time to wait first."""
        if not isinstance(error, ApiError):
            self._complain(error)
            return 0
        refusals = (401,) if self.optional else (401, 403, 404)
        if error.status in refusals and not self.synced.is_set():
            raise UserError(explain(error, self.kind if isinstance(self.kind, Resource) else None)) from None
        if self.optional and (pause := self._do_without(error)) is not None:
            return pause
        if error.status in (410, 504):  # The version or the continue token is too old, or from the future.
            self._version = ""
        if error.status != 410:
            self._complain(error)
        return min(error.retry_after or 0, _MAX_BACKOFF)

    def _do_without(self, error: ApiError) -> float | None:
        """Keep nobody waiting for an optional kind that cannot be had. Returns the pause, if that is so."""
        # A starting API server forbids everything for a moment, so a 403 never empties a kind that we had.
        if error.status == 404 or (error.status in (403, 405) and not self.served):
            if self.served or not self.synced.is_set():
                self.absence.note(self.kind, error)
                self._finish_list(set(), version="")
            else:
                self.absence.revise(error)
            self._complaint = ""  # The server has answered, and no watch will follow to show it.
        # A discovered kind may depend on a webhook or an aggregated API that stays down.
        elif error.status in (403, 405) or (error.status >= 500 and isinstance(self.kind, TypeMeta)):
            self._refused_since = min(self._refused_since, time.monotonic())
            if time.monotonic() - self._refused_since < _PATIENCE_SECONDS:
                return None
            self._complain(error)
            self._version = ""
            self.synced.set()
        else:
            return None
        if self._caught_up:
            self._caught_up.set()
        return _POLL_SECONDS

    def _complain(self, error: KubeError) -> None:
        if (complaint := explain(error)) != self._complaint:
            log.warning("Watching %s failed, and will be retried: %s", self.kind, complaint)
        self._complaint = complaint

    async def _list(self) -> None:
        kind = self.kind
        self._path = (kind if isinstance(kind, Resource) else await discover(self._client, kind)).path()
        uids: set[str] = set()
        fetching = self._fetch_page("", PAGE_SIZE)
        try:
            while True:
                page = await decode_envelope(_decode_page, body := await fetching)
                if token := page.metadata.continue_token:
                    fitting = len(page.items or ()) * _PAGE_BYTES // len(body)
                    size = min(max(fitting, PAGE_SIZE), PAGE_SIZE * _MAX_PAGE_GROWTH)
                    fetching = self._fetch_page(token, size)
                    await asyncio.sleep(0)  # Lets the request leave, so the server works while we decode.
                for raw in page.items or ():
                    uids.add(_uid_of(self._deliver(raw, self._sink.updated), raw))
                    if time.monotonic() > self._slice_ends:
                        await self._yield()
                if not token:
                    break
                await self._sink.drained()
        finally:
            if not fetching.cancel() and not fetching.cancelled():
                fetching.exception()  # Marks a failed prefetch as seen.
        self.absence.revise(None)
        self._finish_list(uids, page.metadata.resource_version)

    def _fetch_page(self, token: str, size: int) -> asyncio.Task[bytes]:
        params: Params = {"fieldSelector": self._selector, "limit": size, "continue": token}
        request = self._client.request("GET", self._path, params=params, timeout=65)
        return asyncio.create_task(request, name=f"list {self.kind}")

    def _finish_list(self, uids: set[str], version: str) -> None:
        self._version = version
        self.served = bool(version)
        self._sink.listed(uids)
        self._on_served(self.served)
        self.synced.set()

    async def _watch(self) -> None:
        caught_up = self._caught_up
        seconds = 1 if caught_up else round(self._watch_seconds * random.uniform(1, 1.25))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._open_watch:
                    await self._follow(seconds)
                is_quiet = time.monotonic() - self._heard_at > _QUIET_SECONDS
                if caught_up and self._version and (is_quiet or int(self._version) >= self._target):
                    self._caught_up = None
                    caught_up.set()
        finally:
            self._open_watch = None

    async def _follow(self, seconds: int) -> None:
        params: Params = {
            "fieldSelector": self._selector,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        splitter = LineSplitter()
        chunks = self._client.stream(self._path, params, silence=1.25 * seconds + 1)
        async with aclosing(chunks):
            async for chunk in chunks:
                await self._apply(splitter.feed(chunk))
                self._heard_at = time.monotonic()
                if not self._version:
                    break
                if self._may_batch():
                    await asyncio.sleep(_BATCH_SECONDS)
        self._complaint, self._refused_since = "", inf

    async def _apply(self, lines: list[bytes]) -> None:
        last = None
        try:
            for line in lines:
                change = await decode_envelope(_decode_change, line)
                if change.type == "ERROR":
                    raise ApiError.from_reply(500, bytes(change.object))
                if change.type == "DELETED":
                    if self._deliver(change.object, self._sink.deleted) is None:
                        # The sink may hold an earlier, readable version. Only a list can sweep that.
                        last, self._version = None, ""
                        return
                elif change.type != "BOOKMARK":
                    self._deliver(change.object, self._sink.updated)
                last = change.object
                if time.monotonic() > self._slice_ends:
                    await self._yield()
        finally:
            if last is not None:  # Only the last version of a batch matters, which saves a pass.
                self._version = _decode_identified(last).metadata.resource_version
                self._complaint, self._refused_since = "", inf

    def _deliver(self, raw: msgspec.Raw, receive: Callable[[T], None]) -> T | None:
        """Returns the object, unless it could not be decoded."""
        try:
            obj = self._decode(raw)
        except (ValueError, RecursionError) as error:
            uid = _decode_identified(raw).metadata.uid
            log.warning("Skipping the %s with UID %s: %.200s", self.kind.kind, uid, error)
            return None
        receive(obj)
        return obj

    async def _yield(self) -> None:
        await asyncio.sleep(0)
        self._slice_ends = time.monotonic() + _SLICE_SECONDS


def _uid_of(obj: Any, raw: msgspec.Raw) -> str:
    """A decoded object that has it spares another pass over the JSON."""
    return getattr(getattr(obj, "metadata", None), "uid", None) or _decode_identified(raw).metadata.uid


async def decode_envelope(decode: Callable[[bytes], T], document: bytes) -> T:
    """Decode a list or a watch event, without whatever in it is nested too deeply."""
    try:
        return decode(document)
    except RecursionError:
        return decode(await asyncio.to_thread(prune, document))
