import pytest

from muster.framework import PermitPlugin, wait
from tests.builders import GPU, ZONE, node, pod, pod_group
from tests.engine.cast import HIGH, away_from, enabling, gang, placed_gang, running, slots
from tests.world import World


def test_room_that_victims_leave_one_by_one_is_not_taken_by_their_replacements():
    nodes = [node("a", gpus=5), node("b", gpus=5), node("c", gpus=2)]
    world = World(*nodes, pod("low-a", gpus=3, node="a"), pod("low-b", gpus=3, node="b"))
    world.add(*gang("g", 2, gpus=3, priority=HIGH))
    for victim in ("low-a", "low-b"):
        world.advance(5).delete(victim).add(pod(f"new-{victim}", gpus=3))
    assert sorted(world.evicted) == ["low-a", "low-b"]
    assert set(world.bound()) == {"g-0", "g-1"}


def test_nobody_is_evicted_for_a_gang_that_would_still_not_fit():
    nodes = [*slots(2, labels={"pool": "a"}), node("n2", gpus=1)]
    world = World(*nodes, *running("low", 3), *gang("g", 3, priority=HIGH, nodeSelector={"pool": "a"}))
    assert not world.advance(3600).evicted


def test_min_resources_counts_the_room_of_victims():
    spec = {"minResources": {GPU: 2}}
    world = World(*slots(2), *running("low", 2), *gang("g", 2, spec=spec, priority=HIGH)).let_victims_go()
    assert len(world.evicted) == 2
    assert set(world.bound()) == {"g-0", "g-1"}


def test_one_low_gang_goes_and_the_others_are_untouched():
    low = [placed_gang(name, [f"n{first + 3 * i}" for i in range(3)]) for first, name in enumerate("abc")]
    world = World(*slots(9), *low[0], *low[1], *low[2], *gang("high", 3, priority=HIGH)).let_victims_go()
    assert len(world.evicted) == 3
    assert len({name[0] for name in world.evicted}) == 1
    assert len(world.bound("high")) == 3


def test_a_pod_that_waits_in_permit_is_requeued_and_not_deleted():
    class HoldsTheLow(PermitPlugin):
        def permit(self, state, pod, node_name):
            return wait(600) if pod.name == "low" else None

    world = World(*slots(1), pod("low", gpus=1), **enabling(HoldsTheLow)).add(
        pod("high", gpus=1, priority=HIGH)
    )
    assert world.bound() == {"high": "n0"}
    assert not world.evicted
    assert "Insufficient" in world.message("low")


def test_a_terminating_victim_spares_the_next():
    world = World(*slots(2), *running("low", 2), pod("high", gpus=1, priority=HIGH))
    world.advance(20).add(node("useless")).restart().advance(5)
    assert len(world.evicted) == 1
    assert "high" in world.let_victims_go().bound()


def test_a_victim_that_outstays_its_grace_period_is_named_and_another_is_tried():
    world = World(*slots(3), *running("low", 3), *gang("g", 2, priority=HIGH))
    blocker, other = world.evicted
    assert f"default/{blocker}" in world.delete(other).gang_message("g")
    assert "cpu-only" in world.add(pod("cpu-only", cpu=1)).bound()
    assert len(world.advance(30 + 59).evicted) == 2
    assert len(world.advance(2).evicted) == 3
    assert f"The grace period of default/{blocker} has ended" in world.gang_message("g")
    assert len(world.delete(world.evicted[2]).bound("g")) == 2


@pytest.mark.parametrize("bystanders", [0, 20])
def test_a_gang_evicts_what_repels_it_from_every_node_of_a_zone(bystanders):
    nodes = [node(name, gpus=2, zone="z") for name in "ab"]
    others = [pod(f"other-{index}", node="ab"[index % 2]) for index in range(bystanders)]
    low = [pod(f"low-{name}", gpus=1, node=name, labels={"app": "low"}) for name in "ab"]
    elsewhere = [node("c", zone="y"), pod("low-c", node="c", labels={"app": "low"})]
    high = gang("g", 2, priority=HIGH, affinity=away_from({"app": "low"}, ZONE))
    world = World(*nodes, *others, *low, *elsewhere, *high)
    assert sorted(world.evicted) == ["low-a", "low-b"]
    assert len(world.restart().let_victims_go().bound("g")) == 2
    assert len(world.evicted) == 2


def test_a_low_gang_across_a_zone_makes_way_for_a_gang_that_it_repels():
    nodes = [node(name, gpus=2, zone="z") for name in "ab"]
    high = gang("g", 2, priority=HIGH, affinity=away_from({"app": "low"}, ZONE))
    world = World(*nodes, *placed_gang("low", "ab", labels={"app": "low"}), *high)
    assert len(world.let_victims_go().bound("g")) == 2


def test_a_victim_and_its_gang_are_told_for_whom_they_go():
    world = World(*slots(2), *placed_gang("low", ["n0", "n1"]), *gang("g", 2, priority=HIGH))
    [mark] = [
        each for each in world.get("low-0")["status"]["conditions"] if each["type"] == "DisruptionTarget"
    ]
    assert mark["message"] == "muster: preempting to accommodate gang default/g"
    [event] = [each for each in world.events if each.reason == "Preempted"]
    assert event.regarding.key.name == "low"
    assert event.note == "2 of its 2 placed members were evicted to accommodate gang default/g"


def test_members_that_different_pods_repel_are_not_taken_for_alike():
    def repelling(name, role, priority):
        return pod(name, gpus=1, node="a", priority=priority, affinity=away_from({"role": role}))

    waiting = [pod(role, gpus=1, group="g", priority=HIGH, labels={"role": role}) for role in "xy"]
    world = World(
        node("a", gpus=2), repelling("top", "x", HIGH), repelling("low", "y", 0), pod_group("g", 1), *waiting
    )
    assert world.let_victims_go().bound("y")
