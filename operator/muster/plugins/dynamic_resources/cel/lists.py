"""Kubernetes' list functions, and CEL's extensions for lists and sets."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from muster.plugins.dynamic_resources.cel.meter import Meter
from muster.plugins.dynamic_resources.cel.standard import ORDERED
from muster.plugins.dynamic_resources.cel.times import Duration
from muster.plugins.dynamic_resources.cel.values import (
    NO_OVERLOAD,
    NONE,
    NUMBERS,
    Optional,
    Overload,
    Uint,
    checked_int,
    checked_uint,
    contains,
    equal,
)


def comparable(items: list[Any]) -> list[Any]:
    """The same items. Raises ValueError unless they have an order."""
    kinds = set(map(type, items))
    if not (kinds <= set(NUMBERS) or (len(kinds) == 1 and kinds <= set(ORDERED))):
        raise ValueError(NO_OVERLOAD)
    return items


def _extreme(choose: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def extreme(items: list[Any]) -> Any:
        if not items:
            raise ValueError(f"{choose.__name__} called on empty list")
        return choose(comparable(items))

    return extreme


def _sum(items: list[Any]) -> Any:
    kinds = set(map(type, items))
    if kinds <= {int}:
        return checked_int(sum(items))
    if kinds == {Uint}:
        return checked_uint(sum(items))
    if kinds == {float}:
        return sum(items)
    if kinds == {Duration}:
        return Duration(sum(each.nanoseconds for each in items))
    raise ValueError(NO_OVERLOAD)


def _positions(items: list[Any], item: Any) -> list[int]:
    return [index for index, each in enumerate(items) if equal(each, item)] or [-1]


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise ValueError(f"cannot slice({start}, {end}) a list of {len(items)}")
    return items[start:end]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise ValueError("level must be non-negative")
    flat = []
    for each in items:
        flat += _flatten(each, depth - 1) if depth and type(each) is list else [each]
    return flat


def _distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for each in items:
        if not contains(kept, each):
            kept.append(each)
    return kept


def _includes(whole: Any, item: Any) -> bool:
    return contains(whole, item) if type(whole) is list else equal(whole, item)


def _has_all(items: list[Any], others: list[Any]) -> bool:
    return all(contains(items, each) for each in others)


def _has_same(items: list[Any], others: list[Any]) -> bool:
    return _has_all(items, others) and _has_all(others, items)


def _steps_of_pairs(items: list[Any], others: list[Any]) -> int:
    """Of comparing each of one list with each of the other."""
    meter = Meter()
    meter.charge_reading(items)
    return meter.steps * len(others)


OVERLOADS = [
    Overload("isSorted", (list,), lambda items: all(a <= b for a, b in pairwise(comparable(items)))),
    Overload("sum", (list,), _sum),
    Overload("min", (list,), _extreme(min)),
    Overload("max", (list,), _extreme(max)),
    Overload("indexOf", (list, object), lambda items, item: _positions(items, item)[0]),
    Overload("lastIndexOf", (list, object), lambda items, item: _positions(items, item)[-1]),
    Overload("includes", (object, object), _includes),
    Overload("first", (list,), lambda items: Optional(True, items[0]) if items else NONE),
    Overload("last", (list,), lambda items: Optional(True, items[-1]) if items else NONE),
    Overload("slice", (list, int, int), _slice),
    Overload("flatten", (list,), _flatten),
    Overload("flatten", (list, int), _flatten),
    Overload("distinct", (list,), _distinct, lambda items: _steps_of_pairs(items, items)),
    Overload("reverse", (list,), lambda items: items[::-1]),
    Overload("sort", (list,), lambda items: sorted(comparable(items)), lambda items: 8 * len(items)),
    Overload("lists.range", (int,), lambda size: list(range(size)), lambda size: max(size, 0)),
    Overload("sets.contains", (list, list), _has_all, _steps_of_pairs),
    Overload("sets.equivalent", (list, list), _has_same, _steps_of_pairs),
    Overload("sets.intersects", (list, list), lambda a, b: any(contains(a, x) for x in b), _steps_of_pairs),
]
