"""An estimate of when the work that is ahead in the queue will have left room for a unit."""

import heapq
import math
from collections.abc import Sequence

from muster.engine.unit import Unit
from muster.objects.pod import Pod
from muster.state.arrays import Rows
from muster.state.cluster import Cluster
from muster.state.placement import PlacementState


def turn_of(pods: Sequence[Pod], ahead: Sequence[Unit], usable: Rows, cluster: Cluster, now: float) -> float:
    """Plays the queue in order, on the usable nodes as one pool of the resource that the pods need most of.

    Infinite if that rests on pods that do not say for how long they run.
    """
    nodes = cluster.nodes
    offered = {
        name: float(nodes.resource(name).allocatable[usable].sum(dtype=float))
        for name, _ in pods[0].requests.amounts
    }
    resource = max(offered, key=lambda name: _total(pods, name) / (offered[name] or math.inf))
    free, ends = offered[resource], []
    for info in nodes.each(usable):
        for each in info.placements.values():
            if each.state is not PlacementState.HELD and (amount := each.pod.requests.get(resource)):
                free -= amount
                ends.append((math.inf if each.ends_by is None else each.ends_by, amount))
    heapq.heapify(ends)
    jobs = [(_total(unit.pods[: unit.need.total], resource), unit.runtime) for unit in ahead]
    for amount, runtime in (*jobs, (_total(pods, resource), None)):
        if 0 < amount <= offered[resource]:
            while free < amount:
                end, freed = heapq.heappop(ends)
                now, free = max(now, end), free + freed
            free -= amount
            heapq.heappush(ends, (math.inf if runtime is None else now + runtime, amount))
    return now


def _total(pods: Sequence[Pod], resource: str) -> int:
    return sum(pod.requests.get(resource) for pod in pods)
