"""The step after preemption: move pods that have opted in, if only fragmentation is in the way."""

import math

from muster.engine.algorithm.preempting_attempt import PreemptingAttempt
from muster.engine.holds.hold import Purpose
from muster.engine.outcomes import MovesPods
from muster.engine.preemption.by_moving import MovePlan, MovePlanner
from muster.framework.moves import MovePlugin
from muster.state.arrays import Mask
from muster.state.movable import OptedIn
from muster.state.occupants import Occupants
from muster.state.placement import Placement, PlacementState


class MovingAttempt(PreemptingAttempt):
    """An attempt that may have pods moved, under a profile with Defragmentation."""

    moves: MovePlan | None = None
    """What would start the unit, whether or not it is carried out."""

    def defragment(self, is_allowed: bool) -> MovesPods | None:
        unit, plugin, error = self.unit, self.unit.framework.move_plugin, self.error
        if plugin is None or not is_allowed or self._is_over_limit or unit.framework.profile.spec.extenders:
            return None
        rules = plugin.rules
        if not self._is_due(unit.complete_since + rules.after_seconds):
            return None
        error.misfit.may_take_more = True
        opted_in = self._cluster.index(OptedIn).placements
        if not opted_in or self._lacks_in_total():
            return None
        self.planner.effort.charge(0, len(opted_in) // 8)
        movable = [each for each in opted_in if self._is_due(self._movable_from(plugin, each))]
        self._lifting.lift(Purpose.START, [])
        planner = MovePlanner(
            self.planner, _NoHolds(), self._inputs.frameworks, self._now, self._destinations
        )
        found = planner.plan(movable, rules.max_moves_per_plan)
        if found is None or not found.moves or (self._quota and not self._quota.admits(found.plan)):
            return None
        self.moves = found
        if rules.only_reports or not self._is_due(
            self._inputs.moves.free_from(len(found.moves), rules.max_moves_per_hour)
        ):
            return None
        return MovesPods(self._with_claimants(error, has_hold=True, is_nominated=True), found)

    def _is_due(self, moment: float) -> bool:
        """If not, the unit is tried again then."""
        if moment > self._now:
            self.error.retry_at = min(self.error.retry_at, moment)
        return moment <= self._now

    def _lacks_in_total(self) -> bool:
        """Moves free nothing. Pods may move to nodes that the unit cannot use, so all count."""
        rows, pods = self._nodes.present.nonzero()[0], self.unit.pods
        return not self._cluster.index(Occupants).leaving().any() and any(
            sum(sorted(pod.requests.get(resource) for pod in pods)[: self.unit.need.total])
            > self._nodes.total_free(resource, rows)
            for resource, _ in self.members[0].attempt.counted()
        )

    def _movable_from(self, plugin: MovePlugin, placement: Placement) -> float:
        pod, inputs = placement.pod, self._inputs
        theirs = inputs.frameworks.get(pod.scheduler_name)
        is_eligible = (
            placement.state is PlacementState.BOUND
            and placement.leaves_by is None
            and theirs is not None
            and not theirs.profile.spec.extenders
            and pod.uid not in inputs.gangs.by_member
            and inputs.policy.may_move(self.unit, pod)
        )
        if not is_eligible:
            return math.inf
        return max(plugin.movable_from(pod, placement.started_at), inputs.moves.movable_from(pod, self.unit))

    def _destinations(self, source: Placement) -> Mask:
        """On another type of node, the pod would count for something else in its queue."""
        if (books := self._inputs.policy.teams.books) is None:
            return self._nodes.present
        return books.measures.nodes_of([books.measures.kind_of(self._nodes.infos[source.row].node)])


class _NoHolds:
    """No held room gives way to moves: it may not be free to the pods that are moved."""

    def unlifted_on(self, row: int) -> list[Placement]:
        return []

    def depends_on_order(self, row: int) -> bool:
        return False
