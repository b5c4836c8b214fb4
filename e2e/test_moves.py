"""Defragmentation, with real Deployments, a real disruption budget and the Eviction API.

Four nodes of four GPUs have a notebook each, and a gang waits for two whole nodes.
"""

import re

import pytest

from e2e.harness.drill import drill as drill
from e2e.harness.drill import members
from e2e.harness.steps import arrange, gang_status, pods_in, terminating, verdict
from muster.api.names import MOVABLE_ANNOTATION
from tests.builders import deployment, manifest, node, pod, pod_group, profile

pytestmark = pytest.mark.usefixtures("kubelet", "controllers")

EVICTION = ("POST", "/eviction$")
NOTEBOOKS = "kind=notebook"
TRAIN = members("train", 2)


def fragment(cluster, mode="Move", movable="true"):
    """Returns the node of each notebook, once the budget allows two of them to go."""
    args = {"mode": mode, "afterSeconds": 0, "minPodAgeSeconds": 0}
    plugins = {"multiPoint": {"enabled": [{"name": "Defragmentation"}]}}
    cluster.create(profile("gpu", plugins=plugins, pluginConfig=[{"name": "Defragmentation", "args": args}]))
    verdict(cluster, "gpu")
    budget = {"minAvailable": 2, "selector": {"matchLabels": {"kind": "notebook"}}}
    cluster.create(manifest("policy/v1", "PodDisruptionBudget", "notebooks", "default", spec=budget))
    arrange(cluster, *(node(f"n{index}", gpus=4) for index in range(4)))
    marks = {"labels": {"kind": "notebook"}, "annotations": {MOVABLE_ANNOTATION: movable}}
    model = pod("notebook", "1", "4Gi", gpus=1, scheduler="gpu", **marks)
    cluster.create(*(deployment(f"nb{index}", 1, model) for index in range(4)))
    before = notebooks(cluster)
    assert len(set(before.values())) == 4
    wait_for_budget(cluster, 2)
    return before


def wait_for_budget(cluster, allowed):
    cluster.wait(lambda: cluster.status("PodDisruptionBudget", "notebooks")["disruptionsAllowed"] == allowed)


def submit_gang(cluster):
    cluster.create(
        pod_group("train", 2), *(pod(each, gpus=4, group="train", scheduler="gpu") for each in TRAIN)
    )


def notebooks(cluster):
    """The node of each Deployment's pod, once all four run."""
    running = pods_in(cluster, "Running", 4, NOTEBOOKS)
    return {each["metadata"]["labels"]["app"]: each["spec"]["nodeName"] for each in running}


def plan(cluster, saying):
    """The destination of each Deployment that the gang's status names."""
    message = gang_status(cluster, "train", saying)["conditions"][0]["message"]
    return dict(re.findall(r"default/(nb\d)\S+ from \w+ to (\w+)", message))


def moved(*replicas):
    """The Deployment of each pod whose Eviction the API server accepted."""
    posts = (each for replica in replicas for each in replica.proxy.writes("/eviction$"))
    return [re.search(r"/pods/(nb\d)", each.path)[1] for each in posts if each.status == 201]


def assert_nobody_moved(cluster, before):
    cluster.wait_for_scheduler("gpu")
    assert not any(cluster.status("Pod", each).get("nominatedNodeName") for each in TRAIN)
    assert (notebooks(cluster), terminating(cluster), cluster.events(reason="Moved")) == (before, set(), [])


def test_two_moves_start_the_gang_and_each_replacement_lands_where_it_was_planned(cluster, drill):
    replica = drill.start()
    before = fragment(cluster)
    held = replica.proxy.hold(*EVICTION)
    submit_gang(cluster)
    planned = plan(cluster, "pods are being moved")
    held.lift()

    assert set(cluster.wait_bound(*TRAIN).values()) == {before[each] for each in planned}
    pods_in(cluster, "Running", 6)
    assert (len(planned), notebooks(cluster)) == (2, before | planned)
    assert sorted(moved(replica)) == sorted(planned)
    assert not replica.proxy.writes(r"/pods/nb[^/]*$") and not drill.evicted()
    cluster.wait(lambda: len(cluster.events(reason="Moved")) == 2)
    assert {each["note"] for each in cluster.events(reason="Moved")} == {
        f"Evicted from node {before[each]} to move it to {to}, and so accommodate gang default/train"
        for each, to in planned.items()
    }
    cluster.check(["muster", "gpu"])


def test_nothing_moves_without_opting_in(cluster, muster):
    before = fragment(cluster, movable="false")
    submit_gang(cluster)
    assert plan(cluster, "0 of 2 members fit") == {}
    assert_nobody_moved(cluster, before)


def test_report_mode_only_names_the_moves(cluster, muster):
    before = fragment(cluster, mode="Report")
    submit_gang(cluster)
    assert len(plan(cluster, "It would start if these pods were moved")) == 2
    assert_nobody_moved(cluster, before)


def test_a_budget_that_refuses_ends_the_plan(cluster, drill):
    replica = drill.start()
    before = fragment(cluster)
    held = replica.proxy.hold(*EVICTION)
    submit_gang(cluster)
    [eviction] = held.wait()
    cluster.patch("PodDisruptionBudget", "notebooks", {"spec": {"minAvailable": 4}})
    wait_for_budget(cluster, 0)
    held.lift()

    cluster.wait(lambda: any("disruption budget" in each["note"] for each in cluster.events("train-0")))
    cluster.create(*(pod(f"small-{index}", gpus=3, scheduler="gpu") for index in range(4)))
    cluster.wait_bound(*(f"small-{index}" for index in range(4)))
    assert (replica.proxy.writes("/eviction$"), eviction.status) == ([eviction], 429)
    assert (notebooks(cluster), cluster.events(reason="Moved")) == (before, [])


def test_a_crash_in_mid_plan_moves_nobody_twice(cluster, drill):
    first = drill.start()
    fragment(cluster)
    held = first.proxy.hold(*EVICTION, after=1)
    submit_gang(cluster)
    held.wait()
    first.process.kill()

    second = drill.start()
    cluster.wait_bound(*TRAIN)
    pods_in(cluster, "Running", 6)
    assert (len(moved(first)), len(moved(second)), len(set(moved(first, second)))) == (1, 1, 2)
    cluster.check(["muster", "gpu"])


def test_without_the_right_to_evict_the_gang_is_told_so(cluster, released_install, drill):
    replica = drill.start()
    before = fragment(cluster)
    submit_gang(cluster)
    status = gang_status(cluster, "train", "It would start if these pods were moved")
    assert "lacks the right to create pods/eviction" in status["conditions"][0]["message"]
    assert_nobody_moved(cluster, before)
    assert [(each.dry_run, each.status) for each in replica.proxy.seen(*EVICTION)] == [(True, 403)] * 2
