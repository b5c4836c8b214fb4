from muster_example_plugins.approval import APPROVAL, Approval
from muster_example_plugins.cheapest_node import CheapestNode

from muster.testing import Harness, node, pod, pod_group


def test_the_cheapest_node_wins():
    nodes = [node("spot", labels={"cost": "20"}), node("reserved", labels={"cost": "70"}), node("unknown")]
    harness = Harness(CheapestNode, *nodes, args={"label": "cost"})
    assert harness.scores(pod("web")) == {"spot": 80, "reserved": 30, "unknown": 0}
    harness.apply(pod("web"))
    assert harness.placements == {"web": "spot"}


def test_one_member_holds_back_its_gang():
    harness = Harness(Approval, node("a"), pod_group("train", 2))
    harness.apply(
        pod("chief", group="train", annotations={APPROVAL: "pending"}), pod("worker", group="train")
    )
    assert (harness.waiting, harness.placements) == ({"chief", "worker"}, {})
    harness.apply(pod("chief", group="train", annotations={APPROVAL: "granted"}))
    assert harness.placements == {"chief": "a", "worker": "a"}
