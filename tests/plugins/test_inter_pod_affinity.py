import pytest

from tests.builders import HOSTNAME, ZONE, manifest, node, pod
from tests.plugins.court import PREFERRED, REQUIRED, Hearing

PLUGIN = "InterPodAffinity"
CLUSTER = (
    node("a", zone="east"),
    node("b", zone="east"),
    node("c", zone="west"),
    node("d"),
    manifest("v1", "Namespace", "red", labels={"team": "red"}),
)
NOT_RED = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["red"]}]}


def term(app, key=ZONE, weight=None, **fields):
    selecting = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}
    return {"weight": weight, "podAffinityTerm": selecting} if weight else selecting


def app(name, on=None, near=(), far=(), **fields):
    def sort(terms):
        return {
            REQUIRED: [each for each in terms if "weight" not in each],
            PREFERRED: [each for each in terms if "weight" in each],
        }

    affinity = {"podAffinity": sort(near), "podAntiAffinity": sort(far)}
    return pod(f"{name}-{on}", labels={"app": name}, node=on, affinity=affinity, **fields)


@pytest.mark.parametrize(
    ("incoming", "placed", "feasible"),
    [
        pytest.param(app("web", near=[term("db")]), [app("db", "a")], "ab", id="the same zone"),
        pytest.param(app("web", near=[term("db", HOSTNAME)]), [app("db", "a")], "a", id="the same host"),
        pytest.param(app("web", near=[term("db")]), [], "", id="nobody to be near"),
        pytest.param(app("web", near=[term("web")]), [], "abc", id="the first of its kind"),
        pytest.param(app("web", near=[term("web")]), [app("web", "d")], "abc", id="the first in any zone"),
        pytest.param(app("web", near=[term("web")]), [app("web", "c")], "c", id="the second"),
        pytest.param(
            app("web", near=[term("db"), term("cache")]),
            [app("db", "a"), app("cache", "a")],
            "",
            id="one pod must match all terms",
        ),
        pytest.param(app("web", far=[term("db")]), [app("db", "a")], "cd", id="another zone, or none"),
        pytest.param(app("web", far=[term("db")]), [app("db", "d")], "abcd", id="no zone is no domain"),
        pytest.param(
            app("web", far=[term("db"), term("cache")]),
            [app("db", "a"), app("cache", "c")],
            "d",
            id="any term",
        ),
        pytest.param(app("web"), [app("db", "a", far=[term("web")])], "cd", id="a placed pod repels"),
        pytest.param(app("web"), [app("db", "a", near=[term("web")])], "abcd", id="but cannot insist"),
    ],
)
def test_required_terms(incoming, placed, feasible):
    assert Hearing(incoming, *CLUSTER, *placed).feasible == list(feasible)


@pytest.mark.parametrize(
    ("scope", "as_incoming", "as_placed"),
    [
        ({}, False, False),
        ({"namespaces": ["red"]}, True, True),
        ({"namespaceSelector": {}}, True, True),
        ({"namespaceSelector": {"matchLabels": {"team": "red"}}}, True, True),
        ({"namespaceSelector": {"matchLabels": {"team": "blue"}}}, False, False),
        pytest.param({"namespaceSelector": NOT_RED}, True, False, id="kube-scheduler's quirk"),
    ],
)
def test_whether_a_term_reaches_the_red_namespace(scope, as_incoming, as_placed):
    far = [term("db", **scope)]
    incoming = Hearing(app("web", far=far), *CLUSTER, app("db", "a", namespace="red"))
    placed = Hearing(app("db", namespace="red"), *CLUSTER, app("web", "a", far=far))
    assert ("a" in incoming.reasons, "a" in placed.reasons) == (as_incoming, as_placed)


def test_each_rule_has_its_reason_and_eviction_cannot_bring_company():
    hearing = Hearing(
        app("web", near=[term("db")], far=[term("batch", HOSTNAME)]),
        *CLUSTER[:3],
        app("batch", "a"),
        app("db", "b", far=[term("web")]),
    )
    assert hearing.reasons == {
        "a": "node(s) didn't match pod anti-affinity rules",
        "b": "node(s) didn't satisfy existing pods anti-affinity rules",
        "c": "node(s) didn't match pod affinity rules",
    }
    assert hearing.resolvable == ["a", "b"]


FOND = app("db", "a", near=[term("web", weight=10)])
INSISTENT = app("cache", "c", near=[term("web")])
IGNORING = {"ignorePreferredTermsOfExistingPods": True}


@pytest.mark.parametrize(
    ("incoming", "placed", "args", "scores"),
    [
        pytest.param(app("web", near=[term("db", weight=5)]), [], {}, None, id="nothing matches"),
        pytest.param(
            app("web", near=[term("db", weight=5)]),
            [app("db", each) for each in "abc"],
            {},
            [100, 100, 50, 0],
            id="each pod counts",
        ),
        pytest.param(
            app("web", near=[term("db", weight=10)], far=[term("db", HOSTNAME, 30)]),
            [app("db", "a")],
            {},
            [0, 100, 66, 66],
            id="drawn and repelled",
        ),
        pytest.param(app("web"), [FOND, INSISTENT], {}, [100, 100, 10, 0], id="the terms of placed pods"),
        pytest.param(
            app("web"), [FOND, INSISTENT], {"hardPodAffinityWeight": 40}, [25, 25, 100, 0], id="weight"
        ),
        pytest.param(app("web"), [INSISTENT], {"hardPodAffinityWeight": 0}, None, id="no weight"),
        pytest.param(app("web"), [FOND], IGNORING, None, id="ignored"),
        pytest.param(
            app("web", near=[term("x", weight=1)]),
            [FOND],
            IGNORING,
            [100, 100, 0, 0],
            id="ignored unless own",
        ),
        pytest.param(
            app("web", near=[term("db", weight=100), term("cache", weight=29)]),
            [app("db", "a"), app("cache", "c")],
            {},
            [100, 100, 28, 0],
            id="dividing first loses a point",
        ),
    ],
)
def test_scores(incoming, placed, args, scores):
    assert Hearing(incoming, *CLUSTER, *placed, InterPodAffinity=args).scores(PLUGIN) == scores
