"""What `muster convert` prints, and what kube-scheduler writes, against the real programs."""

import subprocess
from pathlib import Path

import pytest

from muster.offline.convert.conversion import convert
from muster.offline.files.configfile import load_configuration
from muster.offline.files.documents import read_file
from muster.offline.files.syntax import as_yaml

EXAMPLES = sorted((Path(__file__).parents[1] / "examples/convert").iterdir())


def apply_converted(cluster, path):
    (profile,) = convert(read_file(path), path.name).profiles
    cluster.kubectl("apply", "-f", "-", input=as_yaml([profile]))
    name = profile["metadata"]["name"]
    assert cluster.get("SchedulingProfile", name)["spec"] == profile["spec"]
    return name


@pytest.mark.current_release
def test_the_configuration_that_kube_scheduler_writes_loads_and_converts(cluster, control_plane, tmp_path):
    written = tmp_path / "written.yaml"
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", f"--write-config-to={written}"]
    subprocess.run([control_plane.binaries.path("kube-scheduler"), *flags], check=True, capture_output=True)

    configuration = load_configuration(written)
    assert list(configuration.profile_specs()) == ["default-scheduler"]
    assert any(notice.startswith("parallelism") for notice in configuration.notices())
    assert apply_converted(cluster, written) == "muster"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_a_converted_example_becomes_ready(cluster, muster, example):
    name = apply_converted(cluster, example)
    cluster.wait(lambda: cluster.condition("SchedulingProfile", name, "Ready")["status"] == "True")


def test_kueues_example_becomes_a_queue_that_is_ready(cluster, muster):
    path = EXAMPLES[0].parents[1] / "kueue/queues.yaml"
    (queue,) = convert(read_file(path), path.name).queues
    cluster.kubectl("apply", "-f", "-", input=as_yaml([queue]))
    cluster.wait(lambda: cluster.condition("TeamQueue", "research", "Ready")["status"] == "True")
