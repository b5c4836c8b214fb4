"""What a plan must take into account beyond the room on each node."""

import pytest

from muster.state.budgets import CHARGE_SECONDS
from tests.builders import manifest, pod
from tests.engine.cast import HIGH, slots
from tests.world import World

SEEDS = range(6)


# Budgets


def budget(app, allowed, **status):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed, **status}
    return manifest("policy/v1", "PodDisruptionBudget", app, "default", spec=spec, status=status)


def two_apps(allowed=1, **options):
    """Only its budget keeps the cheap app from losing all of its pods before the dear one loses any."""
    cheap = [pod(f"cheap-{i}", gpus=1, node=f"n{i}", labels={"app": "cheap"}) for i in range(3)]
    dear = [pod(f"dear-{i}", gpus=1, node=f"n{3 + i}", labels={"app": "dear"}, priority=1) for i in range(3)]
    budgets = [budget("cheap", allowed, currentHealthy=3), budget("dear", 1, currentHealthy=3)]
    return World(*slots(6), *cheap, *dear, *budgets, **options)


def urgent(index):
    return pod(f"urgent-{index}", gpus=1, priority=HIGH)


def losers(world):
    return [name.partition("-")[0] for name in world.evicted]


@pytest.mark.parametrize("seed", SEEDS)
def test_preemptors_that_arrive_together_do_not_spend_one_budget_twice(seed):
    assert losers(two_apps(seed=seed).add(urgent(0), urgent(1))) == ["cheap", "dear"]


def test_a_victim_that_has_gone_is_charged_until_the_status_shows_it():
    world = two_apps().add(urgent(0)).let_victims_go()
    assert losers(world.add(urgent(1))) == ["cheap", "dear"]


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_victim_that_the_status_shows_is_not_counted_twice(is_listed):
    world = two_apps(allowed=2).add(urgent(0))
    listed = dict.fromkeys(world.evicted if is_listed else (), "2027-01-15T08:00:00Z")
    world.add(budget("cheap", 1, currentHealthy=2, disruptedPods=listed))
    assert losers(world.add(urgent(1), urgent(2))) == ["cheap", "cheap", "dear"]


def test_a_status_that_shows_one_of_two_victims_leaves_the_other_charged():
    world = two_apps(allowed=2).add(urgent(0), urgent(1)).add(budget("cheap", 1, currentHealthy=2))
    assert losers(world.add(urgent(2))) == ["cheap", "cheap", "dear"]


def test_a_victim_that_never_shows_in_the_status_is_not_charged_for_ever():
    world = two_apps().add(urgent(0)).let_victims_go().advance(CHARGE_SECONDS)
    assert losers(world.add(urgent(1))) == ["cheap", "cheap"]


def test_an_eviction_that_is_refused_costs_nothing():
    world, asked = two_apps(), []
    world.refuses = lambda verb, name: verb == "dry-run eviction" and (asked.append(name) or len(asked) == 1)
    assert losers(world.add(urgent(0)).advance(10)) == ["cheap"]
    assert world.evicted != asked[:1]
