from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import field_validator

from muster.api.faults import Fault, refuse
from muster.api.names import LabelKey
from muster.framework import (
    CycleState,
    FilterPlugin,
    Handle,
    Model,
    Pod,
    PreFilterPlugin,
    PreScorePlugin,
    Reads,
    Rejection,
    Rows,
    ScorePlugin,
    Vector,
)
from muster.objects.quantity import CPU, MEMORY, PODS, describe_shortage, is_extended, is_scalar
from muster.plugins.node_resources import strategies
from muster.plugins.node_resources.strategies import DEFAULT_RESOURCES, ScoringStrategy, Usage


class NodeResourcesFitArgs(Model):
    ignored_resources: list[LabelKey] = []
    """Extended resources that Filter does not check."""
    ignored_resource_groups: list[LabelKey] = []
    """Groups, such as example.com, whose extended resources Filter does not check."""
    scoring_strategy: ScoringStrategy = ScoringStrategy(type="LeastAllocated")
    """How to rank the nodes that fit."""

    @field_validator("ignored_resource_groups")
    @classmethod
    def _groups_have_no_slash(cls, groups: list[str]) -> list[str]:
        refuse(Fault((index,), 'must not contain "/"') for index, group in enumerate(groups) if "/" in group)
        return groups


class NodeResourcesFit(PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    """Keeps a pod off nodes that lack what it requests, and ranks the rest by how full they would be."""

    Args = NodeResourcesFitArgs
    args: NodeResourcesFitArgs
    reads = Reads.NODE_AND_PODS
    reads_only_resources = True
    reports_every_reason = True

    def __init__(self, args: NodeResourcesFitArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        strategy = args.scoring_strategy
        self._scored = [(each.name, each.weight or 1) for each in strategy.resources or DEFAULT_RESOURCES]
        self._strategy: Callable[[Sequence[Usage]], Vector] = strategies.least_allocated
        if strategy.type == "MostAllocated":
            self._strategy = strategies.most_allocated
        elif strategy.type == "RequestedToCapacityRatio" and strategy.requested_to_capacity_ratio:
            self._strategy = partial(strategies.by_shape, strategy.requested_to_capacity_ratio.table())

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.requests

    def pre_filter(self, state: CycleState, pod: Pod) -> None:
        """Requests are summed when a pod is read, but profiles written for kube-scheduler name this point."""

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> None:
        """As for PreFilter."""

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for resource, amount in self._checked(pod):
            columns = self.nodes.resource(resource)
            short = columns.free[rows] < amount
            if not np.count_nonzero(short):
                continue
            if resource == PODS:
                yield Rejection("Too many pods", short)
            else:
                yield Rejection(f"Insufficient {resource}", short, columns.allocatable[rows] < amount)

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        copies = [
            self.nodes.resource(resource).free[rows] // amount for resource, amount in self._checked(pod)
        ]
        fewest: Vector = np.minimum.reduce(copies)
        return fewest

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        shortages = []
        for resource in sorted({resource for pod in pods for resource, _ in self._checked(pod)}):
            needed = sum(sorted(pod.requests.get(resource) for pod in pods)[:count])
            free = self.nodes.total_free(resource, rows)
            if needed > free:
                shortages.append(describe_shortage(resource, needed, free))
        return ", ".join(shortages) or None

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        requests = dict(pod.requests.scored)
        usages = []
        for resource, weight in self._scored:
            amount = requests.get(resource, 0)
            if resource == PODS or (not amount and is_scalar(resource)):
                continue
            columns = self.nodes.resource(resource)
            capacity, offering = columns.divisor[rows], self.nodes.offering(resource, rows)
            placed = columns.non_zero if resource in (CPU, MEMORY) else columns.requested
            usages.append(Usage(weight * offering, capacity, np.minimum(placed[rows] + amount, capacity)))
        return self._strategy(usages) if usages else self.nodes.full(rows, 0, np.int64)

    def _checked(self, pod: Pod) -> Sequence[tuple[str, int]]:
        if not (self.args.ignored_resources or self.args.ignored_resource_groups):
            return pod.requests.amounts
        return [each for each in pod.requests.amounts if not self._ignores(each[0])]

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )
