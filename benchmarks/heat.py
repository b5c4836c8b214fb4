"""One contender on one fresh API server, and the instruments that measurements read."""

import asyncio
import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import baseline
from benchmarks.observer import Observer
from benchmarks.scene import Scene
from e2e.harness import identity
from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import ApiError
from muster.kube.resources import COMMUNITY_POD_GROUPS, POD_GROUPS, PODS, SCHEDULING_PROFILES, Resource
from muster.sandbox.control_plane import LOOPBACK, ControlPlane
from muster.sandbox.install import install_crds, resource_of
from muster.sandbox.workspace import Process

STUCK_SECONDS = 120
WRITES = re.compile(r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*)\} (\S+)$', re.M)


@dataclass(frozen=True)
class Entrant:
    """A contender, and how to start it."""

    name: str
    baseline: Path | None = None  # the executable of the contender `baseline`
    profile: Path | None = None  # where the stacks of the contender `muster` go


class Heat:
    def __init__(self, entrant: Entrant, scene: Scene, plane: ControlPlane, client: Client) -> None:
        self._entrant = entrant
        self.scene = scene
        self.plane = plane
        self.client = client
        self.observer = Observer(self._note_first_bind)
        self.started = 0.0
        self.cpu_at_first_bind = 0.0
        self.scheduler: Process | None = None
        self._profiler: Process | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def kubeconfig(self) -> Path:
        """For muster's ServiceAccount."""
        return self.plane.write_kubeconfig("muster", await identity.request_token(self.client))

    async def start(self, port: int = 0, kubeconfig: Path | None = None) -> None:
        """Starts the contender. With a port, it also serves its probes there and holds its Lease."""
        flags = [f"--secure-port={port}", f"--bind-address={LOOPBACK}", "--leader-elect=true"] if port else []
        kubeconfig = kubeconfig or await self.kubeconfig()
        self.started = time.monotonic()
        if self._entrant.name == "muster":
            self.scheduler = self.plane.start_muster(*flags, kubeconfig=kubeconfig)
            if self._entrant.profile:
                options = [
                    "--format=raw",
                    "--nonblocking",
                    f"--pid={self.scheduler.pid}",
                    f"--output={self._entrant.profile}",
                ]
                self._profiler = self.plane.workspace.spawn("py-spy", [find_py_spy(), "record", *options])
        elif self._entrant.name == "baseline":
            defaults = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0"]
            command = [str(self._entrant.baseline), "run", *defaults, *flags]
            self.scheduler = self.plane.workspace.spawn("baseline", command, baseline.ENVIRONMENT)
        else:
            profiles = [{"schedulerName": "muster"}]
            self.scheduler = self.plane.start_kube_scheduler(*flags, config={"profiles": profiles})

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._profiler and self._profiler.returncode is None:
            self._profiler.signal(signal.SIGINT)
            self._profiler.wait()
        if self.scheduler:
            self.scheduler.kill()

    def alongside(self, work: Coroutine[None, None, None]) -> None:
        """Runs until the heat ends. Its failure fails the heat."""
        self._tasks.append(asyncio.create_task(work))

    async def until(self, done: Callable[[], object]) -> None:
        """Gives up when the scheduler exits, or when no pod has moved for a long time."""
        progress, moved = 0, time.monotonic()
        while not done():
            for process in filter(None, (self.scheduler, self._profiler)):
                process.ensure_running()
            for task in self._tasks:
                if task.done():
                    task.result()
            if (latest := len(self.observer.bound) + len(self.observer.judged)) != progress:
                progress, moved = latest, time.monotonic()
            elif time.monotonic() - moved > STUCK_SECONDS:
                raise UserError(
                    f"nothing has moved for {STUCK_SECONDS} s, with {len(self.observer.bound)} pods bound"
                )
            await asyncio.sleep(0.05)

    def cpu_seconds(self) -> float:
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_memory_mb(self) -> float:
        return int(self._proc("status").partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    async def count(self, resource: Resource, namespace: str | None = None) -> int:
        page = json.loads(await self.client.request("GET", resource.path(namespace), params={"limit": 1}))
        return len(page["items"] or ()) + int(page["metadata"].get("remainingItemCount", 0))

    async def writes(self) -> int:
        """Requests to write so far, failed or not. Leases are left out: the API server renews its own."""
        metrics = (await self.client.request("GET", "/metrics", accept="text/plain")).decode()
        return sum(int(float(count)) for labels, count in WRITES.findall(metrics) if "leases" not in labels)

    def _note_first_bind(self) -> None:
        if self.scheduler:
            self.cpu_at_first_bind = self.cpu_seconds()

    def _proc(self, file: str) -> str:
        assert self.scheduler
        self.scheduler.ensure_running()
        return Path(f"/proc/{self.scheduler.pid}/{file}").read_text(encoding="utf-8")


def find_py_spy() -> str:
    if found := shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy"):
        return found
    raise UserError("--profile needs py-spy: pip install py-spy")


@asynccontextmanager
async def fresh_heat(entrant: Entrant, scene: Scene, snapshot: Path) -> AsyncIterator[Heat]:
    with ControlPlane(snapshot=snapshot) as plane:
        async with Client(load_credentials(plane.kubeconfig)) as client:
            await install_crds(client)
            await identity.install_rbac(client)
            custom = {POD_GROUPS, COMMUNITY_POD_GROUPS, SCHEDULING_PROFILES}
            await asyncio.gather(
                *(_warm(client, each) for each in custom | set(map(resource_of, scene.objects)))
            )
            heat = Heat(entrant, scene, plane, client)
            heat.alongside(heat.observer.watch(client.credentials, await _warm(client, PODS)))
            try:
                yield heat
            finally:
                heat.stop()


async def _warm(client: Client, resource: Resource) -> str:
    """Waits for the API server's cache of a kind, which neither contender should pay to fill."""
    # A list with a selector is refused, rather than passed on to etcd, while the cache is filling.
    params = {"resourceVersion": "0", "fieldSelector": "metadata.name=none"}
    while True:
        try:
            reply = await client.request("GET", resource.path(), params=params, timeout=STUCK_SECONDS)
        except ApiError as error:
            if error.status != 429:
                raise
        else:
            return str(json.loads(reply)["metadata"]["resourceVersion"])
