"""Whom a unit in a TeamQueue may evict. The rules are about a whole set of victims, not about each alone."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.policy.priority import EvictionRights, Worth
from muster.engine.policy.standing import Option, Standing, Standings, level_of
from muster.engine.teams.balance import SHARE, SURPLUS, Balance, Excess, excess_at_start
from muster.engine.teams.measures import NOTHING, Ask, total
from muster.engine.teams.tree import Queue
from muster.engine.teams.usage import Charge, Usage
from muster.state.arrays import Mask
from muster.state.placement import Placement

_BORROWED, _SHARED = -(2.0**33), -(2.0**32)
"""What a pod of another queue is worth in place of its priority: less than any of the unit's own."""


class Reach(Enum):
    """Whose pods a unit may take."""

    SURPLUS = auto()
    """Those of lower priority in its own queue, and what other queues use beyond their shares."""
    SHARES = auto()
    """Also what others use within their shares. It is the last resort of a guarantee."""


@dataclass
class ReclaimRights(EvictionRights):
    """A victim in another queue is judged as if it alone were put back after the plan.

    It is safe if a queue on its side of the fork would then be within its guarantee. If it would be surplus,
    a unit that is not surplus may take it, and so may a higher priority. Otherwise only a guarantee may.
    A marked victim yields only to a stronger unit, or to an equal of higher priority in its own queue.
    """

    standings: Standings
    gangs: Gangs
    leaf: Queue
    standing: Standing
    option: Option
    reach: Reach | None
    """With None, it takes nothing from other queues."""
    now: float
    _marks: dict[Queue, dict[str, int]] = field(default_factory=dict)
    _verdicts: dict[Placement, bool] = field(default_factory=dict)
    _starts: dict[Gang, float] = field(default_factory=dict)
    _yielding: dict[Hashable, bool] = field(default_factory=dict)
    """For each sort of pod in another queue."""

    @classmethod
    def of(
        cls,
        plain: EvictionRights,
        overrun: set[Placement],
        standings: Standings,
        gangs: Gangs,
        standing: Standing,
        option: Option,
        reach: Reach,
        now: float,
    ) -> "ReclaimRights":
        assert plain.unit.queue
        common = (
            plain.unit,
            plain.priority,
            plain.equals | overrun,
            plain.held,
            plain.protected,
            plain.occupants,
        )
        return cls(*common, standings, gangs, plain.unit.queue, standing, option, reach, now)

    def for_reserving(self) -> "ReclaimRights":
        """What another queue would yield can have changed by the time that the rest of the room is free."""
        return replace(self, reach=None, _verdicts={}, _yielding={})

    # One victim

    def allows(self, placement: Placement) -> bool:
        if placement not in self._verdicts:
            charge = self._usage.charges.get(placement.pod.uid)
            if charge is None or charge.queue is None or placement in self.equals:
                self._verdicts[placement] = super().allows(placement)
            elif charge.queue is self.leaf:
                is_unmarked = self.reach is not None or self._mark(charge) <= self.option.strength
                self._verdicts[placement] = is_unmarked and super().allows(placement)
            else:
                is_off_limits = self.exempts(placement) or placement.pod.uid in self.protected
                self._verdicts[placement] = not is_off_limits and self._may_reclaim(charge)
        return self._verdicts[placement]

    def allows_along(self, placement: Placement) -> bool:
        """In another queue, those that go together are judged as one, by `permits`."""
        charge = self._usage.charges.get(placement.pod.uid)
        if charge is None or charge.queue in (None, self.leaf) or self.reach is None:
            return self.allows(placement)
        is_off_limits = self.exempts(placement) or placement.pod.uid in self.protected
        return self.allows(placement) or (not is_off_limits and self._is_old_enough(charge))

    def nodes(self) -> Mask:
        return self._nodes.copy()

    def key(self) -> Hashable | None:
        return None

    def worth(self, placement: Placement, now: float) -> Worth:
        """The work that would be lost is the pod's part of the cluster, times how long it has run."""
        charge, capacity = self._usage.charges.get(placement.pod.uid), self.standings.books.shares.capacity
        amounts = charge.ask.amounts.items() if charge else ()
        size = max([amount / (capacity[measure] or amount) for measure, amount in amounts], default=1e-9)
        lost = size * (max(now - placement.started_at, 0) + 1)
        if charge is None or charge.queue is None or charge.queue is self.leaf:
            return Worth(placement.pod.priority, lost)
        is_borrowed = not self.standing.balance.is_within_share(charge.queue, charge.ask.zeroed())
        return Worth(_BORROWED if is_borrowed else _SHARED, lost)

    # A set of victims

    def permits(self, units: Iterable[Collection[Placement]], placements: Sequence[Placement] = ()) -> bool:
        """`units` are the victims, those together that go only together. Without `placements`, the unit is
        taken to be as small as it could be."""
        ask = self._ask(placements)
        groups = [group for unit in units for group in self._by_queue(unit)]
        after = self._after(each for group in groups for each in group)
        strength = after.strength(self.leaf, ask)
        with_unit = after.copy()
        with_unit.add(self.leaf, ask.amounts)
        for group in groups:
            queue, mark = group[0].queue, max(map(self._mark, group))
            if all(each.placement in self.equals for each in group):
                continue
            if queue is self.leaf:
                if mark > strength:
                    return False
            elif not self._yields(group, with_unit, strength, self._guarantors(after, ask)):
                return False
        return True

    def excess(self, victims: Iterable[Placement], placements: Sequence[Placement]) -> Excess | None:
        """A limit that the unit would still pass once these victims have gone."""
        ask = self._ask(placements)
        charges = filter(None, (self._usage.charges.get(each.pod.uid) for each in victims))
        after = self._after(charges)
        level = level_of(after.strength(self.leaf, ask), self.priority)
        return self.standings.excess(self.unit, self.leaf, after, ask, level)

    def relieving(self, excess: Excess) -> Iterator[Placement]:
        """The placed pods whose going would bring a queue nearer to its limit."""
        for leaf in excess.queue.leaves:
            if self._may_take_from(leaf):
                charges = self._usage.by_leaf.get(leaf, {}).values()
                yield from (
                    each.placement
                    for each in charges
                    if excess.measure in each.ask.amounts and not each.is_leaving
                )

    def leaving_in_the_way(self, placements: Sequence[Placement]) -> list[Placement]:
        """The pods on their way out that still fill a limit which the unit needs."""
        excess = excess_at_start(self.leaf, self._ask(placements))
        return [
            each.placement
            for leaf in (excess.queue.leaves if excess else ())
            for each in self._usage.by_leaf.get(leaf, {}).values()
            if each.is_leaving and each.ask.amounts
        ]

    # The rules

    def _may_reclaim(self, charge: Charge) -> bool:
        sort = (charge.queue, id(charge.ask), charge.placement.pod.priority, self._mark(charge))
        if sort not in self._yielding:
            self._yielding[sort] = self._yields_alone(charge)
        return self._yielding[sort] and self._is_old_enough(charge)

    def _yields_alone(self, charge: Charge) -> bool:
        if charge.queue is None or not self._may_take_from(charge.queue):
            return False
        balance = self._with_unit.copy()
        balance.add(charge.queue, charge.ask.amounts, -1)
        return self._yields([charge], balance, self.option.strength, self._own_guarantors)

    def _is_old_enough(self, charge: Charge) -> bool:
        assert charge.queue
        seconds = max([each.spec.min_runtime for each in self._far_side(charge.queue)])
        if (safe_until := self._start_of(charge.placement) + seconds) > self.now:
            self.retry_at = min(self.retry_at, safe_until)
        return safe_until <= self.now

    def _start_of(self, placement: Placement) -> float:
        """A gang is as old as its eldest member, or to replace a spare one would keep it young for ever."""
        if (gang := self.gangs.by_member.get(placement.pod.uid)) is None:
            return placement.started_at
        if gang not in self._starts:
            charges = filter(None, map(self._usage.charges.get, gang.members))
            self._starts[gang] = min(each.placement.started_at for each in charges)
        return self._starts[gang]

    def _yields(self, group: list[Charge], after: Balance, strength: int, guarantors: list[Queue]) -> bool:
        """`after` has the unit, and not the group. The unit is within the `guarantors`' guarantees."""
        queue, ask = group[0].queue, total(each.ask for each in group)
        assert queue
        is_lower = all(each.placement.pod.priority < self.priority for each in group)
        if (mark := max(map(self._mark, group))) >= SHARE and mark >= strength:
            return False
        if not ask.judged:
            return is_lower
        if any(after.is_within_guarantee(each, ask) for each in self._far_side(queue)):
            return False
        if not after.is_within_share(queue, ask):
            return strength >= SHARE or is_lower
        return (
            self.reach is Reach.SHARES
            and strength > SHARE
            and any(each not in queue.path for each in guarantors)
        )

    def _may_take_from(self, leaf: Queue) -> bool:
        """Whether any of a leaf's pods might be a victim."""
        has_lower = self._usage.has_any_below(leaf, self.priority)
        if leaf is self.leaf or has_lower:
            return has_lower and (leaf is self.leaf or self.reach is not None)
        if self.reach is None or self.option.strength == SURPLUS:
            return False
        bounds = leaf.share if self.reach is Reach.SURPLUS else map(min, leaf.share, leaf.guaranteed)
        return any(
            used + more > bound
            for used, more, bound in zip(leaf.running, leaf.nominated, bounds, strict=True)
        )

    def _mark(self, charge: Charge) -> int:
        """SURPLUS if it has none. Marks hold while a queue's marked pods fit its share, strongest first."""
        if charge.mark is None or (queue := charge.queue) is None:
            return SURPLUS
        if queue not in self._marks:
            units: dict[Hashable, list[Charge]] = {}
            for uid, each in self._usage.by_leaf[queue].items():
                if each.mark is not None and not each.is_leaving:
                    units.setdefault((each.mark, self.gangs.by_member.get(uid, uid)), []).append(each)
            kept, self._marks[queue] = NOTHING, {}
            for unit in sorted(
                units.values(), key=lambda each: (-(each[0].mark or 0), -each[0].placement.pod.priority)
            ):
                ask = total(each.ask for each in unit)
                more = total((kept, ask))
                if all(
                    more.amounts[measure] <= queue.share[measure]
                    for measure in self.standing.balance.judged(ask)
                ):
                    kept = more
                    self._marks[queue].update((each.placement.pod.uid, each.mark or SHARE) for each in unit)
        return self._marks[queue].get(charge.placement.pod.uid, SURPLUS)

    # What the rules are applied to

    @property
    def _usage(self) -> Usage:
        return self.standings.books.usage

    @cached_property
    def _with_unit(self) -> Balance:
        balance = self.standing.balance.copy()
        balance.add(self.leaf, self.option.ask.amounts)
        return balance

    @cached_property
    def _own_guarantors(self) -> list[Queue]:
        return self._guarantors(self.standing.balance, self.option.ask)

    @cached_property
    def _nodes(self) -> Mask:
        mask = super().nodes()
        if self.reach is not None and self.option.strength != SURPLUS:
            lenders = (charges for leaf, charges in self._usage.by_leaf.items() if self._may_take_from(leaf))
            mask[
                np.fromiter((each.placement.row for charges in lenders for each in charges.values()), np.intp)
            ] = True
        return mask

    def _ask(self, placements: Sequence[Placement]) -> Ask:
        return self.standings.ask_of(placements) if placements else self.option.ask

    def _guarantors(self, balance: Balance, ask: Ask) -> list[Queue]:
        return [each for each in self.leaf.path if balance.is_within_guarantee(each, ask)]

    def _far_side(self, queue: Queue) -> list[Queue]:
        return [each for each in queue.path if each not in self.leaf.path]

    def _after(self, victims: Iterable[Charge]) -> Balance:
        balance = self.standing.balance.copy()
        for charge in victims:
            if charge.queue and not charge.is_leaving:
                balance.add(charge.queue, charge.ask.amounts, -1)
        return balance

    def _by_queue(self, victims: Iterable[Placement]) -> Iterable[list[Charge]]:
        groups: dict[Queue, list[Charge]] = {}
        for charge in filter(None, (self._usage.charges.get(each.pod.uid) for each in victims)):
            if charge.queue and not charge.is_leaving:
                groups.setdefault(charge.queue, []).append(charge)
        return groups.values()
