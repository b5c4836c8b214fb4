"""A pod that is being planned, and the plan that comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.engine.pods import PendingPod
from muster.framework.attempt import Attempt
from muster.state.arrays import Mask, Vector
from muster.state.placement import Placement


class Member:
    """One pod of a unit, during one attempt."""

    __slots__ = (
        "attempt",
        "contested",
        "nominated_node",
        "pending",
        "pod",
        "preferred_node",
        "unsure",
        "verdict",
    )

    def __init__(self, pending: PendingPod, attempt: Attempt, nominated_node: str) -> None:
        self.pending = pending
        self.pod = pending.pod
        self.attempt = attempt
        self.nominated_node = nominated_node
        self.preferred_node = nominated_node
        """Taken unscored if it fits."""
        self.contested: Mask | None = None
        """Nodes to take only if no other fits, since that would set back a unit that holds room there."""
        self.unsure: Sequence[Placement] = ()
        """Pods that this one might rely on, which are only held for and may never come."""
        self.verdict: ExtenderVerdict | None = None

    def within_reach(self, nodes: Mask) -> Mask:
        """Those that the uncached filters do not rule out whatever is evicted."""
        reach = nodes.copy()
        for plugin in self.attempt.uncached:
            if len(rows := reach.nonzero()[0]):
                for rejection in self.attempt.rejections(plugin, rows):
                    reach[rows] &= ~(rejection.rows & rejection.unresolvable)
        return reach


@dataclass
class ExtenderVerdict:
    """What extenders have said of a member."""

    accepted: Mask
    rejected: dict[str, Mask]
    """By reason. Nodes in neither were not asked about."""
    scores: Vector
    victims: dict[int, frozenset[str]] | None = None


@dataclass
class Plan:
    """Nodes for enough of a unit's members, in an order in which each passes the filters."""

    members: list[Member]
    placements: list[Placement]
    victims: list[Placement] = field(default_factory=list)
    """The pods that must be gone first."""
    releases: dict[str, float] = field(default_factory=dict)
    """The pods that are gone, but whose devices must be released first. See `PendingReleases.coming`."""


@dataclass
class Effort:
    """The work done in one attempt, in trial placements."""

    spent: int = 0
