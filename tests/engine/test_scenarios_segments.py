"""Replicas and racks: segments, grouping by label, and rank order."""

from collections import Counter

import pytest

from tests.builders import RACK, ZONE, node, pod, pod_group
from tests.engine.cast import (
    HIGH,
    batch,
    community,
    controller,
    declared,
    racks,
    ranked,
    role,
    slots,
)
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members, owned_by

POD_INDEX = "apps.kubernetes.io/pod-index"


def in_racks(minimum, size, **spec):
    return pod_group("g", minimum, segments={"size": size, "requiredTopology": RACK}, **spec)


def racks_of(world, prefix="j"):
    """The rack of each bound member, in the order of their ranks."""
    bound = sorted(world.bound(prefix).items(), key=lambda each: int(each[0].rpartition("-")[2]))
    return "".join(at[0] for _, at in bound)


def test_a_stateful_set_binds_whole_segments_from_its_first_rank():
    annotations = declared(min_member=6, segment_size=6)
    world = World(*slots(16), *ranked("db", range(18), "StatefulSet", POD_INDEX, annotations=annotations))
    assert set(world.bound()) == {f"db-{rank}" for rank in range(12)}
    assert world.message("db-17").startswith(
        "gang default/db: the segment of ranks 12 to 17 does not fit: short of 2"
    )
    assert len(world.add(*slots(2, "more")).bound()) == 18
    assert_nothing_is_left(world)


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("order", [(4, 2, 3, 5, 6, 7), (7, 6, 5, 4, 3, 2), (6, 2, 4, 7, 5, 3)])
def test_spare_segments_get_room_by_rank_in_whatever_order_their_pods_were_made(order, one_by_one):
    world = World(*slots(2), pod_group("g", 2, segments={"size": 2}), *ranked("j", [0, 1], group="g"))
    for ranks in [[rank] for rank in order] if one_by_one else [order]:
        world.advance(1).add(*ranked("j", ranks, group="g"))
    for count in (4, 6, 8):
        assert set(world.add(*slots(2, f"more{count}")).bound()) == {f"j-{rank}" for rank in range(count)}
    assert_nothing_is_left(world)


def test_a_segment_that_lacks_members_waits_for_them():
    world = World(*slots(6), pod_group("g", 2, segments={"size": 2}), *ranked("j", [0, 1, 2, 5], group="g"))
    assert set(world.bound()) == {"j-0", "j-1"}
    assert world.message("j-2") == "gang default/g: the segment of ranks 2 to 3 lacks members"
    assert set(world.add(*ranked("j", [3], group="g")).bound()) == {"j-0", "j-1", "j-2", "j-3"}


def test_only_whole_segments_count_toward_the_minimum():
    world = World(*slots(6), pod_group("g", 4, segments={"size": 2}), *ranked("j", [0, 1, 2, 4], group="g"))
    assert not world.bound()
    assert world.gang_message("g").startswith("4 of 4 members exist, 2 of them in whole segments")


def test_replicas_under_several_controllers_are_grouped_by_a_label():
    def replica(index):
        fields = {
            "gpus": 1,
            "labels": {"replica": index},
            "annotations": declared(min_member=3, group_by="replica"),
        }
        leader, workers = pod(f"r{index}-leader", **fields), members(None, 2, prefix=f"r{index}", **fields)
        return [*owned_by("leaders", leader), *owned_by(f"workers-{index}", *workers)]

    world = World(*slots(5), *replica("0"), *replica("1"))
    assert (len(world.bound("r0")), len(world.bound("r1"))) == (3, 0)


def test_each_segment_gets_the_tightest_rack_that_holds_it():
    world = World(*racks(5, 4, 3), in_racks(8, 4), *ranked("j", range(8), group="g"))
    assert racks_of(world) == "bbbbaaaa"


def test_prefill_and_decode_go_to_a_zone_that_holds_a_segment_of_each():
    roles = [role("prefill", 2) | {"segments": {"size": 2}}, role("decode", 4) | {"segments": {"size": 4}}]
    world = World(
        *slots(5, "x", zone="x"),
        *slots(9, "y", zone="y"),
        pod_group("g", 6, roles=roles, topology={"required": ZONE}),
        *ranked("decode", range(8), group="g", labels={"role": "decode"}),
        *ranked("prefill", range(4), group="g", labels={"role": "prefill"}),
    )
    assert (racks_of(world, "prefill"), racks_of(world, "decode")) == ("yyyy", "yyyy")
    assert racks_of(world.add(*slots(3, "y-more", zone="y")), "decode") == "y" * 8


@pytest.mark.parametrize("seed", range(3))
def test_neighbouring_ranks_share_a_node_and_then_a_rack(seed):
    nodes = [node(f"{'ab'[index % 2]}{index}", gpus=2, rack="ab"[index % 2]) for index in range(8)]
    pods = ranked("j", [7, 12, 0, 3, 15, 9, 1, 14, 2, 4, 13, 5, 6, 8, 10, 11], group="g")
    world = World(*nodes, pod_group("g", 16, topology={"preferred": [RACK]}), *pods, seed=seed)
    assert racks_of(world) == "a" * 8 + "b" * 8
    assert all(world.bound()[f"j-{rank}"] == world.bound()[f"j-{rank + 1}"] for rank in range(0, 16, 2))


def test_ranks_can_come_from_any_label_and_hold_through_a_preemption():
    nodes = [node(f"{'ab'[index % 2]}{index}", gpus=1, rack="ab"[index % 2]) for index in range(4)]
    low = [pod(f"low-{each['metadata']['name']}", gpus=1, node=each["metadata"]["name"]) for each in nodes]
    group = pod_group("g", 4, topology={"preferred": [RACK]}, rankLabel="rank")
    world = World(*nodes, *low, group, *ranked("j", range(4), label="rank", group="g", priority=HIGH))
    assert racks_of(world.let_victims_go()) == "aabb"


def test_the_annotations_for_topology_apply_to_another_projects_group():
    pods = members("g", 3, gpus=1, annotations=declared(required_topology=RACK))
    assert racks_of(World(*racks(2, 2, 3), community("g", 3), *pods), "g") == "ccc"


def test_a_launcher_stays_out_of_its_workers_segments():
    workers = ranked("j", range(4), group="g", annotations=declared(segment_size=2, segment_topology=RACK))
    world = World(*racks(3, 2), community("g", 5), *ranked("launcher", [0], group="g"), *workers)
    assert (racks_of(world), racks_of(world, "launcher")) == ("bbaa", "a")


def test_a_replacement_goes_to_the_rack_of_its_segment():
    world = World(*racks(2, 2, 3), in_racks(4, 2), *ranked("j", range(4), group="g"))
    world.delete("j-3").add(pod("other", gpus=1, nodeSelector={RACK: "b"}))
    assert not world.add(*ranked("j", [3], group="g", prefix="new")).bound("new")
    assert racks_of(world.delete("other"), "new") == "b"


def test_a_segment_counts_the_ranks_that_its_job_has_seen_succeed():
    job = controller("j", status={"succeeded": 3, "completedIndexes": "0-1,3"}, completions=4, parallelism=4)
    world = World(*slots(1), job, pod_group("g", 4, segments={"size": 2}), *ranked("j", [2], group="g"))
    assert world.bound("j-2")


def test_preemption_takes_a_spare_segment_whole_before_it_breaks_the_gang():
    world = World(*slots(6), pod_group("g", 4, segments={"size": 2}), *ranked("j", range(6), group="g"))
    evicted = sorted(world.add(pod("high", gpus=1, priority=HIGH)).evicted)
    assert evicted == ["j-4", "j-5"]
    assert len(world.let_victims_go().add(pod("higher", gpus=1, priority=HIGH)).evicted) == 2
    assert len(world.add(pod("highest", gpus=1, priority=HIGH)).evicted) == 6


def test_a_gang_preempts_in_the_racks_where_that_costs_least():
    taken = {"a0": 50, "a1": 50, "b0": 1, "b1": 1, "c0": 1}
    low = [pod(f"on-{at}", gpus=1, node=at, priority=priority) for at, priority in taken.items()]
    world = World(*racks(2, 2, 2), *low, in_racks(4, 2), *ranked("j", range(4), group="g", priority=HIGH))
    assert sorted(world.evicted) == ["on-b0", "on-b1", "on-c0"]
    assert racks_of(world.restart().let_victims_go()) == "ccbb"
    assert len(world.evicted) == 3


def test_a_spare_segment_preempts_whole_or_not_at_all():
    others = [pod("low", gpus=1, node="n0"), pod("top", gpus=1, node="n1", priority=2 * HIGH)]
    pods = ranked("j", range(4), group="g", priority=HIGH)
    world = World(*slots(4), *others, pod_group("g", 2, segments={"size": 2}), *pods)
    assert (len(world.bound("j")), world.evicted) == (2, [])
    assert len(world.delete("top").let_victims_go().bound("j")) == 4


def test_room_is_kept_for_segments_rack_by_rack():
    old = [batch(f"old-{at}", node=at) for at in ("a0", "a1", "b0", "b1", "c0")]
    world = World(*racks(2, 2, 1), *old, in_racks(4, 2), *ranked("j", range(4), group="g")).advance(300)
    world.add(*(batch(f"later-{index}") for index in range(5)))
    world.end(*(each["metadata"]["name"] for each in old[::-1]))
    assert Counter(racks_of(world)) == {"a": 2, "b": 2}


def test_a_member_whose_binding_fails_keeps_its_room_and_completes_its_segment():
    world = World(*slots(4), pod_group("g", 2, segments={"size": 2}), *ranked("j", range(2), group="g"))
    world.refuses = lambda verb, name: (verb, name) == ("bind", "j-3")
    world.add(*ranked("j", [2, 3], group="g")).add(pod("other", gpus=1))
    world.refuses = lambda verb, name: False
    assert len(world.advance(10).bound("j")) == 4


@pytest.mark.parametrize(
    ("manifests", "reason", "message"),
    [
        ([in_racks(2, 2), *members("g", 2, prefix="j")], "InvalidMembers", "the pod j-0 has no rank"),
        (
            [in_racks(2, 2), *ranked("j", [0], group="g"), *ranked("k", [0], group="g")],
            "InvalidMembers",
            "the pods j-0 and k-0 both have the rank 0",
        ),
        (
            [pod_group("g", 2, segments={"size": 2, "groupBy": ["replica"]}), *members("g", 2, prefix="j")],
            "InvalidMembers",
            "the pod j-0 lacks the label replica",
        ),
        (
            [
                *ranked("j", [0], annotations=declared(min_member=2)),
                *ranked("j", [1], annotations=declared(min_member=3)),
            ],
            "InvalidPodGroup",
            'disagree on the annotation scheduling.muster.dev/min-member: j-0 has "2" and j-1 has "3"',
        ),
        (
            ranked("j", range(3), annotations=declared(min_member=3, segment_size=2)),
            "InvalidPodGroup",
            "no multiple",
        ),
        (
            ranked("j", [0], annotations=declared(min_member=1, segment_size="two")),
            "InvalidPodGroup",
            "whole number",
        ),
        (
            ranked("j", [0], annotations=declared(min_member=1, segment_topology=RACK)),
            "InvalidPodGroup",
            "needs",
        ),
        (
            ranked("j", [0], annotations=declared(min_member=1, group_by="x")),
            "InvalidPodGroup",
            "which j-0 lacks",
        ),
        (
            [pod_group("g", 3, segments={"size": 2}), *ranked("j", [0], group="g")],
            "InvalidPodGroup",
            "minMember",
        ),
        (
            [in_racks(4, 4), *ranked("j", range(4), group="g")],
            "Unschedulable",
            f"a segment of 4 members is too large for any {RACK}: the largest could take 3",
        ),
        (
            ranked("j", range(2), annotations=declared(min_member=2, segment_size=2, segment_topology="row")),
            "TopologyKeyNotFound",
            "no node has the label row",
        ),
    ],
)
def test_bad_input_is_named_and_holds_nothing(manifests, reason, message):
    world = World(*racks(3, 3), batch("old", node="a0"), *manifests).advance(3600)
    assert world.condition("j-0")["reason"] == reason
    assert message in world.message("j-0")
    assert not (world.bound("j") or world.scheduler.view().holds())
    assert_nothing_is_left(world)
