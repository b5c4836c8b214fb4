"""The devices of one claim, whether a stored claim has them or a placement only counts on them."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster.objects.selectors import NodeTerm, Requirement, node_terms
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.capacity import as_quantity, parse_amounts
from muster.plugins.dynamic_resources.demand import Demand
from muster.plugins.dynamic_resources.search import Pick
from muster.plugins.dynamic_resources.slices import Conditions, DeviceId
from muster.plugins.dynamic_resources.usage import Holding, Share


class Result(NamedTuple):
    request: str
    device: DeviceId
    admin_access: bool
    share: Share | None
    conditions: Conditions

    @classmethod
    def of(cls, pick: Pick, claim_uid: str) -> "Result":
        request, offer, consumed = pick
        share = None
        if offer.traits.allow_multiple_allocations:
            # Unique, since a request has a device once, and the same however often it is planned.
            share_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{claim_uid} {request.name} {offer.id}")
            share = Share(str(share_id), consumed)
        return cls(request.name, offer.id, request.criteria.admin_access, share, offer.device.conditions)

    @classmethod
    def parse(cls, result: Json) -> "Result":
        share_id = result.get("shareID")
        return cls(
            result["request"],
            DeviceId(result["driver"], result["pool"], result["device"]),
            bool(result.get("adminAccess")),
            Share(share_id, parse_amounts(result.get("consumedCapacity"))) if share_id else None,
            Conditions.parse(result),
        )

    def manifest(self, demand: Demand) -> Json:
        request, device, admin_access, share, conditions = self
        return _given(
            request=request,
            driver=device.driver,
            pool=device.pool,
            device=device.name,
            adminAccess=admin_access,
            tolerations=demand.request(request).tolerations,
            shareID=share and share.id,
            consumedCapacity=share and {name: as_quantity(amount) for name, amount in share.consumed},
            bindingConditions=list(conditions.binding),
            bindingFailureConditions=list(conditions.failure),
        )


class Allocation(NamedTuple):
    results: tuple[Result, ...]
    terms: tuple[NodeTerm, ...] | None
    """They select the nodes that reach all of the devices. None stands for every node."""

    @classmethod
    def of(cls, picks: Sequence[Pick], claim_uid: str, node_name: str) -> "Allocation":
        results = tuple([Result.of(pick, claim_uid) for pick in picks])
        terms: list[NodeTerm] = []
        for device in (pick.offer.device for pick in picks):
            if isinstance(device.reach, str) or device.binds_to_node:
                return cls(
                    results, (NodeTerm((), (Requirement("metadata.name", "In", frozenset([node_name])),)),)
                )
            terms += device.reach or ()
        # The API server allows a device only one term, so the intersection is one term as well.
        labels = tuple(dict.fromkeys(each for term in terms for each in term.labels))
        names = tuple(dict.fromkeys(each for term in terms for each in term.names))
        return cls(results, (NodeTerm(labels, names),) if terms else None)

    @classmethod
    def parse(cls, allocation: Json) -> "Allocation":
        results = tuple(map(Result.parse, (allocation.get("devices") or {}).get("results") or ()))
        selector = allocation.get("nodeSelector")
        return cls(results, node_terms(selector) if selector else None)

    @property
    def holdings(self) -> list[Holding]:
        """What no other claim can have meanwhile."""
        return [Holding(each.device, each.share) for each in self.results if not each.admin_access]

    @property
    def has_conditions(self) -> bool:
        return any(result.conditions.binding for result in self.results)

    @property
    def requests(self) -> set[str]:
        """The names of those that are granted."""
        return {result.request for result in self.results}

    def manifest(self, demand: Demand) -> Json:
        results = [result.manifest(demand) for result in self.results]
        config = list(demand.config_for(self.requests))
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
