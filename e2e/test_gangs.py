"""Gangs of bare pods: starting, running, preempting and waiting.

A slot is one GPU. Without the kubelet, a deleted pod stays terminating until the test removes it.
"""

import random

import pytest

from e2e.harness.steps import (
    arrange,
    finish,
    gang_status,
    names,
    place,
    pods_in,
    refusal,
    terminating,
    verdict,
)
from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, MIN_MEMBER_ANNOTATION
from muster.sandbox.lifecycle import EXIT_CODE, RUN_SECONDS
from tests.builders import GPU, GROUP, RACK, ZONE, node, pod, pod_group, priority_class, profile
from tests.world import members

pytestmark = pytest.mark.usefixtures("muster")


def gang(name, size, gpus=1, spec=None, **fields):
    return [pod_group(name, size, **spec or {}), *members(name, size, gpus=gpus, **fields)]


def started(cluster, name):
    """Where the members are, once the quorum is bound."""
    cluster.wait(lambda: cluster.condition("PodGroup", name, "Scheduled")["status"] == "True")
    return bound(cluster, name)


def bound(cluster, name):
    return cluster.placements(labels=f"{GROUP}={name}")


def role(name, minimum):
    return {"name": name, "minMember": minimum, "selector": {"matchLabels": {"role": name}}}


# Starting


def test_a_gang_that_does_not_fit_holds_nothing_and_says_what_it_lacks(cluster):
    arrange(cluster, node("a", gpus=3))
    cluster.create(*gang("train", 5))
    status = gang_status(cluster, "train", "3 of 5 members fit", phase="Pending", members=5, scheduled=0)
    [condition] = status["conditions"]
    assert (condition["type"], condition["status"], condition["reason"]) == (
        "Scheduled",
        "False",
        "Unschedulable",
    )
    shortage = condition["message"].partition(". ")[0].removeprefix("3 of 5 members fit")
    assert GPU in shortage and "5" in shortage and "3" in shortage
    assert cluster.wait_unschedulable("train-0", "3 of 5") == f"gang default/train: {condition['message']}"
    assert cluster.pod_scheduled("train-0")["reason"] == "Unschedulable"
    [event] = cluster.wait(lambda: cluster.events("train", "Unschedulable", "PodGroup"))
    assert event["note"] == condition["message"]
    header, row = (line.split() for line in cluster.kubectl("get", "gangs").splitlines())
    assert header == ["NAME", "PHASE", "MIN", "MEMBERS", "SCHEDULED", "RUNNING", "REASON", "AGE"]
    assert row[:-1] == ["train", "Pending", "5", "5", "0", "0", "Unschedulable"]

    assert place(cluster, pod("lone", gpus=3)) == "a"
    assert bound(cluster, "train") == {}

    cluster.create(node("b", gpus=5))
    assert len(started(cluster, "train")) == 5
    cluster.wait(lambda: cluster.events("train", "Scheduled", "PodGroup"))


def test_only_a_groups_status_is_written(cluster):
    group, *pods = gang("train", 2)
    created = cluster.create(group)
    cluster.create(node("a", gpus=2), *pods)
    started(cluster, "train")
    stored = cluster.get("PodGroup", "train")
    assert (stored["spec"], stored["metadata"].keys()) == (created["spec"], created["metadata"].keys())


def test_a_gang_waits_for_its_group_and_its_members_in_any_order(cluster):
    gated = pod("train-2", gpus=1, group="train", schedulingGates=[{"name": "example.com/quota"}])
    arrange(cluster, node("a", gpus=3), *members("train", 2, gpus=1))
    cluster.wait_unschedulable("train-0", saying="there is no PodGroup default/train")
    assert cluster.pod_scheduled("train-0")["reason"] == "PodGroupNotFound"

    cluster.create(pod_group("train", 3))
    cluster.wait_unschedulable("train-0", saying="2 of 3 members exist")
    assert cluster.pod_scheduled("train-0")["reason"] == "WaitingForMembers"
    gang_status(cluster, "train", "ResourceQuota", reason="WaitingForMembers")

    cluster.create(gated)
    gang_status(cluster, "train", "scheduling gate", reason="WaitingForMembers")
    assert bound(cluster, "train") == {}
    cluster.patch("Pod", "train-2", {"spec": {"schedulingGates": None}})
    assert len(started(cluster, "train")) == 3


def test_a_waiting_gang_follows_edits_of_its_group(cluster):
    arrange(cluster, node("a", cpu="6", gpus=2), *gang("train", 3, spec={"minResources": {"cpu": "10"}}))
    gang_status(cluster, "train", "2 of 3 members fit")
    cluster.patch("PodGroup", "train", {"spec": {"minMember": 2}})
    gang_status(cluster, "train", "the members fit, but minResources does not", observedGeneration=2)
    assert bound(cluster, "train") == {}
    cluster.patch("PodGroup", "train", {"spec": {"minResources": {"cpu": "6"}}})
    assert len(started(cluster, "train")) == 2


def test_each_role_gets_its_minimum(cluster):
    cluster.create(
        node("a", gpus=5),
        pod_group("train", 5, roles=[role("a", 2), role("b", 2)]),
        *members("train", 6, prefix="a", gpus=1, labels={"role": "a"}),
        *members("train", 2, prefix="b", gpus=1, labels={"role": "b"}),
    )
    assert sorted(name[0] for name in started(cluster, "train")) == list("aaabb")


def test_members_of_different_sizes_are_fitted_together(cluster):
    pods = [pod(f"cpu-{cpu}", cpu=cpu, group="mixed") for cpu in "124"]
    cluster.create(node("four", cpu="4"), node("three", cpu="3"), pod_group("mixed", 3), *pods)
    assert started(cluster, "mixed") == {"cpu-1": "three", "cpu-2": "three", "cpu-4": "four"}


def test_a_worker_can_depend_on_a_leader_that_comes_after_it(cluster):
    term = {"labelSelector": {"matchLabels": {"role": "leader"}}, "topologyKey": ZONE}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create(
        node("small", cpu="64", gpus=1, zone="west"),
        node("large", gpus=2, zone="east"),
        pod_group("pair", 2),
        pod("worker", gpus=1, group="pair", affinity=near),
        pod("leader", gpus=1, group="pair", labels={"role": "leader"}),
    )
    assert started(cluster, "pair") == {"worker": "large", "leader": "large"}


def test_a_required_topology_takes_the_tightest_domain_and_keeps_replacements_there(cluster):
    arrange(cluster, *(node(f"rack-of-{slots}", gpus=slots, rack=f"r{slots}") for slots in (2, 5, 3)))
    cluster.create(*gang("train", 3, spec={"topology": {"required": RACK}}))
    assert set(started(cluster, "train").values()) == {"rack-of-3"}
    cluster.delete("Pod", "train-0")
    assert place(cluster, pod("replacement", gpus=1, group="train")) == "rack-of-3"


def test_shuffled_gangs_that_outnumber_the_slots_all_finish(cluster, kubelet):
    rng = random.Random(1)
    sizes = {f"g{index}": rng.randint(1, 8) for index in range(10)}
    brief = {"annotations": {RUN_SECONDS: "0.1"}, "restartPolicy": "Never"}
    pods = [each for name, size in sizes.items() for each in members(name, size, gpus=1, **brief)]
    rng.shuffle(pods)
    cluster.create(node("a", gpus=8), node("b", gpus=8), *map(pod_group, sizes, sizes.values()))
    cluster.create_many(pods)
    pods_in(cluster, "Succeeded", len(pods))
    for name, size in sizes.items():
        gang_status(cluster, name, phase="Finished", succeeded=size)


def test_a_gang_that_is_declared_wrongly_is_told_why_and_other_work_goes_on(cluster):
    overlapping = [role("a", 1), role("b", 1) | {"selector": {}}]
    arrange(
        cluster,
        node("a", gpus=2),
        *gang("roles", 2, spec={"roles": overlapping}, labels={"role": "a"}),
        *gang("topology", 2, spec={"topology": {"required": "example.com/row"}}),
        pod_group("split", 2),
        pod("split-0", gpus=1, group="split"),
        pod("split-1", gpus=1, group="split", scheduler="another"),
        pod("words", gpus=1, annotations={MIN_MEMBER_ANNOTATION: "two"}),
        pod("ownerless", gpus=1, annotations={MIN_MEMBER_ANNOTATION: "2"}),
    )
    for name, reason, cause in [
        ("roles-0", "InvalidMembers", "matches more than one role: a and b"),
        ("topology-0", "TopologyKeyNotFound", "no node has the label example.com/row"),
        ("split-0", "InvalidMembers", "the members name different schedulers: another, muster"),
        ("words", "InvalidPodGroup", 'must be a whole number from 1 to 100000, not "two"'),
        ("ownerless", "InvalidPodGroup", "this pod has none: use a PodGroup"),
    ]:
        cluster.wait_unschedulable(name, saying=cause)
        assert cluster.pod_scheduled(name)["reason"] == reason
    assert place(cluster, pod("lone", gpus=2)) == "a"


# After the start


def test_a_replacement_joins_a_gang_whose_members_have_begun_to_end(cluster, kubelet):
    cluster.create(node("a", gpus=3), *gang("train", 3, restartPolicy="Never"))
    gang_status(cluster, "train", phase="Running", running=3)
    cluster.patch("Pod", "train-1", {"metadata": {"annotations": {EXIT_CODE: "1"}}})
    finish(cluster, "train-0", "train-1")
    gang_status(cluster, "train", running=1, succeeded=1, failed=1)

    place(cluster, pod("replacement", gpus=1, group="train", restartPolicy="Never"))
    gang_status(cluster, "train", phase="Running", running=2)


def test_a_gang_with_a_member_to_spare_stays_running(cluster, kubelet):
    failing = members("train", 3, gpus=1, restartPolicy="Never", annotations={EXIT_CODE: "1"})
    cluster.create(node("a", gpus=3), pod_group("train", 2), *failing)
    gang_status(cluster, "train", phase="Running", running=3)
    finish(cluster, "train-0")
    assert gang_status(cluster, "train", running=2, failed=1)["phase"] == "Running"


def test_a_finished_gang_stays_finished_and_its_next_run_starts_whole(cluster, kubelet):
    cluster.create(node("a", gpus=2), *gang("train", 2, restartPolicy="Never"))
    finish(cluster, *started(cluster, "train"))
    gang_status(cluster, "train", phase="Finished", succeeded=2)
    for name in ("train-0", "train-1"):
        cluster.delete("Pod", name)
    assert gang_status(cluster, "train", members=0)["phase"] == "Finished"

    first, second = members("train", 2, prefix="again", gpus=1)
    refusal(cluster, first, saying="1 of 2 members exist")
    cluster.create(second)
    gang_status(cluster, "train", phase="Running", running=2)


# Preemption


def test_a_gang_evicts_just_what_it_needs_and_keeps_the_room_from_the_victims_successors(cluster):
    nodes = [node("a", gpus=5), node("b", gpus=5), node("c", gpus=2)]
    tenants = [pod("low-a", gpus=3, node="a"), pod("low-b", gpus=3, node="b")]
    arrange(cluster, priority_class("high", 1000), *nodes, *tenants)
    cluster.create(*gang("train", 2, gpus=3, priority_class="high"))
    cluster.wait(lambda: terminating(cluster) == {"low-a", "low-b"})
    assert {cluster.status("Pod", f"train-{index}")["nominatedNodeName"] for index in "01"} == {"a", "b"}

    cluster.delete("Pod", "low-a")
    refusal(cluster, pod("successor", gpus=3), saying="is kept for")
    gang_status(
        cluster, "train", "waiting for default/low-b to leave", phase="Scheduling", reason="Preempting"
    )
    assert bound(cluster, "train") == {}

    cluster.delete("Pod", "low-b")
    assert set(started(cluster, "train").values()) == {"a", "b"}
    assert "successor" not in cluster.placements()


def test_nobody_is_evicted_unless_the_whole_quorum_then_fits(cluster):
    nodes = [
        node(name, gpus=1, zone=zone) for name, zone in zip("abc", ("east", "east", "west"), strict=True)
    ]
    tenants = [pod(f"low-{name}", gpus=1, node=name) for name in "abc"]
    arrange(cluster, priority_class("high", 1000), *nodes, *tenants)
    cluster.create(*gang("train", 3, priority_class="high", nodeSelector={ZONE: "east"}))
    gang_status(cluster, "train", "No evictions would make room for the whole gang")
    cluster.wait_for_scheduler()
    assert terminating(cluster) == set()


def test_one_gang_is_evicted_whole_and_the_others_are_untouched(cluster):
    low = {name: [f"{name}-{index}" for index in range(3)] for name in "xyz"}
    tenants = [
        pod(member, gpus=1, group=name, node=place)
        for name in low
        for member, place in zip(low[name], "abc", strict=True)
    ]
    groups = [pod_group(name, 3) for name in low]
    arrange(cluster, priority_class("high", 1000), *groups, *(node(name, gpus=3) for name in "abc"), *tenants)
    for name in low:
        started(cluster, name)

    cluster.create(*gang("train", 3, priority_class="high"))
    cluster.wait(lambda: len(terminating(cluster)) >= 3)
    victims = sorted(terminating(cluster))
    assert victims in low.values()
    for name in victims:
        cluster.delete("Pod", name)
    assert len(started(cluster, "train")) == 3
    assert terminating(cluster) == set()


# Waiting


def batch(name, **fields):
    return pod(name, gpus=1, restartPolicy="Never", **fields)


def test_room_is_kept_for_a_gang_as_it_frees_and_lent_to_a_pod_that_ends_in_time(cluster, kubelet):
    eager = [{"name": "Coscheduling", "args": {"reserveAfterSeconds": 0}}]
    running = [batch(f"running-{index}", activeDeadlineSeconds=3600) for index in range(4)]
    arrange(cluster, profile("muster", pluginConfig=eager), node("a", gpus=4), *running)
    verdict(cluster, "muster")
    pods_in(cluster, "Running", 4)
    cluster.create(*gang("train", 4))
    reservation = cluster.wait(lambda: cluster.status("PodGroup", "train")["reservation"])
    assert reservation["nodes"] == 1 and reservation["expectedStart"] > reservation["since"]

    finish(cluster, "running-0")
    pods_in(cluster, "Succeeded", 1)
    refusal(cluster, batch("open-ended"), saying="is kept for")
    assert place(cluster, batch("brief", annotations={EXPECTED_RUNTIME_ANNOTATION: "300"})) == "a"

    finish(cluster, "brief", *names(running[1:]))
    assert len(started(cluster, "train")) == 4
    assert "open-ended" not in cluster.placements()
    assert "reservation" not in cluster.status("PodGroup", "train")


def test_room_is_kept_at_once_against_lower_priorities(cluster):
    running = [batch(f"running-{index}", node="a") for index in range(2)]
    arrange(cluster, priority_class("polite", 1000, preemptionPolicy="Never"), node("a", gpus=2), *running)
    cluster.create(*gang("train", 2, priority_class="polite"))
    gang_status(cluster, "train", "Room has been kept on 1 node(s) since")

    cluster.delete("Pod", "running-0")
    refusal(cluster, batch("newcomer"), saying="is kept for")
    assert terminating(cluster) == set()
    cluster.delete("Pod", "running-1")
    assert len(started(cluster, "train")) == 2


def test_nothing_is_kept_for_a_gang_that_a_service_would_block_for_ever(cluster):
    tenants = [batch("running", node="a"), pod("service", gpus=1, node="a")]
    arrange(cluster, priority_class("polite", 1000, preemptionPolicy="Never"), node("a", gpus=2), *tenants)
    cluster.create(*gang("train", 2, priority_class="polite"))
    assert "reservation" not in gang_status(cluster, "train", "0 of 2 members fit")
    cluster.delete("Pod", "running")
    assert place(cluster, batch("newcomer")) == "a"
