"""Devices in gangs, in preemption, and when binding goes wrong."""

import pytest

from muster.engine.placement.clearing import Clearing
from tests.builders import ZONE, node, pod, pod_group
from tests.device_builders import (
    claim,
    device,
    device_class,
    release_claims,
    request,
    resource_slice,
    taint_rule,
    using,
    with_own_claim,
    with_own_claims,
)
from tests.plugins.dynamic_resources.scenes import (
    gang,
    gpu_world,
    held,
    holders,
    next_bind,
    pods_with,
    pre_bind,
)
from tests.world import World, members


def crash_after_one_pre_bind(world):
    bind = next_bind(world)
    pre_bind(world, bind, 1)
    assert len(held(world)) == 1
    return bind.assignments[0]


def test_a_gang_gets_all_its_devices_or_none():
    world = gpu_world(*gang(3, 2), a=4, b=1)
    assert (world.bound(), held(world)) == ({}, {})
    assert world.gang_message("g").startswith("2 of 3 members fit: short of 1 device (6 needed, 5 free).")
    world.add(resource_slice("b", 2, generation=2))
    assert sorted(world.bound().values()) == ["a", "a", "b"]


def test_a_gang_finds_its_devices_inside_its_topology():
    world = gpu_world(*gang(3, 2, spec={"topology": {"required": ZONE}}), x1=4, x2=1, y1=4, y2=2)
    assert sorted(world.bound().values()) == ["y1", "y1", "y2"]


def test_the_message_is_about_the_domain_with_the_most_devices():
    world = gpu_world(*gang(4, spec={"topology": {"required": ZONE}}), x1=1, x2=1, y1=3)
    assert world.gang_message("g").startswith(f"3 of 4 members fit in {ZONE}=y, the roomiest domain")


def test_the_planner_sees_at_once_that_a_shared_pool_is_too_small():
    nodes = [node(f"n{index}") for index in range(50)]
    world = gpu_world(*nodes, resource_slice("net", 7, allNodes=True), *gang(8))
    assert world.gang_message("g").startswith("7 of 8 members fit: short of 1 device (8 needed, 7 free).")


def test_members_that_share_a_claim_go_where_all_of_them_fit():
    sharers = [using(each, "c") for each in members("g", 3, cpu=2)]
    world = gpu_world(node("big", cpu=6), resource_slice("big", 1), a=1, b=1)
    world.add(claim("c"), pod_group("g", 3), *sharers)
    assert set(world.bound().values()) == {"big"}
    assert len(world.get("c", "ResourceClaim")["status"]["reservedFor"]) == 3


def test_a_preemptor_evicts_only_the_holder_that_it_needs_and_waits_for_the_release():
    world = gpu_world(resource_slice("a", [device("small", big=False), device("large", big=True)]), node("a"))
    world.add(*holders(2), pod("bystander", priority=-1))
    world.add(
        *with_own_claim(pod("high", priority=9), request(1, 'device.attributes["gpu.example.com"].big'))
    )
    assert world.evicted == ["low-1"]
    assert "high" not in world.let_victims_go().advance(5).bound()
    release_claims(world)
    assert held(world) == {"low-0-own": ["a/small"], "high-own": ["a/large"]}
    assert world.evicted == ["low-1"]


def test_devices_that_victims_free_are_kept_for_the_gang():
    world = gpu_world(*holders(4), a=2, b=2).add(*gang(2, 2, priority=9))
    assert len(world.evicted) == 4
    world.add(*with_own_claim(pod("opportunist")))
    for victim in world.terminating():
        assert world.bound("g") == {}
        release_claims(world.delete(victim))
    assert set(world.bound()) == {"g-0", "g-1"}


def test_a_restart_finds_the_victims_that_are_leaving():
    world = gpu_world(*holders(4), a=2, b=2).add(*with_own_claim(pod("high", priority=9), request(2)))
    release_claims(world.restart().let_victims_go())
    assert "high" in world.bound()
    assert len(world.evicted) == 2


def test_nobody_is_evicted_for_a_gang_that_would_still_lack_devices():
    assert gpu_world(*holders(4), a=2, b=2).add(*gang(5, priority=9)).evicted == []


def test_a_shared_claim_is_freed_only_with_all_of_its_pods():
    sharers = [using(pod("low"), "c"), using(pod("middle", priority=5), "c")]
    world = gpu_world(claim("c"), *sharers, a=1).add(*with_own_claim(pod("modest", priority=3)))
    assert world.evicted == []
    assert sorted(world.add(*with_own_claim(pod("high", priority=9))).evicted) == ["low", "middle"]


def test_preemption_is_not_helpful_where_the_devices_do_not_exist():
    world = gpu_world(*holders(1), a=1).add(*with_own_claim(pod("high", priority=9), request(2)))
    assert world.message("high").endswith("1 Preemption is not helpful for scheduling.")


def test_a_pod_cannot_start_on_devices_that_a_nominated_sharer_is_waiting_for():
    world = gpu_world(*holders(1), a=1).add(claim("c"), using(pod("high", priority=9), "c"))
    world.add(using(pod("sharer", priority=9, preemptionPolicy="Never"), "c"))
    assert held(world) == {"low-0-own": ["a/gpu-0"]}
    assert set(release_claims(world.let_victims_go()).bound()) == {"high", "sharer"}


def test_devices_are_reserved_for_a_gang_as_batch_pods_end():
    world = gpu_world(*holders(2, restartPolicy="Never"), a=2).add(*gang(2)).advance(400)
    release_claims(world.end("low-0")).add(*with_own_claim(pod("small")))
    assert set(world.bound()) == {"low-1"}
    assert set(release_claims(world.end("low-1")).bound()) == {"g-0", "g-1"}


@pytest.mark.parametrize("refused", [("replace", "g-1-own"), ("dry-run", "g-1")])
def test_a_failure_partway_leaves_no_device_held(refused):
    world = gpu_world(a=2)
    world.refuses = lambda *request: request == refused
    world.add(*gang(2))
    assert (world.bound(), held(world)) == ({}, {})
    world.refuses = lambda *request: False
    assert len(world.advance(10).bound()) == 2


def test_a_refused_binding_takes_only_its_pod_off_a_shared_claim():
    world = gpu_world(claim("c"), using(pod("first"), "c"), a=1)
    world.refuses = lambda verb, name: verb == "bind"
    stored = world.add(using(pod("second"), "c")).get("c", "ResourceClaim")
    assert [each["name"] for each in stored["status"]["reservedFor"]] == ["first"]
    assert held(world) == {"c": ["a/gpu-0"]}


def test_a_conflict_keeps_the_other_write():
    world = gpu_world(a=1).add(*with_own_claim(pod("p")), settle=False)
    bind, edited = next_bind(world), world.get("p-own", "ResourceClaim")
    world.store(edited | {"metadata": edited["metadata"] | {"labels": {"edited": "yes"}}})
    world.carry_out(bind)
    assert world.bound() == {"p": "a"}
    assert world.get("p-own", "ResourceClaim")["metadata"]["labels"] == {"edited": "yes"}


def test_a_claim_that_another_scheduler_allocates_first_is_followed():
    world = gpu_world(a=1).add(claim("c"), using(pod("p"), "c"), settle=False)
    bind = next_bind(world)
    theirs = gpu_world(claim("c"), using(pod("other"), "c"), b=1).get("c", "ResourceClaim")["status"]
    world.store(world.get("c", "ResourceClaim") | {"status": theirs})
    world.carry_out(bind)
    assert world.add(node("b")).advance(10).bound() == {"p": "b"}


def test_a_device_stays_taken_when_its_pod_goes_before_the_watch_shows_the_allocation():
    world = gpu_world(a=1).add(*with_own_claim(pod("brief")), *with_own_claim(pod("next")), settle=False)
    world.carry_out(next_bind(world))
    world.watch.clear()
    assert world.delete("brief").bound() == {}
    assert release_claims(world).bound() == {"next": "a"}


def test_after_a_crash_the_gang_starts_on_the_devices_that_it_has():
    world = gpu_world(a=2, b=2).add(*gang(4), settle=False)
    first = crash_after_one_pre_bind(world)
    written = world.get(f"{first.pod.name}-own", "ResourceClaim")
    assert len(world.restart().bound()) == 4
    assert world.get(f"{first.pod.name}-own", "ResourceClaim") == written


def test_after_a_crash_a_gang_that_must_go_elsewhere_does():
    world = gpu_world(a=2).add(*gang(2), settle=False)
    crash_after_one_pre_bind(world)
    world.add(node("a", unschedulable=True), node("b"), resource_slice("b", 2), settle=False)
    assert world.restart().bound() == {"g-0": "b", "g-1": "b"}


@pytest.mark.parametrize(("name", "kind"), [("g-2", "Pod"), ("g", "PodGroup"), ("a", "Node")])
def test_after_a_crash_a_gang_that_cannot_start_gives_its_devices_back(name, kind):
    world = gpu_world(a=3).add(*gang(3), settle=False)
    crash_after_one_pre_bind(world)
    world.delete(name, kind=kind, settle=False).restart()
    assert (world.bound(), held(world)) == ({}, {})


def test_a_claim_that_nobody_uses_is_deallocated_if_it_is_in_the_way():
    world = gpu_world(claim("c"), using(pod("earlier"), "c"), a=1).delete("earlier")
    idle = world.get("c", "ResourceClaim")
    del idle["status"]["reservedFor"]
    world.add(idle, node("b", zone="b"), resource_slice("b", 1))
    assert world.add(using(pod("p", nodeSelector={ZONE: "b"}), "c")).bound() == {"p": "b"}
    assert held(world) == {"c": ["b/gpu-0"]}


@pytest.mark.parametrize("first", [0, 1])
def test_of_two_like_preemptors_the_one_whose_device_is_released_starts(first):
    world = gpu_world(*holders(2), a=1, b=1)
    world.add(*with_own_claims([pod(f"high-{index}", priority=9) for index in range(2)]))
    release_claims(world.delete(world.evicted[first]))
    assert list(world.bound("high")) == [f"high-{first}"]


@pytest.mark.parametrize("tied", [0, 1])
def test_an_unused_claim_that_ties_any_member_to_the_wrong_node_is_deallocated(tied):
    world = World(device_class(), node("a", cpu="1"), resource_slice("a", 1), claim("c0"), claim("c1"))
    world.add(using(pod("old"), f"c{tied}")).delete("old")
    unused = world.get(f"c{tied}", "ResourceClaim")
    del unused["status"]["reservedFor"]
    world.store(unused)
    pods = [using(each, f"c{index}") for index, each in enumerate(members("g", 2, cpu="2"))]
    world.add(node("b"), resource_slice("b", 2), pod_group("g", 2), *pods)
    assert world.bound() == {"g-0": "b", "g-1": "b"}


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("upset", ["restart", "newcomer"])
def test_nobody_else_is_evicted_between_a_victims_deletion_and_the_release_of_its_claim(upset, size):
    world = gpu_world(*holders(4), a=1, b=1, c=1, d=1).add(*gang(size, priority=9))
    victims = list(world.evicted)
    emptied = world.bound()[victims[0]]
    world.delete(victims[0])
    world.restart() if upset == "restart" else world.add(pod("agent", node=emptied, priority=99))
    assert world.let_victims_go().evicted == victims
    assert len(release_claims(world).bound("g")) == size


def test_a_finished_pods_claim_is_waited_for_until_the_timeout():
    world = gpu_world(*holders(2), a=1, b=1).end("low-0").add(*gang(1, priority=9))
    assert world.gang_message("g") == "waiting for devices to be released."
    assert not world.advance(59).evicted
    assert world.advance(1).evicted == ["low-1"]


def test_devices_are_not_kept_for_ever_behind_a_claim_that_is_never_released():
    world = gpu_world(*holders(1, restartPolicy="Never"), *gang(2, preemptionPolicy="Never"), a=2).advance(
        300
    )
    world.end("low-0").add(*with_own_claim(pod("small")))
    assert not world.advance(59).bound("small")
    assert world.advance(1).bound("small")


@pytest.fixture
def trials(monkeypatch):
    """The nodes whose victims have been worked out."""
    rows, option = [], Clearing.option
    monkeypatch.setattr(
        Clearing, "option", lambda self, member, row: rows.append(row) or option(self, member, row)
    )
    return rows


@pytest.mark.parametrize("as_gang", [False, True])
def test_like_preemptors_work_out_victims_again_only_on_the_nodes_that_have_changed(trials, as_gang):
    world = gpu_world(*holders(40), **{f"n{index}": 2 for index in range(20)})
    world.add(*gang(10, priority=9) if as_gang else pods_with(request(), 10, priority=9))
    assert len(world.evicted) == 10
    assert len(trials) <= 20 + 2 * 10


@pytest.mark.parametrize("change", [taint_rule(pool="a"), resource_slice("a", 0)], ids=["taint", "slice"])
def test_victims_that_were_worked_out_for_devices_that_have_since_changed_are_not_evicted(change):
    world = gpu_world(*with_own_claim(pod("on-a", priority=1)), a=1)
    world.add(node("b"), resource_slice("b", 1), *with_own_claim(pod("on-b")))
    world.add(node("c"), resource_slice("c", 1), *with_own_claim(pod("on-c", priority=2)))
    assert world.add(*pods_with(request(), 1, "first", priority=9)).evicted == ["on-b"]
    world.add(change).add(*pods_with(request(), 1, "second", priority=9))
    assert world.evicted == ["on-b", "on-c"]
