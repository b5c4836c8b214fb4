"""Assumed pods, from Reserve until each has been bound or has failed."""

from collections.abc import Mapping
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from muster.engine.decisions import Assignment, Bind, Condition
from muster.engine.pods import PendingPod
from muster.engine.unit import Unit
from muster.framework.handle import WaitingPod
from muster.state.placement import Placement

WAITING_IN_PERMIT = "WaitingInPermit"


class Phase(IntEnum):
    WAITING = auto()
    """In Reserve or Permit. It can still be called back at once."""
    BINDING = auto()
    """It is in a Bind decision, and only the answer to that can end it."""
    BOUND = auto()
    FAILED = auto()


TRANSITIONS: Mapping[Phase, set[Phase]] = {
    Phase.WAITING: {Phase.BINDING, Phase.FAILED},
    Phase.BINDING: {Phase.BOUND, Phase.FAILED},
    Phase.BOUND: set(),
    Phase.FAILED: set(),
}


class Failure(NamedTuple):
    """Why an assumed pod was not bound."""

    reason: str
    message: str
    backs_off: bool = True


OBSOLETE = Failure("", "", backs_off=False)
"""The plan no longer holds, which is nobody's fault. The pod is planned again at once, and told nothing."""


class AssumedPod:
    """A pod that has its room on a node before it is bound there."""

    __slots__ = ("assignment", "cycle", "failure", "pending", "phase", "placement")

    def __init__(
        self, cycle: "BindingCycle", pending: PendingPod, placement: Placement, assignment: Assignment
    ) -> None:
        self.cycle = cycle
        self.pending = pending
        self.placement = placement
        self.assignment = assignment
        self.phase = Phase.WAITING
        self.failure: Failure | None = None

    def move(self, phase: Phase, failure: Failure | None = None) -> None:
        if phase not in TRANSITIONS[self.phase]:
            raise RuntimeError(f"{self.pending.pod.key} cannot go from {self.phase.name} to {phase.name}")
        self.phase, self.failure = phase, failure
        self.cycle.unfinished -= not TRANSITIONS[phase]
        self.cycle.failure = self.cycle.failure or (failure if failure and failure.reason else None)


class BindingCycle:
    """The pods of one plan, like kube-scheduler's binding cycle. It ends when each is BOUND or FAILED."""

    def __init__(self, unit: Unit, attempted_at: float, started: float) -> None:
        self.unit = unit
        self.attempted_at = attempted_at
        self.started = started
        self.pods: list[AssumedPod] = []
        self.size = 0
        self.unfinished = 0
        self.failure: Failure | None = None
        """The first that has something to say."""
        self.waits: dict[AssumedPod, WaitingPod] = {}
        """What Permit plugins see of the pods that are WAITING."""
        self.binds: list[Bind] = []
        self.quorum: BindingCycle | None = None
        """For a spare member, the cycle of its gang's quorum, which must be bound first."""
        self.spares: list[BindingCycle] = []

    def add(self, pending: PendingPod, placement: Placement, assignment: Assignment) -> AssumedPod:
        self.pods.append(assumed := AssumedPod(self, pending, placement, assignment))
        self.size += 1
        self.unfinished += 1
        return assumed

    def drop_bound(self) -> None:
        """Once it has ended. Its pods refer back to it, so only the garbage collector could free them."""
        self.pods = self.pods_in(Phase.FAILED)

    def pods_in(self, phase: Phase) -> list[AssumedPod]:
        return [each for each in self.pods if each.phase is phase]

    @cached_property
    def needs_pre_bind(self) -> bool:
        """Whether any pod does, which the others then wait for. Raises PluginError."""
        assignments = (each.assignment for each in self.pods)
        return any(self.unit.framework.pre_binders(each.state, each.pod) for each in assignments)

    def blocker(self) -> tuple[AssumedPod, str] | None:
        """A pod that is not allowed yet, and the plugin that it waits for. The gang's plugin comes last."""
        gang_plugin = self.unit.framework.gang_plugin
        waits = [(each, plugin) for each, waiting in self.waits.items() for plugin in list(waiting.deadlines)]
        return min(waits, key=lambda wait: bool(gang_plugin and wait[1] == gang_plugin.name), default=None)

    def progress(self) -> Condition:
        """What the cycle waits for, in words."""
        if blocker := self.blocker():
            return Condition(
                WAITING_IN_PERMIT, f"the pod {blocker[0].pending.pod.name} waits for the plugin {blocker[1]}"
            )
        return Condition(
            "Binding", f"{self.size} {'members are' if self.size > 1 else 'member is'} being bound"
        )

    def turned_down(self, pod_name: str, reason: str) -> Failure:
        return Failure("Unschedulable", self.unit.turned_down(pod_name, reason))
