import heapq
from functools import cached_property
from operator import attrgetter

import numpy as np
from pydantic import Field

from muster.api.names import LabelKey, ObjectName
from muster.framework import (
    MAX_NODE_SCORE,
    CycleState,
    Handle,
    Model,
    Pod,
    PreFilterPlugin,
    Reads,
    Rows,
    ScorePlugin,
    Status,
    Vector,
)
from muster.plugins.base import BuiltInPlugin
from muster.plugins.gpu_fragmentation.history import History
from muster.plugins.gpu_fragmentation.measure import Measure
from muster.plugins.gpu_fragmentation.needs import Gpus

# A raw score counts in this part of a GPU, and saturates where normalizing it would overflow.
_RESOLUTION = 1e-7
_MAX_RAW = 2**54


class GpuFragmentationArgs(Model):
    resources: list[LabelKey] = ["nvidia.com/gpu", "amd.com/gpu"]
    """The extended resources that are GPUs."""
    device_classes: list[ObjectName] = ["gpu.nvidia.com", "gpu.amd.com"]
    """The DeviceClasses whose devices are GPUs."""
    half_life_pods: int = Field(default=2000, ge=1, le=25_000)
    """After how many newer GPU pods a pod counts half. After four times as many it is forgotten."""
    max_classes: int = Field(default=48, ge=1, le=256)
    """How many classes of pod are typical. More cost more time."""


class GpuFragmentation(BuiltInPlugin, PreFilterPlugin, ScorePlugin):
    """Prefers the node where a pod least reduces the GPUs that typical pods could use, then the fullest."""

    Args = GpuFragmentationArgs
    args: GpuFragmentationArgs
    reads = Reads.CLUSTER

    def __init__(self, args: GpuFragmentationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._gpus = Gpus(self.cluster, args.resources, args.device_classes)
        self._measure: Measure | None = None

    @cached_property
    def _history(self) -> History:
        """It begins with the pods that are placed, all of which are known by the first attempt."""
        history = History(self.args.half_life_pods)
        placed = (each.pod for each in self.cluster.placements.values() if self._gpus.need(each.pod).gpus)
        for pod in reversed(heapq.nlargest(history.capacity, placed, key=attrgetter("created", "uid"))):
            history.add(pod.uid, self._gpus.class_of(pod))
        return history

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        """Pods that fit nowhere are never scored, and they are the ones to keep room for."""
        self._learn(state, pod)
        return None

    def _learn(self, state: CycleState, pod: Pod) -> None:
        need = state[self] = self._gpus.need(pod)
        if need.gpus and pod.uid not in self._history:
            self._history.add(pod.uid, self._gpus.class_of(pod))

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        if self not in state:  # The profile enables this plugin at Score alone.
            self._learn(state, pod)
        if self._measure is None or self._history.has_drifted:
            self._measure = Measure(self.nodes, self._gpus, self._history.typical(self.args.max_classes))
        scores = self._measure.cost(state[self], rows) / -_RESOLUTION
        return np.minimum(np.maximum(scores, -_MAX_RAW), _MAX_RAW).astype(np.int64)

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        """It rounds down, so only the best nodes get 100, however slight their lead."""
        lowest = scores.min()
        if spread := scores.max() - lowest:
            return (scores - lowest) * MAX_NODE_SCORE // spread
        return np.full_like(scores, MAX_NODE_SCORE)
