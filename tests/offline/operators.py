"""The workloads of job operators. A pod from tests.builders is the model of a template."""

from tests.builders import manifest, pod, template


def job_set(name, **jobs):
    """Each keyword is a replicated job: its replicas, a Job, and any more fields."""
    replicated = [
        {"name": key, "replicas": replicas, "template": {"spec": model["spec"]}, **dict(*more)}
        for key, (replicas, model, *more) in jobs.items()
    ]
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec={"replicatedJobs": replicated})


def leader_worker_set(name, replicas, size, model=None, **replica):
    replica = {"size": size, "workerTemplate": template(model or pod(name)), **replica}
    spec = {"replicas": replicas, "leaderWorkerTemplate": replica}
    return manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec=spec)


def _replica_specs(roles):
    return {role: {"replicas": count, "template": template(model)} for role, (count, model) in roles.items()}


def pytorch_job(name, **roles):
    """Each keyword is a role: its replicas and its pod."""
    return manifest(
        "kubeflow.org/v1", "PyTorchJob", name, spec={"pytorchReplicaSpecs": _replica_specs(roles)}
    )


def mpi_job(name, **roles):
    return manifest("kubeflow.org/v2beta1", "MPIJob", name, spec={"mpiReplicaSpecs": _replica_specs(roles)})


def _with_template(fields):
    fields = dict(fields)
    return {"template": template(fields.pop("model", None) or pod("a", "1", scheduler=None)), **fields}


def ray_cluster(name, labels=None, **groups):
    """Each keyword is a worker group's fields, in which `model` stands for the template."""
    workers = [{"groupName": key, **_with_template(fields)} for key, fields in groups.items()]
    spec = {"headGroupSpec": _with_template({}), "workerGroupSpecs": workers}
    return manifest("ray.io/v1", "RayCluster", name, labels=labels, spec=spec)


def volcano_job(name, **tasks):
    """Each keyword is a task's fields, in which `model` stands for the template."""
    spec = {"tasks": [{"name": key, **_with_template(fields)} for key, fields in tasks.items()]}
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, spec=spec)


def volcano_group(name, min_member, **spec):
    return manifest(
        "scheduling.volcano.sh/v1beta1", "PodGroup", name, "default", spec={"minMember": min_member, **spec}
    )


def having(workload, annotations=None, **spec):
    """`workload` with more annotations and fields of its spec."""
    workload["metadata"].setdefault("annotations", {}).update(annotations or {})
    workload["spec"] |= spec
    return workload
