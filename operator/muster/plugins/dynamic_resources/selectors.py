"""Selectors, each compiled once and evaluated once for each device that it can tell from the others."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from muster.plugins.dynamic_resources.slices import Traits

_FIELD = re.compile(
    r"""\bdevice\.(?:driver|(attributes|capacity)\[(["'])([-.\w]+)\2\]\.(\w+))\b(?!\s*\()""", re.ASCII
)
_KEPT_VERDICTS = 4096


class Failure(NamedTuple):
    cause: str


Verdict = bool | Failure


class Selector:
    def __init__(self, expression: str) -> None:
        from muster.plugins.dynamic_resources.cel import compile_selector

        self._selects = compile_selector(expression)
        # Most expressions only name fields. Devices that differ in others, such as a UUID, are then alike.
        self._fields: list[tuple[str, str]] | None = None
        if "device" not in _FIELD.sub("", expression):
            found = _FIELD.findall(expression)
            self._fields = [(section, f"{domain}/{name}") for section, _, domain, name in found if section]
        self._verdicts: dict[Hashable, Verdict] = {}
        self._too_slow: Failure | None = None

    def verdict(self, traits: Traits) -> Verdict:
        if self._fields is None:
            return self._evaluate(traits)
        key = (traits.driver, *(getattr(traits, section).get(name) for section, name in self._fields))
        if key not in self._verdicts:
            if len(self._verdicts) >= _KEPT_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = self._evaluate(traits)
        return self._verdicts[key]

    def _evaluate(self, traits: Traits) -> Verdict:
        try:
            return self._too_slow or self._selects(traits)
        except TimeoutError as error:
            self._too_slow = Failure(str(error))
            return self._too_slow
        except ValueError as error:
            return Failure(str(error))


class Selection:
    """The selectors of a class and then those of a request. A device must pass them all."""

    def __init__(self, selectors: list[Selector]) -> None:
        self._selectors = selectors
        self._verdicts: WeakKeyDictionary[Traits, Verdict] = WeakKeyDictionary()

    def verdict(self, traits: Traits) -> Verdict:
        verdict = self._verdicts.get(traits)
        if verdict is None:
            verdicts = (selector.verdict(traits) for selector in self._selectors)
            verdict = self._verdicts[traits] = next((each for each in verdicts if each is not True), True)
        return verdict


@lru_cache(maxsize=256)
def selection_of(expressions: tuple[str, ...]) -> Selection:
    """Raises ValueError if an expression cannot be compiled."""
    return Selection([_selector(expression) for expression in expressions])


_selector = lru_cache(maxsize=256)(Selector)
