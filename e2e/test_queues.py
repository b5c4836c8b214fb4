"""Teams share a full cluster through TeamQueues, with real controllers to recreate what is evicted."""

from collections import Counter

import pytest

from e2e.harness.drill import EVICTION, HIGH, QUICKLY_ELECTED
from e2e.harness.drill import drill as drill
from e2e.harness.steps import ROOT
from muster.api.names import QUEUE_ANNOTATION, QUEUE_LABEL, STRENGTH_ANNOTATION
from muster.sandbox.lifecycle import RUN_SECONDS
from tests.builders import GPU, deployment, job, manifest, node, pod, pod_group, team_queue

CRD = "teamqueues.scheduling.muster.dev"
STATUS_WRITES = "/teamqueues/.*/status$"


def teams(cluster, gpus, *queues):
    """One node, and the queues with a namespace each."""
    namespaces = (manifest("v1", "Namespace", each["metadata"]["name"]) for each in queues)
    cluster.create(node("n", gpus=gpus), *namespaces, *queues)


def ready(cluster, name, status="True"):
    """The message of the Ready condition, once it speaks of the latest generation and has that status."""

    def message():
        generation = cluster.get("TeamQueue", name)["metadata"]["generation"]
        found = cluster.condition("TeamQueue", name, "Ready")
        assert (found["observedGeneration"], found["status"]) == (generation, status), found
        return found["message"]

    return cluster.wait(message)


def workers(team, count):
    return deployment("workers", count, pod("worker", gpus=1, namespace=team))


def gang_job(team, size):
    model = pod("train", gpus=1, namespace=team, group="train")
    return pod_group("train", size, namespace=team), job("train", size, model)


def holding(cluster):
    """The bound pods that have not finished."""
    pods = cluster.list("Pod")
    return [p for p in pods if p["spec"].get("nodeName") and p["status"]["phase"] in ("Pending", "Running")]


def wait_running(cluster, **counts):
    """Until each namespace has so many such pods, and no other has any."""

    def running():
        assert Counter(each["metadata"]["namespace"] for each in holding(cluster)) == counts
        return True

    cluster.wait(running)


def wait_used(cluster, name, gpus):
    cluster.wait(lambda: cluster.status("TeamQueue", name)["resources"][0]["used"] == str(gpus))


def wait_refused(cluster, namespace, count, saying=""):
    """Until the namespace has so many pending pods, each with a message that contains `saying`."""

    def messages():
        pods = [each for each in cluster.list("Pod", namespace) if not each["spec"].get("nodeName")]
        assert len(pods) == count
        assert all(saying in each["status"]["conditions"][0]["message"] for each in pods)
        return True

    cluster.wait(messages)


def told(cluster, name, namespace):
    message = cluster.wait_unschedulable(name, namespace=namespace)
    return cluster.pod_scheduled(name, namespace)["reason"], message


def test_a_team_borrows_idle_gpus_and_gives_back_what_the_owner_wants(cluster, kubelet, controllers, drill):
    teams(cluster, 8, team_queue("a", 4), team_queue("b", 4))
    cluster.create(workers("a", 8))
    replica = drill.start()
    wait_running(cluster, a=8)
    cluster.create(workers("b", 2))
    wait_running(cluster, a=6, b=2)
    wait_refused(cluster, "a", 2, "of its share of 6 nvidia.com/gpu (guaranteed 4)")
    annotations = cluster.list("Pod", "b")[0]["metadata"]["annotations"]
    assert annotations == {QUEUE_ANNOTATION: "b", STRENGTH_ANNOTATION: "guarantee-1"}
    note = cluster.wait(lambda: cluster.events(reason="Preempted"))[0]["note"]
    assert "queue b takes back what it is guaranteed" in note

    def table():
        rows = [line.split()[:-1] for line in cluster.kubectl("get", "tq").splitlines()]
        assert rows == [
            ["NAME", "PARENT", "RESOURCE", "GUARANTEED", "USED", "SHARE", "WAITING", "READY"],
            ["a", GPU, "4", "6", "6", "2", "True"],
            ["b", GPU, "4", "2", "2", "0", "True"],
        ]
        return True

    wait_used(cluster, "b", 2)
    cluster.wait(table)
    assert len(drill.evicted()) == 2
    assert "Traceback" not in replica.process.logs()


def test_a_borrowing_gang_goes_whole_and_does_not_strike_back(cluster, kubelet, controllers, drill):
    teams(cluster, 8, team_queue("a", 4), team_queue("b", 4))
    model = pod("train", gpus=1, namespace="b", group="train")
    cluster.create(pod_group("train", 6, namespace="b"), deployment("train", 6, model))
    drill.start()
    wait_running(cluster, b=6)
    cluster.create(*gang_job("a", 4))
    wait_running(cluster, a=4)
    cluster.wait(
        lambda: "The queue b uses 0" in cluster.condition("PodGroup", "train", "Scheduled", "b")["message"]
    )
    cluster.wait_for_scheduler()
    wait_running(cluster, a=4)
    assert len(drill.evicted()) == 6


def test_siblings_end_with_equal_shares_after_a_kill_in_mid_reclaim(cluster, kubelet, controllers, drill):
    users = (team_queue(name, 1, parent="lab") for name in ("alice", "bob"))
    teams(cluster, 8, team_queue("lab", 2, namespaces=[]), *users)
    cluster.create(workers("alice", 8))
    proxy = drill.proxy()
    held = proxy.hold(*EVICTION, after=1, times=100)
    first = drill.start(proxy=proxy)
    wait_running(cluster, alice=8)
    cluster.create(workers("bob", 8))
    held.wait()
    cluster.wait(drill.evicted)
    first.process.kill()

    second = drill.start()
    wait_running(cluster, alice=4, bob=4)
    wait_refused(cluster, "alice", 4)
    wait_refused(cluster, "bob", 4)
    cluster.wait_for_scheduler()
    assert len(drill.evicted()) == 4
    assert "Traceback" not in second.process.logs()


def test_a_cycle_refuses_only_its_queues_and_a_deletion_evicts_nothing(cluster, kubelet, drill):
    teams(cluster, 4, team_queue("a", parent="b"), team_queue("b", parent="a"), team_queue("c", 2))
    cluster.create(team_queue("default"), pod("train", gpus=2, namespace="c"))
    drill.start()
    for name in "ab":
        assert ready(cluster, name, "False") == "spec.parent: the queues a, b form a cycle"
    [event] = cluster.wait(lambda: cluster.events("a", kind="TeamQueue"))
    assert (event["type"], event["reason"]) == ("Warning", "InvalidSpec")
    ready(cluster, "c")
    cluster.wait_bound("train", namespace="c")

    cluster.delete("TeamQueue", "c")
    cluster.patch("TeamQueue", "b", {"spec": {"parent": None}})
    ready(cluster, "a")
    wait_used(cluster, "default", 2)
    assert [each["reason"] for each in cluster.events("a", kind="TeamQueue")] == ["InvalidSpec", "Active"]
    wait_running(cluster, c=1)
    assert not drill.evicted()


def test_a_limit_makes_pods_wait_without_asking_for_nodes_but_priority_still_preempts(
    cluster, kubelet, muster
):
    teams(cluster, 8, team_queue("a", 2, 4), team_queue("b", 2))
    ready(cluster, "a")
    cluster.create(HIGH, pod("low", gpus=4, namespace="a"))
    cluster.wait_bound("low", namespace="a")
    cluster.create(pod("more", gpus=1, namespace="a"))
    reason, message = told(cluster, "more", "a")
    assert reason == "QueueLimitReached"
    assert message.startswith("the queue a uses 4 of its limit of 4 nvidia.com/gpu, and this needs 1.")
    cluster.create(pod("high", gpus=4, namespace="a", priority_class="high"))
    cluster.wait_bound("high", namespace="a")
    assert cluster.get("Pod", "low", "a") is None
    wait_running(cluster, a=1)


def test_a_pod_gets_only_a_queue_that_is_open_to_its_namespace(cluster, muster):
    teams(cluster, 8, team_queue("a", 4), team_queue("b", 4))
    ready(cluster, "b")
    for name, queue in [("intruder", "b"), ("lost", "c")]:
        cluster.create(pod(name, gpus=1, namespace="a", labels={QUEUE_LABEL: queue}))
    assert told(cluster, "intruder", "a") == ("QueueNotAllowed", "the queue b is not open to the namespace a")
    assert told(cluster, "lost", "a") == ("QueueNotFound", "there is no TeamQueue c")

    cluster.patch("Pod", "intruder", {"metadata": {"labels": {QUEUE_LABEL: None}}}, "a")
    cluster.wait_bound("intruder", namespace="a")
    assert cluster.get("Pod", "intruder", "a")["metadata"]["annotations"][QUEUE_ANNOTATION] == "a"


def test_usage_is_recounted_at_each_restart_as_a_job_runs_its_course(cluster, kubelet, controllers, drill):
    def finish_one():
        name = holding(cluster)[0]["metadata"]["name"]
        cluster.patch("Pod", name, {"metadata": {"annotations": {RUN_SECONDS: "0"}}}, "a")
        cluster.wait(lambda: cluster.status("Pod", name, "a")["phase"] == "Succeeded")

    def restart_and_expect(gpus):
        replica = drill.start()
        wait_running(cluster, **({"a": gpus} if gpus else {}))
        wait_used(cluster, "a", gpus)
        replica.process.kill()

    teams(cluster, 4, team_queue("a", 4))
    cluster.create(*gang_job("a", 3))
    cluster.wait(lambda: len(cluster.list("Pod", "a")) == 3)
    restart_and_expect(3)
    finish_one()
    restart_and_expect(2)
    finish_one()
    [last] = holding(cluster)
    cluster.delete("Pod", last["metadata"]["name"], "a")
    cluster.wait(lambda: not cluster.get("Pod", last["metadata"]["name"], "a"))
    restart_and_expect(1)
    cluster.delete("Job", "train", "a")
    wait_running(cluster)
    restart_and_expect(0)


def test_a_bad_edit_leaves_the_last_good_spec_in_force_for_a_successor(cluster, drill):
    teams(cluster, 8, team_queue("a", 1, 1))
    leader = drill.start(*QUICKLY_ELECTED)
    ready(cluster, "a")
    cluster.patch("TeamQueue", "a", {"spec": team_queue("a", 8, 4)["spec"]})
    refusal = (
        "spec.resources[0].guaranteed: is 8, which is above the limit of 4. Generation 1 stays in force."
    )
    assert ready(cluster, "a", "False") == refusal
    standby = drill.start(*QUICKLY_ELECTED)
    assert not standby.proxy.writes(STATUS_WRITES)
    leader.process.terminate()

    cluster.create(pod("first", gpus=1, namespace="a"))
    cluster.wait_bound("first", namespace="a")
    cluster.create(pod("second", gpus=1, namespace="a"))
    assert told(cluster, "second", "a")[0] == "QueueLimitReached"
    assert ready(cluster, "a", "False") == refusal
    cluster.patch("TeamQueue", "a", {"spec": team_queue("a", 2, 4)["spec"]})
    cluster.wait_bound("second", namespace="a")


def test_nothing_is_scheduled_before_the_queues_are_listed_and_a_failed_list_drops_none(cluster, drill):
    teams(cluster, 8, team_queue("a", limit=0))
    cluster.create(pod("early", gpus=1, namespace="a"))
    proxy = drill.proxy()
    failing = proxy.fail("GET", "/teamqueues$", 503)
    drill.start(proxy=proxy)
    failing.wait()
    assert told(cluster, "early", "a")[0] == "QueueLimitReached"

    cluster.wait(lambda: proxy.watching("/teamqueues$"))
    failing = proxy.fail("GET", "/teamqueues$", 403, times=3)
    proxy.expire_watches("/teamqueues$")
    failing.wait(3)
    cluster.create(pod("late", gpus=1, namespace="a"))
    assert told(cluster, "late", "a")[0] == "QueueLimitReached"
    assert not cluster.placements("a")


@pytest.mark.sandbox_only
def test_without_the_crd_pods_are_scheduled_and_queues_count_once_it_is_installed(cluster, start_muster):
    cluster.kubectl("delete", "crd", CRD)
    process = start_muster()
    cluster.create(node("n", gpus=8), pod("before", gpus=1))
    cluster.wait_bound("before")
    assert "annotations" not in cluster.get("Pod", "before")["metadata"]

    cluster.kubectl("apply", "-f", ROOT / "crds" / f"{CRD}.yaml")
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{CRD}")
    cluster.create(team_queue("default", limit=1))
    ready(cluster, "default")
    cluster.create(pod("after", gpus=1))
    assert told(cluster, "after", "default")[0] == "QueueLimitReached"
    assert process.logs().count(f"Taking {CRD} as empty") == 1
    assert "WARNING" not in process.logs()
