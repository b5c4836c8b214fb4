"""From an expression's tree to a function of the device."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from muster.plugins.dynamic_resources.cel.comprehensions import COMPREHENSIONS, Rounds, settle, truth
from muster.plugins.dynamic_resources.cel.functions import OVERLOADS, call
from muster.plugins.dynamic_resources.cel.meter import Meter
from muster.plugins.dynamic_resources.cel.standard import TYPE_NAMES
from muster.plugins.dynamic_resources.cel.syntax import Node, parse
from muster.plugins.dynamic_resources.cel.values import NO_OVERLOAD, NONE, NUMBERS, Optional, Type

Frame = list[Any]
"""The Meter, the device, and then a slot for each variable that the expression declares."""
Code = Callable[[Frame], Any]
Scope = Mapping[str, int]

FUNCTIONS = frozenset(
    {name.rpartition(".")[2] for name in OVERLOADS}
    | {*COMPREHENSIONS, "has", "bind", "or", "orValue", "optMap", "optFlatMap"}
)
"""Every name that may stand before a parenthesis."""

_METER, _DEVICE = 0, 1
_STEPS_A_NODE = 3
_STEPS_A_ROUND = 6
_KEYS = frozenset({str, bool, *NUMBERS})
_MISSING = object()


def compile_expression(expression: str) -> Callable[[Any, Meter], Any]:
    """It and the function that it returns raise ValueError or RecursionError. The latter also TooCostly."""
    compiler = _Compiler()
    code = compiler.compile(parse(expression), {"device": _DEVICE})
    variables = [None] * (compiler.slots - 2)
    return lambda device, meter: code([meter, device, *variables])


class _Compiler:
    def __init__(self) -> None:
        self.slots = 2
        self._nodes = 0

    def compile(self, node: Node, scope: Scope) -> Code:
        self._nodes += 1
        kind, value, operands = node
        if kind == "literal":
            return lambda frame: value
        if kind == "name":
            return _variable(value, scope)
        if kind == "method":
            receiver = operands[0]
            namespace = receiver.value if receiver.kind == "name" else None
            if (namespace, value, len(operands)) == ("cel", "bind", 4):
                return self._bind(*operands[1:], scope=scope)
            if f"{namespace}.{value}" in OVERLOADS:
                value, operands = f"{namespace}.{value}", operands[1:]
            elif value in COMPREHENSIONS:
                return self._comprehension(value, receiver, operands[1:], scope)
            elif value in ("optMap", "optFlatMap") and len(operands) == 3:
                return self._map_optional(value, *operands, scope=scope)
        if value == "has" and [each.kind for each in operands] == ["index"]:
            lookup = self.compile(operands[0]._replace(value=True), scope)
            return lambda frame: lookup(frame).is_present
        codes = [self.compile(each, scope) for each in operands]
        if kind == "index":
            return _index(*codes, is_optional=value)
        if kind == "list":
            return lambda frame: _elements(frame, codes, value)
        if kind == "map":
            return lambda frame: _entries(frame, codes, value)
        return _call(value, codes)

    def _declare(self, names: Sequence[Node], scope: Scope) -> tuple[Scope, list[int]]:
        if any(each.kind != "name" for each in names):
            raise ValueError("a variable must be a simple name")
        slots = list(range(self.slots, self.slots + len(names)))
        self.slots += len(names)
        return {**scope, **{each.value: slot for each, slot in zip(names, slots, strict=True)}}, slots

    def _bind(self, *operands: Node, scope: Scope) -> Code:
        inner, (slot,) = self._declare(operands[:1], scope)
        initial, body = self.compile(operands[1], scope), self.compile(operands[2], inner)

        def bind(frame: Frame) -> Any:
            try:
                frame[slot] = initial(frame)
            except ValueError as error:
                frame[slot] = error  # It counts only if the variable is read.
            return body(frame)

        return bind

    def _map_optional(self, name: str, *operands: Node, scope: Scope) -> Code:
        inner, (slot,) = self._declare(operands[1:2], scope)
        source, body = self.compile(operands[0], scope), self.compile(operands[2], inner)

        def apply(frame: Frame) -> Any:
            if not (optional := _optional(source(frame))).is_present:
                return NONE
            frame[slot] = optional.value
            return Optional(True, body(frame)) if name == "optMap" else body(frame)

        return apply

    def _comprehension(self, name: str, receiver: Node, arguments: Sequence[Node], scope: Scope) -> Code:
        forms = (each for each in COMPREHENSIONS[name] if each.variables + each.bodies == len(arguments))
        if (form := next(forms, None)) is None:
            raise ValueError(f"{name}() has the wrong number of arguments")
        source = self.compile(receiver, scope)
        inner, slots = self._declare(arguments[: form.variables], scope)
        before = self._nodes
        bodies = [self.compile(each, inner) for each in arguments[form.variables :]]
        steps = _STEPS_A_ROUND + _STEPS_A_NODE * (self._nodes - before)

        def rounds(frame: Frame, items: Any) -> Rounds:
            """A single variable is a list's element, or a map's key."""
            is_list, charge = type(items) is list, frame[_METER].charge
            for key, value in enumerate(items) if is_list else items.items():
                charge(steps)
                frame[slots[0]] = key
                frame[slots[-1]] = value = value if is_list or len(slots) == 2 else key
                yield key, value

        def run(frame: Frame) -> Any:
            items = source(frame)
            if not isinstance(items, list | Mapping):
                raise ValueError(f"{NO_OVERLOAD}: {name}")
            frame[_METER].charge(3 * _STEPS_A_ROUND + (0 if type(items) is list else 100))
            return form.run(rounds(frame, items), *(partial(_metered, each, frame) for each in bodies))

        return run


def _metered(body: Code, frame: Frame) -> Any:
    """A comprehension may copy or compare what its body gives."""
    if type(value := body(frame)) is not bool:
        frame[_METER].charge_reading([value])
    return value


def _variable(name: str, scope: Scope) -> Code:
    if name not in scope:
        if name not in TYPE_NAMES.values():
            raise ValueError(f"undeclared reference to {name!r}")
        return lambda frame: Type(name)
    slot = scope[name]

    def read(frame: Frame) -> Any:
        if isinstance(value := frame[slot], ValueError):
            raise ValueError(*value.args)
        return value

    return read


def _index(container: Code, key: Code, *, is_optional: bool) -> Code:
    """What is looked up in an optional is optional too."""

    def look_up(frame: Frame) -> Any:
        within, may_lack = container(frame), is_optional
        if type(within) is Optional:
            if not within.is_present:
                return NONE
            within, may_lack = within.value, True
        wanted = key(frame)
        frame[_METER].charge_lookup(wanted)
        if type(within) is list and type(wanted) in NUMBERS and wanted % 1 == 0:
            found = within[int(wanted)] if 0 <= wanted < len(within) else _MISSING
        elif isinstance(within, Mapping) and type(wanted) in _KEYS:
            found = within.get(wanted, _MISSING)
        elif may_lack:
            found = _MISSING
        else:
            raise ValueError(NO_OVERLOAD)
        if may_lack:
            return NONE if found is _MISSING else Optional(True, found)
        if found is _MISSING:
            raise ValueError(f"{'index out of bounds' if type(within) is list else 'no such key'}: {wanted}")
        return found

    return look_up


def _optional(value: Any) -> Optional:
    if type(value) is not Optional:
        raise ValueError(NO_OVERLOAD)
    return value


def _elements(frame: Frame, codes: Sequence[Code], optional: Sequence[bool]) -> list[Any]:
    elements = []
    for code, is_optional in zip(codes, optional, strict=True):
        if not is_optional:
            elements.append(code(frame))
        elif (element := _optional(code(frame))).is_present:
            elements.append(element.value)
    return elements


def _entries(frame: Frame, codes: Sequence[Code], optional: Sequence[bool]) -> dict[Any, Any]:
    entries = {}
    for key_code, code, is_optional in zip(codes[::2], codes[1::2], optional, strict=True):
        if type(key := key_code(frame)) not in _KEYS:
            raise ValueError("unsupported key type")
        frame[_METER].charge_lookup(key)
        for value in _elements(frame, [code], [is_optional]):
            entries[key] = value
    return entries


def _call(name: str, codes: list[Code]) -> Code:
    """The first few evaluate only the operands that they need."""
    if name in ("||", "&&"):
        return partial(settle, name == "||", codes)
    if name == "?:":
        return lambda frame: codes[1 if truth(codes[0](frame)) else 2](frame)
    if name in ("or", "orValue") and len(codes) == 2:

        def first_present(frame: Frame) -> Any:
            if not (first := _optional(codes[0](frame))).is_present:
                return codes[1](frame)
            return first if name == "or" else first.value

        return first_present
    if name not in OVERLOADS:
        raise ValueError(f"muster does not implement the function {name}()")
    return lambda frame: call(name, [each(frame) for each in codes], frame[_METER])
