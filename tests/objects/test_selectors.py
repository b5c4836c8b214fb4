import pytest

from muster.objects.constraints import AffinityTerm, Toleration
from muster.objects.selectors import NodeTerm, Requirement, Selector
from muster.objects.wire import Taint


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("operator", "values", "accepted", "refused"),
    [
        ("In", ["a", ""], ["a", ""], ["b", None]),
        ("NotIn", ["a"], ["b", "", None], ["a"]),
        ("Exists", [], ["a", ""], [None]),
        ("DoesNotExist", [], [None], ["a", ""]),
        ("Gt", ["9"], ["10", "010"], ["9", "1_0", "10.5", "ten", "", "9" * 30, None]),
        ("Lt", ["9"], ["8", "0"], ["9", "1.5", None]),
        ("Gt", ["abc"], [], ["10", "abd"]),
        ("Lt", ["1_0"], [], ["1"]),
        ("Lt", ["9" * 30], [], ["1"]),
        ("Lt", ["5", "6"], [], ["1"]),
    ],
)
def test_operators(operator, values, accepted, refused):
    requirement = Requirement("key", operator, frozenset(values))
    assert [value for value in (*accepted, *refused) if requirement.accepts(value)] == accepted


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "web", "tier": "back"}}, False),
        ({"matchLabels": {"app": "web"}, "matchExpressions": [expression("tier", "Exists")]}, True),
        ({"matchLabels": {"app": "web"}, "matchExpressions": [expression("app", "NotIn", "web")]}, False),
    ],
)
def test_a_label_selector_needs_all_of_its_parts(selector, matches):
    assert Selector.parse(selector).matches({"app": "web", "tier": "front"}) == matches


@pytest.mark.parametrize(
    ("term", "matches"),
    [
        ({}, False),
        ({"matchExpressions": [expression("zone", "In", "a")]}, True),
        ({"matchFields": [expression("metadata.name", "In", "n1")]}, True),
        (
            {
                "matchExpressions": [expression("zone", "In", "a")],
                "matchFields": [expression("metadata.name", "NotIn", "n1")],
            },
            False,
        ),
    ],
)
def test_node_terms(term, matches):
    assert NodeTerm.parse(term).matches("n1", {"zone": "a"}) == matches


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"operator": "Exists"}, True),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"key": "spot", "operator": "Exists"}, False),
        ({"key": "gpu", "value": "a100", "effect": "NoSchedule"}, True),
        ({"key": "gpu", "operator": "Equal", "value": "h100"}, False),
        ({"key": "gpu"}, False),
    ],
)
def test_tolerations(toleration, tolerates):
    assert Toleration.parse(toleration).tolerates(Taint("gpu", "a100", "NoSchedule")) == tolerates


NAMESPACES = {"own": {}, "red": {"team": "red"}, "blue": {"team": "blue"}}
NOT_RED = {"matchExpressions": [expression("team", "NotIn", "red")]}


@pytest.mark.parametrize(
    ("scope", "once_placed", "while_incoming"),
    [
        ({}, "own", "own"),
        ({"namespaces": ["red"]}, "red", "red"),
        ({"namespaceSelector": {}}, "own red blue", "own red blue"),
        (
            {"namespaces": ["red"], "namespaceSelector": {"matchLabels": {"team": "blue"}}},
            "red blue",
            "red blue",
        ),
        ({"namespaceSelector": NOT_RED}, "own blue", "own red blue"),
    ],
)
def test_the_namespaces_of_an_affinity_term(scope, once_placed, while_incoming):
    affinity = {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {}, **scope}]}
    }
    [term] = AffinityTerm.parse_all(affinity, "own")
    for selector, expected in ((term.pods, once_placed), (term.sought, while_incoming)):
        assert [name for name in NAMESPACES if selector.matches(name, {}, NAMESPACES)] == expected.split()
