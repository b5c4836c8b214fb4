"""Defragmentation in `explain` and `simulate`, on nodes of 8 GPUs that have a notebook each."""

import pytest

from muster.api.names import MOVABLE_ANNOTATION
from muster.offline.simulate.figures import figures
from muster.offline.simulate.simulation import simulate
from tests.builders import deployment, node, pod, pod_group, profile, stateful_set
from tests.offline.scenes import about, arriving, outcomes, scenario


def fragmented(count, mode=None, workload=deployment, **args):
    config = [{"name": "Defragmentation", "args": {"mode": mode} | args}]
    plugins = {"multiPoint": {"enabled": [{"name": "Defragmentation"}]}}
    model = pod("notebook", "1", "4Gi", gpus=1, scheduler="gpu", annotations={MOVABLE_ANNOTATION: "true"})
    return [
        profile("gpu", plugins=plugins, pluginConfig=config) if mode else profile("gpu"),
        *(node(f"n{index}", gpus=8) for index in range(count)),
        *(workload(f"nb{index}", 1, model) for index in range(count)),
    ]


def gang():
    members = (pod(f"train-{index}", gpus=8, group="train", scheduler="gpu") for index in range(2))
    return [pod_group("train", 2), *members]


def run(*manifests):
    [only] = simulate(scenario(*manifests, *(arriving(600, each) for each in gang()))).runs
    return only


@pytest.mark.parametrize(
    ("mode", "wait", "outcome"), [("Move", 0, "Moves"), ("Move", 60, "Pending"), ("Report", 60, "Pending")]
)
def test_explain_names_the_moves_that_would_start_a_gang(mode, wait, outcome):
    finding = about("gang/train", *fragmented(4, mode, afterSeconds=wait, minPodAgeSeconds=0), *gang())
    plan = finding.defragmentation
    assert (len(plan.moves), plan.carried_out, plan.after_seconds) == (2, mode == "Move", wait)
    assert {each.node for each in plan.moves}.isdisjoint(each.destination for each in plan.moves)
    assert ([each for each, _ in outcomes(finding)], finding.victims) == ([outcome] * 2, [])


def test_explain_names_no_moves_under_a_profile_that_makes_none():
    assert about("gang/train", *fragmented(4), *gang()).defragmentation is None


def test_gpus_that_the_waiting_gang_cannot_use_are_stranded():
    result = run(*fragmented(64))
    assert (result.summary.pending, result.summary.peak_stranded_gpus) == (2, 448)


def test_a_pod_that_no_node_could_hold_does_not_strand_every_gpu():
    [result] = simulate(scenario(*fragmented(3), pod("huge", gpus=16, scheduler="gpu"))).runs
    assert result.summary.peak_stranded_gpus == 21 / 4


@pytest.mark.parametrize("workload", [deployment, stateful_set])
def test_two_moves_start_the_gang_and_are_counted_apart_from_evictions(workload):
    result = run(*fragmented(64, "Move", workload))
    summary = result.summary
    assert (summary.moved, summary.evicted, summary.pending, result.evictions) == (2, 0, 0, [])
    replacements = [each for each in result.pods if each.arrived > 600]
    assert [each.node for each in replacements] == [each.destination for each in result.moves]
    assert {each.node for each in result.pods if each.gang} == {each.node for each in result.moves}
    assert ("Moves", ["2"]) in [(each.label, each.texts) for each in figures([result])]


def test_a_run_lasts_until_the_gang_has_waited_long_enough():
    assert run(*fragmented(4, "Move", afterSeconds=7200)).moves[0].at == 7800


def test_report_mode_moves_nobody():
    result = run(*fragmented(4, "Report"))
    assert (result.moves, result.summary.pending) == ([], 2)
    assert "It would start if these pods were moved" in result.pods[-1].message
