from typing import Self

from pydantic import Field, model_validator

from muster.api.faults import Fault, InvalidSpec
from muster.api.model import MAX_INT32
from muster.framework import (
    CycleState,
    Diagnosis,
    Model,
    Pod,
    PostFilterPlugin,
    Preempt,
    PreEnqueuePlugin,
    Reads,
    Status,
    Watch,
    unschedulable,
)
from muster.plugins.base import BuiltInPlugin
from muster.state.budgets import Budgets

REASON_NEVER = "preemption: not eligible due to preemptionPolicy=Never."


class DefaultPreemptionArgs(Model):
    min_candidate_nodes_percentage: int = Field(default=10, ge=0, le=100)
    """The share of the nodes on which eviction might help to find victims for, before choosing one."""
    min_candidate_nodes_absolute: int = Field(default=100, ge=0, le=MAX_INT32)
    """The fewest nodes to find victims for, before choosing one."""

    @model_validator(mode="after")
    def _some_node_is_a_candidate(self) -> Self:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            message = "cannot be 0 when minCandidateNodesAbsolute is"
            raise InvalidSpec([Fault(("minCandidateNodesPercentage",), message)])
        return self


class DefaultPreemption(BuiltInPlugin, PreEnqueuePlugin, PostFilterPlugin):
    """Makes room for a pod, or for a whole gang, by evicting pods of lower priority."""

    Args = DefaultPreemptionArgs
    args: DefaultPreemptionArgs
    reads = Reads.CLUSTER
    watches = (
        Watch(
            "policy/v1",
            "PodDisruptionBudget",
            ("spec.selector", "status.currentHealthy", "status.disruptionsAllowed", "status.disruptedPods"),
        ),
    )

    def pre_enqueue(self, pod: Pod) -> None:
        """A preemptor needs no gate here, but profiles written for kube-scheduler name this point."""

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preempt | Status:
        self.cluster.index(Budgets).expire(self.handle.now())
        return Preempt(self._candidates) if pod.may_preempt else unschedulable(REASON_NEVER)

    def _candidates(self, nodes: int) -> int:
        share = nodes * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute, 1)
