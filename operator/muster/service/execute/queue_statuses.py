"""Writes the TeamQueues' statuses, at a pace that leaves the API server to the binds."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from muster.api.names import API_VERSION, DEFAULT_SCHEDULER_NAME
from muster.kube.events import ObjectRef
from muster.kube.resources import TEAM_QUEUES
from muster.objects.wire import Json
from muster.reconcile.team_queues import Declared, TeamQueues, Verdict, shows_work, stored_verdict
from muster.service.core import Core
from muster.service.execute.statuses import StatusWriter

log = logging.getLogger(__name__)

REWRITE_SECONDS = 5.0
"""The least time between two writes to one queue, unless its verdict changes."""
# Writes a second, for all the queues together.
VERDICT_RATE, USAGE_RATE, RATE_BESIDE_BINDS = 100, 10, 2

_ROUND_SECONDS = 1.0
_SURVEY_RATE = 200
"""Queues a second. With more than this many, rounds are further apart."""
_SLICE = 100


class _Said(NamedTuple):
    """The status that this instance last wrote to a queue, or found there and agreed with."""

    status: Json
    version: str
    """The queue's resourceVersion just before."""
    written_at: float


class QueueStatuses:
    """Verdicts on specs go first, and then the usage of the queues that were written longest ago."""

    def __init__(
        self,
        core: Core,
        queues: TeamQueues,
        statuses: StatusWriter,
        is_binding: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._core = core
        self._queues = queues
        self._statuses = statuses
        self._is_binding = is_binding
        self._clock = clock
        self._said: dict[str, _Said] = {}
        self._round_at = -math.inf
        self._hurried = asyncio.Event()

    def hurry(self) -> None:
        """Verdicts may have changed."""
        self._hurried.set()

    def forget(self, uid: str) -> None:
        self._said.pop(uid, None)

    async def run(self) -> None:
        """For the leader. Runs until cancelled."""
        while True:
            self._hurried.clear()
            pause = await self.write_round()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._queues.declared else None):
                    await self._hurried.wait()

    async def write_round(self) -> float:
        """Write as much as the time since the last round allows. Returns the pause before the next."""
        queues, now = self._queues, self._clock()
        if queues.has_changes or not queues.declared:
            return _ROUND_SECONDS
        pause = min(max(len(queues.declared) / _SURVEY_RATE, _ROUND_SECONDS), REWRITE_SECONDS)
        due = list(islice(filter(self._has_new_verdict, queues.declared.values()), VERDICT_RATE))
        rate, pause = (VERDICT_RATE, _ROUND_SECONDS) if due else (USAGE_RATE, pause)
        rate = RATE_BESIDE_BINDS if self._is_binding() else rate
        allowance, self._round_at = math.ceil(rate * min(now - self._round_at, pause)), now
        if len(due) < allowance:
            urgent = {each.uid for each in due}
            rested = (
                each
                for each in queues.declared.values()
                if each.uid not in urgent and now - self._written_at(each) >= REWRITE_SECONDS
            )
            due += sorted(rested, key=self._written_at)
        self._core.tell(self._core.scheduler.catch_up)
        for count, (each, status) in enumerate(queues.statuses(self._core.scheduler.now(), due), start=1):
            allowance -= self._write(each, status, now)
            if not count % _SLICE:
                await asyncio.sleep(0)
            if allowance <= 0 or queues.has_changes or self._hurried.is_set():
                break
        return pause

    def _written_at(self, each: Declared) -> float:
        said = self._said.get(each.uid)
        return said.written_at if said else -math.inf

    def _has_new_verdict(self, each: Declared) -> bool:
        said = self._said.get(each.uid)
        return each.verdict != stored_verdict(said.status if said else each.status)

    def _write(self, each: Declared, status: Json, now: float) -> bool:
        said, version = self._said.get(each.uid), each.manifest["metadata"]["resourceVersion"]
        is_landed = said is None or said.version != version or said.status == each.status
        if is_landed and status == each.status:
            self._said[each.uid] = _Said(status, version, self._written_at(each))
            return False
        if said and not _is_news(status, said.status, each.status if is_landed else said.status):
            return False
        if self._has_new_verdict(each) and each.verdict != stored_verdict(each.status):
            self._announce(each, each.verdict)
        self._said[each.uid] = _Said(status, version, now)
        self._statuses.replace(TEAM_QUEUES, None, each.name, each.uid, status)
        return True

    def _announce(self, each: Declared, verdict: Verdict) -> None:
        is_ready = each.fault is None
        level = logging.INFO if is_ready else logging.WARNING
        log.log(level, "TeamQueue %s, generation %d: %s", each.name, verdict.generation, verdict.message)
        self._statuses.recorder.record(
            ObjectRef(API_VERSION, "TeamQueue", None, each.name, each.uid),
            "Normal" if is_ready else "Warning",
            verdict.reason,
            "Reconciling",
            f"generation {verdict.generation}: {verdict.message}",
            DEFAULT_SCHEDULER_NAME,
        )


def _is_news(wanted: Json, said: Json, stored: Json) -> bool:
    """Whether to write again.

    An instance that serves other scheduler names counts other pods, and writes here too. So that the two
    come to rest, neither repeats itself to correct the other, and one with no work in the queue gives way.
    """
    if stored.get("observedGeneration") != wanted["observedGeneration"]:
        return True
    if stored_verdict(wanted) != stored_verdict(said):
        return True
    if shows_work(wanted) != shows_work(stored):
        return shows_work(wanted) or shows_work(said)
    return _timeless(wanted) != _timeless(said)


def _timeless(status: Json) -> Json:
    return status | {"conditions": [each | {"lastTransitionTime": None} for each in status["conditions"]]}
