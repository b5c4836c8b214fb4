"""A backtracking search for nodes for enough of a unit's members.

Each step places one member of the most constrained class that has anywhere to go, so a member that
depends on another simply waits for it. An arrangement is how many of each class are on each node. One
that has led nowhere is remembered, which spares the search every other order of the same steps.
"""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from muster.engine.gangs.quorum import Need
from muster.engine.placement.clearing import Clearing, NodeOptions
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Effort, Member, Plan
from muster.engine.placement.selection import HostSelector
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


class Step(NamedTuple):
    progress: Progress
    member: Member
    placement: Placement
    victims: list[Placement]
    checkpoint: int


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

    def __post_init__(self) -> None:
        self._progress = [
            Progress(alike, self._allowed(alike.sample), len(alike.members)) for alike in self.classes
        ]
        self._role_needs = list(self.need.by_role)
        self._fingerprint = 0
        self._dead_ends: set[int] = set()
        self._exhausted: Mask | None = None
        """The neighbourhoods that the members have been drawn into, and found too small."""
        # Identical members that only compete for their nodes' room: no order does better than another.
        self.is_exact = len(self.classes) == 1 and not self.classes[0].sample.attempt.distant

    @property
    def missing(self) -> int:
        """The fewest steps that could complete the quorum."""
        return max(
            self.need.total - len(self.steps), sum(needed for needed in self._role_needs if needed > 0)
        )

    def run(self, transaction: Transaction, budget: int) -> Plan | None:
        """A plan is left in the transaction. `budget` limits the work after the first dead end."""
        limit = None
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
                room = min(room, int(attempt.capacity(rows).sum()))
            total += room
            if progress.alike.role is not None:
                by_role[progress.alike.role] += room
        lacking = sum(max(needed - room, 0) for needed, room in zip(self._role_needs, by_role, strict=True))
        return min(total, self.missing - lacking)

    def stuck(self) -> Member:
        """A member that was wanted where the search ended."""
        progress = next(filter(self._is_wanted, self._progress), self._progress[0])
        return progress.alike.members[min(progress.placed, len(progress.alike.members) - 1)]

    def reassign(self, members: list[Member]) -> None:
        """Give each step to another member of its class."""
        self.steps = [step._replace(member=each) for step, each in zip(self.steps, members, strict=True)]

    def undo_all(self, transaction: Transaction) -> None:
        while self.steps:
            self._undo(transaction)

    def place_again(self, index: int, row: int) -> Placement | None:
        """Free room for the member of a step, which is not in place: on `row` if it fits, or elsewhere."""
        step = self.steps[index]
        self.effort.charge(1, 2)
        if not step.member.attempt.has_room(row):
            rows = self.selector.feasible(step.member, step.progress.allowed)
            if not len(rows):
                return None
            row = self.selector.choose(step.member, rows)
        return Placement(step.member.pod, row, self.now, step.member.attempt.choices(row))

    def _allowed(self, member: Member) -> Mask:
        if member.verdict is None:
            return self.scope
        if self.clearing is None and not self.is_early:
            return self.scope & member.verdict.accepted
        # The extenders will be asked again, about the cleared nodes too, before anything is bound.
        barred: Mask = np.logical_or.reduce([~self.scope, *member.verdict.rejected.values()])
        return ~barred

    def _is_wanted(self, progress: Progress) -> bool:
        """Whether one more of the class would bring the quorum nearer."""
        role = progress.alike.role
        return progress.placed < len(progress.alike.members) and (
            (role is not None and self._role_needs[role] > 0)
            or self.missing > sum(needed for needed in self._role_needs if needed > 0)
        )

    def _advance(self, transaction: Transaction) -> bool:
        if any(
            self._try(progress, transaction, self.clearing)
            for progress in filter(self._is_wanted, self._progress)
        ):
            return True
        wanted = list(filter(self._is_wanted, self._progress))
        # A member that the quorum does not need may be what another must be placed beside.
        return any(progress.alike.sample.attempt.distant for progress in wanted) and any(
            self._try(progress, transaction, None)
            for progress in self._progress
            if progress not in wanted and progress.placed < len(progress.alike.members)
        )

    def _try(self, progress: Progress, transaction: Transaction, clearing: Clearing | None) -> bool:
        if progress.placed == progress.limit:
            return False
        self.effort.charge(1, 4)
        member, within = progress.alike.members[progress.placed], self._untried(progress)
        checkpoint = transaction.checkpoint()
        victims: list[Placement] = []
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
        self.steps.append(Step(progress, member, placement, victims, checkpoint))
        self._count(progress, row, 1)
        return True

    def _untried(self, progress: Progress) -> Mask:
        """The allowed rows, less those on which a member would make an arrangement that led nowhere."""
        tokens = progress.tokens.items() if self._dead_ends else ()
        tried = [row for row, token in tokens if self._fingerprint + token in self._dead_ends]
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
        self._count(step.progress, step.placement.row, -1)
        if self.clearing:
            self.clearing.give_back(step.victims)
            for progress in self._progress:
                progress.pool = None

    def _count(self, progress: Progress, row: int, change: int) -> None:
        progress.placed += change
        if progress.alike.role is not None:
            self._role_needs[progress.alike.role] -= change
        if not self.is_exact:
            if row not in progress.tokens:
                name = f"{progress.alike.sample.pod.uid}/{row}".encode()
                progress.tokens[row] = int.from_bytes(blake2b(name, digest_size=8).digest())
            self._fingerprint += change * progress.tokens[row]
