"""What evictions would do to the gangs of the victims."""

from collections.abc import Collection, Container
from dataclasses import dataclass

from muster.engine.gangs.membership import Gang, Gangs
from muster.engine.gangs.quorum import need, roles_of
from muster.framework.gang import DEFAULT_RULES
from muster.framework.runtime import Frameworks
from muster.objects.group import GangSpec
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement


@dataclass(eq=False)
class PlacedGang:
    """A gang that has members in place."""

    gang: Gang
    spec: GangSpec
    members: list[Placement]
    """Those that are not leaving."""
    succeeded: list[Pod]
    goes_whole: bool

    def is_broken_without(self, gone: Container[Placement]) -> bool:
        staying = (member.pod for member in self.members if member not in gone)
        return need(self.spec, (*staying, *self.succeeded)).total > 0

    def spares(self, offered: list[Placement], gone: Container[Placement]) -> list[Placement]:
        """As many of `offered`, from the first, as the gang can lose besides `gone` and keep its quorum."""
        staying = [member.pod for member in self.members if member not in gone] + self.succeeded
        surplus = len(staying) - self.spec.min_member
        by_role = [
            sum(role.selector.matches(pod.labels) for pod in staying) - role.min_member
            for role in self.spec.roles
        ]
        spares: list[Placement] = []
        for member in offered if min(by_role, default=0) >= 0 else ():
            roles = roles_of(self.spec.roles, member.pod)
            if len(spares) < surplus and all(by_role[role] > 0 for role in roles):
                spares.append(member)
                for role in roles:
                    by_role[role] -= 1
        return spares


class PlacedGangs:
    """Each gang as it was when first asked about in this attempt."""

    def __init__(
        self,
        cluster: Cluster,
        gangs: Gangs,
        held: Container[str],
        frameworks: Frameworks,
    ) -> None:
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
            self._known[gang] = self._take(gang, placement.pod)
        return self._known[gang]

    def is_member(self, placement: Placement) -> bool:
        """Whether the pod names a gang, which may come to count as one while the pod stays as it is."""
        return placement.pod.uid in self._gangs.by_member

    def broken_by(self, victims: Collection[Placement], gone: Collection[Placement] = ()) -> list[PlacedGang]:
        """The gangs of these victims that would lack their quorum without them."""
        placed_gangs = {placed: None for victim in victims if (placed := self.of(victim))}
        lost = {*victims, *gone} if placed_gangs else set()
        return [placed for placed in placed_gangs if placed.is_broken_without(lost)]

    def _take(self, gang: Gang, pod: Pod) -> PlacedGang | None:
        spec, framework = gang.spec, self._frameworks.get(pod.scheduler_name)
        rules = framework.gang_rules if framework else DEFAULT_RULES
        if spec is None or spec.fault or rules is None:
            return None
        placements = (self._cluster.placements.get(uid) for uid in gang.members if uid not in self._held)
        members = [each for each in placements if each and each.leaves_by is None]
        return PlacedGang(gang, spec, members, gang.census().succeeded, rules.evict_broken_gangs)
