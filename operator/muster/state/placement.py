"""A pod on a node, and the indexes that follow pods as they come and go."""

from collections.abc import Mapping
from enum import IntEnum, auto
from types import MappingProxyType
from typing import Any

from muster.objects.node import Node
from muster.objects.pod import Pod

NO_CHOICES: Mapping[str, Any] = MappingProxyType({})


class PlacementState(IntEnum):
    TRIAL = auto()
    """Part of a plan. It is on its node only inside a transaction."""
    HELD = auto()
    """Room is kept for the pod, by a nomination or a reservation."""
    ASSUMED = auto()
    """From Reserve until the watch shows the pod bound."""
    BOUND = auto()


class Placement:
    """A pod that takes up room on a node. Only the Cluster writes to it."""

    __slots__ = ("choices", "evicted_at", "placed_at", "pod", "row", "state")

    def __init__(self, pod: Pod, row: int, placed_at: float, choices: Mapping[str, Any] = NO_CHOICES) -> None:
        self.pod = pod
        self.row = row
        self.state = PlacementState.TRIAL
        self.placed_at = placed_at
        self.choices = choices
        """What each plugin, by name, chose for the pod on this node, such as volumes or devices."""
        self.evicted_at: float | None = None
        """When this scheduler decided to evict the pod, which the watch shows only later."""

    @property
    def leaves_by(self) -> float | None:
        """When the grace period ends, if the pod is on its way out."""
        if self.pod.deletion_deadline is None and self.evicted_at is not None:
            return self.evicted_at + self.pod.grace_period
        return self.pod.deletion_deadline

    @property
    def ends_by(self) -> float | None:
        """When the pod will be gone at the latest, if it has said."""
        if self.leaves_by is not None or self.pod.runtime is None:
            return self.leaves_by
        return self.started_at + self.pod.runtime

    @property
    def started_at(self) -> float:
        return self.pod.started or self.pod.bound_at or self.placed_at

    def __repr__(self) -> str:
        return f"<{self.pod.key} on row {self.row}>"


class Index:
    """Derived state that the cluster keeps up to date, through trials and rollbacks alike.

    Get one with `cluster.index(TheClass)`, which constructs it with the cluster and tells it of what
    is there already. `removed` must exactly undo `placed`, and no method may raise.
    """

    def placed(self, placement: Placement) -> None:
        pass

    def removed(self, placement: Placement, trial: bool) -> None:
        """`trial` is true if a transaction asks what would be if the pod were gone, and may put it back."""

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        pass
