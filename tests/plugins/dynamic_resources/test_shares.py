"""Devices that several claims share, up to their capacity."""

import pytest

from tests.builders import pod
from tests.device_builders import (
    DRIVER,
    counter_set,
    device,
    partition,
    release_claims,
    request,
    resource_slice,
    share,
    shared,
    with_own_claim,
)
from tests.plugins.dynamic_resources.scenes import gang, held, one_pod, pods_with, results, world_of

STEPS = {"default": "10Gi", "validRange": {"min": "10Gi", "step": "4Gi", "max": "30Gi"}}
SIZES = {"default": "10Gi", "validValues": ["10Gi", "20Gi", "40Gi"]}


def test_four_pods_share_a_device_and_a_fifth_waits_for_one_of_them():
    world = world_of(resource_slice("a", [shared("g")]), *pods_with(share("20Gi"), 5))
    assert list(held(world).values()) == [["a/g"]] * 4
    assert "wants 1 device with memory 20Gi: 1 matching and 0 free" in world.restart().message("p-4")
    assert "p-4" in release_claims(world.end("p-0")).bound()


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        ({}, None, "80Gi"),
        ({}, "1500m", "1500m"),
        ({}, "10G", "10G"),
        ({}, "0", "0"),
        ({}, "81Gi", None),
        (STEPS, None, "10Gi"),
        (STEPS, "1Gi", "10Gi"),
        (STEPS, "14Gi", "14Gi"),
        (STEPS, "15Gi", "18Gi"),
        (STEPS, "31Gi", None),
        ({"default": "1Gi", "validRange": {"min": "1Gi"}}, "1025Mi", "1025Mi"),
        (SIZES, "11Gi", "20Gi"),
        (SIZES, "41Gi", None),
    ],
)
def test_a_request_is_rounded_up_as_the_devices_policy_says(policy, asked, consumed):
    world = world_of(
        resource_slice("a", [shared("g", **policy)]), *one_pod(share(asked) if asked else request())
    )
    assert [each["consumedCapacity"] for each in results(world)] == (
        [{"memory": consumed}] if consumed else []
    )


def test_a_capacity_that_is_left_out_is_consumed_whole():
    both = shared("g")
    both["capacity"]["cores"] = {"value": "100"}
    world = world_of(resource_slice("a", [both]), *one_pod(share("1Gi"))).add(*pods_with(share("1Gi"), 1))
    assert results(world)[0]["consumedCapacity"] == {"cores": "100", "memory": "1Gi"}
    assert set(world.bound()) == {"p"}


def test_on_a_device_that_is_not_shared_a_capacity_request_only_selects():
    devices = [device("bare"), device("small", memory="10Gi"), device("large", memory="80Gi")]
    world = world_of(resource_slice("a", devices), *one_pod(share("20Gi"))).add(*pods_with(share("20Gi"), 1))
    assert results(world) == [{"request": "gpus", "driver": DRIVER, "pool": "a", "device": "large"}]
    assert set(world.bound()) == {"p"}


@pytest.mark.parametrize(
    ("requests", "constraints", "devices"),
    [
        ([share("40Gi"), share("40Gi", name="more")], [], "x x"),
        ([share("40Gi"), share("41Gi", name="more")], [], "x y"),
        ([share("1Gi"), share("1Gi", name="more")], [{"distinctAttribute": f"{DRIVER}/id"}], "x y"),
        ([share("1Gi", 2)], [], "x y"),
        ([share("1Gi", 3)], [], ""),
        ([share("1Gi")], [{"distinctAttribute": f"{DRIVER}/absent"}], ""),
    ],
)
def test_the_requests_of_one_claim_may_share_a_device(requests, constraints, devices):
    world = world_of(
        resource_slice("a", [shared("x"), shared("y")]), *one_pod(*requests, constraints=constraints)
    )
    assert held(world).get("c", []) == [f"a/{name}" for name in devices.split()]


def test_a_selector_can_ask_whether_a_device_is_shared():
    world = world_of(resource_slice("a", [device("whole"), shared("g")]))
    assert held(world.add(*one_pod(request(1, "device.allowMultipleAllocations")))) == {"c": ["a/g"]}


@pytest.mark.parametrize("order", [1, -1])
def test_a_device_that_changes_how_it_is_allocated_waits_for_its_holders(order):
    before, after = [device("g", memory="80Gi"), shared("g")][::order]
    world = world_of(resource_slice("a", [before]), *pods_with(share("1Gi"), 1))
    assert "p" not in world.add(resource_slice("a", [after]), *one_pod(share("1Gi"))).bound()


def test_a_shared_partition_takes_its_counters_once():
    halves = [partition(name, "gpu", slices=2) | shared(name) for name in "xy"]
    world = world_of(resource_slice("a", halves, counters=[counter_set("gpu", slices=3)]))
    assert list(held(world.add(*pods_with(share("40Gi"), 3))).values()) == [["a/x"]] * 2


def test_a_shared_partition_that_a_preemptor_waits_for_has_no_room_for_others():
    devices = [partition("whole", "gpu", slices=4), partition("half", "gpu", slices=2) | shared("half")]
    world = world_of(resource_slice("a", devices, counters=[counter_set("gpu", slices=4)]), *one_pod())
    world.add(*with_own_claim(pod("high", priority=9), share("20Gi"))).add(*pods_with(share("20Gi"), 1))
    assert (world.evicted, held(world)) == (["p"], {"c": ["a/whole"]})


def test_a_gang_shares_a_device_or_waits_whole():
    world = world_of(resource_slice("a", [shared("g")]), *gang(5, share("20Gi")))
    assert world.gang_message("g").startswith("4 of 5 members fit: short of 1 device (5 needed, 4 free).")
    assert len(world.add(*gang(4, share("20Gi"), name="h")).bound("h")) == 4


def test_a_preemptor_evicts_only_as_many_shares_as_it_needs_and_keeps_them():
    world = world_of(resource_slice("a", [shared("g")]), *pods_with(share("20Gi"), 4, "low"))
    assert len(world.add(*with_own_claim(pod("high", priority=9), share("30Gi"))).evicted) == 2
    world.add(*pods_with(share("20Gi"), 1, "late"))
    for victim in world.terminating():
        release_claims(world.delete(victim))
    assert (len(world.bound("low")), list(world.bound("high")), world.bound("late")) == (2, ["high"], {})


def test_a_failed_bind_leaves_no_share_behind():
    world = world_of(resource_slice("a", [shared("g")]))
    world.refuses = lambda verb, name: (verb, name) == ("replace", "g-1-own")
    assert held(world.add(*gang(2, share("40Gi")))) == {}
    assert "p" in world.add(*one_pod(share("80Gi"))).bound()
