import pytest

from muster.objects.times import timestamp
from tests.builders import GPU, RACK, node, pod
from tests.engine.cast import HIGH, batch, declared, gang, racks, rules, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import START, World


def test_a_stream_of_lone_pods_does_not_starve_a_gang():
    world = World(*slots(4), *running("old", 4, batch), *gang("g", 4))
    world.advance(100).end("old-0").add(batch("early"))
    assert "early" in world.bound()
    for index, name in enumerate(world.advance(200).bound()):
        assert not world.bound("g")
        world.advance(60).end(name).add(batch(f"late-{index}"))
    assert set(world.bound()) == {"g-0", "g-1", "g-2", "g-3"}


def test_room_is_kept_from_the_start_for_a_high_gang_that_never_preempts():
    world = World(
        *slots(4), *running("old", 4, batch), *gang("g", 4, priority=HIGH, preemptionPolicy="Never")
    )
    for index in range(4):
        world.end(f"old-{index}").add(batch(f"new-{index}"))
    assert set(world.bound()) == {"g-0", "g-1", "g-2", "g-3"}
    assert not world.evicted


def test_a_short_pod_backfills_and_the_gang_starts_no_later():
    world = World(*slots(4), *running("old", 3, batch, runtime=3900), *gang("g", 4)).advance(300)
    world.add(batch("silent"), batch("long", runtime=3601), batch("short", runtime=300))
    assert set(world.bound()) == {"old-0", "old-1", "old-2", "short"}
    assert "kept for gang default/g" in world.advance(300).end("short").message("silent")
    assert len(world.advance(3300).end("old-0", "old-1", "old-2").bound("g")) == 4


def test_nothing_is_kept_for_a_gang_that_a_service_is_in_the_way_of():
    world = World(*slots(4), *running("old", 3, batch), pod("web", gpus=1, node="n3"), *gang("g", 4))
    world.advance(3600).end("old-0").add(batch("new"))
    assert "new" in world.bound()
    assert "reservation" not in world.status("g")


DAY = 86400


def test_nothing_is_kept_behind_a_pod_that_declares_that_it_will_outlast_the_reservation():
    world = World(*slots(4), batch("week", 7 * DAY, node="n0"), *gang("g", 4)).advance(6 * DAY)
    assert world.add(batch("small", 60)).bound("small")
    assert "reservation" not in world.end("small").status("g")
    assert world.advance(30).status("g")["reservation"]["expectedStart"] == timestamp(START + 7 * DAY)
    assert len(world.advance(DAY - 30).end("week").bound("g")) == 4


@pytest.mark.parametrize("restarts", [False, True])
def test_no_reservation_is_renewed_behind_a_pod_that_outlasted_the_last(restarts):
    world = World(*slots(3), batch("endless", node="n0"), *gang("g", 3)).advance(DAY + 300)
    world = world.restart() if restarts else world
    assert world.advance(DAY / 2).add(batch("small")).bound("small")
    assert "reservation" in world.end("endless").status("g")


@pytest.mark.parametrize(
    ("large", "profiles"),
    [
        (pod("large", gpus=8, annotations=declared(min_member=1)), None),
        (batch("large", gpus=8), rules(reserveForLonePods=True)),
    ],
    ids=["a gang of one", "a lone batch pod"],
)
def test_one_large_pod_can_reserve_against_a_stream_of_small_ones(large, profiles):
    old = [batch(f"small-{index}", node="a") for index in range(8)]
    world = World(node("a", gpus=8), *old, large, profiles=profiles).advance(300)
    for index in range(8):
        world.add(batch(f"small-{8 + index}")).end(f"small-{index}")
    assert list(world.bound()) == ["large"]
    assert_nothing_is_left(world)


@pytest.mark.parametrize(("size", "hours"), [(2, 3), (8, 4)])
def test_the_expected_start_allows_for_the_work_that_is_ahead(size, hours):
    world = World(*slots(8), *(batch(f"p{index}", 3600) for index in range(30))).advance(1)
    start = timestamp(START + hours * 3600)
    assert world.add(*gang("g", size)).advance(300).status("g")["reservation"]["expectedStart"] == start
    assert f"the start is estimated at {start}" in world.gang_message("g")


def test_there_is_no_expected_start_behind_queued_work_that_declares_nothing():
    world = World(*slots(2), *running("old", 2, batch, runtime=3600), batch("ahead")).advance(1)
    assert "expectedStart" not in world.add(*gang("g", 2)).advance(300).status("g")["reservation"]


def test_kept_room_is_named_first_and_is_not_called_insufficient():
    nodes = [node(name, cpu=4, gpus=1) for name in "abc"]
    world = World(*nodes, batch("old", node="a"), *gang("g", 3, cpu=4)).advance(300)
    world.add(pod("p", cpu=1), *gang("next", 2, cpu=1))
    assert world.message("p").startswith(
        "The room that is free is kept for gang default/g. "
        "0/3 nodes are available: 3 node(s) had room that is kept for others."
    )
    assert world.gang_message("next").startswith(
        "The room that is free is kept for gang default/g. 0 of 2 members fit. "
        f"0/3 nodes are available: 1 Insufficient {GPU}, 2 node(s) had room that is kept for others."
    )


@pytest.mark.parametrize(
    ("waiting", "sentence"),
    [
        (gang("g", 2, gpus=2), "Enough is free in total, but no set of nodes has it"),
        (gang("g", 3, spec={"topology": {"required": RACK}}), f"in total, but not within any one {RACK}."),
    ],
)
def test_a_gang_that_fits_in_total_but_on_no_set_of_nodes_is_told_that(waiting, sentence):
    assert sentence in World(*racks(2, 2), *waiting).gang_message("g")
    assert "in total" not in World(*racks(1, 1), *waiting).gang_message("g")


def test_of_like_lone_pods_one_reserves_after_another():
    nodes = [node(at, gpus=2) for at in "ab"]
    old = [batch(f"old-{at}{index}", node=at) for at in "ab" for index in range(2)]
    large = [batch(f"large-{index}", gpus=2) for index in range(50)]
    world = World(*nodes, *old, *large, profiles=rules(reserveForLonePods=True)).advance(300)
    for first in ("large-0", "large-1"):
        [hold] = world.scheduler.view().holds()
        [(held, at)] = hold.pods
        assert held.name == first
        world.add(batch(f"small-{first}"))
        for name in [name for name, there in world.bound().items() if there == at]:
            world.end(name)
        assert world.bound(first)
    assert_nothing_is_left(world)
