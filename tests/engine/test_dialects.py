"""Volcano's PodGroup, and markers that muster does not read."""

import pytest

from muster.api import volcano
from tests.builders import GROUP, manifest, pod
from tests.engine.cast import controller, declared, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members, owned_by


def group(**spec):
    return manifest(volcano.API_VERSION, "PodGroup", "v", "default", spec=spec)


def joining(count, prefix="v", task=None, **fields):
    annotations = {volcano.GROUP_ANNOTATION: "v"} | ({volcano.TASK_KEY: task} if task else {})
    return members(None, count, prefix=prefix, gpus=1, annotations=annotations, **fields)


def warnings(world):
    return [(each.regarding.name, each.note) for each in world.events if each.reason == "IgnoredGangMarker"]


def test_a_volcano_gang_starts_whole_and_reports_in_volcanos_terms():
    world = World(*slots(16), group(minMember=20), *joining(20))
    assert (world.bound(), world.status("v")) == ({}, {"phase": "Inqueue"})
    assert world.add(*slots(4, "more")).status("v") == {"phase": "Running", "running": 20}
    assert world.end(*world.bound()).status("v") == {"phase": "Completed", "succeeded": 20}
    assert not warnings(world)
    assert_nothing_is_left(world)


def test_a_group_without_pods_is_let_in_only_while_a_profile_serves_volcanos_name():
    world = World(group(minMember=2))
    assert world.status("v") == {}
    assert world.set_profile("volcano", {}).status("v") == {"phase": "Inqueue"}


def test_each_task_reaches_its_minimum():
    spec = {"minMember": 2, "minTaskMember": {"ps": 1}}
    assert not World(*slots(2), group(**spec), *joining(2, task="worker")).bound()
    assert World(*slots(2), group(**spec), *joining(2, task="worker"), *joining(1, "ps", "ps")).bound("ps")


def test_subgroups_are_segments():
    policy = {"name": "replica", "matchLabelKeys": ["replica"], "subGroupSize": 2, "minSubGroups": 2}
    pods = [each for index in "012" for each in joining(2, f"r{index}", labels={"replica": index})]
    world = World(*slots(3), group(minMember=1, subGroupPolicy=[policy]), *pods)
    assert not world.bound()
    assert set(world.add(*slots(2, "more")).bound()) == {"r0-0", "r0-1", "r1-0", "r1-1"}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"networkTopology": {"highestTierAllowed": 1}}, "spec.networkTopology"),
        (
            {"subGroupPolicy": [{"networkTopology": {"mode": "hard"}}]},
            "spec.subGroupPolicy[0].networkTopology",
        ),
    ],
)
def test_a_hard_network_topology_is_refused_by_name(spec, field):
    world = World(*slots(1), group(minMember=1, **spec), *joining(1)).advance(1)
    assert f"{field}: is hard" in world.message("v-0")
    assert world.add(group(minMember=1, networkTopology={"mode": "soft"})).bound()


def test_where_volcanos_groups_cannot_be_read_their_pods_stand_alone_and_are_told():
    world = World(*slots(1), *joining(2)).advance(1)
    assert world.condition("v-0")["reason"] == "PodGroupNotFound"
    world.scheduler.set_readable(volcano.API_VERSION, False)
    assert len(world.settle().bound()) == 1
    assert "the pod is scheduled alone" in warnings(world)[0][1]
    world.scheduler.set_readable(volcano.API_VERSION, True)
    assert len(world.add(group(minMember=3), *slots(1, "more")).bound()) == 1


@pytest.mark.parametrize(
    ("manifests", "hint"),
    [
        ([pod("p", gpus=1, annotations=declared(min_members=2))], '"scheduling.muster.dev/min-member"?'),
        ([pod("p", gpus=1, annotations={GROUP: "g"})], "did you mean to put it under labels?"),
        ([pod("p", gpus=1, annotations={"pod-group-name": "g"})], "muster does not read KAI's PodGroup"),
        (
            [controller("j", annotations=declared(min_member=2)), *owned_by("j", pod("p", gpus=1))],
            "did you mean to put it under the pod template's annotations?",
        ),
    ],
)
def test_a_marker_that_has_no_effect_gets_one_warning(manifests, hint):
    [(name, note)] = warnings(World(*manifests).add(*slots(1)))
    assert (name, hint in note) == ("p", True)
