"""One worker's cluster, and what runs on it from one test to the next."""

import asyncio
import shutil
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from e2e.harness import identity
from e2e.harness.cluster import Cluster
from e2e.harness.janitor import Janitor
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.sandbox.binaries import find_binaries
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.install import install_crds
from muster.sandbox.kubelet import Kubelet

SYSTEM_NAMESPACES = {"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}
LOG_TAIL = 8000


class Stage(ExitStack):
    """Starts a sandbox, unless it is given the kubeconfig of an outside cluster."""

    def __init__(self, outside=None, **plane_options):
        super().__init__()
        self._outside = outside
        self._plane_options = plane_options
        self._shared = {}  # schedulers that serve one test after another, by fixture name
        self._own = []  # schedulers that the current test started
        self._kubelet = None
        self._real_nodes = frozenset()

    def __enter__(self):
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    def _open(self):
        self.plane = None if self._outside else self.enter_context(ControlPlane(**self._plane_options))
        kubeconfig = Path(self._outside or self.plane.kubeconfig)
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="e2e client", daemon=True)
        thread.start()
        self.callback(loop.close)
        self.callback(thread.join)
        self.callback(loop.call_soon_threadsafe, loop.stop)

        client = Client(load_credentials(kubeconfig))
        self.cluster = cluster = Cluster(client, loop, kubeconfig, self._kubectl, self.plane)
        cluster.run(client.__aenter__())
        self.callback(lambda: cluster.run(client.__aexit__()))
        self.callback(self._run_kubelet, False)
        spared = SYSTEM_NAMESPACES | ({identity.NAMESPACE} if self._outside else set())
        self._janitor = Janitor(client, spared)
        if self._outside:
            self._cordon_real_nodes()
        self._furnish()

    def _kubectl(self):
        return (self._outside and shutil.which("kubectl")) or find_binaries().path("kubectl")

    def _cordon_real_nodes(self):
        nodes = {node["metadata"]["name"]: node for node in self.cluster.list("Node")}
        self._real_nodes = frozenset(nodes)
        for name, node in nodes.items():
            self.cluster.patch("Node", name, {"spec": {"unschedulable": True}})
            as_found = {"spec": {"unschedulable": node["spec"].get("unschedulable")}}
            self.callback(self.cluster.patch, "Node", name, as_found)

    def _furnish(self):
        cluster = self.cluster
        cluster.run(install_crds(cluster.client))
        if self.plane:
            cluster.run(identity.install_rbac(cluster.client))
            cluster.muster_token = cluster.run(identity.request_token(cluster.client))
            cluster.muster_kubeconfig = self.plane.write_kubeconfig("muster", cluster.muster_token)
        cluster.run(self._janitor.remember())

    def prepare(self, fixtures):
        """Leaves running just what the test's fixtures name."""
        self._run_kubelet("kubelet" in fixtures)
        for name, process in list(self._shared.items()):
            if name not in fixtures or not process.running:
                self._shared.pop(name).kill()
        self.cluster.essential = list(self._shared.values())
        if self.plane and "controllers" in fixtures:
            self.plane.start_controllers()
        elif self.plane:
            self.plane.stop_controllers()

    def shared(self, fixture, start, scheduler_name):
        if fixture not in self._shared:
            self._shared[fixture] = process = start()
            self.cluster.essential.append(process)
            self.cluster.wait_for_scheduler(scheduler_name)
        return self._shared[fixture]

    def start_muster(self, *flags, kubeconfig=None, env=None):
        return self.plane.start_muster(
            *flags, kubeconfig=kubeconfig or self.cluster.muster_kubeconfig, env=env
        )

    def adopt(self, process):
        """The process ends with the current test."""
        self._own.append(process)
        return process

    def tidy(self, failed):
        """After a failure the shared schedulers are replaced too, in case they are the cause."""
        while self._own:
            self._own.pop().kill()
        if self.plane:
            self.plane.start_api_server()
        intact = self.cluster.run(self._janitor.sweep())
        if failed or not intact:
            while self._shared:
                self._shared.popitem()[1].kill()
        if not intact:
            self._furnish()

    def logs(self):
        return [(f"{p.name} ({p.pid})", p.logs()[-LOG_TAIL:]) for p in [*self._shared.values(), *self._own]]

    def _run_kubelet(self, wanted):
        async def switch():
            if wanted and not self._kubelet:
                self._kubelet = asyncio.create_task(Kubelet(self.cluster.client, self._real_nodes).run())
            elif self._kubelet and not wanted:
                task, self._kubelet = self._kubelet, None
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

        self.cluster.run(switch())
