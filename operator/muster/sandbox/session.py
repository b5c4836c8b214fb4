"""A whole sandbox, from start to finish: control plane, CRDs, nodes, kubelet and scheduler."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import KubeError, explain
from muster.kube.resources import RESOURCE_SLICES
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.install import create_all, install_crds
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.nodes import NodePool
from muster.sandbox.workspace import Process


@dataclass(frozen=True)
class Sandbox:
    plane: ControlPlane
    client: Client
    scheduler: Process | None


Visitor = Callable[[Sandbox], Coroutine[None, None, None]]


def run_sandbox(
    pool: NodePool, visitor: Visitor, *, scheduler: bool = True, newer_features: bool = False
) -> None:
    """The sandbox lasts until `visitor` returns. SIGTERM, like Ctrl-C, raises KeyboardInterrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs start deaf to it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with ControlPlane(newer_features=newer_features) as plane:
        try:
            asyncio.run(_host(plane, pool, visitor, scheduler))
        except KubeError as error:
            plane.ensure_running()
            raise UserError(explain(error)) from error


async def _host(plane: ControlPlane, pool: NodePool, visitor: Visitor, with_scheduler: bool) -> None:
    async with Client(load_credentials(plane.kubeconfig)) as client:
        if pool.resource_slices:
            await _require_devices(client)
        await install_crds(client)
        await create_all(client, pool.manifests())
        plane.start_controllers()
        sandbox = Sandbox(plane, client, plane.start_muster() if with_scheduler else None)

        jobs = (visitor(sandbox), Kubelet(client).run(), _supervise(sandbox))
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _require_devices(client: Client) -> None:
    if f'"{RESOURCE_SLICES.api_version}"'.encode() not in await client.request("GET", "/apis"):
        raise UserError("ResourceSlices need Kubernetes 1.34: choose that, or leave out --resource-slices")


async def _supervise(sandbox: Sandbox) -> None:
    while True:
        sandbox.plane.ensure_running()
        if sandbox.scheduler:
            sandbox.scheduler.ensure_running()
        await asyncio.sleep(0.2)
