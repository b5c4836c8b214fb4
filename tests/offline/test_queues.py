"""TeamQueues in `validate`, `explain` and `simulate`."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, QUEUE_ANNOTATION, QUEUE_LABEL, STRENGTH_ANNOTATION
from muster.cli.main import app
from muster.errors import UserError
from muster.offline.cluster.virtual import VirtualCluster
from muster.offline.simulate.measures import MAX_SAMPLES
from muster.offline.simulate.report import render
from muster.offline.simulate.simulation import simulate
from muster.offline.validate import validate
from muster.plugins.registry import built_in
from tests.builders import GPU, job, manifest, node, pod, pod_group, profile, team_queue
from tests.offline.operators import volcano_group
from tests.offline.scenes import PACK, about, arriving, documents, dumped, scenario, task

EXAMPLES = Path(__file__).parents[2] / "examples"
BY_TEAM = {"namespaces": [], "namespaceSelector": {"matchLabels": {"team": "a"}}}


def naming(queue, namespace=None):
    return job("j", 1, pod("p", labels={QUEUE_LABEL: queue})) | {
        "metadata": {"name": "j", "namespace": namespace}
    }


def namespace(name, **labels):
    return manifest("v1", "Namespace", name, labels=labels)


def running(team, count, **fields):
    return [pod(f"{team}{at}", gpus=1, namespace=team, node="n", **fields) for at in range(count)]


# validate


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """Each manifest is a file of its own, named by its number."""
    monkeypatch.chdir(tmp_path)

    def run(*manifests):
        for at, each in enumerate(manifests):
            Path(f"{at}.json").write_text(json.dumps(each, indent=1))
        return validate(f"{at}.json" for at in range(len(manifests)))

    return run


@pytest.mark.parametrize(
    ("queues", "faults"),
    [
        ([team_queue("lab", 8), team_queue("a", 8, parent="lab")], []),
        (
            [team_queue("a", 9, 8)],
            ["0.json:14: spec.resources[0].guaranteed: is 9, which is above the limit of 8"],
        ),
        ([team_queue("a", parent="b")], ["0.json:16: spec.parent: there is no TeamQueue b in force"]),
        (
            [team_queue("a", parent="b"), team_queue("b", parent="a"), team_queue("c")],
            [f"{at}.json:16: spec.parent: the queues a, b form a cycle" for at in (0, 1)],
        ),
        (
            [team_queue("lab", 8), team_queue("a", 5, parent="lab"), team_queue("b", 4, parent="lab")],
            [f"2.json:14: spec.resources[0].guaranteed: lab is guaranteed 8 {GPU}, and its children 9"],
        ),
        (
            [team_queue("lab", 8, wieght=2), team_queue("a", 5, parent="lab"), naming("lab")],
            ['0.json:17: spec.wieght: unknown field (did you mean "weight"?)'],
        ),
    ],
    ids=["sound", "above its limit", "no parent", "cycle", "overpromised", "only the cause"],
)
def test_queues_are_checked_alone_and_as_a_tree_across_files(checked, queues, faults):
    assert checked(*queues).faults == faults


def test_two_overlays_are_two_trees(checked):
    def overlay(whole, part):
        return team_queue("lab", whole), team_queue("a", part, parent="lab")

    assert checked(*overlay(8, 8), *overlay(2, 2)).faults == []
    [fault] = checked(*overlay(2, 8), *overlay(8, 8)).faults
    assert fault.startswith("1.json:")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([naming("vision", "vision")], None),
        ([naming("vision")], None),
        ([naming("default", "other")], None),
        ([naming("visoin")], 'there is no TeamQueue visoin (did you mean "vision"?)'),
        ([naming("lab")], "the queue lab has children, and only those take work"),
        ([naming("vision", "other")], "the queue vision is not open to the namespace other"),
        ([naming("a", "other")], None),
        ([naming("a", "other"), namespace("other", team="a")], None),
        ([naming("a", "other"), namespace("other")], "the queue a is not open to the namespace other"),
    ],
)
def test_a_label_is_checked_as_far_as_the_files_show(checked, given, message):
    report = checked(
        *given, team_queue("lab"), team_queue("vision", parent="lab"), team_queue("a", **BY_TEAM)
    )
    expected = [f'spec.template.metadata.labels["{QUEUE_LABEL}"]: {message}'] if message else []
    assert [each.split(": ", 1)[1] for each in report.faults] == expected


def test_with_no_queues_given_any_label_passes(checked):
    assert checked(naming("elsewhere")).faults == []


def test_volcanos_queue_has_an_effect_if_there_is_such_a_team_queue(checked):
    assert checked(volcano_group("g", 2, queue="a"), team_queue("a")).notices == []


# explain


def test_an_owner_is_shown_who_borrows_and_whose_pods_would_go():
    cluster = [node("n", gpus=8), team_queue("default", 4), team_queue("b", 4), *running("b", 8)]
    finding = about("pod/p", *cluster, pod("p", gpus=2))
    [standing] = finding.queues
    assert (finding.pods[0].outcome, finding.pods[0].queue, standing.place) == ("Preempts", "default", 1)
    assert [(each.queue, each.used, each.share) for each in standing.usage] == [("default", 0, 2)]
    assert [(each.queue, each.used, each.share) for each in standing.borrowers] == [("b", 8, 6)]
    assert [each.queue for each in finding.victims] == ["b", "b"]


def test_a_pod_at_its_parents_limit_is_told_the_limit_and_its_place():
    queues = [team_queue("lab", limit=1), team_queue("a", parent="lab", namespaces=["default"])]
    finding = about("pod/p3", node("n", gpus=8), *queues, *(pod(f"p{at}", gpus=1) for at in range(5)))
    [standing] = finding.queues
    assert (finding.pods[0].reason, standing.place, standing.waiting) == ("QueueLimitReached", 3, 4)
    assert [(each.queue, each.used, each.limit) for each in standing.usage] == [("a", 1, None), ("lab", 1, 1)]


def test_a_gang_that_waits_for_quota_is_told_when_it_may_start():
    batch = {"restartPolicy": "Never", "annotations": {EXPECTED_RUNTIME_ANNOTATION: "600"}}
    old = dumped(pod("old", gpus=4, node="n", **batch), phase="Running", startTime="2030-01-01T00:00:00Z")
    gang = [pod_group("g", 2), job("g", 2, pod("g", gpus=2, group="g"))]
    eager = profile("muster", pluginConfig=[{"name": "Coscheduling", "args": {"reserveAfterSeconds": 0}}])
    [standing] = about("gang/g", node("n", gpus=8), eager, team_queue("default", limit=4), old, *gang).queues
    assert standing.expected_start.startswith("2030-01-01T00:10:")


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(("hours", "outcome"), [("0", "Fits"), ("9", "Pending")])
def test_past_usage_comes_from_the_status_and_outlasts_an_edit(hours, outcome, is_edited):
    def used(name, hours):
        return dumped(team_queue(name), pastUsage={"hours": hours, "time": "2030-01-01T00:00:00Z"})

    pods = [dumped(pod("p", gpus=8, namespace=name)) for name in ("default", "b")]
    pods[1]["metadata"]["uid"] = "other"
    edit = [team_queue("default", minRuntimeSeconds=1)] * is_edited
    finding = about("pod/p", node("n", gpus=8), used("default", hours), used("b", "5"), *pods, *edit)
    assert finding.pods[0].outcome == outcome


def test_a_running_pod_stays_in_the_queue_that_it_started_in():
    queues = [team_queue(name, namespaces=["default"]) for name in "ab"]
    moved = pod("p", gpus=1, node="n", labels={QUEUE_LABEL: "a"}, annotations={QUEUE_ANNOTATION: "b"})
    assert about("pod/p", node("n", gpus=1), *queues, moved).pods[0].queue == "b"


def test_a_pod_is_bound_with_its_queue_and_its_mark():
    given = scenario(node("n", gpus=1), team_queue("default", 1), pod("p", gpus=1))
    cluster = VirtualCluster(given, built_in(), 0)
    cluster.add(given.items)
    cluster.run_until_idle()
    [bound] = cluster.pods.values()
    assert bound.annotations == {QUEUE_ANNOTATION: "default", STRENGTH_ANNOTATION: "none"}


def test_queues_that_are_missing_are_mentioned_only_if_pods_name_them():
    assert scenario(node("n"), pod("p")).notes == []
    [note] = scenario(node("n"), pod("p", labels={QUEUE_LABEL: "a"})).notes
    assert note.startswith("Pods name the queues a, but no TeamQueue could be read")


def test_a_namespace_that_the_input_lacks_has_only_its_name():
    by_name = {"matchLabels": {"kubernetes.io/metadata.name": "default"}}
    queue = team_queue("a", namespaceSelector=by_name)
    assert about("pod/p", node("n"), queue, pod("p")).pods[0].queue == "a"
    [note] = scenario(team_queue("a", **BY_TEAM), pod("p")).notes
    assert "the input lacks the Namespaces default" in note


def test_a_bad_queue_in_a_file_is_refused_and_a_bad_tree_is_noted():
    with pytest.raises(UserError, match=r"f\.json:1: spec\.weight"):
        scenario(team_queue("a", weight=0))
    assert simulate(scenario(node("n"), team_queue("a", parent="b"))).notes == [
        "The TeamQueue a is not in force: spec.parent: there is no TeamQueue b in force"
    ]


# simulate


def owner_returns(*more):
    """a borrows all 8 GPUs for 1,000 s. After 100 s b wants 2 of its own, for 200 s."""
    sweep = job("sweep", 8, task("s", 1000, gpus=1, namespace="a", terminationGracePeriodSeconds=10))
    late = arriving(100, task("late", 200, gpus=2, namespace="b"))
    return scenario(node("n", gpus=8), team_queue("a", 4), team_queue("b", 4), sweep, late, *more)


def test_each_team_has_its_usage_its_waits_and_its_lost_work():
    [run] = simulate(owner_returns()).runs
    a, b = run.teams
    assert (a.name, a.placed, a.evicted, a.lost[GPU], a.used[GPU]) == ("a", 10, 2, 200, 8220)
    assert (b.name, b.waits.max, b.lost) == ("b", 10, {})
    assert [(each.at, each.used, each.share) for each in a.resources[0].samples][:3] == [
        (0, 8, 8),
        (100, 8, 6),
        (110, 6, 6),
    ]
    assert {(each.queue, each.preemptor_queue) for each in run.evictions} == {("a", "b")}


def test_a_run_without_queues_counts_the_same_teams():
    given = owner_returns()
    sets = {"none": given.with_queues([]), "walls": given.with_queues(documents(team_queue("a", limit=4)))}
    runs = simulate(given, queue_sets={"current": given} | sets).runs
    assert [(run.name, run.profile, run.summary.evicted) for run in runs] == [
        ("current", "muster", 2),
        ("none", "muster", 0),
        ("walls", "muster", 0),
    ]
    assert [(team.name, team.waits.max) for team in runs[1].teams] == [("a", 0), ("b", 900)]
    assert [(team.name, team.waits.max) for team in runs[2].teams] == [("a", 1000), ("default", 0)]


def test_each_profile_is_run_under_each_set():
    given = owner_returns(profile("pack", **PACK))
    runs = simulate(given, ["muster", "pack"], queue_sets={"x": given, "y": given}).runs
    assert [run.name for run in runs] == ["muster, x", "muster, y", "pack, x", "pack, y"]


def test_a_long_run_keeps_few_samples_and_misses_no_long_stretch():
    brief = [arriving(2 * at, task(f"p{at}", 1, gpus=1)) for at in range(500)]
    long = arriving(1001, task("long", 5000, gpus=3))
    [team] = simulate(scenario(node("n", gpus=4), team_queue("default"), *brief, long)).runs[0].teams
    samples = team.resources[0].samples
    assert len(samples) <= MAX_SAMPLES
    assert (1001, 3) in [(each.at, each.used) for each in samples]
    assert (samples[-1].at, samples[-1].used) == (6001, 0)


def test_a_run_that_is_cut_short_ends_with_how_things_stand():
    [run] = simulate(owner_returns(), until=105).runs
    assert [(each.at, each.share) for each in run.teams[0].resources[0].samples] == [(0, 8), (100, 6)]


def test_the_names_of_teams_and_sets_stay_text_in_the_page():
    markup = "<img src=x>"
    given = scenario(node("n", gpus=1), dumped(team_queue(markup, namespaces=["default"])), pod("p", gpus=1))
    page = render(simulate(given, queue_sets={markup: given, "other": given}))
    assert "<img" not in page
    assert f"<h3>&lt;img src=x&gt;: {GPU}</h3>" in page


# The commands, on the example


def muster(line):
    words = line.replace("@", f"{EXAMPLES}/").split()
    return " ".join(CliRunner().invoke(app, words, catch_exceptions=False).stdout.split())


def test_simulate_compares_the_examples_sets():
    assert muster("validate @queues") == "valid: 1 Job, 4 TeamQueues"
    command = "simulate -f @simulate/nodes.yaml -f @queues/jobs.yaml --queues none --queues"
    printed = muster(f"{command} @queues/teams.yaml")
    assert "speech no queues 2 0 50m 50m 0 8 0 speech teams 2 0 30s 30s 0 8 0" in printed
    with pytest.raises(UserError, match="found no TeamQueue"):
        muster(f"{command} @queues/jobs.yaml")


def test_explain_prints_the_queue():
    printed = muster("explain --dump @simulate/nodes.yaml -f @queues/jobs.yaml -f @queues/walls.yaml")
    table = f"used guaranteed share limit pending vision {GPU} 32 32 32 32 32"
    assert f"Queue vision: number 1 of 32 in line {table}" in printed
