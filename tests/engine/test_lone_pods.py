"""A lone pod's way through the extension points."""

import numpy as np
import pytest

from muster import framework
from muster.framework import SKIP, unschedulable, wait
from tests.builders import node, pod
from tests.engine.cast import HIGH, enabling, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World


def probed(*manifests, **behaviours):
    """A world with a plugin at every point, which notes its calls and does as `behaviours` say."""
    calls = []

    def hook(point, default=None):
        def method(self, *arguments):
            calls.append(point)
            return behaviours[point]() if point in behaviours else default and default(self, *arguments)

        return method

    class Probe(
        framework.PreEnqueuePlugin,
        framework.PreFilterPlugin,
        framework.FilterPlugin,
        framework.PostFilterPlugin,
        framework.PreScorePlugin,
        framework.ScorePlugin,
        framework.ReservePlugin,
        framework.PermitPlugin,
        framework.PreBindPlugin,
        framework.BindPlugin,
        framework.PostBindPlugin,
    ):
        pre_enqueue, pre_filter, post_filter = hook("PreEnqueue"), hook("PreFilter"), hook("PostFilter")
        filter = hook("Filter", lambda *_: [])
        pre_score = hook("PreScore")
        score = hook("Score", lambda self, state, pod, rows: self.nodes.full(rows, 0, np.int64))
        reserve, unreserve, permit = hook("Reserve"), hook("Unreserve"), hook("Permit")
        post_bind = hook("PostBind")

        async def pre_bind(self, *_):
            hook("PreBind")(self)

        async def bind(self, *_):
            return hook("Bind", lambda *_: SKIP)(self)

    arguments = enabling(Probe)
    first = {"enabled": [{"name": "Probe"}]}
    arguments["profiles"]["muster"]["plugins"] |= {"bind": first, "postFilter": first}
    world = World(*manifests, **arguments)
    world.calls, world.behaviours = calls, behaviours
    return world


def waiting(world):
    [only] = world.scheduler.view().waiting_pods.values()
    return only


def fail():
    raise RuntimeError("boom")


def test_every_extension_point_runs_in_order():
    assert probed(*slots(2), pod("p")).calls == [
        *("PreEnqueue", "PreFilter", "Filter", "PreScore", "Score"),
        *("Reserve", "Permit", "PreBind", "Bind", "PostBind"),
    ]


def test_post_filter_runs_only_when_no_node_fits_and_has_its_say():
    world = probed(*slots(1), pod("p", gpus=2), PostFilter=lambda: unschedulable("try later"))
    assert world.calls[-1] == "PostFilter"
    assert "try later" in world.message("p")


@pytest.mark.parametrize(
    "point",
    ["PreEnqueue", "PreFilter", "Filter", "PreScore", "Score", "Reserve", "Permit", "PreBind", "Bind"],
)
def test_a_plugin_that_raises_fails_the_attempt_and_holds_nothing(point):
    world = probed(*slots(2), pod("p", gpus=1), **{point: fail})
    assert world.condition("p")["reason"] == "SchedulerError"
    assert world.message("p") == f'running {point} plugin "Probe": boom'
    assert world.calls.count("Unreserve") == world.calls.count("Reserve")
    assert not world.scheduler.view().cluster.placements
    world.behaviours.clear()
    assert "p" in world.advance(1).bound()


def test_a_post_filter_that_raises_evicts_nobody():
    world = probed(*slots(1), *running("low", 1), pod("p", gpus=1, priority=HIGH), PostFilter=fail)
    assert world.message("p") == 'running PostFilter plugin "Probe": boom'
    assert not world.evicted


def test_a_fault_after_the_binding_changes_nothing():
    assert "p" in probed(*slots(1), pod("p"), PostBind=fail).bound()


@pytest.mark.parametrize("point", ["Reserve", "Permit"])
def test_a_refusal_unreserves_the_pod_even_if_unreserve_raises(point):
    world = probed(*slots(1), pod("p", gpus=1), **{point: lambda: unschedulable("not now")}, Unreserve=fail)
    assert world.calls.count("Unreserve") == 1
    assert (world.condition("p")["reason"], world.bound()) == ("Unschedulable", {})
    assert "not now" in world.message("p")
    assert not world.scheduler.view().cluster.placements


def test_a_pod_holds_its_room_in_permit_until_it_is_allowed():
    world = probed(*slots(1), pod("p", gpus=1), pod("rival", gpus=1), Permit=lambda: wait(60)).advance(59)
    assert not world.bound()
    waiting(world).allow("Probe")
    assert list(world.settle().bound()) == ["p"]


def test_a_pod_that_is_rejected_in_permit_gives_its_room_to_the_next():
    world = probed(*slots(1), pod("p", gpus=1), pod("rival", gpus=1), Permit=lambda: wait(60))
    world.behaviours.clear()
    waiting(world).reject("Probe", "denied")
    assert list(world.settle().bound()) == ["rival"]
    assert "denied" in world.message("p")


@pytest.mark.parametrize(("asked", "granted"), [(60, 60), (10**6, 900)])
def test_a_wait_in_permit_times_out(asked, granted):
    world = probed(*slots(1), pod("p"), Permit=lambda: wait(asked)).advance(granted - 1)
    assert "Unreserve" not in world.calls
    assert f"timeout after waiting {granted}s at plugin Probe" in world.advance(1).message("p")
    assert "Unreserve" in world.calls


def test_permit_is_asked_again_when_the_pod_is_labelled():
    world = probed(*slots(1), pod("p"), Permit=lambda: wait(60))
    world.behaviours.clear()
    assert "p" in world.add(pod("p", labels={"approved": "yes"})).bound()
    assert world.attempts == 1


@pytest.mark.parametrize(
    "upset",
    [
        lambda world: world.delete("p"),
        lambda world: world.delete("n0", kind="Node"),
        lambda world: world.set_profile("muster", None),
    ],
    ids=["pod", "node", "profile"],
)
def test_a_pod_is_released_from_permit_when_something_that_it_needs_is_deleted(upset):
    world = probed(*slots(1), pod("p"), Permit=lambda: wait(60))
    upset(world)
    assert world.calls.count("Unreserve") == 1
    assert not world.bound()
    assert not world.scheduler.view().cluster.placements
    assert_nothing_is_left(world)


def test_a_pod_is_not_bound_into_room_that_another_scheduler_took_while_it_waited():
    world = probed(*slots(1), pod("p", gpus=1), Permit=lambda: wait(60)).add(*running("other", 1))
    waiting(world).allow("Probe")
    assert list(world.settle().bound()) == ["other-0"]


def test_backoff_doubles_up_to_its_limit():
    world = probed(*slots(1), pod("p"), PreFilter=fail)
    pauses = []
    for _ in range(6):
        pauses.append(world.scheduler.next_due() - world.now)
        world.advance(pauses[-1])
    assert (pauses, world.attempts) == ([1, 2, 4, 8, 10, 10], 7)


def test_a_node_that_refused_the_binding_is_tried_last():
    world = World(node("best", cpu=64), node("other", cpu=2))
    world.refuses = lambda verb, name: world.attempts == 1
    assert world.add(pod("p", cpu=1)).advance(1).bound() == {"p": "other"}


def test_a_gated_pod_is_not_attempted_until_its_gates_are_gone():
    world = World(*slots(1), pod("p", schedulingGates=[{"name": "a.b/quota"}])).advance(3600)
    assert (world.attempts, world.writes.total()) == (0, 0)
    assert "p" in world.add(pod("p")).bound()


def test_a_pod_that_uses_an_unimplemented_feature_is_told_which():
    world = World(*slots(1), pod("p", workloadRef={"name": "w"}))
    assert "spec.workloadRef" in world.message("p")
    assert not world.bound()


@pytest.mark.parametrize(("percentage", "scored"), [(None, 300), (50, 150), (10, 100), (0, 144)])
def test_percentage_of_nodes_to_score(percentage, scored):
    samples = []

    class Counts(framework.PreScorePlugin):
        def pre_score(self, state, pod, rows):
            samples.append(set(rows.tolist()))

    arguments = enabling(Counts)
    if percentage is not None:
        arguments["profiles"]["muster"]["percentageOfNodesToScore"] = percentage
    World(*slots(300), pod("a"), pod("b"), pod("c"), **arguments)
    assert [len(sample) for sample in samples] == [scored] * 3
    assert len(set.union(*samples)) == 300


def test_a_new_profile_retries_the_pods_that_the_old_one_turned_down():
    world = World(node("a", taints=[{"key": "k", "effect": "NoSchedule"}]), pod("p"))
    assert not world.bound()
    lenient = {"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}
    assert "p" in world.set_profile("muster", lenient).bound()


def test_pods_stay_pending_while_their_profile_is_missing():
    world = World(pod("p", scheduler="other"), profiles={"other": {}}).set_profile("other", None)
    assert not world.add(*slots(1)).advance(3600).bound()
    assert "p" in world.set_profile("other", {}).bound()


def test_a_pod_in_permit_goes_on_under_the_profile_that_it_began_with():
    world = probed(*slots(1), pod("p"), Permit=lambda: wait(60)).set_profile("muster", {})
    assert not world.bound()
    waiting(world).allow("Probe")
    assert "p" in world.settle().bound()
    assert world.calls[-1] == "PostBind"
