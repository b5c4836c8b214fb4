"""The in-tree volume plugins whose work has migrated to CSI drivers."""

from typing import NamedTuple

from muster.objects.node import REGION_LABEL, ZONE_LABEL
from muster.objects.selectors import Labels, Requirement, Selector
from muster.objects.wire import Json
from muster.plugins.volumes.affinity import Affinity

BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION_LABEL = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"

_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class Disk(NamedTuple):
    """What counts once against a node's limit for a driver."""

    driver: str
    handle: str


class Migration(NamedTuple):
    source: str
    """The field that holds such a volume, in a pod or a PersistentVolume."""
    id_field: str
    plugin: str
    driver: str
    zone_label: str = ""
    """The driver's own, if the volume's affinity is translated to it."""


MIGRATIONS = (
    Migration(
        "awsElasticBlockStore",
        "volumeID",
        "kubernetes.io/aws-ebs",
        "ebs.csi.aws.com",
        "topology.ebs.csi.aws.com/zone",
    ),
    Migration("azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    Migration(
        "cinder",
        "volumeID",
        "kubernetes.io/cinder",
        "cinder.csi.openstack.org",
        "topology.cinder.csi.openstack.org/zone",
    ),
    Migration(
        "gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone"
    ),
    Migration("portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)


def migration_of(volume: Json) -> Migration | None:
    """`volume` is one of a pod's, or the spec of a PersistentVolume."""
    return next((each for each in MIGRATIONS if each.source in volume), None)


def in_tree_disk(volume: Json) -> Disk | None:
    migration = migration_of(volume)
    if migration is None:
        return None
    handle: str = volume[migration.source].get(migration.id_field, "")
    return Disk(migration.driver, handle.rpartition("/")[2] if handle.startswith("aws://") else handle)


def driver_of(provisioner: str) -> str:
    return next((each.driver for each in MIGRATIONS if each.plugin == provisioner), provisioner)


def migrated_plugins(csi_node: Json | None) -> list[str]:
    annotations = (csi_node["metadata"].get("annotations") if csi_node else None) or {}
    return str(annotations.get(_MIGRATED_PLUGINS, "")).split(",")


def translate(affinity: Affinity, labels: Labels, zone_label: str) -> Affinity:
    """An in-tree volume's affinity on a node that has migrated: the driver's label names the zone there."""
    keys = {each.key for selector in affinity for each in selector.requirements}
    found = (key for source in (keys, labels) for key in (ZONE_LABEL, BETA_ZONE_LABEL) if key in source)
    zone_key = next(found, ZONE_LABEL)
    renamed = {zone_key: zone_label}
    if zone_key == BETA_ZONE_LABEL:
        renamed[BETA_REGION_LABEL] = REGION_LABEL
    added = []
    if zone_key not in keys and zone_key in labels:
        added.append(Requirement(zone_label, "In", frozenset(labels[zone_key].split(ZONE_SEPARATOR))))

    def rename(each: Requirement) -> Requirement:
        return Requirement(renamed.get(each.key, each.key), each.operator, each.values)

    return tuple(Selector((*map(rename, selector.requirements), *added)) for selector in affinity)
