"""Brings a request to terminate to the event loop."""

import asyncio

from muster import termination


def claim_signals(stop: asyncio.Event) -> None:
    """Have SIGTERM and SIGINT set `stop`. Call it again after kopf has put in its own handlers."""
    loop = asyncio.get_running_loop()
    for number in termination.SIGNALS:
        loop.add_signal_handler(number, stop.set)
    # The loop's own handlers wait for their turn, during which another thread could take the Lease.
    termination.on_request(lambda: loop.is_closed() or loop.call_soon_threadsafe(stop.set))
