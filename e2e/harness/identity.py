"""The shipped ServiceAccount, so that muster runs with no more rights than it has in production."""

from pathlib import Path

import msgspec
import yaml

from muster.kube.client import Client
from muster.kube.resources import SERVICE_ACCOUNTS
from muster.sandbox.install import resource_of

MANIFESTS = Path(__file__).parents[2] / "manifests"
NAMESPACE, SERVICE_ACCOUNT = "muster-system", "muster"


async def install_rbac(client: Client) -> None:
    for name in ("namespace.yaml", "rbac.yaml"):
        for manifest in yaml.safe_load_all((MANIFESTS / name).read_text()):
            await client.apply(resource_of(manifest), manifest)


async def request_token(client: Client, name: str = SERVICE_ACCOUNT, namespace: str = NAMESPACE) -> str:
    path = SERVICE_ACCOUNTS.path(namespace, name, "token")
    reply = await client.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
    return str(msgspec.json.decode(reply)["status"]["token"])
