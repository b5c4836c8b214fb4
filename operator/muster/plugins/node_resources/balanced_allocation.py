from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from muster.api.faults import Fault, refuse, repeats
from muster.framework import (
    MAX_NODE_SCORE,
    SKIP,
    CycleState,
    Mask,
    Model,
    Pod,
    PreScorePlugin,
    Reads,
    Rows,
    ScorePlugin,
    Status,
    Vector,
)
from muster.objects.quantity import PODS, is_scalar
from muster.plugins.node_resources.strategies import DEFAULT_RESOURCES, Resource

Fractions = NDArray[np.float64]


class BalancedAllocationArgs(Model):
    resources: list[Resource] = DEFAULT_RESOURCES
    """The resources to keep in balance. Their weights must be 1."""

    @field_validator("resources")
    @classmethod
    def _distinct_and_unweighted(cls, resources: list[Resource]) -> list[Resource]:
        faults = [
            Fault((index, "name"), "is listed twice") for index in repeats(each.name for each in resources)
        ]
        faults += (
            Fault((index, "weight"), "must be 1") for index, each in enumerate(resources) if each.weight > 1
        )
        refuse(faults)
        return resources or DEFAULT_RESOURCES


class NodeResourcesBalancedAllocation(PreScorePlugin, ScorePlugin):
    """Prefers the nodes whose resources would be used up at the same rate."""

    Args = BalancedAllocationArgs
    args: BalancedAllocationArgs
    reads = Reads.NODE_AND_PODS

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.requests

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        """Pods that request nothing would all go to whichever node is best balanced already."""
        for resource in self.args.resources:
            if resource.name != PODS and pod.requests.get(resource.name):
                return None
        return SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        fractions, offered = [], []
        for resource in self.args.resources:
            amount = pod.requests.get(resource.name)
            if resource.name == PODS or (not amount and is_scalar(resource.name)):
                continue
            columns = self.nodes.resource(resource.name)
            capacity = columns.allocatable[rows]
            fractions.append(np.minimum(columns.requested[rows] + amount, capacity) / np.maximum(capacity, 1))
            offered.append(capacity > 0)
        if len(fractions) < 2:
            return self.nodes.full(rows, MAX_NODE_SCORE, np.int64)
        return ((1 - _deviation(fractions, offered)) * MAX_NODE_SCORE).astype(np.int64)


def _deviation(fractions: Sequence[Fractions], offered: Sequence[Mask]) -> Fractions:
    """The standard deviation of the fractions that count, each of which is 0 where it does not.

    The score is truncated, so the order of operations follows kube-scheduler's to the last bit.
    """
    if len(fractions) == 2:
        deviation: Fractions = np.abs(fractions[0] - fractions[1]) / 2 * (offered[0] & offered[1])
        return deviation
    values, counts = np.array(fractions), np.array(offered)
    count = np.maximum(counts.sum(axis=0), 1)
    mean = sum(values) / count
    general = np.sqrt(sum((values - mean) ** 2 * counts) / count)
    spread = np.where(counts, values, 0).max(axis=0) - np.where(counts, values, 1).min(axis=0)
    return np.where(count == 2, spread / 2, general)
