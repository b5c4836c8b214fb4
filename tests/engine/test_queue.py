"""Who goes first, and what wakes whom. Work is counted in attempts, never timed."""

import pytest

from muster.framework import NodeFilterPlugin, unschedulable
from tests.builders import ZONE, node, pod
from tests.engine.cast import HIGH, away_from, enabling, gang, near, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members

TAINT = [{"key": "k", "effect": "NoSchedule"}]


def test_priority_goes_first_and_then_age_across_profiles():
    world = World(pod("old", gpus=1, scheduler="other"), profiles={"other": {}}).advance(1)
    world.add(pod("young", gpus=1), pod("younger", gpus=1), pod("high", gpus=1, priority=HIGH))
    for index, name in enumerate(("high", "old", "young", "younger")):
        assert world.add(node(f"n{index}", gpus=1)).bound()[name] == f"n{index}"


def test_a_gang_has_the_priority_of_its_lowest_member():
    world = World(*gang("g", 1, minimum=2, priority=HIGH), pod("g-low", gpus=1, group="g"))
    world.add(pod("middle", gpus=1, priority=1)).add(*slots(2))
    assert list(world.bound()) == ["middle"]


def test_a_gang_is_as_old_as_its_oldest_pending_member():
    world = World(*gang("g", 1, minimum=2)).advance(1).add(pod("lone", gpus=1)).advance(1)
    assert set(world.add(pod("g-1", gpus=1, group="g")).add(*slots(2)).bound()) == {"g-0", "g-1"}


def test_a_newcomer_does_not_take_the_room_that_woke_an_earlier_gang():
    world = World(*slots(2), *running("old", 2), *gang("g", 2))
    world.delete("old-0", "old-1", settle=False).add(*gang("late", 2))
    assert set(world.bound()) == {"g-0", "g-1"}


@pytest.mark.parametrize(
    "event",
    [
        lambda world: world.add(node("small", cpu=1)),
        lambda world: world.add(node("tainted", gpus=8, taints=TAINT)),
        lambda world: world.add(node("n0", gpus=1, labels={"new": "label"})),
        lambda world: world.add(pod("other", node="n0")),
        lambda world: world.delete("cpu-only"),
        lambda world: world.delete("n0", kind="Node"),
        lambda world: world.advance(86400),
    ],
    ids=["small node", "tainted node", "label", "pod added", "pod deleted", "node deleted", "time"],
)
def test_an_event_that_cannot_help_wakes_nobody(event):
    world = World(*slots(1), *running("old", 1), pod("cpu-only", cpu=1, node="n0"), pod("p", gpus=1))
    event(world)
    assert world.attempts == 1


SPREAD = {
    "maxSkew": 1,
    "topologyKey": ZONE,
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "a"}},
}
SIBLING = {"labels": {"app": "a"}}
HELPS = {
    "room": ([node("a", gpus=1), pod("x", gpus=1, node="a")], {"gpus": 1}, lambda w: w.end("x")),
    "growth": ([node("a", gpus=1)], {"gpus": 2}, lambda w: w.add(node("a", gpus=2))),
    "taint": ([node("a", taints=TAINT)], {}, lambda w: w.add(node("a"))),
    "cordon": ([node("a", unschedulable=True)], {}, lambda w: w.add(node("a"))),
    "label": ([node("a")], {"nodeSelector": {ZONE: "z"}}, lambda w: w.add(node("a", zone="z"))),
    "port": ([node("a"), pod("x", node="a", host_ports=[80])], {"host_ports": [80]}, lambda w: w.delete("x")),
    "affinity": ([node("a")], {"affinity": near({"app": "a"})}, lambda w: w.add(pod("x", **SIBLING))),
    "anti-affinity": (
        [node("a"), pod("x", node="a", **SIBLING)],
        {"affinity": away_from({"app": "a"})},
        lambda w: w.add(pod("x", node="a")),
    ),
    "spread": (
        [node("a", zone="a"), node("b", zone="b", taints=TAINT), pod("x", node="a", **SIBLING)],
        {"topologySpreadConstraints": [SPREAD], **SIBLING},
        lambda w: w.delete("b", kind="Node"),
    ),
    "shrinking": (
        [node("a"), pod("x", cpu=4, node="a")],
        {"cpu": 1},
        lambda w: w.add(pod("x", cpu=1, node="a")),
    ),
}


@pytest.mark.parametrize("in_gang", [False, True], ids=["alone", "in a gang"])
@pytest.mark.parametrize(("scene", "fields", "event"), HELPS.values(), ids=HELPS)
def test_an_event_that_helps_wakes_at_once(scene, fields, event, in_gang):
    world = World(*scene, *(gang("p", 1, **{"gpus": 0} | fields) if in_gang else [pod("p", **fields)]))
    assert not world.bound("p")
    assert event(world).bound("p")


def test_a_pod_that_a_plugin_turned_down_for_unseen_reasons_is_retried_on_a_timer():
    class Outside(NodeFilterPlugin):
        is_open = False

        def filter_node(self, pod, node, placed):
            return None if self.is_open else unschedulable("closed")

    world = World(*slots(1), pod("p"), **enabling(Outside))
    Outside.is_open = True
    assert not world.advance(299).bound()
    assert world.advance(1).bound()


def test_one_freed_slot_costs_one_attempt_however_many_alike_pods_wait():
    world = World(*slots(1), *running("old", 1), *members(None, 2000, prefix="waiting", gpus=1))
    attempts = world.attempts
    assert list(world.delete("old-0").bound()) == ["waiting-0"]
    assert world.attempts == attempts + 1
    assert list(world.add(pod("fits", cpu=1)).bound("fits")) == ["fits"]
    assert world.attempts == attempts + 2
    assert_nothing_is_left(world)


def test_thousands_of_unlike_pods_that_keep_waking_delay_newcomers_by_a_bounded_factor():
    hopeless = [pod(f"no-{index}", affinity=near({"app": f"none-{index}"})) for index in range(2000)]
    world = World(node("a", pods=1000), *hopeless)
    world.add(node("a", pods=1000, labels={"wakes": "all"}), *members(None, 20, prefix="fits"), settle=False)
    world.deliver()
    attempts = world.attempts
    while len(world.scheduler.view().cluster.placements) < 20:
        assert world.step()
    assert world.attempts - attempts < 400


def test_a_nomination_keeps_room_from_equals_but_not_from_higher_pods():
    world = World(*slots(1), *running("low", 1), pod("first", gpus=1, priority=1))
    assert world.get("first")["status"]["nominatedNodeName"] == "n0"
    world.add(pod("equal", gpus=1, priority=1), pod("high", gpus=1, priority=HIGH))
    nominated = {each["metadata"]["name"] for each in world.all() if each["status"].get("nominatedNodeName")}
    assert nominated == {"high"}
    assert (list(world.let_victims_go().bound()), world.evicted) == (["high"], ["low-0"])


def test_the_room_of_a_deleted_nominee_is_offered_to_others():
    world = World(node("a", gpus=2), pod("low", gpus=1, node="a"), pod("high", gpus=2, priority=HIGH))
    assert not world.add(pod("small", gpus=1)).bound("small")
    assert world.delete("high").bound("small")


def test_a_pod_does_not_rely_on_a_nominee_for_its_affinity():
    world = World(*slots(1), *running("low", 1), pod("high", gpus=1, priority=HIGH, **SIBLING))
    assert not world.add(pod("follower", affinity=near({"app": "a"}))).bound("follower")
    assert world.let_victims_go().bound("follower")


def test_one_freed_slot_does_not_wake_every_spare_member():
    world = World(*slots(3), *gang("g", 100, minimum=2, restartPolicy="Never"))
    before = world.attempts
    assert len(world.end("g-0").bound()) == 3
    assert world.attempts - before <= 2
    assert len(world.add(*slots(5, "more")).bound()) == 8
    assert_nothing_is_left(world)
