"""All that one pod asks of devices, by claims and by extended resources, sorted out for each node."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from muster.framework.planning import Likeness
from muster.objects.pod import Pod
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.allocator import Allocator, Need
from muster.plugins.dynamic_resources.demand import Demand, Demands, NoSuchClass, Unfit
from muster.plugins.dynamic_resources.extended import Backing, ExtendedResources
from muster.plugins.dynamic_resources.generated import PlannedClaim
from muster.plugins.dynamic_resources.ledger import Claim, Ledger
from muster.plugins.dynamic_resources.references import NotReady, Reference, references
from muster.state.arrays import Mask, Rows
from muster.state.cluster import Cluster

REASON_ELSEWHERE = "resourceclaim not available on the node"

_EXTENDED = "the extended resources"


class Use(NamedTuple):
    reference: Reference
    demand: Demand | None
    """None if the claim is allocated, and could not be again."""


class Case(NamedTuple):
    """What the pod needs on some of the nodes. They differ in which extended resources they count."""

    within: Mask
    allocated: dict[Claim, Allocation]
    """The claims that have devices just now, perhaps through a pod placed on trial."""
    needs: list[Need]
    refusal: str = ""


class PodClaims:
    """It lasts for one attempt. Constructing it raises NotReady."""

    def __init__(self, pod: Pod, cluster: Cluster, allocator: Allocator) -> None:
        self._pod = pod
        self._nodes = cluster.nodes
        self._ledger = cluster.index(Ledger)
        self._demands = cluster.index(Demands)
        self._extended = cluster.index(ExtendedResources)
        self._allocator = allocator
        self.uses = [self._use(reference) for reference in references(pod, self._ledger)]
        self.backing = self._extended.backing(pod)
        self._planned: dict[Backing, Need | str] = {}
        self._left: Claim | None = None
        """A claim with devices from an earlier attempt. The pod takes it, or waits for it to go."""
        for claim in self._ledger.generated_for(pod):
            if claim.metadata.get("deletionTimestamp"):
                raise NotReady(f'resourceclaim "{claim.metadata["name"]}" is being deleted')
            self._left = claim if claim.stored else self._left

    def __bool__(self) -> bool:
        return bool(self.uses or self.backing or self._ledger.generated_for(self._pod))

    @property
    def key(self) -> Hashable:
        """Pods are alike if the claims that were made for them are, and have no devices yet."""
        uses = [
            (name, demand if is_own and not claim.stored else claim)
            for (name, claim, is_own), demand in self.uses
        ]
        return (*uses, self.backing and (self.backing, self._pod.shape.scalar_requests), self._left)

    def likeness(self, users: Mapping[Claim, int]) -> Likeness:
        """`users` counts the pods of this one's unit that name each claim."""
        needs = self._extended_needs()
        key: list[Hashable] = [self._left, *(need.demand for need in needs)]
        key += [(self.backing, self._pod.shape.scalar_requests)] if self.backing else []
        demands, is_local = [need.demand for need in needs], self._left is None
        for (name, claim, _), demand in self.uses:
            if demand and users[claim] == 1 and not claim.stored and claim.planned.keys() <= {self._pod.uid}:
                key.append((name, demand))
                demands.append(demand)
            else:
                key.append(claim)
                is_local = False
        return Likeness(tuple(key), is_local and all(map(self._allocator.is_local, demands)))

    @property
    def has_alternatives(self) -> bool:
        return any(demand and demand.has_alternatives for _, demand in self.uses)

    def prepare(self) -> None:
        """Evaluates the selectors of all that the pod may need. Raises AllocationError."""
        self._allocator.prepare(self.sort()[1] + self._extended_needs())

    def demands(self) -> list[Demand]:
        """Of all that the pod may need on any node."""
        return [need.demand for need in self.sort()[1] + self._extended_needs()]

    def sort(self) -> tuple[dict[Claim, Allocation], list[Need]]:
        """Of the claims that the pod names, those that have devices just now, and the others."""
        allocated, needs = {}, []
        for (name, claim, is_own), demand in self.uses:
            if allocation := self._usable(claim, demand) if demand else claim.stored:
                allocated[claim] = allocation
            elif demand:
                needs.append(Need(name, claim, demand, is_own))
        return allocated, needs

    def cases(self, rows: Rows) -> Iterator[Case]:
        """Each node among the rows is in exactly one."""
        allocated, needs = self.sort()
        for backing, within in self._split(rows):
            planned = self._plan(backing) if backing else None
            if isinstance(planned, str):
                yield Case(within, allocated, needs, planned)
            elif not (self._left and self._left.stored):
                yield Case(within, allocated, [*needs, planned] if planned else needs)
            elif planned and planned.claim.manifest["spec"] == self._left.manifest["spec"]:
                yield Case(within, allocated | {planned.claim: self._left.stored}, needs)
            else:
                yield Case(within, allocated, needs, REASON_ELSEWHERE)

    def _use(self, reference: Reference) -> Use:
        try:
            return Use(reference, self._demands.of(reference.claim.manifest))
        except (NoSuchClass, Unfit) as error:
            if reference.claim.stored:
                return Use(reference, None)
            subject = f"claim {reference.claim}: " if isinstance(error, Unfit) else ""
            raise NotReady(f"{subject}{error}") from None

    def _usable(self, claim: Claim, demand: Demand) -> Allocation | None:
        allocation = self._ledger.allocation(claim)
        is_only_planned = allocation is not None and allocation is not claim.stored
        return (
            None
            if allocation and is_only_planned and self._allocator.objection(allocation, demand)
            else allocation
        )

    def _split(self, rows: Rows) -> list[tuple[Backing, Mask]]:
        """The nodes, by which of the pod's resources they give as devices."""
        groups: list[tuple[Backing, Mask]] = [((), self._nodes.present[rows])]
        for backed in self.backing:
            uncounted = self._extended.uncounted(backed[0], rows)
            if isinstance(uncounted, bool):
                groups = [((*backing, backed), within) for backing, within in groups]
                continue
            halves = (
                half
                for backing, within in groups
                for half in ((backing, within & ~uncounted), ((*backing, backed), within & uncounted))
            )
            groups = [half for half in halves if np.count_nonzero(half[1])]
        return groups

    def _extended_needs(self) -> list[Need]:
        """One for each resource, as if it were the only one. Together they have every request of any node."""
        return [need for backed in self.backing if isinstance(need := self._plan((backed,)), Need)]

    def _plan(self, backing: Backing) -> Need | str:
        """The claim to make for these resources, or why there can be none."""
        if backing not in self._planned:
            claim = PlannedClaim(self._pod, self._extended.translate(self._pod, backing))
            try:
                self._planned[backing] = Need(_EXTENDED, claim, self._demands.of(claim.manifest), True)
            except (NoSuchClass, Unfit) as error:
                resources = " and ".join(resource for resource, _ in backing)
                self._planned[backing] = f"cannot make a claim for {resources} ({error})"
        return self._planned[backing]
