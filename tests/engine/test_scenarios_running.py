import pytest

from tests.builders import pod, pod_group
from tests.engine.cast import annotated, gang, slots
from tests.world import World, members, owned_by


def job_pods(job, count, start=0):
    return owned_by(job, *members("g", count, start, prefix=job, gpus=1, restartPolicy="Never"))


@pytest.mark.parametrize("restarts", [False, True])
def test_a_replacement_joins_a_member_that_runs_and_one_that_succeeded(restarts):
    world = World(*slots(3), *gang("g", 3)).advance(10).end("g-0").end("g-1", phase="Failed").advance(10)
    if restarts:
        world.restart()
    assert set(world.add(pod("g-3", gpus=1, group="g")).bound()) == {"g-2", "g-3"}


def test_a_gang_that_loses_a_spare_member_is_still_running():
    status = World(*slots(3), *gang("g", 3, minimum=2)).end("g-0", phase="Failed").status("g")
    assert (status["phase"], status["running"], status["failed"]) == ("Running", 2, 1)


@pytest.mark.parametrize("keeps_history", [False, True])
def test_a_finished_gang_stays_finished_and_the_next_run_starts_whole(keeps_history):
    world = World(*slots(2), pod_group("g", 2), *job_pods("first", 2)).advance(10).end("first-0", "first-1")
    if not keeps_history:
        world.delete("first-0").delete("first-1")
    assert world.advance(600).restart().status("g")["phase"] == "Finished"
    assert len(world.add(*members(None, 2, prefix="lone", gpus=1)).bound()) == 2
    assert not world.delete("lone-0").add(*job_pods("second", 1)).bound("second")
    assert not world.add(*job_pods("second", 1, start=1)).bound("second")
    assert len(world.delete("lone-1").bound("second")) == 2
    assert (world.status("g")["phase"], world.status("g")["succeeded"]) == ("Running", 0)


def test_a_refused_binding_is_retried_and_keeps_its_room_meanwhile():
    world = World(*slots(3))
    world.refuses = lambda verb, name: (verb, name) == ("bind", "g-1")
    world.add(*gang("g", 3)).add(pod("lone", gpus=1)).advance(30)
    assert set(world.bound()) == {"g-0", "g-2"}
    assert world.gang_message("g").startswith("2 of 3 members are bound")
    world.refuses = lambda verb, name: False
    assert set(world.advance(10).bound()) == {"g-0", "g-1", "g-2"}


def test_a_member_whose_node_vanishes_is_placed_elsewhere():
    world = World(*slots(3))
    world.refuses = lambda verb, name: (verb, name) == ("bind", "g-1")
    [lost] = {"n0", "n1", "n2"} - set(world.add(*gang("g", 3)).bound().values())
    world.refuses = lambda verb, name: False
    world.delete(lost, kind="Node").advance(10)
    assert world.gang_message("g").startswith("2 of 3 members are bound")
    assert world.add(*slots(1, "new")).bound()["g-1"] == "new0"


def test_a_half_bound_gang_is_completed_after_a_restart_before_an_older_rival():
    world = World(*gang("rival", 2)).advance(10)
    bound = [pod(f"g-{index}", gpus=1, group="g", node=f"n{index}") for index in range(2)]
    world.add(*slots(4), pod_group("g", 4), *bound, *members("g", 2, 2, gpus=1), settle=False).restart()
    assert set(world.bound()) == {"g-0", "g-1", "g-2", "g-3"}
    assert not world.advance(3600).evicted


def test_the_last_completions_of_a_job_bind_though_they_are_fewer_than_the_minimum():
    world = World(*slots(4), pod_group("g", 4), *job_pods("job", 4)).advance(10)
    world.end(*world.bound()).advance(10).add(*job_pods("job", 2, start=4))
    assert set(world.bound()) == {"job-4", "job-5"}


def test_overlapping_runs_of_a_cron_job_are_separate_gangs():
    first, second = annotated("first", 2, minimum=2), annotated("second", 2, minimum=2)
    world = World(*slots(3)).add(first[0]).add(second[0]).add(first[1]).add(second[1])
    assert set(world.bound()) == {"first-0", "first-1"}
    assert set(world.end("first-0").bound()) == {"first-1", "second-0", "second-1"}
