from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from pydantic import Field

from muster.api.model import MAX_INT32
from muster.api.releases import Behaviour
from muster.framework import (
    SKIP,
    Api,
    ClusterEvent,
    CycleState,
    Handle,
    Hint,
    Model,
    Pod,
    PreBindPlugin,
    PreScorePlugin,
    Rejection,
    ReservePlugin,
    Rows,
    ScorePlugin,
    Status,
    Vector,
    always,
    events,
    unresolvable,
)
from muster.objects.dialects.table import gang_key
from muster.plugins.score_shape import Shape, ShapePoint, score_table
from muster.plugins.volumes import objects, pre_bind
from muster.plugins.volumes.base import VolumePlugin, added_or_updated, is_own_claim, is_relabelled
from muster.plugins.volumes.in_tree import migrated_plugins
from muster.plugins.volumes.matching import Matching
from muster.plugins.volumes.objects import ClaimKey, claims_of, not_found
from muster.plugins.volumes.scoring import storage_scores
from muster.plugins.volumes.shortage import shortage
from muster.plugins.volumes.storage import Promise
from muster.state.arrays import ALL

REASON_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"


_DEFAULT_SHAPE = [ShapePoint(utilization=0, score=10), ShapePoint(utilization=100, score=0)]


class VolumeBindingArgs(Model):
    bind_timeout_seconds: int = Field(default=600, ge=0, le=MAX_INT32)
    """How long a pod, and its gang, wait on their nodes for volumes to be bound or provisioned."""
    shape: Shape | None = None
    """Scores for how much of a volume, or of the room for new ones, a pod's unbound claims would use.

    From Kubernetes 1.37 the default falls from 10 at 0% to 0 at 100%. Before that there is no score.
    """


class VolumeBinding(VolumePlugin, PreScorePlugin, ScorePlugin, ReservePlugin, PreBindPlugin):
    """Keeps a pod where its claims have, or can get, volumes, and has them bound before the pod is."""

    Args = VolumeBindingArgs
    args: VolumeBindingArgs
    reports_every_reason = True
    watches = (
        *(objects.CLAIMS, objects.VOLUMES, objects.CLASSES),
        *(objects.CSI_NODES, objects.CSI_DRIVERS, objects.CAPACITIES),
    )

    def __init__(self, args: VolumeBindingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._latest: tuple[Hashable, Matching] | None = None
        self._is_scoring = bool(args.shape) or handle.release.has(Behaviour.SCORE_STORAGE_CAPACITY)
        self._shape = score_table(args.shape or _DEFAULT_SHAPE)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not (pod.shape.volumes and (claims := claims_of(pod))):
            return SKIP
        for key, is_ephemeral in claims.items():
            if reason := self._why_unusable(pod, key, is_ephemeral):
                return unresolvable(reason)
        if all(claim.is_bound or self.storage.is_delayed(claim) for claim in self.existing_claims(pod)):
            return None
        return unresolvable(REASON_IMMEDIATE)

    def _why_unusable(self, pod: Pod, key: ClaimKey, is_ephemeral: bool) -> str | None:
        claim, named = self.storage.claims.get(key), f'persistentvolumeclaim "{key.name}"'
        if claim is None:
            return (
                f"waiting for ephemeral volume controller to create the {named}"
                if is_ephemeral
                else not_found(key)
            )
        if claim.is_lost:
            return f'{named} bound to non-existent persistentvolume "{claim.volume_name}"'
        if claim.is_deleted:
            return f"{named} is being deleted"
        if is_ephemeral and claim.controller_uid != pod.uid:
            return f"PVC {key.namespace}/{key.name} was not created for pod {pod.key} (pod is not owner)"
        return None

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for reason, rejected in self._matching(pod).rejected.items():
            yield Rejection(reason, rejected[rows], unresolvable=True)

    def choose(self, state: CycleState, pod: Pod, row: int) -> tuple[Promise, ...] | None:
        return tuple(self._matching(pod).promises(row)) or None

    def _matching(self, pod: Pod) -> Matching:
        """Preemption asks about one pod again and again, and its trials seldom touch a promise."""
        key = (pod.uid, self.storage.version, self.nodes.size)
        if self._latest is None or self._latest[0] != key:
            self._latest = (key, Matching(self.storage, pod))
        return self._latest[1]

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        if not any(pod.shape.volumes for pod in pods):
            return None
        within = self.nodes.full(ALL, False)
        within[rows] = True
        return shortage(self.storage, pods, count, within)

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        return None if self._scores(pod) else SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        scores = self.nodes.full(ALL, 0, np.int64)
        if self._scores(pod):
            scores += storage_scores(self._shape, *self._matching(pod).uses())
        return scores[rows]

    def _scores(self, pod: Pod) -> bool:
        return self._is_scoring and bool(pod.shape.volumes and self._unbound_classes(pod))

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if pod.shape.volumes and (promises := self.cluster.placements[pod.uid].choices.get(self.name)):
            state[self] = promises
        return None

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The promises go with the placement."""

    def needs_pre_bind(self, state: CycleState, pod: Pod) -> bool:
        return self in state

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        await pre_bind.keep(state[self], node_name, self.storage, api, self.args.bind_timeout_seconds)

    def events_to_register(self) -> Mapping[str, Hint]:
        return {
            **super().events_to_register(),
            **added_or_updated(objects.VOLUMES.kind, self._may_serve),
            **added_or_updated(objects.CLASSES.kind, self.is_own_class),
            **added_or_updated(objects.CAPACITIES.kind, self._is_own_capacity),
            **added_or_updated(objects.CSI_NODES.kind, _migration_changed),
            "PersistentVolumeClaimUpdate": self._claim_helps,
            "PersistentVolumeDelete": self._has_unbound_claims,  # It may have been set aside for one of them.
            "CSINodeDelete": _migration_changed,
            "CSIDriverUpdate": always,
            "CSIDriverDelete": always,
            events.NODE_UPDATE: is_relabelled,
            events.ASSIGNED_POD_DELETE: self._may_free_a_promise,
        }

    def _unbound_classes(self, pod: Pod) -> set[str]:
        return {claim.class_name for claim in self.existing_claims(pod) if not claim.is_bound}

    def _has_unbound_claims(self, pod: Pod, event: ClusterEvent) -> bool:
        return bool(self._unbound_classes(pod))

    def _claim_helps(self, pod: Pod, event: ClusterEvent) -> bool:
        """Once a claim of the pod's gang is bound, only the published capacity accounts for it."""
        before, after = (each["spec"].get("volumeName") for each in (event.old, event.new))
        if before != after and gang_key(pod) and event.new["metadata"]["namespace"] == pod.namespace:
            return is_own_claim(pod, event) or any(map(self.storage.pools, self._unbound_classes(pod)))
        return is_own_claim(pod, event)

    def _may_serve(self, pod: Pod, event: ClusterEvent) -> bool:
        volume = self.storage.volumes.get(event.new["metadata"]["name"])
        if volume and volume.is_available and volume.class_name in self._unbound_classes(pod):
            return True
        refs = (each["spec"].get("claimRef") or {} for each in (event.old, event.new) if each)
        own = claims_of(pod)
        return self.is_own_volume(pod, event) or any(
            (ref.get("namespace"), ref.get("name")) in own for ref in refs
        )

    def _is_own_capacity(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.new.get("storageClassName") in self._unbound_classes(pod)

    def _may_free_a_promise(self, pod: Pod, event: ClusterEvent) -> bool:
        wanted = self._unbound_classes(pod)
        theirs = map(self.storage.claims.get, claims_of(event.old)) if wanted else ()
        return any(claim is None or (not claim.is_bound and claim.class_name in wanted) for claim in theirs)


def _migration_changed(pod: Pod, event: ClusterEvent) -> bool:
    return migrated_plugins(event.old) != migrated_plugins(event.new)
