"""Volcano's Job: tasks, each a number of equal pods."""

from graphlib import CycleError, TopologicalSorter

from muster.api import volcano
from muster.api.faults import Fault, InvalidSpec, quoted, suggestion
from muster.objects.dialects.table import DIALECTS
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import Expansion, Made, append, count, marked, owned
from muster.offline.workloads.groups import add_volcano_group

_PREFIX = "volcano.sh/"


def volcano_job(expansion: Expansion) -> None:
    spec, volumes = expansion.spec, _volumes(expansion)
    tasks: dict[str, Fields] = {}
    for index, task in enumerate(spec.children("tasks")):
        name = task.get("name", "") or f"default{index}"
        if tasks.setdefault(name, task) is not task:
            raise task.fault("name", f"{quoted(name)} is the name of an earlier task")
    pods = {name: _add_pods(expansion, name, task, volumes) for name, task in tasks.items()}
    _order(expansion, tasks, pods)
    minimums = {name: count(task, "minAvailable", len(pods[name])) for name, task in tasks.items()}
    group = {
        "minMember": count(spec, "minAvailable", 0) or sum(minimums.values()),
        "minTaskMember": minimums,
        "queue": spec.get("queue", "default"),
        "subGroupPolicy": [
            _subgroups(name, task) for name, task in tasks.items() if task.has("partitionPolicy")
        ],
        **_network_topology(spec),
    }
    members = [pod for each in pods.values() for pod in each]
    if any(pod.data["spec"]["schedulerName"] != volcano.SCHEDULER_NAME for pod in members):
        expansion.note(
            "gets no pods on a cluster until its PodGroup is Inqueue, which muster writes only while a "
            f"profile serves the name {volcano.SCHEDULER_NAME}. Here they are created at once"
        )
    add_volcano_group(expansion, f"{expansion.name}-{expansion.metadata.data['uid']}", members, group)


def _subgroups(name: str, task: Fields) -> Json:
    policy = task.child("partitionPolicy")
    if not (size := count(policy, "partitionSize", 0)):
        raise policy.fault("partitionSize", "must be at least 1")
    return {
        "name": name,
        "subGroupSize": size,
        "minSubGroups": count(policy, "minPartitions", 0),
        "labelSelector": {"matchLabels": {volcano.TASK_KEY: name}},
        "matchLabelKeys": [_PREFIX + "partition-id"],
        **_network_topology(policy),
    }


def _network_topology(holder: Fields) -> Json:
    """What muster would refuse in the PodGroup is refused here, where it has a line."""
    if not holder.has("networkTopology"):
        return {}
    copy = {"networkTopology": holder.child("networkTopology").data}
    try:
        DIALECTS[volcano.API_VERSION].spec(copy)
    except InvalidSpec as error:
        raise InvalidSpec(
            Fault((*holder.path, *each.path[1:]), each.message) for each in error.faults
        ) from None
    return copy


def _order(expansion: Expansion, tasks: dict[str, Fields], pods: dict[str, list[Made]]) -> None:
    graph = {name: task.child("dependsOn").strings("name") for name, task in tasks.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise tasks[error.args[1][0]].fault(
            "dependsOn", "the tasks depend on each other in a circle"
        ) from None
    for name, earlier in graph.items():
        for unknown in (each for each in earlier if each not in tasks):
            message = f"no task is named {quoted(unknown)}{suggestion(unknown, tasks)}"
            raise tasks[name].child("dependsOn").fault("name", message)
        if earlier:
            cause = f"has dependsOn, so it creates {name} only after {' and '.join(earlier)}"
            wait = expansion.wait_for([pod for each in earlier for pod in pods[each]], cause)
            for pod in pods[name]:
                pod.wait = wait


def _volumes(expansion: Expansion) -> list[Json]:
    """Those that all pods share. A claim that is written out is made."""
    volumes = []
    for index, volume in enumerate(expansion.spec.children("volumes")):
        claim = volume.get("volumeClaimName", "")
        if not claim:
            claim, template = (
                f"{expansion.name}-pvc-{index}",
                Fields({"spec": volume.child("volumeClaim").data}),
            )
            expansion.add(
                owned("v1", "PersistentVolumeClaim", claim, template, expansion.workload), volume.path
            )
        volumes.append({"name": f"{expansion.name}-{index}", "persistentVolumeClaim": {"claimName": claim}})
    return volumes


def _add_pods(expansion: Expansion, name: str, task: Fields, volumes: list[Json]) -> list[Made]:
    job = expansion.spec
    marks = {
        _PREFIX + "job-name": expansion.name,
        _PREFIX + "task-spec": name,
        _PREFIX + "queue-name": job.get("queue", "default"),
    }
    labels = marks | {_PREFIX + "job-namespace": expansion.metadata.data["namespace"]}
    template = marked(task.child("template"), labels, marks)
    spec = template.made("spec")
    spec.setdefault("schedulerName", job.get("schedulerName", volcano.SCHEDULER_NAME))
    if priority_class := job.get("priorityClassName", ""):
        spec.setdefault("priorityClassName", priority_class)
    for volume in volumes:
        append(spec, "volumes", volume)
    partition_size = count(task.child("partitionPolicy"), "partitionSize", 0)
    pods = []
    for index in range(count(task, "replicas", 0)):
        pods.append(expansion.add_pod(expansion.workload, f"{expansion.name}-{name}-{index}", template))
        metadata = pods[-1].data["metadata"]
        metadata["labels"][_PREFIX + "task-index"] = metadata["annotations"][_PREFIX + "task-index"] = str(
            index
        )
        if partition_size:
            metadata["labels"][_PREFIX + "partition-id"] = str(index // partition_size)
    return pods
