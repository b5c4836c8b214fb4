"""What a plan must take into account beyond the room on each node."""

import random
from itertools import chain, combinations

import pytest

from muster.framework import PermitPlugin, wait
from muster.state.budgets import CHARGE_SECONDS
from tests import device_builders as devices
from tests.builders import GPU, HOSTNAME, ZONE, manifest, node, pod, pod_group
from tests.engine.cast import HIGH, enabling, gang, near, role, slots
from tests.plugins.dynamic_resources.scenes import held
from tests.plugins.volumes import builders as disks
from tests.plugins.volumes.controllers import provision, storage_world
from tests.world import World, members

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


def stored_gang(*claimed, **spec):
    """Each member is given as the sizes of its claims."""
    manifests = [pod_group("g", len(claimed), **spec)]
    for index, sizes in enumerate(claimed):
        claims = {f"g-{index}-{each}": size for each, size in enumerate(sizes.split())}
        manifests += [disks.claim(name, size, "fast") for name, size in claims.items()]
        manifests.append(pod(f"g-{index}", gpus=1, group="g", volumes=disks.using(*claims)))
    return manifests


def provisioned(*manifests, **options):
    return storage_world(*PUBLISHING, *manifests, provisioner=provision(ZONE), **options)


@pytest.mark.parametrize("claimed", [("70Gi", "70Gi"), ("40Gi 40Gi", "40Gi"), ("90Gi", "20Gi")])
def test_a_gang_passes_over_a_zone_whose_storage_holds_only_some_of_it(claimed):
    cluster = [*zones(east=2, west=3), pool("east", "100Gi"), pool("west", "500Gi")]
    assert zones_of(provisioned(*cluster, *stored_gang(*claimed, **ONE_ZONE))) == ["west", "west"]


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
    pods = chain(*(wanting_a_disk(f"g-{index}", group="g") for index in range(2)))
    world = at_the_limit("low", "middle", "upper").add(pod_group("g", 2), *pods).let_victims_go()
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


# Waiting in Permit


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return None if "approved" in pod.labels else wait(30)


def approve(world):
    pods = [each for each in world.all() if not each["spec"].get("nodeName")]
    for each in pods:
        each["metadata"]["labels"]["approved"] = "yes"
    return world.add(*pods)


def assert_binds_as_planned(world, count):
    assert (world.bound("g-"), world.scheduler.view().assumed_count) == ({}, count)
    attempts = world.attempts
    assert len(approve(world).bound("g-")) == count
    assert world.attempts == attempts


# Devices

TWO_OR_ONE = devices.first_available(devices.request(2, name="two"), devices.request(1, name="one"))


def claiming(*requests, **fields):
    """A gang with a member for each request."""
    pods = members("g", len(requests), **fields)
    return [pod_group("g", len(pods)), *chain(*map(devices.with_own_claim, pods, requests))]


def with_devices(*counts):
    slices = [devices.resource_slice(f"n{index}", count) for index, count in enumerate(counts)]
    return [devices.device_class(), *slots(len(counts)), *slices]


def numbered(count):
    return [devices.device(f"d{index}", number=index) for index in range(count)]


def among(numbers, count=1, **fields):
    return devices.request(
        count, f'device.attributes["{devices.DRIVER}"].number in {list(numbers)}', **fields
    )


def shares(world):
    return sorted(len(each) for name, each in held(world).items() if name.startswith("g-"))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((2,), [1, 1]),
        ((4,), [1, 1, 2]),
        ((2, 2), [2, 2]),
        ((2, 2), [1, 1, 2]),
        ((8,) * 8, [1] * 64),
        ((32,), [1] * 32),
    ],
)
def test_members_settle_for_fewer_devices_only_as_far_as_they_must(counts, expected):
    assert shares(World(*with_devices(*counts), *claiming(*[TWO_OR_ONE] * len(expected)))) == expected


@pytest.mark.parametrize("size", [2, 120])
def test_members_on_different_nodes_divide_the_devices_that_all_reach(size):
    fabric = devices.resource_slice("fabric", size, allNodes=True)
    world = World(devices.device_class(), *slots(size), fabric, *claiming(*[TWO_OR_ONE] * size, gpus=1))
    assert shares(world) == [1] * size


def test_a_member_gives_up_the_only_device_that_a_later_one_can_use():
    """The later one must follow the first, so no other order would do."""
    first, later = (
        pod("g-0", group="g", labels={"role": "first"}),
        pod("g-1", group="g", affinity=near({"role": "first"})),
    )
    claims = [*devices.with_own_claim(first, among([0, 1])), *devices.with_own_claim(later, among([0]))]
    world = World(*with_devices(numbered(2)), pod_group("g", 2), *claims)
    assert held(world) == {"g-0-own": ["n0/d1"], "g-1-own": ["n0/d0"]}


def test_a_member_takes_the_partition_that_leaves_room_for_the_other():
    parts = [
        devices.partition(name, "gpu", size=size) for name, size in (("whole", 2), ("left", 1), ("right", 1))
    ]
    gpu = devices.resource_slice("n0", parts, counters=[devices.counter_set("gpu", size=2)])
    world = World(devices.device_class(), *slots(1), gpu, *claiming(devices.request(), devices.request()))
    assert sorted(held(world).values()) == [["n0/left"], ["n0/right"]]


def test_a_segment_leaves_devices_for_the_next():
    pods = [pod(f"g-{index}", group="g", labels={"replica": str(index // 2)}) for index in range(4)]
    group = pod_group("g", 4, segments={"size": 2, "groupBy": ["replica"]})
    assert shares(World(*with_devices(5), group, *devices.with_own_claims(pods, TWO_OR_ONE))) == [1, 1, 1, 2]


def test_ranked_members_divide_the_devices_too():
    pods = [pod(f"g-{index}", group="g", labels={"rank": str(3 - index)}) for index in range(4)]
    group = pod_group("g", 4, rankLabel="rank")
    assert shares(World(*with_devices(2, 2), group, *devices.with_own_claims(pods, TWO_OR_ONE))) == [1] * 4


def test_a_gang_that_lacks_even_its_fewest_devices_is_told_so():
    world = World(*with_devices(2), *claiming(*[TWO_OR_ONE] * 3))
    assert world.gang_message("g").startswith("2 of 3 members fit: short of 1 device (3 needed, 2 free)")


def test_revised_devices_outlast_a_wait_in_permit():
    world = World(*with_devices(2), *claiming(TWO_OR_ONE, TWO_OR_ONE), **enabling(Approval))
    assert_binds_as_planned(world, 2)
    assert shares(world) == [1, 1]


def test_devices_for_extended_resources_outlast_a_wait_in_permit():
    providing = devices.device_class(extendedResourceName=GPU)
    world = World(providing, node("a"), devices.resource_slice("a", 2), *gang("g", 2), **enabling(Approval))
    assert_binds_as_planned(world, 2)


def test_devices_that_are_withdrawn_during_a_wait_in_permit_are_not_given_out():
    world = World(*with_devices(numbered(3)), *claiming(TWO_OR_ONE, TWO_OR_ONE), **enabling(Approval))
    world.add(devices.resource_slice("n0", numbered(3)[1:], generation=2))
    assert sorted(held(approve(world)).values()) == [["n0/d1"], ["n0/d2"]]


def test_members_divide_one_victims_devices_rather_than_evict_another():
    holders = devices.with_own_claims([pod("low-0"), pod("low-1")], devices.request(2))
    world = World(*with_devices(2, 2), *holders).add(*claiming(TWO_OR_ONE, TWO_OR_ONE, priority=HIGH))
    assert shares(devices.release_claims(world.let_victims_go())) == [1, 1]
    assert len(world.evicted) == 1


def can_be_served(wishes, free):
    """Each wish lists its alternatives, as the numbers that would do and how many of them."""
    if not wishes:
        return True
    return any(
        can_be_served(wishes[1:], [*free[:at], left - set(taken), *free[at + 1 :]])
        for at, left in enumerate(free)
        for numbers, count in wishes[0]
        for taken in combinations(left & set(numbers), count)
    )


def test_a_gang_starts_whenever_its_devices_can_be_divided():
    started = 0
    for seed in range(200):
        rng = random.Random(seed)
        counts = [rng.randint(2, 4) for _ in range(rng.randint(1, 3))]
        models = [
            [(rng.sample(range(4), rng.randint(1, 4)), rng.randint(1, 2)) for _ in range(rng.randint(1, 2))]
            for _ in range(3)
        ]
        wishes = rng.choices(models, k=rng.randint(2, 5))
        requests = [
            devices.first_available(*(among(*each, name=f"r{index}") for index, each in enumerate(wish)))
            for wish in wishes
        ]
        world = World(*with_devices(*map(numbered, counts)), *claiming(*requests), seed=seed)
        assert bool(held(world)) == can_be_served(wishes, [set(range(count)) for count in counts]), seed
        started += bool(world.bound())
    assert 50 < started < 150, "the cases have become too easy or too hard"


# Members that need each other


def ring(names, key=ZONE, copies=1, minimum=None, spec=None, **fields):
    """Each kind of member needs the next, and the last needs the first."""
    pods = (
        members(
            "g",
            copies,
            prefix=f"g-{name}",
            labels={"role": name},
            affinity=near({"role": partner}, key),
            gpus=1,
            **fields,
        )
        for name, partner in zip(names, names[1:] + names[0], strict=True)
    )
    return [pod_group("g", minimum or len(names) * copies, **spec or {}), *chain(*pods)]


def occupying(*node_names, **fields):
    return [pod(f"on-{name}", gpus=1, node=name, **fields) for name in node_names]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("names", ["ab", "abc", "abcdef"])
def test_members_that_need_each_other_bind_in_the_zone_that_holds_them_all(names, seed):
    size = len(names)
    world = World(*zones(east=size - 1, north=1, west=size), *ring(names), seed=seed)
    assert zones_of(world) == ["west"] * size


def test_each_of_many_pairs_shares_a_node():
    nodes = [node(f"n{index}", gpus=2) for index in range(50)]
    world = World(*nodes, *ring("ab", HOSTNAME, copies=50))
    assert len(set(world.bound("g-a").values()) & set(world.bound("g-b").values())) == 50


def test_a_ring_is_not_begun_in_a_large_zone_where_it_cannot_close():
    *first, last = ring("abc")
    last["spec"]["nodeSelector"] = {ZONE: "west"}
    assert zones_of(World(*zones(east=500, west=3), *first, last)) == ["west"] * 3


@pytest.mark.parametrize("spec", [{}, {"roles": [role("a", 1)]}])
def test_a_partner_is_placed_although_the_quorum_does_not_need_it(spec):
    assert zones_of(World(*zones(east=1, west=2), *ring("ab", minimum=1, spec=spec))) == ["west", "west"]


def test_a_ring_that_fits_in_no_zone_waits_whole_and_says_what_is_lacking():
    world = World(*zones(east=1, west=1), *ring("ab"))
    assert world.bound() == {}
    assert world.gang_message("g").startswith(
        "1 of 2 members fit. For g-b-0, 0/2 nodes are available: 1 Insufficient"
    )
    assert zones_of(world.add(*zones(west=2))) == ["west", "west"]


def test_a_member_does_not_go_ahead_of_a_partner_that_does_not_exist():
    group, first, second, _ = ring("abc", minimum=2)
    assert World(*zones(west=3), group, first, second).bound() == {}


def test_a_ring_outlasts_a_wait_in_permit():
    assert_binds_as_planned(World(*zones(west=3), *ring("abc"), **enabling(Approval)), 3)


@pytest.mark.parametrize("change", ["a node moves", "a partner is relabelled"])
def test_a_ring_that_breaks_during_a_wait_in_permit_is_not_bound(change):
    world = World(*zones(west=2), *ring("ab"), **enabling(Approval))
    if change == "a node moves":
        world.add(node("west-0", gpus=1, zone="east"))
    else:
        world.get("g-b-0")["metadata"]["labels"]["role"] = "other"
    assert approve(world).bound() == {}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_ring_evicts_only_in_the_zone_where_it_can_close(restarts, seed):
    residents = [*occupying("east-0", priority=HIGH), *occupying("east-1", "west-0", "west-1")]
    world = World(*zones(east=2, west=2), *residents, seed=seed).add(*ring("ab", priority=HIGH))
    assert sorted(world.evicted) == ["on-west-0", "on-west-1"]
    if restarts:
        world.restart()
    assert zones_of(world.delete("on-west-0").let_victims_go(), "g-") == ["west", "west"]
    assert len(world.evicted) == 2


@pytest.mark.parametrize("old_role", "ab")
@pytest.mark.parametrize("key", [ZONE, HOSTNAME])
def test_a_ring_evicts_a_pod_that_could_have_been_a_partner(key, old_role):
    old = occupying("west-0", labels={"role": old_role})
    world = World(node("west-0", gpus=2, zone="west"), *old).add(*ring("ab", key, priority=HIGH))
    assert zones_of(world.let_victims_go(), "g-") == ["west", "west"]


def test_each_segment_closes_its_own_ring():
    group, *pods = ring("ab", copies=2, spec={"segments": {"size": 2, "groupBy": ["replica"]}})
    for each in pods:
        each["metadata"]["labels"]["replica"] = each["metadata"]["name"][-1]
    assert zones_of(World(*zones(east=2, north=1, west=2), group, *pods)) == ["east", "east", "west", "west"]


def test_a_ring_has_room_kept_for_it():
    jobs = occupying("west-0", "west-1", restartPolicy="Never")
    world = World(*zones(west=2), *jobs, *ring("ab")).advance(301).end("on-west-0")
    assert world.add(pod("later", gpus=1)).bound("later") == {}
    assert zones_of(world.end("on-west-1"), "g-") == ["west", "west"]
