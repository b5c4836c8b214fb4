"""Gangs through a workload's life, under the real controllers: preemption, rollouts, drains, suspension."""

import pytest
import yaml

from e2e.harness.drill import HIGH, slots
from e2e.harness.drill import drill as drill
from e2e.harness.steps import (
    EXAMPLES,
    arrange,
    finish,
    gang_status,
    names,
    pods_in,
    refusal,
    verdict,
    wait_complete,
)
from muster.api.names import (
    COMMUNITY_API_VERSION,
    GROUP_BY_ANNOTATION,
    MIN_MEMBER_ANNOTATION,
    PREFERRED_TOPOLOGY_ANNOTATION,
    REQUIRED_TOPOLOGY_ANNOTATION,
    SEGMENT_SIZE_ANNOTATION,
)
from muster.kube.errors import ApiError
from muster.kube.resources import COMMUNITY_POD_GROUPS
from muster.sandbox.lifecycle import SHUTDOWN_EXIT_CODE
from tests.builders import (
    GPU,
    GROUP,
    RACK,
    ZONE,
    deployment,
    job,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    profile,
    stateful_set,
)
from tests.world import members

pytestmark = pytest.mark.usefixtures("controllers", "kubelet")

INDEX = "batch.kubernetes.io/job-completion-index"
EXITS_CLEANLY = {SHUTDOWN_EXIT_CODE: "0"}
RESERVING = {"name": "Coscheduling", "args": {"reserveAfterSeconds": 0}}


def community(name, **spec):
    return manifest(COMMUNITY_API_VERSION, "PodGroup", name, "default", spec=spec)


def parallel_set(name, replicas, model):
    return stateful_set(name, replicas, model, podManagementPolicy="Parallel")


def racks(**sizes):
    """Nodes of one CPU and 8 GPUs, such as east-0."""
    return [
        node(f"{rack}-{number}", cpu="1", gpus=8, rack=rack)
        for rack, size in sizes.items()
        for number in range(size)
    ]


def rack_of(member):
    return member["spec"]["nodeName"].rpartition("-")[0]


def uids(pods):
    return {each["metadata"]["uid"] for each in pods}


def notes(cluster, name, reason, kind="Pod"):
    """The notes of an object's Events with this reason, once there is one."""
    return [each["note"] for each in cluster.wait(lambda: cluster.events(name, reason, kind))]


def suspend(cluster, name, is_suspended=True):
    cluster.patch("Job", name, {"spec": {"suspend": is_suspended}})


# Jobs and rollouts


def test_a_preempted_job_goes_on_without_the_worker_that_exited_cleanly(cluster, muster):
    _, train = yaml.safe_load_all((EXAMPLES / "gangs/job.yaml").read_text())
    train["spec"] |= {"completions": 3, "parallelism": 3}
    arrange(cluster, HIGH, node("a", cpu="1500m"))
    cluster.create(pod_group("train", 3), train)
    clean = names(pods_in(cluster, "Running", 3))[0]
    cluster.patch("Pod", clean, {"metadata": {"annotations": EXITS_CLEANLY}})

    cluster.create(pod("urgent", cpu="1", priority_class="high", restartPolicy="Never"))
    cluster.wait_bound("urgent")
    cluster.wait(lambda: cluster.status("Job", "train")["succeeded"] == 1)
    recreated = names(pods_in(cluster, "Pending", 2, GROUP))
    gang_status(cluster, "train", "short of 500m cpu", phase="Pending", reason="Unschedulable")
    assert cluster.placements().keys().isdisjoint(recreated)

    finish(cluster, "urgent")
    cluster.wait_bound(*recreated)
    gang_status(cluster, "train", phase="Running")
    finish(cluster, *recreated)
    wait_complete(cluster, "train")
    gang_status(cluster, "train", phase="Finished")


@pytest.mark.parametrize("room", [10, 4])
def test_a_deployment_rolls_out(cluster, muster, room):
    arrange(cluster, *slots(room))
    cluster.create(deployment("web", 4, pod("web", cpu="1", annotations={MIN_MEMBER_ANNOTATION: "4"})))
    old = pods_in(cluster, "Running", 4)
    cluster.kubectl("set", "image", "deployment/web", "main=registry.k8s.io/pause:3.9")
    cluster.wait(lambda: uids(old).isdisjoint(uids(cluster.list("Pod", "default"))))
    pods_in(cluster, "Running", 4)
    cluster.check()


def test_a_community_group_that_shrank_to_its_head_gains_a_worker(cluster, muster):
    arrange(cluster, *slots(4))
    cluster.create(community("ray", minMember=4), pod("head", cpu="1", group="ray"))
    cluster.create(deployment("workers", 3, pod("worker", cpu="1", group="ray")))
    pods_in(cluster, "Running", 4)
    for workers in (0, 1):
        cluster.patch("Deployment", "workers", {"spec": {"replicas": workers}})
        pods_in(cluster, "Running", 1 + workers)
    gang_status(cluster, "ray", kind=COMMUNITY_POD_GROUPS, phase="Running", running=2)


def test_a_driver_counts_on_the_nodes_that_only_its_executors_may_use(cluster, muster):
    taint = {"key": "executors", "effect": "NoSchedule"}
    arrange(cluster, node("executors", cpu="64", taints=[taint]), node("drivers", cpu="4"))
    cluster.create(community("spark", minMember=1, minResources={"cpu": "17"}))
    cluster.create(pod("driver", cpu="1", group="spark"))
    assert cluster.wait_bound("driver") == "drivers"


def test_two_leaders_are_not_promised_the_same_room(cluster, muster):
    arrange(cluster, *slots(4))
    for name in ("first", "second"):
        cluster.create(community(name, minMember=1, minResources={"cpu": "3"}))
    cluster.create(*(pod(name, cpu="1", group=name, restartPolicy="Never") for name in ("first", "second")))
    cluster.wait_bound("first")
    cluster.wait_unschedulable("second", saying="minResources")

    workers = members("first", 2, cpu="1", restartPolicy="Never")
    cluster.create(*workers)
    assert cluster.wait_bound(*names(workers)) and "second" not in cluster.placements()
    finish(cluster, "first", *names(workers))
    cluster.wait_bound("second")


def test_a_quorum_of_high_members_preempts_although_a_spare_one_is_low(cluster, muster):
    tenants = [pod(f"tenant-{n}", cpu="1", node=f"node-{n}", priority_class="middle") for n in range(2)]
    arrange(cluster, HIGH, priority_class("middle", 500), *slots(2), *tenants)
    cluster.create(pod_group("train", 2), pod("spare", cpu="1", group="train"))
    cluster.create(*members("train", 2, cpu="1", priority_class="high"))
    cluster.wait_bound("train-0", "train-1")
    cluster.wait_unschedulable("spare", saying="2 Insufficient cpu")
    assert cluster.placements().keys() == {"train-0", "train-1"}


def test_a_normal_start_has_no_warning(cluster, muster):
    arrange(cluster, *slots(2))
    cluster.create(
        pod_group("train", 2), job("train", 2, pod("train", cpu="1", group="train"), parallelism=1)
    )
    cluster.wait(lambda: cluster.events("train", "WaitingForMembers", "PodGroup"))
    cluster.patch("Job", "train", {"spec": {"parallelism": 2}})
    concerned = uids([*pods_in(cluster, "Running", 2), cluster.get("PodGroup", "train")])
    assert notes(cluster, "train", "Scheduled", "PodGroup") == ["The quorum of 2 is bound"]
    assert {each["type"] for each in cluster.events() if each["regarding"].get("uid") in concerned} == {
        "Normal"
    }


# Suspension, as behind Kueue


def test_pods_that_exit_cleanly_on_suspension_are_no_successes(cluster, muster):
    arrange(cluster, *slots(4))
    cluster.create(pod_group("train", 4), job("train", 4, pod("train", cpu="1", group="train")))
    kept = names(pods_in(cluster, "Running", 4))[:2]
    for name in kept:
        metadata = {"annotations": EXITS_CLEANLY, "finalizers": ["example.com/keep"]}
        cluster.patch("Pod", name, {"metadata": metadata}, type="strategic")
    suspend(cluster, "train")
    cluster.wait(lambda: [each["status"]["phase"] for each in cluster.list("Pod")] == ["Succeeded"] * 2)
    gang_status(cluster, "train", phase="Pending", succeeded=0)

    cluster.create(*(pod(f"tenant-{n}", cpu="1", node=f"node-{n}") for n in range(2)))
    cluster.wait_for_scheduler()
    suspend(cluster, "train", False)
    gang_status(cluster, "train", "2 of 4 members fit", phase="Pending", members=4, scheduled=0)
    assert cluster.placements(labels=GROUP).keys() == set(kept)
    for name in ("tenant-0", "tenant-1"):
        cluster.delete("Pod", name)
    pods_in(cluster, "Running", 4, GROUP)


def test_a_job_that_is_suspended_after_one_success_has_not_finished(cluster, muster):
    arrange(cluster, *slots(4))
    cluster.create(pod_group("train", 4), job("train", 4, pod("train", cpu="1", group="train")))
    finish(cluster, names(pods_in(cluster, "Running", 4))[0])
    cluster.wait(lambda: cluster.status("Job", "train")["succeeded"] == 1)
    suspend(cluster, "train")
    gang_status(cluster, "train", "The Job train is suspended", phase="Pending", running=0)

    suspend(cluster, "train", False)
    finish(cluster, *names(pods_in(cluster, "Running", 3)))
    gang_status(cluster, "train", phase="Finished", succeeded=4)


def test_a_parallelism_below_the_minimum_is_named(cluster, muster):
    arrange(cluster, *slots(4))
    cluster.create(job("train", 4, pod("train", annotations={MIN_MEMBER_ANNOTATION: "4"}), parallelism=3))
    first = names(pods_in(cluster, "Pending", 3))[0]
    message = cluster.wait_unschedulable(first, saying="3 of 4 members exist")
    assert message == "gang default/train: 3 of 4 members exist. The Job train has parallelism: 3."


# Replicas and racks


def test_a_stateful_set_binds_whole_segments_from_its_lowest_rank(cluster, muster):
    arrange(cluster, node("a", cpu="8"), node("b", cpu="8"))
    annotations = {MIN_MEMBER_ANNOTATION: "6", SEGMENT_SIZE_ANNOTATION: "6"}
    cluster.create(parallel_set("serve", 18, pod("serve", cpu="1", annotations=annotations)))
    cluster.wait_bound(*(f"serve-{rank}" for rank in range(12)))
    for rank in range(12, 18):
        cluster.wait_unschedulable(f"serve-{rank}", saying="short of 2 cpu (6 needed, 4 free)")
    assert len(cluster.placements()) == 12

    cluster.create(node("c", cpu="2"))
    pods_in(cluster, "Running", 18)
    cluster.check()


def test_replicas_under_several_controllers_start_whole(cluster, muster):
    def member(name, replica):
        annotations = {MIN_MEMBER_ANNOTATION: "3", GROUP_BY_ANNOTATION: "replica"}
        return pod(name, cpu="1", labels={"replica": replica}, annotations=annotations)

    arrange(cluster, *slots(5))
    for replica in "ab":
        cluster.create(member(f"leader-{replica}", replica))
        cluster.create(parallel_set(f"workers-{replica}", 2, member("worker", replica)))
    pods_in(cluster, "Running", 3, "replica=a")
    cluster.wait_unschedulable("leader-b", saying="2 of 3 members fit")
    assert cluster.placements(labels="replica=b") == {}


def test_each_segment_of_a_job_gets_a_rack(cluster, muster):
    arrange(cluster, *racks(five=5, four=4, three=3))
    cluster.create(pod_group("train", 8, segments={"size": 4, "requiredTopology": RACK}))
    cluster.create(job("train", 8, pod("train", cpu="1", group="train")))
    assert sorted(map(rack_of, pods_in(cluster, "Running", 8))) == ["five"] * 4 + ["four"] * 4
    cluster.check()


def test_neighbouring_ranks_share_a_rack(cluster, muster):
    arrange(cluster, *racks(east=4, west=4))
    annotations = {MIN_MEMBER_ANNOTATION: "8", PREFERRED_TOPOLOGY_ANNOTATION: RACK}
    cluster.create(job("train", 8, pod("train", cpu="1", annotations=annotations)))
    by_rank = sorted(pods_in(cluster, "Running", 8), key=lambda each: each["metadata"]["labels"][INDEX])
    assert [len(set(map(rack_of, half))) for half in (by_rank[:4], by_rank[4:])] == [1, 1]


def test_an_annotation_keeps_a_community_group_in_one_rack(cluster, muster):
    arrange(cluster, *racks(east=2, north=3, west=2))
    cluster.create(community("train", minMember=3))
    cluster.create(*members("train", 3, cpu="1", annotations={REQUIRED_TOPOLOGY_ANNOTATION: RACK}))
    assert set(map(rack_of, pods_in(cluster, "Running", 3))) == {"north"}


def test_a_gang_that_is_drained_out_of_its_rack_restarts_in_another(cluster, muster):
    arrange(cluster, *racks(east=3, west=3))
    cluster.create(pod_group("train", 3, topology={"required": RACK}, restartBrokenAfterSeconds=1))
    cluster.create(parallel_set("train", 3, pod("train", cpu="1", group="train")))
    drained, *survivors = pods_in(cluster, "Running", 3)
    cluster.kubectl("drain", drained["spec"]["nodeName"])

    cluster.wait(lambda: uids(survivors).isdisjoint(uids(cluster.list("Pod"))))
    assert set(map(rack_of, pods_in(cluster, "Running", 3))) == {"east", "west"} - {rack_of(drained)}
    gang_status(cluster, "train", phase="Running")
    [note] = notes(cluster, "train", "Preempted", "PodGroup")
    assert "2 of its 2 placed members were evicted" in note


# Preemption and kept room


def test_a_gang_that_repels_a_higher_one_from_its_zone_is_evicted_and_told_by_whom(cluster, muster):
    arrange(cluster, HIGH, node("a", zone="east"), node("b", zone="east"), pod_group("low", 2))
    for name in "ab":
        victim = pod(f"low-{name}", cpu="1", group="low", node=name)
        victim["metadata"]["finalizers"] = ["example.com/keep"]
        cluster.create(victim)
    gang_status(cluster, "low", phase="Running")
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {GROUP: "low"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create(pod_group("urgent", 2), *members("urgent", 2, priority_class="high", affinity=apart))
    cluster.wait_bound("urgent-0", "urgent-1")

    for name in ("low-a", "low-b"):
        assert "default/urgent" in cluster.condition("Pod", name, "DisruptionTarget")["message"]
        [note] = notes(cluster, name, "Preempted")
        assert "default/urgent" in note
    [note] = notes(cluster, "low", "Preempted", "PodGroup")
    assert "2 of its 2 placed members were evicted" in note and "default/urgent" in note


def test_a_gang_of_one_has_a_node_kept_for_it_and_those_behind_it_are_told(cluster, muster):
    def batch(name, gpus, **fields):
        return pod(name, gpus=gpus, restartPolicy="Never", **fields)

    cluster.create(profile("muster", pluginConfig=[RESERVING]))
    verdict(cluster, "muster")
    stream = [batch(f"small-{number}", 1, node="a") for number in range(8)]
    arrange(cluster, node("a", gpus=8), *stream)
    refusal(
        cluster, batch("whole", 8, annotations={MIN_MEMBER_ANNOTATION: "1"}), "Room has been kept on 1 node"
    )
    finish(cluster, *names(stream[:4]))
    pods_in(cluster, "Succeeded", 4)

    kept = "The room that is free is kept for gang default/whole."
    cluster.create(pod_group("pair", 2), *(batch(f"pair-{number}", 1, group="pair") for number in range(2)))
    to_gang = gang_status(cluster, "pair", reason="Unschedulable")["conditions"][0]["message"]
    for message in (to_gang, refusal(cluster, batch("late", 1))):
        assert message.startswith(kept) and "Insufficient" not in message and "0 free" not in message

    finish(cluster, *names(stream[4:]))
    cluster.wait_bound("whole")
    assert cluster.placements().keys().isdisjoint({"late", "pair-0", "pair-1"})
    finish(cluster, "whole")
    cluster.wait_bound("late", "pair-0", "pair-1")


# Mistakes


def test_a_misplaced_or_misspelt_marker_gets_one_warning_with_the_cure(cluster, muster):
    misspelt = job("misspelt", 1, pod("misspelt", annotations={f"{MIN_MEMBER_ANNOTATION}s": "2"}))
    outside = job("outside", 1)
    outside["metadata"]["annotations"] = {MIN_MEMBER_ANNOTATION: "2"}
    annotated = job("annotated", 1, pod("annotated", annotations={GROUP: "train"}))
    cures = {
        "misspelt": f'did you mean the annotation "{MIN_MEMBER_ANNOTATION}"?',
        "outside": "did you mean to put it under the pod template's annotations?",
        "annotated": "did you mean to put it under labels?",
    }
    arrange(cluster, node("a"))
    cluster.create(misspelt, outside, annotated)
    for name in names(pods_in(cluster, "Running", 3)):
        [event] = cluster.wait(lambda name=name: cluster.events(name, "IgnoredGangMarker"))
        assert event["type"] == "Warning" and "series" not in event
        assert cures[name.partition("-")[0]] in event["note"]


def role(min_member, size):
    selector = {"matchLabels": {"role": "decode"}}
    return {"name": "decode", "minMember": min_member, "selector": selector, "segments": {"size": size}}


def test_the_schema_refuses_segments_that_cannot_make_the_minimum(cluster, muster):
    cluster.create(pod_group("gang", 8, segments={"size": 4}), pod_group("role", 9, roles=[role(8, 4)]))
    for spec, fault in [
        ({"segments": {"size": 3}}, "spec: .* minMember must be a multiple of segments.size"),
        ({"roles": [role(6, 4)]}, r"spec.roles\[0\]: .* minMember must be a multiple of segments.size"),
        ({"segments": {"size": 4}, "roles": [role(4, 4)]}, "here or in roles, but not in both"),
    ]:
        with pytest.raises(ApiError, match=fault):
            cluster.create(pod_group("bad", 8, **spec))


# With a muster of the test's own


def test_a_broken_gang_with_nowhere_to_go_stays_and_shows_what_it_holds(cluster, drill):
    def metrics():
        held = (endpoint.metric("muster_gangs_partly_bound_requests", resource=each) for each in ("cpu", GPU))
        return endpoint.metric("muster_gangs_partly_bound"), *held

    cluster.create(
        *racks(east=3), pod_group("train", 3, topology={"required": RACK}, restartBrokenAfterSeconds=0)
    )
    cluster.create(parallel_set("train", 3, pod("train", cpu="750m", gpus=8, group="train")))
    endpoint = drill.start().endpoint
    drained, *survivors = pods_in(cluster, "Running", 3)
    assert metrics() == (0, 0, None)

    cluster.kubectl("drain", drained["spec"]["nodeName"])
    holding = f"2 of 3 members are bound, and hold 16 {GPU}"
    gang_status(cluster, "train", holding, phase="Scheduling", reason="Unschedulable")
    cluster.wait_for_scheduler()
    assert metrics() == (1, 1.5, 16)

    cluster.kubectl("uncordon", drained["spec"]["nodeName"])
    assert uids(survivors) < uids(pods_in(cluster, "Running", 3))
    cluster.wait(lambda: metrics() == (0, 0, None))
    assert drill.evicted() == []
