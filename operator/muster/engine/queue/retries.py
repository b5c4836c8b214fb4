"""Retries, bounded in rate, for the units that nearly any change in the cluster might help."""

import math
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_AT_ONCE = 64.0
_A_SECOND = 2.0
_PROMPT_ATTEMPTS = 8
_LONGEST_REST_SECONDS = 600.0


class Retries(Generic[T]):
    """Those that may evict in other TeamQueues, or have pods moved, and found no way to. Oldest first."""

    def __init__(self, version: Callable[[], int], now: Callable[[], float]) -> None:
        """`version` rises whenever the cluster changes."""
        self._version = version
        self._now = now
        self._seen: dict[T, int] = {}
        """Each with the version that it has seen, in rising order."""
        self._resting: dict[T, tuple[float, int]] = {}
        """Each with when its rest ends, and the version that it has seen."""
        self._first_rest_ends = math.inf
        """Or earlier."""
        self._credit, self._credited_at = _AT_ONCE, -math.inf

    def __bool__(self) -> bool:
        return bool(self._seen or self._resting)

    def add(self, waiting: T, attempts: int = 0) -> None:
        """After several `attempts` it rests before the next, twice as long each time."""
        self.remove(waiting)
        if attempts <= _PROMPT_ATTEMPTS:
            self._seen[waiting] = self._version()
            return
        until = self._now() + min(2 ** min(attempts - _PROMPT_ATTEMPTS, 32), _LONGEST_REST_SECONDS)
        self._resting[waiting] = (until, self._version())
        self._first_rest_ends = min(self._first_rest_ends, until)

    def remove(self, waiting: T) -> None:
        self._seen.pop(waiting, None)
        self._resting.pop(waiting, None)

    def take_due(self) -> list[T]:
        now, version, due = self._now(), self._version(), []
        self._credit = min(self._credit + (now - self._credited_at) * _A_SECOND, _AT_ONCE)
        self._credited_at = now
        if self._first_rest_ends <= now:
            self._end_rests(now)
        while self._seen and self._credit >= 1 and self._seen[first := next(iter(self._seen))] != version:
            self.add(first)
            self._credit -= 1
            due.append(first)
        return due

    def next_due(self) -> float | None:
        """When a retry that the rate has held back may be made."""
        if self._seen and next(iter(self._seen.values())) != self._version():
            return self._credited_at + 1 / _A_SECOND
        return self._first_rest_ends if self._resting else None

    def _end_rests(self, now: float) -> None:
        for waiting in [waiting for waiting, (until, _) in self._resting.items() if until <= now]:
            self._seen[waiting] = self._resting.pop(waiting)[1]
        self._seen = dict(sorted(self._seen.items(), key=lambda each: each[1]))
        self._first_rest_ends = min((until for until, _ in self._resting.values()), default=math.inf)
