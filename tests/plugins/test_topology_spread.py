import pytest

from tests.builders import HOSTNAME, RACK, ZONE, manifest, node, pod
from tests.plugins.court import Hearing
from tests.world import owned_by

PLUGIN = "PodTopologySpread"
WEB = {"app": "web"}
NODES = (
    node("a", zone="east", rack="r1", labels={"disk": "ssd"}),
    node("b", zone="west", rack="r2", labels={"disk": "ssd"}),
    node("c", zone="south", taints=[{"key": "spot", "effect": "NoSchedule"}]),
)
PLAIN_NODES = (node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), node("d"))


def replicas(nodes, labels=WEB, **fields):
    """One for each letter."""
    return [pod(f"web-{index}", node=name, labels=labels, **fields) for index, name in enumerate(nodes)]


def constraint(key=ZONE, when="DoNotSchedule", **fields):
    return {
        "topologyKey": key,
        "maxSkew": 1,
        "whenUnsatisfiable": when,
        "labelSelector": {"matchLabels": WEB},
    } | fields


def spreading(*constraints, labels=WEB, **spec):
    return pod("p", labels=labels, topologySpreadConstraints=list(constraints), **spec)


def terminating(pods):
    for each in pods:
        each["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return pods


SSD = {"nodeSelector": {"disk": "ssd"}}


@pytest.mark.parametrize(
    ("incoming", "placed", "feasible"),
    [
        pytest.param(spreading(constraint()), replicas("a"), "b", id="the fuller zone is out"),
        pytest.param(spreading(constraint(maxSkew=2)), replicas("a"), "ab", id="maxSkew"),
        pytest.param(spreading(constraint(), labels={}), replicas("a"), "ab", id="a pod that is no sibling"),
        pytest.param(spreading(constraint()), replicas("a", namespace="other"), "ab", id="another namespace"),
        pytest.param(spreading(constraint()), terminating(replicas("a")), "ab", id="terminating pods"),
        pytest.param(spreading(constraint(labelSelector={})), replicas("aa"), "ab", id="an empty selector"),
        pytest.param(spreading(constraint(labelSelector=None)), replicas("aa"), "ab", id="no selector"),
        pytest.param(spreading(constraint()), replicas("ab"), "", id="a tainted zone counts"),
        pytest.param(
            spreading(constraint(nodeTaintsPolicy="Honor")), replicas("ab"), "ab", id="unless honored"
        ),
        pytest.param(spreading(constraint(), **SSD), replicas("ab"), "ab", id="an unselected zone does not"),
        pytest.param(
            spreading(constraint(nodeAffinityPolicy="Ignore"), **SSD), replicas("ab"), "", id="unless ignored"
        ),
        pytest.param(spreading(constraint(minDomains=3), **SSD), replicas("ab"), "", id="minDomains"),
        pytest.param(
            spreading(constraint(), constraint(RACK)), replicas("ab"), "ab", id="nodes need all keys"
        ),
        pytest.param(
            spreading(constraint(matchLabelKeys=["revision", "absent"]), labels=WEB | {"revision": "2"}),
            replicas("aa", WEB | {"revision": "1"}),
            "ab",
            id="matchLabelKeys",
        ),
    ],
)
def test_hard_constraints(incoming, placed, feasible):
    assert Hearing(incoming, *NODES, *placed).feasible == list(feasible)


def test_eviction_can_mend_a_skew_but_not_a_missing_label():
    hearing = Hearing(spreading(constraint()), *PLAIN_NODES, *replicas("a"))
    assert hearing.resolvable == ["a", "b"]
    assert hearing.reasons["a"] == "node(s) didn't match pod topology spread constraints"
    assert (
        hearing.reasons["d"]
        == "node(s) didn't match pod topology spread constraints (missing required label)"
    )


@pytest.mark.parametrize(
    ("constraints", "placed", "scores"),
    [
        pytest.param([constraint()], "", None, id="hard ones do not score"),
        pytest.param([constraint(ZONE, "ScheduleAnyway")], "", [100, 100, 100, 0], id="a missing label"),
        pytest.param([constraint(ZONE, "ScheduleAnyway")], "aabc", [25, 25, 100, 0], id="by zone"),
        pytest.param([constraint(ZONE, "ScheduleAnyway", maxSkew=5)], "aabc", [62, 62, 100, 0], id="maxSkew"),
        pytest.param([constraint(HOSTNAME, "ScheduleAnyway")], "aab", [0, 50, 100, 100], id="by host"),
    ],
)
def test_soft_constraints(constraints, placed, scores):
    assert Hearing(spreading(*constraints), *PLAIN_NODES, *replicas(placed)).scores(PLUGIN) == scores


def service(selector, namespace="default"):
    return manifest("v1", "Service", "web", namespace, spec={"selector": selector})


def controller(kind, selector, api_version="apps/v1"):
    [incoming] = owned_by("web", pod("p", labels=WEB), kind=kind)
    incoming["metadata"]["ownerReferences"][0]["apiVersion"] = api_version
    return incoming, manifest(api_version, kind, "web", "default", spec={"selector": selector})


SYSTEM_SCORES = [15, 46, 69, 100]
"""By host n * ln(4 + 2) + 2, and by zone n * ln(3 + 2) + 4, come to 13, 9, 6 and 2."""


@pytest.mark.parametrize(
    ("incoming", "workload", "scores"),
    [
        pytest.param(pod("p", labels=WEB), service(WEB), SYSTEM_SCORES, id="Service"),
        pytest.param(*controller("ReplicaSet", {"matchLabels": WEB}), SYSTEM_SCORES, id="ReplicaSet"),
        pytest.param(*controller("StatefulSet", {"matchLabels": WEB}), SYSTEM_SCORES, id="StatefulSet"),
        pytest.param(
            *controller("ReplicationController", WEB, "v1"), SYSTEM_SCORES, id="ReplicationController"
        ),
        pytest.param(*controller("Job", {"matchLabels": WEB}, "batch/v1"), None, id="Job"),
        pytest.param(pod("p", labels=WEB), service(WEB, "other"), None, id="a Service elsewhere"),
        pytest.param(pod("p", labels=WEB), service({}), None, id="a Service without a selector"),
        pytest.param(spreading(constraint(maxSkew=9)), service(WEB), None, id="a constraint of its own"),
    ],
)
def test_the_system_defaults_spread_siblings(incoming, workload, scores):
    assert Hearing(incoming, *PLAIN_NODES, workload, *replicas("aa")).scores(PLUGIN) == scores


def test_listed_defaults_replace_the_systems():
    listed = [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    args = {"defaultingType": "List", "defaultConstraints": listed}
    hearing = Hearing(
        pod("p", labels=WEB), *PLAIN_NODES, service(WEB), *replicas("a"), PodTopologySpread=args
    )
    assert (hearing.feasible, hearing.scores(PLUGIN)) == (["c"], None)
