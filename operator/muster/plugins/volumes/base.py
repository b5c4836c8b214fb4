"""What the four plugins have in common."""

from abc import ABC
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from muster.framework import ClusterEvent, Handle, Hint, Pod, PreFilterPlugin, Reads
from muster.framework.planning import Likeness, LikenessFilter
from muster.plugins.base import BuiltInPlugin
from muster.plugins.volumes.likeness import likeness
from muster.plugins.volumes.objects import CLAIMS, Claim, claim_key, claims_of
from muster.plugins.volumes.storage import Storage


class VolumePlugin(BuiltInPlugin, PreFilterPlugin, LikenessFilter, ABC):
    reads = Reads.CLUSTER

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self.storage = self.cluster.index(Storage)

    def cache_key(self, pod: Pod) -> Hashable:
        """Pods of one shape name the same claims, except for those of their ephemeral volumes."""
        return pod.uid if any(claims_of(pod).values()) else pod.shape

    def likeness(self, pods: Sequence[Pod]) -> list[Likeness]:
        return likeness(pods, self.cluster, self.watches)

    def events_to_register(self) -> Mapping[str, Hint]:
        return added_or_updated(CLAIMS.kind, is_own_claim)

    def existing_claims(self, pod: Pod) -> list[Claim]:
        return [claim for key in claims_of(pod) if (claim := self.storage.claims.get(key))]

    def is_own_class(self, pod: Pod, event: ClusterEvent) -> bool:
        name = event.new["metadata"]["name"]
        return any(claim.class_name == name and not claim.is_bound for claim in self.existing_claims(pod))

    def is_own_volume(self, pod: Pod, event: ClusterEvent) -> bool:
        return any(claim.volume_name == event.new["metadata"]["name"] for claim in self.existing_claims(pod))


def added_or_updated(kind: str, hint: Hint) -> dict[str, Hint]:
    return {f"{kind}Add": hint, f"{kind}Update": hint}


def is_relabelled(pod: Pod, event: ClusterEvent) -> bool:
    return bool(event.old.labels != event.new.labels)


def is_own_claim(pod: Pod, event: ClusterEvent) -> bool:
    return claim_key(event.new) in claims_of(pod)
