"""All that the scheduler watches: informers for the kinds that kopf reconciles, reflectors for the rest."""

import asyncio
from collections.abc import Callable, Container
from functools import partial
from typing import Any, Generic, TypeVar

from muster.kube import resources
from muster.kube.client import Client
from muster.kube.reflector import Reflector
from muster.kube.resources import TypeMeta
from muster.objects import wire
from muster.objects.dialects.table import DIALECTS, parse_group
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.service.core import Core
from muster.service.watch.informer import Informer
from muster.service.watch.profiles import Profiles
from muster.service.watch.team_queues import Queues

T = TypeVar("T")

_OPTIONAL_GROUPS = ("resource.k8s.io/", "batch/")
"""A server may not serve devices, and an earlier release's RBAC does not cover Jobs."""


class _Sink(Generic[T]):
    def __init__(
        self,
        core: Core,
        update: Callable[[T], object],
        delete: Callable[[T], object],
        sweep: Callable[[Container[str]], object],
    ) -> None:
        self._tell = core.tell
        self._update, self._delete, self._sweep = update, delete, sweep

    def updated(self, obj: T, /) -> None:
        self._tell(self._update, obj)

    def deleted(self, obj: T, /) -> None:
        self._tell(self._delete, obj)

    def listed(self, uids: set[str], /) -> None:
        self._tell(self._sweep, uids)

    async def drained(self) -> None:
        await asyncio.sleep(0)


def informers(core: Core, client: Client, profiles: Profiles, queues: Queues) -> list[Informer]:
    """One for each handler in `handlers`."""
    scheduler = core.scheduler
    return [
        Informer(
            client,
            resources.SCHEDULING_PROFILES,
            partial(core.tell, profiles.update),
            partial(core.tell, profiles.delete),
        ),
        Informer(
            client,
            resources.POD_GROUPS,
            lambda group: core.tell(lambda: scheduler.update_group(parse_group(group))),
            lambda group: core.tell(lambda: scheduler.delete_group(parse_group(group))),
        ),
        Informer(
            client,
            resources.TEAM_QUEUES,
            partial(core.tell, queues.update),
            partial(core.tell, queues.delete),
            optional=True,
        ),
    ]


def reflectors(
    core: Core, client: Client, is_paused: Callable[[], bool] = lambda: False
) -> list[Reflector[Any]]:
    """`is_paused` says that no attempt is about to be made, so that news of pods is in no hurry."""
    scheduler = core.scheduler
    # Finished pods are watched too: a gang counts those that have succeeded.
    pods = _Sink[wire.Pod](
        core,
        lambda pod: scheduler.update_pod(Pod.of(pod)),
        lambda pod: scheduler.delete_pod(pod.metadata.uid),
        scheduler.sweep_pods,
    )
    nodes = _Sink[wire.Node](
        core,
        lambda node: scheduler.update_node(Node.of(node)),
        lambda node: scheduler.delete_node(node.metadata.name),
        scheduler.sweep_nodes,
    )
    found: list[Reflector[Any]] = [
        Reflector(client, resources.NODES, wire.Node, nodes),
        Reflector(client, resources.PODS, wire.Pod, pods, may_batch=is_paused),
        *(group_reflector(core, client, each.api_version) for each in DIALECTS.values() if not each.is_own),
    ]
    # The built-in plugins cannot decide without their kinds. Any other may belong to a plugin that is off.
    required = {
        TypeMeta(watch.api_version, watch.kind)
        for plugin in built_in().plugins.values()
        for watch in plugin.watches
        if not watch.api_version.startswith(_OPTIONAL_GROUPS)
    }
    for watch in scheduler.watched:
        kind = TypeMeta(watch.api_version, watch.kind)
        changes = (scheduler.update_object, scheduler.delete_object, scheduler.sweep_objects)
        sink = _Sink[wire.Json](core, *(partial(_store, core, change, watch.kind) for change in changes))
        found.append(Reflector(client, kind, wire.Json, sink, optional=kind not in required))
    return found


def group_reflector(core: Core, client: Client, api_version: str) -> Reflector[wire.Json]:
    """The reflector of one dialect's PodGroups, whose CRD may come and go."""
    scheduler = core.scheduler

    def parse(manifest: wire.Json) -> PodGroup:
        return parse_group(manifest | {"apiVersion": api_version})

    sink = _Sink[wire.Json](
        core,
        lambda group: scheduler.update_group(parse(group)),
        lambda group: scheduler.delete_group(parse(group)),
        partial(scheduler.sweep_groups, api_version),
    )
    return Reflector(
        client,
        resources.for_kind(api_version, "PodGroup"),
        wire.Json,
        sink,
        optional=True,
        on_served=partial(core.tell, scheduler.set_readable, api_version),
    )


def _store(core: Core, change: Callable[[str, Any], None], kind: str, what: Any) -> None:
    change(kind, what)
    core.stores_changed()
