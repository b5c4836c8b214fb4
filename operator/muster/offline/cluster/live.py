"""Reads a running cluster once, with the user's own credentials and a client that cannot write."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from muster.api.releases import Release
from muster.engine import Watched
from muster.errors import UserError
from muster.kube import resources
from muster.kube.client import Client
from muster.kube.credentials import Credentials, load_credentials
from muster.kube.discovery import discover, is_served
from muster.kube.errors import ApiError, KubeError, explain
from muster.kube.resources import KNOWN, Resource, TypeMeta
from muster.kube.version import server_release
from muster.objects.dialects.table import DIALECTS
from muster.offline.cluster.needs import Needs, PartialView
from muster.offline.files.fields import Json
from muster.plugins.registry import installed

_GROUPS = [
    Resource(group, version, "podgroups", "PodGroup", namespaced=True)
    for group, version in (each.split("/") for each in DIALECTS)
]
# Besides what plugins watch: what the engine reads, and what fills in and expands new objects.
_STATE = (resources.NODES, resources.PODS, resources.SCHEDULING_PROFILES, resources.TEAM_QUEUES, *_GROUPS)
_KINDS = (
    *_STATE,
    resources.DEPLOYMENTS,
    resources.JOBS,
    resources.PRIORITY_CLASSES,
    resources.RUNTIME_CLASSES,
    resources.STORAGE_CLASSES,
    resources.RESOURCE_CLAIM_TEMPLATES,
    Resource("", "v1", "limitranges", "LimitRange", namespaced=True),
)


@dataclass
class Snapshot:
    namespace: str
    """The one that was asked for, or else the kubeconfig's."""
    objects: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be read."""
    release: Release | None = None
    unread_dialects: list[str] = field(default_factory=list)
    """The API versions of the PodGroups that are not installed, or are forbidden."""


def read_cluster(
    kubeconfig: Path | None, context: str | None, namespace: str | None, needs: Needs = Needs.NODES
) -> Snapshot:
    """Raises UserError if the cluster cannot be reached, or what is needed cannot be listed."""
    credentials = load_credentials(kubeconfig, context)
    return asyncio.run(_read(credentials, namespace or credentials.namespace or "default", needs))


async def _read(credentials: Credentials, namespace: str, needs: Needs) -> Snapshot:
    watched = [TypeMeta(each.api_version, each.kind) for each in Watched(installed())]
    known = dict.fromkeys((*_KINDS, *(KNOWN[each] for each in watched if each in KNOWN)))
    snapshot = Snapshot(namespace)
    unread: list[str] = []
    partly_read: list[str] = []

    def is_needed(resource: Resource, scope: str | None) -> bool:
        if (
            resource in _STATE
            or resource not in _KINDS
            or TypeMeta(resource.api_version, resource.kind) in watched
        ):
            return needs >= Needs.STATE
        return needs is Needs.DEFAULTS and (scope is not None or not resource.namespaced)

    async def read(resource: Resource) -> list[Json]:
        for scope in (None, namespace) if resource.namespaced else (None,):
            try:
                found = await client.list(resource, scope)
            except ApiError as error:
                if error.status == 403 and is_needed(resource, scope):
                    if not await is_served(client, resource):
                        break
                    raise PartialView(resource, resource.namespaced and scope is None) from None
                if resource == resources.NODES and error.status == 403:
                    raise UserError(f"without nodes there is nothing to work on: {error}") from None
                if error.status == 404 and resource != resources.NODES:
                    break
                if error.status != 403:
                    raise
            else:
                partly_read.extend([str(resource)] if scope else [])
                return found
        else:
            unread.append(str(resource))
        if resource in _GROUPS:
            snapshot.unread_dialects.append(resource.api_version)
        return []

    async with Client(credentials, may_write=lambda: False) as client:
        try:
            snapshot.release = await server_release(client)
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.status in (403, 404)):
                raise UserError(explain(error)) from None
        for resource in known:
            try:
                snapshot.objects += map(_slimmed, await read(resource))
            except KubeError as error:
                raise UserError(explain(error, resource)) from None
        for kind in (each for each in watched if each not in KNOWN):
            try:
                if (resource := await discover(client, kind)) not in known:
                    snapshot.objects += map(_slimmed, await read(resource))
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.status == 404):
                    snapshot.notes.append(f"A plugin reads {kind}, which is taken as empty: {error}")
    if partly_read:
        snapshot.notes.append(
            f"You may list {', '.join(partly_read)} only in the namespace {namespace}. Those elsewhere are "
            "left out" + (", so nodes look emptier than they are." if "pods" in partly_read else ".")
        )
    if unread:
        snapshot.notes.append(f"You may not list {', '.join(unread)}. They are taken not to exist.")
    return snapshot


def _slimmed(manifest: Json) -> Json:
    manifest["metadata"].pop("managedFields", None)
    return manifest
