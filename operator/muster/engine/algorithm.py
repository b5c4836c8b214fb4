"""The scheduling algorithm: the steps of one attempt at one unit. They decide, and change nothing."""

import random
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from muster.engine.extenders import EXTENDER, ExtenderCalls
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.hold import Purpose
from muster.engine.holds.holds import Holds
from muster.engine.holds.lifting import Lifting
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.releases import PendingReleases
from muster.engine.holds.reservations import Reservations
from muster.engine.outcomes import FitError, Fits, KeepsWaiting, Preempts, Reserves, Unschedulable
from muster.engine.placement.clearing import NodeOptions, Option
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Member, Plan
from muster.engine.placement.planner import Planner
from muster.engine.placement.selection import HostSelector
from muster.engine.policy import EvictionRights, PriorityPolicy
from muster.engine.preemption.by_completion import CompletionClearing
from muster.engine.preemption.by_eviction import EvictionClearing, OptionCache
from muster.engine.preemption.placed_gangs import PlacedGangs
from muster.engine.queue.wake_conditions import WakeConditions
from muster.engine.unit import GangUnit, Unit
from muster.framework import events
from muster.framework.attempt import Attempt, compare
from muster.framework.diagnosis import Diagnosis
from muster.framework.plugin import Preempt
from muster.framework.runtime import Frameworks, call
from muster.state.arrays import Mask
from muster.state.cluster import Cluster
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_KEPT_ROWS_TRIED = 8


@dataclass(frozen=True)
class Algorithm:
    """What attempts read, and the two caches that they share."""

    cluster: Cluster
    frameworks: Frameworks
    gangs: Gangs
    policy: PriorityPolicy
    holds: Holds
    nominations: Nominations
    reservations: Reservations
    releases: PendingReleases
    extenders: ExtenderCalls
    selector: HostSelector
    rng: random.Random
    options: OptionCache = field(default_factory=OptionCache)

    def attempt(self, unit: Unit, lifting: Lifting, now: float) -> "UnitAttempt":
        return (GangAttempt if isinstance(unit, GangUnit) else UnitAttempt)(self, unit, lifting, now)


class UnitAttempt:
    """One attempt at a single pod. Its methods raise PluginError, ExtenderError or NeedsAnswers."""

    def __init__(self, algorithm: Algorithm, unit: Unit, lifting: Lifting, now: float) -> None:
        """It runs PreFilter."""
        self.unit = unit
        peers, node_of = unit.peers, algorithm.nominations.node_of
        self.members = [
            Member(each, Attempt(unit.framework, each.pod, peers), node_of(each)) for each in unit.members
        ]
        compare([member.attempt for member in self.members])
        self.planner = Planner(algorithm.cluster, unit, self.members, algorithm.selector, now)
        self._algorithm = algorithm
        self._cluster = algorithm.cluster
        self._nodes = algorithm.cluster.nodes
        self._lifting = lifting
        self._now = now
        self._permission: Preempt | None = None
        """PostFilter's leave to evict."""
        self._remarks: list[str] = []

    # The steps, in the order in which the cycle tries them

    def place(self) -> Fits | Unschedulable | None:
        """Filter and Score, on the room that is free."""
        unit, algorithm = self.unit, self._algorithm
        if (key := unit.spec.required_topology) and not self._nodes.label(key).codes.any():
            message = f"no node has the label {key}, which the gang's topology requires."
            return Unschedulable(
                FitError(
                    message, self._wake_conditions([self.members[0].attempt], set()), "TopologyKeyNotFound"
                ),
                True,
            )
        if algorithm.holds:
            self._lift_for(Purpose.START)
            self._distrust_holds()
        if unit.framework.profile.spec.extenders:
            algorithm.extenders.apply_verdicts(unit, self.members, algorithm.selector)
        plan = self.planner.on_free_room()
        return Fits(plan, self._lifting.lifted) if plan else None

    def preempt(self, is_allowed: bool) -> Fits | Preempts | KeepsWaiting | None:
        """PostFilter, and the choice of victims if it gives leave."""
        error, nomination = self.error, self._algorithm.holds.nomination(self.unit)
        if nomination and not nomination.disturbed and (nomination.deadline(self._cluster) or 0) > self._now:
            return KeepsWaiting(error)
        if is_allowed and self._nodes.count:
            self._permission, self._remarks = self._post_filter()
        if self._permission is None:
            return None
        if self._lift_for(Purpose.PREEMPT) and (plan := self.planner.on_free_room()):
            return Fits(plan, self._lifting.lifted)
        plan = self._plan_evictions(self._permission)
        return Preempts(error, plan, self._lifting.lifted) if plan else None

    def reserve(self, is_allowed: bool) -> Reserves | KeepsWaiting | Unschedulable:
        """The last step: keep room as batch pods end, or give up."""
        return Unschedulable(self._final_error(), could_reserve=False)

    # Why it does not fit

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the first member."""
        return self._diagnose(self.members[0])

    @cached_property
    def error(self) -> FitError:
        message, rejectors = self._misfit()
        if any(member.verdict for member in self.members):
            rejectors.add(EXTENDER)
        return FitError(
            message, self._wake_conditions([each.sample.attempt for each in self.planner.classes], rejectors)
        )

    def _wake_conditions(self, attempts: list[Attempt], rejectors: set[str]) -> WakeConditions:
        return WakeConditions(self.unit, attempts, rejectors, self._algorithm.holds.may_yield)

    def _misfit(self) -> tuple[str, set[str]]:
        return self.diagnosis.message(), self.diagnosis.plugins

    def _final_error(self) -> FitError:
        self.error.message = " ".join(
            filter(None, (self.error.message, ", ".join(self._remarks), self._kept_for()))
        )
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

    def _kept_for(self) -> str:
        """Names a gang whose kept room the first member could have had."""
        attempt, resolvable, holds = self.members[0].attempt, self.diagnosis.resolvable, self._algorithm.holds
        for hold in self._lifting.standing():
            if not (hold.is_tentative and isinstance(hold.unit, GangUnit)):
                continue
            # A plan takes the room that is free already before any other.
            rows = dict.fromkeys(placement.row for placement in hold.placements if resolvable[placement.row])
            for row in islice(rows, _KEPT_ROWS_TRIED):
                with self._cluster.transaction() as transaction:
                    for placement in list(self._nodes.infos[row].placements.values()):
                        if holds.by_pod.get(placement.pod.uid) is hold:
                            transaction.remove(placement)
                    if attempt.has_room(row):
                        return f"The room that is free is kept for {hold.unit}."
        return ""

    # Holds

    def _lift_for(self, purpose: Purpose) -> bool:
        changed = self._lifting.lift_for(purpose)
        contested = self._lifting.contested()
        for member in self.members:
            member.contested = contested
        return changed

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
                if call(
                    "Filter",
                    plugin,
                    hint,
                    pod,
                    events.ClusterEvent(events.ASSIGNED_POD_ADD, None, placement.pod),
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
        algorithm = self._algorithm
        overrun = (
            each
            for each in algorithm.reservations.backfillers(self.unit)
            if (each.ends_by or self._now) <= self._now
        )
        return algorithm.policy.eviction_rights(self.unit, overrun, algorithm.holds.by_pod)

    @cached_property
    def _placed_gangs(self) -> PlacedGangs:
        algorithm = self._algorithm
        return PlacedGangs(self._cluster, algorithm.gangs, algorithm.holds.by_pod, algorithm.frameworks)

    def _evictions(self, permission: Preempt) -> EvictionClearing:
        algorithm = self._algorithm
        return EvictionClearing(
            self._cluster,
            self.planner.effort,
            self._now,
            self._rights,
            permission,
            self._placed_gangs,
            algorithm.options,
            algorithm.rng,
        )

    def _plan_evictions(self, permission: Preempt) -> Plan | None:
        releases = self._algorithm.releases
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
            coming = None
            if self.unit.spec.required_topology:
                coming = self.planner.nominated() | self._cluster.index(Occupants).leaving()
            plan = self.planner.by_clearing(clearing, coming=coming)
        if plan is None:
            self._remarks += self._why_no_victims(clearing, with_victims, is_worth_trying)
        return plan

    def _have_victims_reviewed(self, permission: Preempt) -> None:
        def options(alike: EquivalenceClass) -> list[Option]:
            return NodeOptions(self._evictions(permission), alike, self._nodes.present).all(alike.sample)

        self._algorithm.extenders.review_victims(self.unit, self.planner.classes, options)

    def _why_no_victims(self, clearing: EvictionClearing, with_victims: Mask, was_tried: bool) -> list[str]:
        if self._algorithm.extenders.has_reviewed(self.unit, self.members[0]):
            return ["preemption: no candidate node for preemption"]
        reason = clearing.why_none(self.planner.classes[0], self.diagnosis.resolvable, with_victims)
        return [f"preemption: {reason}"]


class GangAttempt(UnitAttempt):
    """One attempt at a gang's quorum."""

    unit: GangUnit

    def reserve(self, is_allowed: bool) -> Reserves | KeepsWaiting | Unschedulable:
        """A gang that has room kept waits only for the pods on those nodes, which bounds its wait."""
        error, reservations = self._final_error(), self._algorithm.reservations
        if not is_allowed:
            return Unschedulable(error, could_reserve=False)
        if reservations.releases_awaited(self.unit):
            return KeepsWaiting(error)
        self._lift_for(Purpose.RESERVE)
        period = reservations.period(self.unit)
        for member in self.members:
            member.preferred_node = period.node_names.get(member.pod.uid, "") if period else ""
        for only in (
            (self._nodes.names().among(period.node_names.values(), slice(None)), None) if period else (None,)
        ):
            evictions = self._evictions(self._permission) if self._permission else None
            clearing = CompletionClearing(
                self._cluster, self.planner.effort, self._now, self._will_end, evictions, only
            )
            if clearing.candidates.any() and (plan := self.planner.by_clearing(clearing, near=only)):
                return Reserves(error, self.unit, plan, clearing.awaited(plan.victims), self._lifting.lifted)
        return Unschedulable(error, could_reserve=True)

    def _misfit(self) -> tuple[str, set[str]]:
        """Any filter may have been in the way at some point of the search."""
        attempts = [each.sample.attempt for each in self.planner.classes]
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
        gang = self._algorithm.gangs.by_member.get(placement.pod.uid)
        return placement.pod.is_batch and not (gang and gang.is_stalled)
