"""Plans a unit whole, in one transaction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from muster.engine.placement.clearing import Clearing, Cost
from muster.engine.placement.equivalence import EquivalenceClass, equivalence_classes
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.min_resources import MinResources
from muster.engine.placement.rank_order import in_rank_order
from muster.engine.placement.reprieve import confirm, reprieve
from muster.engine.placement.search import Search
from muster.engine.placement.segment_search import SegmentSearch, alike_segments
from muster.engine.placement.selection import HostSelector
from muster.engine.placement.topology import Topology
from muster.engine.unit import GangUnit, GroupUnit, Unit
from muster.framework.runtime import call
from muster.state.arrays import Mask
from muster.state.cluster import Cluster, Transaction
from muster.state.occupants import Occupants
from muster.state.placement import Placement

BUDGET = 4000
"""The trial placements that one plan may spend on backtracking, and on comparing domains."""


class Planner:
    """Finds nodes for one unit, on free room or by clearing some. It leaves the cluster as it found it."""

    def __init__(
        self,
        cluster: Cluster,
        unit: Unit,
        members: list[Member],
        selector: HostSelector,
        effort: Effort,
        now: float,
        promised: Mapping[str, int] | None = None,
    ) -> None:
        """With `promised`, what is due to other groups, no plan is made without the unit's minResources."""
        self.cluster = cluster
        self.unit = unit
        self.members = members
        self.effort = effort
        self.admitted: set[str] | None = None
        """The UIDs of the members that its queue lets it start with, if not all."""
        self.gave_up = False
        """Whether a search ran out of budget, so that there may be a placement after all."""
        self.lacking: str | None = None
        """What of minResources was not there, if the members did fit."""
        spec = unit.spec
        self.is_alone = not (isinstance(unit, GroupUnit) or spec.required_topology or spec.preferred_topology)
        self.placed = [] if self.is_alone else self._fellows()
        """The rest of its gang."""
        self._nodes = cluster.nodes
        self._selector = selector
        self._now = now
        self._min_resources = (
            None if promised is None else MinResources(cluster, spec.min_resources, promised, self.placed)
        )

    @cached_property
    def classes(self) -> list[EquivalenceClass]:
        """The most constrained first: the class with the least room, and of those the most numerous."""
        roles = self.unit.spec.roles if isinstance(self.unit, GangUnit) else ()
        classes = equivalence_classes(self.members, roles, self.cluster)
        if len(classes) > 1:
            classes.sort(key=lambda alike: (int(alike.room(self._nodes.present).sum()), -len(alike.members)))
        return classes

    @property
    def is_distant(self) -> bool:
        """Whether a pod on any node may be in a member's way."""
        return any(alike.sample.attempt.distant for alike in self.classes)

    def confine(self, masks: Mapping[str, Mask]) -> None:
        """Until the next call, each member that has a mask, by UID, may use only those nodes."""
        if masks or any(each.within is not None for each in self.members):
            for member in self.members:
                member.within = masks.get(member.pod.uid)
            vars(self).pop("classes", None)

    def nominated(self) -> Mask:
        mask = np.zeros_like(self._nodes.present)
        infos = (self._nodes.find(name) for member in self.members if (name := member.nominated_node))
        mask[[info.row for info in infos if info]] = True
        return mask

    def topology(self) -> Topology:
        anchors, unit = [placement.row for placement in self.placed], self.unit
        return Topology(self._nodes, unit.spec, self.classes, unit.need.total, anchors, self._nodes.present)

    def usable(self, scope: Mask) -> Mask:
        usable: Mask = np.logical_or.reduce([alike.sample.attempt.usable() for alike in self.classes]) & scope
        return usable

    def shortage(self, scope: Mask) -> str | None:
        """What these nodes lack in total."""
        rows = self.usable(scope).nonzero()[0]
        pods, count = [member.pod for member in self.members], self.unit.need.total
        found = (
            call("Filter", each, each.shortage, pods, count, rows) for each in self.members[0].attempt.filters
        )
        return ", ".join(filter(None, found)) or None

    # The three kinds of plan

    def on_free_room(self, floor: float = -np.inf) -> Plan | None:
        """Only members whose priority is at least `floor` are placed."""
        if self.is_alone:
            return self._place_one(self.members[0])
        limit, classes = self.effort.spent + 2 * BUDGET, self._only(lambda each: each.pod.priority >= floor)
        for scope in self.topology().scopes():
            search = self.search(classes, scope)
            if search.at_most() < self.unit.need.total or self.shortage(scope):
                continue
            budget = BUDGET // 2 if self.effort.spent < limit else 1
            plan = self._run(search, budget)
            if plan is None and search.gave_up:
                # Scores that spread the first members can leave no node whole for the last. And if some
                # members can be left out, the last resort is to start with those that fit most easily.
                has_choice = len(self.members) > self.unit.need.total
                search = self.search(classes[::-1] if has_choice else classes, scope)
                search.pack = True
                plan = self._run(search, budget)
                self.gave_up |= search.gave_up
            if plan:
                return plan
        return None

    def as_nominated(self, clearing: Clearing) -> Plan | None:
        """The last plan, if the quorum still fits once the pods that are leaving in time have left."""
        if not any(member.nominated_node for member in self.members):
            return None
        unit, nominated = self.unit, self.nominated()
        rows = self._nodes.present if isinstance(unit, GroupUnit) and self.is_distant else nominated
        leaving = [
            each
            for row in (rows & self.cluster.index(Occupants).leaving()).nonzero()[0]
            for each in self._nodes.infos[row].placements.values()
            if each.leaves_by is not None and not unit.has_given_up_on(each, self._now)
        ]
        classes = self._only(lambda each: bool(each.nominated_node))
        for scope in self.topology().roomiest_first() if leaving else ():
            if not (scope & nominated).any():
                continue
            search = self.search(classes, scope, is_early=True)
            with self.cluster.transaction() as transaction:
                for placement in leaving:
                    transaction.remove(placement)
                plan = search.run(transaction, BUDGET // 2)
                if plan is None:
                    continue
                plan.victims = leaving
                lighter = reprieve(plan, search, clearing, transaction)
            kept = confirm(lighter, search, self.cluster) or plan
            if kept.victims:
                return kept
        return None

    def by_clearing(
        self, clearing: Clearing, near: Mask | None = None, coming: Mask | None = None
    ) -> Plan | None:
        """The cheapest plan among the required domains that there is budget to compare.

        Domains with room `coming` go first, and none of them is passed over for a plan that evicts.
        """
        best: tuple[Cost, Plan] | None = None
        limit, classes = self.effort.spent + BUDGET, self._only(clearing.serves)
        for scope in self.topology().roomiest_first(coming):
            if best and self.effort.spent > limit:
                evicts = any(victim.leaves_by is None for victim in best[1].victims)
                if not (evicts and coming is not None and (scope & coming).any()):
                    break
            if near is not None and not (scope & near).any():
                continue
            search = self.search(classes, scope, clearing, coming=coming)
            plan = self._run(search, BUDGET if self.effort.spent < limit else 1)
            self.gave_up |= search.gave_up
            clearing.give_back([victim for step in search.steps for victim in step.victims])
            if plan and plan.victims:
                cost = clearing.cost(plan.victims)
                best = (cost, plan) if best is None or cost < best[0] else best
        return best[1] if best else None

    # Searching

    def search(
        self,
        classes: list[EquivalenceClass],
        scope: Mask,
        clearing: Clearing | None = None,
        is_early: bool = False,
        coming: Mask | None = None,
    ) -> Search:
        unit = self.unit
        common = (classes, unit.need, scope, self._selector, self.effort, self._now, clearing)
        if not (isinstance(unit, GroupUnit) and unit.segments):
            return Search(*common, is_early=is_early)
        return SegmentSearch(
            *common,
            is_early=is_early,
            cluster=self.cluster,
            segments=alike_segments(unit.segments, classes, self.cluster),
            headcount=unit.headcount(),
            coming=coming,
        )

    def _only(self, is_kept: Callable[[Member], bool]) -> list[EquivalenceClass]:
        admitted = self.admitted
        kept = {
            each for each in self.members if is_kept(each) and (admitted is None or each.pod.uid in admitted)
        }
        if len(kept) == len(self.members):
            return self.classes
        classes = (
            EquivalenceClass([each for each in alike.members if each in kept], alike.role)
            for alike in self.classes
        )
        return [alike for alike in classes if alike.members]

    def _fellows(self) -> list[Placement]:
        gang, placements = self.unit.gang, self.cluster.placements
        found = (placements.get(uid) for uid in (gang.members if gang else ()))
        return [placement for placement in found if placement and placement.leaves_by is None]

    def _place_one(self, member: Member) -> Plan | None:
        self.effort.charge(1, 4)
        within = member.within
        if member.verdict:
            within = member.verdict.accepted if within is None else member.verdict.accepted & within
        rows = self._selector.feasible(member, within)
        if not len(rows):
            return None
        row = self._selector.choose(member, rows)
        return Plan([member], [Placement(member.pod, row, self._now, member.attempt.choices(row))])

    def _run(self, search: Search, budget: int) -> Plan | None:
        with self.cluster.transaction() as transaction:
            plan = search.run(transaction, budget)
            if plan is None or not self._has_min_resources(plan, search, transaction):
                return None
            lighter = plan
            if search.clearing and len(plan.members) > 1 and not self._min_resources:
                lighter = reprieve(plan, search, search.clearing, transaction)
        if search.clearing:
            plan = confirm(lighter, search, self.cluster) or confirm(plan, search, self.cluster)
        return plan and self._in_rank_order(plan, search)

    def _in_rank_order(self, plan: Plan, search: Search) -> Plan:
        members = in_rank_order(plan, search.classes, self.unit.spec, self._nodes)
        if members == plan.members:
            return plan
        search.reassign(members)
        placements = [
            Placement(member.pod, each.row, self._now)
            for member, each in zip(members, plan.placements, strict=True)
        ]
        return confirm(replace(plan, members=members, placements=placements), search, self.cluster) or plan

    def _has_min_resources(self, plan: Plan, search: Search, transaction: Transaction) -> bool:
        """An operator's group counts all nodes, since the members that need the surplus may not exist yet."""
        if self._min_resources is None:
            return True
        spec = self.unit.spec
        within = search.scope if spec.required_topology else self._nodes.present
        within = within if spec.is_approximate else self.usable(within)
        if search.clearing and search.clearing.waits:
            return self._min_resources.keep(plan, within, search.clearing, transaction)
        lacking = self._min_resources.shortage(plan, within)
        self.lacking = self.lacking if plan.victims else lacking or self.lacking
        return not lacking
