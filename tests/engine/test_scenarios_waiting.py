from tests.builders import pod
from tests.engine.cast import HIGH, batch, gang, running, slots
from tests.world import World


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
