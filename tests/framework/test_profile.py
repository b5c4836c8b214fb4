"""e2e/test_parity.py also compares random profiles with what kube-scheduler makes of them."""

import pytest

from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.framework.profile import assemble
from muster.plugins.registry import built_in
from tests.plugins.court import configured, refusal

TAINT, AFFINITY, FIT, IMAGE = "TaintToleration", "NodeAffinity", "NodeResourcesFit", "ImageLocality"


def changes(enabled=(), disabled=(), **weights):
    refs = [{"name": name} for name in enabled] + [
        {"name": name, "weight": each} for name, each in weights.items()
    ]
    return {"enabled": refs, "disabled": [{"name": name} for name in disabled]}


def assembled(**spec):
    return assemble("muster", parse(ProfileSpec, spec), built_in())


@pytest.mark.parametrize(
    ("plugins", "scores"),
    [
        pytest.param({}, {TAINT: 3, AFFINITY: 2, FIT: 1, IMAGE: 1}, id="the defaults"),
        pytest.param(
            {"multiPoint": changes(NodeAffinity=7)}, {TAINT: 3, AFFINITY: 7, FIT: 1, IMAGE: 1}, id="in place"
        ),
        pytest.param(
            {"multiPoint": changes([TAINT])}, {TAINT: 1, AFFINITY: 2, FIT: 1, IMAGE: 1}, id="no weight"
        ),
        pytest.param(
            {"multiPoint": changes([TAINT], [TAINT, FIT])}, {AFFINITY: 2, IMAGE: 1, TAINT: 1}, id="moved last"
        ),
        pytest.param(
            {"multiPoint": changes(["PrioritySort", "DefaultBinder", FIT], ["*"])},
            {FIT: 1},
            id="from scratch",
        ),
        pytest.param(
            {"multiPoint": changes(ImageLocality=4), "score": changes(ImageLocality=5)},
            {IMAGE: 5, TAINT: 3, AFFINITY: 2, FIT: 1},
            id="a point's own come first",
        ),
        pytest.param(
            {"score": changes([TAINT], [TAINT, IMAGE])}, {AFFINITY: 2, FIT: 1, TAINT: 1}, id="unless disabled"
        ),
        pytest.param({"score": changes([IMAGE, TAINT], ["*"])}, {IMAGE: 1, TAINT: 1}, id="only its own"),
        pytest.param(
            {"filter": changes(disabled=["*"]), "score": changes(disabled=["SomebodyElses"])},
            {TAINT: 3, AFFINITY: 2, FIT: 1, IMAGE: 1},
            id="other points and unknown names",
        ),
    ],
)
def test_the_order_and_weights_of_score_plugins(plugins, scores):
    enabled = [(plugin.name, weight) for plugin, weight in assembled(plugins=plugins).points["score"]]
    assert [each for each in enabled if each[0] in (TAINT, AFFINITY, FIT, IMAGE)] == list(scores.items())


@pytest.mark.parametrize(
    ("plugins", "order"),
    [({}, "PrioritySort"), ({"queueSort": changes(["Coscheduling"], ["*"])}, "Coscheduling")],
)
def test_coscheduling_sorts_the_queue_only_when_asked_to(plugins, order):
    assert [each.plugin.name for each in assembled(plugins=plugins).points["queueSort"]] == [order]


def test_resources_that_an_extender_manages_replace_the_ignored_ones():
    managed = [{"name": "a.io/own", "ignoredByScheduler": True}, {"name": "a.io/shared"}]
    extender = {
        "urlPrefix": "http://extender.example.com",
        "filterVerb": "filter",
        "managedResources": managed,
    }
    profile = assembled(
        extenders=[extender], **configured(NodeResourcesFit={"ignoredResources": ["b.io/old"]})
    )
    assert profile.args[FIT].ignored_resources == ["a.io/own"]


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        (
            {"plugins": {"score": changes(["ImageLocalty"])}},
            'plugins.score.enabled[0].name: unknown plugin "ImageLocalty" (did you mean "ImageLocality"?)',
        ),
        (
            {"plugins": {"score": changes(disabled=["ImageLocalty"])}},
            'plugins.score.disabled[0].name: unknown plugin "ImageLocalty" (did you mean "ImageLocality"?)',
        ),
        (
            configured(NodeResourceFit={}),
            'pluginConfig[0].name: unknown plugin "NodeResourceFit" (did you mean "NodeResourcesFit"?)',
        ),
        (
            {"plugins": {"filter": changes([IMAGE])}},
            "plugins.filter.enabled[0].name: ImageLocality does not extend filter; it extends score",
        ),
        (
            {"plugins": {"score": changes([IMAGE, IMAGE])}},
            "plugins.score.enabled[1].name: ImageLocality is enabled twice",
        ),
        (
            {"pluginConfig": [{"name": FIT}, {"name": FIT}]},
            "pluginConfig[1].name: NodeResourcesFit is configured twice",
        ),
        (
            {"plugins": {"queueSort": changes(disabled=["*"])}},
            "plugins.queueSort: needs exactly one plugin, and has none",
        ),
        ({"plugins": {"bind": changes(disabled=["*"])}}, "plugins.bind: needs at least one plugin"),
    ],
)
def test_a_bad_profile_is_refused(spec, fault):
    assert refusal(spec) == fault


def test_coscheduling_may_be_named_at_each_point_of_the_communitys_plugin():
    points = ("preFilter", "postFilter", "reserve", "permit", "postBind")
    assert assembled(plugins=dict.fromkeys(points, changes(["Coscheduling"]))).points == assembled().points
