"""What a run meant for each team: its queue's usage against its share, its waits, and the work it lost."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from muster.api.teamqueue import DEFAULT_QUEUE
from muster.engine import QueueReport
from muster.objects.team_queue import Measure
from muster.offline.simulate.measures import MAX_SAMPLES, waits_of
from muster.offline.simulate.results import PodResult, Run, TeamResource, TeamResult, UsageSample

Reports = Mapping[str, QueueReport]


class QueueLog:
    """The queues' usage and shares over a run. To read them is costly, so a long run reads them seldom."""

    def __init__(self, read: Callable[[], Reports]) -> None:
        self._read = read
        self._readings: list[tuple[float, float, dict[tuple[str, Measure], tuple[int, int, int]]]] = []
        """Each with from when until when it held."""
        self._pitch = 0.0
        """Only a state that holds at a multiple of this is kept."""

    def held(self, start: float, end: float) -> None:
        """The queues are as they are now from `start` until `end`."""
        if not self._is_kept(start, end):
            return
        amounts = {
            (name, measure): (each.used, each.share, each.pending)
            for name, report in self._read().items()
            for measure, each in report.resources.items()
            if report.is_leaf and (each.used or each.share or each.pending)
        }
        self._readings.append((start, end, amounts))
        while len(self._readings) >= MAX_SAMPLES and end < math.inf:
            self._pitch = max(2 * self._pitch, end / MAX_SAMPLES)
            self._readings = [each for each in self._readings if self._is_kept(*each[:2])]

    def resources(self, duration: float) -> dict[str, list[TeamResource]]:
        """For each leaf. Ask once the run is over."""
        self._readings = [each for each in self._readings if each[0] < duration]
        self.held(duration, math.inf)
        return {
            name: [
                TeamResource(
                    resource=measure.resource,
                    node_selector=dict(measure.labels),
                    guaranteed=each.guaranteed,
                    limit=each.limit,
                    samples=list(self._samples(name, measure)),
                )
                for measure, each in report.resources.items()
            ]
            for name, report in self._read().items()
            if report.is_leaf
        }

    def _is_kept(self, start: float, end: float) -> bool:
        return (math.ceil(start / self._pitch) * self._pitch if self._pitch else start) < end

    def _samples(self, name: str, measure: Measure) -> Iterator[UsageSample]:
        last = None
        for at, _, amounts in self._readings:
            if (current := amounts.get((name, measure), (0, 0, 0))) != last:
                used, share, pending = last = current
                yield UsageSample(at=at, used=used, share=share, pending=pending)


def teams(
    run: Run, resources: Mapping[str, list[TeamResource]], team_of: Sequence[str | None]
) -> list[TeamResult]:
    """`team_of` has an entry for each of the run's pods."""
    members: defaultdict[str, list[PodResult]] = defaultdict(list)
    for pod, name in zip(run.pods, team_of, strict=True):
        if name:
            members[name].append(pod)
    names = sorted({*members, *(resources.keys() - {DEFAULT_QUEUE})})
    return [_team(name, members[name], resources.get(name, []), run.summary.duration) for name in names]


def _team(name: str, pods: list[PodResult], resources: list[TeamResource], duration: float) -> TeamResult:
    waits = [pod.bound - pod.arrived for pod in pods if pod.bound is not None and not pod.was_bound]
    used: defaultdict[str, float] = defaultdict(float)
    lost: defaultdict[str, float] = defaultdict(float)
    for pod in pods:
        seconds = 0 if pod.bound is None else (duration if pod.ended is None else pod.ended) - pod.bound
        for resource, amount in pod.requests.items():
            used[resource] += amount * seconds
            lost[resource] += amount * pod.lost_seconds
    states = Counter(pod.state for pod in pods)
    return TeamResult(
        name=name,
        placed=len(waits),
        pending=states["Pending"],
        evicted=states["Evicted"],
        waits=waits_of(waits),
        used={resource: round(each, 3) for resource, each in used.items() if each},
        lost={resource: round(each, 3) for resource, each in lost.items() if each},
        resources=resources,
    )
