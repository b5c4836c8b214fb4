"""When to collect garbage and give memory back. The state is small, lasting objects that form few cycles."""

import asyncio
import ctypes
import gc
import time

_THRESHOLDS = (20_000, 20, 50)
_MIN_INTERVAL_SECONDS = 15.0
_SHARE_OF_A_CORE = 0.002


async def collect_garbage() -> None:
    """With thresholds this high the older generations would wait for hours, so they go by the clock."""
    gc.set_threshold(*_THRESHOLDS)
    cost = 0.0
    while True:
        await asyncio.sleep(max(_MIN_INTERVAL_SECONDS, cost / _SHARE_OF_A_CORE))
        started = time.thread_time()
        gc.collect()
        _release_free_pages()
        cost = time.thread_time() - started


def _release_free_pages() -> None:
    """By itself glibc releases only the end of its heap, and every connection's buffer leaves a hole."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
