"""Things to do at a later time, on whatever clock the scheduler was given."""

import heapq
import itertools
from collections.abc import Callable, Hashable


class Timers:
    """A heap of timers, of which each owner has at most one."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Hashable]] = []
        self._armed: dict[Hashable, tuple[int, Callable[[], object]]] = {}
        self._serials = itertools.count()

    def set(self, owner: Hashable, due: float, action: Callable[[], object]) -> None:
        serial = next(self._serials)
        self._armed[owner] = (serial, action)
        heapq.heappush(self._heap, (due, serial, owner))
        if len(self._heap) > 2 * len(self._armed) + 64:
            self._heap = sorted(filter(self._is_armed, self._heap))

    def cancel(self, owner: Hashable) -> None:
        self._armed.pop(owner, None)

    def next_due(self) -> float | None:
        while self._heap and not self._is_armed(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def run_due(self, now: float) -> None:
        while (due := self.next_due()) is not None and due <= now:
            _, _, owner = heapq.heappop(self._heap)
            self._armed.pop(owner)[1]()

    def _is_armed(self, entry: tuple[float, int, Hashable]) -> bool:
        armed = self._armed.get(entry[2])
        return armed is not None and armed[0] == entry[1]
