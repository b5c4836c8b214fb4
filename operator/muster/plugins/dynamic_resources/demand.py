"""What a ResourceClaim asks for, with its DeviceClasses looked up."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from muster.objects.constraints import Toleration
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.capacity import Amounts, consumption, parse_amounts
from muster.plugins.dynamic_resources.pools import Offer
from muster.plugins.dynamic_resources.selectors import Selection, selection_of
from muster.plugins.dynamic_resources.slices import other_fields
from muster.state.cluster import Cluster
from muster.state.placement import Index

MAX_DEVICES = 32
"""The most that one allocation can hold."""

_KEPT_DEMANDS = 1024
_MAX_ALTERNATIVES = 8
_REQUEST_FIELDS = {
    "name",
    "deviceClassName",
    "selectors",
    "allocationMode",
    "count",
    "adminAccess",
    "tolerations",
    "capacity",
}


class NoSuchClass(Exception):
    pass


class Unfit(Exception):
    """The claim can never be allocated as it is written."""


class Criteria(msgspec.Struct, frozen=True, cache_hash=True):
    """All of a request that decides which devices it can have. Requests that agree in it share counts."""

    selection: Selection
    tolerations: tuple[Toleration, ...] = ()
    capacity: Amounts = ()
    admin_access: bool = False

    def refusal(self, offer: Offer) -> str | None:
        """Why a device that is selected cannot be had even if it is free."""
        for taint, reason in offer.taints:
            if not any(each.tolerates(taint) for each in self.tolerations):
                return reason
        return offer.refusal or None

    def consumption(self, offer: Offer) -> Amounts | None:
        """What a share would consume: nothing if the device is not shared, and None if it is too small."""
        if offer.traits.allow_multiple_allocations:
            return consumption(offer.traits.capacities, self.capacity)
        return None if self.capacity and consumption(offer.traits.capacities, self.capacity) is None else ()


class Constraint(NamedTuple):
    attribute: str
    is_distinct: bool
    """Whether the devices must all differ in the attribute, rather than all agree."""


@dataclass(frozen=True, eq=False)
class Request:
    """An `exactly` request, or one of those under `firstAvailable`."""

    name: str
    """As an allocation gives it: "request" or "request/subrequest"."""
    criteria: Criteria
    count: int | None
    """None for all devices that match."""
    constraints: tuple[int, ...]
    """Its positions in the demand's `constraints`."""
    class_name: str
    class_config: list[Json]
    tolerations: list[Json]
    """As written, for the results of an allocation."""


@dataclass(frozen=True, eq=False)
class Demand:
    """Claims with equal specs share one, for as long as no class changes."""

    requests: list[list[Request]]
    """Each with its alternatives, the preferred first."""
    constraints: list[Constraint]
    config: list[Json]

    @cached_property
    def criteria(self) -> list[Criteria]:
        return list({each.criteria: None for options in self.requests for each in options})

    @cached_property
    def has_alternatives(self) -> bool:
        return any("/" in options[0].name for options in self.requests)

    def request(self, name: str) -> Request:
        return next(each for options in self.requests for each in options if each.name == name)

    def score(self, granted: set[str]) -> int:
        """kube-scheduler's score for the alternatives among the requests with these names."""
        return sum(
            _MAX_ALTERNATIVES - position
            for options in self.requests
            for position, each in enumerate(options)
            if "/" in each.name and each.name in granted
        )

    def config_for(self, granted: set[str]) -> Iterator[Json]:
        """What the drivers are told once the requests with these names have devices. Later entries win."""
        by_class: dict[str, list[Request]] = {}
        for request in (each for options in self.requests for each in options if each.name in granted):
            by_class.setdefault(request.class_name, []).append(request)
        for requests in by_class.values():
            for config in requests[0].class_config:
                yield {"source": "FromClass", "requests": [each.name for each in requests], **config}
        for config in self.config:
            if any(_covers(config, name) for name in granted) or not config.get("requests"):
                yield {"source": "FromClaim", **config}


class Demands(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._classes = cluster.stores["DeviceClass"]
        self._known: dict[bytes, Demand] = {}
        self._classes.subscribe(lambda old, new: self._known.clear())

    def of(self, claim: Json) -> Demand:
        """Raises NoSuchClass or Unfit."""
        devices = claim.get("spec", {}).get("devices") or {}
        key = msgspec.json.encode(devices)
        demand = self._known.get(key)
        if demand is None:
            if len(self._known) >= _KEPT_DEMANDS:
                self._known.clear()
            demand = self._known[key] = self._compile(devices)
        return demand

    def _compile(self, devices: Json) -> Demand:
        constraints = devices.get("constraints") or []
        _refuse_others("its spec", devices, {"requests", "constraints", "config"})
        for constraint in constraints:
            _refuse_others("a constraint", constraint, {"requests", "matchAttribute", "distinctAttribute"})
        requests = [
            [self._request(name, each, constraints) for name, each in _alternatives(request)]
            for request in devices.get("requests") or ()
        ]
        fewest = sum(min(each.count or 1 for each in options) for options in requests)
        if fewest > MAX_DEVICES:
            raise Unfit(f"it asks for {fewest} devices, and a claim can have {MAX_DEVICES}")
        compiled = [
            Constraint(
                each.get("distinctAttribute") or each.get("matchAttribute", ""),
                bool(each.get("distinctAttribute")),
            )
            for each in constraints
        ]
        return Demand(requests, compiled, devices.get("config") or [])

    def _request(self, name: str, request: Json, constraints: list[Json]) -> Request:
        _refuse_others(f"request {name}", request, _REQUEST_FIELDS)
        mode, class_name = request.get("allocationMode") or "ExactCount", request.get("deviceClassName", "")
        if mode not in ("ExactCount", "All"):
            raise Unfit(f"request {name} uses allocationMode {mode}, which muster does not implement")
        device_class = self._classes.get("", class_name)
        if device_class is None:
            raise NoSuchClass(f"request {name}: device class {class_name} does not exist")
        spec = device_class.get("spec") or {}
        selectors = [*(spec.get("selectors") or ()), *(request.get("selectors") or ())]
        for selector in selectors:
            _refuse_others(f"a selector of request {name}", selector, {"cel"})
        try:
            selection = selection_of(tuple(map(_expression, selectors)))
        except ValueError as error:
            raise Unfit(f"request {name} has a selector that fails: {error}") from None
        return Request(
            name,
            _criteria(name, request, selection),
            None if mode == "All" else request.get("count") or 1,
            tuple(position for position, each in enumerate(constraints) if _covers(each, name)),
            class_name,
            spec.get("config") or [],
            request.get("tolerations") or [],
        )


def _criteria(name: str, request: Json, selection: Selection) -> Criteria:
    tolerations = tuple(map(Toleration.parse, request.get("tolerations") or ()))
    for operator in (each.operator for each in tolerations if each.operator not in ("", "Equal", "Exists")):
        raise Unfit(
            f"request {name} uses the toleration operator {operator}, which muster does not implement"
        )
    capacity = request.get("capacity") or {}
    _refuse_others(f"the capacity of request {name}", capacity, {"requests"})
    try:
        amounts = parse_amounts(capacity.get("requests"))
    except ValueError as error:
        raise Unfit(f"in capacity.requests of request {name}, {error}") from None
    return Criteria(selection, tolerations, amounts, bool(request.get("adminAccess")))


def _alternatives(request: Json) -> list[tuple[str, Json]]:
    name = request["name"]
    _refuse_others(f"request {name}", request, {"name", "exactly", "firstAvailable"})
    subrequests = [(f"{name}/{each['name']}", each) for each in request.get("firstAvailable") or ()]
    return subrequests or [(name, request.get("exactly") or {})]


def _expression(selector: Json) -> str:
    match selector:
        case {"cel": {"expression": str(expression)}}:
            return expression
    raise ValueError("cel.expression must be a string")


def _covers(entry: Json, request_name: str) -> bool:
    """Whether a constraint or a configuration applies to a request."""
    names = entry.get("requests")
    return not names or request_name in names or request_name.partition("/")[0] in names


def _refuse_others(subject: str, value: Json, known: set[str]) -> None:
    if field := next(other_fields(value, known), None):
        raise Unfit(f"{subject} uses {field}, which muster does not implement")
