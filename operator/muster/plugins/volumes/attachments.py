"""The disks that each node has attached, for its pods or for pods that have left it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from muster.framework import Mask, Node, Pod, Rows, Vector
from muster.objects.wire import Json
from muster.plugins.volumes import objects
from muster.plugins.volumes.in_tree import Disk, driver_of, in_tree_disk
from muster.plugins.volumes.objects import ClaimKey, claim_key, claims_of
from muster.plugins.volumes.storage import Storage, tally
from muster.state.cluster import Cluster
from muster.state.lingering import LingeringIndex
from muster.state.placement import Placement

_UNLIMITED = 2**40


class Attachment(NamedTuple):
    node_name: str
    volume_name: str


class Attachments(LingeringIndex):
    """How many more disks of each driver each node can attach.

    Which disk a claim stands for changes as it is bound, so nodes are not counted up and down. One that
    a change concerns is marked stale, and is recounted when next asked about.

    A VolumeAttachment that no pod on its node uses is idle, and is about to be detached. Its consumer is
    the pod that used it last or, if this scheduler has not seen that pod, a name of its own.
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
        self._absent: dict[int, dict[str, Pod]] = {}
        """By row and UID: the bound pods that a transaction has removed on trial."""
        self._idle: dict[int, dict[Attachment, Disk]] = {}
        self._last_users: dict[Attachment, str] = {}
        self._left_behind: dict[str, set[Attachment]] = {}
        """The inverse of `_last_users`."""
        self._presumed_gone: set[Attachment] = set()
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
        self._idle.pop(row, None)
        limits = limits_of(self._csi_nodes.get("", info.name)) if info.node else {}
        disks = self._note_pods(row) | self._note_attachments(row) if limits else set()
        used = Counter(disk.driver for disk in disks)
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
        """The disks that stay attached whichever pods are on the node, once `_note_pods` has seen those."""
        node_name, disks = self._nodes.infos[row].name, set[Disk]()
        if node_name not in self._attached:
            return disks
        vacated = {disk for pod in self._absent.get(row, {}).values() for disk in self.disks_of(pod)}
        for attacher, name in self._attached[node_name]:
            self._readers[name].add(row)
            if not ((volume := self._storage.volumes.get(name)) and volume.csi_disk):
                continue
            disk, attachment = Disk(attacher, volume.csi_disk.handle), Attachment(node_name, name)
            if disk in vacated or disk in self._disks[row]:
                continue
            self._idle.setdefault(row, {})[attachment] = disk
            if attachment not in self._presumed_gone:
                disks.add(disk)
        return disks

    # What is about to be detached

    def wanted_by(self, pod: Pod) -> bool:
        return bool(pod.shape.volumes) and any(self.is_limited(disk.driver) for disk in self.disks_of(pod))

    def lingers(self, pod: Pod) -> bool:
        return pod.uid in self._left_behind

    def consumers(self) -> Iterable[str]:
        return dict.fromkeys(self._consumer(attachment) for _, attachment, _ in self._every_idle())

    @contextmanager
    def without(self, uids: Iterable[str]) -> Iterator[None]:
        released = set(uids)
        rows = {each: row for row, each, _ in self._every_idle() if self._consumer(each) in released}
        self._presumed_gone.update(rows)
        self._touch(rows.values())
        try:
            yield
        finally:
            self._presumed_gone.difference_update(rows)
            self._touch(rows.values())

    def in_the_way(self, uids: Iterable[str], placements: Iterable[Placement]) -> list[str]:
        """Those of the consumers that have a disk of a driver that a placement needs on the same node."""
        wanted = {(each.row, disk.driver) for each in placements for disk in self.disks_of(each.pod)}
        near = {
            self._consumer(each) for row, each, disk in self._every_idle() if (row, disk.driver) in wanted
        }
        return [uid for uid in uids if uid in near]

    def _every_idle(self) -> list[tuple[int, Attachment, Disk]]:
        self._recount_stale()
        return [(row, *each) for row, idle in self._idle.items() for each in idle.items()]

    def _consumer(self, attachment: Attachment) -> str:
        return self._last_users.get(attachment) or "/".join(attachment)

    def _touch(self, rows: Iterable[int]) -> None:
        """Remembered victims rest on the node's version."""
        for row in set(rows):
            self._stale.add(row)
            self._nodes.touch(row)

    def _leave_behind(self, placement: Placement) -> None:
        """The pod has left its node, and becomes the consumer of the attachments that only it used."""
        info, uid = self._nodes.infos[placement.row], placement.pod.uid
        if not (info.name in self._attached and limits_of(self._csi_nodes.get("", info.name))):
            return
        others = {key for pod in info.pods if pod.shape.volumes for key in claims_of(pod)}
        claims = filter(None, map(self._storage.claims.get, claims_of(placement.pod).keys() - others))
        for attachment in (Attachment(info.name, claim.volume_name) for claim in claims):
            if self._exists(attachment):
                if attachment in self._last_users:
                    self._release(attachment)
                self._last_users[attachment] = uid
                self._left_behind.setdefault(uid, set()).add(attachment)

    def _exists(self, attachment: Attachment) -> bool:
        return any(name == attachment.volume_name for _, name in self._attached.get(attachment.node_name, ()))

    def _release(self, attachment: Attachment) -> None:
        uid = self._consumer(attachment)
        if self._last_users.pop(attachment, None):
            self._left_behind[uid].remove(attachment)
        if not self._left_behind.get(uid):
            self._left_behind.pop(uid, None)
            self.on_release(uid)

    # Following the cluster

    def placed(self, placement: Placement) -> None:
        pod, row = placement.pod, placement.row
        if not pod.shape.volumes:
            return
        self._stale.add(row)
        if (absent := self._absent.get(row)) and absent.pop(pod.uid, None) and not absent:
            del self._absent[row]
        for attachment in self._left_behind.pop(pod.uid, ()):  # It was only being updated.
            del self._last_users[attachment]

    def removed(self, placement: Placement, trial: bool) -> None:
        pod = placement.pod
        if not pod.shape.volumes:
            return
        self._stale.add(placement.row)
        if pod.node_name and trial:
            self._absent.setdefault(placement.row, {})[pod.uid] = pod
        elif pod.node_name:
            self._leave_behind(placement)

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
        for manifest, change in ((new, 1), (old, -1)):
            if manifest and (name := (spec := manifest["spec"])["source"].get("persistentVolumeName")):
                attachment = Attachment(spec.get("nodeName", ""), name)
                tally(self._attached, attachment.node_name, (spec.get("attacher", ""), name), change)
                self._node_is_stale(attachment.node_name)
                if change < 0 and not self._exists(attachment):
                    self._release(attachment)

    def _csi_node_changed(self, old: Json | None, new: Json | None) -> None:
        self._node_is_stale((new or old or {})["metadata"]["name"])

    def _node_is_stale(self, name: str) -> None:
        if info := self._nodes.find(name):
            self._stale.add(info.row)


def limits_of(csi_node: Json | None) -> dict[str, int]:
    drivers = csi_node["spec"].get("drivers", ()) if csi_node else ()
    counts = {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
    return {driver: count for driver, count in counts.items() if count is not None}
