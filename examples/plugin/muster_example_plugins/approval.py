from muster.framework import CycleState, Duration, Model, PermitPlugin, Pod, Status, unschedulable, wait

APPROVAL = "example.com/approval"


class ApprovalArgs(Model):
    timeout: Duration = 600
    """How long a pod keeps its room while it waits."""


class Approval(PermitPlugin):
    """Holds a pod, and so its whole gang, while its annotation example.com/approval says "pending"."""

    Args = ApprovalArgs

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        match pod.annotations.get(APPROVAL, "granted"):
            case "granted":
                return None
            case "pending":
                return wait(self.args.timeout)
            case _:
                return unschedulable("approval was refused")
