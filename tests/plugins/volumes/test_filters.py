"""VolumeZone, VolumeRestrictions and NodeVolumeLimits."""

import pytest

from tests.builders import ZONE, node, pod
from tests.plugins.volumes.builders import DRIVER, attachment, bound, claim, csi_node, storage_class, using
from tests.world import World

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
TOO_MANY = "1 node(s) exceed max volume count"
DB = pod("db", volumes=using("data"))


@pytest.mark.parametrize(
    ("of_volume", "of_node", "fits"),
    [
        ({ZONE: "east"}, {ZONE: "east"}, True),
        ({ZONE: "east__west"}, {ZONE: "west"}, True),
        ({ZONE: "east"}, {ZONE: "west"}, False),
        ({ZONE: "east"}, {}, True),
        ({ZONE: "east"}, {REGION: "us"}, False),
        ({BETA_ZONE: "east"}, {ZONE: "east"}, True),
        ({BETA_ZONE: "east"}, {ZONE: "east", BETA_ZONE: "west"}, False),
        ({ZONE: "east"}, {BETA_ZONE: "east"}, False),
        ({ZONE: "east____west"}, {ZONE: "north"}, True),
    ],
)
def test_zones(of_volume, of_node, fits):
    world = World(node("a", labels=of_node), *bound("data", labels=of_volume), DB)
    assert bool(world.bound()) == fits
    if not fits:
        assert "1 node(s) had no available volume zone" in world.message("db")
        assert world.add(node("a", labels=of_volume)).bound() == {"db": "a"}


def inline(source, **fields):
    return [{"name": "disk", source: fields}]


def rbd(*monitors, image="i"):
    return inline("rbd", monitors=list(monitors), image=image)


def gce(read_only):
    return inline("gcePersistentDisk", pdName="d", readOnly=read_only)


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        (inline("awsElasticBlockStore", volumeID="v", readOnly=True),) * 2 + (True,),
        (gce(True), gce(True), False),
        (gce(True), gce(False), True),
        (gce(False), gce(True), True),
        (inline("iscsi", iqn="x"), inline("iscsi", iqn="x"), True),
        (inline("iscsi", iqn="x"), inline("iscsi", iqn="y"), False),
        (rbd("m1", "m2"), rbd("m2", "m3"), True),
        (rbd("m1"), rbd("m2"), False),
        (rbd("m1"), rbd("m1", image="other"), False),
    ],
)
def test_inline_disks(first, second, clash):
    world = World(
        node("a"), pod("first", node="a", namespace="other", volumes=first), pod("second", volumes=second)
    )
    assert ("second" not in world.bound()) == clash
    if clash:
        assert "1 node(s) had no available disk" in world.message("second")
        assert world.delete("first").bound() == {"second": "a"}


def test_a_read_write_once_pod_claim_has_one_user_in_the_cluster():
    exclusive = bound("data", modes=["ReadWriteOncePod"])
    world = World(node("a"), node("b"), *exclusive, pod("first", node="a", volumes=using("data")), DB)
    assert "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod" in world.message("db")
    world.add(pod("bystander", node="b"), pod("urgent", priority=10, volumes=using("data")))
    assert world.evicted == ["first"]
    assert set(world.let_victims_go().bound()) == {"bystander", "urgent"}


def full_node(*manifests):
    return World(node("a"), csi_node("a", {DRIVER: 1}), *bound("data"), *bound("old"), *manifests, DB)


OLD = pod("old", node="a", volumes=using("old"))


@pytest.mark.parametrize(
    "relief",
    [
        pytest.param(lambda world: world.delete("old"), id="the pod goes"),
        pytest.param(lambda world: world.add(csi_node("a", {DRIVER: 2})), id="the limit rises"),
        pytest.param(lambda world: world.add(csi_node("a", {DRIVER: None})), id="the limit is lifted"),
        pytest.param(lambda world: world.delete("a", kind="CSINode"), id="the CSINode goes"),
    ],
)
def test_a_full_node_is_waited_for(relief):
    world = full_node(OLD)
    assert TOO_MANY in world.message("db")
    assert relief(world).bound()["db"] == "a"


def test_a_volume_counts_until_it_is_detached_and_only_once():
    world = full_node(OLD, attachment("old", "a")).delete("old")
    assert TOO_MANY in world.message("db")
    assert world.delete("old-a", kind="VolumeAttachment").bound() == {"db": "a"}
    assert full_node(OLD, attachment("old", "a"), csi_node("a", {DRIVER: 2})).bound()["db"] == "a"


def test_a_volume_that_the_node_already_has_is_free_even_over_the_limit():
    assert "db" in full_node(OLD, pod("twin", node="a", volumes=using("data"))).bound()


def test_an_unbound_claim_counts_under_its_provisioner_until_it_is_bound():
    world = full_node(storage_class("fast", DRIVER), claim("old", of="fast"), OLD)
    assert TOO_MANY in world.message("db")
    assert "db" in world.add(*bound("old", source={"nfs": {"server": "nas", "path": "/"}})).bound()


def test_in_tree_volumes_count_under_their_csi_driver():
    def ebs(volume_id):
        return inline("awsElasticBlockStore", volumeID=volume_id)

    world = World(
        *(node("a"), csi_node("a", {"ebs.csi.aws.com": 1})),
        *bound("data", source={"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}}),
        pod("old", node="a", volumes=ebs("aws://east/vol-1")),
        pod("other", volumes=ebs("vol-2")),
        DB,
    )
    assert TOO_MANY in world.message("other")
    assert "db" in world.bound()


def test_preemption_frees_an_attachment():
    world = full_node(OLD, pod("bystander", node="a")).add(pod("urgent", priority=10, volumes=using("data")))
    assert world.evicted == ["old"]
