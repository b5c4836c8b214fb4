"""Pods that ask for nvidia.com/gpu, on nodes that have only ResourceSlices."""

import pytest

from muster.api.releases import Release
from tests.builders import GPU, container, node, pod, pod_group
from tests.device_builders import (
    FINALIZER,
    attachable,
    device_class,
    release_claims,
    reported,
    request,
    resource_slice,
    results_of,
    taint_rule,
    with_own_claim,
)
from tests.plugins.court import configured
from tests.plugins.dynamic_resources.scenes import held, next_bind, pre_bind
from tests.world import World, members

BACKING = device_class(extendedResourceName=GPU)
IMPLICIT = "deviceclass.resource.kubernetes.io/gpu"


def cluster(*manifests, options=None, **gpus):
    nodes = [each for name, count in gpus.items() for each in (node(name), resource_slice(name, count))]
    return World(BACKING, *nodes, *manifests, **options or {})


def gang(size, gpus=1, spec=None, **fields):
    return [pod_group("g", size, **spec or {}), *members("g", size, gpus=gpus, **fields)]


def claims(world):
    return world.all("ResourceClaim")


def announced(world, name="p"):
    return world.get(name).get("status", {}).get("extendedResourceClaimStatus")


def test_a_claim_is_made_allocated_and_named_in_the_pods_status():
    world = cluster(pod("p", cpu=1, gpus=2), a=2)
    [claim], uid = claims(world), world.get("p")["metadata"]["uid"]
    about = claim["metadata"]
    assert world.bound() == {"p": "a"}
    assert about["name"][:-5] == "p-extended-resources-"
    assert about["annotations"] == {"resource.kubernetes.io/extended-resource-claim": "true"}
    assert about["finalizers"] == [FINALIZER]
    assert [(each["uid"], each["controller"]) for each in about["ownerReferences"]] == [(uid, True)]
    assert claim["spec"]["devices"]["requests"] == [request(2, name="container-0-request-1")]
    assert [each["uid"] for each in claim["status"]["reservedFor"]] == [uid]
    assert announced(world) == {
        "resourceClaimName": about["name"],
        "requestMappings": [
            {"containerName": "main", "resourceName": GPU, "requestName": "container-0-request-1"}
        ],
    }


@pytest.mark.parametrize(
    ("init", "main", "counts", "mappings"),
    [
        ([], [1, 0, 2], {0: 1, 2: 2}, {"m0": [0], "m2": [2]}),
        ([2], [2], {1: 2}, {"i0": [1], "m0": [1]}),
        ([3, 4], [1], {1: 3, 2: 1}, {"i0": [1, 2], "i1": [1, 2], "m0": [2]}),
        (["sidecar", 2], [1], {0: 1, 1: 1, 2: 1}, {"i0": [0], "i1": [1, 2], "m0": [2]}),
    ],
)
def test_init_containers_borrow_the_devices_of_later_containers(init, main, counts, mappings):
    first = [
        container(f"i{index}", gpus=1, restartPolicy="Always")
        if gpus == "sidecar"
        else container(f"i{index}", gpus=gpus)
        for index, gpus in enumerate(init)
    ]
    wanted = pod("p", initContainers=first)
    wanted["spec"]["containers"] = [container(f"m{index}", gpus=gpus) for index, gpus in enumerate(main)]
    world = cluster(wanted, a=4, options={"release": Release(36)})
    assert claims(world)[0]["spec"]["devices"]["requests"] == [
        request(count, name=f"container-{index}-request-0") for index, count in counts.items()
    ]
    assert sorted(
        (each["containerName"], each["requestName"]) for each in announced(world)["requestMappings"]
    ) == [(name, f"container-{index}-request-0") for name, indexes in mappings.items() for index in indexes]


def test_on_1_34_an_init_container_has_devices_of_its_own():
    world = cluster(pod("p", gpus=1, initContainers=[container("first", gpus=2)]), a=3)
    assert [each["exactly"]["count"] for each in claims(world)[0]["spec"]["devices"]["requests"]] == [2, 1]


def test_a_node_that_counts_the_resource_is_counted_as_before():
    world = cluster(
        node("plugin", gpus=1), resource_slice("plugin", 8), *(pod(name, gpus=1) for name in "xyz"), a=1
    )
    assert sorted(world.bound().values()) == ["a", "plugin"]
    assert list(held(world).values()) == [["a/gpu-0"]]
    assert (
        "1 Insufficient nvidia.com/gpu, 1 cannot allocate all claims (request container-0"
        in world.message("z")
    )


def test_claims_and_extended_resources_draw_on_the_same_devices():
    world = cluster(*with_own_claim(pod("both", gpus=1)), a=2).add(pod("late", gpus=1))
    assert sorted(held(world).values()) == [["a/gpu-0"], ["a/gpu-1"]]
    assert release_claims(world.restart().end("both")).bound() == {"late": "a"}
    assert len(claims(world)) == 2


def test_a_pod_starts_when_the_class_comes_or_the_node_begins_to_count():
    world = World(node("a"), resource_slice("a", 1), device_class(), pod("p", gpus=1), pod("q", gpus=1))
    assert "Insufficient nvidia.com/gpu" in world.message("p")
    assert world.add(BACKING).bound() == {"p": "a"}
    assert "q" in world.add(node("a", gpus=2)).bound()


def test_of_two_classes_with_one_resource_name_the_newer_wins_and_then_the_first():
    world = cluster(a=1).advance(5)
    world.add(device_class("z", extendedResourceName=GPU), device_class("y", extendedResourceName=GPU))
    [wanted] = claims(world.add(pod("p", gpus=1)))[0]["spec"]["devices"]["requests"]
    assert wanted["exactly"]["deviceClassName"] == "y"


@pytest.mark.parametrize(
    ("minor", "of", "is_bound"),
    [(36, device_class(), True), (34, BACKING, True), (34, device_class(), False)],
)
def test_the_implicit_name_needs_a_server_that_has_the_feature(minor, of, is_bound):
    wanted = pod("p")
    wanted["spec"]["containers"] = [container(requests={IMPLICIT: 1})]
    assert (
        bool(World(of, node("a"), resource_slice("a", 1), wanted, release=Release(minor)).bound()) == is_bound
    )


@pytest.mark.parametrize("point", ["multiPoint", "filter", "reserve", "preBind"])
def test_a_profile_that_would_not_allocate_them_does_not_count_on_devices(point):
    profile = {"plugins": {point: {"disabled": [{"name": "DynamicResources"}]}}}
    world = cluster(pod("p", gpus=1), a=1, options={"profiles": {"muster": profile}})
    assert "Insufficient nvidia.com/gpu" in world.message("p")


def test_more_than_a_claim_can_hold_needs_a_node_that_counts():
    world = cluster(pod("p", gpus=33), a=40)
    assert "cannot make a claim for nvidia.com/gpu (it asks for 33 devices, and a claim" in world.message("p")
    assert world.add(node("plugin", gpus=40)).bound() == {"p": "plugin"}


def test_from_1_36_devices_are_packed_like_counted_resources():
    packing = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}}
    options = {"profiles": {"muster": configured(NodeResourcesFit=packing)}, "release": Release(36)}
    world = cluster(*(pod(f"p{index}", gpus=1) for index in range(8)), a=4, b=4, c=4, d=4, options=options)
    assert len(set(world.bound().values())) == 2


def test_a_gang_is_told_what_it_lacks_over_both_kinds_of_node():
    world = cluster(node("plugin", gpus=2), *gang(3, 2, {"minResources": {GPU: "6"}}), a=3)
    assert world.gang_message("g").startswith(
        "2 of 3 members fit: short of 1 nvidia.com/gpu (6 needed, 5 free)."
    )
    assert claims(world) == []
    assert sorted(world.add(resource_slice("a", 4)).bound().values()) == ["a", "a", "plugin"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_preempts_and_waits_for_the_victims_claims(restarts):
    world = cluster(*(pod(f"low-{index}", gpus=1) for index in range(6)), a=2, b=2, c=2)
    world = (world.restart() if restarts else world).add(*gang(2, 2, priority=9))
    assert len(world.evicted) == 4
    assert world.add(pod("opportunist", gpus=1)).let_victims_go().bound("g") == {}
    assert len(release_claims(world).bound("g")) == 2
    assert (len(world.evicted), world.bound("opportunist")) == (4, {})


def test_devices_are_reserved_for_a_gang_as_batch_pods_end():
    world = (
        cluster(*(pod(name, gpus=1, restartPolicy="Never") for name in "xy"), a=2).add(*gang(2)).advance(400)
    )
    assert set(release_claims(world.end("x")).add(pod("small", gpus=1)).bound()) == {"y"}
    assert set(release_claims(world.end("y")).bound()) == {"g-0", "g-1"}


def test_the_pod_waits_for_binding_conditions():
    world = cluster(node("a"), resource_slice("a", [attachable("g")]), pod("p", gpus=1))
    assert (world.bound(), claims(world)) == ({}, [])
    world.controllers.append(
        lambda _: [world.store(reported(each, "Attached")) for each in claims(world) if results_of(each)]
    )
    assert world.advance(10).bound() == {"p": "a"}


@pytest.mark.parametrize("refused", ["create", "patch", "bind"])
def test_a_refused_write_leaves_no_claim_behind(refused):
    world = cluster(a=2)
    world.refuses = lambda verb, name: verb == refused and (refused == "bind" or name.startswith("g-1"))
    world.add(*gang(2))
    assert (world.bound(), claims(world), announced(world, "g-0")) == ({}, [], None)
    world.refuses = lambda verb, name: False
    assert len(world.advance(10).bound()) == len(claims(world)) == 2


def test_a_claim_whose_deletion_fails_is_deleted_later_though_its_pod_is_not_tried_again():
    world = cluster(a=1)
    world.refuses = lambda verb, name: verb in ("bind", "delete")
    assert len(claims(world.add(pod("p", gpus=1)))) == 1
    world.refuses = lambda verb, name: False
    assert claims(world.set_profile("muster", None)) == []


def crashed(**gpus):
    world = cluster(**gpus).add(*gang(2), settle=False)
    pre_bind(world, next_bind(world), 1)
    assert len(held(world)) == 1
    return world


def test_after_a_crash_a_gang_starts_on_the_claim_that_it_has():
    world = crashed(a=1, b=1)
    [written] = claims(world)
    assert len(world.restart().bound()) == len(claims(world)) == 2
    assert written in claims(world)


@pytest.mark.parametrize(("name", "kind"), [("g-1", "Pod"), ("a", "Node"), ("gpu", "DeviceClass")])
def test_after_a_crash_the_claim_of_a_gang_that_cannot_start_is_deleted(name, kind):
    world = crashed(a=2).delete(name, kind=kind, settle=False).restart()
    assert (world.bound(), claims(world), announced(world, "g-0")) == ({}, [], None)


def test_after_a_crash_a_pod_that_goes_to_a_node_that_counts_keeps_no_claim():
    world = crashed(a=2)
    [written] = claims(world)
    world.add(written | {"status": {}}, taint_rule(), node("plugin", gpus=2), settle=False).restart()
    assert (set(world.bound().values()), claims(world), announced(world, "g-0")) == ({"plugin"}, [], None)
