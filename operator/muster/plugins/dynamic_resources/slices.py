"""ResourceSlices, as allocation sees them."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from muster.objects.selectors import NodeTerm, node_terms
from muster.objects.wire import Json, Taint
from muster.plugins.dynamic_resources.capacity import Amounts, Capacity, parse_amounts

Value = tuple[str, Any]
"""The name of a type, such as "version", and a value of that type."""

Reach = str | tuple[NodeTerm, ...] | None
"""The nodes that can use a device: one by its name, those that some terms select, or None for all."""

_REACH_FIELDS = {"nodeName", "nodeSelector", "allNodes"}
_SLICE_FIELDS = {"driver", "pool", "devices", "sharedCounters", "perDeviceNodeSelection", *_REACH_FIELDS}
_DEVICE_FIELDS = {
    "name",
    "attributes",
    "capacity",
    "taints",
    "consumesCounters",
    "allowMultipleAllocations",
    "bindsToNode",
    "bindingConditions",
    "bindingFailureConditions",
    *_REACH_FIELDS,
}
_ATTRIBUTE_TYPES = {"int", "bool", "string", "version"}


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Traits:
    """All that selectors and constraints can see of a device, under fully qualified names. Interned."""

    __slots__ = (
        "__weakref__",
        "allow_multiple_allocations",
        "attributes",
        "capacities",
        "capacity",
        "driver",
    )

    def __init__(
        self, driver: str, attributes: Json, capacity: Json, allow_multiple_allocations: bool = False
    ) -> None:
        self.driver = driver
        self.attributes = _qualified(driver, attributes, _ATTRIBUTE_TYPES)
        self.capacity = _qualified(driver, capacity, {"value"})
        self.allow_multiple_allocations = allow_multiple_allocations
        self.capacities = tuple(Capacity.parse(name, capacity[name]) for name in sorted(capacity))
        """As requests see them: under the names that the slice gives them."""


class Conditions(NamedTuple):
    """What a driver must report of a device before a pod is bound, and what it reports if it cannot."""

    binding: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()

    @classmethod
    def parse(cls, owner: Json) -> "Conditions":
        """From a device or from an allocation's result."""
        if binding := owner.get("bindingConditions"):
            return cls(tuple(binding), tuple(owner.get("bindingFailureConditions") or ()))
        return NO_CONDITIONS


NO_CONDITIONS = Conditions()


class Device(NamedTuple):
    """A device as its slice lists it."""

    id: DeviceId
    traits: Traits
    reach: Reach
    binds_to_node: bool
    taints: tuple[Taint, ...]
    counters: tuple[tuple[str, Amounts], ...]
    """What it consumes while it is allocated, by counter set."""
    conditions: Conditions
    unsupported: str
    """A field of the device or its slice that muster does not implement, if there is one."""


class Slice:
    __slots__ = ("counter_sets", "devices", "generation", "name", "pool", "pool_size", "reaches")

    def __init__(self, manifest: Json) -> None:
        spec = manifest["spec"]
        driver, pool = sys.intern(spec["driver"]), sys.intern(spec["pool"]["name"])
        self.name: str = manifest["metadata"]["name"]
        self.pool = (driver, pool)
        self.generation: int = spec["pool"].get("generation", 0)
        self.pool_size: int = spec["pool"].get("resourceSliceCount", 1)
        self.counter_sets = {each["name"]: dict(_counters(each)) for each in spec.get("sharedCounters") or ()}
        unsupported = next(other_fields(spec, _SLICE_FIELDS), "")
        is_per_device, reach = spec.get("perDeviceNodeSelection"), _reach(spec)
        self.devices = [
            Device(
                DeviceId(driver, pool, sys.intern(device["name"])),
                _traits(driver, device),
                _reach(device) if is_per_device else reach,
                bool(device.get("bindsToNode")),
                tuple(map(parse_taint, device.get("taints") or ())),
                tuple((each["counterSet"], _counters(each)) for each in device.get("consumesCounters") or ()),
                Conditions.parse(device),
                unsupported or next(_unsupported(device), ""),
            )
            for device in spec.get("devices") or ()
        ]
        self.reaches = [each.reach for each in self.devices] if is_per_device else [reach]


def parse_taint(taint: Json) -> Taint:
    return Taint(*(str(taint.get(field) or "") for field in Taint.__struct_fields__))


def _reach(owner: Json) -> Reach:
    if name := owner.get("nodeName"):
        return str(name)
    return node_terms(owner["nodeSelector"]) if owner.get("nodeSelector") else None


def _counters(owner: Json) -> Amounts:
    return parse_amounts({name: each.get("value") for name, each in (owner.get("counters") or {}).items()})


def other_fields(value: Json, known: set[str]) -> Iterator[str]:
    """Listing what is understood also catches the features of releases to come."""
    return (field for field, content in value.items() if content and field not in known)


def _unsupported(device: Json) -> Iterator[str]:
    yield from other_fields(device, _DEVICE_FIELDS)
    for value in (device.get("attributes") or {}).values():
        yield from other_fields(value, _ATTRIBUTE_TYPES)
    for value in (device.get("capacity") or {}).values():
        yield from other_fields(value, {"value", "requestPolicy"})
        yield from other_fields(value.get("requestPolicy") or {}, {"default", "validValues", "validRange"})
    for consumed in device.get("consumesCounters") or ():
        yield from other_fields(consumed, {"counterSet", "counters"})


_interned: WeakValueDictionary[bytes, Traits] = WeakValueDictionary()


def _traits(driver: str, device: Json) -> Traits:
    is_shared = bool(device.get("allowMultipleAllocations"))
    parts = (driver, device.get("attributes") or {}, device.get("capacity") or {}, is_shared)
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
