"""What `kubectl apply -k` installs, judged by a real API server."""

import http.client
import ssl
from pathlib import Path

import pytest

from e2e.harness.identity import NAMESPACE
from muster.kube.errors import ApiError
from muster.kube.resources import PODS
from tests.builders import manifest

ROOT = Path(__file__).parent.parent
MANIFESTS = str(ROOT / "manifests")
GITOPS = ROOT / "examples" / "gitops"
MUSTER = f"system:serviceaccount:{NAMESPACE}:muster"

pytestmark = pytest.mark.sandbox_only


@pytest.fixture
def installed(cluster):
    done = cluster.kubectl("apply", "-k", MANIFESTS, check=False)
    assert done.returncode == 0, done.stderr
    assert "PodSecurity" not in done.stderr


def allowed(cluster, user, verb, resource, namespace="default", name=None):
    """`resource` is written as plural[.group][/subresource]."""
    resource, _, subresource = resource.partition("/")
    plural, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
    spec = {"user": user, "resourceAttributes": attributes | {"namespace": namespace, "name": name}}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    return cluster.create(review)["status"]["allowed"]


def test_applying_again_changes_nothing(cluster, installed):
    assert cluster.kubectl("diff", "-k", MANIFESTS) == ""


def test_the_pod_meets_the_restricted_level(cluster, installed):
    template = cluster.get("Deployment", "muster", NAMESPACE)["spec"]["template"]

    def dry_run(spec):
        pod = manifest("v1", "Pod", "muster", NAMESPACE, spec=spec)
        return cluster.run(cluster.client.create(PODS, pod, params={"dryRun": "All"}))

    assert dry_run(template["spec"])["spec"]["priority"] == 2_000_000_000
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        dry_run(template["spec"] | {"securityContext": {}})


def test_the_lease_does_not_queue_behind_binds(cluster, control_plane, installed):
    def priority_level(path):
        context = ssl.create_default_context(cafile=control_plane.ca_file)
        connection = http.client.HTTPSConnection("127.0.0.1", control_plane.port, context=context)
        connection.request("GET", path, headers={"Authorization": f"Bearer {cluster.muster_token}"})
        uid = connection.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"]
        connection.close()
        return names[uid]

    levels = cluster.list(
        {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration"}
    )
    names = {level["metadata"]["uid"]: level["metadata"]["name"] for level in levels}
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/muster"
    cluster.wait(lambda: priority_level(lease) == "leader-election")
    cluster.wait(lambda: priority_level(PODS.path()) == "workload-high")


def test_muster_can_change_no_workload_or_policy_and_read_no_secret(cluster):
    assert allowed(cluster, MUSTER, "create", "pods/binding")
    for verb, resource in [
        ("get", "secrets"),
        ("create", "pods"),
        ("patch", "pods"),
        ("patch", "nodes"),
        ("patch", "jobs.batch"),
        ("patch", "podgroups.scheduling.muster.dev"),
        ("patch", "schedulingprofiles.scheduling.muster.dev"),
        ("patch", "teamqueues.scheduling.muster.dev"),
    ]:
        assert not allowed(cluster, MUSTER, verb, resource), (verb, resource)
    assert not allowed(
        cluster, MUSTER, "update", "leases.coordination.k8s.io", "kube-system", "kube-scheduler"
    )


def test_editors_manage_gangs_but_not_profiles_or_queues(cluster, controllers, installed):
    cluster.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
    cluster.kubectl("create", "clusterrolebinding", "wide-admin", "--clusterrole=admin", "--user=wide-admin")
    for user in ("editor", "wide-admin"):
        for verb in ("list", "create", "delete"):
            cluster.wait(lambda u=user, v=verb: allowed(cluster, u, v, "podgroups.scheduling.muster.dev"))
        assert not allowed(cluster, user, "patch", "podgroups.scheduling.muster.dev/status")
        assert not allowed(cluster, user, "create", "schedulingprofiles.scheduling.muster.dev", "")
        for verb in ("create", "patch", "delete"):
            assert not allowed(cluster, user, verb, "teamqueues.scheduling.muster.dev", "")
        assert not allowed(cluster, user, "patch", "teamqueues.scheduling.muster.dev/status", "")
    assert allowed(cluster, "wide-admin", "list", "teamqueues.scheduling.muster.dev", "")


def test_the_gitops_example_sets_the_image(cluster):
    assert "image: registry.example.com/muster:" in cluster.kubectl("kustomize", str(GITOPS / "muster"))


@pytest.mark.parametrize("overlay", ["staging", "production"])
def test_a_policy_overlay_becomes_ready_and_shows_no_drift(cluster, muster, overlay):
    folder = str(GITOPS / "policy" / "overlays" / overlay)
    cluster.kubectl("apply", "-k", folder)
    cluster.wait(lambda: cluster.condition("SchedulingProfile", "batch", "Ready")["status"] == "True")
    cluster.wait(lambda: cluster.condition("TeamQueue", "research", "Ready")["status"] == "True")
    assert cluster.kubectl("diff", "-k", folder) == ""
