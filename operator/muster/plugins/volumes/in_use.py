"""Where inline disks and named claims are in use."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from muster.framework import Pod
from muster.plugins.volumes.objects import ClaimKey, named_claims
from muster.plugins.volumes.storage import tally
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement


class Mount(NamedTuple):
    """The use of an inline disk. Two on one node clash unless both are shared."""

    disk: tuple[str, ...]
    is_shared: bool


def mounts_of(pod: Pod) -> Iterator[Mount]:
    for volume in pod.shape.volumes:
        if disk := volume.get("awsElasticBlockStore"):
            yield Mount(("ebs", disk.get("volumeID", "")), False)
        elif disk := volume.get("gcePersistentDisk"):
            yield Mount(("gce", disk.get("pdName", "")), bool(disk.get("readOnly")))
        elif disk := volume.get("iscsi"):
            yield Mount(("iscsi", disk.get("iqn", "")), bool(disk.get("readOnly")))
        elif disk := volume.get("rbd"):
            for monitor in disk.get("monitors") or ():
                image = ("rbd", monitor, disk.get("pool", "rbd"), disk.get("image", ""))
                yield Mount(image, bool(disk.get("readOnly")))


class VolumesInUse(Index):
    def __init__(self, cluster: Cluster) -> None:
        self.rows: dict[Mount | ClaimKey, Counter[int]] = {}
        """Where each inline disk and each named claim is in use."""

    def placed(self, placement: Placement) -> None:
        if placement.pod.shape.volumes:
            self._count(placement, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        if placement.pod.shape.volumes:
            self._count(placement, -1)

    def _count(self, placement: Placement, change: int) -> None:
        for mount in mounts_of(placement.pod):
            tally(self.rows, mount, placement.row, change)
        for key in named_claims(placement.pod):
            tally(self.rows, key, placement.row, change)
