"""A backtracking search for devices for all of a pod's unallocated claims, on one node."""

import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from muster.plugins.dynamic_resources.capacity import Amounts
from muster.plugins.dynamic_resources.demand import MAX_DEVICES, Demand, Request
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.pools import Draw, Offer
from muster.plugins.dynamic_resources.selectors import Failure
from muster.plugins.dynamic_resources.slices import DeviceId
from muster.plugins.dynamic_resources.usage import capacity_draws


class SearchFailed(Exception):
    """It is not known whether there are devices."""

    def __init__(self, position: int, request: Request, cause: str) -> None:
        super().__init__(f"request {request.name}: {cause}")
        self.position = position
        """That of the claim among those searched for."""


class TimedOut(SearchFailed):
    pass


class Pick(NamedTuple):
    """A device for a request."""

    request: Request
    offer: Offer
    consumed: Amounts
    """Of a shared device's capacities."""


class Search:
    """First fit: requests in order, each alternative in order, and devices as their slices list them."""

    def __init__(self, inventory: Inventory, demands: Sequence[Demand], row: int, deadline: float) -> None:
        """`deadline` is by `time.monotonic`."""
        self.obstacle: str | None = None
        """Something that was in the way, other than a lack of free devices."""
        self._usage = inventory.usage
        self._demands = demands
        self._deadline = deadline
        self._pools, self._offers = inventory.within_reach(row)
        self._steps = [(claim, options) for claim, each in enumerate(demands) for options in each.requests]
        self._picks: list[list[Pick]] = [[] for _ in demands]
        self._taken: dict[DeviceId, int] = {}
        self._drawn: dict[Hashable, int] = {}
        """What the picks take, on top of what is held."""
        self._likenesses: dict[DeviceId, Hashable] = {}

    def run(self) -> list[list[Pick]] | None:
        """The picks of each demand. Raises SearchFailed."""
        return self._picks if self._satisfy(0) else None

    def _satisfy(self, step: int) -> bool:
        if step == len(self._steps):
            return True
        claim, options = self._steps[step]
        for request in options:
            candidates = self._candidates(claim, request, is_last=step == len(self._steps) - 1)
            count = request.count or len(candidates)
            if 0 < count <= MAX_DEVICES - len(self._picks[claim]) and self._pick(step, candidates, count):
                return True
        return False

    def _candidates(self, claim: int, request: Request, is_last: bool) -> list[Pick]:
        """The devices that the request could have. None at all, if it wants all and cannot have them."""
        criteria, wants_all = request.criteria, request.count is None
        if wants_all and (pools := [pool for pool in self._pools if not pool.is_complete]):
            self.obstacle = f"pool {pools[0]} is being updated"
            return []
        candidates: list[Pick] = []
        # The last request keeps the first devices that it finds, unless something else has a say.
        enough = request.count if is_last and not request.constraints else None
        for offer in self._offers_for(claim, request):
            verdict = criteria.selection.verdict(offer.traits)
            if verdict is False:
                continue
            is_free = self._is_free(claim, request, offer)
            if isinstance(verdict, Failure):
                # As in kube-scheduler, a device that the search has no need to look at does no harm.
                if request.count is None or (is_free and len(candidates) < request.count):
                    raise SearchFailed(claim, request, f"a selector fails on {offer.id}: {verdict.cause}")
                continue
            consumed = criteria.consumption(offer)
            # Also as there, "all" passes over a shared device that has too little left.
            if consumed is None or (consumed and not self._usage.allows(capacity_draws(offer, consumed))):
                continue
            refusal = None if offer.is_plain else criteria.refusal(offer)
            self.obstacle = refusal or self.obstacle
            if is_free and not refusal:
                candidates.append(Pick(request, offer, consumed))
                enough = enough if offer.is_plain else None
                if len(candidates) == enough:
                    break
            elif wants_all:
                return []
        return candidates

    def _offers_for(self, claim: int, request: Request) -> list[Offer]:
        return self._offers

    def _is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def _is_free(self, claim: int, request: Request, offer: Offer) -> bool:
        is_shared = offer.traits.allow_multiple_allocations
        if request.criteria.admin_access:
            return is_shared or all(offer is not each.offer for each in self._picks[claim])
        return not self._usage.is_taken(offer) and (is_shared or not self._taken.get(offer.id))

    def _pick(self, step: int, candidates: list[Pick], count: int) -> bool:
        """Take `count` of the candidates, each at most once, and go on to the next step."""
        if not count:
            return self._satisfy(step + 1)
        if len(candidates) < count:
            return False
        claim, request = self._steps[step][0], candidates[0].request
        if self._is_overdue():
            raise TimedOut(claim, request, "timed out trying to allocate devices")
        for position in request.constraints:
            candidates = self._meeting(claim, position, candidates)
        candidates = [each for each in candidates if each.offer.is_plain or self._has_room(each)]
        tried: set[Hashable] = set()
        for position in range(len(candidates) - count + 1):
            pick = candidates[position]
            if tried and self._likeness(pick.offer) in tried:
                continue
            draws = self._draws(pick)
            self._picks[claim].append(pick)
            self._take(pick.offer, draws, 1)
            if self._pick(step, candidates[position + 1 :], count - 1):
                return True
            self._take(pick.offer, draws, -1)
            self._picks[claim].pop()
            tried.add(self._likeness(pick.offer))
        return False

    def _meeting(self, claim: int, position: int, candidates: list[Pick]) -> list[Pick]:
        """Those that one of the claim's constraints allows beside the picks so far."""
        name, is_distinct = self._demands[claim].constraints[position]
        bound = (each for each in self._picks[claim] if position in each.request.constraints)
        values = {each.offer.traits.attributes[name] for each in bound}
        return [
            each
            for each in candidates
            if (value := each.offer.traits.attributes.get(name)) is not None
            and (not values or (value in values) != is_distinct)
        ]

    def _draws(self, pick: Pick) -> tuple[Draw, ...]:
        return self._usage.draws(pick.offer, pick.consumed, bool(self._taken.get(pick.offer.id)))

    def _has_room(self, pick: Pick) -> bool:
        held, picked = self._usage.drawn, self._drawn
        return all(
            held[key] + picked.get(key, 0) + amount <= limit for key, amount, limit in self._draws(pick)
        )

    def _take(self, offer: Offer, draws: tuple[Draw, ...], change: int) -> None:
        self._taken[offer.id] = self._taken.get(offer.id, 0) + change
        for key, amount, _ in draws:
            self._drawn[key] = self._drawn.get(key, 0) + change * amount

    def _likeness(self, offer: Offer) -> Hashable:
        """Equal for devices that nothing here tells apart. If one has led nowhere, so will the others."""
        if offer.id not in self._likenesses:
            traits = offer.traits
            criteria = [each.criteria for _, options in self._steps for each in options]
            self._likenesses[offer.id] = (
                offer.id in self._usage.in_use,
                self._usage.is_taken(offer),
                offer.counters,
                traits.allow_multiple_allocations
                and (
                    traits.capacities,
                    *(self._usage.drawn[offer.id, each.name] for each in traits.capacities),
                ),
                *(
                    (each.selection.verdict(traits), each.refusal(offer), each.consumption(offer))
                    for each in criteria
                ),
                *(traits.attributes.get(name) for demand in self._demands for name, _ in demand.constraints),
            )
        return self._likenesses[offer.id], offer.id if self._taken.get(offer.id) else None
