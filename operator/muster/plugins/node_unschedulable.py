from collections.abc import Hashable, Iterator
from operator import attrgetter

from muster.framework import CycleState, FilterPlugin, Pod, Reads, Rejection, Rows
from muster.objects.wire import Taint
from muster.plugins.base import BuiltInPlugin

REASON = "node(s) were unschedulable"

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(BuiltInPlugin, FilterPlugin):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    reads = Reads.NODE

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.shape.tolerations

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if pod.shape.tolerations.untolerated([_CORDON], "NoSchedule"):
            cordoned = self.nodes.categories("unschedulable", attrgetter("unschedulable"), False)
            yield Rejection(REASON, cordoned.among([True], rows), unresolvable=True)
