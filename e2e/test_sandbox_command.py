"""`muster sandbox` and `muster demo`, run as a user runs them."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from muster.sandbox.binaries import find_binaries

pytestmark = pytest.mark.sandbox_only
MUSTER = [sys.executable, "-m", "muster"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the command keeps its files."""
    find_binaries()
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@contextmanager
def sandbox(*options):
    """Gives the process, and a function that runs a shell command after the exports that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*MUSTER, "sandbox", *options], **pipes) as process:
        try:
            exports = []
            for line in process.stdout:
                if line.startswith("Ctrl-C"):
                    break
                exports += re.findall(r"export .*", line)
            assert exports, process.stderr.read()
            yield (
                process,
                lambda script: subprocess.check_output(
                    ["sh", "-ec", "\n".join([*exports, script])], text=True
                ),
            )
        finally:
            process.kill()


def living():
    """The parent and the command of each process, by its id. Zombies are dead."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat=,comm="], text=True)
    rows = [line.split(None, 3) for line in table.splitlines()]
    return {int(pid): (int(parent), name) for pid, parent, state, name in rows if not state.startswith("Z")}


def children_of(process):
    return {pid: name for pid, (parent, name) in living().items() if parent == process.pid}


def assert_nothing_left(children, scratch):
    assert len(children) >= 4  # the warden, etcd, the API server and the controllers
    deadline = time.monotonic() + 30
    while left := [*(children.keys() & living().keys()), *scratch.iterdir()]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def test_it_has_the_nodes_asked_for_and_ctrl_c_removes_it(scratch):
    options = "--no-scheduler --nodes 5 --cpu 2 --gpus 8 --zones 2 --racks 2"
    with sandbox(*options.split()) as (process, shell):
        columns = r"R:..labels.example\.com/rack,C:..allocatable.cpu,G:..allocatable.nvidia\.com/gpu"
        rows = shell(f"kubectl get nodes --no-headers -o 'custom-columns={columns}'; kubectl get gangs,sprof")
        racks = ["rack-0-0", "rack-1-0", "rack-0-1", "rack-1-1", "rack-0-0"]
        assert [row.split() for row in rows.splitlines()] == [[rack, "2", "8"] for rack in racks]
        children = children_of(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert_nothing_left(children, scratch)


@pytest.mark.current_release
def test_divided_gpus_turn_the_newer_features_on(scratch):
    with sandbox("--no-scheduler", "--nodes=1", "--gpus=16", "--gpu-mode=partitioned") as (_, shell):
        drawn = shell(
            "kubectl get resourceslices -o 'jsonpath={..consumesCounters[*].counters.memory.value}'"
        )
        assert sorted(drawn.split()) == ["20Gi"] * 64 + ["40Gi"] * 32 + ["80Gi"] * 16


def test_kill_9_leaves_nothing(scratch):
    with sandbox("--no-scheduler") as (process, _):
        children = children_of(process)
        process.kill()
        assert_nothing_left(children, scratch)


def test_a_crash_of_etcd_is_reported_and_leaves_nothing(scratch):
    with sandbox("--no-scheduler") as (process, _):
        children = children_of(process)
        [etcd] = [pid for pid, name in children.items() if name.endswith("etcd")]
        os.kill(etcd, signal.SIGKILL)
        assert process.wait(30) == 1
        assert process.stderr.read().splitlines()[-1].startswith("muster: etcd exited with code -9")
        assert_nothing_left(children, scratch)


def test_it_schedules_until_sigterm(scratch):
    with sandbox() as (process, shell):
        shell("""kubectl run web --image=pause --overrides='{"spec": {"schedulerName": "muster"}}'""")
        assert "condition met" in shell("kubectl wait --for=condition=Ready pod/web --timeout=60s")
        children = children_of(process)
        process.terminate()
        assert process.wait(30) == 0
        assert_nothing_left(children, scratch)


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        (["--memory", "64GB"], {}, "--memory is '64GB'"),
        ([], {"KUBEBUILDER_ASSETS": "/no/such/folder"}, "/no/such/folder has no executable etcd"),
        ([], {"KUBEBUILDER_ASSETS": "", "MUSTER_KUBERNETES_VERSION": "1.12"}, "from 1.29 to 1.34"),
    ],
)
def test_bad_input_gets_one_line(scratch, options, env, cause):
    done = subprocess.run(
        [*MUSTER, "sandbox", *options], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not list(scratch.iterdir())


def test_the_demo_tells_its_story(scratch):
    done = subprocess.run([*MUSTER, "demo"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    beats = [
        "4 web pods are on 4 of the 4 nodes",
        "4 web pods are on 1 of the 4 nodes",
        "Ready=False",
        "NodeResourcesFit",
        "activeGeneration=2",
        "4 batch pods are on 1 of the 4 nodes",
        "Scheduled=False",
        "Pending 6 x train",
        "Scheduled=True",
        "2 pods made way. 6 of the gang's 6 are still running",
        "queue speech takes back what it is guaranteed",
        "teamqueue/vision: guaranteed=8 used=10 share=10",
        "teamqueue/speech: guaranteed=8 used=6 share=6",
        "Pending 3 x vision",
    ]
    assert re.search(".*".join(map(re.escape, beats)), " ".join(done.stdout.split())), done.stdout
    assert not list(scratch.iterdir())
