"""Second thoughts on the devices of a gang's members, when a later member finds none left for it."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework.planning import Revision
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.allocator import Allocator, Need
from muster.plugins.dynamic_resources.demand import Demand, Demands, Request
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.ledger import NAME, Choice, Claim
from muster.plugins.dynamic_resources.pod_claims import PodClaims
from muster.plugins.dynamic_resources.pools import Offer
from muster.plugins.dynamic_resources.search import Pick, Search, SearchFailed
from muster.state.arrays import ALL, only
from muster.state.cluster import Cluster
from muster.state.placement import Placement

# The search is exponential in the number of claims. Both limits are arbitrary.
_CLAIMS_AT_ONCE = 8
_MAX_STEPS = 2000


class Grant(NamedTuple):
    """The devices that are planned for a claim which one member has to itself."""

    placement: Placement
    claim: Claim
    allocation: Allocation


class Reviser:
    """Searches for a member's devices together with those of the members that compete with it."""

    def __init__(self, cluster: Cluster, allocator: Allocator) -> None:
        self._nodes = cluster.nodes
        self._inventory = cluster.index(Inventory)
        self._demands = cluster.index(Demands)
        self._allocator = allocator

    def can_help(self, demands: Collection[Demand]) -> bool:
        """False if first fit is as good as any other way to serve claims with these demands."""
        criteria = {each for demand in demands for each in demand.criteria}
        if len(criteria) != 1:
            return bool(criteria)
        if any(each.has_alternatives or not self._allocator.is_local(each) for each in demands):
            return True
        if constraints := [each for demand in demands for each in demand.constraints]:
            requests = sum(len(demand.requests) for demand in demands)
            if requests > 1 or len(constraints) > 1 or constraints[0].is_distinct:
                return True
        return bool(self._inventory.supply(criteria.pop(), ALL).divisible.any())

    def is_possible(self, claims: PodClaims, row: int, choice: Choice) -> bool:
        """Whether a pod that fits on the node could have just these devices there."""
        [(_, allocated, needs, _)] = claims.cases(only(row))
        # Each attempt has its own object for a claim that is yet to be made.
        earlier = {claim.metadata["uid"]: (claim.manifest["spec"], each) for claim, each in choice.items()}
        wanted = [*allocated, *(need.claim for need in needs)]
        if {claim.metadata["uid"] for claim in wanted} != earlier.keys():
            return False
        found = list(allocated.values())
        if needs:
            search = _Replay(
                self._inventory, needs, row, [earlier[each.claim.metadata["uid"]][1] for each in needs]
            )
            if (picks := _run(search)) is None:
                return False
            found += (
                self._allocation(each, need.claim, row) for need, each in zip(needs, picks, strict=True)
            )
        return all(
            earlier[claim.metadata["uid"]] == (claim.manifest["spec"], allocation)
            for claim, allocation in zip(wanted, found, strict=True)
        )

    def revisions(
        self, claims: PodClaims, rows: NDArray[np.intp], fellows: Collection[Placement]
    ) -> Iterator[Revision]:
        occupied = np.isin(rows, [each.row for each in fellows])
        demands = claims.demands()
        is_local = all(map(self._allocator.is_local, demands))
        far = [] if is_local else [each for each in _grants(fellows) if self._shared_offers(each)]
        for row in [*rows[occupied].tolist(), *self._unlike(rows[~occupied], demands, far)]:
            [(_, _, needs, refusal)] = claims.cases(only(row))
            rivals = _grants([each for each in self._nodes.infos[row].placements.values() if each in fellows])
            if far:
                reached = set(self._inventory.within_reach(row)[1])
                rivals += (
                    each
                    for each in far
                    if each.placement.row != row and not reached.isdisjoint(self._shared_offers(each))
                )
            named = {use.reference.claim for use in claims.uses}
            rivals = [each for each in rivals if each.claim not in named] if needs and not refusal else []
            for batch in _batches(rivals, row):
                yield self._revise(batch, needs, row)

    def _revise(self, grants: list[Grant], needs: list[Need], row: int) -> Revision:
        """The members that were planned first keep the better alternatives."""
        demands = [self._demands.of(each.claim.manifest) for each in grants] + [each.demand for each in needs]
        rows = [each.placement.row for each in grants] + [row] * len(needs)
        with self._inventory.lacking([each for grant in grants for each in grant.allocation.holdings]):
            search = _JointSearch(self._inventory, demands, rows)
            picks = _run(search)
        choices: defaultdict[Placement, dict[Claim, Allocation]] = defaultdict(dict)
        for (placement, claim, before), own in zip(grants, picks or (), strict=False):
            if (after := self._allocation(own, claim, placement.row)) != before:
                choices[placement][claim] = after
        return Revision(
            row, search.steps, {each: {**each.choices[NAME], **new} for each, new in choices.items()}
        )

    def _allocation(self, picks: Sequence[Pick], claim: Claim, row: int) -> Allocation:
        return Allocation.of(picks, claim.metadata["uid"], self._nodes.infos[row].name)

    def _shared_offers(self, grant: Grant) -> list[Offer]:
        """Those of its devices that other nodes may reach."""
        offers = filter(None, (self._inventory.find(each.device) for each in grant.allocation.holdings))
        return [offer for offer in offers if not isinstance(offer.device.reach, str)]

    def _unlike(self, rows: NDArray[np.intp], demands: list[Demand], far: list[Grant]) -> list[int]:
        """Of nodes without members, one for each set that has equal counts and reaches the same grants."""
        if not (far and len(rows)):
            return []
        reaches = {offer.device.reach for grant in far for offer in self._shared_offers(grant)}
        columns = [self._inventory.reach(each)[rows] for each in reaches if not isinstance(each, str)]
        counts = [self._inventory.supply(each, rows).free for demand in demands for each in demand.criteria]
        _, firsts = np.unique(np.array([*columns, *counts]), axis=1, return_index=True)
        return list(rows[np.sort(firsts)].tolist())


def _grants(placements: Collection[Placement]) -> list[Grant]:
    return [
        Grant(placement, claim, allocation)
        for placement in placements
        for claim, allocation in placement.choices.get(NAME, {}).items()
        if not claim.stored and len(claim.planned) == 1
    ]


def _batches(grants: list[Grant], row: int) -> Iterator[list[Grant]]:
    """Those on the row come first, then the largest, then the latest. Each batch keeps the given order."""
    ranks = [(each.placement.row == row, len(each.allocation.results), at) for at, each in enumerate(grants)]
    positions = [at for *_, at in sorted(ranks, reverse=True)]
    for start in range(0, len(positions), _CLAIMS_AT_ONCE):
        yield [grants[at] for at in sorted(positions[start : start + _CLAIMS_AT_ONCE])]


def _run(search: Search) -> list[list[Pick]] | None:
    try:
        return search.run()
    except SearchFailed:
        return None


class _Replay(Search):
    """Offers each request only the devices that it had."""

    def __init__(self, inventory: Inventory, needs: list[Need], row: int, had: list[Allocation]) -> None:
        super().__init__(inventory, [need.demand for need in needs], row, math.inf)
        self._had = had

    def _offers_for(self, claim: int, request: Request) -> list[Offer]:
        devices = {each.device for each in self._had[claim].results if each.request == request.name}
        if devices and request.count is None:
            return self._offers
        return [offer for offer in self._offers if offer.id in devices]


class _JointSearch(Search):
    """For claims that each have a node of their own. Its work is counted, not timed, so that plans repeat."""

    def __init__(self, inventory: Inventory, demands: list[Demand], rows: list[int]) -> None:
        super().__init__(inventory, demands, rows[-1], math.inf)
        within_reach = {row: inventory.within_reach(row) for row in rows}
        self._rows = rows
        self._pools = [pool for pools, _ in within_reach.values() for pool in pools]
        self._by_row = {row: offers for row, (_, offers) in within_reach.items()}
        self._reachers: defaultdict[Offer, list[int]] = defaultdict(list)
        for row, offers in self._by_row.items():
            for offer in offers:
                self._reachers[offer].append(row)
        self.steps = 1 + len(self._reachers) // 8
        self._supply = self._count_supply()
        fewest = [min(each.count or 1 for each in options) for _, options in reversed(self._steps)]
        self._fewest_from = [*accumulate(fewest, initial=0)][::-1]
        """For each step, the fewest devices that it and the later ones take."""

    def _count_supply(self) -> float:
        """The most picks that there can be."""
        criteria = {each for demand in self._demands for each in demand.criteria}
        if any(each.admin_access for each in criteria):
            return math.inf
        free = [
            offer
            for offer in self._reachers
            if not self._usage.is_taken(offer)
            and any(each.selection.verdict(offer.traits) for each in criteria)
        ]
        return math.inf if any(offer.traits.allow_multiple_allocations for offer in free) else len(free)

    def _satisfy(self, step: int) -> bool:
        is_enough = sum(map(len, self._picks)) + self._fewest_from[step] <= self._supply
        return is_enough and super()._satisfy(step)

    def _offers_for(self, claim: int, request: Request) -> list[Offer]:
        offers = self._by_row[self._rows[claim]]
        self.steps += len(offers) // 32
        return offers

    def _is_overdue(self) -> bool:
        self.steps += 1
        return self.steps > _MAX_STEPS

    def _likeness(self, offer: Offer) -> Hashable:
        return super()._likeness(offer), *self._reachers[offer]
