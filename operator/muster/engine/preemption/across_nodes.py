"""Victims that a search node by node cannot find, such as those in a member's way from several nodes."""

from collections.abc import Callable, Hashable, Iterator
from itertools import combinations, islice

from muster.engine.placement.member import Plan
from muster.engine.placement.planner import Planner
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.framework import events
from muster.framework.runtime import hinted
from muster.objects.pod import Pod
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_FEW = 8
"""Of so many possible victims, every set is tried."""


class AcrossNodes:
    """Takes a set of victims away first, and plans without them. It is the last resort of a gang."""

    def __init__(self, planner: Planner, clearing: Callable[[], EvictionClearing]) -> None:
        """Each trial needs a new clearing, since what one remembers of a node may depend on others."""
        self._planner = planner
        self._cluster = planner.cluster
        self._new_clearing = clearing
        self._clearing = clearing()

    def plan(self) -> Plan | None:
        few = list(islice(self._candidates(), _FEW + 1))
        if len(few) <= _FEW:
            is_tangled = self._planner.is_distant or not self._clearing.closure(few)
            return self._of_every_set(few) if few and is_tangled else None
        victims = self._in_the_way() if self._planner.is_distant else []
        plan = self._without(victims, clears=True) if victims else None
        return plan and self._spare(plan, victims, [])

    def _candidates(self) -> Iterator[Placement]:
        rows = self._clearing.rights.nodes() | self._cluster.index(Occupants).leaving()
        for row in rows.nonzero()[0].tolist():
            yield from filter(self._clearing.may_go, self._cluster.nodes.infos[row].placements.values())

    def _of_every_set(self, candidates: list[Placement]) -> Plan | None:
        subsets = (
            list(each) for size in range(len(candidates)) for each in combinations(candidates, size + 1)
        )
        legal = {frozenset(victims): victims for each in subsets if (victims := self._clearing.closure(each))}
        for victims in sorted(legal.values(), key=lambda each: (self._clearing.cost(each), len(each))):
            if self._planner.effort.is_running_out:
                break
            if plan := self._without(victims, clears=False):
                return plan
        return None

    def _in_the_way(self) -> list[Placement]:
        """As many as may go of the pods whose going, by the distant filters' hints, may help a member."""
        hints = [
            (plugin, hint, alike.sample.pod)
            for alike in self._planner.classes
            for plugin in alike.sample.attempt.distant
            if (hint := self._planner.unit.framework.hints[plugin.name].get(events.ASSIGNED_POD_DELETE))
        ]
        verdicts: dict[Hashable, bool] = {}

        def matters(pod: Pod) -> bool:
            key = (id(pod.labels), pod.shape)
            if key not in verdicts:
                self._planner.effort.charge(0, 1 if len(verdicts) % 16 == 0 else 0)
                event = events.ClusterEvent(events.ASSIGNED_POD_DELETE, pod, None)
                verdicts[key] = any(hinted(*each, event) for each in hints)
            return verdicts[key]

        found = [each for each in self._candidates() if matters(each.pod)]
        return found if self._clearing.closure(found) else self._clearing.freely_evictable(found)

    def _spare(self, plan: Plan, doubtful: list[Placement], needed: list[Placement]) -> Plan:
        """Halve the victims that `plan` may not need, until each that is left has proved necessary."""
        parts = [doubtful]
        while parts:
            part = parts.pop()
            others = [*needed, *(each for rest in parts for each in rest)]
            if others and (lighter := self._without(others, clears=True)):
                plan = lighter
            elif len(part) == 1:
                needed += part
            else:
                parts += (part[: len(part) // 2], part[len(part) // 2 :])
        return plan

    def _without(self, chosen: list[Placement], clears: bool) -> Plan | None:
        """With `clears`, each member may also have pods cleared from its own node."""
        planner, clearing = self._planner, self._new_clearing()
        planner.effort.charge(0, 1 + len(chosen) // 4)
        with self._cluster.transaction() as transaction:
            victims = clearing.remove(chosen, transaction)
            for row in {each.row for each in victims}:
                clearing.lift(row, transaction)
            plan = planner.on_free_room(clearing.rights.priority) or (
                planner.by_clearing(clearing) if clears else None
            )
            clearing.give_back(victims)
        if plan:
            plan.victims = victims + plan.victims
        return plan
