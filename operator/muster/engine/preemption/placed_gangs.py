"""What evictions would do to the gangs of the victims."""

from collections.abc import Collection, Container, Iterable

from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.gangs.quorum import Headcount
from muster.engine.gangs.segments import SegmentKey, segment_of
from muster.framework.gang import DEFAULT_RULES
from muster.framework.runtime import Frameworks
from muster.objects.pod import Pod
from muster.objects.ranks import rank_of
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class PlacedGang:
    """A gang that has members in place. No question costs more than the pods that it is asked about."""

    def __init__(self, gang: Gang, members: list[Placement], headcount: Headcount, goes_whole: bool) -> None:
        self.gang = gang
        self.members = members
        """Those that are not leaving."""
        self.goes_whole = goes_whole
        """Whether all are evicted if it is pushed below its quorum."""
        self.taken: set[Placement] = set()
        """The members that the plan has evicted so far."""
        self._headcount = headcount
        self._segments: dict[Placement, list[Placement]] = {}
        by_key: dict[SegmentKey, list[Placement]] = {}
        for member in members if headcount.spec.segments else ():
            if key := segment_of(headcount.spec, member.pod):
                self._segments[member] = by_key.setdefault(key, [])
                by_key[key].append(member)

    def remaining(self) -> list[Placement]:
        return [member for member in self.members if member not in self.taken]

    def segment(self, member: Placement) -> list[Placement]:
        """The member, and those that go if it does although the gang keeps its quorum."""
        return self._segments.get(member) or [member]

    def counts(self, member: Placement) -> bool:
        """Whether the member stands alone, or its segment is whole."""
        return self._headcount.counts(member.pod)

    def take(self, member: Placement) -> None:
        self.taken.add(member)
        self._headcount.remove([member.pod])

    def give_back(self, member: Placement) -> None:
        self.taken.remove(member)
        self._headcount.add([member.pod])

    def is_broken_without(self, members: Iterable[Placement]) -> bool:
        """Whether it lacks its quorum without these, and without those that are taken."""
        return not self._headcount.has_quorum_without(
            [each.pod for each in members if each not in self.taken]
        )

    def spares(self, offered: Iterable[list[Placement]]) -> list[list[Placement]]:
        """As many of `offered`, from the first, as it can lose besides those taken, and keep its quorum."""
        spares = []
        for group in offered:
            if self._headcount.has_quorum_without(pods := [each.pod for each in group]):
                self._headcount.remove(pods)
                spares.append(group)
        self._headcount.add(each.pod for group in spares for each in group)
        return spares


class PlacedGangs:
    """Each gang as it was when first asked about in this attempt. Another scheduler's pods are not of it."""

    def __init__(self, cluster: Cluster, gangs: Gangs, held: Container[str], frameworks: Frameworks) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._held = held
        self._frameworks = frameworks
        self._known: dict[tuple[Gang, str], PlacedGang | None] = {}

    def of(self, placement: Placement) -> PlacedGang | None:
        """None for a pod that answers for itself alone. Ask before any of its gang is taken away."""
        gang = self._gangs.by_member.get(placement.pod.uid)
        if gang is None or placement.leaves_by is not None:
            return None
        if (key := (gang, placement.pod.scheduler_name)) not in self._known:
            self._known[key] = self._look_at(gang, placement.pod)
        return self._known[key]

    def is_member(self, placement: Placement) -> bool:
        """Whether the pod names a gang, which may come to count as one while the pod stays as it is."""
        return placement.pod.uid in self._gangs.by_member

    def with_segments(self, victims: Iterable[Placement]) -> list[Placement]:
        """These victims, and the rest of their segments."""
        found: dict[Placement, None] = {}
        for victim in victims:
            if victim not in found and (gang := self.of(victim)):
                found.update(dict.fromkeys(gang.segment(victim)))
            found[victim] = None
        return list(found)

    def with_companions(self, victims: Iterable[Placement]) -> list[Placement]:
        """These victims, and all that must go if they do."""
        going = self.with_segments(victims)
        whole = (gang for gang in self.broken_by(going) if gang.goes_whole)
        return list(dict.fromkeys((*going, *(each for gang in whole for each in gang.remaining()))))

    def units(self, victims: Collection[Placement]) -> list[list[Placement]]:
        """These victims, with those together that go only together: a broken gang's, or a segment's."""
        broken, units = self.broken_by(victims), dict[object, list[Placement]]()
        for victim in victims:
            gang = self.of(victim)
            units.setdefault(
                gang if gang in broken else gang.segment(victim)[0] if gang else victim, []
            ).append(victim)
        return list(units.values())

    def spare_rank(self, victim: Placement, broken: Collection[PlacedGang]) -> int:
        """The rank of a spare member, and otherwise 0. A job that scales down drops its last ranks."""
        gang = self.of(victim)
        if gang is None or gang in broken or gang.gang.spec is None:
            return 0
        rank = rank_of(victim.pod, gang.gang.spec.rank_label)
        return rank.number if rank else 0

    def losses(self, victims: Iterable[Placement]) -> dict[PlacedGang, list[Placement]]:
        """These victims, which are distinct, by gang."""
        losses: dict[PlacedGang, list[Placement]] = {}
        for victim in victims:
            if gang := self.of(victim):
                losses.setdefault(gang, []).append(victim)
        return losses

    def broken_by(self, victims: Collection[Placement]) -> list[PlacedGang]:
        """The gangs of these victims that would lack their quorum without them."""
        return [gang for gang, lost in self.losses(victims).items() if gang.is_broken_without(lost)]

    def _look_at(self, gang: Gang, pod: Pod) -> PlacedGang | None:
        spec, framework = gang.spec, self._frameworks.get(pod.scheduler_name)
        rules = framework.gang_rules if framework else DEFAULT_RULES
        if spec is None or spec.fault or rules is None:
            return None
        placements = (self._cluster.placements.get(uid) for uid in gang.members if uid not in self._held)
        members = [
            each
            for each in placements
            if each and each.leaves_by is None and each.pod.scheduler_name == pod.scheduler_name
        ]
        headcount = Headcount(spec, [*(each.pod for each in members), *gang.census().ended])
        return PlacedGang(gang, members, headcount, rules.evict_broken_gangs)
