"""One simulated kubelet for all nodes. It runs no containers: it only writes what a kubelet would."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from muster.kube.client import Client
from muster.kube.errors import KubeError, is_transient
from muster.kube.reflector import Reflector
from muster.kube.resources import PODS
from muster.sandbox import lifecycle
from muster.sandbox.nodes import Manifest

CONCURRENT_WRITES = 16
RETRY_SECONDS = 0.5


@dataclass
class _Worker:
    pod: Manifest
    task: asyncio.Task[None] = field(init=False)
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Kubelet:
    """Each bound pod has a task that sees it through its life. Pods on the `real_nodes` are left alone."""

    def __init__(self, client: Client, real_nodes: frozenset[str] = frozenset()) -> None:
        self._client = client
        self._real_nodes = real_nodes
        self._workers: dict[str, _Worker] = {}
        self._writes = asyncio.Semaphore(CONCURRENT_WRITES)
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            await Reflector(self._client, PODS, Manifest, self, field_selector="spec.nodeName!=").run()

    def updated(self, pod: Manifest) -> None:
        uid = pod["metadata"]["uid"]
        if worker := self._workers.get(uid):
            worker.pod = pod
            worker.changed.set()
        elif pod["spec"]["nodeName"] not in self._real_nodes:
            worker = self._workers[uid] = _Worker(pod)
            worker.task = self._tasks.create_task(self._see_through(worker))

    def deleted(self, pod: Manifest) -> None:
        if worker := self._workers.pop(pod["metadata"]["uid"], None):
            worker.task.cancel()

    def listed(self, uids: set[str]) -> None:
        for uid in self._workers.keys() - uids:
            self._workers.pop(uid).task.cancel()

    async def drained(self) -> None:
        """There is always room."""

    async def _see_through(self, worker: _Worker) -> None:
        if lifecycle.phase(worker.pod) == "Pending" and not _is_deleted(worker.pod):
            await self._write(worker.pod, lifecycle.running_status(worker.pod))
        started, deleted = time.monotonic(), None
        while lifecycle.phase(worker.pod) not in ("Succeeded", "Failed"):
            if deleted is None and _is_deleted(worker.pod):
                deleted = time.monotonic()
            ending = lifecycle.ending(worker.pod, started, deleted)
            if ending and ending.at <= time.monotonic():
                await self._write(worker.pod, lifecycle.final_status(worker.pod, ending))
                break
            await _next_change(worker, ending.at - time.monotonic() if ending else None)
        while not _is_deleted(worker.pod):
            await _next_change(worker, None)
        await self._write(worker.pod, None)

    async def _write(self, pod: Manifest, status: lifecycle.Status | None) -> None:
        """Writes the status, or with None removes the pod. The UID spares a successor of the same name."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        while True:
            try:
                async with self._writes:
                    if status is None:
                        await self._client.delete(PODS, name, namespace, uid=uid, grace_seconds=0)
                    else:
                        patch = {"metadata": {"uid": uid}, "status": status}
                        await self._client.patch(
                            PODS, name, patch, namespace, type="strategic", subresource="status"
                        )
                return
            except KubeError as error:
                if not is_transient(error):
                    return
            await asyncio.sleep(RETRY_SECONDS)


def _is_deleted(pod: Manifest) -> bool:
    return "deletionTimestamp" in pod["metadata"]


async def _next_change(worker: _Worker, timeout: float | None) -> None:
    worker.changed.clear()
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await worker.changed.wait()
