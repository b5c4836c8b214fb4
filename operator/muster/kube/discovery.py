"""Finds where the API server keeps a kind, as client-go's RESTMapper does."""

from urllib.parse import quote

import msgspec

from muster.kube.client import Client
from muster.kube.errors import ApiError, Unreachable
from muster.kube.resources import KNOWN, Resource, TypeMeta


class _Entry(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool = False


class _ResourceList(msgspec.Struct):
    resources: list[_Entry] | None = None


async def discover(client: Client, wanted: TypeMeta) -> Resource:
    """Raises KubeError: an ApiError of 404 if the kind is not served.

    A kind that muster knows costs no request. No other answer is kept, since a CRD may come back changed.
    """
    if known := KNOWN.get(wanted):
        return known
    group, _, version = (quote(part, safe="") for part in wanted.api_version.rpartition("/"))
    try:
        reply = await client.request("GET", f"/apis/{group}/{version}" if group else f"/api/{version}")
        entries = msgspec.json.decode(reply, type=_ResourceList).resources or []
    except ApiError as error:
        if error.status != 404:
            raise
        entries = []
    except msgspec.DecodeError:
        raise Unreachable("the reply is not what an API server sends") from None
    for entry in entries:
        if entry.kind == wanted.kind and "/" not in entry.name:  # A subresource has its parent's kind.
            return Resource(group, version, entry.name, entry.kind, entry.namespaced)
    raise ApiError(404, "NotFound", f"the API server does not serve {wanted}")
