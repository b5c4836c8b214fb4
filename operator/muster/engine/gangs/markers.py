"""Warnings about the labels and annotations that were meant to put a pod in a gang, and do not."""

from muster.engine.decisions import Event
from muster.engine.gangs.membership import Gangs
from muster.objects.dialects.table import gang_key
from muster.objects.markers import ignored_on_pod, ignored_on_workload
from muster.objects.pod import Pod


def marker_warning(pod: Pod, gangs: Gangs) -> Event | None:
    found = [str(each.fault) for each in ignored_on_pod(pod.labels, pod.annotations)]
    if pod.controller and (controller := gangs.controllers.of(pod)):
        metadata, on_pod = controller["metadata"], {*pod.labels, *pod.annotations}
        ignored = ignored_on_workload(metadata.get("labels", {}), metadata.get("annotations", {}), on_pod)
        found += (f"{pod.controller.kind} {pod.controller.name}: {each.fault}" for each in ignored)
    if pod.annotations and pod.uid not in gangs.by_member and (key := gang_key(pod)):
        found.append(
            f"the pod names the {key.origin.title()} PodGroup {key.name}, but muster may not read "
            "that kind here, or its CRD is not installed: the pod is scheduled alone"
        )
    if not found:
        return None
    return Event(pod, "Warning", "IgnoredGangMarker", "Scheduling", "; ".join(found), pod.scheduler_name)
