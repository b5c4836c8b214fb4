"""Volcano's PodGroup, which pods join by an annotation."""

from dataclasses import dataclass

from muster.api import names, volcano
from muster.api.faults import Fault, parse, refuse
from muster.objects.dialects import own
from muster.objects.group import ByLabels, Dialect, GangKey, GangSpec, PodGroup, Progress, Role, Segments
from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.objects.wire import Json

_NO_HYPER_NODES = (
    "is hard, and muster does not read Volcano's HyperNodes: "
    f"use the annotation {names.REQUIRED_TOPOLOGY_ANNOTATION} or {names.SEGMENT_TOPOLOGY_ANNOTATION}"
)
# Volcano's controllers create no pods while a group is Pending, so one that waits is Inqueue.
_PHASES = {"Scheduled": "Running", "Running": "Running", "Finished": "Completed", "Failed": "Completed"}


@dataclass(frozen=True)
class _OfTask:
    name: str

    def matches(self, pod: Pod) -> bool:
        return (pod.annotations.get(volcano.TASK_KEY) or pod.labels.get(volcano.TASK_KEY)) == self.name


def gang_key(pod: Pod) -> GangKey | None:
    name = pod.annotations.get(volcano.GROUP_ANNOTATION)
    return GangKey(pod.namespace, name, DIALECT.origin) if name else None


def _spec(data: Json) -> GangSpec:
    spec = parse(volcano.PodGroupSpec, data, ("spec",))
    holders: dict[tuple[str | int, ...], volcano.NetworkTopology | None] = {(): spec.network_topology}
    for index, policy in enumerate(spec.sub_group_policy):
        holders["subGroupPolicy", index] = policy.network_topology
    refuse(
        Fault(("spec", *path, "networkTopology"), _NO_HYPER_NODES)
        for path, topology in holders.items()
        if topology and topology.mode != "soft"
    )
    # As in Volcano, minimums for tasks that add up to more than minMember are ignored.
    tasks = spec.min_task_member if sum(spec.min_task_member.values()) <= spec.min_member else {}
    return GangSpec(
        spec.min_member or 1,
        own.amounts(spec.min_resources),
        roles=tuple(Role(name, count, _OfTask(name)) for name, count in sorted(tasks.items()) if count),
        segments=tuple(
            Segments(
                each.sub_group_size,
                ByLabels(Selector.parse(each.label_selector.model_dump())),
                tuple(each.match_label_keys),
                min_segments=each.min_sub_groups,
            )
            for each in spec.sub_group_policy
        ),
        queue=spec.queue,
        is_approximate=True,
    )


def _status(progress: Progress, group: PodGroup, previous: Json) -> Json:
    """Counts of 0 are left out, as Volcano leaves them out."""
    counts = {key: count for key in ("running", "succeeded", "failed") if (count := progress.counts[key])}
    return {"phase": _PHASES.get(progress.phase, "Inqueue"), **counts}


DIALECT = Dialect(
    volcano.API_VERSION,
    "volcano",
    _spec,
    _status,
    # Completed does not stand once the pods are gone: a restarted job would wait for Inqueue for ever.
    {},
    scheduler_name=volcano.SCHEDULER_NAME,
    has_status_subresource=False,
)
