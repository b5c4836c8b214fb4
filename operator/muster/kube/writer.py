"""Runs writes concurrently, the ones that start pods first."""

import asyncio
import logging
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from enum import IntEnum
from typing import TypeVar

from muster.kube.errors import Fenced, KubeError, explain

log = logging.getLogger(__name__)

T = TypeVar("T")
Job = Callable[[], Awaitable[object]]


class Precedence(IntEnum):
    BIND = 0
    STATUS = 1
    EVENT = 2


_BIND, _STATUS, _EVENT = Precedence


class Writer:
    """A fixed pool of workers, alive while `run` is. A job handles its own failures; others are logged.

    Nothing starts while a job of higher precedence is queued. Status and Events never take more than half of
    the workers, so a bind does not wait for slow ones, and Events go one at a time while any bind is in
    flight. The fence and 429s are the Client's business.
    """

    def __init__(self, *, concurrency: int = 32, max_events: int = 50_000) -> None:
        self.dropped_events = 0
        self._concurrency = concurrency
        self._max_events = max_events
        self._queues: list[OrderedDict[Hashable, Job]] = [OrderedDict() for _ in Precedence]
        self._running = [0 for _ in Precedence]
        # The key of each running job, with the job that must wait for it to end.
        self._successors: dict[Hashable, tuple[Precedence, Job] | None] = {}
        self._outstanding = [0 for _ in Precedence]
        self._idle: deque[asyncio.Future[None]] = deque()
        self._emptied = asyncio.Event()

    def submit(self, precedence: Precedence, job: Job, key: Hashable | None = None) -> None:
        """Jobs of one key never overlap, and a newer one replaces one that has not started."""
        if key is None:
            key = object()
        elif key in self._queues[precedence]:
            self._queues[precedence][key] = job  # Keeps its place, or a busy key would never be written.
            return
        else:
            self._withdraw(key)
        if precedence is _EVENT and self._outstanding[_EVENT] >= self._max_events:
            self.dropped_events += 1
            return
        self._outstanding[precedence] += 1
        if key in self._successors:
            self._successors[key] = (precedence, job)
        else:
            self._queues[precedence][key] = job
            self._wake_one()

    def perform(self, precedence: Precedence, job: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """Submit a job whose result, or failure, the caller wants."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def run() -> None:
            if outcome.cancelled():
                return
            try:
                result = await job()
            except Exception as error:
                if not outcome.cancelled():
                    outcome.set_exception(error)
            else:
                if not outcome.cancelled():
                    outcome.set_result(result)

        self.submit(precedence, run)
        return outcome

    def backlog(self, precedence: Precedence) -> int:
        """How many jobs are queued or running."""
        return self._outstanding[precedence]

    async def drain(self, precedence: Precedence = Precedence.EVENT) -> None:
        """Wait until no job of this or a higher precedence is left."""
        while any(self._outstanding[: precedence + 1]):
            self._emptied.clear()
            await self._emptied.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for number in range(self._concurrency):
                workers.create_task(self._work(), name=f"writer {number}")

    def _withdraw(self, key: Hashable) -> None:
        if successor := self._successors.get(key):
            self._successors[key] = None
            self._settle(successor[0])
        for precedence, queue in enumerate(self._queues):
            if queue.pop(key, None):
                self._settle(precedence)

    def _settle(self, precedence: int) -> None:
        self._outstanding[precedence] -= 1
        if not self._outstanding[precedence]:
            self._emptied.set()

    def _next(self) -> Precedence | None:
        """The queue from which a job may start now."""
        queues, running = self._queues, self._running
        if queues[_BIND]:
            return _BIND
        if 2 * (running[_STATUS] + running[_EVENT]) >= self._concurrency:
            return None
        if queues[_STATUS]:
            return _STATUS
        if queues[_EVENT] and not (running[_BIND] and running[_EVENT]):
            return _EVENT
        return None

    def _wake_one(self) -> None:
        if self._idle and self._next() is not None and not (worker := self._idle.pop()).done():
            worker.set_result(None)

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            precedence = self._next()
            if precedence is None:
                self._idle.append(woken := loop.create_future())
                await woken
                continue
            key, job = self._queues[precedence].popitem(last=False)
            self._running[precedence] += 1
            self._successors[key] = None
            self._wake_one()  # The end of one job can free several.
            try:
                await job()
            except Fenced:
                log.debug("Dropped a %s write: not the leader", precedence.name.lower())
            except KubeError as error:
                log.warning("A %s write failed: %s", precedence.name.lower(), explain(error))
            except Exception:
                log.exception("A %s write failed", precedence.name.lower())
            self._running[precedence] -= 1
            if successor := self._successors.pop(key):
                self._queues[successor[0]][key] = successor[1]
            self._settle(precedence)
