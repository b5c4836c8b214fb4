from pydantic import Field

from muster.api.model import MAX_INT32
from muster.framework import CycleState, Model, PermitPlugin, Pod, Status, wait
from muster.plugins.priority_sort import PrioritySort


class CoschedulingArgs(Model):
    permit_waiting_time_seconds: int = Field(default=60, ge=1, le=MAX_INT32)
    """The longest that a gang waits in Permit, or for a victim whose grace period has ended."""
    reserve_after_seconds: int = Field(default=300, ge=0, le=MAX_INT32)
    """How long a gang waits before room is kept for it against younger pods of its own priority."""
    max_reservation_seconds: int = Field(default=86400, ge=0, le=MAX_INT32)
    """How long room is kept for a gang before the reservation lapses. 0 means that none is kept."""
    evict_broken_gangs: bool = True
    """Whether a gang of this profile that preemption pushes below its quorum is evicted whole."""
    pod_group_backoff_seconds: int = Field(default=0, ge=0)
    """Accepted from the community plugin's profiles, and ignored: a gang is retried when it might fit."""
    pod_group_reject_percentage: int = Field(default=10, ge=0, le=100)
    """Accepted from the community plugin's profiles, and ignored: a gang is planned whole."""


class Coscheduling(PrioritySort, PermitPlugin):
    """Starts the pods of a gang together or not at all. Without it, a profile ignores gangs."""

    Args = CoschedulingArgs
    args: CoschedulingArgs

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Members wait until the last of the quorum has been reserved, which lets them all go."""
        quorum = state.quorum
        if quorum is None:
            return None
        if pod.uid != quorum.members[-1].uid:
            return wait(quorum.timeout)
        for member in quorum.members[:-1]:
            self.handle.waiting_pods[member.uid].allow(self.name)
        return None
