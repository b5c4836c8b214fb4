"""A quorum follows its job through successes, preemption, suspension, rollouts and scaling."""

import pytest

from muster.objects.times import timestamp
from tests.builders import node, pod, pod_group
from tests.engine.cast import HIGH, batch, community, controller, declared, ranked, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members, owned_by

BATCH = {"restartPolicy": "Never"}


def job(size, status=None, **spec):
    return controller("j", status=status, **{"completions": size, "parallelism": size} | spec)


def workers(*ranks, **fields):
    return ranked("j", ranks, group="g", **BATCH, **fields)


def replica_set(revision, count, start=0, minimum=4):
    labels, annotations = {"pod-template-hash": revision}, declared(min_member=minimum)
    pods = members(None, count, start, revision, gpus=1, labels=labels, annotations=annotations)
    return owned_by(f"web-{revision}", *pods, kind="ReplicaSet")


def delete_gracefully(world, *names):
    for name in names:
        world.get(name)["metadata"]["deletionTimestamp"] = timestamp(world.now + 30)
        world.store(world.get(name))
    return world.settle()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "status",
    [{"succeeded": 1, "completedIndexes": "0"}, {"succeeded": 1}, {"failedIndexes": "0"}],
    ids=["indexed", "not indexed", "an index has failed for good"],
)
def test_a_preempted_job_comes_back_without_the_member_that_it_will_not_make_again(status, restarts):
    world = World(*slots(3), job(3), pod_group("g", 3), *workers(0, 1, 2))
    world.add(pod("high", gpus=1, priority=HIGH)).end("j-0").let_victims_go().add(job(3, status))
    world.add(*workers(1, 2, prefix="again"), pod("other", gpus=1, node=world.bound()["high"]))
    world = world.restart() if restarts else world
    assert len(world.delete("high", "other").bound("again")) == 2
    assert world.status("g")["phase"] == "Running"


def test_a_success_counts_before_its_job_has_counted_it_and_only_once():
    world = World(*slots(3), job(5, parallelism=3), pod_group("g", 3), *workers(0, 1, 2))
    assert world.end("j-0").status("g")["phase"] == "Running"
    world.add(job(5, {"succeeded": 1, "completedIndexes": "0"}, parallelism=3)).delete("j-1", "j-2")
    assert not world.add(*workers(3)).bound()
    assert len(world.add(*workers(4)).bound()) == 2


def test_under_another_controller_a_member_that_ends_while_it_is_deleted_is_no_success():
    world = World(*slots(2), pod_group("g", 2), *workers(0, 1, kind="Operator"))
    delete_gracefully(world, "j-0", "j-1").end("j-0").delete("j-1")
    assert not world.add(*workers(0, kind="Operator", prefix="again")).bound()


def test_a_deployment_is_one_gang_through_a_rollout():
    world = World(*slots(10), *replica_set("old", 4))
    for index in range(4):
        world.advance(1).add(*replica_set("new", 1, index)).delete(f"old-{index}")
        assert len(world.bound()) == 4
    assert_nothing_is_left(world)


def test_a_rollout_can_mend_a_minimum_that_was_too_high():
    world = World(*slots(4), *replica_set("old", 3, minimum=20)).advance(1)
    assert len(world.add(*replica_set("new", 1)).bound()) == 4


@pytest.mark.parametrize("restarts", [False, True])
def test_an_operators_group_that_has_shrunk_takes_newcomers_one_by_one(restarts):
    world = World(*slots(4), community("g", 4), *members("g", 4, gpus=1)).delete("g-1", "g-2", "g-3")
    world = world.restart() if restarts else world
    assert world.advance(1).add(*members("g", 1, 4, gpus=1)).bound("g-4")
    assert world.status("g")["phase"] == "Running"


def test_once_it_has_the_members_for_a_quorum_they_go_together_again():
    world = World(*slots(4), community("g", 4), *members("g", 4, gpus=1)).delete("g-1", "g-2", "g-3")
    world.add(pod("a", gpus=1), pod("b", gpus=1)).add(*members("g", 3, 4, gpus=1))
    assert list(world.bound("g")) == ["g-0"]


def test_musters_own_group_waits_for_its_minimum_however_it_shrank():
    world = World(*slots(4), pod_group("g", 4), *members("g", 4, gpus=1)).delete("g-1", "g-2", "g-3")
    assert not world.add(*members("g", 1, 4, gpus=1)).bound("g-4")


@pytest.mark.parametrize(("group", "binds"), [(community, True), (pod_group, False)])
def test_an_operators_min_resources_is_measured_over_all_nodes(group, binds):
    tainted = node("executors", cpu=64, taints=[{"key": "spark", "effect": "NoSchedule"}])
    driver = pod("driver", cpu=1, group="g")
    assert bool(World(node("a"), tainted, group("g", 1, minResources={"cpu": 17}), driver).bound()) == binds


def two_leaders():
    groups = [community(name, 1, minResources={"cpu": 3}) for name in "ab"]
    return World(node("n", cpu=4), *groups, *(pod(f"{name}-leader", cpu=1, group=name) for name in "ab"))


def test_min_resources_is_promised_to_the_group_that_starts():
    world = two_leaders()
    assert list(world.restart().advance(59).bound()) == ["a-leader"]
    assert "beside 2 promised to other groups" in world.message("b-leader")
    assert len(world.advance(1).bound()) == 2
    assert_nothing_is_left(world)


def test_what_the_members_have_taken_is_not_counted_twice():
    world = two_leaders().add(*members("a", 2, cpu=1))
    assert world.add(node("m", cpu=2)).bound("b-leader")


def test_a_reservation_keeps_room_for_all_of_min_resources():
    group = community("g", 1, minResources={"nvidia.com/gpu": 3})
    world = World(*slots(4), *running("old", 4, batch), group, pod("driver", gpus=1, group="g")).advance(300)
    for index in range(4):
        world.add(batch(f"later-{index}")).end(f"old-{index}")
    assert set(world.bound()) >= {"driver"}
    assert_nothing_is_left(world)


def mixed_gang(high_gpus=1):
    return [
        pod_group("g", 2),
        *members("g", 1, prefix="low", gpus=1, priority=5),
        *members("g", 2, prefix="high", gpus=high_gpus, priority=HIGH),
    ]


def test_a_gang_has_the_priority_of_the_lowest_member_that_its_quorum_needs():
    world = World(*slots(2), *running("middle", 2, priority=50), *mixed_gang())
    assert set(world.let_victims_go().bound()) == {"high-0", "high-1"}


@pytest.mark.parametrize(("theirs", "evicted"), [(50, 0), (1, 1)])
def test_a_low_member_that_the_quorum_cannot_do_without_brings_only_its_own_rights(theirs, evicted):
    others = pod("other", gpus=3, node="a", priority=theirs)
    assert len(World(node("a", gpus=3), others, *mixed_gang(high_gpus=2)).evicted) == evicted


def test_pods_that_exit_cleanly_when_their_job_is_suspended_are_no_successes():
    world = World(*slots(4), job(4), pod_group("g", 4), *workers(0, 1, 2, 3)).add(job(4, suspend=True))
    delete_gracefully(world, "j-0", "j-1", "j-2", "j-3").end("j-0", "j-1").delete("j-2", "j-3")
    world.add(pod("a", gpus=1), pod("b", gpus=1)).add(job(4), *workers(0, 1, 2, 3, prefix="again"))
    assert not world.bound("again")


def test_a_job_that_is_suspended_after_a_success_is_pending():
    world = World(*slots(4), job(4), pod_group("g", 4), *workers(0, 1, 2, 3)).end("j-0")
    world.add(job(4, {"succeeded": 1, "completedIndexes": "0"}, suspend=True)).delete("j-1", "j-2", "j-3")
    assert world.status("g")["phase"] == "Pending"
    assert world.gang_message("g").endswith("The Job j is suspended.")


def test_a_group_is_finished_once_its_job_is():
    world = World(*slots(2), job(2), pod_group("g", 2), *workers(0, 1)).end("j-0", "j-1")
    assert world.add(job(2, {"succeeded": 2, "completedIndexes": "0-1"})).status("g")["phase"] == "Finished"


QUOTA = {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: gpus"}]}


@pytest.mark.parametrize(
    ("owner", "cause"),
    [
        (job(4, parallelism=3), "The Job j has parallelism: 3."),
        (job(3, parallelism=4), "The Job j has completions: 3."),
        (job(4), "the Events of the Job j say why"),
        (controller("j", "StatefulSet", replicas=4), "since it lacks podManagementPolicy: Parallel."),
        (controller("j", "StatefulSet", replicas=3), "The StatefulSet j has replicas: 3."),
        (controller("j", "ReplicaSet", QUOTA, replicas=4), "cannot create pods: exceeded quota: gpus."),
    ],
)
def test_a_gang_that_lacks_members_is_told_the_cause_that_applies(owner, cause):
    world = World(*slots(4), owner, pod_group("g", 4), *workers(0, 1, 2, kind=owner["kind"]))
    assert world.gang_message("g").startswith("3 of 4 members exist. ")
    assert cause in world.gang_message("g")
    assert ("ResourceQuota" in world.gang_message("g")) == ("Events" in cause)


def test_waiting_for_members_is_a_warning_only_once_it_lasts():
    def warned():
        return [each.regarding.uid for each in world.events if each.type == "Warning"]

    world = World(*slots(3), pod_group("g", 3), *workers(0, 1)).advance(29)
    assert not warned()
    assert len(world.advance(1) and warned()) == len(set(warned())) == 3
    assert len(world.advance(600) and warned()) == 3


def test_a_preempted_gang_is_told_that_and_not_to_look_for_a_quota():
    world = World(*slots(2), job(2), pod_group("g", 2), *workers(0, 1)).add(
        pod("high", gpus=1, priority=HIGH)
    )
    assert (
        world.let_victims_go()
        .gang_message("g")
        .endswith("were evicted, and it waits for them to be made anew.")
    )
