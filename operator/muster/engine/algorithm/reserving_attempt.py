"""The last step of an attempt: keep room as batch pods end."""

import numpy as np

from muster.engine.algorithm.moving_attempt import MovingAttempt
from muster.engine.holds.hold import Purpose
from muster.engine.outcomes import KeepsWaiting, Reserves, Unschedulable
from muster.engine.placement.member import Plan
from muster.engine.policy.priority import Claimant
from muster.engine.preemption.by_completion import CompletionClearing
from muster.engine.preemption.by_moving import describe
from muster.state.arrays import ALL, Mask
from muster.state.placement import Placement


class ReservingAttempt(MovingAttempt):
    """An attempt with all its steps."""

    def reserve(self, is_allowed: bool) -> Reserves | KeepsWaiting | Unschedulable:
        """A unit that has room kept waits only for the pods on those nodes, which bounds its wait."""
        error, reservations = self._final_error(self._permission is not None), self._inputs.reservations
        if self.moves:
            error.message += (
                f" It would start if these pods were moved: {describe(self.moves.moves, self._nodes)}."
            )
            error.message += (why := self._inputs.moves.why_suspended) and f" No pod is moved: {why}."
        if not is_allowed:
            return Unschedulable(self._with_claimants(error))
        if reservations.releases_awaited(self.unit):
            return KeepsWaiting(self._with_claimants(error, has_hold=True))
        period = reservations.period(self.unit)
        for member in self.members:
            member.preferred_node = period.node_names.get(member.pod.uid, "") if period else ""
        claimant = self._inputs.policy.claimant(
            self.unit, preempts=self._permission is not None, reserves=True, has_hold=True
        )
        if self._quota and self._quota.excess:
            awaited = self._quota.awaited(self._will_end) if self._hopeful(claimant) is not None else None
            if awaited is None:
                return Unschedulable(self._with_claimants(error))
            return Reserves(self._with_claimants(error, has_hold=True), Plan(self.members, []), awaited, {})
        kept = self._nodes.names().among(period.node_names.values(), ALL) if period else None
        # It stays where it is if it can, and displaces a later unit only if there is no other way.
        for only in (kept, None) if kept is not None else (None,):
            for displaces in (False, True) if self._inputs.holds else (True,):
                if outcome := self._reserve(claimant._replace(displaces=displaces), only):
                    return outcome
        return Unschedulable(self._with_claimants(error, reserves=True))

    def _hopeful(self, claimant: Claimant) -> Mask | None:
        """The nodes that might take a member once pods have ended. None if they are too few."""
        sizes = {tuple(each.sample.attempt.counted()): each.sample.attempt for each in self.planner.classes}
        self.planner.effort.charge(0, 4 * len(sizes))
        slots = {size: self._lifting.slots(claimant, attempt) for size, attempt in sizes.items()}
        if any(
            slots[tuple(attempt.counted())][attempt.usable()].sum() < pods
            for attempt, pods in self.error.misfit.demands
        ):
            return None
        hopeful: Mask = np.logical_or.reduce([counts > 0 for counts in slots.values()])
        return hopeful

    def _reserve(self, claimant: Claimant, only: Mask | None) -> Reserves | None:
        """Plan a reservation that waits for the pods on `only` some nodes, or on any."""
        if (hopeful := self._hopeful(claimant)) is None:
            return None
        self._lift(Purpose.RESERVE, only if claimant.displaces else np.zeros_like(hopeful))
        evictions = (
            self._evictions(self._permission, self._rights[0].for_reserving()) if self._permission else None
        )
        clearing = CompletionClearing(
            self._cluster,
            self._lifting,
            self.planner.effort,
            self._now,
            self._will_end,
            evictions,
            hopeful if only is None else hopeful & only,
            only is not None,
        )
        is_worth_trying = clearing.candidates.any() or self.unit.spec.min_resources
        plan = self.planner.by_clearing(clearing, near=only) if is_worth_trying else None
        if plan is None:
            return None
        self.error.misfit.outlasting.clear()
        error = self._with_claimants(self.error, has_hold=True)
        return Reserves(error, plan, clearing.awaited(plan.victims), self._lifting.gave_way(plan.room))

    def _will_end(self, placement: Placement) -> bool:
        if self._rights[0].exempts(placement):
            return False
        if placement.leaves_by is not None and self.unit.has_given_up_on(placement, self._now):
            return False
        gang = self._inputs.gangs.by_member.get(placement.pod.uid)
        if placement.leaves_by is None and (not placement.pod.is_batch or (gang and gang.is_broken)):
            return False
        moment = self._inputs.reservations.worth_waiting_from(self.unit, placement)
        if moment > self._now:
            self.error.misfit.outlasting[placement.pod.uid] = moment
        return moment <= self._now
