"""Who counts toward a quorum, what edits do, and what is said of bad input."""

import pytest

from muster.api.names import COMMUNITY_API_VERSION, MIN_MEMBER_ANNOTATION
from muster.framework import PermitPlugin, PreBindPlugin, wait
from tests.builders import GPU, RACK, manifest, node, pod, pod_group
from tests.engine.cast import annotated, enabling, gang, placed_gang, role, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members, owned_by


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(600) if "unapproved" in pod.labels else None


def in_permit(*manifests, spec=None):
    """A gang of 2, of which g-1 waits for approval."""
    unapproved = pod("g-1", gpus=1, group="g", labels={"unapproved": ""})
    return World(*manifests, *gang("g", 1, minimum=2, spec=spec), unapproved, **enabling(Approval))


def approve(world, name):
    return world.add(pod(name, gpus=1, group="g"))


def community(name, **spec):
    return manifest(COMMUNITY_API_VERSION, "PodGroup", name, "default", spec=spec)


def test_a_terminating_member_does_not_count():
    group, first, second = placed_gang("g", ["n0", "n1"], minimum=3)
    second["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    world = World(*slots(4), group, first, second, pod("g-2", gpus=1, group="g"))
    assert "2 of 3 members exist" in world.gang_message("g")


def test_members_beyond_the_quorum_bind_one_by_one_as_room_comes():
    spec = {"roles": [role("worker", 2)]}
    world = World(*slots(3), *gang("g", 5, minimum=2, spec=spec, labels={"role": "worker"}))
    assert len(world.bound()) == 3
    assert world.condition("g-4")["reason"] == "Unschedulable"
    assert len(world.add(node("more", gpus=1)).bound()) == 4


def test_a_role_that_lacks_members_is_named():
    world = World(*slots(3), *gang("g", 3, spec={"roles": [role("leader", 1)]}))
    assert "0 of 1 in the role leader" in world.gang_message("g")


def test_min_resources_is_measured_on_the_nodes_that_the_members_could_use():
    nodes = [node("usable", gpus=1, zone="a"), node("other", gpus=8, zone="b")]
    selector = {"kubernetes.io/hostname": "usable"}
    assert not World(*nodes, *gang("g", 1, spec={"minResources": {GPU: 2}}, nodeSelector=selector)).bound()


def test_min_resources_holds_nothing_after_the_start():
    world = World(*slots(4), *gang("g", 2, spec={"minResources": {GPU: 4}}))
    assert len(world.add(*members(None, 2, prefix="lone", gpus=1)).bound()) == 4
    assert "g-2" in world.end("g-0", phase="Failed").add(pod("g-2", gpus=1, group="g")).bound()


def test_a_profile_without_coscheduling_ignores_gangs():
    profiles = {"muster": {"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}}
    assert len(World(*slots(1), *gang("g", 2), profiles=profiles).bound()) == 1


@pytest.mark.parametrize(
    "blocking",
    [
        {"min_member": 3},
        {"min_member": 2, "minResources": {GPU: 3}},
        {"min_member": 2, "roles": [role("leader", 1)]},
        {"min_member": 2, "topology": {"required": RACK}},
    ],
    ids=lambda spec: list(spec)[-1],
)
def test_every_field_can_be_edited_while_the_gang_waits(blocking):
    world = World(*slots(2), pod_group("g", **blocking), *members("g", 2, gpus=1))
    assert not world.bound()
    assert len(world.add(pod_group("g", 2)).bound()) == 2
    assert world.status("g")["observedGeneration"] == 2


def test_no_member_binds_until_all_are_allowed():
    world = in_permit(*slots(2)).add(pod("lone", gpus=1))
    assert (world.bound(), world.status("g")["phase"]) == ({}, "Scheduling")
    assert world.gang_message("g") == "the pod g-1 waits for the plugin Approval"
    assert set(approve(world, "g-1").bound()) == {"g-0", "g-1"}


@pytest.mark.parametrize(("spec", "timeout"), [({}, 60), ({"scheduleTimeoutSeconds": 20}, 20)])
def test_a_timeout_in_permit_frees_the_room_of_every_member(spec, timeout):
    world = in_permit(*slots(2), spec=spec).add(*members(None, 2, prefix="lone", gpus=1))
    assert not world.advance(timeout - 1).bound()
    assert set(world.advance(1).bound()) == {"lone-0", "lone-1"}
    assert "the pod g-1 was turned down: rejected due to timeout" in world.gang_message("g")


@pytest.mark.parametrize(
    "upset",
    [
        lambda world: world.delete("g", kind="PodGroup"),
        lambda world: world.add(pod_group("g", 3)),
        lambda world: world.add(pod_group("g", 2, topology={"required": RACK})),
        lambda world: world.delete("g-0"),
        lambda world: world.add(pod("g-0", gpus=1, group="other")),
    ],
    ids=["group deleted", "minimum raised", "topology added", "member deleted", "member relabelled"],
)
def test_a_change_during_permit_unreserves_every_member(upset):
    world = upset(in_permit(*slots(2)))
    assert not approve(world, "g-1").bound()
    assert len(world.add(*members(None, 2, prefix="lone", gpus=1)).bound()) == 2
    assert_nothing_is_left(world)


def test_a_spare_member_waits_for_the_quorum_to_be_bound():
    world = in_permit(*slots(3)).add(pod("g-2", gpus=1, group="g"))
    assert not world.bound()
    assert len(approve(world, "g-1").bound()) == 3


def test_a_spare_member_in_permit_is_recalled_when_the_quorum_is_lost():
    spare = pod("g-2", gpus=1, group="g", labels={"unapproved": ""})
    world = World(*slots(3), *placed_gang("g", ["n0", "n1"]), spare, **enabling(Approval))
    assert not approve(world.delete("g-0", "g-1"), "g-2").bound()


def test_a_refused_dry_run_binds_no_member():
    world = World(*slots(2))
    world.refuses = lambda verb, name: (verb, name) == ("dry-run", "g-1")
    assert not world.add(*gang("g", 2)).advance(60).bound()
    assert world.status("g")["reason"] == "SchedulerError"
    world.refuses = lambda verb, name: False
    assert len(world.advance(10).bound()) == 2


def test_one_failed_pre_bind_binds_no_member_and_undoes_the_others():
    undone = []

    class Attaches(PreBindPlugin):
        async def pre_bind(self, state, pod, node_name, api):
            if pod.name == "g-1":
                raise RuntimeError("no disk")

        async def undo_pre_bind(self, state, pod, node_name, api):
            undone.append(pod.name)

    world = World(*slots(2), *gang("g", 2), **enabling(Attaches))
    assert (world.bound(), undone) == ({}, ["g-0", "g-1"])
    assert "no disk" in world.gang_message("g")


def annotated_as(text):
    return pod("g-0", annotations={MIN_MEMBER_ANNOTATION: text}, gpus=1)


OVERLAPPING = [role("a", 1), {"name": "all", "minMember": 1, "selector": {}}]
BAD_INPUT = {
    "there is no PodGroup default/g": ("PodGroupNotFound", members("g", 2, gpus=1)),
    "different schedulers: muster, other": (
        "InvalidMembers",
        [*gang("g", 1, minimum=2), pod("x", group="g", scheduler="other")],
    ),
    "more than one role: a and all": (
        "InvalidMembers",
        gang("g", 2, spec={"roles": OVERLAPPING}, labels={"role": "a"}),
    ),
    "no node has the label a.b/row": (
        "TopologyKeyNotFound",
        gang("g", 2, spec={"topology": {"required": "a.b/row"}}),
    ),
    "spec.minResources": ("InvalidPodGroup", gang("g", 2, spec={"minResources": {"cpu": "lots"}})),
    "must be a whole number": ("InvalidPodGroup", owned_by("job", annotated_as("two"))),
    "this pod has none": ("InvalidPodGroup", [annotated_as("2")]),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_is_named_and_holds_nothing(cause):
    reason, manifests = BAD_INPUT[cause]
    world = World(*slots(2), *manifests).advance(1000)
    assert world.condition("g-0")["reason"] == reason
    assert cause in world.message("g-0")
    assert set(world.add(*members(None, 2, prefix="lone", gpus=1)).bound()) == {"lone-0", "lone-1"}
    assert_nothing_is_left(world)


def test_an_annotated_gang_reports_on_its_pods():
    world = World(*slots(1), *annotated("job", 2, minimum=2))
    assert world.message("job-0").startswith("gang default/job: 1 of 2 members fit")
    assert {event.regarding.name for event in world.events} == {"job-0", "job-1"}


def test_the_phases_follow_the_gang_through_its_life():
    world = World(*gang("g", 2))
    phases = [world.status("g")["phase"], world.add(*slots(2)).status("g")["phase"]]
    phases.append(world.end("g-0", phase="Failed").status("g")["phase"])
    phases.append(world.end("g-1").status("g")["phase"])
    assert phases == ["Pending", "Running", "Scheduling", "Failed"]
    assert [event.reason for event in world.events if event.regarding.uid.startswith("g#")].count(
        "Scheduled"
    ) == 1


def test_a_gang_whose_pods_have_yet_to_start_is_scheduled():
    group, *pods = placed_gang("g", ["n0", "n1"])
    status = World(*slots(2), group, *(each | {"status": {"phase": "Pending"}} for each in pods)).status("g")
    assert (status["phase"], status["scheduled"], status["running"]) == ("Scheduled", 2, 0)
    assert status["conditions"][0]["status"] == "True"


def test_a_restart_rewrites_nothing():
    world = World(
        *slots(3), *gang("runs", 2), *gang("waits", 2), *gang("lacks", 1, minimum=2), pod("p", gpus=2)
    )
    writes = world.advance(60).writes.total()
    assert world.restart().advance(60).writes.total() == writes


def test_a_community_group_gets_its_own_phases_and_no_conditions():
    first, second = owned_by("job", *members("g", 2, gpus=1))
    world = World(community("g", minMember=2, scheduleTimeoutSeconds=0), first)
    assert world.status("g")["phase"] == "Pending"
    assert world.add(second).status("g")["phase"] == "Scheduling"
    status = world.add(*slots(2)).status("g")
    assert (status["phase"], status["running"], status["occupiedBy"]) == ("Running", 2, "default/job")
    assert "conditions" not in status
    assert world.end("g-0", "g-1").status("g")["phase"] == "Finished"


def test_a_community_group_with_no_pod_of_ours_is_left_alone():
    assert not World(community("g", minMember=2), *members("g", 2, scheduler="other")).advance(60).writes


def test_a_group_of_ours_wins_over_the_community_group_of_its_name():
    assert len(World(*slots(2), community("g", minMember=5), *gang("g", 2)).bound()) == 2


def test_a_spark_driver_waits_for_its_executors_room_and_they_then_bind_one_by_one():
    world = World(
        *slots(2), community("g", minMember=1, minResources={GPU: 3}), pod("driver", gpus=1, group="g")
    )
    assert not world.bound()
    assert len(world.add(node("more", gpus=1)).add(*members("g", 2, gpus=1)).bound()) == 3


def test_an_mpi_launcher_starts_with_workers_of_another_shape():
    group = community("g", minMember=3, minResources={GPU: 2, "cpu": 1}, scheduleTimeoutSeconds=0)
    world = World(*slots(2), group, *members("g", 2, gpus=1))
    assert not world.bound()
    assert len(world.add(pod("launcher", cpu=1, group="g")).bound()) == 3


def test_a_ray_cluster_scales_up_past_its_group():
    name = "scheduler-plugins-scheduler"
    world = World(
        *slots(3), community("g", minMember=2), *members("g", 2, gpus=1, scheduler=name), profiles={name: {}}
    )
    assert len(world.add(*members("g", 2, 2, gpus=1, scheduler=name)).bound()) == 3


def test_a_start_is_announced_though_the_watch_outruns_the_replies():
    world = World(node("a"), pod_group("train", 2), *members("train", 2), settle=False)
    replies = []
    world.scheduler.bound, answer = replies.append, world.scheduler.bound
    world.settle()
    for assignment in replies:
        answer(assignment)
    world.settle()
    assert [event.note for event in world.events if "quorum" in event.note] == ["The quorum of 2 is bound"]
