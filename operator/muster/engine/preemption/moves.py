"""Carries out one plan of moves at a time: hold both ends, then evict one pod after each replacement."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from muster.engine.decisions import ReportPod
from muster.engine.holds.hold import MoveNomination, Nomination
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.pods import PendingPod, PodState
from muster.engine.preemption.by_moving import Move, MovePlan
from muster.engine.preemption.evictions import Evictions
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.teams.teams import Teams
from muster.engine.teams.tree import Queue
from muster.engine.timers import Timers
from muster.engine.unit import Unit
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement

COOLDOWN_SECONDS = 600.0
"""For how long after a plan the other pods of a moved pod's controller are left alone."""
_HOUR = 3600.0
_REMEMBERED_SECONDS = 86400.0


@dataclass(eq=False)
class _Step:
    move: Move
    holder: Unit
    """A unit that is in no queue, for which the destination is held until the replacement comes."""
    evicted_at: float | None = None
    replacement: PendingPod | None = None


class Moves:
    """Owns the plan that is under way, and the record of recent moves by which their rate is bounded."""

    def __init__(
        self,
        cluster: Cluster,
        frameworks: Frameworks,
        teams: Teams,
        queue: SchedulingQueue,
        holds: Holds,
        nominations: Nominations,
        evictions: Evictions,
        timers: Timers,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._frameworks = frameworks
        self._teams = teams
        self._queue = queue
        self._holds = holds
        self._nominations = nominations
        self._evictions = evictions
        self._timers = timers
        self._now = now
        self._nomination: Nomination | None = None
        self._waiting: deque[_Step] = deque()
        self._current: _Step | None = None
        """The pod that has been evicted. Its destination stays held even if the plan ends."""
        self._times: deque[float] = deque()
        self._suspension = (-math.inf, "")
        self._controllers: dict[str, tuple[float, str | None]] = {}
        """By UID: when a pod of each was last moved, or refused, and for which unit."""

    # What may be planned

    def free_from(self, count: int, per_hour: int) -> float:
        """From when so many moves may begin. Infinite while a plan is under way; its end is announced."""
        while self._times and self._times[0] + _HOUR <= self._now():
            self._times.popleft()
        if self._current or self._nomination or count > per_hour:
            return math.inf
        excess = len(self._times) + count - per_hour
        return max(self._times[excess - 1] + _HOUR if excess > 0 else -math.inf, self._suspension[0])

    @property
    def why_suspended(self) -> str:
        return self._suspension[1] if self._now() < self._suspension[0] else ""

    def suspend(self, reason: str) -> None:
        self._suspension = (self._now() + COOLDOWN_SECONDS, reason)

    def movable_from(self, pod: Pod, unit: Unit) -> float:
        """Never for one that may be the replacement of a pod that was moved for the same unit."""
        when, for_whom = self._controllers.get(
            pod.controller.uid if pod.controller else "", (-math.inf, None)
        )
        return (
            math.inf if for_whom == str(unit) and pod.created >= math.floor(when) else when + COOLDOWN_SECONDS
        )

    # The plan

    def start(self, unit: Unit, planned: MovePlan) -> Nomination:
        """Hold both ends. `evict_next` begins the first move."""
        self._nomination = self._nominations.nominate(unit, planned.plan, MoveNomination)
        self._waiting = deque(_Step(move, self._hold(move, None)) for move in planned.moves)
        return self._nomination

    def made_for(self, unit: Unit) -> list[Move]:
        """The moves that are still to be made for a unit."""
        steps = (self._current, *self._waiting) if self._nomination and self._nomination.unit is unit else ()
        return [each.move for each in steps if each]

    def evict_next(self, reports: Callable[[], list[ReportPod]] = list) -> None:
        assert self._nomination
        step, now, unit = self._waiting.popleft(), self._now(), self._nomination.unit
        source, books = step.move.source, self._teams.books
        charge = books.usage.charges.get(source.pod.uid) if books else None
        self._current, step.evicted_at = step, now
        self._times.append(now)
        self._note(source.pod, str(unit))
        to = self._cluster.nodes.infos[step.move.destination.row].name
        later = [each.move.source.pod for each in self._waiting]
        self._evictions.move(
            self._nomination, source, later, reports(), f"to move it to {to}, and so accommodate {unit}"
        )
        # From here on the destination also keeps the quota that the pod had.
        self._holds.release(step.holder, [step.move.destination])
        step.holder = self._hold(step.move, charge.queue if charge else None)
        self._timers.set(self, now + source.pod.grace_period + unit.timeout, self.abandon)

    def welcome(self, unit: Unit) -> None:
        """If the unit is the replacement that is awaited, the destination becomes its nomination."""
        step = self._current
        if step is None or step.replacement or unit.gang or self._holds.of(step.holder) is None:
            return
        (pending,), (source, destination) = unit.members, step.move
        pod = pending.pod
        if (pod.controller, pod.shape) == (source.pod.controller, source.pod.shape):
            step.replacement, placement = pending, Placement(pod, destination.row, self._now())
            self._holds.release(step.holder, [destination])
            self._nominations.add(Nomination(unit, [placement], [source], {}))

    def review(self) -> None:
        """End the plan if any part of it is lost. Otherwise go on, once the last replacement is bound."""
        if self._nomination and not self._is_intact(self._nomination):
            self._end_plan()
        if (step := self._current) and step.replacement and step.replacement.state is PodState.DONE:
            self._end_step()
            if self._waiting and step.replacement.pod.uid in self._cluster.placements:
                self.evict_next()
            else:
                self._end_plan()

    def refused(self, blamed: Iterable[Pod]) -> None:
        """The current eviction has failed, perhaps on account of pods that were to follow."""
        for pod in blamed:
            self._note(pod, None)
        self.abandon()

    def is_moving(self, pod: Pod) -> bool:
        return self._current is not None and self._current.move.source.pod.uid == pod.uid

    def abandon(self) -> None:
        self._end_step()
        self._end_plan()

    def _is_intact(self, nomination: Nomination) -> bool:
        holds = [nomination, *(self._holds.of(each.holder) for each in self._waiting)]
        sources = (each.move.source for each in self._waiting)
        return (
            self._holds.of(nomination.unit) is nomination
            and all(each and not each.disturbed for each in holds)
            and all(
                self._cluster.placements.get(each.pod.uid) is each
                and each.leaves_by is None
                and self._may_move(each)
                for each in sources
            )
        )

    def _may_move(self, source: Placement) -> bool:
        plugin = self._nomination.unit.framework.move_plugin if self._nomination else None
        return plugin is not None and plugin.movable_from(source.pod, source.started_at) <= self._now()

    def _end_step(self) -> None:
        if step := self._current:
            self._current = None
            self._holds.release(step.holder)
            self._timers.cancel(self)
            self._queue.cluster_changed()

    def _end_plan(self) -> None:
        """The unit plans again, from what is true by then."""
        nomination, self._nomination = self._nomination, None
        while self._waiting:
            self._holds.release(self._waiting.pop().holder)
        if nomination and self._holds.of(nomination.unit) is nomination:
            self._holds.disturb(nomination)
        self._queue.cluster_changed()

    def _hold(self, move: Move, queue: Queue | None) -> Unit:
        pod = move.destination.pod
        holder = Unit(self._frameworks[pod.scheduler_name], [PendingPod(pod, 0)], pod.priority, queue)
        self._holds.add(Nomination(holder, [move.destination], [], {}))
        return holder

    def _note(self, pod: Pod, for_whom: str | None) -> None:
        now = self._now()
        self._controllers = {
            key: each for key, each in self._controllers.items() if now < each[0] + _REMEMBERED_SECONDS
        }
        if pod.controller:
            self._controllers[pod.controller.uid] = (
                now,
                for_whom or self._controllers.get(pod.controller.uid, (0, None))[1],
            )
