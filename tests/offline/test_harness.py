"""`muster.testing`, as a plugin's author uses it."""

import pytest

from muster.framework import (
    Model,
    NodeFilterPlugin,
    NodeScorePlugin,
    PermitPlugin,
    PreBindPlugin,
    unschedulable,
    wait,
)
from muster.testing import Harness, node, pod


class Limit(Model):
    pods: int


class Crowding(NodeFilterPlugin, NodeScorePlugin):
    Args = Limit

    def filter_node(self, pod, node, placed):
        return unschedulable("node(s) were crowded") if len(placed) >= self.args.pods else None

    def score_node(self, pod, node, placed):
        return 10 * len(placed) // int(node.labels.get("divisor", 1))


class Hesitant(PermitPlugin, PreBindPlugin):
    def permit(self, state, pod, node_name):
        return wait(30)

    async def pre_bind(self, state, pod, node_name, api):
        raise AssertionError("it must not run")


def test_rejections_and_scores_are_the_plugins_own():
    placed = [pod("one", nodeName="a"), pod("two", nodeName="a"), pod("three", nodeName="b")]
    nodes = [node("a"), node("b"), node("c"), node("cordoned", unschedulable=True)]
    harness = Harness(Crowding, *nodes, *placed, args={"pods": 2}, weight=7)
    assert harness.rejections(pod("new")) == {"a": "node(s) were crowded"}
    assert harness.scores(pod("new")) == {"b": 10, "c": 0}


def test_a_pod_that_was_turned_down_goes_ahead_when_another_leaves():
    harness = Harness(Crowding, node("a"), pod("one"), pod("two"), args={"pods": 1})
    assert harness.message("two").startswith("0/1 nodes are available: 1 node(s) were crowded.")
    harness.delete("one")
    assert (harness.placements, harness.message("two")) == ({"two": "a"}, None)


def test_a_wait_times_out_on_the_tests_clock():
    harness = Harness(Hesitant, node("a"), pod("p"))
    harness.advance(29)
    assert harness.waiting == {"p"}
    harness.advance(1)
    assert "timeout after waiting 30s at plugin Hesitant" in harness.message("p")
    harness.advance(1)
    [waiting] = harness.plugin.handle.waiting_pods.values()
    waiting.allow("Hesitant")
    harness.advance(0)
    assert harness.placements == {"p": "a"}


def test_mistakes_come_through():
    with pytest.raises(ValueError, match=r"args\.pods: must be a whole number"):
        Harness(Crowding, args={"pods": "2"})
    harness = Harness(Crowding, node("a", labels={"divisor": "0"}), args={"pods": 1})
    with pytest.raises(Exception, match='running Score plugin "Crowding"') as raised:
        harness.scores(pod("p"))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
