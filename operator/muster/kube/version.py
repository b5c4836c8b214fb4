"""Which Kubernetes release the API server is."""

import msgspec

from muster.api.releases import Release
from muster.kube.client import Client


async def server_release(client: Client) -> Release | None:
    """None if its reply names no release. Raises KubeError."""
    reply = await client.request("GET", "/version", timeout=10)
    try:
        return Release.of_server(msgspec.json.decode(reply, type=dict))
    except ValueError:
        return None
