"""The devices of one claim, whether a stored claim has them or a placement only counts on them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster.objects.selectors import NodeTerm, Requirement, node_terms
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.demand import Demand, Request
from muster.plugins.dynamic_resources.slices import Device, DeviceId


class Result(NamedTuple):
    request: str
    device: DeviceId
    admin_access: bool


class Allocation(NamedTuple):
    results: tuple[Result, ...]
    terms: tuple[NodeTerm, ...] | None
    """They select the nodes that reach all of the devices. None stands for every node."""

    @classmethod
    def of(cls, picks: Sequence[tuple[Request, Device]]) -> "Allocation":
        results = tuple(Result(request.name, device.id, request.admin_access) for request, device in picks)
        slices = [device.slice for _, device in picks]
        if node_name := next((each.node_name for each in slices if each.node_name), None):
            return cls(
                results, (NodeTerm((), (Requirement("metadata.name", "In", frozenset([node_name])),)),)
            )
        # The API server allows a slice only one term, so the intersection is one term as well.
        terms = [term for each in slices for term in each.terms or ()]
        labels = tuple(dict.fromkeys(each for term in terms for each in term.labels))
        names = tuple(dict.fromkeys(each for term in terms for each in term.names))
        return cls(results, (NodeTerm(labels, names),) if terms else None)

    @classmethod
    def parse(cls, allocation: Json) -> "Allocation":
        results = tuple(
            Result(
                each["request"],
                DeviceId(each["driver"], each["pool"], each["device"]),
                bool(each.get("adminAccess")),
            )
            for each in (allocation.get("devices") or {}).get("results") or ()
        )
        selector = allocation.get("nodeSelector")
        return cls(results, node_terms(selector) if selector else None)

    @property
    def devices(self) -> list[DeviceId]:
        """Those that no other claim can have meanwhile."""
        return [result.device for result in self.results if not result.admin_access]

    def manifest(self, demand: Demand) -> Json:
        results = [
            {"request": request, "driver": device.driver, "pool": device.pool, "device": device.name}
            | ({"adminAccess": True} if admin_access else {})
            for request, device, admin_access in self.results
        ]
        config = list(demand.config_for({result.request for result in self.results}))
        allocation: Json = {"devices": _given(results=results, config=config)}
        if self.terms is not None:
            terms = [
                _given(matchExpressions=_expressions(term.labels), matchFields=_expressions(term.names))
                for term in self.terms
            ]
            allocation["nodeSelector"] = {"nodeSelectorTerms": terms}
        return allocation


def _expressions(requirements: Iterable[Requirement]) -> list[Json]:
    return [_given(key=each.key, operator=each.operator, values=sorted(each.values)) for each in requirements]


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
