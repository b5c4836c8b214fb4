"""The kinds of workload that are expanded into pods."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from muster.offline.files.fields import Fields, Json
from muster.offline.workloads import kubernetes
from muster.offline.workloads.expansion import Expansion
from muster.offline.workloads.jobset import job_set
from muster.offline.workloads.kubeflow import mpi_job, pytorch_job
from muster.offline.workloads.leader_worker_set import leader_worker_set
from muster.offline.workloads.ray import ray_cluster
from muster.offline.workloads.volcano import volcano_job

_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


class Workload(NamedTuple):
    """One kind."""

    api_version: str
    kind: str
    expand: Callable[[Expansion], None]
    templates: str
    """The paths of its pod templates below `spec`. `[]` stands for each item, and `*` for each key."""
    names: str
    """What a command line may call it. The first is the usual one."""
    keeps_pod_names: bool = False
    """Whether a pod that it replaces comes back under the same name."""


WORKLOADS = (
    Workload("apps/v1", "Deployment", kubernetes.deployment, "template", "deployment deploy"),
    Workload("apps/v1", "ReplicaSet", kubernetes.replica_set, "template", "replicaset rs"),
    Workload("v1", "ReplicationController", kubernetes.replica_set, "template", "replicationcontroller rc"),
    Workload("apps/v1", "StatefulSet", kubernetes.stateful_set, "template", "statefulset sts", True),
    Workload("batch/v1", "Job", kubernetes.job, "template", "job"),
    Workload("batch/v1", "CronJob", kubernetes.cron_job, "jobTemplate.spec.template", "cronjob cj"),
    Workload(
        "jobset.x-k8s.io/v1alpha2", "JobSet", job_set, "replicatedJobs[].template.spec.template", "jobset"
    ),
    Workload(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        leader_worker_set,
        "leaderWorkerTemplate.leaderTemplate leaderWorkerTemplate.workerTemplate",
        "leaderworkerset lws",
    ),
    Workload(
        "kubeflow.org/v1", "PyTorchJob", pytorch_job, "pytorchReplicaSpecs.*.template", "pytorchjob", True
    ),
    Workload("kubeflow.org/v2beta1", "MPIJob", mpi_job, "mpiReplicaSpecs.*.template", "mpijob", True),
    Workload(
        "ray.io/v1",
        "RayCluster",
        ray_cluster,
        "headGroupSpec.template workerGroupSpecs[].template",
        "raycluster",
    ),
    Workload("batch.volcano.sh/v1alpha1", "Job", volcano_job, "tasks[].template", "vcjob vj", True),
)
_BY_KIND = {(each.api_version, each.kind): each for each in WORKLOADS}


def workload_kind(api_version: object, kind: object) -> Workload | None:
    return _BY_KIND.get((str(api_version), str(kind)))


def misspelt_kind(api_version: str, kind: str) -> str | None:
    """The kind of workload that this differs from only in case or punctuation."""
    letters = "".join(filter(str.isalpha, kind)).lower()
    meant = (
        each.kind for each in WORKLOADS if (each.api_version, each.kind.lower()) == (api_version, letters)
    )
    return next((each for each in meant if each != kind), None)


def is_workload(manifest: Json) -> bool:
    return workload_kind(manifest.get("apiVersion"), manifest.get("kind")) is not None


def expand(manifest: Json) -> Expansion:
    """What controllers make for a filled-in object, which is nothing unless it is a workload.

    What is made has yet to be filled in. Raises InvalidSpec.
    """
    expansion = Expansion(manifest)
    if workload := workload_kind(manifest["apiVersion"], manifest["kind"]):
        workload.expand(expansion)
        if not (expansion.pod_count or expansion.notes):
            expansion.note("asks for no pods")
        if expansion.pod_count and _KUEUE_LABEL in expansion.metadata.string_map("labels"):
            expansion.note("would first wait for Kueue to admit it. Here it is admitted at once")
    return expansion


def pod_templates(manifest: Json) -> Iterator[list[Fields]]:
    """For each pod template that is written out, the way to it: first the workload, and last the template.

    A pod is its own template. Raises InvalidSpec.
    """
    root = Fields(manifest)
    if (manifest.get("apiVersion"), manifest.get("kind")) == ("v1", "Pod"):
        yield [root]
    elif workload := workload_kind(manifest.get("apiVersion"), manifest.get("kind")):
        for path in workload.templates.split():
            ways = [[root]]
            for step in ("spec", *path.split(".")):
                ways = [[*way, below] for way in ways for below in _below(way[-1], step)]
            yield from ways


def _below(fields: Fields, step: str) -> Iterator[Fields]:
    if step.endswith("[]"):
        return fields.children(step.removesuffix("[]"))
    return map(fields.child, filter(fields.has, fields.data if step == "*" else [step]))
