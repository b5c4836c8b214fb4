"""What TeamQueues need of the rest of a scenario's input."""

from collections.abc import Iterable, Sequence

from muster.api.names import QUEUE_ANNOTATION, QUEUE_LABEL
from muster.objects.pod import Pod
from muster.offline.cluster.defaults import Defaults
from muster.offline.cluster.notes import listed
from muster.offline.files.fields import Fields, Json
from muster.offline.queue_sets import NAME_LABEL, is_team_queue


def check_stored(queue: Json) -> None:
    """Only the types that the API server would have checked. Raises InvalidSpec."""
    root = Fields(queue)
    selector = root.child("spec", "namespaceSelector")
    selector.string_map("matchLabels")
    for term in selector.children("matchExpressions"):
        term.get("key", "")
    for key in ("hours", "time"):
        root.child("status", "pastUsage").get(key, "")


def missing_namespaces(manifests: Sequence[Json], pods: Iterable[Pod], notes: list[str]) -> list[Json]:
    """Those that pods are in and the input lacks, if a queue selects namespaces. Each has only its name."""
    specs = (each.get("spec") for each in manifests if is_team_queue(each))
    selectors = [each["namespaceSelector"] for each in specs if each and each.get("namespaceSelector")]
    if not selectors:
        return []
    given = {each["metadata"]["name"] for each in manifests if each["kind"] == "Namespace"}
    absent = sorted({pod.namespace for pod in pods} - given)
    keys = {key for each in selectors for key in each.get("matchLabels") or ()}
    keys |= {term.get("key") for each in selectors for term in each.get("matchExpressions") or ()}
    if absent and keys - {NAME_LABEL}:
        notes.append(
            f"TeamQueues select namespaces by label, and the input lacks the Namespaces {listed(absent)}. "
            "They are taken to have no labels."
        )
    bare = ({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in absent)
    return list(map(Defaults().apply, bare))


def about_absent_queues(pods: Iterable[Pod]) -> list[str]:
    """For an input with no TeamQueue, whose pods may show that there should be some."""
    named = (pod.labels.get(QUEUE_LABEL) or pod.annotations.get(QUEUE_ANNOTATION) for pod in pods)
    if names := sorted(set(filter(None, named))):
        effect = "so no guarantee, share or limit applies"
        return [f"Pods name the queues {listed(names)}, but no TeamQueue could be read, {effect}."]
    return []
