"""Writes each namespace's Backlog, when it has changed and the API server has nothing better to do."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from muster.api.backlog import BACKLOG_NAME
from muster.engine import View
from muster.kube.backlogs import backlog_versions
from muster.kube.client import METADATA_ONLY, Client
from muster.kube.errors import ApiError, KubeError, explain, is_transient
from muster.kube.resources import BACKLOGS
from muster.kube.writer import Precedence, Writer
from muster.objects.wire import Json
from muster.reconcile.backlogs import NOTHING, Part, merged, parts

log = logging.getLogger(__name__)

REWRITE_SECONDS = 5.0
"""The least time between two writes to one Backlog."""
# Backlogs a round, for all namespaces together.
_RATE, _RATE_BESIDE_BINDS = 20, 2
_ROUND_SECONDS = 1.0
_SURVEY_FRACTION = 0.02
"""The most of the process's time that goes on reading a line that keeps changing."""
_PASSING_SECONDS = 2.0
"""Younger work is no reason to create a Backlog: every gang lacks members while it is being made."""
_FIRST_PASS_SECONDS = 30.0
_RELIST_SECONDS, _RETRY_SECONDS = 60.0, 10.0


class _Said(NamedTuple):
    """What this instance last wrote to a Backlog, or found there and agreed with."""

    own: Part
    others: frozenset[str]
    """The scheduler names whose entries it left there."""


class Backlogs:
    """Keeps the Backlogs in step with the waiting line.

    An instance that serves other scheduler names writes the same objects. Each leaves the other's entries
    for as long as pods of that name are unbound. Each writes only when its own part changes, and never
    to correct what is stored, so the two come to rest.
    """

    def __init__(
        self,
        view: View,
        client: Client,
        writer: Writer,
        is_binding: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._view = view
        self._client = client
        self._writer = writer
        self._is_binding = is_binding
        self._clock = clock
        self._version: object = None
        self._parts: dict[str, Part] = {}
        self._others: dict[str, set[str]] = {}
        """The scheduler names that each namespace's unbound pods have, and that are not served here."""
        self._said: dict[str, _Said | None] = {}
        """For each Backlog that exists. None until it has been read."""
        self._to_compare: set[str] = set()
        self._not_before: dict[str, float] = {}
        """When each may next be written. Never, while a write is under way."""
        self._survey_at = self._list_at = -math.inf
        self._is_listed = False
        self._has_complained = False
        self._refused_since = math.inf

    async def run(self) -> None:
        """For the leader. Runs until cancelled."""
        # Until each pod has had an attempt the line looks short, and true Backlogs would be removed.
        patience = self._clock() + _FIRST_PASS_SECONDS
        while self._view.has_untried and self._clock() < patience:  # noqa: ASYNC110
            await asyncio.sleep(_ROUND_SECONDS)
        while True:
            try:
                await self.write_round()
            except Exception:  # Scheduling must go on, whatever becomes of this.
                log.exception("Could not bring the Backlogs up to date")
                await asyncio.sleep(_RELIST_SECONDS)
            await asyncio.sleep(_ROUND_SECONDS)

    async def write_round(self) -> None:
        """Hand the writer those that are out of date and have rested, the longest rested first."""
        if self._clock() >= self._list_at:
            await self._list()
        if not self._is_listed:
            return
        if self._clock() >= self._survey_at and self._version != self._view.waiting_version:
            self._survey()
        now, allowance = self._clock(), _RATE_BESIDE_BINDS if self._is_binding() else _RATE
        for namespace in sorted(self._to_compare, key=lambda each: self._not_before.get(each, -math.inf)):
            if not allowance or self._not_before.get(namespace, -math.inf) > now:
                break
            if not self._is_out_of_date(namespace):
                self._to_compare.remove(namespace)
                self._not_before.pop(namespace, None)
            elif not self._is_passing(namespace):
                allowance -= 1
                self._not_before[namespace] = math.inf
                self._writer.submit(Precedence.EVENT, partial(self._write, namespace), line=(self, namespace))

    async def _list(self) -> None:
        """Finds those that an earlier leader has left, and those that someone has deleted."""
        self._list_at = self._clock() + _RETRY_SECONDS
        try:
            present = await backlog_versions(self._client)
        except KubeError as error:
            self._complain(error)
            return
        self._is_listed, self._list_at = True, self._clock() + _RELIST_SECONDS
        self._refused_since = math.inf
        self._to_compare |= self._said.keys() ^ present.keys()
        self._said = {namespace: self._said.get(namespace) for namespace in present}

    def _survey(self) -> None:
        began, self._version = time.thread_time(), self._view.waiting_version
        others: defaultdict[str, set[str]] = defaultdict(set)
        for namespace, scheduler_name in self._view.unserved():
            others[namespace].add(scheduler_name)
        self._parts, self._others = parts(self._view), others
        self._to_compare |= {*self._parts, *self._said}
        self._survey_at = self._clock() + (time.thread_time() - began) / _SURVEY_FRACTION

    def _is_out_of_date(self, namespace: str) -> bool:
        if namespace not in self._said:
            return namespace in self._parts
        said = self._said[namespace]
        if said is None or said.own != self._parts.get(namespace, NOTHING):
            return True
        return not said.others.issubset(self._others.get(namespace, ()))

    def _is_passing(self, namespace: str) -> bool:
        if namespace in self._said:
            return False
        eldest = min(each.created for each in self._parts[namespace].entries)
        return self._client.clock.now() < eldest + _PASSING_SECONDS

    async def _write(self, namespace: str) -> None:
        pause = REWRITE_SECONDS
        try:
            if not await self._reconcile(namespace):
                pause = 0
            self._refused_since = math.inf
        except KubeError as error:
            if self._complain(error):
                pause = _RELIST_SECONDS
        finally:
            self._not_before[namespace] = self._clock() + pause

    async def _reconcile(self, namespace: str) -> bool:
        """Returns whether it had to write. Another instance's write in between fails this with a 409."""
        stored = await self._read(namespace)
        own, said = self._parts.get(namespace, NOTHING), self._said.get(namespace)
        # A name that was served here until its profile went is no other instance's.
        others = self._others.get(namespace, set()) - set(said.own.counts if said else ())
        before = stored.get("status", {}) if stored else None
        status = merged(own, before or {}, others)
        if status != before:
            await self._store(namespace, stored, status)
        if status is None:
            self._said.pop(namespace, None)
        else:
            names = frozenset(each["name"] for each in status["schedulers"])
            self._said[namespace] = _Said(own, names.difference(own.counts))
        return status != before

    async def _read(self, namespace: str) -> Json | None:
        try:
            return await self._client.get(BACKLOGS, BACKLOG_NAME, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _store(self, namespace: str, stored: Json | None, status: Json | None) -> None:
        request, path = partial(self._client.request, accept=METADATA_ONLY), BACKLOGS.path(namespace)
        if stored is None:
            kind = {"apiVersion": BACKLOGS.api_version, "kind": BACKLOGS.kind}
            await request("POST", path, kind | {"metadata": {"name": BACKLOG_NAME}, "status": status})
        elif status is None:
            unchanged = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await request("DELETE", f"{path}/{BACKLOG_NAME}", {"preconditions": unchanged})
        else:
            await request("PUT", f"{path}/{BACKLOG_NAME}", stored | {"status": status})

    def _complain(self, error: KubeError) -> bool:
        """Says once that Backlogs cannot be written. Returns whether the failure is likely to last."""
        if not isinstance(error, ApiError) or is_transient(error) or _has_lost_a_race(error):
            log.debug("A Backlog is left for later: %s", error)
            return False
        # An API server that is starting forbids everything for a moment.
        self._refused_since = min(self._refused_since, self._clock())
        if self._is_listed and self._clock() < self._refused_since + REWRITE_SECONDS:
            return False
        if not self._has_complained:
            self._has_complained = True
            log.warning("Cannot write Backlogs, so `muster queue` is of no use: %s", explain(error, BACKLOGS))
        return True


def _has_lost_a_race(error: ApiError) -> bool:
    """With another writer, or with the deletion of the object or of its namespace."""
    is_gone = error.status == 404 and f'"{BACKLOG_NAME}" not found' in error.message
    is_closing = "is being terminated" in error.message or error.message.startswith('namespaces "')
    return error.status == 409 or is_gone or is_closing
