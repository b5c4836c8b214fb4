"""With the real volume controller. The tests themselves stand in for an external provisioner."""

import pytest

from tests.builders import HOSTNAME, ZONE, node, pod, pod_group, stateful_set
from tests.engine.cast import near
from tests.plugins.volumes.builders import (
    DRIVER,
    SELECTED_NODE,
    affinity,
    capacity,
    claim,
    csi_driver,
    ephemeral,
    storage_class,
    using,
    volume,
)

CLAIM = "PersistentVolumeClaim"

pytestmark = pytest.mark.usefixtures("muster", "controllers")


def local_volume(name, on):
    return volume(name, on, source={"local": {"path": f"/mnt/{name}"}})


def volume_of(cluster, name):
    return cluster.get(CLAIM, name)["spec"]["volumeName"]


def selected_node(cluster, name):
    return cluster.wait(lambda: cluster.get(CLAIM, name)["metadata"]["annotations"][SELECTED_NODE])


def provision(cluster, name, size="10Gi"):
    node_name = selected_node(cluster, name)
    reference = {"namespace": "default", "name": name, "uid": cluster.get(CLAIM, name)["metadata"]["uid"]}
    cluster.create(
        volume(
            f"for-{name}",
            size=size,
            of="fast",
            nodeAffinity=affinity(HOSTNAME, node_name),
            claimRef=reference,
        )
    )
    return node_name


def test_a_stateful_set_spreads_over_zones_and_a_replica_returns_to_its_volume(cluster, kubelet):
    names = [f"{zone}-{index}" for zone in ("east", "west", "north") for index in range(3)]
    cluster.create(storage_class(), *(node(name, zone=name[:-2]) for name in names))
    cluster.create(*(local_volume(f"disk-{name}", name) for name in names if not name.endswith("0")))
    apart = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": ZONE}
    model = pod(
        "db", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    )
    cluster.create(
        stateful_set("db", 3, model, volumeClaimTemplates=[claim("data")], podManagementPolicy="Parallel")
    )

    placed = cluster.wait_bound("db-0", "db-1", "db-2")
    assert len({name[:-2] for name in placed.values()}) == 3
    for replica, node_name in placed.items():
        assert volume_of(cluster, f"data-{replica}") == f"disk-{node_name}"

    uid = cluster.get("Pod", "db-1")["metadata"]["uid"]
    cluster.patch("Node", placed["db-1"], {"spec": {"unschedulable": True}})
    cluster.delete("Pod", "db-1")
    cluster.wait_unschedulable("db-1", "8 node(s) didn't match PersistentVolume's node affinity")
    cluster.patch("Node", placed["db-1"], {"spec": {"unschedulable": None}})
    assert cluster.wait_bound("db-1") == placed["db-1"]
    assert cluster.get("Pod", "db-1")["metadata"]["uid"] != uid


def test_a_gang_with_ephemeral_volumes_starts_when_each_member_has_one(cluster):
    cluster.create(storage_class(), node("a"), node("b"), local_volume("a1", "a"), local_volume("a2", "a"))
    names = [f"train-{index}" for index in range(3)]
    cluster.create(
        pod_group("train", 3), *(pod(name, group="train", volumes=[ephemeral()]) for name in names)
    )
    cluster.wait_unschedulable("train-0", "short of 1 volume(s) of class local (3 needed, 2 free)")
    assert not any("claimRef" in each["spec"] for each in cluster.list("PersistentVolume"))

    cluster.create(local_volume("b1", "b"))
    placed = cluster.wait_bound(*names)
    volumes = {name: volume_of(cluster, f"{name}-scratch") for name in names}
    assert sorted(volumes.values()) == ["a1", "a2", "b1"]
    assert placed == {name: each[0] for name, each in volumes.items()}


def test_provisioning_follows_capacity_and_moves_on_when_it_fails(cluster):
    cluster.create(
        storage_class("fast", DRIVER), csi_driver(), node("a"), node("b"), claim("data", of="fast")
    )
    cluster.create(pod("db", volumes=using("data")))
    cluster.wait_unschedulable("db", "2 node(s) did not have enough free storage")
    cluster.create(capacity("a", {HOSTNAME: "a"}, "1Ti"))
    assert selected_node(cluster, "data") == "a"

    cluster.delete("CSIStorageCapacity", "a")
    cluster.patch(CLAIM, "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cluster.create(capacity("b", {HOSTNAME: "b"}, "1Ti"))
    assert provision(cluster, "data") == "b"
    assert cluster.wait_bound("db") == "b"


def test_a_gang_goes_to_the_zone_whose_capacity_holds_all_of_its_volumes(cluster):
    names = ["east-0", "east-1", "west-0", "west-1", "west-2"]
    cluster.create(
        storage_class("fast", DRIVER), csi_driver(), *(node(each, zone=each[:4]) for each in names)
    )
    cluster.create(
        capacity("east", {ZONE: "east"}, "100Gi"), pod_group("train", 2, topology={"required": ZONE})
    )
    members = ["train-0", "train-1"]
    for name in members:
        cluster.create(claim(name, "70Gi", "fast"), pod(name, "3", group="train", volumes=using(name)))
    cluster.wait_unschedulable("train-0", "short of")

    cluster.create(capacity("west", {ZONE: "west"}, "500Gi"))
    selected = {name: provision(cluster, name, "70Gi") for name in members}
    assert cluster.wait_bound(*members) == selected
    assert {each[:4] for each in selected.values()} == {"west"}


def test_members_that_need_each_other_bind_in_the_zone_of_their_volumes(cluster):
    names = ["east-0", "east-1", "west-0", "west-1"]
    cluster.create(storage_class(), *(node(each, zone=each[:4]) for each in names), pod_group("train", 2))
    cluster.create(*(local_volume(f"disk-{name}", name) for name in names[1:]))
    for name, partner in (("a", "b"), ("b", "a")):
        fields = {"labels": {"role": name}, "affinity": near({"role": partner}, ZONE), "volumes": using(name)}
        cluster.create(claim(name), pod(name, group="train", **fields))
    assert sorted(cluster.wait_bound("a", "b").values()) == ["west-0", "west-1"]


def test_a_slow_volume_holds_up_only_its_own_pod_or_gang(cluster):
    cluster.create(storage_class("fast", DRIVER), node("a"), node("b"), pod_group("train", 2))
    for name, group in {"slow": None, "train-0": "train", "train-1": "train", "quick": None}.items():
        cluster.create(claim(name, of="fast"), pod(name, group=group, volumes=using(name)))
    selected_node(cluster, "slow")
    provision(cluster, "train-0")
    cluster.wait(lambda: volume_of(cluster, "train-0"))
    provision(cluster, "quick")
    cluster.create(pod("web"))
    cluster.wait_bound("quick", "web")
    assert {name for name, on in cluster.placements().items() if on} == {"quick", "web"}

    provision(cluster, "train-1")
    cluster.wait_bound("train-0", "train-1")
    assert not cluster.placements().get("slow")
    assert provision(cluster, "slow") == cluster.wait_bound("slow")
