"""Returns a cluster to how it was found, without waiting for grace periods, finalizers or controllers."""

import asyncio
import json
from contextlib import contextmanager

from muster.kube.errors import ApiError
from muster.kube.resources import NAMESPACES, PODS, Resource
from muster.sandbox.install import for_each

METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
# Kinds that mirror another kind, and names that the control plane puts in every namespace.
MIRRORS = {"events", "endpoints", "ipaddresses.networking.k8s.io"}
PROVIDED = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
MAX_PASSES = 50


@contextmanager
def ignoring(*statuses):
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


async def discover(client, api_version):
    """The kinds of one API version whose objects can be listed and deleted."""
    group, _, version = api_version.rpartition("/")
    reply = json.loads(await client.request("GET", f"/apis/{api_version}" if group else "/api/v1"))
    return [
        Resource(group, version, each["name"], each["kind"], each["namespaced"])
        for each in reply["resources"]
        if {"list", "delete"} <= set(each["verbs"])
    ]


class Janitor:
    def __init__(self, client, spared_namespaces):
        self._client = client
        self._spared_namespaces = spared_namespaces
        self._resources = []
        self._baseline = set()

    async def remember(self):
        """What exists now is kept by later sweeps."""
        groups = json.loads(await self._client.request("GET", "/apis"))["groups"]
        versions = ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]
        served = await asyncio.gather(*(discover(self._client, version) for version in versions))
        # Some kinds are not in their group's preferred version, which comes first.
        by_name = {str(each): each for kinds in reversed(served) for each in kinds}
        self._resources = [each for name, each in by_name.items() if name not in MIRRORS]
        self._baseline = {metadata["uid"] for _, metadata in await self._survey(self._resources)}

    async def sweep(self):
        """Removes everything new. Returns whether all that was remembered is still there."""
        found = await self._survey(self._resources)
        intact = self._baseline <= {metadata["uid"] for _, metadata in found}
        for _ in range(MAX_PASSES):
            litter = [(kind, metadata) for kind, metadata in found if metadata["uid"] not in self._baseline]
            if not litter:
                return intact
            # Namespaces go last: an object in a namespace that is gone can no longer lose its finalizers.
            await for_each([each for each in litter if each[0] != NAMESPACES] or litter, self._remove)
            # A controller may have made more pods before it saw their owner go.
            found = await self._survey({PODS, *(kind for kind, _ in litter)})
        raise AssertionError(f"objects keep coming back: {[(str(k), m['name']) for k, m in litter[:10]]}")

    async def _survey(self, resources):
        found = []

        async def look(resource):
            with ignoring(404, 405):
                reply = await self._client.request("GET", resource.path(), accept=METADATA_LIST)
                found.extend((resource, item["metadata"]) for item in json.loads(reply)["items"] or ())

        await for_each(resources, look)
        return [
            (resource, metadata)
            for resource, metadata in found
            if metadata.get("namespace") not in self._spared_namespaces
            and (resource.kind, metadata["name"]) not in PROVIDED
        ]

    async def _remove(self, litter):
        resource, metadata = litter
        name, namespace = metadata["name"], metadata.get("namespace")
        # An admission policy that a test left may refuse this for a moment; the next pass tries again.
        with ignoring(403, 404, 409, 422, 500):
            options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            await self._client.request("DELETE", resource.path(namespace, name), options)
            if resource == NAMESPACES:
                await self._client.replace(resource, {"metadata": {"name": name}}, subresource="finalize")
            if metadata.get("finalizers"):
                await self._client.patch(resource, name, {"metadata": {"finalizers": None}}, namespace)
