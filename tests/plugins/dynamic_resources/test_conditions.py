"""Devices that their driver must make ready before the pod is bound."""

import pytest

from muster.objects.times import timestamp
from tests.builders import node, pod
from tests.device_builders import attachable, device, reported, resource_slice, results_of, using
from tests.plugins.court import configured, refusal
from tests.plugins.dynamic_resources.scenes import allocation, gang, held, one_pod, results, world_of
from tests.world import START


def driver(condition, only="", **fields):
    """It reports the condition while PreBind waits."""

    def run(world):
        for each in world.all("ResourceClaim"):
            if results_of(each) and each["metadata"]["name"].startswith(only):
                world.store(reported(each, condition, **fields))

    return run


def fabric(*drivers, devices=1):
    world = world_of(resource_slice("a", [attachable(f"g{index}") for index in range(devices)]))
    world.controllers += drivers
    return world


def test_a_pod_is_bound_once_its_device_is_ready():
    world = fabric(driver("Attached")).add(*one_pod())
    assert world.bound() == {"p": "a"}
    assert allocation(world)["allocationTimestamp"] == timestamp(START)
    assert (results(world)[0]["bindingConditions"], results(world)[0]["bindingFailureConditions"]) == (
        ["Attached"],
        ["Failed"],
    )


@pytest.mark.parametrize(
    ("drivers", "cause"),
    [
        (
            [],
            "timeout of 600s: device gpu.example.com/a/g0 of claim default/c has not reported Attached",
        ),
        ([driver("Failed", message="no cable")], "a/g0 of claim default/c reports Failed: no cable"),
    ],
)
def test_a_device_that_does_not_become_ready_is_given_back(drivers, cause):
    world = fabric(*drivers).add(*one_pod())
    assert (world.bound(), held(world)) == ({}, {})
    assert world.message("p").endswith(cause)
    world.controllers[:] = [driver("Attached")]
    assert world.advance(10).bound() == {"p": "a"}


def test_no_member_is_bound_until_every_members_devices_are_ready():
    world = fabric(driver("Attached", only="g-0"), devices=2).add(*gang(2))
    assert (world.bound(), held(world)) == ({}, {})


def test_a_claim_whose_device_has_failed_takes_no_more_pods_and_is_deallocated_when_unused():
    world = fabric(driver("Attached")).add(*one_pod())
    world.add(reported(world.get("c", "ResourceClaim"), "Failed"), using(pod("late"), "c"))
    assert "resourceclaim not available on the node" in world.message("late")
    unused = world.delete("p").get("c", "ResourceClaim")
    del unused["status"]["reservedFor"]
    assert world.add(unused).advance(10).bound() == {"late": "a"}


def test_devices_that_need_no_waiting_are_tried_first():
    assert held(fabric().add(resource_slice("net", 1, allNodes=True), *one_pod())) == {"c": ["net/gpu-0"]}


def test_a_device_that_binds_to_its_node_ties_the_claim_to_it():
    world = world_of(node("b"), resource_slice("net", [device("g") | {"bindsToNode": True}], allNodes=True))
    [term] = allocation(world.add(*one_pod()))["nodeSelector"]["nodeSelectorTerms"]
    assert term["matchFields"][0]["values"] == [world.bound()["p"]]


def test_the_binding_timeout_is_a_second_or_more():
    assert "bindingTimeout: must be at least 1s" in refusal(
        configured(DynamicResources={"bindingTimeout": "0s"})
    )
