from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from muster.framework import (
    SKIP,
    ClusterEvent,
    CycleState,
    Handle,
    Hint,
    Mask,
    Node,
    Pod,
    Rejection,
    Rows,
    Status,
    Vector,
    always,
    events,
)
from muster.objects.wire import Json
from muster.plugins.volumes import objects
from muster.plugins.volumes.base import VolumePlugin, added_or_updated, is_own_claim
from muster.plugins.volumes.drivers import RequiredDrivers, installed, is_required
from muster.plugins.volumes.in_tree import Disk, driver_of, in_tree_disk
from muster.plugins.volumes.objects import ClaimKey, claim_key, claims_of, not_found
from muster.plugins.volumes.storage import Storage, tally
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement

REASON = "node(s) exceed max volume count"

_UNLIMITED = 2**40


class Attachments(Index):
    """How many more disks of each driver each node can attach.

    Which disk a claim stands for changes as it is bound, so nodes are not counted up and down. One that
    a change concerns is marked stale, and is recounted when next asked about.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._storage = cluster.index(Storage)
        self._nodes = cluster.nodes
        self._csi_nodes = cluster.stores[objects.CSI_NODES.kind]
        self._attached: dict[str, Counter[tuple[str, str]]] = {}
        """By node: the attacher and the volume's name of each VolumeAttachment."""
        self._stale: set[int] = set()
        self._readers: defaultdict[ClaimKey | str, set[int]] = defaultdict(set)
        """The rows whose count rests on a claim, or on a volume of some name."""
        self._disks: dict[int, set[Disk]] = {}
        self._rows: dict[Disk, Counter[int]] = {}
        self._room: dict[str, Vector] = {}
        cluster.stores[objects.CLAIMS.kind].subscribe(self._claim_changed)
        cluster.stores[objects.VOLUMES.kind].subscribe(self._volume_changed)
        cluster.stores[objects.CLASSES.kind].subscribe(self._class_changed)
        cluster.stores[objects.ATTACHMENTS.kind].subscribe(self._attachment_changed)
        self._csi_nodes.subscribe(self._csi_node_changed)

    def disks_of(self, pod: Pod) -> set[Disk]:
        return set(filter(None, (*map(self._disk_of, claims_of(pod)), *map(in_tree_disk, pod.shape.volumes))))

    def _disk_of(self, key: ClaimKey) -> Disk | None:
        claim = self._storage.claims.get(key)
        if claim is None:
            return None
        if volume := self._storage.volumes.get(claim.volume_name):
            return volume.csi_disk or volume.in_tree_disk
        provisioner = self._storage.provisioner(claim.class_name)
        return Disk(driver_of(provisioner), f"the volume to come for {key}") if provisioner else None

    def is_limited(self, driver: str) -> bool:
        """False only if no node limits the driver."""
        self._recount_stale()
        return driver in self._room

    def exceeded_by(self, disks: set[Disk], rows: Rows) -> Mask:
        exceeded = self._nodes.full(rows, False)
        for driver in filter(self.is_limited, {disk.driver for disk in disks}):
            own = [disk for disk in disks if disk.driver == driver]
            new = np.full(self._nodes.size, len(own))
            for disk in own:
                new[list(self._rows.get(disk, ()))] -= 1
            exceeded |= new[rows] > np.maximum(self._column(driver)[rows], 0)
        return exceeded

    def _column(self, driver: str) -> Vector:
        column = self._room.get(driver, np.zeros(0, np.int64))
        if missing := self._nodes.size - len(column):
            column = self._room[driver] = np.pad(column, (0, missing), constant_values=_UNLIMITED)
        return column

    def _recount_stale(self) -> None:
        while self._stale:
            self._recount(self._stale.pop())

    def _recount(self, row: int) -> None:
        info = self._nodes.infos[row]
        for disk in self._disks.pop(row, ()):
            tally(self._rows, disk, row, -1)
        limits = _limits(self._csi_nodes.get("", info.name)) if info.node else {}
        used = (
            Counter(disk.driver for disk in self._note_pods(row) | self._note_attachments(row))
            if limits
            else Counter()
        )
        for driver in {*limits, *self._room}:
            self._column(driver)[row] = limits.get(driver, _UNLIMITED) - used[driver]

    def _note_pods(self, row: int) -> set[Disk]:
        disks = self._disks[row] = set()
        for pod in self._nodes.infos[row].pods:
            if pod.shape.volumes:
                disks |= self.disks_of(pod)
                for key in claims_of(pod):
                    self._readers[key].add(row)
                    if (claim := self._storage.claims.get(key)) and claim.volume_name:
                        self._readers[claim.volume_name].add(row)
        for disk in disks:
            tally(self._rows, disk, row, 1)
        return disks

    def _note_attachments(self, row: int) -> set[Disk]:
        disks = set()
        for attacher, name in self._attached.get(self._nodes.infos[row].name, ()):
            self._readers[name].add(row)
            if (volume := self._storage.volumes.get(name)) and volume.csi_disk:
                disks.add(Disk(attacher, volume.csi_disk.handle))
        return disks

    def placed(self, placement: Placement) -> None:
        if placement.pod.shape.volumes:
            self._stale.add(placement.row)

    def removed(self, placement: Placement, trial: bool) -> None:
        if placement.pod.shape.volumes:
            self._stale.add(placement.row)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if old is None or new is None:
            self._stale.add(row)

    def _claim_changed(self, old: Json | None, new: Json | None) -> None:
        self._stale.update(self._readers.pop(claim_key(new or old or {}), ()))

    def _volume_changed(self, old: Json | None, new: Json | None) -> None:
        self._stale.update(self._readers.pop((new or old or {})["metadata"]["name"], ()))

    def _class_changed(self, old: Json | None, new: Json | None) -> None:
        self._stale.update(self._disks)

    def _attachment_changed(self, old: Json | None, new: Json | None) -> None:
        for attachment, change in ((old, -1), (new, 1)):
            if attachment and (name := (spec := attachment["spec"])["source"].get("persistentVolumeName")):
                tally(self._attached, spec.get("nodeName", ""), (spec.get("attacher", ""), name), change)
                self._node_is_stale(spec.get("nodeName", ""))

    def _csi_node_changed(self, old: Json | None, new: Json | None) -> None:
        self._node_is_stale((new or old or {})["metadata"]["name"])

    def _node_is_stale(self, name: str) -> None:
        if info := self._nodes.find(name):
            self._stale.add(info.row)


def _limits(csi_node: Json | None) -> dict[str, int]:
    drivers = csi_node["spec"].get("drivers", ()) if csi_node else ()
    counts = {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
    return {driver: count for driver, count in counts.items() if count is not None}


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
    return _limits(event.old) != _limits(event.new) or installed(event.old) != installed(event.new)


def _was_required(pod: Pod, event: ClusterEvent) -> bool:
    return is_required(event.old)


def _had_volumes(pod: Pod, event: ClusterEvent) -> bool:
    return bool(event.old.shape.volumes)
