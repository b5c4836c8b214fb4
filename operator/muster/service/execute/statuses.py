"""Writes what people look at: conditions, statuses and Events."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from muster.engine import Event, Nominate, ReportGroup, ReportPod, Scheduler
from muster.kube.client import METADATA_ONLY, PATCH_CONTENT_TYPES, Client
from muster.kube.errors import ApiError, Fenced, KubeError, explain
from muster.kube.events import ObjectRef, Recorder
from muster.kube.resources import PODS, Resource, for_kind
from muster.kube.writer import Precedence, Writer
from muster.objects.group import PodGroup
from muster.objects.pod import Pod
from muster.objects.times import timestamp
from muster.objects.wire import Json

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.5, 60.0
# Looking for unknown fields, which it would only warn of, is a quarter of what a patch costs the server.
_UNVALIDATED = "?fieldValidation=Ignore"

_Write = Callable[[], Awaitable[object]]


async def patch_pod_status(client: Client, pod: Pod, patch: Json) -> None:
    """A strategic merge, since a plain one would erase the pod's other conditions."""
    path = PODS.path(pod.namespace, pod.name, "status") + _UNVALIDATED
    await client.request("PATCH", path, patch, None, PATCH_CONTENT_TYPES["strategic"], accept=METADATA_ONLY)


class StatusWriter:
    """Only an object's latest status is written. It is retried until it lands or another replaces it."""

    def __init__(self, scheduler: Scheduler, client: Client, writer: Writer) -> None:
        self.recorder = Recorder(client, writer)
        self._scheduler = scheduler
        self._client = client
        self._writer = writer
        self._latest: dict[str, _Write] = {}

    def record(self, event: Event) -> None:
        related = _reference(event.related) if event.related else None
        regarding = _reference(event.regarding)
        self.recorder.record(
            regarding, event.type, event.reason, event.action, event.note, event.scheduler_name, related
        )

    def report_pod(self, report: ReportPod) -> None:
        self._submit(report.pod.namespace, report.pod.uid, partial(self._write_if_current, report))

    def nominate(self, nominate: Nominate) -> None:
        pod = nominate.pod
        patch = {
            "metadata": {"resourceVersion": pod.resource_version},
            "status": {"nominatedNodeName": nominate.node_name},
        }
        self._submit(pod.namespace, pod.uid, partial(patch_pod_status, self._client, pod, patch))

    def report_group(self, report: ReportGroup) -> None:
        group = report.group
        resource = for_kind(group.api_version, "PodGroup")
        subresource = "status" if group.dialect.has_status_subresource else None
        self.replace(resource, group.key.namespace, group.key.name, group.uid, report.status, subresource)

    def replace(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        uid: str,
        status: Json,
        subresource: str | None = "status",
    ) -> None:
        """Write the whole status of the object that has this UID, and nothing else of it."""
        self._submit(
            namespace, uid, partial(self._replace, resource, namespace, name, uid, status, subresource)
        )

    async def _replace(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        uid: str,
        status: Json,
        subresource: str | None,
    ) -> None:
        # A merge would keep stale keys, and without the test it could land on the object's successor.
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        path, content_type = resource.path(namespace, name, subresource), PATCH_CONTENT_TYPES["json"]
        try:
            await self._client.request("PATCH", path, patch, content_type=content_type, accept=METADATA_ONLY)
        except ApiError as error:
            if error.status != 422:
                raise
            # A failed test is a 422, but so is a refusal by validation or admission.
            if (await self._client.get(resource, name, namespace))["metadata"]["uid"] == uid:
                raise

    async def write_condition(self, report: ReportPod, resource_version: str) -> None:
        """Without the version, a late patch would mark a pod that has been bound as unschedulable."""
        pod, (reason, message, nominated_node) = report.pod, report.condition
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": reason,
            "message": message,
            "observedGeneration": pod.generation,
        }
        if not (pod.unscheduled and pod.unscheduled.last_transition_time):
            condition["lastTransitionTime"] = timestamp(self._scheduler.now())
        status = {"conditions": [condition], "nominatedNodeName": nominated_node or None}
        await patch_pod_status(
            self._client, pod, {"metadata": {"resourceVersion": resource_version}, "status": status}
        )

    async def _write_if_current(self, report: ReportPod) -> None:
        if self._scheduler.view().wanted_condition(report.pod.uid) == report.condition:
            await self.write_condition(report, report.pod.resource_version)

    def _submit(self, namespace: str | None, uid: str, write: _Write) -> None:
        self._latest[uid] = write
        self._enqueue(namespace, uid, write, _FIRST_RETRY_SECONDS)

    def _enqueue(self, namespace: str | None, uid: str, write: _Write, delay: float) -> None:
        if self._latest.get(uid) is write:
            job = partial(self._write, namespace, uid, write, delay)
            self._writer.submit(Precedence.STATUS, job, key=uid, line=namespace)

    async def _write(self, namespace: str | None, uid: str, write: _Write, delay: float) -> None:
        try:
            await write()
        except KubeError as error:
            # These mean that the object has changed or gone, which the watch will tell the engine.
            is_superseded = isinstance(error, ApiError) and error.status in (404, 409)
            if not (is_superseded or isinstance(error, Fenced)):
                level = logging.WARNING if delay == _FIRST_RETRY_SECONDS else logging.DEBUG
                log.log(level, "A status write failed, and will be retried: %s", explain(error))
                asyncio.get_running_loop().call_later(
                    delay, self._enqueue, namespace, uid, write, min(2 * delay, _MAX_RETRY_SECONDS)
                )
                return
            log.debug("Dropped a status write: %s", error)
        if self._latest.get(uid) is write:
            del self._latest[uid]


def _reference(regarding: Pod | PodGroup) -> ObjectRef:
    if isinstance(regarding, Pod):
        return ObjectRef("v1", "Pod", regarding.namespace, regarding.name, regarding.uid)
    return ObjectRef(
        regarding.api_version, "PodGroup", regarding.key.namespace, regarding.key.name, regarding.uid
    )
