"""The offline reader, defaults and controllers, held against the real ones."""

import json

import pytest

from muster.kube.resources import PODS
from muster.offline.cluster.applied import as_applied
from muster.offline.cluster.scenario import compose
from muster.offline.files.documents import parse_documents
from muster.offline.files.syntax import as_yaml
from tests.builders import (
    ZONE,
    deployment,
    job,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    stateful_set,
    template,
)

AMBIGUOUS = """\
apiVersion: v1
kind: Anything
metadata: {name: a, labels: {a: b}}
words: [y, N, yes, On, oFF, ~, Null, =, <<, 2020-01-01, 2020-01-01T00:00:00Z, 1:30]
integers: [010, 08, 0o10, 0x1F, -0X1f, 0b11, 1_000, _1, +1, -0, 99999999999999999999999]
floats: [1e3, 1E3, 1.0, 1., .5, 1_0.5, 1e21, 1e999, 1.2.3]
tagged: [!!str 1, !!int "3", !!float 3, !!binary aGk=, !other 12, ! 12]
keys: {1: a, y: b, 1.5: c, 010: d}
base: &base {a: 1, b: 2}
merges: [{a: 5, <<: *base}, {<<: [*base, {a: 7, c: 3}], b: 9}]
"""
SCHEDULING_FIELDS = (
    "affinity",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resources",
    "restartPolicy",
    "schedulerName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
)


def offline(manifests, kind):
    objects = as_applied(parse_documents(as_yaml(manifests), "f"))
    return [each.data for each in objects if each.data["kind"] == kind]


def test_yaml_means_what_it_means_to_kubectl(cluster):
    real = cluster.kubectl("label", "--local", "--overwrite", "-f", "-", "a=b", "-o", "json", input=AMBIGUOUS)
    assert parse_documents(AMBIGUOUS, "f")[0].data == json.loads(real)


@pytest.mark.current_release
def test_pods_get_the_defaults_of_the_api_server(cluster):
    def scheduling(filled):
        spec = filled["spec"]
        containers = [
            (c["resources"], c.get("ports")) for c in spec.get("initContainers", []) + spec["containers"]
        ]
        return {key: spec.get(key) for key in SCHEDULING_FIELDS}, containers

    def container(name="main", **fields):
        return [{"name": name, "image": "pause", **fields}]

    selected = {
        "topologyKey": ZONE,
        "labelSelector": {"matchLabels": {"app": "a"}},
        "matchLabelKeys": ["v", "w"],
    }
    ranges = [{"type": "Container", "max": {"cpu": 4}, "defaultRequest": {"memory": "64Mi"}}]
    setting = [
        priority_class("usual", 5, globalDefault=True),
        priority_class("patient", 100, preemptionPolicy="Never"),
        manifest("v1", "Namespace", "limited"),
        manifest("v1", "LimitRange", "a", "limited", spec={"limits": ranges}),
        manifest(
            "node.k8s.io/v1",
            "RuntimeClass",
            "vm",
            handler="vm",
            overhead={"podFixed": {"cpu": "250m"}},
            scheduling={"nodeSelector": {"vm": "yes"}},
        ),
    ]
    pods = [
        pod("plain", scheduler=None),
        pod("classy", priority_class="patient", runtimeClassName="vm", tolerations=[{"operator": "Exists"}]),
        pod("limited", memory="1Gi", namespace="limited"),
        pod("pod-level", resources={"limits": {"cpu": 2, "memory": "1Gi"}}),
        pod(
            "limits",
            hostNetwork=True,
            containers=container(ports=[{"containerPort": 80}], resources={"limits": {"cpu": 2}}),
            initContainers=container("init", resources={"limits": {"cpu": 2}, "requests": {"cpu": 1}}),
        ),
        pod(
            "keys",
            labels={"v": "1", "tenant": "t"},
            topologySpreadConstraints=[selected | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            affinity={
                "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [
                        selected | {"mismatchLabelKeys": ["tenant"]}
                    ]
                }
            },
        ),
    ]
    cluster.create(*setting)

    def real():
        creations = (cluster.client.create(PODS, each, params={"dryRun": "All"}) for each in pods)
        return [scheduling(cluster.run(creation)) for creation in creations]

    # Admission learns of a LimitRange or a class a moment after it is created.
    def agree():
        assert list(map(scheduling, offline(setting + pods, "Pod"))) == real()
        return True

    cluster.wait(agree)


def test_workloads_make_what_the_controllers_make(cluster, controllers):
    def outline(objects):
        return sorted(
            (
                [owner["kind"] for owner in each["metadata"].get("ownerReferences", [])],
                sorted(each["metadata"].get("labels", {})),
                json.dumps(each["spec"].get("volumes"), sort_keys=True),
            )
            for each in objects
        )

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    templates = [{"metadata": {"name": "data"}, "spec": claim}]
    workloads = [
        deployment("web", 2),
        stateful_set("db", 2, podManagementPolicy="Parallel", volumeClaimTemplates=templates),
        job("train", 3, parallelism=2),
        manifest(
            "v1",
            "ReplicationController",
            "cache",
            "default",
            spec={"template": template(pod("a"), {"a": "b"})},
        ),
        deployment("paused", 2, paused=True),
    ]
    cluster.create(*workloads)

    cluster.wait(lambda: len(cluster.list("Pod", "default")) == 7)
    for kind in ("Pod", "ReplicaSet", "PersistentVolumeClaim"):
        assert outline(offline(workloads, kind)) == outline(cluster.list(kind, "default"))


def test_an_ordered_stateful_set_never_completes_its_gang(cluster, controllers, muster, kubelet):
    given = [node("a"), pod_group("ring", 3), stateful_set("ring", 3, pod("ring", group="ring"))]
    cluster.create(*given)
    cluster.wait(lambda: "1 of 3 members exist" in cluster.pod_scheduled("ring-0")["message"])
    real = [each["metadata"]["name"] for each in cluster.list("Pod", "default")]
    assert [each.name for each in compose(parse_documents(as_yaml(given), "f")).pods] == real == ["ring-0"]
