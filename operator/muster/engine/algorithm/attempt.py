"""One attempt at one pod: place it, or else preempt for it."""

import math
from collections.abc import Hashable
from copy import copy
from functools import cached_property
from itertools import islice

import numpy as np

from muster.engine.algorithm.demands import demands
from muster.engine.algorithm.inputs import Inputs
from muster.engine.extenders import EXTENDER
from muster.engine.holds.hold import Hold, Purpose
from muster.engine.holds.lifting import Lifting
from muster.engine.outcomes import FitError, Fits, KeepsWaiting, Preempts, Restarts, Unschedulable
from muster.engine.placement.clearing import NodeOptions, Option
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.kept_room import name_kept_room
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.planner import Planner
from muster.engine.policy import EvictionRights
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.engine.preemption.placed_gangs import PlacedGangs
from muster.engine.queue.wake_conditions import Misfit
from muster.engine.unit import GangUnit, Unit
from muster.framework import events
from muster.framework.attempt import Attempt, compare
from muster.framework.diagnosis import Diagnosis
from muster.framework.plugin import Preempt
from muster.framework.runtime import hinted
from muster.state.arrays import Mask
from muster.state.occupants import Occupants

_KEPT_ROWS_TRIED = 8
_SOONER_PLANS = 3


class UnitAttempt:
    """The first steps of an attempt. Its methods raise PluginError, ExtenderError or NeedsAnswers."""

    def __init__(self, inputs: Inputs, unit: Unit, lifting: Lifting, now: float) -> None:
        """It runs PreFilter."""
        self.unit = unit
        self._inputs = inputs
        self.members = members = self._members_of(unit)
        promised = inputs.gangs.promised(unit.gang) if self._heeds_min_resources() else None
        self.planner = Planner(inputs.cluster, unit, members, inputs.selector, Effort(members), now, promised)
        self._cluster = inputs.cluster
        self._nodes = inputs.cluster.nodes
        self._lifting = lifting
        self._now = now
        self._permission: Preempt | None = None
        """PostFilter's leave to evict."""
        self._remarks: list[str] = []

    def _members_of(self, unit: Unit) -> list[Member]:
        peers, node_of = unit.peers, self._inputs.nominations.node_of
        members = [
            Member(each, Attempt(unit.framework, each.pod, peers), node_of(each)) for each in unit.members
        ]
        if attempts := [member.attempt for member in members if member.attempt.uncached]:
            compare(attempts)
        return members

    def _heeds_min_resources(self) -> bool:
        """It gates only the start, and not that of a nominated gang: a nomination holds no surplus, so pods
        would have been evicted for nothing if another took it."""
        unit = self.unit
        return (
            bool(unit.spec.min_resources)
            and isinstance(unit, GangUnit)
            and not (unit.gang.started or any(member.nominated_node for member in self.members))
        )

    # The steps, in the order in which the cycle tries them

    def place(self) -> Fits | Unschedulable | None:
        """Filter and Score, on the room that is free."""
        unit, inputs = self.unit, self._inputs
        for key in unit.topology_keys if unit.gang else ():
            if not self._nodes.label(key).codes.any():
                message = f"no node has the label {key}, which the gang's topology requires."
                misfit = Misfit([self.members[0].attempt], set(), unit)
                return Unschedulable(FitError(message, misfit, "TopologyKeyNotFound"))
        if inputs.holds:
            self._lift_for_start()
            self._distrust_holds()
        if unit.framework.profile.spec.extenders:
            inputs.extenders.apply_verdicts(unit, self.members, inputs.selector)
        return self._fits(self.planner.on_free_room())

    def preempt(self, is_allowed: bool) -> Fits | Preempts | KeepsWaiting | None:
        """PostFilter, and the choice of victims if it gives leave."""
        error, nomination = self.error, self._inputs.holds.nomination(self.unit)
        if nomination and not nomination.disturbed and (nomination.deadline(self._cluster) or 0) > self._now:
            return KeepsWaiting(self._with_claimants(error, has_hold=True, is_nominated=True))
        if is_allowed and self._nodes.count:
            self._permission, self._remarks = self._post_filter()
        if self._permission is None:
            return None
        if (
            self._inputs.holds
            and self._lift(Purpose.PREEMPT)
            and (fits := self._fits(self.planner.on_free_room()))
        ):
            return fits
        if plan := self._plan_evictions(self._permission):
            return Preempts(
                self._with_claimants(error, has_hold=True, is_nominated=True),
                plan,
                self._lifting.gave_way(plan.placements),
            )
        return None

    def restart(self) -> Restarts | None:
        """Only a gang can."""
        return None

    def over_budget(self) -> Unschedulable:
        """In place of the step that has raised OverBudget."""
        message = (
            f"planning stopped at its limit of {self.planner.effort.limit} steps, and there may be a "
            "placement that it did not find. Fewer kinds of member, or fewer affinity terms, take less."
        )
        attempts = list({member.pod.shape: member.attempt for member in self.members}.values())
        rejectors = {plugin.name for attempt in attempts for plugin in attempt.filters}
        return Unschedulable(FitError(message, Misfit(attempts, rejectors, self.unit)))

    def _fits(self, plan: Plan | None) -> Fits | None:
        return Fits(plan, self._lifting.gave_way(plan.placements)) if plan else None

    # Why it does not fit, and what would help

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the first member."""
        return self._diagnose(self.members[0])

    @cached_property
    def error(self) -> FitError:
        message, rejectors = self._misfit()
        if any(member.verdict for member in self.members):
            rejectors.add(EXTENDER)
        attempts = [each.sample.attempt for each in self.planner.classes]
        key = self.unit if self.unit.framework.profile.spec.extenders else self._likeness()
        return FitError(
            message, Misfit(attempts, rejectors, key, demands(self.planner.classes, self.unit.need))
        )

    def _likeness(self) -> Hashable:
        """Equal for units that would fare alike in this attempt's place."""
        unit = self.unit
        key = self.members[0].attempt.key()
        return (unit.framework, unit.gang, key, unit.priority, unit.runtime, unit.reserver is None)

    def _with_claimants(
        self, error: FitError, has_hold: bool = False, is_nominated: bool = False, reserves: bool = False
    ) -> FitError:
        """Says what would give way to the unit, so that the queue can count the room that it lacks."""
        policy, preempts = self._inputs.policy, self._permission is not None and not is_nominated
        # Without nodes, the first to come must wake the unit, or its message would stay that there are none.
        if self._nodes.count and not (preempts and self._rights.equals):
            error.misfit.to_start = policy.claimant(self.unit, preempts=preempts, has_hold=has_hold)
        if reserves:
            error.misfit.to_reserve = policy.claimant(self.unit, preempts=preempts, reserves=True)
        return error

    def _misfit(self) -> tuple[str, set[str]]:
        member, shown = self.members[0], copy(self.diagnosis)
        if not self._inputs.holds:
            return shown.message(), shown.plugins
        kept = name_kept_room(shown, member.attempt, self._cluster)
        return self._kept_for(member, shown, kept) + shown.message(), self.diagnosis.plugins

    def _final_error(self) -> FitError:
        self.error.message = " ".join(filter(None, (self.error.message, ", ".join(self._remarks))))
        return self.error

    def _diagnose(self, member: Member) -> Diagnosis:
        diagnosis = member.attempt.diagnose()
        for reason, rows in member.verdict.rejected.items() if member.verdict else ():
            diagnosis.reject(EXTENDER, reason, rows)
        if (key := self.unit.spec.required_topology) and (plugin := self.unit.framework.gang_plugin):
            diagnosis.reject(
                plugin.name, f"node(s) were outside the gang's {key}", ~self.planner.topology().everywhere
            )
        if member.unsure:
            diagnosis.reject(
                member.attempt.distant[0].name, "node(s) relied on a nominated pod", diagnosis.feasible
            )
        return diagnosis

    def _kept_for(self, member: Member, diagnosis: Diagnosis, kept: Mask | None) -> str:
        """A sentence that names a unit whose room the member could have had. `kept` goes by resources."""
        attempt, lifting = member.attempt, self._lifting
        if kept is None:
            return ""
        if attempt.only_counted is None:
            rows = self._inputs.holds.rows()
            rows = rows[diagnosis.resolvable[rows]]
            anyone = self._inputs.policy.claimant(self.unit, has_hold=True)._replace(rank=b"")
            rows = rows[lifting.slots(anyone, attempt, rows) > 0]
        else:
            rows = kept.nonzero()[0]
        holds = (
            (row, hold) for row in rows.tolist() for hold in lifting.standing([row]) if hold.is_tentative
        )
        for row, hold in islice(holds, _KEPT_ROWS_TRIED):
            if attempt.only_counted is not None or self._fits_without(hold, attempt, row):
                return f"The room that is free is kept for {hold.unit}. "
        return ""

    def _fits_without(self, hold: Hold, attempt: Attempt, row: int) -> bool:
        with self._cluster.transaction() as transaction:
            for placement in (*hold.placements_on(row), *self._lifting.unlifted_on(row)):
                transaction.lift(placement)
            return attempt.has_room(row)

    # Holds

    @cached_property
    def _held_rows(self) -> list[int]:
        attempts = list({member.pod.shape: member.attempt for member in self.members}.values())
        infos = (self._nodes.find(member.nominated_node) for member in self.members if member.nominated_node)
        return self._lifting.rows_that_matter(attempts, [info.row for info in infos if info])

    def _lift_for_start(self) -> None:
        """A pod takes contested room only if it has no other, so until then that need not be lifted."""
        member, contested = self.members[0], self._mask(self._lifting.contested(self._held_rows))
        is_simple = self.planner.is_alone and not (member.attempt.distant or member.nominated_node)
        if (
            contested is not None
            and is_simple
            and not self.unit.framework.profile.spec.extenders
            and not member.pending.refused_on
        ):
            self._lifting.lift(Purpose.START, [row for row in self._held_rows if not contested[row]])
            if len(member.attempt.feasible(~contested)):
                member.contested = contested
                return
        self._lift(Purpose.START)

    def _lift(self, purpose: Purpose, within: Mask | None = None) -> bool:
        changed = self._lifting.lift(purpose, self._held_rows, within)
        contested = self._mask(self._lifting.contested(self._held_rows))
        for member in self.members:
            member.contested = contested
        return changed

    def _mask(self, rows: list[int]) -> Mask | None:
        if not rows:
            return None
        mask = np.zeros(self._nodes.size, np.bool_)
        mask[rows] = True
        return mask

    def _distrust_holds(self) -> None:
        """A pod must fit both with and without the pods that room is merely held for."""
        if not any(member.attempt.distant for member in self.members):
            return
        held = [each for hold in self._lifting.standing() if hold.is_tentative for each in hold.placements]
        for alike in self.planner.classes:
            pod, hints = alike.sample.pod, self.unit.framework.hints
            unsure = [
                placement
                for plugin in alike.sample.attempt.distant
                if (hint := hints[plugin.name].get(events.ASSIGNED_POD_ADD))
                for placement in held
                if hinted(
                    plugin, hint, pod, events.ClusterEvent(events.ASSIGNED_POD_ADD, None, placement.pod)
                )
            ]
            for member in alike.members:
                member.unsure = unsure

    # Preemption

    def _post_filter(self) -> tuple[Preempt | None, list[str]]:
        """Leave to preempt, if a plugin gives it, and what the plugins have to say."""
        return (None, []) if self.members[0].attempt.refusal else self._run_post_filter(self.members[0])

    def _run_post_filter(self, member: Member) -> tuple[Preempt | None, list[str]]:
        diagnosis = self.diagnosis if member is self.members[0] else self._diagnose(member)
        return self.unit.framework.run_post_filter(member.attempt.state, member.pod, diagnosis)

    @cached_property
    def _rights(self) -> EvictionRights:
        inputs = self._inputs
        overrun = (each for each, end in inputs.reservations.loans(self.unit).items() if end <= self._now)
        return inputs.policy.eviction_rights(self.unit, overrun, inputs.holds.by_pod)

    @cached_property
    def _placed_gangs(self) -> PlacedGangs:
        inputs = self._inputs
        return PlacedGangs(self._cluster, inputs.gangs, inputs.holds.by_pod, inputs.frameworks)

    def _evictions(
        self, permission: Preempt, horizon: float = math.inf, rights: EvictionRights | None = None
    ) -> EvictionClearing:
        inputs = self._inputs
        return EvictionClearing(
            self._cluster,
            self._lifting,
            self.planner.effort,
            self._now,
            rights or self._rights,
            permission,
            self._placed_gangs,
            inputs.options,
            inputs.rng,
            horizon,
        )

    def _plan_evictions(self, permission: Preempt) -> Plan | None:
        releases = self._inputs.releases
        coming = releases.coming(self.unit, self._now)
        if not coming:
            return self._choose_victims(permission)
        with releases.presumed(coming):
            plan = self.planner.on_free_room() or self._choose_victims(permission)
        if plan:
            plan.releases = releases.needed_by(plan.placements, coming)
        return plan if plan and (plan.victims or plan.releases) else None

    def _choose_victims(self, permission: Preempt) -> Plan | None:
        clearing = self._evictions(permission)
        if plan := self.planner.as_nominated(clearing):
            return plan
        with_victims = self._rights.nodes()
        is_worth_trying = bool(
            (with_victims if self.unit.gang else with_victims & self.diagnosis.resolvable).any()
        )
        if is_worth_trying:
            if self.unit.framework.profile.spec.extenders:
                self._have_victims_reviewed(permission)
            plan = self._clear(permission, clearing)
        if plan is None:
            self._remarks += self._why_no_victims(clearing, with_victims, is_worth_trying)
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
            other = (
                self.planner.by_clearing(self._evictions(permission, horizon, clearing.rights))
                if horizon > self._now
                else None
            )
            if other is None or clearing.cost(other.victims)[0] > clearing.cost(plan.victims)[0]:
                break
            plan = other
        return plan

    def _have_victims_reviewed(self, permission: Preempt) -> None:
        def options(alike: EquivalenceClass) -> list[Option]:
            return NodeOptions(self._evictions(permission), alike, self._nodes.present).all(alike.sample)

        self._inputs.extenders.review_victims(self.unit, self.planner.classes, options)

    def _why_no_victims(self, clearing: EvictionClearing, with_victims: Mask, was_tried: bool) -> list[str]:
        if self._inputs.extenders.has_reviewed(self.unit, self.members[0]):
            return ["preemption: no candidate node for preemption"]
        reason = clearing.why_none(self.planner.classes[0], self.diagnosis.resolvable, with_victims)
        return [f"preemption: {reason}"]
