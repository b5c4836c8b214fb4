"""Which pods would have to go for a member to fit on a node, and on which node that costs least.

Preemption and reservation differ only in who may go and in what that costs, which subclasses say.
"""

import heapq
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Effort, Member
from muster.state.arrays import Mask
from muster.state.cluster import Cluster, Transaction
from muster.state.nodes import NodeInfo
from muster.state.placement import Placement

NO_VICTIMS = "No preemption victims found for incoming pod"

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
    reasons: list[str]
    version: int
    valid_until: float


Options = dict[int, Option]


class Clearing(ABC):
    """The search for victims on a node, like kube-scheduler's SelectVictimsOnNode. It serves one attempt."""

    def __init__(self, cluster: Cluster, effort: Effort, now: float) -> None:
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

    def with_collateral(self, victims: list[Placement]) -> list[Placement]:
        """The victims, and whoever must go with them."""
        return victims

    def remembered(self, alike: EquivalenceClass) -> Options:
        """Options from earlier in this attempt, by row."""
        return self._options.setdefault(alike, {})

    def lasting(self, alike: EquivalenceClass) -> Options:
        """Options that outlive the attempt, for subclasses that keep them."""
        return {}

    def take(self, victims: list[Placement], transaction: Transaction) -> None:
        for victim in victims:
            transaction.remove(victim)

    def give_back(self, victims: list[Placement]) -> None:  # noqa: B027
        """The transaction has put these back."""

    def option(self, member: Member, row: int) -> Option:
        """Remove all who may go, then put back each group that the member can do without."""
        info, attempt = self.cluster.nodes.infos[row], member.attempt
        candidates = self.candidates_on(member, info)
        valid_until = -math.inf if attempt.distant else candidates.valid_until
        if not candidates.groups:
            return Option(None, row, [], [NO_VICTIMS], info.version, valid_until)
        self.effort.spent += 2
        version, victims = info.version, []
        with self.cluster.transaction() as transaction:
            for group in candidates.groups:
                for placement in group:
                    transaction.remove(placement)
            if reasons := attempt.reasons(row):
                return Option(None, row, [], reasons, version, valid_until)
            for group in candidates.groups:
                checkpoint = transaction.checkpoint()
                for placement in group:
                    transaction.place(placement)
                if not attempt.has_room(row):
                    transaction.rollback(checkpoint)
                    victims += group
        if not victims:  # Only pods that are held for keep the member away.
            return Option(None, row, [], [NO_VICTIMS], version, valid_until)
        victims = self.with_collateral(victims)
        return Option(self.cost(victims, candidates), row, victims, [], version, valid_until)


class NodeOptions:
    """The options of one class of member, cheapest first. They go stale as the plan grows, and are redone."""

    def __init__(self, clearing: Clearing, alike: EquivalenceClass, allowed: Mask, placed: int = 0) -> None:
        """The first `placed` members are no guide to the rest, since their devices tie them to a node."""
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
        order, self._enough = self._clearing.rows(member, member.within_reach(hopeful))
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
            heapq.heappop(self._heap)
            self._push(self._redo(member, option.row))

    def _top_up(self, member: Member) -> None:
        heap = self._heap
        while len(heap) < self._enough or heap[0][0][0]:
            row = next(self._unseen, None)
            if row is None:
                return
            self._push(self._recall(row) or self._redo(member, row))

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

    def _push(self, option: Option) -> None:
        if option.cost is not None:
            self._serial += 1
            heapq.heappush(self._heap, (option.cost, self._serial, option))
