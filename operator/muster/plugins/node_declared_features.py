from collections.abc import Hashable, Iterator
from operator import attrgetter

from muster.framework import (
    SKIP,
    CycleState,
    FilterPlugin,
    Pod,
    PreFilterPlugin,
    Reads,
    Rejection,
    Rows,
    Status,
)
from muster.plugins.base import BuiltInPlugin

REASON = "node(s) didn't match Pod's required features"


class NodeDeclaredFeatures(BuiltInPlugin, PreFilterPlugin, FilterPlugin):
    """Keeps a pod off nodes whose kubelet does not declare a feature that its spec uses."""

    reads = Reads.NODE

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.shape.node_features

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.shape.node_features else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        declared = self.nodes.categories("declared features", attrgetter("declared_features"), ())
        needed = set(pod.shape.node_features)
        yield Rejection(REASON, ~declared.map(needed.issubset, rows), unresolvable=True)
