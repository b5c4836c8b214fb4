"""The labels and annotations of a pod or a workload that muster would ignore, each with its place."""

from muster.api.faults import Fault
from muster.objects.markers import Marks, ignored_on_pod, ignored_on_workload
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.table import pod_templates


def ignored_markers(manifest: Json) -> dict[Fault, bool]:
    """Each with whether it is a mistake. Raises InvalidSpec."""
    ways = list(pod_templates(manifest))
    found = {}
    on_pods: set[str] = set()
    for *_, template in ways:
        labels, annotations = _marks(template)
        on_pods.update(labels, annotations)
        for each in ignored_on_pod(labels, annotations):
            found[each.fault.under(*template.path)] = each.is_mistake
    # A CronJob and a JobSet have the metadata of a Job between their own and their pods'.
    for enclosing in (fields for way in ways for fields in way[:-1]):
        for each in ignored_on_workload(*_marks(enclosing), on_pods):
            found[each.fault.under(*enclosing.path)] = each.is_mistake
    return found


def _marks(holder: Fields) -> tuple[Marks, Marks]:
    return holder.child("metadata", "labels").data, holder.child("metadata", "annotations").data
