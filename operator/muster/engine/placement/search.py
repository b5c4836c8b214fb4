"""A backtracking search for nodes for enough of a unit's members.

Each step places one member of the most constrained class that has anywhere to go, so a member that
depends on another simply waits for it. An arrangement is how many of each class are on each node. One
that has led nowhere is remembered, which spares the search every other order of the same steps.

Members that need each other form a ring. One of them goes ahead of its partner, and the next steps must
close the ring. A member that finds no room may have the others' choices, such as devices, revised.
"""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from muster.engine.gangs.quorum import Need
from muster.engine.placement.clearing import Clearing, NodeOptions
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import MAX_VAIN_REVISING, Effort, Member, Plan
from muster.engine.placement.selection import HostSelector
from muster.framework.fellows import Revisions, Rings
from muster.state.arrays import Mask
from muster.state.cluster import Transaction
from muster.state.placement import Placement


@dataclass(eq=False)
class Progress:
    """How far the search has got with one equivalence class."""

    alike: EquivalenceClass
    allowed: Mask
    limit: int
    """No arrangement has more of the class than this."""
    placed: int = 0
    pool: NodeOptions | None = None
    tokens: dict[int, int] = field(default_factory=dict)
    """For each row that has been tried, what a member on it adds to an arrangement's fingerprint."""
    ring_tokens: dict[int, int] = field(default_factory=dict)
    """The same for a member that is placed as part of a ring."""
    revisions: Revisions = field(default_factory=Revisions)


class OpenRing(NamedTuple):
    """What a member that has gone ahead of its partner waits for."""

    partners: list[Progress]
    """One member of any of these closes the ring."""
    beside: Mask
    """Where that member must go."""
    links: list[Progress]
    """The classes that the partner may need first, and that have no member in the ring yet."""


class Step(NamedTuple):
    progress: Progress
    member: Member
    placement: Placement
    victims: list[Placement]
    checkpoint: int
    revised: dict[int, Placement]
    """The placements that earlier steps, by position, had before this one."""
    is_ahead: bool
    ring: OpenRing | None
    """The one that is open after this step."""


@dataclass
class Search:
    classes: list[EquivalenceClass]
    need: Need
    scope: Mask
    selector: HostSelector
    effort: Effort
    now: float
    clearing: Clearing | None = None
    """With it, a member that finds no free room may have pods cleared out of its way."""
    pack: bool = False
    is_early: bool = False
    """Whether the room is not free yet, though there is no clearing to do."""
    gave_up: bool = False
    steps: list[Step] = field(default_factory=list)
    outer_steps: list[Step] = field(default_factory=list)
    """Those of a search that this one is part of. They come first, and their choices may be revised too."""

    def __post_init__(self) -> None:
        self._progress = [
            Progress(alike, self._allowed(alike.sample), len(alike.members)) for alike in self.classes
        ]
        self._role_needs = list(self.need.by_role)
        self._fingerprint = 0
        self._is_greedy = False
        self._dead_ends: set[int] = set()
        self._exhausted: Mask | None = None
        """The neighbourhoods that the members have been drawn into, and found too small."""
        # Identical members that only compete for their nodes' room: no order does better than another.
        self.is_exact = len(self.classes) == 1 and not self.classes[0].sample.attempt.distant

    @property
    def missing(self) -> int:
        """The fewest steps that could complete the quorum."""
        return max(
            self.need.total - len(self.steps),
            sum(needed for needed in self._role_needs if needed > 0),
            1 if self._ring else 0,
        )

    @property
    def _ring(self) -> OpenRing | None:
        return self.steps[-1].ring if self.steps else None

    @cached_property
    def _rings(self) -> Rings:
        attempts = [alike.sample.attempt for alike in self.classes]
        self.effort.charge(0, sum(each.partner_filter is not None for each in attempts) ** 2 // 32)
        return Rings(attempts)

    def run(self, transaction: Transaction, budget: int) -> Plan | None:
        """A plan is left in the transaction. `budget` limits the work after the first dead end."""
        limit, self._is_greedy = None, not budget
        while self.missing:
            if self._advance(transaction):
                continue
            limit = self.effort.spent + budget if limit is None else limit
            if (
                self.is_exact
                or not budget
                or not (self._start_over(transaction) or self.retreat(transaction))
            ):
                return None
            if self.effort.spent > limit:
                self.gave_up = True
                return None
        return self.plan()

    def plan(self) -> Plan:
        victims = [victim for step in self.steps for victim in step.victims]
        return Plan([step.member for step in self.steps], [step.placement for step in self.steps], victims)

    def at_most(self) -> int:
        """An upper bound on how many of the missing members can be placed."""
        self.effort.charge(len(self._progress), 2 * len(self._progress))
        by_role = [0] * len(self._role_needs)
        total = 0
        for progress in self._progress:
            room = progress.limit - progress.placed
            if room and self.clearing is None:
                attempt = progress.alike.members[progress.placed].attempt
                rows = (attempt.locally_feasible() & progress.allowed).nonzero()[0]
                # What the members so far have chosen sets no limit, if it can be revised.
                capacity = attempt.capacity(
                    rows, without=attempt.revisable if self.steps or self.outer_steps else ()
                )
                room = min(room, int(capacity.sum()))
            total += room
            if progress.alike.role is not None:
                by_role[progress.alike.role] += room
        lacking = sum(max(needed - room, 0) for needed, room in zip(self._role_needs, by_role, strict=True))
        return min(total, self.missing - lacking)

    def stuck(self) -> Member:
        """A member that was wanted where the search ended."""
        ring = self._ring
        wanted = iter(ring.links + ring.partners) if ring else filter(self._is_wanted, self._progress)
        progress = next(wanted, self._progress[0])
        return progress.alike.members[min(progress.placed, len(progress.alike.members) - 1)]

    def reassign(self, members: list[Member]) -> None:
        """Give each step to another member of its class."""
        self.steps = [step._replace(member=each) for step, each in zip(self.steps, members, strict=True)]

    def undo_all(self, transaction: Transaction) -> None:
        while self.steps:
            self._undo(transaction)

    def place_again(self, index: int, wish: Placement) -> Placement | None:
        """Free room for the member of a step, which is not in place: as wished if it fits, or elsewhere.

        It may be ahead of its partner, as may one whose partner was a victim. The caller must check that.
        """
        step, row = self.steps[index], wish.row
        member = step.member
        self.effort.charge(1, 2)
        if not member.attempt.has_room(row):
            with member.attempt.ahead_of_partner():
                may_stay = member.attempt.partner_filter is not None and member.attempt.has_room(row)
            if not (may_stay and step.is_ahead):
                if len(rows := self.selector.feasible(member, step.progress.allowed)):
                    row = self.selector.choose(member, rows)
                elif not may_stay:
                    return None
        return Placement(member.pod, row, self.now, member.attempt.choices(row, wish.choices))

    def _allowed(self, member: Member) -> Mask:
        scope = self.scope if member.within is None else self.scope & member.within
        if member.verdict is None:
            return scope
        if self.clearing is None and not self.is_early:
            return scope & member.verdict.accepted
        # The extenders will be asked again, about the cleared nodes too, before anything is bound.
        barred: Mask = np.logical_or.reduce([~scope, *member.verdict.rejected.values()])
        return ~barred

    def _is_wanted(self, progress: Progress) -> bool:
        """Whether one more of the class would bring the quorum nearer."""
        role = progress.alike.role
        return progress.placed < len(progress.alike.members) and (
            (role is not None and self._role_needs[role] > 0)
            or self.missing > sum(needed for needed in self._role_needs if needed > 0)
        )

    def _advance(self, transaction: Transaction) -> bool:
        if ring := self._ring:
            return any(self._try(each, transaction, self.clearing) for each in ring.partners + ring.links)
        if any(
            self._try(progress, transaction, self.clearing)
            for progress in filter(self._is_wanted, self._progress)
        ):
            return True
        wanted = list(filter(self._is_wanted, self._progress))
        if not any(progress.alike.sample.attempt.distant for progress in wanted):
            return False
        # A member that the quorum does not need may be what another must be placed beside.
        spare = [each for each in self._progress if each not in wanted and each.placed < each.limit]
        return (
            any(self._open_ring(each, transaction, self.clearing) for each in wanted)
            or any(self._try(each, transaction, None) for each in spare)
            or any(self._open_ring(each, transaction, None) for each in spare)
        )

    def _try(
        self,
        progress: Progress,
        transaction: Transaction,
        clearing: Clearing | None,
        ahead: Mask | None = None,
    ) -> bool:
        """Place one more of a class. With `ahead`, it goes to one of those rows, ahead of its partner."""
        if progress.placed == progress.limit:
            return False
        self.effort.charge(1, 4)
        member, ring = progress.alike.members[progress.placed], self._ring
        within = self._untried(
            progress, progress.ring_tokens if ring or ahead is not None else progress.tokens
        )
        if ahead is not None:
            within = within & ahead
        elif ring and progress in ring.partners:
            within = within & ring.beside
        checkpoint = transaction.checkpoint()
        victims: list[Placement] = []
        revised: dict[int, Placement] = {}
        rows = self.selector.feasible(member, within)
        if (
            not len(rows)
            and member.attempt.revisable
            and (revised := self._revise(progress, within, transaction))
        ):
            rows = self.selector.feasible(member, within)
        if len(rows):
            row = self.selector.choose(member, rows, self.pack, self._exhausted)
        elif clearing and (option := self._pool(progress, clearing, within).best(member)):
            row, victims = option.row, clearing.take(option, transaction)
        else:
            is_alone = progress.placed == len(self.steps) and within is progress.allowed
            if is_alone and clearing is self.clearing and not member.attempt.distant:
                progress.limit = progress.placed
            return False
        placement = Placement(member.pod, row, self.now, member.attempt.choices(row))
        transaction.place(placement)
        after = self._ring_after(progress, row, ahead is not None)
        step = Step(progress, member, placement, victims, checkpoint, revised, ahead is not None, after)
        self._count(step, 1)
        self.steps.append(step)
        return True

    def _open_ring(self, progress: Progress, transaction: Transaction, clearing: Clearing | None) -> bool:
        """Place a member ahead of its partner, where it has none yet and the rest of a ring might follow."""
        attempt, index = progress.alike.members[progress.placed].attempt, self._progress.index(progress)
        if not (attempt.partner_filter and (ring := self._rings.of(index))):
            return False
        self.effort.charge(0, len(ring))
        partners = {self._progress[each] for each in ring if self._rings.are_partners(index, each)}
        if all(each.placed == each.limit for each in partners):
            return False
        room = self._rings.room(index, lambda each: self._room(self._progress[each]))
        if self._is_greedy and not room.any():
            room = self.scope  # The search then ends at the member that lacks room, and can say why.
        taken = np.zeros_like(room)
        taken[[step.placement.row for step in self.steps if step.progress in partners]] = True
        with attempt.ahead_of_partner():
            return self._try(progress, transaction, clearing, room & ~attempt.beside(taken))

    def _room(self, progress: Progress) -> Mask:
        """The nodes that might take one more of a class."""
        attempt = progress.alike.sample.attempt
        room = attempt.usable() if self.clearing else attempt.locally_feasible()
        return room & progress.allowed & (progress.placed < progress.limit)

    def _ring_after(self, progress: Progress, row: int, is_ahead: bool) -> OpenRing | None:
        """The ring that is open once a member of this class is on the row."""
        if not is_ahead:
            if (ring := self._ring) is None or progress in ring.partners:
                return None
            return ring._replace(links=[each for each in ring.links if each is not progress])
        index, here = self._progress.index(progress), np.zeros_like(self.scope)
        here[row] = True
        ring = OpenRing([], progress.alike.sample.attempt.beside(here), [])
        for other in self._rings.of(index):
            if (each := self._progress[other]).placed < each.limit:
                (ring.partners if self._rings.are_partners(index, other) else ring.links).append(each)
        return ring

    def _revise(self, progress: Progress, within: Mask, transaction: Transaction) -> dict[int, Placement]:
        """Change earlier steps' choices so that one more of a class fits. Returns what those steps had."""
        member = progress.alike.members[progress.placed]
        fellows = [step.placement for step in self.outer_steps + self.steps]
        revisions = progress.revisions.find(member.attempt, within, fellows)
        while self.effort.vain_revising < MAX_VAIN_REVISING:
            if not (fellows and (revision := next(revisions, None))):
                return {}
            checkpoint = transaction.checkpoint()
            new = {old: Placement(old.pod, old.row, self.now, each) for old, each in revision.choices.items()}
            for old, placement in new.items():
                transaction.lift(old)
                transaction.place(placement)
            if new and len(self.selector.feasible(member, within)):
                self.effort.charge(1, 4 + revision.steps // 4)
                revised = {index: old for index, old in enumerate(fellows) if old in new}
                self._replace({index: new[old] for index, old in revised.items()})
                return revised
            transaction.rollback(checkpoint)
            self.effort.vain_revising += revision.steps
        self.gave_up = True
        return {}

    def _replace(self, placements: dict[int, Placement]) -> None:
        outer = len(self.outer_steps)
        for index, placement in placements.items():
            steps, at = (self.outer_steps, index) if index < outer else (self.steps, index - outer)
            steps[at] = steps[at]._replace(placement=placement)

    def _untried(self, progress: Progress, tokens: dict[int, int]) -> Mask:
        """The allowed rows, less those on which a member would make an arrangement that led nowhere."""
        known = tokens.items() if self._dead_ends else ()
        tried = [row for row, token in known if self._fingerprint + token in self._dead_ends]
        if not tried:
            return progress.allowed
        within = progress.allowed.copy()
        within[tried] = False
        return within

    def _pool(self, progress: Progress, clearing: Clearing, within: Mask) -> NodeOptions:
        if within is not progress.allowed:
            return NodeOptions(clearing, progress.alike, within, progress.placed, len(self.classes))
        progress.pool = progress.pool or NodeOptions(
            clearing, progress.alike, within, progress.placed, len(self.classes)
        )
        return progress.pool

    def _start_over(self, transaction: Transaction) -> bool:
        """Leave a neighbourhood that the first members have tied the rest to, and that has proved too small.

        Going back step by step would try every arrangement within it before it moved the first member.
        """
        member = self.stuck()
        if self._dead_ends or not (self.steps and member.attempt.distant):
            return False
        tied = member.within_reach(self.scope)
        if self._exhausted is not None:
            if not (tied & ~self._exhausted).any():
                return False
            tied |= self._exhausted
        if not tied.any() or tied[self.scope].all():
            return False
        self._exhausted = tied
        self.undo_all(transaction)
        return True

    def retreat(self, transaction: Transaction) -> bool:
        """Go back to the last arrangement that might be completed. False if there is none."""
        while self.steps:
            self._dead_ends.add(self._fingerprint)
            self._undo(transaction)
            if self.at_most() == self.missing:
                return True
        return False

    def _undo(self, transaction: Transaction) -> None:
        step = self.steps.pop()
        transaction.rollback(step.checkpoint)
        self._replace(step.revised)
        self._count(step, -1)
        if self.clearing:
            self.clearing.give_back(step.victims)
            for progress in self._progress:
                progress.pool = None

    def _count(self, step: Step, change: int) -> None:
        """For a step that is not among `steps` just now."""
        progress, row = step.progress, step.placement.row
        progress.placed += change
        if progress.alike.role is not None:
            self._role_needs[progress.alike.role] -= change
        if not self.is_exact:
            is_in_ring = bool(step.ring or self._ring)
            tokens = progress.ring_tokens if is_in_ring else progress.tokens
            if row not in tokens:
                name = f"{progress.alike.sample.pod.uid}/{row}/{is_in_ring}".encode()
                tokens[row] = int.from_bytes(blake2b(name, digest_size=8).digest())
            self._fingerprint += change * tokens[row]
