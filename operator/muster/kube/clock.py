"""The API server's time, against which the timestamps of its objects can be compared."""

import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache

log = logging.getLogger(__name__)

_WITNESSES = 3
"""So many replies in a row must show the clock to be wrong before it is corrected."""
_SLOWDOWN = 0.5
_NOTABLE_SECONDS = 5.0


class ServerClock:
    """Seconds since the epoch, estimated from the Date headers of replies. It belongs to one thread.

    It shows the local time until the first reply, and goes on doing so if the replies allow that. After the
    first reply it never goes back: if it is behind it catches up at once, and if it is ahead it runs at half
    speed. Steps of the local wall clock do not move it.
    """

    def __init__(
        self, monotonic: Callable[[], float] = time.monotonic, wall: Callable[[], float] = time.time
    ) -> None:
        self._monotonic = monotonic
        # What is added to the monotonic clock: it was `_offset` at `_since`, and falls to `_target`.
        self._since = monotonic()
        self._offset = self._target = wall() - self._since
        self._bounds: deque[tuple[float, float]] = deque(maxlen=_WITNESSES)

    def now(self) -> float:
        moment = self._monotonic()
        return moment + (self._offset if self._offset == self._target else self._offset_at(moment))

    def observe(self, date: bytes | None, sent: float) -> None:
        """Take in the Date of a reply that has just come, to a request of the monotonic time `sent`."""
        second = _parse(date) if date else None
        if second is None:
            return
        moment = self._monotonic()
        # The server wrote the date, cut to whole seconds, at some time between the two.
        low, high = second - moment, second + 1 - sent
        is_first = not self._bounds
        self._bounds.append((low, high))
        if low <= self._target <= high:
            return
        if is_first:
            # A slow request was slow before the date was written, so the lower bound is the closer one.
            if abs(skew := self._target - low - 0.5) > _NOTABLE_SECONDS:
                log.info("The local clock is %+.0f s from the API server's, which is the one used", skew)
            self._offset = self._target = low + 0.5
            return
        lows, highs = zip(*self._bounds, strict=True)
        current = self._offset_at(moment)
        self._target = min(max(self._target, min(lows)), max(highs))
        self._offset, self._since = max(current, self._target), moment

    def _offset_at(self, moment: float) -> float:
        return max(self._target, self._offset - _SLOWDOWN * (moment - self._since))


@lru_cache(maxsize=4)
def _parse(date: bytes) -> float | None:
    try:
        parsed = parsedate_to_datetime(date.decode("ascii"))
    except (ValueError, OverflowError):
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
