"""CEL as device selectors see it. Importing this costs some 17 MB, so it waits for the first selector."""

import logging
import operator
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import celpy
from celpy.celparser import CELParseError
from celpy.celtypes import BoolType, DoubleType, IntType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions

from muster.api.quantity import nanos
from muster.plugins.dynamic_resources.slices import Traits, Value

_NANO = 10**9

_NUMBER = "(0|[1-9][0-9]*)"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_LOOSE_SEMVER = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")

_MACROS = {"has", "dyn", "all", "exists", "exists_one", "filter", "map"}
_MAX_CAUSE = 120
_MAX_SECONDS = 0.25


@dataclass(frozen=True, order=True)
class Quantity:
    value: Fraction

    @classmethod
    def parse(cls, text: str) -> "Quantity":
        return cls(Fraction(nanos(text), _NANO))

    def is_integer(self) -> bool:
        return self.value.denominator == 1 and -(2**63) <= self.value < 2**63

    def as_integer(self) -> int:
        if not self.is_integer():
            raise ValueError("the quantity is not an integer")
        return int(self.value)


@dataclass(frozen=True, order=True)
class Semver:
    major: int
    minor: int
    patch: int
    is_release: bool
    prerelease: tuple[tuple[bool, int | str], ...]
    """Numbers sort before words."""

    @classmethod
    def parse(cls, text: str, normalize: bool = False) -> "Semver":
        if normalize and (loose := _LOOSE_SEMVER.fullmatch(text)):
            text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
        parts = _SEMVER.fullmatch(text)
        words = parts[4].split(".") if parts and parts[4] else []
        if not parts or any(re.fullmatch("0[0-9]+", word) for word in words):
            raise ValueError(f"{str(text)!r} is not a semantic version")
        prerelease = tuple((False, int(word)) if word.isdigit() else (True, word) for word in words)
        return cls(int(parts[1]), int(parts[2]), int(parts[3]), not words, prerelease)


class _Domains(MapType):
    """A domain in which the device has nothing is an empty map, and no error."""

    def __missing__(self, domain: str) -> MapType:
        return MapType()


class _TimedEvaluator(Evaluator):
    """The API server's cost limit admits nested macros that would take this interpreter minutes."""

    def __init__(self, ast: Any, activation: Activation, deadline: float) -> None:
        super().__init__(ast, activation)
        self._deadline = deadline

    def sub_evaluator(self, ast: Any) -> Evaluator:
        return _TimedEvaluator(ast, self.activation, self._deadline)

    def evaluate(self, context: Any = None) -> Any:
        if time.thread_time() > self._deadline:
            raise TimeoutError(f"it takes more than {_MAX_SECONDS} s to evaluate")
        return super().evaluate(context)


def _parses(parse: Callable[..., object]) -> Callable[..., BoolType]:
    def check(*arguments: Any) -> BoolType:
        try:
            parse(*arguments)
        except ValueError:
            return BoolType(False)
        return BoolType(True)

    return check


def _compare(left: Any, right: Any) -> int:
    if not isinstance(left, Quantity | Semver):
        raise TypeError("only quantities and versions have this method")
    return int(left > right) - int(left < right)


def _arithmetic(combine: Callable[[Fraction, Fraction], Fraction]) -> Callable[..., Quantity]:
    return lambda left, right: Quantity(
        combine(left.value, Fraction(int(right)) if isinstance(right, IntType) else right.value)
    )


def _equals(left: Any, right: Any) -> bool:
    """Attributes have no static type, and Kubernetes takes values of different types to be unequal."""
    try:
        return bool(left == right)
    except TypeError:
        return False


def _strict(function: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        error = next((each for each in (left, right) if isinstance(each, CELEvalError)), None)
        return BoolType(function(left, right)) if error is None else error

    return apply


_FUNCTIONS: dict[str, Any] = {
    "_==_": _strict(_equals),
    "_!=_": _strict(lambda left, right: not _equals(left, right)),
    "_in_": _strict(lambda item, items: any(_equals(item, each) for each in items)),
    "quantity": Quantity.parse,
    "isQuantity": _parses(Quantity.parse),
    "sign": lambda each: IntType(_compare(each, Quantity(Fraction(0)))),
    "isInteger": lambda each: BoolType(each.is_integer()),
    "asInteger": lambda each: IntType(each.as_integer()),
    "asApproximateFloat": lambda each: DoubleType(float(each.value)),
    "add": _arithmetic(operator.add),
    "sub": _arithmetic(operator.sub),
    "semver": Semver.parse,
    "isSemver": _parses(Semver.parse),
    "major": lambda each: IntType(each.major),
    "minor": lambda each: IntType(each.minor),
    "patch": lambda each: IntType(each.patch),
    "compareTo": lambda left, right: IntType(_compare(left, right)),
    "isLessThan": lambda left, right: BoolType(_compare(left, right) < 0),
    "isGreaterThan": lambda left, right: BoolType(_compare(left, right) > 0),
}
_TYPES: dict[str, Callable[[Any], Any]] = {
    "int": IntType,
    "bool": BoolType,
    "string": StringType,
    "version": Semver.parse,
    "value": Quantity.parse,
}

# It logs every step of an evaluation, and every error that it also raises.
logging.getLogger("celpy").setLevel(logging.CRITICAL)
_environment = celpy.Environment()


def compile_selector(expression: str) -> Callable[[Traits], bool]:
    """Raises ValueError with a short cause. The function that it returns raises that, or TimeoutError."""
    try:
        tree = _environment.compile(expression)
    except CELParseError as error:
        raise ValueError(f"cannot read it beyond line {error.line}, column {error.column}") from None
    for call in tree.iter_subtrees():
        if call.data in ("ident_arg", "member_dot_arg"):
            name = str(call.children[call.data == "member_dot_arg"])
            if not (name in _FUNCTIONS or name in base_functions or name in _MACROS):
                raise ValueError(f"muster does not implement the function {name}()")
    program = _environment.program(tree, _FUNCTIONS)

    def selects(traits: Traits) -> bool:
        evaluator = _TimedEvaluator(tree, program.new_activation(), time.thread_time() + _MAX_SECONDS)
        try:
            result = evaluator.evaluate({"device": _device(traits)})
        except TimeoutError:
            raise
        except Exception as error:
            raise ValueError(_cause(error)) from None
        if not isinstance(result, BoolType | bool):
            raise ValueError("its result is not true or false")
        return bool(result)

    return selects


def _device(traits: Traits) -> MapType:
    return MapType(
        {
            StringType("driver"): StringType(traits.driver),
            StringType("attributes"): _by_domain(traits.attributes.items()),
            StringType("capacity"): _by_domain(traits.capacity.items()),
        }
    )


def _by_domain(values: Iterable[tuple[str, Value]]) -> MapType:
    domains = _Domains()
    for qualified, (kind, value) in values:
        domain, _, name = qualified.partition("/")
        inner: Any = domains.setdefault(StringType(domain), MapType())
        inner[StringType(name)] = _TYPES[kind](value)
    return domains


def _cause(error: Exception) -> str:
    root = error.__cause__ if isinstance(error.__cause__, ValueError) else error
    return str(root.args[0] if root.args else type(root).__name__).partition(" (in activation")[0][
        :_MAX_CAUSE
    ]
