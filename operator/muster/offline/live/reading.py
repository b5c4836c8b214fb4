"""A mirror's figures at one moment, with notes on whatever they leave out."""

import re
from contextlib import suppress
from functools import cached_property

from muster.api.names import QUEUE_ANNOTATION, QUEUE_LABEL
from muster.engine import Trace
from muster.objects.pod import Pod
from muster.offline.live.mirror import Mirror
from muster.offline.live.waiting import Waiting, waiting_line
from muster.overview import usage
from muster.overview.capacity import Capacity

_KEPT_ROOM = re.compile(r"Room has been kept on \d+ node")
_MAX_PLANS = 20


class Reading:
    """It must not outlive the next change to the mirror."""

    def __init__(self, mirror: Mirror) -> None:
        mirror.settle()
        self._mirror = mirror
        self.view = mirror.view

    @cached_property
    def waiting(self) -> list[Waiting]:
        return waiting_line(self.view, self._mirror.groups.values())

    @cached_property
    def queues(self) -> list[usage.QueueUsage]:
        return usage.by_queue(self.view)

    @cached_property
    def namespaces(self) -> list[usage.NamespaceUsage]:
        return usage.by_namespace(self.view, self.capacity.resources, self.view.queue_of)

    @cached_property
    def capacity(self) -> Capacity:
        """Nominations are on the pods. A reservation's nodes are not published, so they are planned here."""
        kept = {pod.uid: (pod, pod.nominated_node) for pod in self.view.pending_pods() if pod.nominated_node}
        for entry in self._reserving[:_MAX_PLANS]:
            kept = {pod.uid: (pod, node) for pod, node in self._planned_room(entry)} | kept
        return Capacity(self.view, kept.values())

    def team_of(self, pod: Pod) -> str:
        """The pod's queue, or outside the queues its namespace."""
        return self.view.queue_of(pod.uid) or pod.namespace

    def notes(self) -> list[str]:
        """What any of the figures may lack."""
        notes = []
        if forbidden := self._mirror.forbidden():
            notes.append(f"You may not list {', '.join(forbidden)}. The figures take them not to exist.")
        if not self._mirror.trouble and (failing := self._mirror.failing()):
            notes.append(f"Watching {', '.join(failing)} fails, so the figures may be out of date.")
        if not self.queues and any(map(_names_a_queue, usage.running_pods(self.view))):
            notes.append("Some pods name a queue, but no TeamQueue could be read.")
        if next(iter(self.view.cluster.stores["ResourceSlice"]), None):
            notes.append("Devices that come from ResourceClaims are counted only by queues that name them.")
        return notes

    def notes_on_nodes(self) -> list[str]:
        """The same, with what bears only on `capacity`."""
        estimate = (
            "Reservations do not publish their nodes, so which room is kept is an estimate. "
            "The scheduler's metrics have it exactly."
        )
        return self.notes() + [estimate] * bool(self._reserving)

    @cached_property
    def _reserving(self) -> list[Waiting]:
        return [each for each in self.waiting if _KEPT_ROOM.search(each.message)]

    def _planned_room(self, entry: Waiting) -> list[tuple[Pod, str]]:
        room: list[tuple[Pod, str]] = []

        def note(trace: Trace) -> None:
            nodes = trace.nodes
            room.extend(trace.kept or [(pod, nodes[pod.uid]) for pod in entry.pods if pod.uid in nodes])

        with suppress(LookupError):  # The gang has changed since the scheduler spoke.
            self._mirror.scheduler.preview(min(entry.pods, key=lambda pod: (pod.created, pod.name)).uid, note)
        return room


def _names_a_queue(pod: Pod) -> bool:
    return QUEUE_LABEL in pod.labels or QUEUE_ANNOTATION in pod.annotations
