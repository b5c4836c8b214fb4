from collections.abc import Iterator, Mapping

from muster.framework import SKIP, CycleState, Hint, Pod, Rejection, Rows, Status, events, unresolvable
from muster.objects.node import REGION_LABEL, ZONE_LABEL
from muster.plugins.volumes import objects
from muster.plugins.volumes.base import VolumePlugin, added_or_updated, is_relabelled
from muster.plugins.volumes.in_tree import BETA_REGION_LABEL, BETA_ZONE_LABEL, ZONE_SEPARATOR
from muster.plugins.volumes.objects import ClaimKey, named_claims, not_found

REASON = "node(s) had no available volume zone"

# Each label of a volume, and the label that stands in for it on a node that lacks it.
_LABELS = {
    ZONE_LABEL: ZONE_LABEL,
    REGION_LABEL: REGION_LABEL,
    BETA_ZONE_LABEL: ZONE_LABEL,
    BETA_REGION_LABEL: REGION_LABEL,
}


class VolumeZone(VolumePlugin):
    """Keeps a pod in the zones and regions with which its volumes are labelled."""

    watches = (objects.CLAIMS, objects.VOLUMES, objects.CLASSES)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.shape.volumes:
            return SKIP
        for key in named_claims(pod):
            if reason := self._why_unusable(key):
                return unresolvable(reason)
        return None if any(self._places(pod)) else SKIP

    def _why_unusable(self, key: ClaimKey) -> str | None:
        claim = self.storage.claims.get(key)
        if claim is None:
            return not_found(key)
        if claim.volume_name:
            exists = claim.volume_name in self.storage.volumes
            return None if exists else f'persistentvolume "{claim.volume_name}" not found'
        if not claim.class_name:
            return "PersistentVolumeClaim had no pv name and storageClass name"
        if self.storage.storage_class(claim.class_name) is None:
            return f'storageclass.storage.k8s.io "{claim.class_name}" not found'
        return None if self.storage.is_delayed(claim) else "PersistentVolume had no name"

    def _places(self, pod: Pod) -> Iterator[tuple[str, list[str]]]:
        """Each label that binds the pod, with its allowed values. A malformed label does not."""
        for key in named_claims(pod):
            claim = self.storage.claims.get(key)
            if volume := claim and self.storage.volumes.get(claim.volume_name):
                for label in _LABELS:
                    if all(values := volume.labels.get(label, "").split(ZONE_SEPARATOR)):
                        yield label, values

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        columns = {label: self.nodes.label(label) for label in _LABELS}
        lacks = {label: column.codes[rows] == 0 for label, column in columns.items()}
        outside = self.nodes.full(rows, False)
        for label, values in self._places(pod):
            stands_in = lacks[label] & columns[_LABELS[label]].among(values, rows)
            outside |= ~(columns[label].among(values, rows) | stands_in)
        # A cluster of one zone need not label its nodes.
        unlabelled = (
            lacks[ZONE_LABEL] & lacks[REGION_LABEL] & lacks[BETA_ZONE_LABEL] & lacks[BETA_REGION_LABEL]
        )
        yield Rejection(REASON, outside & ~unlabelled, unresolvable=True)

    def events_to_register(self) -> Mapping[str, Hint]:
        return {
            **super().events_to_register(),
            **added_or_updated(objects.VOLUMES.kind, self.is_own_volume),
            **added_or_updated(objects.CLASSES.kind, self.is_own_class),
            events.NODE_UPDATE: is_relabelled,
        }
