"""`muster run --config`, with kube-scheduler's own file."""

import subprocess
import sys

import pytest
import yaml

from e2e.harness.steps import PACKING, arrange, last_words, place, verdict
from tests.builders import node, pod, profile

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
UNEVEN = [node("idle", cpu="64"), node("busy"), pod("tenant", "3", "12Gi", node="busy")]


@pytest.fixture
def config(tmp_path):
    def write(text=None, **fields):
        path = tmp_path / "config.yaml"
        path.write_text(text or yaml.safe_dump(HEADER | fields, sort_keys=False))
        return f"--config={path}"

    return write


def test_the_files_profiles_are_served_until_a_scheduling_profile_takes_over(cluster, start_muster, config):
    profiles = [{"schedulerName": "pack", **PACKING}, {"schedulerName": "plain"}]
    muster = start_muster(config(profiles=profiles, parallelism=16), "--feature-gates=Example=true")
    arrange(cluster, *UNEVEN)
    placed = {name: place(cluster, pod(name, scheduler=name)) for name in ("pack", "plain", "muster")}
    assert placed == {"pack": "busy", "plain": "idle", "muster": "idle"}

    cluster.create(profile("override", schedulerName="pack"))
    assert verdict(cluster, "override")["message"].endswith("in place of the configuration file's profile")
    assert place(cluster, pod("overridden", scheduler="pack")) == "idle"

    cluster.delete("SchedulingProfile", "override")
    cluster.wait(lambda: "Profile override was deleted" in muster.logs())
    assert place(cluster, pod("restored", scheduler="pack")) == "busy"
    assert muster.logs().count("parallelism has no effect") == 1
    assert muster.logs().count("Ignoring --feature-gates=Example=true") == 1


@pytest.mark.current_release
def test_the_file_that_kube_scheduler_writes_loads_unchanged(cluster, control_plane, start_muster, tmp_path):
    path = tmp_path / "written.yaml"
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", f"--write-config-to={path}"]
    subprocess.run([control_plane.binaries.path("kube-scheduler"), *flags], check=True, capture_output=True)

    line = last_words(start_muster(f"--config={path}"))
    assert str(path) in line and "pass --replace-default-scheduler" in line

    start_muster(f"--config={path}", "--replace-default-scheduler")
    cluster.create(node("a"))
    assert place(cluster, pod("web", scheduler=None)) == "a"
    cluster.create(profile("default-scheduler"))
    verdict(cluster, "default-scheduler")


def test_the_file_names_the_kubeconfig_and_the_lease(cluster, control_plane, config):
    election = {"resourceName": "second", "resourceNamespace": "default", "leaseDuration": "30s"}
    flag = config(
        profiles=[{"schedulerName": "muster"}],
        clientConnection={"kubeconfig": str(cluster.kubeconfig)},
        leaderElection=election,
    )
    command = [sys.executable, "-m", "muster", "run", flag, "--secure-port=0"]
    muster = control_plane.workspace.spawn("muster", command, {"KUBECONFIG": "/nonexistent"})
    try:
        cluster.create(node("a"))
        assert place(cluster, pod("web")) == "a"
        assert cluster.get("Lease", "second")["spec"]["leaseDurationSeconds"] == 30
    finally:
        muster.kill()


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"profile": []}, ':3: profile: unknown field (did you mean "profiles"?)'),
        (
            {
                "profiles": [
                    {"schedulerName": "a", "plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}}
                ]
            },
            ':8: profiles[0].plugins.score.enabled[0].name: unknown plugin "NodeAfinity" '
            '(did you mean "NodeAffinity"?)',
        ),
        ({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, ":1: apiVersion: this version is retired"),
        ({"text": "kind: [unclosed"}, ":"),
    ],
    ids=["field", "plugin", "version", "syntax"],
)
def test_a_bad_file_stops_start_up(start_muster, config, fields, fault):
    assert f"config.yaml{fault}" in last_words(start_muster(config(**fields)))
