"""The pods and gangs that wait, with what the scheduler has said of each."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from muster.engine import View
from muster.objects.dialects.table import gang_key
from muster.objects.group import GangKey, PodGroup
from muster.objects.pod import Pod


class Waiting(NamedTuple):
    name: str
    """As in `namespace/name`."""
    is_gang: bool
    pods: list[Pod]
    queue: str | None
    since: float
    reason: str
    message: str


def waiting_line(view: View, groups: Iterable[PodGroup]) -> list[Waiting]:
    """By priority, and then by age."""
    units: defaultdict[GangKey | str, list[Pod]] = defaultdict(list)
    for pod in view.pending_pods():
        units[gang_key(pod) or pod.uid].append(pod)
    of_groups = {group.key: said for group in groups if (said := _said_of_group(group))}
    line = []
    for key, pods in units.items():
        name, said = (str(key), of_groups.get(key)) if isinstance(key, GangKey) else (pods[0].key, None)
        queue, since = view.queue_of(pods[0].uid), min(pod.created for pod in pods)
        line.append(Waiting(name, isinstance(key, GangKey), pods, queue, since, *(said or _said_of(pods))))
    return sorted(line, key=lambda each: (-min(pod.priority for pod in each.pods), each.since, each.name))


def _said_of_group(group: PodGroup) -> tuple[str, str] | None:
    """muster's own PodGroup is told at once, and its members only now and then."""
    for each in group.status.get("conditions", ()) if group.dialect.is_own else ():
        if (each.get("type"), each.get("status")) == ("Scheduled", "False"):
            return each.get("reason", ""), each.get("message", "")
    return None


def _said_of(pods: list[Pod]) -> tuple[str, str]:
    if condition := next(filter(None, (pod.unscheduled for pod in pods)), None):
        return condition.reason, condition.message
    return "Pending", f"The scheduler {pods[0].scheduler_name} has said nothing of it yet."
