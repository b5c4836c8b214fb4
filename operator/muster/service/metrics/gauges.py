"""The metrics that are read off the engine's state when they are scraped."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.engine.holds import Reservation
from muster.engine.scheduler import Scheduler
from muster.kube.writer import Precedence, Writer

_PATIENCE_SECONDS = 0.5
_USUAL_REASONS = ("Unschedulable", "Preempting", "WaitingForMembers", "PodGroupNotFound")


class Gauges(Collector):
    """Scrapes come on another thread. If the engine's is too busy to answer, the last reading stands."""

    def __init__(self, scheduler: Scheduler, writer: Writer, is_leading: Callable[[], bool]) -> None:
        self._scheduler = scheduler
        self._writer = writer
        self._is_leading = is_leading
        self._loop = asyncio.get_running_loop()
        self._last: list[Metric] = []

    def collect(self) -> list[Metric]:
        read: Future[None] = Future()

        def refresh() -> None:
            self._last = list(self._read())
            read.set_result(None)

        self._loop.call_soon_threadsafe(refresh)
        with suppress(TimeoutError):
            read.result(_PATIENCE_SECONDS)
        return self._last

    def _read(self) -> Iterator[Metric]:
        scheduler, context = self._scheduler, self._scheduler.context
        leading = {("muster",): self._is_leading()}
        yield _gauge("leader_election_master_status", "Whether this replica leads.", leading, "name")

        queues = {**context.queue.sizes(), "gated": len(scheduler.roster.gated)}
        yield _gauge("scheduler_pending_pods", "Pods in each queue.", _labelled(queues), "queue")
        rejected: Counter[tuple[str, ...]] = Counter()
        for unit, interest in context.queue.waiting():
            for plugin in interest.rejectors:
                rejected[plugin, unit.framework.name] += len(unit.members)
        yield _gauge(
            "scheduler_unschedulable_pods",
            "Unschedulable pods, by the plugins that may be why.",
            rejected,
            "plugin",
            "profile",
        )
        sizes = {
            "nodes": context.cluster.nodes.count,
            "pods": len(context.cluster.placements),
            "assumed_pods": len(scheduler.barrier.assumed),
        }
        yield _gauge("scheduler_cache_size", "Objects in the scheduler's state.", _labelled(sizes), "type")

        reasons = Counter(dict.fromkeys(_USUAL_REASONS, 0))
        reasons.update(
            condition.reason for gang, condition in scheduler.reporter.conditions() if gang.census().live
        )
        yield _gauge(
            "muster_gangs_waiting",
            "Gangs that have members and lack their quorum.",
            _labelled(reasons),
            "reason",
        )
        since = (unit.complete_since for unit, _ in context.queue.waiting() if unit.is_quorum)
        longest = context.now() - min(since, default=context.now())
        yield _gauge(
            "muster_gang_longest_wait_seconds",
            "For how long the oldest complete gang has lacked room.",
            {(): max(longest, 0)},
        )
        yield _gauge(
            "muster_gangs_partly_bound",
            "Gangs that have members bound and never had their quorum.",
            {(): len(context.gangs.half_started)},
        )
        kept = [hold for hold in context.holds if isinstance(hold, Reservation)]
        yield _gauge("muster_reservations", "Gangs for which room is kept.", {(): len(kept)})
        yield _gauge(
            "muster_reserved_pods",
            "Members for which room is kept.",
            {(): sum(len(hold.placements) for hold in kept)},
        )
        yield _gauge(
            "muster_reserved_nodes",
            "Nodes on which room is kept.",
            {(): len({row for hold in kept for row in hold.rows})},
        )

        backlog = {each.name.lower(): self._writer.backlog(each) for each in Precedence}
        yield _gauge(
            "muster_pending_writes", "Writes that are queued or in flight.", _labelled(backlog), "precedence"
        )
        yield CounterMetricFamily(
            "muster_events_dropped", "Events dropped from a full backlog.", self._writer.dropped_events
        )


def _labelled(values: Mapping[str, int]) -> dict[tuple[str, ...], float]:
    return {(label,): value for label, value in values.items()}


def _gauge(name: str, description: str, values: Mapping[Any, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(name, description, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, float(value))
    return family
