"""What the engine's state says between attempts, and whose doing a gang's wait in Permit is."""

from collections import Counter

import pytest

from muster.framework import PermitPlugin, wait
from muster.plugins.coscheduling import Coscheduling
from tests.builders import pod
from tests.engine.cast import HIGH, batch, enabling, gang, rules, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World


def states(world):
    return Counter(each.state.name for each in world.scheduler.view().cluster.placements.values())


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(30) if pod.name == "g-1" else None


def test_held_room_is_in_place_after_an_attempt_that_it_gave_way_to():
    world = World(*slots(4), *running("old", 3, batch), *gang("g", 4), profiles=rules(reserveAfterSeconds=0))
    assert states(world) == {"BOUND": 3, "HELD": 4}
    world.add(pod("huge", gpus=9, priority=HIGH))
    assert states(world) == {"BOUND": 3, "HELD": 4}


def test_a_placement_is_assumed_until_the_watch_shows_it_bound():
    world = World(*slots(2), *gang("g", 2), **enabling(Approval))
    assert states(world) == {"ASSUMED": 2}
    world.scheduler.view().waiting_pods[world.get("g-1")["metadata"]["uid"]].allow("Approval")
    assert states(world.settle()) == {"BOUND": 2}


@pytest.mark.parametrize(("is_stubbed", "bound"), [(False, []), (True, ["g-0", "g-2"])])
def test_it_is_coscheduling_that_keeps_a_gang_together_in_permit(monkeypatch, is_stubbed, bound):
    if is_stubbed:
        monkeypatch.setattr(Coscheduling, "permit", lambda *_: None)
    world = World(*slots(3), *gang("g", 3), **enabling(Approval))
    assert sorted(world.bound()) == bound
    assert sorted(world.advance(30).bound()) == bound
    assert_nothing_is_left(world)
