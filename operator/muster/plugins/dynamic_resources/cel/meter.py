"""The count of the work that an evaluation does. It is the same on every machine and in every run."""

from collections.abc import Mapping
from typing import Any

from muster.plugins.dynamic_resources.cel.values import Optional

MAX_STEPS = 2_000_000
"""A step is about one node of the tree, and takes about a tenth of a microsecond."""

_CHARACTERS_A_STEP = 8
_STEPS_AN_ELEMENT = 4
_STEPS_A_LOOKUP = 10
_SCALARS = frozenset({int, bool, float})


class TooCostly(Exception):
    """Unlike an error, it is not absorbed by `||` and `&&`."""


class Meter:
    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = 0

    def charge(self, steps: int) -> None:
        """Call it before doing the work. Raises TooCostly."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooCostly

    def charge_lookup(self, key: Any) -> None:
        self.charge(_STEPS_A_LOOKUP + (len(key) // _CHARACTERS_A_STEP if type(key) is str else 0))

    def charge_reading(self, values: list[Any]) -> None:
        """To any depth. Lists can share their elements, so a value can be far larger than its making."""
        stack = [values]
        while stack:
            values = stack.pop()
            self.charge(_STEPS_AN_ELEMENT * (len(values) + 1))
            for value in values:
                kind = type(value)
                if kind is str or kind is bytes:
                    self.steps += len(value) // _CHARACTERS_A_STEP
                elif kind in _SCALARS:
                    pass
                elif kind is list:
                    stack.append(value)
                elif kind is Optional:
                    stack.append([value.value])
                elif isinstance(value, Mapping):
                    self.charge(4 * _STEPS_AN_ELEMENT * (len(value) + 1))
                    stack.append([*value, *value.values()])
        self.charge(0)
