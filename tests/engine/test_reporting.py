"""What is written while a bind is slow, and when something else writes the same status."""

from collections import deque

import pytest

from muster.api.releases import Release
from muster.framework import PermitPlugin, wait
from tests.builders import node, pod
from tests.engine.cast import enabling, gang, rules, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(30) if pod.name == "g-1" else None


def nominations(world):
    return {
        each["metadata"]["name"] for each in world.all() if each.get("status", {}).get("nominatedNodeName")
    }


@pytest.mark.parametrize(("minor", "nominated"), [(34, set()), (35, {"g-0", "g-1"})])
def test_pods_that_wait_in_permit_are_nominated_from_1_35(minor, nominated):
    world = World(*slots(2), *gang("g", 2), release=Release(minor), **enabling(Approval))
    assert not nominations(world)
    assert nominations(world.advance(20)) == nominated
    assert world.writes["Nominate"] == len(nominated)
    assert not nominations(world.advance(10))
    assert_nothing_is_left(world)


def test_a_fast_bind_costs_no_nomination():
    world = World(*slots(3), pod("p"), *gang("fast", 2), release=Release(35)).advance(10)
    assert (len(world.bound()), world.writes["Nominate"]) == (3, 0)


class Pair:
    """Two instances on one API server. Only the first serves the name `team`."""

    def __init__(self, *manifests):
        self.worlds = [World(profiles={"team": {}}), World()]
        self.worlds[1].objects = self.worlds[0].objects
        self.worlds[1]._versions = self.worlds[0]._versions
        for world in self.worlds:
            world.watch = self.Watch(self)
        self.change(lambda world: world.add(*manifests, settle=False))

    def change(self, action):
        action(self.worlds[0])
        for _ in range(20):
            for world in reversed(self.worlds):
                world.advance(1)
        return self

    @property
    def writes(self):
        return sum(world.writes["ReportGroup"] for world in self.worlds)

    class Watch(deque):
        def __init__(self, pair):
            self.pair = pair

        def append(self, change):
            for world in self.pair.worlds:
                deque.append(world.watch, change)


@pytest.mark.parametrize(
    ("story", "phase"),
    [
        (lambda world: None, "Running"),
        (lambda world: world.end("g-0", "g-1", phase="Failed", settle=False), "Failed"),
        (lambda world: world.end("g-0", "g-1").delete("g-0", "g-1", settle=False), "Finished"),
        (lambda world: world.delete("g-0", "g-1", settle=False), "Pending"),
    ],
    ids=["running", "failed", "finished and deleted", "deleted"],
)
def test_two_instances_agree_on_a_group(story, phase):
    pair = Pair(*slots(2), *gang("g", 2, scheduler="team")).change(story)
    writes = pair.writes
    assert pair.change(lambda world: None).writes == writes <= 6
    assert pair.worlds[0].status("g")["phase"] == phase


def test_a_status_that_keeps_being_overwritten_is_put_back_ever_more_slowly():
    world = World(*slots(2), *gang("g", 2))
    for _ in range(600):
        world.store(world.get("g", "PodGroup") | {"status": {"phase": "Pending"}})
        world.advance(0.1)
    assert 5 <= world.writes["ReportGroup"] <= 12
    assert world.advance(60).status("g")["phase"] == "Running"


def test_the_figures_of_a_gang_that_still_lacks_room_are_brought_up_to_date():
    world = World(*slots(1), *gang("g", 4), profiles=rules(maxReservationSeconds=0)).add(*slots(3))
    assert "3 of 4 members fit" in world.advance(60).settle().gang_message("g")
    attempts = world.attempts
    assert world.advance(600).settle().attempts == attempts


@pytest.mark.parametrize("waiting", [[pod("g-0", gpus=2)], gang("g", 2)], ids=["alone", "in a gang"])
def test_nobody_goes_on_being_told_that_there_are_no_nodes(waiting):
    world = World(*waiting)
    assert "no nodes available" in world.message("g-0")
    assert "no nodes available" not in world.add(node("a")).advance(5).message("g-0")


def test_a_message_that_names_a_hold_is_redone_once_that_has_ended():
    world = World(*slots(2), pod("old", gpus=1, node="n0"), *gang("g", 2, priority=100)).add(pod("p", gpus=1))
    assert "kept for gang default/g" in world.message("p")
    assert "kept" not in world.let_victims_go().advance(1).message("p")
