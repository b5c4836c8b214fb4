import pytest

from tests.builders import GPU, node, pod
from tests.plugins.court import Hearing

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
HALF_FULL = (node("a", cpu=4, memory="8Gi", gpus=2), pod("old", 2, "4Gi", 1, node="a"))


@pytest.mark.parametrize(
    ("incoming", "reasons", "resolvable"),
    [
        pytest.param(pod("p", 2, "4Gi", 1), None, False, id="exactly what is left"),
        pytest.param(pod("p", "2001m"), "Insufficient cpu", True, id="more than is left"),
        pytest.param(pod("p", 3, gpus=2), f"Insufficient cpu, Insufficient {GPU}", True, id="every shortage"),
        pytest.param(pod("p", 3, "9Gi"), "Insufficient cpu, Insufficient memory", False, id="more than all"),
        pytest.param(pod("p", requests={"a.io/b": 1}), "Insufficient a.io/b", False, id="what no node has"),
        pytest.param(pod("p", "1e16"), "Insufficient cpu", False, id="millicores beyond int64"),
        pytest.param(pod("p", gpus="1e30"), f"Insufficient {GPU}", False, id="GPUs beyond int64"),
    ],
)
def test_fit(incoming, reasons, resolvable):
    hearing = Hearing(incoming, *HALF_FULL)
    assert (hearing.reasons.get("a"), bool(hearing.resolvable)) == (reasons, resolvable)


def test_a_pod_that_requests_nothing_needs_only_a_slot():
    overcommitted = [pod(f"old-{name}", "1e30", node=name) for name in "ab"]
    assert Hearing(pod("p"), node("a", pods=1), node("b"), *overcommitted).reasons == {"a": "Too many pods"}


@pytest.mark.parametrize(
    ("args", "requests", "fits"),
    [
        ({"ignoredResources": [GPU]}, {GPU: 9}, True),
        ({"ignoredResourceGroups": ["nvidia.com"]}, {GPU: 9}, True),
        ({"ignoredResourceGroups": ["nvidia"]}, {GPU: 9}, False),
        ({"ignoredResources": ["cpu"]}, {"cpu": 9}, False),
        ({"ignoredResources": ["hugepages-2Mi"]}, {"hugepages-2Mi": "2Mi"}, False),
    ],
)
def test_only_extended_resources_can_be_ignored(args, requests, fits):
    assert bool(Hearing(pod("p", requests=requests), *HALF_FULL, NodeResourcesFit=args).feasible) == fits


def strategy(type, shape=None, **weights):
    scoring = {"type": type}
    if weights:
        names = {"gpu": GPU}
        scoring["resources"] = [
            {"name": names.get(key, key), "weight": each} for key, each in weights.items()
        ]
    if shape:
        points = [{"utilization": utilization, "score": score} for utilization, score in shape.items()]
        scoring["requestedToCapacityRatio"] = {"shape": points}
    return {"scoringStrategy": scoring}


# With the pod, a has 75% of its CPU and 62.5% of its memory in use, and b 33% and 6.25%.
@pytest.mark.parametrize(
    ("args", "scores"),
    [
        pytest.param({}, [31, 79], id="the default"),
        pytest.param(strategy("MostAllocated"), [68, 19], id="most"),
        pytest.param(strategy("LeastAllocated", cpu=3, memory=0), [28, 72], id="weights"),
        pytest.param(strategy("MostAllocated", cpu=1, gpu=9), [75, 33], id="a scalar that is not requested"),
        pytest.param(strategy("MostAllocated", pods=1), [0, 0], id="nothing to score"),
        pytest.param(strategy("RequestedToCapacityRatio", {0: 0, 100: 10}), [69, 20], id="a shape rounds"),
        pytest.param(
            strategy("RequestedToCapacityRatio", {10: 0, 70: 10}), [93, 38], id="zeros are left out"
        ),
        pytest.param(strategy("RequestedToCapacityRatio", {0: 10, 90: 0}, cpu=1), [17, 64], id="falling"),
    ],
)
def test_scoring_strategies(args, scores):
    hearing = Hearing(pod("p", 1, "1Gi"), *HALF_FULL, node("b", cpu=3), NodeResourcesFit=args)
    assert hearing.scores(FIT) == scores


def test_a_resource_that_a_node_lacks_is_left_out_of_its_score():
    hearing = Hearing(pod("p", 1, 0), node("a", memory=None), node("b"))
    assert hearing.scores(FIT) == [75, 87]


def test_pods_that_request_nothing_are_spread_all_the_same():
    nodes = [node(name, cpu=1, memory="2000Mi") for name in "ab"]
    assert Hearing(pod("p"), *nodes, pod("old", node="a")).scores(FIT) == [80, 90]


@pytest.mark.parametrize(
    ("incoming", "resources", "scores"),
    [
        pytest.param(pod("p", 1, "1Gi"), [], [93, 90], id="two resources"),
        pytest.param(pod("p", 1, "1Gi", 1), ["cpu", "memory", GPU], [84, 92], id="three"),
        pytest.param(
            pod("p", 1, "1Gi"), ["cpu", "memory", GPU], [93, 90], id="a scalar that is not requested"
        ),
        pytest.param(pod("p", 1), ["cpu"], [100, 100], id="one"),
        pytest.param(pod("p", gpus=1), [], None, id="none of them requested"),
    ],
)
def test_balanced_allocation(incoming, resources, scores):
    args = {"resources": [{"name": name} for name in resources]}
    hearing = Hearing(incoming, *HALF_FULL, node("b", gpus=8), NodeResourcesBalancedAllocation=args)
    assert hearing.scores(BALANCED) == scores


def test_without_its_pre_score_balanced_allocation_gives_a_pod_that_requests_nothing_zero():
    profile = {"plugins": {"preScore": {"disabled": [{"name": BALANCED}]}}}
    assert Hearing(pod("p"), *HALF_FULL, node("b"), profile=profile).scores(BALANCED) == [0, 0]
