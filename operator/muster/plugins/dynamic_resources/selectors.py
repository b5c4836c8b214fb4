"""What a request's selectors, with those of its class, say of each device."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from muster.plugins.dynamic_resources.cel.meter import MAX_STEPS
from muster.plugins.dynamic_resources.slices import Traits

if TYPE_CHECKING:
    from muster.plugins.dynamic_resources.cel.selector import Selector


class Failure(NamedTuple):
    cause: str


Verdict = bool | Failure

_TOO_COSTLY = Failure(f"the selectors take more than {MAX_STEPS:,} steps for one device")


class Selection:
    """The selectors of a class and then those of a request. A device must pass them all."""

    def __init__(self, selectors: "list[Selector]") -> None:
        self._selectors = selectors
        self._verdicts: WeakKeyDictionary[Traits, Verdict] = WeakKeyDictionary()
        self._is_too_costly = False

    def verdict(self, traits: Traits) -> Verdict:
        """Selectors that were too costly for one device are not tried on any other."""
        verdict = self._verdicts.get(traits)
        if verdict is None:
            verdict = self._verdicts[traits] = _TOO_COSTLY if self._is_too_costly else self._evaluate(traits)
        return verdict

    def _evaluate(self, traits: Traits) -> Verdict:
        spent = 0
        for selector in self._selectors:
            result, steps = selector.outcome(traits)
            spent += steps
            if spent > MAX_STEPS:
                self._is_too_costly = True
                return _TOO_COSTLY
            if result is not True:
                return False if result is False else Failure(result)
        return True


@lru_cache(maxsize=256)
def selection_of(expressions: tuple[str, ...]) -> Selection:
    """Raises ValueError if an expression calls a function that muster lacks."""
    return Selection([_selector(expression) for expression in expressions])


@lru_cache(maxsize=256)
def _selector(expression: str) -> "Selector":
    # The parser and RE2 take time and memory to load, and many clusters have no selector.
    from muster.plugins.dynamic_resources.cel.selector import Selector

    return Selector(expression)
