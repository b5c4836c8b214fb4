"""etcd, kube-apiserver and kube-controller-manager as local processes."""

import base64
import http.client
import json
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from muster.errors import UserError
from muster.kube.certificates import self_signed
from muster.kube.tls import tls_context
from muster.sandbox.binaries import Binaries, find_binaries
from muster.sandbox.workspace import Process, Workspace

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 180

# etcd has no authentication, so it listens only on sockets inside the private directory. It wants their
# names in the form host:port, and takes them as relative to the working directory.
ETCD_SOCKET = "etcd:2379"
ETCD_PEER_URL = "unix://etcd:2380"

# Simulated nodes send no heartbeats and attach no volumes; the rest would only add noise.
CONTROLLERS = "*,-nodelifecycle,-attachdetach,-ttl,-root-ca-cert-publisher"

# What 1.34 has behind gates, and later releases have on by default.
NEWER_GATES = (
    "ClearingNominatedNodeNameAfterBinding",
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
    "NominatedNodeNameForExpectation",
    "PodTopologyLabelsAdmission",
)
# Where 1.34 serves DeviceTaintRules.
NEWER_API = "resource.k8s.io/v1alpha3"


class ControlPlane:
    """A real Kubernetes API on loopback. As a context manager, it starts and then removes itself.

    `snapshot` is a directory written by `save_snapshot`, whose objects the cluster starts with.
    `newer_features` turns on NEWER_GATES in every component, kube-scheduler included.
    """

    def __init__(
        self,
        binaries: Binaries | None = None,
        *,
        api_server_flags: Sequence[str] = (),
        snapshot: Path | None = None,
        newer_features: bool = False,
    ) -> None:
        self.binaries = binaries or find_binaries()
        self.api_server_flags = list(api_server_flags)
        self._gates: list[str] = []
        if newer_features:
            self._gates = ["--feature-gates=" + ",".join(f"{gate}=true" for gate in NEWER_GATES)]
            self.api_server_flags += [*self._gates, f"--runtime-config={NEWER_API}=true"]
        self.workspace = Workspace()
        self.directory = self.workspace.directory
        self._snapshot = snapshot
        self._processes: dict[str, Process] = {}
        self._port_holder = socket.socket()
        self.port = self._reserve_port()
        self.url = f"https://{LOOPBACK}:{self.port}"

        self.admin_token = secrets.token_hex()
        self.scheduler_token = secrets.token_hex()
        self.ca_file = self.directory / "serving.crt"
        self._write_secrets()
        self.kubeconfig = self.write_kubeconfig("admin", self.admin_token)

    def __enter__(self) -> Self:
        try:
            if self._gates:
                self._require_gates()
            self._start_etcd()
            self.start_api_server()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.workspace.close()
        self._port_holder.close()

    def write_kubeconfig(self, user: str, token: str, server: str | None = None) -> Path:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        path = self.directory / f"{user}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def start_api_server(self) -> None:
        """Returns when it is ready. After a stop, it comes back on the same port with the same objects."""
        self._start(
            "kube-apiserver",
            f"--etcd-servers=unix://{ETCD_SOCKET}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-account.key",
            "--service-account-signing-key-file=service-account.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            # Both wait for a controller that may not be running.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self.api_server_flags,
        )
        self._wait("kube-apiserver", lambda: all(map(self._serves, ["readyz", "api/v1/namespaces/default"])))

    def stop_api_server(self) -> None:
        """As in a crash: open watches are cut."""
        self._stop("kube-apiserver")

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_controllers(self) -> None:
        """Does nothing if they are running. They catch up with the cluster within seconds."""
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            "--pvclaimbinder-sync-period=1s",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            *self._gates,
        )

    def stop_controllers(self) -> None:
        self._stop("kube-controller-manager")

    def start_muster(
        self, *flags: str, kubeconfig: Path | None = None, env: dict[str, str] | None = None
    ) -> Process:
        """Later flags override the defaults: no leader election and no port."""
        defaults = [
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        return self.workspace.spawn("muster", [sys.executable, "-m", "muster", "run", *defaults, *flags], env)

    def start_kube_scheduler(self, *flags: str, config: dict[str, object] | None = None) -> Process:
        """The real one, as its own user, with no client rate limit. `config` adds to its configuration."""
        kubeconfig = self.write_kubeconfig("kube-scheduler", self.scheduler_token)
        path = self.directory / f"kube-scheduler-{secrets.token_hex(4)}.json"
        basics = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 100_000, "burst": 100_000},
            "leaderElection": {"leaderElect": False},
        }
        path.write_text(json.dumps(basics | (config or {})))
        command = [str(self.binaries.path("kube-scheduler")), f"--config={path}", "--secure-port=0"]
        return self.workspace.spawn("kube-scheduler", [*command, *self._gates, *flags])

    def save_snapshot(self, destination: Path) -> None:
        """Ends the control plane and moves its data to `destination`."""
        self.stop_controllers()
        self.stop_api_server()
        self._processes.pop("etcd").terminate(START_TIMEOUT_SECONDS)
        shutil.move(self.directory / "etcd", destination)

    def ensure_running(self) -> None:
        for process in self._processes.values():
            process.ensure_running()

    def _require_gates(self) -> None:
        command = [str(self.binaries.path("kube-apiserver")), "--help"]
        known = subprocess.run(command, capture_output=True, check=False).stdout
        if missing := [gate for gate in NEWER_GATES if gate.encode() not in known]:
            raise UserError(f"the newer features need Kubernetes 1.34: this one has no gate {missing[0]}")

    def _reserve_port(self) -> int:
        self._port_holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port_holder.bind((LOOPBACK, 0))
        port: int = self._port_holder.getsockname()[1]
        # Linux lets the server listen beside this idle socket, which keeps the port ours across restarts.
        if sys.platform != "linux":
            self._port_holder.close()
        return port

    def _write_secrets(self) -> None:
        certificate, key = self_signed()
        self.ca_file.write_bytes(certificate)
        (self.directory / "serving.key").write_bytes(key)
        (self.directory / "service-account.key").write_bytes(self_signed()[1])
        (self.directory / "tokens.csv").write_text(
            f"{self.admin_token},admin,admin,system:masters\n"
            f"{self.scheduler_token},system:kube-scheduler,kube-scheduler\n"
        )

    def _start_etcd(self) -> None:
        if self._snapshot:
            shutil.copytree(self._snapshot, self.directory / "etcd")
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls=unix://{ETCD_SOCKET}",
            f"--advertise-client-urls=unix://{ETCD_SOCKET}",
            f"--listen-peer-urls={ETCD_PEER_URL}",
            f"--initial-advertise-peer-urls={ETCD_PEER_URL}",
            f"--initial-cluster=default={ETCD_PEER_URL}",
            # A cluster of one has nobody to wait for before it elects itself.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
        )
        self._wait("etcd", (self.directory / ETCD_SOCKET).exists)

    def _start(self, program: str, *flags: str) -> None:
        if program not in self._processes:
            command = [str(self.binaries.path(program)), *flags]
            self._processes[program] = self.workspace.spawn(program, command, cwd=self.directory)

    def _stop(self, program: str) -> None:
        if process := self._processes.pop(program, None):
            process.kill()

    def _wait(self, program: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not ready():
            self.ensure_running()
            if time.monotonic() > deadline:
                raise UserError(
                    f"{program} was not ready in {START_TIMEOUT_SECONDS} s: is the machine overloaded?"
                )
            time.sleep(0.1)

    def _serves(self, path: str) -> bool:
        context = tls_context(authority=self.ca_file.read_bytes())
        connection = http.client.HTTPSConnection(LOOPBACK, self.port, timeout=5, context=context)
        try:
            connection.request("GET", f"/{path}", headers={"Authorization": f"Bearer {self.admin_token}"})
            return connection.getresponse().status == http.client.OK
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
