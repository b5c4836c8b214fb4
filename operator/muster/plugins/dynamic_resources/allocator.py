"""Which nodes have devices for some claims. Counting settles most of them, and a search the rest."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework import Rejection
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.demand import MAX_DEVICES, Demand, Request
from muster.plugins.dynamic_resources.inventory import Inventory, Supply
from muster.plugins.dynamic_resources.ledger import Claim, Ledger
from muster.plugins.dynamic_resources.search import Search, SearchFailed, TimedOut
from muster.plugins.dynamic_resources.selectors import Selection
from muster.state.arrays import Mask, Rows, Vector
from muster.state.cluster import Cluster

REASON = "cannot allocate all claims"

_NO_COMBINATION = "no set of the free devices meets all requests and constraints"


class Need(NamedTuple):
    """A claim that has yet to be given devices."""

    name: str
    """The pod's own name for it, which is the same in every replica."""
    claim: Claim
    demand: Demand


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

    def prepare(self, needs: Sequence[Need]) -> None:
        """Does the evaluating of selectors, within the time limit, so that counting never has to."""
        deadline = time.monotonic() + self._time_limit
        for position, need in enumerate(needs):
            for request in chain(*need.demand.requests):
                if not self._inventory.evaluate(request.selection, deadline):
                    raise AllocationError(
                        needs, TimedOut(position, request, "timed out evaluating selectors")
                    )

    def allocate(self, needs: Sequence[Need], row: int) -> list[Allocation]:
        """For a node that `rejections` has let pass, so the search is known to end in time."""
        search = Search(self._inventory, [need.demand for need in needs], row, np.inf)
        allocations = search.run()
        assert allocations is not None, "the node has not passed Filter"
        return allocations

    def rejections(self, needs: Sequence[Need], rows: Rows) -> Iterator[Rejection]:
        undecided = self._nodes.present[rows]
        requests = [(need, options) for need in needs for options in need.demand.requests]
        supplies = {
            each.selection: self._inventory.supply(each.selection, rows)
            for _, options in requests
            for each in options
        }
        regular = undecided.copy()
        for supply in supplies.values():
            regular &= supply.irregular == 0
        undecided = undecided & ~(regular & _plenty(needs, supplies))
        if not undecided.any():
            return
        # An eviction can help only where a pod with claims runs, and a device that is wanted is taken.
        contested = np.logical_or.reduce([each.free < each.matching for each in supplies.values()])
        contested &= self._claimants.column(self._nodes.size)[rows] > 0
        searched = undecided.copy()
        shortfalls = []
        for need, options in requests:
            short = np.logical_and.reduce([_is_short(each, supplies[each.selection]) for each in options])
            exist = [supplies[each.selection].matching >= (each.count or 1) for each in options]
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
            for detail, hit in _describe(need, request, supplies[request.selection], undecided & short):
                yield Rejection(f"{REASON} ({detail})", hit, ~contested)
            undecided &= ~short
        if undecided.any():
            yield Rejection(f"{REASON} ({_NO_COMBINATION})", undecided, ~contested)

    def _outcomes(self, needs: Sequence[Need], rows: Rows, wanted: Mask) -> NDArray[Any]:
        """For the wanted rows, "" if the search finds devices, or else why not.

        An outcome is remembered until the node's devices change. So is a timeout, or every retry of
        every replica would hold up the scheduler again.
        """
        if not wanted.any():
            return self._nodes.full(rows, "", object)
        demands = tuple(need.demand for need in needs)
        known = self._memo.column(
            (self, demands, self._nodes.size),
            self._inventory.changes,
            lambda changed: self._nodes.full(changed, None, object),
        ).values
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


def _plenty(needs: Sequence[Need], supplies: dict[Selection, Supply]) -> Mask | bool:
    """Where each request would find its devices whichever ones the others took."""
    firsts = [options[0] for need in needs for options in need.demand.requests]
    total = sum(request.count or MAX_DEVICES + 1 for request in firsts)
    if total > MAX_DEVICES or any(request.constraints for request in firsts):
        return False
    plenty: Mask | bool = True
    for request in firsts:
        plenty = plenty & (_available(request, supplies[request.selection]) >= total)
    return plenty


def _available(request: Request, supply: Supply) -> Vector:
    return supply.matching if request.admin_access else supply.free


def _is_short(request: Request, supply: Supply) -> Mask:
    return _available(request, supply) < (request.count or np.maximum(supply.matching, 1))


def _describe(need: Need, request: Request, supply: Supply, short: Mask) -> Iterator[tuple[str, Mask]]:
    wants = "all devices" if request.count is None else devices(request.count)
    for matching, free in sorted(
        set(zip(supply.matching[short].tolist(), supply.free[short].tolist(), strict=True))
    ):
        detail = f"request {request.name} of {need.name} wants {wants}: {matching} matching and {free} free"
        yield detail, short & (supply.matching == matching) & (supply.free == free)


def devices(count: int) -> str:
    return "1 device" if count == 1 else f"{count} devices"
