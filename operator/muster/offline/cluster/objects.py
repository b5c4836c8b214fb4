"""The API server of a virtual cluster, for everything but pods, nodes, groups, profiles and queues."""

import itertools
from collections import defaultdict
from collections.abc import Callable

from muster.engine import Scheduler
from muster.framework.handle import RequestFailed
from muster.objects.pod import Pod
from muster.offline.files.fields import Json, copied
from muster.plugins.dynamic_resources.extended import owner_of


class Objects:
    """Every change reaches the scheduler at once. Manifests are replaced, never changed: runs share them.

    It is also the `Api` of the built-in PreBind plugins, for which nothing ever has to be waited for.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self.written: list[Json] = []
        """What PreBind has written, and controllers have yet to see."""
        self.run_controllers: Callable[[], None] = lambda: None
        self.generated: dict[str, str] = {}
        """The name of the claim for each pod's extended resources, by the pod's UID."""
        self._scheduler = scheduler
        self._by_kind: defaultdict[str, dict[tuple[str, str], Json]] = defaultdict(dict)
        self._versions = itertools.count(1)
        self._groups = {each.kind: _group(each.api_version) for each in scheduler.watched}

    def all(self, kind: str) -> dict[tuple[str, str], Json]:
        """By namespace and name."""
        return self._by_kind[kind]

    def put(self, manifest: Json) -> Json:
        """A kind that only shares its name with a watched one, as Volcano's Job does, is not kept."""
        group = _group(manifest["apiVersion"])
        if self._groups.get(manifest["kind"], group) != group:
            return manifest
        metadata = manifest["metadata"] | {"resourceVersion": str(next(self._versions))}
        stored = self._by_kind[manifest["kind"]][_key(manifest)] = manifest | {"metadata": metadata}
        if manifest["kind"] == "ResourceClaim" and (owner := owner_of(manifest)):
            self.generated[owner] = metadata["name"]
        if manifest["kind"] in self._scheduler.watched:
            self._scheduler.update_object(manifest["kind"], stored)
        return stored

    def remove(self, manifest: Json) -> None:
        del self._by_kind[manifest["kind"]][_key(manifest)]
        if manifest["kind"] in self._scheduler.watched:
            self._scheduler.delete_object(manifest["kind"], manifest)

    async def bind(self, pod: Pod, node_name: str) -> None:
        raise RequestFailed(0, "no Bind plugin runs on a virtual cluster")

    async def get(self, api_version: str, kind: str, namespace: str, name: str) -> Json:
        if manifest := self._by_kind[kind].get((namespace, name)):
            return copied(manifest)
        raise RequestFailed(404, f"{kind} {name} not found")

    async def replace(self, manifest: Json, subresource: str | None = None) -> Json:
        self.written.append(self.put(copied(manifest)))
        return copied(self.written[-1])

    async def create(self, manifest: Json) -> Json:
        if _key(manifest) in self._by_kind[manifest["kind"]]:
            raise RequestFailed(409, f"{manifest['kind']} {manifest['metadata']['name']} already exists")
        metadata = manifest["metadata"] | {"uid": f"created-{next(self._versions)}"}
        return await self.replace(manifest | {"metadata": metadata})

    async def patch(self, change: Json, subresource: str | None = None) -> Json:
        """Only pods are patched, and in no field that scheduling reads."""
        return copied(change)

    async def delete(self, manifest: Json) -> None:
        """At once, whatever finalizers the object has."""
        self.remove(await self.get(manifest["apiVersion"], manifest["kind"], *_key(manifest)))

    async def until(self, condition: Callable[[], bool], timeout: float) -> None:
        self.run_controllers()
        if not condition():
            raise TimeoutError


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _key(manifest: Json) -> tuple[str, str]:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
