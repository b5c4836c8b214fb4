"""Clearing by eviction: which of the pods that a unit may evict do least harm by going."""

import math
import random
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from muster.engine.placement.clearing import (
    NO_VICTIMS,
    Clearing,
    Cost,
    NodeOptions,
    Options,
    VictimCandidates,
)
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Effort, Member
from muster.engine.policy import EvictionRights
from muster.engine.preemption.placed_gangs import PlacedGang, PlacedGangs
from muster.framework.diagnosis import availability
from muster.framework.plugin import Preempt
from muster.state.arrays import Mask
from muster.state.budgets import Budget, Budgets
from muster.state.cluster import Cluster, Transaction
from muster.state.nodes import NodeInfo
from muster.state.occupants import Occupants
from muster.state.placement import Placement

NOT_HELPFUL = "Preemption is not helpful for scheduling"

_CACHED_CLASSES = 16
_FREE: Cost = (0, -math.inf)


@dataclass
class OptionCache:
    """The options of recent preemptors. The next one like them redoes only the nodes that have changed."""

    _options: OrderedDict[Hashable, Options] = field(default_factory=OrderedDict)

    def of(self, key: Hashable) -> Options:
        options = self._options[key] = self._options.pop(key, {})
        if len(self._options) > _CACHED_CLASSES:
            self._options.popitem(last=False)
        return options


class EvictionClearing(Clearing):
    """kube-scheduler's DefaultPreemption, for gangs too.

    A pod that is leaving anyway is a victim that costs nothing, until it outstays the unit's patience.
    """

    def __init__(
        self,
        cluster: Cluster,
        effort: Effort,
        now: float,
        rights: EvictionRights,
        permission: Preempt,
        placed_gangs: PlacedGangs,
        cache: OptionCache,
        rng: random.Random,
    ) -> None:
        super().__init__(cluster, effort, now)
        self.rights = rights
        self._unit = rights.unit
        self._permission = permission
        self._placed_gangs = placed_gangs
        self._cache = cache
        self._rng = rng
        self._budgets = cluster.index(Budgets)
        self._taken: set[Placement] = set()
        self._drawn: Counter[Budget] = Counter()

    def why_none(self, alike: EquivalenceClass, resolvable: Mask, with_victims: Mask) -> str:
        """kube-scheduler's sentence on why no node can be cleared for a pod."""
        counts: Counter[str] = Counter()
        if rows := (resolvable & with_victims).nonzero()[0].tolist():
            counts = NodeOptions(self, alike, resolvable).reasons(alike.sample, rows)
        tried, nodes = int(np.count_nonzero(resolvable)), self.cluster.nodes.count
        counts.update({NO_VICTIMS: tried - len(rows), NOT_HELPFUL: nodes - tried})
        return availability(nodes, counts)

    def rows(self, member: Member, allowed: Mask) -> tuple[list[int], int]:
        """Every node that pods are leaving, and a sample of the others from a random start."""
        if member.verdict and member.verdict.victims is not None:
            return [row for row in member.verdict.victims if allowed[row]], len(allowed)
        leaving = self.cluster.index(Occupants).leaving() & allowed
        first: list[int] = leaving.nonzero()[0].tolist()
        others: list[int] = (self.rights.nodes() & allowed & ~leaving).nonzero()[0].tolist()
        start = self._rng.randrange(len(others) or 1)
        enough = self._permission.candidates(int(np.count_nonzero(allowed)))
        return first + others[start:] + others[:start], max(enough, len(first))

    def lasting(self, alike: EquivalenceClass) -> Options:
        rights = self.rights.key()
        attempt = alike.sample.attempt
        if rights is None or alike.sample.verdict or attempt.distant:
            return {}
        filters = (attempt.node_key(), *attempt.likeness.items())
        return self._cache.of((filters, rights, self._unit.timeout, self._budgets.version))

    def candidates_on(self, member: Member, info: NodeInfo) -> VictimCandidates:
        candidates = VictimCandidates()
        approved = member.verdict.victims.get(info.row) if member.verdict and member.verdict.victims else None
        evictable, leaving = [], []
        for placement in info.placements.values():
            if placement.leaves_by is not None:
                if not self._unit.has_given_up_on(placement, self.now):
                    candidates.valid_until = min(
                        candidates.valid_until, placement.leaves_by + self._unit.timeout
                    )
                    leaving.append([placement])
            elif self.rights.allows(placement) and (approved is None or placement.pod.uid in approved):
                evictable.append(placement)
        evictable.sort(key=self._importance)
        candidates.violating, has_budgets = self._violating(evictable)
        groups, has_gangs = self._group(evictable), any(map(self._placed_gangs.is_member, evictable))
        if has_gangs or (has_budgets and self._unit.need.total > 1) or self._drawn:
            candidates.valid_until = -math.inf
        groups.sort(key=candidates.violating.isdisjoint)
        candidates.groups = groups + leaving
        return candidates

    def with_collateral(self, victims: list[Placement]) -> list[Placement]:
        whole = (each for each in self._placed_gangs.broken_by(victims, self._taken) if each.goes_whole)
        others = (member for placed in whole for member in placed.members if member not in self._taken)
        return list(dict.fromkeys((*victims, *others)))

    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        """kube-scheduler's rules in its order, with the gangs that are broken after the priority rule."""
        evicted = sorted((victim for victim in victims if victim.leaves_by is None), key=self._importance)
        if not evicted:
            return (*_FREE, max((victim.leaves_by or 0 for victim in victims), default=0))
        violating = self._violating(evicted)[0] | (candidates.violating if candidates else set())
        return (
            sum(victim in violating for victim in evicted),
            evicted[0].pod.priority,
            len(self._placed_gangs.broken_by(evicted, self._taken)),
            sum(victim.pod.priority + 2**31 for victim in evicted),
            len(evicted),
            -self._importance(evicted[0])[1],
        )

    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        whole = {each for each in self._placed_gangs.broken_by(victims) if each.goes_whole}
        groups: dict[object, list[Placement]] = {}
        for victim in sorted(victims, key=lambda each: (each.leaves_by is not None, self._importance(each))):
            placed = self._placed_gangs.of(victim)
            groups.setdefault(placed if placed in whole else victim, []).append(victim)
        return list(groups.values())

    def take(self, victims: list[Placement], transaction: Transaction) -> None:
        super().take(victims, transaction)
        self._taken.update(victims)
        self._drawn.update(self._budgets_of(victims))

    def give_back(self, victims: list[Placement]) -> None:
        self._taken.difference_update(victims)
        self._drawn -= Counter(self._budgets_of(victims))

    def _importance(self, placement: Placement) -> tuple[int, float]:
        """The most important sorts first."""
        return (-placement.pod.priority, placement.pod.started or self.now)

    def _budgets_of(self, victims: Iterable[Placement]) -> list[Budget]:
        return [
            each
            for victim in victims
            if victim.leaves_by is None
            for each in self._budgets.covering(victim.pod)
        ]

    def _violating(self, placements: list[Placement]) -> tuple[set[Placement], bool]:
        """Those that would overdraw a budget if all went in this order, and whether any has a budget."""
        drawn: dict[Budget, int] = {}
        violating = set()
        for placement in placements:
            for budget in self._budgets.covering(placement.pod):
                drawn[budget] = drawn.get(budget, self._drawn[budget]) + 1
                if drawn[budget] > budget.allowed:
                    violating.add(placement)
        return violating, bool(drawn)

    def _group(self, placements: list[Placement]) -> list[list[Placement]]:
        """Members that their gang cannot spare go together, and only after others of their priority."""
        by_gang: dict[PlacedGang, list[Placement]] = {}
        loose: list[Placement] = []
        for placement in placements:
            placed = self._placed_gangs.of(placement)
            (by_gang.setdefault(placed, []) if placed else loose).append(placement)
        if not by_gang:
            return [[placement] for placement in loose]
        ranked = [((-each.pod.priority, 0, self._importance(each)), [each]) for each in loose]
        for placed, members in by_gang.items():
            spares = placed.spares(members[::-1], self._taken)
            needed = [member for member in members if member not in spares]
            ranked += (((-each.pod.priority, 0, self._importance(each)), [each]) for each in spares)
            if not placed.goes_whole:
                ranked += (((-each.pod.priority, -1, self._importance(each)), [each]) for each in needed)
            elif needed and all(map(self.rights.allows, placed.members)):
                top = max(member.pod.priority for member in placed.members)
                ranked.append(((-top, -len(placed.members), self._importance(needed[0])), needed))
        return [group for _, group in sorted(ranked, key=lambda entry: entry[0])]
