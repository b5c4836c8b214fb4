"""The core tells time in seconds since the epoch; the API in RFC 3339."""

from datetime import UTC, datetime

_LAST_SECOND = 253402300799.0


def seconds(moment: datetime | str | None) -> float | None:
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment.timestamp() if moment else None


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(min(moment, _LAST_SECOND), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
