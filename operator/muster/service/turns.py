"""A bound on the requests in flight, for each key by itself."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Turns:
    """`async with turns.of(key)` waits only for others of that key. A key that is not in use is forgotten."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, key: Hashable) -> asyncio.Semaphore:
        if (semaphore := self._semaphores.get(key)) is None:
            semaphore = self._semaphores[key] = asyncio.Semaphore(self._limit)
        return semaphore
