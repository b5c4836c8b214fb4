"""The community's PodGroup, with objects shaped as each job operator creates them.

The operators themselves are not run.
"""

import pytest

from e2e.harness.steps import ROOT, arrange, finish, gang_status, names, place, refusal, verdict
from muster.api.names import COMMUNITY_API_VERSION
from muster.kube.resources import COMMUNITY_POD_GROUPS, CRDS
from tests.builders import GPU, manifest, node, pod, pod_group, profile
from tests.world import members

# The profile that the community plugin's users already have.
COSCHEDULING = {
    "plugins": {
        "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
        "queueSort": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "*"}]},
    },
    "pluginConfig": [
        {"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10, "podGroupBackoffSeconds": 5}}
    ],
}
RAY_SCHEDULER = "scheduler-plugins-scheduler"


def community(name, **spec):
    return manifest(COMMUNITY_API_VERSION, "PodGroup", name, "default", spec=spec)


def community_status(cluster, name, **fields):
    return gang_status(cluster, name, kind=COMMUNITY_POD_GROUPS, **fields)


@pytest.fixture
def owned(cluster):
    """Gives pods a controller that exists, so that no garbage collector takes them."""

    def own(owner, *pods):
        uid = cluster.create(manifest("v1", "ConfigMap", owner, "default"))["metadata"]["uid"]
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": uid, "controller": True}
        return [each | {"metadata": each["metadata"] | {"ownerReferences": [reference]}} for each in pods]

    return own


def test_training_operator_a_master_and_workers_run_and_finish(cluster, muster, kubelet, owned):
    shape = {"cpu": "1", "gpus": 1, "restartPolicy": "OnFailure"}
    pods = owned(
        "mnist", pod("mnist-master-0", group="mnist", **shape), *members("mnist", 2, prefix="worker", **shape)
    )
    arrange(cluster, node("a", gpus=2), community("mnist", minMember=3, minResources={"cpu": "3", GPU: "3"}))
    cluster.create(*pods[:2])
    community_status(cluster, "mnist", phase="Pending")
    refusal(cluster, pods[2], saying="gang default/mnist: 2 of 3 members fit")
    cluster.wait(lambda: cluster.events("mnist", "Unschedulable", COMMUNITY_POD_GROUPS))
    assert cluster.placements() == {}

    cluster.create(node("b", gpus=1))
    status = community_status(cluster, "mnist", phase="Running", running=3)
    assert status["occupiedBy"] == "default/mnist" and status["scheduleStartTime"]
    finish(cluster, *names(pods))
    community_status(cluster, "mnist", phase="Finished", succeeded=3)


def test_trainer_one_gang_spans_the_pods_of_several_jobs(cluster, muster, owned):
    initializer = owned("llm-initializer", pod("initializer", cpu="1", group="llm"))
    trainers = owned("llm-node", *members("llm", 2, gpus=2))
    group = community("llm", minMember=3, minResources={"cpu": "1", GPU: "4"}, scheduleTimeoutSeconds=60)
    arrange(cluster, node("a", gpus=4), group, *trainers)
    cluster.wait_unschedulable("llm-0", saying="2 of 3 members exist")
    cluster.create(*initializer)
    cluster.wait_bound("initializer", *names(trainers))


def test_mpi_operator_a_timeout_of_zero_and_a_launcher_unlike_the_workers(cluster, muster, owned):
    workers = owned("pi", *members("pi", 2, cpu="3", gpus=2))
    launcher = owned("pi-launcher", pod("launcher", cpu="2", group="pi"))
    group = community("pi", minMember=3, minResources={"cpu": "8", GPU: "4"}, scheduleTimeoutSeconds=0)
    arrange(cluster, node("a", gpus=2), node("b", gpus=2), node("plain", cpu="2"), group)
    cluster.create(*launcher, *workers)
    assert cluster.wait_bound("launcher", *names(workers))["launcher"] == "plain"


def test_kuberay_a_fixed_scheduler_name_and_a_group_that_ignores_scaling(cluster, muster, owned):
    shape = {"gpus": 1, "scheduler": RAY_SCHEDULER}
    head, *workers = owned("ray", pod("head", group="ray", **shape), *members("ray", 4, **shape))
    group = community("ray", minMember=3, minResources={GPU: "3"})
    arrange(cluster, node("a", gpus=4), profile(RAY_SCHEDULER, **COSCHEDULING), group)
    verdict(cluster, RAY_SCHEDULER)
    refusal(cluster, head, saying="1 of 3 members exist")
    cluster.create(*workers[:2])
    cluster.wait_bound("head", "ray-0", "ray-1")

    assert place(cluster, workers[2]) == "a"
    refusal(cluster, workers[3], saying=f"1 Insufficient {GPU}")


def test_spark_operator_the_driver_waits_for_its_executors_room(cluster, muster, owned):
    group = community("spark-pi", minMember=1, minResources={"cpu": "7", "memory": "7Gi"})
    arrange(cluster, node("a"), group)
    refusal(cluster, pod("driver", "1", "1Gi", group="spark-pi"), saying="minResources does not")
    cluster.create(node("b"))
    cluster.wait_bound("driver")
    for executor in owned("driver", *members("spark-pi", 3, cpu="2", memory="2Gi")):
        place(cluster, executor)


def test_a_group_with_no_pod_of_ours_is_left_to_its_own_controller(cluster, muster):
    theirs = cluster.create(community("theirs", minMember=2))
    cluster.create(pod("theirs-0", group="theirs", scheduler="another"))
    cluster.create(community("ours", minMember=2), pod("ours-0", group="ours"))
    community_status(cluster, "ours", phase="Pending")
    cluster.wait_unschedulable("ours-0")
    assert cluster.get(COMMUNITY_POD_GROUPS, "theirs") == theirs


def test_of_two_groups_with_one_name_musters_counts(cluster, muster):
    arrange(cluster, node("a"), pod_group("train", 3), community("train", minMember=2))
    gang_status(cluster, "train", reason="WaitingForMembers")
    cluster.create(*members("train", 2))
    cluster.wait_unschedulable("train-0", saying="2 of 3 members exist")
    cluster.delete("PodGroup", "train")
    cluster.wait_bound("train-0", "train-1")


def test_the_community_crd_may_come_late_and_go_again(cluster, start_muster):
    def uninstall():
        cluster.delete(CRDS, str(COMMUNITY_POD_GROUPS))
        cluster.wait(lambda: not cluster.get(CRDS, str(COMMUNITY_POD_GROUPS)))

    uninstall()
    muster = start_muster()
    cluster.create(node("a"), *members("train", 2))
    cluster.wait_unschedulable("train-0", saying="there is no PodGroup default/train")

    cluster.kubectl("apply", "-k", ROOT / "crds/compat")
    cluster.wait(lambda: cluster.serves(COMMUNITY_API_VERSION))
    cluster.create(community("train", minMember=2))
    cluster.wait_bound("train-0", "train-1", timeout=10)

    uninstall()
    assert place(cluster, pod("lone")) == "a"
    assert muster.running and "Traceback" not in muster.logs()
