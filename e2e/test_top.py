"""`muster top` against a real API server and a running scheduler."""

import json
import logging
import socket
from subprocess import CompletedProcess

import pytest

from e2e.harness.readers import reader
from muster.cli.main import main
from tests.builders import GPU, RACK, manifest, node, pod, pod_group, team_queue


@pytest.fixture
def run(monkeypatch, capsys, caplog):
    """In this process, which spares each run a second of imports."""
    caplog.set_level(logging.NOTSET, "muster")  # Has the level put back afterwards.

    def top(kubeconfig, *arguments):
        monkeypatch.setattr("sys.argv", ["muster", "top", *arguments, "--kubeconfig", str(kubeconfig)])
        with pytest.raises(SystemExit) as end:
            main()
        return CompletedProcess(arguments, end.value.code, *capsys.readouterr())

    return top


def lines(result):
    assert result.returncode == 0, result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def refusal(result):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    return result.stderr


def test_it_shows_who_has_the_gpus_and_what_is_left(cluster, muster, run):
    batch = {"namespace": "vision", "restartPolicy": "Never"}
    cluster.create(manifest("v1", "Namespace", "vision"), team_queue("vision", 8))
    cluster.create(node("a", gpus=8, rack="r1"), node("b", gpus=8, rack="r1"), node("c", gpus=7, rack="r2"))
    cluster.create(pod("tune", gpus=6, node="a", **batch), pod_group("train", 2, namespace="vision"))
    cluster.create(*(pod(f"train-{index}", gpus=8, group="train", **batch) for index in range(2)))
    cluster.wait(lambda: cluster.list("PodGroup", "vision")[0]["status"]["reservation"]["nodes"] == 2)

    assert f"vision {GPU} 6 8 22 - 16 1" in lines(run(cluster.kubeconfig))
    assert f"vision vision {GPU} 6 16 8 22" in lines(run(cluster.kubeconfig, "namespaces"))
    result = json.loads(run(cluster.kubeconfig, "nodes", "--by", RACK, "-o", "json").stdout)
    racks = {each["name"]: each["resources"][GPU] for each in result["nodes"]}
    assert racks["r1"].items() >= {"total": 16, "used": 6, "kept": 10, "free": 0}.items()
    assert racks["r2"].items() >= {"free": 7, "stranded": 7}.items()
    assert racks["r2"]["largestGang"] == {"1": 7, "2": 3, "4": 1, "8": 0}
    assert "which room is kept is an estimate" in result["notes"][0]
    assert f"r1 {GPU} 2 16 6 10 0 0 0/0/0/0 0/8 0/32Gi" in lines(run(cluster.kubeconfig, "--by", RACK))
    assert RACK in refusal(run(cluster.kubeconfig, "nodes", "--by", "example.com/rak"))
    assert "--by adds up nodes" in refusal(run(cluster.kubeconfig, "queues", "--by", RACK))


@pytest.mark.sandbox_only
def test_it_gives_no_figures_from_a_partial_view_without_saying_so(cluster, run):
    cluster.create(node("a", gpus=8), pod("web", gpus=1, node="a"))
    refused = refusal(run(reader(cluster, "nodes")))
    assert "you may not list all the cluster's pods" in refused
    partial = run(reader(cluster, "nodes", "pods"), "nodes")
    assert f"a {GPU} 8 1 0 7 0 7/3/1/0 0/4 0/16Gi" in lines(partial)
    assert "You may not list teamqueues" in partial.stderr


@pytest.mark.sandbox_only
def test_an_unreachable_server_is_one_line(control_plane, run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        refused = refusal(run(control_plane.write_kubeconfig("lost", "token", server=server)))
    assert "connection refused; check that the cluster is up" in refused
