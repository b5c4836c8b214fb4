"""Guarantees, borrowing and fair share: who is evicted for whom, and that it stops."""

import pytest

from muster.api.names import QUEUE_LABEL
from muster.engine import Answer
from tests.builders import GPU, HOSTNAME, manifest, node, pod, pod_group, team_queue
from tests.engine.cast import HIGH, near
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.teams import Shared, singles, team_gang

BATCH = {"restartPolicy": "Never"}


def cluster(gpus, **guarantees):
    return Shared(node("n", gpus=gpus), *(team_queue(name, each) for name, each in guarantees.items()))


def test_a_queue_borrows_what_is_idle_and_gives_back_only_what_is_wanted():
    world = cluster(8, a=4, b=4).add(*singles("a", 8))
    assert world.use() == {"a": 8}
    told = world.get(world.add(*singles("b", 2)).evicted[0])["status"]["conditions"][-1]["message"]
    assert told.endswith("to accommodate pod b/b-0, whose queue b takes back what it is guaranteed")
    assert (world.rest().use(), len(world.evicted)) == ({"a": 6, "b": 2}, 2)


def test_a_pod_that_straddles_its_guarantee_is_taken():
    world = cluster(8, a=3, b=5).add(*singles("a", 1, gpus=4), *singles("b", 1))
    assert world.add(*singles("b", 1, "large", gpus=4)).rest().use() == {"b": 5}
    assert world.evicted == ["a-0"]


def test_a_gang_goes_whole_although_its_queue_falls_below_its_guarantee_and_does_not_strike_back():
    world = cluster(8, a=4, b=4).add(*team_gang("b", "six", 6)).add(*team_gang("a", "four", 4)).rest()
    assert (world.use(), len(world.evicted)) == ({"a": 4}, 6)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_pod_that_reclaimed_is_not_evicted_by_its_own_queues_surplus(restarts):
    world = Shared(node("x", gpus=2), node("y", gpus=2), team_queue("a", 2), team_queue("b", 2))
    for team in "ab":
        world.add(*singles(team, 1, gpus=2, nodeSelector={HOSTNAME: "x"}))
        world.add(*team_gang(team, f"high-{team}", 2, gpus=2, priority=HIGH))
    evicted = len(world.rest().evicted)
    assert len((world.restart() if restarts else world).rest().evicted) == evicted <= 4
    assert list(world.bound().values()) == ["x"]


def test_only_a_gang_within_its_share_reclaims():
    world = cluster(8, a=0, b=0).add(*(each for name in "wxyz" for each in team_gang("a", name, 2)))
    world.add(*(each for size in (6, 5, 4, 3) for each in team_gang("b", f"of{size}", size))).rest()
    assert (len(world.bound("of4")), world.use(), len(world.evicted)) == (4, {"a": 4, "b": 4}, 4)


@pytest.mark.parametrize("runtime", [60, 3600])
def test_gangs_that_each_need_the_whole_cluster_take_turns(runtime):
    queues = (team_queue(name, 0, weight=10_000_000) for name in "ab")
    world, turns = Shared(node("n", gpus=8), *queues), ""
    for team in "ab":
        for index in range(4):
            world.advance(1).add(*team_gang(team, f"{team}{index}", 8, **BATCH))
    while running := list(world.bound()):
        turns += running[0][0]
        world.advance(runtime).end(*running)
    assert (turns[:2], sorted(turns[2:4]), sorted(turns[4:6]), world.evicted) == (
        "ab",
        ["a", "b"],
        ["a", "b"],
        [],
    )


def test_a_queue_within_its_share_is_safe_from_one_beyond_its_own():
    world = cluster(6, a=3, b=3, c=0).add(*singles("a", 5), *singles("c", 1))
    assert not world.add(*singles("a", 1, "more")).rest().evicted


def test_quota_that_no_node_can_give_evicts_nobody_and_says_so():
    taken = [
        each
        for at in "mn"
        for team, n in (("a", 6), ("c", 2))
        for each in singles(team, n, team + at, node=at)
    ]
    queues = [team_queue("a", 12), team_queue("b", 4), team_queue("c", 0)]
    world = Shared(
        node("m", gpus=8), node("n", gpus=8), *queues, *taken, *singles("b", 1, "four", gpus=4)
    ).rest()
    assert not world.evicted
    assert "the quota is there, but no pods that may be evicted would make room" in world.message("four-0")
    assert "Over their shares: c by 4." in world.message("four-0")
    assert world.add(*singles("b", 3)).rest().use() == {"a": 12, "b": 3, "c": 1}


def test_nobody_is_evicted_for_a_gang_that_affinity_would_keep_one_short():
    world = cluster(4, a=4, b=0).add(*singles("b", 4))
    needy = singles("a", 1, "needy", group="g", affinity=near({"app": "absent"}))
    assert not world.add(*team_gang("a", "g", 3, minimum=4), *needy).rest().evicted


def test_a_guarantee_beats_a_share_as_a_last_resort():
    queues = [team_queue("a", 4), team_queue("b", 0)]
    taken = [each for at in "mn" for each in singles("b", 1, at, node=at)]
    world = Shared(node("m", gpus=4), node("n", gpus=4), *queues, *taken, *singles("a", 1, gpus=4)).rest()
    assert (world.use(), len(world.evicted)) == ({"a": 4, "b": 2}, 1)


def test_a_spare_member_goes_first_and_then_the_least_work():
    world = cluster(12, a=0, b=2).add(*team_gang("a", "g", 10, minimum=9)).advance(100)
    world.add(*singles("a", 1, "old")).advance(100).add(*singles("a", 1, "young")).advance(100)
    assert [name[0] for name in world.add(*singles("b", 2)).rest().evicted] == ["g", "y"]


def test_a_gang_that_can_shrink_gives_one_member():
    world = cluster(11, a=0, b=1).add(*team_gang("a", "g", 11, minimum=1)).add(*singles("b", 1)).rest()
    assert (world.use(), len(world.evicted)) == ({"a": 10, "b": 1}, 1)


@pytest.mark.parametrize(
    ("gpus", "limit"), [(8, None), (16, 8)], ids=["nodes are full", "the parent's limit is"]
)
def test_siblings_divide_their_parents_share(gpus, limit):
    queues = [team_queue("lab", 2, limit), *(team_queue(name, 1, parent="lab") for name in ("alice", "bob"))]
    world = Shared(node("n", gpus=gpus), *queues, *singles("alice", 8)).add(*singles("bob", 8)).rest()
    assert (world.use(), len(world.evicted)) == ({"alice": 4, "bob": 4}, 4)


def test_what_is_not_guaranteed_is_divided_by_weight():
    world = Shared(node("n", gpus=10), team_queue("a", 2), team_queue("b", weight=3), *singles("a", 10))
    assert world.add(*singles("b", 10)).rest().use() == {"a": 4, "b": 6}


def test_pods_that_fit_nowhere_evict_nobody_and_idle_nothing():
    world = cluster(12, a=0, b=0, c=0).add(*singles("c", 12, nodeSelector={"absent": ""}), *singles("a", 12))
    assert (world.add(*singles("b", 12)).rest().use(), len(world.evicted)) == ({"a": 8, "b": 4}, 4)


def test_a_guarantee_that_cannot_be_met_takes_nothing():
    world = cluster(12, a=8, b=8, c=0).add(*singles("c", 12)).add(*team_gang("a", "ga", 8)).rest()
    assert (world.add(*team_gang("b", "gb", 8)).rest().use(), len(world.evicted)) == ({"a": 8, "c": 4}, 8)
    assert [key for key, each in world.scheduler.view().queues().items() if each.has_unmet_guarantee] == ["b"]


def test_a_waiting_pod_is_within_its_parents_guarantee_just_while_its_siblings_leave_room_in_it():
    def is_guaranteed():
        return world.scheduler.view().queues()["a"].has_unmet_guarantee

    queues = [team_queue("lab", 4), team_queue("a", parent="lab"), team_queue("b", parent="lab")]
    world = Shared(node("n", gpus=8), *queues, *singles("b", 3))
    world.add(*singles("a", 1, gpus=2, nodeSelector={"absent": ""}))
    assert not is_guaranteed()
    world.delete("b-0")
    assert is_guaranteed()
    world.add(*singles("b", 1))
    assert not is_guaranteed()
    world.delete("b-1")
    assert is_guaranteed()


def test_each_queue_on_a_node_gives_no_more_than_it_has_borrowed():
    world = cluster(6, a=2, b=1, c=1).add(*singles("b", 2, gpus=1)).advance(100).add(*singles("c", 2))
    world.add(pod("outsider", gpus=2, node="n", scheduler="other", priority=HIGH))
    assert world.add(*singles("a", 1, gpus=2)).rest().use() == {"a": 2, "b": 1, "c": 1, "default": 2}


@pytest.mark.parametrize(("gpus", "limit"), [(4, None), (12, 4)])
def test_priority_still_preempts_within_a_queue(gpus, limit):
    world = Shared(
        node("n", gpus=gpus), team_queue("a", 2, limit), team_queue("b", 2), *singles("a", 1, "low", gpus=4)
    )
    world.add(*singles("a", 1, "high", gpus=4, priority=HIGH)).restart().rest()
    assert (list(world.bound()), world.evicted) == (["high-0"], ["low-0"])


def test_priority_takes_another_queues_surplus_but_not_its_share():
    world = cluster(4, a=2, b=2).add(*singles("a", 4), *singles("b", 4, priority=HIGH)).rest()
    assert world.use() == {"a": 2, "b": 2}
    world = cluster(3, a=0, b=0).add(*singles("a", 3)).add(*singles("b", 3, priority=HIGH)).rest()
    assert world.use() == {"a": 1, "b": 2}


def test_a_pod_that_requests_nothing_counted_yields_only_to_priority():
    world = cluster(1, a=1, b=0).add(*singles("b", 1, gpus=0, cpu=4)).add(*singles("a", 1, cpu=1)).rest()
    assert not world.evicted
    assert world.add(*singles("a", 1, "high", cpu=1, priority=HIGH)).evicted == ["b-0"]


def test_a_limit_on_another_resource_voids_no_guarantee():
    limited = team_queue("c", resources=[{"name": "cpu", "limit": 1}])
    world = cluster(4, a=4, b=0).add(limited, *singles("b", 4, cpu="100m"))
    assert world.add(*singles("a", 4, cpu="100m")).rest().use() == {"a": 4}


def typed(model, **amounts):
    return {"name": GPU, "nodeSelector": {"gpu": model}} | amounts


def two_types(*queues):
    return Shared(
        node("h", gpus=4, labels={"gpu": "h100"}), node("t", gpus=20, labels={"gpu": "t4"}), *queues
    )


@pytest.mark.parametrize("untyped", [[], [{"name": GPU}]], ids=["only types are counted", "all GPUs are too"])
@pytest.mark.parametrize("selector", [{"gpu": "h100"}, {}], ids=["named", "not named"])
def test_a_guarantee_for_one_type_holds_whatever_is_borrowed_of_another(untyped, selector):
    world = two_types(
        team_queue("a", resources=[typed("h100", guaranteed=4)]), team_queue("b", resources=untyped)
    )
    world.add(*singles("a", 20, "t4", nodeSelector={"gpu": "t4"})).add(*singles("b", 4))
    assert world.add(*singles("a", 4, nodeSelector=selector)).rest().bound("a-") == {
        f"a-{index}": "h" for index in range(4)
    }
    assert world.queue_status("a")["resources"][0] == typed(
        "h100", guaranteed="4", used="4", share="4", pending="0"
    )


def test_a_pod_that_names_no_type_is_kept_off_one_that_is_at_its_limit():
    world = two_types(team_queue("a", resources=[typed("t4", limit=1)])).add(*singles("a", 6))
    assert sorted(world.bound().values()) == ["h"] * 4 + ["t"]
    assert "1 node(s) were of a type at the queue's limit" in world.message("a-5")


def test_young_work_is_safe_for_its_minimum_runtime_and_a_budget_only_ranks():
    budget = {"spec": {"selector": {"matchLabels": {"app": "x"}}}, "status": {"disruptionsAllowed": 0}}
    world = Shared(
        node("n", gpus=2),
        team_queue("a", 2),
        team_queue("b", minRuntimeSeconds=600),
        manifest("policy/v1", "PodDisruptionBudget", "x", "b", **budget),
        *singles("b", 1, "guarded", labels={"app": "x"}),
        *singles("b", 1, "bare"),
    )
    assert not world.advance(60).add(*singles("a", 1)).advance(539).evicted
    assert world.advance(1).evicted == ["bare-0"]
    assert world.add(*singles("a", 1, "second")).evicted == ["bare-0", "guarded-0"]


def test_a_gang_cannot_idle_another_teams_share():
    world = Shared(
        *(node(f"n{index}", gpus=8) for index in range(4)), team_queue("a", 16), team_queue("b", 16)
    )
    world.add(*singles("a", 1, **BATCH)).add(*team_gang("a", "all", 4, gpus=8)).advance(600)
    assert "reservation" in world.status("all")
    assert (len(world.add(*singles("b", 16)).bound("b-")), world.evicted) == (16, [])


def test_room_is_kept_at_once_from_weaker_queues():
    world = cluster(4, a=8, b=0).add(*singles("a", 2, "old", **BATCH))
    world.add(*team_gang("a", "g", 4)).add(*singles("b", 2))
    assert "kept for gang a/g" in world.message("b-0")
    assert len(world.end("old-0", "old-1").bound("g")) == 4
    assert_nothing_is_left(world)


def test_freed_room_goes_to_the_queue_that_is_due_it_however_long_the_others_line():
    world = cluster(4, a=0, b=0).add(team_queue("a", minRuntimeSeconds=9999), *singles("a", 20, **BATCH))
    world.advance(10).add(*singles("b", 20, **BATCH))
    assert world.end("a-0", "a-1", "a-2").use() == {"a": 2, "b": 2}


def test_a_nominee_does_not_wait_for_the_victims_of_a_later_one():
    world = cluster(4, a=0, b=4).add(*singles("a", 4)).add(*singles("b", 1, "first"))
    world.advance(20).add(*singles("b", 1, "second"))
    assert world.delete(world.evicted[0]).bound("first")
    assert (len(world.let_victims_go().bound("second")), len(world.evicted)) == (1, 2)


def test_a_borrowing_gang_is_not_shielded_by_a_member_that_asks_for_no_gpu():
    launcher = singles("a", 1, "launcher", gpus=0, cpu=1, group="g")
    world = cluster(8, a=0, b=8).add(*team_gang("a", "g", 2, minimum=3, gpus=4), *launcher)
    assert world.add(*singles("b", 8)).rest().use() == {"b": 8}


def test_no_backlog_that_wants_cpu_voids_a_guarantee_of_gpus():
    world = cluster(4, a=0, b=4).add(
        node("cpus", cpu=4), team_queue("c", resources=[{"name": "cpu", "limit": 99}])
    )
    on_cpus = {"gpus": 0, "cpu": 1, "nodeSelector": {HOSTNAME: "cpus"}}
    world.add(*singles("a", 4), *singles("b", 4, "cpu", **on_cpus), *singles("c", 50, **on_cpus))
    assert len(world.add(*singles("b", 4, cpu=1)).rest().bound("b-")) == 4


def test_a_gang_with_a_launcher_on_another_kind_of_node_reclaims_its_type():
    world = two_types(team_queue("a", resources=[typed("h100", guaranteed=4)]), team_queue("b"))
    world.add(node("cpus", labels={"gpu": "none"}), *singles("b", 4, nodeSelector={"gpu": "h100"}))
    launcher = singles("a", 1, "launcher", gpus=0, group="g", nodeSelector={"gpu": "none"})
    world.add(*team_gang("a", "g", 4, minimum=5, nodeSelector={"gpu": "h100"}), *launcher)
    assert world.rest().use() == {"a": 4}


@pytest.mark.parametrize("pinned", [False, True])
def test_a_gang_spans_types_within_the_limit_of_each(pinned):
    world = two_types(team_queue("a", resources=[typed("h100", limit=2), typed("t4", limit=2)]))
    pods = (
        singles("a", 2, each, group="g", nodeSelector={"gpu": each} if pinned else {})
        for each in ("h100", "t4")
    )
    world.add(pod_group("g", 4, namespace="a"), *(each for some in pods for each in some))
    assert sorted(world.bound().values()) == ["h", "h", "t", "t"]


@pytest.mark.parametrize(
    "extra",
    [{}, {"node": "n", "scheduler": "other", "gpus": 0}, {"labels": {QUEUE_LABEL: "small"}}],
    ids=["young", "another scheduler's", "in another queue"],
)
def test_one_extra_member_does_not_shield_a_borrowing_gang(extra):
    queues = [
        team_queue("a", minRuntimeSeconds=600),
        team_queue("small", 1, namespaces=["a"]),
        team_queue("b", 8),
    ]
    in_a = {"labels": {QUEUE_LABEL: "a"}}
    world = Shared(node("n", gpus=9), *queues, *team_gang("a", "g", 2, gpus=4, **in_a)).advance(600)
    world.add(*singles("a", 1, "extra", group="g", **in_a | extra)).add(*singles("b", 1, gpus=8))
    assert {"g-0", "g-1"} <= set(world.evicted)


def leader(team, gpus, wanted):
    group = pod_group(
        f"{team}-group", 1, namespace=team, minResources={GPU: wanted}, scheduleTimeoutSeconds=9999
    )
    return [group, *singles(team, 1, f"{team}-leader", gpus=gpus, group=f"{team}-group")]


def test_min_resources_counts_what_a_guarantee_can_take_back_and_no_promise_beyond_one():
    assert cluster(8, a=0, b=8).add(*singles("a", 8)).add(*leader("b", 1, 4)).rest().bound("b-leader")
    world = cluster(8, a=0, b=0).add(*leader("a", 0, 8)).add(*leader("b", 1, 2))
    assert set(world.bound()) == {"a-leader-0", "b-leader-0"}


def test_a_gang_evicts_for_several_members_on_one_node_with_an_extenders_consent():
    extender = {"urlPrefix": "http://extender.invalid", "preemptVerb": "preempt"}
    world = Shared(
        node("n", gpus=4), *singles("a", 4, node="n"), profiles={"muster": {"extenders": [extender]}}
    )
    world.extender = lambda question: Answer(
        victims={at: frozenset(pod.uid for pod in each.victims) for at, each in question.candidates.items()}
    )
    assert len(world.add(*team_gang("b", "g", 2, gpus=2, priority=HIGH)).evicted) == 4
