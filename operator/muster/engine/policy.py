"""Who outranks whom, and who may evict whom. No other module of the engine compares priorities."""

from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass

from muster.engine.gangs.membership import Gangs
from muster.engine.unit import GangUnit, SpareMember, Unit
from muster.objects.pod import Pod
from muster.state.arrays import Mask
from muster.state.cluster import Cluster
from muster.state.occupants import Occupants
from muster.state.placement import Placement


@dataclass
class EvictionRights:
    """The pods that one unit may evict, in one attempt."""

    unit: Unit
    equals: set[Placement]
    """The pods of its own priority that it may evict all the same."""
    held: Container[str]
    """The UIDs of the pods that room is only held for, which are not there to be evicted."""
    occupants: Occupants

    def allows(self, placement: Placement) -> bool:
        is_outranked = placement.pod.priority < self.unit.priority or placement in self.equals
        return is_outranked and not self.exempts(placement)

    def exempts(self, placement: Placement) -> bool:
        """Whether the pod is only held for, or is of the unit's own gang."""
        uid, gang = placement.pod.uid, self.unit.gang
        return uid in self.held or (gang is not None and uid in gang.members)

    def nodes(self) -> Mask:
        """The nodes that may have a pod that it allows."""
        mask = self.occupants.below(self.unit.priority)
        mask[[placement.row for placement in self.equals]] = True
        return mask

    def key(self) -> Hashable | None:
        """Equal for units with the same rights. None if they are this unit's alone."""
        return None if self.equals or isinstance(self.unit, SpareMember) else self.unit.priority


class PriorityPolicy:
    """The rules of rank, by PriorityClass.

    - A unit may evict pods of lower priority, and take room that is held for units of lower priority.
    - A gang may also evict two kinds of equal: a backfiller that has overrun in the gang's reservation,
      and the members of a younger gang that is partly bound and has never started.
    - Among equals, the one that is first in the queue has the first claim on a reservation.
    - A unit never evicts its own gang's members.
    """

    def __init__(self, cluster: Cluster, gangs: Gangs) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._lowest_attempted: int | None = None

    def outranks(self, one: Unit | Pod, other: Unit | Pod) -> bool:
        return one.priority > other.priority

    def are_equals(self, one: Unit | Pod, other: Unit | Pod) -> bool:
        return one.priority == other.priority

    def goes_before(self, unit: Unit, other: Unit) -> bool:
        """Whether it outranks the other, or is its equal and ahead of it in the queue."""
        return (-unit.priority, unit.key) < (-other.priority, other.key)

    def note_attempt(self, unit: Unit) -> bool:
        """Returns whether every unit attempted before this one outranks it."""
        if self._lowest_attempted is not None and unit.priority >= self._lowest_attempted:
            return False
        self._lowest_attempted = unit.priority
        return True

    def outranks_anything(self, unit: Unit) -> bool:
        """Whether it outranks any placed pod, or any unit that has been attempted."""
        if self._lowest_attempted is not None and self._lowest_attempted < unit.priority:
            return True
        return self._cluster.index(Occupants).any_below(unit.priority)

    def eviction_rights(
        self, unit: Unit, overrun: Iterable[Placement], held: Container[str]
    ) -> EvictionRights:
        """`overrun` are the backfillers that should have left the unit's reservation by now."""
        candidates = list(overrun)
        if isinstance(unit, GangUnit):
            for rival in self._gangs.half_started:
                if rival is not unit.gang and rival.seniority() > unit.gang.seniority():
                    candidates += filter(None, map(self._cluster.placements.get, rival.members))
        equals = {each for each in candidates if self.are_equals(each.pod, unit)}
        return EvictionRights(unit, equals, held, self._cluster.index(Occupants))
