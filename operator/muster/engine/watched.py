"""The kinds that plugins read, and how much of each object is kept."""

from collections.abc import Iterator

from muster.framework.events import Watch
from muster.framework.profile import Registry
from muster.objects.pod import LAST_APPLIED
from muster.objects.wire import Json

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")


class Watched:
    """The watches of every installed plugin, so that no profile edit has to wait for a list."""

    def __init__(self, registry: Registry) -> None:
        self._watches: dict[str, Watch] = {}
        for plugin in registry.plugins.values():
            for watch in plugin.watches:
                other = self._watches.get(watch.kind, watch)
                fields = (
                    {*_IDENTITY, *watch.fields, *other.fields} if watch.fields and other.fields else set()
                )
                self._watches[watch.kind] = watch._replace(fields=tuple(sorted(fields)))

    def __iter__(self) -> Iterator[Watch]:
        return iter(self._watches.values())

    def __contains__(self, kind: str) -> bool:
        return kind in self._watches

    def trim(self, kind: str, manifest: Json) -> Json:
        watch = self._watches[kind]
        if not watch.fields:
            metadata = {key: value for key, value in manifest["metadata"].items() if key != "managedFields"}
            return manifest | {"apiVersion": watch.api_version, "kind": kind, "metadata": metadata}
        trimmed: Json = {}
        for path in watch.fields:
            *parents, leaf = path.split(".")
            source, target = manifest, trimmed
            for step in parents:
                source, target = source.get(step) or {}, target.setdefault(step, {})
            if source.get(leaf) is not None:
                target[leaf] = source[leaf]
        if annotations := trimmed["metadata"].get("annotations"):
            trimmed["metadata"]["annotations"] = {k: v for k, v in annotations.items() if k != LAST_APPLIED}
        return trimmed
