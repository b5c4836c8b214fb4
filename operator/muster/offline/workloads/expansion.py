"""The objects that a workload brings about, and what the controllers' models share in making them."""

import difflib
import hashlib
import json
import uuid
from dataclasses import dataclass, field

from muster.api.faults import FieldPath, quoted
from muster.offline.files.fields import Fields, Json, copied

MAX_PODS = 150_000


@dataclass(eq=False, slots=True)
class Made:
    """An object that a controller creates."""

    data: Json
    at: FieldPath = ()
    """Where in the workload its template is."""
    wait: "Wait | None" = None


@dataclass(frozen=True, eq=False)
class Wait:
    """Why an object is not created at first: earlier pods of its workload must have started."""

    pods: list[Made]
    cause: str
    """A sentence that names the workload, without its full stop."""


@dataclass
class Expansion:
    """One workload, and what has been made for it so far. An owner comes before what it owns."""

    workload: Json
    made: list[Made] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pod_count: int = 0

    @property
    def name(self) -> str:
        return str(self.workload["metadata"]["name"])

    @property
    def metadata(self) -> Fields:
        return Fields(self.workload).child("metadata")

    @property
    def spec(self) -> Fields:
        return Fields(self.workload).child("spec")

    def note(self, predicate: str) -> None:
        """Tells how a cluster would differ. `predicate` goes on from "The Job default/train"."""
        self.notes.append(f"The {title(self.workload)} {predicate}.")

    def wait_for(self, pods: list[Made], predicate: str) -> Wait:
        return Wait(pods, f"The {title(self.workload)} {predicate}")

    def is_stopped(self, spec: Fields, key: str = "suspend") -> bool:
        if stopped := spec.get(key, False):
            self.note(f"makes no pods while {key} is true")
        return stopped

    def add(self, data: Json, at: FieldPath = (), wait: Wait | None = None) -> Made:
        self.pod_count += data["kind"] == "Pod"
        if self.pod_count > MAX_PODS:
            raise Fields({}).fault("spec", f"makes more than {MAX_PODS:,} pods")
        self.made.append(Made(data, at, wait))
        return self.made[-1]

    def add_pod(
        self, owner: Json, name: str, template: Fields, wait: Wait | None = None, *, generated: bool = False
    ) -> Made:
        """A `generated` name would end in random letters, so it gives way to any other pod's."""
        pod = owned("v1", "Pod", name, template, owner)
        if generated:
            pod["metadata"]["generateName"] = name.rpartition("-")[0] + "-"
        return self.add(pod, template.path, wait)


def title(manifest: Json) -> str:
    """Such as `Job default/train`."""
    metadata = manifest["metadata"]
    return f"{manifest['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


def uid_for(api_version: str, kind: str, namespace: str, name: str) -> str:
    """The UID of an object that no API server has given one. It is the same in every run."""
    identity = "/".join((api_version.rpartition("/")[0], kind, namespace, name))
    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(identity)))


def owned(api_version: str, kind: str, name: str, template: Fields, owner: Json) -> Json:
    """An object made from `template` and controlled by `owner`. Below its spec it shares the template's."""
    about = owner["metadata"]
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": about["name"],
        "uid": about["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    metadata = {
        "name": name,
        "namespace": about["namespace"],
        "uid": uid_for(api_version, kind, about["namespace"], name),
        "labels": template.child("metadata").string_map("labels"),
        "annotations": template.child("metadata").string_map("annotations"),
        "ownerReferences": [reference],
    }
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": dict(template.child("spec").data),
    }


def marked(
    template: Fields, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
) -> Fields:
    """A copy of `template` that may be changed, with more labels and annotations."""
    copy = Fields(copied(template.data), template.path)
    metadata = copy.made("metadata")
    metadata.data["labels"] = metadata.string_map("labels") | (labels or {})
    metadata.data["annotations"] = metadata.string_map("annotations") | (annotations or {})
    return copy


def append(fields: Fields, key: str, item: Json) -> None:
    """Adds to the list at `key`, which is replaced, since other objects may share it."""
    fields.data[key] = [*fields.get(key, []), item]


def count(spec: Fields, key: str, default: int = 1) -> int:
    """A number of pods or replicas. No schema of a custom kind is at hand, so a typo is caught here."""
    by_folded = {} if spec.has(key) else {name.lower(): name for name in spec.data if name != key}
    for typo in difflib.get_close_matches(key.lower(), by_folded, n=1, cutoff=0.87):
        raise spec.fault(by_folded[typo], f"unknown field (did you mean {quoted(key)}?)")
    number = spec.get(key, default)
    if not 0 <= number <= MAX_PODS:
        raise spec.fault(key, f"must be from 0 to {MAX_PODS:,}, not {number}")
    return number


def required(fields: Fields, key: str) -> str:
    if text := fields.get(key, ""):
        return text
    raise fields.fault(key, "is required")


def revision(template: Fields) -> str:
    """It stands for the hash by which a controller tells one version of a template from the next."""
    return hashlib.sha256(json.dumps(template.data, sort_keys=True).encode()).hexdigest()[:10]


def name_hash(first: str, second: str) -> str:
    """The label value by which JobSet and LeaderWorkerSet tell their groups of pods apart."""
    return hashlib.sha1(f"{first}/{second}".encode(errors="replace"), usedforsecurity=False).hexdigest()


def place_exclusively(pod: Made, label: str, topology_key: str, *, across_namespaces: bool = False) -> None:
    """Gives the pods with this pod's value of `label` one domain, which pods with another value avoid."""
    own = [pod.data["metadata"]["labels"][label]]
    sides = {
        "podAffinity": [{"key": label, "operator": "In", "values": own}],
        "podAntiAffinity": [
            {"key": label, "operator": "Exists"},
            {"key": label, "operator": "NotIn", "values": own},
        ],
    }
    scope: Json = {"namespaceSelector": {}} if across_namespaces else {}
    spec = Fields(pod.data, pod.at).child("spec")
    spec.data["affinity"] = copied(spec.get("affinity", {}))
    for side, expressions in sides.items():
        term = {"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology_key} | scope
        append(spec.child("affinity").made(side), "requiredDuringSchedulingIgnoredDuringExecution", term)
