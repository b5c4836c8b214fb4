"""A pod that is being planned, and the choosing of its node."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from muster.engine.unit import PendingPod
from muster.framework.attempt import Attempt
from muster.state.arrays import Mask, Vector
from muster.state.cluster import Cluster
from muster.state.placement import Placement

# kube-scheduler's floors for sampling.
_MIN_FEASIBLE_NODES = 100
_MIN_PERCENTAGE = 5


class Member:
    __slots__ = ("advice", "attempt", "pending", "pod", "preferred_node", "unsure")

    def __init__(self, pending: PendingPod, attempt: Attempt) -> None:
        self.pending = pending
        self.pod = pending.pod
        self.attempt = attempt
        self.preferred_node = pending.nominated_node
        """Taken unscored if it fits."""
        self.unsure: Sequence[Placement] = ()
        """Pods that this one might rely on, which are only held for and may never come."""
        self.advice: Advice | None = None

    def within_reach(self, nodes: Mask) -> Mask:
        """Those that the filters which look beyond one node do not rule out whatever is evicted."""
        reach = nodes.copy()
        for plugin in self.attempt.distant:
            if len(rows := reach.nonzero()[0]):
                for rejection in self.attempt.rejections(plugin, rows):
                    reach[rows] &= ~(rejection.rows & rejection.unresolvable)
        return reach


@dataclass
class Advice:
    """What extenders have said of a member."""

    accepted: Mask
    rejected: dict[str, Mask]
    """By reason. Nodes in neither were not asked about."""
    scores: Vector
    victims: dict[int, frozenset[str]] | None = None


@dataclass
class Plan:
    """It has been tried and rolled back. The placements are in an order in which each passes the filters."""

    members: list[Member]
    placements: list[Placement]
    victims: list[Placement] = field(default_factory=list)
    """The pods that must be gone first."""
    leftovers: dict[str, float] = field(default_factory=dict)
    """The pods that are gone, but whose devices must be released first. See `Leftovers.coming`."""


@dataclass
class Effort:
    """The work done in one attempt, in trial placements."""

    spent: int = 0


class Chooser:
    def __init__(self, cluster: Cluster, rng: random.Random) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._rng = rng
        self._scan_start = 0
        self.avoided: Mask | None = None
        """Nodes to take only if no other fits."""

    def feasible(self, member: Member, within: Mask | None) -> NDArray[np.intp]:
        rows = member.attempt.feasible(within)
        if member.unsure and len(rows):
            with self._cluster.transaction() as transaction:
                for placement in member.unsure:
                    if self._cluster.placements.get(placement.pod.uid) is placement:
                        transaction.remove(placement)
                rows = np.intersect1d(rows, member.attempt.feasible(within), assume_unique=True)
        return rows

    def choose(
        self, member: Member, rows: NDArray[np.intp], pack: bool = False, avoided: Mask | None = None
    ) -> int:
        """The best of some feasible rows: by the profile's scores, or with `pack`, the tightest."""
        if avoided is not None:
            rows = _without(rows, avoided[rows])
        if member.preferred_node and (info := self._nodes.find(member.preferred_node)) and info.row in rows:
            return info.row
        if member.pending.refused_on:
            rows = _without(rows, self._nodes.names().among(member.pending.refused_on, rows))
        if self.avoided is not None:
            rows = _without(rows, self.avoided[rows])
        if not member.advice:
            rows = self.sample(member, rows)
        if len(rows) == 1:
            return int(rows[0])
        totals = -member.attempt.capacity(rows, each_row=True) if pack else member.attempt.ranking(rows)
        if member.advice:
            totals = totals + member.advice.scores[rows]
        best = (totals == totals[totals.argmax()]).nonzero()[0]
        return int(rows[best[self._rng.randrange(len(best))]])

    def sample(self, member: Member, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The rows that percentageOfNodesToScore lets be scored. Each scan starts where the last ended."""
        percentage = member.attempt.framework.profile.spec.percentage_of_nodes_to_score
        if percentage is None:
            return rows
        nodes = self._nodes.count
        percentage = percentage or max(_MIN_PERCENTAGE, 50 - nodes // 125)
        wanted = max(_MIN_FEASIBLE_NODES, nodes * percentage // 100)
        if len(rows) <= wanted:
            return rows
        feasible = np.zeros(self._nodes.size, np.bool_)
        feasible[rows] = True
        order = np.roll(self._nodes.scan_order(), -self._scan_start)
        found = feasible[order].nonzero()[0]
        self._scan_start = (self._scan_start + int(found[wanted])) % nodes
        return np.sort(order[found[:wanted]])


def _without(rows: NDArray[np.intp], unwanted: Mask) -> NDArray[np.intp]:
    return rows if unwanted.all() else rows[~unwanted]
