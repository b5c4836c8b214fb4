"""A TeamQueue to be, and the reading of another project's object that all converters share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from muster.api.faults import Fault, FieldPath, quoted
from muster.api.quantity import is_amount, nanos
from muster.objects.quantity import amount
from muster.objects.team_queue import Measure
from muster.offline.files.documents import Document
from muster.offline.files.fields import Fields, Json

GPU = "nvidia.com/gpu"

Key = tuple[str, str]
"""A family of objects whose names are distinct, and a name."""


@dataclass
class Source:
    """One object of another project. Its methods raise InvalidSpec."""

    document: Document
    notices: list[str]

    @property
    def metadata(self) -> Fields:
        return Fields(self.document.data).child("metadata")

    @property
    def name(self) -> str:
        if not (name := self.metadata.get("name", "")):
            raise self.metadata.fault("name", "is required")
        return name

    @property
    def namespace(self) -> str:
        return self.metadata.get("namespace", "") or "default"

    @property
    def spec(self) -> Fields:
        return Fields(self.document.data).child("spec")

    def note(self, path: FieldPath, message: str) -> None:
        self.notices.append(self.document.describe(Fault(path, message)))

    def leave_out(
        self, fields: Fields, read: Collection[str], defaults: Mapping[str, object] | None = None
    ) -> None:
        """Names each field that is not `read`, unless it is empty or says what muster does anyway."""
        for key, value in fields.data.items():
            if key not in read and value not in (None, "", [], {}, (defaults or {}).get(key)):
                self.note((*fields.path, key), "has no equivalent, and is left out")


@dataclass
class Draft:
    """It may not fit its tree yet. Amounts are in the scheduler's units."""

    source: Source
    key: Key
    parent: Key | None = None
    parent_at: FieldPath = ()
    access: Json = field(default_factory=dict)
    """The spec's `namespaces` and `namespaceSelector`, which count if it turns out to be a leaf."""
    weight: Fraction = Fraction(1)
    min_runtime: int | None = None
    guaranteed: dict[Measure, int] = field(default_factory=dict)
    limits: dict[Measure, int] = field(default_factory=dict)
    shared: list[Measure] = field(default_factory=list)
    """What it names even with no amount, since a weight divides only what some queue names."""

    @property
    def name(self) -> str:
        return self.key[1]

    def note(self, message: str) -> None:
        self.source.notices.append(f"{self.source.document.where()}: {quoted(self.name)} {message}")


def quantity(fields: Fields, key: str) -> str:
    value: Any = fields.data.get(key)
    if isinstance(value, bool) or not is_amount(str(value)):
        wanted = 'must be a quantity of 0 or more, such as 8, "500m" or "64Gi"'
        raise fields.fault(key, "is required" if value is None else f"{wanted}, not {quoted(value)}")
    return str(value)


def number(fields: Fields, key: str, default: int) -> Fraction:
    """A quantity that is no amount of a resource, such as a weight."""
    return Fraction(nanos(quantity(fields, key)), 10**9) if fields.has(key) else Fraction(default)


def amounts(fields: Fields) -> dict[Measure, int]:
    """Of a ResourceList."""
    return {Measure(key): amount(key, quantity(fields, key)) for key in filter(fields.has, fields.data)}
