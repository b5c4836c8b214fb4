"""The examples of segments and replicas start as their comments say."""

from collections import defaultdict
from pathlib import Path

from muster.offline.cluster.scenario import compose
from muster.offline.files.documents import read_file
from muster.offline.simulate.simulation import simulate
from muster.sandbox.nodes import NodePool
from tests.builders import RACK, node
from tests.offline.scenes import documents

GANGS = Path(__file__).parents[2] / "examples/gangs"


def racks(zone="z", **gpus):
    """One node for each rack, named after it."""
    return [node(name, "64", "64Gi", count, zone=zone, rack=name) for name, count in gpus.items()]


def started(example, nodes):
    """The names of the pods on each node."""
    comparison = simulate(compose([*documents(*nodes), *read_file(GANGS / example)]))
    assert comparison.notes == []
    found = defaultdict(set)
    for pod in comparison.runs[0].pods:
        if pod.node:
            found[pod.node].add(pod.name)
    return found


def named(prefix, *numbers):
    return {f"{prefix}-{number}" for number in numbers}


def groups(found):
    return sorted(found.values(), key=min)


def test_each_ring_is_bound_whole_in_one_rack():
    assert started("statefulset.yaml", racks(a=4, b=4, c=4)) == {}
    found = started("statefulset.yaml", racks(a=10, b=8, c=4))
    assert groups(found) == [named("rings", 0, 1, 2), named("rings", 3, 4, 5)]


def test_each_replica_of_a_leader_and_its_workers_is_bound_whole_or_waits_whole():
    found = started("operators/leaderworkerset.yaml", racks(a=10, b=8, c=6))
    assert groups(found) == [{f"serve-{index}", *named(f"serve-{index}", 1, 2, 3)} for index in (0, 1)]


def test_a_job_set_starts_whole_with_each_job_of_workers_in_a_rack():
    assert started("operators/jobset.yaml", racks(a=8, b=6, c=6)) == {}
    found = started("operators/jobset.yaml", racks(a=8, b=6, c=8))
    workers = [pods - {"slices-driver-0-0"} for pods in (found["a"], found["c"])]
    assert sorted(workers, key=min) == [named(f"slices-workers-{job}", *range(4)) for job in (0, 1)]
    assert sum(map(len, found.values())) == 9


def test_prefill_and_decode_take_a_zone_that_holds_both_and_grow_by_whole_replicas():
    too_split = racks("east", a=3, b=3, c=3)
    assert started("prefill-decode.yaml", too_split) == {}
    found = started("prefill-decode.yaml", [*too_split, *racks("west", d=4, e=3, f=2)])
    assert found.keys() == {"d", "e", "f"}
    assert groups(found) == [named("decode", 0, 1, 2, 3), named("prefill", 0, 1), named("prefill", 2, 3)]


def nvl72(**sizes):
    return [
        node(f"{rack}{index}", gpus=4, labels={"nvidia.com/gpu.clique": rack})
        for rack, size in sizes.items()
        for index in range(size)
    ]


def test_each_sixteen_ranks_get_an_nvl72_rack():
    assert started("nvl72.yaml", nvl72(a=18, b=15, c=15)) == {}
    by_rack = defaultdict(set)
    for name, pods in started("nvl72.yaml", nvl72(a=18, b=15, c=16)).items():
        by_rack[name[0]] |= pods
    assert groups(by_rack) == [named("pretrain", *range(16)), named("pretrain", *range(16, 32))]


def test_the_sandbox_that_the_nvl72_example_describes_holds_it():
    nodes = NodePool(count=54).manifests()
    for labels in (each["metadata"]["labels"] for each in nodes):
        labels["nvidia.com/gpu.clique"] = labels[RACK].removeprefix("rack-").removesuffix("-0")
    assert len(started("nvl72.yaml", nodes)) == 32


def test_the_others_start_on_the_sandboxs_nodes():
    sizes = {"statefulset": 9, "prefill-decode": 8, "operators/leaderworkerset": 12, "operators/jobset": 9}
    for example, size in sizes.items():
        assert sum(map(len, started(f"{example}.yaml", NodePool().manifests()).values())) == size
