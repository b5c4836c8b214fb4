"""Which pending pods form which units, kept true as pods, groups and profiles change."""

import itertools
import math
from functools import partial

from muster.engine.barrier import Barrier, Flight
from muster.engine.context import RETRY_UNEXPLAINED_SECONDS, Context
from muster.engine.decisions import Condition
from muster.engine.extenders import Consultations
from muster.engine.gang import Census, Gang, Need, need
from muster.engine.obstacles import obstacle_to
from muster.engine.reports import Reporter
from muster.engine.unit import PendingPod, Unit, gang_rules
from muster.framework import events
from muster.framework.plugin import Reads
from muster.framework.runtime import Framework
from muster.framework.status import PluginError
from muster.objects.group import GangSpec
from muster.objects.pod import Pod


class Roster:
    def __init__(
        self,
        context: Context,
        pending: dict[str, PendingPod],
        barrier: Barrier,
        consultations: Consultations,
        reporter: Reporter,
    ) -> None:
        self.pending = pending
        """Every unbound pod by UID, whether or not a profile serves it."""
        self.gated: dict[str, PendingPod] = {}
        self._context = context
        self._barrier = barrier
        self._consultations = consultations
        self._reporter = reporter
        self._serials = itertools.count()
        self._unsettled: dict[PendingPod, str] = {}
        """The pods whose unit has to be made anew, each with the name of the event that caused it."""
        self._regrouping: dict[Gang, None] = {}
        self._quorums: dict[Gang, Unit] = {}
        self._gate_events: set[str] = set()

    def update(self, pod: Pod) -> None:
        pending = self.pending.get(pod.uid)
        if pending is None:
            pending = self.pending[pod.uid] = PendingPod(pod, next(self._serials))
            self._unsettled[pending] = "UnschedulablePodAdd"
            return
        old, pending.pod = pending.pod, pod
        self._reporter.pod_changed(pending)
        if not _differs(old, pod):
            return
        if pod.uid not in self._barrier.assumed:
            self.reconsider(pending, "UnschedulablePodUpdate")
        elif old.shape is pod.shape:
            self._barrier.ask_again(pod.uid)
        else:
            self._barrier.abort(self._barrier.assumed[pod.uid][0])

    def dismiss(self, uid: str) -> None:
        """The pod is bound, or gone."""
        pending = self.pending.pop(uid, None)
        if pending is None:
            return
        self._unsettled.pop(pending, None)
        self.gated.pop(uid, None)
        self._context.timers.cancel(pending)
        self._reporter.forget(pending)
        if uid in self._barrier.assumed:
            self._barrier.forget(uid)
        elif pending.unit:
            self._retire(pending.unit)

    def reconsider(self, pending: PendingPod, event: str) -> None:
        if pending.pod.uid not in self._barrier.assumed:
            self._unsettled[pending] = event

    def regroup(self, gang: Gang) -> None:
        self._regrouping[gang] = None

    def profile_changed(self, scheduler_name: str) -> None:
        """Pods in Permit go on under the plugins that they began with, unless the profile is gone."""
        for uid, pending in list(self.pending.items()):
            if pending.pod.scheduler_name != scheduler_name:
                continue
            if scheduler_name not in self._context.frameworks and uid in self._barrier.assumed:
                self._barrier.abort(self._barrier.assumed[uid][0])
            pending.errors, pending.not_before = 0, 0.0
            self.reconsider(pending, "SchedulingProfileUpdate")

    def note(self, event_name: str) -> None:
        if self.gated:
            self._gate_events.add(event_name)

    def settle(self) -> None:
        """Bring the units up to date. It is done between attempts, so a burst of changes costs one pass."""
        if self._gate_events:
            self._reopen_gates()
        while self._barrier.landed or self._unsettled or self._regrouping:
            while self._barrier.landed:
                self._land(self._barrier.landed.pop())
            unsettled, self._unsettled = self._unsettled, {}
            for pending, event in unsettled.items():
                self._admit(pending, event)
            regrouping, self._regrouping = self._regrouping, {}
            for gang in regrouping:
                self._regroup(gang)

    def _reopen_gates(self) -> None:
        names, self._gate_events = self._gate_events, set()
        for pending in self.gated.values():
            framework = self._context.frameworks.get(pending.pod.scheduler_name)
            hints = framework.hints.get(pending.gate.plugin.name, {}) if framework and pending.gate else {}
            if name := next(iter(names & hints.keys()), None):
                self.reconsider(pending, name)

    def _land(self, flight: Flight) -> None:
        context, unit = self._context, flight.unit
        seconds = context.now() - unit.attempted_at
        if unit.gang and (unit.is_quorum or flight.setbacks):
            self.regroup(unit.gang)
            if self._quorums.get(unit.gang) is unit:
                del self._quorums[unit.gang]
            if unit.is_quorum and not flight.setbacks and not unit.gang.started:
                context.observer.gang_started(unit.framework.name, context.now() - unit.complete_since)
        for seat in flight.seats:
            pending = seat.pending
            pending.unit = None
            setback = flight.setbacks.get(pending.pod.uid)
            if setback and self.pending.get(pending.pod.uid) is pending:
                pending.nominated_node = ""
                self.reconsider(pending, "ScheduleAttemptFailure")
                if setback.backs_off:
                    context.penalize(pending)
        if setback := next((each for each in flight.setbacks.values() if each.reason), None):
            result = "error" if setback.reason == "SchedulerError" else "unschedulable"
            context.observer.attempted(unit.framework.name, result, len(flight.setbacks), seconds)
            if unit.is_quorum or self.pending.get(unit.members[0].pod.uid):
                self._reporter.explain(unit, setback.reason, setback.message)
        elif not flight.setbacks:
            context.observer.attempted(unit.framework.name, "scheduled", len(flight.seats), seconds)
        # Members beyond the quorum may not preempt while it is in flight.
        for uid in unit.gang.members if unit.gang and unit.is_quorum else ():
            if (extra := self.pending.get(uid)) and extra.unit:
                context.queue.wake(extra.unit)

    def _admit(self, pending: PendingPod, event: str) -> None:
        context, pod = self._context, pending.pod
        if pod.uid in self._barrier.assumed:
            return
        if pending.unit:
            self._retire(pending.unit)
        framework = context.frameworks.get(pod.scheduler_name)
        gang = context.gangs.by_member.get(pod.uid) if framework and gang_rules(framework) else None
        try:
            if self._passes_gates(pending, framework) and framework and gang is None:
                self._enqueue(Unit(framework, [pending]), event)
        except PluginError as error:
            self._try_later(pending, error)
        if gang:
            self.regroup(gang)

    def _passes_gates(self, pending: PendingPod, framework: Framework | None) -> bool:
        context, pod = self._context, pending.pod
        self.gated.pop(pod.uid, None)
        pending.is_ready = False
        pending.gate = framework.run_pre_enqueue(pod) if framework else None
        if pending.gate:
            self.gated[pod.uid] = pending
            if pending.gate.plugin.reads is Reads.ANYTHING:
                retry = partial(self.reconsider, pending, "UnschedulableTimeout")
                context.timers.set(pending, context.now() + RETRY_UNEXPLAINED_SECONDS, retry)
        elif framework and pod.shape.unsupported:
            message = f"the pod uses {' and '.join(pod.shape.unsupported)}, which muster does not implement"
            self._reporter.set(pending, Condition("UnsupportedFeature", message))
        else:
            pending.is_ready = framework is not None
            pending.queued_at = pending.queued_at or context.now()
        return pending.is_ready

    def _try_later(self, pending: PendingPod, error: PluginError) -> None:
        pending.is_ready = False
        self._context.penalize(pending)
        self._reporter.set(pending, Condition("SchedulerError", str(error)))
        self._context.timers.set(
            pending, pending.not_before, partial(self.reconsider, pending, "BackoffComplete")
        )

    def _enqueue(self, unit: Unit, event: str) -> None:
        for member in unit.members:
            member.unit = unit
        self._context.queue.add(unit, event)

    def _retire(self, unit: Unit) -> None:
        """Dissolve a unit that is not in flight."""
        self._context.queue.done(unit)
        self._context.release(unit.hold)
        self._consultations.forget(unit)
        for member in unit.members:
            if member.unit is unit:
                member.unit = None
        if unit.gang and self._quorums.get(unit.gang) is unit:
            del self._quorums[unit.gang]
            self.regroup(unit.gang)

    # Gangs

    def _regroup(self, gang: Gang) -> None:
        spec = gang.spec
        census = gang.census(self._barrier.assumed)
        lacking = need(spec, census.counted) if spec else None
        self._track_start(gang, spec, census)
        self._track_priority(gang, census)
        self._track_stall(gang, census, lacking)
        self._reporter.gang_changed(gang)
        if self._recall_flights(gang, spec, census):
            return
        unplaced = (self.pending.get(pod.uid) for pod in census.live if pod.uid not in self._barrier.assumed)
        ours = [each for each in unplaced if each and self._keeps_gangs(each.pod.scheduler_name)]
        ready = [each for each in ours if each.is_ready]
        obstacle = obstacle_to(gang, spec, census, [each.pod for each in ready])
        if obstacle or spec is None or lacking is None:
            self._retire_all(gang, ours)
            gang.tenure = None
            for each in ours:
                each.nominated_node = ""
            self._reporter.block(gang, obstacle)
            return
        try:
            if lacking.total:
                self._form_quorum(gang, spec, census, lacking, ready)
            else:
                self._form_extras(gang, spec, ready, is_in_flight=gang in self._barrier.leaders)
        except PluginError as error:
            for each in ready:
                self._try_later(each, error)

    def _recall_flights(self, gang: Gang, spec: GangSpec | None, census: Census) -> bool:
        """Stop what is on its way under another spec, or without a quorum. Its landing regroups the gang.

        A spare member that waits in Permit may yet be rejected, so no quorum can rest on it.
        """
        assumed = self._barrier.assumed
        flights = {assumed[pod.uid][0]: None for pod in census.placed if pod.uid in assumed}
        spares = [
            each for each in flights if each.unit.gang is gang and not (each.unit.is_quorum or each.bind)
        ]
        leader = self._barrier.leaders.get(gang)
        if not (leader or spares):
            return False
        unsure = {each.unit.members[0].pod.uid for each in spares}
        is_short = spec is None or need(spec, (pod for pod in census.counted if pod.uid not in unsure)).total
        recalled = [each for each in (*spares, leader) if each and (is_short or each.unit.spec != spec)]
        for flight in recalled:
            self._barrier.abort(flight)
        return bool(recalled)

    def _keeps_gangs(self, scheduler_name: str) -> bool:
        framework = self._context.frameworks.get(scheduler_name)
        return framework is not None and gang_rules(framework) is not None

    def _track_start(self, gang: Gang, spec: GangSpec | None, census: Census) -> None:
        context = self._context
        bound = [pod for pod in census.placed if pod.node_name]
        if gang not in self._barrier.leaders:
            has_quorum = spec is not None and not need(spec, census.counted).total
            gang.started = bool(census.counted) and (has_quorum or gang.has_started(census))
        is_starting = bound and len(census.live) > len(census.placed) and gang not in self._barrier.leaders
        if gang.started or not is_starting or spec is None:
            context.gangs.half_started.pop(gang, None)
        elif gang not in context.gangs.half_started:
            context.gangs.half_started[gang] = None
            self._expose(bound)

    def _track_priority(self, gang: Gang, census: Census) -> None:
        """A member of high priority shields those that it would have to go with, until the gang changes."""
        before = gang.highest_priority
        gang.highest_priority = max((pod.priority for pod in census.placed), default=-math.inf)
        self._expose([pod for pod in census.placed if pod.priority < max(before, gang.highest_priority)])

    def _track_stall(self, gang: Gang, census: Census, lacking: Need | None) -> None:
        is_stalled = bool(lacking and lacking.total) and 0 < len(census.placed) < len(census.live)
        if is_stalled != gang.is_stalled:
            gang.is_stalled = is_stalled
            self._expose(census.placed)

    def _expose(self, pods: list[Pod]) -> None:
        """Wake those that may now think otherwise about evicting these pods, or waiting for them."""
        placements = (self._context.cluster.placements.get(pod.uid) for pod in pods)
        if rows := [each.row for each in placements if each]:
            self._context.queue.changes.opened(rows, events.ASSIGNED_POD_UPDATE)

    def _form_quorum(
        self, gang: Gang, spec: GangSpec, census: Census, lacking: Need, ready: list[PendingPod]
    ) -> None:
        ready.sort(key=lambda each: (each.pod.created, each.serial))
        unit = self._quorums.get(gang)
        if unit and (unit.members, unit.spec, unit.need) == (ready, spec, lacking):
            return
        self._retire_all(gang, ready)
        framework = self._context.frameworks[ready[0].pod.scheduler_name]
        unit = self._quorums[gang] = Unit(framework, ready, gang, lacking, census.placed)
        self._reporter.unblock(gang)
        self._enqueue(unit, "PodGroupUpdate")

    def _form_extras(self, gang: Gang, spec: GangSpec, ready: list[PendingPod], is_in_flight: bool) -> None:
        if not is_in_flight:
            self._retire_all(gang, [])
            gang.tenure = None
        self._reporter.block(gang, None)
        for each in ready:
            if each.unit and not each.unit.is_quorum and each.unit.spec == spec:
                continue
            if each.unit and not each.unit.is_quorum:
                self._retire(each.unit)
            framework = self._context.frameworks[each.pod.scheduler_name]
            self._enqueue(Unit(framework, [each], gang), "PodGroupUpdate")

    def _retire_all(self, gang: Gang, members: list[PendingPod]) -> None:
        if gang not in self._barrier.leaders and (unit := self._quorums.pop(gang, None)):
            self._retire(unit)
        for each in members:
            if each.unit and not each.unit.is_quorum:
                self._retire(each.unit)

    def launched(self, unit: Unit, flight_members: set[PendingPod]) -> None:
        """The members that the plan left out are on their own from now on."""
        for member in unit.members:
            if member not in flight_members:
                member.unit = None
        if unit.gang:
            self.regroup(unit.gang)


def _differs(old: Pod, new: Pod) -> bool:
    return (
        old.shape is not new.shape
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.gates != new.gates
        or old.controller != new.controller
        or old.runtime != new.runtime
        or old.claim_statuses != new.claim_statuses
    )
