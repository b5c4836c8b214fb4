"""`make packing` measures the plugin on production traces."""

from pathlib import Path

import pytest

from muster.offline.files.documents import read_file
from muster.offline.simulate.simulation import simulate
from muster.plugins.gpu_fragmentation.history import History
from muster.plugins.gpu_fragmentation.needs import Need, PodClass
from muster.plugins.gpu_fragmentation.plugin import GpuFragmentation
from muster.testing import Harness
from tests.builders import GPU, deployment, job, node, pod, pod_group, profile
from tests.device_builders import claim_template, device, device_class, request, resource_slice
from tests.offline.scenes import arriving, scenario

[PROFILE] = (each.data for each in read_file(Path(__file__).parents[2] / "examples/profiles/gpu.yaml"))
TAINT = {"key": "reserved", "effect": "NoSchedule"}
AT_SCORE = {"enabled": [{"name": "GpuFragmentation"}], "disabled": [{"name": "*"}]}


def best(harness, incoming):
    return {name for name, score in harness.scores(incoming).items() if score == 100}


def harness(*manifests, **args):
    return Harness(GpuFragmentation, *manifests, args=args)


def running(count, *requests, **fields):
    """Pods of the past, on a node that is gone."""
    return [pod(f"old-{index}", *requests, node="gone", **fields) for index in range(count)]


def placements(*manifests):
    [run] = simulate(scenario(*manifests), ["gpu"]).runs
    return {each.name: each.node for each in run.pods}


def test_ties_go_to_the_fullest_node():
    nodes = [node(name, "64", gpus=8) for name in ("empty", "begun", "half")]
    placed = (pod(f"p{index}", gpus=1, node=name) for index, name in enumerate(["begun"] + ["half"] * 4))
    scores = harness(*nodes, *placed).scores(pod("p", gpus=1))
    assert scores["half"] == 100 > scores["begun"] > scores["empty"] == 0


def test_a_pod_leaves_the_cpus_that_free_gpus_need():
    """Packing alone would take the tight node, where no typical pod could then use the GPU."""
    nodes = [node("tight", "10", gpus=1), node("roomy", "64", gpus=1)]
    assert best(harness(*nodes), pod("p", "4")) == {"tight"}
    assert best(harness(*nodes, *running(5, "8", gpus=1)), pod("p", "4")) == {"roomy"}


@pytest.mark.parametrize(
    ("scarce", "wish"),
    [
        ({"labels": {"model": "a100"}}, {"nodeSelector": {"model": "a100"}}),
        (
            {"labels": {"model": "a100"}},
            {
                "affinity": {
                    "nodeAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": {
                            "nodeSelectorTerms": [
                                {"matchExpressions": [{"key": "model", "operator": "In", "values": ["a100"]}]}
                            ]
                        }
                    }
                }
            },
        ),
        ({"taints": None}, {}),
    ],
    ids=["selector", "affinity", "taint"],
)
def test_a_pod_that_takes_any_model_leaves_the_one_that_others_need(scarce, wish):
    nodes = [node("scarce", gpus=1, **scarce), node("other", gpus=8, taints=None if wish else [TAINT])]
    easy = pod("p", gpus=1, tolerations=[{"operator": "Exists"}])
    assert best(harness(*nodes), easy) == {"scarce"}
    assert best(harness(*nodes, *running(3, gpus=1, **wish)), easy) == {"other"}


def pair_or_three(*history, **args):
    """A pod of one GPU packs onto the pair, unless pods of two are typical. Then it takes from the three."""
    cluster = harness(node("pair", gpus=2), node("three", gpus=3), *history, **args)
    return cluster, lambda: best(cluster, pod("p", gpus=1))


def test_it_learns_from_pods_that_fit_nowhere():
    cluster, choice = pair_or_three()
    cluster.apply(*(pod(f"two-{index}", "16", gpus=2) for index in range(4)))
    assert cluster.placements == {}
    assert choice() == {"pair"}
    cluster.delete(*(f"two-{index}" for index in range(4)))
    cluster.apply(node("pair", "32", gpus=2), node("three", "32", gpus=3))
    assert choice() == {"three"}


def test_it_starts_from_the_pods_that_are_placed_and_forgets_them():
    cluster, choice = pair_or_three(*running(4, gpus=2), halfLifePods=2)
    assert choice() == {"three"}
    cluster.apply(*(pod(f"huge-{index}", "99", gpus=1) for index in range(8)))
    assert choice() == {"pair"}


def test_history_is_bounded_fades_and_counts_gpus():
    def of(gpus, cpu=0):
        return PodClass(Need(cpu, 0, gpus, GPU), None, None)

    history = History(half_life=1)
    for uid, pod_class in enumerate([of(1, cpu=9), of(1, cpu=1), of(1, cpu=2), of(4), of(1)]):
        history.add(str(uid), pod_class)
    assert ("0" in history, "1" in history) == (False, True)
    assert history.typical(limit=3) == pytest.approx({of(4): 8 / 13, of(1): 4 / 13, of(1, cpu=2): 1 / 13})


def test_a_pod_that_is_attempted_again_counts_once():
    _, choice = pair_or_three(*running(4, gpus=2), halfLifePods=2)
    assert [choice() for _ in range(20)] == [{"three"}] * 20


def claiming(name, count):
    entry = {"name": "gpus", "resourceClaimTemplateName": f"of-{count}"}
    return pod(name, resourceClaims=[entry])


@pytest.mark.parametrize(
    "asking", [claiming, lambda name, count: pod(name, gpus=count)], ids=["claims", "resource"]
)
def test_devices_are_counted(asking):
    """Pods of two fill the pairs. A pod of one then spares the last pair, which packing would take."""
    args = [{"name": "GpuFragmentation", "args": {"deviceClasses": ["gpu"]}}]
    cluster = [
        profile("gpu", plugins={"score": AT_SCORE}, pluginConfig=args),
        device_class(extendedResourceName=GPU),
    ]
    for name, count in {"x": 2, "y": 2, "z": 2, "three": 3}.items():
        cluster += [node(name), resource_slice(name, [device(f"gpu-{index}") for index in range(count)])]
    cluster += (claim_template(f"of-{count}", request(count)) for count in (1, 2))
    placed = placements(
        *cluster, arriving(1, asking("a", 2)), arriving(2, asking("b", 2)), arriving(3, asking("one", 1))
    )
    assert {placed["a"], placed["b"]} < {"x", "y", "z"}
    assert placed["one"] == "three"


def test_with_the_example_profile_notebooks_leave_whole_nodes_to_a_gang():
    nodes = [node(f"n{index}", "64", "256Gi", gpus=8) for index in range(8)]
    notebooks = deployment("notebook", 16, pod("notebook", "2", gpus=1))
    gang = [pod_group("g", 6), arriving(10, job("g", 6, pod("g", "32", gpus=8, group="g")))]
    placed = placements(PROFILE, *nodes, notebooks, *gang)
    assert len({where for name, where in placed.items() if name.startswith("notebook")}) == 2
    assert None not in placed.values()


def test_nodes_without_gpus_and_absurd_requests_get_scores_in_range():
    cluster = harness(node("a"), node("b", "8"), pod("huge", "1e30", gpus=10**15, node="a"))
    scores = cluster.scores(pod("p"))
    assert scores.keys() == {"a", "b"}
    assert all(0 <= score <= 100 for score in scores.values())
