"""Works out a run's figures from when and where its pods ran."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter, itemgetter

import numpy as np
from msgspec.structs import replace

from muster.objects.quantity import CPU, MEMORY, PODS, is_extended
from muster.offline.simulate.results import (
    Eviction,
    GangResult,
    NodeResult,
    PodResult,
    Run,
    Sample,
    Stretch,
    Summary,
    Waits,
)
from muster.offline.simulate.stranding import Stranding
from muster.overview.resources import is_gpu

MAX_SAMPLES = 400


def gpus(amounts: dict[str, int]) -> int:
    return sum([amount for resource, amount in amounts.items() if is_gpu(resource)])


def measure(
    profile: str,
    pods: list[PodResult],
    nodes: list[NodeResult],
    evictions: list[Eviction],
    decisions: int,
    duration: float,
) -> Run:
    ledger = _Ledger(nodes, pods)
    samples = list(ledger.replay())
    busiest = max(samples, key=lambda sample: sum(sample.utilization.values()))
    spans = np.diff([*(sample.at for sample in samples), max(duration, samples[-1].at)])

    def mean(value: Callable[[Sample], float]) -> float:
        """Over time. If none passed, it is the final value."""
        values = [value(sample) for sample in samples]
        return round(float(np.average(values, weights=spans) if spans.any() else values[-1]), 4)

    shares: dict[str, Callable[[Sample], float]] = {each: _share_of(each) for each in ledger.resources}
    waits = [pod.bound - pod.arrived for pod in pods if pod.bound is not None and not pod.was_bound]
    summary = Summary(
        placed=len(waits),
        pending=sum(pod.state == "Pending" for pod in pods),
        evicted=len(evictions),
        decisions=decisions,
        duration=duration,
        busiest_at=busiest.at,
        waits=waits_of(waits),
        mean_utilization={resource: mean(share) for resource, share in shares.items()},
        peak_utilization={resource: max(map(share, samples)) for resource, share in shares.items()},
        mean_nodes_in_use=mean(attrgetter("nodes_in_use")),
        peak_nodes_in_use=max(sample.nodes_in_use for sample in samples),
        mean_stranded_gpus=mean(attrgetter("stranded_gpus")),
        peak_stranded_gpus=max(sample.stranded_gpus for sample in samples),
    )
    if len(samples) > MAX_SAMPLES:
        # The last of each equal stretch of time, and the first and the busiest of all.
        last = {int(sample.at * (MAX_SAMPLES - 3) / duration): sample for sample in samples}
        kept = {sample.at: sample for sample in (samples[0], busiest, *last.values())}
        samples = sorted(kept.values(), key=attrgetter("at"))
    gangs = list(_gangs(pods, duration))
    return Run(
        profile=profile,
        name=profile,
        summary=summary,
        pods=pods,
        evictions=evictions,
        gangs=gangs,
        nodes=nodes_at(nodes, pods, busiest.at),
        samples=samples,
    )


def nodes_at(nodes: list[NodeResult], pods: list[PodResult], moment: float) -> list[NodeResult]:
    """The nodes, with what was requested and stranded on each at that moment."""
    return _Ledger(nodes, pods).at(moment)


def _share_of(resource: str) -> Callable[[Sample], float]:
    return lambda sample: sample.utilization[resource]


def waits_of(waits: list[float]) -> Waits:
    if not waits:
        return Waits()
    median, p95, longest = np.percentile(waits, (50, 95, 100), method="inverted_cdf").round(3).tolist()
    return Waits(mean=round(sum(waits) / len(waits), 3), median=median, p95=p95, max=longest)


def _changes(pods: Sequence[PodResult]) -> Iterator[tuple[float, list[tuple[float, PodResult, int, int]]]]:
    """For each moment, the pods that change, and by how much that changes the pending and the bound."""
    changes = []
    for pod in pods:
        changes.append((pod.arrived, pod, 1, 0))
        changes += [(pod.bound, pod, -1, 1)] if pod.bound is not None else []
        changes += [(pod.ended, pod, 0, -1)] if pod.ended is not None else []
    changes.sort(key=itemgetter(0))
    return ((moment, list(group)) for moment, group in itertools.groupby(changes, itemgetter(0)))


class _Ledger:
    """What is requested on each node. It serves for one `replay`, or one `at`."""

    def __init__(self, nodes: list[NodeResult], pods: list[PodResult]) -> None:
        self._nodes = {node.name: replace(node, requested={}, stranded_gpus=0.0) for node in nodes}
        self._pods = pods
        offered = {resource for node in nodes for resource, amount in node.allocatable.items() if amount}
        requested = {resource for pod in pods for resource in pod.requests}
        extended = sorted(
            each for each in offered if is_gpu(each) or (is_extended(each) and each in requested)
        )
        self.resources = [CPU, MEMORY, *extended]
        self._axes = [PODS, *self.resources]
        self._stranding = Stranding(self._axes, list(filter(is_gpu, self._axes)), pods, nodes)

    def replay(self) -> Iterator[Sample]:
        changes = dict(_changes(self._pods))
        arrivals: defaultdict[float, list[NodeResult]] = defaultdict(list)
        for node in self._nodes.values():
            arrivals[node.arrived].append(node)
        offered, requested = dict.fromkeys(self.resources, 0), dict.fromkeys(self.resources, 0)
        pending = 0
        in_use: set[str] = set()
        for moment in sorted({0.0, *changes, *arrivals}):
            touched = {node.name: node for node in arrivals.get(moment, ())}
            for node, resource in itertools.product(touched.values(), self.resources):
                offered[resource] += node.allocatable.get(resource, 0)
            for _, pod, waiting, sign in changes.get(moment, ()):
                pending += waiting
                self._stranding.wait(pod, waiting)
                if sign and pod.node in self._nodes:
                    touched[pod.node] = self._account(pod, self._nodes[pod.node], sign)
                    for resource in self.resources:
                        requested[resource] += sign * pod.requests.get(resource, 0)
            for node in touched.values():
                (in_use.add if node.requested.get(PODS) else in_use.discard)(node.name)
                self._stranding.update(node)
            yield Sample(
                at=moment,
                utilization={each: round(requested[each] / (offered[each] or 1), 4) for each in offered},
                pending=pending,
                nodes_in_use=len(in_use),
                stranded_gpus=round(self._stranding.total(), 2),
            )

    def at(self, moment: float) -> list[NodeResult]:
        for pod in self._pods:
            has_begun = pod.bound is not None and pod.bound <= moment
            self._stranding.wait(pod, int(pod.arrived <= moment and not has_begun))
            if has_begun and (pod.ended is None or moment < pod.ended) and pod.node in self._nodes:
                self._account(pod, self._nodes[pod.node], 1)
        for node in self._nodes.values():
            node.stranded_gpus = round(self._stranding.on(node), 2) if node.arrived <= moment else 0.0
        return list(self._nodes.values())

    def _account(self, pod: PodResult, node: NodeResult, sign: int) -> NodeResult:
        for resource, amount in pod.requests.items():
            node.requested[resource] = node.requested.get(resource, 0) + sign * amount
        return node


def _gangs(pods: list[PodResult], duration: float) -> Iterator[GangResult]:
    by_gang: defaultdict[str, list[PodResult]] = defaultdict(list)
    for pod in pods:
        if pod.gang:
            by_gang[pod.gang].append(pod)
    for name, members in by_gang.items():
        stretches: list[Stretch] = []
        current: Stretch | None = None
        pending = running = most = 0
        for moment, changes in _changes(members):
            pending += sum(change[2] for change in changes)
            running += sum(change[3] for change in changes)
            most = max(most, pending + running)
            if current and (not (pending or running) or (current.state == "running") != bool(running)):
                current.end, current = moment, None
            if current is None and (pending or running):
                current = Stretch(state="running" if running else "waiting", start=moment, end=duration)
                stretches.append(current)
        starts = [pod.bound for pod in members if pod.bound is not None]
        wait = round(min(starts) - min(pod.arrived for pod in members), 3) if starts else None
        yield GangResult(name=name, members=most or len(members), wait=wait, stretches=stretches)
