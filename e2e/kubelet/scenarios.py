"""muster from its image and chart, on a real kubelet and containerd. `make e2e-kubelet` runs this."""

import json
import os
import subprocess

import pytest

from charts.generate import CHART, ROOT
from e2e.harness.identity import NAMESPACE
from e2e.kubelet import images
from e2e.kubelet.cluster import NODE, Cluster, unmet_need, wait
from tests.builders import job, pod, pod_group, priority_class, profile, team_queue

# A made-up resource, so that what fits does not depend on the machine.
SLOT, SLOTS = "example.com/slot", 4
MUSTER = "app.kubernetes.io/name=muster"
IMAGE = ("--set=image.repository=localhost/muster", "--set=image.tag=current")
SERVE = "trap 'exit 1' TERM; touch /ready; sleep 3600 & wait"

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    if need := unmet_need():
        pytest.exit(f"make e2e-kubelet needs {need}: see docs/testing.md", 1)
    release = tmp_path_factory.mktemp("release")
    tree = subprocess.check_output(["git", "archive", os.environ["RELEASE"]], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", release], input=tree, check=True)
    overlay = {
        "resources": ["manifests"],
        "images": [{"name": "muster", "newName": "localhost/muster", "newTag": "released"}],
    }
    (release / "kustomization.yaml").write_text(json.dumps(overlay))
    archives = [
        images.pause(),
        images.busybox(),
        images.muster(ROOT, "current"),
        images.muster(release, "released"),
    ]
    with Cluster(archives, {"chart": CHART, "release": release}) as cluster:
        slots = json.dumps({"status": {"capacity": {SLOT: str(SLOTS)}}})
        cluster.kubectl("patch", "node", NODE, "--subresource=status", "-p", slots)
        wait(
            lambda: cluster.get("node", NODE)["status"]["allocatable"][SLOT], "the kubelet to offer the slots"
        )
        yield cluster


@pytest.fixture
def cluster(node):
    """The node with muster installed from the chart. pytest shows what this prints if the test fails."""
    try:
        if not node.get("deployment", "muster", "-n", NAMESPACE):
            install(node)
        wait(lambda: len(ready(node.pods(MUSTER, NAMESPACE))) == 2, "both replicas to be Ready")
        yield node
    finally:
        print(node.kubectl("get", "pods,jobs,events", "-A", "-o=wide", check=False))
        print(node.kubectl("logs", "-n", NAMESPACE, "-l", MUSTER, "--prefix", "--tail=30", check=False))
        node.kubectl("delete", "jobs,pods,gangs", "--all")


def install(cluster, *flags):
    cluster.helm("upgrade", "--install", "muster", "./chart", *IMAGE, "--wait", *flags)


def worker(name, script=SERVE, slots=1, **options):
    """A pod that runs a shell script, and is Ready once that has made /ready."""
    model = pod(name, requests={SLOT: slots}, **options)
    model["spec"]["containers"][0] |= {
        "image": "localhost/busybox:1",
        "command": ["sh", "-c", script],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 2},
    }
    return model


def gang(name, size, script=SERVE, scheduler="muster", **spec):
    return pod_group(name, size), job(
        name, size, worker(name, script, group=name, scheduler=scheduler), **spec
    )


def members(cluster, name):
    return cluster.pods(f"job-name={name}")


def condition(obj, type):
    return next((each for each in obj["status"].get("conditions", ()) if each["type"] == type), {})


def ready(pods):
    live = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
    return [each for each in live if condition(each, "Ready").get("status") == "True"]


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def wait_running(cluster, name, size):
    wait(lambda: len(ready(members(cluster, name))) == size, f"{size} members of {name} to run")
    return ready(members(cluster, name))


def wait_refused(cluster, name, size):
    """Returns when the gang has just `size` pods, and muster has told each that it does not fit."""

    def refused():
        reasons = [condition(each, "PodScheduled")["reason"] for each in members(cluster, name)]
        return reasons == ["Unschedulable"] * size

    wait(refused, f"{size} members of {name} to be refused")


def leader(cluster):
    return cluster.get("lease", "muster", "-n", NAMESPACE)["spec"]["holderIdentity"].partition("_")[0]


def test_muster_runs_as_its_own_user_and_group(cluster):
    identity = cluster.kubectl("exec", "-n", NAMESPACE, "deployment/muster", "--", "id")
    assert identity.split() == ["uid=65532", "gid=65532", "groups=65532"]


def test_a_gang_waits_whole_and_then_its_members_talk_to_each_other(cluster):
    script = """
        touch /heard
        nc -ll -p 7000 -e sh -c 'read rank; echo $rank >> /heard' &
        touch /ready
        until [ -s /pod/peers ]; do sleep 1; done
        for peer in $(cat /pod/peers); do
            until echo $JOB_COMPLETION_INDEX | nc $peer 7000; do sleep 1; done
        done
        until [ $(sort -u /heard | wc -l) = 3 ]; do sleep 1; done
        sort -u /heard
    """
    group, ring = gang("ring", 3, script, backoffLimit=0)
    # There is no DNS, so the members learn their peers' addresses from an annotation.
    peers = {"path": "peers", "fieldRef": {"fieldPath": "metadata.annotations['peers']"}}
    spec = ring["spec"]["template"]["spec"]
    spec["volumes"] = [{"name": "pod", "downwardAPI": {"items": [peers]}}]
    spec["containers"][0]["volumeMounts"] = [{"name": "pod", "mountPath": "/pod"}]
    cluster.create(worker("blocker", slots=2))
    wait(lambda: ready([cluster.get("pod", "blocker")]), "the blocker to run")
    cluster.create(group, ring)
    wait_refused(cluster, "ring", 3)

    cluster.kubectl("delete", "pod", "blocker")
    running = wait_running(cluster, "ring", 3)
    addresses = " ".join(each["status"]["podIP"] for each in running)
    cluster.kubectl("annotate", "pods", *names(running), f"peers={addresses}")
    wait(lambda: cluster.get("gang", "ring")["status"]["phase"] == "Finished", "the gang to finish")
    for name in names(running):
        assert cluster.kubectl("logs", name).split()[-3:] == ["0", "1", "2"]


def test_a_preempted_gang_of_which_one_member_exits_0_resumes_with_the_others(cluster):
    script = "trap 'exit $JOB_COMPLETION_INDEX' TERM; touch /ready; sleep 3600 & wait"
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    cluster.create(priority_class("urgent", 1000))
    cluster.create(*gang("train", 3, script, backoffLimit=0, podFailurePolicy={"rules": [ignore]}))
    first = wait_running(cluster, "train", 3)

    cluster.create(worker("urgent", slots=3, priority_class="urgent"))
    wait(lambda: ready([cluster.get("pod", "urgent")]), "the preemptor to run")
    wait(
        lambda: cluster.get("job", "train")["status"]["completedIndexes"] == "0", "the Job to count the exit"
    )
    # One slot is free, and neither of the two that are left takes it.
    wait_refused(cluster, "train", 2)

    cluster.kubectl("delete", "pod", "urgent")
    assert not set(names(wait_running(cluster, "train", 2))) & set(names(first))


def test_the_standby_takes_over_from_a_deleted_leader(cluster):
    old = wait(lambda: leader(cluster), "a leader")
    cluster.create(*gang("before", 2))
    before = wait_running(cluster, "before", 2)

    cluster.kubectl("delete", "pod", old, "-n", NAMESPACE, "--timeout=50s")
    cluster.create(*gang("after", 2))
    wait_running(cluster, "after", 2)
    assert leader(cluster) not in ("", old)
    assert names(ready(members(cluster, "before"))) == names(before)


def test_a_replica_that_is_deleted_as_it_starts_ends_within_its_grace_period(cluster):
    replicas = names(ready(cluster.pods(MUSTER, NAMESPACE)))
    standby = min(set(replicas) - {leader(cluster)})
    cluster.kubectl("delete", "pod", standby, "-n", NAMESPACE, "--wait=false")

    def started():
        running = [each for each in cluster.pods(MUSTER, NAMESPACE) if each["status"]["phase"] == "Running"]
        return set(names(running)) - set(replicas)

    cluster.kubectl(
        "delete", "pod", *wait(started, "its successor to start"), "-n", NAMESPACE, "--timeout=50s"
    )


def test_the_chart_upgrades_the_last_releases_manifests_under_a_running_gang(cluster):
    cluster.helm("uninstall", "muster", "--wait")
    cluster.kubectl("delete", "crds,namespaces", "-l", MUSTER)
    cluster.kubectl("apply", "-k", "release")
    cluster.kubectl("rollout", "status", "deployment/muster", "-n", NAMESPACE, "--timeout=5m")
    cluster.create(profile("batch"), *gang("before", 2, scheduler="batch"))
    before = wait_running(cluster, "before", 2)
    old = names(cluster.pods(MUSTER, NAMESPACE))

    queue = json.dumps(team_queue("research", guaranteed=1)["spec"])
    install(cluster, "--take-ownership", "--force-conflicts", f"--set-json=queues.research={queue}")
    wait(lambda: not set(old) & set(names(cluster.pods(MUSTER, NAMESPACE))), "the old replicas to end")
    cluster.create(*gang("after", 2, scheduler="batch"))
    wait_running(cluster, "after", 2)
    assert names(ready(members(cluster, "before"))) == names(before)
    wait(lambda: ready([cluster.get("teamqueue", "research")]), "the queue to be Ready")
