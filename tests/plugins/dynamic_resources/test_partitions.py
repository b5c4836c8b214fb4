"""Devices that consume the counters of their pool."""

import pytest

from muster.api.releases import Release
from tests.builders import RACK, node, pod
from tests.device_builders import (
    DRIVER,
    counter_set,
    device,
    nodes_with,
    of_size,
    partition,
    release_claims,
    request,
    resource_slice,
    with_own_claim,
)
from tests.plugins.dynamic_resources.scenes import allocation, gang, held, one_pod, pods_with, world_of


def partitions(gpu):
    """The whole, two halves and four quarters, of which any may be had that add up to four."""
    sizes = (4, 2, 2, 1, 1, 1, 1)
    return [partition(f"{gpu}-{index}", gpu, slices=size) for index, size in enumerate(sizes)]


def together(*gpus, pool="a"):
    """As in Kubernetes 1.34."""
    devices = [each for gpu in gpus for each in partitions(gpu)]
    return [resource_slice(pool, devices, counters=[counter_set(gpu, slices=4) for gpu in gpus])]


def apart(*gpus):
    """As from 1.35."""
    counters = resource_slice(
        "a", [], name="counters", of=2, counters=[counter_set(gpu, slices=4) for gpu in gpus]
    )
    return [counters, resource_slice("a", [each for gpu in gpus for each in partitions(gpu)], of=2)]


@pytest.mark.parametrize("layout", [together, apart])
def test_partitions_stay_within_their_counters(layout):
    world = world_of(*layout("x"), *pods_with(of_size(2), 1, "half")).add(*pods_with(of_size(1), 3))
    assert set(world.add(*one_pod(of_size(4))).bound()) == {"half-0", "p-0", "p-1"}
    assert "wants 1 device: 4 matching and 0 free" in world.message("p-2")
    assert set(release_claims(world.end("half-0")).bound()) == {"p-0", "p-1", "p-2"}
    assert set(release_claims(world.end("p-0", "p-1", "p-2")).bound()) == {"p"}


@pytest.mark.parametrize(
    ("requests", "devices"),
    [
        ([of_size(2, 3)], "x-1 x-2 y-1"),
        ([of_size(1), of_size(4, name="whole")], "x-3 y-0"),
        ([of_size(4), of_size(2, name="half"), of_size(1, 2, name="quarters")], "x-0 y-1 y-3 y-4"),
        ([of_size(4, 2), of_size(1, name="more")], ""),
        ([of_size(2, "All")], "x-1 x-2 y-1 y-2"),
        ([request("All")], ""),
    ],
)
def test_the_devices_of_one_claim_count_against_each_other(requests, devices):
    world = world_of(*together("x", "y"), *one_pod(*requests))
    assert held(world).get("c", []) == [f"a/{name}" for name in devices.split()]


def test_slices_that_define_a_counter_set_of_one_name_each_have_their_own():
    slices = [
        resource_slice(
            "a", [partition(name, "set", slices=4)], name=name, of=2, counters=[counter_set("set", slices=4)]
        )
        for name in "xy"
    ]
    assert held(world_of(*slices, *one_pod(request(2)))) == {"c": ["a/x", "a/y"]}


@pytest.mark.parametrize(
    ("counters", "expected", "fault"),
    [
        ([[counter_set("other", slices=4)]], 2, "has no counter set x"),
        ([[counter_set("x", memory=4)]], 2, "has no counter slices in the counter set x"),
        ([[counter_set("x", slices=4)]] * 2, 3, "has more than one counter set x"),
        ([], 2, "is being updated"),
    ],
)
def test_a_pool_whose_counters_are_unknown_is_not_used(counters, expected, fault):
    slices = [
        resource_slice("a", [], name=f"c{i}", of=expected, counters=each) for i, each in enumerate(counters)
    ]
    world = world_of(*slices, resource_slice("a", partitions("x"), of=expected), *one_pod())
    assert f"(pool {DRIVER}/a {fault})" in world.message("p")


def test_what_is_allocated_counts_after_a_restart_and_after_the_pool_is_published_again():
    world = world_of(*together("x"), *pods_with(of_size(4), 1, "whole")).restart()
    world.delete(f"a-{DRIVER}", kind="ResourceSlice").add(*together("x"), *one_pod(of_size(1)))
    assert set(world.bound()) == {"whole-0"}


def test_a_device_that_spans_nodes_takes_the_counters_of_each():
    spanning = partition("both", "rack", hosts=2) | {"nodeSelector": nodes_with(RACK, "r1")}
    local = [partition(f"of-{name}", "rack", hosts=1) | {"nodeName": name} for name in "ab"]
    counters = [counter_set("rack", hosts=2)]
    published = resource_slice("tpu", [spanning, *local], counters=counters, perDeviceNodeSelection=True)
    world = world_of(node("b", rack="r1"), node("c"), published, *one_pod(of_size(2)))
    assert allocation(world)["nodeSelector"] == nodes_with(RACK, "r1")
    assert set(world.add(*pods_with(of_size(1), 3)).bound()) == {"p"}
    release_claims(world.end("p"))
    assert {name: [f"tpu/of-{where}"] for name, where in world.bound().items()} == {
        name.removesuffix("-own"): devices for name, devices in held(world).items()
    }
    assert sorted(world.bound().values()) == ["a", "b"]


def test_a_gang_gets_all_its_partitions_or_none():
    world = world_of(*together("x"), *pods_with(of_size(1), 1)).add(*gang(2, of_size(2)))
    assert list(held(world)) == ["p-0-own"]
    assert set(release_claims(world.end("p-0")).bound()) == {"g-0", "g-1"}


def test_a_preemptor_evicts_the_holders_of_the_counters_that_it_needs_and_keeps_them():
    world = world_of(*together("x", "y"), *pods_with(of_size(1), 6, "low"))
    world.add(*with_own_claim(pod("high", priority=9), of_size(4)))
    assert len(world.evicted) in (2, 4)
    victims = list(world.evicted)
    world.let_victims_go().restart().add(*pods_with(of_size(1), 4, "late"))
    assert "high" not in world.bound()
    assert "high" in release_claims(world).bound()
    assert world.evicted == victims


@pytest.mark.parametrize(("minor", "devices"), [(34, ["a/early"]), (35, ["net/gpu-0"])])
def test_from_1_35_an_incomplete_pool_is_not_used(minor, devices):
    slices = [resource_slice("a", [device("early")], of=2), resource_slice("net", 1, allNodes=True)]
    assert held(world_of(*slices, *one_pod(), release=Release(minor))) == {"c": devices}


def test_a_pod_starts_when_the_pool_becomes_complete():
    world = world_of(resource_slice("a", 1, of=2), *one_pod(), release=Release(35))
    assert f"pool {DRIVER}/a is being updated" in world.message("p")
    assert world.add(resource_slice("a", [], name="last", of=2)).bound() == {"p": "a"}
