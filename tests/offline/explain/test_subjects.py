import pytest

from muster.errors import UserError
from muster.offline.cluster.scenario import compose
from muster.offline.explain.subjects import brought_by, finder
from tests.builders import deployment, job, pod, stateful_set
from tests.offline.operators import job_set, leader_worker_set, volcano_job
from tests.offline.scenes import documents, dumped, scenario


def found(given, subject, namespace="default"):
    kind, _, name = subject.partition("/")
    [(title, pods)] = finder(kind)(given, namespace, name).items()
    return title, len(pods)


@pytest.mark.parametrize(
    ("subject", "title", "pods"),
    [
        ("job/a", "job default/a", 1),
        ("jobs.batch/a", "job default/a", 1),
        ("deploy/a", "deployment default/a", 2),
        ("Deployment.apps/a", "deployment default/a", 2),
        ("sts/a", "statefulset default/a", 3),
        ("vcjob/a", "vcjob default/a", 4),
        ("job.batch.volcano.sh/a", "vcjob default/a", 4),
        ("jobset/a", "jobset default/a", 6),
        ("job/a-w-1", "job default/a-w-1", 3),
        ("lws/b", "leaderworkerset default/b", 8),
        ("deployment/idle", "deployment default/idle", 0),
    ],
)
def test_a_workload_has_the_pods_below_it(subject, title, pods):
    given = scenario(
        job("a", 1),
        job("a", 9, pod("a", namespace="other")),
        deployment("a", 2),
        deployment("idle", 0),
        stateful_set("a", 3),
        volcano_job("a", t={"replicas": 4}),
        job_set("a", w=(2, job("a", 3))),
        leader_worker_set("b", 2, 4),
    )
    assert found(given, subject) == (title, pods)


def test_a_deployment_is_found_in_a_dump_of_pods_alone():
    pods = [dumped(item.manifest) for item in scenario(deployment("web", 2)).items if item.view]
    assert found(scenario(*pods), "deployment/web") == ("deployment default/web", 2)


def test_a_wrong_kind_or_name():
    assert finder("service") is None
    with pytest.raises(
        UserError, match=r'no job "trian" in the namespace default \(did you mean "train"\?\)'
    ):
        found(scenario(job("train", 1)), "job/trian")


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (deployment("a", 1) | {"kind": "DaemonSet"}, r"they hold DaemonSet\nThese are passed over"),
        (job("a", 1, suspend=True), r"they hold Job\nThe Job default/a makes no pods while suspend is true"),
        (dumped(job("a", 1)), "came from a cluster; ask for job/a, or remove its metadata.uid"),
    ],
)
def test_files_without_pods_are_told_why(workload, message):
    files = documents(workload)
    with pytest.raises(UserError, match=message):
        brought_by(compose(files), files)
