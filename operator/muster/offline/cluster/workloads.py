"""What Kubernetes' controllers would create for a workload: its pods, their owners and their claims."""

import hashlib
import json
from collections.abc import Iterator, Mapping

from muster.api.faults import FieldPath, InvalidSpec, quoted
from muster.offline.cluster.defaults import Defaults
from muster.offline.files.fields import Fields, Json, copied

MAX_REPLICAS = 150_000

_TEMPLATE_PATHS: dict[tuple[str, str], FieldPath] = {
    ("apps/v1", "Deployment"): ("spec", "template"),
    ("apps/v1", "ReplicaSet"): ("spec", "template"),
    ("apps/v1", "StatefulSet"): ("spec", "template"),
    ("batch/v1", "Job"): ("spec", "template"),
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
}


def template_path(manifest: Json) -> FieldPath | None:
    """Where a workload keeps its pod template, or None if `manifest` is not one that `expand` knows."""
    return _TEMPLATE_PATHS.get((str(manifest.get("apiVersion")), str(manifest.get("kind"))))


def expand(workload: Json, defaults: Defaults) -> list[Json]:
    """The objects that `workload` brings about, filled in, and each after its owner. Raises InvalidSpec.

    `workload` must be filled in itself. A Job yields the pods that run at first, and a CronJob one Job.
    """
    path = template_path(workload)
    if path is None:
        return []
    owner, spec = workload, Fields(workload).child("spec")
    between = []
    if workload["kind"] == "Deployment":
        owner = defaults.apply(_replica_set(workload, spec))
        between, spec = [owner], Fields(owner["spec"], spec.path)
    elif workload["kind"] == "CronJob":
        if spec.get("suspend", False):
            return []
        owner = defaults.apply(_owned("batch/v1", "Job", "-1", spec.child("jobTemplate"), workload))
        between, spec = [owner], spec.child("jobTemplate", "spec")
    make = {"ReplicaSet": _replicas, "StatefulSet": _stateful_replicas, "Job": _job_pods}[owner["kind"]]
    made = list(make(owner, spec))
    try:
        return between + [defaults.apply(manifest) for manifest in made]
    except InvalidSpec as error:
        raise InvalidSpec(fault.under(*path) for fault in error.faults) from None


def claims_for(pod: Json, templates: Mapping[tuple[str, str], Json], defaults: Defaults) -> list[Json]:
    """The claims made for a filled-in pod: for its ephemeral volumes, and from ResourceClaimTemplates.

    `templates` is keyed by namespace and name. The pod's status is told the names of its ResourceClaims.
    """
    spec, claims = Fields(pod).child("spec"), []
    for volume in spec.children("volumes"):
        if volume.has("ephemeral"):
            template = volume.child("ephemeral", "volumeClaimTemplate")
            claims.append(_owned("v1", "PersistentVolumeClaim", f"-{volume.get('name', '')}", template, pod))
    for entry in spec.children("resourceClaims"):
        if wanted := entry.get("resourceClaimTemplateName", ""):
            found = templates.get((pod["metadata"]["namespace"], wanted))
            if found is None:
                message = f"there is no ResourceClaimTemplate {quoted(wanted)}; add it to the input"
                raise entry.fault("resourceClaimTemplateName", message)
            name = entry.get("name", "")
            claim = _owned(found["apiVersion"], "ResourceClaim", f"-{name}", Fields(found).child("spec"), pod)
            claim["metadata"]["annotations"]["resource.kubernetes.io/pod-claim-name"] = name
            status = {"name": name, "resourceClaimName": claim["metadata"]["name"]}
            pod["status"].setdefault("resourceClaimStatuses", []).append(status)
            claims.append(claim)
    return [defaults.apply(claim) for claim in claims]


def _owned(api_version: str, kind: str, suffix: str, template: Fields, owner: Json) -> Json:
    """An object made from `template`, named after `owner` and controlled by it."""
    about = owner["metadata"]
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: about[key] for key in ("name", "uid")
    }
    metadata = {
        "name": about["name"] + suffix,
        "namespace": about["namespace"],
        "labels": template.child("metadata").string_map("labels"),
        "annotations": template.child("metadata").string_map("annotations"),
        "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
    }
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": dict(template.child("spec").data),
    }


def _pod(owner: Json, spec: Fields, number: int, labels: dict[str, str]) -> Json:
    pod = _owned("v1", "Pod", f"-{number}", spec.child("template"), owner)
    pod["metadata"]["labels"] |= labels
    return pod


def _count(spec: Fields, key: str, default: int = 1) -> int:
    count = spec.get(key, default)
    if not 0 <= count <= MAX_REPLICAS:
        raise spec.fault(key, f"must be from 0 to {MAX_REPLICAS:,}, not {count}")
    return count


def _revision(spec: Fields) -> str:
    return hashlib.sha256(json.dumps(spec.child("template").data, sort_keys=True).encode()).hexdigest()[:10]


def _replica_set(deployment: Json, spec: Fields) -> Json:
    revision = _revision(spec)
    replica_set = _owned("apps/v1", "ReplicaSet", f"-{revision}", spec.child("template"), deployment)
    replica_set["metadata"]["labels"]["pod-template-hash"] = revision
    own = Fields(copied({key: spec.data.get(key) for key in ("replicas", "selector", "template")}), spec.path)
    for labels in (
        own.made("selector").made("matchLabels"),
        own.made("template").made("metadata").made("labels"),
    ):
        labels.data["pod-template-hash"] = revision
    own.setdefault("replicas", 1)
    return replica_set | {"spec": own.data}


def _replicas(owner: Json, spec: Fields) -> Iterator[Json]:
    return (_pod(owner, spec, number, {}) for number in range(_count(spec, "replicas")))


def _stateful_replicas(owner: Json, spec: Fields) -> Iterator[Json]:
    name, revision = owner["metadata"]["name"], _revision(spec)
    first = spec.child("ordinals").get("start", 0)
    templates = {t.child("metadata").get("name", ""): t for t in spec.children("volumeClaimTemplates")}
    volumes = spec.child("template", "spec").children("volumes")
    other_volumes = [volume.data for volume in volumes if volume.get("name", "") not in templates]
    for ordinal in range(first, first + _count(spec, "replicas")):
        labels = {
            "statefulset.kubernetes.io/pod-name": f"{name}-{ordinal}",
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": f"{name}-{revision}",
        }
        pod, claimed = _pod(owner, spec, ordinal, labels), []
        for volume, template in templates.items():
            claim = _owned("v1", "PersistentVolumeClaim", "", template, owner)
            claim["metadata"]["name"] = f"{volume}-{name}-{ordinal}"
            claim["metadata"]["labels"] |= spec.child("selector").string_map("matchLabels")
            del claim["metadata"]["ownerReferences"]  # These claims outlive the StatefulSet.
            claimed.append(
                {"name": volume, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
            )
            yield claim
        if claimed:
            pod["spec"]["volumes"] = claimed + other_volumes
        yield pod


def _job_pods(owner: Json, spec: Fields) -> Iterator[Json]:
    if spec.get("suspend", False):
        return
    if spec.child("template", "spec").get("restartPolicy", "") not in ("Never", "OnFailure"):
        raise spec.child("template", "spec").fault("restartPolicy", 'must be "Never" or "OnFailure" in a Job')
    identity = {"job-name": owner["metadata"]["name"], "controller-uid": owner["metadata"]["uid"]}
    identity |= {f"batch.kubernetes.io/{key}": value for key, value in identity.items()}
    indexed = spec.get("completionMode", "") == "Indexed"
    for number in range(min(_count(spec, "parallelism"), spec.get("completions", MAX_REPLICAS))):
        index = {"batch.kubernetes.io/job-completion-index": str(number)} if indexed else {}
        pod = _pod(owner, spec, number, index | ({} if spec.get("manualSelector", False) else identity))
        pod["metadata"]["annotations"] |= index
        yield pod
