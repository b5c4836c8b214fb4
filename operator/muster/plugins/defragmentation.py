import math
from typing import Literal

from pydantic import Field

from muster.api.model import MAX_INT32
from muster.api.names import MOVABLE_ANNOTATION
from muster.framework import CycleState, Diagnosis, Handle, Model, Pod, Reads
from muster.framework.moves import MovePlugin, MoveRules
from muster.plugins.base import BuiltInPlugin

_RECREATING = ("ReplicaSet", "StatefulSet")


class DefragmentationArgs(Model):
    mode: Literal["Report", "Move"] = "Report"
    """With Report, a waiting pod or gang is only told which moves would start it."""
    after_seconds: int = Field(default=60, ge=0, le=MAX_INT32)
    """How long a pod or gang waits before pods are moved for it."""
    min_pod_age_seconds: int = Field(default=300, ge=0, le=MAX_INT32)
    """How long a pod runs before it may be moved."""
    max_moves_per_plan: int = Field(default=8, ge=1, le=1000)
    """The most pods that are moved for one pod or gang."""
    max_moves_per_hour: int = Field(default=60, ge=1, le=MAX_INT32)
    """The most pods that are moved in any hour."""


class Defragmentation(BuiltInPlugin, MovePlugin):
    """Starts a pod or gang that only fragmentation blocks, by moving pods that have opted in to free room."""

    Args = DefragmentationArgs
    args: DefragmentationArgs
    reads = Reads.CLUSTER

    def __init__(self, args: DefragmentationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self.rules = MoveRules(
            args.mode == "Report", args.after_seconds, args.max_moves_per_plan, args.max_moves_per_hour
        )

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> None:
        """It gives no leave to preempt. Moves are looked for once preemption has found nothing."""

    def movable_from(self, pod: Pod, started: float) -> float:
        annotations = pod.annotations
        is_movable = (
            annotations.get(MOVABLE_ANNOTATION) == "true"
            and pod.controller is not None
            and pod.controller.kind in _RECREATING
            and not (pod.has_local_storage or pod.shape.resource_claims)
            and annotations.get("karpenter.sh/do-not-disrupt", "false") == "false"
            and annotations.get("cluster-autoscaler.kubernetes.io/safe-to-evict") != "false"
            and "descheduler.alpha.kubernetes.io/prefer-no-eviction" not in annotations
        )
        return started + self.args.min_pod_age_seconds if is_movable else math.inf
