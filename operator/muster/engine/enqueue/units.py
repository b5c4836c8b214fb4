"""Which pending pods form which units."""

from muster.engine.extenders import ExtenderCalls
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.holds import Holds
from muster.engine.holds.reservations import Reservations
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import GangUnit, GroupUnit, Unit


class Units:
    """Tells every owner of a unit's state when it comes and goes."""

    def __init__(
        self,
        pods: PendingPods,
        gangs: Gangs,
        policy: QueuePolicy,
        queue: SchedulingQueue,
        holds: Holds,
        reservations: Reservations,
        extenders: ExtenderCalls,
    ) -> None:
        self._pods = pods
        self._gangs = gangs
        self._policy = policy
        self._queue = queue
        self._holds = holds
        self._reservations = reservations
        self._extenders = extenders
        self._units: dict[PendingPod, Unit] = {}
        """The unit of each pod that is QUEUED."""
        self._quorums: dict[Gang, GangUnit] = {}

    def of(self, pending: PendingPod) -> Unit | None:
        return self._units.get(pending)

    def quorum_of(self, gang: Gang) -> GangUnit | None:
        return self._quorums.get(gang)

    def add(self, unit: Unit, event: str) -> None:
        for member in unit.members:
            self._units[member] = unit
            self._pods.move(member, PodState.QUEUED)
        if isinstance(unit, GangUnit):
            self._quorums[unit.gang] = unit
        self._policy.unit_added(unit)
        self._queue.add(unit, event)

    def dissolve(self, unit: Unit) -> None:
        """The unit is no more. Its members are READY, and if they went together, are grouped anew."""
        self._dissolve(unit)
        if isinstance(unit, GroupUnit):
            self._gangs.mark_changed(unit.gang)

    def dissolve_unit_of(self, pending: PendingPod) -> None:
        if unit := self._units.get(pending):
            self.dissolve(unit)

    def dissolve_gang(self, gang: Gang, members: list[PendingPod]) -> None:
        """Dissolve the gang's quorum unit, and these members' own units."""
        if unit := self._quorums.get(gang):
            self._dissolve(unit)
        for pending in members:
            self.dissolve_unit_of(pending)

    def _dissolve(self, unit: Unit) -> None:
        self._queue.done(unit)
        self._holds.release(unit)
        self._extenders.forget(unit)
        self._policy.unit_removed(unit)
        self._reservations.leave_line(unit)
        for member in unit.members:
            del self._units[member]
            self._pods.move(member, PodState.READY)
        if isinstance(unit, GangUnit):
            del self._quorums[unit.gang]
