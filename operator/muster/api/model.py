"""The base of every model that is read from a manifest or a configuration file."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

MAX_INT32 = 2**31 - 1


class Model(BaseModel):
    """An immutable object with snake_case attributes, read from camelCase JSON.

    Unknown fields are refused and nothing is coerced: "3" is no integer. So declare fields with the
    types that JSON has: lists, not tuples, and `Literal`, not `Enum`. A field's docstring describes it.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """`use_attribute_docstrings` would read the source on import, which is a tenth of start-up."""
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        keys = {name: str(field.validation_alias) for name, field in cls.model_fields.items()}
        for base in cls.__mro__:
            for name, docstring in () if base in Model.__mro__ else _attribute_docstrings(base):
                if keys.get(name) in properties:
                    properties[keys[name]].setdefault("description", docstring)
        return schema


def _attribute_docstrings(model: type) -> Iterator[tuple[str, str]]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except (OSError, TypeError, SyntaxError):  # It has no source, or none that stands alone.
        return
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)


def rule(expression: str, message: str) -> dict[str, Any]:
    """The `json_schema_extra` by which the API server makes a check that a validator makes here."""
    return rules({message: expression})


def rules(expressions: dict[str, str]) -> dict[str, Any]:
    """The same for several checks, each under its message."""
    return {"x-kubernetes-validations": [{"rule": each, "message": key} for key, each in expressions.items()]}


_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_DURATION = rf"^[-+]?(0|({_TERM})+)$"
_MAX_DURATION_LENGTH = 64
_MAX_SECONDS = 2**63 / 1e9


def _seconds(text: object) -> float:
    if not isinstance(text, str) or len(text) > _MAX_DURATION_LENGTH or not re.fullmatch(_DURATION, text):
        raise ValueError('must be a duration with its unit, such as "30s" or "1m30s"')
    seconds = sum((float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text)), 0.0)
    if seconds > _MAX_SECONDS:
        raise ValueError("must be shorter than 292 years")
    return -seconds if text.startswith("-") else seconds


def duration_text(seconds: float) -> str:
    """`seconds` as Go reads a duration."""
    return f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"


Duration = Annotated[
    float,
    PlainValidator(_seconds),
    PlainSerializer(duration_text),
    WithJsonSchema({"type": "string", "pattern": _DURATION, "maxLength": _MAX_DURATION_LENGTH}),
]
"""Seconds, written as a Go duration such as "1m30s"."""
