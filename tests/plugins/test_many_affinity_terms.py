"""A pod may have thousands of affinity terms. They must add to the work of a preemption, not multiply it."""

from collections import Counter

import pytest

from muster.objects.selectors import PodSelector
from muster.state.categories import Categories
from tests.builders import HOSTNAME, node, pod
from tests.plugins.court import PREFERRED, REQUIRED
from tests.world import World

TERMS, PODS, NODES = 1100, 400, 40


@pytest.fixture
def work(monkeypatch):
    """Fails once selectors have been tried on pods, or counts summed by domain, too often."""
    work = Counter()

    def count_calls(owner, name):
        original = getattr(owner, name)

        def counted(*arguments):
            work[name] += 1
            assert work[name] <= 10 * (TERMS + PODS), f"too many calls of {name}"
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count_calls(PodSelector, "matches")
    count_calls(Categories, "totals")
    return work


def term(*requirements, key=HOSTNAME, **fields):
    """A requirement is a key, an operator and its values."""
    expressions = [{"key": key, "operator": how, "values": values} for key, how, *values in requirements]
    return {"labelSelector": {"matchExpressions": expressions}, "topologyKey": key, **fields}


def far(make):
    return {"podAntiAffinity": {REQUIRED: [make(i) for i in range(TERMS)]}}


def full_cluster():
    """Every pod has a label of its own."""
    labels = ({"app": "low", f"key-{i}": "x", "index": str(i)} for i in range(PODS))
    return World(
        *(node(f"n{i}", cpu=str(PODS // NODES)) for i in range(NODES)),
        *(pod(f"low-{i}", cpu="1", node=f"n{i % NODES}", labels=each) for i, each in enumerate(labels)),
    )


@pytest.mark.parametrize(
    ("affinity", "victims"),
    [
        pytest.param(far(lambda i: term((f"other-{i}", "Exists"))), 1, id="none match"),
        pytest.param(far(lambda i: term((f"key-{i}", "Exists"))), 10, id="each matches one pod"),
        pytest.param(far(lambda i: term((f"key-{i}", "In", "x"))), 10, id="values"),
        pytest.param(far(lambda i: term((f"other-{i}", "DoesNotExist"))), 10, id="all match"),
        pytest.param(far(lambda i: term(("app", "NotIn", "low", f"a{i}"))), 1, id="negations"),
        pytest.param(far(lambda i: term(("app", "Exists"), (f"key-{i}", "Exists"))), 10, id="a shared key"),
        pytest.param(far(lambda i: term(("app", "Exists"), namespaces=[f"n{i}"])), 1, id="namespaces"),
        pytest.param(far(lambda i: term(("app", "Exists"), key=f"domain-{i}")), 1, id="topology keys"),
        pytest.param(
            {"podAffinity": {REQUIRED: [term(("app", "NotIn", f"a{i}")) for i in range(TERMS)]}},
            0,
            id="affinity",
        ),
        pytest.param(
            {
                "podAffinity": {
                    PREFERRED: [
                        {"weight": 1, "podAffinityTerm": term((f"key-{i}", "Exists"))} for i in range(TERMS)
                    ]
                }
            },
            1,
            id="preferences",
        ),
    ],
)
def test_the_terms_of_a_preemptor(work, affinity, victims):
    world = full_cluster().add(pod("urgent", cpu="1", priority=100, affinity=affinity))
    assert len(world.evicted) == victims
    assert ("urgent" in world.let_victims_go().bound()) == (victims > 0)


def test_the_terms_of_a_placed_pod(work):
    affinity = far(lambda i: term((f"other-{i}", "DoesNotExist")))
    world = full_cluster().add(pod("loner", node="n0", priority=1000, affinity=affinity))
    world.add(pod("urgent", cpu="1", priority=100)).let_victims_go()
    assert len(world.evicted) == 1 and world.bound()["urgent"] != "n0"


def test_many_preferences_add_up(work):
    liked = [{"weight": 1 + (i == 7), "podAffinityTerm": term((f"key-{i}", "Exists"))} for i in range(TERMS)]
    world = full_cluster().add(pod("web", affinity={"podAffinity": {PREFERRED: liked}}))
    assert world.bound()["web"] == "n7"
