"""The variable `device`. It converts only what an expression reads, and notes what that was."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from muster.plugins.dynamic_resources.cel.kubernetes import Quantity, Semver
from muster.plugins.dynamic_resources.slices import Traits, Value

Field = tuple[str, str | None]
"""The name of a slot of Traits, and the qualified name of one value in it, or None for all of it."""

_PARSERS: dict[str, Callable[[str], Any]] = {
    "version": lru_cache(maxsize=256)(Semver.parse),
    "value": lru_cache(maxsize=256)(Quantity.parse),
}


def device_variable(traits: Traits, read: set[Field]) -> dict[str, Any]:
    """Attributes and capacities are added to `read` as they are read."""
    return {
        "driver": traits.driver,
        "allowMultipleAllocations": traits.allow_multiple_allocations,
        "attributes": _Domains("attributes", traits.attributes, read),
        "capacity": _Domains("capacity", traits.capacity, read),
    }


def fingerprint(traits: Traits, fields: set[Field]) -> Hashable:
    """Equal for devices that an evaluation which reads only `fields` cannot tell apart."""
    values = [
        getattr(traits, section).get(name) if name else tuple(getattr(traits, section).items())
        for section, name in fields
    ]
    return (traits.driver, traits.allow_multiple_allocations, *values)


class _Domains(Mapping[str, Any]):
    """A domain in which the device has nothing is an empty map, and no error."""

    def __init__(self, section: str, values: Mapping[str, Value], read: set[Field]) -> None:
        self._section, self._values, self._read = section, values, read

    def __getitem__(self, domain: str) -> "_Domain":
        return _Domain(self, f"{domain}/")

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name.partition("/")[0] for name in self.names()))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, domain: object) -> bool:
        return any(domain == each for each in self)

    def names(self) -> Iterator[str]:
        self._read.add((self._section, None))
        return iter(self._values)

    def value(self, name: str) -> Any:
        """Raises KeyError."""
        self._read.add((self._section, name))
        kind, value = self._values[name]
        return _PARSERS[kind](value) if kind in _PARSERS else value


class _Domain(Mapping[str, Any]):
    def __init__(self, domains: _Domains, prefix: str) -> None:
        self._domains, self._prefix = domains, prefix

    def __getitem__(self, name: str) -> Any:
        return self._domains.value(f"{self._prefix}{name}")

    def __iter__(self) -> Iterator[str]:
        prefix = self._prefix
        return (name.removeprefix(prefix) for name in self._domains.names() if name.startswith(prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)
