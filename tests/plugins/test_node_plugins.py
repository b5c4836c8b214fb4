"""The plugins that read a node's own fields, and its ports."""

import pytest

from tests.builders import ZONE, container, node, pod
from tests.plugins.court import PREFERRED, REQUIRED, Hearing

CORES = "example.com/cores"
MIB = 2**20


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


def tolerating(*keys, **fields):
    return pod("p", tolerations=[{"key": key, "operator": "Exists", **fields} for key in keys])


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def named(*names):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [each]} for each in names]}


def requiring(*terms):
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


def preferring(*weighted):
    return {PREFERRED: [{"weight": weight, "preference": term} for weight, term in weighted]}


def drawn(affinity, **spec):
    return pod("p", affinity={"nodeAffinity": affinity}, **spec)


def test_a_cordon_keeps_out_all_who_do_not_tolerate_it():
    cordoned = node("a", unschedulable=True)
    assert Hearing(pod("p"), cordoned).reasons == {"a": "node(s) were unschedulable"}
    assert Hearing(tolerating("node.kubernetes.io/unschedulable"), cordoned).feasible == ["a"]


def test_a_pod_that_names_its_node_fits_no_other():
    hearing = Hearing(pod("p", node="b"), node("a"), node("b"))
    assert hearing.reasons == {"a": "node(s) didn't match the requested node name"}


@pytest.mark.parametrize(
    ("incoming", "feasible"),
    [
        (pod("p"), ["soft"]),
        (tolerating("gpu"), ["soft", "one"]),
        (tolerating("gpu", "spot", effect="NoSchedule"), ["soft", "one"]),
        (tolerating("gpu", "spot"), ["soft", "one", "two"]),
    ],
)
def test_every_hard_taint_must_be_tolerated(incoming, feasible):
    hearing = Hearing(
        incoming,
        node("soft", taints=[taint("gpu", "PreferNoSchedule")]),
        node("one", taints=[taint("gpu")]),
        node("two", taints=[taint("gpu"), taint("spot", "NoExecute")]),
    )
    assert (hearing.feasible, hearing.resolvable) == (feasible, [])
    assert set(hearing.reasons.values()) <= {"node(s) had untolerated taint(s)"}


@pytest.mark.parametrize(
    ("incoming", "scores"),
    [(pod("p"), [100, 67, 0]), (tolerating("x"), [100, 100, 0]), (tolerating(""), [100, 100, 100])],
)
def test_soft_taints_lower_the_score(incoming, scores):
    nodes = [
        node(f"n{keys}", taints=[taint(key, "PreferNoSchedule") for key in keys]) for keys in ("", "x", "xyz")
    ]
    assert Hearing(incoming, *nodes).scores("TaintToleration") == scores


NODES = (node("a", zone="east", labels={CORES: "8"}), node("b", zone="west", labels={CORES: "64"}), node("c"))


@pytest.mark.parametrize(
    ("incoming", "feasible"),
    [
        pytest.param(pod("p", nodeSelector={ZONE: "east"}), "a", id="nodeSelector"),
        pytest.param(drawn(requiring(label(ZONE, "NotIn", "east"))), "bc", id="a missing label"),
        pytest.param(drawn(requiring(label(CORES, "Gt", "9"))), "b", id="numbers"),
        pytest.param(drawn(requiring(label(ZONE, "In", "east"), named("c"))), "ac", id="any term"),
        pytest.param(drawn(requiring(label(CORES, "Gt", "x"), named("c"))), "c", id="an unparsable term"),
        pytest.param(drawn(requiring({})), "", id="an empty term"),
        pytest.param(drawn(requiring(label(ZONE, "Exists")), nodeSelector={CORES: "8"}), "a", id="both"),
    ],
)
def test_required_node_affinity(incoming, feasible):
    assert Hearing(incoming, *NODES).feasible == list(feasible)


@pytest.mark.parametrize(
    ("terms", "reasons"),
    [
        ([label(ZONE, "In", "north")], "3 node(s) didn't match Pod's node affinity/selector"),
        (
            [named("a") | label(ZONE, "In", "north")],
            "1 node(s) didn't match Pod's node affinity/selector, "
            "2 node(s) didn't satisfy plugin(s) [NodeAffinity]",
        ),
        ([named("a", "b")], "pod affinity terms conflict"),
    ],
)
def test_what_node_affinity_says(terms, reasons):
    assert (
        Hearing(drawn(requiring(*terms)), *NODES).diagnosis.message()
        == f"0/3 nodes are available: {reasons}."
    )


def test_the_profiles_affinity_is_tested_first():
    added = {"addedAffinity": requiring(label(ZONE, "Exists"))}
    assert Hearing(pod("p", nodeSelector={ZONE: "east"}), *NODES, NodeAffinity=added).reasons == {
        "b": "node(s) didn't match Pod's node affinity/selector",
        "c": "node(s) didn't match scheduler-enforced node affinity",
    }


@pytest.mark.parametrize(
    ("own", "added", "scores"),
    [
        pytest.param([], [], None, id="none"),
        pytest.param([(10, label(ZONE, "Exists")), (20, named("b"))], [], [33, 100, 0], id="weights add up"),
        pytest.param([(10, named("a"))], [(40, named("c"))], [25, 0, 100], id="with the profile's"),
        pytest.param([(10, {}), (10, label(CORES, "Gt", "abc"))], [], [0, 0, 0], id="empty and unparsable"),
    ],
)
def test_preferred_node_affinity(own, added, scores):
    hearing = Hearing(drawn(preferring(*own)), *NODES, NodeAffinity={"addedAffinity": preferring(*added)})
    assert hearing.scores("NodeAffinity") == scores


@pytest.mark.parametrize(
    ("used", "wanted", "clashes"),
    [
        ({}, {}, True),
        ({}, {"hostPort": 81}, False),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({"hostPort": 0}, {"hostPort": 0}, False),
    ],
)
def test_host_ports(used, wanted, clashes):
    def listening(name, port, **fields):
        return pod(name, containers=[container(ports=[{"hostPort": 80} | port])], **fields)

    hearing = Hearing(listening("p", wanted), node("a"), node("b"), listening("old", used, node="a"))
    assert hearing.resolvable == ["a"] * clashes
    assert hearing.reasons == dict.fromkeys(
        "a" * clashes, "node(s) didn't have free ports for the requested pod ports"
    )


@pytest.mark.parametrize(
    ("images", "scores"),
    [
        pytest.param(["common:1"], [48, 48, 0, 0], id="scaled by the share of nodes that have it"),
        pytest.param(["host:5000/rare"], [23, 0, 0, 0], id="latest is implied"),
        pytest.param(
            ["common:1", "host:5000/rare"], [36, 24, 0, 0], id="the range grows with the containers"
        ),
        pytest.param(["huge:1"], [0, 0, 100, 0], id="too large to matter more"),
        pytest.param(["tiny:1"], [0, 0, 0, 0], id="too small to matter"),
        pytest.param(["common"], [0, 0, 0, 0], id="another tag"),
    ],
)
def test_image_locality(images, scores):
    hearing = Hearing(
        pod("p", containers=[container(image=image) for image in images]),
        node("a", images={"common:1": 1000 * MIB, "host:5000/rare:latest": 1000 * MIB}),
        node("b", images={"common:1": 1000 * MIB}),
        node("c", images={"huge:1": 2**62}),
        node("d", images={"tiny:1": 80 * MIB}),
    )
    assert hearing.scores("ImageLocality") == scores
