"""A plugin's fault costs only its pod. A fault of the engine's own stops the scheduler."""

import numpy as np
import pytest

from muster import framework
from muster.engine import Evict, InconsistentState
from muster.framework import Reads, Rejection, unschedulable, wait
from muster.state.placement import Index
from tests.builders import RACK, node, pod
from tests.engine.cast import HIGH, enabling, gang, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World


def sorted_by(answer):
    class Order(framework.QueueSortPlugin):
        def sort_key(self, queued):
            return answer()

    spec = {"plugins": {"queueSort": {"enabled": [{"name": "Order"}], "disabled": [{"name": "*"}]}}}
    return {"plugins": [Order], "profiles": {"odd": spec}}


@pytest.mark.parametrize(
    "answer",
    [lambda: "first", lambda: "12", lambda: None, lambda: ("a",), lambda: (float("nan"),), lambda: 1 / 0],
    ids=["text", "digits", "none", "tuple of text", "nan", "raises"],
)
@pytest.mark.parametrize("in_gang", [False, True], ids=["alone", "in a gang"])
def test_a_bad_sort_key_fails_its_pod_and_no_other_of_the_batch(answer, in_gang):
    odd = gang("p", 1, scheduler="odd") if in_gang else [pod("p-0", scheduler="odd")]
    world = World(*slots(1), pod("before"), *odd, pod("after"), **sorted_by(answer))
    assert set(world.bound()) == {"before", "after"}
    assert world.condition("p-0")["reason"] == "SchedulerError"
    assert 'running QueueSort plugin "Order"' in world.message("p-0")
    assert_nothing_is_left(world)


class Choosy(framework.FilterPlugin, framework.PostFilterPlugin):
    """Turns down the pod p on every node."""

    reads = Reads.CLUSTER

    def cache_key(self, pod):
        return pod.name

    def filter(self, state, pod, rows):
        yield Rejection("no", self.nodes.full(rows, pod.name == "p"))

    def post_filter(self, state, pod, diagnosis):
        return None


BROKEN_CONTRACTS = {
    "unhashable key": {"cache_key": lambda self, pod: [] if pod.name == "p" else 0},
    "reason": {
        "filter": lambda self, state, pod, rows: (
            [Rejection(7, self.nodes.full(rows, True))] * (pod.name == "p")
        )
    },
    "unresolvable": {
        "filter": lambda self, state, pod, rows: (
            [Rejection("no", self.nodes.full(rows, True), np.ones(999))] * (pod.name == "p")
        )
    },
    "post filter": {"post_filter": lambda *_: "sorry"},
    "status": {"post_filter": lambda *_: unschedulable(None)},
}


@pytest.mark.parametrize("methods", BROKEN_CONTRACTS.values(), ids=BROKEN_CONTRACTS)
def test_a_plugin_that_breaks_its_contract_is_named_on_its_pod(methods):
    arguments = enabling(type("Broken", (Choosy,), methods))
    world = World(*slots(1), pod("p", preemptionPolicy="Never"), pod("other"), **arguments)
    assert list(world.bound()) == ["other"]
    assert world.condition("p")["reason"] == "SchedulerError"
    assert 'plugin "Broken"' in world.message("p")


def test_a_hint_that_raises_is_reported_and_counts_as_a_yes():
    hints = {"events_to_register": lambda self: {"NodeUpdate": lambda pod, event: 1 / 0}}
    world = World(node("a"), pod("p"), **enabling(type("Broken", (Choosy,), hints)))
    world.add(node("a", labels={"new": "label"}))
    assert world.attempts == 2
    assert 'running QueueingHint plugin "Broken": division by zero' in [each.note for each in world.events]


def test_a_wait_that_is_no_number_fails_its_pod():
    class Broken(framework.PermitPlugin):
        def permit(self, state, pod, node_name):
            return wait(float("nan"))

    assert 'running Permit plugin "Broken"' in World(*slots(1), pod("p"), **enabling(Broken)).message("p")


@pytest.mark.parametrize(
    "change",
    [lambda world: world.delete("low-0"), lambda world: world.add(pod("p", gpus=1, priority=HIGH))],
    ids=["taking in a change", "in a trial"],
)
def test_a_fault_that_leaves_the_state_half_changed_is_fatal(change):
    class Faulty(Index):
        def __init__(self, cluster):
            pass

        def removed(self, placement, trial):
            raise KeyError("oops")

    world = World(*slots(1), *running("low", 1))
    world.scheduler.view().cluster.index(Faulty)
    with pytest.raises(InconsistentState, match="oops"):
        change(world)


class Exclusive(framework.NodeFilterPlugin):
    reads = Reads.NODE_AND_PODS

    def cache_key(self, pod):
        return None

    def filter_node(self, pod, node, placed):
        return unschedulable("taken") if any("exclusive" in each.annotations for each in placed) else None


def test_a_filter_sees_the_annotations_of_placed_pods_as_they_are_now():
    owner, exclusive = pod("owner", node="a"), pod("owner", node="a", annotations={"exclusive": ""})
    world = World(node("a"), exclusive, pod("first"), **enabling(Exclusive))
    assert not world.bound("first")
    assert world.add(owner).bound("first")
    # This one is asked about and fits nowhere, so no pod comes or goes before the next.
    world.add(pod("huge", cpu=99)).delete("huge").add(exclusive)
    assert not world.add(pod("third")).bound("third")
    assert "taken" in world.message("third")


def test_a_hint_that_answers_with_an_array_fails_only_itself():
    hints = {"events_to_register": lambda self: {"NodeUpdate": lambda pod, event: np.ones(2)}}
    world = World(node("a"), pod("p"), **enabling(type("Broken", (Choosy,), hints)))
    assert world.add(node("a", labels={"new": "label"}), pod("other")).bound("other")
    assert any('QueueingHint plugin "Broken"' in each.note for each in world.events)


def test_a_gate_is_opened_by_a_pod_that_is_bound():
    class Follows(framework.PreEnqueuePlugin):
        reads = Reads.CLUSTER

        def events_to_register(self):
            return {"AssignedPodAdd": lambda pod, event: True}

        def pre_enqueue(self, pod):
            return None if self.handle.cluster.placements else unschedulable("it follows another")

    world = World(node("a"), pod("p"), **enabling(Follows))
    assert not world.bound()
    assert world.add(pod("leader", node="a")).bound("p")


def test_a_gang_whose_node_changes_its_domain_during_permit_is_planned_again():
    class Slow(framework.PermitPlugin):
        def permit(self, state, pod, node_name):
            return wait(60)

    world = World(*slots(2, rack="a"), *gang("g", 2, spec={"topology": {"required": RACK}}), **enabling(Slow))
    assert len(world.scheduler.view().waiting_pods) == 2
    assert not world.add(node("n1", gpus=1, rack="b")).scheduler.view().waiting_pods


def test_an_eviction_that_has_not_begun_is_dropped_even_if_its_nomination_was_planned_twice():
    world = World(node("a", gpus=1), pod("low", gpus=1, node="a")).add(
        pod("high", gpus=1, priority=HIGH), settle=False
    )
    world.deliver()
    world.step()
    [evict] = [each for each in world.scheduler.take_decisions() if isinstance(each, Evict)]
    assert not (world.add(node("a", gpus=1, cpu=8)) and evict.obsolete)
    assert world.delete("high") and evict.obsolete
