"""Access to a manifest that no API server has checked: a value of the wrong type is a fault with a path."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from muster.api.faults import Fault, FieldPath, InvalidSpec, quoted

Json = dict[str, Any]
T = TypeVar("T")

_TYPE_NAMES = {
    dict: "a mapping",
    list: "a list",
    str: "a string",
    int: "a whole number",
    bool: "true or false",
}
_PATH_STEP = re.compile(r"(\w+)|\[(\d+)\]")


@dataclass(frozen=True)
class Fields:
    """A mapping, and its path in the manifest. Null counts as absent throughout."""

    data: Json
    path: FieldPath = ()

    def fault(self, key: str, message: str) -> InvalidSpec:
        return InvalidSpec([Fault((*self.path, key), message)])

    def has(self, key: str) -> bool:
        return self.data.get(key) is not None

    def get(self, key: str, default: T) -> T:
        """The value at `key`, which must be of the same type as `default`."""
        value = self.data.get(key)
        return default if value is None else _checked(value, type(default), (*self.path, key))

    def setdefault(self, key: str, default: T) -> T:
        value = self.data[key] = self.get(key, default)
        return value

    def child(self, *keys: str) -> "Fields":
        """The mapping below `keys`. An absent one reads as empty, and writing to it has no effect."""
        fields = self
        for key in keys:
            fields = Fields(fields.get(key, {}), (*fields.path, key))
        return fields

    def made(self, key: str) -> "Fields":
        """The mapping at `key`, which is added if it is absent."""
        return Fields(self.setdefault(key, {}), (*self.path, key))

    def children(self, *keys: str) -> Iterator["Fields"]:
        """The mappings in the list at each of `keys`."""
        for key in keys:
            items: list[object] = self.get(key, [])
            for index, item in enumerate(items):
                path = (*self.path, key, index)
                yield Fields(_checked(item, dict, path), path)

    def strings(self, key: str) -> list[str]:
        items: list[object] = self.get(key, [])
        return [_checked(item, str, (*self.path, key, index)) for index, item in enumerate(items)]

    def string_map(self, key: str) -> dict[str, str]:
        mapping = self.child(key)
        return {name: mapping.get(name, "") for name in mapping.data}


def _checked(value: object, wanted: type[T], path: FieldPath) -> T:
    if type(value) is wanted:
        return value
    hint = "; put it in quotes" if wanted is str and not isinstance(value, dict | list) else ""
    raise InvalidSpec([Fault(path, f"must be {_TYPE_NAMES[wanted]}, not {quoted(value)}{hint}")])


def path_in(text: str) -> FieldPath:
    """The path that a message spells, such as `spec.roles[0].name`."""
    return tuple(key or int(index) for key, index in _PATH_STEP.findall(text))


def copied(value: T) -> T:
    """A deep copy of a JSON value, several times as fast as `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}  # type: ignore[return-value]
    if isinstance(value, list):
        return [copied(item) for item in value]  # type: ignore[return-value]
    return value


def without(value: Any, paths: Collection[FieldPath]) -> Any:
    """A copy of a JSON value that lacks what is at each of `paths`."""
    if not paths or not isinstance(value, dict | list):
        return value
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    below: defaultdict[str | int, set[FieldPath]] = defaultdict(set)
    for path in filter(None, paths):
        below[path[0]].add(path[1:])
    kept = {step: without(item, below[step]) for step, item in entries if () not in below[step]}
    return kept if isinstance(value, dict) else list(kept.values())
