"""Nobody is evicted in vain, and no preemptor waits in vain."""

import pytest

from muster.objects.times import timestamp
from tests.builders import pod
from tests.engine.cast import HIGH, gang, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import START, World

DAY = 86400


def leaving(name, node, seconds):
    manifest = pod(name, gpus=1, node=node, terminationGracePeriodSeconds=seconds)
    manifest["metadata"]["deletionTimestamp"] = timestamp(START + seconds)
    return manifest


@pytest.mark.parametrize(
    ("left", "grace", "evicted"),
    [(DAY, 1, ["low"]), (DAY, 3600, ["low"]), (30, 1, []), (3600, 3600, []), (3600, DAY, [])],
)
@pytest.mark.parametrize("in_gang", [False, True], ids=["alone", "in a gang"])
def test_room_that_is_being_left_is_waited_for_unless_evicting_is_much_quicker(left, grace, evicted, in_gang):
    low = pod("low", gpus=1, node="n1", terminationGracePeriodSeconds=grace)
    high = gang("p", 1, priority=HIGH) if in_gang else [pod("p-0", gpus=1, priority=HIGH)]
    world = World(*slots(2), leaving("slow", "n0", left), low, *high)
    assert world.evicted == evicted
    assert world.get("p-0")["status"]["nominatedNodeName"] == ("n1" if evicted else "n0")


@pytest.mark.parametrize("protected", [f"low-{index}" for index in range(4)])
def test_a_victim_that_may_not_be_deleted_is_replaced_before_any_other_goes(protected):
    world = World(*slots(4), *running("low", 4))
    world.refuses = lambda verb, name: "evict" in verb and name == protected
    world.add(*gang("g", 3, priority=HIGH))
    assert set(world.evicted) == {f"low-{index}" for index in range(4)} - {protected}
    assert len(world.let_victims_go().bound("g")) == 3
    assert_nothing_is_left(world)


def test_nobody_goes_if_a_victim_that_may_not_be_deleted_cannot_be_done_without():
    world = World(*slots(3), *running("low", 3))
    world.refuses = lambda verb, name: "evict" in verb and name == "low-1"
    assert not world.add(*gang("g", 3, priority=HIGH)).advance(1000).evicted
    world.refuses = lambda verb, name: False
    assert len(world.advance(300).evicted) == 3


@pytest.mark.parametrize("size", [1, 3])
def test_nobody_goes_for_pods_that_admission_would_not_bind(size):
    world = World(*slots(3), *running("low", 3))
    world.refuses = lambda verb, name: verb in ("dry-run", "bind")
    high = gang("p", size, priority=HIGH) if size > 1 else [pod("p-0", gpus=1, priority=HIGH)]
    assert not world.add(*high).advance(60).evicted
    world.refuses = lambda verb, name: False
    assert len(world.advance(10).let_victims_go().bound("p")) == size
