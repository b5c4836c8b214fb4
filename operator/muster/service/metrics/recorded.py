"""Prometheus metrics: kube-scheduler's under its names, and muster's own for gangs and profiles.

No label takes its value from a pod, a gang or a node, so none can grow with the cluster.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from muster.engine import Observer
from muster.framework.runtime import UNTIMED

# A prime, so that it does not fall into step with the number of points that an attempt runs.
_TIMED_ONE_IN = 47
_MAX_ATTEMPTS_LABEL = 15


def _buckets(start: float, factor: float, count: int) -> list[float]:
    return [start * factor**step for step in range(count)]


class _Series(dict[tuple[Any, ...], Any]):
    """By metric and label values. A metric's `labels()` locks and validates, at more cost than counting."""

    def add(self, key: tuple[Any, ...]) -> Any:
        metric, *labels = key
        return self.setdefault(key, metric.labels(*labels))

    __missing__ = add


class Metrics(Observer):
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._series = _Series()
        self._turns = itertools.count()

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, registry=self.registry)

        def histogram(name: str, description: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, description, labels, registry=self.registry, buckets=buckets)

        self._attempts = counter(
            "scheduler_schedule_attempts_total", "Attempts to schedule pods.", "result", "profile"
        )
        self._attempt_seconds = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time of an attempt, binding included.",
            _buckets(0.001, 2, 15),
            "result",
            "profile",
        )
        self._algorithm_seconds = histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time of an attempt, without binding.",
            _buckets(0.001, 2, 15),
        )
        self._point_seconds = histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "Time in an extension point, for a sample of its runs.",
            _buckets(0.0001, 2, 12),
            "extension_point",
            "status",
            "profile",
        )
        self._incoming = counter(
            "scheduler_queue_incoming_pods_total", "Pods added to each queue.", "queue", "event"
        )
        self._pod_attempts = histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", _buckets(1, 2, 5)
        )
        self._pod_seconds = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from entering the queue to being bound.",
            _buckets(0.01, 2, 20),
            "attempts",
        )
        self._preemptions = counter("scheduler_preemption_attempts_total", "Preemptions that found room.")
        self._victims = histogram(
            "scheduler_preemption_victims", "Victims of a preemption.", _buckets(1, 2, 7)
        )
        self._permit_seconds = histogram(
            "scheduler_permit_wait_duration_seconds",
            "Time of a wait in Permit.",
            _buckets(0.001, 2, 15),
            "result",
        )
        self._timeouts = counter(
            "muster_permit_timeouts_total", "Waits in Permit, or for victims, that ran out.", "profile"
        )
        self._gang_seconds = histogram(
            "muster_gang_start_duration_seconds",
            "Time from a gang having its members to their being bound.",
            _buckets(0.1, 2, 20),
            "profile",
        )
        self._broken = counter(
            "muster_gangs_broken_total", "Gangs that preemption pushed below their quorum."
        )
        self._reloads = counter(
            "muster_profile_reloads_total", "Generations of profiles that were read.", "result"
        )
        self._ready = Gauge(
            "muster_profile_ready",
            "Whether a profile's latest generation is in force.",
            ["profile"],
            registry=self.registry,
        )
        for result in ("success", "invalid"):
            self._reloads.labels(result)

    def profile_reloaded(self, is_valid: bool) -> None:
        self._reloads.labels("success" if is_valid else "invalid").inc()

    def profile_changed(self, name: str, is_ready: bool) -> None:
        self._ready.labels(name).set(is_ready)

    def profile_deleted(self, name: str) -> None:
        self._ready.remove(name)

    def serving_changed(self, name: str, is_served: bool) -> None:
        """Series come with a scheduler name, so that rates start from zero, and go with it."""
        if is_served:
            attempts = [(self._attempts, result, name) for result in ("scheduled", "unschedulable", "error")]
            for key in ((self._timeouts, name), (self._gang_seconds, name), *attempts):
                self._series.add(key)
            return
        by_profile = (
            self._attempts,
            self._attempt_seconds,
            self._point_seconds,
            self._timeouts,
            self._gang_seconds,
        )
        for metric, *labels in list(self._series):
            if metric in by_profile and labels[-1] == name:
                metric.remove(*labels)
                del self._series[metric, *labels]

    def algorithm_ran(self, seconds: float) -> None:
        self._algorithm_seconds.observe(seconds)

    def timed(self, profile: str, point: str) -> AbstractContextManager[object]:
        return UNTIMED if next(self._turns) % _TIMED_ONE_IN else self._time(profile, point)

    @contextmanager
    def _time(self, profile: str, point: str) -> Iterator[None]:
        started, status = time.perf_counter(), "Error"
        try:
            yield
            status = "Success"
        finally:
            self._series[self._point_seconds, point, status, profile].observe(time.perf_counter() - started)

    def queued(self, queue: str, event: str, pods: int) -> None:
        self._series[self._incoming, queue, event].inc(pods)

    def attempted(self, profile: str, result: str, pods: int, seconds: float) -> None:
        self._series[self._attempts, result, profile].inc(pods)
        self._series[self._attempt_seconds, result, profile].observe(seconds)

    def preemption_attempted(self, victims: int) -> None:
        self._preemptions.inc()
        self._victims.observe(victims)

    def permit_ended(self, result: str, seconds: float) -> None:
        self._series[self._permit_seconds, result].observe(seconds)

    def wait_timed_out(self, profile: str) -> None:
        self._series[self._timeouts, profile].inc()

    def pod_bound(self, attempts: int, seconds: float) -> None:
        self._pod_attempts.observe(attempts)
        label = str(attempts) if attempts < _MAX_ATTEMPTS_LABEL else f"{_MAX_ATTEMPTS_LABEL}+"
        self._series[self._pod_seconds, label].observe(seconds)

    def gang_started(self, profile: str, seconds: float) -> None:
        self._series[self._gang_seconds, profile].observe(max(seconds, 0))

    def gang_broken(self) -> None:
        self._broken.inc()
