"""Gangs that lose members, and restart whole."""

import pytest

from tests.builders import GPU, RACK, node, pod, pod_group, team_queue
from tests.device_builders import device_class, release_claims, request, resource_slice, with_own_claim
from tests.engine.cast import HIGH, declared, racks, ranked, rules, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World

ONE_RACK = {"topology": {"required": RACK}}


def lose_node_of(world, name, replacement):
    world.delete(world.bound()[name], kind="Node", settle=False)
    return world.delete(name).add(*replacement)


def drained(*sizes, spec=None, **arguments):
    """A gang of 3 in rack a that has lost a node, and whose replacement waits."""
    group = pod_group("g", 3, **ONE_RACK, **({"restartBrokenAfterSeconds": 300} if spec is None else spec))
    world = World(*racks(*sizes), group, *ranked("j", range(3), group="g"), **arguments)
    assert set(world.bound().values()) == {"a0", "a1", "a2"}
    return lose_node_of(world.advance(1), "j-2", ranked("j", [2], group="g", prefix="new"))


def recreate(world):
    return world.let_victims_go().add(*ranked("j", [0, 1], group="g", prefix="new"))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"spec": {}, "profiles": rules(restartBrokenAfterSeconds=300)}],
    ids=["group", "profile"],
)
def test_a_gang_that_cannot_be_mended_in_its_rack_restarts_in_another(arguments):
    world = drained(3, 3, **arguments)
    assert not world.advance(299).evicted
    assert sorted(world.advance(1).evicted) == ["j-0", "j-1"]
    assert set(recreate(world).advance(3600).bound().values()) == {"b0", "b1", "b2"}
    assert len(world.evicted) == 2
    [told] = [each.note for each in world.events if each.reason == "Preempted"]
    assert "to restart gang default/g whole" in told
    assert_nothing_is_left(world)


def test_the_room_for_a_restart_is_kept_until_the_new_pods_come_or_fail_to():
    world = drained(3, 3).advance(300).add(pod("thief", gpus=1, nodeSelector={RACK: "b"}))
    assert world.message("thief").startswith("The room that is free is kept for gang default/g.")
    assert world.let_victims_go().advance(90).bound("thief")


def test_an_edit_of_the_queues_does_not_drop_that_room():
    world = (
        drained(3, 3).add(team_queue("a")).advance(300).add(pod("thief", gpus=1, nodeSelector={RACK: "b"}))
    )
    assert len(recreate(world.add(team_queue("z"))).bound("new")) == 3


def test_a_restart_that_would_start_nothing_evicts_nobody_until_it_would():
    world = drained(3, 2).advance(3600)
    assert not world.evicted
    assert world.gang_message("g").startswith(f"2 of 3 members are bound, and hold 2 {GPU}; ")
    assert [len(each) for each in world.scheduler.view().partly_bound()] == [2]
    assert len(world.add(node("b2", gpus=1, rack="b")).evicted) == 2


def test_without_the_setting_a_broken_gang_stays_and_is_shown():
    world = drained(3, 3, spec={}).advance(86400)
    assert not world.evicted
    assert len(world.restart().scheduler.view().partly_bound()) == 1


def test_a_gang_restarts_into_room_that_it_can_preempt():
    world = drained(3, 3).add(*(pod(f"low-{at}", gpus=1, node=f"b{at}", priority=-1) for at in range(3)))
    assert len(recreate(world.advance(300)).let_victims_go().bound("new")) == 3


def test_a_gang_does_not_restart_where_its_min_resources_is_not():
    world = drained(3, 3)
    world.add(pod_group("g", 3, **ONE_RACK, restartBrokenAfterSeconds=300, minResources={GPU: 4}))
    assert not world.advance(3600).evicted


def test_a_restart_that_is_refused_is_not_tried_again_at_once():
    world = drained(3, 3)
    world.refuses = lambda verb, name: verb == "evict"
    assert world.advance(1000).writes["Evict"] == 3
    assert len(world.bound("j")) == 2


def test_pods_that_no_controller_would_make_again_are_not_restarted():
    bare = [pod(f"p{at}", gpus=1, group="g", node=f"a{at}") for at in range(2)]
    group = pod_group("g", 3, **ONE_RACK, restartBrokenAfterSeconds=1)
    assert not World(*racks(2, 3), group, *bare, pod("p2", gpus=1, group="g")).advance(3600).evicted


def test_a_gang_of_claims_restarts_too():
    def claiming(ranks, **fields):
        pods = ranked("j", ranks, group="g", gpus=0, **fields)
        return [each for member in pods for each in with_own_claim(member, request(1))]

    names = [f"{rack}{index}" for rack in "ab" for index in range(3)]
    nodes = [each for at in names for each in (node(at, rack=at[0]), resource_slice(at, 1))]
    group = pod_group("g", 3, **ONE_RACK, restartBrokenAfterSeconds=300)
    world = World(device_class(), *nodes, group, *claiming(range(3))).advance(1)
    release_claims(lose_node_of(world, "j-2", claiming([2], prefix="new")))
    assert sorted(world.advance(300).evicted) == ["j-0", "j-1"]


def two_halves(*queues, **younger):
    def pods(name, ranks, **fields):
        return ranked(
            name, ranks, annotations=declared(min_member=2, restart_broken_after_seconds=300), **fields
        )

    world = (
        World(*slots(4), *queues, *pods("old", [0, 1]))
        .advance(1)
        .add(*pods("young", [0, 1], **younger))
        .advance(1)
    )
    world.delete(world.bound()["old-1"], world.bound()["young-1"], kind="Node").delete("old-1", "young-1")
    return world.add(*pods("young", [2], **younger), *pods("old", [2]))


def test_of_two_broken_equals_the_younger_makes_way():
    world = two_halves()
    assert not world.advance(299).evicted
    assert set(world.advance(1).let_victims_go().advance(3600).bound()) == {"old-0", "old-2"}
    assert world.evicted == ["young-0"]


def test_a_higher_priority_needs_no_such_rule():
    assert two_halves(priority=HIGH).evicted == ["old-0"]


def test_a_broken_gang_within_its_queues_guarantee_makes_way_for_no_other_queues():
    assert two_halves(team_queue("b", 2), namespace="b").advance(3600).evicted == ["old-0"]
