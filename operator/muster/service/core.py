"""The engine, as the tasks of the event loop share it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from muster.engine import InconsistentState, Scheduler

log = logging.getLogger(__name__)


async def failure_of(work: Awaitable[object]) -> str | None:
    """What went wrong, if anything. The engine waits for every outcome, so no failure may go unanswered."""
    try:
        await work
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return "something that it awaited was cancelled"
    except Exception as error:
        return str(error) or type(error).__name__
    return None


class Core:
    """The engine never awaits, so on one event loop calls into it cannot overlap, and need no lock."""

    def __init__(self, make_scheduler: Callable[[Callable[[], Any]], Scheduler]) -> None:
        """`make_scheduler` is given the function by which any thread can wake the scheduling loop."""
        loop = asyncio.get_running_loop()
        self.stirred = asyncio.Event()
        """Set when the engine may have something new to do."""
        self.scheduler = make_scheduler(partial(loop.call_soon_threadsafe, self.stirred.set))
        self.tasks: dict[asyncio.Task[None], bool] = {}
        """Each with whether shutdown waits for it."""
        self.failed: asyncio.Future[None] = loop.create_future()
        """It fails if the engine's state can no longer be trusted."""
        self._stores_changed = asyncio.Event()

    def tell(self, method: Callable[..., object], *arguments: Any) -> None:
        """Pass something in. An object that cannot be read is logged, and the rest goes on."""
        if self.failed.done():
            return
        try:
            method(*arguments)
        except InconsistentState as error:
            self.failed.set_exception(error)
        except Exception:
            log.exception("Could not take in a change")
        self.stirred.set()

    def stores_changed(self) -> None:
        self._stores_changed.set()
        self._stores_changed.clear()

    async def next_store_change(self) -> None:
        await self._stores_changed.wait()

    def spawn(self, work: Coroutine[Any, Any, None], name: str, must_finish: bool = True) -> None:
        """Run work that must not hold up the loop."""
        task = asyncio.create_task(work, name=name)
        self.tasks[task] = must_finish
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        del self.tasks[task]
        if not task.cancelled() and (error := task.exception()):
            log.error(
                "Failed to %s: %s",
                task.get_name(),
                error,
                exc_info=error if log.isEnabledFor(logging.DEBUG) else None,
            )
