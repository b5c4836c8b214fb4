"""The base of every model that is read from a manifest or a configuration file."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema, model_validator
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
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


def rule(expression: str, message: str) -> dict[str, Any]:
    """The `json_schema_extra` by which the API server makes a check that a validator makes here."""
    return {"x-kubernetes-validations": [{"rule": expression, "message": message}]}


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
