"""A Prometheus histogram for one thread to write to.

prometheus_client's takes two locks and scans its buckets for each observation, and a pod makes four.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Series:
    __slots__ = ("_bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self.counts = [0] * len(bounds)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.total += value


class Histogram(Collector):
    def __init__(self, name: str, description: str, buckets: Sequence[float], labels: Sequence[str]) -> None:
        self._name, self._description, self._labels = name, description, labels
        self._bounds = [*buckets, inf]
        self._series = defaultdict[tuple[str, ...], Series](lambda: Series(self._bounds))

    def labels(self, *values: str) -> Series:
        return self._series[values]

    def remove(self, *values: str) -> None:
        del self._series[values]

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._description, labels=self._labels)
        bounds = list(map(floatToGoString, self._bounds))
        for values, series in self._series.copy().items():
            family.add_metric(values, list(zip(bounds, accumulate(series.counts), strict=True)), series.total)
        yield family
