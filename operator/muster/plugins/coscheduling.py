from collections.abc import Sequence

from pydantic import Field

from muster.api.model import MAX_INT32
from muster.framework import CycleState, Handle, Model, Pod, Quorum, Status, WaitingPod, wait
from muster.framework.gang import CONTROLLER_WATCHES, DEFAULT_RULES, GangPlugin, GangRules
from muster.plugins.priority_sort import PrioritySort


class CoschedulingArgs(Model):
    permit_waiting_time_seconds: int = Field(
        default=DEFAULT_RULES.permit_waiting_time_seconds, ge=1, le=MAX_INT32
    )
    """The longest that a gang waits in Permit, or for a victim whose grace period has ended."""
    reserve_after_seconds: int = Field(default=DEFAULT_RULES.reserve_after_seconds, ge=0, le=MAX_INT32)
    """How long a gang waits before room is kept for it against younger pods of its own priority."""
    max_reservation_seconds: int = Field(default=DEFAULT_RULES.max_reservation_seconds, ge=0, le=MAX_INT32)
    """How long room is kept for a gang before the reservation lapses. 0 means that none is kept."""
    evict_broken_gangs: bool = DEFAULT_RULES.evict_broken_gangs
    """Whether a gang of this profile that preemption pushes below its quorum is evicted whole."""
    restart_broken_after_seconds: int | None = Field(default=None, ge=0, le=MAX_INT32)
    """After how long below its quorum a gang may be evicted whole, to start anew. Absent means never."""
    reserve_for_lone_pods: bool = DEFAULT_RULES.reserve_for_lone_pods
    """Whether room is kept for a batch pod that is in no gang, as it is for a gang."""
    pod_group_backoff_seconds: int = Field(default=0, ge=0)
    """Accepted from the community plugin's profiles, and ignored: a gang is retried when it might fit."""
    pod_group_reject_percentage: int = Field(default=10, ge=0, le=100)
    """Accepted from the community plugin's profiles, and ignored: a gang is planned whole."""


class Coscheduling(PrioritySort, GangPlugin):
    """Starts the pods of a gang together or not at all. Without it, a profile ignores gangs."""

    Args = CoschedulingArgs
    watches = CONTROLLER_WATCHES

    def __init__(self, args: CoschedulingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self.rules = GangRules(*(getattr(args, name) for name in GangRules._fields))

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Every member of a quorum waits for the others."""
        return wait(state.quorum.timeout) if state.quorum else None

    def members_changed(self, quorum: Quorum, waiting: Sequence[WaitingPod]) -> None:
        """All go once no other plugin keeps any of them waiting. If one is rejected, all are."""
        rejection = next((each.rejection for each in waiting if each.rejection), None)
        if rejection or len(waiting) < len(quorum.members):
            for each in waiting:
                each.reject(self.name, rejection[1] if rejection else "another member was rejected")
        elif all(each.deadlines.keys() <= {self.name} for each in waiting):
            for each in waiting:
                each.allow(self.name)
