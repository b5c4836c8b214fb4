"""Says how far a gang's members are from fitting on the free room."""

import numpy as np

from muster.engine.gangs import segments
from muster.engine.placement.kept_room import free_or_held, name_kept_room
from muster.engine.placement.member import Member
from muster.engine.placement.planner import BUDGET, Planner
from muster.engine.placement.segment_search import PlannedSegment, SegmentSearch
from muster.engine.unit import GangUnit
from muster.framework.diagnosis import Diagnosis
from muster.objects.quantity import describe_shortage
from muster.state.arrays import Mask
from muster.state.occupants import Occupants


class Explanation:
    """One greedy try in the roomiest domain, and what it ran into."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._unit = planner.unit
        self._nodes = planner.cluster.nodes
        self._scope = next(planner.topology().roomiest_first(), np.zeros_like(self._nodes.present))
        search = planner.search(planner.classes, self._scope)
        self._is_counted = search.is_exact and not planner.classes[0].sample.attempt.uncached
        with planner.cluster.transaction() as transaction:
            if self._is_counted:
                self._fitting = search.at_most()
            else:
                search.run(transaction, budget=0)
                self._fitting = self._unit.need.total - search.missing
            self.member: Member = search.stuck()
            """One that found no room."""
            self.diagnosis: Diagnosis = self.member.attempt.diagnose()
            self.kept = name_kept_room(self.diagnosis, self.member.attempt, planner.cluster)
            """The nodes that would take it but for what is held for other units."""
        self._segment = None
        if isinstance(search, SegmentSearch):
            self._segment, self._fitting = search.stuck_segment(), search.headcount.count
        for reason, rows in self.member.verdict.rejected.items() if self.member.verdict else ():
            self.diagnosis.reject("extender", reason, rows)
        if key := self._unit.spec.required_topology:
            self.diagnosis.reject("topology", f"node(s) were outside that {key}", ~self._scope)

    def message(self) -> str:
        """How many members fit, what is short, and why the nodes turn the next one down."""
        planner, shortage = self._planner, self._shortage(self._scope)
        if planner.lacking:
            return f"the members fit, but minResources does not: {planner.lacking}."
        if self._segment and (too_large := self._too_large(self._segment)):
            return too_large
        text = self._count()
        if planner.gave_up:
            text = (
                f"the search for a placement ran out of its budget of {BUDGET} trials, "
                f"and there may be one that it did not find; {text} at the first try"
            )
        subject = f"For {self.member.pod.name}, " if len(planner.classes) > 1 else ""
        if (self._is_counted or self._segment) and self.diagnosis.feasible.any():
            subject = "For a single member, "
        remark = self._fragmentation(shortage)
        return f"{text}{f': {shortage}' if shortage else ''}. {remark}{subject}{self.diagnosis.message()}"

    def _count(self) -> str:
        unit, where = self._unit, ""
        if key := unit.spec.required_topology:
            values = self._nodes.label(key)
            domain = values.values[values.codes[self._scope.argmax()]] if self._scope.any() else None
            where = f" in {key}={domain}" + ("" if self._planner.placed else ", the roomiest domain")
        within = f" within one {key}" if self._segment and (key := self._segment.segment.topology) else ""
        if not isinstance(unit, GangUnit):
            return f"{segments.describe(unit.spec, self.member.pod)} does not fit{within}{where}"
        where += f", counting {unit.ended_count} that will not run again" if unit.ended_count else ""
        wanted = max(unit.spec.min_member, unit.need.total)
        if self._segment:
            whole = f"in whole segments{within and ', each' + within}"
            if self._fitting >= wanted:
                return f"too few members like {self.member.pod.name} fit{where}, {whole}"
            return f"{self._fitting} of {wanted} members fit{where}, {whole}"
        return f"{wanted - unit.need.total + self._fitting} of {wanted} members fit{where}"

    def _shortage(self, scope: Mask) -> str | None:
        """Room that is held is not lacking."""
        planner, attempt = self._planner, self.member.attempt
        if not planner.cluster.index(Occupants).any_held:
            return planner.shortage(scope)
        usable, lacking = planner.usable(scope), []
        for resource, _ in sorted(attempt.counted()):
            amounts = sorted(each.pod.requests.get(resource) for each in planner.members)
            free = int(free_or_held(planner.cluster, resource)[usable].clip(0).sum(dtype=float))
            if (needed := sum(amounts[: self._unit.need.total])) > free:
                lacking.append(describe_shortage(resource, needed, free))
        return ", ".join(lacking) or None

    def _fragmentation(self, shortage: str | None) -> str:
        """A sentence, if resources are all that turns members away and the nodes together have enough."""
        planner, key = self._planner, self._unit.spec.required_topology
        is_kept = self.kept is not None and self.kept.any()
        if (
            planner.gave_up
            or is_kept
            or any(each.sample.attempt.only_counted is None for each in planner.classes)
        ):
            return ""
        if not shortage:
            return "Enough is free in total, but no set of nodes has it in the sizes that the members need. "
        if key and not planner.placed and not self._shortage(self._nodes.present):
            return f"Enough is free in total, but not within any one {key}. "
        return ""

    def _too_large(self, planned: PlannedSegment) -> str | None:
        """A sentence, if the segment would fit in no domain even if the nodes were empty."""
        if not (key := planned.segment.topology) or planned.anchors:
            return None
        domains, most = self._nodes.label(key), np.zeros(1, np.int64)
        for alike in planned.classes:
            attempt, size = alike.sample.attempt, len(alike.members)
            offered = (self._nodes.resource(name).allocatable // amount for name, amount in attempt.counted())
            slots = np.minimum.reduce([attempt.usable() * size, *offered])
            most = most + np.minimum(domains.totals(slots), size)
        if (largest := int(most[1:].max(initial=0))) in range(1, len(planned.segment.pods)):
            return (
                f"a segment of {len(planned.segment.pods)} members is too large for any {key}: "
                f"the largest could take {largest} even if it were empty."
            )
        return None
