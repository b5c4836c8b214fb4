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
    always,
    events,
)
from muster.plugins.volumes import objects
from muster.plugins.volumes.attachments import Attachments, limits_of
from muster.plugins.volumes.base import VolumePlugin, added_or_updated, is_own_claim
from muster.plugins.volumes.drivers import RequiredDrivers, installed, is_required
from muster.plugins.volumes.objects import ClaimKey, claims_of, not_found

REASON = "node(s) exceed max volume count"


class NodeVolumeLimits(VolumePlugin):
    """Keeps a pod off nodes that cannot attach more volumes of a CSI driver, or lack a required one."""

    watches = (
        objects.CLAIMS,
        objects.VOLUMES,
        objects.CLASSES,
        objects.CSI_NODES,
        objects.CSI_DRIVERS,
        objects.ATTACHMENTS,
    )

    def __init__(self, args: None, handle: Handle) -> None:
        super().__init__(args, handle)
        self._attachments = self.cluster.index(Attachments)
        self._drivers = self.cluster.index(RequiredDrivers)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.shape.volumes:
            return SKIP
        is_limited = any(
            self._attachments.is_limited(disk.driver) or self._drivers.is_required(disk.driver)
            for disk in self._attachments.disks_of(pod)
        )
        return None if is_limited or self._missing_claim(pod) else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if key := self._missing_claim(pod):
            reason = f"looking up PVC {key.namespace}/{key.name}: {not_found(key)}"
            yield Rejection(reason, self.nodes.full(rows, True), unresolvable=True)
        disks = self._attachments.disks_of(pod)
        for driver in sorted(filter(self._drivers.is_required, {disk.driver for disk in disks})):
            yield Rejection(
                f"{driver} CSI driver is not installed on the node", self._drivers.lacking(driver, rows)
            )
        yield Rejection(REASON, self._attachments.exceeded_by(disks, rows))

    def _missing_claim(self, pod: Pod) -> ClaimKey | None:
        return next((key for key in claims_of(pod) if key not in self.storage.claims), None)

    def events_to_register(self) -> Mapping[str, Hint]:
        return {
            **super().events_to_register(),
            **added_or_updated(objects.VOLUMES.kind, self.is_own_volume),
            "PersistentVolumeClaimUpdate": _may_change_a_disk,
            "PersistentVolumeClaimDelete": always,
            "PersistentVolumeDelete": always,
            "StorageClassDelete": always,
            **added_or_updated(objects.CSI_NODES.kind, _drivers_changed),
            "CSIDriverUpdate": _was_required,
            "CSIDriverDelete": _was_required,
            "CSINodeDelete": always,
            "VolumeAttachmentDelete": always,
            events.ASSIGNED_POD_DELETE: _had_volumes,
        }


def _may_change_a_disk(pod: Pod, event: ClusterEvent) -> bool:
    """Once bound, the claim of a pod that is placed may turn out to be of another driver."""
    before, after = (each["spec"].get("volumeName") for each in (event.old, event.new))
    return before != after or is_own_claim(pod, event)


def _drivers_changed(pod: Pod, event: ClusterEvent) -> bool:
    return limits_of(event.old) != limits_of(event.new) or installed(event.old) != installed(event.new)


def _was_required(pod: Pod, event: ClusterEvent) -> bool:
    return is_required(event.old)


def _had_volumes(pod: Pod, event: ClusterEvent) -> bool:
    return bool(event.old.shape.volumes)
