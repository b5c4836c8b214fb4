"""The Helm chart, rendered and then installed on a real API server. `make test-chart` runs this."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from charts.generate import CHART, MANIFESTS, ROOT
from e2e.harness.identity import NAMESPACE, request_token
from e2e.harness.stage import Stage
from muster.kube.resources import CRDS
from muster.sandbox.binaries import find_binaries
from tests.builders import node, pod, pod_group, profile, team_queue

DEFINITIONS = sorted(path.stem for path in (ROOT / "crds").glob("*.muster.dev.yaml"))
QUEUES = "teamqueues.scheduling.muster.dev"
PARTS = ("prometheus", "alerts", "dashboard")
MONITORING = {"monitoring": {part: {"enabled": True} for part in PARTS}}
BINPACK = yaml.safe_load((ROOT / "examples" / "profiles" / "binpack.yaml").read_text())["spec"]


def policy(guaranteed=8):
    research = {"namespaces": ["research"], "resources": [{"name": "cpu", "guaranteed": guaranteed}]}
    return {"profiles": {"binpack": BINPACK}, "queues": {"research": research}}


def helm(*arguments, values=None, cluster=None, check=True):
    """Its output, or with `check=False` its error. It sees no cluster but the given one."""
    assert shutil.which("helm"), "helm is not on the PATH: conda-forge has it as kubernetes-helm"
    env = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
    env["KUBECONFIG"] = str(cluster.kubeconfig) if cluster else os.devnull
    if cluster:
        env["KUBECACHEDIR"] = str(cluster.plane.directory / "helm")
    command = ["helm", *arguments, *(["--values=-"] if values else [])]
    done = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout if check else done.stderr


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def rendered(*flags, values=None):
    """The chart's objects, without the annotation that has Helm keep one."""
    objects = by_name(helm("template", "muster", CHART, "--kube-version=1.34.0", *flags, values=values))
    for each in objects.values():
        if each["metadata"].get("annotations") == {"helm.sh/resource-policy": "keep"}:
            del each["metadata"]["annotations"]
    return objects


def kustomized(folder):
    return by_name(subprocess.check_output([find_binaries().path("kubectl"), "kustomize", folder], text=True))


@pytest.fixture
def empty():
    """A cluster of the test's own, with nothing of muster's."""
    with Stage() as stage:
        cluster = stage.cluster
        cluster.kubectl("delete", "-k", str(ROOT / "crds"))
        cluster.kubectl("delete", "-f", str(MANIFESTS / "rbac.yaml"))
        cluster.delete("Namespace", NAMESPACE)
        # What the namespace controller would do.
        emptied = cluster.get("Namespace", NAMESPACE) | {"spec": {"finalizers": []}}
        cluster.request("PUT", f"/api/v1/namespaces/{NAMESPACE}/finalize", emptied)
        cluster.wait(lambda: not cluster.get("Namespace", NAMESPACE))
        yield cluster


def install(cluster, *flags, chart=CHART, values=None):
    helm("upgrade", "--install", "muster", chart, *flags, values=values, cluster=cluster)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")


def uid(cluster, kind, name):
    return cluster.get(kind, name)["metadata"]["uid"]


@pytest.mark.parametrize("values", [None, MONITORING | policy()], ids=["defaults", "everything"])
def test_it_passes_lint(values):
    helm("lint", "--strict", CHART, values=values)


def test_the_default_output_is_the_manifests():
    assert rendered() == kustomized(MANIFESTS)


def test_the_monitoring_options_are_the_components(tmp_path):
    manifests = os.path.relpath(MANIFESTS, tmp_path.resolve())
    overlay = {
        "resources": [manifests],
        "components": [f"{manifests}/components/{part}" for part in PARTS],
        "labels": [{"pairs": {"app.kubernetes.io/name": "muster"}}],
    }
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
    assert rendered(values=MONITORING) == kustomized(tmp_path)


def test_a_monitoring_part_comes_alone_with_its_labels():
    objects = rendered(values={"monitoring": {"alerts": {"enabled": True, "labels": {"release": "ops"}}}})
    assert objects.keys() - rendered().keys() == {("PrometheusRule", "muster")}
    assert objects["PrometheusRule", "muster"]["metadata"]["labels"]["release"] == "ops"


def test_the_crds_can_be_left_to_someone_else():
    left_out = rendered().keys() - rendered(values={"crds": {"enabled": False}}).keys()
    assert left_out == {("CustomResourceDefinition", name) for name in DEFINITIONS}


def test_another_namespace_leaves_no_trace_of_the_usual_one():
    assert NAMESPACE not in json.dumps(list(rendered("--namespace=batch", values=MONITORING).values()))


def test_values_reach_the_pod():
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "high",
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    values = placement | {
        "image": {"repository": "example/muster", "tag": "7", "pullPolicy": "Always"},
        "extraArgs": ["--v=2"],
        "resources": {"requests": {"memory": "2Gi"}},
        "podLabels": {"team": "platform"},
        "podAnnotations": {"note": "yes"},
    }
    template = rendered(values=values)["Deployment", "muster"]["spec"]["template"]
    assert placement.items() <= template["spec"].items()
    assert template["metadata"] == {
        "labels": {"app.kubernetes.io/name": "muster", "team": "platform"},
        "annotations": {"note": "yes"},
    }
    assert {
        "image": "example/muster:7",
        "imagePullPolicy": "Always",
        "args": ["run", "--v=2"],
        "resources": {"requests": {"cpu": "500m", "memory": "2Gi"}},
    }.items() <= template["spec"]["containers"][0].items()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"replicas": -1}, "replicas"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"image": {"pullPolicy": "Sometimes"}}, "pullPolicy"),
        ({"extraArgs": ["v=2"]}, "extraArgs"),
        ({"monitoring": {"alerts": True}}, "alerts"),
        ({"profiles": {"Bin_Pack": {}}}, "Bin_Pack"),
        ({"profiles": {"binpack": {"pluginConfigs": []}}}, "pluginConfigs"),
        ({"queues": {"research": {"namespaces": "research"}}}, "namespaces"),
        (policy(guaranteed="plenty"), "guaranteed"),
    ],
)
def test_the_schema_refuses_a_bad_value_and_names_it(values, named):
    error = helm("template", "muster", CHART, values=values, check=False)
    assert "schema" in error and named in error


def test_the_schema_takes_every_example_of_a_profile_or_queue():
    values = {"profiles": {}, "queues": {}}
    for path in [*ROOT.glob("examples/profiles/*.yaml"), *ROOT.glob("examples/gitops/policy/base/*.yaml")]:
        for each in yaml.safe_load_all(path.read_text()):
            if key := {"SchedulingProfile": "profiles", "TeamQueue": "queues"}.get(each["kind"]):
                values[key][each["metadata"]["name"]] = each["spec"]
    objects = rendered(values=values)
    assert values["profiles"] and values["queues"]
    for name, spec in values["profiles"].items():
        assert objects["SchedulingProfile", name]["spec"] == spec


def test_one_install_in_any_namespace_gives_muster_its_rights_profiles_and_queues(empty):
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}
    install(empty, "--namespace=batch", "--create-namespace", values=policy() | {"extraRules": [rule]})
    empty.kubectl("get", "configmaps", "--as=system:serviceaccount:batch:muster")

    _, *flags = empty.get("Deployment", "muster", "batch")["spec"]["template"]["spec"]["containers"][0][
        "args"
    ]
    token = empty.run(request_token(empty.client, namespace="batch"))
    kubeconfig = empty.plane.write_kubeconfig("chart", token)
    empty.essential.append(empty.plane.start_muster("--leader-elect=true", *flags, kubeconfig=kubeconfig))
    empty.create(node("a"), pod("web", scheduler="binpack"))
    assert empty.wait_bound("web", timeout=90) == "a"
    empty.wait(lambda: empty.condition("TeamQueue", "research", "Ready")["status"] == "True")
    assert empty.get("Lease", "muster", "batch")


def test_an_upgrade_changes_the_crds_and_edits_queues_in_place(empty, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "muster")
    (older / "files" / "crds" / "podgroups.scheduling.muster.dev.yaml").unlink()
    path = older / "files" / "crds" / f"{QUEUES}.yaml"
    definition = yaml.safe_load(path.read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["spec"]["properties"]["namespaces"]
    path.write_text(yaml.safe_dump(definition))
    install(empty, chart=older, values={"queues": {"research": {}}})
    before = uid(empty, "TeamQueue", "research")

    install(empty, values={"queues": {"research": {}}})
    empty.create(pod_group("train", 2))
    trial = team_queue("trial", namespaces=["trial"])
    empty.wait(lambda: empty.kubectl("apply", "-f-", input=trial, check=False).returncode == 0)

    for guaranteed in (8, 4):
        install(empty, values=policy(guaranteed))
        assert empty.get("TeamQueue", "research")["spec"]["resources"][0]["guaranteed"] == guaranteed
    assert uid(empty, "TeamQueue", "research") == before


def test_the_first_upgrade_edits_a_queue_that_came_with_its_crd(empty):
    install(empty, values=policy(8))
    install(empty, values={"queues": {"research": {"resources": [{"name": "cpu", "guaranteed": 4}]}}})
    spec = empty.get("TeamQueue", "research")["spec"]
    assert spec["resources"][0]["guaranteed"] == 4
    assert not spec.get("namespaces")


def test_an_uninstall_leaves_users_objects_for_the_next_install(empty):
    install(empty, values=policy())
    install(empty, values=policy())
    own = empty.create(
        profile("own"),
        team_queue("own"),
        pod_group("train", 2),
    )
    objects = [*own, empty.get("SchedulingProfile", "binpack"), empty.get("TeamQueue", "research")]

    def assert_intact():
        for each in objects:
            assert uid(empty, each["kind"], each["metadata"]["name"]) == each["metadata"]["uid"]
        assert empty.status("Namespace", NAMESPACE)["phase"] == "Active"
        assert not any("deletionTimestamp" in empty.get(CRDS, name)["metadata"] for name in DEFINITIONS)

    helm("uninstall", "muster", cluster=empty)
    kinds = "deployments,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas,pdb"
    assert empty.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=muster", "-o", "name") == ""
    assert_intact()

    install(empty, values=policy())
    assert empty.get("Deployment", "muster", NAMESPACE)
    assert_intact()
