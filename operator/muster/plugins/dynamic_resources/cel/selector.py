"""One selector, compiled once and evaluated once for each device that it can tell from the others."""

from collections.abc import Callable, Hashable
from typing import Any

from muster.plugins.dynamic_resources.cel.compiler import FUNCTIONS, compile_expression
from muster.plugins.dynamic_resources.cel.device import Field, device_variable, fingerprint
from muster.plugins.dynamic_resources.cel.meter import Meter, TooCostly
from muster.plugins.dynamic_resources.cel.syntax import scan
from muster.plugins.dynamic_resources.slices import Traits

Outcome = tuple[bool | str, int]
"""The result or the cause of an error, and the steps that it took, which may be more than are allowed."""

_STEPS_A_TOKEN = 80
_KEPT_OUTCOMES = 4096
_MAX_FIELDS = 64
_MAX_CAUSE = 120


class Selector:
    """It is compiled when first needed, because that is when the work is bounded."""

    def __init__(self, expression: str) -> None:
        """Raises ValueError if it calls a function that is missing."""
        tokens, functions = scan(expression)
        for name in functions:
            if name not in FUNCTIONS:
                raise ValueError(f"muster does not implement the function {name}()")
        self._expression = expression
        self._steps_of_compiling = _STEPS_A_TOKEN * tokens
        self._program: Callable[[Any, Meter], Any] | str | None = None
        self._fields: set[Field] = set()
        """All that any evaluation has read. Devices that differ in others, such as a UUID, are alike."""
        self._outcomes: dict[Hashable, Outcome] = {}

    def outcome(self, traits: Traits) -> Outcome:
        key = fingerprint(traits, self._fields)
        if (outcome := self._outcomes.get(key)) is None:
            read: set[Field] = set()
            outcome = self._evaluate(device_variable(traits, read))
            if len(self._fields) + len(read) > _MAX_FIELDS:
                read = {(section, None) for section, _ in read}
            if not read <= self._fields or len(self._outcomes) >= _KEPT_OUTCOMES:
                self._fields |= read
                self._outcomes.clear()
                key = fingerprint(traits, self._fields)
            self._outcomes[key] = outcome
        return outcome

    def _evaluate(self, device: Any) -> Outcome:
        meter = Meter()
        meter.steps = self._steps_of_compiling  # Every time, so that no outcome depends on what came before.
        if self._program is None:
            try:
                self._program = compile_expression(self._expression)
            except (ValueError, RecursionError) as error:
                self._program = _cause(error)
        if isinstance(self._program, str):
            return self._program, meter.steps
        try:
            result = self._program(device, meter)
        except (ValueError, RecursionError, TooCostly) as error:
            return _cause(error), meter.steps
        return result if type(result) is bool else "its result is not true or false", meter.steps


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:_MAX_CAUSE]
