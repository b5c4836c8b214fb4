"""For whom room is kept, from whom, and for how long."""

import pytest

from muster.objects.times import timestamp
from tests.builders import ZONE, node, pod, pod_group
from tests.device_builders import device_class, release_claims, request, resource_slice, with_own_claim
from tests.engine.cast import HIGH, batch, declared, gang, near, rules, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import START, World, members


def draining(runtime=None, **arguments):
    """Two slots: one is free and kept for the gang g, and the other has a batch pod."""
    old = running("old", 1, batch, runtime=runtime)
    return World(*slots(2), *old, *gang("g", 2, restartPolicy="Never"), **arguments).advance(300)


def test_status_says_what_is_kept_and_since_when():
    world = draining(runtime=1000)
    since, start = timestamp(START + 300), timestamp(START + 1000)
    assert world.status("g")["reservation"] == {"since": since, "nodes": 2, "expectedStart": start}
    assert f"Room has been kept on 2 node(s) since {since}" in world.gang_message("g")
    assert "reservation" not in world.end("old-0").status("g")
    assert_nothing_is_left(world)


def test_a_gang_does_not_wait_for_its_own_members_to_end():
    world = World(*slots(2), *running("old", 1, batch), *gang("g", 3, restartPolicy="Never")).advance(3600)
    assert "reservation" not in world.status("g")
    assert world.add(batch("lone")).bound("lone")


def test_room_is_kept_from_lower_pods_at_once_and_from_equals_only_later():
    world = World(*slots(2), *running("old", 1, batch), *gang("g", 2)).add(batch("lower", priority=-1))
    assert not world.bound("lower")
    assert world.advance(299).add(batch("equal")).bound("equal")
    assert not world.advance(1).end("equal").add(batch("later")).bound("l")


def test_room_is_not_kept_from_higher_or_older_pods():
    assert draining().add(batch("high", priority=HIGH)).bound("high")
    world = World(batch("older", schedulingGates=[{"name": "a.b/c"}])).advance(1)
    world.add(*slots(2), *running("old", 1, batch), *gang("g", 2)).advance(300)
    assert world.add(batch("older")).bound("older")


def test_lone_pods_never_reserve():
    world = World(node("a", gpus=2), batch("old", node="a"), batch("big", gpus=2)).advance(3600)
    assert world.add(batch("small")).bound("small")


def test_only_the_room_that_the_gang_needs_is_kept():
    world = World(*slots(4), *running("old", 4, batch), *gang("g", 2)).advance(300)
    assert world.status("g")["reservation"]["nodes"] == 2
    assert world.add(pod("cpu-only", cpu=1)).bound("cpu-only")


def test_gangs_on_disjoint_nodes_reserve_independently():
    nodes = [*slots(2, "a", zone="a"), *slots(2, "b", zone="b")]
    gangs = [each for zone in "ab" for each in gang(f"g{zone}", 2, nodeSelector={ZONE: zone})]
    world = World(*nodes, batch("in-a", node="a0"), batch("in-b", node="b0"), *gangs).advance(300)
    assert not world.add(batch("lone")).bound("lone")
    assert len(world.end("in-b").bound("gb")) == 2


def test_the_next_gang_reserves_as_soon_as_the_one_before_has_started():
    world = draining().add(*gang("next", 2)).advance(600)
    assert "reservation" not in world.status("next")
    assert "reservation" in world.end("old-0").status("next")
    assert len(world.end("g-0").add(batch("lone")).end("g-1").bound("next")) == 2


def test_a_reservation_lapses_and_the_next_comes_after_a_pause():
    world = draining(profiles=rules(maxReservationSeconds=1000)).add(batch("first"))
    assert not world.advance(999).bound("first")
    assert world.advance(1).bound("first")
    assert "reservation" not in world.end("old-0").advance(299).status("g")
    assert world.advance(1).status("g")["reservation"]["since"] == timestamp(world.now)


def test_a_restart_neither_drops_a_reservation_nor_extends_it():
    world = draining(profiles=rules(maxReservationSeconds=1000)).add(batch("lone")).advance(500).restart()
    assert not world.advance(499).bound("lone")
    assert world.advance(1).bound("lone")


def test_reservation_can_be_turned_off():
    assert draining(profiles=rules(maxReservationSeconds=0)).add(batch("lone")).bound("lone")


@pytest.mark.parametrize("kind", ["Pod", "PodGroup"])
def test_kept_room_is_released_when_the_gang_can_no_longer_start(kind):
    world = draining().add(batch("lone"))
    assert world.delete("g-0" if kind == "Pod" else "g", kind=kind).bound("lone")


def test_a_gang_waits_for_batch_pods_and_then_preempts_the_rest():
    pods = [batch("equal", node="n0", priority=HIGH), pod("low", gpus=1, node="n1")]
    world = World(*slots(2), *pods, *gang("g", 2, priority=HIGH))
    assert (world.evicted, world.status("g")["reservation"]["nodes"]) == ([], 2)
    assert len(world.end("equal").let_victims_go().bound("g")) == 2


@pytest.mark.parametrize(
    ("candidate", "is_let_in"),
    [
        (batch("p", runtime=700), True),
        (batch("p", activeDeadlineSeconds=700), True),
        (batch("p", runtime=701), False),
        (batch("p"), False),
        (pod("p", gpus=1, activeDeadlineSeconds=10), False),
    ],
    ids=["annotation", "deadline", "too long", "undeclared", "not batch"],
)
def test_who_may_backfill(candidate, is_let_in):
    assert bool(draining(runtime=1000).add(candidate).bound("p")) == is_let_in


def test_nothing_is_lent_while_the_start_is_unknown():
    assert not draining().add(batch("p", runtime=1)).bound("p")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_backfiller_is_evicted_only_once_it_overruns_and_is_all_that_is_in_the_way(restarts):
    world = draining(runtime=1000).advance(1).add(batch("p", runtime=600)).advance(100)
    if restarts:
        world.restart()
    assert not world.end("old-0").advance(499).evicted
    assert world.advance(1).evicted == ["p"]
    assert len(world.let_victims_go().bound("g")) == 2


def test_a_gang_that_backfills_and_overruns_is_evicted_whole():
    world = World(*slots(2), node("other", gpus=1, cpu=1), *running("old", 1, batch, runtime=1000))
    world.add(*gang("g", 2, cpu=2)).advance(300)
    world.add(*gang("short", 2, restartPolicy="Never", activeDeadlineSeconds=100))
    assert sorted(world.advance(700).end("old-0").evicted) == ["short-0", "short-1"]


def test_a_pod_that_overruns_without_having_backfilled_is_not_evicted():
    assert not draining(runtime=1000).advance(5000).evicted


def test_room_freed_by_preemption_is_never_lent():
    low = running("low", 2, terminationGracePeriodSeconds=3600)
    world = World(*slots(2), *low, *gang("g", 2, priority=HIGH)).delete("low-0").add(batch("p", runtime=1))
    assert "kept for gang default/g" in world.message("p")


def test_nobody_preempts_in_order_to_backfill():
    pods = [
        batch("old", runtime=1000, node="n0", priority=HIGH),
        batch("low", runtime=1000, node="n1", priority=-1),
    ]
    world = World(*slots(2), *pods, *gang("g", 2, priority=HIGH)).add(batch("short", runtime=10))
    assert not world.evicted


@pytest.mark.parametrize("build", [pod, batch])
def test_nothing_is_kept_behind_a_victim_that_has_outstayed_the_timeout(build):
    world = World(*slots(2), *running("stuck", 1, build), *gang("g", 2, priority=HIGH)).advance(500)
    assert world.evicted == ["stuck-0"]
    assert world.add(pod("small", gpus=1)).bound("small")


def test_a_reservation_ends_when_a_pod_that_it_awaits_outstays_the_timeout():
    world = World(*slots(2), *running("old", 1, batch), *gang("g", 2, preemptionPolicy="Never")).advance(300)
    stuck = world.get("old-0")
    stuck["metadata"]["deletionTimestamp"] = timestamp(world.now + 30)
    assert not world.add(stuck, pod("small", gpus=1)).advance(89).bound("small")
    assert world.advance(1).bound("small")


def test_a_gang_is_waited_for_only_while_it_has_the_members_to_finish():
    world = World(*slots(4), *gang("old", 3, restartPolicy="Never")).advance(10)
    world.add(*gang("g", 4, priority=HIGH, preemptionPolicy="Never"))
    world.end("old-0", phase="Failed").add(batch("old-3", group="old"))
    assert len(world.bound("old")) == 3
    assert not world.add(pod("small", gpus=1)).bound("small")
    assert len(world.end(*world.bound("old")).bound("g")) == 4


def test_a_gang_that_never_preempts_lends_its_room_and_waits_out_an_overrun():
    old = running("old", 1, batch, runtime=1000)
    world = World(*slots(2), *old, *gang("g", 2, preemptionPolicy="Never")).advance(300)
    world.add(batch("filler", runtime=60)).advance(700).end("old-0").advance(5000)
    assert (list(world.bound()), world.evicted) == (["filler"], [])
    assert len(world.end("filler").bound("g")) == 2


def test_started_equals_that_each_lose_half_wait_until_one_is_deleted():
    world = World(*slots(4), *gang("x", 2), *gang("y", 2)).advance(10)
    lost = [world.bound()[name] for name in ("x-1", "y-1")]
    world.delete(*lost, kind="Node").delete("x-1", "y-1").advance(1)
    world.add(*(pod(f"{name}-2", gpus=1, group=name) for name in "xy")).advance(5000)
    assert (list(world.bound()), world.evicted) == (["x-0", "y-0"], [])
    assert list(world.delete("y-0", "y-2").bound()) == ["x-0", "x-2"]


def edited(manifest, **annotations):
    manifest["metadata"]["annotations"] |= declared(**annotations)
    return manifest


def test_a_backfiller_cannot_escape_by_declaring_a_later_end():
    world = draining(runtime=1000).add(batch("filler", 100))
    world.add(edited(world.get("filler"), expected_runtime_seconds=50_000))
    assert world.advance(700).end("old-0").evicted == ["filler"]


def test_an_edit_of_a_runtime_moves_the_expected_start():
    world = draining(runtime=1000)
    world.add(edited(world.get("old-0"), expected_runtime_seconds=2000))
    assert world.status("g")["reservation"]["expectedStart"] == timestamp(START + 2000)


def test_a_reservation_that_ran_out_under_an_earlier_leader_lapses():
    world = draining(profiles=rules(maxReservationSeconds=1000)).add(batch("lone"))
    world.now += 1000
    assert world.restart().bound("lone")


def test_a_stored_time_that_is_no_time_is_ignored():
    world = draining()
    world.status("g")["reservation"]["since"] = "2027-01-15T23:59:60Z"
    assert world.restart().status("g")["reservation"]["since"] == timestamp(world.now)


def test_a_reservation_ends_when_the_pod_that_its_gang_must_be_near_is_gone():
    waiting = gang("g", 2, affinity=near({"app": "cache"}, ZONE))
    cache = [node("cpus", zone="z"), pod("cache", node="cpus", labels={"app": "cache"})]
    world = World(*slots(2, zone="z"), *cache, *running("old", 1, batch), *waiting).advance(300)
    assert not world.add(batch("lone")).bound("lone")
    assert world.delete("cache").bound("lone")


def test_a_reservation_that_waits_for_devices_is_not_retried_for_a_moment_that_has_passed():
    def claiming(*pods):
        return [each for one in pods for each in with_own_claim(one, request(1))]

    nodes = [each for at in "ab" for each in (node(at), resource_slice(at, 1))]
    world = World(device_class(), *nodes, *claiming(batch("old", gpus=0)))
    world.add(pod_group("g", 2), *claiming(*members("g", 2, priority=HIGH, preemptionPolicy="Never")))
    attempts = world.advance(290).end("old").attempts
    assert world.advance(20).attempts <= attempts + 1
    assert len(release_claims(world).bound("g")) == 2
