"""The scheduling loop: attempts in short bursts, with their decisions handed to whoever carries them out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from muster import engine
from muster.service.core import Core
from muster.service.execute.binder import ApiExecutor
from muster.service.execute.evictor import Evictor
from muster.service.execute.statuses import StatusWriter
from muster.service.extenders.client import Extenders
from muster.service.metrics.recorded import Metrics
from muster.service.requests import PluginApi

log = logging.getLogger(__name__)

_BURST_SECONDS = 0.01
_REPORT_SECONDS = 0.05
_HEARTBEAT_SECONDS = 1.0
# Deciding is much faster than binding. To run further ahead would only make an urgent pod queue behind
# decisions that have been made already. Attempts resume only when there is room for many, since one that
# follows another finds the processor's caches warm, and costs much less.
_PAUSE_AT_WRITES, _RESUME_AT_WRITES = 256, 160
_CATCH_UP_SECONDS = 0.02


class Loop:
    def __init__(
        self,
        core: Core,
        executor: ApiExecutor,
        evictor: Evictor,
        statuses: StatusWriter,
        extenders: Extenders,
        api: PluginApi,
        metrics: Metrics,
        must_wait: Callable[[], bool],
    ) -> None:
        """`must_wait` says that attempts should be put off until the engine is next told something."""
        self.is_leading = False
        self.is_far_ahead = False
        """Whether attempts are paused until the API server has caught up."""
        self._has_more_to_attempt = True
        self.heartbeat = time.monotonic()
        self._core = core
        self._scheduler = core.scheduler
        self._executor = executor
        self._binder = engine.Binder(core.scheduler, executor)
        self._evictor = evictor
        self._statuses = statuses
        self._extenders = extenders
        self._api = api
        self._metrics = metrics
        self._must_wait = must_wait
        self._reported_at = 0.0

    async def run(self) -> None:
        """A standby keeps the engine's state up to date, and decides nothing. Raises InconsistentState."""
        stirred, clock = self._core.stirred, asyncio.get_running_loop()
        while not self._core.failed.done():
            self.heartbeat = time.monotonic()
            stirred.clear()
            pause = _HEARTBEAT_SECONDS
            if self.is_leading:
                pause = self._turn()
            else:
                self._scheduler.catch_up()
            if self.is_far_ahead or self._executor.backlog >= _PAUSE_AT_WRITES:
                self.is_far_ahead = True
                await asyncio.sleep(_CATCH_UP_SECONDS)
                self.is_far_ahead = self._executor.backlog > _RESUME_AT_WRITES
            elif pause > 0:
                alarm = clock.call_later(pause, stirred.set)
                await stirred.wait()
                alarm.cancel()
            else:
                await asyncio.sleep(0)
        await self._core.failed

    def is_busy(self) -> bool:
        """Whether Bindings are being written, or may be about to."""
        return self._has_more_to_attempt or self._executor.backlog > 0

    def flush(self) -> None:
        """Hand over what the engine has yet to say."""
        self._reported_at = time.monotonic()
        self._scheduler.report()
        self._hand_over()

    def _turn(self) -> float:
        """Returns for how long there is nothing to do, unless something happens."""
        scheduler = self._scheduler
        if self._must_wait():
            self._hand_over()
            return _HEARTBEAT_SECONDS
        now = time.monotonic()
        burst_ends, busy = now + _BURST_SECONDS, not self.is_far_ahead
        while busy and now < burst_ends:
            started = now
            if busy := scheduler.step():
                now = time.monotonic()
                self._metrics.algorithm_ran(now - started)
        self._has_more_to_attempt = busy
        self._hand_over()
        if now >= self._reported_at + _REPORT_SECONDS:
            self.flush()
        if busy:
            return 0
        pause = _REPORT_SECONDS if scheduler.has_news else _HEARTBEAT_SECONDS
        due = scheduler.next_due()
        return pause if due is None else min(pause, max(due - scheduler.now(), 0.001))

    def _hand_over(self) -> None:
        for decision in self._scheduler.take_decisions():
            match decision:
                case engine.Bind():
                    self._binder.submit(decision)
                case engine.Event():
                    if log.isEnabledFor(logging.DEBUG):
                        log.debug("%s %s: %s", decision.reason, decision.regarding.key, decision.note)
                    self._statuses.record(decision)
                case engine.ReportPod():
                    self._statuses.report_pod(decision)
                case engine.Nominate():
                    self._statuses.nominate(decision)
                case engine.ReportGroup():
                    self._statuses.report_group(decision)
                case engine.Evict():
                    self._evictor.submit(decision)
                case engine.Consult():
                    self._core.spawn(self._consult(decision), "consult extenders", must_finish=False)
                case engine.RunTask(task):
                    self._core.spawn(_awaited(task, self._api), "run a plugin's task", must_finish=False)

    async def _consult(self, consult: engine.Consult) -> None:
        """One error fails the attempt, so a dead extender costs a gang one timeout, not one a member."""
        asking = [asyncio.create_task(self._extenders.answer(question)) for question in consult.questions]
        try:
            for next_done in asyncio.as_completed(asking):
                if (answer := await next_done).error:
                    answers = [answer] * len(asking)
                    break
            else:
                answers = [task.result() for task in asking]
        except Exception as error:
            answers = [engine.Answer(error=f"consulting extenders failed: {error}")] * len(asking)
        finally:
            for task in asking:
                task.cancel()
        self._core.tell(self._scheduler.answered, consult, answers)


async def _awaited(task: Callable[[PluginApi], Awaitable[None]], api: PluginApi) -> None:
    await task(api)
