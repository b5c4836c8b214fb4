"""What Kubernetes 1.35 to 1.37 add for nodes and pods."""

import pytest

from muster.api.releases import Release
from tests.builders import HOSTNAME, container, node, pod
from tests.plugins.court import Hearing, configured, refusal
from tests.plugins.volumes import builders as storage
from tests.plugins.volumes.builders import DRIVER, using
from tests.world import World

RESTART_ALL = "RestartAllContainersOnContainerExits"
RESTARTS_ALL = container("c", restartPolicyRules=[{"action": "Restart"}, {"action": "RestartAllContainers"}])
BALANCED = "NodeResourcesBalancedAllocation"


def declaring(name, *features):
    manifest = node(name)
    manifest["status"]["declaredFeatures"] = list(features)
    return manifest


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": [RESTARTS_ALL]}, RESTART_ALL),
        ({"initContainers": [RESTARTS_ALL]}, RESTART_ALL),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        (
            {"containers": [container("c", volumeMounts=[{"name": "v", "bindMountOptions": ["noexec"]}])]},
            "VolumeBindMountOptions",
        ),
    ],
)
def test_a_pod_needs_the_features_that_its_spec_uses(spec, feature):
    nodes = (node("old"), declaring("other", "Other"), declaring("new", "Other", feature))
    hearing = Hearing(pod("p", **spec), *nodes, release=Release(36))
    assert (hearing.feasible, hearing.resolvable) == (["new"], [])
    assert hearing.reasons["old"] == "node(s) didn't match Pod's required features"
    assert len(Hearing(pod("p", **spec), *nodes, release=Release(35)).feasible) == 3
    by_name = {"plugins": {"multiPoint": {"enabled": [{"name": "NodeDeclaredFeatures"}]}}}
    assert Hearing(pod("p", **spec), *nodes, release=Release(35), profile=by_name).feasible == ["new"]


@pytest.mark.parametrize(
    "spec",
    [
        {"hostNetwork": True},
        {"hostUsers": False},
        {"containers": [container("c", restartPolicyRules=None, volumeMounts=None)]},
        {"containers": [container("c", restartPolicyRules=[{"action": "Restart"}], volumeMounts=[{}])]},
    ],
)
def test_other_pods_need_none(spec):
    assert Hearing(pod("p", **spec), node("old"), release=Release(36)).feasible == ["old"]


def test_a_pod_is_retried_when_a_kubelet_gains_its_feature():
    world = World(node("a"), pod("p", containers=[RESTARTS_ALL]), release=Release(36))
    assert world.add(declaring("a", RESTART_ALL)).bound() == {"p": "a"}


@pytest.mark.parametrize(("minor", "scores"), [(35, [75, 100, 87]), (36, [62, 87, 75])])
def test_balance_is_scored_by_its_change_from_1_36(minor, scores):
    nodes = [node(name, cpu=4, memory="8Gi") for name in ("empty", "evened", "flipped")]
    placed = [pod("a", 0, "4Gi", node="evened"), pod("b", 0, "2Gi", node="flipped")]
    assert Hearing(pod("p", 2), *nodes, *placed, release=Release(minor)).scores(BALANCED) == scores


def pools(**sizes):
    return [
        storage.storage_class("fast", DRIVER),
        storage.csi_driver(),
        *(node(name) for name in sizes),
        *(storage.capacity(name, {HOSTNAME: name}, size) for name, size in sizes.items()),
    ]


PACKING = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}


@pytest.mark.parametrize(
    ("minor", "args", "scores"), [(36, {}, None), (37, {}, [0, 80]), (34, PACKING, [100, 20])]
)
def test_claims_to_be_provisioned_share_a_nodes_capacity(minor, args, scores):
    claims = [storage.claim(name, "10Gi", "fast") for name in ("x", "y")]
    cluster = (*pools(a="20Gi", b="100Gi"), *claims)
    hearing = Hearing(pod("p", volumes=using("x", "y")), *cluster, release=Release(minor), VolumeBinding=args)
    assert hearing.scores("VolumeBinding") == scores


def test_an_existing_volume_is_scored_in_place_of_the_capacity():
    cluster = (*pools(a="100Gi", b="100Gi"), storage.volume("v", "a", "40Gi", "fast"))
    hearing = Hearing(
        pod("p", volumes=using("x")), *cluster, storage.claim("x", of="fast"), release=Release(37)
    )
    assert hearing.scores("VolumeBinding") == [75, 90]


def requiring(is_required=True):
    driver = storage.csi_driver()
    driver["spec"]["preventPodSchedulingIfMissing"] = is_required
    return driver


@pytest.mark.parametrize("csi_nodes", [[], [storage.csi_node("a", {"other.example.com": None})]])
@pytest.mark.parametrize(
    "cure",
    [
        lambda world: world.add(storage.csi_node("a", {DRIVER: None})),
        lambda world: world.add(storage.csi_node("b", {DRIVER: None})).add(node("b")),
        lambda world: world.add(requiring(False)),
        lambda world: world.delete(DRIVER, kind="CSIDriver"),
    ],
    ids=["installed", "a node that has it", "no longer required", "deleted"],
)
def test_a_pod_waits_for_a_driver_that_must_be_there_first(csi_nodes, cure):
    world = World(
        node("a"), requiring(), *csi_nodes, *storage.bound("data"), pod("db", volumes=using("data"))
    )
    assert f"1 {DRIVER} CSI driver is not installed on the node" in world.message("db")
    assert world.add(pod("web")).bound() == {"web": "a"}
    assert "db" in cure(world).bound()


def test_a_profile_written_for_1_37_loads_on_any_release():
    profile = configured(VolumeBinding=PACKING) | {
        "plugins": {
            "multiPoint": {
                "enabled": [{"name": "NodeDeclaredFeatures"}],
                "disabled": [{"name": "GangScheduling"}],
            },
            "preFilter": {"enabled": [{"name": "NodeName"}, {"name": "TaintToleration"}]},
            "placementGenerate": {},
            "placementScore": {"disabled": [{"name": "*"}]},
            "podGroupPostFilter": {},
        }
    }
    assert World(node("a"), pod("p"), profiles={"muster": profile}).bound() == {"p": "a"}


@pytest.mark.parametrize(
    ("point", "name", "message"),
    [
        ("multiPoint", "GangScheduling", "GangScheduling, which needs the feature gate GenericWorkload"),
        ("placementScore", "NodeResourcesFit", "the point placementScore"),
    ],
)
def test_what_is_off_by_default_is_refused_by_name(point, name, message):
    expected = f"plugins.{point}.enabled[0].name: muster does not implement {message}"
    assert refusal({"plugins": {point: {"enabled": [{"name": name}]}}}) == expected
