"""Clearing by moves: the fewest pods that must go elsewhere, and proof that each has somewhere to go."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from muster.engine.placement.clearing import Clearing, Cost, Option, VictimCandidates, YieldingHolds
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.planner import Planner
from muster.engine.unit import Unit
from muster.framework.attempt import Attempt
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.state.arrays import Mask
from muster.state.budgets import Budget, Budgets
from muster.state.cluster import Cluster, Transaction
from muster.state.nodes import NodeInfo, NodeTable
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_PLANS_TRIED = 16


class Move(NamedTuple):
    source: Placement
    destination: Placement
    """Of a stand-in for the pod that its controller will make."""


class MovePlan(NamedTuple):
    plan: Plan
    """Its victims are the pods to move, and those that are leaving anyway."""
    moves: list[Move]


def describe(moves: list[Move], nodes: NodeTable) -> str:
    return ", ".join(
        f"{source.pod.key} from {nodes.infos[source.row].name} to {nodes.infos[destination.row].name}"
        for source, destination in moves
    )


class MoveClearing(Clearing):
    """A pod that is leaving anyway costs nothing. No budget may be overdrawn, by all the moves together."""

    def __init__(
        self,
        cluster: Cluster,
        holds: YieldingHolds,
        effort: Effort,
        now: float,
        unit: Unit,
        movable: set[Placement],
    ) -> None:
        super().__init__(cluster, holds, effort, now)
        self._unit = unit
        self._movable = movable
        self._budgets = cluster.index(Budgets)
        self._drawn: Counter[Budget] = Counter()

    def serves(self, member: Member) -> bool:
        return member.pod.priority >= self._unit.priority

    def rows(self, member: Member, allowed: Mask) -> tuple[list[int], int]:
        """Every node with a pod that may move, so that the moves are the fewest. Nominated ones win ties."""
        rows = self.cluster.index(Occupants).leaving()
        rows[[each.row for each in self._movable]] = True
        nominated = self.cluster.nodes.names().among(
            (each.pod.nominated_node for each in self._unit.members), slice(None)
        )
        found: list[int] = sorted((rows & allowed).nonzero()[0].tolist(), key=lambda row: not nominated[row])
        return found, len(found) + 1

    def candidates_on(self, member: Member, info: NodeInfo) -> VictimCandidates:
        """The small are put back first, so that few large ones move rather than many small."""
        placed = info.placements.values()
        leaving = [
            each
            for each in placed
            if each.leaves_by is not None and not self._unit.has_given_up_on(each, self.now)
        ]
        drawn, movable = self._drawn.copy(), []
        for each in sorted(
            self._movable.intersection(placed), key=lambda each: (-_size(each.pod, member.pod), each.pod.uid)
        ):
            budgets = self._budgets.covering(each.pod)
            # The Eviction API refuses every pod that has more than one budget.
            if len(budgets) < 2 and all(drawn[budget] < budget.allowed for budget in budgets):
                drawn.update(budgets)
                movable.append(each)
        return VictimCandidates(
            [[each] for each in (*movable[::-1], *leaving)], valid_until=-np.inf if drawn else np.inf
        )

    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        return (0, sum(each.leaves_by is None for each in victims))

    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        return [[each] for each in sorted(victims, key=lambda each: each.leaves_by is not None)]

    def take(self, option: Option, transaction: Transaction) -> list[Placement]:
        self._drawn.update(self._budgets_of(option.victims))
        return super().take(option, transaction)

    def give_back(self, victims: list[Placement]) -> None:
        self._drawn.subtract(self._budgets_of(victims))

    def _budgets_of(self, victims: list[Placement]) -> list[Budget]:
        return [
            each
            for victim in victims
            if victim.leaves_by is None
            for each in self._budgets.covering(victim.pod)
        ]


def _size(pod: Pod, beside: Pod) -> float:
    """The greatest part that it takes of anything that the other requests."""
    return max(
        [pod.requests.get(name) / amount for name, amount in beside.requests.amounts if name != "pods"],
        default=0,
    )


class MovePlanner:
    """Plans a unit with pods moved out of its way, each into room that is free now: no swaps, no chains."""

    def __init__(
        self,
        planner: Planner,
        holds: YieldingHolds,
        frameworks: Frameworks,
        now: float,
        within: Callable[[Placement], Mask],
    ) -> None:
        """`within` gives the nodes to which a pod may move at all."""
        self._planner = planner
        self._cluster = planner.cluster
        self._holds = holds
        self._frameworks = frameworks
        self._now = now
        self._within = within

    def plan(self, movable: Collection[Placement], most: int) -> MovePlan | None:
        planner, candidates = self._planner, set(movable)
        for _ in range(_PLANS_TRIED):
            clearing = MoveClearing(
                self._cluster, self._holds, planner.effort, self._now, planner.unit, candidates
            )
            plan = planner.by_clearing(clearing) if candidates else None
            sources = [each for each in plan.victims if each.leaves_by is None] if plan else []
            if plan is None or len(sources) > most:
                return None
            moves = self._prove(plan, sources)
            if isinstance(moves, list):
                return MovePlan(plan, moves)
            # Its like would find no more room than it has.
            candidates -= {
                each
                for each in candidates
                if each.pod.shape is moves.pod.shape and (each is moves or self._is_stuck(each))
            }
        return None

    def _prove(self, plan: Plan, sources: list[Placement]) -> list[Move] | Placement:
        """Or else a pod that has nowhere to go. Room that the plan's victims leave is not free now."""
        moves, being_left = [], np.zeros_like(self._cluster.nodes.present)
        being_left[[each.row for each in plan.victims]] = True
        with self._cluster.transaction() as transaction:
            for victim in plan.victims:
                transaction.remove(victim)
            for placement in plan.placements:
                transaction.place(placement)
            for source in sorted(sources, key=lambda each: -_size(each.pod, plan.members[0].pod)):
                attempt = self._attempt(source)
                if not len(rows := attempt.feasible(self._within(source) & ~being_left)):
                    return source
                row = int(rows[attempt.ranking(rows).argmax()])
                transaction.place(destination := Placement(attempt.pod, row, self._now, attempt.choices(row)))
                moves.append(Move(source, destination))
        return moves

    def _is_stuck(self, source: Placement) -> bool:
        within = self._within(source).copy()
        within[source.row] = False
        return not len(self._attempt(source).feasible(within))

    def _attempt(self, source: Placement) -> Attempt:
        self._planner.effort.charge(1, 4)
        pod = source.pod
        return Attempt(
            self._frameworks[pod.scheduler_name], replace(pod, uid=f"{pod.uid}/next", node_name="")
        )
