"""No workload yields other pods than a cluster would make without a note that names it."""

import pytest

from muster.errors import UserError
from muster.offline.cluster.scenario import compose
from tests.builders import deployment, job, node, pod, pod_group, stateful_set
from tests.offline.operators import having, job_set, leader_worker_set, mpi_job, ray_cluster, volcano_job
from tests.offline.scenes import documents, dumped, scenario

MEMBER = pod("a", group="g")
AFTER_A = {"dependsOn": [{"name": "a", "status": "Ready"}]}


def names(given):
    return [each.name for each in given.pods]


@pytest.mark.parametrize(
    ("workload", "note"),
    [
        (deployment("a", 0), "The Deployment default/a asks for no pods."),
        (deployment("a", 1, paused=True), "The Deployment default/a makes no pods while paused is true."),
        (job("a", 2, suspend=True), "The Job default/a makes no pods while suspend is true."),
        (having(job_set("a", w=(1, job("a", 1))), suspend=True), "The JobSet default/a makes no pods while"),
        (having(mpi_job("a"), runPolicy={"suspend": True}), "The MPIJob default/a makes no pods while"),
        (having(ray_cluster("a"), suspend=True), "The RayCluster default/a makes no pods while"),
        (volcano_job("a"), "The Job default/a asks for no pods."),
        (dumped(deployment("a", 2)), "no pod of theirs is here: Deployment default/a. To treat one as new"),
    ],
)
def test_a_workload_without_pods(workload, note):
    given = scenario(workload)
    [only] = given.notes
    assert (given.pods, note in only) == ([], True)


STAGED = {
    "StatefulSet": (lambda: stateful_set("s", 3, MEMBER), ["s-0"]),
    "dependsOn": (
        lambda: job_set("s", a=(1, job("a", 1, MEMBER)), b=(1, job("b", 2, MEMBER), AFTER_A)),
        ["s-a-0-0"],
    ),
    "InOrder": (
        lambda: having(
            job_set("s", a=(1, job("a", 1, MEMBER)), b=(1, job("b", 2, MEMBER))),
            startupPolicy={"startupPolicyOrder": "InOrder"},
        ),
        ["s-a-0-0"],
    ),
    "LeaderReady": (
        lambda: having(leader_worker_set("s", 1, 3, MEMBER), startupPolicy="LeaderReady"),
        ["s-0"],
    ),
    "WaitForWorkersReady": (
        lambda: having(
            mpi_job("s", Launcher=(1, MEMBER), Worker=(2, MEMBER)),
            launcherCreationPolicy="WaitForWorkersReady",
        ),
        ["s-worker-0", "s-worker-1"],
    ),
    "Volcano": (
        lambda: volcano_job(
            "s",
            a={"replicas": 1, "model": MEMBER},
            b={"replicas": 2, "model": MEMBER, "dependsOn": {"name": ["a"]}},
        ),
        ["s-a-0"],
    ),
}


@pytest.mark.parametrize(("workload", "first"), STAGED.values(), ids=STAGED)
def test_pods_that_wait_for_their_own_gang_are_never_created(workload, first):
    stuck = scenario(pod_group("g", 3), workload())
    assert names(stuck) == first
    assert stuck.notes[-1].split()[2] == "default/s"
    assert stuck.notes[-1].endswith(f"has {len(first)} of the 3 members that it needs, and never starts.")

    started = scenario(pod_group("g", len(first)), workload())
    assert len(started.pods) == 3
    assert started.notes[-1].endswith("Here they are all created at once.")


def test_a_gang_that_is_declared_by_annotation_is_stuck_likewise():
    member = pod("a", annotations={"scheduling.muster.dev/min-member": "2"})
    assert names(scenario(stateful_set("s", 2, member))) == ["s-0"]
    parallel = scenario(stateful_set("s", 2, member, podManagementPolicy="Parallel"))
    assert (names(parallel), parallel.notes) == (["s-0", "s-1"], [])


def test_a_gang_may_wait_for_a_pod_outside_it():
    given = scenario(pod_group("g", 2), job_set("s", a=(1, job("a", 1)), b=(1, job("b", 2, MEMBER), AFTER_A)))
    assert len(given.pods) == 3


def test_a_generated_name_gives_way_wherever_the_other_pod_is():
    ordinary = stateful_set("a", 1, podManagementPolicy="Parallel")
    live = dumped(pod("a-2"))
    given = compose(documents(job("a", 3), ordinary, pod("a-1")), [live])
    assert names(given) == ["a-2", "a-0-2", "a-1-2", "a-2-2", "a-0", "a-1"]
    assert (len({each.uid for each in given.pods}), given.notes) == (6, [])


def test_a_fixed_name_that_is_taken_costs_the_pod():
    given = scenario(pod("a-1"), stateful_set("a", 2, podManagementPolicy="Parallel"))
    assert names(given) == ["a-1", "a-0"]
    assert given.notes == ["The StatefulSet default/a cannot create the Pod default/a-1: the name is taken."]


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize(
    ("workload", "cpus"),
    [
        (lambda model: stateful_set("a", 1, model, podManagementPolicy="Parallel"), [2000]),
        (lambda model: job("a", 1, model), [1000, 2000]),
    ],
    ids=["StatefulSet", "Job"],
)
def test_a_workload_that_is_applied_again(workload, cpus, is_live):
    old = [dumped(item.manifest) for item in scenario(workload(pod("a", "1"))).items]
    new = workload(pod("a", "2"))
    given = compose(documents(new), old) if is_live else scenario(*old, new)
    assert sorted(each.requests.get("cpu") for each in given.pods) == cpus
    assert "default/a exists already" in given.notes[0]


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (
            pod("a", nodeselector={}),
            'f.json:1: spec.nodeselector: unknown field (did you mean "nodeSelector"?)',
        ),
        (
            job("a", 1, pod("a", containers=[{"name": "a", "resources": {"request": {"cpu": 1}}}])),
            'spec.template.spec.containers[0].resources.request: unknown field (did you mean "requests"?)',
        ),
        (deployment("a", 1, strategi={}), "spec.strategi: unknown field"),
        (node("a", taint=[]), 'spec.taint: unknown field (did you mean "taints"?)'),
        (
            volcano_job("a", w={"model": pod("a", toleration=[])}),
            "spec.tasks[0].template.spec.toleration: unknown",
        ),
    ],
)
def test_a_misspelt_field_is_refused(bad, fault):
    with pytest.raises(UserError) as refusal:
        scenario(bad)
    assert fault in str(refusal.value)


def test_a_field_that_may_be_of_a_newer_release_gets_one_note_and_a_dump_none():
    [note] = scenario(pod("a", quantumLink=True), pod("b", quantumLink=True)).notes
    assert note.startswith("In the Pod default/a, Pod default/b, spec.quantumLink: unknown field")
    assert scenario(dumped(pod("a", quantumLink=True, nodeselector={}))).notes == []


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("group-by", "has no effect unless"),
        ("segment-size", "has no effect unless"),
        ("min-members", "is not read by muster"),
    ],
)
def test_an_annotation_that_has_no_effect_is_named(key, why):
    [note] = scenario(job("a", 2, pod("a", annotations={f"scheduling.muster.dev/{key}": "2"}))).notes
    assert note.startswith(
        f'In the Job default/a, spec.template.metadata.annotations["scheduling.muster.dev/{key}"]: {why}'
    )


def test_a_job_for_kueue_is_admitted_at_once():
    queued = job("a", 1)
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    assert scenario(queued).notes == [
        "The Job default/a would first wait for Kueue to admit it. Here it is admitted at once."
    ]
