"""Claims and volumes, and what placed pods have been promised of them."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from muster.objects.group import GangKey
from muster.objects.node import Node
from muster.objects.wire import Json
from muster.plugins.volumes import objects
from muster.plugins.volumes.affinity import Atlas, reaching
from muster.plugins.volumes.in_tree import migrated_plugins, translate
from muster.plugins.volumes.objects import Claim, ClaimKey, Volume, claim_key
from muster.plugins.volumes.supply import Pools, Shelf
from muster.state.arrays import ALL, Mask, Rows
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)

CHOOSER = "VolumeBinding"
"""The plugin under whose name a placement's choices hold its promises."""

_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Draw(NamedTuple):
    """What a new volume for a member of a gang takes of a CSIStorageCapacity."""

    gang: GangKey
    pool_uid: str
    size: int


class Promise(NamedTuple):
    """How an unbound claim is to be bound: to an existing volume, or to one provisioned for a node."""

    claim: ClaimKey
    claim_uid: str
    volume_name: str = ""
    node_name: str = ""
    draw: Draw | None = None


class Storage(Index):
    """A promise holds while its pod is placed and its claim is unbound. After that the API has the facts."""

    def __init__(self, cluster: Cluster) -> None:
        self.claims: dict[ClaimKey, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.version = 0
        """While it is the same, so is every answer."""
        self.nodes = cluster.nodes
        self._stores = stores = cluster.stores
        self._set_aside: dict[ClaimKey, Counter[str]] = {}
        self._promises: dict[ClaimKey, Counter[Promise]] = {}
        self._takers: dict[str, Counter[Promise]] = {}
        self._draws: dict[ClaimKey, Draw] = {}
        self._drawn: dict[GangKey, Counter[str]] = {}
        self._atlas = Atlas(self.nodes)
        self._shelves: dict[str, Shelf] = {}
        self._pools: dict[str, Pools] = {}
        self._migrated: dict[str, Mask] = {}
        self._row_count = self.nodes.size
        stores[objects.CLAIMS.kind].subscribe(self._claim_changed)
        stores[objects.VOLUMES.kind].subscribe(self._volume_changed)
        stores[objects.CAPACITIES.kind].subscribe(self._capacity_changed)
        stores[objects.CSI_NODES.kind].subscribe(self._csi_node_changed)
        stores[objects.CLASSES.kind].subscribe(self._changed)
        stores[objects.CSI_DRIVERS.kind].subscribe(self._changed)

    # Classes

    def storage_class(self, name: str) -> Json | None:
        return self._stores[objects.CLASSES.kind].get("", name)

    def is_delayed(self, claim: Claim) -> bool:
        """Whether the claim waits for the scheduler to say where its volume is to be."""
        mode = (self.storage_class(claim.class_name) or {}).get("volumeBindingMode")
        return not claim.volume_name and mode == "WaitForFirstConsumer"

    def provisioner(self, class_name: str) -> str | None:
        name = (self.storage_class(class_name) or {}).get("provisioner")
        return None if name == _NO_PROVISIONER else name

    def shelf(self, class_name: str) -> Shelf:
        self._follow_growth()
        if class_name not in self._shelves:
            volumes = [
                each for each in self.volumes.values() if each.is_available and each.class_name == class_name
            ]
            self._shelves[class_name] = Shelf(volumes, self._atlas, self._row_count)
            for name in self._takers:
                self._restock(name)
        return self._shelves[class_name]

    def pools(self, class_name: str) -> Pools | None:
        """None unless the class's driver publishes its capacity."""
        driver = self._stores[objects.CSI_DRIVERS.kind].get("", self.provisioner(class_name) or "")
        if not (driver and driver["spec"].get("storageCapacity")):
            return None
        self._follow_growth()
        if class_name not in self._pools:
            capacities = self._stores[objects.CAPACITIES.kind]
            own = [each for each in capacities if each.get("storageClassName") == class_name]
            self._pools[class_name] = Pools(own, self._atlas, self._row_count)
        return self._pools[class_name]

    def drawn_by(self, gang: GangKey) -> Mapping[str, int]:
        """By the pool's UID: the size of the volumes that the gang has been promised and has yet to get."""
        return self._drawn.get(gang, {})

    # Claims and volumes

    def promise(self, claim: Claim) -> Promise | None:
        return next((each for each in self._promises.get(claim.key, ()) if each.claim_uid == claim.uid), None)

    def set_aside_for(self, claim: Claim) -> Volume | None:
        """The volume that leaves an unbound claim no choice, by its claimRef or by a promise."""
        for name in sorted(self._set_aside.get(claim.key, ())):
            volume = self.volumes[name]
            if (
                volume.is_set_aside_for(claim)
                and (volume.class_name, volume.mode) == (claim.class_name, claim.needs.mode)
                and volume.size >= claim.size
                and not volume.is_deleted
            ):
                return volume
        promise = self.promise(claim)
        promised = self.volumes.get(promise.volume_name) if promise else None
        return promised if promised and promised.is_available else None

    def able_to_mount(self, volume: Volume, rows: Rows = ALL) -> Mask:
        """For a volume that is bound. An in-tree volume has another affinity on nodes that have migrated."""
        mask = reaching(self.nodes, volume.affinity, rows)
        if volume.migration and volume.migration.zone_label:
            migrated = self._migrated_nodes(volume.migration.plugin)[rows]
            translated = translate(volume.affinity, volume.labels, volume.migration.zone_label)
            mask[migrated] = reaching(self.nodes, translated, rows)[migrated]
        return mask

    def _migrated_nodes(self, plugin: str) -> Mask:
        self._follow_growth()
        if plugin not in self._migrated:
            csi_nodes = self._stores[objects.CSI_NODES.kind]
            names = [each["metadata"]["name"] for each in csi_nodes if plugin in migrated_plugins(each)]
            self._migrated[plugin] = self.nodes.names().among(names, ALL)
        return self._migrated[plugin]

    # Following the cluster

    def placed(self, placement: Placement) -> None:
        if placement.choices:
            self._count_promises(placement, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        if placement.choices:
            self._count_promises(placement, -1)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if not (old and new and old.labels == new.labels):
            self._forget_columns()

    def _count_promises(self, placement: Placement, change: int) -> None:
        for promise in placement.choices.get(CHOOSER, ()):
            self.version += 1
            tally(self._promises, promise.claim, promise, change)
            if promise.volume_name:
                tally(self._takers, promise.volume_name, promise, change)
                self._restock(promise.volume_name)
            elif promise.draw:
                self._redraw(promise.claim)

    def _redraw(self, key: ClaimKey) -> None:
        """A claim draws once, however many members share it."""
        if old := self._draws.pop(key, None):
            tally(self._drawn, old.gang, old.pool_uid, -old.size)
        holding = filter(self._holds, self._promises.get(key, ()))
        if new := next((each.draw for each in holding if each.draw), None):
            self._draws[key] = new
            tally(self._drawn, new.gang, new.pool_uid, new.size)

    def _restock(self, name: str) -> None:
        volume = self.volumes.get(name)
        if volume and (shelf := self._shelves.get(volume.class_name)):
            shelf.set_free(
                name, volume.is_available and not any(map(self._holds, self._takers.get(name, ())))
            )

    def _holds(self, promise: Promise) -> bool:
        claim = self.claims.get(promise.claim)
        return (
            claim is not None
            and claim.uid == promise.claim_uid
            and claim.volume_name in ("", promise.volume_name)
        )

    def _follow_growth(self) -> None:
        """The table also grows for a pod that names an unknown node, of which no index is told."""
        if self._row_count != self.nodes.size:
            self._forget_columns()

    def _forget_columns(self) -> None:
        self.version += 1
        self._row_count = self.nodes.size
        self._atlas = Atlas(self.nodes)
        self._shelves.clear()
        self._pools.clear()
        self._migrated.clear()

    def _changed(self, old: Json | None, new: Json | None) -> None:
        self.version += 1

    def _claim_changed(self, old: Json | None, new: Json | None) -> None:
        self.version += 1
        key = claim_key(new or old or {})
        if new:
            self.claims[key] = Claim.parse(new)
        else:
            self.claims.pop(key, None)
        for promise in self._promises.get(key, ()):
            self._restock(promise.volume_name)
        self._redraw(key)

    def _volume_changed(self, old: Json | None, new: Json | None) -> None:
        self.version += 1
        if before := old and self.volumes.pop(old["metadata"]["name"], None):
            if before.claim_ref:
                tally(self._set_aside, before.claim_ref.key, before.name, -1)
            if shelf := self._shelves.get(before.class_name):
                shelf.set_free(before.name, False)
        if new:
            volume = Volume.parse(new)
            self.volumes[volume.name] = volume
            if volume.claim_ref:
                tally(self._set_aside, volume.claim_ref.key, volume.name, 1)
            if (
                volume.is_available
                and (shelf := self._shelves.get(volume.class_name))
                and not shelf.has(volume)
            ):
                del self._shelves[volume.class_name]
            self._restock(volume.name)

    def _capacity_changed(self, old: Json | None, new: Json | None) -> None:
        self.version += 1
        if (
            old
            and new
            and all(old.get(key) == new.get(key) for key in ("metadata", "nodeTopology", "storageClassName"))
        ):
            if pools := self._pools.get(new.get("storageClassName", "")):
                pools.resize(new)
            return
        for each in filter(None, (old, new)):
            self._pools.pop(each.get("storageClassName", ""), None)

    def _csi_node_changed(self, old: Json | None, new: Json | None) -> None:
        if migrated_plugins(old) != migrated_plugins(new):
            self.version += 1
            self._migrated.clear()


def tally(table: dict[K, Counter[V]], key: K, value: V, change: int) -> None:
    """Count `value` under `key`, and keep no entry that has come to zero."""
    counts = table.setdefault(key, Counter())
    counts[value] += change
    if not counts[value]:
        del counts[value]
    if not counts:
        del table[key]
