"""A heap of units in which each TeamQueue offers its first, and the policy orders the offers."""

import heapq
import itertools
from collections.abc import Iterable

from muster.engine.policy.queues import Order, QueuePolicy
from muster.engine.queue.heap import UnitHeap
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit


class FairHeap(UnitHeap):
    """Units that are in no TeamQueue go before all others, in their own order."""

    def __init__(self, policy: QueuePolicy) -> None:
        super().__init__()
        self._policy = policy
        self._leaves: dict[Queue, UnitHeap] = {}
        self._offers: list[tuple[Order, int, Queue]] = []
        self._current: dict[Queue, int] = {}
        """The serial of each leaf's latest offer."""
        self._stale: dict[Queue, None] = {}
        self._serials = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._tickets or self._leaves)

    def add(self, unit: Unit) -> None:
        if unit.queue is None:
            super().add(unit)
            return
        if unit.queue not in self._leaves:
            self._leaves[unit.queue] = UnitHeap()
        self._leaves[unit.queue].add(unit)
        self._stale[unit.queue] = None

    def remove(self, unit: Unit) -> None:
        if unit.queue is None:
            super().remove(unit)
            return
        self._leaves[unit.queue].remove(unit)
        self._stale[unit.queue] = None
        if not self._leaves[unit.queue]:
            del self._leaves[unit.queue], self._stale[unit.queue]
            self._current.pop(unit.queue, None)
        if not self._leaves:
            self._offers.clear()

    def reconsider(self, leaves: Iterable[Queue] | None = None) -> None:
        """The offers of these leaves, or of all, may have become better. One that is worse is found out."""
        for leaf in self._leaves if leaves is None else leaves:
            if leaf in self._leaves:
                self._stale[leaf] = None

    def head(self) -> Unit:
        if self._tickets:
            return super().head()
        if len(self._offers) > 2 * len(self._leaves) + 64:
            self._offers = sorted(each for each in self._offers if self._current.get(each[2]) == each[1])
        while self._stale:
            self._offer(self._stale.popitem()[0])
        while True:
            order, serial, leaf = self._offers[0]
            if (
                self._current.get(leaf) == serial
                and self._policy.order(unit := self._leaves[leaf].head()) <= order
            ):
                return unit
            heapq.heappop(self._offers)
            if self._current.get(leaf) == serial:
                self._offer(leaf)

    def _offer(self, leaf: Queue) -> None:
        self._current[leaf] = serial = next(self._serials)
        heapq.heappush(self._offers, (self._policy.order(self._leaves[leaf].head()), serial, leaf))
