from collections.abc import Hashable

import numpy as np

from muster.framework import MAX_NODE_SCORE, CycleState, Handle, Node, Pod, Reads, Rows, ScorePlugin, Vector
from muster.plugins.base import BuiltInPlugin
from muster.state.cluster import Cluster
from muster.state.placement import Index

# The range of image sizes over which the score rises. The upper end is for each container.
_MIN_BYTES = 23 * 2**20
_MAX_BYTES = 1000 * 2**20


class Image:
    __slots__ = ("rows", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        """As the first node to have it reported it."""
        self.rows: list[int] = []


class Images(Index):
    def __init__(self, cluster: Cluster) -> None:
        self.by_name: dict[str, Image] = {}

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        before, after = (old.images if old else {}), (new.images if new else {})
        if before == after:
            return
        for name in before.keys() - after.keys():
            self.by_name[name].rows.remove(row)
            if not self.by_name[name].rows:
                del self.by_name[name]
        for name in after.keys() - before.keys():
            self.by_name.setdefault(name, Image(after[name])).rows.append(row)


class ImageLocality(BuiltInPlugin, ScorePlugin):
    """Prefers the nodes that have a pod's images already, the more so the larger and commoner they are."""

    reads = Reads.NODE

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._images = self.cluster.index(Images).by_name

    def cache_key(self, pod: Pod) -> Hashable:
        """An image's worth depends on all nodes, so it is part of the key. A node's score is then its own."""
        worths = self._worths(pod)
        return (worths, len(pod.shape.images)) if worths else None

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        totals = np.zeros(self.nodes.size, np.int64)
        highest = _MAX_BYTES * max(len(pod.shape.images), 1)
        for name, worth in self._worths(pod):
            totals[self._images[name].rows] += min(worth, highest)
        return (
            (totals[rows].clip(_MIN_BYTES, highest) - _MIN_BYTES) * MAX_NODE_SCORE // (highest - _MIN_BYTES)
        )

    def _worths(self, pod: Pod) -> tuple[tuple[str, int], ...]:
        """Rare images count for less, or every replica would follow the first onto its node."""
        worths = []
        for name in pod.shape.images:
            tagged = name if name.rfind(":") > name.rfind("/") else f"{name}:latest"
            if image := self._images.get(tagged):
                worths.append((tagged, max(0, int(image.size * (len(image.rows) / self.nodes.count)))))
        return tuple(worths)
