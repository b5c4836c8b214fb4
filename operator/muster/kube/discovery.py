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


class _Version(msgspec.Struct):
    version: str


class _Listing(msgspec.Struct):
    """An APIGroup has versions, the preferred first, and an APIResourceList has resources."""

    versions: list[_Version] | None = None
    resources: list[_Entry] | None = None


async def discover(client: Client, wanted: TypeMeta) -> Resource:
    """Raises KubeError: an ApiError of 404 if the kind is not served.

    A kind that muster knows costs no request. No other answer is kept, since a CRD may come back changed.
    """
    if known := KNOWN.get(wanted):
        return known
    group, _, version = wanted.api_version.rpartition("/")
    root = f"/apis/{quote(group, safe='')}" if group else "/api"
    versions = [version]
    if group and version == "*":
        versions = [each.version for each in (await _listing(client, root)).versions or ()]
    for version in (quote(each, safe="") for each in versions):
        for entry in (await _listing(client, f"{root}/{version}")).resources or ():
            if entry.kind == wanted.kind and "/" not in entry.name:  # A subresource has its parent's kind.
                return Resource(quote(group, safe=""), version, entry.name, entry.kind, entry.namespaced)
    raise ApiError(404, "NotFound", f"the API server does not serve {wanted}")


async def is_served(client: Client, resource: Resource) -> bool:
    """A request for a kind that is forbidden gets a 403 either way. Raises KubeError."""
    path = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.version}"
    return any(each.name == resource.plural for each in (await _listing(client, path)).resources or ())


async def _listing(client: Client, path: str) -> _Listing:
    try:
        return msgspec.json.decode(await client.request("GET", path), type=_Listing)
    except ApiError as error:
        if error.status != 404:
            raise
        return _Listing()
    except msgspec.DecodeError:
        raise Unreachable("the reply is not what an API server sends") from None
