"""Lone pods that wait for their victims are watched together, and each is still woken for its own node."""

import pytest

from tests.builders import node, pod
from tests.engine.cast import HIGH
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World

SLOW = {"terminationGracePeriodSeconds": 3600}


def waiting_for_victims(count, shapes):
    """Each node has 3 GPUs, taken by two victims and a bystander, and a nominee that needs 2."""
    world = World(*(node(f"n{index}", gpus=3) for index in range(count)))
    for index in range(count):
        world.add(*(pod(f"{name}-n{index}", gpus=1, node=f"n{index}", **SLOW) for name in "ab"))
        world.add(pod(f"bystander-n{index}", gpus=1, node=f"n{index}", priority=HIGH))
    cpus = (f"{1 + index % shapes}m" for index in range(count))
    world.add(*(pod(f"p{index}", gpus=2, cpu=cpu, priority=HIGH) for index, cpu in enumerate(cpus)))
    assert len(world.terminating()) == 2 * count
    return world


def nominated_node(world, name):
    return world.get(name)["status"]["nominatedNodeName"]


# Beyond a few shapes they are watched by shortfalls, and not by the filters.
with_few_and_many_shapes = pytest.mark.parametrize("shapes", [1, 6])


@with_few_and_many_shapes
def test_each_is_attempted_once_when_its_last_victim_has_gone(shapes):
    world = waiting_for_victims(12, shapes)
    for name in ("p11", "p0", "p5", "p6"):
        target, before = nominated_node(world, name), world.attempts
        assert name not in world.delete(f"a-{target}").bound()
        assert world.delete(f"b-{target}").bound()[name] == target
        assert world.attempts - before == 1
    assert len(world.let_victims_go().bound("p")) == 12
    assert_nothing_is_left(world)


@with_few_and_many_shapes
def test_the_last_in_line_starts_when_a_bystander_leaves_it_room(shapes):
    world = waiting_for_victims(12, shapes)
    target = nominated_node(world, "p11")
    assert world.delete(f"bystander-{target}", f"a-{target}").bound("p") == {"p11": target}


@with_few_and_many_shapes
def test_they_move_in_order_to_room_that_opens_elsewhere(shapes):
    world = waiting_for_victims(12, shapes).add(node("new", gpus=16))
    assert world.bound("p") == {f"p{index}": "new" for index in range(8)}


def test_the_second_in_line_starts_when_another_nominee_gives_up_its_node():
    world = waiting_for_victims(1, 1)
    world.add(node("large", gpus=6), *(pod(name, gpus=2, node="large", **SLOW) for name in "xyz"))
    world.add(pod("p1", gpus=2, cpu="1m", priority=HIGH))
    spared = [name for name in "xyz" if name not in world.terminating()]
    assert not world.add(pod("big", gpus=4, priority=HIGH)).delete(spared[0]).bound("p")
    assert world.delete("big").bound("p") == {"p1": "large"}
