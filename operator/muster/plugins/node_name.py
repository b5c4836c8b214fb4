from collections.abc import Hashable, Iterator

from muster.framework import CycleState, FilterPlugin, Pod, Reads, Rejection, Rows
from muster.plugins.base import BuiltInPlugin

REASON = "node(s) didn't match the requested node name"


class NodeName(BuiltInPlugin, FilterPlugin):
    """Keeps a pod that names its node off all others."""

    reads = Reads.NODE

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.node_name

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if pod.node_name:
            yield Rejection(REASON, ~self.nodes.names().among([pod.node_name], rows), unresolvable=True)
