"""Plans a unit whole, in one transaction, or says how far it is from fitting."""

from functools import cached_property

import numpy as np

from muster.engine.placement.clearing import Clearing, Cost
from muster.engine.placement.equivalence import EquivalenceClass, equivalence_classes
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.reprieve import confirm, reprieve
from muster.engine.placement.search import Search
from muster.engine.placement.selection import HostSelector
from muster.engine.placement.topology import Topology
from muster.engine.unit import GangUnit, Unit
from muster.framework.runtime import call
from muster.objects.quantity import describe_shortage
from muster.state.arrays import Mask
from muster.state.cluster import Cluster
from muster.state.occupants import Occupants
from muster.state.placement import Placement

BUDGET = 4000
"""The trial placements that one plan may spend on backtracking, and on comparing domains."""


class Planner:
    """Finds nodes for one unit, on free room or by clearing some. It leaves the cluster as it found it."""

    def __init__(
        self, cluster: Cluster, unit: Unit, members: list[Member], selector: HostSelector, now: float
    ) -> None:
        self.effort = Effort(members)
        self.gave_up = False
        """Whether a search ran out of budget, so that there may be a placement after all."""
        self.members = members
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._unit = unit
        self._selector = selector
        self._now = now
        self._short_of: str | None = None
        self._is_gang = isinstance(unit, GangUnit)
        self.is_alone = not (self._is_gang or unit.spec.required_topology or unit.spec.preferred_topology)
        self._placed = [] if self.is_alone else self._fellows()

    @cached_property
    def classes(self) -> list[EquivalenceClass]:
        """The most constrained first: the class with the least room, and of those the most numerous."""
        roles = self._unit.spec.roles if self._is_gang else ()
        classes = equivalence_classes(self.members, roles, self._cluster)
        if len(classes) > 1:
            classes.sort(key=lambda alike: (int(alike.room(self._nodes.present).sum()), -len(alike.members)))
        return classes

    def _fellows(self) -> list[Placement]:
        gang, placements = self._unit.gang, self._cluster.placements
        found = (placements.get(uid) for uid in (gang.members if gang else ()))
        return [placement for placement in found if placement and placement.leaves_by is None]

    def nominated(self) -> Mask:
        mask = np.zeros_like(self._nodes.present)
        infos = (self._nodes.find(name) for member in self.members if (name := member.nominated_node))
        mask[[info.row for info in infos if info]] = True
        return mask

    def topology(self) -> Topology:
        anchors = [placement.row for placement in self._placed]
        return Topology(self._nodes, self._unit.spec, self.classes, self._unit.need.total, anchors)

    def on_free_room(self) -> Plan | None:
        if self.is_alone:
            return self._place_one(self.members[0])
        limit = self.effort.spent + 2 * BUDGET
        for scope in self.topology().scopes():
            search = self._search(scope)
            if search.at_most() < self._unit.need.total or self._shortage(scope):
                continue
            budget = BUDGET // 2 if self.effort.spent < limit else 1
            plan = self._run(search, budget)
            if plan is None and search.gave_up:
                # Scores that spread the first members can leave no node whole for the last.
                search = self._search(scope, pack=True)
                plan = self._run(search, budget)
                self.gave_up |= search.gave_up
            if plan:
                return plan
        return None

    def as_nominated(self, clearing: Clearing) -> Plan | None:
        """The last plan, if the quorum still fits once the pods that are leaving in time have left."""
        if not any(member.nominated_node for member in self.members):
            return None
        unit, nominated = self._unit, self.nominated()
        rows = nominated
        if self._is_gang and any(alike.sample.attempt.distant for alike in self.classes):
            rows = self._nodes.present  # A pod on any node may be in a member's way.
        leaving = [
            each
            for row in (rows & self._cluster.index(Occupants).leaving()).nonzero()[0]
            for each in self._nodes.infos[row].placements.values()
            if each.leaves_by is not None and not unit.has_given_up_on(each, self._now)
        ]
        nominees = (
            EquivalenceClass([each for each in alike.members if each.nominated_node], alike.role)
            for alike in self.classes
        )
        classes = [alike for alike in nominees if alike.members]
        for scope in self.topology().roomiest_first() if leaving else ():
            if not (scope & nominated).any():
                continue
            search = Search(classes, unit.need, scope, self._selector, self.effort, self._now, is_early=True)
            with self._cluster.transaction() as transaction:
                for placement in leaving:
                    transaction.remove(placement)
                plan = search.run(transaction, BUDGET // 2)
                if plan is None:
                    continue
                plan.victims = leaving
                lighter = reprieve(plan, search, clearing, transaction)
            kept = confirm(lighter, search, self._cluster) or plan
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
        limit = self.effort.spent + BUDGET
        for scope in self.topology().roomiest_first(coming):
            if best and self.effort.spent > limit:
                evicts = any(victim.leaves_by is None for victim in best[1].victims)
                if not (evicts and coming is not None and (scope & coming).any()):
                    break
            if near is not None and not (scope & near).any():
                continue
            search = self._search(scope, clearing)
            plan = self._run(search, BUDGET if self.effort.spent < limit else 1)
            self.gave_up |= search.gave_up
            clearing.give_back([victim for step in search.steps for victim in step.victims])
            if plan and plan.victims:
                cost = clearing.cost(plan.victims)
                best = (cost, plan) if best is None or cost < best[0] else best
        return best[1] if best else None

    def shortfall(self) -> str:
        """How many members fit, what is short, and why the nodes turn the next one down."""
        if self._short_of:
            return f"{self._short_of}."
        unit = self._unit
        scope = next(self.topology().roomiest_first(), np.zeros_like(self._nodes.present))
        search = self._search(scope)
        shortage = self._shortage(scope)
        with self._cluster.transaction() as transaction:
            is_counted = search.is_exact and not self.classes[0].sample.attempt.uncached
            if is_counted:
                fit = search.at_most()
            else:
                search.run(transaction, budget=0)
                fit = unit.need.total - search.missing
            member = search.stuck()
            diagnosis = member.attempt.diagnose()
        for reason, rows in member.verdict.rejected.items() if member.verdict else ():
            diagnosis.reject("extender", reason, rows)
        where = ""
        if key := unit.spec.required_topology:
            values = self._nodes.label(key)
            domain = values.values[values.codes[scope.argmax()]] if scope.any() else None
            where = f" in {key}={domain}" + ("" if self._placed else ", the roomiest domain")
            diagnosis.reject("topology", f"node(s) were outside that {key}", ~scope)
        wanted = max(unit.spec.min_member, unit.need.total)
        text = f"{wanted - unit.need.total + fit} of {wanted} members fit{where}"
        if self.gave_up:
            text = (
                f"the search for a placement ran out of its budget of {BUDGET} trials, "
                f"and there may be one that it did not find; {text} at the first try"
            )
        subject = f"For {member.pod.name}, " if len(self.classes) > 1 else ""
        if is_counted and diagnosis.feasible.any():
            subject = "For a single member, "
        return f"{text}{f': {shortage}' if shortage else ''}. {subject}{diagnosis.message()}"

    def _place_one(self, member: Member) -> Plan | None:
        self.effort.charge(1, 4)
        rows = self._selector.feasible(member, member.verdict.accepted if member.verdict else None)
        if not len(rows):
            return None
        row = self._selector.choose(member, rows)
        return Plan([member], [Placement(member.pod, row, self._now, member.attempt.choices(row))])

    def _search(self, scope: Mask, clearing: Clearing | None = None, pack: bool = False) -> Search:
        # If some members can be left out, the last resort is to start with those that fit most easily.
        classes = self.classes[::-1] if pack and len(self.members) > self._unit.need.total else self.classes
        return Search(classes, self._unit.need, scope, self._selector, self.effort, self._now, clearing, pack)

    def _run(self, search: Search, budget: int) -> Plan | None:
        with self._cluster.transaction() as transaction:
            plan = search.run(transaction, budget)
            if plan is None or self._lacks_min_resources(plan, search.scope):
                return None
            if search.clearing is None:
                return plan
            may_spare = len(plan.members) > 1 and not self._unit.spec.min_resources
            lighter = reprieve(plan, search, search.clearing, transaction) if may_spare else plan
        return confirm(lighter, search, self._cluster) or confirm(plan, search, self._cluster)

    def _usable(self, scope: Mask) -> Mask:
        usable: Mask = np.logical_or.reduce([alike.sample.attempt.usable() for alike in self.classes]) & scope
        return usable

    def _shortage(self, scope: Mask) -> str | None:
        rows = self._usable(scope).nonzero()[0]
        pods, count = [member.pod for member in self.members], self._unit.need.total
        found = (
            call("Filter", each, each.shortage, pods, count, rows) for each in self.members[0].attempt.filters
        )
        return ", ".join(filter(None, found)) or None

    def _lacks_min_resources(self, plan: Plan, scope: Mask) -> bool:
        """The plan is in place, so what its members take counts as theirs.

        It gates only the start, and not that of a nominated gang: the surplus is not held, so pods
        would have been evicted for nothing if another took it.
        """
        unit = self._unit
        if not (unit.spec.min_resources and self._is_gang) or (unit.gang and unit.gang.started):
            return False
        if any(member.nominated_node for member in self.members):
            return False
        rows = self._usable(scope if unit.spec.required_topology else self._nodes.present).nonzero()[0]
        lacking = []
        for resource, wanted in unit.spec.min_resources.items():
            taken = sum(each.pod.requests.get(resource) for each in (*self._placed, *plan.placements))
            if (available := taken + self._nodes.total_free(resource, rows)) < wanted:
                lacking.append(describe_shortage(resource, wanted, available))
        if lacking and not plan.victims:
            self._short_of = f"the members fit, but minResources does not: {', '.join(lacking)}"
        return bool(lacking)
