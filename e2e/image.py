"""The image, built with buildah and run as a pod would run it. `make test-image` runs this."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from e2e.harness.drill import gang, members, slots
from e2e.harness.endpoint import Endpoint
from e2e.harness.identity import NAMESPACE

ROOT = Path(__file__).parent.parent
# Not by way of the link /var/run, which buildah under chroot would follow out of the container.
SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"

pytestmark = pytest.mark.timeout(1200)


def buildah(*arguments):
    return subprocess.run(
        ["buildah", *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


@pytest.fixture(scope="module")
def container():
    image = f"localhost/muster-test:{uuid.uuid4().hex}"
    given = [f"--build-arg={name}" for name in ("BASE_IMAGE", "PIP_INDEX_URL") if name in os.environ]
    buildah("build", *given, f"--tag={image}", str(ROOT))
    container = buildah("from", "--pull-never", image)
    yield container
    buildah("rm", container)
    buildah("rmi", image)


def volume(folder, files):
    """A folder that the image's user can read."""
    folder.mkdir()
    folder.chmod(0o755)
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
    return folder


def test_it_runs_as_a_user_who_cannot_change_it(container):
    assert buildah("run", container, "--", "id", "-u") == "65532"
    assert buildah("run", container, "--", "find", "/opt/muster", "-writable") == ""


def test_it_schedules_a_gang_with_a_pods_credentials(container, cluster, control_plane, tmp_path):
    files = {
        "token": cluster.muster_token,
        "ca.crt": control_plane.ca_file.read_text(),
        "namespace": NAMESPACE,
    }
    secrets, empty = volume(tmp_path / "secrets", files), volume(tmp_path / "empty", {})
    config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    endpoint = Endpoint(control_plane.admin_token)
    options = [
        "--network=host",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={control_plane.port}",
        f"--volume={secrets}:{SERVICE_ACCOUNT}:ro",
        # buildah has no read-only root, so this covers the places where any user could write.
        *(f"--volume={empty}:{path}:ro" for path in ("/tmp", "/var/tmp", "/dev/shm")),
    ]
    command = ["buildah", "run", *options, container, "--", *config["Entrypoint"], *config["Cmd"]]
    process = control_plane.workspace.spawn("image", [*command, *endpoint.flags])
    cluster.essential.append(process)
    try:
        cluster.wait(lambda: endpoint.probe("/readyz") == 200, timeout=120)
        cluster.create(*slots(3), *gang("train", 3))
        cluster.wait_bound(*members("train", 3))
        cluster.check()
        assert endpoint.metric("leader_election_master_status") == 1
    finally:
        process.terminate()
        print(process.logs())
