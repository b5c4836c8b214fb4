"""Which devices each node can reach, and which of them are taken."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from muster.objects.node import Node
from muster.objects.selectors import NodeTerm
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.selectors import Selection
from muster.plugins.dynamic_resources.slices import Device, DeviceId, Slice, Traits
from muster.state.arrays import Mask, Rows, Vector
from muster.state.cluster import Cluster
from muster.state.journal import Journal
from muster.state.placement import Index

_Terms = tuple[NodeTerm, ...] | None


class Supply(NamedTuple):
    """For each of some rows, the devices within its reach that a selection selects."""

    matching: Vector
    free: Vector
    irregular: Vector
    """Nonzero where counting is not enough: a selector fails, or a device or a pool is unfit for use."""


class Inventory(Index):
    """Only the newest generation of each pool is on offer."""

    def __init__(self, cluster: Cluster) -> None:
        self.holders: Counter[DeviceId] = Counter()
        """How many claims have each device. A preemptor's has it while its victim's still does."""
        self.changes = Journal()
        """The rows whose devices have changed, or been taken or freed."""
        self.incomplete: set[tuple[str, str]] = set()
        self.invalid: set[tuple[str, str]] = set()
        """The pools that list a device twice."""
        self._nodes = cluster.nodes
        self._memo = cluster.memo
        self._pools: dict[tuple[str, str], dict[str, Slice]] = {}
        self._offered: dict[DeviceId, Slice] = {}
        self._local: dict[str, list[Slice]] = {}
        self._shared: dict[_Terms, list[Slice]] = {}
        self._traits: WeakSet[Traits] = WeakSet()
        self._evaluated: WeakSet[Selection] = WeakSet()
        # Apart, so that taking a device that many nodes reach does not recount those of every node.
        self._local_changes = Journal()
        self._shared_changes = Journal()
        cluster.stores["ResourceSlice"].subscribe(self._slice_changed)

    def slices(self, row: int) -> list[Slice]:
        """Those that a node reaches, its own first, since no other node could use them."""
        shared = (each for terms, each in self._shared.items() if self._reach(terms)[row])
        return list(chain(self._local.get(self._nodes.infos[row].name, ()), *shared))

    def evaluate(self, selection: Selection, deadline: float) -> bool:
        """Try the selectors on every new kind of device. False if time ran out; a later call goes on."""
        if selection not in self._evaluated:
            for traits in self._traits:
                if time.monotonic() > deadline:
                    return False
                selection.verdict(traits)
            self._evaluated.add(selection)
        return True

    def supply(self, selection: Selection, rows: Rows) -> Supply:
        counts = self._local_counts(selection)[rows]
        if self._shared:
            key, count = (
                ("shared devices", selection, self._nodes.size),
                partial(self._count_shared, selection),
            )
            counts = counts + self._memo.column(key, self._shared_changes, count).values[rows]
        return Supply(*counts.T)

    def total_free(self, selection: Selection, rows: Rows) -> int:
        """A device counts once, however many of the rows reach it."""
        shared = (each for terms, each in self._shared.items() if self._reach(terms)[rows].any())
        local = Supply(*self._local_counts(selection)[rows].T)
        return int(local.free.sum()) + self._count(selection, chain(*shared))[1]

    def refusal(self, device: Device) -> str | None:
        """Why the device is never allocated, if that is so."""
        if device.unsupported:
            return f"a ResourceSlice uses {device.unsupported}, which muster does not implement"
        if device.slice.pool in self.invalid:
            return f"pool {'/'.join(device.slice.pool)} lists a device twice"
        return None

    def has_one_holder(self, device: DeviceId) -> bool:
        return self.holders[device] == 1 and device in self._offered

    def hold(self, devices: Iterable[DeviceId], change: int) -> None:
        for device in devices:
            self.holders[device] += change
            if not self.holders[device]:
                del self.holders[device]
            if offered := self._offered.get(device):
                self._touch(offered)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        for journal in (self.changes, self._local_changes, self._shared_changes):
            journal.record(row)

    def _local_counts(self, selection: Selection) -> Vector:
        def count(rows: Rows) -> Vector:
            slices = (self._local.get(info.name, ()) for info in self._nodes.each(rows))
            return np.array([self._count(selection, each) for each in slices], np.int64)

        key = ("local devices", selection, self._nodes.size)
        return self._memo.column(key, self._local_changes, count).values

    def _count_shared(self, selection: Selection, rows: Rows) -> Vector:
        counts = np.zeros((len(self._nodes.present[rows]), len(Supply._fields)), np.int64)
        for terms, slices in self._shared.items():
            counts[self._reach(terms)[rows]] += self._count(selection, slices)
        return counts

    def _count(self, selection: Selection, slices: Iterable[Slice]) -> tuple[int, int, int]:
        matching = free = irregular = 0
        for each in slices:
            irregular += each.pool in self.incomplete
            for device in each.devices:
                verdict = selection.verdict(device.traits)
                if verdict is True and not self.refusal(device):
                    matching += 1
                    free += device.id not in self.holders
                elif verdict is not False:
                    irregular += 1
        return matching, free, irregular

    def _reach(self, terms: _Terms) -> Mask:
        if terms is None:
            return self._nodes.present
        select = partial(self._nodes.matching_terms, terms)
        return self._memo.column(("reach", terms), self._nodes.node_changes, select).values

    def _touch(self, changed: Slice) -> None:
        if not changed.node_name:
            self._shared_changes.record_all()
            self.changes.record_all()
        elif info := self._nodes.find(changed.node_name):
            self._local_changes.record(info.row)
            self.changes.record(info.row)

    def _slice_changed(self, old: Json | None, new: Json | None) -> None:
        if old:
            spec = old["spec"]
            self._update_pool((spec["driver"], spec["pool"]["name"]), old["metadata"]["name"], None)
        if new:
            added = Slice(new)
            self._update_pool(added.pool, added.name, added)

    def _update_pool(self, pool: tuple[str, str], name: str, new: Slice | None) -> None:
        slices = self._pools.pop(pool, {})
        for each in _newest(slices):
            self._withdraw(each)
        self.incomplete.discard(pool)
        self.invalid.discard(pool)
        slices.pop(name, None)
        if new:
            slices[name] = new
        if slices:
            self._pools[pool] = slices
        current = list(_newest(slices))
        for each in current:
            self._offer(each)
            if len(current) != each.pool_size:
                self.incomplete.add(pool)

    def _offer(self, offered: Slice) -> None:
        if offered.node_name:
            shelf = self._local.setdefault(offered.node_name, [])
        else:
            shelf = self._shared.setdefault(offered.terms, [])
        shelf.append(offered)
        shelf.sort(key=attrgetter("pool", "name"))
        for device in offered.devices:
            if device.id in self._offered:
                self.invalid.add(offered.pool)
            self._offered[device.id] = offered
            if device.traits not in self._traits:
                self._traits.add(device.traits)
                self._evaluated.clear()
        self._touch(offered)

    def _withdraw(self, offered: Slice) -> None:
        if offered.node_name:
            self._local[offered.node_name].remove(offered)
            if not self._local[offered.node_name]:
                del self._local[offered.node_name]
        else:
            self._shared[offered.terms].remove(offered)
            if not self._shared[offered.terms]:
                del self._shared[offered.terms]
        for device in offered.devices:
            self._offered.pop(device.id, None)
        self._touch(offered)


def _newest(slices: dict[str, Slice]) -> Iterator[Slice]:
    generation = max((each.generation for each in slices.values()), default=0)
    return (each for each in slices.values() if each.generation == generation)
