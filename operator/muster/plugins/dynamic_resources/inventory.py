"""Which devices each node can reach, and how many of them a request could have."""

import time
from bisect import insort
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from muster.objects.node import Node
from muster.objects.selectors import NodeTerm
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.demand import Criteria
from muster.plugins.dynamic_resources.pools import Offer, Pool, PoolId, TaintRule
from muster.plugins.dynamic_resources.selectors import Selection
from muster.plugins.dynamic_resources.slices import DeviceId, Reach, Slice, Traits
from muster.plugins.dynamic_resources.usage import Holding, Usage
from muster.state.arrays import Mask, Rows, Vector, only
from muster.state.cluster import Cluster
from muster.state.journal import Journal
from muster.state.placement import Index

_Terms = tuple[NodeTerm, ...] | None


class Supply(NamedTuple):
    """For each of some rows, the devices within its reach that meet some criteria."""

    matching: Vector
    free: Vector
    """Those that could be allocated now, each taken by itself."""
    room: Vector
    """At most this many allocations can be made of them. Only shared devices make it more than `free`."""
    divisible: Vector
    """Those that are shared or consume counters, so that one allocation bears on what the next can have."""
    irregular: Vector
    """Nonzero where counts do not tell why: a selector fails, or a device or a pool is unfit for use."""


class Inventory(Index):
    """The pools, by the nodes that reach them, and what is held of them."""

    def __init__(self, cluster: Cluster) -> None:
        self.usage = Usage()
        self.changes = Journal()
        """The rows whose devices have changed, or been taken or freed."""
        self._nodes = cluster.nodes
        self._memo = cluster.memo
        self._slices: dict[PoolId, dict[str, Slice]] = {}
        self._rules: dict[str, TaintRule] = {}
        self._pools_must_be_complete = False
        self._pools: dict[PoolId, Pool] = {}
        self._offers: dict[DeviceId, Offer] = {}
        self._local: dict[str, list[Pool]] = {}
        self._shared: dict[_Terms, list[Pool]] = {}
        self._traits: WeakSet[Traits] = WeakSet()
        self._evaluated: WeakSet[Selection] = WeakSet()
        # Apart, so that taking a device that many nodes reach does not recount those of every node.
        self._local_changes = Journal()
        self._shared_changes = Journal()
        cluster.stores["DeviceTaintRule"].subscribe(self._rule_changed)
        cluster.stores["ResourceSlice"].subscribe(self._slice_changed)

    def skip_incomplete_pools(self) -> None:
        if not self._pools_must_be_complete:
            self._pools_must_be_complete = True
            for pool_id in list(self._pools):
                self._rebuild(pool_id)

    def find(self, device: DeviceId) -> Offer | None:
        return self._offers.get(device)

    def within_reach(self, row: int) -> tuple[list[Pool], list[Offer]]:
        """A node's pools, and its devices in the order in which they are tried."""
        name = self._nodes.infos[row].name
        parts: list[tuple[Pool, Reach]] = [(pool, name) for pool in self._local.get(name, ())]
        own = len(parts)
        for terms, pools in self._shared.items():
            parts += [(pool, terms) for pool in pools] if self.reach(terms)[row] else []
        offers = [offer for pool, reach in parts for offer in pool.by_reach[reach]]
        if len(parts) > own:
            offers.sort(key=lambda offer: (offer.pool.rank, offer.position))
        return [pool for pool, _ in parts], offers

    def evaluate(self, selection: Selection, deadline: float) -> bool:
        """Try the selectors on every new kind of device. False if time ran out; a later call goes on."""
        if selection not in self._evaluated:
            for traits in self._traits:
                if time.monotonic() > deadline:
                    return False
                selection.verdict(traits)
            self._evaluated.add(selection)
        return True

    def supply(self, criteria: Criteria, rows: Rows) -> Supply:
        counts = self._local_counts(criteria)
        counts = (
            counts[rows] if isinstance(rows, slice) else counts.take(rows, axis=0)
        )  # Several times as fast.
        if self._shared:
            counts = counts + self._shared_counts(criteria)[rows]
        return Supply(*counts.T)

    def reaches_beyond_a_node(self, criteria: Criteria) -> bool:
        """Whether any device that bears on the criteria is within the reach of more than its own node."""
        return bool(self._shared) and bool(self._shared_counts(criteria).any())

    def counts_on(self, criteria: Criteria, row: int) -> tuple[int, ...]:
        """What `supply` says of one row, without the cost of arrays."""
        if self._shared:
            return tuple([each.item() for each in self.supply(criteria, only(row))])
        name = self._nodes.infos[row].name
        return self._count(criteria, self._local.get(name, ()), name)

    def total_room(self, criteria: Criteria, rows: Rows, field: str = "room") -> int:
        """Or of another field of Supply. A device counts once, however many of the rows reach it."""
        reached = (terms for terms in self._shared if self.reach(terms)[rows].any())
        shared = (self._count(criteria, self._shared[terms], terms) for terms in reached)
        room = Supply._fields.index(field)
        return int(self._local_counts(criteria)[rows, room].sum()) + sum(each[room] for each in shared)

    def is_undisputed(self, holding: Holding) -> bool:
        offer = self._offers.get(holding.device)
        return offer is not None and self.usage.is_undisputed(holding, offer)

    def footprint(self, holdings: Iterable[Holding]) -> set[Hashable]:
        """Their devices and counters. Holdings can be in each other's way only if these overlap."""
        devices = [holding.device for holding in holdings]
        offers = filter(None, map(self._offers.get, devices))
        return {*devices, *(draw.key for offer in offers for draw in offer.counters)}

    def hold(self, holdings: Iterable[Holding], change: int, row: int | None) -> None:
        """`row` is known to have changed in any case."""
        here = "" if row is None else self._nodes.infos[row].name
        for holding in holdings:
            offer = self._offers.get(holding.device)
            is_felt = self.usage.change(holding, offer, change)
            # A second holder frees nothing, but it changes who would have to go.
            if offer and (is_felt or offer.affected != (here,)):
                self._touch(offer.affected, row)

    @contextmanager
    def lacking(self, holdings: Sequence[Holding]) -> Iterator[None]:
        """Within the block, `usage` is without these holdings. No count may be asked for meanwhile."""
        for holding in holdings:
            self.usage.change(holding, self._offers.get(holding.device), -1)
        try:
            yield
        finally:
            for holding in holdings:
                self.usage.change(holding, self._offers.get(holding.device), 1)

    def touch(self, holdings: Iterable[Holding]) -> None:
        for offer in filter(None, (self._offers.get(holding.device) for holding in holdings)):
            self._touch(offer.affected)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        for journal in (self.changes, self._local_changes, self._shared_changes):
            journal.record(row)

    # Counting

    def _local_counts(self, criteria: Criteria) -> Vector:
        def count(rows: Rows) -> Vector:
            names = (info.name for info in self._nodes.each(rows))
            return np.array(
                [self._count(criteria, self._local.get(name, ()), name) for name in names], np.int64
            )

        key = ("local devices", criteria, self._nodes.size)
        return self._memo.column(key, self._local_changes, count).values

    def _shared_counts(self, criteria: Criteria) -> Vector:
        key, count = ("shared devices", criteria, self._nodes.size), partial(self._count_shared, criteria)
        return self._memo.column(key, self._shared_changes, count).values

    def _count_shared(self, criteria: Criteria, rows: Rows) -> Vector:
        counts = np.zeros((len(self._nodes.present[rows]), len(Supply._fields)), np.int64)
        for terms, pools in self._shared.items():
            counts[self.reach(terms)[rows]] += self._count(criteria, pools, terms)
        return counts

    def _count(self, criteria: Criteria, pools: Iterable[Pool], reach: Reach) -> tuple[int, ...]:
        """In the order of Supply's fields."""
        usage, verdict_on = self.usage, criteria.selection.verdict
        is_simple = not (criteria.capacity or criteria.admin_access)
        matching = free = more_room = divisible = irregular = 0
        for pool in pools:
            irregular += not pool.is_complete
            for offer in pool.by_reach[reach]:
                verdict = verdict_on(offer.traits)
                if verdict is False:
                    continue
                if verdict is True and is_simple and offer.is_plain:
                    matching += 1
                    free += offer.id not in usage.in_use
                elif verdict is not True or criteria.refusal(offer):
                    irregular += 1
                elif (consumed := criteria.consumption(offer)) is not None:
                    matching += 1
                    divisible += bool(offer.counters) or offer.traits.allow_multiple_allocations
                    if (criteria.admin_access or not usage.is_taken(offer)) and (
                        room := usage.room(offer, consumed)
                    ):
                        free += 1
                        more_room += room - 1
        return matching, free, free + more_room, divisible, irregular

    def reach(self, terms: _Terms) -> Mask:
        if terms is None:
            return self._nodes.present
        select = partial(self._nodes.matching_terms, terms)
        return self._memo.column(("reach", terms), self._nodes.node_changes, select).values

    def _touch(self, reaches: Iterable[Reach], known: int | None = None) -> None:
        """A node's own devices are part of its version, on which remembered victims depend."""
        for reach in reaches:
            if not isinstance(reach, str):
                self._shared_changes.record_all()
                self.changes.record_all()
            elif info := self._nodes.find(reach):
                self._local_changes.record(info.row)
                self.changes.record(info.row)
                if info.row != known:
                    self._nodes.touch(info.row)

    # Following the slices and the rules

    def _slice_changed(self, old: Json | None, new: Json | None) -> None:
        added, changed = new and Slice(new), {}
        if old:
            pool_id = (old["spec"]["driver"], old["spec"]["pool"]["name"])
            changed[pool_id] = self._slices.get(pool_id, {}).pop(old["metadata"]["name"], None)
        if added:
            changed[added.pool] = self._slices.setdefault(added.pool, {})[added.name] = added
        for pool_id in changed:
            self._rebuild(pool_id)

    def _rule_changed(self, old: Json | None, new: Json | None) -> None:
        before = self._rules.pop(old["metadata"]["name"], None) if old else None
        after = TaintRule.parse(new) if new else None
        if after:
            self._rules[after.name] = after
        for pool_id in list(self._pools) if before != after else ():
            if any(rule and rule.covers(pool_id) for rule in (before, after)):
                self._rebuild(pool_id)

    def _rebuild(self, pool_id: PoolId) -> None:
        if pool_id in self._pools:
            self._withdraw(self._pools.pop(pool_id))
        if slices := self._slices.get(pool_id):
            rules = [rule for rule in self._rules.values() if rule.covers(pool_id)]
            self._pools[pool_id] = Pool(slices.values(), rules, self._pools_must_be_complete)
            self._publish(self._pools[pool_id])
        else:
            self._slices.pop(pool_id, None)

    def _publish(self, pool: Pool) -> None:
        for shelves, reach in self._shelves(pool):
            insort(shelves.setdefault(reach, []), pool, key=attrgetter("rank"))
        for offer in pool.offers:
            if self._offers.setdefault(offer.id, offer) is offer:
                self.usage.offered(offer, 1)
            if offer.traits not in self._traits:
                self._traits.add(offer.traits)
                self._evaluated.clear()
        self._touch(pool.by_reach)

    def _withdraw(self, pool: Pool) -> None:
        for shelves, reach in self._shelves(pool):
            shelves[reach].remove(pool)
            if not shelves[reach]:
                del shelves[reach]
        for offer in pool.offers:
            if self._offers.pop(offer.id, None):
                self.usage.offered(offer, -1)
        self._touch(pool.by_reach)

    def _shelves(self, pool: Pool) -> Iterator[tuple[dict[Any, list[Pool]], Reach]]:
        """Where the pool is listed: in which mapping, and under which key."""
        return ((self._local if isinstance(reach, str) else self._shared, reach) for reach in pool.by_reach)
