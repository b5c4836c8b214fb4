"""The plugin author's API.

The names in `__all__`, and `muster.testing`, are muster's only public Python interface. Everything
else may change in any release.
"""

from muster.api.model import Duration, Model
from muster.framework.diagnosis import Diagnosis
from muster.framework.events import ClusterEvent, Hint, Watch, always
from muster.framework.handle import Api, CycleState, Handle, Quorum, RequestFailed, WaitingPod
from muster.framework.per_node import NodeFilterPlugin, NodeScorePlugin
from muster.framework.plugin import (
    MAX_NODE_SCORE,
    BindPlugin,
    FilterPlugin,
    PermitPlugin,
    Plugin,
    PostBindPlugin,
    PostFilterPlugin,
    PreBindPlugin,
    Preempt,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    Queued,
    QueueSortPlugin,
    Reads,
    ReservePlugin,
    ScorePlugin,
    scale_to_max,
)
from muster.framework.status import SKIP, Rejection, Status, only_nodes, unresolvable, unschedulable, wait
from muster.framework.views import ClusterView, LabelColumn, NodeRow, Nodes, Objects, ResourceColumn, Shape
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.state.arrays import Mask, Rows, Vector

__all__ = [
    "MAX_NODE_SCORE",
    "SKIP",
    "Api",
    "BindPlugin",
    "ClusterEvent",
    "ClusterView",
    "CycleState",
    "Diagnosis",
    "Duration",
    "FilterPlugin",
    "Handle",
    "Hint",
    "LabelColumn",
    "Mask",
    "Model",
    "Node",
    "NodeFilterPlugin",
    "NodeRow",
    "NodeScorePlugin",
    "Nodes",
    "Objects",
    "PermitPlugin",
    "Plugin",
    "Pod",
    "PostBindPlugin",
    "PostFilterPlugin",
    "PreBindPlugin",
    "PreEnqueuePlugin",
    "PreFilterPlugin",
    "PreScorePlugin",
    "Preempt",
    "QueueSortPlugin",
    "Queued",
    "Quorum",
    "Reads",
    "Rejection",
    "RequestFailed",
    "ReservePlugin",
    "ResourceColumn",
    "Rows",
    "ScorePlugin",
    "Shape",
    "Status",
    "Vector",
    "WaitingPod",
    "Watch",
    "always",
    "only_nodes",
    "scale_to_max",
    "unresolvable",
    "unschedulable",
    "wait",
]
