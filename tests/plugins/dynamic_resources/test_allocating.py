"""Which devices a claim is given, and what a pod is told when there are none."""

import pytest

from tests.builders import RACK, node, pod
from tests.device_builders import (
    DRIVER,
    FINALIZER,
    claim,
    device,
    device_class,
    first_available,
    nodes_with,
    opaque,
    release_claims,
    request,
    resource_slice,
    using,
    with_own_claim,
)
from tests.plugins.dynamic_resources.scenes import allocation, held, one_pod, world_of
from tests.world import World

IS_BIG = f'device.attributes["{DRIVER}"].model == "big"'
SAME_NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]
MIXED = [
    device("g0", model="big", numa=0),
    device("g1", model="small", numa=1),
    device("g2", model="big", numa=1),
    device("g3", model="small", numa=1),
]


def test_pre_bind_writes_the_finalizer_the_allocation_and_the_reservation():
    world = world_of(node("b"), resource_slice("b", 2), *one_pod())
    stored = world.get("c", "ResourceClaim")
    assert world.bound() == {"p": "b"}
    assert stored["metadata"]["finalizers"] == [FINALIZER]
    assert stored["status"] == {
        "allocation": {
            "devices": {"results": [{"request": "gpus", "driver": DRIVER, "pool": "b", "device": "gpu-0"}]},
            "nodeSelector": {
                "nodeSelectorTerms": [
                    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
                ]
            },
        },
        "reservedFor": [{"resource": "pods", "name": "p", "uid": world.get("p")["metadata"]["uid"]}],
    }


@pytest.mark.parametrize(
    ("requests", "constraints", "devices"),
    [
        pytest.param([request(2)], [], "g0 g1", id="the first that fit"),
        pytest.param([request(2, IS_BIG)], [], "g0 g2", id="a selector"),
        pytest.param([request("All", IS_BIG)], [], "g0 g2", id="all"),
        pytest.param([request(2), request(2, IS_BIG, name="big")], [], "g1 g3 g0 g2", id="backtracking"),
        pytest.param([request(3)], SAME_NUMA, "g1 g2 g3", id="a constraint"),
        pytest.param(
            [request(1, IS_BIG), request(1, f"!({IS_BIG})", name="small")],
            SAME_NUMA,
            "g2 g1",
            id="a constraint across requests",
        ),
        pytest.param(
            [request(1), request(2, name="pair")],
            [SAME_NUMA[0] | {"requests": ["pair"]}],
            "g0 g1 g2",
            id="a constraint on one request",
        ),
        pytest.param(
            [first_available(request(3, IS_BIG, name="three"), request(1, name="one"))],
            [],
            "g0",
            id="the second alternative",
        ),
        pytest.param(
            [first_available(request(2, IS_BIG, name="two"), request(1, name="one"))],
            [SAME_NUMA[0] | {"requests": ["gpus/one"]}],
            "g0 g2",
            id="a constraint on another alternative",
        ),
    ],
)
def test_devices_are_chosen(requests, constraints, devices):
    world = world_of(resource_slice("a", MIXED), *one_pod(*requests, constraints=constraints))
    assert held(world) == {"c": [f"a/{name}" for name in devices.split()]}


@pytest.mark.parametrize(
    ("requests", "constraints", "detail"),
    [
        ([request(3, IS_BIG)], [], "request gpus of c wants 3 devices: 2 matching and 1 free"),
        ([request("All")], [], "request gpus of c wants all devices: 4 matching and 3 free"),
        ([request("All", "false")], [], "request gpus of c wants all devices: 0 matching and 0 free"),
        ([request(2), request(2, name="more")], [], "no set of the free devices meets all"),
        ([request(1)], [{"matchAttribute": f"{DRIVER}/absent"}], "no set of the free devices meets all"),
    ],
)
def test_the_message_says_what_is_lacking(requests, constraints, detail):
    world = world_of(resource_slice("a", MIXED), *with_own_claim(pod("first")))
    world.add(*one_pod(*requests, constraints=constraints))
    assert world.message("p").startswith(f"0/1 nodes are available: 1 cannot allocate all claims ({detail}")
    assert "). still not schedulable, preemption: 0/1 nodes" in world.message("p")


def test_a_pod_without_claims_hears_nothing_of_claims():
    assert "1 Insufficient cpu. preemption:" in world_of(pod("p", 9)).message("p")


def test_two_claims_of_one_pod_get_different_devices():
    world = world_of(resource_slice("a", 2), claim("c"), claim("d"), using(pod("p"), "c", "d"))
    assert held(world) == {"c": ["a/gpu-0"], "d": ["a/gpu-1"]}


def test_admin_access_ignores_holders_and_holds_nothing():
    world = world_of(resource_slice("a", 2), *with_own_claim(pod("before")))
    world.add(*one_pod(request("All", adminAccess=True))).add(*with_own_claim(pod("after")))
    assert held(world) == {"before-own": ["a/gpu-0"], "c": ["a/gpu-0", "a/gpu-1"], "after-own": ["a/gpu-1"]}


def test_configuration_follows_the_requests_that_were_granted():
    options = first_available(request(9, name="many"), request(1, name="one", of="tuned"))
    config = [
        opaque(n=1),
        opaque(n=2) | {"requests": ["gpus/many"]},
        opaque(n=3) | {"requests": ["gpus/one"]},
        opaque(n=4) | {"requests": ["gpus"]},
    ]
    tuned = device_class("tuned", config=[opaque(n=0)])
    world = world_of(tuned, resource_slice("a", 1), *one_pod(options, config=config))
    assert allocation(world)["devices"]["config"] == [
        {"source": "FromClass", "requests": ["gpus/one"], **opaque(n=0)},
        *({"source": "FromClaim", **config[index]} for index in (0, 2, 3)),
    ]


def test_a_device_that_many_nodes_reach_is_given_out_once():
    racked = resource_slice("rack", 1, nodeSelector=nodes_with(RACK, "r1"))
    world = world_of(node("b", rack="r1"), node("c", rack="r2"), racked, *one_pod())
    assert world.bound()["p"] in ("a", "b")
    assert allocation(world)["nodeSelector"] == nodes_with(RACK, "r1")
    world.add(*with_own_claim(pod("late")))
    assert "2 cannot allocate all claims (request gpus of own wants 1 device: 1 matching and 0 free)" in (
        world.message("late")
    )


def test_a_device_that_every_node_reaches_ties_the_claim_to_none():
    assert "nodeSelector" not in allocation(world_of(resource_slice("net", 1, allNodes=True), *one_pod()))


def test_pods_that_share_a_claim_follow_its_devices():
    sharers = [using(pod(f"p{index}", cpu=2), "c") for index in range(3)]
    world = world_of(node("b"), resource_slice("a", 1), resource_slice("b", 1), claim("c"), *sharers)
    assert len(world.bound()) == 2
    assert len(set(world.bound().values())) == 1
    assert len(world.get("c", "ResourceClaim")["status"]["reservedFor"]) == 2
    assert "1 resourceclaim not available on the node" in world.message("p2")


def test_a_claim_takes_256_consumers():
    sharers = [using(pod(f"p{index}"), "c") for index in range(257)]
    world = world_of(node("a", pods=300), resource_slice("a", 1), claim("c"), *sharers)
    assert "resourceclaim in use" in world.message("p256")
    assert "p256" in release_claims(world.end("p0")).bound()


def test_only_the_newest_generation_of_a_pool_counts():
    old, new = resource_slice("a", 2, name="old"), resource_slice("a", [device("new")], generation=2)
    world = world_of(old, new, *one_pod(), *with_own_claim(pod("late")))
    assert held(world) == {"c": ["a/new"]}


def test_all_waits_for_a_pool_to_be_complete():
    world = world_of(resource_slice("a", 1, of=2), *one_pod(request("All")))
    assert f"pool {DRIVER}/a is being updated" in world.message("p")
    world.add(resource_slice("a", [device("more")], name="second", of=2))
    assert held(world) == {"c": ["a/gpu-0", "a/more"]}


def test_a_pool_that_lists_a_device_twice_is_not_used():
    world = world_of(resource_slice("a", 1), resource_slice("a", 1, name="again"), *one_pod())
    assert f"pool {DRIVER}/a lists a device twice" in world.message("p")
    assert world.delete("again", kind="ResourceSlice").bound() == {"p": "a"}


@pytest.mark.parametrize("last", range(5), ids=["node", "class", "slice", "claim", "pod"])
def test_a_pod_starts_whatever_comes_last(last):
    manifests = [node("a"), device_class(), resource_slice("a", 1), *one_pod()]
    late = manifests.pop(last)
    world = World(node("other"), *manifests)
    assert world.bound() == {}
    assert world.add(late).bound() == {"p": "a"}


def test_a_relabelled_node_comes_within_reach():
    world = world_of(resource_slice("rack", 1, nodeSelector=nodes_with(RACK, "r2")), *one_pod())
    assert world.bound() == {}
    assert world.add(node("a", rack="r2")).bound() == {"p": "a"}


def test_a_device_is_free_when_its_claim_is_released_and_no_sooner():
    world = world_of(resource_slice("a", 1), *with_own_claim(pod("first"))).add(*one_pod())
    attempts = world.attempts
    assert (world.end("first").bound(), world.attempts) == ({}, attempts)
    assert release_claims(world).bound() == {"p": "a"}


def test_a_pod_waits_for_a_claim_of_its_own():
    own, waiting = with_own_claim(pod("p"))
    stranger = own | {"metadata": own["metadata"] | {"ownerReferences": []}}
    world = world_of(resource_slice("a", 1), waiting | {"status": {}}, stranger).add(waiting)
    assert (world.bound(), world.attempts) == ({}, 0)
    assert world.add(own).bound() == {"p": "a"}


def test_a_missing_class_is_named():
    message = world_of(*one_pod(request(of="tpu"))).message("p")
    assert message.startswith("0/1 nodes are available: request gpus: device class tpu does not exist.")


@pytest.mark.parametrize(
    ("fields", "constraints", "cause"),
    [
        ({"tolerations": [{"operator": "Gt"}]}, [], "request gpus uses the toleration operator Gt, which"),
        (
            {"derivedAttributes": [{"name": "x"}]},
            [],
            "request gpus uses derivedAttributes, which muster does",
        ),
        ({"capacity": {"limits": {"memory": "1Gi"}}}, [], "the capacity of request gpus uses limits, which"),
        ({"capacity": {"requests": {"memory": "1GB"}}}, [], "in capacity.requests of request gpus, "),
        ({"allocationMode": "Some"}, [], "request gpus uses allocationMode Some, which"),
        ({}, [{"cel": {"expression": "true"}}], "a constraint uses cel, which"),
        ({"selectors": [{"cel": {"expression": 7}}]}, [], "request gpus has a selector that fails: cel.expr"),
        ({"count": 33}, [], "it asks for 33 devices, and a claim can have 32"),
    ],
)
def test_a_claim_that_cannot_be_honoured_is_refused(fields, constraints, cause):
    wanted = request()
    wanted["exactly"] |= fields
    world = world_of(resource_slice("a", 40), *one_pod(wanted, constraints=constraints))
    assert f"claim default/c: {cause}" in world.message("p")


@pytest.mark.parametrize(
    ("of_device", "of_slice", "field"),
    [
        ({"attributes": {"numa": {"ints": [0, 1]}}}, {}, "ints"),
        ({"nodeAllocatableResourceMappings": {"cpu": {}}}, {}, "nodeAllocatableResourceMappings"),
        (
            {"consumesCounters": [{"counterSet": "g", "compatibilityGroups": ["mig"]}]},
            {},
            "compatibilityGroups",
        ),
        ({}, {"skipNodeOperations": ["*"]}, "skipNodeOperations"),
    ],
)
def test_a_device_with_an_alpha_feature_is_never_allocated(of_device, of_slice, field):
    world = world_of(resource_slice("a", [device("g") | of_device], **of_slice), *one_pod())
    assert f"a ResourceSlice uses {field}, which muster does not implement" in world.message("p")


def test_a_selector_that_fails_fails_only_its_pod():
    world = world_of(resource_slice("a", 2), *one_pod(request(1, IS_BIG)), *with_own_claim(pod("other")))
    assert world.bound() == {"other": "a"}
    assert world.condition("p")["reason"] == "SchedulerError"
    assert f"claim default/c, request gpus: a selector fails on {DRIVER}/a/gpu-0: " in world.message("p")
    assert "model" in world.message("p")


def test_a_device_that_the_search_does_not_reach_cannot_fail_a_selector():
    devices = [device("g0", model="big"), device("bare")]
    assert held(world_of(resource_slice("a", devices), *one_pod(request(1, IS_BIG)))) == {"c": ["a/g0"]}


def test_a_hopeless_search_among_equal_devices_ends_at_once():
    world = world_of(resource_slice("a", 31), *one_pod(request(16), request(16, name="more")))
    assert "no set of the free devices" in world.message("p")


def test_selectors_that_outlast_the_time_limit_go_on_at_the_next_attempt():
    devices = [device(f"g{index}", serial=index) for index in range(128)]
    selector = f'{list(range(10))}.all(each, device.attributes["{DRIVER}"].serial > each)'
    selector = f"{list(range(40))}.all(again, {selector})"
    args = {"name": "DynamicResources", "args": {"filterTimeout": "20ms"}}
    world = world_of(resource_slice("a", devices), profiles={"muster": {"pluginConfig": [args]}})
    world.add(*one_pod(request(1, selector)))
    assert world.message("p").endswith("claim default/c, request gpus: timed out evaluating selectors")
    assert held(world.advance(3600)) == {"c": ["a/g10"]}


def test_a_search_that_takes_too_long_fails_only_its_pod():
    # The last request tells every device from every other, and leaves the first no choice that works.
    devices = [device(f"g{index}", numa=index) for index in range(31)]
    requests = [request(16), request(15, name="more"), request(1, name="last")]
    args = {"name": "DynamicResources", "args": {"filterTimeout": "200ms"}}
    world = world_of(
        resource_slice("a", devices),
        *one_pod(*requests, constraints=[SAME_NUMA[0] | {"requests": ["last"]}]),
        *with_own_claim(pod("other"), request(1, adminAccess=True)),
        profiles={"muster": {"pluginConfig": [args]}},
    )
    assert "claim default/c, request " in world.message("p")
    assert world.message("p").endswith(": timed out trying to allocate devices")
    assert world.bound() == {"other": "a"}
