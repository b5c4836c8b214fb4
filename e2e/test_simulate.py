"""`muster simulate` on a dump foresees what the running scheduler then does."""

import random

import pytest

from e2e.harness.random_states import random_nodes, random_pod, random_residents
from muster.offline.cluster.scenario import compose
from muster.offline.files.documents import parse_documents
from muster.offline.simulate.simulation import simulate
from tests.builders import pod_group, profile
from tests.offline.scenes import PACK, SPREAD, documents

SEEDS = 24


@pytest.mark.parametrize(("seed", "spec"), [(0, SPREAD), (1, PACK), (2, SPREAD), (3, PACK)])
def test_on_random_states(cluster, muster, seed, spec):
    """The pods name a profile that does not exist yet, so that the whole queue is there when it comes."""
    rng = random.Random(seed)
    nodes = random_nodes(rng)
    pods = [
        random_pod(rng, f"pod-{index:02}", scheduler="later", group="gang" if index in (2, 3, 4) else None)
        for index in range(14)
    ]
    cluster.create(*nodes, *random_residents(rng, nodes), pod_group("gang", 3), *pods)
    cluster.wait_for_scheduler()
    dump = cluster.kubectl("get", "nodes,pods,gangs,namespaces", "--all-namespaces", "-o", "yaml")
    scenario = compose([*parse_documents(dump, "dump.yaml"), *documents(profile("later", **spec))])
    runs = [simulate(scenario, seed=each, until=0).runs[0] for each in range(SEEDS)]
    foreseen = [{each.name: each.node for each in run.pods if each.node} for run in runs]
    assert runs[0].summary.placed >= 5
    assert all(foreseen.count(each) >= SEEDS // 4 for each in foreseen), "too many ties to foresee them all"

    cluster.create(profile("later", **spec))
    cluster.wait(lambda: cluster.placements() in foreseen)
    cluster.check(schedulers=["later"])
    assert cluster.placements() in foreseen
