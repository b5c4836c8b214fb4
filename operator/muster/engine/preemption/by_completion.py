"""Clearing by completion: which batch pods a gang should wait out."""

import math
from collections.abc import Callable

from muster.engine.placement.clearing import Clearing, Cost, VictimCandidates, YieldingHolds
from muster.engine.placement.member import Effort, Member
from muster.engine.preemption.by_eviction import EvictionClearing
from muster.state.arrays import Mask
from muster.state.cluster import Cluster
from muster.state.nodes import NodeInfo
from muster.state.occupants import Occupants
from muster.state.placement import Placement

_ENOUGH_OPTIONS = 200


class CompletionClearing(Clearing):
    """Chooses the room for a reservation: that which will be free soonest.

    Pods that the gang may preempt cost nothing here: it will, once the others have ended.
    """

    waits = True

    def __init__(
        self,
        cluster: Cluster,
        holds: YieldingHolds,
        effort: Effort,
        now: float,
        will_end: Callable[[Placement], bool],
        preemption: EvictionClearing | None,
        only: Mask,
        looks_at_all: bool,
    ) -> None:
        super().__init__(cluster, holds, effort, now)
        self._will_end = will_end
        self._preemption = preemption
        self._looks_at_all = looks_at_all
        self._evictable: set[Placement] = set()
        occupants = cluster.index(Occupants)
        self.candidates = occupants.batch() | occupants.leaving()
        if preemption and self.candidates.any():
            self.candidates |= preemption.rights.nodes()
        self.candidates &= only

    def awaited(self, victims: list[Placement]) -> list[Placement]:
        return [victim for victim in victims if victim not in self._evictable]

    def serves(self, member: Member) -> bool:
        return self._preemption is None or self._preemption.serves(member)

    def ending_on(self, info: NodeInfo) -> list[Placement]:
        return [
            each for each in info.placements.values() if each not in self._evictable and self._will_end(each)
        ]

    def rows(self, member: Member, allowed: Mask) -> tuple[list[int], int]:
        rows: list[int] = (self.candidates & allowed).nonzero()[0].tolist()
        return rows, len(allowed) if self._looks_at_all else _ENOUGH_OPTIONS

    def candidates_on(self, member: Member, info: NodeInfo) -> VictimCandidates:
        groups = self._preemption.candidates_on(member, info).groups if self._preemption else []
        evictable = [each for group in groups for each in group if each.leaves_by is None]
        self._evictable.update(evictable)
        ending = sorted(self.ending_on(info), key=self._end, reverse=True)
        return VictimCandidates([[each] for each in (*ending, *evictable)])

    def cost(self, victims: list[Placement], candidates: VictimCandidates | None = None) -> Cost:
        awaited = self.awaited(victims)
        last, youngest = max(map(self._end, awaited), default=(0, 0))
        return (0, last, len(awaited), len(victims), youngest)

    def regroup(self, victims: list[Placement]) -> list[list[Placement]]:
        return [[victim] for victim in sorted(victims, key=self._end, reverse=True)]

    def _end(self, placement: Placement) -> tuple[float, float]:
        """Of pods that do not say when they end, the one that has run longest is taken to end first."""
        ends_by = placement.ends_by
        return (math.inf if ends_by is None else ends_by, placement.pod.started or placement.placed_at)
