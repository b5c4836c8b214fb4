"""The second step of an attempt: PostFilter, and the choice of victims."""

import math
from functools import cached_property

from muster.engine.algorithm.attempt import UnitAttempt
from muster.engine.holds.hold import Purpose
from muster.engine.outcomes import FitError, Fits, KeepsWaiting, Preempts, Restarts
from muster.engine.placement.clearing import NodeOptions, Option
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Member, Plan
from muster.engine.policy.priority import EvictionRights
from muster.engine.policy.reclaim import ReclaimRights
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.engine.preemption.by_reclaim import ReclaimClearing
from muster.engine.preemption.placed_gangs import PlacedGangs
from muster.framework.plugin import Preempt
from muster.state.arrays import Mask
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_SOONER_PLANS = 3


class PreemptingAttempt(UnitAttempt):
    """An attempt that may evict, by priority or to take back a queue's room."""

    _permission: Preempt | None = None
    """PostFilter's leave to evict."""

    def preempt(self, is_allowed: bool) -> Fits | Preempts | KeepsWaiting | None:
        """PostFilter, and the choice of victims if it gives leave."""
        error, nomination = self.error, self._inputs.holds.nomination(self.unit)
        if nomination and not nomination.disturbed and (nomination.deadline(self._cluster) or 0) > self._now:
            return KeepsWaiting(self._with_claimants(error, has_hold=True, is_nominated=True))
        if is_allowed and self._nodes.count:
            self._permission, self._remarks = self._post_filter()
        if self._permission is None:
            return None
        if self._inputs.holds and self._lift(Purpose.PREEMPT) and (fits := self._fits(self._on_free_room())):
            return fits
        if plan := self._plan_evictions(self._permission):
            error = self._with_claimants(error, has_hold=True, is_nominated=True)
            error.message += f" {self._quota.remark(found_no_victims=False)}" if self._quota else ""
            return Preempts(error, plan, self._lifting.gave_way(plan.placements))
        self._confine()
        return None

    def restart(self) -> Restarts | None:
        """Only a gang can."""
        return None

    def _with_claimants(
        self, error: FitError, has_hold: bool = False, is_nominated: bool = False, reserves: bool = False
    ) -> FitError:
        """Adds what would give way to the unit, so that the queue can tell when to wake it."""
        policy, preempts = self._inputs.policy, self._permission is not None and not is_nominated
        # Without nodes, the first to come must wake the unit, or its message would stay that there are none.
        if self._nodes.count and not (preempts and self._rights[0].equals):
            error.misfit.to_start = policy.claimant(self.unit, preempts=preempts, has_hold=has_hold)
        if reserves:
            error.misfit.to_reserve = policy.claimant(self.unit, preempts=preempts, reserves=True)
        if is_nominated:
            error.misfit.may_take_more, error.retry_at = False, math.inf
        elif preempts and self._quota:
            has_lower = self._cluster.index(Occupants).any_below(self.unit.priority)
            error.misfit.may_take_more |= self._quota.is_entitled or has_lower
            error.retry_at = min(error.retry_at, *(each.retry_at for each in self._rights))
        return error

    def _post_filter(self) -> tuple[Preempt | None, list[str]]:
        """Leave to preempt, if a plugin gives it, and what the plugins have to say."""
        return (None, []) if self.members[0].attempt.refusal else self._run_post_filter(self.members[0])

    def _run_post_filter(self, member: Member) -> tuple[Preempt | None, list[str]]:
        diagnosis = self.diagnosis if member is self.members[0] else self._diagnose(member)
        return self.unit.framework.run_post_filter(member.attempt.state, member.pod, diagnosis)

    @cached_property
    def _rights(self) -> list[EvictionRights]:
        """In the order in which they are tried."""
        inputs = self._inputs
        overrun = (each for each, end in inputs.reservations.loans(self.unit).items() if end <= self._now)
        return inputs.policy.eviction_rights(self.unit, overrun, inputs.holds.by_pod)

    @cached_property
    def _placed_gangs(self) -> PlacedGangs:
        inputs = self._inputs
        return PlacedGangs(self._cluster, inputs.gangs, inputs.holds.by_pod, inputs.frameworks)

    def _evictions(
        self, permission: Preempt, rights: EvictionRights, horizon: float = math.inf
    ) -> EvictionClearing:
        return (ReclaimClearing if isinstance(rights, ReclaimRights) else EvictionClearing)(
            self._cluster,
            self._lifting,
            self.planner.effort,
            self._now,
            rights,
            permission,
            self._placed_gangs,
            self._inputs.options,
            self._inputs.rng,
            horizon,
        )

    def _plan_evictions(self, permission: Preempt) -> Plan | None:
        releases = self._inputs.releases
        coming = releases.coming(self.unit, self._now)
        if not coming:
            return self._choose_victims(permission)
        with releases.presumed(coming):
            plan = self._on_free_room() or self._choose_victims(permission)
        if plan:
            plan.releases = releases.needed_by(plan.placements, coming)
        return plan if plan and (plan.victims or plan.releases) else None

    def _choose_victims(self, permission: Preempt) -> Plan | None:
        mildest = self._evictions(permission, self._rights[0])
        self._confine({})
        if (plan := self.planner.as_nominated(mildest)) and (plan := mildest.complete(plan)):
            return plan
        was_tried = False
        for rights in self._rights:
            clearing = mildest if rights is mildest.rights else self._evictions(permission, rights)
            if isinstance(rights, ReclaimRights):
                self._confine(rights.option.kinds)
            if (for_limits := clearing.for_limits([])) is None:
                continue
            plan = self._within_limits(clearing, for_limits) if self._is_over_limit else None
            if plan is None and self._may_help(rights.nodes()):
                was_tried = True
                if self.unit.framework.profile.spec.extenders:
                    self._have_victims_reviewed(permission)
                plan = self._clear(permission, clearing)
            if plan and (plan := clearing.complete(plan)):
                return plan
        if not self._is_over_limit:
            self._confine()
            self._remarks += self._why_no_victims(mildest, was_tried)
        return None

    def _may_help(self, with_victims: Mask) -> bool:
        return bool((with_victims if self.unit.gang else with_victims & self.diagnosis.resolvable).any())

    def _within_limits(self, clearing: EvictionClearing, victims: list[Placement]) -> Plan | None:
        """A plan that evicts only for the unit's limits. One with no victims is only for a nominee."""
        if not (victims or any(member.nominated_node for member in self.members)):
            return None
        with self._cluster.transaction() as transaction:
            for victim in victims:
                transaction.remove(victim)
                clearing.lift(victim.row, transaction)
            plan = self.planner.on_free_room(clearing.rights.priority)
        if plan:
            plan.victims = victims
        return plan

    def _clear(self, permission: Preempt, clearing: EvictionClearing) -> Plan | None:
        coming = None
        if self.unit.topology_keys:
            coming = self.planner.nominated() | self._cluster.index(Occupants).leaving()
        plan = self.planner.by_clearing(clearing, coming=coming)
        return plan and self._sooner(plan, permission, clearing)

    def _sooner(self, plan: Plan, permission: Preempt, clearing: EvictionClearing) -> Plan:
        """Room that is being left costs no eviction, but is not worth a wait beyond the unit's timeout."""
        for _ in range(_SOONER_PLANS):
            horizon = max(victim.leaves_by or 0 for victim in plan.victims) - self.unit.timeout
            if horizon <= self._now:
                break
            other = self.planner.by_clearing(self._evictions(permission, clearing.rights, horizon))
            if other is None or clearing.cost(other.victims)[0] > clearing.cost(plan.victims)[0]:
                break
            plan = other
        return plan

    def _have_victims_reviewed(self, permission: Preempt) -> None:
        """Extenders are asked once, so they are shown all that the unit might take."""

        def options(alike: EquivalenceClass) -> list[Option]:
            clearing = self._evictions(permission, max(self._rights, key=lambda each: each.nodes().sum()))
            found = NodeOptions(clearing, alike, self._nodes.present).all(alike.sample)
            return (
                found if len(self.members) == 1 else [clearing.widest(alike.sample, each) for each in found]
            )

        self._inputs.extenders.review_victims(self.unit, self.planner.classes, options)

    def _why_no_victims(self, clearing: EvictionClearing, was_tried: bool) -> list[str]:
        if self._inputs.extenders.has_reviewed(self.unit, self.members[0]):
            return ["preemption: no candidate node for preemption"]
        reason = clearing.why_none(
            self.planner.classes[0], self.diagnosis.resolvable, clearing.rights.nodes()
        )
        return [f"preemption: {reason}"]
