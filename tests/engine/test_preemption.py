"""Who is evicted for whom."""

import random

import pytest

from muster.engine import Evict
from muster.objects.pod import PREEMPTION_REASON
from tests.builders import ZONE, manifest, node, pod, pod_group
from tests.device_builders import device_class, resource_slice, with_own_claims
from tests.engine.cast import HIGH, annotated, gang, near, placed_gang, role, rules, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.world import World, members, owned_by

URGENT = pod("high", gpus=1, priority=HIGH)
GUARDED = {"labels": {"app": "guarded"}}


def budget(allowed):
    spec, status = {"selector": {"matchLabels": GUARDED["labels"]}}, {"disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", "pdb", "default", spec=spec, status=status)


def victims(*manifests, **arguments):
    return sorted(World(*manifests, **arguments).evicted)


def test_equals_are_not_victims():
    assert not victims(*slots(2), *running("equal", 2, priority=HIGH), *gang("g", 2, priority=HIGH))


def test_a_gang_preempts_only_for_members_that_exist():
    assert not victims(*slots(3), *running("low", 3), *gang("g", 2, minimum=3, priority=HIGH))


def test_a_gang_preempts_with_the_priority_of_its_lowest_member():
    mixed = [*gang("g", 1, minimum=2, priority=HIGH), pod("g-low", gpus=1, group="g")]
    assert not victims(*slots(2), *running("middle", 2, priority=1), *mixed)


def test_budgets_count_before_priority():
    pods = [pod("guarded", gpus=1, node="n0", **GUARDED), pod("middle", gpus=1, node="n1", priority=1)]
    assert victims(*slots(2), budget(0), *pods, URGENT) == ["middle"]
    assert victims(*slots(2), budget(1), *pods, URGENT) == ["guarded"]


def test_a_budget_is_shared_by_all_the_victims_of_a_gang():
    pods = [*running("guarded", 2, **GUARDED), pod("middle", gpus=1, node="n2", priority=1)]
    assert "middle" in victims(*slots(3), budget(1), *pods, *gang("g", 2, priority=HIGH))


def test_members_that_would_go_with_their_gang_count_against_budgets():
    low = [*placed_gang("low", ["n0"], minimum=2), pod("low-1", node="cpu", group="low", **GUARDED)]
    middle = pod("middle", gpus=1, node="n1", priority=1)
    assert victims(*slots(2), node("cpu"), budget(0), *low, middle, URGENT) == ["middle"]


def test_priority_counts_before_broken_gangs():
    middle = pod("middle", gpus=1, node="n2", priority=1)
    assert victims(*slots(3), *placed_gang("low", ["n0", "n1"]), middle, URGENT) == ["low-0", "low-1"]


@pytest.mark.parametrize("seed", range(4))
def test_a_spare_member_goes_before_a_gang_is_broken(seed):
    tight, loose = placed_gang("tight", ["n0", "n1"]), placed_gang("loose", ["n2", "n3", "n4"], minimum=2)
    [victim] = victims(*slots(5), *tight, *loose, URGENT, seed=seed)
    assert victim.startswith("loose")


@pytest.mark.parametrize("seed", range(4))
def test_the_only_member_of_a_role_is_not_spare(seed):
    leader = pod("leader", gpus=1, node="n2", group="low", labels={"role": "leader"})
    low = [pod_group("low", 2, roles=[role("leader", 1)]), leader, *running("low", 2, group="low")]
    assert victims(*slots(3), *low, URGENT, seed=seed) in (["low-0"], ["low-1"])


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_pod_is_spared_if_the_gang_that_must_go_anyway_leaves_room_enough(seed):
    low = [*placed_gang("low", ["n0", "n1", "n2"]), pod("lone", gpus=1, node="n3")]
    assert victims(*slots(4), *low, *gang("g", 3, priority=HIGH), seed=seed) == ["low-0", "low-1", "low-2"]


@pytest.mark.parametrize(("evict_broken_gangs", "count"), [(True, 3), (False, 1)])
def test_the_profile_of_a_broken_gang_says_whether_it_goes_whole(evict_broken_gangs, count):
    profiles = {"theirs": rules(evictBrokenGangs=evict_broken_gangs)["muster"]}
    low = placed_gang("low", ["n0", "n1", "n2"], scheduler="theirs")
    world = World(*slots(3), *low, URGENT, profiles=profiles)
    assert (len(world.evicted), world.writes["Evict"]) == (count, 1)


def test_a_gang_is_not_broken_if_a_member_that_would_go_with_it_ranks_too_high():
    mixed = [
        *placed_gang("low", ["n0"], minimum=2),
        pod("peer", gpus=1, node="n1", group="low", priority=HIGH),
    ]
    assert not victims(*slots(2), *mixed, URGENT)


def test_a_member_never_evicts_its_own_gang():
    assert not victims(
        *slots(2), *placed_gang("g", ["n0", "n1"]), pod("g-2", gpus=1, group="g", priority=HIGH)
    )


def test_nobody_is_evicted_for_a_plan_in_which_a_member_relies_on_a_victim():
    cache = pod("cache", gpus=2, node="a", labels={"app": "cache"})
    follower = pod("follower", cpu=1, group="g", priority=HIGH, affinity=near({"app": "cache"}, ZONE))
    assert not victims(node("a", gpus=2, zone="z"), cache, follower, *gang("g", 1, minimum=2, priority=HIGH))


def test_a_gang_of_two_shapes_that_no_evictions_would_fit_is_not_said_to_need_more_search():
    launcher = pod("launcher", cpu=1, group="g", priority=HIGH)
    world = World(*slots(30), *running("low", 30), launcher, *gang("g", 31, minimum=32, priority=HIGH))
    seen = []
    world.scheduler.preview(
        world.get("launcher")["metadata"]["uid"], lambda trace: seen.append((trace.message, trace.effort))
    )
    [(message, effort)] = seen
    assert "No evictions would make room" in message
    assert effort < 500


def test_a_gang_that_waits_for_victims_moves_when_room_opens_elsewhere():
    world = World(*slots(2), *running("low", 2), *gang("g", 2, priority=HIGH))
    assert (world.status("g")["phase"], world.status("g")["reason"]) == ("Scheduling", "Preempting")
    assert sorted(world.add(*slots(2, "new")).bound("g").values()) == ["new0", "new1"]
    assert len(world.let_victims_go().add(*members(None, 2, prefix="lone", gpus=1)).bound()) == 4


def test_the_wait_for_a_victim_starts_to_time_out_only_after_its_grace_period():
    world = World(*slots(2), *running("low", 2, terminationGracePeriodSeconds=3600), URGENT)
    assert len(world.advance(3600 + 59).evicted) == 1
    assert len(world.advance(1).evicted) == 2


def test_a_refused_eviction_is_reported_and_tried_again():
    world = World(*slots(2), *placed_gang("low", ["n0", "n1"]))
    world.refuses = lambda verb, name: verb == "evict"
    assert world.add(URGENT).condition("high")["reason"] == "SchedulerError"
    assert world.status("low")["phase"] == "Running"
    world.refuses = lambda verb, name: False
    assert list(world.advance(1).let_victims_go().bound()) == ["high"]
    assert_nothing_is_left(world)


def decide(world, *manifests):
    """The decisions that the manifests lead to, not carried out."""
    world.add(*manifests, settle=False).deliver()
    while world.step():
        pass
    return world.scheduler.take_decisions()


def test_an_eviction_is_called_off_if_its_preemptor_goes_first():
    world = World(*slots(1), *running("low", 1))
    [evict] = [each for each in decide(world, URGENT) if isinstance(each, Evict)]
    world.delete("high").carry_out(evict)
    assert not world.settle().evicted


def test_victims_that_were_being_bound_are_scheduled_again_if_their_eviction_is_called_off():
    world = World(*slots(2))
    late = [*decide(world, *gang("low", 2)), *decide(world, URGENT)]
    assert any(isinstance(each, Evict) for each in late)
    world.delete("high")
    for decision in late:
        world.carry_out(decision)
    assert set(world.advance(1).bound()) == {"low-0", "low-1"}


def test_a_successor_finishes_the_eviction_of_a_gang_that_was_marked():
    group, *low = placed_gang("low", ["n0", "n1"])
    mark = {"type": "DisruptionTarget", "status": "True", "reason": PREEMPTION_REASON, "message": "muster: x"}
    low[0]["status"] = {"phase": "Running", "conditions": [mark]}
    nominee = URGENT | {"status": {"nominatedNodeName": "n0"}}
    world = World(*slots(2), group, *low, nominee, settle=False).restart()
    assert sorted(world.evicted) == ["low-0", "low-1"]


def half_bound(name, at):
    return [*placed_gang(name, [at], minimum=2), pod(f"{name}-1", gpus=1, group=name)]


def test_of_two_half_bound_gangs_the_younger_yields():
    world = World(*half_bound("old", "n0")).advance(10).add(*half_bound("young", "n1"), *slots(2))
    assert world.evicted == ["young-0"]
    assert set(world.let_victims_go().bound()) == {"old-0", "old-1"}


def test_a_half_bound_gang_does_not_yield_to_one_that_it_would_not_complete():
    assert not World(*gang("old", 3)).advance(10).add(*half_bound("young", "n1"), *slots(2)).evicted


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_has_started_does_not_yield_when_it_loses_a_member(restarts, is_replaced):
    world = World(node("big", gpus=2), node("n0", gpus=1), *gang("old", 2, gpus=2)).advance(10)
    world.add(*gang("young", 3)).advance(10)
    lost = next(name for name, at in world.bound().items() if at == "n0")
    world.delete("n0", kind="Node").delete(lost)
    if is_replaced:
        world.add(pod("young-3", gpus=1, group="young"))
    world.add(pod_group("old", 1), settle=False)
    assert not (world.restart() if restarts else world.settle()).evicted


def test_a_successor_finishes_the_eviction_of_a_broken_gang_though_the_preemptor_is_bound():
    world = World(*slots(3), *placed_gang("low", ["n0", "n1", "n2"]), URGENT)
    first = world.evicted[0]
    for name in world.evicted[1:]:
        del world.get(name)["metadata"]["deletionTimestamp"]
    world.delete(first, settle=False).add(pod("high", gpus=1, node=f"n{first[-1]}"), settle=False)
    assert len(world.restart().terminating()) == 2


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
def test_a_gang_that_is_preempted_has_not_ended_and_starts_again_whole(phase):
    first, second, third, fourth = owned_by("job", *members("low", 4, gpus=1))
    world = (
        World(*slots(2), pod_group("low", 2), first, second).add(URGENT).end("low-0", "low-1", phase=phase)
    )
    assert (world.status("low")["phase"], world.status("low")["reason"]) == ("Pending", "WaitingForMembers")
    assert not world.add(third, fourth).bound("low")
    assert len(world.end("high").bound("low")) == 2


def test_a_preemptor_is_woken_when_the_member_that_shielded_a_gang_has_gone():
    mixed = [*placed_gang("low", ["n0"], minimum=2), pod("peer", node="cpu", group="low", priority=HIGH)]
    world = World(*slots(1), node("cpu"), *mixed).add(URGENT)
    assert not world.evicted
    assert world.delete("peer").evicted == ["low-0"]


def test_a_gang_whose_first_member_finds_a_free_device_preempts_for_the_rest():
    nodes = [each for name in "abc" for each in (node(name), resource_slice(name, 1))]
    world = World(device_class(), *nodes, *with_own_claims(members(None, 2, prefix="low")))
    world.add(pod_group("g", 3), *with_own_claims(members("g", 3, priority=HIGH)))
    assert sorted(world.evicted) == ["low-0", "low-1"]


@pytest.mark.parametrize("declared_by", ["group", "annotation"])
def test_pods_that_became_a_gang_after_an_earlier_preemption_go_whole(declared_by):
    group, *pods = placed_gang("v", ["n0", "n1"], priority=1)
    late = [group]
    if declared_by == "annotation":
        pods = owned_by("v", *running("v", 2, priority=1))
        late = annotated("v", 2, 2, priority=1)
        for index, each in enumerate(late):
            each["spec"]["nodeName"] = f"n{index}"
    world = World(*slots(3), *pods, pod("least", gpus=1, node="n2"), URGENT).let_victims_go()
    world.add(*late).add(pod("next", gpus=1, priority=HIGH))
    assert sorted(world.evicted) == ["least", "v-0", "v-1"]


def crowded(seed):
    """A few nodes, nearly full of pods of mixed sizes and priorities, and a high gang of mixed sizes."""
    rng, manifests = random.Random(seed), []
    for name in "abcd"[: rng.randint(2, 4)]:
        manifests.append(node(name, gpus=(left := rng.randint(3, 8))))
        while left:
            left -= (size := rng.randint(1, min(left, 4)))
            if rng.random() < 0.85:
                manifests.append(pod(f"{name}{left}", gpus=size, node=name, priority=rng.randint(0, 3)))
    pods = [pod(f"g-{i}", gpus=rng.randint(1, 5), group="g", priority=HIGH) for i in range(rng.randint(2, 4))]
    return World(*manifests, pod_group("g", len(pods)), *pods)


@pytest.mark.parametrize("upset", ["restart", "newcomer"])
def test_a_plan_that_still_fits_is_kept(upset):
    worlds = [world for world in map(crowded, range(100)) if world.evicted]
    assert len(worlds) > 30
    for world in worlds:
        evicted, nominated = list(world.evicted), world.get("g-0")["status"]["nominatedNodeName"]
        world.restart() if upset == "restart" else world.add(pod("agent", node=nominated, priority=HIGH))
        assert world.evicted == evicted
        assert world.let_victims_go().bound("g")
        assert world.evicted == evicted


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_has_evicted_starts_though_the_surplus_of_its_min_resources_is_taken(restarts):
    world = World(node("a", cpu="4"), node("b", cpu="1"), pod("low", cpu="4", node="a"))
    world.add(pod_group("g", 2, minResources={"cpu": "5"}), *members("g", 2, cpu="2", priority=HIGH))
    world.add(pod("equal", cpu="1", priority=HIGH))
    if restarts:
        world.restart()
    assert world.let_victims_go().bound() == {"g-0": "a", "g-1": "a", "equal": "b"}
