"""A heap of units."""

import heapq
import itertools
from collections.abc import Iterator

from muster.engine.unit import Unit


class UnitHeap:
    """Units by their sort key."""

    def __init__(self) -> None:
        self._heap: list[tuple[tuple[float, ...], int, Unit]] = []
        self._tickets: dict[Unit, int] = {}
        self._numbers = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def __iter__(self) -> Iterator[Unit]:
        return iter(self._tickets)

    def add(self, unit: Unit) -> None:
        self._tickets[unit] = ticket = next(self._numbers)
        heapq.heappush(self._heap, (unit.key, ticket, unit))

    def remove(self, unit: Unit) -> None:
        del self._tickets[unit]
        if not self._tickets:
            self._heap.clear()
        elif self._heap[0][2] is unit:
            heapq.heappop(self._heap)
        elif len(self._heap) > 2 * len(self._tickets) + 64:
            self._heap = sorted(entry for entry in self._heap if self._tickets.get(entry[2]) == entry[1])

    def head(self) -> Unit:
        while self._tickets.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][2]
