"""ResourceSlices, as allocation sees them."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from muster.objects.selectors import NodeTerm, node_terms
from muster.objects.wire import Json

Value = tuple[str, Any]
"""The name of a type, such as "version", and a value of that type."""

_SLICE_FIELDS = {"driver", "pool", "nodeName", "nodeSelector", "allNodes", "devices"}
_DEVICE_FIELDS = {"name", "attributes", "capacity"}
_ATTRIBUTE_TYPES = {"int", "bool", "string", "version"}


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Traits:
    """All that selectors and constraints can see of a device, under fully qualified names. Interned."""

    __slots__ = ("__weakref__", "attributes", "capacity", "driver")

    def __init__(self, driver: str, attributes: Json, capacity: Json) -> None:
        self.driver = driver
        self.attributes = _qualified(driver, attributes, _ATTRIBUTE_TYPES)
        self.capacity = _qualified(driver, capacity, {"value"})


class Device(NamedTuple):
    id: DeviceId
    traits: Traits
    slice: "Slice"
    unsupported: str
    """A field of the device or its slice that muster does not implement, if there is one."""


class Slice:
    __slots__ = ("devices", "generation", "name", "node_name", "pool", "pool_size", "terms")

    def __init__(self, manifest: Json) -> None:
        spec = manifest["spec"]
        driver, pool = sys.intern(spec["driver"]), sys.intern(spec["pool"]["name"])
        self.name: str = manifest["metadata"]["name"]
        self.pool = (driver, pool)
        self.generation: int = spec["pool"].get("generation", 0)
        self.pool_size: int = spec["pool"].get("resourceSliceCount", 1)
        self.node_name: str = spec.get("nodeName") or ""
        self.terms: tuple[NodeTerm, ...] | None = (
            node_terms(spec["nodeSelector"]) if spec.get("nodeSelector") else None
        )
        """With neither these nor a node name, every node reaches the devices."""
        unsupported = next(other_fields(spec, _SLICE_FIELDS), "")
        self.devices = [
            Device(
                DeviceId(driver, pool, sys.intern(device["name"])),
                _traits(driver, device),
                self,
                unsupported or next(_unsupported(device), ""),
            )
            for device in spec.get("devices") or ()
        ]


def other_fields(value: Json, known: set[str]) -> Iterator[str]:
    """Listing what is understood also catches the features of releases to come."""
    return (field for field, content in value.items() if content and field not in known)


def _unsupported(device: Json) -> Iterator[str]:
    yield from other_fields(device, _DEVICE_FIELDS)
    for value in (device.get("attributes") or {}).values():
        yield from other_fields(value, _ATTRIBUTE_TYPES)
    for value in (device.get("capacity") or {}).values():
        yield from other_fields(value, {"value"})


_interned: WeakValueDictionary[bytes, Traits] = WeakValueDictionary()


def _traits(driver: str, device: Json) -> Traits:
    parts = (driver, device.get("attributes") or {}, device.get("capacity") or {})
    key = msgspec.json.encode(parts)
    traits = _interned.get(key)
    if traits is None:
        traits = _interned[key] = Traits(*parts)
    return traits


def _qualified(driver: str, values: Json, types: set[str]) -> dict[str, Value]:
    return {
        sys.intern(name if "/" in name else f"{driver}/{name}"): (
            kind,
            str(value) if kind == "value" else value,
        )
        for name, typed in values.items()
        for kind, value in typed.items()
        if kind in types
    }
