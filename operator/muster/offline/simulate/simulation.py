"""Plays a scenario forward in virtual time, once for each profile and set of queues."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from muster.api.names import QUEUE_LABEL
from muster.engine import MAX_PERMIT_SECONDS, NOT_SERVED, Trace, Victim
from muster.errors import UserError
from muster.objects.dialects.table import gang_key
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.offline.cluster import timing
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.cluster.virtual import VirtualCluster
from muster.offline.simulate.controllers import Controllers
from muster.offline.simulate.measures import measure
from muster.offline.simulate.results import (
    Comparison,
    Eviction,
    Move,
    NodeResult,
    PodResult,
    Run,
    TeamResource,
)
from muster.offline.simulate.teams import QueueLog, teams
from muster.plugins.registry import installed

AS_WRITTEN = "as written"

Progress = Callable[[str, int, int], None]
"""Told a run's name, how many pods have had a first attempt, and how many are expected to."""

_Choice = tuple[str, str | None, str | None]
"""What decides a pod's queue: its namespace, its label and its gang."""

# The scheduler's own timers can go on for ever. They get this long to change something.
_PATIENCE_SECONDS = 2 * MAX_PERMIT_SECONDS
_HOUR = 3600


def simulate(
    scenario: Scenario,
    profiles: Sequence[str] = (),
    seed: int = 0,
    until: float | None = None,
    progress: Progress = lambda name, done, total: None,
    queue_sets: Mapping[str, Scenario] | None = None,
) -> Comparison:
    """One run for each of `profiles`, or those that the input suggests. Raises UserError.

    With `queue_sets`, which are the scenario with other queues, by name, each profile is run under each.
    """
    if not any(isinstance(item.view, Node) for item in scenario.items):
        raise UserError("the input has no nodes; add a file of them, or pass --live to use the cluster's")
    wanted = {name: name for name in profiles} or _suggested(scenario)
    variants: list[tuple[str | None, Scenario]] = [*(queue_sets or {}).items()] or [(None, scenario)]
    simulations = []
    for (name, profile), (queues, variant) in itertools.product(wanted.items(), variants):
        title = name if queues is None else f"{name}, {queues}" if len(wanted) > 1 else queues
        simulations.append((name, queues, _Simulation(variant, title, seed, profile, progress)))
    tallies = []
    comparison = Comparison(seed=seed, runs=[], notes=[])
    while simulations:
        name, queues, simulation = simulations.pop(0)
        run = replace(simulation.run(until), profile=name, queue_set=queues)
        comparison.runs.append(run)
        tallies.append((simulation.queue_log.resources(run.summary.duration), simulation.choices))
        comparison.notes += (note for note in simulation.notes if note not in comparison.notes)
    _add_teams(comparison.runs, tallies)
    return comparison


def _add_teams(runs: list[Run], tallies: list[tuple[dict[str, list[TeamResource]], list[_Choice]]]) -> None:
    """So that a run without queues can be compared, its pods count for the queues that others give them."""
    usual: dict[_Choice, str] = {}
    for run, (_, choices) in zip(runs, tallies, strict=True):
        usual = {key: pod.queue for key, pod in zip(choices, run.pods, strict=True) if pod.queue} | usual
    for run, (resources, choices) in zip(runs, tallies, strict=True):
        team_of = [pod.queue for pod in run.pods] if resources else list(map(usual.get, choices))
        run.teams = teams(run, resources, team_of)


def _suggested(scenario: Scenario) -> dict[str, str | None]:
    """The input as it is written, and each new profile that would otherwise go unused."""
    policy = VirtualCluster(scenario, installed(scenario.release), 0).policy
    named = {pod.scheduler_name for pod in scenario.pods if not (pod.node_name or pod.finished)}
    claims = (
        policy.claims[item.manifest["metadata"]["uid"]]
        for item in scenario.items
        if item.is_profile and item.is_new
    )
    new = [*scenario.configured, *(claim.good.framework.name for claim in claims if claim.good)]
    unused: dict[str, str | None] = {name: name for name in new if name not in named}
    if unused and not named & policy.scheduler_names:
        return unused
    return {min(named) if len(named) == 1 else AS_WRITTEN: None} | unused


class _Simulation(VirtualCluster):
    def __init__(
        self, scenario: Scenario, name: str, seed: int, profile: str | None, progress: Progress
    ) -> None:
        super().__init__(scenario, installed(scenario.release), seed)
        self._profile = profile and self.scheduler_name(profile)
        self.queue_log = QueueLog(self.view.queues)
        self.choices: list[_Choice] = []
        """One for each pod of the result."""
        self._has_queues = any(item.is_queue for item in scenario.items)
        self._scenario = scenario
        self._name = name
        self._controllers = Controllers(scenario, self.objects)
        self._agenda: list[tuple[float, int, str, Callable[[], None]]] = []
        """What is to happen, with the UID of the pod whose end it is, if any."""
        self._serials = itertools.count()
        self._items: dict[str, Item] = {}
        self._results: dict[str, PodResult] = {}
        self._evictions: list[Eviction] = []
        self._moves: list[Move] = []
        self._destinations: dict[str, str] = {}
        """Of the plan that is under way, by UID."""
        plugins = filter(None, (each.move_plugin for each in self.view.frameworks.values()))
        waits = [each.rules.after_seconds + _HOUR for each in plugins if not each.rules.only_reports]
        self._longest_wait_for_moves = max(waits, default=0)
        self.tracer = self._note_plan if waits else None
        self._decisions = self._tried = 0
        self._changed_at = self.now
        unbound = sum(not (pod.node_name or pod.finished) for pod in scenario.pods)
        self._expected = unbound + self._controllers.pods_to_come
        self._progress = partial(progress, name)

    def run(self, until: float | None) -> Run:
        start = self._scenario.start
        arrivals: defaultdict[float, list[Item]] = defaultdict(list)
        for item in self._scenario.items:
            arrivals[item.arrival].append(item)
        self.add(arrivals.pop(0.0, ()))
        for arrival, items in arrivals.items():
            self._plan(start + arrival, partial(self.add, items))
        self.scheduler.take_over()
        self.run_until_idle()
        while (moment := self._next_moment()) is not None:
            if self._has_queues:
                self.queue_log.held(self._elapsed, round(moment - start, 3))
            if until is not None and moment > start + until:
                self.now = self._changed_at = start + until
                break
            self.now = max(self.now, moment)
            while self._next_event() == self.now:
                heapq.heappop(self._agenda)[-1]()
                self._changed_at = self.now
            self.run_until_idle()
        return self._result()

    def _plan(self, moment: float, action: Callable[[], None], uid: str = "") -> None:
        heapq.heappush(self._agenda, (max(moment, self.now), next(self._serials), uid, action))

    def _next_event(self) -> float | None:
        while self._agenda and (uid := self._agenda[0][2]) and self._results[uid].ended is not None:
            heapq.heappop(self._agenda)
        return self._agenda[0][0] if self._agenda else None

    def _next_moment(self) -> float | None:
        event, timer = self._next_event(), self.scheduler.next_due()
        limit = self._changed_at + self._patience() if event is None else event
        return timer if timer is not None and timer <= limit else event

    def _patience(self) -> float:
        restarts = (each.restart_after or 0 for each in self.broken_gangs())
        return _PATIENCE_SECONDS + max([self._longest_wait_for_moves, *restarts])

    @property
    def _elapsed(self) -> float:
        return round(self.now - self._scenario.start, 3)

    # A pod's life

    def created(self, pod: Pod, item: Item) -> None:
        super().created(replace(pod, scheduler_name=self._profile) if self._profile else pod, item)
        if pod.finished or (pod.terminating and not pod.node_name):
            return
        key = gang_key(pod)
        self._items[pod.uid] = item
        self.choices.append((pod.namespace, pod.labels.get(QUEUE_LABEL), str(key) if key else None))
        self._results[pod.uid] = PodResult(
            namespace=pod.namespace,
            name=pod.name,
            gang=str(key) if key else None,
            requests=dict(pod.requests.amounts),
            arrived=self._elapsed,
            was_bound=bool(pod.node_name),
        )
        if pod.node_name:
            self._start(pod)
        if pod.deletion_deadline is not None:
            self._results[pod.uid].state = "Deleted"
            self._plan(pod.deletion_deadline, partial(self._end, pod.uid), pod.uid)

    def attempt_started(self, pods: int, first_time: int) -> None:
        self._decisions += pods
        self._tried += first_time
        self._progress(self._tried, max(self._tried, self._expected))

    def bound(self, pod: Pod, node_name: str) -> None:
        super().bound(pod, node_name)
        self._start(self.pods[pod.uid])

    def _start(self, pod: Pod) -> None:
        result, item = self._results[pod.uid], self._items[pod.uid]
        result.state, result.node, result.bound = "Running", pod.node_name, self._elapsed
        self._changed_at = self.now
        if pod.annotations or pod.runtime is not None:
            with item.blamed():
                seconds = timing.run_seconds(pod, item.manifest)
            if seconds is not None:
                self._plan((pod.started or self.now) + seconds, partial(self._end, pod.uid), pod.uid)

    def evicted(self, victim: Victim) -> None:
        super().evicted(victim)
        pod, item = victim.pod, self._items[victim.pod.uid]
        result = self._results[pod.uid]
        result.state = "Evicted"
        started = pod.started or self._scenario.start + (result.bound or 0)
        result.lost_seconds = round(max(self.now - started, 0.0), 3)
        preemptor = None if victim.preemptor.uid == pod.uid else victim.preemptor.key
        self._evictions.append(
            Eviction(
                at=self._elapsed,
                pod=pod.key,
                node=victim.node_name,
                preemptor=preemptor,
                queue=self.view.queue_of(pod.uid),
                preemptor_queue=self.view.queue_of(victim.preemptor.uid) if preemptor else None,
            )
        )
        with item.blamed():
            leaves = self.now + timing.shutdown_seconds(pod, item.manifest)
        self._plan(leaves, partial(self._end, pod.uid), pod.uid)
        if _is_replaced_early(pod):
            self._plan(self.now, partial(self.add, self._controllers.replace(pod, item)))

    def _note_plan(self, trace: Trace) -> None:
        if trace.is_moving:
            self._destinations = {pod.uid: to for pod, _, to in trace.moves}

    def moved(self, victim: Victim) -> None:
        """The pod goes and comes back as an evicted one does, but is counted apart."""
        self.evicted(victim)
        self._results[victim.pod.uid].state = "Moved"
        gone, to = self._evictions.pop(), self._destinations[victim.pod.uid]
        self._moves.append(
            Move(at=gone.at, pod=gone.pod, node=gone.node, destination=to, beneficiary=victim.preemptor.key)
        )

    def _end(self, uid: str) -> None:
        pod, result, item = self.pods[uid], self._results[uid], self._items.pop(uid)
        result.ended, result.queue = self._elapsed, self.view.queue_of(uid)
        if result.state == "Running":
            result.state = "Succeeded"
            self.claims.release(self.update(pod, phase="Succeeded", ended=self.now))
            self.add(self._controllers.follow(pod, item))
            return
        self.delete(pod)
        if result.state in ("Evicted", "Moved") and not _is_replaced_early(pod):
            self.add(self._controllers.replace(pod, item))

    def _result(self) -> Run:
        unserved = set()
        for uid in self._items if self._has_queues else ():
            if self.view.frameworks.get(self.pods[uid].scheduler_name):
                self._results[uid].queue = self.view.queue_of(uid)
        for uid, condition in self.view.conditions().items():
            self._results[uid].reason, self._results[uid].message = condition.reason, condition.message
            if condition.reason == NOT_SERVED:
                unserved.add(self.pods[uid].scheduler_name)
        if unserved:
            names = ", ".join(sorted(unserved))
            self.notes[f"Pods that name {names} stay pending. Pass --profile muster to schedule them."] = None
        duration = round(self._changed_at - self._scenario.start, 3)
        nodes = [
            NodeResult(name=item.view.name, arrived=item.arrival, allocatable=dict(item.view.allocatable))
            for item in self._scenario.items
            if isinstance(item.view, Node) and item.arrival <= duration
        ]
        pods = list(self._results.values())
        run = measure(self._name, pods, nodes, self._evictions, self._decisions, duration)
        run.moves, run.summary.moved = self._moves, len(self._moves)
        return run


def _is_replaced_early(pod: Pod) -> bool:
    """A ReplicaSet does not wait for a terminating pod to go."""
    return pod.controller is not None and pod.controller.kind in ("ReplicaSet", "ReplicationController")
