"""How many pods of some description are on each node, kept up to date as pods come and go."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement
from muster.state.pod_query import PodQuery
from muster.state.selector_index import SelectorIndex

_MAX_QUERIES = 1024
_MAX_INDEXED_KEYS = 32
_MAX_KEYS_A_QUERY = 4


class RowCounts:
    """A count for each row. It costs a column only once it has been read as one."""

    __slots__ = ("_column", "_dtype", "by_row")

    def __init__(self, dtype: DTypeLike = np.int32) -> None:
        self._dtype = dtype
        self.by_row: dict[int, int] = {}
        self._column: NDArray[Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.by_row)

    def add(self, row: int, change: int) -> None:
        self.by_row[row] = count = self.by_row.get(row, 0) + change
        if not count:
            del self.by_row[row]
        if self._column is not None and row < len(self._column):
            self._column[row] = count

    def column(self, size: int) -> NDArray[Any]:
        """Not to be written to."""
        if self._column is None or len(self._column) != size:
            self._column = np.zeros(size, self._dtype)
            self._column[list(self.by_row)] = list(self.by_row.values())
        return self._column


class PodCounts(Index):
    """Counts the placed pods for each query that has been asked lately."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._counts: OrderedDict[PodQuery, RowCounts] = OrderedDict()
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()
        # Spares a new query the scan of every pod: by label key, then value.
        self._labelled: dict[str, dict[str, set[Placement]]] = {}
        cluster.stores["Namespace"].subscribe(self._namespace_changed)

    def of(self, query: PodQuery) -> RowCounts:
        counts = self._counts.get(query)
        if counts is not None:
            self._counts.move_to_end(query)
            return counts
        if len(self._counts) >= _MAX_QUERIES:
            self._forget(next(iter(self._counts)))
        counts = self._counts[query] = RowCounts()
        for selector in query.leads:
            self._queries.add(selector, query)
        for placement in self._candidates(query):
            if count := self.count(query, placement.pod):
                counts.add(placement.row, count)
        return counts

    def count(self, query: PodQuery, pod: Pod) -> int:
        return query.count(pod, self._cluster.namespace_labels)

    def counting(self, pod: Pod) -> list[tuple[PodQuery, int]]:
        """The queries in use that count this pod, each with what it counts for."""
        queries = dict.fromkeys(self._queries.candidates(pod.labels))
        return [(query, count) for query in queries if (count := self.count(query, pod))]

    def placed(self, placement: Placement) -> None:
        if self._counts:
            self._account(placement, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        if self._counts:
            self._account(placement, -1)

    def _account(self, placement: Placement, change: int) -> None:
        for query in dict.fromkeys(self._queries.candidates(placement.pod.labels)):
            if count := self.count(query, placement.pod):
                self._counts[query].add(placement.row, change * count)
        for key, by_value in self._labelled.items():
            value = placement.pod.labels.get(key)
            if value is None:
                continue
            if change > 0:
                by_value.setdefault(value, set()).add(placement)
            elif len(by_value[value]) > 1:
                by_value[value].remove(placement)
            else:
                del by_value[value]

    def _candidates(self, query: PodQuery) -> Iterable[Placement]:
        """To index a key takes a scan of all pods, so a query with many keys is better served by one scan."""
        anchors = [anchor for selector in query.leads if (anchor := selector.anchor)]
        if len(anchors) < len(query.leads) or len({each.key for each in anchors}) > _MAX_KEYS_A_QUERY:
            return self._cluster.placements.values()
        found: set[Placement] = set()
        for anchor in anchors:
            by_value = self._by_value(anchor.key)
            found.update(*(by_value.get(value, ()) for value in anchor.values))
        return found

    def _by_value(self, key: str) -> dict[str, set[Placement]]:
        by_value = self._labelled.get(key)
        if by_value is None:
            if len(self._labelled) >= _MAX_INDEXED_KEYS:
                del self._labelled[next(iter(self._labelled))]
            by_value = self._labelled[key] = {}
            for placement in self._cluster.placements.values():
                if (value := placement.pod.labels.get(key)) is not None:
                    by_value.setdefault(value, set()).add(placement)
        return by_value

    def _forget(self, query: PodQuery) -> None:
        del self._counts[query]
        for selector in query.leads:
            self._queries.remove(selector, query)
        if not self._counts:
            self._labelled.clear()

    def _namespace_changed(self, old: Json | None, new: Json | None) -> None:
        for query in list(self._counts):
            if any(selector.namespace_selector is not None for selector in query.selectors):
                self._forget(query)
