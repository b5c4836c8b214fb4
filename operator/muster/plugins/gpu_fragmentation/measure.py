"""How many GPUs the typical pods could use on each node, and how many of those a pod would cost them.

It follows fragmentation gradient descent (Weng et al., "Beware of Fragmentation", USENIX ATC 2023), for
whole GPUs. Here a class counts by the GPUs that it asks for, and for more if few nodes would take it.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from muster.objects.quantity import CPU, MEMORY
from muster.plugins.gpu_fragmentation.needs import Gpus, Need, PodClass, Source
from muster.state.arrays import ALL, Mask, Rows, Vector
from muster.state.journal import Memo
from muster.state.nodes import NodeTable

Floats = NDArray[np.float64]

# What an empty node costs more than a full one, in GPUs. It is small enough only to break ties.
_PACKING = 0.005
_WITH_THE_POD = np.array([[0], [1]])


class Measure:
    """For one set of typical pods. What it remembers of the nodes goes with it."""

    def __init__(self, nodes: NodeTable, gpus: Gpus, typical: Mapping[PodClass, float]) -> None:
        self._nodes = nodes
        self._gpus = gpus
        self._memo = Memo()
        by_source: dict[Source, dict[PodClass, float]] = {}
        for pod_class, share in typical.items():
            assert pod_class.need.source is not None
            by_source.setdefault(pod_class.need.source, {})[pod_class] = share
        self._demands = [_Demand(nodes, gpus, source, shares) for source, shares in by_source.items()]
        self._most_cpu = nodes.resource(CPU).divisor.max()

    def cost(self, need: Need, rows: Rows) -> Floats:
        """For each row, the usable GPUs that the pod would take away, and a little for the room it leaves."""
        # Devices are freed and published without any change to a node or its pods.
        if any(self._gpus.has_devices(each.source) for each in self._demands):
            return self._cost(need, rows)
        return self._memo.column(need, self._nodes.pod_changes, partial(self._cost, need)).values[rows]

    def _cost(self, need: Need, rows: Rows) -> Floats:
        """Each amount has two lines: what is free now, and what would be with the pod."""
        cpu = self._nodes.resource(CPU).free[rows] - _WITH_THE_POD * need.cpu
        memory = self._nodes.resource(MEMORY).free[rows] - _WITH_THE_POD * need.memory
        cost: Floats = cpu[1] * (_PACKING / self._most_cpu)
        room: Floats | float = 0.0
        for demand in self._demands:
            taken = need.gpus if self._compete(demand.source, need.source) else 0
            gpus = np.maximum(self._gpus.count(demand.source, rows).free - _WITH_THE_POD * taken, 0)
            admits = self._memo.column(demand, self._nodes.node_changes, demand.admitting).values[rows]
            before, after = demand.usable(admits, cpu, memory, gpus)
            cost += before - after
            room = np.maximum(room, gpus[1] * (_PACKING / demand.most_gpus))
        return cost + room

    def _compete(self, first: Source, second: Source | None) -> bool:
        """A node's devices are taken to be alike, so any two requests that it can serve compete for them."""
        if second is None or first == second:
            return first == second
        return self._gpus.has_devices(first) and self._gpus.has_devices(second)


class _Demand:
    """The typical pods of one kind of GPU. A table has a row for each node, and a column for each class."""

    def __init__(
        self, nodes: NodeTable, gpus: Gpus, source: Source, shares: Mapping[PodClass, float]
    ) -> None:
        self.source = source
        self._nodes = nodes
        self._classes = list(shares)
        self._cpu = _Thresholds([each.need.cpu for each in shares])
        self._memory = _Thresholds([each.need.memory for each in shares])
        self._gpus = _Thresholds([each.need.gpus for each in shares])
        total = gpus.count(source, ALL).total.astype(np.float64)
        self.most_gpus = max(total.max(), 1)
        # A class that only a tenth of the GPUs can serve needs each of those ten times as much.
        scarcity = max(total.sum(), 1) / np.maximum(total @ self.admitting(ALL), 1)
        self._weights = np.array(list(shares.values())) * scarcity

    def admitting(self, rows: Rows) -> Mask:
        """The table of whether a node's labels and taints admit a class."""
        nodes, keys = self._nodes, [(each.affinity, each.tolerations) for each in self._classes]
        columns = {
            (affinity, tolerations): nodes.matching_affinity(affinity, rows)
            & ~nodes.repelling(tolerations, rows)
            for affinity, tolerations in set(keys)
        }
        return np.column_stack([columns[key] for key in keys])

    def usable(self, admits: Mask, cpu: Vector, memory: Vector, gpus: Vector) -> Floats:
        """Each node's free GPUs, times the weight of the classes of which a pod fits there."""
        fits = self._cpu.met(cpu) & self._memory.met(memory) & self._gpus.met(gpus) & admits
        return fits @ self._weights * gpus


class _Thresholds:
    """What each class needs of one resource. Looking an amount up is faster than comparing it with all."""

    def __init__(self, needs: list[int]) -> None:
        self._levels = np.unique(needs)
        self._met = np.append(-1, self._levels)[:, None] >= needs

    def met(self, amounts: Vector) -> Mask:
        """For each amount, the classes that need no more."""
        return self._met.take(self._levels.searchsorted(amounts, "right"), axis=0)
