"""Reconciles TeamQueues into the scheduler, a burst of changes at a time."""

import asyncio
import logging
import time

from muster.objects.wire import Json
from muster.reconcile.team_queues import TeamQueues
from muster.service.core import Core
from muster.service.execute.queue_statuses import QueueStatuses

log = logging.getLogger(__name__)

_QUIET_SECONDS = 0.1
"""A burst of changes has ended after this long without one."""
_PATIENCE_SECONDS = 1.0
"""For how long a burst may hold up attempts, and how often a longer one is put in force."""


class Queues:
    """To put queues in force recounts every pod, so changes that come together are applied together."""

    def __init__(self, core: Core, queues: TeamQueues, statuses: QueueStatuses) -> None:
        self.is_settling = False
        """Whether attempts should wait for changes that are about to be put in force."""
        self._core = core
        self._queues = queues
        self._statuses = statuses
        self._changed = asyncio.Event()
        self._changed_at = 0.0

    def update(self, manifest: Json) -> None:
        if self._queues.update(manifest):
            self._note_change()

    def delete(self, manifest: Json) -> None:
        log.info("TeamQueue %s was deleted", manifest["metadata"]["name"])
        self._queues.delete(manifest["metadata"]["uid"])
        self._statuses.forget(manifest["metadata"]["uid"])
        self._note_change()

    def take_over(self) -> None:
        """Call before the first attempt."""
        self.is_settling = False
        self._queues.take_over()

    async def run(self, listed: asyncio.Event) -> None:
        """Runs until cancelled. Nothing is applied before `listed`, since half a tree is not sound."""
        await listed.wait()
        while True:
            await self._changed.wait()
            apply_at = time.monotonic() + _PATIENCE_SECONDS
            while (now := time.monotonic()) < (quiet_at := self._changed_at + _QUIET_SECONDS):
                if now >= apply_at:
                    self._apply()
                    apply_at = time.monotonic() + _PATIENCE_SECONDS
                    # Rebuilding may take longer than the quiet, and no change arrives meanwhile.
                    await asyncio.sleep(_QUIET_SECONDS)
                else:
                    await asyncio.sleep(min(quiet_at, apply_at) - now)
            self._changed.clear()
            self._apply()
            self._statuses.hurry()

    def _note_change(self) -> None:
        self._changed_at = time.monotonic()
        if not self._changed.is_set():
            self._changed.set()
            self.is_settling = True

    def _apply(self) -> None:
        self.is_settling = False
        self._core.tell(self._queues.apply)
