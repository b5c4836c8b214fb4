"""Clearing by eviction for a unit in a TeamQueue, whose victims must be legal as a set."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from muster.engine.placement.clearing import Cost, Option, VictimCandidates
from muster.engine.placement.member import Member, Plan
from muster.engine.policy.reclaim import ReclaimRights
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.state.cluster import Transaction
from muster.state.placement import Placement

_SETS_TRIED = 32
_Groups = list[list[Placement]]


class ReclaimClearing(EvictionClearing):
    """Any part of a legal set is legal, so a node is searched again within each largest legal set."""

    rights: ReclaimRights

    spares_first = True

    @cached_property
    def _taken(self) -> dict[Placement, None]:
        return {}

    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        """Budgets, then whose pods they are, then the work lost, in which spare members count last."""
        plain = super().cost(victims, candidates)
        going = self._placed_gangs.with_companions(each for each in victims if each.leaves_by is None)
        if not going:
            return plain
        broken = self._placed_gangs.broken_by(going)
        worths = {each: self.rights.worth(each, self.now) for each in going}
        needed = [each for each in going if (gang := self._placed_gangs.of(each)) is None or gang in broken]
        return (
            plain[0],
            max(each.priority for each in worths.values()),
            sum(worths[each].work for each in needed),
            sum(each.work for each in worths.values()),
            max(each.pod.priority for each in going),
            -self._placed_gangs.spare_rank(going[-1], broken),
        )

    def option(self, member: Member, row: int, candidates: VictimCandidates | None = None) -> Option:
        candidates = self.candidates_on(member, self.cluster.nodes.infos[row])
        candidates.valid_until = float("-inf")
        option = super().option(member, row, candidates)
        if option.cost is None or self._is_legal(option.victims):
            return option
        for groups in islice(self._largest_legal(candidates.groups), _SETS_TRIED):
            fewer = VictimCandidates(groups, candidates.violating, candidates.valid_until)
            if (option := super().option(member, row, fewer)).cost is not None:
                return option
        return option._replace(
            cost=None, victims=[], reasons=["Too few of its pods are beyond their queue's share"]
        )

    def closure(self, victims: list[Placement]) -> list[Placement] | None:
        going = super().closure(victims)
        return going if going and self._is_legal(going) else None

    def remove(self, chosen: list[Placement], transaction: Transaction) -> list[Placement]:
        victims = super().remove(chosen, transaction)
        self._taken.update(dict.fromkeys(victims))
        return victims

    def give_back(self, victims: list[Placement]) -> None:
        super().give_back(victims)
        for victim in victims:
            del self._taken[victim]
        for known in self._options.values() if victims else ():
            known.clear()

    def complete(self, plan: Plan) -> Plan | None:
        victims = self.for_limits(plan.victims, plan.placements)
        if victims is None or not self.rights.permits(self._placed_gangs.units(victims), plan.placements):
            return None
        leaving = filter(self.may_go, self.rights.leaving_in_the_way(plan.placements))
        plan.victims = list(dict.fromkeys((*victims, *leaving)))
        return plan if plan.victims else None

    def for_limits(
        self, victims: list[Placement], placements: Sequence[Placement] = ()
    ) -> list[Placement] | None:
        added: list[Placement] = []

        def going(chosen: list[Placement]) -> list[Placement]:
            return self._placed_gangs.with_companions((*victims, *chosen))

        while excess := self.rights.excess(going(added), placements):
            offered = sorted(
                filter(self.may_go, self.rights.relieving(excess)), key=lambda each: self.cost([each])
            )
            self.effort.charge(0, len(offered) // 4)
            count = len(added)
            for each in offered:
                self.effort.charge(0, 1 + len(added) // 16)
                if each not in (before := going(added)) and self.closure([*before, each]):
                    added.append(each)
                    if self.rights.excess(going(added), placements) != excess:
                        break
            if len(added) == count:
                return None
        for each in added[-2::-1]:
            if not self.rights.excess(
                going(rest := [other for other in added if other is not each]), placements
            ):
                added = rest
        return going(added)

    def _importance(self, placement: Placement) -> tuple[float, float]:
        priority, work = self.rights.worth(placement, self.now)
        return -priority, -work

    def _is_legal(self, more: list[Placement]) -> bool:
        victims = list(dict.fromkeys((*self._taken, *self._placed_gangs.with_companions(more))))
        self.effort.charge(0, 1 + len(victims) // 16)
        return self.rights.permits(self._placed_gangs.units(victims))

    def _largest_legal(self, groups: _Groups) -> Iterator[_Groups]:
        """Each in the order of `groups`. The first has the least worth keeping. Like ones count as one."""
        likeness = [self._likeness(each) for each in groups]
        stack: list[tuple[int, list[int], frozenset[Hashable]]] = [(len(groups) - 1, [], frozenset())]
        for _ in range(_SETS_TRIED * len(groups)):
            if not stack:
                return
            index, chosen, left_out = stack.pop()
            if index < 0:
                yield [groups[each] for each in reversed(chosen)]
                continue
            stack.append((index - 1, chosen, left_out | {likeness[index]}))
            if likeness[index] not in left_out and self._is_legal(
                [each for at in (*chosen, index) for each in groups[at]]
            ):
                stack.append((index - 1, [*chosen, index], left_out))

    def _likeness(self, group: list[Placement]) -> Hashable:
        first = group[0]
        charge = self.rights.standings.books.usage.charges.get(first.pod.uid)
        if charge is None or len(group) > 1 or self._placed_gangs.of(first):
            return first
        return charge.queue, charge.mark, charge.is_leaving, first.pod.requests, first.pod.priority
