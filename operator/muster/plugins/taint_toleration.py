from collections.abc import Hashable, Iterator

import numpy as np

from muster.framework import (
    MAX_NODE_SCORE,
    CycleState,
    FilterPlugin,
    Pod,
    PreScorePlugin,
    Reads,
    Rejection,
    Rows,
    ScorePlugin,
    Vector,
    scale_to_max,
)
from muster.plugins.base import BuiltInPlugin

REASON = "node(s) had untolerated taint(s)"


class TaintToleration(BuiltInPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    """Keeps a pod off nodes whose taints it does not tolerate, and away from PreferNoSchedule ones."""

    reads = Reads.NODE

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.shape.tolerations

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        yield Rejection(REASON, self.nodes.repelling(pod.shape.tolerations, rows), unresolvable=True)

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> None:
        """There is nothing to prepare, but profiles written for kube-scheduler name this point."""

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        untolerated = pod.shape.tolerations.untolerated
        return self.nodes.taints().map(lambda taints: untolerated(taints, "PreferNoSchedule"), rows, np.int64)

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        return MAX_NODE_SCORE - scale_to_max(scores)
