"""`muster shadow` beside the real kube-scheduler, with only the rights that its page asks for."""

import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from e2e.harness import identity
from muster.api.names import GROUP_BY_ANNOTATION, MIN_MEMBER_ANNOTATION
from tests.builders import ZONE, manifest, node, pod

ROOT = Path(__file__).parents[1]
RBAC = "rbac.authorization.k8s.io"


def documented_rules():
    [role] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/shadow.md").read_text(), re.DOTALL)
    return yaml.safe_load(role)["rules"]


def user(cluster, name, rules):
    """The kubeconfig of someone who has these rights."""
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(
        manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role),
        manifest("v1", "ServiceAccount", name, "default"),
    )
    token = cluster.run(identity.request_token(cluster.client, name, "default"))
    return cluster.plane.write_kubeconfig(name, token)


@pytest.fixture
def start(control_plane):
    with ExitStack() as stack:

        def start(kubeconfig, *flags):
            command = [Path(sys.executable).with_name("muster"), "shadow", "--kubeconfig", kubeconfig, *flags]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def theirs(name, *requests, **fields):
    return pod(name, *requests, scheduler="default-scheduler", **fields)


def test_it_refuses_nothing_that_kube_scheduler_does_and_a_packing_profile_differs(
    cluster, kube_scheduler, start
):
    cluster.create(*(node(name, "8", zone=name) for name in "abc"))
    reader = user(cluster, "shadow", documented_rules())
    plain, packing = start(reader, "-o", "json"), start(reader, "-f", ROOT / "examples/profiles/binpack.yaml")
    for process in (plain, packing):
        assert process.stderr.readline().startswith("Following 3 node(s)")

    for name in ("first", "second"):
        cluster.create(theirs(name, "1", "2Gi"))
        cluster.wait_bound(name)
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    web = [
        theirs(f"web-{i}", "100m", labels={"app": "web"}, topologySpreadConstraints=[spread])
        for i in range(30)
    ]
    cluster.create_many(web)
    cluster.wait_bound(*(each["metadata"]["name"] for each in web))
    gang = {
        "labels": {"job": "train"},
        "annotations": {MIN_MEMBER_ANNOTATION: "4", GROUP_BY_ANNOTATION: "job"},
    }
    cluster.create(*(theirs(f"train-{i}", "5", **gang) for i in range(4)))
    cluster.wait_unschedulable("train-3")
    lines = [packing.stdout.readline() for _ in range(35)]
    for process in (plain, packing):
        process.send_signal(signal.SIGINT)

    report, placements = json.loads(plain.stdout.read()), cluster.placements()
    assert {each["pod"]: each["node"] for each in report["pods"]} == {
        f"default/{name}": where for name, where in placements.items() if where
    }
    assert (report["summary"]["refused"], report["notes"]) == (0, [])
    assert [each["outcome"] for each in report["pods"][:2]] == ["FirstChoice"] * 2
    assert [(each["gang"], each["bound"], each["pending"]) for each in report["gangs"]] == [
        ("default/train", 3, 1)
    ]
    first, second = placements["first"], placements["second"]
    assert f"default/second on {second}: allowed, rank 2 of 3; muster's first choice is {first}\n" in lines
    summary = packing.stdout.read()
    assert re.search(r"^ +0  on a node that muster would refuse$", summary, re.MULTILINE)
    assert "default/train  3 bound and 1 pending, minimum 4" in summary
    assert [(each.wait(), each.stderr.read()) for each in (plain, packing)] == [(0, "")] * 2


def test_it_needs_only_the_first_rules_and_says_in_one_line_what_is_wrong(cluster, start):
    needed = documented_rules()[:4]
    least = user(cluster, "least", needed)
    lister = user(cluster, "lister", [rule | {"verbs": ["list"]} for rule in needed])
    enough = start(least, "--for", "100ms", "-o", "json")
    failures = {
        "muster: missing permission to watch nodes, pods": start(lister),
        "muster: there is no profile": start(least, "--profile", "absent"),
    }
    for beginning, process in failures.items():
        output, error = process.communicate(timeout=30)
        assert (process.returncode, output, error.count("\n")) == (1, "", 1)
        assert error.startswith(beginning)
    [note] = json.loads(enough.communicate(timeout=30)[0])["notes"]
    assert "resourceclaims" in note
