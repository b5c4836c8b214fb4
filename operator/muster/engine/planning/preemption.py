"""Who may be evicted for a unit, and which evictions do least harm."""

import math
import random
from collections import Counter, OrderedDict
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from muster.engine.planning.clearing import Clearing, Cost, Lineup, Options
from muster.engine.planning.kinds import Kind
from muster.engine.planning.member import Effort, Member
from muster.engine.planning.standing import Standing, Standings
from muster.engine.unit import Unit
from muster.state.arrays import Mask
from muster.state.budgets import Budget, Budgets
from muster.state.cluster import Cluster, Transaction
from muster.state.nodes import NodeInfo
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_REMEMBERED_KINDS = 16
_FREE: Cost = (0, -math.inf)


@dataclass
class Memory:
    """The options of recent preemptors. The next one like them redoes only the nodes that have changed."""

    _options: OrderedDict[Hashable, Options] = field(default_factory=OrderedDict)

    def of(self, key: Hashable) -> Options:
        options = self._options[key] = self._options.pop(key, {})
        if len(self._options) > _REMEMBERED_KINDS:
            self._options.popitem(last=False)
        return options


@dataclass
class Licence:
    """What a unit may do to other pods."""

    unit: Unit
    candidates: Callable[[int], int]
    equals: list[Placement]
    """The pods of its own priority that it may evict all the same."""
    exempt: Container[str]
    """The UIDs of pods that it may not evict, whatever their priority."""
    standings: Standings


class Preemption(Clearing):
    """A pod that is leaving anyway is a victim that costs nothing, until it outstays the unit's patience."""

    def __init__(
        self,
        cluster: Cluster,
        effort: Effort,
        now: float,
        licence: Licence,
        memory: Memory,
        rng: random.Random,
    ) -> None:
        super().__init__(cluster, effort, now)
        self._licence = licence
        self._unit = licence.unit
        self._standings = licence.standings
        self._equals = set(licence.equals)
        self._memory = memory
        self._rng = rng
        self._budgets = cluster.index(Budgets)
        self._taken: set[Placement] = set()
        self._drawn: Counter[Budget] = Counter()

    def with_victims(self) -> Mask:
        """The nodes that have a pod that the unit might evict."""
        mask = self.cluster.index(Occupants).below(self._unit.priority)
        mask[[placement.row for placement in self._equals]] = True
        return mask

    def rows(self, member: Member, allowed: Mask) -> tuple[list[int], int]:
        """Every node that pods are leaving, and a sample of the others from a random start."""
        if member.advice and member.advice.victims is not None:
            return [row for row in member.advice.victims if allowed[row]], len(allowed)
        leaving = self.cluster.index(Occupants).leaving() & allowed
        first: list[int] = leaving.nonzero()[0].tolist()
        others: list[int] = (self.with_victims() & allowed & ~leaving).nonzero()[0].tolist()
        start = self._rng.randrange(len(others) or 1)
        enough = self._licence.candidates(int(np.count_nonzero(allowed)))
        return first + others[start:] + others[:start], max(enough, len(first))

    def lasting(self, kind: Kind) -> Options:
        unit = self._unit
        if self._equals or kind.sample.advice or (unit.gang and not unit.is_quorum):
            return {}
        return self._memory.of(
            (kind.sample.attempt.key(), unit.priority, unit.timeout, self._budgets.version)
        )

    def lineup(self, member: Member, info: NodeInfo) -> Lineup:
        lineup = Lineup()
        approved = member.advice.victims.get(info.row) if member.advice and member.advice.victims else None
        evictable, leaving = [], []
        for placement in info.placements.values():
            if placement.leaves_by is not None:
                if not self._unit.has_given_up_on(placement, self.now):
                    lineup.valid_until = min(lineup.valid_until, placement.leaves_by + self._unit.timeout)
                    leaving.append([placement])
            elif self._may_evict(placement) and (approved is None or placement.pod.uid in approved):
                evictable.append(placement)
        evictable.sort(key=self._importance)
        lineup.violating, has_budgets = self._violating(evictable)
        groups, has_gangs = self._group(evictable), any(map(self._standings.is_member, evictable))
        if has_gangs or (has_budgets and self._unit.need.total > 1) or self._drawn:
            lineup.valid_until = -math.inf
        groups.sort(key=lineup.violating.isdisjoint)
        lineup.groups = groups + leaving
        return lineup

    def with_collateral(self, victims: list[Placement]) -> list[Placement]:
        whole = (each for each in self._standings.broken_by(victims, self._taken) if each.goes_whole)
        others = (member for standing in whole for member in standing.members if member not in self._taken)
        return list(dict.fromkeys((*victims, *others)))

    def cost(self, victims: list[Placement], lineup: Lineup | None = None) -> Cost:
        """kube-scheduler's rules in its order, with the gangs that are broken after the priority rule."""
        evicted = sorted((victim for victim in victims if victim.leaves_by is None), key=self._importance)
        if not evicted:
            return (*_FREE, max((victim.leaves_by or 0 for victim in victims), default=0))
        violating = self._violating(evicted)[0] | (lineup.violating if lineup else set())
        return (
            sum(victim in violating for victim in evicted),
            evicted[0].pod.priority,
            len(self._standings.broken_by(evicted, self._taken)),
            sum(victim.pod.priority + 2**31 for victim in evicted),
            len(evicted),
            -self._importance(evicted[0])[1],
        )

    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        whole = {each for each in self._standings.broken_by(victims) if each.goes_whole}
        groups: dict[object, list[Placement]] = {}
        for victim in sorted(victims, key=lambda each: (each.leaves_by is not None, self._importance(each))):
            standing = self._standings.of(victim)
            groups.setdefault(standing if standing in whole else victim, []).append(victim)
        return list(groups.values())

    def take(self, victims: list[Placement], transaction: Transaction) -> None:
        super().take(victims, transaction)
        self._taken.update(victims)
        self._drawn.update(self._budgets_of(victims))

    def give_back(self, victims: list[Placement]) -> None:
        self._taken.difference_update(victims)
        self._drawn -= Counter(self._budgets_of(victims))

    def _may_evict(self, placement: Placement) -> bool:
        pod = placement.pod
        is_outranked = pod.priority < self._unit.priority or placement in self._equals
        return is_outranked and pod.uid not in self._licence.exempt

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
        by_gang: dict[Standing, list[Placement]] = {}
        loose: list[Placement] = []
        for placement in placements:
            standing = self._standings.of(placement)
            (by_gang.setdefault(standing, []) if standing else loose).append(placement)
        if not by_gang:
            return [[placement] for placement in loose]
        ranked = [((-each.pod.priority, 0, self._importance(each)), [each]) for each in loose]
        for standing, members in by_gang.items():
            spares = standing.spares(members[::-1], self._taken)
            needed = [member for member in members if member not in spares]
            ranked += (((-each.pod.priority, 0, self._importance(each)), [each]) for each in spares)
            if not standing.goes_whole:
                ranked += (((-each.pod.priority, -1, self._importance(each)), [each]) for each in needed)
            elif needed and all(map(self._may_evict, standing.members)):
                top = max(member.pod.priority for member in standing.members)
                ranked.append(((-top, -len(standing.members), self._importance(needed[0])), needed))
        return [group for _, group in sorted(ranked, key=lambda entry: entry[0])]
