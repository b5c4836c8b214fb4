"""The checker is only worth trusting if it finds each fault, and none in a near miss."""

import pytest

from e2e.checker.placements import Checker
from tests.builders import HOSTNAME, ZONE, container, manifest, node, pod, pod_group

TAINT = {"key": "gpu", "effect": "NoSchedule"}
WEB = {"app": "web"}
IN_PAIRS = pod_group("g", 2, segments={"size": 2, "requiredTopology": HOSTNAME})
VOLCANO_GROUP = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "v", "default", spec={"minMember": 2})
OF_VOLCANO = {"scheduling.k8s.io/group-name": "v"}


def ranked(rank):
    return {"group": "g", "labels": {"apps.kubernetes.io/pod-index": str(rank)}}


def replica(index):
    annotations = {"scheduling.muster.dev/min-member": "2", "scheduling.muster.dev/group-by": "replica"}
    return {"labels": {"replica": index}, "annotations": annotations}


def bound(name, on="a", **fields):
    conditions = [{"type": "PodScheduled", "status": "True"}]
    return pod(name, node=on, **fields) | {"status": {"phase": "Running", "conditions": conditions}}


def apart(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": WEB}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def claim(name, device):
    results = [{"driver": "d", "pool": "a", "device": device}]
    status = {"allocation": {"devices": {"results": results}}}
    return manifest("resource.k8s.io/v1", "ResourceClaim", name, "default", status=status)


def faults(objects):
    checker = Checker([node("a", zone="z"), node("b", cpu="1", zone="z", taints=[TAINT]), *objects])
    return checker.violations() + checker.unfinished_work()


def tolerant(name, **fields):
    return bound(name, "b", tolerations=[{"operator": "Exists"}], **fields)


@pytest.mark.parametrize(
    ("fault", "scene", "wrong", "right"),
    [
        ("overcommitted", [bound("p", cpu="3")], bound("q", cpu="1001m"), bound("q", cpu="1")),
        ("overcommitted", [], bound("p", memory="1e30"), bound("p", memory="16Gi")),
        (
            "overcommitted",
            [],
            bound("p", cpu="3", initContainers=[container("i", cpu="2", restartPolicy="Always")]),
            bound("p", cpu="3", initContainers=[container("i", cpu="2")]),
        ),
        (
            "host port",
            [bound("p", host_ports=[80])],
            bound("q", host_ports=[80]),
            bound("q", host_ports=[81]),
        ),
        ("taint", [], bound("p", "b"), tolerant("p")),
        ("node affinity", [], bound("p", nodeSelector={ZONE: "y"}), bound("p", nodeSelector={ZONE: "z"})),
        (
            "anti-affinity",
            [bound("p", labels=WEB)],
            tolerant("q", affinity=apart(ZONE)),
            tolerant("q", affinity=apart(HOSTNAME)),
        ),
        ("allocated twice", [claim("c", "gpu-0")], claim("d", "gpu-0"), claim("d", "gpu-1")),
        ("Pending but fits", [bound("p", cpu="3")], pod("q", cpu="1"), pod("q", cpu="2")),
        ("Pending but fits", [bound("p", affinity=apart(ZONE))], pod("q"), pod("q", labels=WEB)),
        (
            "1 of 3 members bound",
            [pod_group("g", 3), bound("p", cpu="2", group="g"), pod("q", cpu="1", group="g")],
            pod("r", cpu="1", group="g"),
            pod("r", cpu="2", group="g"),
        ),
        (
            "1 of 2 members bound",
            [bound("p", cpu="2", **replica("0"))],
            pod("q", cpu="1", **replica("0")),
            pod("q", cpu="1", **replica("1")),
        ),
        (
            "1 of 2 members bound",
            [VOLCANO_GROUP, bound("p", cpu="2", annotations=OF_VOLCANO)],
            pod("q", cpu="2", annotations=OF_VOLCANO),
            pod("q", cpu="3", annotations=OF_VOLCANO),
        ),
        (
            "segment 0 of gang default/g has 1 of 2 members bound",
            [IN_PAIRS, bound("p", cpu="2", **ranked(0))],
            pod("q", cpu="1", **ranked(1)),
            pod("q", cpu="1", **ranked(2)),
        ),
        (
            "is split",
            [IN_PAIRS, bound("p", **ranked(0))],
            tolerant("q", **ranked(1)),
            bound("q", **ranked(1)),
        ),
    ],
)
def test_finds_the_fault_and_not_its_near_miss(fault, scene, wrong, right):
    assert fault in faults([*scene, wrong])[0]
    assert faults([*scene, right]) == []


def test_finds_a_skewed_spread():
    rule = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    p, q = (bound(name, topologySpreadConstraints=[rule]) for name in "pq")
    assert not list(Checker([node("a"), node("b"), p]).skewed_spreads())
    assert list(Checker([node("a"), node("b"), p, q]).skewed_spreads())


def test_finds_a_needless_eviction():
    checker = Checker([node("a"), node("b"), bound("preemptor", cpu="3")])

    def needless(*victims):
        return list(checker.needless_evictions(victims))

    assert needless(bound("small", cpu="1")) == ["pod default/small was evicted, but still fits where it was"]
    assert not needless(bound("large", cpu="2"))
    assert needless(bound("p", cpu="1", group="g"), bound("q", "b", group="g"))
    assert not needless(bound("p", cpu="2", group="g"), bound("q", "b", group="g"))
