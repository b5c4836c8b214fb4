import pytest

from muster.api.faults import InvalidSpec
from muster.framework.attempt import Attempt
from muster.objects.pod import Pod
from tests.builders import HOSTNAME, ZONE, node, pod
from tests.plugins.volumes.builders import (
    DRIVER,
    SELECTED_NODE,
    affinity,
    bind,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    ephemeral_claim,
    storage_class,
    topologies,
    using,
    volume,
)
from tests.plugins.volumes.controllers import (
    CLAIM,
    VOLUME,
    provision,
    storage_world,
    unbound_claims,
    volumes_of,
)
from tests.world import World

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
AFFINITY = "node(s) didn't match PersistentVolume's node affinity"
NODES = [node("a", zone="east"), node("b", zone="east"), node("c", zone="west")]
CLASSES = [storage_class(), storage_class("fast", DRIVER)]
DB = pod("db", volumes=using("data"))


def changed(manifest, status=None, **metadata):
    return manifest | {
        "metadata": manifest["metadata"] | metadata,
        "status": status or manifest.get("status", {}),
    }


def test_a_pod_goes_to_its_bound_volume_and_writes_nothing():
    world = World(*NODES, *bound("data", on="b"), settle=False)
    world.refuses = lambda verb, name: verb == "replace"
    assert world.add(DB).bound() == {"db": "b"}


def test_a_pod_without_claims_skips_all_four_plugins():
    framework = World(*NODES).scheduler.frameworks["muster"]
    attempt = Attempt(framework, Pod.parse(pod("web", volumes=[{"name": "tmp", "emptyDir": {}}])))
    assert not [plugin.name for plugin in attempt.filters if "Volume" in plugin.name]


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([], 'persistentvolumeclaim "data" not found'),
        ([claim("data", of="unknown")], "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("data", volumeName="half-bound")], "pod has unbound immediate PersistentVolumeClaims"),
        (
            [changed(claim("data"), deletionTimestamp="2027-01-01T00:00:00Z")],
            'persistentvolumeclaim "data" is being deleted',
        ),
        (
            [changed(bound("data")[0], {"phase": "Lost"})],
            'persistentvolumeclaim "data" bound to non-existent persistentvolume "data"',
        ),
        ([bound("data")[0]], 'persistentvolume "data" not found'),
    ],
)
def test_an_unusable_claim_is_named_and_its_repair_wakes_the_pod(manifests, reason):
    world = World(*NODES, *CLASSES, *manifests, DB)
    assert world.message("db").startswith(f"0/3 nodes are available: {reason}.")
    assert world.add(*bound("data", on="c")).bound() == {"db": "c"}


def test_a_node_is_reported_for_a_bound_and_an_unbound_claim_alike():
    world = World(
        *NODES, *CLASSES, *bound("data", on="a"), claim("logs"), pod("db", volumes=using("data", "logs"))
    )
    assert world.message("db").startswith(f"0/3 nodes are available: 2 {AFFINITY}, 3 {NO_VOLUME}.")


def test_the_smallest_volume_that_is_large_enough_is_taken():
    sizes = {"tiny": "9Gi", "snug": "11Gi", "huge": "1Ti"}
    world = storage_world(
        *NODES, *CLASSES, *(volume(name, "b", size) for name, size in sizes.items()), claim("data"), DB
    )
    assert (world.bound(), volumes_of(world)) == ({"db": "b"}, {"data": "snug"})
    assert world.get("snug", VOLUME)["metadata"]["annotations"] == {
        "pv.kubernetes.io/bound-by-controller": "yes"
    }


@pytest.mark.parametrize(
    "unfit",
    [
        pytest.param(volume("v", "a", of="fast", labels={"tier": "ssd"}), id="class"),
        pytest.param(volume("v", "a", labels={"tier": "hdd"}), id="selector"),
        pytest.param(volume("v", "a", labels={"tier": "ssd"}, modes=["ReadOnlyMany"]), id="access mode"),
        pytest.param(volume("v", "a", labels={"tier": "ssd"}, volumeMode="Block"), id="volume mode"),
        pytest.param(
            volume("v", "a", labels={"tier": "ssd"}, volumeAttributesClassName="gold"), id="attributes"
        ),
        pytest.param(
            volume("v", "a", labels={"tier": "ssd"}, claimRef={"namespace": "default", "name": "x"}),
            id="claimed",
        ),
        pytest.param(changed(volume("v", "a", labels={"tier": "ssd"}), {"phase": "Pending"}), id="phase"),
        pytest.param(volume("v", "gone", labels={"tier": "ssd"}), id="node"),
    ],
)
def test_an_unfit_volume_is_passed_over_until_it_fits(unfit):
    world = storage_world(
        *NODES, *CLASSES, unfit, claim("data", selector={"matchLabels": {"tier": "ssd"}}), DB
    )
    assert world.message("db").startswith(f"0/3 nodes are available: 3 {NO_VOLUME}.")
    assert world.add(volume("v", "a", labels={"tier": "ssd"})).bound() == {"db": "a"}


def test_each_claim_of_a_pod_gets_its_own_volume_smallest_claim_first():
    world = storage_world(
        *NODES,
        *CLASSES,
        volume("alone", "a", "1Ti"),
        volume("zonal", size="10Gi", nodeAffinity=affinity(ZONE, "west")),
        volume("large", "c", "20Gi"),
        *(claim("data", "10Gi"), claim("logs", "1Gi")),
        pod("db", volumes=using("data", "logs")),
    )
    assert (world.bound(), volumes_of(world)) == ({"db": "c"}, {"data": "large", "logs": "zonal"})


def test_a_volume_that_was_set_aside_decides_alone():
    set_aside = volume("mine", "c", "1Ti", claimRef={"namespace": "default", "name": "data"})
    world = storage_world(*NODES, *CLASSES, volume("snug", "a"), set_aside, claim("data"), DB)
    assert (world.bound(), volumes_of(world)) == ({"db": "c"}, {"data": "mine"})


def test_a_volume_that_was_taken_unseen_is_not_stolen():
    world = storage_world(*NODES, *CLASSES, volume("first", "a"), volume("second", "a", "1Ti"), claim("data"))
    world.get("first", VOLUME)["spec"]["claimRef"] = {"namespace": "default", "name": "other"}
    assert 'persistentvolume "first" is no longer available' in world.add(DB).message("db")
    world.add(world.get("first", VOLUME)).advance(2)
    assert volumes_of(world) == {"data": "second"}


def test_provisioning_keeps_to_the_allowed_topologies():
    west = storage_class("fast", DRIVER, allowedTopologies=topologies(ZONE, "west"))
    world = storage_world(*NODES, west, claim("data", of="fast"), DB)
    assert world.bound() == {"db": "c"}
    assert world.get("data", CLAIM)["metadata"]["annotations"][SELECTED_NODE] == "c"


def test_a_selected_node_pins_the_pod():
    world = storage_world(*NODES, *CLASSES, claim("data", of="fast", annotations={SELECTED_NODE: "b"}), DB)
    assert world.bound() == {"db": "b"}


def test_a_provisioner_that_gives_up_has_the_pod_tried_again():
    def give_up(world):
        for each in unbound_claims(world).values():
            world.add(changed(each, annotations={}), settle=False)

    world = storage_world(*NODES, *CLASSES, claim("data", of="fast"), DB, provisioner=give_up)
    assert world.message("db").endswith('binding volumes: provisioning failed for PVC "data"')
    world.controllers[0] = provision()
    assert "db" in world.advance(2).bound()


def test_a_volume_that_never_comes_times_out():
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 30}}]}
    world = World(*NODES, *CLASSES, claim("data", of="fast"), DB, profiles={"muster": profile})
    assert world.message("db").endswith('persistentvolumeclaim "data" was not bound within 30s')
    assert not world.bound()


def test_it_may_be_listed_wherever_kube_scheduler_lists_it_and_adds_nothing_to_a_score():
    listed = {"enabled": [{"name": "VolumeBinding"}]}
    points = dict.fromkeys(["preFilter", "filter", "preScore", "score", "reserve", "preBind"], listed)
    world = World(*NODES, *bound("data"), profiles={"muster": {"plugins": points}})
    attempt = Attempt(world.scheduler.frameworks["muster"], Pod.parse(DB))
    assert "VolumeBinding" not in dict(attempt.scores(attempt.feasible()))


def test_a_negative_timeout_is_refused():
    profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": -1}}]}
    with pytest.raises(InvalidSpec, match="bindTimeoutSeconds"):
        World(profiles={"muster": profile})


@pytest.mark.parametrize(
    ("relief", "nodes"),
    [
        (capacity("east", {ZONE: "east"}, "10Gi"), "ab"),
        (capacity("new", {HOSTNAME: "c"}, "1Gi", maximumVolumeSize="10Gi"), "c"),
        (csi_driver(publishes_capacity=False), "abc"),
    ],
)
def test_provisioning_waits_for_capacity(relief, nodes):
    world = storage_world(
        *NODES,
        *CLASSES,
        csi_driver(),
        capacity("east", {ZONE: "east"}, "9Gi"),
        capacity("fragmented", {ZONE: "west"}, "1Ti", maximumVolumeSize="1Gi"),
        capacity("unreachable", None, "1Ti"),
        capacity("other-class", {}, "1Ti", of="slow"),
        claim("data", of="fast"),
        DB,
    )
    assert world.message("db").startswith(
        "0/3 nodes are available: 3 node(s) did not have enough free storage."
    )
    assert world.add(relief).bound()["db"] in nodes


def test_an_ephemeral_volume_waits_for_the_pods_own_claim():
    world = storage_world(*NODES, *CLASSES, volume("v", "b"), pod("job", volumes=[ephemeral()]))
    assert 'ephemeral volume controller to create the persistentvolumeclaim "job-scratch"' in world.message(
        "job"
    )
    world.add(ephemeral_claim("job", "an earlier pod"))
    assert "PVC default/job-scratch was not created for pod default/job (pod is not owner)" in world.message(
        "job"
    )
    assert world.add(ephemeral_claim("job", world.get("job")["metadata"]["uid"])).bound() == {"job": "b"}


def test_an_in_tree_volume_follows_the_drivers_zone_label_on_a_migrated_node():
    disk = volume(
        "data", source={"awsElasticBlockStore": {"volumeID": "vol-1"}}, nodeAffinity=affinity(ZONE, "east")
    )
    world = World(node("a", labels={"topology.ebs.csi.aws.com/zone": "east"}), *bind(claim("data"), disk), DB)
    assert AFFINITY in world.message("db")
    assert world.add(csi_node("a", {}, migrated="kubernetes.io/aws-ebs")).bound() == {"db": "a"}


def test_a_relabelled_node_gains_its_volumes():
    world = storage_world(
        *NODES, *CLASSES, volume("v", nodeAffinity=affinity(ZONE, "north")), claim("data"), DB
    )
    assert world.add(node("b", zone="north")).bound() == {"db": "b"}


def test_other_peoples_storage_wakes_nobody():
    world = World(*NODES, *CLASSES, claim("data"), DB)
    attempts = world.attempts
    world.add(
        *bound("other", on="a"), volume("v", of="fast"), storage_class("slow"), csi_node("a", {DRIVER: 1})
    )
    assert world.attempts == attempts
