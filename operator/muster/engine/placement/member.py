"""A pod that is being planned, and the plan that comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.engine.pods import PendingPod
from muster.framework.attempt import Attempt
from muster.objects.shape import PodShape
from muster.state.arrays import Mask, Vector
from muster.state.placement import Placement

MAX_WORK = 50_000
WORK_A_MEMBER = 30
"""An attempt may take MAX_WORK steps, and this many more for each member."""
MAX_VAIN_REVISING = 20_000
"""The steps that it may spend besides on revisions of its members' choices that fail."""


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
        "within",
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
        self.within: Mask | None = None
        """The nodes that its queue lets it use, if not all."""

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
    """Nodes for enough of a unit's members, in an order in which each passes the filters.

    Of members that need each other, the first passes them but for its partner, which comes later.
    """

    members: list[Member]
    placements: list[Placement]
    victims: list[Placement] = field(default_factory=list)
    """The pods that must be gone first."""
    releases: dict[str, float] = field(default_factory=dict)
    """The pods that are gone, but whose devices must be released first. See `PendingReleases.coming`."""
    surplus: list[Placement] = field(default_factory=list)
    """For a reservation, stand-ins that take what minResources asks for beyond the members' requests."""

    @property
    def is_nominated(self) -> bool:
        return bool(self.members[0].nominated_node)

    @property
    def room(self) -> list[Placement]:
        return self.placements + self.surplus

    def local_filters(self) -> list[Attempt]:
        """An attempt for each shape of member. Empty if any filter reads more than a node and its pods."""
        attempts = list({member.pod.shape: member.attempt for member in self.members}.values())
        return [] if any(each.uncached for each in attempts) else attempts


class OverBudget(Exception):
    """An attempt has done all the work that one may."""


class Effort:
    """The work of one attempt. It is counted, not timed, so that runs repeat."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.spent = 0
        """In trial placements, which is what bounds backtracking."""
        self.work = 0
        """In steps, each about one pass of the filters over one node. That bounds the whole attempt."""
        self.vain_revising = 0
        self.limit = MAX_WORK + WORK_A_MEMBER * len(members)
        self._weight = max([_weight(member.pod.shape) for member in members])

    @property
    def is_running_out(self) -> bool:
        """Whether to settle for what has been found, rather than look for better."""
        return 2 * self.work > self.limit

    def charge(self, trials: int, steps: int) -> None:
        self.spent += trials
        self.work += steps * self._weight
        if self.work > self.limit:
            raise OverBudget


def _weight(shape: PodShape) -> int:
    """How many steps one pass of the filters counts as. Affinity terms are matched in bulk."""
    rules = len(shape.spread_constraints) + len(shape.volumes) + len(shape.resource_claims)
    return 1 + rules // 8 + len(shape.affinity_terms) // 256
