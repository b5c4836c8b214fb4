"""The API's MicroTime, which Events and Leases refuse without all six digits."""

from datetime import UTC, datetime


def micro_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
