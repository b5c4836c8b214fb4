"""How NodeResourcesFit turns the use of each resource into a score."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from muster.api.faults import Fault, InvalidSpec, refuse
from muster.framework import MAX_NODE_SCORE, Model, Vector
from muster.objects.quantity import CPU, MEMORY

_MAX_SHAPE_SCORE = 10


class Resource(Model):
    name: str = Field(min_length=1)
    """The resource, such as cpu or nvidia.com/gpu."""
    weight: int = Field(default=1, ge=0, le=100)
    """Its weight in the average. 0 means 1."""


DEFAULT_RESOURCES = [Resource(name=CPU), Resource(name=MEMORY)]


class ShapePoint(Model):
    utilization: int = Field(default=0, ge=0, le=100)
    """A percentage of the resource."""
    score: int = Field(default=0, ge=0, le=_MAX_SHAPE_SCORE)
    """The score at that utilization."""


class RequestedToCapacityRatio(Model):
    shape: list[ShapePoint] = Field(min_length=1)
    """Points, by rising utilization, between which the score is interpolated."""

    @field_validator("shape")
    @classmethod
    def _utilization_rises(cls, shape: list[ShapePoint]) -> list[ShapePoint]:
        refuse(
            Fault((index, "utilization"), f"must be greater than the one before, {before.utilization}")
            for index, (before, point) in enumerate(pairwise(shape), start=1)
            if point.utilization <= before.utilization
        )
        return shape

    def table(self) -> Vector:
        """The score for each whole percentage."""
        return np.array([self._at(utilization) for utilization in range(101)], np.int64)

    def _at(self, utilization: int) -> int:
        scale = MAX_NODE_SCORE // _MAX_SHAPE_SCORE
        if utilization <= self.shape[0].utilization:
            return self.shape[0].score * scale
        for low, high in pairwise(self.shape):
            if utilization <= high.utilization:
                rise = (high.score - low.score) * scale * (utilization - low.utilization)
                return low.score * scale + int(rise / (high.utilization - low.utilization))
        return self.shape[-1].score * scale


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
