"""What `explain` and `simulate` make of topology, segments, broken gangs, Jobs and Volcano's groups."""

import pytest

from muster.errors import UserError
from muster.offline.explain.explanation import explain
from muster.offline.explain.subjects import finder
from muster.offline.simulate.simulation import simulate
from tests.builders import RACK, ZONE, deployment, job, node, pod, pod_group, profile, stateful_set
from tests.offline.operators import having, volcano_group, volcano_job
from tests.offline.scenes import about, arriving, dumped, outcomes, scenario, task

INDEX = "batch.kubernetes.io/job-completion-index"
VOLCANO = "scheduling.volcano.sh/v1beta1"
IN_VOLCANO_GROUP = {"scheduling.k8s.io/group-name": "g"}


def marks(**values):
    return {f"scheduling.muster.dev/{key.replace('_', '-')}": str(value) for key, value in values.items()}


def of_job(name, index, created="2030-01-01T00:00:00Z", seconds=None, **fields):
    """A member of the gang `name` from a dump, which the Job of that name controls. It fills a node."""
    fields |= {"group": name, "labels": {INDEX: str(index)}}
    member = (
        task(f"{name}-{index}", seconds, "4", **fields) if seconds else pod(f"{name}-{index}", "4", **fields)
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    member["metadata"]["ownerReferences"] = [owner]
    return dumped(member, created)


def removals(survey):
    return {reason: count for each in survey.filters for reason, count in each.reasons.items()}


def run(*manifests):
    [only] = simulate(scenario(*manifests)).runs
    return only


# Tables that agree with the verdict

ZONES = [node("east-0", zone="east"), node("east-1", zone="east"), node("west-0", "7", zone="west")]


def in_one_zone(size):
    return pod_group("g", size, topology={"required": ZONE}), job("g", size, pod("g", "4", group="g"))


def test_the_best_nodes_of_a_member_are_in_the_zone_that_its_gang_gets():
    finding = about("gang/g", *ZONES, *in_one_zone(2))
    [survey] = finding.surveys
    assert (survey.domains, survey.planned_node) == ({ZONE: "east"}, finding.pods[0].node)
    assert {each.node for each in survey.best} == {"east-0", "east-1"}
    assert removals(survey) == {f"node(s) were outside {ZONE}=east": 1}


def test_a_gang_that_fits_in_no_zone_is_shown_the_zone_that_its_message_names_and_no_best_nodes():
    finding = about("gang/g", *ZONES, *in_one_zone(3))
    [survey] = finding.surveys
    assert finding.shortfall.startswith(f"2 of 3 members fit in {ZONE}=east")
    assert "2/3 nodes are available" in finding.shortfall
    assert (survey.domains, survey.feasible, survey.best) == ({ZONE: "east"}, 2, [])
    assert [(each.node, each.reasons) for each in survey.nearest_misses] == [
        ("west-0", [f"node(s) were outside {ZONE}=east"])
    ]


def test_the_planned_node_is_among_the_best_whatever_its_score():
    nodes = [node("small"), *(node(f"large-{index}", "64", rack="y") for index in range(8))]
    nodes[0]["metadata"]["labels"][RACK] = "x"
    gang = pod_group("g", 2, topology={"preferred": [RACK]}), job("g", 2, pod("g", "2", group="g"))
    [survey] = about("gang/g", *nodes, *gang).surveys
    assert (survey.planned_node, survey.best[-1].node, len(survey.best)) == ("small", "small", 5)


def rings(replicas):
    model = pod("s", "4", annotations=marks(min_member=2, segment_size=2, segment_topology=RACK))
    return stateful_set("s", replicas, model, podManagementPolicy="Parallel")


RACKS = [node(name, rack=name[0]) for name in ("x0", "x1", "y0", "z0")]


def test_a_segment_that_fits_and_a_spare_one_that_does_not_are_both_shown():
    finding = about("sts/s", *RACKS, rings(4))
    assert [outcome for outcome, _ in outcomes(finding)] == ["Fits", "Fits", "Pending", "Pending"]
    assert f"the segment of ranks 2 to 3 does not fit within one {RACK}" in finding.pods[2].message
    bound, spare = finding.surveys
    assert (bound.domains, {each.node for each in bound.best}) == ({RACK: "x"}, {"x0", "x1"})
    assert (spare.pod, spare.feasible, spare.best) == ("default/s-2", 2, [])


def test_room_that_is_kept_is_not_shown_as_lacking():
    running = dumped(task("running", 9999, "3", node="a"), startTime="2030-01-01T01:00:00Z")
    gang = [pod_group("g", 2), *(dumped(pod(f"g{index}", "4", group="g")) for index in range(2))]
    [survey] = about("pod/p", node("a"), node("b"), running, *gang, pod("p", "2")).surveys
    assert removals(survey) == {"Insufficient cpu": 1, "node(s) had room that is kept for others": 1}
    assert {each.node: each.reasons for each in survey.nearest_misses}["b"] == [
        "its free cpu is kept for others"
    ]


def test_a_spare_segment_is_bound_whole_when_a_rack_has_room_for_it():
    result = run(*RACKS, rings(6), arriving(50, node("y1", rack="y")))
    assert [(each.bound, (each.node or "-")[0]) for each in result.pods] == [
        *[(0, "x")] * 2,
        *[(50, "y")] * 2,
        *[(None, "-")] * 2,
    ]


# Broken gangs


def drained(spare_nodes=2, **spec):
    """A gang of two that requires a rack, and has lost one of its rack's two nodes."""
    nodes = [node("x0", rack="x"), *(node(f"y{index}", rack="y") for index in range(spare_nodes))]
    group = pod_group("g", 2, topology={"required": RACK}, **spec)
    return *nodes, group, dumped(job("g", 2)), of_job("g", 0, node="x0"), of_job("g", 1)


def restarting(seconds):
    return profile(
        "muster", pluginConfig=[{"name": "Coscheduling", "args": {"restartBrokenAfterSeconds": seconds}}]
    )


@pytest.mark.parametrize(
    ("cluster", "fate", "after", "words"),
    [
        (drained(restartBrokenAfterSeconds=300), "Restarts", 300, "so for 300 s, it would be evicted whole"),
        (drained(restartBrokenAfterSeconds=0), "Restarts", 0, "Now, it would be evicted whole"),
        ((*drained(), restarting(60)), "Restarts", 60, "so for 60 s, it would be evicted whole"),
        (drained(1, restartBrokenAfterSeconds=300), "Stays", 300, "nobody would be evicted"),
        (drained(), "Stays", None, "neither it nor its profile sets restartBrokenAfterSeconds"),
    ],
)
def test_a_broken_gang_is_told_whether_it_would_be_restarted(cluster, fate, after, words):
    finding = about("job/g", *cluster)
    [broken] = finding.broken
    assert (broken.fate, broken.after_seconds, broken.bound) == (fate, after, 1)
    assert words in broken.message
    assert outcomes(finding) == [("Bound", "x0"), ("Pending", None)]
    assert f"1 of 2 members fit in {RACK}=x" in finding.pods[1].message


def test_a_gang_of_bare_pods_is_never_restarted():
    cluster = drained(restartBrokenAfterSeconds=0)
    del cluster[-2]["metadata"]["ownerReferences"]
    assert "the pod g-0 has no controller" in about("gang/g", *cluster).broken[0].message


def test_a_gang_whose_replacement_fits_or_preempts_is_not_called_broken():
    cluster = *drained(restartBrokenAfterSeconds=300), node("x1", rack="x")
    assert about("gang/g", *cluster).broken == []
    finding = about("gang/g", *cluster, pod("low", "4", node="x1", priority=-1))
    assert (outcomes(finding)[1], finding.broken) == (("Preempts", "x1"), [])


def test_of_two_broken_gangs_the_younger_gives_way():
    cluster = [node("a"), node("b"), restarting(60)]
    for name, home, created in (("old", "a", "2030-01-01T00:00:00Z"), ("young", "b", "2030-01-01T00:10:00Z")):
        cluster += [pod_group(name, 2), of_job(name, 0, created, node=home), of_job(name, 1, created)]
    assert [about(f"gang/{name}", *cluster).broken[0].fate for name in ("old", "young")] == [
        "TakesRoom",
        "GivesWay",
    ]


@pytest.mark.parametrize("after", [300, 7200])
def test_a_restarted_gang_is_evicted_once_and_starts_whole_in_another_rack(after):
    result = run(*drained(restartBrokenAfterSeconds=after))
    assert [(each.at, each.pod, each.purpose) for each in result.evictions] == [
        (after, "default/g-0", "to restart its gang")
    ]
    assert {(each.node, each.bound) for each in result.pods if each.state == "Running"} == {
        ("y0", after + 30),
        ("y1", after + 30),
    }


def test_no_latecomer_takes_the_room_of_a_gang_that_is_being_restarted():
    late = arriving(310, pod("late", "4", nodeSelector={RACK: "y"}))
    result = run(*drained(restartBrokenAfterSeconds=300), late)
    assert [each.name for each in result.pods if each.state == "Pending"] == ["late"]


# What controllers know


def half_done(**status):
    """A Job of four, three at a time, whose succeeded pods are gone."""
    return pod_group("g", 3), dumped(job("g", 3, completions=4), **status)


def test_the_successes_of_a_dumped_job_count_toward_its_quorum():
    group, done = half_done(succeeded=2, completedIndexes="0,2")
    rest = [node("a"), group, of_job("g", 1)]
    assert outcomes(about("gang/g", *rest, done)) == [("Fits", "a")]
    assert about("gang/g", *rest).pods[0].reason == "WaitingForMembers"
    assert scenario(*rest).notes[0].startswith("The input lacks the Jobs of some gangs' members: default/g.")


def test_a_job_goes_on_with_the_indexes_that_it_lacks():
    group = pod_group("g", 2, segments={"size": 2})
    begun = dumped(job("g", 2, completions=6), succeeded=2, completedIndexes="2-3")
    result = run(node("a"), node("b"), group, begun, *(of_job("g", index, seconds=10) for index in (0, 1)))
    assert [(each.bound, each.state) for each in result.pods] == [
        *[(0, "Succeeded")] * 2,
        *[(10, "Succeeded")] * 2,
    ]


def test_a_jobs_count_keeps_up_with_its_pods():
    """With one success of old and one new, the last two pods need only one node."""
    group, done = half_done(succeeded=1, completedIndexes="0")
    members = of_job("g", 1, seconds=10, node="a"), of_job("g", 2, seconds=10)
    assert [each.bound for each in run(node("a"), group, done, *members).pods] == [0, 10, 20]


def test_the_status_of_a_job_that_is_applied_anew_does_not_count():
    again = job("g", 2, pod("g", "4", group="g"), completions=4) | {"status": {"succeeded": 4}}
    assert outcomes(about("gang/g", node("a"), pod_group("g", 2), again)) == [("Pending", None)] * 2


@pytest.mark.parametrize(
    ("status", "fault"),
    [
        ({"completedIndexes": "0..2"}, 'status.completedIndexes: must list indexes, as in "0,2-5"'),
        ({"succeeded": "2"}, "status.succeeded: must be a whole number"),
        ({"conditions": [{"type": "Complete"}]}, r"status.conditions\[0\].status: is required"),
    ],
)
def test_a_damaged_status_is_refused_with_its_place(status, fault):
    with pytest.raises(UserError, match=f"f.json:2: {fault}"):
        scenario(*half_done(**status))


def test_volcanos_job_does_not_hide_a_job_of_the_same_name():
    finding = about(
        "gang/g", node("a"), pod_group("g", 4), job("g", 3, pod("g", group="g")), volcano_job("g")
    )
    assert finding.pods[0].message.endswith("The Job g has parallelism: 3.")


def test_a_deployment_is_one_gang_across_its_replica_sets():
    model = pod("web", "2", annotations=marks(min_member=2))
    [old] = (item.manifest for item in scenario(deployment("web", 1, model)).items if item.view)
    old["spec"]["nodeName"] = "a"
    model["spec"]["containers"][0]["image"] = "new"
    assert outcomes(about("gang/web", node("a"), dumped(old), deployment("web", 1, model))) == [
        ("Bound", "a"),
        ("Fits", "a"),
    ]


def test_a_role_whose_pods_wait_for_the_gang_is_said_never_to_start():
    roles = [
        {"name": "last", "minMember": 1, "selector": {"matchLabels": {"apps.kubernetes.io/pod-index": "1"}}}
    ]
    [note] = scenario(pod_group("g", 1, roles=roles), stateful_set("s", 2, pod("s", group="g"))).notes
    assert note.endswith("The gang default/g then lacks a role or a segment that it needs, and never starts.")


# Volcano


def test_the_pods_of_volcanos_group_start_together_or_not_at_all():
    gang = volcano_group("g", 3), job("g", 3, pod("g", "2", annotations=IN_VOLCANO_GROUP))
    assert about("gang/g", node("a"), *gang).shortfall.startswith("2 of 3 members fit")
    assert [each.bound for each in run(node("a"), arriving(9, node("b")), *gang).pods] == [9] * 3


def test_a_partition_of_volcanos_job_is_bound_whole():
    work = {"replicas": 4, "minAvailable": 2, "partitionPolicy": {"partitionSize": 2}}
    result = run(node("a", "3"), profile("volcano"), volcano_job("v", work=work))
    assert [each.node for each in result.pods] == ["a", "a", None, None]


def test_a_hard_network_topology_is_refused_by_name():
    hard = {"networkTopology": {"highestTierAllowed": 1}}
    for bad in (volcano_group("g", 1, **hard), having(volcano_job("v", a={"replicas": 1}), **hard)):
        with pytest.raises(UserError, match=r"f\.json:1: spec\.networkTopology: is hard"):
            scenario(bad)
    cluster = node("a"), dumped(volcano_group("g", 1, **hard)), pod("p", annotations=IN_VOLCANO_GROUP)
    assert "spec.networkTopology: is hard" in about("pod/p", *cluster).pods[0].message


@pytest.mark.parametrize(("brought", "outcome"), [((), "Fits"), ((volcano_group("g", 2),), "Pending")])
def test_without_volcanos_crd_its_members_are_lone_pods_unless_the_files_bring_the_group(brought, outcome):
    given = scenario(node("a"), pod("p", annotations=IN_VOLCANO_GROUP), *brought)
    given.go_without([VOLCANO])
    explanation = explain(given, finder("pod")(given, "default", "p"))
    assert explanation.findings[0].pods[0].outcome == outcome
    assert ("default/g are taken to be lone pods" in "".join(explanation.notes)) == (not brought)
