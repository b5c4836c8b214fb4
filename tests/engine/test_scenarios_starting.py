import itertools
import random
from collections import Counter

import pytest

from tests.builders import GPU, RACK, ZONE, node, pod, pod_group
from tests.engine.cast import gang, near, role, slots
from tests.world import World, members


def test_many_gangs_share_two_nodes_and_none_is_left_partly_bound():
    rng = random.Random(1)
    sizes = {f"g{index}": rng.randint(1, 8) for index in range(60)}
    manifests = [each for name, size in sizes.items() for each in gang(name, size)]
    rng.shuffle(manifests)
    world = World(node("a", gpus=8), node("b", gpus=8), *manifests)
    ran = set()
    while bound := world.bound():
        counts = Counter(name.partition("-")[0] for name in bound)
        assert counts == {name: sizes[name] for name in counts}
        ran |= counts.keys()
        world.end(*bound)
    assert ran == sizes.keys()


def test_a_gang_that_cannot_fit_holds_nothing():
    world = World(*slots(9), *gang("big", 10)).add(pod("lone", gpus=1))
    assert list(world.bound()) == ["lone"]


def test_fragmented_room_goes_to_a_pod_and_the_gang_is_left_alone():
    nodes = [node(f"n{index}", gpus=gpus) for index, gpus in enumerate((6, 2, 2, 2))]
    world = World(*nodes, *gang("g", 3, gpus=4))
    attempts = world.attempts
    world.add(pod("lone", gpus=5)).advance(60)
    assert world.bound() == {"lone": "n0"}
    assert world.attempts == attempts + 1


def test_a_waiting_gang_costs_nothing_and_starts_when_room_comes():
    world = World(*slots(8), *gang("g", 16)).advance(600)
    before = (world.attempts, world.writes.total())
    world.advance(7 * 86400)
    assert (world.attempts, world.writes.total()) == before
    assert world.scheduler.next_due() is None
    assert len(world.add(*slots(8, "more")).bound()) == 16


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_group_and_pods_arrive_in_any_order(order):
    world, manifests = World(*slots(3)), gang("g", 3)
    for index in order:
        assert not world.bound()
        world.add(manifests[index])
    assert len(world.bound()) == 3


def test_hundreds_of_interleaved_gangs_all_bind_with_no_time_passing():
    gangs = [gang(f"g{index}", 2 + index % 5) for index in range(300)]
    world = World(*(node(f"n{index}", gpus=100) for index in range(12)))
    for wave in itertools.zip_longest(*gangs):
        world.add(*filter(None, wave))
    assert len(world.bound()) == 1200
    assert world.attempts == 300


@pytest.mark.parametrize("fifth", [[], members("g", 1, 4, gpus=1, schedulingGates=[{"name": "a.b/hold"}])])
def test_a_gang_that_lacks_a_member_holds_nothing_and_says_so(fifth):
    world = World(*slots(5), *gang("g", 4, minimum=5), *fifth).advance(1)
    assert "4 of 5" in world.gang_message("g")
    assert world.status("g")["reason"] == world.condition("g-0")["reason"] == "WaitingForMembers"
    assert len(world.add(*members(None, 5, prefix="lone", gpus=1)).bound("lone")) == 5


def test_each_role_reaches_its_own_minimum():
    world = World(
        *slots(5),
        pod_group("g", 5, roles=[role("a", 2), role("b", 2)]),
        *members("g", 6, prefix="a", gpus=1, labels={"role": "a"}),
        *members("g", 2, prefix="b", gpus=1, labels={"role": "b"}),
    )
    assert (len(world.bound("a")), len(world.bound("b"))) == (3, 2)


def test_members_of_different_sizes_are_packed():
    pods = [pod(f"g-{cpu}", cpu=cpu, group="g") for cpu in (1, 2, 4)]
    world = World(node("four", cpu=4), node("three", cpu=3), pod_group("g", 3), *pods)
    assert world.bound() == {"g-1": "three", "g-2": "three", "g-4": "four"}


@pytest.mark.parametrize("seed", range(4))
def test_a_worker_follows_a_leader_that_was_created_after_it(seed):
    world = World(
        *slots(2, "large", zone="large"),
        *slots(1, "small", zone="small"),
        pod_group("g", 2),
        pod("worker", gpus=1, group="g", affinity=near({"role": "leader"}, ZONE)),
        pod("leader", gpus=1, group="g", labels={"role": "leader"}),
        seed=seed,
    )
    assert sorted(world.bound().values()) == ["large0", "large1"]


def test_a_required_topology_takes_the_tightest_domain():
    racks = [
        each for rack, size in zip("abc", (2, 5, 3), strict=True) for each in slots(size, rack, rack=rack)
    ]
    world = World(*racks, *gang("g", 3, spec={"topology": {"required": RACK}}))
    assert sorted(world.bound().values()) == ["c0", "c1", "c2"]


def test_hopeless_gangs_do_not_delay_one_that_fits():
    world = World(*slots(2), *(each for index in range(500) for each in gang(f"no{index}", 2, gpus=2)))
    attempts = world.attempts
    assert len(world.add(*gang("fits", 2)).bound()) == 2
    assert world.attempts == attempts + 1


def test_status_names_the_resource_and_both_numbers():
    world = World(node("a", gpus=3), *gang("g", 5)).advance(3600)
    shortage = world.gang_message("g").split(". ")[0]
    assert shortage.startswith("3 of 5 members fit: ")
    assert all(part in shortage.partition(":")[2] for part in (GPU, "5", "3"))
    assert world.message("g-0") == f"gang default/g: {world.gang_message('g')}"
    assert len(world.events) == 1 + 5


def test_min_resources_gates_even_a_gang_of_one():
    spec = {"minResources": {"cpu": 10}}
    world = World(node("a", cpu=6), *gang("g", 1, spec=spec, gpus=0, cpu=1))
    assert not world.bound()
    assert "minResources" in world.gang_message("g")
    assert world.add(node("b", cpu=4)).bound()


def test_members_already_placed_count_toward_min_resources():
    group = pod_group("g", 2, minResources={"cpu": 10})
    world = World(
        node("a", cpu=10), group, pod("g-0", cpu=4, group="g", node="a"), pod("g-1", cpu=1, group="g")
    )
    assert len(world.bound()) == 2
