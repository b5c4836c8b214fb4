"""`muster queue` and `explain`, as someone who has nothing but the view role in one namespace."""

import json
import socket
import subprocess
import sys

import pytest

from e2e.harness import identity
from e2e.harness.steps import ROOT
from muster.api.names import MIN_MEMBER_ANNOTATION
from tests.builders import job, manifest, node, pod, pod_group, team_queue

MUSTER = (sys.executable, "-m", "muster")


def run(kubeconfig, *arguments):
    command = [*MUSTER, *map(str, arguments), "--kubeconfig", kubeconfig]
    return subprocess.run(command, capture_output=True, text=True)


def refusal(kubeconfig, *arguments):
    done = run(kubeconfig, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


def listed(cluster, namespace):
    return [each["name"] for each in cluster.status("Backlog", "muster", namespace).get("waiting", ())]


@pytest.fixture
def viewer(cluster, control_plane, controllers):
    """The kubeconfig of one who may view the namespace `vision`."""
    cluster.create(*(manifest("v1", "Namespace", name) for name in ("vision", "speech")))
    cluster.create(manifest("v1", "ServiceAccount", "ann", "vision"))
    cluster.kubectl("apply", "-f", ROOT / "manifests" / "user-roles.yaml")
    binding = ("rolebinding", "ann", "--clusterrole=view", "--serviceaccount=vision:ann")
    cluster.kubectl("create", "-n", "vision", *binding)
    asking = ("auth", "can-i", "list", "backlogs", "-n", "vision", "--as=system:serviceaccount:vision:ann")
    cluster.wait(lambda: cluster.kubectl(*asking, check=False).returncode == 0)
    token = cluster.run(identity.request_token(cluster.client, "ann", "vision"))
    return control_plane.write_kubeconfig("ann", token)


def test_a_team_sees_its_place_in_line_and_nothing_of_the_others(cluster, muster, viewer):
    cluster.create(node("n", gpus=4), team_queue("lab", namespaces=["vision", "speech"]))
    cluster.wait(lambda: cluster.condition("TeamQueue", "lab", "Ready")["status"] == "True")
    cluster.create(pod("secret-running", gpus=4, namespace="speech"))
    cluster.wait_bound("secret-running", namespace="speech")
    cluster.create(pod("secret-waiting", gpus=1, namespace="speech"))
    cluster.create(pod_group("short", 2, namespace="vision"), pod("only", namespace="vision", group="short"))
    worker = pod("train", gpus=1, namespace="vision", annotations={MIN_MEMBER_ANNOTATION: "2"})
    cluster.create(job("train", 2, worker))
    cluster.wait(lambda: listed(cluster, "vision") == ["train", "short"] and listed(cluster, "speech"))
    cluster.wait(lambda: not cluster.list("Backlog", "default"))  # It may still show the fixture's canary.

    waiting = json.loads(run(viewer, "queue", "-n", "vision", "-o", "json").stdout)["waiting"]
    assert [
        [each[key] for key in ("namespace", "kind", "queue", "position", "reason")] for each in waiting
    ] == [
        ["vision", "Gang", "lab", 2, "Unschedulable"],
        ["vision", "Gang", "lab", 3, "WaitingForMembers"],
    ]
    assert "secret" not in json.dumps(cluster.get("Backlog", "muster", "vision"))
    assert "name one of yours with -n" in refusal(viewer, "queue", "-A")
    everything = run(cluster.kubeconfig, "queue", "-A").stdout.splitlines()
    assert "gang vision/train" in everything[2] and "pod speech/secret-waiting" in everything[2]

    told = run(viewer, "explain", "job/train", "-n", "vision").stdout
    assert told.startswith("job vision/train: of 2 pods, 2 pending\n"), told
    assert "0 of 2 members fit" in told and "The gang train is number 2 in the queue lab." in told
    assert "since you may not list nodes" in told

    watching = [*MUSTER, "queue", "-n", "vision", "-o", "json", "--watch", "--kubeconfig", viewer]
    with subprocess.Popen(watching, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert len(json.loads(watch.stdout.readline())["waiting"]) == 2
            cluster.create(node("more", gpus=8), pod("other", namespace="vision", group="short"))
            cluster.wait(lambda: not cluster.list("Backlog"))
            assert any(json.loads(line) == {"waiting": []} for line in watch.stdout)
        finally:
            watch.kill()


def test_a_server_that_is_away_gets_one_line(cluster, control_plane):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unserved.getsockname()[1]}"
        assert "check that the cluster is up" in refusal(
            control_plane.write_kubeconfig("a", "a", server), "queue"
        )
