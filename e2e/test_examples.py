"""Each file in examples/profiles and examples/gangs does what its comment says."""

from collections import Counter

import pytest

from e2e.harness.steps import (
    EXAMPLES,
    arrange,
    finish,
    gang_status,
    names,
    place,
    pods_in,
    verdict,
    wait_complete,
)
from muster.offline.cluster.scenario import compose
from muster.offline.files.documents import read_file
from tests.builders import deployment, node, pod

pytestmark = pytest.mark.usefixtures("muster", "controllers", "kubelet")


def apply(cluster, example):
    cluster.kubectl("apply", "-f", EXAMPLES / example)


def nodes_of(pods):
    return [each["spec"]["nodeName"] for each in pods]


def test_binpack_fills_one_node_before_the_next(cluster):
    apply(cluster, "profiles/binpack.yaml")
    arrange(cluster, node("a"), node("b"), node("c"))
    used = [place(cluster, pod(f"p{index}", cpu="1", scheduler="binpack")) for index in range(5)]
    assert list(Counter(used).values()) == [4, 1]


def test_gpu_leaves_whole_nodes_free(cluster):
    apply(cluster, "profiles/gpu.yaml")
    tenants = [pod("on-gpus", gpus=1, node="begun"), pod("on-cpus", "3", "12Gi", node="whole")]
    arrange(cluster, node("begun", gpus=4), node("whole", gpus=4), *tenants)
    assert place(cluster, pod("train", cpu="1", gpus=1, scheduler="gpu")) == "begun"
    assert verdict(cluster, "gpu")["status"] == "True"


def test_spread_keeps_a_deployment_even_across_zones(cluster):
    apply(cluster, "profiles/spread.yaml")
    arrange(cluster, node("west", zone="west"), *(node(f"east-{index}", zone="east") for index in range(3)))
    cluster.create(deployment("web", 6, pod("web", cpu="100m", scheduler="spread")))
    assert Counter(nodes_of(pods_in(cluster, "Running", 6))) == {"west": 3} | {
        f"east-{i}": 1 for i in range(3)
    }


@pytest.mark.parametrize(("example", "name", "size"), [("job", "train", 4), ("annotation", "render", 3)])
def test_the_workers_start_together_or_not_at_all(cluster, example, name, size):
    arrange(cluster, node("a", cpu=f"{500 * (size - 1)}m"))
    apply(cluster, f"gangs/{example}.yaml")
    workers = names(pods_in(cluster, "Pending", size))
    cluster.wait_unschedulable(workers[0], saying=f"{size - 1} of {size} members fit")
    assert cluster.placements() == {}

    cluster.create(node("b"))
    pods_in(cluster, "Running", size)
    finish(cluster, *workers)
    wait_complete(cluster, name)


def test_roles_start_with_the_launcher_and_four_of_the_workers(cluster):
    arrange(cluster, node("a", cpu="2500m", gpus=6))
    apply(cluster, "gangs/roles.yaml")
    gang_status(cluster, "mpi", phase="Running", members=7, running=5)
    assert len(cluster.placements(labels="role=launcher")) == 1
    assert len(cluster.placements(labels="role=worker")) == 4


@pytest.mark.parametrize(
    ("racks", "chosen"),
    [
        ({"east-0": 4, "east-1": 4, "west-0": 8, "west-1": 4}, {"west-0"}),
        ({"east-0": 4, "east-1": 4, "west-0": 6}, {"east-0", "east-1"}),
    ],
    ids=["one rack", "one zone"],
)
def test_topology_takes_one_rack_or_else_one_zone(cluster, racks, chosen):
    arrange(cluster, *(node(rack, gpus=gpus, zone=rack[:4], rack=rack) for rack, gpus in racks.items()))
    apply(cluster, "gangs/topology.yaml")
    assert set(nodes_of(pods_in(cluster, "Running", 4))) == chosen


def add_racks(cluster, zone="z", **gpus):
    """One node for each rack, named after it."""
    arrange(cluster, *(node(name, "16", gpus=count, zone=zone, rack=name) for name, count in gpus.items()))


def running_by(cluster, count, label):
    """The nodes of the running pods, in the order of their values of an index label."""
    pods = sorted(pods_in(cluster, "Running", count), key=lambda each: int(each["metadata"]["labels"][label]))
    return nodes_of(pods)


def test_each_ring_of_the_stateful_set_is_bound_whole_in_one_rack(cluster):
    add_racks(cluster, a=10, b=8, c=4)
    apply(cluster, "gangs/statefulset.yaml")
    cluster.wait_unschedulable("rings-8", saying="the segment of ranks 6 to 8 does not fit")
    assert "".join(running_by(cluster, 6, "apps.kubernetes.io/pod-index")) in ("aaabbb", "bbbaaa")
    assert sorted(cluster.placements()) == [f"rings-{rank}" for rank in range(6)]


def test_prefill_and_decode_start_in_a_zone_that_holds_both(cluster):
    add_racks(cluster, "east", a=3, b=3, c=3)
    apply(cluster, "gangs/prefill-decode.yaml")
    pods_in(cluster, "Pending", 12)
    cluster.wait_unschedulable("decode-0", saying="a segment of 4 members is too large for any")
    assert cluster.placements() == {}

    add_racks(cluster, "west", d=4, e=2)
    pods_in(cluster, "Running", 6)
    assert cluster.placements() == {f"decode-{rank}": "d" for rank in range(4)} | {
        "prefill-0": "e",
        "prefill-1": "e",
    }


def test_each_sixteen_ranks_get_an_nvl72_rack_and_the_job_survives_a_restart(cluster):
    sizes = {"a": 18, "b": 15, "c": 16}
    nodes = (
        node(f"{rack}{index}", gpus=4, labels={"nvidia.com/gpu.clique": rack})
        for rack in sizes
        for index in range(sizes[rack])
    )
    arrange(cluster, *nodes)
    apply(cluster, "gangs/nvl72.yaml")
    found = running_by(cluster, 32, "batch.kubernetes.io/job-completion-index")
    assert "".join(name[0] for name in found) in ("a" * 16 + "c" * 16, "c" * 16 + "a" * 16)

    cluster.patch("PodGroup", "pretrain", {"spec": {"restartBrokenAfterSeconds": 1}})
    cluster.create(node("b15", gpus=4, labels={"nvidia.com/gpu.clique": "b"}))
    cluster.patch("Node", "c0", {"spec": {"unschedulable": True}})
    [drained] = (name for name, home in cluster.placements().items() if home == "c0")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": drained}}
    cluster.request("POST", f"/api/v1/namespaces/default/pods/{drained}/eviction", eviction)

    def racks_in_use():
        running = (each for each in cluster.list("Pod", "default") if each["status"]["phase"] == "Running")
        return Counter(name[0] for name in nodes_of(running))

    cluster.wait(lambda: racks_in_use() == {"a": 16, "b": 16}, timeout=90)
    assert not cluster.status("Job", "pretrain").get("failed")


@pytest.mark.parametrize(
    ("example", "index", "count"),
    [
        ("leaderworkerset", "leaderworkerset.sigs.k8s.io/group-index", 8),
        ("jobset", "jobset.sigs.k8s.io/job-global-index", 9),
    ],
)
def test_each_replica_of_an_operators_workload_gets_a_rack(cluster, example, index, count):
    """The test stands in for the operator, with the pods that the offline commands expect of it."""
    add_racks(cluster, a=8, b=6, c=8)
    made = compose(read_file(EXAMPLES / f"gangs/operators/{example}.yaml")).pods
    cluster.create(
        *(
            pod(
                each.name,
                "500m",
                gpus=each.requests.get("nvidia.com/gpu"),
                labels=dict(each.labels),
                annotations=dict(each.annotations),
            )
            for each in made
        )
    )
    assert "".join(running_by(cluster, count, index)[-8:]) in ("aaaacccc", "ccccaaaa")


def test_a_job_for_kueue_starts_whole_once_it_is_resumed(cluster):
    """The test stands in for Kueue, which admits a Job by resuming it."""
    arrange(cluster, node("a", cpu="1"))
    apply(cluster, "kueue/profile.yaml")
    apply(cluster, "kueue/job.yaml")
    cluster.wait(lambda: cluster.condition("Job", "queued", "Suspended")["status"] == "True")
    cluster.patch("Job", "queued", {"spec": {"suspend": False}})
    cluster.wait_unschedulable(names(pods_in(cluster, "Pending", 3))[0], saying="2 of 3 members fit")
    assert cluster.placements() == {}

    cluster.create(node("b"))
    pods_in(cluster, "Running", 3)
