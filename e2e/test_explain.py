"""`muster explain` foresees what the running scheduler then does."""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest

from e2e.harness import identity
from e2e.harness.random_states import CLASSES, random_nodes, random_pod, random_residents
from e2e.harness.steps import EXAMPLES, arrange, finish, names, pods_in
from muster.offline.cluster.live import read_cluster
from muster.offline.cluster.scenario import compose
from muster.offline.explain.explanation import explain
from muster.offline.explain.subjects import brought_by, finder
from tests.builders import deployment, job, manifest, node, pod, pod_group, stateful_set, team_queue
from tests.offline.scenes import documents


def foresee(cluster, *manifests, seeds=1):
    """A finding for each seed, which decides ties."""
    files = documents(*manifests)
    scenario = compose(files, read_cluster(cluster.kubeconfig, None, None).objects)
    return [explain(scenario, brought_by(scenario, files), seed=seed).findings[0] for seed in range(seeds)]


def terminating(cluster):
    return {f"default/{each['metadata']['name']}" for each in cluster.list("Pod") if is_leaving(each)}


def is_leaving(stored):
    return "deletionTimestamp" in stored["metadata"]


def check_one(cluster, manifest):
    """Returns the outcome, and leaves no pod pending or terminating."""
    name = manifest["metadata"]["name"]
    findings = foresee(cluster, manifest, seeds=8)
    verdict, [survey] = findings[0].pods[0], findings[0].surveys
    cluster.create(manifest)
    if verdict.outcome == "Pending":
        assert cluster.wait_unschedulable(name) == verdict.message
        cluster.delete("Pod", name)
    elif verdict.outcome == "Fits":
        assert cluster.wait_bound(name) in [each.node for each in survey.best[: survey.tied]]
    else:
        nominated = cluster.wait(
            lambda: cluster.status("Pod", name).get("nominatedNodeName") or cluster.placements()[name]
        )
        victims = {each.pods[0].node: {victim.pod for victim in each.victims} for each in findings}
        assert nominated in victims
        cluster.wait(lambda: terminating(cluster) == victims[nominated])
        for victim in victims[nominated]:
            cluster.delete("Pod", victim.removeprefix("default/"))
        assert cluster.wait_bound(name) == nominated
    return verdict.outcome


@pytest.mark.parametrize("seed", range(2))
def test_on_random_states(cluster, muster, seed):
    rng = random.Random(seed)
    nodes = random_nodes(rng, 5)
    cluster.create(*CLASSES, *nodes)
    # Victims that are otherwise equal are told apart by when they started.
    for index, resident in enumerate(random_residents(rng, nodes)):
        started = {"status": {"startTime": f"2020-01-01T00:{index:02}:00Z"}}
        cluster.patch("Pod", cluster.create(resident)["metadata"]["name"], started, subresource="status")
    cluster.wait_for_scheduler()
    outcomes = Counter()
    for index in range(16):
        manifest = random_pod(rng, f"pod-{index:02}", priority_class=rng.choice((None, "middle", "high")))
        outcomes[outcome := check_one(cluster, manifest)] += 1
        if outcome != "Pending":
            started = {"status": {"startTime": f"2020-01-01T01:{index:02}:00Z"}}
            cluster.patch("Pod", manifest["metadata"]["name"], started, subresource="status")
    assert outcomes.keys() == {"Fits", "Pending", "Preempts"}


def run(*arguments):
    command = [sys.executable, "-m", "muster", "explain", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_gang_is_explained_in_the_schedulers_own_words(cluster, muster):
    cluster.create(node("a", gpus=8), pod_group("train", 3))
    cluster.wait_for_scheduler()
    members = [pod(f"train-{index}", gpus=4, group="train") for index in range(3)]
    [before] = foresee(cluster, *members)
    cluster.create(*members)
    assert cluster.wait_unschedulable("train-0", "2 of 3 members fit") == before.pods[0].message
    [after] = json.loads(run("gang/train", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)[
        "findings"
    ]
    assert after["shortfall"] == before.shortfall


def test_a_pod_at_its_queues_limit_is_explained_live_and_from_a_dump(cluster, muster, tmp_path):
    cluster.create(node("a", gpus=8), team_queue("lab", 2, 2, namespaces=["default"]))
    cluster.wait(lambda: cluster.condition("TeamQueue", "lab", "Ready")["status"] == "True")
    cluster.create(pod("first", gpus=2))
    cluster.wait_bound("first")
    cluster.create(pod("second", gpus=1))
    told = cluster.wait(lambda: cluster.condition("Pod", "second", "PodScheduled").get("message"))
    (dump := tmp_path / "dump.yaml").write_text(cluster.kubectl("get", "nodes,pods,tq", "-A", "-o", "yaml"))
    for source in (("--kubeconfig", cluster.kubeconfig), ("--dump", dump)):
        [finding] = json.loads(run("pod/second", *source, "-o", "json").stdout)["findings"]
        [verdict], [standing] = finding["pods"], finding["queues"]
        assert (verdict["reason"], verdict["message"]) == ("QueueLimitReached", told)
        assert (standing["queue"], standing["place"], standing["usage"][0]["used"]) == ("lab", 1, 2)


@pytest.mark.sandbox_only
def test_without_the_crd_of_queues_it_says_so_only_if_a_pod_names_one(cluster):
    def notes():
        return json.loads(run("pod/web", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)["notes"]

    crd = "teamqueues.scheduling.muster.dev"
    cluster.create(node("a"), pod("web"))
    cluster.kubectl("delete", "crd", crd)
    try:
        assert notes() == []
        cluster.patch("Pod", "web", {"metadata": {"labels": {"scheduling.muster.dev/queue": "lab"}}})
        [note] = notes()
        assert note.startswith("Pods name the queues lab, but no TeamQueue could be read")
    finally:
        cluster.kubectl("apply", "-f", EXAMPLES.parent / f"crds/{crd}.yaml")
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{crd}")


def test_it_gives_no_verdict_from_a_partial_view(cluster, control_plane):
    def grant(kind, resource, namespace=None):
        api = "rbac.authorization.k8s.io"
        rules = [{"apiGroups": [""], "resources": [resource], "verbs": ["list"]}]
        subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}]
        binding = {"subjects": subjects, "roleRef": {"apiGroup": api, "kind": kind, "name": "reader"}}
        cluster.create(
            manifest(f"{api}/v1", kind, "reader", namespace, rules=rules),
            manifest(f"{api}/v1", f"{kind}Binding", "reader", namespace, **binding),
        )

    cluster.create(node("a"), pod("web"), manifest("v1", "ServiceAccount", "reader", "default"))
    token = cluster.run(identity.request_token(cluster.client, "reader", "default"))
    reader = ("--kubeconfig", control_plane.write_kubeconfig("reader", token))
    refused = run("pod/web", *reader)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert refused.stderr.startswith("muster: you may not list pods in the namespace default; name one")
    grant("ClusterRole", "nodes")
    grant("Role", "pods", "default")
    before = cluster.get("Pod", "web")
    output = cluster.wait(lambda: run("pod/web", *reader).stdout)
    assert output.startswith("pod default/web: pending (profile muster)\n  No scheduler has said why yet.")
    assert "since you may not list pods in all namespaces" in output
    assert "The place in line is unknown: you may not list backlogs" in output
    assert (
        "a forecast from part of the cluster could be false"
        in run("pod/web", "--profile=muster", *reader).stderr
    )
    assert cluster.get("Pod", "web") == before


def test_without_volcanos_crd_its_member_is_a_lone_pod_as_it_is_to_the_scheduler(cluster, muster):
    cluster.create(node("a", "1"), pod("web", "2", annotations={"scheduling.k8s.io/group-name": "g"}))
    message = cluster.wait_unschedulable("web", "Insufficient cpu")
    explanation = json.loads(run("pod/web", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)
    assert explanation["findings"][0]["pods"][0]["message"] == message
    assert "the members of default/g are taken to be lone pods" in explanation["notes"][0]


def test_a_job_whose_succeeded_pods_are_gone_is_explained_live_and_from_a_dump(
    cluster, muster, controllers, kubelet, tmp_path
):
    arrange(cluster, node("a", "2"))
    cluster.create(pod_group("g", 2), job("g", 2, pod("g", "1", group="g"), completions=3))
    first = names(pods_in(cluster, "Running", 2))
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    cluster.wait_for_scheduler()
    finish(cluster, *first)
    cluster.wait(lambda: cluster.status("Job", "g")["succeeded"] == 2)
    for name in first:
        cluster.delete("Pod", name)
    cluster.wait(lambda: len(cluster.list("Pod", "default")) == 1)
    (dump := tmp_path / "dump.yaml").write_text(
        cluster.kubectl("get", "nodes,pods,jobs,gangs", "-A", "-o", "yaml")
    )
    for source in (("--kubeconfig", cluster.kubeconfig), ("--dump", dump)):
        [finding] = json.loads(run("job/g", *source, "-o", "json").stdout)["findings"]
        assert [each["reason"] for each in finding["pods"]] == ["Unschedulable"]
        assert "1 node(s) were unschedulable" in finding["pods"][0]["message"]


def test_a_workload_is_found_through_its_real_controllers(cluster, controllers):
    cluster.create(job("a", 1), deployment("a", 2), stateful_set("a", 3, podManagementPolicy="Parallel"))
    cluster.wait(lambda: len(cluster.list("Pod", "default")) == 6)
    scenario = compose([], read_cluster(cluster.kubeconfig, None, None).objects)
    for kind, count in {"job": 1, "deployment": 2, "statefulset": 3}.items():
        assert len(finder(kind)(scenario, "default", "a")[f"{kind} default/a"]) == count
