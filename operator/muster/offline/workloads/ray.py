"""KubeRay's RayCluster: a head, and groups of workers."""

from muster.offline.files.fields import Fields
from muster.offline.workloads.expansion import MAX_PODS, Expansion, Made, append, count, marked, required
from muster.offline.workloads.groups import add_community_group, total_requests

_GANG_LABEL = "ray.io/gang-scheduling-enabled"
_SCHEDULER = "scheduler-plugins-scheduler"
_AUTOSCALER = {"cpu": "500m", "memory": "512Mi"}
_WAITS_FOR_THE_HEAD = {"name": "wait-gcs-ready", "resources": {"limits": {"cpu": "200m", "memory": "256Mi"}}}


def ray_cluster(expansion: Expansion) -> None:
    spec = expansion.spec
    if expansion.is_stopped(spec):
        return
    template = _template(expansion, spec.child("headGroupSpec"), "head", "headgroup")
    head = expansion.add_pod(expansion.workload, f"{expansion.name}-head-0", template, generated=True)
    pods = [head, *(pod for group in spec.children("workerGroupSpecs") for pod in _workers(expansion, group))]
    if _GANG_LABEL in expansion.metadata.string_map("labels"):
        add_community_group(expansion, pods, {"minMember": len(pods), "minResources": total_requests(pods)})
        for pod in pods:
            pod.data["spec"]["schedulerName"] = _SCHEDULER
        expansion.note(
            "is taken to be run by an operator with --batch-scheduler=scheduler-plugins, which creates its "
            f"PodGroup and has its pods name {_SCHEDULER}"
        )
    # The group's minResources leaves this container out.
    if spec.get("enableInTreeAutoscaling", False):
        resources = spec.child("autoscalerOptions").get("resources", {"limits": _AUTOSCALER})
        append(
            Fields(head.data, head.at).child("spec"),
            "containers",
            {"name": "autoscaler", "resources": resources},
        )
        expansion.note("scales itself, which is not modelled: it keeps the workers that it starts with")


def _workers(expansion: Expansion, group: Fields) -> list[Made]:
    name, hosts = required(group, "groupName"), count(group, "numOfHosts")
    wanted = max(count(group, "replicas", 0), count(group, "minReplicas", 0))
    replicas = 0 if group.get("suspend", False) else min(wanted, group.get("maxReplicas", MAX_PODS))
    template = _template(expansion, group, "worker", name)
    append(template.child("spec"), "initContainers", _WAITS_FOR_THE_HEAD)
    pods = []
    for number in range(replicas * hosts):
        pod_name = f"{expansion.name}-{name}-worker-{number}".lower()
        pods.append(expansion.add_pod(expansion.workload, pod_name, template, generated=True))
        replica, host = divmod(number, hosts)
        labels = pods[-1].data["metadata"]["labels"]
        labels["ray.io/worker-group-replica-index"] = str(replica)
        if hosts > 1:
            labels["ray.io/worker-group-replica-name"] = f"{name}-{replica}"
            labels["ray.io/replica-host-index"] = str(host)
    if pods and hosts > 1 and _GANG_LABEL not in expansion.metadata.string_map("labels"):
        expansion.note(f"has replicas of {hosts} hosts in {name}, which muster may bind in part")
    return pods


def _template(expansion: Expansion, group: Fields, node_type: str, group_name: str) -> Fields:
    usual = {
        "ray.io/is-ray-node": "yes",
        "ray.io/identifier": f"{expansion.name}-{node_type}",
        "app.kubernetes.io/name": "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
    }
    written = group.child("template", "metadata").string_map("labels") | group.string_map("labels")
    fixed = {"ray.io/cluster": expansion.name, "ray.io/node-type": node_type, "ray.io/group": group_name}
    template = marked(group.child("template"), usual | written | fixed)
    spec = template.made("spec")
    ray = next(spec.children("containers"), None)
    if ray is None:
        raise spec.fault("containers", "must not be empty")
    # Under hostNetwork this is a host port.
    if all(port.get("name", "") != "metrics" for port in ray.children("ports")):
        append(ray, "ports", {"name": "metrics", "containerPort": 8080})
    scales = expansion.spec.get("enableInTreeAutoscaling", False)
    if scales and expansion.spec.child("autoscalerOptions").get("version", "") == "v2":
        spec.data["restartPolicy"] = "Never"
    return template
