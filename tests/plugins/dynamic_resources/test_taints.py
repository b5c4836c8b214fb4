"""Device taints, tolerations and DeviceTaintRules."""

import pytest

from tests.builders import pod
from tests.device_builders import (
    DRIVER,
    cel,
    claim,
    device,
    first_available,
    release_claims,
    request,
    resource_slice,
    taint,
    taint_rule,
    using,
    with_own_claim,
)
from tests.plugins.dynamic_resources.scenes import (
    gang,
    gpu_world,
    held,
    holders,
    next_bind,
    one_pod,
    results,
    world_of,
)


def tainted(name, *taints):
    return device(name) | {"taints": list(taints or [taint()])}


@pytest.mark.parametrize(
    ("effect", "toleration", "is_given"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("None", None, True),
        ("OfALaterRelease", None, True),
        ("NoSchedule", {"operator": "Exists"}, True),
        ("NoSchedule", {"key": "broken", "operator": "Exists"}, True),
        ("NoSchedule", {"key": "other", "operator": "Exists"}, False),
        ("NoSchedule", {"key": "broken", "value": "fan"}, True),
        ("NoSchedule", {"key": "broken", "value": "ecc"}, False),
        ("NoExecute", {"operator": "Exists", "effect": "NoSchedule"}, False),
        ("NoExecute", {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}, True),
    ],
)
def test_a_taint_keeps_a_device_from_requests_that_do_not_tolerate_it(effect, toleration, is_given):
    tolerations = toleration and [toleration]
    devices = [tainted("g", taint(effect=effect, value="fan"))]
    world = world_of(resource_slice("a", devices), *one_pod(request(tolerations=tolerations)))
    if is_given:
        assert [each.get("tolerations") for each in results(world)] == [tolerations]
    else:
        assert "claims (a device has the untolerated taint {broken: fan})" in world.message("p")


@pytest.mark.parametrize(
    ("requests", "devices"),
    [
        ([request()], ["a/sound"]),
        ([request("All")], None),
        ([request(2, adminAccess=True)], None),
        ([request(tolerations=[{"operator": "Exists"}]), request(name="more")], ["a/bad", "a/sound"]),
        (
            [
                first_available(
                    request(2, name="x"), request(2, name="y", tolerations=[{"operator": "Exists"}])
                )
            ],
            ["a/bad", "a/sound"],
        ),
    ],
)
def test_each_request_goes_by_its_own_tolerations(requests, devices):
    world = world_of(resource_slice("a", [tainted("bad"), device("sound")]), *one_pod(*requests))
    assert held(world).get("c") == devices


@pytest.mark.parametrize(
    ("selector", "given"),
    [
        ({}, None),
        ({"driver": DRIVER}, None),
        ({"driver": "other"}, ["a/gpu-0"]),
        ({"pool": "b"}, ["a/gpu-0"]),
        ({"pool": "a", "device": "gpu-0"}, ["a/gpu-1"]),
        (None, ["a/gpu-0"]),
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["rule first", "slice first"])
def test_a_rule_taints_the_devices_that_it_selects(selector, given, order):
    rule = taint_rule()
    rule["spec"]["deviceSelector"] = selector
    assert held(world_of(*[rule, resource_slice("a", 2)][::order], *one_pod())).get("c") == given


@pytest.mark.parametrize("mended", [taint_rule(of=taint(effect="None")), taint_rule(pool="b"), None])
def test_a_pod_starts_when_the_rule_no_longer_applies(mended):
    world = world_of(taint_rule(), resource_slice("a", 1), *one_pod())
    assert world.bound() == {}
    world.add(mended) if mended else world.delete("rule", kind="DeviceTaintRule")
    assert world.bound() == {"p": "a"}


def test_a_rule_with_an_alpha_selector_is_taken_to_match_and_is_named():
    world = world_of(taint_rule(selectors=cel("false")), resource_slice("a", 1), *one_pod())
    assert "DeviceTaintRule rule uses selectors, which muster does not implement" in world.message("p")


def test_a_device_that_is_tainted_after_it_was_chosen_is_not_written():
    world = gpu_world(a=2).add(*one_pod(), settle=False)
    bind = next_bind(world)
    world.add(taint_rule(device="gpu-0"), settle=False).deliver()
    world.carry_out(bind)
    assert held(world.advance(10)) == {"c": ["a/gpu-1"]}


def test_nobody_is_evicted_from_a_device_that_the_preemptor_could_not_have():
    world = gpu_world(*holders(2), a=2).add(taint_rule(device="gpu-1"))
    assert world.add(*gang(2, priority=9)).evicted == []
    assert world.add(*with_own_claim(pod("high", priority=9))).evicted == ["low-0"]


def test_a_preemptor_does_not_start_on_a_device_that_was_tainted_while_it_waited():
    world = gpu_world(*holders(1), a=1).add(claim("c"), using(pod("high", priority=9), "c"))
    world.add(taint_rule(), using(pod("sharer"), "c"))
    assert held(release_claims(world.let_victims_go()).advance(120)) == {}
