"""What a plan must take into account beyond the room on each node."""

from itertools import chain

import pytest

from muster.state.budgets import CHARGE_SECONDS
from tests.builders import HOSTNAME, ZONE, manifest, node, pod, pod_group
from tests.engine.cast import HIGH, gang, slots
from tests.plugins.volumes import builders as disks
from tests.plugins.volumes.controllers import provision, storage_world
from tests.world import World

SEEDS = range(6)


# Storage capacity

ONE_ZONE = {"topology": {"required": ZONE}}
PUBLISHING = [disks.storage_class("fast", disks.DRIVER), disks.csi_driver()]


def zones(**sizes):
    return [node(f"{zone}-{i}", gpus=1, zone=zone) for zone, size in sizes.items() for i in range(size)]


def zones_of(world, prefix=""):
    return sorted(name.partition("-")[0] for name in world.bound(prefix).values())


def pool(zone, size, name=None, **fields):
    return disks.capacity(name or zone, {ZONE: zone}, size, **fields)


def stored_gang(*members, **spec):
    """Each member is given as the sizes of its claims."""
    manifests = [pod_group("g", len(members), **spec)]
    for index, sizes in enumerate(members):
        claims = {f"g-{index}-{each}": size for each, size in enumerate(sizes.split())}
        manifests += [disks.claim(name, size, "fast") for name, size in claims.items()]
        manifests.append(pod(f"g-{index}", gpus=1, group="g", volumes=disks.using(*claims)))
    return manifests


def provisioned(*manifests, **options):
    return storage_world(*PUBLISHING, *manifests, provisioner=provision(ZONE), **options)


@pytest.mark.parametrize("members", [("70Gi", "70Gi"), ("40Gi 40Gi", "40Gi"), ("90Gi", "20Gi")])
def test_a_gang_passes_over_a_zone_whose_storage_holds_only_some_of_it(members):
    cluster = [*zones(east=2, west=3), pool("east", "100Gi"), pool("west", "500Gi")]
    assert zones_of(provisioned(*cluster, *stored_gang(*members, **ONE_ZONE))) == ["west", "west"]


@pytest.mark.parametrize("seed", SEEDS)
def test_members_divide_themselves_among_the_pools(seed):
    cluster = [*zones(east=4, west=4), pool("east", "100Gi"), pool("west", "100Gi")]
    placed = provisioned(*cluster, *stored_gang("70Gi", "30Gi", "60Gi", "40Gi"), seed=seed).bound()
    east, also_east, west, also_west = (placed[f"g-{index}"][:4] for index in range(4))
    assert east == also_east != west == also_west


def test_a_gang_that_is_short_of_storage_is_told_so_and_starts_when_there_is_more():
    world = provisioned(*zones(east=2), pool("east", "100Gi"), *stored_gang("70Gi", "70Gi"))
    assert "short of 40Gi of storage of class fast (140Gi needed, 100Gi free)" in world.gang_message("g")
    assert len(world.add(pool("east", "70Gi", name="second")).bound()) == 2


def test_what_is_left_of_each_nodes_pool_does_not_add_up_to_a_volume():
    pools = [disks.capacity(f"east-{i}", {HOSTNAME: f"east-{i}"}, "100Gi") for i in range(20)]
    world = provisioned(*zones(east=21), *pools, *stored_gang(*["70Gi"] * 21))
    assert world.gang_message("g").startswith("20 of 21 members fit: short of 1 volume(s) of class fast")


def test_a_claim_that_members_share_is_counted_once():
    shared = disks.claim("data", "70Gi", "fast", modes=["ReadWriteMany"])
    world = provisioned(
        *zones(east=3), pool("east", "100Gi"), shared, *gang("g", 3, volumes=disks.using("data"))
    )
    assert len(world.bound()) == 3


def test_a_pool_that_gives_only_its_largest_volume_sets_no_limit_on_their_sum():
    unlimited = pool("east", None, maximumVolumeSize="70Gi")
    assert len(provisioned(*zones(east=2), unlimited, *stored_gang("70Gi", "70Gi")).bound()) == 2


def test_a_members_volume_is_not_counted_again_once_the_capacity_shows_it():
    *first, last_claim, last = stored_gang("70Gi", "70Gi")
    world = provisioned(*zones(east=2), pool("east", "140Gi"), *first, pod_group("g", 1))
    assert len(world.add(pool("east", "70Gi"), last_claim, last).bound()) == 2


def test_a_lone_pods_claims_are_judged_one_by_one():
    claims = [disks.claim(name, "70Gi", "fast") for name in "ab"]
    world = provisioned(*zones(east=1), pool("east", "100Gi"), *claims, pod("p", volumes=disks.using(*"ab")))
    assert world.bound() == {"p": "east-0"}


# Attach limits


def attached(name, node_name, **fields):
    """A running pod with a volume of its own."""
    user = pod(name, node=node_name, volumes=disks.using(name), **fields)
    return [*disks.bound(name), disks.attachment(name, node_name), user]


def at_the_limit(*names):
    limit = disks.csi_node("a", {disks.DRIVER: len(names)})
    users = (attached(name, "a", priority=index) for index, name in enumerate(names))
    return World(node("a"), limit, pod("diskless", node="a", priority=-1), *chain(*users))


def wanting_a_disk(name="urgent", **fields):
    return [*disks.bound(name), pod(name, priority=HIGH, volumes=disks.using(name), **fields)]


def detach(world, name):
    return world.delete(f"{name}-a", kind="VolumeAttachment")


@pytest.mark.parametrize("upset", [None, "restart", "newcomer"])
def test_a_preemptor_at_the_attach_limit_evicts_one_pod_and_binds_after_the_detach(upset):
    world = at_the_limit("low", "middle").add(*wanting_a_disk()).let_victims_go()
    if upset == "restart":
        world.restart()
    elif upset == "newcomer":
        world.add(pod("newcomer", node="a"))
    assert world.advance(20).bound("urgent") == {}
    assert world.get("urgent")["status"]["nominatedNodeName"] == "a"
    assert detach(world, "low").bound("urgent") == {"urgent": "a"}
    assert world.evicted == ["low"]


def test_each_of_two_preemptors_binds_after_a_detach():
    world = at_the_limit("low", "middle", "upper").add(
        *wanting_a_disk("urgent-0"), *wanting_a_disk("urgent-1")
    )
    assert len(detach(detach(world.let_victims_go(), "low"), "middle").bound("urgent")) == 2
    assert world.evicted == ["low", "middle"]


def test_a_gang_at_the_attach_limit_binds_after_the_last_detach():
    members = chain(*(wanting_a_disk(f"g-{index}", group="g") for index in range(2)))
    world = at_the_limit("low", "middle", "upper").add(pod_group("g", 2), *members).let_victims_go()
    assert detach(world, "low").bound("g-") == {}
    assert len(detach(world, "middle").bound("g-")) == 2
    assert sorted(world.evicted) == ["low", "middle"]


@pytest.mark.parametrize(("priority", "evicted"), [(0, ["low", "sharer"]), (HIGH, [])])
def test_a_shared_attachment_is_freed_only_if_all_of_its_users_can_go(priority, evicted):
    world = at_the_limit("low").add(pod("sharer", node="a", priority=priority, volumes=disks.using("low")))
    assert sorted(world.add(*wanting_a_disk()).evicted) == evicted


def test_nobody_is_evicted_for_a_detach_that_is_coming_unless_it_is_overdue():
    world = at_the_limit("ended", "low").delete("ended").add(*wanting_a_disk())
    assert world.advance(59).evicted == []
    assert world.advance(2).evicted == ["low"]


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
