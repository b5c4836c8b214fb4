"""Claims and volumes as scheduling sees them, and the fields of each kind that are kept."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from muster.framework import Pod, Watch
from muster.objects.quantity import amount
from muster.objects.selectors import Labels, Selector
from muster.objects.wire import Json
from muster.plugins.volumes.affinity import Affinity, volume_affinity
from muster.plugins.volumes.in_tree import MIGRATIONS, Disk, Migration, in_tree_disk, migration_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"

_COMMON = (
    *("metadata.annotations", "metadata.deletionTimestamp", "metadata.resourceVersion", "status.phase"),
    *("spec.accessModes", "spec.storageClassName", "spec.volumeAttributesClassName", "spec.volumeMode"),
)
CLAIMS = Watch(
    "v1",
    "PersistentVolumeClaim",
    (*_COMMON, "metadata.ownerReferences", "spec.resources.requests", "spec.selector", "spec.volumeName"),
)
VOLUMES = Watch(
    "v1",
    "PersistentVolume",
    (
        *_COMMON,
        *("metadata.labels", "spec.capacity", "spec.claimRef", "spec.nodeAffinity"),
        *("spec.csi.driver", "spec.csi.volumeHandle", *(f"spec.{each.source}" for each in MIGRATIONS)),
    ),
)
_STORAGE = "storage.k8s.io/v1"
CLASSES = Watch(_STORAGE, "StorageClass", ("allowedTopologies", "provisioner", "volumeBindingMode"))
CSI_NODES = Watch(_STORAGE, "CSINode", ("metadata.annotations", "spec.drivers"))
CSI_DRIVERS = Watch(_STORAGE, "CSIDriver", ("spec.preventPodSchedulingIfMissing", "spec.storageCapacity"))
CAPACITIES = Watch(
    _STORAGE, "CSIStorageCapacity", ("capacity", "maximumVolumeSize", "nodeTopology", "storageClassName")
)
ATTACHMENTS = Watch(
    _STORAGE, "VolumeAttachment", ("spec.attacher", "spec.nodeName", "spec.source.persistentVolumeName")
)


class ClaimKey(NamedTuple):
    namespace: str
    name: str


class ClaimRef(NamedTuple):
    key: ClaimKey
    uid: str
    """Empty if the volume was set aside for whichever claim comes to have that name."""


class Needs(Struct, frozen=True, cache_hash=True):
    """What a claim asks of a volume that nobody has set aside for it, besides its class and size."""

    mode: tuple[str, str]
    """The volume mode and the attributes class."""
    access_modes: frozenset[str]
    selector: Selector


class Claim(Struct, frozen=True, gc=False, kw_only=True):
    key: ClaimKey
    uid: str
    resource_version: str
    class_name: str
    size: int
    needs: Needs
    volume_name: str
    is_bound: bool
    is_lost: bool
    is_deleted: bool
    selected_node: str | None
    controller_uid: str | None

    @classmethod
    def parse(cls, manifest: Json) -> "Claim":
        metadata, spec = manifest["metadata"], manifest.get("spec", {})
        annotations = metadata.get("annotations") or {}
        owners = metadata.get("ownerReferences") or ()
        selector = Selector.parse(spec.get("selector") or {})
        return cls(
            key=claim_key(manifest),
            uid=metadata.get("uid", ""),
            resource_version=metadata.get("resourceVersion", ""),
            class_name=annotations.get(_BETA_CLASS, spec.get("storageClassName", "")),
            size=amount("storage", spec.get("resources", {}).get("requests", {}).get("storage")),
            needs=Needs(_mode(spec), frozenset(spec.get("accessModes", ())), selector),
            volume_name=spec.get("volumeName", ""),
            is_bound=bool(spec.get("volumeName")) and _BIND_COMPLETED in annotations,
            is_lost=manifest.get("status", {}).get("phase") == "Lost",
            is_deleted="deletionTimestamp" in metadata,
            selected_node=annotations.get(SELECTED_NODE),
            controller_uid=next((each.get("uid") for each in owners if each.get("controller")), None),
        )

    @property
    def spans_nodes(self) -> bool:
        return not self.needs.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class Volume(Struct, frozen=True, gc=False, kw_only=True):
    name: str
    uid: str
    resource_version: str
    labels: Labels
    class_name: str
    size: int
    mode: tuple[str, str]
    access_modes: frozenset[str]
    affinity: Affinity
    claim_ref: ClaimRef | None
    is_available: bool
    """Whether any claim may have it."""
    is_deleted: bool
    csi_disk: Disk | None
    in_tree_disk: Disk | None
    migration: Migration | None

    @classmethod
    def parse(cls, manifest: Json) -> "Volume":
        metadata, spec = manifest["metadata"], manifest.get("spec", {})
        ref, csi, is_deleted = spec.get("claimRef"), spec.get("csi"), "deletionTimestamp" in metadata
        return cls(
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            resource_version=metadata.get("resourceVersion", ""),
            labels=metadata.get("labels") or {},
            class_name=(metadata.get("annotations") or {}).get(_BETA_CLASS, spec.get("storageClassName", "")),
            size=amount("storage", spec.get("capacity", {}).get("storage")),
            mode=_mode(spec),
            access_modes=frozenset(spec.get("accessModes", ())),
            affinity=volume_affinity(spec),
            claim_ref=None if ref is None else _claim_ref(ref),
            is_available=ref is None
            and not is_deleted
            and manifest.get("status", {}).get("phase") == "Available",
            is_deleted=is_deleted,
            csi_disk=Disk(csi.get("driver", ""), csi.get("volumeHandle", "")) if csi else None,
            in_tree_disk=in_tree_disk(spec),
            migration=migration_of(spec),
        )

    def meets(self, needs: Needs) -> bool:
        return (
            self.mode == needs.mode
            and self.access_modes >= needs.access_modes
            and needs.selector.matches(self.labels)
        )

    def is_set_aside_for(self, claim: Claim) -> bool:
        return self.claim_ref in ((claim.key, claim.uid), (claim.key, ""))


def claim_key(manifest: Json) -> ClaimKey:
    return ClaimKey(manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


def claims_of(pod: Pod) -> dict[ClaimKey, bool]:
    """A pod's claims in order, each with whether it is that of a generic ephemeral volume."""
    claims = {}
    for volume in pod.shape.volumes:
        if source := volume.get("persistentVolumeClaim"):
            claims[ClaimKey(pod.namespace, source.get("claimName", ""))] = False
        elif "ephemeral" in volume:
            claims[ClaimKey(pod.namespace, f"{pod.name}-{volume.get('name', '')}")] = True
    return claims


def named_claims(pod: Pod) -> Iterator[ClaimKey]:
    return (key for key, is_ephemeral in claims_of(pod).items() if not is_ephemeral)


def not_found(key: ClaimKey) -> str:
    return f'persistentvolumeclaim "{key.name}" not found'


def _mode(spec: Json) -> tuple[str, str]:
    return spec.get("volumeMode") or "Filesystem", spec.get("volumeAttributesClassName") or ""


def _claim_ref(ref: Json) -> ClaimRef:
    return ClaimRef(ClaimKey(ref.get("namespace", ""), ref.get("name", "")), ref.get("uid", ""))
