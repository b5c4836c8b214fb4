"""Tells people what their pods and gangs wait for, writing only what has changed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from muster.api.names import DEFAULT_SCHEDULER_NAME
from muster.api.podgroup import WAITING_FOR_MEMBERS
from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Condition, Decisions, Event, ReportGroup, ReportPod
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.markers import marker_warning
from muster.engine.gangs.membership import Gangs
from muster.engine.gangs.obstacles import GROUP_NOT_FOUND
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.pods import PendingPod, PendingPods
from muster.engine.preemption.by_moving import describe
from muster.engine.preemption.moves import Moves
from muster.engine.status import messages
from muster.engine.status.group_status import GroupStatus
from muster.engine.timers import Timers
from muster.engine.unit import GangUnit, GroupUnit, Unit
from muster.framework.runtime import Frameworks
from muster.objects.group import PodGroup
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.state.cluster import Cluster

_MAX_MESSAGE = 4096
# A gang's pods arrive over a moment, and to tell each of them of every arrival would be quadratic.
_ARRIVAL_SECONDS = 0.5
# Members that are still missing after this long are worth a Warning.
_NORMAL_START_SECONDS = 30.0
# When only a gang's numbers change, its members are told at most this many times a second, in all.
_MEMBER_WRITES_PER_SECOND = 20
_MIN_RETELL_SECONDS = 2.0
_MAX_REWRITE_SECONDS = 60.0


@dataclass(eq=False)
class _GangRecord:
    """What has been said of a gang."""

    condition: Condition | None = None
    unit: Unit | None = None
    """The unit that `condition` is about, if the gang could be tried."""
    fit_error: Condition | None = None
    """What its last attempt found, to which the progress of its hold is added."""
    since: float = 0.0
    """When the reason last changed."""
    told: Condition | None = None
    told_at: float = 0.0
    warned: bool = False
    """Whether the wait for members has had its Warning."""
    announced: bool = False
    """Whether the start of the current run has had its Event."""
    written: Json | None = None
    written_on: PodGroup | None = None
    rewritten_at: float = -math.inf
    """When a status that something else had overwritten was last put back."""
    rewrite_pause: float = 0.0


class Reporter:
    """Owns what each pod and gang is told, and what was last written to it.

    Changes are collected, and become decisions only in `flush`, so most passing states cost nothing.
    """

    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        pods: PendingPods,
        gangs: Gangs,
        holds: Holds,
        nominations: Nominations,
        moves: Moves,
        binding: BindingStage,
        timers: Timers,
        decisions: Decisions,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._pods = pods
        self._gangs = gangs
        self._holds = holds
        self._nominations = nominations
        self._moves = moves
        self._binding = binding
        self._timers = timers
        self._decisions = decisions
        self._now = now
        self.version = 0
        """It rises whenever a pod or a gang is given a condition."""
        self._conditions: dict[PendingPod, Condition] = {}
        self._written: dict[PendingPod, tuple[Condition, str]] = {}
        """The condition last written to each pod, and the resourceVersion that it was written on."""
        self._records: dict[Gang, _GangRecord] = {}
        self._changed_pods: dict[PendingPod, None] = {}
        self._changed_gangs: dict[Gang, None] = {}

    @property
    def has_news(self) -> bool:
        return bool(self._changed_pods or self._changed_gangs or self._holds.has_progress)

    def condition(self, pending: PendingPod) -> Condition | None:
        return self._conditions.get(pending)

    def gang_conditions(self) -> dict[Gang, Condition]:
        """What each waiting gang waits for."""
        self._note_progress()
        return {gang: record.condition for gang, record in self._records.items() if record.condition}

    # What there is to say

    def unschedulable(self, unit: Unit, reason: str, message: str) -> None:
        """The unit did not fit. What is held for it, and whom it waits for, is added to the message."""
        found = Condition(reason, message)
        if reservation := self._holds.reservation(unit):
            message = f"{message} {messages.kept_room(reservation)}"
        elif moves := self._moves.made_for(unit):
            reason = "Preempting" if isinstance(unit, GangUnit) else reason
            message = f"pods are being moved to make room: {describe(moves, self._cluster.nodes)}."
        elif isinstance(unit, GangUnit) and (nomination := self._holds.nomination(unit)):
            reason, message = "Preempting", messages.awaited_victims(nomination.remaining(self._cluster))
        if overdue := self._nominations.overdue(unit):
            message = f"{message} {messages.overdue_victims(overdue)}"
        self.failed(unit, reason, message)
        if isinstance(unit, GangUnit):
            self._records[unit.gang].fit_error = found

    def failed(self, unit: Unit, reason: str, message: str) -> None:
        if isinstance(unit, GangUnit):
            self.set_gang(unit.gang, Condition(reason, message), unit)
            return
        message = f"gang {unit.gang.key}: {message}" if isinstance(unit, GroupUnit) else message
        for member in unit.members:
            if member.is_schedulable:
                self.set(member, Condition(reason, message, self._nominations.node_of(member)))

    def warn_of_markers(self, pod: Pod) -> None:
        if (pod.labels or pod.annotations or pod.controller) and (event := marker_warning(pod, self._gangs)):
            self._decisions.add(event)

    def set(self, pending: PendingPod, condition: Condition) -> None:
        self._conditions[pending] = condition._replace(message=condition.message[:_MAX_MESSAGE])
        self._changed_pods[pending] = None
        self.version += 1

    def set_gang(self, gang: Gang, condition: Condition | None, unit: Unit | None = None) -> None:
        record = self._records.setdefault(gang, _GangRecord())
        if not (condition and record.condition and record.condition.reason == condition.reason):
            record.since, record.warned = self._now(), False
        record.condition = condition and condition._replace(message=condition.message[:_MAX_MESSAGE])
        record.unit, record.fit_error = unit, None
        self.version += 1
        self.gang_changed(gang)

    def gang_queued(self, gang: Gang) -> None:
        """The gang can be tried. What an earlier attempt found stands until the next."""
        record = self._records.get(gang)
        if record and record.unit is None:
            self.set_gang(gang, None)

    def pod_changed(self, pending: PendingPod) -> None:
        if pending in self._conditions:
            self._changed_pods[pending] = None

    def gang_changed(self, gang: Gang) -> None:
        if gang in self._gangs:
            self._changed_gangs[gang] = None
        else:
            self._changed_gangs.pop(gang, None)
            self._timers.cancel(self._records.pop(gang, None))
            self._timers.cancel(gang)

    def forget_condition(self, pending: PendingPod) -> None:
        """The pod has found a node."""
        self._conditions.pop(pending, None)

    def forget(self, pending: PendingPod) -> None:
        for table in (self._conditions, self._written, self._changed_pods):
            table.pop(pending, None)

    # Saying it

    def nominations(self, unit: Unit) -> list[ReportPod]:
        """The writes that store a unit's nominations, for a caller that must have them done first."""
        if isinstance(unit, GangUnit) and (record := self._records.get(unit.gang)):
            self._tell_members(unit.gang, record)
        nominated = filter(self._nominations.node_of, unit.members)
        return [report for member in nominated if (report := self._report(member))]

    def flush(self) -> None:
        self._note_progress()
        gangs, self._changed_gangs = self._changed_gangs, {}
        for gang in gangs:
            record = self._records.setdefault(gang, _GangRecord())
            self._report_group(gang, record)
            if record.condition is None:
                record.told = None
            elif (due := self._due(gang, record)) > self._now():
                self._timers.set(gang, due, partial(self.gang_changed, gang))
            else:
                self._tell_members(gang, record)
                self._warn_if_overdue(gang, record)
        pods, self._changed_pods = self._changed_pods, {}
        for pending in pods:
            if report := self._report(pending):
                self._decisions.add(report)

    def _note_progress(self) -> None:
        for unit in self._holds.take_progressed():
            record = self._records.get(unit.gang) if unit.gang else None
            if record and record.unit is unit and record.fit_error:
                self.unschedulable(unit, record.fit_error.reason, record.fit_error.message)

    def _report(self, pending: PendingPod) -> ReportPod | None:
        """A write that lost a race is made again once the watch shows the version that won."""
        pod, condition, written = pending.pod, self._conditions.get(pending), self._written.get(pending)
        if condition is None or written == (condition, pod.resource_version):
            return None
        seen = pod.unscheduled
        stored = Condition(seen.reason, seen.message, pod.nominated_node) if seen else None
        before = written[0] if written else stored
        if condition == stored:
            return None
        self._written[pending] = (condition, pod.resource_version)
        # A gang has one Event for each change. Its members have one only for each change of reason.
        compared = 1 if pod.uid in self._gangs.by_member else 2
        if condition.reason != WAITING_FOR_MEMBERS and (
            before is None or before[:compared] != condition[:compared]
        ):
            event = Event(
                pod, "Warning", "FailedScheduling", "Scheduling", condition.message, pod.scheduler_name
            )
            self._decisions.add(event)
        return ReportPod(pod, condition)

    def _due(self, gang: Gang, record: _GangRecord) -> float:
        condition, told = record.condition, record.told
        if condition is None or condition == told:
            return 0.0
        if told and told.reason == condition.reason:
            return record.told_at + max(_MIN_RETELL_SECONDS, len(gang.members) / _MEMBER_WRITES_PER_SECOND)
        return (
            record.since + _ARRIVAL_SECONDS
            if condition.reason in (WAITING_FOR_MEMBERS, GROUP_NOT_FOUND)
            else 0.0
        )

    def _warn_if_overdue(self, gang: Gang, record: _GangRecord) -> None:
        """Every gang lacks members while it is being created, so only a long wait is a Warning."""
        condition, due = record.condition, record.since + _NORMAL_START_SECONDS
        if condition is None or condition.reason != WAITING_FOR_MEMBERS or record.warned:
            return
        pods = [each.pod for each in self._waiting_members(gang)]
        if pods and self._now() < due:
            self._timers.set(gang, due, partial(self.gang_changed, gang))
        elif pods:
            record.warned, name, message = True, pods[0].scheduler_name, condition.message
            if gang.group:
                self._decisions.add(
                    Event(gang.group, "Warning", condition.reason, "Scheduling", message, name)
                )
            for pod in pods:
                note = f"gang {gang.key}: {message}"
                self._decisions.add(Event(pod, "Warning", "FailedScheduling", "Scheduling", note, name))

    def _waiting_members(self, gang: Gang) -> list[PendingPod]:
        return [each for uid in gang.members if (each := self._pods.by_uid.get(uid)) and each.is_schedulable]

    def _tell_members(self, gang: Gang, record: _GangRecord) -> None:
        condition, members = record.condition, self._waiting_members(gang)
        if condition is None or not members or self._binding.quorum_of(gang):
            return
        # A pod that lacks room is Unschedulable, whatever its gang does about that.
        reason = "Unschedulable" if condition.reason == "Preempting" else condition.reason
        # A gang without a group has no other place to say what it holds.
        bound = messages.partly_bound(gang, gang.census()) if gang.is_broken and not gang.group else ""
        message = f"gang {gang.key}: {bound}{condition.message}"
        for pending in members:
            if (framework := self._frameworks.get(pending.pod.scheduler_name)) and framework.gang_rules:
                self.set(pending, Condition(reason, message, self._nominations.node_of(pending)))
        if condition != record.told:
            stored = members[0].pod.unscheduled
            was_told_before_restart = record.told is None and stored and stored.message == message
            record.told, record.told_at = condition, self._now()
            if was_told_before_restart:
                record.warned = members[-1].pod.created + _NORMAL_START_SECONDS <= self._now()
            if gang.group and not was_told_before_restart:
                name = members[0].pod.scheduler_name
                event = Event(gang.group, "Warning", condition.reason, "Scheduling", condition.message, name)
                event.type = "Normal" if reason == WAITING_FOR_MEMBERS and not record.warned else "Warning"
                self._decisions.add(event)

    def _report_group(self, gang: Gang, record: _GangRecord) -> None:
        group = gang.group
        if group is None:
            return
        if record.written_on and record.written_on.uid != group.uid:
            record.written = None
        names = sorted({pod.scheduler_name for pod in gang.members.values()})
        served = [name for name in names if name in self._frameworks]
        condition = record.condition
        if not (
            group.dialect.is_own or served or (not names and group.dialect.scheduler_name in self._frameworks)
        ):
            return
        if names and not served:
            # Another instance may serve them. If so, it has the last word, since it will count a member.
            if group.status.get("members") or not gang.census().live:
                return
            condition = Condition(
                "SchedulerNotServed", f"no profile here serves the scheduler name {names[0]}"
            )
        if cycle := self._binding.quorum_of(gang):
            condition = cycle.progress()
        preferred = (gang.spec or group.spec).preferred_topology
        unknown = [key for key in preferred if not self._cluster.nodes.label(key).codes.any()]
        # Every instance reports on a group without members, so each must start from what the others wrote.
        is_shared = not served and record.written_on is not group
        previous = group.status if is_shared else record.written or group.status
        status = GroupStatus(
            gang,
            group,
            previous,
            condition,
            is_under_way=bool(cycle or (record.unit and self._holds.nomination(record.unit))),
            reservation=self._holds.reservation(record.unit) if record.unit else None,
            remark=f"; no node has the preferred label {unknown[0]}" if unknown else "",
            now=self._now(),
        ).status()
        if status is None or not self._is_news(status, group, record):
            return
        if status == record.written:
            # Something has overwritten it. If that goes on, the pause doubles, so that no fight is fast.
            if self._now() < record.rewritten_at + record.rewrite_pause:
                self._timers.set(
                    record, record.rewritten_at + record.rewrite_pause, partial(self.gang_changed, gang)
                )
                return
            is_fight = self._now() < record.rewritten_at + 2 * _MAX_REWRITE_SECONDS
            record.rewritten_at = self._now()
            record.rewrite_pause = min(2 * record.rewrite_pause, _MAX_REWRITE_SECONDS) if is_fight else 0.5
        record.written, record.written_on = status, group
        self._decisions.add(ReportGroup(group, status))
        # The watch may show every member bound before the last Binding has been answered.
        started = gang.started or status["phase"] in ("Scheduled", "Running")
        if started != record.announced and status["phase"] not in ("Finished", "Failed", "Completed"):
            record.announced = started
            if started and group.status.get("phase") not in ("Scheduled", "Running"):
                note = f"The quorum of {group.spec.min_member} is bound"
                name = served[0] if served else DEFAULT_SCHEDULER_NAME
                self._decisions.add(Event(group, "Normal", "Scheduled", "Binding", note, name))

    def _is_news(self, status: Json, group: PodGroup, record: _GangRecord) -> bool:
        if record.written is None or (status == group.status and record.written_on is not group):
            return status != group.status
        # What others write over another project's status is left be, so as not to fight its controller.
        overwritten = record.written_on is not group and group.dialect.is_own and status != group.status
        return status != record.written or overwritten
