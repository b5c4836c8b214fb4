"""Puts objects into a cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from muster.api import crds
from muster.kube.client import Client
from muster.kube.resources import CRDS, Resource, for_kind
from muster.sandbox.nodes import Manifest

T = TypeVar("T")

CONCURRENT_WRITES = 32


def resource_of(manifest: Manifest) -> Resource:
    return for_kind(manifest["apiVersion"], manifest["kind"])


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
    """Starts the actions in order, several at a time. The first failure stops the rest, and is raised."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(CONCURRENT_WRITES):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def create_all(client: Client, manifests: Iterable[Manifest]) -> None:
    await for_each(manifests, lambda manifest: client.create(resource_of(manifest), manifest))


async def install_crds(client: Client) -> None:
    """muster's own and the community's PodGroup. Returns when they are served."""

    async def install(definition: Manifest) -> None:
        stored = await client.apply(CRDS, definition)
        while not _is_established(stored):
            await asyncio.sleep(0.05)
            stored = await client.get(CRDS, definition["metadata"]["name"])

    await for_each([*crds.definitions(), crds.community_definition()], install)


def _is_established(definition: Manifest) -> bool:
    conditions = definition["status"].get("conditions") or ()
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)
