"""The core tells time in seconds since the epoch; the API in RFC 3339."""

from datetime import UTC, datetime
from functools import lru_cache

_LAST_SECOND = 253402300799.0


def seconds(moment: datetime | str | None) -> float | None:
    if moment is None:
        return None
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).timestamp()


def timestamp(moment: float) -> str:
    return _formatted(min(moment, _LAST_SECOND) // 1)


@lru_cache(maxsize=8)
def _formatted(second: float) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
