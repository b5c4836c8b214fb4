"""The parts of the engine that all the others use."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from muster.engine.decisions import Decision
from muster.engine.gang import Gangs
from muster.engine.holds import Hold, Holds, Nomination
from muster.engine.leftovers import Leftovers
from muster.engine.observer import Observer
from muster.engine.planning.standing import Standings
from muster.engine.queue import Queue
from muster.engine.timers import Timers
from muster.engine.unit import PendingPod
from muster.framework import events
from muster.framework.handle import Handle
from muster.framework.runtime import Framework
from muster.state.cluster import Cluster
from muster.state.placement import Placement

RETRY_UNEXPLAINED_SECONDS = 300.0
"""How often to retry what was turned down by something whose reasons muster cannot see change."""


@dataclass(frozen=True)
class Backoff:
    initial: float = 1.0
    maximum: float = 10.0

    def after(self, failures: int) -> float:
        return min(self.maximum, self.initial * 2.0 ** min(failures - 1, 62))


@dataclass
class Context:
    now: Callable[[], float]
    rng: random.Random
    observer: Observer = field(default_factory=Observer)
    backoff: Backoff = field(default_factory=Backoff)

    def __post_init__(self) -> None:
        self.cluster = Cluster()
        self.handle = Handle(self.cluster, self.now)
        self.frameworks: dict[str, Framework] = {}
        """By scheduler name."""
        self.gangs = Gangs()
        self.holds = Holds(self.cluster)
        self.timers = Timers()
        self.queue = Queue(self.timers, self.observer, self.now)
        self.decisions: list[Decision] = []
        self.pending: dict[str, PendingPod] = {}
        """Every unbound pod, by UID."""
        self.leftovers = Leftovers(self.cluster, self.pending, self._claims_released)

    def standings(self) -> Standings:
        return Standings(self.cluster, self.gangs, self.holds.by_pod, self.frameworks.get)

    def announce(self, event: events.ClusterEvent) -> None:
        if self.queue.is_listening(event.name):
            self.queue.changes.note(event)

    def opened(self, row: int, event_name: str, lasting: bool = True) -> None:
        """A node may take more than it did. Those for whom room is held there get to look first."""
        self.queue.changes.opened([row], event_name, lasting)
        for hold in self.holds.on([row]):
            self.queue.wake(hold.unit, event_name)

    def vacate(self, placement: Placement) -> None:
        """Take a pod off its node for good."""
        self.cluster.remove(placement)
        self.leftovers.note(placement, self.now())
        self.cluster.nodes.release_if_unused(placement.row)
        is_overdue = placement.leaves_by is not None and placement.leaves_by < self.now()
        self.opened(
            placement.row, events.ASSIGNED_POD_DELETE, lasting=is_overdue or not placement.pod.is_batch
        )
        self.announce(events.ClusterEvent(events.ASSIGNED_POD_DELETE, placement.pod, None))

    def _claims_released(self, uid: str) -> None:
        """The queue would wake only the first of the preemptors that are alike, whoever's victim this was."""
        for hold in self.holds.awaiting(uid):
            hold.leftovers.pop(uid, None)
            self.queue.wake(hold.unit, "ResourceClaimUpdate")

    def release(self, hold: Hold | None, successor: list[Placement] | None = None) -> None:
        """Give up a hold. Its room is offered to others, except where `successor` takes it over."""
        if hold is None:
            return
        self.holds.remove(hold)
        kept = {(placement.pod.uid, placement.row) for placement in successor or ()}
        for placement in hold.placements:
            if (placement.pod.uid, placement.row) not in kept:
                self.queue.changes.opened([placement.row], events.ASSIGNED_POD_DELETE)
                self.announce(events.ClusterEvent(events.ASSIGNED_POD_DELETE, placement.pod, None))
        if isinstance(hold, Nomination) and hold.eviction and successor is None:
            hold.eviction.obsolete = True

    def moved_in(self, placements: list[Placement]) -> None:
        """Pods that were only held for are on their nodes now, where a gang can wait for them to end."""
        rows = [placement.row for placement in placements if placement.pod.is_batch]
        self.queue.changes.opened(rows, events.ASSIGNED_POD_ADD, lasting=bool(rows))

    def penalize(self, pending: PendingPod) -> None:
        """Make a pod sit out a backoff, which doubles with every failure."""
        pending.errors += 1
        pending.not_before = self.now() + self.backoff.after(pending.errors)
