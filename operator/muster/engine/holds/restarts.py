"""Room that is kept for a gang between its eviction and the arrival of its new pods."""

import copy
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from muster.engine.gangs.gang import Gang
from muster.engine.holds.hold import Nomination
from muster.engine.holds.holds import Holds
from muster.engine.timers import Timers
from muster.engine.unit import GangUnit, Unit
from muster.state.placement import Placement


class RestartHolds:
    """Each such hold belongs to a unit that is in no queue, since the gang has none until it is complete."""

    def __init__(self, holds: Holds, timers: Timers, now: Callable[[], float]) -> None:
        self._holds = holds
        self._timers = timers
        self._now = now
        self._holders: dict[Gang, Unit] = {}

    def hold(self, unit: GangUnit, placements: list[Placement]) -> None:
        """Until the gang is next attempted, or its controller has had the unit's timeout to make the pods."""
        self.end(unit.gang)
        holder = self._holders[unit.gang] = copy.copy(unit)
        stand_ins = [
            Placement(replace(each.pod, uid=f"{each.pod.uid}/next"), each.row, each.placed_at)
            for each in placements
        ]
        self._holds.add(Nomination(holder, stand_ins, [], {}))
        longest = max(each.pod.grace_period for each in placements) + unit.timeout
        self._timers.set(holder, self._now() + longest, partial(self.end, unit.gang))

    def leave_queues(self) -> None:
        """The TeamQueues are about to change. The room stays held, but counts toward none of them."""
        for holder in self._holders.values():
            if holder.queue and (hold := self._holds.of(holder)):
                self._holds.release(holder, hold.placements)
                holder.queue = None
                self._holds.add(Nomination(holder, hold.placements, [], {}))
            holder.queue = None

    def end(self, gang: Gang) -> None:
        if holder := self._holders.pop(gang, None):
            self._holds.release(holder)
            self._timers.cancel(holder)
