"""LeaderWorkerSet: a StatefulSet of leaders, each of which owns a StatefulSet of workers."""

from muster.api.names import GROUP_BY_ANNOTATION, POD_GROUP_LABEL, SEGMENT_SIZE_ANNOTATION
from muster.api.volcano import GROUP_ANNOTATION
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import (
    Expansion,
    Made,
    Wait,
    count,
    marked,
    name_hash,
    owned,
    place_exclusively,
    revision,
)
from muster.offline.workloads.kubernetes import StatefulPods

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_EXCLUSIVE = _PREFIX + "exclusive-topology"
_SUBGROUP_EXCLUSIVE = _PREFIX + "subgroup-exclusive-topology"


def leader_worker_set(expansion: Expansion) -> None:
    replica = expansion.spec.child("leaderWorkerTemplate")
    size, replicas = count(replica, "size"), count(expansion.spec, "replicas")
    if not size:
        raise replica.fault("size", "must be at least 1, not 0")
    given = expansion.metadata.string_map("annotations")
    annotations = {_PREFIX + "size": str(size)}
    annotations |= {key: given[key] for key in (_EXCLUSIVE, _SUBGROUP_EXCLUSIVE) if given.get(key)}
    if subgroup_size := count(replica.child("subGroupPolicy"), "subGroupSize", 0):
        annotations[_PREFIX + "subgroup-size"] = str(subgroup_size)
        if not replica.child("workerTemplate", "metadata", "annotations").has(SEGMENT_SIZE_ANNOTATION):
            expansion.note(
                "has subgroups, which muster does not read: without segments, one may be bound in part"
            )
    version = {_PREFIX + "template-revision-hash": revision(replica)}

    def stateful_set(name: str, owner: Json, template: Fields, spec: Json, wait: Wait | None) -> StatefulPods:
        template = marked(template, spec["selector"]["matchLabels"] | version, annotations)
        spec = spec | {"podManagementPolicy": "Parallel", "template": template.data}
        made = expansion.add(owned("apps/v1", "StatefulSet", name, Fields({"spec": spec}), owner), (), wait)
        return StatefulPods(expansion, made.data, template, replica)

    template = replica.child("leaderTemplate" if replica.has("leaderTemplate") else "workerTemplate")
    spec = _spec(replicas, {_PREFIX + "name": expansion.name, _PREFIX + "worker-index": "0"})
    leaders = stateful_set(expansion.name, expansion.workload, template, spec, None)
    for index in range(replicas):
        leader = leaders.add(index, None)
        name = leader.data["metadata"]["name"]
        group = {
            _PREFIX + "name": expansion.name,
            _PREFIX + "group-index": str(index),
            _PREFIX + "group-key": name_hash(expansion.metadata.data["namespace"], name),
        }
        pods, wait = [leader], _wait(expansion, leader)
        if size > 1:
            spec = _spec(size - 1, group) | {"ordinals": {"start": 1}}
            workers = stateful_set(name, leader.data, replica.child("workerTemplate"), spec, wait)
            pods += (workers.add(rank, wait) for rank in range(1, size))
        _join(pods, group, replica.child("subGroupPolicy"))
    if size > 1 and not _spans_controllers(template.child("metadata")):
        expansion.note(
            f"has replicas of several controllers, and no {GROUP_BY_ANNOTATION} on its leaders: "
            "a leader may be bound without its workers"
        )


def _spans_controllers(metadata: Fields) -> bool:
    """Whether the pods join a gang in a way that those of other controllers can too."""
    annotations = metadata.child("annotations")
    return metadata.child("labels").has(POD_GROUP_LABEL) or any(
        map(annotations.has, (GROUP_BY_ANNOTATION, GROUP_ANNOTATION))
    )


def _spec(replicas: int, selector: dict[str, str]) -> Json:
    return {"replicas": replicas, "selector": {"matchLabels": selector}}


def _wait(expansion: Expansion, leader: Made) -> Wait | None:
    if expansion.spec.get("startupPolicy", "") == "LeaderReady":
        cause = "has startupPolicy: LeaderReady, so it creates workers only when their leader is ready"
    elif _EXCLUSIVE in leader.data["metadata"]["annotations"]:
        cause = "has exclusive placement, so it creates workers only when their leader is bound"
    else:
        return None
    return expansion.wait_for([leader], cause)


def _join(pods: list[Made], group: dict[str, str], policy: Fields) -> None:
    """What the operator's webhook does to the pods of one replica, whose leader is the first."""
    leader = pods[0].data["metadata"]["name"]
    subgroup_size = policy.get("subGroupSize", 0)
    for rank, pod in enumerate(pods):
        labels, annotations = (pod.data["metadata"][key] for key in ("labels", "annotations"))
        labels |= group | {_PREFIX + "worker-index": str(rank)}
        if rank:
            annotations[_PREFIX + "leader-name"] = leader
        # The operator gives workers a node selector for their leader's domain. Affinity says the same.
        if _EXCLUSIVE in annotations:
            place_exclusively(pod, _PREFIX + "group-key", annotations[_EXCLUSIVE])
        if subgroup_size and (rank or policy.get("subGroupPolicyType", "") != "LeaderExcluded"):
            # If the workers alone fill the subgroups, the leader is one more in the first.
            is_extra = (len(pods) - 1) % subgroup_size == 0
            subgroup = str(max(rank - is_extra, 0) // subgroup_size)
            labels[_PREFIX + "subgroup-index"] = subgroup
            labels[_PREFIX + "subgroup-key"] = name_hash(leader, subgroup)
            if _SUBGROUP_EXCLUSIVE in annotations:
                place_exclusively(pod, _PREFIX + "subgroup-key", annotations[_SUBGROUP_EXCLUSIVE])
