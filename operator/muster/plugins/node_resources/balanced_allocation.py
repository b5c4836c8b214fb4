from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from muster.api.faults import Fault, refuse, repeats
from muster.api.releases import Behaviour
from muster.framework import (
    MAX_NODE_SCORE,
    SKIP,
    CycleState,
    Handle,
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
from muster.plugins.base import BuiltInPlugin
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


class NodeResourcesBalancedAllocation(BuiltInPlugin, PreScorePlugin, ScorePlugin):
    """Prefers the nodes whose resources would be used up at the same rate.

    From Kubernetes 1.36 it prefers those whose balance the pod would improve the most.
    """

    Args = BalancedAllocationArgs
    args: BalancedAllocationArgs
    reads = Reads.NODE_AND_PODS
    reads_only_resources = True

    def __init__(self, args: BalancedAllocationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._balanced = {each.name for each in args.resources} - {PODS}

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.requests

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        return None if self._requests_any(pod) else SKIP

    def _requests_any(self, pod: Pod) -> bool:
        """Pods that request nothing would all go to whichever node is best balanced already."""
        return not self._balanced.isdisjoint(dict(pod.requests.amounts))

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        if not self._requests_any(pod):
            return self.nodes.full(rows, 0, np.int64)
        after = self._balance(pod, rows, is_placed=True)
        if not self.handle.release.has(Behaviour.SCORE_CHANGE_IN_BALANCE):
            return after
        half = MAX_NODE_SCORE // 2
        return half + (half + after - self._balance(pod, rows, is_placed=False)) // 2

    def _balance(self, pod: Pod, rows: Rows, *, is_placed: bool) -> Vector:
        """From 50 to 100, with or without the pod, in the resources that count for it."""
        fractions, offered = [], []
        for resource in self.args.resources:
            amount = pod.requests.get(resource.name)
            if resource.name == PODS or (not amount and is_scalar(resource.name)):
                continue
            columns = self.nodes.resource(resource.name)
            capacity = columns.divisor[rows]
            fractions.append(np.minimum(columns.requested[rows] + amount * is_placed, capacity) / capacity)
            offered.append(self.nodes.offering(resource.name, rows))
        if len(fractions) < 2:
            return self.nodes.full(rows, MAX_NODE_SCORE, np.int64)
        return ((1 - _deviation(fractions, offered)) * MAX_NODE_SCORE).astype(np.int64)


def _deviation(fractions: Sequence[Fractions], offered: Sequence[Mask | bool]) -> Fractions:
    """The standard deviation of the fractions of the resources that each node offers.

    The score is truncated, so the order of operations follows kube-scheduler's to the last bit.
    """
    if len(fractions) == 2:
        deviation, both = np.abs(fractions[0] - fractions[1]) * 0.5, offered[0] & offered[1]
        return deviation if both is True else deviation * both
    counts = np.array([np.broadcast_to(each, len(fractions[0])) for each in offered])
    values = np.array(fractions) * counts
    count = np.maximum(counts.sum(axis=0), 1)
    mean = sum(values) / count
    general = np.sqrt(sum((values - mean) ** 2 * counts) / count)
    spread = values.max(axis=0) - np.where(counts, values, 1).min(axis=0)
    return np.where(count == 2, spread / 2, general)
