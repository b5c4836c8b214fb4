from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from muster.api.releases import Behaviour
from muster.framework import (
    SKIP,
    Api,
    ClusterEvent,
    CycleState,
    Diagnosis,
    Duration,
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
from muster.framework.planning import ChoiceFilter, Likeness, LikenessFilter, Revision
from muster.objects.claims import claim_names
from muster.plugins.base import BuiltInPlugin
from muster.plugins.dynamic_resources import conditions
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.allocator import Allocator, Need, devices
from muster.plugins.dynamic_resources.demand import Criteria, Demand, Demands
from muster.plugins.dynamic_resources.extended import ExtendedResources, owner_of
from muster.plugins.dynamic_resources.generated import GeneratedClaims, PlannedClaim
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.ledger import NAME, Choice, Claim, Ledger
from muster.plugins.dynamic_resources.pod_claims import REASON_ELSEWHERE, Case, PodClaims
from muster.plugins.dynamic_resources.references import NotReady, references
from muster.plugins.dynamic_resources.revision import Reviser
from muster.plugins.dynamic_resources.strays import Strays
from muster.plugins.dynamic_resources.writes import API_VERSION, MAX_CONSUMERS, ClaimChanged, ClaimWriter
from muster.state.arrays import only
from muster.state.placement import Placement

REASON_IN_USE = "resourceclaim in use"

# While a search runs, no other pod is scheduled.
MAX_SEARCH_SECONDS = 1.0

_UNLIMITED = 2**31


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


@dataclass
class _State:
    claims: PodClaims
    choice: Choice = field(default_factory=dict)


class DynamicResources(
    BuiltInPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    LikenessFilter,
    ChoiceFilter,
    PostFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    ReservePlugin,
    PreBindPlugin,
):
    """Allocates devices from ResourceSlices to the ResourceClaims and extended resources of a pod."""

    name = NAME
    Args = DynamicResourcesArgs
    args: DynamicResourcesArgs
    reads = Reads.CLUSTER
    capacity_bounds_each_row = True
    watches = (
        Watch(API_VERSION, "DeviceClass", ("spec", "metadata.creationTimestamp")),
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
        self._reviser = Reviser(self.cluster, self._allocator)
        if handle.release.has(Behaviour.SKIP_INCOMPLETE_POOLS):
            self._inventory.skip_incomplete_pools()
        if handle.release.has(Behaviour.DEVICES_AS_EXTENDED_RESOURCES):
            self.cluster.index(ExtendedResources).take_as_on()

    def cache_key(self, pod: Pod) -> Hashable:
        try:
            return self._claims_of(pod).key
        except NotReady:
            return pod.uid

    def likeness(self, pods: Sequence[Pod]) -> list[Likeness]:
        ready: dict[Pod, PodClaims] = {}
        for pod in pods:
            with suppress(NotReady):
                ready[pod] = self._claims_of(pod)
        users = Counter([use.reference.claim for each in ready.values() for use in each.uses])
        return [ready[pod].likeness(users) if pod in ready else Likeness(pod.uid, False) for pod in pods]

    def _claims_of(self, pod: Pod) -> PodClaims:
        return PodClaims(pod, self.cluster, self._allocator)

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
            "DeviceClassDelete": always,  # Another may now answer to its extended resource.
            events.NODE_ADD: always,
            events.NODE_UPDATE: _node_helps,
            events.ASSIGNED_POD_DELETE: self._frees_devices,
        }

    def _claim_helps(self, pod: Pod, event: ClusterEvent) -> bool:
        """Any claim that has given up devices, and any change to one of the pod's own."""
        metadata = event.new["metadata"]
        if metadata["namespace"] == pod.namespace and metadata["name"] in claim_names(pod):
            return True
        if owner_of(event.new) == pod.uid:
            return True
        return event.old is not None and self._ledger.has_freed_since(event.old)

    def _frees_devices(self, pod: Pod, event: ClusterEvent) -> bool:
        """Those that were only planned for a pod are free at once. Others wait for a release."""
        return self._ledger.wanted_by(event.old) and not self._ledger.lingers(event.old)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if not self._ledger.wanted_by(pod):
            return None
        self._strays.check(pod, self.handle)
        try:
            references(pod, self._ledger)
        except NotReady as error:
            return unresolvable(str(error))
        return None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not self._ledger.wanted_by(pod):
            return SKIP
        self._strays.check(pod, self.handle)
        try:
            claims = self._claims_of(pod)
        except NotReady as error:
            return unresolvable(str(error))
        if not claims:
            return SKIP
        claims.prepare()
        state[self] = _State(claims)
        return None

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for case in state[self].claims.cases(rows) if self in state else ():
            yield from self._rejections(pod, case, rows)

    def _rejections(self, pod: Pod, case: Case, rows: Rows) -> Iterator[Rejection]:
        within, allocated, needs, refusal = case
        if refusal:
            yield Rejection(refusal, within, unresolvable=True)
            return
        if not allocated:
            yield from self._allocator.rejections(needs, rows, within) if needs else ()
            return
        elsewhere = np.zeros_like(within)
        for claim, allocation in allocated.items():
            if len({*claim.consumers, *claim.planned, pod.uid}) > MAX_CONSUMERS:
                yield Rejection(REASON_IN_USE, within, unresolvable=True)
                return
            if allocation.has_conditions and conditions.failure(claim):
                elsewhere |= within
            elif allocation.terms is not None:
                elsewhere |= within & ~self.nodes.matching_terms(allocation.terms, rows)
        for rejection in self._allocator.rejections(needs, rows, within) if needs else ():
            yield rejection._replace(unresolvable=elsewhere | rejection.unresolvable)
        yield Rejection(REASON_ELSEWHERE, elsewhere, unresolvable=True)

    def choose(self, state: CycleState, pod: Pod, row: int) -> Choice | None:
        if self not in state:
            return None
        [(_, allocated, needs, _)] = state[self].claims.cases(only(row))
        found = self._allocator.allocate(needs, row) if needs else []
        return allocated | dict(zip((need.claim for need in needs), found, strict=True)) or None

    def choices_matter(self, pods: Sequence[Pod]) -> bool:
        try:
            return self._reviser.can_help({each for pod in pods for each in self._claims_of(pod).demands()})
        except NotReady:
            return True  # The others may make a quorum without that pod.

    def is_possible(self, state: CycleState, pod: Pod, row: int, choice: Choice) -> bool:
        return self in state and self._reviser.is_possible(state[self].claims, row, choice)

    def revisions(
        self, state: CycleState, pod: Pod, rows: NDArray[np.intp], fellows: Collection[Placement]
    ) -> Iterator[Revision]:
        if self in state:
            yield from self._reviser.revisions(state[self].claims, rows, fellows)

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        limits = None
        for case in state[self].claims.cases(rows) if self in state else ():
            for criteria, count in _certain([need for need in case.needs if need.is_own]).items():
                limits = self.nodes.full(rows, _UNLIMITED, np.int64) if limits is None else limits
                room = self._inventory.supply(criteria, rows).room // count
                np.minimum(limits, room, out=limits, where=case.within)
        return limits

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        """NodeResourcesFit speaks of the extended resources."""
        try:
            needs = [self._claims_of(pod).sort()[1] for pod in pods]
        except NotReady:
            return None
        users = Counter(need.claim for each in needs for need in each)
        wants = [_certain([need for need in each if users[need.claim] == 1]) for each in needs]
        for criteria in dict.fromkeys(criteria for each in wants for criteria in each):
            needed = sum(sorted(each[criteria] for each in wants)[:count])
            if needed > (free := self._inventory.total_room(criteria, rows)):
                return f"short of {devices(needed - free)} ({needed} needed, {free} free)"
        return None

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Status | None:
        """Deallocates a claim that nobody uses, if its devices have failed or keep the pod off some node."""
        if self not in state:
            return None
        barred = [each.rows for each in diagnosis.findings if each.reason == REASON_ELSEWHERE]
        for (_, claim, _), _ in state[self].claims.uses if barred else ():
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
        return None if self in state and state[self].claims.has_alternatives else SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        """Higher where the alternatives of firstAvailable that would be granted come earlier."""
        scores = self.nodes.full(rows, 0, np.int64)
        if self.pre_score(state, pod, rows) is SKIP:
            return scores
        claims = state[self].claims
        for within, allocated, needs, _ in claims.cases(rows):
            scores += self._allocator.scores(needs, rows, within)
            for (_, claim, _), demand in claims.uses:
                if demand and claim in allocated:
                    scores[within] += demand.score(allocated[claim].requests)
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
        return self in state and bool(
            state[self].choice or state[self].claims.uses or self._ledger.generated_for(pod)
        )

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        self._strays.spare(pod)
        choice, written = state[self].choice, {}
        for (_, claim, is_own), demand in state[self].claims.uses:
            if claim not in choice:
                raise ValueError(f"the profile must also enable {NAME} at filter and reserve")
            # One write for all the members that share the claim, in place of a conflict for each pair.
            members = state.quorum.members if state.quorum and not is_own else ()
            pods = [pod, *(each for each in members if each.uid in claim.planned and each.uid != pod.uid)]
            await self._write(claim, choice[claim], demand, pods, api)
            written[claim] = choice[claim]
        generated = GeneratedClaims(self._ledger, pod, api)
        if planned := next((claim for claim in choice if isinstance(claim, PlannedClaim)), None):
            claim = await generated.provide(planned, choice[planned])
            await self._write(claim, choice[planned], self._demands.of(planned.manifest), [pod], api)
            await generated.announce(claim, planned)
            written[claim] = choice[planned]
        else:
            await generated.remove_leftovers()
        await conditions.wait_for(written, api, self.args.binding_timeout, self.handle.now())

    async def _write(
        self, claim: Claim, allocation: Allocation, demand: Demand | None, pods: list[Pod], api: Api
    ) -> None:
        if demand and not claim.stored and (objection := self._allocator.objection(allocation, demand)):
            raise ClaimChanged(f"claim {claim}: {objection}")
        await ClaimWriter(self._ledger, claim, api).reserve(allocation, demand, pods, self.handle.now())

    async def undo_pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        await self._strays.undo(pod, list(state[self].choice), self.handle, api)


def _node_helps(pod: Pod, event: ClusterEvent) -> bool:
    """Labels decide which devices it reaches, and allocatable resources whether it needs any."""
    return bool((event.old.labels, event.old.allocatable) != (event.new.labels, event.new.allocatable))


def _certain(needs: Sequence[Need]) -> Counter[Criteria]:
    """The fewest free devices of each sort that the claims take, wherever the pod goes."""
    counts: Counter[Criteria] = Counter()
    for need in needs:
        for options in need.demand.requests:
            criteria = options[0].criteria
            if not criteria.admin_access and all(each.criteria == criteria for each in options):
                counts[criteria] += min(each.count or 1 for each in options)
    return counts
