"""Defragmentation: pods that have opted in are moved for work that only fragmentation blocks."""

import os
import random
import re

import pytest

from muster.engine import Evict
from tests.builders import GPU, HOSTNAME, node, pod, team_queue
from tests.engine.cast import HIGH, away_from, declared, gang
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.notebooks import Fragmented, budget, notebook, scattered
from tests.engine.oracle import name, node_of
from tests.engine.teams import gpus_of

HISTORIES = int(os.environ.get("MUSTER_HISTORIES", "150"))


def whole_nodes(count=2):
    return gang("g", count, gpus=4)


def planned(message):
    return dict(re.findall(r"default/(\S+) from \S+ to (\w+)", message))


def test_two_moves_start_a_gang_and_each_replacement_lands_where_it_was_planned():
    world = Fragmented(*scattered(6), budget(2), *whole_nodes())
    assert not world.advance(299).evicted
    plan = planned(world.advance(1).gang_message("g"))
    assert (len(plan), len(world.evicted)) == (2, 1)
    bound = {key.partition(".")[0]: at for key, at in world.finish_moves().advance(3600).bound().items()}
    assert (len(world.bound("g")), len(world.evicted)) == (2, 2)
    assert {key: bound[key] for key in plan} == plan
    assert_nothing_is_left(world)


def test_a_pod_waits_before_anything_is_moved_for_it_and_the_moves_are_the_fewest():
    pods = [notebook(f"small{index}", "a") for index in range(2)] + [notebook("large", "b", gpus=2)]
    world = Fragmented(*(node(at, gpus=4) for at in "ab"), *pods).advance(1000).add(pod("p", gpus=4))
    assert not world.advance(59).evicted
    assert (world.advance(1).finish_moves().evicted, world.bound()["p"]) == (["large"], "b")


def test_report_mode_only_says_which_moves_would_do():
    world = Fragmented(*scattered(3), *whole_nodes(), mode="Report").advance(3600)
    assert "It would start if these pods were moved: " in world.gang_message("g")
    assert (len(planned(world.gang_message("g"))), world.evicted, world.scheduler.view().holds()) == (
        2,
        [],
        [],
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"annotations": declared(movable="false")},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}},
        {"annotations": declared(min_member=1)},
        {"kind": "Job"},
        {"priority": HIGH},
        {"scheduler": "other"},
        {"volumes": [{"name": "scratch", "emptyDir": {}}]},
        {"volumes": [{"name": "host", "hostPath": {"path": "/data"}}]},
        {"affinity": away_from({"app": "notebook"})},
    ],
    ids=str,
)
def test_who_is_never_moved(fields):
    assert not Fragmented(*scattered(3, **fields), pod("p", gpus=4)).advance(3600).evicted


def test_a_pod_that_opts_in_later_is_moved_then():
    world = Fragmented(*scattered(2, annotations=declared(movable="false")), pod("p", gpus=4)).advance(3600)
    world.get("nb1")["metadata"]["annotations"] |= declared(movable="true")
    assert world.add(world.get("nb1")).evicted == ["nb1"]


def test_nobody_is_moved_into_room_that_is_not_free_now():
    pods = [notebook("x", "a", gpus=3), notebook("y", "b", gpus=2), notebook("z", "c", gpus=3)]
    assert not Fragmented(*(node(at, gpus=4) for at in "abc"), *pods, pod("p", gpus=4)).advance(3600).evicted


def test_a_pod_that_cannot_go_elsewhere_gives_way_to_one_that_can():
    pinned = [node("pinned", gpus=4), notebook("stays", "pinned", nodeSelector={HOSTNAME: "pinned"})]
    assert Fragmented(*pinned, *scattered(1), pod("p", gpus=4)).advance(300).evicted == ["nb0"]


def test_a_budget_must_allow_all_the_moves_of_a_plan():
    world = Fragmented(*scattered(4), budget(1), *whole_nodes()).advance(3600)
    assert not world.evicted
    assert len(world.add(budget(2)).finish_moves().bound("g")) == 2


@pytest.mark.parametrize(("args", "moved"), [({"maxMovesPerPlan": 1}, 0), ({"maxMovesPerHour": 3}, 2)])
def test_moves_are_bounded(args, moved):
    world = Fragmented(*scattered(8), *whole_nodes(), *gang("next", 2, gpus=4), **args)
    assert len(world.advance(300).finish_moves().advance(3000).evicted) == moved
    assert len(world.advance(601).finish_moves().evicted) == 2 * moved


def test_a_pod_under_two_budgets_is_never_moved():
    second = budget(2)
    second["metadata"]["name"] = "second"
    assert not Fragmented(*scattered(2), budget(2), second, pod("p", gpus=4)).advance(3600).evicted


def test_while_moves_cannot_succeed_they_are_only_reported():
    world = Fragmented(*scattered(2), pod("p", gpus=4)).advance(299)
    world.scheduler.suspend_moves("muster may not evict")
    assert world.advance(599).message("p").endswith("No pod is moved: muster may not evict.")
    assert (len(world.evicted), len(world.advance(1).evicted)) == (0, 1)


def under_way():
    world = Fragmented(*scattered(4), *whole_nodes()).advance(300)
    return world, planned(world.gang_message("g"))


def test_both_ends_are_held_meanwhile():
    world, _ = under_way()
    world.add(*(pod(f"other{index}", gpus=1) for index in range(12)))
    assert (len(world.bound("other")), len(world.finish_moves().bound("g")), len(world.bound("nb"))) == (
        4,
        2,
        4,
    )


@pytest.mark.parametrize("fault", ["never comes", "differs", "budget", "destination", "restart", "unwanted"])
def test_a_fault_ends_the_plan_and_nobody_is_moved_twice(fault):
    world, plan = under_way()
    [first] = world.evicted
    [second] = plan.keys() - {first}
    match fault:
        case "never comes":
            world.replaced.add(first)
        case "differs":
            world.replace(nodeSelector={"absent": ""})
        case "budget":
            world.refuses = lambda verb, key: verb == "dry-run eviction"
        case "destination":
            world.delete(plan[second], kind="Node")
        case "restart":
            world.restart()
        case "unwanted":
            world.delete("g-0", "g-1")
    for _ in range(10):
        world.finish_moves().advance(400)
    moved = [each.partition(".")[0] for each in world.evicted]
    assert (len(moved), world.scheduler.view().holds()) == (len(set(moved)), [])
    assert bool(world.bound("g")) == (fault not in ("budget", "unwanted"))
    assert_nothing_is_left(world)


def test_a_moved_pod_keeps_its_queues_quota():
    world = Fragmented(*scattered(2, namespace="a"), team_queue("a", limit=2), team_queue("b"))
    world.add(pod("waiting", gpus=1, namespace="a"), pod("p", gpus=4, namespace="b")).advance(300)
    assert (len(world.finish_moves().bound("nb")), world.bound("waiting"), len(world.bound("p"))) == (
        2,
        {},
        1,
    )


class History(Fragmented):
    def __init__(self, seed):
        self.rng, self.moves = random.Random(seed), 0
        super().__init__(*(node(f"n{index}", gpus=4) for index in range(5)), seed=seed, minPodAgeSeconds=50)

    def play(self):
        rng = self.rng
        for step in range(30):
            match rng.randrange(10):
                case 0 | 1 | 2:
                    self.add(notebook(f"nb{step}", gpus=rng.choice((1, 1, 2))))
                case 3:
                    self.add(
                        *rng.choice(([pod(f"p{step}", gpus=rng.randint(3, 4))], gang(f"g{step}", 2, gpus=4)))
                    )
                case 4:
                    self.delete(*(name(each) for each in rng.sample(self.all(), min(len(self.all()), 1))))
                case 5:
                    self.add(budget(rng.randrange(3)))
                case 6:
                    self.restart()
                case _:
                    self.replace().let_victims_go() if rng.random() < 0.5 else self.replace()
            self.advance(rng.choice((1, 20, 100)))

    def carry_out(self, decision):
        if isinstance(decision, Evict):
            [victim], holds = decision.victims, self.scheduler.view().holds()
            held = [(each, at) for hold in holds for each, at in hold.pods]
            [to] = [at for each, at in held if each.uid == f"{victim.pod.uid}/next"]
            there = [each for each in self.all() if node_of(each) == to]
            taken = sum(map(gpus_of, there)) + sum(each.requests.get(GPU) for each, at in held if at == to)
            assert (decision.is_move, to != victim.node_name, taken <= 4) == (True, True, True)
            for each in self.all("PodDisruptionBudget"):
                assert each["status"]["disruptionsAllowed"] > len(decision.later), "a budget is overdrawn"
            self.moves += 1
        super().carry_out(decision)


def test_no_pod_is_moved_without_a_destination_or_against_a_budget_and_moves_stop():
    moves = 0
    for seed in range(HISTORIES):
        try:
            world = History(seed)
            world.play()
            for _ in range(20):
                before = world.finish_moves().moves
                for _ in range(30):
                    world.advance(50).finish_moves()
                if world.moves == before:
                    break
            else:
                raise AssertionError("the moves do not stop")
            moves += world.moves
            assert_nothing_is_left(world)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert moves > HISTORIES / 4, "the histories have become too tidy"
