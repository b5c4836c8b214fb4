"""The three kinds of hold. Each says to whom it gives way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from muster.engine.decisions import Evict
from muster.engine.placement.member import Plan
from muster.engine.policy.priority import Terms
from muster.engine.policy.queues import QueuePolicy
from muster.engine.policy.standing import Claim
from muster.engine.unit import Unit
from muster.framework.attempt import Attempt
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class Purpose(Enum):
    """What a unit wants room for."""

    START = auto()
    PREEMPT = auto()
    RESERVE = auto()


class Hold:
    """Room that is kept for a unit. Its pods are placed like any others, so every filter respects it."""

    is_tentative = True
    """Whether its pods may never come, so that no other pod can rely on them."""

    def __init__(self, unit: Unit, placements: list[Placement], filters: Sequence[Attempt] = ()) -> None:
        self.unit = unit
        self.placements = placements
        self.filters = filters
        """An attempt for each class of member, if nothing beyond its nodes' own room bears on the hold."""
        self._by_row: dict[int, list[Placement]] = {}
        for placement in placements:
            self._by_row.setdefault(placement.row, []).append(placement)
        self.rows = set(self._by_row)
        self.awaited_uids: set[str] = set()
        """Of the pods whose release of devices wakes the unit."""
        self.releases: dict[str, float] = {}
        """Those of them that are gone but still have devices, each with when the wait for that ends."""
        self.when_ended: list[Callable[[], None]] = []
        """To be called once its unit has no hold any longer."""
        self.disturbed = False
        """Whether its room may have gone to another since it was planned."""

    def yields_to(self, other: Unit, purpose: Purpose, policy: QueuePolicy, now: float) -> bool:
        """Whether the other unit may use its room."""
        return policy.outranks(other, self.unit)

    def terms(self, policy: QueuePolicy, now: float) -> Terms:
        """The same, for all units at once."""
        return Terms(policy.rank_by_priority(self.unit), not self.is_tentative, owner=id(self.unit))

    def claim(self, policy: QueuePolicy, now: Callable[[], float]) -> Claim | None:
        """What it counts for in its unit's TeamQueue."""
        return None

    def placements_on(self, row: int) -> Sequence[Placement]:
        return self._by_row.get(row, ())

    def only_lends_to(self, other: Unit, policy: QueuePolicy, now: float) -> bool:
        """Whether a unit that it yields to only borrows the room, and so does not set it back."""
        return False

    def end(self, successor: "Hold | None") -> None:
        """The unit has no more use for this room, or has another hold in its place."""


class PermitHold(Hold):
    """The room of assumed pods that wait in Permit. Only a preemptor can take it."""

    is_tentative = False

    def yields_to(self, other: Unit, purpose: Purpose, policy: QueuePolicy, now: float) -> bool:
        return purpose is Purpose.PREEMPT and policy.may_displace_assumed(other, self.unit)


class Nomination(Hold):
    """Room that victims are leaving, as for kube-scheduler's nominated pods. It is never lent."""

    def __init__(
        self,
        unit: Unit,
        placements: list[Placement],
        victims: list[Placement],
        releases: dict[str, float],
        filters: Sequence[Attempt] = (),
    ) -> None:
        super().__init__(unit, placements, filters)
        self.victims = victims
        self.rows |= {victim.row for victim in victims}
        self.releases = releases
        self.awaited_uids = {victim.pod.uid for victim in victims} | releases.keys()
        self._evictions: list[Evict] = []

    def terms(self, policy: QueuePolicy, now: float) -> Terms:
        return policy.hold_terms(super().terms(policy, now), self.unit)

    def claim(self, policy: QueuePolicy, now: Callable[[], float]) -> Claim | None:
        return policy.nominated(self.unit, self.placements, self.victims)

    def evicting(self, eviction: Evict) -> None:
        self._evictions.append(eviction)

    def end(self, successor: Hold | None) -> None:
        for eviction in self._evictions:
            uids = (victim.pod.uid for victim in eviction.victims)
            if isinstance(successor, Nomination) and not successor.awaited_uids.isdisjoint(uids):
                successor.evicting(eviction)
            else:
                eviction.obsolete = True

    def remaining(self, cluster: Cluster) -> list[Placement]:
        return [victim for victim in self.victims if not cluster.has_left(victim.pod)]

    def deadline(self, cluster: Cluster) -> float | None:
        """When the first of the victims that are still there will have outstayed the unit's patience."""
        ends = [(victim.leaves_by or 0.0) + self.unit.timeout for victim in self.remaining(cluster)]
        return min((*ends, *self.releases.values()), default=None)


class MoveNomination(Nomination):
    """Room that pods are being moved out of, one after another. It stands until their plan ends."""

    def deadline(self, cluster: Cluster) -> float | None:
        return math.inf


class Loan(NamedTuple):
    """A backfiller's use of kept room."""

    runtime: int
    """What it declared at the time. A later edit does not count."""
    rows: frozenset[int]
    """Of all its unit."""


@dataclass
class ReservationPeriod:
    """One stretch of having room kept. It outlives the plans by which the room is chosen."""

    since: float
    exclusive_from: float
    """From when the room is kept against equals too."""
    node_names: dict[str, str] = field(default_factory=dict)
    """Where room was last kept for each member, by UID."""
    loans: dict[str, Loan] = field(default_factory=dict)
    """By the UID of the pod that has borrowed the room."""
    forecast: float = -math.inf
    """When the work that is ahead in the queue will have left it room. Infinite if there is no telling."""
    forecast_at: float = -math.inf


class Reservation(Hold):
    """Room that is kept for a unit as batch pods end. Pods that will end in time may borrow it.

    One without placements keeps only quota, for a unit that its queue's limit holds back. That is never lent.
    """

    def __init__(self, unit: Unit, plan: Plan, awaited: list[Placement], period: ReservationPeriod) -> None:
        super().__init__(unit, plan.room, plan.local_filters())
        self.period = period
        self.usable = plan.members[0].attempt.usable().nonzero()[0]
        """The rows that suited its first member when it was planned."""
        self.evictable = list(set(plan.victims).difference(awaited))
        """The pods that the unit will preempt once the others have ended."""
        self.wait_for(awaited)

    def wait_for(self, awaited: list[Placement]) -> None:
        self.awaited = awaited
        """The pods that must end first."""
        # Backfillers do not count, or each would push the start back for the next.
        ends = [each.ends_by for each in awaited if each.pod.uid not in self.period.loans]
        self.earliest_start = max((end for end in ends if end is not None), default=None)
        self.ends_known = bool(ends) and None not in ends

    @property
    def expected_start(self) -> float | None:
        start = max(self.earliest_start or 0, self.period.forecast)
        return start if self.ends_known and start < math.inf else None

    def yields_to(self, other: Unit, purpose: Purpose, policy: QueuePolicy, now: float) -> bool:
        if purpose is Purpose.RESERVE:
            return policy.goes_before(other, self.unit)
        # A preemptor cannot say when it will start, and so neither when it will end.
        return self._is_open_to(other, policy, now) or (
            purpose is Purpose.START and self._ends_in_time(other, now)
        )

    def only_lends_to(self, other: Unit, policy: QueuePolicy, now: float) -> bool:
        return not self._is_open_to(other, policy, now)

    def terms(self, policy: QueuePolicy, now: float) -> Terms:
        terms = Terms(
            policy.rank_in_order(self.unit),
            needs_eviction=False,
            open_to=self.unit.priority if now < self.period.exclusive_from else math.inf,
            lent_until=-math.inf if self.earliest_start is None else self.earliest_start,
            owner=id(self.unit),
        )
        return policy.hold_terms(terms, self.unit, now < self.period.exclusive_from)

    def claim(self, policy: QueuePolicy, now: Callable[[], float]) -> Claim | None:
        return policy.reserved(
            self.unit, self.placements, lambda other: self.yields_to(other, Purpose.START, policy, now())
        )

    def _is_open_to(self, other: Unit, policy: QueuePolicy, now: float) -> bool:
        is_early = now < self.period.exclusive_from and policy.are_equals(other, self.unit)
        return is_early or policy.goes_before(other, self.unit)

    def _ends_in_time(self, other: Unit, now: float) -> bool:
        if self.earliest_start is None or not self.rows:
            return False
        runtime = other.runtime
        return runtime is not None and now + runtime <= self.earliest_start
