"""Kubeflow's PyTorchJob, as training-operator 1 runs it, and its MPIJob, as the MPI operator does."""

from muster.api import volcano
from muster.api.faults import suggestion
from muster.api.names import DEFAULT_SCHEDULER_NAME
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import Expansion, Made, append, count, marked, owned
from muster.offline.workloads.groups import (
    add_community_group,
    add_volcano_group,
    declares_a_gang,
    total_requests,
)
from muster.offline.workloads.kubernetes import job_pods

_PREFIX = "training.kubeflow.org/"
_WAITS_FOR_THE_MASTER = {
    "name": "init-pytorch",
    "resources": {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}},
}


def pytorch_job(expansion: Expansion) -> None:
    if expansion.is_stopped(expansion.spec.child("runPolicy")):
        return
    roles = _roles(expansion.spec.child("pytorchReplicaSpecs"), "Master", "Worker")
    pods = []
    for role, replicas in roles.items():
        labels = {"replica-type": role} | ({"job-role": role} if role == "master" else {})
        template = _template(expansion, replicas, "pytorchjob-controller", labels, "OnFailure")
        if role == "worker" and "master" in roles:
            append(template.child("spec"), "initContainers", _WAITS_FOR_THE_MASTER)
        pods += _add_pods(expansion, role, template, count(replicas, "replicas"))
    _add_group(expansion, pods, "--gang-scheduler-name")


def mpi_job(expansion: Expansion) -> None:
    spec = expansion.spec
    if expansion.is_stopped(spec.child("runPolicy")):
        return
    roles = _roles(spec.child("mpiReplicaSpecs"), "Launcher", "Worker")
    if "launcher" not in roles:
        raise spec.child("mpiReplicaSpecs").fault("Launcher", "is required")
    launcher_works = spec.get("runLauncherAsWorker", False)
    workers, wait = [], None
    if replicas := roles.get("worker"):
        template = _template(expansion, replicas, "mpi-operator", {"job-role": "worker"}, "Never")
        workers = _add_pods(
            expansion, "worker", template, count(replicas, "replicas", 0), int(launcher_works)
        )
    if workers and spec.get("launcherCreationPolicy", "") == "WaitForWorkersReady":
        cause = (
            "has launcherCreationPolicy: WaitForWorkersReady, so it creates its launcher after the workers"
        )
        wait = expansion.wait_for(workers, cause)
    labels = {"job-role": "launcher"} | ({"replica-index": "0"} if launcher_works else {})
    template = _template(expansion, roles["launcher"], "mpi-operator", labels, "OnFailure")
    written = Fields({"metadata": {"labels": {"app": expansion.name}}, "spec": {"template": template.data}})
    job = owned("batch/v1", "Job", f"{expansion.name}-launcher", written, expansion.workload)
    expansion.add(job, (), wait)
    launcher = job_pods(expansion, job, written.child("spec"), template, wait)
    _add_group(expansion, launcher + workers, "--gang-scheduling")


def _roles(specs: Fields, *names: str) -> dict[str, Fields]:
    """The replica specs in the order of `names`, by their names in small letters."""
    given = {key.lower(): specs.child(key) for key in specs.data if specs.has(key)}
    for key in specs.data:
        if key.capitalize() not in names:
            raise specs.fault(key, f"must be {' or '.join(names)}{suggestion(key, names)}")
    return {role: given[role] for role in map(str.lower, names) if role in given}


def _template(
    expansion: Expansion, replicas: Fields, operator: str, labels: dict[str, str], restart_policy: str
) -> Fields:
    labels = {"operator-name": operator, "job-name": expansion.name} | labels
    template = marked(replicas.child("template"), {_PREFIX + key: value for key, value in labels.items()})
    policy = replicas.get("restartPolicy", restart_policy)
    template.made("spec").data["restartPolicy"] = "Never" if policy == "ExitCode" else policy
    return template


def _add_pods(expansion: Expansion, role: str, template: Fields, replicas: int, first: int = 0) -> list[Made]:
    pods = []
    for index in range(replicas):
        pods.append(expansion.add_pod(expansion.workload, f"{expansion.name}-{role}-{index}", template))
        pods[-1].data["metadata"]["labels"][_PREFIX + "replica-index"] = str(first + index)
    return pods


def _add_group(expansion: Expansion, pods: list[Made], flag: str) -> None:
    """A manifest does not show the operator's flag. It is taken to be set, unless pods declare a gang."""
    if not pods or any(map(declares_a_gang, pods)):
        return
    specs = [Fields(pod.data, pod.at).child("spec") for pod in pods]
    named = (spec.get("schedulerName", "") for spec in specs)
    scheduler = next(filter(None, named), DEFAULT_SCHEDULER_NAME)
    for each in specs:
        each.data["schedulerName"] = each.get("schedulerName", "") or scheduler
    policy = expansion.spec.child("runPolicy", "schedulingPolicy")
    minimum = count(policy, "minAvailable", len(pods))
    spec: Json = {
        "minMember": minimum,
        "minResources": policy.get("minResources", total_requests(pods[:minimum])),
    }
    if scheduler == volcano.SCHEDULER_NAME:
        add_volcano_group(expansion, expansion.name, pods, spec)
    else:
        add_community_group(
            expansion, pods, spec | {"scheduleTimeoutSeconds": policy.get("scheduleTimeoutSeconds", 0)}
        )
    expansion.note(f"is taken to be run by an operator with {flag}={scheduler}, which creates its PodGroup")
