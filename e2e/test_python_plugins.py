"""The example package, installed as its users would install it, in a running scheduler."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import node, pod, pod_group, profile

EXAMPLE = Path(__file__).parents[1] / "examples/plugin"
COST, APPROVAL = "example.com/cost", "example.com/approval"


@pytest.fixture
def with_the_example(start_muster, tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, EXAMPLE], check=True
    )
    start_muster(env={"PYTHONPATH": str(tmp_path)})


def test_a_profile_puts_the_plugins_to_work(cluster, with_the_example):
    cluster.create(node("roomy", "64", labels={COST: "90"}), node("cheap", "4", labels={COST: "10"}))
    cluster.kubectl("apply", "-f", "-", input=profile("thrifty"))
    cluster.create(pod("before", "1", scheduler="thrifty", annotations={APPROVAL: "pending"}))
    assert cluster.wait_bound("before", timeout=90) == "roomy"

    cluster.kubectl("apply", "-f", EXAMPLE / "profile.yaml")
    cluster.wait(lambda: cluster.status("SchedulingProfile", "thrifty")["activeGeneration"] == 2)
    cluster.create(pod("after", "1", scheduler="thrifty"))
    assert cluster.wait_bound("after") == "cheap"

    members = [pod(f"train-{index}", scheduler="thrifty", group="train") for index in range(3)]
    members[1]["metadata"]["annotations"] = {APPROVAL: "pending"}
    cluster.create(pod_group("train", 3), *members)
    held = "the pod train-1 waits for the plugin Approval"
    cluster.wait(lambda: cluster.condition("PodGroup", "train", "Scheduled")["message"] == held)
    cluster.wait_for_scheduler("thrifty")
    assert cluster.placements().keys() == {"before", "after"}

    cluster.kubectl("annotate", "--overwrite", "pod", "train-1", f"{APPROVAL}=granted")
    assert set(cluster.wait_bound("train-0", "train-1", "train-2").values()) == {"cheap"}
