"""Filter and Score for authors who would rather look at one node at a time. They cost a call a node."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from muster.framework.handle import CycleState
from muster.framework.plugin import FilterPlugin, ScorePlugin
from muster.framework.status import Code, Rejection, Status
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.state.arrays import Rows, Vector


class NodeFilterPlugin(FilterPlugin, ABC):
    @abstractmethod
    def filter_node(self, pod: Pod, node: Node, placed: list[Pod]) -> Status | None:
        """None lets the pod onto the node, beside the pods that are placed there."""

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        infos = self.nodes.each(rows)
        rejected: dict[Status, list[int]] = {}
        for position, info in enumerate(infos):
            if info.node and (status := self.filter_node(pod, info.node, info.pods)) is not None:
                if not isinstance(status, Status):
                    raise TypeError(f"filter_node returned a {type(status).__name__}, not a Status or None")
                rejected.setdefault(status, []).append(position)
        for status, positions in rejected.items():
            mask = np.zeros(len(infos), np.bool_)
            mask[positions] = True
            yield Rejection(status.reason, mask, status.code is Code.UNRESOLVABLE)


class NodeScorePlugin(ScorePlugin, ABC):
    @abstractmethod
    def score_node(self, pod: Pod, node: Node, placed: list[Pod]) -> int:
        """From 0 to 100, unless `normalize_score` brings it there."""

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        infos = self.nodes.each(rows)
        return np.array(
            [self.score_node(pod, info.node, info.pods) if info.node else 0 for info in infos], np.int64
        )
