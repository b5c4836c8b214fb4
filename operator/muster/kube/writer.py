"""Runs writes concurrently: those that start pods first, and no namespace's behind another's."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

from msgspec import Struct

from muster.kube.errors import Fenced, KubeError, explain

log = logging.getLogger(__name__)

T = TypeVar("T")
Job = Callable[[], Awaitable[object]]

SLOW_SECONDS = 0.25
"""A job that takes longer is slow, and so is its line until one of its jobs ends sooner."""

_FIRST_WINDOW = 8
_MAX_SLOW_JOBS = 256
"""Beyond this the trouble is the cluster's, not a namespace's, and slow jobs keep their slots."""


class Precedence(IntEnum):
    BIND = 0
    STATUS = 1
    EVENT = 2


_BIND, _STATUS, _EVENT = Precedence
_SLOW_FRACTIONS = {_BIND: 1, _STATUS: 1 / 4, _EVENT: 1 / 8}


@dataclass(eq=False, slots=True)
class _Line:
    """The jobs of one precedence that are likely to fare alike. It exists while it has any."""

    precedence: Precedence
    name: Hashable
    window: int
    """How many may run at once."""
    turns: "OrderedDict[_Line, None]"
    """Where it is listed while it may start a job."""
    queue: OrderedDict[Hashable, Job] = field(default_factory=OrderedDict)
    running: int = 0
    is_slow: bool = False


class _Run(Struct, eq=False):
    line: _Line
    key: Hashable
    job: Job
    started: float
    successor: tuple[Precedence, Hashable, Job] | None = None
    """The job of the same key that waits for this one to end, with its precedence and line."""


class Writer:
    """Runs jobs while `run` does. A job handles its own failures; others are logged.

    Jobs wait in lines, usually one for each namespace and precedence, which take turns at `concurrency`
    slots. No job gets a slot that one of higher precedence could take. Statuses and Events never take more
    than half of the slots, and Events go one at a time while a bind has one, or their own namespace has
    binds to do.

    A slow job gives up its slot, and a slow line needs none: the slow lines divide an allowance of their own,
    with one job each at least. A line starts with a few jobs at once, and may run one more for each that
    ends, so one that turns out to hang has taken few slots here and few seats in the API server.

    The fence and 429s are the Client's business.
    """

    def __init__(
        self, *, concurrency: int = 32, max_events: int = 50_000, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.dropped_events = 0
        self._concurrency = concurrency
        self._max_events = max_events
        self._clock = clock
        self._lines: list[dict[Hashable, _Line]] = [{} for _ in Precedence]
        self._slow_lines = [0 for _ in Precedence]
        # The lines that may start a job, in turn: those that need a slot for it, and the slow ones.
        self._ready: list[OrderedDict[_Line, None]] = [OrderedDict() for _ in Precedence]
        self._ready_slow: OrderedDict[_Line, None] = OrderedDict()
        self._queued: dict[Hashable, _Line] = {}
        self._running: dict[Hashable, _Run] = {}
        self._slots: dict[_Run, None] = {}
        """Oldest first."""
        self._slots_taken = [0 for _ in Precedence]
        self._outstanding = [0 for _ in Precedence]
        self._stirred = asyncio.Event()
        self._emptied = asyncio.Event()

    def submit(
        self, precedence: Precedence, job: Job, key: Hashable | None = None, *, line: Hashable = None
    ) -> None:
        """Jobs of one key never overlap, and a newer one replaces one that has not started."""
        if key is None:
            key = object()
        elif (queued := self._queued.get(key)) and (queued.precedence, queued.name) == (precedence, line):
            queued.queue[key] = job  # Keeps its place, or a busy key would never be written.
            return
        elif queued or key in self._running:
            self._withdraw(key)
        self._outstanding[precedence] += 1
        if run := self._running.get(key):
            run.successor = (precedence, line, job)
        else:
            self._enqueue(key, precedence, line, job)
        if precedence is _EVENT and self._outstanding[_EVENT] > self._max_events:
            self._drop_an_event()
        if not self._stirred.is_set() and self._next_line():
            self._stirred.set()

    def perform(
        self, precedence: Precedence, job: Callable[[], Awaitable[T]], *, line: Hashable = None
    ) -> asyncio.Future[T]:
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

        self.submit(precedence, run, line=line)
        return outcome

    def backlog(self, precedence: Precedence) -> int:
        """How many jobs are queued or running."""
        return self._outstanding[precedence]

    def prompt_backlog(self, precedence: Precedence) -> int:
        """The part of the backlog that is in no slow line, and so is worth waiting for."""
        return sum(
            len(each.queue) + each.running for each in self._lines[precedence].values() if not each.is_slow
        )

    def is_slow(self, precedence: Precedence, line: Hashable) -> bool:
        return line in self._lines[precedence] and self._lines[precedence][line].is_slow

    async def drain(self, precedence: Precedence = Precedence.EVENT) -> None:
        """Wait until no job of this or a higher precedence is left."""
        while any(self._outstanding[: precedence + 1]):
            self._emptied.clear()
            await self._emptied.wait()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        alarm: asyncio.TimerHandle | None = None

        def ring() -> None:
            nonlocal alarm
            alarm = None
            self._stirred.set()

        async with asyncio.TaskGroup() as workers:
            while True:
                self._stirred.clear()
                self._free_slots_of_slow_jobs()
                while run := self._start_next():
                    workers.create_task(self._work(run), name="write")
                if self._running and alarm is None:
                    alarm = loop.call_later(SLOW_SECONDS / 5, ring)
                await self._stirred.wait()

    async def _work(self, run: _Run | None) -> None:
        """Goes on to further jobs while there are any, which spares each the cost of a task."""
        while run:
            kind = run.line.precedence
            try:
                await run.job()
            except Fenced:
                log.debug("Dropped a %s write: not the leader", kind.name.lower())
            except KubeError as error:
                log.warning("A %s write failed: %s", kind.name.lower(), explain(error))
            except Exception:
                log.exception("A %s write failed", kind.name.lower())
            self._end(run)
            run = self._start_next()
            if run and self._next_line():  # The end of one job can free several.
                self._stirred.set()

    def _enqueue(self, key: Hashable, precedence: Precedence, name: Hashable, job: Job) -> None:
        line = self._lines[precedence].get(name)
        if line is None:
            line = self._lines[precedence][name] = _Line(
                precedence, name, _FIRST_WINDOW, self._ready[precedence]
            )
            self._file_events_behind(line)
        line.queue[key] = job
        self._queued[key] = line
        self._file(line)

    def _withdraw(self, key: Hashable) -> None:
        if (run := self._running.get(key)) and run.successor:
            self._count_out(run.successor[0])
            run.successor = None
        elif line := self._queued.pop(key, None):
            del line.queue[key]
            self._count_out(line.precedence)
            self._file(line)

    def _drop_an_event(self) -> None:
        """The newest of the longest line, so that no namespace crowds out another's."""
        queue = max((line.queue for line in self._lines[_EVENT].values()), key=len, default=None)
        if queue:
            self._withdraw(next(reversed(queue)))
            self.dropped_events += 1

    def _next_line(self) -> _Line | None:
        """The line from which a job may start now."""
        if self._ready_slow:
            return next(iter(self._ready_slow))
        ready, taken = self._ready, self._slots_taken
        if len(self._slots) >= self._concurrency:
            return None
        if ready[_BIND]:
            return next(iter(ready[_BIND]))
        if 2 * (taken[_STATUS] + taken[_EVENT]) >= self._concurrency:
            return None
        if ready[_STATUS]:
            return next(iter(ready[_STATUS]))
        if ready[_EVENT] and not (taken[_BIND] and taken[_EVENT]):
            return next(iter(ready[_EVENT]))
        return None

    def _start_next(self) -> _Run | None:
        if (line := self._next_line()) is None:
            return None
        key, job = line.queue.popitem(last=False)
        del self._queued[key]
        run = self._running[key] = _Run(line, key, job, self._clock())
        line.running += 1
        if not line.is_slow:
            self._slots[run] = None
            self._slots_taken[line.precedence] += 1
        line.turns.move_to_end(line)
        self._file(line)
        return run

    def _end(self, run: _Run) -> None:
        line = run.line
        del self._running[run.key]
        self._free_slot(run)
        line.running -= 1
        if line.window < self._concurrency:
            line.window += 1
        self._set_slow(line, self._clock() - run.started >= SLOW_SECONDS)
        self._file(line)
        if run.successor:
            self._enqueue(run.key, *run.successor)
        self._count_out(line.precedence)

    def _free_slots_of_slow_jobs(self) -> None:
        overdue = self._clock() - SLOW_SECONDS
        while self._slots and len(self._running) - len(self._slots) < _MAX_SLOW_JOBS:
            run = next(iter(self._slots))
            if run.started > overdue:
                return
            self._free_slot(run)
            self._set_slow(run.line, True)
            self._file(run.line)

    def _free_slot(self, run: _Run) -> None:
        if run in self._slots:
            del self._slots[run]
            self._slots_taken[run.line.precedence] -= 1

    def _set_slow(self, line: _Line, is_slow: bool) -> None:
        """The line must be filed afterwards."""
        if is_slow != line.is_slow:
            line.turns.pop(line, None)
            line.turns = self._ready_slow if is_slow else self._ready[line.precedence]
            self._slow_lines[line.precedence] += 1 if is_slow else -1
            line.is_slow = is_slow

    def _file(self, line: _Line) -> None:
        """After any change to a line: list it as ready or not, and forget it if it is empty."""
        limit = line.window
        if line.precedence is _EVENT and line.name in self._lines[_BIND]:
            limit = 1  # On an overloaded server every line is slow, and binds must still come first.
        elif line.is_slow:
            allowance = self._concurrency * _SLOW_FRACTIONS[line.precedence]
            limit = min(limit, max(1, int(allowance / self._slow_lines[line.precedence])))
        if line.queue and line.running < limit:
            line.turns[line] = None
            return
        line.turns.pop(line, None)
        if not (line.queue or line.running):
            self._set_slow(line, False)
            del self._lines[line.precedence][line.name]
            self._file_events_behind(line)

    def _file_events_behind(self, line: _Line) -> None:
        if line.precedence is _BIND and (events := self._lines[_EVENT].get(line.name)):
            self._file(events)

    def _count_out(self, precedence: Precedence) -> None:
        self._outstanding[precedence] -= 1
        if not self._outstanding[precedence]:
            self._emptied.set()
