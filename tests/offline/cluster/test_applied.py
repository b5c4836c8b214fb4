"""e2e/test_offline.py holds the same code against the real API server and controllers."""

import pytest

from muster.errors import UserError
from muster.offline.cluster.applied import as_applied
from muster.offline.files.documents import parse_documents
from muster.offline.files.fields import copied
from muster.offline.files.syntax import as_yaml
from tests.builders import deployment, job, manifest, pod, priority_class, stateful_set


def applied(*manifests, kind=None, **options):
    objects = [each.data for each in as_applied(parse_documents(as_yaml(manifests), "f"), **options)]
    return [each for each in objects if kind in (None, each["kind"])]


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def with_resources(**resources):
    return pod("a", containers=[{"name": "main", "resources": resources}])


def cron_job(**spec):
    template = {"spec": job("unused", 2)["spec"]}
    return manifest("batch/v1", "CronJob", "nightly", spec={"jobTemplate": template, **spec})


def test_requests_come_from_limits_and_numbers_become_quantities():
    (filled,) = applied(with_resources(limits={"cpu": 2, "memory": "1Gi"}, requests={"cpu": 0.5}))
    assert filled["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "0.5", "memory": "1Gi"}


def test_a_class_gives_the_priority_wherever_it_is_defined():
    high = priority_class("high", 100, preemptionPolicy="Never")
    in_a_later_document = applied(pod("a", priority_class="high"), high)[0]
    (in_the_cluster,) = applied(pod("a", priority_class="high"), cluster=[high])
    assert in_a_later_document == in_the_cluster
    assert (in_the_cluster["spec"]["priority"], in_the_cluster["spec"]["preemptionPolicy"]) == (100, "Never")


def test_only_namespaced_objects_get_the_namespace_and_every_object_its_own_uid():
    objects = applied(pod("a", namespace=None), pod("a"), priority_class("a", 1), namespace="team")
    assert [each["metadata"].get("namespace") for each in objects] == ["team", "default", None]
    assert len({each["metadata"]["uid"] for each in objects}) == 3


def test_what_came_from_a_cluster_is_left_alone():
    dumped = deployment("web", 3)
    dumped["metadata"] |= {"uid": "1", "resourceVersion": "7"}
    assert applied(copied(dumped)) == [dumped]


def test_of_two_objects_with_one_name_the_later_counts():
    assert len(applied(deployment("web", 3), deployment("web", 2), kind="Pod")) == 2


def test_a_deployment_owns_a_replica_set_that_selects_its_pods():
    _, replica_set, *pods = applied(deployment("web", 2))
    assert len(pods) == 2
    for each in pods:
        assert each["metadata"]["ownerReferences"][0]["uid"] == replica_set["metadata"]["uid"]
        assert each["metadata"]["labels"] == replica_set["spec"]["selector"]["matchLabels"]


def test_a_stateful_set_claims_volumes_and_reuses_the_claims_that_exist():
    workload = stateful_set("db", 2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": {}}])
    existing = manifest("v1", "PersistentVolumeClaim", "data-db-0", "default")
    objects = applied(workload, cluster=[existing])
    assert names(objects) == ["db", "db-0", "data-db-1", "db-1"]
    assert objects[1]["spec"]["volumes"] == [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}
    ]


@pytest.mark.parametrize(
    ("workload", "count"),
    [
        (job("a", 6, parallelism=4), 4),
        (job("a", 2, parallelism=4), 2),
        (job("a", 2, suspend=True), 0),
        (cron_job(), 2),
        (cron_job(suspend=True), 0),
        (deployment("a", 0), 0),
        (deployment("a", None), 1),
    ],
)
def test_how_many_pods_start(workload, count):
    assert len(applied(workload, kind="Pod")) == count


def test_each_pod_gets_its_own_claim_from_a_template():
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}
    template = manifest(
        "resource.k8s.io/v1", "ResourceClaimTemplate", "one", spec={"spec": {"devices": devices}}
    )
    workload = job("train", 2, pod("a", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}]))
    claims, pods = (applied(workload, template, kind=kind) for kind in ("ResourceClaim", "Pod"))

    assert names(claims) == ["train-0-gpu", "train-1-gpu"]
    assert [each["status"]["resourceClaimStatuses"][0]["resourceClaimName"] for each in pods] == names(claims)
    assert claims[0]["spec"]["devices"]["requests"][0]["exactly"]["count"] == 1


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (pod("a", priority_class="system-node-critcal"), 'did you mean "system-node-critical"'),
        (job("a", 1, pod("a", priority_class="high")), "spec.template.spec.priorityClassName: there is no"),
        (
            with_resources(requests={"memory": "1GB"}),
            "containers[0].resources.requests.memory: must be a quantity",
        ),
        (
            pod("a", labels={"version": 2}),
            "metadata.labels.version: must be a string, not 2; put it in quotes",
        ),
        (pod("a", containers={"name": "main"}), "spec.containers: must be a list, not a mapping"),
        (pod(None), "metadata.name: is required"),
        (pod("a") | {"metadata": {"uid": "1", "resourceVersion": "1"}}, "metadata.name: is required"),
        (pod("a") | {"kind": None}, "kind: is required"),
        (deployment("a", 10**9), "spec.replicas: must be from 0 to 150,000"),
        (deployment("a", "3"), 'spec.replicas: must be a whole number, not "3"'),
        (job("a", 1, pod("a", restartPolicy="Always")), "spec.template.spec.restartPolicy: must be"),
        (
            job("a", 1, pod("a", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])),
            "spec.template.spec.resourceClaims[0].resourceClaimTemplateName: there is no",
        ),
    ],
)
def test_what_a_cluster_would_refuse_is_refused_with_its_place(bad, fault):
    with pytest.raises(UserError, match=r"^f:\d+: ") as refusal:
        applied(bad)
    assert fault in str(refusal.value)
