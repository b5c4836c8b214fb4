from collections.abc import Iterator, Mapping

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
from muster.plugins.volumes.in_use import Mount, VolumesInUse, mounts_of
from muster.plugins.volumes.objects import ClaimKey, named_claims, not_found
from muster.state.arrays import ALL

REASON_DISK = "node(s) had no available disk"
REASON_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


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
