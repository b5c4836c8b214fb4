"""The sandbox under Kubernetes' own scheduler and controllers, which shows that it behaves as a cluster."""

import pytest

from muster.sandbox.lifecycle import EXIT_CODE, RUN_SECONDS, SHUTDOWN_SECONDS
from muster.sandbox.nodes import GPU_DRIVER, NodePool
from tests.builders import deployment, job, manifest, node, pod, pod_group, priority_class, stateful_set

pytestmark = pytest.mark.sandbox_only
everything = pytest.mark.usefixtures("kubelet", "controllers", "kube_scheduler")


def ordinary(name="model", **fields):
    return pod(name, scheduler="default-scheduler", **fields)


def phase(cluster, name):
    return cluster.status("Pod", name).get("phase")


@everything
def test_real_workloads_come_up_and_finish(cluster):
    cluster.create(
        *NodePool(count=2).manifests(),
        deployment("web", 3, ordinary()),
        stateful_set("db", 2, ordinary()),
        job("good", 2, ordinary(gpus=4, annotations={RUN_SECONDS: "0.1"})),
        job("bad", 1, ordinary(annotations={RUN_SECONDS: "0", EXIT_CODE: "3"}), backoffLimit=0),
    )
    cluster.wait(lambda: cluster.status("Deployment", "web")["availableReplicas"] == 3)
    cluster.wait(lambda: cluster.status("StatefulSet", "db")["readyReplicas"] == 2)
    cluster.wait(lambda: cluster.condition("Job", "good", "Complete"))
    cluster.wait(lambda: cluster.condition("Job", "bad", "Failed"))
    [failed] = cluster.list("Pod", labels="job-name=bad")
    assert failed["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    cluster.check(["default-scheduler"])


@everything
def test_a_preempted_pod_fails_with_its_conditions_kept(cluster):
    victim = ordinary("victim", cpu="4")
    victim["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.create(node("a"), priority_class("high", 100), victim)
    cluster.wait(lambda: phase(cluster, "victim") == "Running")
    cluster.create(ordinary("urgent", cpu="4", priority_class="high"))
    assert cluster.wait_bound("urgent") == "a"
    assert phase(cluster, "victim") == "Failed"
    assert cluster.condition("Pod", "victim", "DisruptionTarget")["status"] == "True"
    assert cluster.wait(lambda: cluster.events("victim", "Preempted"))


@everything
def test_gpus_can_be_claimed_as_devices(cluster):
    if not cluster.serves("resource.k8s.io/v1"):
        pytest.skip("needs Kubernetes 1.34")
    requests = [{"name": "gpus", "exactly": {"deviceClassName": GPU_DRIVER, "count": 2}}]
    spec = {"spec": {"devices": {"requests": requests}}}
    claims = [{"name": "gpus", "resourceClaimTemplateName": "two"}]
    cluster.create(
        *NodePool(count=1, gpus=2, resource_slices=True).manifests(),
        manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "two", spec=spec),
        ordinary("first", resourceClaims=claims),
    )
    assert cluster.wait_bound("first") == "node-0"
    cluster.create(ordinary("second", resourceClaims=claims))
    cluster.wait_unschedulable("second", "cannot allocate all claims")


def test_a_slow_shutdown_lasts_until_it_is_cut_short(cluster, kubelet):
    slow = pod("slow", node="a", annotations={SHUTDOWN_SECONDS: "600"})
    cluster.create(node("a"), slow, pod("quick", node="a"))
    cluster.wait(lambda: phase(cluster, "slow") == phase(cluster, "quick") == "Running")
    cluster.delete("Pod", "slow", grace_seconds=600)
    cluster.delete("Pod", "quick", grace_seconds=600)
    cluster.wait(lambda: not cluster.get("Pod", "quick"))
    assert phase(cluster, "slow") == "Running"
    cluster.patch("Pod", "slow", {"metadata": {"annotations": {SHUTDOWN_SECONDS: "0"}}})
    cluster.wait(lambda: not cluster.get("Pod", "slow"))


def test_objects_and_the_kubelet_survive_a_restart_of_the_api_server(cluster, kubelet, control_plane):
    cluster.create(node("a"))
    control_plane.restart_api_server()
    assert "Ready" in cluster.kubectl("get", "node", "a")
    cluster.create(pod("p", node="a"))
    cluster.wait(lambda: phase(cluster, "p") == "Running")


def test_tidying_removes_stubborn_objects_and_restores_a_crd(cluster, stage):
    stubborn = pod("p", node="a", namespace="team")
    stubborn["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.create(node("a"), manifest("v1", "Namespace", "team"), stubborn)
    cluster.delete("CustomResourceDefinition", "podgroups.scheduling.muster.dev")
    cluster.wait(lambda: not cluster.get("CustomResourceDefinition", "podgroups.scheduling.muster.dev"))
    stage.tidy(failed=False)
    assert cluster.list("Pod") == cluster.list("Node") == []
    assert cluster.get("Namespace", "team") is None
    assert cluster.apply(pod_group("g", 2))["spec"]["minMember"] == 2
