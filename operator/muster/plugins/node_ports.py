from collections.abc import Hashable, Iterator

import numpy as np

from muster.framework import (
    SKIP,
    CycleState,
    FilterPlugin,
    Handle,
    Pod,
    PreFilterPlugin,
    Reads,
    Rejection,
    Rows,
    Status,
    Vector,
)
from muster.objects.shape import ANY_ADDRESS, HostPort
from muster.plugins.base import BuiltInPlugin
from muster.state.cluster import Cluster
from muster.state.counts import RowCounts
from muster.state.placement import Index, Placement

REASON = "node(s) didn't have free ports for the requested pod ports"


class PortsInUse(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._users: dict[tuple[str, int], dict[str, RowCounts]] = {}

    def clashing(self, wanted: HostPort) -> Iterator[RowCounts]:
        for address, users in self._users.get(wanted[:2], {}).items():
            if address == wanted.address or ANY_ADDRESS in (address, wanted.address):
                yield users

    def placed(self, placement: Placement) -> None:
        for port in placement.pod.shape.host_ports:
            self._users.setdefault(port[:2], {}).setdefault(port.address, RowCounts()).add(placement.row, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        for port in placement.pod.shape.host_ports:
            by_address = self._users[port[:2]]
            by_address[port.address].add(placement.row, -1)
            if not by_address[port.address]:
                del by_address[port.address]
            if not by_address:
                del self._users[port[:2]]


class NodePorts(BuiltInPlugin, PreFilterPlugin, FilterPlugin):
    """Keeps a pod off nodes on which one of its host ports is taken."""

    reads = Reads.NODE_AND_PODS

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._in_use = self.cluster.index(PortsInUse)

    def cache_key(self, pod: Pod) -> Hashable:
        return pod.shape.host_ports

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.shape.host_ports else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for port in pod.shape.host_ports:
            for users in self._in_use.clashing(port):
                yield Rejection(REASON, users.column(self.nodes.size)[rows] > 0)

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        return self.nodes.full(rows, 1, np.int64) if pod.shape.host_ports else None
