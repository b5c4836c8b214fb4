"""Random profiles, in the form that kube-scheduler's configuration and a SchedulingProfile share."""

from e2e.parity import vocabulary as words
from tests.builders import GPU, given

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
SHARED = ("TaintToleration", "NodeAffinity", FIT, "PodTopologySpread", "InterPodAffinity")
FILTERS = ("NodeUnschedulable", "NodeName", "NodePorts", *SHARED)
SCORES = (*SHARED, BALANCED, "ImageLocality")
# The others fail in kube-scheduler when their earlier half is missing.
SELF_SUFFICIENT = {"preFilter": ("NodeAffinity",), "preScore": ("NodeAffinity", FIT, BALANCED)}


def random_profile(dice, node_names):
    if dice.chance(0.15):
        return {"plugins": {}, "pluginConfig": []}
    makers = {
        FIT: (0.7, _fit),
        BALANCED: (0.5, lambda dice: {"resources": [{"name": name} for name in _resources(dice)]}),
        "InterPodAffinity": (0.5, _inter_pod_affinity),
        "PodTopologySpread": (0.4, _topology_spread),
        "NodeAffinity": (0.25, lambda dice: _node_affinity(dice, node_names)),
        "DefaultPreemption": (0.2, _preemption),
    }
    config = [
        {"name": name, "args": make(dice)} for name, (odds, make) in makers.items() if dice.chance(odds)
    ]
    return {"plugins": _plugins(dice), "pluginConfig": config}


def _plugins(dice):
    def named(names, weighted=False):
        return [given({"name": name, "weight": dice.maybe(0.8 * weighted, weight)}) for name in names]

    def weight():
        return dice.randint(0, 9)

    plugins = {}
    if dice.chance(0.4):
        plugins["multiPoint"] = {
            "enabled": named(dice.some(SCORES, 3), weighted=True),
            "disabled": named(dice.some(dict.fromkeys((*FILTERS, *SCORES, "DefaultPreemption")), 2, 0)),
        }
    gone = {each["name"] for each in plugins.get("multiPoint", {}).get("disabled", ())}
    if dice.chance(0.3):
        plugins["filter"] = {
            "enabled": named(dice.some([name for name in FILTERS if name not in gone], 3)),
            "disabled": named(dice.some(FILTERS, 1, 0)),
        }
    if dice.chance(0.4):
        plugins["score"] = {
            "enabled": named(dice.some([name for name in SCORES if name not in gone], 4), weighted=True),
            "disabled": named(dice.some((*SCORES, "*"), 2, 0)),
        }
    for point, names in SELF_SUFFICIENT.items():
        if dice.chance(0.1):
            plugins[point] = {"disabled": named(dice.some(names, 2))}
    return plugins


def _resources(dice):
    return dice.some(words.RESOURCES[:2], 2) + dice.some((*words.RESOURCES[2:], "pods"), 4, 0)


def _fit(dice):
    strategy = {"type": dice.one("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")}
    if dice.chance(0.7):
        strategy["resources"] = [
            {"name": name, "weight": dice.one(0, 1, 2, 7, 100)} for name in _resources(dice)
        ]
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(dice.some(range(101), 4))
        shape = [{"utilization": each, "score": dice.randint(0, 10)} for each in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    return given(
        {
            "scoringStrategy": strategy,
            "ignoredResources": dice.maybe(0.2, lambda: dice.some(words.RESOURCES, 3)),
            "ignoredResourceGroups": dice.maybe(0.2, lambda: [dice.one(GPU, words.FPGA).partition("/")[0]]),
        }
    )


def _inter_pod_affinity(dice):
    return {
        "hardPodAffinityWeight": dice.one(0, 1, 30, 100),
        "ignorePreferredTermsOfExistingPods": dice.chance(0.4),
    }


def _topology_spread(dice):
    constraints = words.spread_constraints(dice) if dice.chance(0.85) else []
    return {"defaultingType": "List", "defaultConstraints": constraints}


def _node_affinity(dice, node_names):
    def term():
        return words.node_term(dice, node_names)

    required = dice.maybe(0.5, lambda: {"nodeSelectorTerms": dice.several(term, 3, 2)})
    preferred = dice.maybe(0.7, lambda: words.weighted(dice, "preference", term))
    return {"addedAffinity": words.affinity(required, preferred)}


def _preemption(dice):
    """Never so few that it rounds to no node, on which kube-scheduler cannot preempt and muster can."""
    percentage, absolute = dice.one((0, 1), (50, 2), (100, 0))
    return {"minCandidateNodesPercentage": percentage, "minCandidateNodesAbsolute": absolute}
