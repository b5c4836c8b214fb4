"""What evictions would do to the gangs of the victims."""

from collections.abc import Collection, Container, Iterable

from muster.engine.gangs.membership import Gang, Gangs
from muster.engine.gangs.quorum import Surplus
from muster.framework.gang import DEFAULT_RULES
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class PlacedGang:
    """A gang that has members in place. No question costs more than the pods that it is asked about."""

    def __init__(self, members: list[Placement], surplus: Surplus, goes_whole: bool) -> None:
        self.members = members
        """Those that are not leaving."""
        self.goes_whole = goes_whole
        """Whether all are evicted if it is pushed below its quorum."""
        self.taken: set[Placement] = set()
        """The members that the plan has evicted so far."""
        self._surplus = surplus

    def remaining(self) -> list[Placement]:
        return [member for member in self.members if member not in self.taken]

    def take(self, member: Placement) -> None:
        self.taken.add(member)
        self._surplus = self._surplus.without(member.pod)

    def give_back(self, member: Placement) -> None:
        self.taken.remove(member)
        self._surplus = self._surplus.without(member.pod, -1)

    def is_broken_without(self, members: Iterable[Placement]) -> bool:
        """Whether it lacks its quorum without these, and without those that are taken."""
        surplus = self._surplus
        for member in members:
            surplus = surplus if member in self.taken else surplus.without(member.pod)
        return not surplus.has_quorum

    def spares(self, offered: Iterable[Placement]) -> list[Placement]:
        """As many of `offered`, from the first, as it can lose besides those taken, and keep its quorum."""
        surplus, spares = self._surplus, []
        for member in offered:
            if (smaller := surplus.without(member.pod)).has_quorum:
                surplus = smaller
                spares.append(member)
        return spares


class PlacedGangs:
    """Each gang as it was when first asked about in this attempt."""

    def __init__(self, cluster: Cluster, gangs: Gangs, held: Container[str], frameworks: Frameworks) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._held = held
        self._frameworks = frameworks
        self._known: dict[Gang, PlacedGang | None] = {}

    def of(self, placement: Placement) -> PlacedGang | None:
        """None for a pod that answers for itself alone. Ask before any of its gang is taken away."""
        gang = self._gangs.by_member.get(placement.pod.uid)
        if gang is None or placement.leaves_by is not None:
            return None
        if gang not in self._known:
            self._known[gang] = self._look_at(gang, placement.pod)
        return self._known[gang]

    def is_member(self, placement: Placement) -> bool:
        """Whether the pod names a gang, which may come to count as one while the pod stays as it is."""
        return placement.pod.uid in self._gangs.by_member

    def broken_by(self, victims: Collection[Placement]) -> list[PlacedGang]:
        """The gangs of these victims that would lack their quorum without them."""
        losses: dict[PlacedGang, dict[Placement, None]] = {}
        for victim in victims:
            if gang := self.of(victim):
                losses.setdefault(gang, {})[victim] = None
        return [gang for gang, lost in losses.items() if gang.is_broken_without(lost)]

    def _look_at(self, gang: Gang, pod: Pod) -> PlacedGang | None:
        spec, framework = gang.spec, self._frameworks.get(pod.scheduler_name)
        rules = framework.gang_rules if framework else DEFAULT_RULES
        if spec is None or spec.fault or rules is None:
            return None
        placements = (self._cluster.placements.get(uid) for uid in gang.members if uid not in self._held)
        members = [each for each in placements if each and each.leaves_by is None]
        counted = [*(each.pod for each in members), *gang.census().succeeded]
        return PlacedGang(members, Surplus.of(spec, counted), rules.evict_broken_gangs)
