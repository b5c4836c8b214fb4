"""Finds the overload of a function that suits its arguments, and calls it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from muster.plugins.dynamic_resources.cel import kubernetes, lists, standard, strings, times
from muster.plugins.dynamic_resources.cel.meter import Meter
from muster.plugins.dynamic_resources.cel.values import NO_OVERLOAD, Overload

OVERLOADS: dict[str, list[Overload]] = {}
"""By name."""
for _library in (standard, times, strings, lists, kubernetes):
    for _overload in _library.OVERLOADS:
        OVERLOADS.setdefault(_overload.name, []).append(_overload)


def call(name: str, arguments: list[Any], meter: Meter) -> Any:
    overload = _resolve(name, *map(type, arguments))
    meter.charge_reading(arguments)
    if overload is None:
        raise ValueError(f"{NO_OVERLOAD}: {name}")
    if steps := overload.steps:
        meter.charge(steps if isinstance(steps, int) else steps(*arguments))
    return overload.function(*arguments)


@cache
def _resolve(name: str, *types: type) -> Overload | None:
    given = [dict if issubclass(each, Mapping) else each for each in types]
    for overload in OVERLOADS[name]:
        if len(overload.types) == len(given) and all(
            wanted in (object, actual) for wanted, actual in zip(overload.types, given, strict=True)
        ):
            return overload
    return None
