"""The controllers above a pod."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from muster.api.faults import InvalidSpec
from muster.objects.pod import Pod
from muster.offline.files.fields import Fields, Json


class Controller(NamedTuple):
    """In the namespace of what it controls. A workload that is applied anew keeps its name, not its UID."""

    api_version: str
    kind: str
    name: str


def controller_of(manifest: Json) -> Controller | None:
    """References that are malformed, as they can be in a file, count for nothing."""
    with suppress(InvalidSpec):
        for reference in Fields(manifest).child("metadata").children("ownerReferences"):
            if reference.get("controller", False):
                return Controller(*(reference.get(key, "") for key in ("apiVersion", "kind", "name")))
    return None


class Owners:
    """An owner is known from the references to it, so it need not be among the objects itself."""

    def __init__(self, manifests: Iterable[Json]) -> None:
        self._by_name = {
            (
                each["metadata"].get("namespace"),
                each["apiVersion"],
                each["kind"],
                each["metadata"]["name"],
            ): each
            for each in manifests
        }

    def of(self, pod: Pod) -> Iterator[Controller]:
        """The nearest first."""
        seen = set()
        direct = pod.controller
        owner = Controller(direct.api_version, direct.kind, direct.name) if direct else None
        while owner and owner not in seen:
            seen.add(owner)
            yield owner
            owner = self._above(owner, pod)

    def _above(self, owner: Controller, pod: Pod) -> Controller | None:
        if manifest := self._by_name.get((pod.namespace, *owner)):
            return controller_of(manifest)
        # Dumps often lack ReplicaSets. A Deployment's is named after it and the hash that its pods carry.
        name, _, version = owner.name.rpartition("-")
        if owner.kind == "ReplicaSet" and version == pod.labels.get("pod-template-hash"):
            return Controller("apps/v1", "Deployment", name)
        return None
