"""The engine's one entrance. The operator, `explain`, `simulate` and the tests all drive this."""

import random
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar

from muster.api.releases import Behaviour
from muster.engine.algorithm.inputs import Inputs
from muster.engine.binding.permit import PermitStage
from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.cycle import SchedulingCycle, Tracer
from muster.engine.decisions import Answer, Assignment, Bind, Consult, Decision, Decisions, RunTask
from muster.engine.enqueue.changed import ChangedPods
from muster.engine.enqueue.enqueuer import Enqueuer
from muster.engine.enqueue.gangs import GangEnqueuer
from muster.engine.enqueue.units import Units
from muster.engine.extenders import ExtenderCalls
from muster.engine.gangs.membership import Gangs
from muster.engine.handlers import EventHandlers
from muster.engine.holds.holds import Holds
from muster.engine.holds.lifting import Lifting
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.releases import PendingReleases
from muster.engine.holds.reservations import Reservations
from muster.engine.holds.restarts import RestartHolds
from muster.engine.observer import Observer
from muster.engine.outcomes import Failed
from muster.engine.placement.selection import HostSelector
from muster.engine.pods import Backoff, PendingPods
from muster.engine.policy.queues import QueuePolicy
from muster.engine.preemption.evictions import Evictions
from muster.engine.preemption.moves import Moves
from muster.engine.queue.room import RoomTable
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.queue.shortfalls import Shortfalls
from muster.engine.status.refresh import MessageRefresh
from muster.engine.status.reporter import Reporter
from muster.engine.status.slow_binds import SlowBinds
from muster.engine.teams.teams import Teams
from muster.engine.timers import Timers
from muster.engine.unit import Unit
from muster.engine.view import View
from muster.engine.watched import Watched
from muster.framework.handle import Handle
from muster.framework.profile import Profile, Registry
from muster.framework.runtime import Framework, Frameworks
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.team_queue import QueueSpec
from muster.objects.wire import Json
from muster.state.cluster import Cluster, InconsistentState

P = ParamSpec("P")
T = TypeVar("T")


def _fatal_if_interrupted(method: Callable[P, T]) -> Callable[P, T]:
    """For methods that change the engine's state. Plugins' faults are contained before they get this far."""

    @wraps(method)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return method(*arguments, **keywords)
        except InconsistentState:
            raise
        except Exception as error:
            raise InconsistentState(f"{method.__name__} failed: {error!r}") from error

    return guarded


class Scheduler:
    """Tell it what the API server has, call `step` until it has nothing to do, and act on its decisions.

    Every input is idempotent. No method may be called while another runs. After one has raised
    InconsistentState, the scheduler must not be used again.
    """

    def __init__(
        self,
        registry: Registry,
        now: Callable[[], float],
        rng: random.Random,
        *,
        observer: Observer | None = None,
        backoff: Backoff | None = None,
        notify: Callable[[], None] = lambda: None,
    ) -> None:
        """`notify` is called, from any thread, if a plugin gives the scheduler something to do."""
        self.now = now
        self.watched = Watched(registry)
        self._observer = observer = observer or Observer()
        self._frameworks: dict[str, Framework] = {}
        self.frameworks: Frameworks = self._frameworks
        frameworks = self.frameworks
        self._cluster = cluster = Cluster()
        self._handle = handle = Handle(cluster, now, release=registry.release)
        self._timers = timers = Timers()
        self._decisions = decisions = Decisions()
        self._pods = pods = PendingPods(now, backoff or Backoff())
        self._gangs = gangs = Gangs(cluster.stores, now)
        self._teams = teams = Teams(cluster, gangs, frameworks, timers, now)
        policy = QueuePolicy(cluster, gangs, teams, now)
        shortfalls = Shortfalls(
            cluster.nodes, RoomTable(cluster, lambda each: holds.terms(each, now()), now), policy
        )
        queue = SchedulingQueue(policy, shortfalls, timers, decisions, observer, now)
        holds: Holds = Holds(cluster, queue, policy, now)
        nominations = Nominations(cluster, holds)
        releases = PendingReleases(cluster, pods.by_uid)
        reservations = Reservations(cluster, holds, releases, queue, policy, now)
        restart_holds = RestartHolds(holds, timers, now)
        cache = PodCache(cluster, queue, holds, reservations, releases, now)

        def lifting(unit: Unit) -> Lifting:
            return Lifting(cluster, holds, policy, shortfalls, unit, now())

        self._extenders = extenders = ExtenderCalls(cluster.nodes, queue, decisions)
        permit = PermitStage(handle, holds, timers, observer, notify)
        self._binding = binding = BindingStage(
            cluster, pods, teams, cache, queue, permit, lifting, decisions, observer, now
        )
        self._evictions = evictions = Evictions(
            cluster, frameworks, pods, gangs, policy, holds, cache, binding, timers, decisions, observer, now
        )
        self._moves = moves = Moves(
            cluster, frameworks, teams, queue, holds, nominations, evictions, timers, now
        )
        self._reporter = reporter = Reporter(
            cluster, frameworks, pods, gangs, holds, nominations, moves, binding, timers, decisions, now
        )
        self._units = units = Units(pods, gangs, policy, queue, holds, reservations, extenders)
        changed = ChangedPods(pods, reporter, timers)
        gang_enqueuer = GangEnqueuer(
            cluster,
            frameworks,
            pods,
            gangs,
            teams,
            units,
            changed,
            queue,
            cache,
            nominations,
            reservations,
            restart_holds,
            binding,
            reporter,
            timers,
        )
        self._enqueuer = enqueuer = Enqueuer(
            cluster,
            frameworks,
            pods,
            gangs,
            teams,
            units,
            changed,
            gang_enqueuer,
            queue,
            nominations,
            reservations,
            restart_holds,
            moves,
            binding,
            reporter,
            now,
        )
        inputs = Inputs(
            cluster,
            frameworks,
            gangs,
            policy,
            holds,
            nominations,
            reservations,
            releases,
            moves,
            extenders,
            HostSelector(cluster, rng),
            rng,
        )
        self._refresh = refresh = MessageRefresh(queue, timers, now)
        self._cycle = SchedulingCycle(
            inputs,
            pods,
            queue,
            units,
            cache,
            lifting,
            binding,
            evictions,
            restart_holds,
            reporter,
            refresh,
            observer,
            now,
        )
        self._handlers = EventHandlers(
            cluster, pods, gangs, policy, queue, holds, cache, binding, evictions, enqueuer, reporter
        )
        announces = registry.release.has(Behaviour.NOMINATE_BEFORE_BINDING)
        self._slow_binds = SlowBinds(pods, binding, timers, decisions, now) if announces else None
        self._view = View(
            cluster,
            frameworks,
            handle.waiting_pods,
            pods,
            gangs,
            teams,
            queue,
            holds,
            nominations,
            binding,
            reporter,
            units,
            policy.standings,
            now,
        )

    # Driving

    @_fatal_if_interrupted
    def step(self, tracer: Tracer | None = None) -> bool:
        """Make one attempt, and show it to `tracer`. False if there is none to make."""
        self.catch_up()
        has_attempted = self._cycle.schedule_one(tracer)
        if self._slow_binds:
            self._slow_binds.watch()
        return has_attempted

    @_fatal_if_interrupted
    def catch_up(self) -> None:
        """Do all that is due but attempts. A standby calls only this."""
        self._timers.run_due(self.now())
        self._enqueuer.sync()
        if self._binding.review():
            self._enqueuer.sync()
        self._extenders.requeue_waiting()
        self._moves.review()
        self._handlers.refresh_queues()

    @_fatal_if_interrupted
    def take_over(self) -> None:
        """Call once, when everything has been listed and this scheduler may write."""
        self._enqueuer.take_over()
        self.catch_up()
        self._evictions.resume()

    @_fatal_if_interrupted
    def report(self) -> None:
        """Turn what has changed since the last call into status writes. Fewer calls mean fewer writes."""
        self._enqueuer.sync()
        self._reporter.flush()
        self._refresh.run()

    @property
    def has_news(self) -> bool:
        """Whether `report` may have anything to say."""
        return self._reporter.has_news

    def take_decisions(self) -> list[Decision]:
        for task in self._handle.take_tasks():
            self._decisions.add(RunTask(task))
        return self._decisions.take()

    def next_due(self) -> float | None:
        """When there is next something to do even if nothing happens."""
        return self._timers.next_due()

    # Looking

    def view(self) -> View:
        return self._view

    def preview(self, uid: str, tracer: Tracer) -> None:
        """Show `tracer` an attempt at a queued pod's unit, and do not act on it. It raises if that fails."""
        self.catch_up()
        unit = self._units.of(self._pods.by_uid[uid])
        if unit is None:
            raise LookupError(f"the pod is not queued: {self._view.conditions()[uid].message}")
        if isinstance(outcome := self._cycle.decide(unit, tracer), Failed):
            raise outcome.cause

    # Profiles

    def instantiate(self, profile: Profile) -> Framework:
        """Raises PluginError if a plugin cannot be set up. Nothing is served until `serve`."""
        return Framework(profile, self._cluster, self._handle, self._observer.timed)

    @_fatal_if_interrupted
    def serve(self, framework: Framework) -> None:
        """Put a profile in force, whole, and retry its pods."""
        if (before := self._frameworks.get(framework.name)) is not framework:
            self._frameworks[framework.name] = framework
            if before is None:
                self._handlers.set_queues(None)
            self._profile_changed(framework.name)

    @_fatal_if_interrupted
    def stop_serving(self, scheduler_name: str) -> None:
        if self._frameworks.pop(scheduler_name, None):
            self._handlers.set_queues(None)
            self._profile_changed(scheduler_name)

    def _profile_changed(self, scheduler_name: str) -> None:
        self._enqueuer.profile_changed(scheduler_name)
        for gang in self._gangs:
            self._gangs.mark_changed(gang)

    # TeamQueues

    @_fatal_if_interrupted
    def set_queues(self, specs: Mapping[str, QueueSpec]) -> None:
        """Put a sound tree in force, whole, and retry every pod. That evicts nothing by itself."""
        self._handlers.set_queues(specs)

    def restore_past_usage(self, queue_name: str, seconds: float, since: float) -> None:
        """Of a queue that is in force: what an earlier leader had counted by then."""
        self._teams.restore_past_usage(queue_name, seconds, since)

    # Objects

    @_fatal_if_interrupted
    def update_pod(self, pod: Pod) -> None:
        self._handlers.update_pod(pod)

    @_fatal_if_interrupted
    def delete_pod(self, uid: str) -> None:
        self._handlers.delete_pod(uid)

    @_fatal_if_interrupted
    def update_node(self, node: Node) -> None:
        self._handlers.update_node(node)

    @_fatal_if_interrupted
    def delete_node(self, name: str) -> None:
        self._handlers.delete_node(name)

    def update_group(self, group: PodGroup) -> None:
        self._gangs.update_group(group)

    def delete_group(self, group: PodGroup) -> None:
        self._gangs.delete_group(group)

    @_fatal_if_interrupted
    def set_readable(self, api_version: str, is_readable: bool) -> None:
        """Whether a dialect's groups can be listed. If not, pods that could name no other stand alone."""
        self._handlers.set_readable(api_version, is_readable)

    def update_object(self, kind: str, manifest: Json) -> None:
        """For the kinds in `watched`. It raises what a plugin raises on a manifest that it cannot read."""
        self._handlers.store(kind, *_key(manifest), self.watched.trim(kind, manifest))

    def delete_object(self, kind: str, manifest: Json) -> None:
        self._handlers.store(kind, *_key(manifest), None)

    # After a list: whatever it lacks was deleted while nobody watched.

    def sweep_pods(self, uids: Container[str]) -> None:
        known = {*self._cluster.placements, *self._pods.by_uid, *self._gangs.by_member}
        for uid in sorted(uid for uid in known if uid not in uids):
            self.delete_pod(uid)

    def sweep_nodes(self, uids: Container[str]) -> None:
        for name in [node.name for node in self._cluster.nodes if node.uid not in uids]:
            self.delete_node(name)

    def sweep_groups(self, api_version: str, uids: Container[str]) -> None:
        for group in [gang.groups.get(api_version) for gang in self._gangs]:
            if group and group.uid not in uids:
                self.delete_group(group)

    def sweep_objects(self, kind: str, uids: Container[str]) -> None:
        for manifest in [each for each in self._cluster.stores[kind] if each["metadata"]["uid"] not in uids]:
            self.delete_object(kind, manifest)

    # The answers to decisions

    @_fatal_if_interrupted
    def bound(self, assignment: Assignment) -> None:
        self._binding.bound(assignment)

    @_fatal_if_interrupted
    def bind_failed(self, assignment: Assignment, message: str) -> None:
        """The pod is known not to be bound."""
        self._binding.bind_failed(assignment, message)

    @_fatal_if_interrupted
    def bind_aborted(self, bind: Bind, message: str, culprit: Assignment | None) -> None:
        """None of its pods was bound. With no `culprit`, the plan was found obsolete."""
        self._binding.bind_aborted(bind, message, culprit)

    @_fatal_if_interrupted
    def eviction_failed(
        self, survivors: Iterable[Pod], message: str | None, refused: Collection[Pod] = ()
    ) -> None:
        """With no `message`, it was found obsolete. Other victims are sought in place of `refused`."""
        self._cycle.eviction_failed(survivors, message, refused)

    def suspend_moves(self, reason: str) -> None:
        """No move can succeed, as for want of a right. For a while, moves are only reported."""
        self._moves.suspend(reason)

    @_fatal_if_interrupted
    def answered(self, consult: Consult, answers: list[Answer]) -> None:
        self._extenders.answered(consult, answers)


def _key(manifest: Json) -> tuple[str, str]:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
