"""How NodeResourcesFit turns the use of each resource into a score."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from muster.api.faults import Fault, InvalidSpec
from muster.framework import MAX_NODE_SCORE, Model, Vector
from muster.objects.quantity import CPU, MEMORY
from muster.plugins.score_shape import Shape, score_table


class Resource(Model):
    name: str = Field(min_length=1)
    """The resource, such as cpu or nvidia.com/gpu."""
    weight: int = Field(default=1, ge=0, le=100)
    """Its weight in the average. 0 means 1."""


DEFAULT_RESOURCES = [Resource(name=CPU), Resource(name=MEMORY)]


class RequestedToCapacityRatio(Model):
    shape: Shape
    """Points, by rising utilization, between which the score is interpolated."""

    def table(self) -> Vector:
        return score_table(self.shape)


class ScoringStrategy(Model):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    """LeastAllocated spreads pods, MostAllocated packs them, and RequestedToCapacityRatio follows a shape."""
    resources: list[Resource] = DEFAULT_RESOURCES
    """The resources to score."""
    requested_to_capacity_ratio: RequestedToCapacityRatio | None = None
    """The shape, for the type of that name."""

    @model_validator(mode="after")
    def _a_ratio_has_a_shape(self) -> Self:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise InvalidSpec([Fault(("requestedToCapacityRatio",), "is required for this type")])
        return self


class Usage(NamedTuple):
    """One resource on some nodes, with the pod added."""

    weight: int | Vector
    """It is 0 where a node has none of the resource, which leaves it out."""
    capacity: Vector
    """Never 0."""
    requested: Vector
    """At most `capacity`."""


def least_allocated(usages: Sequence[Usage]) -> Vector:
    return _average([(each.weight, _percent(each.capacity - each.requested, each)) for each in usages])


def most_allocated(usages: Sequence[Usage]) -> Vector:
    return _average([(each.weight, _percent(each.requested, each)) for each in usages])


def by_shape(table: Vector, usages: Sequence[Usage]) -> Vector:
    """As in kube-scheduler, a resource that scores 0 is left out, and the average is rounded."""
    total = weights = np.zeros_like(usages[0].capacity)
    for each in usages:
        scores = table[_percent(each.requested, each)]
        total = total + each.weight * scores
        weights = weights + each.weight * (scores > 0)
    return (2 * total + weights) // np.maximum(2 * weights, 1)


def _percent(part: Vector, usage: Usage) -> Vector:
    return part * MAX_NODE_SCORE // usage.capacity


def _average(weighted: Sequence[tuple[int | Vector, Vector]]) -> Vector:
    """Weights are mostly a plain 1, and NumPy divides by a plain number many times faster."""
    terms = [
        scores if isinstance(weight, int) and weight == 1 else weight * scores for weight, scores in weighted
    ]
    weights = sum([weight for weight, _ in weighted])
    return sum(terms[1:], terms[0]) // (weights if isinstance(weights, int) else np.maximum(weights, 1))
