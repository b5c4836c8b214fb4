"""How VolumeBinding ranks nodes: by how much of its storage a pod's unbound claims would use on each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from muster.framework import Vector
from muster.objects.quantity import LIMIT


class Use(NamedTuple):
    """What a pod would take of one storage class, on every row."""

    claims: Vector
    """How many. Where there is none, the class is left out."""
    requested: Vector
    capacity: Vector

    @classmethod
    def none(cls, row_count: int) -> "Use":
        zeros = np.zeros(row_count, np.int64)
        return cls(zeros, zeros, zeros)


def storage_scores(shape: Vector, existing: Mapping[str, Use], provisioned: Mapping[str, Use]) -> Vector:
    """On a node where any claim takes an existing volume, those that are provisioned do not count.

    `shape` has the score for each whole percentage. The mappings are by class.
    """
    (total, classes), (new_total, new_classes) = _sum(shape, existing), _sum(shape, provisioned)
    total, classes = np.where(classes, total, new_total), np.where(classes, classes, new_classes)
    return (2 * total + classes) // np.maximum(2 * classes, 1)


def _sum(shape: Vector, uses: Mapping[str, Use]) -> tuple[Vector | int, Vector | int]:
    """The sum of the classes' scores, and their number."""
    scores = []
    for use in uses.values():
        capacity = np.minimum(use.capacity, LIMIT)
        percent = np.minimum(use.requested, capacity) * 100 // np.maximum(capacity, 1)
        scores.append(shape[np.where(capacity, percent, 100)] * (use.claims > 0))
    return sum(scores), sum(np.sign(use.claims) for use in uses.values())
