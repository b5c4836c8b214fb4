"""Which nodes have pods that could be made to leave, or will leave by themselves, or are only held for."""

import numpy as np

from muster.state.arrays import Mask, Vector
from muster.state.cluster import Cluster
from muster.state.counts import RowCounts
from muster.state.placement import Index, Placement, PlacementState

_MAX_AMOUNT = 2**52


class Occupants(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._by_priority: dict[int, RowCounts] = {}
        self._leaving = RowCounts()
        self._batch = RowCounts()
        self._held: dict[str, RowCounts] = {}

    def any_below(self, priority: int) -> bool:
        return bool(self._by_priority) and min(self._by_priority) < priority

    def below(self, priority: int) -> Mask:
        mask = np.zeros(self._nodes.size, np.bool_)
        for other, counts in self._by_priority.items():
            if other < priority:
                mask |= counts.column(self._nodes.size) > 0
        return mask

    def leaving(self) -> Mask:
        return self._leaving.column(self._nodes.size) > 0

    def batch(self) -> Mask:
        return self._batch.column(self._nodes.size) > 0

    @property
    def any_held(self) -> bool:
        return any(self._held.values())

    def held(self, resource: str) -> Vector:
        """How much of a resource is held on each node, by nominations and reservations."""
        column: Vector = (self._held.get(resource) or RowCounts(np.int64)).column(self._nodes.size)
        return column

    def placed(self, placement: Placement) -> None:
        if placement.pod.priority not in self._by_priority:
            self._by_priority[placement.pod.priority] = RowCounts()
        self._account(placement, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        self._account(placement, -1)
        if not self._by_priority[placement.pod.priority].by_row:
            del self._by_priority[placement.pod.priority]

    def _account(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        self._by_priority[pod.priority].add(placement.row, change)
        if pod.is_batch:
            self._batch.add(placement.row, change)
        if pod.deletion_deadline is not None or placement.evicted_at is not None:
            self._leaving.add(placement.row, change)
        if placement.state is PlacementState.HELD:
            for resource, amount in pod.requests.amounts:
                if resource not in self._held:
                    self._held[resource] = RowCounts(np.int64)
                self._held[resource].add(placement.row, change * min(amount, _MAX_AMOUNT))
