"""A search for nodes for enough whole segments. It chooses segments and domains; a Search places each."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from muster.engine.gangs.quorum import Headcount, Need
from muster.engine.gangs.segments import Segment
from muster.engine.placement.clearing import Cost
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Member, Plan
from muster.engine.placement.search import Search
from muster.engine.placement.topology import Topology
from muster.objects.group import GangSpec
from muster.state.arrays import Mask
from muster.state.cluster import Cluster, Transaction

_COMPARED_DOMAINS = 8


@dataclass(eq=False)
class PlannedSegment:
    """A segment during one attempt."""

    segment: Segment
    classes: list[EquivalenceClass]
    """Its own members, by class."""
    anchors: list[int]
    """The rows of the rest of it, which is placed already."""

    @property
    def members(self) -> list[Member]:
        return [member for alike in self.classes for member in alike.members]


@dataclass(eq=False)
class AlikeSegments:
    """Segments that could swap places, in the order in which they are to be placed."""

    segments: list[PlannedSegment] = field(default_factory=list)
    placed: int = 0
    too_small: set[int] = field(default_factory=set)
    """The domains that one has not fitted in since the search last went back, each by its first row."""


def alike_segments(
    segments: list[Segment], classes: list[EquivalenceClass], cluster: Cluster
) -> list[AlikeSegments]:
    """Of the segments whose members are all in `classes`: the partly bound first, then the large."""
    members = {
        member.pod.uid: (index, member) for index, alike in enumerate(classes) for member in alike.members
    }
    found: dict[object, AlikeSegments] = {}
    for segment in segments:
        if not all(pod.uid in members for pod in segment.pods):
            continue
        own: dict[int, EquivalenceClass] = {}
        for index, member in sorted((members[pod.uid] for pod in segment.pods), key=lambda each: each[0]):
            own.setdefault(index, EquivalenceClass([], None)).members.append(member)
        anchors = [at.row for pod in segment.placed if (at := cluster.placements.get(pod.uid))]
        key = (segment.rule, tuple(anchors), tuple((index, len(each.members)) for index, each in own.items()))
        found.setdefault(key, AlikeSegments()).segments.append(
            PlannedSegment(segment, list(own.values()), anchors)
        )
    for each in found.values():
        each.segments.sort(key=lambda planned: not planned.classes[0].sample.preferred_node)
    return sorted(found.values(), key=_urgency)


def _urgency(alike: AlikeSegments) -> tuple[bool, int]:
    first = alike.segments[0]
    return (False, len(first.segment.pods)) if first.anchors else (True, -len(first.segment.pods))


@dataclass(kw_only=True)
class SegmentSearch(Search):
    """Depth first, a segment at each level. It tries other domains before other arrangements within them."""

    cluster: Cluster
    segments: list[AlikeSegments]
    headcount: Headcount
    coming: Mask | None = None
    """The nodes that pods are leaving."""

    def __post_init__(self) -> None:
        self._is_monotone = not any(alike.sample.attempt.distant for alike in self.classes)
        self._is_uniform = len(self.classes) == 1 and self._is_monotone
        self.is_exact = False
        self._failed: set[Hashable] = set()
        self._class_of = {member: alike for alike in self.classes for member in alike.members}
        self._comparing_until = self.effort.spent

    @property
    def missing(self) -> int:
        return 0 if self.headcount.has_quorum else self.headcount.need.total

    def run(self, transaction: Transaction, budget: int) -> Plan | None:
        self._comparing_until = self.effort.spent + budget
        # Segments of one rule whose members are all alike: no other choice does better than the first.
        is_greedy = self._is_uniform and len({each.segments[0].segment.rule for each in self.segments}) == 1
        for rearranges in (False,) if self._is_uniform else (False, True):
            self._failed.clear()
            if self._descend(transaction, 0 if is_greedy else budget, rearranges):
                return self.plan()
            if self.gave_up or is_greedy or not budget:
                break
        return None

    def at_most(self) -> int:
        hoped = [
            pod
            for alike in self.segments
            if (rest := alike.segments[alike.placed :])
            for planned in rest[: len(rest) if self.clearing else self._topology(rest[0]).times()]
            for pod in planned.segment.pods
        ]
        return self.missing if self.headcount.has_quorum_with(hoped) else 0

    def stuck(self) -> Member:
        return self.stuck_segment().classes[0].sample

    def stuck_segment(self) -> PlannedSegment:
        """A segment that was wanted where the search ended."""
        alike = next(iter(self._wanted()), self.segments[0])
        return alike.segments[min(alike.placed, len(alike.segments) - 1)]

    def _descend(self, transaction: Transaction, budget: int, rearranges: bool) -> bool:
        levels: list[Iterator[None]] = []
        limit = None
        while not self.headcount.has_quorum:
            is_hopeless = limit is not None and (self._arrangement() in self._failed or not self.at_most())
            levels.append(iter(()) if is_hopeless else self._moves(transaction, budget, rearranges))
            while next(levels[-1], True):
                limit = self.effort.spent + budget if limit is None else limit
                levels.pop()
                self.gave_up |= bool(budget and levels) and self.effort.spent > limit
                if self.gave_up or not (budget and levels):
                    return False
                self._failed.add(self._arrangement())
                for alike in self.segments:
                    alike.too_small.clear()
        return True

    def _moves(self, transaction: Transaction, budget: int, rearranges: bool) -> Iterator[None]:
        """Each way to place one more segment. It is in place until the next is asked for."""
        wanted = self._wanted()
        # One that the quorum does not need may be what another must be placed beside.
        spare = [] if self._is_monotone else [each for each in self._unplaced() if each not in wanted]
        for alike in (*wanted, *spare):
            planned = alike.segments[alike.placed]
            for domain in self._domains(alike, transaction):
                search = self._search(planned, domain)
                search.is_exact &= not rearranges
                has_fitted = False
                while search.run(transaction, max(budget // 4, 1)):
                    has_fitted = True
                    self._enter(alike, search)
                    yield
                    self._leave(alike, search)
                    if not (rearranges and search.retreat(transaction)):
                        break
                search.undo_all(transaction)
                self.gave_up |= search.gave_up and rearranges
                if self._is_monotone and not has_fitted:
                    alike.too_small.add(int(domain.argmax()))

    def _unplaced(self) -> list[AlikeSegments]:
        return [each for each in self.segments if each.placed < len(each.segments)]

    def _wanted(self) -> list[AlikeSegments]:
        return [
            each
            for each in self._unplaced()
            if self.headcount.is_helped_by(each.segments[each.placed].segment.pods)
        ]

    def _enter(self, alike: AlikeSegments, search: Search) -> None:
        self.headcount.add(alike.segments[alike.placed].segment.pods)
        alike.placed += 1
        self.steps += search.steps

    def _leave(self, alike: AlikeSegments, search: Search) -> None:
        del self.steps[-len(search.steps) :]
        alike.placed -= 1
        self.headcount.remove(alike.segments[alike.placed].segment.pods)

    def _arrangement(self) -> Hashable:
        self.effort.charge(0, len(self.steps) // 64)
        taken = Counter((self._class_of[step.member], step.placement.row) for step in self.steps)
        return hash((frozenset(taken.items()), *(each.placed for each in self.segments)))

    # Domains

    def _topology(self, planned: PlannedSegment) -> Topology:
        self.effort.charge(1, 2 * len(planned.classes))
        spec, size = GangSpec(required_topology=planned.segment.topology), len(planned.segment.pods)
        return Topology(self.cluster.nodes, spec, planned.classes, size, planned.anchors, self.scope)

    def _domains(self, alike: AlikeSegments, transaction: Transaction) -> Iterator[Mask]:
        """Where it was last planned; those with free room, tightest first; then those that can be cleared."""
        planned = alike.segments[alike.placed]
        if not planned.segment.topology:
            yield self.scope
            return
        topology, seen = self._topology(planned), set[int]()

        def untried(domains: Iterator[Mask]) -> Iterator[Mask]:
            for domain in domains:
                if (first := int(domain.argmax())) not in seen and first not in alike.too_small:
                    seen.add(first)
                    yield domain

        if info := self.cluster.nodes.find(planned.classes[0].sample.preferred_node):
            preferred = np.zeros_like(self.scope)
            preferred[info.row] = True
            yield from untried(
                each for each in islice(topology.roomiest_first(preferred), 1) if each[info.row]
            )
        yield from untried(topology.scopes())
        if self.clearing:
            rest = untried(topology.roomiest_first(self.coming))
            yield from self._cheapest_first(alike, rest, transaction)
            yield from rest

    def _cheapest_first(
        self, alike: AlikeSegments, domains: Iterator[Mask], transaction: Transaction
    ) -> list[Mask]:
        """As many of `domains` as there is budget to compare."""
        assert self.clearing
        costs: list[tuple[Cost, Mask]] = []
        while len(costs) < _COMPARED_DOMAINS and self.effort.spent < self._comparing_until:
            if (domain := next(domains, None)) is None:
                break
            search = self._search(alike.segments[alike.placed], domain)
            plan = search.run(transaction, 1)
            search.undo_all(transaction)
            if plan or not search.is_exact:
                costs.append((self.clearing.cost(plan.victims) if plan else (np.inf,), domain))
            else:
                alike.too_small.add(int(domain.argmax()))
        return [domain for _, domain in sorted(costs, key=lambda each: each[0])]

    def _search(self, planned: PlannedSegment, domain: Mask) -> Search:
        need = Need(len(planned.segment.pods))
        return Search(
            planned.classes,
            need,
            domain,
            self.selector,
            self.effort,
            self.now,
            self.clearing,
            self.pack,
            self.is_early,
            outer_steps=self.steps,
        )
