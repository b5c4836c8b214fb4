"""The cluster as one unit is entitled to see it: without the holds that give way to that unit."""

from types import TracebackType
from typing import Self

import numpy as np

from muster.engine.holds.hold import Hold, Purpose
from muster.engine.holds.holds import Holds
from muster.engine.policy import PriorityPolicy
from muster.engine.unit import Unit
from muster.state.arrays import Mask
from muster.state.cluster import Cluster


class Lifting:
    """Takes holds' pods off their nodes for the length of a `with` block, which puts them all back."""

    def __init__(
        self, cluster: Cluster, holds: Holds, policy: PriorityPolicy, unit: Unit, now: float
    ) -> None:
        self.lifted: list[Hold] = []
        """The holds of other units that are lifted just now."""
        self._cluster = cluster
        self._holds = holds
        self._policy = policy
        self._unit = unit
        self._now = now
        self._own = cluster.transaction()
        self._others = cluster.transaction()

    def __enter__(self) -> Self:
        hold = self._holds.of(self._unit)
        for placement in hold.placements if hold else ():
            self._own.lift(placement)
        self.lift_for(Purpose.START)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._others.rollback()
        self._own.rollback()

    def lift_for(self, purpose: Purpose) -> bool:
        """Lift just the holds that give way for this purpose. Returns whether that changed anything."""
        unit, policy, now = self._unit, self._policy, self._now
        lifted = [
            hold
            for hold in self._holds
            if hold.unit is not unit and hold.yields_to(unit, purpose, policy, now)
        ]
        if lifted == self.lifted:
            return False
        self._others.rollback()
        self.lifted = lifted
        for hold in lifted:
            for placement in hold.placements:
                self._others.lift(placement)
        return True

    def standing(self) -> list[Hold]:
        """The holds that are in the unit's way."""
        lifted = set(self.lifted)
        return [hold for hold in self._holds if hold.unit is not self._unit and hold not in lifted]

    def contested(self) -> Mask | None:
        """The nodes on which to take room would set a holder back, if any. To borrow it would not."""
        taken = (hold for hold in self.lifted if not hold.only_lends_to(self._unit, self._policy, self._now))
        rows = [row for hold in taken for row in hold.rows]
        if not rows:
            return None
        mask = np.zeros(self._cluster.nodes.size, np.bool_)
        mask[rows] = True
        return mask
