from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muster.framework import (
    SKIP,
    ClusterEvent,
    CycleState,
    Handle,
    Hint,
    Pod,
    Rejection,
    Rows,
    Status,
    events,
    unresolvable,
)
from muster.plugins.volumes import objects
from muster.plugins.volumes.base import VolumePlugin
from muster.plugins.volumes.objects import ClaimKey, named_claims, not_found
from muster.plugins.volumes.storage import tally
from muster.state.arrays import ALL
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement

REASON_DISK = "node(s) had no available disk"
REASON_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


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


class VolumeRestrictions(VolumePlugin):
    """Keeps pods from sharing a disk on a node, or a ReadWriteOncePod claim anywhere."""

    watches = (objects.CLAIMS,)

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._in_use = self.cluster.index(VolumesInUse).rows

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.shape.volumes:
            return SKIP
        for key in named_claims(pod):
            if key not in self.storage.claims:
                return unresolvable(not_found(key))
        return None if any(mounts_of(pod)) or any(self._exclusive_claims(pod)) else SKIP

    def _exclusive_claims(self, pod: Pod) -> Iterator[ClaimKey]:
        claims = filter(None, map(self.storage.claims.get, named_claims(pod)))
        return (claim.key for claim in claims if "ReadWriteOncePod" in claim.needs.access_modes)

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        clashes = self.nodes.full(ALL, False)
        for disk, is_shared in mounts_of(pod):
            for other_is_shared in (False,) if is_shared else (False, True):
                clashes[list(self._in_use.get(Mount(disk, other_is_shared), ()))] = True
        yield Rejection(REASON_DISK, clashes[rows])
        if any(key in self._in_use for key in self._exclusive_claims(pod)):
            yield Rejection(REASON_IN_USE, self.nodes.full(rows, True))

    def events_to_register(self) -> Mapping[str, Hint]:
        return {**super().events_to_register(), events.ASSIGNED_POD_DELETE: _shared_a_volume}


def _shared_a_volume(pod: Pod, event: ClusterEvent) -> bool:
    ours, theirs = (
        {*named_claims(each), *(mount.disk for mount in mounts_of(each))} for each in (pod, event.old)
    )
    return not ours.isdisjoint(theirs)
