"""Finds out which Backlogs there are, without fetching what they hold."""

import msgspec

from muster.api.backlog import BACKLOG_NAME
from muster.kube.client import Client
from muster.kube.errors import Unreachable
from muster.kube.resources import BACKLOGS

ONLY_MUSTERS = {"fieldSelector": f"metadata.name={BACKLOG_NAME}"}
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class _Metadata(msgspec.Struct, rename="camel"):
    namespace: str
    resource_version: str


class _Item(msgspec.Struct):
    metadata: _Metadata


class _List(msgspec.Struct):
    items: list[_Item] | None


async def backlog_versions(client: Client, namespace: str | None = None) -> dict[str, str]:
    """The resourceVersion of each, by namespace. Raises KubeError."""
    reply = await client.request("GET", BACKLOGS.path(namespace), params=ONLY_MUSTERS, accept=_METADATA_LIST)
    try:
        items = msgspec.json.decode(reply, type=_List).items or ()
    except msgspec.DecodeError:
        raise Unreachable("the reply is not what an API server sends") from None
    return {each.metadata.namespace: each.metadata.resource_version for each in items}
