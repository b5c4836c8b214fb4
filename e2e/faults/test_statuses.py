"""A status that the API server refuses is written once it can be, and never on the wrong object."""

import json

import pytest

from muster.kube.errors import ApiError
from tests.builders import manifest, node, pod, pod_group, profile

ADMISSION = "admissionregistration.k8s.io/v1"


def test_statuses_that_admission_refuses_are_reported_and_retried(cluster, drill):
    if b"ValidatingAdmissionPolicy" not in cluster.request("GET", f"/apis/{ADMISSION}"):
        pytest.skip("needs Kubernetes 1.30")
    statuses = ["pods/status", "podgroups/status", "schedulingprofiles/status"]
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": statuses}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "statuses are frozen"}],
    }
    enforced = {"policyName": "freeze", "validationActions": ["Deny"]}
    binding = manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", "freeze", spec=enforced)
    cluster.create(node("a"), profile("batch"), pod_group("train", 2), pod("large", cpu="100"))
    cluster.create(manifest(ADMISSION, "ValidatingAdmissionPolicy", "freeze", spec=policy), binding)

    def is_frozen():
        try:
            cluster.patch("Pod", "large", {}, subresource="status")
        except ApiError as error:
            return error.status == 422

    cluster.wait(is_frozen)
    replica = drill.start()
    for name in ("batch", "train", "large"):
        cluster.wait(lambda name=name: replica.proxy.writes(f"/{name}/status$")[1].status == 422)
    assert replica.process.logs().count("statuses are frozen") == 3

    cluster.delete(binding, "freeze")
    cluster.wait_unschedulable("large", "Insufficient cpu")
    cluster.wait(lambda: cluster.condition("SchedulingProfile", "batch", "Ready")["status"] == "True")
    cluster.wait(lambda: cluster.status("PodGroup", "train")["reason"] == "WaitingForMembers")


def test_the_status_of_a_replaced_group_is_dropped(cluster, drill):
    old = cluster.create(pod_group("train", 2))["metadata"]["uid"]
    proxy = drill.proxy()
    held = proxy.hold("PATCH", "/train/status$")
    replica = drill.start(proxy=proxy)
    late = held.wait()[0]
    cluster.delete("PodGroup", "train")
    cluster.create(pod_group("train", 3))
    held.lift()
    cluster.wait(lambda: late.status == 422 and proxy.seen("GET", "/podgroups/train$")[0].status == 200)
    cluster.wait_for_scheduler()
    assert json.loads(late.body)[0]["value"] == old
    assert "will be retried" not in replica.process.logs()
