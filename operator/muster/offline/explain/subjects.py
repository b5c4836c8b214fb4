"""Finds the pods that `muster explain` is asked about."""

from collections.abc import Callable, Sequence
from functools import partial

from muster.api.faults import quoted, suggestion
from muster.errors import UserError
from muster.objects.dialects.table import gang_key
from muster.objects.pod import Pod
from muster.offline.cluster.owners import Owners
from muster.offline.cluster.scenario import Scenario
from muster.offline.files.documents import Document, is_applied
from muster.offline.workloads.table import WORKLOADS, Workload, workload_kind

Subjects = dict[str, list[Pod]]
"""Pods, by a title such as `job default/train`."""

Finder = Callable[[Scenario, str, str], Subjects]
"""Takes a namespace and a name. Raises UserError."""


def finder(kind: str) -> Finder | None:
    """For a kind as kubectl spells it: `deploy`, `deployments`, or `deployment.apps`."""
    word, _, group = kind.lower().partition(".")
    spellings = {word, word.removesuffix("s")}
    if spellings & {"pod", "po"}:
        return pod_named
    if spellings & {"gang", "podgroup"}:
        return gang_named
    for each in WORKLOADS:
        if spellings & {*each.names.split(), each.kind.lower()} and group in (
            "",
            each.api_version.rpartition("/")[0],
        ):
            return partial(_workload_named, each)
    return None


def pod_named(scenario: Scenario, namespace: str, name: str) -> Subjects:
    pods = {pod.name: [pod] for pod in scenario.pods if pod.namespace == namespace}
    return _named("pod", pods, namespace, name)


def gang_named(scenario: Scenario, namespace: str, name: str) -> Subjects:
    groups = (group.key for group in scenario.groups)
    gangs: Subjects = {key.name: [] for key in groups if key.namespace == namespace}
    for pod in scenario.pods:
        if pod.namespace == namespace and (key := gang_key(pod)):
            gangs.setdefault(key.name, []).append(pod)
    return _named("gang", gangs, namespace, name)


def _workload_named(workload: Workload, scenario: Scenario, namespace: str, name: str) -> Subjects:
    """Its pods are those below it, through any controllers in between."""
    kind = workload.api_version, workload.kind
    manifests = [
        item.manifest for item in scenario.items if item.manifest["metadata"].get("namespace") == namespace
    ]
    found: Subjects = {
        each["metadata"]["name"]: [] for each in manifests if (each["apiVersion"], each["kind"]) == kind
    }
    owners = Owners(manifests)
    for pod in scenario.pods:
        for owner in owners.of(pod) if pod.namespace == namespace else ():
            if (owner.api_version, owner.kind) == kind:
                found.setdefault(owner.name, []).append(pod)
    return _named(workload.names.split()[0], found, namespace, name)


def _named(kind: str, found: Subjects, namespace: str, name: str) -> Subjects:
    if name not in found:
        raise UserError(
            f"there is no {kind} {quoted(name)} in the namespace {namespace}{suggestion(name, found)}"
        )
    return {f"{kind} {namespace}/{name}": found[name]}


def brought_by(scenario: Scenario, documents: Sequence[Document]) -> Subjects:
    """The pods of these documents: by gang, or else by workload. Raises UserError if there are none."""
    subjects: Subjects = {}
    wanted = set(map(id, documents))
    for item in scenario.items:
        if isinstance(pod := item.view, Pod) and item.origin and id(item.origin) in wanted:
            key = gang_key(pod)
            subject = f"gang {key}" if key else f"{_kind(item.origin)} {pod.namespace}/{_name(item.origin)}"
            subjects.setdefault(subject, []).append(pod)
    if not subjects:
        raise UserError("\n".join([_why_no_pods(documents), *scenario.notes]))
    return subjects


def _why_no_pods(documents: Sequence[Document]) -> str:
    for each in documents:
        if workload_kind(each.api_version, each.kind) and is_applied(each.data):
            return (
                f"the files make no pods, since the {each.kind} came from a cluster; ask for "
                f"{_kind(each)}/{_name(each)}, or remove its metadata.uid"
            )
    kinds = ", ".join(dict.fromkeys(each.kind for each in documents if each.kind))
    return f"the files make no pods; they hold {kinds or 'no objects'}"


def _kind(document: Document) -> str:
    workload = workload_kind(document.api_version, document.kind)
    return workload.names.split()[0] if workload else document.kind.lower()


def _name(document: Document) -> str:
    metadata = document.data["metadata"]
    return str(metadata.get("name") or metadata.get("generateName"))
