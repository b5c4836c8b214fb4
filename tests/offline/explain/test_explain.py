import pytest

from muster.errors import UserError
from muster.offline.cluster.scenario import compose
from muster.offline.explain.explanation import explain
from muster.offline.explain.subjects import brought_by
from tests.builders import ZONE, deployment, job, node, pod, pod_group, profile
from tests.offline.scenes import PACK, about, documents, dumped, outcomes, task

TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def test_it_shows_what_each_filter_removes_and_the_nearest_misses():
    nodes = [node("tainted", "8", taints=[TAINT]), node("tiny", "1", "1Gi"), node("close", "5500m")]
    finding = about("pod/p", *nodes, pod("p", "6", "2Gi"))
    assert outcomes(finding) == [("Pending", None)]
    assert finding.pods[0].message.startswith("0/3 nodes are available: 1 Insufficient memory, 1 node(s) had")
    [survey] = finding.surveys
    assert [(each.plugin, each.nodes) for each in survey.filters] == [
        ("TaintToleration", 1),
        ("NodeResourcesFit", 2),
    ]
    assert survey.filters[1].reasons == {"Insufficient cpu": 2, "Insufficient memory": 1}
    assert [(each.node, each.short) for each in survey.nearest_misses] == [
        ("close", {"cpu": 500}),
        ("tiny", {"cpu": 5000, "memory": 2**30}),
        ("tainted", {}),
    ]


def test_it_shows_each_plugins_score_under_the_profile_asked_for():
    cluster = [node("empty"), node("busy"), pod("old", "2", "8Gi", node="busy"), profile("pack", **PACK)]
    for name, best, score in ((None, "empty", 75), ("pack", "busy", 75)):
        finding = about("pod/p", *cluster, pod("p", "1", "4Gi"), profile=name)
        first = finding.surveys[0].best[0]
        assert (outcomes(finding), first.node, finding.surveys[0].tied) == ([("Fits", best)], best, 1)
        assert (first.scores["NodeResourcesFit"], first.total) == (score, sum(first.scores.values()))


def test_of_nodes_that_tie_the_chosen_one_is_listed_first():
    finding = about("pod/p", *(node(f"n{index}") for index in range(30)), pod("p"))
    assert (finding.surveys[0].tied, finding.surveys[0].best[0].node) == (30, finding.pods[0].node)


def test_pods_ahead_in_the_queue_go_first():
    finding = about("pod/p", node("a"), pod("p", "3"), pod("urgent", "3", priority=9))
    assert (outcomes(finding), finding.ahead) == ([("Pending", None)], 1)


def test_it_names_the_victims():
    placed = [pod("low", "2", node="a", priority=1), pod("high", "2", node="a", priority=5)]
    finding = about("pod/p", node("a"), *placed, pod("p", "2", priority=9))
    assert outcomes(finding) == [("Preempts", "a")]
    assert [(each.pod, each.already_leaving) for each in finding.victims] == [("default/low", False)]


def test_victims_are_named_even_if_the_pod_need_not_wait_for_them():
    """Spreading does not count terminating pods."""
    even = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE, "maxSkew": 1}
    constraints = [even | {"whenUnsatisfiable": "DoNotSchedule"}]
    cluster = [node("a", zone="x"), node("b", "1", zone="y"), pod("old", node="a", labels={"app": "web"})]
    subject = pod("p", "2", labels={"app": "web"}, priority=9, topologySpreadConstraints=constraints)
    finding = about("pod/p", *cluster, subject)
    assert (outcomes(finding), finding.surveys[0].feasible) == ([("Preempts", "a")], 0)
    assert [each.pod for each in finding.victims] == ["default/old"]


def test_a_nomination_keeps_its_room():
    leaving = dumped(pod("leaving", "2", node="a"))
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:30Z"
    cluster = [
        node("a"),
        leaving,
        dumped(pod("urgent", "4", priority=9), nominatedNodeName="a"),
        pod("p", "1"),
    ]
    assert outcomes(about("pod/p", *cluster)) == [("Pending", None)]
    assert [each.already_leaving for each in about("pod/urgent", *cluster).victims] == [True]


def test_room_that_is_kept_for_an_old_gang_is_not_offered():
    running = dumped(task("running", 9999, "3", node="a"), startTime="2030-01-01T01:00:00Z")
    gang = [pod_group("g", 2), *(dumped(pod(f"g{index}", "4", group="g")) for index in range(2))]
    cluster = [node("a"), node("b"), running, *gang, pod("p", "2")]
    assert "kept for gang default/g" in about("pod/p", *cluster).pods[0].message
    assert sorted(outcomes(about("gang/g", *cluster))) == [("Pending", "a"), ("Pending", "b")]


def test_a_gang_is_told_how_many_members_fit_and_what_is_short():
    members = job("g", 3, pod("g", gpus=4, group="g"))
    finding = about("gang/g", node("a", gpus=8), pod_group("g", 3), members)
    assert finding.shortfall.startswith("2 of 3 members fit: short of 4 nvidia.com/gpu (12 needed, 8 free).")
    assert outcomes(finding) == [("Pending", None)] * 3


@pytest.mark.parametrize(
    ("subject", "outcome", "reason"),
    [
        (pod("p", node="a"), "Bound", None),
        (dumped(pod("p", node="a"), phase="Failed"), "Finished", None),
        (pod("p", scheduler=None), "Pending", "SchedulerNotServed"),
        (pod("p", group="absent"), "Pending", "PodGroupNotFound"),
        (pod("p", schedulingGates=[{"name": "example.com/quota"}]), "Pending", "SchedulingGated"),
    ],
)
def test_pods_that_are_not_tried(subject, outcome, reason):
    finding = about("pod/p", node("a"), subject)
    assert (finding.pods[0].outcome, finding.pods[0].reason, finding.surveys) == (outcome, reason, [])


def test_a_workload_shows_its_first_pod_that_fits_and_its_first_that_does_not():
    files = documents(deployment("web", 4, pod("web", "2")))
    given = compose([*documents(node("a"), pod("foreign", scheduler="other")), *files])
    explanation = explain(given, brought_by(given, files))
    [finding] = explanation.findings
    assert finding.subject == "deployment default/web"
    assert outcomes(finding) == [("Fits", "a")] * 2 + [("Pending", None)] * 2
    assert [(each.pod[-1], each.feasible) for each in finding.surveys] == [("0", 1), ("2", 0)]
    assert explanation.notes == ["1 pending pod(s) of other schedulers may take room first."]


def test_another_profile_applies_to_the_pods_whole_gang():
    members = [pod(name, group="g", scheduler=None) for name in ("p", "q")]
    assert outcomes(about("pod/p", node("a"), pod_group("g", 2), *members, profile="muster")) == [
        ("Fits", "a")
    ]


def test_a_wrong_name_gets_a_suggestion():
    with pytest.raises(
        UserError, match=r'no pod "trian" in the namespace default \(did you mean "train"\?\)'
    ):
        about("pod/trian", node("a"), pod("train"))


def test_a_profile_whose_last_edit_is_bad_answers_with_its_last_good_generation():
    edited = profile("pack", schedulerName="binpack", plugins={"score": {"enabled": [{"name": "Nope"}]}})
    edited["metadata"]["generation"] = 2
    edited = dumped(edited, activeGeneration=1, active=PACK | {"schedulerName": "binpack"})
    cluster = [node("empty"), node("busy"), pod("old", "2", "8Gi", node="busy"), edited]
    assert outcomes(about("pod/p", *cluster, pod("p", "1", "4Gi"), profile="pack")) == [("Fits", "busy")]
