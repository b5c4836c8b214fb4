"""Tells people what their pods and gangs wait for, writing only what has changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from muster.api.names import DEFAULT_SCHEDULER_NAME
from muster.engine.barrier import Barrier
from muster.engine.context import Context
from muster.engine.decisions import Condition, Event, ReportGroup, ReportPod
from muster.engine.gang import Gang
from muster.engine.group_status import Situation
from muster.engine.holds import Nomination, Reservation
from muster.engine.obstacles import GROUP_NOT_FOUND, WAITING_FOR_MEMBERS
from muster.engine.unit import PendingPod, Unit, gang_rules
from muster.objects.group import PodGroup
from muster.objects.wire import Json

_MAX_MESSAGE = 4096
# A gang's pods arrive over a moment, and to tell each of them of every arrival would be quadratic.
_ARRIVAL_SECONDS = 0.5
# When only a gang's numbers change, its members are told at most this many times a second, in all.
_MEMBER_WRITES_PER_SECOND = 20
_MIN_RETELL_SECONDS = 2.0


@dataclass
class _Story:
    """What has been said of a gang."""

    condition: Condition | None = None
    unit: Unit | None = None
    """The unit that `condition` is about, if the gang could be tried."""
    since: float = 0.0
    """When the reason last changed."""
    told: Condition | None = None
    told_at: float = 0.0
    announced: bool = False
    """Whether the start of the current run has had its Event."""
    written: Json | None = None
    written_on: PodGroup | None = None


class Reporter:
    """Changes are collected, and become decisions only in `flush`, so most passing states cost nothing."""

    def __init__(self, context: Context, barrier: Barrier, pending: Mapping[str, PendingPod]) -> None:
        self._context = context
        self._barrier = barrier
        self._pending = pending
        self._pods: dict[PendingPod, None] = {}
        self._gangs: dict[Gang, None] = {}
        self._stories: dict[Gang, _Story] = {}

    @property
    def has_news(self) -> bool:
        return bool(self._pods or self._gangs)

    def conditions(self) -> list[tuple[Gang, Condition]]:
        """What each waiting gang waits for."""
        return [(gang, story.condition) for gang, story in list(self._stories.items()) if story.condition]

    def explain(self, unit: Unit, reason: str, message: str) -> None:
        if unit.gang and unit.is_quorum:
            self.block(unit.gang, Condition(reason, message), unit)
        else:
            self.set(unit.members[0], Condition(reason, message, unit.members[0].nominated_node))

    def set(self, pending: PendingPod, condition: Condition) -> None:
        pending.condition = condition._replace(message=condition.message[:_MAX_MESSAGE])
        self._pods[pending] = None

    def block(self, gang: Gang, condition: Condition | None, unit: Unit | None = None) -> None:
        story = self._stories.setdefault(gang, _Story())
        if not (condition and story.condition and story.condition.reason == condition.reason):
            story.since = self._context.now()
        story.condition = condition and condition._replace(message=condition.message[:_MAX_MESSAGE])
        story.unit = unit
        self.gang_changed(gang)

    def unblock(self, gang: Gang) -> None:
        """The gang can be tried. What an earlier attempt found stands until the next."""
        story = self._stories.get(gang)
        if story and story.unit is None:
            self.block(gang, None)

    def pod_changed(self, pending: PendingPod) -> None:
        if pending.condition:
            self._pods[pending] = None

    def gang_changed(self, gang: Gang) -> None:
        if self._context.gangs.by_key.get(gang.key) is gang:
            self._gangs[gang] = None
        else:
            self._gangs.pop(gang, None)
            self._stories.pop(gang, None)
            self._context.timers.cancel(gang)

    def forget(self, pending: PendingPod) -> None:
        self._pods.pop(pending, None)
        pending.condition = None

    def nominations(self, unit: Unit) -> list[ReportPod]:
        """The writes that store a unit's nominations, for a caller that must have them done first."""
        story = self._stories.get(unit.gang) if unit.gang and unit.is_quorum else None
        if unit.gang and story:
            self._tell_members(unit.gang, story)
        nominated = [member for member in unit.members if member.nominated_node]
        return [report for member in nominated if (report := self._report(member))]

    def flush(self) -> None:
        gangs, self._gangs = self._gangs, {}
        for gang in gangs:
            story = self._stories.setdefault(gang, _Story())
            self._report_group(gang, story)
            if story.condition is None:
                story.told = None
            elif (due := self._due(gang, story)) > self._context.now():
                self._context.timers.set(gang, due, partial(self.gang_changed, gang))
            else:
                self._tell_members(gang, story)
        pods, self._pods = self._pods, {}
        for pending in pods:
            if report := self._report(pending):
                self._context.decisions.append(report)

    def _report(self, pending: PendingPod) -> ReportPod | None:
        """A write that lost a race is made again once the watch shows the version that won."""
        pod, condition = pending.pod, pending.condition
        if condition is None or pending.reported == (condition, pod.resource_version):
            return None
        seen = pod.unscheduled
        stored = Condition(seen.reason, seen.message, pod.nominated_node) if seen else None
        before = pending.reported[0] if pending.reported else stored
        if condition == stored:
            return None
        pending.reported = (condition, pod.resource_version)
        # A gang has one Event for each change. Its members have one only for each change of reason.
        compared = 1 if pod.uid in self._context.gangs.by_member else 2
        if before is None or before[:compared] != condition[:compared]:
            event = Event(
                pod, "Warning", "FailedScheduling", "Scheduling", condition.message, pod.scheduler_name
            )
            self._context.decisions.append(event)
        return ReportPod(pod, condition)

    def _due(self, gang: Gang, story: _Story) -> float:
        condition, told = story.condition, story.told
        if condition is None or condition == told:
            return 0.0
        if told and told.reason == condition.reason:
            return story.told_at + max(_MIN_RETELL_SECONDS, len(gang.members) / _MEMBER_WRITES_PER_SECOND)
        return (
            story.since + _ARRIVAL_SECONDS
            if condition.reason in (WAITING_FOR_MEMBERS, GROUP_NOT_FOUND)
            else 0.0
        )

    def _tell_members(self, gang: Gang, story: _Story) -> None:
        context, condition = self._context, story.condition
        members = [
            pending
            for uid in gang.members
            if (pending := self._pending.get(uid)) and pending.is_ready and uid not in self._barrier.assumed
        ]
        if condition is None or not members or gang in self._barrier.leaders:
            return
        # A pod that lacks room is Unschedulable, whatever its gang does about that.
        reason = "Unschedulable" if condition.reason == "Preempting" else condition.reason
        message = f"gang {gang.key}: {condition.message}"
        for pending in members:
            if gang_rules(context.frameworks.get(pending.pod.scheduler_name)):
                self.set(pending, Condition(reason, message, pending.nominated_node))
        if condition != story.told:
            stored = members[0].pod.unscheduled
            was_told_before_restart = story.told is None and stored and stored.message == message
            story.told, story.told_at = condition, context.now()
            if gang.group and not was_told_before_restart:
                name = members[0].pod.scheduler_name
                context.decisions.append(
                    Event(gang.group, "Warning", condition.reason, "Scheduling", condition.message, name)
                )

    def _report_group(self, gang: Gang, story: _Story) -> None:
        context, group = self._context, gang.group
        if group is None:
            return
        if story.written_on and story.written_on.uid != group.uid:
            story.written = None
        names = sorted({pod.scheduler_name for pod in gang.members.values()})
        served = [name for name in names if name in context.frameworks]
        condition = story.condition
        if group.is_community and not served:
            return
        if names and not served:
            # Another instance may serve them. If so, it has the last word, and this is said at most once.
            if group.status.get("members"):
                return
            condition = Condition(
                "SchedulerNotServed", f"no profile here serves the scheduler name {names[0]}"
            )
        hold = story.unit.hold if story.unit else None
        flight = self._barrier.leaders.get(gang)
        if flight and (blocker := flight.blocker()):
            condition = Condition(
                "WaitingInPermit", f"the pod {blocker[0]} waits for the plugin {blocker[1]}"
            )
        elif flight:
            condition = Condition("Binding", f"{len(flight.seats)} members are being bound")
        unknown = [
            key for key in group.spec.preferred_topology if not context.cluster.nodes.label(key).codes.any()
        ]
        previous = story.written or group.status
        status = Situation(
            gang,
            group,
            previous,
            condition,
            is_under_way=flight is not None or isinstance(hold, Nomination),
            reservation=hold if isinstance(hold, Reservation) else None,
            remark=f"; no node has the preferred label {unknown[0]}" if unknown else "",
            now=context.now(),
        ).status()
        if status is None or not self._is_news(status, group, story):
            return
        story.written, story.written_on = status, group
        context.decisions.append(ReportGroup(group, status))
        # The watch may show every member bound before the last Binding has been answered.
        started = gang.started or status["phase"] in ("Scheduled", "Running")
        if started != story.announced and status["phase"] not in ("Finished", "Failed"):
            story.announced = started
            if started and group.status.get("phase") not in ("Scheduled", "Running"):
                note = f"The quorum of {group.spec.min_member} is bound"
                name = served[0] if served else DEFAULT_SCHEDULER_NAME
                context.decisions.append(Event(group, "Normal", "Scheduled", "Binding", note, name))

    def _is_news(self, status: Json, group: PodGroup, story: _Story) -> bool:
        if story.written is None:
            return status != group.status
        # What others write over a community group's status is left be, so as not to fight its controller.
        overwritten = story.written_on is not group and not group.is_community and status != group.status
        return status != story.written or overwritten
