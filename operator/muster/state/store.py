"""The objects of one kind that are few or cold enough to keep as plain manifests."""

from collections.abc import Callable, Iterator

from muster.objects.wire import Json

Listener = Callable[[Json | None, Json | None], None]
"""Told of the old and the new version of an object. None stands for an object that does not exist."""


class Store:
    def __init__(self) -> None:
        self.version = 0
        self._objects: dict[tuple[str, str], Json] = {}
        self._listeners: list[Listener] = []

    def get(self, namespace: str, name: str) -> Json | None:
        """The namespace of a cluster-scoped object is ""."""
        return self._objects.get((namespace, name))

    def __iter__(self) -> Iterator[Json]:
        return iter(self._objects.values())

    def __len__(self) -> int:
        return len(self._objects)

    def subscribe(self, listener: Listener) -> None:
        """Tell `listener` of every object now, and of every change from now on."""
        self._listeners.append(listener)
        for manifest in self:
            listener(None, manifest)

    def put(self, namespace: str, name: str, new: Json | None) -> None:
        old = self._objects.pop((namespace, name), None)
        if new is not None:
            self._objects[namespace, name] = new
        self.version += 1
        for listener in self._listeners:
            listener(old, new)
