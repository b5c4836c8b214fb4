"""The measure of stranded GPUs: free ones, on nodes with too little left for the pods that want them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from muster.offline.simulate.results import NodeResult, PodResult


class Stranding:
    """The mean over the GPUs that waiting pods ask for or, while none waits, over the run's GPU pods."""

    def __init__(
        self,
        axes: Sequence[str],
        gpu_axes: Sequence[str],
        pods: Sequence[PodResult],
        nodes: Sequence[NodeResult],
    ) -> None:
        """`axes` are the resources that count."""
        self._axes = axes
        self._is_gpu = np.array([axis in gpu_axes for axis in axes])
        wanting = (pod for pod in pods if any(map(pod.requests.get, gpu_axes)))
        shapes = Counter(map(self._shape, wanting))
        self._rows = {shape: row for row, shape in enumerate(shapes)}
        self._shapes = np.array(list(shapes), np.int64).reshape(len(shapes), len(axes))
        sizes = {tuple([node.allocatable.get(axis, 0) for axis in axes]) for node in nodes}
        fits = sum((self._shapes <= size).all(axis=1) for size in sizes) > 0
        self._gpus = self._shapes[:, self._is_gpu].sum(axis=1) * fits
        """A pod that is too large for every node does not wait on fragmentation, and counts for none."""
        self._popularity = np.array(list(shapes.values()), np.int64)
        self._waiting = np.zeros(len(shapes), np.int64)
        self._by_node: dict[str, NDArray[np.int64]] = {}
        self._unusable = np.zeros(len(shapes), np.int64)
        """For each shape, the free GPUs on all the nodes where it does not fit."""

    def wait(self, pod: PodResult, change: int) -> None:
        """The pod begins to wait (1), or ceases to (-1)."""
        if change and (row := self._rows.get(self._shape(pod))) is not None:
            self._waiting[row] += change

    def update(self, node: NodeResult) -> None:
        """What is requested on the node has changed."""
        unusable = self._unusable_on(node)
        self._unusable += unusable - self._by_node.get(node.name, 0)
        self._by_node[node.name] = unusable

    def total(self) -> float:
        """On the nodes as they were last updated."""
        return self._mean(self._unusable)

    def on(self, node: NodeResult) -> float:
        return self._mean(self._unusable_on(node))

    def _mean(self, unusable: NDArray[np.int64]) -> float:
        wanted = self._waiting * self._gpus
        weights = wanted if wanted.any() else self._popularity
        return float(unusable @ weights / max(weights.sum(), 1))

    def _unusable_on(self, node: NodeResult) -> NDArray[np.int64]:
        free = np.array(
            [max(node.allocatable.get(axis, 0) - node.requested.get(axis, 0), 0) for axis in self._axes]
        )
        unusable: NDArray[np.int64] = (self._shapes > free).any(axis=1) * free[self._is_gpu].sum()
        return unusable

    def _shape(self, pod: PodResult) -> tuple[int, ...]:
        return tuple([pod.requests.get(axis, 0) for axis in self._axes])
