"""When pods' volumes differ only in name, as those of a StatefulSet's pods do."""

from collections import Counter
from collections.abc import Iterable, Sequence

from muster.framework import Pod, Watch
from muster.framework.planning import Likeness
from muster.plugins.volumes.in_use import VolumesInUse
from muster.plugins.volumes.objects import ClaimKey, claims_of
from muster.plugins.volumes.storage import Storage
from muster.state.cluster import Cluster

_CLAIM_SOURCES = {"persistentVolumeClaim", "ephemeral"}


def likeness(pods: Sequence[Pod], cluster: Cluster, watches: Iterable[Watch]) -> list[Likeness]:
    storage, in_use = cluster.index(Storage), cluster.index(VolumesInUse).rows
    versions = tuple(cluster.stores[watch.kind].version for watch in watches)
    users = Counter(key for pod in pods for key in claims_of(pod))
    answers = []
    for pod in pods:
        claims = [_of_claim(key, users[key] == 1 and key not in in_use, storage) for key in claims_of(pod)]
        inline = [repr(volume) for volume in pod.shape.volumes if _CLAIM_SOURCES.isdisjoint(volume)]
        answers.append(Likeness((versions, *claims, *inline), all(each.is_local for each in claims)))
    return answers


def _of_claim(key: ClaimKey, is_own: bool, storage: Storage) -> Likeness:
    """A claim that a pod has to itself counts by what it asks, and any other by its name."""
    claim = storage.claims.get(key)
    if claim is None:
        return Likeness(key, is_local=False)
    if volume := storage.volumes.get(claim.volume_name):
        if not is_own:
            return Likeness(key, is_local="ReadWriteOncePod" not in claim.needs.access_modes)
        disk = volume.csi_disk or volume.in_tree_disk
        place = (volume.affinity, volume.migration, *sorted(volume.labels.items()))
        return Likeness((place, disk and disk.driver, claim.needs.access_modes), is_local=True)
    if not is_own or claim.selected_node or storage.promise(claim) or storage.set_aside_for(claim):
        return Likeness(key, is_local=False)
    # Members on different nodes compete for the volumes that exist, and for a limited pool.
    is_unlimited = not (storage.shelf(claim.class_name).volumes or storage.pools(claim.class_name))
    return Likeness((claim.class_name, claim.size, claim.needs), is_local=is_unlimited)
