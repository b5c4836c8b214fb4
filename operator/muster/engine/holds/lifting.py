"""The cluster as one unit is entitled to see it: without the holds that give way to that unit."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from types import TracebackType
from typing import Self

from muster.engine.holds.hold import Hold, PermitHold, Purpose
from muster.engine.holds.holds import Holds
from muster.engine.placement.kept_room import with_unheld_room
from muster.engine.policy.priority import Claimant
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.room import Floats
from muster.engine.queue.shortfalls import Shortfalls
from muster.engine.unit import Unit
from muster.framework.attempt import Attempt
from muster.state.arrays import ALL, Mask, Rows
from muster.state.cluster import Cluster
from muster.state.placement import Placement

# Up to this many nodes, it is cheaper to ask each hold whether it gives way than to count with arrays.
_FEW_ROWS = 8


class Lifting:
    """Takes held pods off their nodes for the length of a `with` block, which puts them all back.

    A full cluster can be held from end to end, so only the nodes that matter are lifted at once: those that
    would then have room. A search for victims lifts each other node as it comes to it.
    """

    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        policy: QueuePolicy,
        shortfalls: Shortfalls,
        unit: Unit,
        now: float,
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._policy = policy
        self._shortfalls = shortfalls
        self._unit = unit
        self._now = now
        self._purpose = Purpose.START
        self._within: Mask | None = None
        self._yields: dict[Hold, bool] = {}
        self._lifted: list[Placement] = []
        own = holds.of(unit)
        self._own = own.placements if own else ()
        self._not_due = holds.waits_only_for_others(own) if own else ()
        self._transaction = cluster.transaction()
        self._has_counted = False

    def __enter__(self) -> Self:
        self._lift_all(self._own)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._transaction.rollback()

    def slots(self, claimant: Claimant, attempt: Attempt, rows: Rows = ALL) -> Floats:
        """How many pods like the attempt's each node could take at most, whatever is lifted just now.

        No trial may be under way.
        """
        if not self._has_counted:
            self._has_counted = True
            self._transaction.rollback()
            self._shortfalls.update({pod.requests.amounts: None for pod in self._unit.pods})
            self._lift_all((*self._own, *self._lifted))
        return self._shortfalls.slots(claimant, attempt, rows)

    def rows_that_matter(self, attempts: Sequence[Attempt], nominated: Iterable[int] = ()) -> list[int]:
        """The held nodes on which lifting could change what these pods' filters say of the free room."""
        rows = self._holds.rows()
        if not len(rows) or self._unit.spec.min_resources or any(each.distant for each in attempts):
            return list(rows.tolist())
        sizes = {tuple(each.counted()): each for each in attempts}
        rows = rows[reduce(or_, [with_unheld_room(self._cluster, each) for each in sizes])[rows]]
        if len(rows) > _FEW_ROWS:
            claimant = self._policy.claimant(self._unit, has_hold=True)
            rows = rows[reduce(or_, [self.slots(claimant, each, rows) > 0 for each in sizes.values()])]
        in_permit = (row for hold in self._holds.in_permit for row in hold.rows)
        return list({*rows.tolist(), *nominated, *in_permit})

    def lift(self, purpose: Purpose, rows: Iterable[int] | None = None, within: Mask | None = None) -> bool:
        """Lift just what gives way for this purpose on `rows`, or else on all nodes. True if that is news.

        Until the next call, no hold outside `within` gives way.
        """
        if purpose is not self._purpose:
            self._purpose, self._yields = purpose, {}
        self._within = within
        rows = self._holds.rows().tolist() if rows is None else rows
        lifted = [each for row in rows for hold in self._yielding(row) for each in hold.placements_on(row)]
        if lifted == self._lifted:
            return False
        self._transaction.rollback(len(self._own))
        self._lifted = lifted
        self._lift_all(lifted)
        return True

    def unlifted_on(self, row: int) -> list[Placement]:
        """The pods on a node that give way, and are still there."""
        placed = self._cluster.placements
        return [
            each
            for hold in self._yielding(row)
            for each in hold.placements_on(row)
            if placed.get(each.pod.uid) is each
        ]

    def depends_on_order(self, row: int) -> bool:
        """Whether what gives way on a node may differ for another unit of the same priority."""
        return any(
            self._holds.reservation(hold.unit) and self._policy.are_equals(hold.unit, self._unit)
            for hold in self._holds.on([row])
        )

    def contested(self, rows: Iterable[int]) -> list[int]:
        """Those of the nodes on which to take room would set a holder back. To borrow it would not."""
        lends: dict[Hold, bool] = {}
        contested = []
        for row in rows:
            for hold in self._yielding(row):
                if hold not in lends:
                    lends[hold] = hold.only_lends_to(self._unit, self._policy, self._now)
                if not lends[hold]:
                    contested.append(row)
        return contested

    def standing(self, rows: Iterable[int] | None = None) -> list[Hold]:
        """The holds, on these nodes or on any, that are in the unit's way."""
        holds = self._holds if rows is None else self._holds.on(rows)
        return [hold for hold in holds if hold.unit is not self._unit and not self._gives_way(hold)]

    def gave_way(self, placements: Iterable[Placement]) -> dict[Hold, bool]:
        """The holds that a plan with these placements was made without, each with whether it only lends."""
        if not self._holds:
            return {}
        near = (hold for row in {each.row for each in placements} for hold in self._yielding(row))
        in_permit: Iterable[PermitHold] = filter(self._gives_way, self._holds.in_permit)
        holds = dict.fromkeys((*near, *in_permit))
        return {hold: hold.only_lends_to(self._unit, self._policy, self._now) for hold in holds}

    def _lift_all(self, placements: Iterable[Placement]) -> None:
        for placement in placements:
            self._transaction.lift(placement)

    def _yielding(self, row: int) -> list[Hold]:
        if self._within is not None and not self._within[row]:
            return []
        return [hold for hold in self._holds.on_row(row) if self._gives_way(hold)]

    def _gives_way(self, hold: Hold) -> bool:
        if hold not in self._yields:
            is_own = hold.unit is self._unit
            self._yields[hold] = not is_own and (
                (self._purpose is Purpose.START and hold in self._not_due)
                or hold.yields_to(self._unit, self._purpose, self._policy, self._now)
            )
        return self._yields[hold]
