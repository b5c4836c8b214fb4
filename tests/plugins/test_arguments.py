import pytest

from tests.plugins.court import PREFERRED, configured, refusal

FIT, BALANCED, SPREAD = "NodeResourcesFit", "NodeResourcesBalancedAllocation", "PodTopologySpread"
BY_ZONE = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
SHAPE = "scoringStrategy.requestedToCapacityRatio.shape"


def shaped(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return {
        "scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    }


def listed(*constraints):
    return {"defaultingType": "List", "defaultConstraints": list(constraints)}


@pytest.mark.parametrize(
    ("plugin", "args", "field", "cause"),
    [
        (FIT, {"scoringStrategy": {}}, "scoringStrategy.type", "required"),
        (FIT, {"scoringStrategy": {"type": "MostAlocated"}}, "scoringStrategy.type", 'mean "MostAllocated"?'),
        (FIT, {"scoringStratgy": {}}, "scoringStratgy", 'mean "scoringStrategy"?'),
        (
            FIT,
            {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 101}]}},
            "scoringStrategy.resources[0].weight",
            "100",
        ),
        (
            FIT,
            {"scoringStrategy": {"type": "RequestedToCapacityRatio"}},
            "scoringStrategy.requestedToCapacityRatio",
            "is required for this type",
        ),
        (FIT, shaped(), SHAPE, "empty"),
        (FIT, shaped((50, 1), (50, 2)), f"{SHAPE}[1].utilization", "greater than the one before, 50"),
        (FIT, shaped((101, 1)), f"{SHAPE}[0].utilization", "100"),
        (FIT, shaped((0, 11)), f"{SHAPE}[0].score", "10"),
        (FIT, {"ignoredResources": ["a b"]}, "ignoredResources[0]", "not a qualified name"),
        (FIT, {"ignoredResourceGroups": ["a.io/b"]}, "ignoredResourceGroups[0]", 'must not contain "/"'),
        (BALANCED, {"resources": [{"name": "cpu", "weight": 2}]}, "resources[0].weight", "must be 1"),
        (BALANCED, {"resources": [{"name": "cpu"}] * 2}, "resources[1].name", "listed twice"),
        ("InterPodAffinity", {"hardPodAffinityWeight": 101}, "hardPodAffinityWeight", "100"),
        ("InterPodAffinity", {"hardPodAffinityWeight": -1}, "hardPodAffinityWeight", "0"),
        (SPREAD, {"defaultConstraints": [BY_ZONE]}, "defaultingType", 'must be "List"'),
        (SPREAD, listed(BY_ZONE, BY_ZONE), "defaultConstraints[1]", "repeats"),
        (SPREAD, listed(BY_ZONE | {"maxSkew": 0}), "defaultConstraints[0].maxSkew", "0"),
        (SPREAD, listed(BY_ZONE | {"labelSelector": {}}), "defaultConstraints[0].labelSelector", "unknown"),
        (
            "NodeAffinity",
            {
                "addedAffinity": {
                    PREFERRED: [{"weight": 1, "preference": {"matchExpressions": [{"key": "a"}]}}]
                }
            },
            f"addedAffinity.{PREFERRED}[0].preference.matchExpressions[0].operator",
            "required",
        ),
        ("DefaultPreemption", {"minCandidateNodesPercentage": 101}, "minCandidateNodesPercentage", "100"),
        (
            "DefaultPreemption",
            {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0},
            "minCandidateNodesPercentage",
            "cannot be 0",
        ),
        ("Coscheduling", {"permitWaitingTimeSeconds": 0}, "permitWaitingTimeSeconds", "1"),
        ("TaintToleration", {"strict": True}, "strict", "unknown field"),
    ],
)
def test_a_bad_argument_is_named(plugin, args, field, cause):
    path, _, message = refusal(configured(**{plugin: args})).partition(": ")
    assert path == f"pluginConfig[0].args.{field}"
    assert cause in message
