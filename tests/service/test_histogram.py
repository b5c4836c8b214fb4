import prometheus_client
from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

from muster.service.metrics.histogram import Histogram


def test_it_is_scraped_exactly_as_the_librarys_is():
    disable_created_metrics()
    ours, theirs, buckets = CollectorRegistry(), CollectorRegistry(), [0.001, 1, 2.5, 2**21]
    ours.register(histogram := Histogram("wait_seconds", "A wait.", buckets, ["result"]))
    peer = prometheus_client.Histogram(
        "wait_seconds", "A wait.", ["result"], buckets=buckets, registry=theirs
    )
    for each in (histogram, peer):
        each.labels("unused")
        each.labels("removed").observe(1)
        each.remove("removed")
        for value in (0, 0.001, 0.5, 1, 1.0001, 1e9):
            each.labels("ok").observe(value)
    assert generate_latest(ours) == generate_latest(theirs)
