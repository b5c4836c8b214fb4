"""The first step of an attempt: place the unit on the room that is free, or else say why not."""

from collections.abc import Hashable
from copy import copy
from functools import cached_property
from itertools import islice

import numpy as np

from muster.api.teamqueue import QUEUE_LIMIT_REACHED
from muster.engine.algorithm.demands import demands
from muster.engine.algorithm.inputs import Inputs
from muster.engine.algorithm.quota import Quota
from muster.engine.extenders import EXTENDER
from muster.engine.holds.hold import Hold, Purpose
from muster.engine.holds.lifting import Lifting
from muster.engine.outcomes import FitError, Fits, Unschedulable
from muster.engine.placement.kept_room import name_kept_room
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.planner import Planner
from muster.engine.policy.standing import Confinement
from muster.engine.queue.wake_conditions import Misfit
from muster.engine.unit import GangUnit, Unit
from muster.framework import events
from muster.framework.attempt import Attempt, compare
from muster.framework.diagnosis import Diagnosis
from muster.framework.runtime import hinted
from muster.state.arrays import Mask

_KEPT_ROWS_TRIED = 8


class UnitAttempt:
    """Each subclass adds a step. Its methods raise PluginError, ExtenderError or NeedsAnswers."""

    def __init__(self, inputs: Inputs, unit: Unit, lifting: Lifting, now: float) -> None:
        """It runs PreFilter."""
        self.unit = unit
        self._inputs = inputs
        self.members = members = self._members_of(unit)
        promised = inputs.policy.promised(unit) if self._heeds_min_resources() else None
        self.planner = Planner(inputs.cluster, unit, members, inputs.selector, Effort(members), now, promised)
        self._cluster = inputs.cluster
        self._nodes = inputs.cluster.nodes
        self._lifting = lifting
        self._now = now
        self._quota = Quota(inputs.policy, unit, unit.queue) if unit.queue else None
        self._remarks: list[str] = []
        self._kept_by: Hold | None = None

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

    def place(self) -> Fits | Unschedulable | None:
        """Filter and Score, on the room that is free."""
        unit, inputs = self.unit, self._inputs
        for key in unit.topology_keys if unit.gang else ():
            if not self._nodes.label(key).codes.any():
                message = f"no node has the label {key}, which the gang's topology requires."
                misfit = Misfit([self.members[0].attempt], set(), unit)
                return Unschedulable(FitError(message, misfit, "TopologyKeyNotFound"))
        if inputs.holds and not self._fits_as_nominated():
            self._lift_for_start()
            self._distrust_holds()
        if unit.framework.profile.spec.extenders:
            inputs.extenders.apply_verdicts(unit, self.members, inputs.selector)
        return self._fits(self._on_free_room())

    def over_budget(self) -> Unschedulable:
        """In place of the step that has raised OverBudget."""
        message = (
            f"planning stopped at its limit of {self.planner.effort.limit} steps, and there may be a "
            "placement that it did not find. Fewer kinds of member, or fewer affinity terms, take less."
        )
        attempts = list({member.pod.shape: member.attempt for member in self.members}.values())
        rejectors = {plugin.name for attempt in attempts for plugin in attempt.filters}
        return Unschedulable(FitError(message, Misfit(attempts, rejectors, self.unit)))

    def _on_free_room(self) -> Plan | None:
        if self._quota is None:
            return self.planner.on_free_room()
        self.planner.admitted = self._quota.members()
        for confinement in () if self._quota.excess else self._quota.confinements():
            self._confine(confinement)
            if plan := self.planner.on_free_room():
                return plan if self._quota.admits(plan) else None
        return None

    def _confine(self, confinement: Confinement | None = None) -> None:
        """By default, to where the members would be within their queue's limits."""
        if (quota := self._quota) and quota.has_kinds:
            self.planner.confine(quota.masks(quota.confinements()[0] if confinement is None else confinement))

    @property
    def _is_over_limit(self) -> bool:
        return self._quota is not None and self._quota.excess is not None

    def _fits(self, plan: Plan | None) -> Fits | None:
        return Fits(plan, self._lifting.gave_way(plan.placements)) if plan else None

    # Why it does not fit, and what would help

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the first member."""
        return self._diagnose(self.members[0])

    @cached_property
    def error(self) -> FitError:
        if self._quota and self._quota.excess:
            message, rejectors, reason = (
                self._quota.over_limit(self._quota.excess),
                set[str](),
                QUEUE_LIMIT_REACHED,
            )
        else:
            message, rejectors, reason = *self._misfit(), "Unschedulable"
        if any(member.verdict for member in self.members):
            rejectors.add(EXTENDER)
        attempts = [each.sample.attempt for each in self.planner.classes]
        key = self.unit if self.unit.framework.profile.spec.extenders else self._likeness()
        misfit = Misfit(attempts, rejectors, key, demands(self.planner.classes, self.unit.need))
        misfit.is_over_limit = self._is_over_limit
        return FitError(message, misfit, reason, kept_by=self._kept_by)

    def _likeness(self) -> Hashable:
        """Equal for units that would fare alike in this attempt's place."""
        unit = self.unit
        key = self.members[0].attempt.key()
        return (unit.framework, unit.gang, key, unit.priority, unit.runtime, unit.reserver is None)

    def _misfit(self) -> tuple[str, set[str]]:
        member, shown = self.members[0], copy(self.diagnosis)
        if not self._inputs.holds:
            return shown.message(), shown.plugins
        kept = name_kept_room(shown, member.attempt, self._cluster)
        return self._kept_for(member, shown, kept) + shown.message(), self.diagnosis.plugins

    def _final_error(self, found_no_victims: bool) -> FitError:
        remarks = "" if self._is_over_limit else ", ".join(self._remarks)
        standing = self._quota.remark(found_no_victims) if self._quota else ""
        self.error.message = " ".join(filter(None, (self.error.message, remarks, standing)))
        return self.error

    def _diagnose(self, member: Member) -> Diagnosis:
        diagnosis = member.attempt.diagnose()
        for reason, rows in member.verdict.rejected.items() if member.verdict else ():
            diagnosis.reject(EXTENDER, reason, rows)
        if member.within is not None:
            diagnosis.reject("TeamQueue", "node(s) were of a type at the queue's limit", ~member.within)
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
                self._kept_by = hold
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

    def _fits_as_nominated(self) -> bool:
        """A lone pod takes its nominated node if it can, and then the holds elsewhere do not matter."""
        member = self.members[0]
        info = self._nodes.find(member.nominated_node) if member.nominated_node else None
        if info is None or not self.planner.is_alone or member.attempt.uncached:
            return False
        if self._quota or self.unit.framework.profile.spec.extenders:
            return False
        self._lifting.lift(Purpose.START, [info.row])
        return bool(member.attempt.locally_feasible()[info.row])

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
