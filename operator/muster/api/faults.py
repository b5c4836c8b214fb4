"""What is wrong with a spec, and where, in the words of the person who wrote it."""

import difflib
import json
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

FieldPath = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_MAX_QUOTED = 80


@dataclass(frozen=True)
class Fault:
    path: FieldPath
    message: str

    def __str__(self) -> str:
        return f"{path_text(self.path)}: {self.message}" if self.path else self.message

    def under(self, *prefix: str | int) -> "Fault":
        """The same fault, seen from an enclosing object."""
        return Fault((*prefix, *self.path), self.message)


class InvalidSpec(ValueError):
    """One or more faults. A model's validator may raise it, with paths that start at what it validates."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "; ".join(map(str, self.faults))


def parse(model: type[M], data: object, at: FieldPath = ()) -> M:
    """Validate JSON `data`, which sits at the path `at`. Raises InvalidSpec with every fault."""
    try:
        return model.model_validate(data, by_alias=True, by_name=False)
    except ValidationError as error:
        faults = (fault.under(*at) for found in error.errors() for fault in _faults(model, data, found))
        raise InvalidSpec(dict.fromkeys(faults)) from None


def refuse(faults: Iterable[Fault]) -> None:
    """Raise InvalidSpec, if there are any faults."""
    if found := list(faults):
        raise InvalidSpec(found)


def repeats(values: Iterable[Hashable]) -> Iterator[int]:
    """The index of each value that equals an earlier one."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield index
        seen.add(value)


def suggestion(word: str, options: Iterable[str]) -> str:
    """The end of a message that offers the option closest to `word`, or "" if none is close."""
    by_folded = {option.casefold(): option for option in options}
    closest = difflib.get_close_matches(word[:_MAX_QUOTED].casefold(), by_folded, n=1, cutoff=0.7)
    return f' (did you mean "{by_folded[closest[0]]}"?)' if closest else ""


def quoted(value: object) -> str:
    """A user's value, on one line and short enough for a message."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}..."


def path_text(path: FieldPath) -> str:
    """Such as `spec.roles[0].name` or `spec.minResources["nvidia.com/gpu"]`."""
    steps = (
        f".{step}" if isinstance(step, str) and re.fullmatch(r"[\w-]{1,80}", step) else f"[{quoted(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


_REQUIREMENTS = {
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "string_type": "must be a string",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "greater_than": "must be greater than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
}
_STATEMENTS = {
    "missing": "is required",
    "too_long": "has {actual_length} entries; the limit is {max_length}",
    "string_too_long": "is longer than {max_length} characters",
}


def _faults(model: type[BaseModel], data: object, error: ErrorDetails) -> list[Fault]:
    path = _path_in(data, error)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InvalidSpec):
        return [fault.under(*path) for fault in cause.faults]
    if error["type"] == "extra_forbidden":
        return [Fault(path, "unknown field" + suggestion(str(path[-1]), _fields_at(model, path[:-1])))]
    return [Fault(path, str(cause) if cause else _message(error))]


def _message(error: ErrorDetails) -> str:
    kind, context, value = error["type"], error.get("ctx", {}), error["input"]
    if context.get("min_length") == 1:
        return "must not be empty"
    if kind in _STATEMENTS:
        return _STATEMENTS[kind].format(**context)
    if kind not in _REQUIREMENTS:
        return error["msg"].replace("Input should", "must")
    requirement = _REQUIREMENTS[kind].format(**context).replace("'", '"')
    choices = re.findall(r'"([^"]*)"', requirement)
    return f"{requirement}, not {quoted(value)}{suggestion(str(value), choices)}"


def _path_in(data: Any, error: ErrorDetails) -> FieldPath:
    """The error's location, without the steps that pydantic adds for keys and for members of unions."""
    names_a_field = error["type"] in ("missing", "extra_forbidden")
    steps, last = (error["loc"][:-1], error["loc"][-1:]) if names_a_field else (error["loc"], ())
    path = []
    for step in steps:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            path.append(step)
            data = data[step]  # type: ignore[index]
    return (*path, *last)


def _fields_at(model: type[BaseModel], path: FieldPath) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, step in enumerate(path):
        if isinstance(step, str) and step in fields:
            nested = _models_in(fields[step].annotation)
            return [name for inner in nested for name in _fields_at(inner, path[index + 1 :])]
    return list(fields)


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
