from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import field_validator

from muster.api.releases import Behaviour
from muster.framework import (
    SKIP,
    Api,
    ClusterEvent,
    CycleState,
    Diagnosis,
    Duration,
    FilterPlugin,
    Handle,
    Hint,
    Model,
    Pod,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    Reads,
    Rejection,
    ReservePlugin,
    Rows,
    ScorePlugin,
    Status,
    Vector,
    Watch,
    always,
    events,
    scale_to_max,
    unresolvable,
    unschedulable,
)
from muster.plugins.dynamic_resources import conditions
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.allocator import Allocator, Need, devices
from muster.plugins.dynamic_resources.demand import Criteria, Demand, Demands, NoSuchClass, Unfit
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.ledger import NAME, Choice, Claim, Ledger
from muster.plugins.dynamic_resources.references import NotReady, Reference, claim_names, references
from muster.plugins.dynamic_resources.strays import Strays
from muster.plugins.dynamic_resources.writes import API_VERSION, MAX_CONSUMERS, ClaimChanged, ClaimWriter

REASON_ELSEWHERE = "resourceclaim not available on the node"
REASON_IN_USE = "resourceclaim in use"

# While a search runs, no other pod is scheduled.
MAX_SEARCH_SECONDS = 1.0


class DynamicResourcesArgs(Model):
    filter_timeout: Duration = 10.0
    """How long a search for devices may take. One second is the most, whatever is given; 0 gives that."""
    binding_timeout: Duration = 600.0
    """How long a pod, and its gang, wait on their nodes for the binding conditions of their devices."""

    @field_validator("binding_timeout")
    @classmethod
    def _is_a_second_or_more(cls, seconds: float) -> float:
        if seconds < 1:
            raise ValueError("must be at least 1s")
        return seconds

    @field_validator("filter_timeout")
    @classmethod
    def _is_not_negative(cls, seconds: float) -> float:
        if seconds < 0:
            raise ValueError("must not be negative")
        return seconds


class _Use(NamedTuple):
    reference: Reference
    demand: Demand | None
    """None if the claim is allocated, and could not be again."""


@dataclass
class _State:
    uses: list[_Use]
    choice: Choice = field(default_factory=dict)

    @property
    def has_alternatives(self) -> bool:
        return any(demand and demand.has_alternatives for _, demand in self.uses)


class DynamicResources(
    PreEnqueuePlugin,
    PreFilterPlugin,
    FilterPlugin,
    PostFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    ReservePlugin,
    PreBindPlugin,
):
    """Allocates devices from ResourceSlices to the ResourceClaims of a pod."""

    name = NAME
    Args = DynamicResourcesArgs
    args: DynamicResourcesArgs
    reads = Reads.CLUSTER
    capacity_bounds_each_row = True
    watches = (
        Watch(API_VERSION, "DeviceClass", ("spec",)),
        Watch("resource.k8s.io/*", "DeviceTaintRule", ("spec",)),  # Each release has it in another version.
        Watch(API_VERSION, "ResourceSlice", ("spec",)),
        Watch(API_VERSION, "ResourceClaim"),  # Whole, so that PreBind can write one without reading it.
    )

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._inventory = self.cluster.index(Inventory)
        self._ledger = self.cluster.index(Ledger)
        self._demands = self.cluster.index(Demands)
        self._strays = self.cluster.index(Strays)
        self._allocator = Allocator(self.cluster, min(args.filter_timeout or np.inf, MAX_SEARCH_SECONDS))
        self._scores_alternatives = handle.release.has(Behaviour.SCORE_BY_FIRST_AVAILABLE)
        if handle.release.has(Behaviour.SKIP_INCOMPLETE_POOLS):
            self._inventory.skip_incomplete_pools()

    def cache_key(self, pod: Pod) -> Hashable:
        """Pods are alike if the claims that were made for them are, and have no devices yet."""
        try:
            uses = self._uses(pod)
        except NotReady:
            return pod.uid
        return tuple(
            (name, demand if is_own and not claim.stored else claim) for (name, claim, is_own), demand in uses
        )

    def events_to_register(self) -> Mapping[str, Hint]:
        return {
            "ResourceClaimAdd": self._claim_helps,
            "ResourceClaimUpdate": self._claim_helps,
            "ResourceClaimDelete": always,
            "ResourceSliceAdd": always,
            "ResourceSliceUpdate": always,
            "ResourceSliceDelete": always,  # It may have been what made its pool incomplete or invalid.
            "DeviceTaintRuleUpdate": always,
            "DeviceTaintRuleDelete": always,
            "DeviceClassAdd": always,
            "DeviceClassUpdate": always,
            events.NODE_ADD: always,
            events.NODE_UPDATE: lambda pod, event: event.old.labels != event.new.labels,
            events.ASSIGNED_POD_DELETE: self._frees_devices,
        }

    def _claim_helps(self, pod: Pod, event: ClusterEvent) -> bool:
        """Any claim that has given up devices, and any change to one of the pod's own."""
        metadata = event.new["metadata"]
        if metadata["namespace"] == pod.namespace and metadata["name"] in claim_names(pod):
            return True
        return event.old is not None and self._ledger.has_freed_since(event.old)

    def _frees_devices(self, pod: Pod, event: ClusterEvent) -> bool:
        """Those that were only planned for a pod are free at once. Others wait for a release."""
        return bool(event.old.shape.resource_claims) and not self._ledger.lingers(event.old)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if not pod.shape.resource_claims:
            return None
        self._strays.check(pod, self.handle)
        try:
            references(pod, self._ledger)
        except NotReady as error:
            return unresolvable(str(error))
        return None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.shape.resource_claims:
            return SKIP
        self._strays.check(pod, self.handle)
        try:
            uses = self._uses(pod)
        except NotReady as error:
            return unresolvable(str(error))
        if not uses:
            return SKIP
        self._allocator.prepare(self._sort(uses)[1])
        state[self] = _State(uses)
        return None

    def _uses(self, pod: Pod) -> list[_Use]:
        uses = []
        for reference in references(pod, self._ledger):
            try:
                uses.append(_Use(reference, self._demands.of(reference.claim.manifest)))
            except (NoSuchClass, Unfit) as error:
                if not reference.claim.stored:
                    subject = f"claim {reference.claim}: " if isinstance(error, Unfit) else ""
                    raise NotReady(f"{subject}{error}") from None
                uses.append(_Use(reference, None))
        return uses

    def _sort(self, uses: list[_Use]) -> tuple[dict[Claim, Allocation], list[Need]]:
        """The claims that have devices just now, perhaps through a pod placed on trial, and the others."""
        allocated, needs = {}, []
        for (name, claim, _), demand in uses:
            allocation = self._ledger.allocation(claim) if demand else claim.stored
            if (
                demand
                and allocation
                and allocation != claim.stored
                and self._allocator.objection(allocation, demand)
            ):
                allocation = None
            if allocation:
                allocated[claim] = allocation
            elif demand:
                needs.append(Need(name, claim, demand))
        return allocated, needs

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if self not in state:
            return
        allocated, needs = self._sort(state[self].uses)
        present = self.nodes.present[rows]
        elsewhere = np.zeros_like(present)
        for claim, allocation in allocated.items():
            if len({*claim.consumers, *claim.planned, pod.uid}) > MAX_CONSUMERS:
                yield Rejection(REASON_IN_USE, present, unresolvable=True)
                return
            if allocation.has_conditions and conditions.failure(claim):
                elsewhere |= present
            elif allocation.terms is not None:
                elsewhere |= ~self.nodes.matching_terms(allocation.terms, rows)
        for rejection in self._allocator.rejections(needs, rows, present) if needs else ():
            yield rejection._replace(unresolvable=elsewhere | rejection.unresolvable)
        if allocated:
            yield Rejection(REASON_ELSEWHERE, elsewhere, unresolvable=True)

    def choose(self, state: CycleState, pod: Pod, row: int) -> Choice | None:
        if self not in state:
            return None
        choice, needs = self._sort(state[self].uses)
        if needs:
            choice.update(
                zip((need.claim for need in needs), self._allocator.allocate(needs, row), strict=True)
            )
        return choice

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        own = [use for use in state[self].uses if use.reference.is_own] if self in state else []
        limits = [
            self._inventory.supply(criteria, rows).room // count
            for criteria, count in _certain(self._sort(own)[1]).items()
        ]
        return np.minimum.reduce(limits) if limits else None

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        try:
            needs = [self._sort(self._uses(pod))[1] for pod in pods]
        except NotReady:
            return None
        users = Counter(need.claim for each in needs for need in each)
        wants = [_certain([need for need in each if users[need.claim] == 1]) for each in needs]
        for criteria in dict.fromkeys(criteria for each in wants for criteria in each):
            needed = sum(sorted(each[criteria] for each in wants)[:count])
            if needed > (free := self._inventory.total_room(criteria, rows)):
                return f"short of {devices(needed - free)} ({needed} needed, {free} free)"
        return None

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Status:
        """Deallocates a claim that nobody uses, if its devices have failed or keep the pod off some node."""
        if self not in state:
            return unschedulable("no new claims to deallocate")
        barred = [each.rows for each in diagnosis.findings if each.reason == REASON_ELSEWHERE]
        for (_, claim, _), _ in state[self].uses if barred else ():
            if not claim.stored or claim.consumers or claim.planned:
                continue
            terms, rows = claim.stored.terms, np.any(barred, axis=0).nonzero()[0]
            if conditions.failure(claim) or (terms and not self.nodes.matching_terms(terms, rows).all()):
                self._deallocate(claim)
                return unschedulable("deallocation of ResourceClaim completed")
        return unschedulable("still not schedulable")

    def _deallocate(self, claim: Claim) -> None:
        self.handle.spawn(lambda api: ClaimWriter(self._ledger, claim, api).deallocate_if_unused())

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        return None if self._scores_alternatives and self in state and state[self].has_alternatives else SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        """Higher where the alternatives of firstAvailable that would be granted come earlier."""
        if self.pre_score(state, pod, rows) is SKIP:
            return self.nodes.full(rows, 0, np.int64)
        uses = state[self].uses
        allocated, needs = self._sort(uses)
        settled = sum(
            demand.score(allocated[claim].requests)
            for (_, claim, _), demand in uses
            if demand and claim in allocated
        )
        scores: Vector = settled + self._allocator.scores(needs, rows, self.nodes.present[rows])
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        return scale_to_max(scores)

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The placement holds the devices. PreBind needs to know them even if the pod has gone by then."""
        if self in state:
            state[self].choice = self.cluster.placements[pod.uid].choices.get(NAME, {})

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The devices go with the placement."""

    def needs_pre_bind(self, state: CycleState, pod: Pod) -> bool:
        return self in state

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        self._strays.spare(pod)
        for (_, claim, is_own), demand in state[self].uses:
            if claim not in state[self].choice:
                raise ValueError(f"the profile must also enable {NAME} at filter and reserve")
            # One write for all the members that share the claim, in place of a conflict for each pair.
            members = state.quorum.members if state.quorum and not is_own else ()
            pods = [pod, *(each for each in members if each.uid in claim.planned and each.uid != pod.uid)]
            allocation = state[self].choice[claim]
            if demand and not claim.stored and (objection := self._allocator.objection(allocation, demand)):
                raise ClaimChanged(f"claim {claim}: {objection}")
            await ClaimWriter(self._ledger, claim, api).reserve(allocation, demand, pods, self.handle.now())
        await conditions.wait_for(state[self].choice, api, self.args.binding_timeout, self.handle.now())

    async def undo_pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        await self._strays.release(pod, list(state[self].choice), api)


def _certain(needs: Sequence[Need]) -> Counter[Criteria]:
    """The fewest free devices of each sort that the claims take, wherever the pod goes."""
    counts: Counter[Criteria] = Counter()
    for need in needs:
        for request, *others in need.demand.requests:
            if not (others or request.criteria.admin_access):
                counts[request.criteria] += request.count or 1
    return counts
