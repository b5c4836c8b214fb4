"""Clearing by eviction: which of the pods that a unit may evict do least harm by going."""

import math
import random
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from muster.engine.placement.clearing import (
    NO_VICTIMS,
    Clearing,
    Cost,
    NodeOptions,
    Option,
    Options,
    VictimCandidates,
    YieldingHolds,
)
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.policy.priority import EvictionRights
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


class _WholeGang(NamedTuple):
    """What it costs to evict all that is left of a gang. It is summed once, not for each of its nodes."""

    is_allowed: bool
    first: Placement
    """The most important member."""
    size: int
    weight: int
    budgets: Counter[Budget]


class EvictionClearing(Clearing):
    """kube-scheduler's DefaultPreemption, for gangs too.

    A pod that is leaving anyway is a victim that costs nothing, until it outstays the unit's patience.
    """

    spares_first = False
    """Whether a gang's spare members go before lone pods of the same priority."""

    def __init__(
        self,
        cluster: Cluster,
        holds: YieldingHolds,
        effort: Effort,
        now: float,
        rights: EvictionRights,
        permission: Preempt,
        placed_gangs: PlacedGangs,
        cache: OptionCache,
        rng: random.Random,
        horizon: float = math.inf,
    ) -> None:
        """No pod counts as a victim that might still be there at the `horizon`."""
        super().__init__(cluster, holds, effort, now)
        self.rights = rights
        self._unit = rights.unit
        self._permission = permission
        self._placed_gangs = placed_gangs
        self._cache = cache
        self._rng = rng
        self._budgets = cluster.index(Budgets)
        self._horizon = horizon
        self._wholes: dict[PlacedGang, _WholeGang] = {}
        self._drawn: Counter[Budget] = Counter()

    def for_limits(
        self, victims: list[Placement], placements: Sequence[Placement] = ()
    ) -> list[Placement] | None:
        """`victims`, and the fewest others that bring the unit within its limits. None if none do."""
        return victims

    def complete(self, plan: Plan) -> Plan | None:
        """The plan with all the victims that it needs, if they may all be evicted together."""
        return plan

    def widest(self, member: Member, option: Option) -> Option:
        """With all who may go from its node, since several members of a gang may need that node."""
        groups = self.candidates_on(member, self.cluster.nodes.infos[option.row]).groups
        return option._replace(victims=[each for group in groups for each in group])

    def why_none(self, alike: EquivalenceClass, resolvable: Mask, with_victims: Mask) -> str:
        """kube-scheduler's sentence on why no node can be cleared for a pod."""
        counts: Counter[str] = Counter()
        if rows := (resolvable & with_victims).nonzero()[0].tolist():
            counts = NodeOptions(self, alike, resolvable).reasons(alike.sample, rows)
        tried, nodes = int(np.count_nonzero(resolvable)), self.cluster.nodes.count
        counts.update({NO_VICTIMS: tried - len(rows), NOT_HELPFUL: nodes - tried})
        return availability(nodes, counts)

    def serves(self, member: Member) -> bool:
        return member.pod.priority >= self.rights.priority

    def may_go(self, placement: Placement) -> bool:
        """Whether the pod itself may be evicted, or is leaving in time."""
        if placement.leaves_by is None:
            return self._may_evict(placement)
        return placement.leaves_by < self._horizon and not self._unit.has_given_up_on(placement, self.now)

    def closure(self, victims: list[Placement]) -> list[Placement] | None:
        """These victims and all that must go with them. None if any of those may not."""
        going = self._placed_gangs.with_companions(victims)
        return (
            going if all(each.leaves_by is not None or self._may_go_along(each) for each in going) else None
        )

    def freely_evictable(self, victims: list[Placement]) -> list[Placement]:
        """Those that may go whichever of the others do."""
        losses = self._placed_gangs.losses(victims).items()
        shielded = {gang for gang, lost in losses if not self.closure(lost)}
        return [each for each in victims if self._placed_gangs.of(each) not in shielded]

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
        if rights is None or alike.sample.verdict or attempt.distant or self._horizon < math.inf:
            return {}
        filters = (attempt.node_key(), *attempt.likeness.items())
        return self._cache.of((filters, rights, self._unit.timeout, self._budgets.version))

    def candidates_on(self, member: Member, info: NodeInfo) -> VictimCandidates:
        candidates = VictimCandidates()
        approved = member.verdict.victims.get(info.row) if member.verdict and member.verdict.victims else None
        evictable, leaving = [], []
        for placement in info.placements.values():
            if not self.may_go(placement):
                continue
            if placement.leaves_by is not None:
                candidates.valid_until = min(candidates.valid_until, placement.leaves_by + self._unit.timeout)
                leaving.append([placement])
            elif approved is None or placement.pod.uid in approved:
                evictable.append(placement)
        evictable.sort(key=self._importance)
        candidates.violating, has_budgets = self._violating(evictable)
        groups, has_gangs = self._group(evictable), any(map(self._placed_gangs.is_member, evictable))
        if has_gangs or (has_budgets and self._unit.need.total > 1) or self._drawn:
            candidates.valid_until = -math.inf
        groups.sort(key=candidates.violating.isdisjoint)
        candidates.groups = groups + leaving
        return candidates

    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        """kube-scheduler's rules in its order, and two for gangs: break the fewest, take the last ranks."""
        going = self._placed_gangs.with_segments(victim for victim in victims if victim.leaves_by is None)
        evicted = sorted(going, key=self._importance)
        if not evicted:
            return (*_FREE, max((victim.leaves_by or 0 for victim in victims), default=0))
        broken = self._placed_gangs.broken_by(evicted)
        wholes = {gang: self._whole(gang) for gang in broken if gang.goes_whole}
        single = (
            [each for each in evicted if self._placed_gangs.of(each) not in wholes] if wholes else evicted
        )
        violating, drawn = self._violating(single)
        violations = sum(
            each in violating or (candidates is not None and each in candidates.violating) for each in single
        )
        for whole in wholes.values():
            for budget, count in whole.budgets.items():
                drawn[budget] = drawn.get(budget, self._drawn[budget]) + count
                violations += min(max(drawn[budget] - budget.allowed, 0), count)
        first = min([evicted[0], *(each.first for each in wholes.values())], key=self._importance)
        return (
            violations,
            first.pod.priority,
            len(broken),
            _weight(single) + sum(each.weight for each in wholes.values()),
            len(single) + sum(each.size for each in wholes.values()),
            -self._placed_gangs.spare_rank(evicted[-1], broken),
            -self._importance(first)[1],
        )

    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        whole = {each for each in self._placed_gangs.broken_by(victims) if each.goes_whole}
        groups: dict[object, list[Placement]] = {}
        for victim in sorted(victims, key=lambda each: (each.leaves_by is not None, self._importance(each))):
            placed = self._placed_gangs.of(victim)
            key = placed if placed in whole else placed.segment(victim)[0] if placed else victim
            groups.setdefault(key, []).append(victim)
        return list(groups.values())

    def take(self, option: Option, transaction: Transaction) -> list[Placement]:
        self.lift(option.row, transaction)
        return self.remove(option.victims, transaction)

    def remove(self, chosen: list[Placement], transaction: Transaction) -> list[Placement]:
        """Take these victims off their nodes. Returns them, and whoever must go with them."""
        victims = self._placed_gangs.with_companions(chosen)
        for victim in victims:
            if gang := self._placed_gangs.of(victim):
                gang.take(victim)
                self._wholes.pop(gang, None)
            transaction.remove(victim)
        self._drawn.update(self._budgets_of(victims))
        return victims

    def give_back(self, victims: list[Placement]) -> None:
        for victim in victims:
            if gang := self._placed_gangs.of(victim):
                gang.give_back(victim)
                self._wholes.pop(gang, None)
        for budget in self._budgets_of(victims):
            self._drawn[budget] -= 1

    def _may_evict(self, placement: Placement) -> bool:
        return self.now + placement.pod.grace_period < self._horizon and self.rights.allows(placement)

    def _may_go_along(self, placement: Placement) -> bool:
        return self.now + placement.pod.grace_period < self._horizon and self.rights.allows_along(placement)

    def _whole(self, gang: PlacedGang) -> _WholeGang:
        if gang not in self._wholes:
            members = gang.remaining()
            self.effort.charge(0, len(members) // 16)
            self._wholes[gang] = _WholeGang(
                all(map(self._may_go_along, members)),
                min(members, key=self._importance),
                len(members),
                _weight(members),
                Counter(self._budgets_of(members)),
            )
        return self._wholes[gang]

    def _importance(self, placement: Placement) -> tuple[float, float]:
        """The most important sorts first."""
        return (-placement.pod.priority, placement.pod.started or self.now)

    def _budgets_of(self, victims: Iterable[Placement]) -> list[Budget]:
        return [
            each
            for victim in victims
            if victim.leaves_by is None
            for each in self._budgets.covering(victim.pod)
        ]

    def _violating(self, placements: list[Placement]) -> tuple[set[Placement], dict[Budget, int]]:
        """Those that would overdraw a budget if all went in this order, and what each would have drawn."""
        drawn: dict[Budget, int] = {}
        violating = set()
        for placement in placements:
            for budget in self._budgets.covering(placement.pod):
                drawn[budget] = drawn.get(budget, self._drawn[budget]) + 1
                if drawn[budget] > budget.allowed:
                    violating.add(placement)
        return violating, drawn

    def _group(self, placements: list[Placement]) -> list[list[Placement]]:
        """Members that their gang cannot spare go together, and only after others of their priority."""
        by_gang = self._placed_gangs.losses(placements)
        if not by_gang:
            return [[placement] for placement in placements]
        # Each entry is a negated priority, how much of a gang is at stake, and the pods.
        ranked = [
            (self._importance(each)[0], 0, [each]) for each in placements if not self._placed_gangs.of(each)
        ]
        for placed, members in by_gang.items():
            segments: dict[Placement, list[Placement]] = {}
            for member in members:
                segments.setdefault(placed.segment(member)[0], []).append(member)
            offered = (
                each for each in map(placed.segment, reversed(segments)) if all(map(self._may_go_along, each))
            )
            evictable = {each[0]: each for each in offered}
            spares = {each[0] for each in placed.spares(evictable.values())}
            needed = [member for member in members if placed.segment(member)[0] not in spares]
            for first, segment in evictable.items():
                if first in spares or not placed.goes_whole:
                    stake = -self.spares_first if first in spares else 1
                    ranked.append((min(map(self._importance, segment))[0], stake, segments[first]))
            if placed.goes_whole and needed and (whole := self._whole(placed)).is_allowed:
                ranked.append((self._importance(whole.first)[0], len(placed.members), needed))
        ranked.sort(key=lambda entry: (entry[0], -entry[1], self._importance(entry[2][0])))
        return [group for _, _, group in ranked]


def _weight(victims: list[Placement]) -> int:
    """The sum of their priorities, each made positive, as kube-scheduler has it."""
    return sum(victim.pod.priority + 2**31 for victim in victims)
