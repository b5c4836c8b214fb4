"""muster's own PodGroup."""

from collections.abc import Mapping

from muster.api import names, podgroup
from muster.api.faults import parse
from muster.objects.group import ByLabels, Dialect, GangKey, GangSpec, PodGroup, Progress, Role, Segments
from muster.objects.pod import Pod
from muster.objects.quantity import Quantity, amount
from muster.objects.selectors import Selector
from muster.objects.times import timestamp
from muster.objects.wire import Json


def gang_key(pod: Pod) -> GangKey | None:
    name = pod.labels.get(names.POD_GROUP_LABEL)
    return GangKey(pod.namespace, name) if name else None


def amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}


def _spec(data: Json) -> GangSpec:
    spec = parse(podgroup.PodGroupSpec, data, ("spec",))
    selected = [(role, ByLabels(Selector.parse(role.selector.model_dump()))) for role in spec.roles]
    divided = [(spec.segments, ByLabels()), *((role.segments, selector) for role, selector in selected)]
    return GangSpec(
        min_member=spec.min_member,
        min_resources=amounts(spec.min_resources),
        timeout=spec.schedule_timeout_seconds,
        roles=tuple(Role(role.name, role.min_member, selector) for role, selector in selected),
        required_topology=spec.topology.required,
        preferred_topology=tuple(spec.topology.preferred),
        segments=tuple(
            Segments(each.size, selector, tuple(each.group_by) or None, each.required_topology)
            for each, selector in divided
            if each
        ),
        rank_label=spec.rank_label,
        restart_broken_after=spec.restart_broken_after_seconds,
    )


def _status(progress: Progress, group: PodGroup, previous: Json) -> Json:
    before: Json = next((each for each in previous.get("conditions", ()) if each["type"] == "Scheduled"), {})
    is_same = before.get("status") == str(progress.is_scheduled)
    condition = {
        "type": "Scheduled",
        "status": str(progress.is_scheduled),
        "reason": progress.reason,
        "message": progress.message,
        "observedGeneration": group.generation,
        "lastTransitionTime": (is_same and before.get("lastTransitionTime")) or timestamp(progress.now),
    }
    status: Json = {"phase": progress.phase, "reason": progress.reason, **progress.counts}
    if progress.reservation:
        status["reservation"] = progress.reservation
    return status | {"observedGeneration": group.generation, "conditions": [condition]}


DIALECT = Dialect(
    names.API_VERSION, "", _spec, _status, {"Finished": "Finished", "Failed": "Failed"}, is_own=True
)
