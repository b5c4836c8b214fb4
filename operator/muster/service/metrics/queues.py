"""The TeamQueues' gauges, of which there are only so many however many queues there are."""

from collections.abc import Iterator, Mapping
from itertools import islice

from prometheus_client.core import GaugeMetricFamily, Metric

from muster.engine import QueueReport
from muster.objects.quantity import CPU
from muster.reconcile.team_queues import Declared

MAX_QUEUES = 200
MAX_RESOURCES = 4

_AMOUNTS = {
    "guaranteed": "What a TeamQueue is guaranteed",
    "limit": "The most that a TeamQueue may use",
    "used": "What a TeamQueue's bound pods request",
    "share": "What a TeamQueue is due just now",
    "pending": "What a TeamQueue's waiting pods request",
}


def queue_gauges(reports: Mapping[str, QueueReport], declared: Mapping[str, Declared]) -> Iterator[Metric]:
    """Queues nearest the top of the tree get series first, since their figures cover those beneath."""
    names = sorted(reports, key=lambda name: (_depth(name, reports), name))
    shown = names[:MAX_QUEUES]
    for field, description in _AMOUNTS.items():
        family = GaugeMetricFamily(
            f"muster_queue_{field}", f"{description}, in cores, bytes or units.", labels=("queue", "resource")
        )
        for name in shown:
            for measure, report in islice(reports[name].resources.items(), MAX_RESOURCES):
                if (amount := getattr(report, field)) is not None:
                    family.add_metric((name, str(measure)), amount / (1000 if measure.resource == CPU else 1))
        yield family
    waiting = {name: reports[name].waiting for name in shown}
    yield _by_queue("muster_queue_waiting", "Pods and gangs that wait in a TeamQueue.", waiting)

    # These two raise alerts, so a queue in trouble gets a series wherever it is in the tree.
    unmet = [name for name in names if reports[name].has_unmet_guarantee][:MAX_QUEUES]
    yield _by_queue(
        "muster_queue_guarantee_unmet",
        "Whether work that is within a guarantee waits in a TeamQueue.",
        dict.fromkeys(shown, 0) | dict.fromkeys(unmet, 1),
    )
    refused = sorted(name for name, each in declared.items() if each.fault)[:MAX_QUEUES]
    yield _by_queue(
        "muster_queue_ready",
        "Whether the latest generation of a TeamQueue is in force.",
        {name: 1 for name in shown if name in declared} | dict.fromkeys(refused, 0),
    )
    yield GaugeMetricFamily(
        "muster_queues_omitted", "Queues whose amounts have no series.", len(names) - len(shown)
    )


def _depth(name: str, reports: Mapping[str, QueueReport]) -> int:
    parent = reports[name].parent
    return 1 + _depth(parent, reports) if parent else 0


def _by_queue(name: str, description: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=("queue",))
    for queue, value in values.items():
        family.add_metric((queue,), value)
    return family
