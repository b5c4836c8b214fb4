"""A cluster of one real node, run by a temporary unprivileged user in private namespaces.

Root only makes that user, a cgroup and a folder, and removes them afterwards. The kubelet never runs as root.
"""

import json
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from muster.kube.certificates import self_signed
from muster.sandbox.binaries import find_binaries

NODE = "node-1"
KUBERNETES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl")
TOOLS = (
    *("buildah", "busybox", "containerd", "ctr", "git", "helm", "ip", "newuidmap", "nsenter", "runc"),
    *("setpriv", "unshare", "useradd", "/usr/lib/cni/bridge"),
)
NAMESPACES = ("--user", "--mount", "--net", "--pid", "--cgroup", "--uts", "--ipc")
POLL_SECONDS = 0.5
LOG_TAIL = 3000


def unmet_need():
    """What this machine lacks for the cluster, or None."""
    if os.geteuid() != 0:
        return "root, to make a temporary user and a cgroup"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return ", ".join(missing)
    return None if cgroup_root() else "a mounted cgroup2 file system"


def cgroup_root():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


def wait(condition, what, timeout=180):
    """Returns the first true value of `condition()`. A missing key means not yet."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except LookupError:
            pass
        time.sleep(POLL_SECONDS)
    raise AssertionError(f"{timeout} s passed while waiting for {what}")


class Cluster(ExitStack):
    """`images` are archives for containerd. `folders` are copied to where kubectl and helm run, by name."""

    def __init__(self, images, folders):
        super().__init__()
        self._images = images
        self._folders = folders

    def __enter__(self):
        try:
            self._make_user()
            self._make_directory()
            self._boot(self._make_cgroup())
        except BaseException:
            self.close()
            raise
        return self

    def kubectl(self, *arguments, input=None, check=True):
        return self._run("kubectl", *arguments, input=input, check=check)

    def helm(self, *arguments):
        return self._run("helm", *arguments)

    def create(self, *manifests):
        self.kubectl(
            "create", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        )

    def get(self, *arguments):
        """An object or a list, or an empty dict if there is none."""
        return json.loads(self.kubectl("get", *arguments, "--ignore-not-found", "-o=json") or "{}")

    def pods(self, labels, namespace="default"):
        return self.get("pods", "-n", namespace, "-l", labels).get("items", [])

    def logs(self):
        return "\n".join(
            f"--- {path.name}\n{path.read_text(errors='replace')[-LOG_TAIL:]}"
            for path in sorted((self.directory / "log").glob("*.log"))
        )

    def _make_user(self):
        name = f"muster-e2e-{secrets.token_hex(3)}"
        subprocess.run(["useradd", "--no-create-home", "--shell=/usr/sbin/nologin", name], check=True)
        self.callback(subprocess.run, ["userdel", name], check=True)
        self._user = user = pwd.getpwnam(name)
        self._as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]

    def _make_directory(self):
        self.directory = directory = Path(tempfile.mkdtemp(prefix="muster-kubelet-"))
        self.callback(shutil.rmtree, directory)
        shutil.copytree(Path(__file__).with_name("node"), directory, dirs_exist_ok=True)
        for name, folder in self._folders.items():
            shutil.copytree(folder, directory / name)
        # Copies, since the user may be unable to reach the originals.
        programs = [*map(find_binaries().path, KUBERNETES), shutil.which("helm")]
        for name, files in {"bin": programs, "images": self._images, "log": []}.items():
            (directory / name).mkdir()
            for file in files:
                shutil.copy(file, directory / name)
        self._write_credentials()
        self._give(directory, *directory.rglob("*"))
        directory.chmod(0o700)
        self._env = {
            "PATH": f"{directory}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(directory),
            "KUBECONFIG": str(directory / "admin.conf"),
        }

    def _write_credentials(self):
        (self.directory / "sa.key").write_bytes(self_signed()[1])
        users = {"admin": ("admin", "system:masters"), "kubelet": (f"system:node:{NODE}", "system:nodes")}
        server = {"server": "https://10.96.0.1", "certificate-authority": "certs/apiserver.crt"}
        lines = []
        for file, (user, group) in users.items():
            token = secrets.token_hex()
            lines.append(f"{token},{user},{user},{group}\n")
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "node",
                "contexts": [{"name": "node", "context": {"cluster": "node", "user": file}}],
                "clusters": [{"name": "node", "cluster": server}],
                "users": [{"name": file, "user": {"token": token}}],
            }
            (self.directory / f"{file}.conf").write_text(json.dumps(config))
        (self.directory / "tokens").write_text("".join(lines))

    def _make_cgroup(self):
        cgroup = cgroup_root() / self._user.pw_name
        cgroup.mkdir()
        self.callback(cgroup.rmdir)
        self.callback(
            wait, lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the node to end"
        )
        (cgroup / "cgroup.max.descendants").write_text("0")
        self._give(
            cgroup, cgroup / "cgroup.procs", cgroup / "cgroup.threads", cgroup / "cgroup.subtree_control"
        )
        return cgroup

    def _give(self, *paths):
        for path in paths:
            os.chown(path, self._user.pw_uid, self._user.pw_gid, follow_symlinks=False)

    def _boot(self, cgroup):
        join = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', cgroup / "cgroup.procs"]
        unshare = [
            "unshare",
            *NAMESPACES,
            "--map-root-user",
            "--map-auto",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        with (self.directory / "log" / "boot.log").open("w") as log:
            process = subprocess.Popen(
                [*join, *self._as_user, "--pdeathsig=KILL", *unshare, "bash", "boot.sh"],
                cwd=self.directory,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        # Every process and mount of the node goes with this one.
        self.callback(process.wait)
        self.callback(process.kill)
        try:
            wait(lambda: process.poll() is not None or (self.directory / "booted").exists(), "the boot", 400)
            assert process.returncode is None, "the node did not boot"
            self._init = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
            wait(self._is_ready, "the node to be Ready")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.logs()}") from None

    def _is_ready(self):
        node = self.get("node", NODE)
        ready = any(
            each["type"] == "Ready" and each["status"] == "True" for each in node["status"]["conditions"]
        )
        return ready and not node["spec"].get("taints") and self.get("serviceaccount", "default")

    def _run(self, *command, input=None, check=True):
        enter = ["nsenter", f"--target={self._init}", "--preserve-credentials", *NAMESPACES, "--wd"]
        done = subprocess.run(
            [*self._as_user, *enter, *command],
            input=input or "",
            env=self._env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, f"{command} failed: {done.stdout}{done.stderr}"
        return done.stdout
