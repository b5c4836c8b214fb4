"""Which nodes have the CSI drivers that must be there before a pod is."""

from muster.framework import Mask, Node, Rows
from muster.objects.wire import Json
from muster.plugins.volumes import objects
from muster.state.arrays import ALL
from muster.state.cluster import Cluster
from muster.state.placement import Index


class RequiredDrivers(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._drivers = cluster.stores[objects.CSI_DRIVERS.kind]
        self._csi_nodes = cluster.stores[objects.CSI_NODES.kind]
        self._lacking: dict[str, Mask] = {}
        """By driver."""
        self._csi_nodes.subscribe(self._csi_node_changed)

    def is_required(self, driver: str) -> bool:
        return is_required(self._drivers.get("", driver))

    def lacking(self, driver: str, rows: Rows) -> Mask:
        if len(self._lacking.get(driver, ())) != self._nodes.size:
            names = [each["metadata"]["name"] for each in self._csi_nodes if driver in installed(each)]
            self._lacking[driver] = ~self._nodes.names().among(names, ALL)
        return self._lacking[driver][rows].copy()

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if old is None:
            self._lacking.clear()

    def _csi_node_changed(self, old: Json | None, new: Json | None) -> None:
        for driver in installed(old) ^ installed(new):
            self._lacking.pop(driver, None)


def is_required(csi_driver: Json | None) -> bool:
    return bool(csi_driver and csi_driver.get("spec", {}).get("preventPodSchedulingIfMissing"))


def installed(csi_node: Json | None) -> set[str]:
    return {each["name"] for each in csi_node["spec"].get("drivers") or ()} if csi_node else set()
