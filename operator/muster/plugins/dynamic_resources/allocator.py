"""Which nodes have devices for some claims. Counting settles most of them, and a search the rest."""

import time
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework import Rejection
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.capacity import as_quantity
from muster.plugins.dynamic_resources.demand import MAX_DEVICES, Criteria, Demand, Request
from muster.plugins.dynamic_resources.inventory import Inventory, Supply
from muster.plugins.dynamic_resources.ledger import Claim, Ledger
from muster.plugins.dynamic_resources.search import Search, SearchFailed, TimedOut
from muster.state.arrays import Mask, Rows, Vector
from muster.state.cluster import Cluster

REASON = "cannot allocate all claims"

_KEPT_ANSWERS = 1024
_NO_COMBINATION = "no set of the free devices meets all requests and constraints"


class Need(NamedTuple):
    """A claim that has yet to be given devices."""

    name: str
    """The pod's own name for it, which is the same in every replica."""
    claim: Claim
    demand: Demand
    is_own: bool
    """Whether the claim is for this pod alone."""


class AllocationError(Exception):
    def __init__(self, needs: Sequence[Need], failure: SearchFailed) -> None:
        super().__init__(f"claim {needs[failure.position].claim}, {failure}")


class Allocator:
    """Its methods raise AllocationError."""

    def __init__(self, cluster: Cluster, time_limit: float) -> None:
        self._nodes = cluster.nodes
        self._memo = cluster.memo
        self._inventory = cluster.index(Inventory)
        self._claimants = cluster.index(Ledger).claimants
        self._time_limit = time_limit
        self._answers: dict[Hashable, list[Rejection]] = {}
        """For single rows that counting has settled, by the needs and the counts."""
        self._searches = 0
        """How often counting has not been enough."""

    def prepare(self, needs: Sequence[Need]) -> None:
        """Does the evaluating of selectors, within the time limit, so that counting never has to."""
        deadline = time.monotonic() + self._time_limit
        for position, need in enumerate(needs):
            for request in chain(*need.demand.requests):
                if not self._inventory.evaluate(request.criteria.selection, deadline):
                    raise AllocationError(
                        needs, TimedOut(position, request, "timed out evaluating selectors")
                    )

    def allocate(self, needs: Sequence[Need], row: int) -> list[Allocation]:
        """For a node that `rejections` has let pass, so the search is known to end in time."""
        search = Search(self._inventory, [need.demand for need in needs], row, np.inf)
        found, node_name = search.run(), self._nodes.infos[row].name
        assert found is not None, "the node has not passed Filter"
        return [
            Allocation.of(picks, need.claim.metadata["uid"], node_name)
            for need, picks in zip(needs, found, strict=True)
        ]

    def is_local(self, demand: Demand) -> bool:
        """Whether a node's answer depends on its own devices alone, and more pods never help.

        They can help a request for all devices, which passes over a shared one that is used up.
        """
        is_for_all = any(each.count is None for options in demand.requests for each in options)
        return not (is_for_all or any(map(self._inventory.reaches_beyond_a_node, demand.criteria)))

    def objection(self, allocation: Allocation, demand: Demand) -> str | None:
        """Why devices that were chosen earlier may no longer be given out, if that is so."""
        for result in allocation.results:
            offer = self._inventory.find(result.device)
            if offer is None:
                return f"device {result.device} is no longer offered"
            if not offer.is_plain and (refusal := demand.request(result.request).criteria.refusal(offer)):
                return refusal
        return None

    def scores(self, needs: Sequence[Need], rows: Rows, within: Mask) -> Vector:
        """For nodes that `rejections` has let pass, the score of the alternatives that they would grant."""
        demands = tuple(need.demand for need in needs)
        best = sum(each.score({options[0].name for options in each.requests}) for each in demands)
        scores = np.where(within, best, 0)
        if not best:
            return scores
        supplies = self._supplies(needs, rows)
        searched = within & ~(_regular(supplies) & _plenty(needs, supplies))
        known = self._column("scores", demands, -1, np.int64)
        numbers = np.arange(self._nodes.size)[rows][searched]
        for row in numbers[known[numbers] < 0].tolist():
            found = Search(self._inventory, demands, row, np.inf).run() or [[] for _ in demands]
            granted = ({pick.request.name for pick in picks} for picks in found)
            known[row] = sum(map(Demand.score, demands, granted))
        scores[searched] = known[numbers]
        return scores

    def rejections(self, needs: Sequence[Need], rows: Rows, within: Mask) -> list[Rejection]:
        """Only the rows that are true in `within` are looked at. The answer is not to be changed."""
        if len(within) != 1 or not within[0]:
            return list(self._reject(needs, rows, within))
        # Preemption asks about one node again and again, and finds the same few counts on all of them.
        row = rows.start if isinstance(rows, slice) else rows.item()
        key: list[Hashable] = [row in self._claimants.by_row]
        for need in needs:
            key += (need.name, need.demand)
            key += [self._inventory.counts_on(criteria, row) for criteria in need.demand.criteria]
        answer = self._answers.get(tuple(key))
        if answer is None:
            searches, answer = self._searches, list(self._reject(needs, rows, within))
            if self._searches == searches:
                if len(self._answers) >= _KEPT_ANSWERS:
                    self._answers.clear()
                self._answers[tuple(key)] = answer
        return answer

    def _reject(self, needs: Sequence[Need], rows: Rows, within: Mask) -> Iterator[Rejection]:
        requests = [(need, options) for need in needs for options in need.demand.requests]
        supplies = self._supplies(needs, rows)
        regular = _regular(supplies)
        undecided = within & ~(regular & _plenty(needs, supplies))
        if not undecided.any():
            return
        # An eviction can help only where a pod with claims runs, and what is wanted can be taken.
        contested = np.logical_or.reduce(
            [(each.free < each.matching) | (each.divisible > 0) for each in supplies.values()]
        )
        contested &= self._claimants.column(self._nodes.size)[rows] > 0
        searched = undecided.copy()
        shortfalls = []
        for need, options in requests:
            short = np.logical_and.reduce([_is_short(each, supplies[each.criteria]) for each in options])
            exist = [supplies[each.criteria].matching >= (each.count or 1) for each in options]
            contested &= np.logical_or.reduce(exist)
            searched &= ~(short & regular)
            shortfalls.append((need, options[-1], short))
        outcomes = self._outcomes(needs, rows, searched)
        undecided &= ~searched | (outcomes != "")
        for obstacle in sorted(set(outcomes[searched & undecided].tolist()) - {_NO_COMBINATION}):
            hit = searched & (outcomes == obstacle)
            undecided &= ~hit
            yield Rejection(f"{REASON} ({obstacle})", hit, ~contested)
        for need, request, short in shortfalls:
            for detail, hit in _describe(need, request, supplies[request.criteria], undecided & short):
                yield Rejection(f"{REASON} ({detail})", hit, ~contested)
            undecided &= ~short
        if undecided.any():
            yield Rejection(f"{REASON} ({_NO_COMBINATION})", undecided, ~contested)

    def _supplies(self, needs: Sequence[Need], rows: Rows) -> dict[Criteria, Supply]:
        wanted = {criteria: None for need in needs for criteria in need.demand.criteria}
        return {criteria: self._inventory.supply(criteria, rows) for criteria in wanted}

    def _column(self, name: str, demands: tuple[Demand, ...], unknown: object, dtype: type) -> NDArray[Any]:
        """For the caller to fill in. A row goes back to `unknown` when its devices change."""
        return self._memo.column(
            (self, name, demands, self._nodes.size),
            self._inventory.changes,
            lambda changed: self._nodes.full(changed, unknown, dtype),
        ).values

    def _outcomes(self, needs: Sequence[Need], rows: Rows, wanted: Mask) -> NDArray[Any]:
        """For the wanted rows, "" if the search finds devices, or else why not.

        An outcome is remembered until the node's devices change. So is a timeout, or every retry of
        every replica would hold up the scheduler again.
        """
        if not wanted.any():
            return self._nodes.full(rows, "", object)
        self._searches += 1
        demands = tuple(need.demand for need in needs)
        known = self._column("outcomes", demands, None, object)
        numbers = np.arange(self._nodes.size)[rows][wanted]
        for outcome in set(known[numbers].tolist()):
            if isinstance(outcome, TimedOut):
                raise AllocationError(needs, outcome)
        deadline = time.monotonic() + self._time_limit
        for row in numbers[np.equal(known[numbers], np.array(None))].tolist():
            search, started = Search(self._inventory, demands, row, deadline), time.monotonic()
            try:
                known[row] = "" if search.run() is not None else search.obstacle or _NO_COMBINATION
            except SearchFailed as failure:
                # A node that got only the end of the time is searched again, with the others known.
                if isinstance(failure, TimedOut) and deadline - started > self._time_limit / 2:
                    known[row] = failure.with_traceback(None)
                raise AllocationError(needs, failure) from None
        return known[rows]


def _regular(supplies: dict[Criteria, Supply]) -> Mask:
    regular: Mask = reduce(and_, [each.irregular == 0 for each in supplies.values()] or [np.True_])
    return regular


def _plenty(needs: Sequence[Need], supplies: dict[Criteria, Supply]) -> Mask | bool:
    """Where each request would find its devices whichever ones the others took."""
    firsts = [options[0] for need in needs for options in need.demand.requests]
    total = sum(request.count or MAX_DEVICES + 1 for request in firsts)
    if total > MAX_DEVICES or any(request.constraints for request in firsts):
        return False
    plenty: Mask | bool = True
    for request in firsts:
        supply = supplies[request.criteria]
        plenty = plenty & (supply.free >= total)
        if total > 1:
            plenty = plenty & (supply.divisible == 0)
    return plenty


def _is_short(request: Request, supply: Supply) -> Mask:
    return supply.free < (request.count or np.maximum(supply.matching - supply.divisible, 1))


def _describe(need: Need, request: Request, supply: Supply, short: Mask) -> Iterator[tuple[str, Mask]]:
    wants = "all devices" if request.count is None else devices(request.count)
    if capacity := request.criteria.capacity:
        wants += " with " + " and ".join(f"{name} {as_quantity(amount)}" for name, amount in capacity)
    for matching, free in sorted(
        set(zip(supply.matching[short].tolist(), supply.free[short].tolist(), strict=True))
    ):
        detail = f"request {request.name} of {need.name} wants {wants}: {matching} matching and {free} free"
        yield detail, short & (supply.matching == matching) & (supply.free == free)


def devices(count: int) -> str:
    return "1 device" if count == 1 else f"{count} devices"
