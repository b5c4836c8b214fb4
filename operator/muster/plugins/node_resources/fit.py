from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import PrivateAttr, field_validator

from muster.api.faults import Fault, refuse
from muster.api.names import LabelKey
from muster.api.releases import Behaviour
from muster.framework import (
    CycleState,
    Handle,
    Hint,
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
from muster.framework.planning import ResourceFilter, insufficient
from muster.objects.quantity import CPU, LIMIT, MEMORY, PODS, describe_shortage, is_extended, is_scalar
from muster.plugins.base import BuiltInPlugin
from muster.plugins.dynamic_resources.extended import ExtendedResources
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.ledger import Ledger
from muster.plugins.node_resources import strategies
from muster.plugins.node_resources.strategies import DEFAULT_RESOURCES, ScoringStrategy, Usage


class NodeResourcesFitArgs(Model):
    ignored_resources: list[LabelKey] = []
    """Extended resources that Filter does not check."""
    ignored_resource_groups: list[LabelKey] = []
    """Groups, such as example.com, whose extended resources Filter does not check."""
    scoring_strategy: ScoringStrategy = ScoringStrategy(type="LeastAllocated")
    """How to rank the nodes that fit."""
    _leaves_to_devices: bool = PrivateAttr(default=False)

    def leave_to_devices(self) -> None:
        """The profile runs DynamicResources, which checks the resources that a node gives as devices."""
        self._leaves_to_devices = True

    @field_validator("ignored_resource_groups")
    @classmethod
    def _groups_have_no_slash(cls, groups: list[str]) -> list[str]:
        refuse(Fault((index,), 'must not contain "/"') for index, group in enumerate(groups) if "/" in group)
        return groups


class NodeResourcesFit(BuiltInPlugin, PreFilterPlugin, ResourceFilter, PreScorePlugin, ScorePlugin):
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
        self._extended = self.cluster.index(ExtendedResources)
        self._leaves_to_devices = args._leaves_to_devices
        self._scores_devices = handle.release.has(Behaviour.DEVICES_AS_EXTENDED_RESOURCES) and any(
            "/" in resource for resource, _ in self._scored
        )

    def cache_key(self, pod: Pod) -> Hashable:
        if self._extended.classes and (backed := self._backed(pod)):
            return pod.requests, backed
        return pod.requests

    def events_to_register(self) -> Mapping[str, Hint]:
        return dict.fromkeys(
            ("DeviceClassAdd", "DeviceClassUpdate"), lambda pod, event: bool(self._backed(pod))
        )

    def pre_filter(self, state: CycleState, pod: Pod) -> None:
        """Requests are summed when a pod is read, but profiles written for kube-scheduler name this point."""

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> None:
        if self._scores_devices and self._backed(pod):
            state[self] = rows

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        backed = self._backed(pod) if self._extended.classes else ()
        for resource, amount in self._checked(pod):
            if resource in backed and not self.nodes.is_offered(resource):
                continue
            columns = self.nodes.resource(resource)
            short = columns.free[rows] < amount
            if resource in backed:
                short &= columns.allocatable[rows] > 0
            if not np.count_nonzero(short):
                continue
            if resource == PODS:
                yield Rejection(insufficient(resource), short)
            else:
                yield Rejection(insufficient(resource), short, columns.allocatable[rows] < amount)

    def counted(self, pod: Pod) -> Sequence[tuple[str, int]]:
        backed = self._backed(pod) if self._extended.classes else ()
        return [each for each in self._checked(pod) if each[0] not in backed]

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        copies, backed = [], self._backed(pod)
        for resource, amount in self._checked(pod):
            copies.append(self.nodes.resource(resource).free[rows] // amount)
            if resource in backed:
                copies[-1] = np.where(self._extended.uncounted(resource, rows), LIMIT, copies[-1])
        fewest: Vector = np.minimum.reduce(copies)
        return fewest

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        shortages = []
        for resource in sorted({resource for pod in pods for resource, _ in self._checked(pod)}):
            needed = sum(sorted(self._still_needed(pod, resource) for pod in pods)[:count])
            free = self.nodes.total_free(resource, rows)
            if needed > free:
                shortages.append(describe_shortage(resource, needed, free))
        return ", ".join(shortages) or None

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        return self._score(pod, rows, ())

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        """Scores are remembered by what the nodes count, so those that depend on devices are redone here."""
        return self._score(pod, state[self], self._backed(pod)) if self in state else scores

    def _score(self, pod: Pod, rows: Rows, backed: tuple[str, ...]) -> Vector:
        requests = dict(pod.requests.scored)
        usages = []
        for resource, weight in self._scored:
            amount = requests.get(resource, 0)
            if resource == PODS or (not amount and is_scalar(resource)):
                continue
            columns = self.nodes.resource(resource)
            capacity, offering = columns.divisor[rows], self.nodes.offering(resource, rows)
            placed = columns.non_zero if resource in (CPU, MEMORY) else columns.requested
            used = placed[rows]
            if resource in backed and (criteria := self._extended.criteria(resource)):
                supply = self.cluster.index(Inventory).supply(criteria, rows)
                as_devices = self._extended.uncounted(resource, rows) & (supply.matching > 0)
                capacity = np.where(as_devices, supply.matching, capacity)
                used = np.where(as_devices, supply.matching - supply.free, used)
                offering = as_devices | offering
            usages.append(Usage(weight * offering, capacity, np.minimum(used + amount, capacity)))
        return self._strategy(usages) if usages else self.nodes.full(rows, 0, np.int64)

    def _backed(self, pod: Pod) -> tuple[str, ...]:
        """The pod's resources that DynamicResources checks on the nodes that do not count them."""
        backing = self._extended.backing(pod) if self._leaves_to_devices else ()
        return tuple([resource for resource, _ in backing])

    def _still_needed(self, pod: Pod, resource: str) -> int:
        """After a crash, a pod may already have the devices for its extended resources."""
        if self._extended.classes and resource in self._backed(pod):
            made = self.cluster.index(Ledger).generated_for(pod)
            return 0 if any(claim.stored for claim in made) else pod.requests.get(resource)
        return pod.requests.get(resource)

    def _checked(self, pod: Pod) -> Sequence[tuple[str, int]]:
        if not (self.args.ignored_resources or self.args.ignored_resource_groups):
            return pod.requests.amounts
        return [each for each in pod.requests.amounts if not self._ignores(each[0])]

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )
