"""One attempt at a gang's quorum, which may also reserve."""

from collections.abc import Hashable

import numpy as np

from muster.engine.algorithm.attempt import UnitAttempt
from muster.engine.holds.hold import Purpose
from muster.engine.outcomes import KeepsWaiting, Reserves, Unschedulable
from muster.engine.policy import Claimant
from muster.engine.preemption.by_completion import CompletionClearing
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.engine.unit import GangUnit
from muster.framework.plugin import Preempt
from muster.state.arrays import ALL, Mask
from muster.state.placement import Placement


class GangAttempt(UnitAttempt):
    """One attempt at a gang's quorum."""

    unit: GangUnit

    def reserve(self, is_allowed: bool) -> Reserves | KeepsWaiting | Unschedulable:
        """A gang that has room kept waits only for the pods on those nodes, which bounds its wait."""
        error, reservations = self._final_error(), self._inputs.reservations
        if not is_allowed:
            return Unschedulable(self._waiting(error))
        if reservations.releases_awaited(self.unit):
            return KeepsWaiting(self._waiting(error, has_hold=True))
        period = reservations.period(self.unit)
        for member in self.members:
            member.preferred_node = period.node_names.get(member.pod.uid, "") if period else ""
        claimant = self._inputs.policy.claimant(
            self.unit, preempts=self._permission is not None, reserves=True, has_hold=True
        )
        kept = self._nodes.names().among(period.node_names.values(), ALL) if period else None
        # It stays where it is if it can, and displaces a later gang only if there is no other way.
        for only in (kept, None) if kept is not None else (None,):
            for displaces in (False, True) if self._inputs.holds else (True,):
                if outcome := self._reserve(claimant._replace(displaces=displaces), only):
                    return outcome
        return Unschedulable(self._waiting(error, reserves=True))

    def _reserve(self, claimant: Claimant, only: Mask | None) -> Reserves | None:
        """Plan a reservation that waits for the pods on `only` some nodes, or on any."""
        sizes = {tuple(each.sample.attempt.counted()): each.sample.attempt for each in self.planner.classes}
        self.planner.effort.charge(0, 4 * len(sizes))
        slots = {size: self._lifting.slots(claimant, attempt) for size, attempt in sizes.items()}
        if any(
            slots[tuple(attempt.counted())][attempt.usable()].sum() < pods
            for attempt, pods in self.error.misfit.demands
        ):
            return None
        hopeful = np.logical_or.reduce([counts > 0 for counts in slots.values()])
        self._lift(Purpose.RESERVE, only if claimant.displaces else np.zeros_like(hopeful))
        evictions = self._evictions(self._permission) if self._permission else None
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
        plan = self.planner.by_clearing(clearing, near=only) if clearing.candidates.any() else None
        if plan is None:
            return None
        error = self._waiting(self.error, has_hold=True)
        return Reserves(
            error, self.unit, plan, clearing.awaited(plan.victims), self._lifting.gave_way(plan.placements)
        )

    def _likeness(self) -> Hashable:
        unit, classes = self.unit, self.planner.classes
        if (
            unit.partly_bound
            or unit.spec.min_resources
            or any(each.sample.attempt.uncached for each in classes)
        ):
            return unit
        members = frozenset((each.sample.attempt.key(), each.role, len(each.members)) for each in classes)
        return (unit.framework, members, unit.need, unit.spec.required_topology, unit.priority, unit.runtime)

    def _misfit(self) -> tuple[str, set[str]]:
        """Any filter may have been in the way at some point of the search."""
        attempts = [each.sample.attempt for each in self.planner.classes if self._nodes.count]
        rejectors = {plugin.name for attempt in attempts for plugin in attempt.filters}
        rejectors |= {attempt.refusal.plugin.name for attempt in attempts if attempt.refusal}
        return self.planner.shortfall(), rejectors

    def _post_filter(self) -> tuple[Preempt | None, list[str]]:
        """One member answers for the gang, but a plugin may be able to help any class of member."""
        speaker = min(self.members, key=lambda each: each.pod.may_preempt)
        permission, remarks = self._run_post_filter(speaker)
        for each in self.planner.classes:
            if speaker not in each.members:
                self._run_post_filter(each.sample)
        return permission, [] if permission else remarks[-1:]

    def _why_no_victims(self, clearing: EvictionClearing, with_victims: Mask, was_tried: bool) -> list[str]:
        return ["No evictions would make room for the whole gang."] if was_tried else []

    def _will_end(self, placement: Placement) -> bool:
        if self._rights.exempts(placement):
            return False
        if placement.leaves_by is not None:
            return not self.unit.has_given_up_on(placement, self._now)
        gang = self._inputs.gangs.by_member.get(placement.pod.uid)
        return placement.pod.is_batch and not (gang and gang.is_stalled)
