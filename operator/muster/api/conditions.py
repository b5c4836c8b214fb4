"""Status conditions, in the standard Kubernetes form."""

from typing import Annotated, Literal

from pydantic import Field

from muster.api.model import Model

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Condition(Model):
    """One aspect of an object's state."""

    type: str
    """The aspect."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str = ""
    """Why, in one CamelCase word."""
    message: str = ""
    """Why, in full."""
    observed_generation: int | None = None
    """The generation of the spec that this speaks of."""
    last_transition_time: Timestamp | None = None
    """When `status` last changed."""


Conditions = Annotated[
    list[Condition],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]
