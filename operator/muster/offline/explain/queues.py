"""How the TeamQueues of some pods stand, and who uses what they might have."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from muster.api.teamqueue import DEVICES_SUFFIX
from muster.engine import QueueReport, View
from muster.objects.pod import Pod
from muster.objects.team_queue import Measure
from muster.objects.times import timestamp
from muster.offline.result import Result


class Usage(Result, kw_only=True):
    """Of one counted resource by one queue. CPU is in millicores."""

    queue: str
    resource: str
    node_selector: dict[str, str]
    used: int
    guaranteed: int
    share: int
    limit: int | None
    pending: int


class Standing(Result, kw_only=True):
    queue: str
    place: int | None
    """In the queue's line, from 1. None if the pods are in no line, or it is too long to count."""
    waiting: int
    """How many pods and gangs are in that line."""
    expected_start: str | None
    usage: list[Usage]
    """The queue's own, and then its ancestors'."""
    borrowers: list[Usage]
    """The other leaves that use more than they are guaranteed, the furthest over their shares first."""


class Standings:
    """It serves for one moment."""

    def __init__(self, view: View) -> None:
        self._view = view

    def queue_of(self, pod: Pod) -> str | None:
        return self._view.queue_of(pod.uid) if self._view.frameworks.get(pod.scheduler_name) else None

    def of(self, pods: Iterable[Pod]) -> list[Standing]:
        by_queue: dict[str, list[Pod]] = {}
        for pod in pods:
            if name := self.queue_of(pod):
                by_queue.setdefault(name, []).append(pod)
        return [self._standing(name, members) for name, members in by_queue.items()]

    @cached_property
    def _reports(self) -> Mapping[str, QueueReport]:
        return self._view.queues()

    def _standing(self, name: str, pods: list[Pod]) -> Standing:
        report = self._reports[name]
        turn = next(filter(None, (self._view.turn_of(pod.uid) for pod in pods)), None)
        requested = {resource for pod in pods for resource, _ in pod.requests.amounts}
        has_claims = any(pod.shape.resource_claims for pod in pods)
        measures = [
            each
            for each in report.resources
            if each.resource in requested or (has_claims and each.resource.endswith(DEVICES_SUFFIX))
        ]
        others = (key for key, each in self._reports.items() if each.is_leaf and key != name)
        borrowers = [each for each in self._usage(others, measures) if turn and each.used > each.guaranteed]
        borrowers.sort(key=lambda each: (each.resource, each.share - each.used, each.guaranteed - each.used))
        path = [name]
        while parent := self._reports[path[-1]].parent:
            path.append(parent)
        return Standing(
            queue=name,
            place=turn.place if turn else None,
            waiting=report.waiting,
            expected_start=timestamp(turn.expected_start) if turn and turn.expected_start else None,
            usage=list(self._usage(path, measures)),
            borrowers=borrowers,
        )

    def _usage(self, names: Iterable[str], measures: list[Measure]) -> Iterator[Usage]:
        for name, measure in itertools.product(names, measures):
            report = self._reports[name].resources[measure]
            yield Usage(
                queue=name,
                resource=measure.resource,
                node_selector=dict(measure.labels),
                used=report.used,
                guaranteed=report.guaranteed,
                share=report.share,
                limit=report.limit,
                pending=report.pending,
            )
