"""Devices, with the real ResourceClaim and Job controllers."""

import signal

import pytest
import yaml

from e2e.harness.stage import Stage
from e2e.harness.steps import EXAMPLES, finish, gang_status, names, place, pods_in, wait_complete
from e2e.servers.proxy import Proxy
from muster.sandbox.nodes import GPU_DRIVER, NodePool
from tests.builders import node, pod, priority_class
from tests.device_builders import API, allocated, claim_template, request, using

pytestmark = pytest.mark.current_release
with_controllers = pytest.mark.usefixtures("controllers", "kubelet")

WORKERS = "batch.kubernetes.io/job-name=finetune"
CLAIM_STATUS = "/resourceclaims/[^/]+/status$"


def held(cluster):
    return allocated(cluster.list("ResourceClaim"))


def publish_gpus(cluster):
    """Eight, on two nodes: just what the example's Job needs."""
    cluster.create(*NodePool(count=2, gpus=4, resource_slices=True).manifests())


def start_holders(cluster, count):
    cluster.apply(claim_template("one-gpu", request(of=GPU_DRIVER)))
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]
    holders = [
        pod(f"holder-{index}", resourceClaims=claims, terminationGracePeriodSeconds=1)
        for index in range(count)
    ]
    cluster.create(*holders)
    cluster.wait_bound(*names(holders), timeout=60)


def submit_job(cluster):
    *others, job = yaml.safe_load_all((EXAMPLES / "devices/job.yaml").read_text())
    job["spec"]["template"]["spec"]["priorityClassName"] = "high"
    cluster.create(priority_class("high", 1000), *others, job)


def complete_job(cluster):
    workers = pods_in(cluster, "Running", 4, WORKERS)
    devices = held(cluster)
    for worker in workers:
        [status] = worker["status"]["resourceClaimStatuses"]
        pools = [each.partition("/")[0] for each in devices.pop(status["resourceClaimName"])]
        assert pools == [worker["spec"]["nodeName"]] * 2
    assert devices == {}
    cluster.check()
    finish(cluster, *names(workers))
    wait_complete(cluster, "finetune")
    cluster.wait(lambda: held(cluster) == {})
    start_holders(cluster, 8)


def crash_between_pre_binds(cluster, start_muster, holders):
    """Kills muster when two of the Job's four claims have been written."""
    with Proxy(cluster.muster_kubeconfig) as proxy:
        process = start_muster(kubeconfig=proxy.kubeconfig)
        start_holders(cluster, holders)
        stalled = proxy.hold("PUT", CLAIM_STATUS, after=2)
        submit_job(cluster)
        stalled.wait(2)
        cluster.wait(lambda: len(held(cluster)) == 2)
        process.signal(signal.SIGKILL)
        process.wait()
    assert cluster.placements() == {}


@with_controllers
def test_a_job_preempts_the_holders_of_its_devices_and_frees_them_when_it_completes(cluster, muster):
    publish_gpus(cluster)
    start_holders(cluster, 8)
    submit_job(cluster)
    complete_job(cluster)


@with_controllers
def test_a_job_starts_whole_after_a_crash_between_two_pre_binds(cluster, start_muster):
    publish_gpus(cluster)
    crash_between_pre_binds(cluster, start_muster, holders=8)
    start_muster()
    complete_job(cluster)


@with_controllers
def test_a_gang_that_no_longer_fits_after_a_crash_gives_its_devices_back(cluster, start_muster):
    publish_gpus(cluster)
    crash_between_pre_binds(cluster, start_muster, holders=1)
    cluster.patch("Node", "node-1", {"spec": {"unschedulable": True}})
    start_muster()
    cluster.wait(lambda: held(cluster) == {})
    gang_status(cluster, "finetune", "short of 4 devices (8 needed, 4 free)", scheduled=0)
    cluster.patch("Node", "node-1", {"spec": {"unschedulable": False}})
    complete_job(cluster)


@with_controllers
def test_a_refused_write_is_undone_for_the_whole_gang(cluster, start_muster):
    publish_gpus(cluster)
    with Proxy(cluster.muster_kubeconfig) as proxy:
        start_muster(kubeconfig=proxy.kubeconfig)
        refused = proxy.fail(
            "PUT", "/resourceclaims/finetune-3-[^/]+/status$", status=403, times=float("inf")
        )
        submit_job(cluster)
        refused.wait()
        gang_status(cluster, "finetune", 'running PreBind plugin "DynamicResources"')
        cluster.wait(lambda: held(cluster) == {})
        assert cluster.placements() == {}
        refused.lift()
        complete_job(cluster)


@pytest.mark.sandbox_only
def test_a_cluster_that_does_not_serve_the_api_is_scheduled_as_before():
    with Stage(api_server_flags=[f"--runtime-config={API}=false"]) as stage:
        cluster = stage.cluster
        assert not cluster.serves(API)
        cluster.essential.append(stage.start_muster())
        cluster.create(node("a"), using(pod("claimant"), "absent"))
        assert place(cluster, pod("web")) == "a"
        assert cluster.placements() == {"web": "a"}
