"""A lone pod of high priority makes room for itself.

Without the kubelet, a deleted pod stays terminating until the test removes it.
"""

import pytest

from e2e.harness.steps import arrange, place, pods_in, refusal, terminating
from tests.builders import manifest, node, pod, priority_class


@pytest.fixture(autouse=True)
def classes(cluster, muster):
    cluster.create(
        priority_class("middle", 500),
        priority_class("high", 1000),
        priority_class("polite", 1000, preemptionPolicy="Never"),
    )


def evict_for(cluster, preemptor, *victims):
    """Checks that exactly these are evicted, lets them go, and returns the preemptor's node."""
    name = cluster.create(preemptor)["metadata"]["name"]
    cluster.wait(lambda: terminating(cluster) == set(victims))
    for victim in victims:
        cluster.delete("Pod", victim)
    chosen = cluster.wait_bound(name)
    assert terminating(cluster) == set()
    return chosen


def test_the_fewest_victims_go(cluster):
    many = [pod(f"small-{index}", cpu="1", node="a") for index in range(4)]
    few = [pod("large", cpu="3", node="b"), pod("spared", cpu="1", node="b")]
    arrange(cluster, node("a"), node("b"), *many, *few)
    assert evict_for(cluster, pod("urgent", cpu="3", priority_class="high"), "large") == "b"


def test_the_lowest_priority_goes_and_an_equal_never_does(cluster):
    tenants = [pod("low", cpu="4", node="a"), pod("middle", cpu="4", node="b", priority_class="middle")]
    arrange(cluster, node("a"), node("b"), *tenants)
    assert evict_for(cluster, pod("urgent", cpu="4", priority_class="high"), "low") == "a"
    equal = pod("equal", cpu="4", priority_class="middle")
    refusal(cluster, equal, saying="2 No preemption victims found for incoming pod")
    assert terminating(cluster) == set()


@pytest.mark.sandbox_only
def test_a_disruption_budget_is_broken_only_as_a_last_resort(cluster):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    arrange(
        cluster,
        manifest("policy/v1", "PodDisruptionBudget", "db", "default", spec=spec),
        node("a"),
        node("b"),
        pod("guarded", cpu="4", node="a", labels={"app": "db"}),
        pod("unguarded", cpu="4", node="b", priority_class="middle"),
    )
    assert evict_for(cluster, pod("first", cpu="4", priority_class="high"), "unguarded") == "b"
    assert evict_for(cluster, pod("second", cpu="4", priority_class="high"), "guarded") == "a"


def test_a_pod_that_may_never_preempt_waits(cluster):
    arrange(cluster, node("a"), pod("low", cpu="4", node="a"))
    polite = pod("polite", cpu="4", priority_class="polite")
    refusal(cluster, polite, saying="preemption: not eligible due to preemptionPolicy=Never.")
    cluster.wait_for_scheduler()
    assert terminating(cluster) == set()


def test_nobody_is_evicted_in_vain(cluster):
    tenants = [pod("low", cpu="1", node="a"), pod("peer", cpu="3", node="a", priority_class="high")]
    arrange(cluster, node("a"), *tenants)
    refusal(cluster, pod("urgent", cpu="2", priority_class="high"), saying="preemption: 0/1 nodes")
    cluster.wait_for_scheduler()
    assert terminating(cluster) == set()


def test_a_nomination_holds_the_room_as_it_frees(cluster):
    arrange(cluster, node("a"), pod("quick", cpu="2", node="a"), pod("slow", cpu="2", node="a"))
    cluster.create(pod("urgent", cpu="4", priority_class="high"))
    cluster.wait(lambda: terminating(cluster) == {"quick", "slow"})
    assert cluster.status("Pod", "urgent")["nominatedNodeName"] == "a"

    cluster.delete("Pod", "quick")
    refusal(cluster, pod("opportunist", cpu="2"), saying="is kept for pod default/urgent")
    cluster.delete("Pod", "slow")
    assert cluster.wait_bound("urgent") == "a"
    assert cluster.placements() == {"urgent": "a"}


def test_the_room_is_released_when_the_preemptor_is_deleted(cluster):
    arrange(cluster, node("a"), pod("low", cpu="2", node="a"))
    cluster.create(pod("urgent", cpu="4", priority_class="high"))
    cluster.wait(lambda: cluster.status("Pod", "urgent")["nominatedNodeName"] == "a")
    refusal(cluster, pod("small", cpu="2"))
    cluster.delete("Pod", "urgent")
    assert cluster.wait_bound("small") == "a"


def test_a_victim_is_marked_told_and_given_its_grace_period(cluster, kubelet):
    lingers = {"sandbox.muster.dev/shutdown-seconds": "600"}
    arrange(cluster, node("a"))
    place(cluster, pod("low", cpu="4", annotations=lingers, terminationGracePeriodSeconds=600))
    [before] = pods_in(cluster, "Running", 1)
    urgent = cluster.create(pod("urgent", cpu="4", priority_class="high"))

    [event] = cluster.wait(lambda: cluster.events("low", "Preempted"))
    uid = urgent["metadata"]["uid"]
    assert event["note"] == f"Preempted by pod {uid} on node a, to accommodate pod default/urgent"
    victim = cluster.get("Pod", "low")
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 600
    conditions = {each["type"]: each for each in victim["status"]["conditions"]}
    mark = conditions.pop("DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert conditions == {each["type"]: each for each in before["status"]["conditions"]}
    assert "urgent" not in cluster.placements()

    cluster.patch("Pod", "low", {"metadata": {"annotations": dict.fromkeys(lingers, "0")}})
    assert cluster.wait_bound("urgent") == "a"
