"""What the engine does with extenders' answers, and while it waits for them."""

from muster.engine import Answer, Consult
from tests.builders import GPU, pod
from tests.engine.cast import HIGH, gang, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members


def extended(*manifests, answer=None, **verbs):
    extender = {"urlPrefix": "http://extender.invalid", "managedResources": [{"name": GPU}], **verbs}
    world = World(*manifests, profiles={"muster": {"extenders": [extender]}}, settle=False)
    world.extender = answer
    return world


def test_a_gang_is_placed_only_on_nodes_that_the_extender_accepts():
    world = extended(
        *slots(3), *gang("g", 2), filterVerb="filter", answer=lambda _: Answer(rejected={"n0": "no"})
    )
    assert sorted(world.settle().bound().values()) == ["n1", "n2"]
    assert not world.add(*gang("next", 1)).bound("next")


def test_an_extender_that_fails_is_named():
    world = extended(*slots(1), pod("p", gpus=1), filterVerb="filter", answer=lambda _: Answer("x is down"))
    assert (world.settle().condition("p")["reason"], world.message("p")) == ("SchedulerError", "x is down")


def test_only_victims_that_the_extender_approves_are_evicted():
    approval = Answer(victims={"n1": frozenset({"approved"})})
    first, second = running("low", 2)
    second["metadata"]["uid"] = "approved"
    high = pod("high", gpus=1, priority=HIGH)
    world = extended(*slots(2), first, second, high, preemptVerb="preempt", answer=lambda _: approval)
    assert world.settle().evicted == ["low-1"]


def test_a_silent_extender_holds_up_only_the_pods_that_need_it():
    world = extended(
        *slots(20), *members(None, 20, prefix="gpu", gpus=1), pod("cpu-only"), filterVerb="filter"
    )
    unanswered, carry_out = [], world.carry_out
    world.carry_out = lambda each: unanswered.append(each) if isinstance(each, Consult) else carry_out(each)
    assert (list(world.settle().bound()), len(unanswered)) == (["cpu-only"], 8)
    world.extender, world.carry_out = lambda _: Answer(), carry_out
    for consult in unanswered:
        carry_out(consult)
    assert len(world.settle().bound()) == 21
    assert_nothing_is_left(world)
