import pytest

from muster.objects.markers import ignored_on_pod, ignored_on_workload
from tests.builders import GROUP

MIN_MEMBER = "scheduling.muster.dev/min-member"
TOPOLOGY = "scheduling.muster.dev/required-topology"


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("scheduling.muster.dev/min-members", MIN_MEMBER),
        ("scheduling.muster.dev/minMember", MIN_MEMBER),
        ("scheduling.muster.io/min-member", MIN_MEMBER),
        ("muster.dev/min_member", MIN_MEMBER),
        ("min-member", MIN_MEMBER),
        ("scheduling.muster.dev/require-topology", TOPOLOGY),
        ("scheduling.x-k8s.io/podgroup", GROUP),
        ("scheduling.k8s.io/pod-group", GROUP),
        ("scheduling.muster.dev/pod-group", GROUP),
        ("pod-group.scheduling.sigs.k8s.io", GROUP),
    ],
)
def test_a_near_miss_names_what_was_meant(key, meant):
    for labels, annotations in (({key: "2"}, {}), ({}, {key: "2"})):
        [found] = ignored_on_pod(labels, annotations)
        assert (found.key, found.is_mistake) == (key, True)
        assert found.message.endswith(f'"{meant}"?)')


@pytest.mark.parametrize(
    ("labels", "annotations"),
    [
        ({GROUP: "g"}, {TOPOLOGY: "rack"}),
        ({}, {"scheduling.k8s.io/group-name": "g", TOPOLOGY: "rack"}),
        ({GROUP: "g"}, {GROUP: "g", "scheduling.k8s.io/group-name": "g"}),
        ({}, {MIN_MEMBER: "2", TOPOLOGY: "rack", "scheduling.muster.dev/expected-runtime-seconds": "1"}),
        (
            {"pod-group": "a"},
            {"example.com/min-member": "2", "kueue.x-k8s.io/podset-required-topology": "rack"},
        ),
        ({}, {"sandbox.muster.dev/run-seconds": "1", "simulate.muster.dev/arrival-seconds": "1"}),
    ],
)
def test_what_works_or_is_anothers_is_left_alone(labels, annotations):
    assert ignored_on_pod(labels, annotations) == []


@pytest.mark.parametrize(
    ("labels", "annotations", "message", "is_mistake"),
    [
        ({MIN_MEMBER: "2"}, {}, "is read only as an annotation", True),
        (
            {},
            {"scheduling.muster.dev/spread": "rack"},
            "is not read by muster, and has no effect",
            True,
        ),
        ({}, {TOPOLOGY: "rack"}, "has no effect unless", False),
        ({}, {"gang.scheduling.koordinator.sh/name": "g"}, "muster does not read Koordinator's gangs", False),
    ],
)
def test_what_has_no_effect(labels, annotations, message, is_mistake):
    [found] = ignored_on_pod(labels, annotations)
    assert (found.message.startswith(message), found.is_mistake) == (True, is_mistake)


def test_a_marker_on_a_workload_must_be_on_its_pods_too():
    assert [each.key for each in ignored_on_workload({GROUP: "g"}, {MIN_MEMBER: "2"}, {GROUP})] == [
        MIN_MEMBER
    ]
