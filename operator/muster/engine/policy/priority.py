"""The rules of rank by PriorityClass, and the same as numbers."""

import math
import struct
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from muster.engine.gangs.membership import Gangs
from muster.engine.unit import GangUnit, Unit
from muster.objects.pod import Pod
from muster.state.arrays import Mask, Rows
from muster.state.cluster import Cluster
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_RANK_NUMBERS = 7
RANK_DTYPE = f"S{8 * _RANK_NUMBERS}"
_SIGN = 1 << 63


@lru_cache(maxsize=4096)
def encode_rank(numbers: tuple[float, ...]) -> bytes:
    """Bytes that sort as the tuple does, so that NumPy can compare many ranks at once."""
    count = min(len(numbers), _RANK_NUMBERS)
    words = struct.unpack(f">{count}Q", struct.pack(f">{count}d", *(each + 0.0 for each in numbers[:count])))
    return struct.pack(f">{count}Q", *(word ^ (2 * _SIGN - 1 if word & _SIGN else _SIGN) for word in words))


class Terms(NamedTuple):
    """To whom a placed pod's room gives way, as numbers. It may be generous, and must never be strict."""

    rank: bytes
    """It gives way to a claimant of smaller rank,"""
    needs_eviction: bool
    """if that one preempts, or else if that one displaces holds."""
    ends: bool = False
    """Whether a claimant that reserves can wait for it to end."""
    open_to: float = math.inf
    """A priority to which it gives way whatever the rank."""
    lent_until: float = -math.inf
    """It gives way to a claimant that ends by then."""
    owner: int = 0
    """It gives way to the unit that it is held for."""
    team: int = 0
    """The number of its TeamQueue. To a claimant of another, neither `rank` nor `open_to` applies:"""
    standing: float = math.inf
    """it gives way to a greater standing."""


class Claimant(NamedTuple):
    """A unit that wants room, as the numbers that are compared with Terms."""

    rank: bytes
    level: float
    runtime: float
    preempts: bool
    displaces: bool
    reserves: bool
    owner: int
    team: int = 0
    standing: float = 0.0


class Worth(NamedTuple):
    """What a victim is worth to keep."""

    priority: float
    work: float


@dataclass
class EvictionRights:
    """The pods that one unit may evict, in one attempt."""

    unit: Unit
    priority: int
    equals: set[Placement]
    """The pods of its own priority that it may evict all the same."""
    held: Container[str]
    """The UIDs of the pods that room is only held for, which are not there to be evicted."""
    protected: Container[str]
    """The UIDs of the pods that the API server has refused to delete."""
    occupants: Occupants

    retry_at = math.inf
    """When time alone may give it more."""

    def for_reserving(self) -> "EvictionRights":
        """Those that a reservation can count on."""
        return self

    def allows(self, placement: Placement) -> bool:
        is_outranked = placement.pod.priority < self.priority or placement in self.equals
        return is_outranked and not (self.exempts(placement) or placement.pod.uid in self.protected)

    def allows_along(self, placement: Placement) -> bool:
        """Whether the pod may go with a member of its gang that it `allows`."""
        return self.allows(placement)

    def exempts(self, placement: Placement) -> bool:
        """Whether the pod is only held for, or is of the unit's own gang."""
        uid, gang = placement.pod.uid, self.unit.gang
        return uid in self.held or (gang is not None and uid in gang.members)

    def nodes(self) -> Mask:
        """The nodes that may have a pod that it allows."""
        mask = self.occupants.below(self.priority)
        mask[[placement.row for placement in self.equals]] = True
        return mask

    def key(self) -> Hashable | None:
        """Equal for units with the same rights. None if they are this unit's alone."""
        return None if self.equals or self.unit.follows_placed_members else self.priority


class PriorityPolicy:
    """The rules of rank, by PriorityClass.

    - A unit may evict pods of lower priority, and take room that is held for units of lower priority.
    - It may also evict an equal that has borrowed its reservation, and overrun.
    - A gang may also evict a younger equal that is partly bound and has never started. A broken gang may
      evict one that is broken too, and due to restart.
    - Among equals, the one that is first in the queue has the first claim on a reservation.
    - A unit never evicts its own gang's members, or a pod whose deletion has lately been refused.
    """

    def __init__(self, cluster: Cluster, gangs: Gangs) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._lowest_attempted: int | None = None
        self._protected: set[str] = set()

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

    def outranks_any_on(self, unit: Unit, rows: Rows) -> bool:
        occupants = self._cluster.index(Occupants)
        return occupants.any_below(unit.priority) and bool(occupants.below(unit.priority)[rows].any())

    def eviction_rights(
        self, unit: Unit, overrun: Iterable[Placement], held: Container[str]
    ) -> list[EvictionRights]:
        """`overrun` are the backfillers that should have left the unit's reservation by now.

        If a gang's high members cannot start it alone, the low ones join in, with the rights of the lowest.
        """
        candidates = list(overrun)
        if isinstance(unit, GangUnit):
            due = (each for each in self._gangs.broken if each.may_restart and unit.partly_bound)
            for rival in (*self._gangs.half_started, *due):
                if rival is not unit.gang and rival.seniority() > unit.gang.seniority():
                    candidates += filter(None, map(self._cluster.placements.get, rival.members))
        equals = {each for each in candidates if each.pod.priority == unit.priority}
        rights = EvictionRights(
            unit, unit.priority, equals, held, self._protected, self._cluster.index(Occupants)
        )
        lowest = min([pod.priority for pod in unit.pods])
        return (
            [rights, replace(rights, priority=lowest, equals=set())] if lowest < unit.priority else [rights]
        )

    def may_move(self, unit: Unit, pod: Pod) -> bool:
        return pod.priority <= unit.priority and self.may_be_deleted(pod)

    def may_be_deleted(self, pod: Pod) -> bool:
        return pod.uid not in self._protected

    def protect(self, uid: str, is_protected: bool) -> None:
        (self._protected.add if is_protected else self._protected.discard)(uid)

    # The same rules as numbers, for counting room

    def claimant(
        self, unit: Unit, *, preempts: bool = False, reserves: bool = False, has_hold: bool = False
    ) -> Claimant:
        """With `has_hold`, what is held for the unit counts as its room."""
        runtime = None if reserves else unit.runtime
        return Claimant(
            # One number short of a hold's, so that a key that is too long to compare counts as going first.
            rank=encode_rank((-unit.priority, *unit.key)[: _RANK_NUMBERS - 1]),
            level=-math.inf if reserves else unit.priority,
            runtime=math.inf if runtime is None else runtime,
            preempts=preempts,
            displaces=True,
            reserves=reserves,
            owner=id(unit) if has_hold else -1,
        )

    def rank_in_order(self, unit: Unit) -> bytes:
        """The rank that those beat which go before the unit."""
        return encode_rank((-unit.priority, *unit.key))

    def rank_by_priority(self, unit: Unit) -> bytes:
        """The rank that those beat which outrank the unit."""
        return _pod_terms(unit.priority, False, False).rank

    def terms(self, placement: Placement) -> Terms:
        """Of a pod that is bound, or being bound."""
        pod, gang = placement.pod, self._gangs.by_member.get(placement.pod.uid)
        if placement.leaves_by is not None:
            return _LEAVING
        ends = pod.is_batch and not (gang and gang.is_broken)
        if pod.uid in self._protected:
            return Terms(b"", needs_eviction=True, ends=ends)
        return _pod_terms(pod.priority, self._yields_to_equals(pod), ends)

    def _yields_to_equals(self, pod: Pod) -> bool:
        gang = self._gangs.by_member.get(pod.uid)
        return gang is not None and (gang.may_restart or gang in self._gangs.half_started)


_LEAVING = Terms(encode_rank((math.inf,)), needs_eviction=True, ends=True)


@lru_cache(maxsize=1024)
def _pod_terms(priority: int, yields_to_equals: bool, ends: bool) -> Terms:
    return Terms(encode_rank((-priority, math.inf) if yields_to_equals else (-priority,)), True, ends)
