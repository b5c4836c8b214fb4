"""A TeamQueue, as scheduling sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from muster.api.faults import parse
from muster.api.teamqueue import TeamQueueSpec
from muster.objects.quantity import amount
from muster.objects.selectors import NOTHING, Selector
from muster.objects.wire import Json


class Measure(NamedTuple):
    """A resource that queues count, on all nodes or on those with some labels."""

    resource: str
    labels: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        where = ",".join(f"{key}={value}" for key, value in self.labels)
        return f"{self.resource} on {where}" if where else self.resource


@dataclass(frozen=True)
class QueueSpec:
    parent: str | None = None
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector = NOTHING
    weight: int = 1
    min_runtime: int = 0
    measures: tuple[Measure, ...] = ()
    guaranteed: Mapping[Measure, int] = field(default_factory=dict)
    limits: Mapping[Measure, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, data: Json) -> "QueueSpec":
        """Raises InvalidSpec."""
        spec = parse(TeamQueueSpec, data, ("spec",))
        entries = {
            Measure(each.name, tuple(sorted(each.node_selector.items()))): each for each in spec.resources
        }
        selector = spec.namespace_selector
        return cls(
            spec.parent,
            frozenset(spec.namespaces),
            Selector.parse(selector.model_dump() if selector else None),
            spec.weight,
            spec.min_runtime_seconds,
            tuple(entries),
            {
                key: amount(key.resource, e.guaranteed)
                for key, e in entries.items()
                if e.guaranteed is not None
            },
            {key: amount(key.resource, e.limit) for key, e in entries.items() if e.limit is not None},
        )
