"""Kubernetes' own workload controllers. Operators that create Jobs or StatefulSets build on these."""

from muster.offline.files.fields import Fields, Json, copied
from muster.offline.workloads.expansion import MAX_PODS, Expansion, Made, Wait, count, marked, owned, revision

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


def replica_set(expansion: Expansion) -> None:
    """A ReplicationController does the same."""
    _replicas(expansion, expansion.workload, expansion.spec.child("template"))


def deployment(expansion: Expansion) -> None:
    spec = expansion.spec
    if expansion.is_stopped(spec, "paused"):
        return
    version = revision(spec.child("template"))
    label = {"pod-template-hash": version}
    template = marked(spec.child("template"), label)
    selector = Fields(copied(spec.child("selector").data), spec.child("selector").path)
    selector.made("matchLabels").data.update(label)
    owner = owned("apps/v1", "ReplicaSet", f"{expansion.name}-{version}", template, expansion.workload)
    owner["spec"] = {
        "replicas": count(spec, "replicas"),
        "selector": selector.data,
        "template": template.data,
    }
    expansion.add(owner)
    _replicas(expansion, owner, template)


def _replicas(expansion: Expansion, owner: Json, template: Fields) -> None:
    for number in range(count(expansion.spec, "replicas")):
        expansion.add_pod(owner, f"{owner['metadata']['name']}-{number}", template, generated=True)


def stateful_set(expansion: Expansion) -> None:
    spec, wait = expansion.spec, None
    first = spec.child("ordinals").get("start", 0)
    members = StatefulPods(expansion, expansion.workload, spec.child("template"), spec)
    for ordinal in range(first, first + count(spec, "replicas")):
        pod = members.add(ordinal, wait)
        if spec.get("podManagementPolicy", "") != "Parallel":
            wait = expansion.wait_for(
                [pod], "lacks podManagementPolicy: Parallel, so it creates a pod only when the last is ready"
            )


class StatefulPods:
    """Makes the pods of one StatefulSet, each after its claims. `claims` has the volumeClaimTemplates."""

    def __init__(self, expansion: Expansion, owner: Json, template: Fields, claims: Fields) -> None:
        self._expansion = expansion
        self._owner = owner
        self._template = template
        self._revision = revision(template)
        self._claims = {
            each.child("metadata").get("name", ""): each for each in claims.children("volumeClaimTemplates")
        }

    def add(self, ordinal: int, wait: Wait | None) -> Made:
        set_name = self._owner["metadata"]["name"]
        name, claimed = f"{set_name}-{ordinal}", []
        for volume, template in self._claims.items():
            claim = owned("v1", "PersistentVolumeClaim", f"{volume}-{name}", template, self._owner)
            claim["metadata"]["labels"] |= (
                Fields(self._owner).child("spec", "selector").string_map("matchLabels")
            )
            del claim["metadata"]["ownerReferences"]  # These claims outlive the StatefulSet.
            self._expansion.add(claim, template.path, wait)
            claimed.append({"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}})
        pod = self._expansion.add_pod(self._owner, name, self._template, wait)
        pod.data["metadata"]["labels"] |= {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": f"{set_name}-{self._revision}",
        }
        if claimed:
            volumes = self._template.child("spec").children("volumes")
            others = [volume.data for volume in volumes if volume.get("name", "") not in self._claims]
            pod.data["spec"]["volumes"] = claimed + others
        return pod


def job(expansion: Expansion) -> None:
    job_pods(expansion, expansion.workload, expansion.spec, expansion.spec.child("template"))


def cron_job(expansion: Expansion) -> None:
    """One run."""
    if not expansion.is_stopped(expansion.spec):
        add_job(expansion, f"{expansion.name}-1", expansion.spec.child("jobTemplate"))


def add_job(expansion: Expansion, name: str, template: Fields, wait: Wait | None = None) -> list[Made]:
    """Makes a Job that the workload owns. Returns its pods."""
    owner = owned("batch/v1", "Job", name, template, expansion.workload)
    expansion.add(owner, template.path, wait)
    return job_pods(expansion, owner, template.child("spec"), template.child("spec", "template"), wait)


def job_pods(
    expansion: Expansion, owner: Json, spec: Fields, template: Fields, wait: Wait | None = None
) -> list[Made]:
    """Those that run at first."""
    if expansion.is_stopped(spec):
        return []
    name = owner["metadata"]["name"]
    if template.child("spec").get("restartPolicy", "") not in ("Never", "OnFailure"):
        raise template.child("spec").fault("restartPolicy", 'must be "Never" or "OnFailure" in a Job')
    indexed = spec.get("completionMode", "") == "Indexed"
    if indexed and spec.has("parallelism") and not spec.has("completions"):
        raise spec.fault("completions", "is required when an Indexed Job has a parallelism")
    identity = {"job-name": name, "controller-uid": owner["metadata"]["uid"]}
    identity |= {f"batch.kubernetes.io/{key}": value for key, value in identity.items()}
    pods = []
    for number in range(min(count(spec, "parallelism"), spec.get("completions", MAX_PODS))):
        pods.append(expansion.add_pod(owner, f"{name}-{number}", template, wait, generated=True))
        metadata, index = pods[-1].data["metadata"], {COMPLETION_INDEX: str(number)} if indexed else {}
        metadata["labels"] |= index | ({} if spec.get("manualSelector", False) else identity)
        metadata["annotations"] |= index
    return pods
