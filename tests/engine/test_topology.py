"""Where a gang is put, and how the search behaves on gangs too large for brute force."""

from collections import Counter

import pytest

from muster.api.names import REQUIRED_TOPOLOGY_ANNOTATION
from muster.objects.times import timestamp
from tests.builders import RACK, ZONE, node, pod, pod_group
from tests.engine.cast import HIGH, annotated, away_from, gang, near, role, slots
from tests.world import START, World, members

REQUIRED = {"topology": {"required": RACK}}


def racks(zone=None, **sizes):
    """A node's name starts with that of its rack."""
    return [each for rack, size in sizes.items() for each in slots(size, rack, rack=rack, zone=zone)]


def spread(world, prefix="g"):
    return Counter(name[0] for name in world.bound(prefix).values())


def test_a_gang_that_fits_only_across_domains_waits_and_is_told_of_the_roomiest():
    world = World(*racks(a=1, b=2), *slots(5), *gang("g", 3, spec=REQUIRED))
    assert world.gang_message("g").startswith(f"2 of 3 members fit in {RACK}=b, the roomiest domain")


@pytest.mark.parametrize("restarts", [False, True])
def test_replacements_and_spare_members_stay_in_the_domain(restarts):
    world = World(*racks(a=2, b=4), *gang("g", 3, minimum=2, spec=REQUIRED))
    assert spread(world) == {"a": 2}
    lost = world.bound()["g-0"]
    world.delete("g-0", settle=False).add(pod("squatter", gpus=1, node=lost))
    if restarts:
        world.restart()
    assert spread(world) == {"a": 1}
    assert spread(world.delete("squatter")) == {"a": 2}


def test_an_annotation_requires_a_topology():
    pods = annotated("g", 3, minimum=3, annotations={REQUIRED_TOPOLOGY_ANNOTATION: RACK})
    assert spread(World(*racks(a=2, b=5, c=3), *pods)) == {"c": 3}


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, {"b": 2}),
        (4, {"d": 4}),
        (5, {"d": 4, "e": 1}),
        (6, {"a": 3, "c": 3}),
        (9, {"d": 4, "a": 3, "b": 2}),
    ],
)
def test_preferred_keys_are_tried_in_turn_and_then_few_domains_are_spanned(size, expected):
    nodes = [*racks("x", a=3, b=2, c=3), *racks("y", d=4, e=1)]
    assert spread(World(*nodes, *gang("g", size, spec={"topology": {"preferred": [RACK, ZONE]}}))) == expected


def test_a_preferred_key_that_no_node_has_is_remarked_on():
    world = World(*slots(2), *gang("g", 2, spec={"topology": {"preferred": [RACK]}}))
    assert len(world.bound()) == 2
    assert f"no node has the preferred label {RACK}" in world.gang_message("g")


def test_preemption_clears_the_domain_that_costs_least():
    low = [pod(f"low-{at}", gpus=1, node=at) for at in ("a0", "a1", "a2", "b0")]
    world = World(*racks(a=3, b=3), *low, *gang("g", 3, spec=REQUIRED, priority=HIGH)).let_victims_go()
    assert (world.evicted, spread(world)) == (["low-b0"], {"b": 3})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("follows", ["leader", "worker"])
def test_a_large_gang_that_affinity_ties_together_finds_the_one_domain_that_fits(follows, seed):
    leader = pod("g-leader", group="g", cpu=1, labels={"role": "leader"})
    workers = members("g", 30, gpus=1, labels={"role": "worker"}, affinity=near({"role": follows}, RACK))
    world = World(*racks(a=29, b=29, c=30, d=29), pod_group("g", 31), leader, *workers, seed=seed)
    assert spread(world)["c"] >= 30


def test_a_member_beyond_the_quorum_is_placed_if_the_quorum_depends_on_it():
    workers = members("g", 2, gpus=1, labels={"role": "worker"}, affinity=near({"role": "cache"}, RACK))
    cache = pod("g-cache", group="g", labels={"role": "cache"})
    assert len(World(*racks(a=2), pod_group("g", 2, roles=[role("worker", 2)]), *workers, cache).bound()) == 3


def test_members_that_repel_each_other_are_found_not_to_fit_without_a_search():
    pods = gang("g", 41, gpus=0, labels={"app": "g"}, affinity=away_from({"app": "g"}))
    assert World(*slots(40), *pods).gang_message("g").startswith("40 of 41 members fit")


def test_a_search_that_runs_out_of_budget_says_so():
    sizes = [f"{1340 + 10 * index}m" for index in range(21)]
    pods = [pod(f"g-{index}", cpu=cpu, group="g") for index, cpu in enumerate(sizes)]
    world = World(*(node(f"n{index}") for index in range(10)), pod_group("g", 21), *pods)
    assert world.gang_message("g").startswith(
        "the search for a placement ran out of its budget of 4000 trials"
    )
    assert not world.scheduler.view().cluster.placements


def test_a_spare_member_is_freed_from_a_domain_that_no_longer_exists():
    world = World(node("a0", gpus=2, rack="a"), *gang("g", 3, minimum=2, spec=REQUIRED)).add(*racks(b=1))
    assert "g-2" not in world.bound()
    assert world.delete("a0", kind="Node").bound()["g-2"] == "b0"


def test_nobody_is_evicted_while_a_domain_beyond_the_budget_is_being_left(monkeypatch):
    monkeypatch.setattr("muster.engine.placement.planner.BUDGET", 1)
    low = {name: pod(f"low-{name}", gpus=1, node=name) for name in ("a0", "a1", "b0", "b1", "b2", "c0", "c1")}
    for name in ("c0", "c1"):
        low[name]["metadata"]["deletionTimestamp"] = timestamp(START + 30)
    world = World(*racks(a=2, b=3, c=2), *low.values(), *gang("g", 2, spec=REQUIRED, priority=HIGH))
    assert not world.evicted
    assert spread(world.let_victims_go()) == {"c": 2}
