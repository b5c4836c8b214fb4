"""Which pods would have to go for a member to fit on a node, and on which node that costs least.

Preemption and reservation differ only in who may go and in what that costs, which subclasses say.
"""

import heapq
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Effort, Member
from muster.engine.placement.tally import Tally
from muster.framework.attempt import Attempt
from muster.framework.planning import insufficient
from muster.state.arrays import Mask
from muster.state.cluster import Cluster, Transaction
from muster.state.nodes import NodeInfo
from muster.state.placement import Placement

NO_VICTIMS = "No preemption victims found for incoming pod"

_FEW_CLASSES = 4
_LEAST_OPTIONS = 4

Cost = tuple[float, ...]


@dataclass
class VictimCandidates:
    """The pods of a node that may go, in groups that stay or go together, those most worth keeping first."""

    groups: list[list[Placement]] = field(default_factory=list)
    violating: set[Placement] = field(default_factory=set)
    """Those whose going would break a PodDisruptionBudget."""
    valid_until: float = math.inf
    """For how long it holds if the node does not change. It is in the past if other nodes have a say."""


class Option(NamedTuple):
    """One way to clear one node, like a preemption Candidate of kube-scheduler."""

    cost: Cost | None
    """None if the member cannot be made to fit."""
    row: int
    victims: list[Placement]
    """Those on this node."""
    reasons: list[str]
    version: int
    valid_until: float


Options = dict[int, Option]
_Found = tuple[list[Placement], list[str]]
"""The victims, or else the reasons for which none would do."""


class YieldingHolds(Protocol):
    """The held room that gives way to the unit that is being planned."""

    def unlifted_on(self, row: int) -> list[Placement]: ...

    def depends_on_order(self, row: int) -> bool: ...


class Clearing(ABC):
    """The search for victims on a node, like kube-scheduler's SelectVictimsOnNode. It serves one attempt."""

    waits = False
    """Whether its victims end by themselves, so that to count on more of them harms nobody."""

    def __init__(self, cluster: Cluster, holds: YieldingHolds, effort: Effort, now: float) -> None:
        self._holds = holds
        self.cluster = cluster
        self.effort = effort
        self.now = now
        self._options: dict[EquivalenceClass, Options] = {}

    @abstractmethod
    def rows(self, member: Member, allowed: Mask) -> tuple[list[int], int]:
        """The nodes to look at, in order, and how many options are enough to choose among."""

    @abstractmethod
    def candidates_on(self, member: Member, info: NodeInfo) -> VictimCandidates: ...

    @abstractmethod
    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        """Its first element is 0 if nothing better could be hoped for from looking at more nodes."""

    @abstractmethod
    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        """The victims of a whole plan, grouped and ordered as a node's candidates are."""

    @abstractmethod
    def serves(self, member: Member) -> bool:
        """Whether room may be cleared for the member."""

    def ending_on(self, info: NodeInfo) -> list[Placement]:
        """The pods of a node that can be waited for."""
        return []

    def remembered(self, alike: EquivalenceClass) -> Options:
        """Options from earlier in this attempt, by row."""
        return self._options.setdefault(alike, {})

    def lasting(self, alike: EquivalenceClass) -> Options:
        """Options that outlive the attempt, for subclasses that keep them."""
        return {}

    def lift(self, row: int, transaction: Transaction) -> None:
        for placement in self._holds.unlifted_on(row):
            transaction.lift(placement)

    def take(self, option: Option, transaction: Transaction) -> list[Placement]:
        """Clear the option's node. Returns the victims, and whoever must go with them."""
        self.lift(option.row, transaction)
        for victim in option.victims:
            transaction.remove(victim)
        return option.victims

    def give_back(self, victims: list[Placement]) -> None:  # noqa: B027
        """The transaction has put these back."""

    def option(self, member: Member, row: int, candidates: VictimCandidates | None = None) -> Option:
        """Remove all who may go, then put back each group that the member can do without."""
        info, attempt = self.cluster.nodes.infos[row], member.attempt
        candidates = candidates or self.candidates_on(member, info)
        is_fleeting = attempt.distant or self._holds.depends_on_order(row)
        valid_until = -math.inf if is_fleeting else candidates.valid_until
        held, version = self._holds.unlifted_on(row), info.version
        if not (candidates.groups or held):
            return Option(None, row, [], [NO_VICTIMS], version, valid_until)
        if attempt.only_counted is None:
            self.effort.charge(2, 2 + len(candidates.groups))
            victims, reasons = self._by_trial(attempt, row, candidates.groups)
        else:
            self.effort.charge(2, 1 + len(candidates.groups) // 8)
            victims, reasons = _by_tally(Tally(info, attempt.only_counted), held, candidates.groups)
        if reasons:
            return Option(None, row, [], reasons, version, valid_until)
        if not (victims or held):  # Only its reliance on pods that are held for keeps the member away.
            return Option(None, row, [], [NO_VICTIMS], version, valid_until)
        return Option(self.cost(victims, candidates), row, victims, [], version, valid_until)

    def _by_trial(self, attempt: Attempt, row: int, groups: list[list[Placement]]) -> _Found:
        victims: list[Placement] = []
        with self.cluster.transaction() as transaction:
            self.lift(row, transaction)
            for group in groups:
                for placement in group:
                    transaction.remove(placement)
            if reasons := attempt.reasons(row):
                return [], reasons
            for group in groups:
                checkpoint = transaction.checkpoint()
                for placement in group:
                    transaction.place(placement)
                if not attempt.has_room(row):
                    transaction.rollback(checkpoint)
                    victims += group
        return victims, []


def _by_tally(tally: Tally, held: list[Placement], groups: list[list[Placement]]) -> _Found:
    tally.add(chain(held, *groups), -1)
    if not tally.fits:
        return [], list(map(insufficient, tally.lacking()))
    return [victim for group in groups if not tally.add_if_it_fits(group) for victim in group], []


class NodeOptions:
    """The options of one class of member, cheapest first. They go stale as the plan grows, and are redone."""

    def __init__(
        self, clearing: Clearing, alike: EquivalenceClass, allowed: Mask, placed: int = 0, classes: int = 1
    ) -> None:
        """The first `placed` members are no guide to the rest, since their devices tie them to a node.

        The `classes` of a unit divide the sample of nodes between them.
        """
        self._classes = classes
        self._clearing = clearing
        self._infos = clearing.cluster.nodes.infos
        self._allowed = allowed
        self._known = clearing.remembered(alike)
        self._lasting = clearing.lasting(alike)
        self._fresh: set[int] = set()
        """The rows that have been worked out since the plan last grew."""
        self._restart(alike.members[placed])

    def _restart(self, member: Member) -> None:
        attempt = member.attempt
        rows = (attempt.usable() & self._allowed).nonzero()[0]
        hopeful = np.zeros_like(self._allowed)
        hopeful[rows] = attempt.prospects(rows)[1]
        order, enough = self._clearing.rows(member, member.within_reach(hopeful))
        self._enough = min(enough, max(_FEW_CLASSES * enough // self._classes, _LEAST_OPTIONS))
        self._unseen: Iterator[int] = iter(order)
        self._heap: list[tuple[Cost, int, Option]] = []
        self._turns = 0
        self._serial = 0

    def best(self, member: Member) -> Option | None:
        self._turns += 1
        self._fresh.clear()
        option = self._best(member)
        if option is None and member.attempt.distant and self._turns > 1:
            # What the members placed since have changed need not show on the nodes that it matters to.
            self._known.clear()
            self._restart(member)
            return self.best(member)
        return option

    def all(self, member: Member) -> list[Option]:
        self._top_up(member)
        return [entry[2] for entry in sorted(self._heap)]

    def reasons(self, member: Member, rows: list[int]) -> Counter[str]:
        """Why none of these nodes could be cleared."""
        options = (self._recall(row) or self._redo(member, row) for row in rows)
        return Counter(reason for option in options for reason in option.reasons)

    def _best(self, member: Member) -> Option | None:
        while True:
            self._top_up(member)
            if not self._heap:
                return None
            option = self._heap[0][2]
            is_current = option.valid_until > self._clearing.now or option.row in self._fresh
            if is_current and option.version == self._infos[option.row].version:
                return option
            # It keeps its place among ties, or every one of them would be redone for every member.
            serial = heapq.heappop(self._heap)[1]
            self._push(self._redo(member, option.row), serial)

    def _top_up(self, member: Member) -> None:
        heap = self._heap
        is_running_out = self._clearing.effort.is_running_out
        while not heap or ((len(heap) < self._enough or heap[0][0][0]) and not is_running_out):
            if (row := next(self._unseen, None)) is None:
                return
            if (option := self._recall(row)) is None:
                option, is_running_out = self._redo(member, row), self._clearing.effort.is_running_out
            self._serial += 1
            self._push(option, self._serial)

    def _recall(self, row: int) -> Option | None:
        version = self._infos[row].version
        option = self._lasting.get(row)
        if option is None or option.version != version or option.valid_until <= self._clearing.now:
            option = self._known.get(row)
        return option if option is not None and option.version == version else None

    def _redo(self, member: Member, row: int) -> Option:
        self._fresh.add(row)
        option = self._known[row] = self._clearing.option(member, row)
        if option.valid_until > self._clearing.now:
            self._lasting[row] = option
        return option

    def _push(self, option: Option, serial: int) -> None:
        if option.cost is not None:
            heapq.heappush(self._heap, (option.cost, serial, option))
