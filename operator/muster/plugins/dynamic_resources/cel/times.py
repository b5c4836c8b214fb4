"""CEL's durations and timestamps."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

from muster.plugins.dynamic_resources.cel.values import Overload, checked_int

_SECOND = 10**9
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_TERM = re.compile(rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern}){{1,20}})")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d)", re.ASCII)
_OFFSET = re.compile(r"([-+]?)([0-9]{1,2}):([0-9]{2})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS_1_TO_9999 = range(-62_135_596_800 * _SECOND, 253_402_300_800 * _SECOND)


@dataclass(frozen=True, order=True, slots=True)
class Duration:
    nanoseconds: int

    def __post_init__(self) -> None:
        checked_int(self.nanoseconds)

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if not _DURATION.fullmatch(text):
            raise ValueError(f"{text!r} is not a duration")
        size = sum(int(Decimal(number) * _UNITS[unit]) for number, unit in _TERM.findall(text))
        return cls(-size if text.startswith("-") else size)

    def count(self, unit: str) -> int:
        return int(Decimal(self.nanoseconds) / _UNITS[unit])

    def __bool__(self) -> bool:
        return bool(self.nanoseconds)

    def __str__(self) -> str:
        return f"{(Decimal(self.nanoseconds) / _SECOND).normalize():f}s"


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    nanoseconds: int
    offset: str = field(default="00:00", compare=False)
    """As it was written. Only `string()` shows it."""

    def __post_init__(self) -> None:
        if self.nanoseconds not in _YEARS_1_TO_9999:
            raise ValueError("timestamp overflow")

    @classmethod
    def parse(cls, text: str) -> "Timestamp":
        if not (parts := _TIMESTAMP.fullmatch(text)):
            raise ValueError(f"{text!r} is not a timestamp")
        seconds = (datetime.fromisoformat(parts[1] + parts[3]) - _EPOCH) // timedelta(seconds=1)
        return cls(
            seconds * _SECOND + int((parts[2] or "")[:9].ljust(9, "0")), parts[3].replace("Z", "00:00")
        )

    def local(self, zone: str = "00:00") -> datetime:
        try:
            return (_EPOCH + timedelta(microseconds=self.nanoseconds // 1000)).astimezone(_zone(zone))
        except (OverflowError, KeyError, OSError):
            raise ValueError(f"there is no such time in the zone {zone!r}") from None

    def __str__(self) -> str:
        fraction = f".{self.nanoseconds % _SECOND:09}".rstrip("0").rstrip(".")
        local = self.local(self.offset)
        return f"{local.isoformat()[:19]}{fraction}{self.offset if local.utcoffset() else 'Z'}"


def _zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-size if offset[1] == "-" else size)
    return ZoneInfo(name)


_FIELDS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDate": lambda time: time.day,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}


def _field(name: str, time: Timestamp, *zone: str) -> int:
    return _FIELDS[name](time.local(*zone))


def _shifted(start: Duration | Timestamp, by: Duration, sign: int = 1) -> Duration | Timestamp:
    return replace(start, nanoseconds=start.nanoseconds + sign * by.nanoseconds)


def _overloads() -> Iterator[Overload]:
    for name, kind in (("duration", Duration), ("timestamp", Timestamp)):
        yield Overload(name, (str,), kind.parse, lambda text: 40 + 5 * len(text))
        yield Overload(name, (kind,), lambda same: same)
        yield Overload("string", (kind,), str, 50)
        yield Overload("+", (kind, Duration), _shifted, 20)
        yield Overload("-", (kind, Duration), partial(_shifted, sign=-1), 20)
    yield Overload("+", (Duration, Timestamp), lambda by, start: _shifted(start, by), 20)
    yield Overload("-", (Timestamp, Timestamp), lambda a, b: Duration(a.nanoseconds - b.nanoseconds), 20)
    yield Overload("timestamp", (int,), lambda seconds: Timestamp(seconds * _SECOND))
    yield Overload("int", (Timestamp,), lambda time: time.nanoseconds // _SECOND)
    yield Overload("int", (Duration,), lambda duration: duration.nanoseconds)
    for name, unit in {
        "getHours": "h",
        "getMinutes": "m",
        "getSeconds": "s",
        "getMilliseconds": "ms",
    }.items():
        yield Overload(name, (Duration,), partial(Duration.count, unit=unit), 10)
    for name in _FIELDS:
        yield Overload(name, (Timestamp,), partial(_field, name), 50)
        yield Overload(name, (Timestamp, str), partial(_field, name), 2000)  # It may read the zone's file.


OVERLOADS = list(_overloads())
