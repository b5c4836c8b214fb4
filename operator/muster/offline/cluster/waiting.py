"""Reads the waiting line from the Backlogs that the running scheduler writes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec

from muster.errors import UserError
from muster.kube.backlogs import ONLY_MUSTERS, backlog_versions
from muster.kube.client import Client, Params
from muster.kube.errors import ApiError, KubeError, explain, is_transient
from muster.kube.resources import BACKLOGS, PODS
from muster.offline.cluster.line import Entry, Line
from muster.offline.files.fields import Json

_POLL_SECONDS = 1.0
_UNBOUND: Params = {"fieldSelector": "spec.nodeName=,status.phase=Pending", "limit": 1}


async def read_line(client: Client, namespace: str | None) -> Line:
    """Of one namespace, or with None of all. Raises KubeError."""
    line = Line()
    queues: dict[str, Json] = {}
    for backlog in await client.list(BACKLOGS, namespace, params=ONLY_MUSTERS):
        status, where = backlog.get("status", {}), {"namespace": backlog["metadata"]["namespace"]}
        entries = [msgspec.convert(each | where, Entry) for each in status.get("waiting", ())]
        line.waiting += entries
        line.unlisted += max(status.get("total", 0) - len(entries), 0)
        queues |= {each["name"]: each for each in status.get("queues", ())}
    line.waiting.sort(key=lambda each: (each.queue, each.position))
    line.queues = [queues[name] for name in sorted(queues)]
    return line


async def follow_line(client: Client, namespace: str | None) -> AsyncIterator[Line | KubeError]:
    """The line, and again whenever it changes. An outage is yielded once; other failures are raised."""
    versions = await backlog_versions(client, namespace)
    last: Line | KubeError = await read_line(client, namespace)
    yield last
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            current = await backlog_versions(client, namespace)
            if current != versions or isinstance(last, KubeError):
                line, versions = await read_line(client, namespace), current
                if line != last:
                    yield (last := line)
        except KubeError as error:
            # A server that is starting refuses everything for a moment.
            if isinstance(last, KubeError):
                continue
            if not is_transient(error):
                raise
            yield (last := error)


async def has_unbound_pods(client: Client, namespace: str | None) -> bool:
    """False if that cannot be found out."""
    with suppress(KubeError, ValueError, KeyError):
        return bool(
            msgspec.json.decode(await client.request("GET", PODS.path(namespace), params=_UNBOUND))["items"]
        )
    return False


def unreadable(error: KubeError, namespace: str | None) -> UserError:
    """Why the Backlogs cannot be read, and the cure."""
    if not (isinstance(error, ApiError) and error.status == 403):
        return UserError(explain(error, BACKLOGS))
    if namespace is None:
        return UserError(f"you may not list {BACKLOGS} in all namespaces; name one of yours with -n")
    return UserError(
        f"you may not list {BACKLOGS} in the namespace {namespace}; ask for the view role there, "
        "to which muster's manifests/user-roles.yaml adds that right"
    )
