"""One attempt at one unit. It decides, and leaves the carrying out to others."""

from collections import ChainMap, Counter
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from muster.engine import extenders
from muster.engine.context import Context
from muster.engine.holds import Nomination, Purpose, Reservation
from muster.engine.planning.clearing import NO_VICTIMS, Pool
from muster.engine.planning.draining import Draining
from muster.engine.planning.member import Chooser, Member, Plan
from muster.engine.planning.planner import Planner
from muster.engine.planning.preemption import Licence, Memory, Preemption
from muster.engine.unit import Unit
from muster.framework import events
from muster.framework.attempt import Attempt
from muster.framework.diagnosis import Diagnosis, availability
from muster.framework.plugin import Preempt
from muster.framework.runtime import call
from muster.state.arrays import Mask
from muster.state.occupants import Occupants
from muster.state.placement import Placement

NOT_HELPFUL = "Preemption is not helpful for scheduling"
EXTENDER = "extender"

_KEPT_ROWS_TRIED = 8


@dataclass
class Failure:
    """The unit cannot start now."""

    message: str
    attempts: list[Attempt]
    """One for each kind of member."""
    rejectors: set[str]
    reason: str = "Unschedulable"
    preemption: Plan | None = None
    keeps_hold: bool = False
    """Its hold stands as it is: the pods that it waits for are on their way out."""
    reservation: Plan | None = None
    awaited: list[Placement] = field(default_factory=list)
    """Those of the reservation's victims that will have to end by themselves."""


class Cycle:
    """Raises PluginError, ExtenderError or NeedsAnswers. It changes nothing but which holds are lifted."""

    def __init__(self, context: Context, unit: Unit, chooser: Chooser, memory: Memory) -> None:
        self.unit = unit
        self._context = context
        self._cluster = context.cluster
        self._nodes = context.cluster.nodes
        self._chooser = chooser
        self._memory = memory
        self._now = context.now()
        self._present(Purpose.START)
        peers = list({pod.shape: pod for pod in unit.pods}.values()) if unit.is_quorum else []
        peers = [pod for pod in peers if pod.shape.affinity_terms]
        self.members = [Member(each, Attempt(unit.framework, each.pod, peers)) for each in unit.members]
        self.planner = Planner(self._cluster, unit, self.members, chooser, self._now)

    def decide(self, may_preempt: bool = True, may_reserve: bool = False) -> Plan | Failure:
        unit = self.unit
        if (key := unit.spec.required_topology) and not self._nodes.label(key).codes.any():
            message = f"no node has the label {key}, which the gang's topology requires."
            return Failure(message, [self.members[0].attempt], set(), reason="TopologyKeyNotFound")
        if self._context.holds:
            self._distrust_holds()
        if unit.framework.profile.spec.extenders:
            extenders.advise(unit, self.members, self._chooser, self._nodes)
        if plan := self.planner.on_free_room():
            return plan
        failure = self._failure()
        if self._awaits_victims():
            failure.keeps_hold = True
            return failure
        licence, remarks = self._post_filter() if may_preempt else (None, [])
        if licence and self._present(Purpose.PREEMPT) and (plan := self.planner.on_free_room()):
            return plan
        if licence:
            failure.preemption = self._preempt(licence, remarks)
        if failure.preemption is None:
            failure.message = " ".join(filter(None, (failure.message, ", ".join(remarks), self._kept_for())))
            if may_reserve:
                self._reserve(licence, failure)
        return failure

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the first member."""
        return self._diagnose(self.members[0])

    def _diagnose(self, member: Member) -> Diagnosis:
        diagnosis = member.attempt.diagnose()
        for reason, rows in member.advice.rejected.items() if member.advice else ():
            diagnosis.reject(EXTENDER, reason, rows)
        if key := self.unit.spec.required_topology:
            outside = ~self.planner.topology().everywhere
            diagnosis.reject("Coscheduling", f"node(s) were outside the gang's {key}", outside)
        if member.unsure:
            diagnosis.reject(
                member.attempt.distant[0].name, "node(s) relied on a nominated pod", diagnosis.feasible
            )
        return diagnosis

    def _present(self, purpose: Purpose) -> bool:
        """Returns whether any hold was lifted or put back."""
        self._chooser.avoided = None
        holds, unit = self._context.holds, self.unit
        if not holds:
            return False
        changed = holds.present_to(unit, purpose, self._now)
        # Taking room that gives way sets its holder back, so it is a last resort. Borrowing does not.
        taken = [
            row
            for hold in holds
            if hold.lifted
            and hold.unit is not unit
            and not (isinstance(hold, Reservation) and not hold.is_open_to(unit, self._now))
            for row in hold.rows
        ]
        if taken:
            self._chooser.avoided = np.zeros(self._nodes.size, np.bool_)
            self._chooser.avoided[taken] = True
        return changed

    def _distrust_holds(self) -> None:
        """A pod must fit both with and without the pods that room is merely held for."""
        for kind in self.planner.kinds if any(member.attempt.distant for member in self.members) else ():
            pod, hints = kind.sample.pod, self.unit.framework.hints
            helped = [
                (each, hints[each.name].get(events.ASSIGNED_POD_ADD)) for each in kind.sample.attempt.distant
            ]
            unsure = [
                placement
                for plugin, hint in helped
                if hint
                for hold in self._context.holds
                if isinstance(hold, Nomination | Reservation) and not hold.lifted
                for placement in hold.placements
                if call(
                    "Filter",
                    plugin,
                    hint,
                    pod,
                    events.ClusterEvent(events.ASSIGNED_POD_ADD, None, placement.pod),
                )
            ]
            for member in kind.members:
                member.unsure = unsure

    def _failure(self) -> Failure:
        attempts = [kind.sample.attempt for kind in self.planner.kinds]
        rejectors = {EXTENDER} if any(member.advice for member in self.members) else set()
        if not self.unit.is_quorum:
            return Failure(self.diagnosis.message(), attempts, rejectors | self.diagnosis.plugins)
        # Any filter may have been in the way at some point of the search.
        rejectors |= {plugin.name for attempt in attempts for plugin in attempt.filters}
        rejectors |= {attempt.refusal.plugin.name for attempt in attempts if attempt.refusal}
        return Failure(self.planner.shortfall(), attempts, rejectors)

    def _awaits_victims(self) -> bool:
        hold = self.unit.hold
        if not isinstance(hold, Nomination) or hold.disturbed:
            return False
        deadline = hold.deadline(self._cluster)
        return deadline is not None and deadline > self._now

    # Preemption

    def _post_filter(self) -> tuple[Licence | None, list[str]]:
        """Returns leave to preempt, if a plugin gives it, and what the plugins have to say."""
        speaker = min(self.members, key=lambda each: each.pod.may_preempt)
        if not self._nodes.count or (speaker.attempt.refusal and not self.unit.is_quorum):
            return None, []
        preempt, remarks = self._run_post_filter(speaker)
        if self.unit.is_quorum:
            # One member answers for the gang, but a plugin may be able to help any kind of member.
            for kind in self.planner.kinds:
                if speaker not in kind.members:
                    self._run_post_filter(kind.sample)
            remarks = [] if preempt else remarks[-1:]
        return self._licence(preempt) if preempt else None, remarks

    def _run_post_filter(self, member: Member) -> tuple[Preempt | None, list[str]]:
        framework = self.unit.framework
        diagnosis = self.diagnosis if member is self.members[0] else self._diagnose(member)
        remarks: list[str] = []
        with framework.timer(framework.name, "PostFilter"):
            for plugin in framework.post_filter:
                result = call(
                    "PostFilter", plugin, plugin.post_filter, member.attempt.state, member.pod, diagnosis
                )
                if isinstance(result, Preempt):
                    return result, remarks
                if result is not None and result.reason:
                    remarks.append(result.reason)
        return None, remarks

    def _licence(self, preempt: Preempt) -> Licence:
        context, unit = self._context, self.unit
        uids: list[str] = []
        if unit.is_quorum and unit.gang:
            placements = self._cluster.placements
            lent = [placements.get(uid) for uid in unit.gang.tenure.lent] if unit.gang.tenure else []
            uids += (each.pod.uid for each in lent if each and (each.ends_by or self._now) <= self._now)
            for rival in context.gangs.half_started:
                if rival is not unit.gang and rival.seniority() > unit.gang.seniority():
                    uids += rival.members
        found = (self._cluster.placements.get(uid) for uid in uids)
        equals = [each for each in found if each and each.pod.priority == unit.priority]
        return Licence(unit, preempt.candidates, equals, self._exempt, context.standings())

    @cached_property
    def _exempt(self) -> Container[str]:
        """The pods that are not there to be cleared away: those only held for, and the unit's own gang."""
        held, gang = self._context.holds.by_pod, self.unit.gang
        return ChainMap[str, Any](held, gang.members) if gang else held

    def _preemption(self, licence: Licence) -> Preemption:
        return Preemption(
            self._cluster, self.planner.effort, self._now, licence, self._memory, self._context.rng
        )

    def _preempt(self, licence: Licence, remarks: list[str]) -> Plan | None:
        leftovers = self._context.leftovers
        coming = leftovers.coming(self.unit, self._now)
        if not coming:
            return self._make_room(licence, remarks)
        with leftovers.presumed_released(coming):
            plan = self.planner.on_free_room() or self._make_room(licence, remarks)
        if plan:
            plan.leftovers = leftovers.needed_by(plan.placements, coming)
        return plan if plan and (plan.victims or plan.leftovers) else None

    def _make_room(self, licence: Licence, remarks: list[str]) -> Plan | None:
        preemption = self._preemption(licence)
        if plan := self.planner.as_nominated(preemption):
            return plan
        with_victims = preemption.with_victims()
        if (with_victims if self.unit.gang else with_victims & self.diagnosis.resolvable).any():
            if self.unit.framework.profile.spec.extenders:
                self._have_victims_reviewed(licence)
            coming = None
            if self.unit.spec.required_topology:
                coming = self.planner.nominated() | self._cluster.index(Occupants).leaving()
            plan = self.planner.by_clearing(preemption, coming=coming)
            if plan is None and self.unit.is_quorum:
                remarks.append("No evictions would make room for the whole gang.")
        if plan is None and not self.unit.is_quorum:
            remarks.append(f"preemption: {self._why_no_victims(preemption, with_victims)}")
        return plan

    def _have_victims_reviewed(self, licence: Licence) -> None:
        questions = []
        for kind in self.planner.kinds:
            if reviewers := extenders.reviewers(self.unit, kind.sample, self._nodes):
                options = Pool(self._preemption(licence), kind, self._nodes.present).options(kind.sample)
                if options:
                    questions.append(extenders.review(kind.sample, reviewers, options, self._nodes))
                elif kind.sample.advice:
                    kind.sample.advice.victims = {}
        if questions:
            raise extenders.NeedsAnswers(questions)

    def _why_no_victims(self, preemption: Preemption, with_victims: Mask) -> str:
        member, resolvable = self.members[0], self.diagnosis.resolvable
        if (member.pod.uid, True) in self.unit.answers:
            return "no candidate node for preemption"
        counts: Counter[str] = Counter()
        if rows := (resolvable & with_victims).nonzero()[0].tolist():
            counts = Pool(preemption, self.planner.kinds[0], resolvable).reasons(member, rows)
        tried = int(np.count_nonzero(resolvable))
        counts.update({NO_VICTIMS: tried - len(rows), NOT_HELPFUL: self._nodes.count - tried})
        return availability(self._nodes.count, counts)

    # Reservation

    def _reserve(self, licence: Licence | None, failure: Failure) -> None:
        """A gang that has room kept waits only for the pods on those nodes, which bounds its wait."""
        if isinstance(hold := self.unit.hold, Reservation) and hold.releases(
            self._context.leftovers, self._now
        ):
            failure.keeps_hold = True
            return
        self._present(Purpose.RESERVE)
        tenure = self.unit.gang.tenure if self.unit.gang else None
        kept = self._nodes.names().among(tenure.node_names.values(), slice(None)) if tenure else None
        for member in self.members:
            member.preferred_node = tenure.node_names.get(member.pod.uid, "") if tenure else ""
        for only in (kept, None) if tenure else (None,):
            preemption = self._preemption(licence) if licence else None
            draining = Draining(
                self._cluster, self.planner.effort, self._now, self._will_end, preemption, only
            )
            if draining.candidates.any() and (plan := self.planner.by_clearing(draining, near=only)):
                failure.reservation, failure.awaited = plan, draining.awaited(plan.victims)
                return

    def _will_end(self, placement: Placement) -> bool:
        if placement.pod.uid in self._exempt:
            return False
        if placement.leaves_by is not None:
            return not self.unit.has_given_up_on(placement, self._now)
        gang = self._context.gangs.by_member.get(placement.pod.uid)
        return placement.pod.is_batch and not (gang and gang.is_stalled)

    def _kept_for(self) -> str:
        """Names a gang whose kept room the first member could have had."""
        attempt, resolvable = self.members[0].attempt, self.diagnosis.resolvable
        for hold in self._context.holds:
            if hold.lifted or not (hold.unit.is_quorum and isinstance(hold, Nomination | Reservation)):
                continue
            # A plan takes the room that is free already before any other.
            rows = dict.fromkeys(placement.row for placement in hold.placements if resolvable[placement.row])
            for row in islice(rows, _KEPT_ROWS_TRIED):
                with self._cluster.transaction() as transaction:
                    for placement in list(self._nodes.infos[row].placements.values()):
                        if self._context.holds.by_pod.get(placement.pod.uid) is hold:
                            transaction.remove(placement)
                    if attempt.has_room(row):
                        return f"The room that is free is kept for {hold.unit}."
        return ""
