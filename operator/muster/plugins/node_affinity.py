from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np

from muster.api import selectors
from muster.framework import (
    SKIP,
    CycleState,
    FilterPlugin,
    Model,
    Pod,
    PreFilterPlugin,
    PreScorePlugin,
    Reads,
    Rejection,
    Rows,
    ScorePlugin,
    Status,
    Vector,
    only_nodes,
    scale_to_max,
    unresolvable,
)
from muster.objects import constraints
from muster.plugins.base import BuiltInPlugin

REASON = "node(s) didn't match Pod's node affinity/selector"
REASON_ENFORCED = "node(s) didn't match scheduler-enforced node affinity"
REASON_CONFLICT = "pod affinity terms conflict"


class NodeAffinityArgs(Model):
    added_affinity: selectors.NodeAffinity | None = None
    """A node affinity that every pod of the profile has, besides its own."""


class NodeAffinity(BuiltInPlugin, PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    """Applies a pod's nodeSelector and node affinity."""

    Args = NodeAffinityArgs
    args: NodeAffinityArgs
    reads = Reads.NODE

    @cached_property
    def _added(self) -> constraints.NodeAffinity:
        added = self.args.added_affinity
        return constraints.NodeAffinity.parse(None, added.model_dump() if added else None)

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.shape.node_affinity

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        affinity = pod.shape.node_affinity
        if not affinity.required:
            return None if affinity.restricts or self._added.restricts else SKIP
        names: set[str] = set()
        for term in affinity.required:
            listed = [requirement.values for requirement in term.names if requirement.operator == "In"]
            if not listed:
                return None
            names |= frozenset.intersection(*listed)
        return only_nodes(names) if names else unresolvable(REASON_CONFLICT)

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for reason, affinity in ((REASON_ENFORCED, self._added), (REASON, pod.shape.node_affinity)):
            if affinity.restricts:
                yield Rejection(reason, ~self.nodes.matching_affinity(affinity, rows), unresolvable=True)

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        return None if pod.shape.node_affinity.preferred or self._added.preferred else SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        scores = self.nodes.full(rows, 0, np.int64)
        for weight, term in (*self._added.preferred, *pod.shape.node_affinity.preferred):
            scores += weight * self.nodes.matching_terms([term], rows)
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        return scale_to_max(scores)
