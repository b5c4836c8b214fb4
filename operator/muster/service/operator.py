"""Puts the operator together, starts it in order, and stops it without leaving a gang half bound."""

import asyncio
import gc
import logging
import random
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from muster.api.releases import Release
from muster.engine import Backoff, InconsistentState, Scheduler
from muster.errors import UserError
from muster.framework.status import PluginError
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import KubeError, explain
from muster.kube.version import server_release
from muster.kube.writer import Precedence, Writer
from muster.plugins.registry import installed
from muster.reconcile.profiles import Policy
from muster.reconcile.team_queues import TeamQueues
from muster.service.core import Core
from muster.service.execute.backlogs import Backlogs
from muster.service.execute.binder import ApiExecutor
from muster.service.execute.evictor import Evictor
from muster.service.execute.queue_statuses import QueueStatuses
from muster.service.execute.statuses import StatusWriter
from muster.service.extenders.client import Extenders
from muster.service.garbage import collect_garbage
from muster.service.leadership import Leadership
from muster.service.loop import Loop
from muster.service.metrics.gauges import Gauges
from muster.service.metrics.recorded import Metrics
from muster.service.options import Options
from muster.service.release import ReleaseMonitor
from muster.service.requests import PluginApi
from muster.service.signals import claim_signals
from muster.service.watch import sources
from muster.service.watch.handlers import run_kopf
from muster.service.watch.profiles import Profiles
from muster.service.watch.team_queues import Queues

log = logging.getLogger(__name__)

_FINISH_BINDING_SECONDS = 50.0
_FINISH_REPORTING_SECONDS = 1.0


async def run(options: Options) -> bool:
    """False after SIGTERM or SIGINT. True if it has stopped so as to start again, under another release.

    Raises UserError if it cannot start, or loses the Lease.
    """
    async with Client(load_credentials(options.kubeconfig)) as client, Extenders(client) as extenders:
        try:
            operator = Operator(options, client, extenders, await server_release(client))
        except KubeError as error:
            raise UserError(explain(error)) from None
        except PluginError as error:
            raise UserError(str(error)) from None
        return await operator.run()


class Operator:
    def __init__(
        self, options: Options, client: Client, extenders: Extenders, server: Release | None
    ) -> None:
        metrics, backoff = Metrics(), Backoff(*options.backoff_seconds)
        self._monitor = ReleaseMonitor(server, options.release, metrics.registry)
        registry = installed(self._monitor.release)
        self._client = client
        self._writer = writer = Writer()
        self._core = core = Core(
            lambda notify: Scheduler(
                registry, client.clock.now, random.Random(), observer=metrics, backoff=backoff, notify=notify
            )
        )
        scheduler = core.scheduler
        statuses = StatusWriter(scheduler, client, writer)
        self._policy = Policy(
            scheduler, registry, options.profiles, replaces_default=options.replaces_default
        )
        self._profiles = Profiles(self._policy, statuses, metrics, client.clock.now)
        queues = TeamQueues(scheduler)
        self._queue_statuses = QueueStatuses(core, queues, statuses, lambda: self._loop.is_busy())
        self._queues = Queues(core, queues, self._queue_statuses)
        self._executor = ApiExecutor(core, client, writer, extenders)
        self._backlogs = Backlogs(scheduler.view(), client, writer, lambda: self._loop.is_busy())
        evictor = Evictor(core, client, writer, statuses)
        self._loop = Loop(
            core,
            self._executor,
            evictor,
            statuses,
            extenders,
            PluginApi(core, client),
            metrics,
            lambda: self._queues.is_settling,
        )
        self._leadership = Leadership(options, metrics.registry, lambda: self._loop.heartbeat)
        client.may_write = self._leadership.may_write
        metrics.registry.register(Gauges(scheduler, queues, writer, lambda: self._loop.is_leading))
        self._informers = sources.informers(core, client, self._profiles, self._queues)
        self._reflectors = sources.reflectors(core, client, lambda: self._loop.is_far_ahead)
        self._is_elected = options.election.leader_elect
        self._listed = asyncio.Event()
        self._stop = asyncio.Event()
        self._tasks: list[asyncio.Future[Any]] = []

    async def run(self) -> bool:
        """Returns whether to start again."""
        self._claim_signals()
        self._leadership.start()
        ended = asyncio.wrap_future(self._leadership.ended)
        self._start(collect_garbage(), "collect garbage")
        self._start(self._writer.run(), "write")
        self._start(self._loop.run(), "schedule")
        for reflector in self._reflectors:
            self._start(reflector.run(), f"watch {reflector.kind}")
        for informer in self._informers:
            self._start(informer.run(), f"list {informer.resource}")
            kopf = run_kopf(self._client.credentials, informer, self._claim_signals)
            self._start(kopf, f"watch {informer.resource}")
        self._start(self._queues.run(self._listed), "apply TeamQueues")
        self._start(self._lead(), "lead")
        self._start(self._monitor.until_changed(partial(server_release, self._client)), "watch the release")
        release_changed = self._tasks[-1]
        self._start(self._stop.wait(), "wait for a signal")
        try:
            done, _ = await asyncio.wait([*self._tasks, ended], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            await self._finish()
            return release_changed in done and not self._stop.is_set()
        except InconsistentState as error:
            log.critical("The scheduler's state cannot be trusted any more", exc_info=error)
            raise UserError(
                f"stopped after a fault in muster itself, so as to start afresh: {error}"
            ) from None
        finally:
            self._client.may_write = lambda: False
            self._leadership.stop()
            for task in (*self._tasks, *self._core.tasks):
                task.cancel()
            await asyncio.wait([ended, *self._tasks], timeout=5)
            for task in (ended, *self._tasks):
                if task.done() and not task.cancelled():
                    task.exception()  # Only the first failure is worth telling.

    def _start(self, work: Coroutine[Any, Any, object], name: str) -> None:
        self._tasks.append(asyncio.create_task(work, name=name))

    def _claim_signals(self) -> None:
        claim_signals(self._stop)

    async def _lead(self) -> None:
        scheduler = self._core.scheduler
        await asyncio.gather(*(each.synced.wait() for each in self._informers + self._reflectors))
        self._listed.set()
        gc.freeze()
        view = scheduler.view()
        log.info(
            "Listed %d nodes, %d bound and %d unbound pods",
            view.cluster.nodes.count,
            len(view.cluster.placements),
            view.pending_count,
        )
        self._monitor.announce()
        for source in self._informers + self._reflectors:
            source.absence.announce()
        self._leadership.synced.set_result(None)
        await asyncio.wrap_future(self._leadership.leading)
        if self._is_elected:
            # What the last leader gave away is taken, whether or not the watches have shown it yet.
            await asyncio.gather(
                *(each.catch_up() for each in self._reflectors if each.served),
                *(each.catch_up() for each in self._informers),
            )
        self._loop.is_leading = True
        self._core.tell(self._queues.take_over)
        self._core.tell(scheduler.take_over)
        self._core.tell(self._profiles.lead)
        log.info("Scheduling for %s", ", ".join(sorted(self._policy.scheduler_names)))
        await asyncio.gather(self._queue_statuses.run(), self._backlogs.run())

    async def _finish(self) -> None:
        if not self._loop.is_leading:
            return
        log.info("Stopping, once the bindings that have begun are done")
        self._loop.is_leading = False
        self._executor.stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_BINDING_SECONDS):
                while True:
                    begun = [task for task, must_finish in self._core.tasks.items() if must_finish]
                    if not (begun or self._writer.backlog(Precedence.BIND)):
                        break
                    await asyncio.gather(self._writer.drain(Precedence.BIND), *begun, return_exceptions=True)
        with suppress(TimeoutError):
            self._loop.flush()
            async with asyncio.timeout(_FINISH_REPORTING_SECONDS):
                await self._writer.drain()
