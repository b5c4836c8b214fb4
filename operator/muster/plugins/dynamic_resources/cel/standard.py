"""CEL's operators and conversions, and the functions of optionals."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from itertools import product
from typing import Any

from muster.plugins.dynamic_resources.cel.times import Duration, Timestamp
from muster.plugins.dynamic_resources.cel.values import (
    NO_OVERLOAD,
    NONE,
    NUMBERS,
    Opaque,
    Optional,
    Overload,
    Type,
    Uint,
    checked_int,
    checked_uint,
    contains,
    equal,
)

TYPE_NAMES: dict[type, str] = {
    bool: "bool",
    int: "int",
    Uint: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
    type(None): "null_type",
    Type: "type",
    Optional: "optional_type",
}
ORDERED = (bool, str, bytes, Duration, Timestamp)
"""What can be compared, besides numbers."""

_TRUTHS = dict.fromkeys(("1", "t", "true", "TRUE", "True"), True)
_TRUTHS |= dict.fromkeys(("0", "f", "false", "FALSE", "False"), False)


def _equals(left: Any, right: Any) -> bool:
    """Kubernetes' own types refuse to be compared with others, but only on the left of `==`."""
    if isinstance(left, Opaque) and right is not None and type(right) is not type(left):
        raise ValueError(NO_OVERLOAD)
    return equal(left, right)


def _quotient(left: int, right: int) -> int:
    if not right:
        raise ValueError("divide by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    return left - right * _quotient(left, right)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _checked(check: Callable[[int], int], function: Callable[..., int]) -> Callable[..., int]:
    return lambda *arguments: check(function(*arguments))


def _operators() -> Iterator[Overload]:
    yield Overload("==", (object, object), _equals)
    yield Overload("!=", (object, object), lambda left, right: not equal(left, right))
    yield Overload("in", (object, list), lambda item, items: contains(items, item))
    for key in (str, bool, *NUMBERS):
        yield Overload("in", (key, dict), lambda item, items: item in items)
    yield Overload("!", (bool,), operator.not_)
    yield Overload("-", (int,), _checked(checked_int, operator.neg))
    yield Overload("-", (float,), operator.neg)
    for symbol, compare in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
        for types in (*product(NUMBERS, NUMBERS), *zip(ORDERED, ORDERED, strict=True)):
            yield Overload(symbol, types, compare)
    arithmetic: dict[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for symbol, function in (arithmetic | {"/": _quotient, "%": _remainder}).items():
        yield Overload(symbol, (int, int), _checked(checked_int, function))
        yield Overload(symbol, (Uint, Uint), _checked(checked_uint, function))
    for symbol, function in (arithmetic | {"/": _ratio}).items():
        yield Overload(symbol, (float, float), function)
    for kind in (str, bytes, list):
        yield Overload("+", (kind, kind), operator.add)
        yield Overload("size", (kind,), len)
    yield Overload("size", (dict,), len)


def _whole(value: Any) -> int:
    if isinstance(value, str) and not re.fullmatch("[-+]?[0-9]{1,100}", value):
        raise ValueError(f"{value!r} is not an integer")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("integer overflow")
    return int(value)


def _double(text: str) -> float:
    if not text.isascii() or "_" in text or text != text.strip():
        raise ValueError(f"{text!r} is not a number")
    return float(text)


def _truth(text: str) -> bool:
    if text not in _TRUTHS:
        raise ValueError(f"{text!r} is not true or false")
    return _TRUTHS[text]


def as_text(value: bool | int | float | str | bytes) -> str:
    """A double is written as Go's %g writes it."""
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    shortest = Decimal(repr(value)).normalize()
    if -4 <= shortest.adjusted() < 6:
        return f"{shortest:f}"
    return f"{shortest.scaleb(-shortest.adjusted()):f}e{shortest.adjusted():+03}"


def _type_of(value: Any) -> Type:
    kind = dict if isinstance(value, Mapping) else type(value)
    return Type(TYPE_NAMES.get(kind, kind.__name__))


def _conversions() -> Iterator[Overload]:
    for kind in (*NUMBERS, str):
        yield Overload("int", (kind,), _checked(checked_int, _whole), 5)
        yield Overload("uint", (kind,), _checked(checked_uint, _whole), 5)
        yield Overload("double", (kind,), _double if kind is str else float)
    for source in (*NUMBERS, str, bool, bytes):
        yield Overload("string", (source,), as_text, 20 if source is float else 0)
    yield Overload("bool", (bool,), bool)
    yield Overload("bool", (str,), _truth)
    yield Overload("bytes", (bytes,), bytes)
    yield Overload("bytes", (str,), str.encode)
    yield Overload("dyn", (object,), lambda value: value)
    yield Overload("type", (object,), _type_of, 5)


def _value(optional: Optional) -> Any:
    if not optional.is_present:
        raise ValueError("optional.none() dereference")
    return optional.value


def _if_not_zero(value: Any) -> Optional:
    return Optional(True, value) if value else NONE


def _present(optionals: list[Any]) -> list[Any]:
    if any(type(each) is not Optional for each in optionals):
        raise ValueError(NO_OVERLOAD)
    return [each.value for each in optionals if each.is_present]


OVERLOADS = [
    *_operators(),
    *_conversions(),
    Overload("optional.of", (object,), lambda value: Optional(True, value)),
    Overload("optional.ofNonZeroValue", (object,), _if_not_zero),
    Overload("optional.none", (), lambda: NONE),
    Overload("optional.unwrap", (list,), _present),
    Overload("unwrapOpt", (list,), _present),
    Overload("hasValue", (Optional,), lambda optional: optional.is_present),
    Overload("value", (Optional,), _value),
]
