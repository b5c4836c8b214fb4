"""Steps that the tests of muster's behaviour share."""

import uuid
from pathlib import Path

from muster.sandbox.lifecycle import RUN_SECONDS
from tests.builders import pod

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MARK = "e2e.muster.dev/mark"
PACKING = {
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
}


def arrange(cluster, *manifests, scheduler="muster"):
    """Creates the objects, and returns once the scheduler has seen the nodes and pods among them.

    Each kind has its own watch, so a pod that was created at once could be judged on half of the nodes.
    """
    cluster.create(*manifests)
    last = [each for each in manifests if each["kind"] == "Node"][-1]
    mark = {MARK: uuid.uuid4().hex}
    cluster.patch("Node", last["metadata"]["name"], {"metadata": {"labels": mark}})

    def sees_the_mark():
        anywhere = [{"operator": "Exists"}]
        cluster.create(pod("canary", cpu="1M", scheduler=scheduler, nodeSelector=mark, tolerations=anywhere))
        message = cluster.wait_unschedulable("canary")
        cluster.delete("Pod", "canary")
        return "Insufficient cpu" in message

    cluster.wait(sees_the_mark)


def place(cluster, manifest):
    """Creates a pod, and returns the node that it is given."""
    return cluster.wait_bound(cluster.create(manifest)["metadata"]["name"])


def refusal(cluster, manifest, saying=""):
    """Creates a pod, and returns why it is not scheduled."""
    return cluster.wait_unschedulable(cluster.create(manifest)["metadata"]["name"], saying)


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def verdict(cluster, name, reason="Active"):
    """The Ready condition of a profile, once it speaks of the latest generation and has that reason."""

    def ready():
        stored = cluster.get("SchedulingProfile", name)
        condition = {each["type"]: each for each in stored["status"]["conditions"]}["Ready"]
        assert condition["observedGeneration"] == stored["metadata"]["generation"], condition
        assert condition["reason"] == reason, condition
        return condition

    return cluster.wait(ready)


def edit(cluster, name, spec):
    """Replaces a profile's spec."""
    cluster.patch("SchedulingProfile", name, [{"op": "add", "path": "/spec", "value": spec}], type="json")


def gang_status(cluster, name, saying="", kind="PodGroup", **fields):
    """A group's status, once it has these fields and its message contains `saying`."""

    def status():
        found = cluster.status(kind, name)
        assert fields.items() <= found.items(), found
        assert not saying or saying in found["conditions"][0]["message"], found
        return found

    return cluster.wait(status)


def pods_in(cluster, phase, count, labels=None):
    """The pods that are in this phase and not terminating, once there are exactly so many."""

    def pods():
        found = [
            each
            for each in cluster.list("Pod", "default", labels)
            if each["status"]["phase"] == phase and "deletionTimestamp" not in each["metadata"]
        ]
        assert len(found) == count, names(found)
        return found

    return cluster.wait(pods, timeout=60)


def terminating(cluster):
    pods = cluster.list("Pod", "default")
    return set(names(each for each in pods if "deletionTimestamp" in each["metadata"]))


def finish(cluster, *pods):
    """Has the simulated kubelet end these pods now."""
    for name in pods:
        cluster.patch("Pod", name, {"metadata": {"annotations": {RUN_SECONDS: "0"}}})


def wait_complete(cluster, *jobs):
    cluster.wait(lambda: all(cluster.condition("Job", each, "Complete") for each in jobs), timeout=90)


def last_words(process):
    """What a muster that cannot start has printed, which must be one line."""
    assert process.wait(60) == 1, process.logs()
    lines = process.logs().splitlines()
    assert len(lines) == 1 and lines[0].startswith("muster: "), process.logs()
    return lines[0]
