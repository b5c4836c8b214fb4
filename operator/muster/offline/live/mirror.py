"""An engine that follows a running cluster, as a standby does. It never schedules, and cannot write."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Container
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from muster.api.names import DEFAULT_SCHEDULER_NAME, QUEUE_ANNOTATION
from muster.api.profile import ProfileSpec
from muster.engine import Scheduler
from muster.errors import UserError
from muster.framework.profile import assemble
from muster.kube import resources
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.errors import ApiError, KubeError, explain
from muster.kube.reflector import Reflector
from muster.kube.resources import Resource, TypeMeta
from muster.objects import wire
from muster.objects.dialects.table import DIALECTS, parse_group
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.reconcile.team_queues import TeamQueues

_WATCH_SECONDS = 4
"""Of nodes and pods. A server that falls silent is noticed after about twice this."""
_FAILURES_AT_START = 10
"""For how many looks in a row the first lists may be failing."""
_LOOK_SECONDS = 0.5
_PROFILE = ProfileSpec.model_validate(
    {
        "pluginConfig": [
            {"name": "Coscheduling", "args": {"reserveAfterSeconds": 0, "reserveForLonePods": True}}
        ]
    }
)
"""The default one, but ready to plan a reservation for whatever the real one has given one."""


@dataclass
class _Sink:
    update: Callable[[Any], object]
    delete: Callable[[Any], object]
    sweep: Callable[[set[str]], object]

    def updated(self, obj: Any, /) -> None:
        self.update(obj)

    def deleted(self, obj: Any, /) -> None:
        self.delete(obj)

    def listed(self, uids: set[str], /) -> None:
        self.sweep(uids)

    async def drained(self) -> None:
        await asyncio.sleep(0)


class Mirror:
    """Every scheduler name that muster serves gets the same profile, so no private plugin is needed."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._registry = built_in()
        self.scheduler = Scheduler(self._registry, now, random.Random(0))
        self.view = self.scheduler.view()
        self.queues = TeamQueues(self.scheduler)
        self.groups: dict[str, PodGroup] = {}
        """By UID."""
        self._profiles: dict[str, wire.Json] = {}
        self._proven_names = {DEFAULT_SCHEDULER_NAME}
        """With those under which muster has started a pod in a queue, as for a configuration file's."""
        self._reflectors: list[Reflector[Any]] = []

    @property
    def trouble(self) -> str | None:
        """Why nodes and pods may be out of date, with the cure."""
        return next(filter(None, (each.complaint for each in self._reflectors[:2])), None)

    def forbidden(self) -> list[str]:
        """The kinds that the user may not list, and that are taken as empty."""
        return [str(each.kind) for each in self._reflectors if each.absence.is_forbidden]

    def failing(self) -> list[str]:
        """The kinds whose watches fail, so that what is known of them may be out of date."""
        return [str(each.kind) for each in self._reflectors if each.complaint]

    def settle(self) -> None:
        """Bring what is derived from the objects up to date."""
        names = self._proven_names | set(filter(None, map(_served_name, self._profiles.values())))
        for name in self.view.frameworks.keys() - names:
            self.scheduler.stop_serving(name)
        for name in names - self.view.frameworks.keys():
            self.scheduler.serve(self.scheduler.instantiate(assemble(name, _PROFILE, self._registry)))
        self.queues.apply()
        self.scheduler.catch_up()
        self.scheduler.take_decisions()

    def watch(self, client: Client) -> list[Reflector[Any]]:
        """The reflectors that feed it, for the caller to run."""
        scheduler = self.scheduler

        def optional(kind: Resource | TypeMeta, sink: _Sink, **options: Any) -> Reflector[Any]:
            return Reflector(
                client, kind, wire.Json, sink, optional=True, watch_seconds=2 * _WATCH_SECONDS, **options
            )

        nodes = _Sink(
            lambda node: scheduler.update_node(Node.of(node)),
            lambda node: scheduler.delete_node(node.metadata.name),
            scheduler.sweep_nodes,
        )
        pods = _Sink(
            lambda pod: self.update_pod(Pod.of(pod)),
            lambda pod: scheduler.delete_pod(pod.metadata.uid),
            scheduler.sweep_pods,
        )
        queues = _Sink(self.queues.update, lambda each: self.queues.delete(_uid(each)), self._sweep_queues)
        profiles = _Sink(
            self.update_profile,
            lambda each: self._profiles.pop(_uid(each), None),
            lambda uids: [self._profiles.pop(uid) for uid in self._profiles.keys() - uids],
        )
        self._reflectors = [
            Reflector(client, resources.NODES, wire.Node, nodes, watch_seconds=_WATCH_SECONDS),
            Reflector(client, resources.PODS, wire.Pod, pods, watch_seconds=_WATCH_SECONDS),
            optional(resources.TEAM_QUEUES, queues),
            optional(resources.SCHEDULING_PROFILES, profiles),
        ]
        for version in DIALECTS:
            kind, on_served = (
                resources.for_kind(version, "PodGroup"),
                partial(scheduler.set_readable, version),
            )
            self._reflectors.append(optional(kind, self._group_sink(version), on_served=on_served))
        for watch in scheduler.watched:
            changes = (scheduler.update_object, scheduler.delete_object, scheduler.sweep_objects)
            sink = _Sink(*(partial(change, watch.kind) for change in changes))
            self._reflectors.append(optional(TypeMeta(watch.api_version, watch.kind), sink))
        return self._reflectors

    def update_pod(self, pod: Pod) -> None:
        if pod.node_name and QUEUE_ANNOTATION in pod.annotations:
            self._proven_names.add(pod.scheduler_name)
        self.scheduler.update_pod(pod)

    def update_profile(self, manifest: wire.Json) -> None:
        self._profiles[_uid(manifest)] = manifest

    def update_group(self, group: PodGroup) -> None:
        self.groups[group.uid] = group
        self.scheduler.update_group(group)

    def _delete_group(self, uid: str) -> None:
        if group := self.groups.pop(uid, None):
            self.scheduler.delete_group(group)

    def _group_sink(self, api_version: str) -> _Sink:
        def sweep(uids: set[str]) -> None:
            for uid in {uid for uid, each in self.groups.items() if each.api_version == api_version} - uids:
                self._delete_group(uid)

        return _Sink(
            lambda each: self.update_group(parse_group(each | {"apiVersion": api_version})),
            lambda each: self._delete_group(_uid(each)),
            sweep,
        )

    def _sweep_queues(self, uids: Container[str]) -> None:
        for uid in [each.uid for each in self.queues.declared.values() if each.uid not in uids]:
            self.queues.delete(uid)


@asynccontextmanager
async def following(credentials: Credentials) -> AsyncIterator[Mirror]:
    """A mirror that has had every first list, and follows changes. Raises UserError."""
    async with Client(credentials, may_write=lambda: False) as client:
        await _check_access(client)
        mirror = Mirror(time.time)
        reflectors = mirror.watch(client)
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each.run()) for each in reflectors]
                await _first_lists(reflectors)
                yield mirror
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


async def _check_access(client: Client) -> None:
    """Without all the nodes and all the pods, every figure would be wrong."""
    for resource in (resources.NODES, resources.PODS):
        try:
            await client.request("GET", resource.path(), params={"limit": 1})
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 403:
                raise UserError(
                    f"you may not list all the cluster's {resource.kind.lower()}s, and figures from part of "
                    "it would mislead; ask for the right to list and watch nodes and pods"
                ) from None
            raise UserError(explain(error, resource)) from None


async def _first_lists(reflectors: list[Reflector[Any]]) -> None:
    """A long list is waited for, and one that keeps failing is not."""
    for reflector in reflectors:
        failures = 0
        while not reflector.synced.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(reflector.synced.wait(), _LOOK_SECONDS)
            failures += bool(reflector.complaint)
            if failures > _FAILURES_AT_START and not reflector.synced.is_set():
                raise UserError(f"cannot list {reflector.kind}: {reflector.complaint}")


def _served_name(profile: wire.Json) -> str | None:
    """The scheduler name under which the profile is in force, by its status."""
    status = profile.get("status") or {}
    if "activeGeneration" not in status:
        return None
    return str((status.get("active") or {}).get("schedulerName") or profile["metadata"]["name"])


def _uid(manifest: wire.Json) -> str:
    return str(manifest["metadata"]["uid"])
