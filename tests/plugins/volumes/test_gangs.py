"""Promised volumes take part in gangs, preemption and holds."""

import pytest

from tests.builders import ZONE, node, pod, pod_group
from tests.plugins.volumes.builders import (
    DRIVER,
    bind,
    bound,
    claim,
    csi_node,
    ephemeral,
    ephemeral_claim,
    storage_class,
    using,
    volume,
)
from tests.plugins.volumes.controllers import CLAIM, VOLUME, provision, storage_world, volumes_of
from tests.world import members

CLASSES = [storage_class(), storage_class("fast", DRIVER)]


def gang(size, **fields):
    """Each member has a claim of its own name."""
    names = [f"train-{index}" for index in range(size)]
    pods = [pod(name, group="train", volumes=using(name), **fields) for name in names]
    return [pod_group("train", size), *map(claim, names), *pods]


def test_two_members_never_take_the_same_volume():
    world = storage_world(
        node("a"), node("b"), *CLASSES, volume("a1", "a"), volume("a2", "a"), volume("b1", "b"), *gang(3)
    )
    assert sorted(volumes_of(world).values()) == ["a1", "a2", "b1"]
    assert world.bound() == {member: name[0] for member, name in volumes_of(world).items()}


def test_a_gang_that_is_short_of_volumes_takes_none():
    world = storage_world(node("a"), node("b"), *CLASSES, volume("a1", "a"), volume("b1", "b"), *gang(3))
    assert "short of 1 volume(s) of class local (3 needed, 2 free)" in world.gang_message("train")
    assert not any("claimRef" in each["spec"] for each in world.all(VOLUME))
    assert len(world.add(volume("b2", "b")).bound()) == 3


def test_a_member_leaves_the_node_that_another_is_tied_to():
    for seed in range(8):
        world = storage_world(
            node("a"), node("b"), *CLASSES, pod_group("train", 2), volume("shared"), seed=seed
        )
        world.add(*members("train", 2, cpu="3", volumes=[ephemeral()]))
        free, tied = (
            ephemeral_claim(name, world.get(name)["metadata"]["uid"]) for name in ("train-0", "train-1")
        )
        assert world.add(free, *bind(tied, volume("on-a", "a"))).bound() == {"train-0": "b", "train-1": "a"}


def test_members_that_share_a_claim_share_its_volume():
    nodes = [node("a"), node("b")]
    pods = members("train", 2, volumes=using("data"))
    world = storage_world(
        *nodes, *CLASSES, volume("a1", "a"), volume("b1", "b"), claim("data"), pod_group("train", 2), *pods
    )
    assert list(world.bound().values()) == [volumes_of(world)["data"][0]] * 2
    assert sum("claimRef" in each["spec"] for each in world.all(VOLUME)) == 1


def test_a_gang_larger_than_a_node_has_its_shared_volume_provisioned_and_stays_within_its_reach():
    nodes = [node(f"{zone}-{index}", zone=zone) for zone in ("east", "west") for index in range(3)]
    shared = claim("data", of="fast", modes=["ReadWriteMany"])
    pods = members("train", 3, cpu="3", volumes=using("data"))
    for seed in range(4):
        world = storage_world(
            *nodes, *CLASSES, shared, pod_group("train", 3), *pods, provisioner=provision(ZONE), seed=seed
        )
        placed = world.advance(5).bound()
        assert len(placed) == 3
        assert len({name.partition("-")[0] for name in placed.values()}) == 1


def test_members_count_against_a_nodes_limit_together():
    limits = [csi_node("a", {DRIVER: 1}), csi_node("b", {DRIVER: 2})]
    volumes = [each for index in range(3) for each in bound(f"train-{index}")]
    world = storage_world(node("a", cpu="64"), node("b"), *limits, *gang(3), *volumes)
    assert sorted(world.bound().values()) == ["a", "b", "b"]


def test_a_preemptor_evicts_only_where_it_has_a_volume_and_keeps_that_volume_meanwhile():
    world = storage_world(
        *(node("a"), node("b"), *CLASSES, volume("b1", "b"), claim("urgent"), claim("later")),
        *(pod("on-a", "3", node="a"), pod("on-b", "3", node="b", priority=5)),
        pod("urgent", "3", priority=10, volumes=using("urgent")),
    )
    assert world.evicted == ["on-b"]
    world.add(pod("later", volumes=using("later")))
    assert volumes_of(world) == {}
    assert volumes_of(world.let_victims_go()) == {"urgent": "b1"}


@pytest.mark.parametrize("with_its_claim", [False, True])
def test_a_preemptor_that_is_deleted_passes_its_volume_on(with_its_claim):
    world = storage_world(
        *(node("a"), *CLASSES, volume("a1", "a"), claim("urgent"), claim("later"), pod("old", "3", node="a")),
        pod("urgent", "3", priority=10, volumes=using("urgent")),
        pod("later", volumes=using("later")),
    )
    if with_its_claim:
        world.delete("urgent", kind=CLAIM, settle=False)
    assert volumes_of(world.delete("urgent")) == {"later": "a1"}
