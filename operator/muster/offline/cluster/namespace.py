"""Reads one namespace of a running cluster, as far as the view role allows."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from muster.errors import UserError
from muster.kube import resources
from muster.kube.client import Client
from muster.kube.credentials import Credentials, load_credentials
from muster.kube.errors import ApiError, KubeError, explain
from muster.offline.cluster.line import Line
from muster.offline.cluster.waiting import read_line, unreadable
from muster.offline.files.fields import Json

# Besides pods: what ties them to the gang or the workload that is asked about.
_OWNERS = (
    resources.POD_GROUPS,
    resources.COMMUNITY_POD_GROUPS,
    resources.VOLCANO_POD_GROUPS,
    resources.DEPLOYMENTS,
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.JOBS,
)


@dataclass
class NamespaceSnapshot:
    namespace: str
    objects: list[Json] = field(default_factory=list)
    line: Line = field(default_factory=Line)
    notes: list[str] = field(default_factory=list)


def read_namespace(kubeconfig: Path | None, context: str | None, namespace: str | None) -> NamespaceSnapshot:
    """Raises UserError if the cluster cannot be reached, or the namespace's pods cannot be listed."""
    credentials = load_credentials(kubeconfig, context)
    try:
        return asyncio.run(_read(credentials, namespace or credentials.namespace or "default"))
    except KubeError as error:
        raise UserError(explain(error)) from None


async def _read(credentials: Credentials, namespace: str) -> NamespaceSnapshot:
    snapshot = NamespaceSnapshot(namespace)
    async with Client(credentials, may_write=lambda: False) as client:
        for resource in (resources.PODS, *_OWNERS):
            try:
                snapshot.objects += await client.list(resource, namespace)
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                if resource == resources.PODS:
                    cure = "name one of yours with -n, or ask for the view role there"
                    raise UserError(f"you may not list pods in the namespace {namespace}; {cure}") from None
        try:
            snapshot.line = await read_line(client, namespace)
        except ApiError as error:
            snapshot.notes.append(f"The place in line is unknown: {unreadable(error, namespace)}.")
    return snapshot
