"""A score as a broken line over utilization, as NodeResourcesFit and VolumeBinding take one."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from muster.api.faults import Fault, refuse
from muster.framework import MAX_NODE_SCORE, Model, Vector

_MAX_SHAPE_SCORE = 10


class ShapePoint(Model):
    utilization: int = Field(default=0, ge=0, le=100)
    """A percentage of the resource."""
    score: int = Field(default=0, ge=0, le=_MAX_SHAPE_SCORE)
    """The score at that utilization."""


def _rising(shape: list[ShapePoint]) -> list[ShapePoint]:
    refuse(
        Fault((index, "utilization"), f"must be greater than the one before, {before.utilization}")
        for index, (before, point) in enumerate(pairwise(shape), start=1)
        if point.utilization <= before.utilization
    )
    return shape


Shape = Annotated[list[ShapePoint], Field(min_length=1), AfterValidator(_rising)]


def score_table(shape: Sequence[ShapePoint]) -> Vector:
    """The score for each whole percentage."""
    return np.array([_at(shape, utilization) for utilization in range(101)], np.int64)


def _at(shape: Sequence[ShapePoint], utilization: int) -> int:
    scale = MAX_NODE_SCORE // _MAX_SHAPE_SCORE
    if utilization <= shape[0].utilization:
        return shape[0].score * scale
    for low, high in pairwise(shape):
        if utilization <= high.utilization:
            rise = (high.score - low.score) * scale * (utilization - low.utilization)
            return low.score * scale + int(rise / (high.utilization - low.utilization))
    return shape[-1].score * scale
