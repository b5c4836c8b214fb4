"""Devices as releases after 1.34 have them, on a 1.34 server with its gates on and the real controllers."""

import signal

import pytest
import yaml

from e2e.harness.stage import Stage
from e2e.harness.steps import EXAMPLES, ROOT, finish, names, pods_in, refusal, wait_complete
from e2e.servers.proxy import Proxy
from muster.sandbox.control_plane import NEWER_API
from muster.sandbox.nodes import GPU_DRIVER, GpuMode, NodePool
from tests.builders import container, node, pod, priority_class
from tests.device_builders import (
    allocated,
    attachable,
    claim,
    device_class,
    reported,
    request,
    resource_slice,
    results_of,
    taint_rule,
    using,
)

pytestmark = [
    pytest.mark.current_release,
    pytest.mark.sandbox_only,
    pytest.mark.usefixtures("controllers", "kubelet"),
]

WORKERS = "batch.kubernetes.io/job-name=pretrain"


@pytest.fixture(scope="module")
def stage():
    with Stage(newer_features=True) as stage:
        yield stage


def publish(cluster, nodes=1, gpus=1, mode=GpuMode.WHOLE):
    cluster.create(*NodePool(count=nodes, gpus=gpus, resource_slices=True, gpu_mode=mode).manifests())


def claims(cluster):
    return cluster.list("ResourceClaim")


def claimant(name, of=GPU_DRIVER, **fields):
    return [claim(name, request(of=of, **fields)), using(pod(name), name)]


def submit_job(cluster):
    *others, job = yaml.safe_load_all((EXAMPLES / "devices/extended.yaml").read_text())
    job["spec"]["template"]["spec"]["priorityClassName"] = "high"
    cluster.create(priority_class("high", 1000), *others, job)


def complete_job(cluster):
    workers = pods_in(cluster, "Running", 4, WORKERS)
    devices = allocated(claims(cluster))
    for worker in workers:
        given = devices[worker["status"]["extendedResourceClaimStatus"]["resourceClaimName"]]
        assert [each.partition("/")[0] for each in given] == [worker["spec"]["nodeName"]] * 2
    cluster.check()
    finish(cluster, *names(workers))
    wait_complete(cluster, "pretrain")
    # The controller of 1.34 does not notice that such a pod has finished, under kube-scheduler either.
    for name in names(workers):
        cluster.delete("Pod", name)
    cluster.wait(lambda: claims(cluster) == [])


def test_a_gang_of_plain_gpu_pods_preempts_on_nodes_that_have_only_slices(cluster, muster):
    publish(cluster, nodes=2, gpus=4)
    holders = [pod(f"holder-{index}", gpus=1, terminationGracePeriodSeconds=1) for index in range(8)]
    cluster.create(*holders)
    cluster.wait_bound(*names(holders), timeout=60)
    submit_job(cluster)
    complete_job(cluster)


def test_the_server_accepts_the_claim_of_a_pod_with_a_long_name_and_init_containers(cluster, muster):
    publish(cluster, gpus=3)
    name = "a-very.long-name." * 10 + "x"
    cluster.create(pod(name, gpus=1, initContainers=[container("warm-up", gpus=2)]))
    cluster.wait_bound(name)
    assert list(allocated(claims(cluster)).values()) == [[f"node-0/gpu-{index}" for index in range(3)]]


def test_four_pods_share_one_gpu(cluster, muster):
    publish(cluster, mode=GpuMode.SHARED)
    cluster.kubectl("apply", "-f", EXAMPLES / "devices/shared.yaml")
    pods_in(cluster, "Running", 4)
    shares = [each for stored in claims(cluster) for each in results_of(stored)]
    assert [(each["device"], each["consumedCapacity"]) for each in shares] == [
        ("gpu-0", {"memory": "20Gi"})
    ] * 4
    cluster.create(*claimant("fifth", capacity={"requests": {"memory": "1Gi"}}))
    cluster.wait_unschedulable("fifth", "with memory 1Gi: 1 matching and 0 free")
    cluster.check()


def test_a_whole_gpu_waits_for_its_partitions(cluster, muster):
    publish(cluster, mode=GpuMode.PARTITIONED)
    cluster.create(*claimant("half", of=f"partition.{GPU_DRIVER}"))
    cluster.wait_bound("half")
    refusal(cluster, pod("whole", gpus=1), "1 matching and 0 free")
    cluster.delete("Pod", "half")
    assert cluster.wait_bound("whole") == "node-0"


def test_a_rule_keeps_a_gpu_from_all_who_do_not_tolerate_it(cluster, muster):
    cluster.create(taint_rule(api_version=NEWER_API, driver=GPU_DRIVER))
    try:
        cluster.create(pod("plain", gpus=1))
        publish(cluster, gpus=2)
        cluster.wait_unschedulable("plain", "untolerated taint {broken: }")
        tolerations = [{"key": "broken", "operator": "Exists"}]
        cluster.create(*claimant("repair", tolerations=tolerations))
        cluster.wait_bound("repair")
        assert [each["tolerations"] for each in results_of(cluster.get("ResourceClaim", "repair"))] == [
            tolerations
        ]
    finally:
        cluster.delete("DeviceTaintRule", "rule")
    assert cluster.wait_bound("plain") == "node-0"


def test_a_pod_is_bound_only_once_its_driver_has_attached_the_device(cluster, muster):
    def report(condition):
        stored = cluster.wait(lambda: results_of(found := cluster.get("ResourceClaim", "p")) and found)
        assert cluster.placements() == {}
        status = {"devices": reported(stored, condition)["status"]["devices"]}
        cluster.patch("ResourceClaim", "p", {"status": status}, subresource="status")

    cluster.create(
        node("a"), device_class(), resource_slice("a", [attachable("g")]), *claimant("p", of="gpu")
    )
    report("Failed")
    cluster.wait(lambda: "reports Failed" in cluster.pod_scheduled("p")["message"])
    report("Attached")
    assert cluster.wait_bound("p") == "a"


def test_a_crash_leaves_no_claim_of_a_gang_that_no_longer_fits(cluster, start_muster):
    publish(cluster, nodes=2, gpus=4)
    with Proxy(cluster.muster_kubeconfig) as proxy:
        process = start_muster(kubeconfig=proxy.kubeconfig)
        stalled = proxy.hold("PUT", "/resourceclaims/[^/]+/status$", after=2)
        submit_job(cluster)
        stalled.wait(2)
        cluster.wait(lambda: len(allocated(claims(cluster))) == 2)
        process.signal(signal.SIGKILL)
        process.wait()
    assert (cluster.placements(), len(claims(cluster))) == ({}, 4)
    cluster.patch("Node", "node-1", {"spec": {"unschedulable": True}})
    start_muster()
    cluster.wait(lambda: claims(cluster) == [])
    assert not any("extendedResourceClaimStatus" in each["status"] for each in cluster.list("Pod", "default"))
    cluster.patch("Node", "node-1", {"spec": {"unschedulable": False}})
    complete_job(cluster)


def test_under_the_released_rbac_a_pod_is_told_which_right_muster_lacks(cluster, start_muster):
    cluster.kubectl("apply", "-f", ROOT / "tests/compatibility/released/rbac.yaml")
    try:
        process = start_muster()
        publish(cluster, gpus=2)
        cluster.create(pod("plain", gpus=1), *claimant("claimant"))
        assert cluster.wait_bound("claimant") == "node-0"
        lack = 'cannot create resource "resourceclaims" in API group "resource.k8s.io"'
        cluster.wait(lambda: lack in cluster.pod_scheduled("plain")["message"])
        assert "DeviceTaintRule of resource.k8s.io/* as empty until RBAC lets muster" in process.logs()
    finally:
        cluster.kubectl("apply", "-f", ROOT / "manifests/rbac.yaml")
    assert cluster.wait_bound("plain") == "node-0"
