from muster.framework import Pod, PreEnqueuePlugin, Reads, Status, unresolvable
from muster.plugins.base import BuiltInPlugin


class SchedulingGates(BuiltInPlugin, PreEnqueuePlugin):
    """Keeps a pod out of the queue while it has scheduling gates."""

    reads = Reads.CLUSTER

    def pre_enqueue(self, pod: Pod) -> Status | None:
        return unresolvable(f"waiting for scheduling gates: [{' '.join(pod.gates)}]") if pod.gates else None
