"""Room that is kept for pods that are not bound yet.

A hold is its pods, placed in the cluster like any others, so every filter respects it. Before an
attempt, the holds that give way to the unit are lifted. They stay lifted until a unit comes to which
they do not, so a run of similar units moves no pod at all.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from muster.engine.decisions import Evict
from muster.engine.gang import Tenure
from muster.engine.leftovers import Leftovers
from muster.engine.unit import Unit
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class Purpose(Enum):
    """What a unit wants room for."""

    START = auto()
    PREEMPT = auto()
    RESERVE = auto()


class Hold:
    def __init__(self, unit: Unit, placements: list[Placement]) -> None:
        self.unit = unit
        self.placements = placements
        self.rows = {placement.row for placement in placements}
        self.awaited_uids: set[str] = set()
        """Of the pods whose room or devices it is to have."""
        self.leftovers: dict[str, float] = {}
        """Those of them that are gone but still have devices, each with when the wait for that ends."""
        self.lifted = True
        self.disturbed = False
        """Whether its room may have gone to another since it was planned."""

    def yields_to(self, other: Unit, purpose: Purpose, now: float) -> bool:
        return other.priority > self.unit.priority


class Nomination(Hold):
    """Room that victims are leaving. It is never lent."""

    def __init__(
        self,
        unit: Unit,
        placements: list[Placement],
        victims: list[Placement],
        leftovers: dict[str, float] | None = None,
    ) -> None:
        super().__init__(unit, placements)
        self.victims = victims
        self.rows |= {victim.row for victim in victims}
        self.leftovers = leftovers or {}
        self.awaited_uids = {victim.pod.uid for victim in victims} | self.leftovers.keys()
        self.eviction: Evict | None = None

    def remaining(self, cluster: Cluster) -> list[Placement]:
        return [victim for victim in self.victims if not cluster.has_left(victim.pod)]

    def deadline(self, cluster: Cluster) -> float | None:
        """When the first of the victims that are still there will have outstayed the unit's patience."""
        ends = [(victim.leaves_by or 0.0) + self.unit.timeout for victim in self.remaining(cluster)]
        return min((*ends, *self.leftovers.values()), default=None)


class Reservation(Hold):
    """Room that is kept for a gang as batch pods end."""

    def __init__(
        self, unit: Unit, placements: list[Placement], awaited: list[Placement], tenure: Tenure
    ) -> None:
        super().__init__(unit, placements)
        self.tenure = tenure
        self.awaited = awaited
        # Backfillers do not count, or each would push the start back for the next.
        ends = [each.ends_by for each in awaited if each.pod.uid not in tenure.lent]
        self.earliest_start = max((end for end in ends if end is not None), default=None)
        self.expected_start = None if None in ends else self.earliest_start

    def yields_to(self, other: Unit, purpose: Purpose, now: float) -> bool:
        if purpose is Purpose.RESERVE:
            return self._is_outranked_by(other)
        # A preemptor cannot say when it will start, and so neither when it will end.
        return self.is_open_to(other, now) or (purpose is Purpose.START and self._lends_to(other, now))

    def releases(self, leftovers: Leftovers, now: float) -> list[float]:
        """When the wait ends for each pod that has ended with its devices not free yet."""
        coming = leftovers.coming(self.unit, now)
        return [coming[each.pod.uid] for each in self.awaited if each.pod.uid in coming]

    def is_open_to(self, other: Unit, now: float) -> bool:
        is_equal = other.priority == self.unit.priority
        return self._is_outranked_by(other) or (is_equal and now < self.tenure.exclusive_from)

    def _is_outranked_by(self, other: Unit) -> bool:
        return (-other.priority, other.key) < (-self.unit.priority, self.unit.key)

    def _lends_to(self, other: Unit, now: float) -> bool:
        if self.earliest_start is None:
            return False
        runtime = other.runtime
        return runtime is not None and now + runtime <= self.earliest_start


class Holds:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._holds: dict[Hold, None] = {}
        self._by_row: dict[int, dict[Hold, None]] = {}
        self._by_awaited: dict[str, dict[Hold, None]] = {}
        self.by_pod: dict[str, Hold] = {}

    def __iter__(self) -> Iterator[Hold]:
        return iter(self._holds)

    def __bool__(self) -> bool:
        return bool(self._holds)

    def on(self, rows: Iterable[int]) -> list[Hold]:
        if not self._holds:
            return []
        return list({hold: None for row in rows for hold in self._by_row.get(row, ())})

    def awaiting(self, uid: str) -> list[Hold]:
        return list(self._by_awaited.get(uid, ()))

    def add(self, hold: Hold, lifted: bool = True) -> None:
        """`lifted` says that its pods are not placed yet."""
        hold.unit.hold = hold
        hold.lifted = lifted
        self._holds[hold] = None
        self.by_pod.update((placement.pod.uid, hold) for placement in hold.placements)
        for row in hold.rows:
            self._by_row.setdefault(row, {})[hold] = None
        for uid in hold.awaited_uids:
            self._by_awaited.setdefault(uid, {})[hold] = None
        self.set_lifted(hold, False)

    def remove(self, hold: Hold, keep_placed: bool = False) -> None:
        self.set_lifted(hold, not keep_placed)
        hold.unit.hold = None
        del self._holds[hold]
        for placement in hold.placements:
            del self.by_pod[placement.pod.uid]
        for row in hold.rows:
            self._cluster.nodes.touch(row)
            del self._by_row[row][hold]
            if not self._by_row[row]:
                del self._by_row[row]
        for uid in hold.awaited_uids:
            del self._by_awaited[uid][hold]
            if not self._by_awaited[uid]:
                del self._by_awaited[uid]

    def present_to(self, unit: Unit, purpose: Purpose, now: float) -> bool:
        """Lift the unit's own hold and those that give way to it, and put all others in place.

        Returns whether that changed anything.
        """
        changed = False
        for hold in self._holds:
            lifted = hold.unit is unit or hold.yields_to(unit, purpose, now)
            if lifted != hold.lifted:
                self.set_lifted(hold, lifted)
                changed = True
        return changed

    def set_lifted(self, hold: Hold, lifted: bool) -> None:
        if lifted != hold.lifted:
            hold.lifted = lifted
            for placement in hold.placements:
                (self._cluster.remove if lifted else self._cluster.place)(placement)
