"""What `explain` and `simulate` say about input that does not act as its author may expect."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from muster.api.faults import refuse
from muster.objects.dialects.table import DIALECTS, gang_key
from muster.objects.pod import Pod
from muster.offline.cluster.applied import Applied
from muster.offline.cluster.owners import Owners
from muster.offline.cluster.schema import unknown_fields
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import title
from muster.offline.workloads.markers import ignored_markers
from muster.offline.workloads.table import is_workload

_MAX_NAMED = 20


def about_new_objects(objects: Iterable[Applied]) -> list[str]:
    """Their unknown fields and ignored markers. Raises UserError for a misspelt field, as kubectl does."""
    affected: defaultdict[str, list[str]] = defaultdict(list)
    for each in objects:
        with each.origin.blamed():
            unknown = dict(unknown_fields(each.data))
            refuse(fault for fault, is_slip in unknown.items() if is_slip)
            texts = [
                f"{fault}, which kubectl refuses unless the cluster is newer than muster" for fault in unknown
            ]
            for text in (*texts, *map(str, ignored_markers(each.data))):
                affected[text].append(title(each.data))
    return [
        f"In the {listed(titles)}, {text}" + "." * (not text.endswith(")"))
        for text, titles in affected.items()
    ]


def about_unread(manifests: Iterable[Json]) -> list[str]:
    names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for each in manifests:
        names[each["kind"], each["apiVersion"]].append(each["metadata"]["name"])
    kinds = "; ".join(f"{kind} {listed(each)} ({version})" for (kind, version), each in names.items())
    return [f"These are passed over, with any pods that they would make: {kinds}."] if names else []


def about_exports(exported: Iterable[Json], owners: Owners, pods: Sequence[Pod]) -> list[str]:
    """A workload that was exported from a cluster without its pods would otherwise vanish in silence."""
    workloads = [each for each in exported if is_workload(each) and _may_have_pods(Fields(each))]
    if not workloads:
        return []
    samples = {pod.controller: pod for pod in pods}
    present = {(pod.namespace, *owner) for pod in samples.values() for owner in owners.of(pod)}
    absent = [
        title(each)
        for each in workloads
        if (each["metadata"].get("namespace"), each["apiVersion"], each["kind"], each["metadata"]["name"])
        not in present
    ]
    cure = "To treat one as new, remove its metadata.uid"
    return [f"These came from a cluster, and no pod of theirs is here: {listed(absent)}. {cure}."] * bool(
        absent
    )


def about_exported_gangs(manifests: Iterable[Json], pods: Sequence[Pod]) -> list[str]:
    """A dump of a waiting gang without its Jobs does not show the members that have ended and gone."""
    present = {each["metadata"]["uid"] for each in manifests if each["kind"] == "Job"}
    absent = {
        f"{pod.namespace}/{owner.name}": None
        for pod in pods
        if (owner := pod.controller) and (owner.api_version, owner.kind) == ("batch/v1", "Job")
        if owner.uid not in present and not (pod.node_name or pod.finished) and gang_key(pod)
    }
    effect = "Their successes count toward a quorum only where the pods are still here"
    return [f"The input lacks the Jobs of some gangs' members: {listed([*absent])}. {effect}."] * bool(absent)


def about_unread_dialects(api_versions: Iterable[str], pods: Sequence[Pod]) -> list[str]:
    """Pods that join as they would join muster's own PodGroup go on waiting for one, and say so."""
    origins = {origin: each for each in api_versions if (origin := DIALECTS[each].origin)}
    named: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for pod in pods if origins else ():
        if not pod.node_name and (key := gang_key(pod)) and key.origin in origins:
            named[origins[key.origin]][str(key)] = None
    return [
        f"The PodGroups of {version} are not installed, or you may not list them, "
        f"so the members of {listed([*keys])} are taken to be lone pods."
        for version, keys in named.items()
    ]


def _may_have_pods(workload: Fields) -> bool:
    """One that has an owner is left to that owner."""
    spec, status = (workload.data.get(key) for key in ("spec", "status"))
    is_idle = isinstance(spec, dict) and (spec.get("replicas") == 0 or "schedule" in spec)
    is_done = isinstance(status, dict) and "completionTime" in status
    return not (is_idle or is_done or workload.child("metadata").has("ownerReferences"))


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more:,} more" * (more > 0)
