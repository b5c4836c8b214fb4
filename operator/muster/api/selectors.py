"""Label and node selectors, as they are written in a spec."""

import re
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from muster.api.faults import Fault, InvalidSpec
from muster.api.model import Model, rule
from muster.api.names import LabelKey, LabelValue

MAX_REQUIREMENTS = 64
MAX_VALUES = 1024


def _check_values(operator: str, values: list[str]) -> None:
    if operator in ("In", "NotIn") and not values:
        raise InvalidSpec([Fault(("values",), f"must not be empty for the operator {operator}")])
    if operator in ("Exists", "DoesNotExist") and values:
        raise InvalidSpec([Fault(("values",), f"must be empty for the operator {operator}")])
    if operator in ("Gt", "Lt") and not (len(values) == 1 and _is_int64(values[0])):
        raise InvalidSpec([Fault(("values",), f"must be one integer for the operator {operator}")])


def _is_int64(text: str) -> bool:
    return bool(re.fullmatch("[0-9]+", text)) and int(text) < 2**63


class LabelSelectorRequirement(Model):
    """A condition on one label."""

    model_config = ConfigDict(
        json_schema_extra=rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        )
    )

    key: LabelKey
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: list[LabelValue] = Field(default=[], max_length=MAX_VALUES)
    """The values, for In and NotIn."""

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        _check_values(self.operator, self.values)
        return self


class LabelSelector(Model):
    """Selects the objects that meet all of its conditions. An empty selector selects everything."""

    match_labels: dict[LabelKey, LabelValue] = Field(default={}, max_length=MAX_REQUIREMENTS)
    """Labels that must have exactly these values."""
    match_expressions: list[LabelSelectorRequirement] = Field(default=[], max_length=MAX_REQUIREMENTS)
    """Further conditions on labels."""


class NodeSelectorRequirement(Model):
    """A condition on one label of a node."""

    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[LabelValue] = []

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        _check_values(self.operator, self.values)
        return self


class NodeFieldRequirement(Model):
    """A condition on a node's name."""

    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: list[str] = Field(min_length=1, max_length=1)


class NodeSelectorTerm(Model):
    """Selects the nodes that meet all of its conditions. An empty term selects nothing."""

    match_expressions: list[NodeSelectorRequirement] = []
    match_fields: list[NodeFieldRequirement] = []


class NodeSelector(Model):
    """Selects the nodes that any of its terms selects."""

    node_selector_terms: list[NodeSelectorTerm] = []


class PreferredSchedulingTerm(Model):
    """Adds its weight to the score of the nodes that it selects."""

    weight: int = Field(default=0, ge=0, le=100)
    preference: NodeSelectorTerm = Field(default_factory=NodeSelectorTerm)


class NodeAffinity(Model):
    """The nodes that a pod must use, and those that it prefers."""

    required: NodeSelector | None = Field(
        default=None, alias="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: list[PreferredSchedulingTerm] = Field(
        default=[], alias="preferredDuringSchedulingIgnoredDuringExecution"
    )
