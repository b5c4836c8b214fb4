"""One attempt at several members of a gang: its quorum, or a spare segment."""

from collections.abc import Hashable
from functools import partial

from msgspec import structs

from muster.engine.algorithm.reserving_attempt import ReservingAttempt
from muster.engine.gangs.quorum import Census
from muster.engine.gangs.segments import divide
from muster.engine.holds.hold import Purpose
from muster.engine.outcomes import Restarts
from muster.engine.placement.explanation import Explanation
from muster.engine.placement.member import Plan
from muster.engine.placement.planner import Planner
from muster.engine.pods import PendingPod
from muster.engine.preemption.across_nodes import AcrossNodes
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.engine.unit import GangUnit, GroupUnit
from muster.framework.plugin import Preempt


class GangAttempt(ReservingAttempt):
    """One attempt at several members of a gang."""

    unit: GroupUnit

    def restart(self) -> Restarts | None:
        """Whether a broken gang would start if its placed members were evicted, and made anew."""
        unit, own = self.unit, self.planner.placed
        if not (isinstance(unit, GangUnit) and unit.gang.may_restart):
            return None
        self.error.misfit.heeds_every_node = True
        if self._is_over_limit or not all(self._inputs.policy.may_be_deleted(each.pod) for each in own):
            return None
        self._lifting.lift(Purpose.START)
        census = unit.gang.census()
        pods = [*(structs.replace(each.pod, node_name="") for each in own), *unit.pods]
        whole = GangUnit(
            unit.framework,
            [PendingPod(pod, 0) for pod in pods],
            unit.gang,
            unit.spec,
            Census(succeeded=census.succeeded, written_off=census.written_off),
            divide(unit.spec, census.ended, pods) if unit.spec.segments else [],
            unit.queue,
        )
        with self._cluster.transaction() as transaction:
            for placement in own:
                transaction.remove(placement)
            members, effort = self._members_of(whole), self.planner.effort
            promised = self._inputs.policy.promised(unit) if unit.spec.min_resources else None
            planner = Planner(
                self._cluster, whole, members, self._inputs.selector, effort, self._now, promised
            )
            plan = planner.on_free_room()
            if plan is None and self._permission:
                plan = planner.by_clearing(self._evictions(self._permission, self._rights[0].for_reserving()))
        if plan is None or (self._quota and not self._quota.admits_in_place_of(plan, own)):
            return None
        return Restarts(self.error, unit, own, plan.placements)

    def _clear(self, permission: Preempt, clearing: EvictionClearing) -> Plan | None:
        plan = super()._clear(permission, clearing)
        if plan is None and not self.unit.framework.profile.spec.extenders:
            return AcrossNodes(self.planner, partial(self._evictions, permission, clearing.rights)).plan()
        return plan

    def _likeness(self) -> Hashable:
        unit, classes = self.unit, self.planner.classes
        if (
            unit.follows_placed_members
            or unit.spec.min_resources
            or unit.segments
            or any(each.sample.attempt.uncached for each in classes)
            or any(pod.priority != unit.priority for pod in unit.pods)
        ):
            return unit
        members = frozenset((each.sample.attempt.key(), each.role, len(each.members)) for each in classes)
        return (unit.framework, members, unit.need, unit.spec.required_topology, unit.priority, unit.runtime)

    def _misfit(self) -> tuple[str, set[str]]:
        """Any filter may have been in the way at some point of the search."""
        attempts = [each.sample.attempt for each in self.planner.classes if self._nodes.count]
        rejectors = {plugin.name for attempt in attempts for plugin in attempt.filters}
        rejectors |= {attempt.refusal.plugin.name for attempt in attempts if attempt.refusal}
        found = Explanation(self.planner)
        kept = self._kept_for(found.member, found.diagnosis, found.kept)
        return kept + found.message(), rejectors

    def _post_filter(self) -> tuple[Preempt | None, list[str]]:
        """One member answers for the gang, but a plugin may be able to help any class of member."""
        speaker = min(self.members, key=lambda each: each.pod.may_preempt)
        permission, remarks = self._run_post_filter(speaker)
        for each in self.planner.classes:
            if speaker not in each.members:
                self._run_post_filter(each.sample)
        return permission, [] if permission else remarks[-1:]

    def _why_no_victims(self, clearing: EvictionClearing, was_tried: bool) -> list[str]:
        whole = "gang" if isinstance(self.unit, GangUnit) else "segment"
        return [f"No evictions would make room for the whole {whole}."] if was_tried else []
