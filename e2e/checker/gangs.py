"""Which gang and which segment a pod is in, as the manual says. It shares no code with muster."""

from collections.abc import Mapping
from typing import NamedTuple

from e2e.checker.semantics import Object, labels, selects

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
PREFIX = "scheduling.muster.dev/"
RANK_LABELS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")


class Segment(NamedTuple):
    gang: str
    name: str
    size: int
    topology: str | None

    def __str__(self) -> str:
        return f"segment {self.name} of gang {self.gang}"


def group_key(group: Object) -> str:
    """What `gang_of` gives for a PodGroup's members."""
    prefix = "Volcano/" if "volcano" in group["apiVersion"] else ""
    return f"{group['metadata']['namespace']}/{prefix}{group['metadata']['name']}"


def gang_of(pod: Object) -> str | None:
    metadata = pod["metadata"]
    if group := labels(pod).get(GROUP_LABEL):
        return f"{metadata['namespace']}/{group}"
    if _annotation(pod, "min-member") is not None:
        keys = filter(None, (_annotation(pod, "group-by") or "").split(","))
        pairs = ",".join(f"{key}={labels(pod).get(key)}" for key in sorted(map(str.strip, keys)))
        return f"{metadata['namespace']}/{pairs or _workload(pod)}"
    group = metadata.get("annotations", {}).get(VOLCANO_GROUP)
    return f"{metadata['namespace']}/Volcano/{group}" if group else None


def spec_of(member: Object, groups: Mapping[str, Object]) -> Object:
    """The spec of its gang in the form of muster's PodGroup. Volcano's tasks and subgroups are left out."""
    is_annotated = GROUP_LABEL not in labels(member)
    annotated = {
        "minMember": _number(member, "min-member") if is_annotated else 0,
        "topology": {"required": _annotation(member, "required-topology")},
    }
    if size := _number(member, "segment-size"):
        annotated["segments"] = {"size": size, "requiredTopology": _annotation(member, "segment-topology")}
    return {**annotated, **groups.get(gang_of(member) or "", {}).get("spec", {})}


def segment_of(pod: Object, groups: Mapping[str, Object]) -> Segment | None:
    """None too if the pod has no rank in a label that the checker knows."""
    if (gang := gang_of(pod)) is None:
        return None
    spec = spec_of(pod, groups)
    role: Object = next(
        (each for each in spec.get("roles", ()) if selects(each["selector"], labels(pod))), {}
    )
    if not (rule := role.get("segments") or spec.get("segments")):
        return None
    keys = [spec["rankLabel"]] if "rankLabel" in spec else RANK_LABELS
    rank = next((labels(pod)[key] for key in keys if key in labels(pod)), "")
    if rule.get("groupBy"):
        name = "-".join(labels(pod).get(key, "") for key in rule["groupBy"])
    elif rank.isdecimal():
        name = str(int(rank) // rule["size"])
    else:
        return None
    name = f"{role['name']}/{name}" if "segments" in role else name
    return Segment(gang, name, rule["size"], rule.get("requiredTopology"))


def _workload(pod: Object) -> str:
    owners = [owner for owner in pod["metadata"].get("ownerReferences", ()) if owner.get("controller")]
    if not owners:
        return f"Pod/{pod['metadata']['name']}"
    kind, name = owners[0]["kind"], owners[0]["name"]
    if kind == "ReplicaSet" and (revision := labels(pod).get("pod-template-hash")):
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    return f"{kind}/{name}"


def _annotation(pod: Object, name: str) -> str | None:
    value: str | None = pod["metadata"].get("annotations", {}).get(PREFIX + name)
    return value


def _number(pod: Object, name: str) -> int:
    text = _annotation(pod, name) or ""
    return int(text) if text.isdecimal() else 0
