"""Shortfalls: waits for room that no event can end until the room is there.

A unit that needs 8 pods of some size, where the nodes could take 5, has a shortfall. The count is kept up to
date for all shortfalls at once, from the nodes that change, so a completion costs the same however many wait.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.engine.policy.priority import RANK_DTYPE, Claimant, encode_rank
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.heap import UnitHeap
from muster.engine.queue.room import CLAIMANT, Floats, RoomTable, Sizes
from muster.engine.unit import Unit
from muster.framework.attempt import Attempt
from muster.framework.status import PluginError
from muster.objects.node import Node
from muster.state.arrays import ALL, Mask, Rows
from muster.state.nodes import NodeTable

# Bounds the size of the arrays that an update builds, which are by node, load and shortfall.
_CELLS_AT_ONCE = 30_000
_COUNT = np.dtype(
    [("need", "f8"), ("have", "f8"), ("only_gains", "?"), ("nodes", "i8"), ("order", RANK_DTYPE)]
)


class Demand(NamedTuple):
    """A number of pods that must find room if a unit is to start, and the attempt of one of them."""

    attempt: Attempt
    pods: int


@dataclass(eq=False)
class _NodeSet:
    """The nodes that some static filters pass, shared by all who have those filters."""

    key: Hashable
    attempt: Attempt
    column: int
    users: int = 0


class Shortfalls:
    """Each belongs to a heap of waiting units, and is counted as the first of them would see the nodes."""

    def __init__(self, nodes: NodeTable, table: RoomTable, policy: QueuePolicy) -> None:
        self._policy = policy
        self._nodes = nodes
        self._table = table
        self._claimants = np.zeros(0, CLAIMANT)
        self._counts = np.zeros(0, _COUNT)
        self._sizes = Sizes(np.zeros((0, 0)), np.zeros((0, 0)))
        self._owners: list[tuple[UnitHeap, _NodeSet]] = []
        self._positions: dict[UnitHeap, list[int]] = {}
        self._node_sets: dict[Hashable, _NodeSet] = {}
        self._free_columns: list[int] = []
        self._usable = np.zeros((0, 0), np.bool_)
        """By row and node set."""
        self._is_counted = np.zeros(0, np.bool_)
        """By row: whether any count may include room there. On a full cluster, most include none."""
        self._seen_nodes: dict[int, Node | None] = {}
        self._may_be_met = False

    def opened(self, rows: Iterable[int]) -> None:
        self._table.mark(rows)
        self._may_be_met = True

    def update(self, requests: Iterable[Sequence[tuple[str, int]]] = ()) -> None:
        """Bring the table and the counts up to date, so that `slots` can be asked about these requests.

        No hold may be lifted, and no transaction open.
        """
        table, size = self._table, len(self._owners)
        rows = table.stale_rows()
        if added := self._nodes.size - len(self._usable):
            self._usable = np.pad(self._usable, ((0, added), (0, 0)))
            self._is_counted = np.pad(self._is_counted, (0, added))
        loads = table.loads.counts[rows].max(initial=1) if len(rows) > 1 else 1
        step = max(_CELLS_AT_ONCE // (loads * (size + 1)), 1)
        for start in range(0, len(rows), step):
            self._update_rows(rows[start : start + step], size)
        for each in requests:
            if added := table.follow(each):
                inverse, unlimited = self._sizes
                wider = ((0, 0), (0, added))
                self._sizes = Sizes(np.pad(inverse, wider), np.pad(unlimited, wider, constant_values=np.inf))

    def slots(self, claimant: Claimant, attempt: Attempt, rows: Rows = ALL) -> Floats:
        """For each of `rows`, how many pods like the attempt's it could take, as of the last update."""
        return self._table.slots_of(
            np.array([claimant], CLAIMANT), self._table.sizes(attempt.counted()), rows
        )

    def add(
        self, owner: UnitHeap, claimant: Claimant, demands: Sequence[Demand], domains: str | None
    ) -> bool:
        """Watch the demand that is furthest from being met. False if the nodes might meet them all.

        With the label `domains`, the room must lie within one of its domains.
        """
        self.update(each.attempt.counted() for each in demands)
        haves = []
        for attempt, count in demands:
            slots = np.minimum(self.slots(claimant, attempt), count) * attempt.usable()
            self._is_counted |= slots > 0
            haves.append(
                self._nodes.label(domains).totals(slots)[1:].max(initial=0) if domains else slots.sum()
            )
        have, demand = max(
            zip(haves, demands, strict=True), key=lambda each: each[1].pods - each[0], default=(0, None)
        )
        if demand is None or have >= demand.pods:
            return False
        position, nodes = len(self._owners), self._node_set(demand.attempt)
        if position == len(self._counts):
            self._grow()
        self._owners.append((owner, nodes))
        self._positions.setdefault(owner, []).append(position)
        self._claimants[position] = claimant
        # Room that one domain gains is not offset by what another loses, so there only gains are counted.
        self._counts[position] = (
            demand.pods,
            have,
            bool(domains),
            nodes.column,
            encode_rank(owner.head().key),
        )
        for array, size in zip(self._sizes, self._table.sizes(demand.attempt.counted()), strict=True):
            array[position] = size[0]
        return True

    def remove(self, owner: UnitHeap) -> None:
        for position in sorted(self._positions.pop(owner, ()), reverse=True):
            self._release(self._owners[position][1])
            last, moved = len(self._owners) - 1, self._owners.pop()
            if position != last:
                self._owners[position] = moved
                positions = self._positions[moved[0]]
                positions[positions.index(last)] = position
                for array in (self._claimants, self._counts, *self._sizes):
                    array[position] = array[last]

    def room_of(self, owner: UnitHeap) -> float | None:
        positions = self._positions.get(owner)
        return float(self._counts["have"][positions[0]]) if positions else None

    def first_met(self) -> UnitHeap | None:
        """Of the heaps that may have their room now, the one whose first unit is first in the queue."""
        if not (self._may_be_met and self._owners):
            return None
        self.update()
        counts = self._counts[: len(self._owners)]
        met = (counts["have"] >= counts["need"]).nonzero()[0]
        self._may_be_met = bool(len(met))
        while len(met):
            position = self._first_of(met)
            owner = self._owners[position][0]
            if (order := encode_rank(owner.head().key).rstrip(b"\0")) == counts["order"][position]:
                return owner
            # The heap's first unit has left. The next is later in the order, and less gives way to it.
            counts["order"][position] = order
            self._recount(position, owner.head())
            met = (counts["have"] >= counts["need"]).nonzero()[0]
        return None

    def _first_of(self, positions: NDArray[np.intp]) -> int:
        orders, teams = self._counts["order"][positions], self._claimants["team"][positions]
        if not teams.any():
            return int(positions[orders.argmin()])
        by_order = orders.argsort()
        offers: list[int] = positions[by_order[np.unique(teams[by_order], return_index=True)[1]]].tolist()
        return min(offers, key=lambda each: self._policy.order(self._owners[each][0].head()))

    def _recount(self, position: int, first: Unit) -> None:
        count, one = self._counts[position], slice(position, position + 1)
        self._claimants["rank"][position] = self._policy.claimant(first).rank
        if not count["only_gains"]:
            sizes = Sizes(self._sizes.inverse[one], self._sizes.unlimited[one])
            slots = self._table.slots_of(self._claimants[one], sizes, ALL)
            count["have"] = np.minimum(slots, count["need"])[self._usable[:, count["nodes"]]].sum()

    def _update_rows(self, rows: list[int], size: int) -> None:
        table, picked = self._table, np.array(rows)
        if not size:
            table.refresh(rows)
            return
        claimants, counts = self._claimants[:size], self._counts[:size]
        sizes = Sizes(self._sizes.inverse[:size], self._sizes.unlimited[:size])
        before = table.loads.of(picked) if self._is_counted[picked].any() else None
        usable = self._usable[picked]
        table.refresh(rows)
        self._update_usable(rows)
        if before is None and not table.may_have_room(claimants, sizes, picked):
            return
        loads = table.loads.of(picked)
        if before is None:
            usable = self._usable[picked]
        else:  # NumPy does both at once in little more time than one.
            loads, usable = loads.joined(before), np.concatenate([self._usable[picked], usable])
        room = np.minimum(np.maximum(table.slots(claimants, sizes, loads), 0), counts["need"])
        room *= usable[:, counts["nodes"]]
        self._is_counted[picked] = room[: len(rows)].any(axis=1)
        gained = room if before is None else room[: len(rows)] - room[len(rows) :]
        counts["have"] += np.where(counts["only_gains"], np.maximum(gained, 0), gained).sum(axis=0)

    # The static filters

    def _node_set(self, attempt: Attempt) -> _NodeSet:
        key = attempt.node_key(with_pods=False)
        if key not in self._node_sets:
            if not self._node_sets:
                self._seen_nodes = {info.row: info.node for info in self._nodes.infos}
            if not self._free_columns:
                width = self._usable.shape[1]
                self._free_columns += range(width, 2 * width + 1)
                self._usable = np.pad(self._usable, ((0, 0), (0, width + 1)))
            nodes = self._node_sets[key] = _NodeSet(key, attempt, self._free_columns.pop())
            self._usable[:, nodes.column] = attempt.usable()
        self._node_sets[key].users += 1
        return self._node_sets[key]

    def _release(self, nodes: _NodeSet) -> None:
        nodes.users -= 1
        if not nodes.users:
            del self._node_sets[nodes.key]
            self._free_columns.append(nodes.column)

    def _update_usable(self, rows: list[int]) -> None:
        infos = self._nodes.infos
        if changed := [row for row in rows if infos[row].node is not self._seen_nodes.get(row)]:
            self._seen_nodes.update((row, infos[row].node) for row in changed)
            for nodes in self._node_sets.values():
                self._usable[changed, nodes.column] = self._usable_or_all(nodes.attempt)[changed]

    def _usable_or_all(self, attempt: Attempt) -> Mask:
        """A plugin that fails here will fail in the unit's next attempt too, which reports it."""
        try:
            return attempt.usable()
        except PluginError:
            return self._nodes.present

    def _grow(self) -> None:
        size = 2 * len(self._counts) + 8
        self._claimants, self._counts = np.resize(self._claimants, size), np.resize(self._counts, size)
        self._sizes = Sizes(*(np.pad(each, ((0, size - len(each)), (0, 0))) for each in self._sizes))
