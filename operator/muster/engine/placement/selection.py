"""The choice of a node among those that fit, like kube-scheduler's selectHost."""

import random

import numpy as np
from numpy.typing import NDArray

from muster.engine.placement.member import Member
from muster.state.arrays import Mask
from muster.state.cluster import Cluster

# kube-scheduler's floors for sampling.
_MIN_FEASIBLE_NODES = 100
_MIN_PERCENTAGE = 5


class HostSelector:
    """It lasts from one attempt to the next only to remember where the last sample of nodes ended."""

    def __init__(self, cluster: Cluster, rng: random.Random) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._rng = rng
        self._scan_start = 0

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
        if member.contested is not None:
            rows = _without(rows, member.contested[rows])
        if not member.verdict:
            rows = self.sample(member, rows)
        if len(rows) == 1:
            return int(rows[0])
        totals = -member.attempt.capacity(rows, each_row=True) if pack else member.attempt.ranking(rows)
        if member.verdict:
            totals = totals + member.verdict.scores[rows]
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
