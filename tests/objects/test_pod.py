import pytest

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION
from muster.objects.node import Node
from muster.objects.pod import Pod
from tests.builders import container, manifest, pod


def shape(name="p", **fields):
    return Pod.parse(pod(name, **fields)).shape


def test_replicas_share_a_shape_despite_their_token_volumes():
    first, second = (shape(name, cpu=1, volumes=[{"name": name, "projected": {}}]) for name in "ab")
    assert first is second


@pytest.mark.parametrize(
    "change",
    [
        {"cpu": 2},
        {"namespace": "other"},
        {"host_ports": [80]},
        {"nodeSelector": {"a": "b"}},
        {"tolerations": [{"operator": "Exists"}]},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_bears_on_placement_makes_another_shape(change):
    assert shape(**change) is not shape()


def test_host_ports_are_those_of_containers_and_sidecars():
    init = [
        container("setup", ports=[{"hostPort": 1}]),
        container("proxy", ports=[{"hostPort": 2, "hostIP": "10.0.0.1"}, {}], restartPolicy="Always"),
    ]
    assert shape(host_ports=[3], initContainers=init).host_ports == (
        ("TCP", 2, "10.0.0.1"),
        ("TCP", 3, "0.0.0.0"),
    )


@pytest.mark.parametrize(
    ("spec", "unsupported"),
    [
        ({"workloadRef": {"name": "train"}}, "spec.workloadRef"),
        ({"schedulingGroup": {}}, "spec.schedulingGroup"),
        ({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}, "the toleration operator Gt"),
    ],
)
def test_features_of_later_releases_are_named(spec, unsupported):
    assert shape(**spec).unsupported == (unsupported,)


def test_other_fields_of_later_releases_are_skipped():
    later = pod("p", cpu=1, futureField={"nested": [1, None]})
    later["spec"]["containers"][0]["resources"]["futureQuota"] = "x"
    later["status"] = {"phase": "Pending", "futureConditions": [{}]}
    assert Pod.parse(later).shape is Pod.parse(pod("p", cpu=1)).shape


@pytest.mark.parametrize(
    ("deadline", "expected", "runtime"),
    [
        (None, None, None),
        (60, None, 60),
        (None, "30", 30),
        (60, "90", 60),
        (60, "soon", 60),
        (None, "-5", None),
    ],
)
def test_a_pod_runs_for_the_shorter_of_what_it_says(deadline, expected, runtime):
    annotations = expected and {EXPECTED_RUNTIME_ANNOTATION: expected}
    assert Pod.parse(pod("p", annotations=annotations, activeDeadlineSeconds=deadline)).runtime == runtime


def test_a_node_may_have_nothing_but_a_name():
    node = Node.parse(manifest("v1", "Node", "bare"))
    assert (node.labels, node.allocatable, node.taints, node.images) == ({}, {}, (), {})
