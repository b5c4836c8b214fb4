"""CEL's values. A bool, int, double, string, bytes, list or null is Python's own, and a map is a Mapping."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

NO_OVERLOAD = "no such overload"


class Uint(int):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Optional:
    is_present: bool
    value: Any = None


@dataclass(frozen=True, slots=True)
class Type:
    name: str


class Opaque:
    """A value of one of Kubernetes' own types."""

    __slots__ = ()


class Overload(NamedTuple):
    """A function, for arguments of exactly these types. A method's receiver is its first argument.

    The function raises ValueError for what CEL calls an error.
    """

    name: str
    types: tuple[type, ...]
    """`object` stands for any type, and `dict` for any map."""
    function: Callable[..., Any]
    steps: int | Callable[..., int] = 0
    """What it costs beyond reading its arguments once."""


NONE = Optional(False)
NUMBERS = (int, Uint, float)


def checked_int(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise ValueError("integer overflow")
    return int(value)


def checked_uint(value: int) -> Uint:
    if not 0 <= value < 2**64:
        raise ValueError("unsigned integer overflow")
    return Uint(value)


def equal(left: Any, right: Any) -> bool:
    """Values of different types are unequal, unless both are numbers."""
    kind = type(left)
    if kind is list:
        return type(right) is list and len(left) == len(right) and all(map(equal, left, right))
    if kind is Optional:
        return type(right) is kind and left.is_present == right.is_present and equal(left.value, right.value)
    if kind in NUMBERS:
        return type(right) in NUMBERS and left == right
    if kind is not str and isinstance(left, Mapping):
        return (
            isinstance(right, Mapping)
            and len(left) == len(right)
            and all(key in right and equal(value, right[key]) for key, value in left.items())
        )
    return kind is type(right) and left == right


def contains(items: list[Any], item: Any) -> bool:
    return item in items if type(item) is str else any(equal(item, each) for each in items)
