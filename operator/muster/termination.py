"""SIGTERM and SIGINT, which ask the process to end.

The kernel drops a signal to a container's first process unless it has a handler, so there must be one at all
times. That is also why this module imports next to nothing: it is loaded before all else.
"""

import os
import signal
from collections.abc import Callable

SIGNALS = (signal.SIGTERM, signal.SIGINT)

_requested = False


def is_requested() -> bool:
    """Any thread may ask. It is true once the handler has run, which does not wait for the event loop."""
    return _requested


def on_request(react: Callable[[], object]) -> None:
    """`react` interrupts the main thread wherever it is, so it must do little."""

    def handle(*_: object) -> None:
        global _requested
        _requested = True
        react()

    for number in SIGNALS:
        signal.signal(number, handle)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def exit_on_request() -> None:
    """For as long as there is nothing to finish or to release."""
    on_request(lambda: os._exit(0))


def defer() -> None:
    """Keep a request pending until there is a new handler, even across an exec."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
