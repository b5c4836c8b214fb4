"""The metrics that are read off the engine's state when they are scraped."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.api.teamqueue import QUEUE_LIMIT_REACHED, QUEUE_NOT_ALLOWED, QUEUE_NOT_FOUND
from muster.engine import Scheduler
from muster.kube.writer import Precedence, Writer
from muster.objects.pod import Pod
from muster.objects.quantity import CPU, MEMORY, PODS
from muster.reconcile.team_queues import TeamQueues
from muster.service.metrics.overview import overview_gauges
from muster.service.metrics.queues import queue_gauges

_PATIENCE_SECONDS = 0.5
_USUAL_REASONS = (
    "Unschedulable",
    "Preempting",
    "WaitingForMembers",
    "PodGroupNotFound",
    QUEUE_LIMIT_REACHED,
    QUEUE_NOT_FOUND,
    QUEUE_NOT_ALLOWED,
)
_USUAL_RESOURCES = (CPU, MEMORY, PODS)


class Gauges(Collector):
    """Scrapes come on another thread. If the engine's is too busy to answer, the last reading stands."""

    def __init__(
        self, scheduler: Scheduler, queues: TeamQueues, writer: Writer, is_leading: Callable[[], bool]
    ) -> None:
        self._scheduler = scheduler
        self._queues = queues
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
        view, now = self._scheduler.view(), self._scheduler.now()
        leading = {("muster",): self._is_leading()}
        yield _gauge("leader_election_master_status", "Whether this replica leads.", leading, "name")

        queues = view.queue_sizes()
        yield _gauge("scheduler_pending_pods", "Pods in each queue.", _labelled(queues), "queue")
        yield _gauge(
            "scheduler_unschedulable_pods",
            "Unschedulable pods, by the plugins that may be why.",
            view.unschedulable_counts(),
            "plugin",
            "profile",
        )
        sizes = {
            "nodes": view.cluster.nodes.count,
            "pods": len(view.cluster.placements),
            "assumed_pods": view.assumed_count,
        }
        yield _gauge("scheduler_cache_size", "Objects in the scheduler's state.", _labelled(sizes), "type")

        reasons = Counter(dict.fromkeys(_USUAL_REASONS, 0))
        reasons.update(view.gang_reasons())
        yield _gauge(
            "muster_gangs_waiting",
            "Gangs that have members and lack their quorum.",
            _labelled(reasons),
            "reason",
        )
        longest = now - (view.longest_waiting_since() or now)
        yield _gauge(
            "muster_gang_longest_wait_seconds",
            "For how long the oldest complete gang has lacked room.",
            {(): max(longest, 0)},
        )
        partly_bound = view.partly_bound()
        yield _gauge(
            "muster_gangs_partly_bound",
            "Gangs that are below their quorum, with members both bound and pending.",
            {(): len(partly_bound)},
        )
        yield _gauge(
            "muster_gangs_partly_bound_requests",
            "What the bound members of those gangs request, in cores, bytes or units.",
            _labelled(_requests(chain.from_iterable(partly_bound), view.cluster.nodes.is_offered)),
            "resource",
        )
        kept = [hold for hold in view.holds() if hold.kind == "Reservation"]
        yield _gauge("muster_reservations", "Gangs for which room is kept.", {(): len(kept)})
        yield _gauge(
            "muster_reserved_pods",
            "Members for which room is kept.",
            {(): sum(len(hold.pods) for hold in kept)},
        )
        yield _gauge(
            "muster_reserved_nodes",
            "Nodes on which room is kept.",
            {(): len({node for hold in kept for _, node in hold.pods})},
        )

        yield from queue_gauges(view.queues(), self._queues.declared)
        yield from overview_gauges(view)

        backlog = {each.name.lower(): self._writer.backlog(each) for each in Precedence}
        yield _gauge(
            "muster_pending_writes", "Writes that are queued or in flight.", _labelled(backlog), "precedence"
        )
        yield CounterMetricFamily(
            "muster_events_dropped", "Events dropped from a full backlog.", self._writer.dropped_events
        )


def _requests(pods: Iterable[Pod], is_offered: Callable[[str], bool]) -> Mapping[str, float]:
    """The pods' total of each resource that a node offers. A pod may name any other, without bound."""
    totals = Counter(dict.fromkeys(_USUAL_RESOURCES, 0))
    for pod in pods:
        totals.update({name: amount for name, amount in pod.requests.amounts if is_offered(name)})
    return {**totals, CPU: totals[CPU] / 1000}


def _labelled(values: Mapping[str, float]) -> dict[tuple[str, ...], float]:
    return {(label,): value for label, value in values.items()}


def _gauge(name: str, description: str, values: Mapping[Any, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(name, description, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, float(value))
    return family
