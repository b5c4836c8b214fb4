"""A backtracking search for nodes for enough of a unit's members.

Each step places one member of the most constrained kind that has anywhere to go, so a member that
depends on another simply waits for it. Taking a step back bars that kind from that node for the rest
of the branch, which spares the search every reordering of interchangeable members.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from muster.engine.gang import Need
from muster.engine.planning.clearing import Clearing, Pool
from muster.engine.planning.kinds import Kind
from muster.engine.planning.member import Chooser, Effort, Member, Plan
from muster.state.arrays import Mask
from muster.state.cluster import Transaction
from muster.state.placement import Placement


@dataclass(eq=False)
class Progress:
    kind: Kind
    allowed: Mask
    placed: int = 0
    pool: Pool | None = None

    @property
    def remaining(self) -> int:
        return len(self.kind.members) - self.placed


class Step(NamedTuple):
    progress: Progress
    member: Member
    placement: Placement
    victims: list[Placement]
    checkpoint: int
    bars: list[tuple[Progress, int]]
    """What was barred at this depth before this step was taken."""


@dataclass
class Search:
    kinds: list[Kind]
    need: Need
    scope: Mask
    chooser: Chooser
    effort: Effort
    now: float
    clearing: Clearing | None = None
    """With it, a member that finds no free room may have pods cleared out of its way."""
    pack: bool = False
    gave_up: bool = False
    deepest: int = 0
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._progress = [Progress(kind, self._allowed(kind.sample)) for kind in self.kinds]
        self._role_needs = list(self.need.by_role)
        self._bars: list[tuple[Progress, int]] = []
        # Identical members that only compete for their nodes' room: no order does better than another.
        self.is_exact = len(self.kinds) == 1 and not self.kinds[0].sample.attempt.distant

    def run(self, transaction: Transaction, budget: int) -> Plan | None:
        """A plan is left in the transaction. `budget` limits the work after the first dead end."""
        limit = None
        while len(self.steps) < self.need.total:
            if self._advance(transaction):
                continue
            limit = self.effort.spent + budget if limit is None else limit
            if self.is_exact or not budget or not self._retreat(transaction):
                return None
            if self.effort.spent > limit:
                self.gave_up = True
                return None
        victims = [victim for step in self.steps for victim in step.victims]
        return Plan([step.member for step in self.steps], [step.placement for step in self.steps], victims)

    def at_most(self) -> int:
        """An upper bound on how many of the members still needed have free room."""
        self.effort.spent += len(self._progress)
        by_role = [0] * len(self._role_needs)
        total = 0
        for progress in self._progress:
            attempt = progress.kind.sample.attempt
            rows = (attempt.locally_feasible() & progress.allowed).nonzero()[0]
            room = min(progress.remaining, int(attempt.capacity(rows).sum()))
            total += room
            if progress.kind.role is not None:
                by_role[progress.kind.role] += room
        lacking = sum(max(needed - room, 0) for needed, room in zip(self._role_needs, by_role, strict=True))
        return min(total, self.need.total - len(self.steps) - lacking)

    def stuck(self) -> Member:
        """A member that was wanted where the search ended."""
        progress = next(filter(self._is_wanted, self._progress), self._progress[0])
        return progress.kind.members[min(progress.placed, len(progress.kind.members) - 1)]

    def _allowed(self, member: Member) -> Mask:
        if member.advice is None:
            return self.scope.copy()
        if self.clearing is None:
            return self.scope & member.advice.accepted
        # The extenders will be asked again, about the cleared nodes too, before anything is bound.
        barred: Mask = np.logical_or.reduce([~self.scope, *member.advice.rejected.values()])
        return ~barred

    def _is_wanted(self, progress: Progress) -> bool:
        role = progress.kind.role
        return progress.remaining > 0 and (
            (role is not None and self._role_needs[role] > 0)
            or self.need.total - len(self.steps) > sum(map(_unmet, self._role_needs))
        )

    def _advance(self, transaction: Transaction) -> bool:
        for progress in self._progress:
            if not self._is_wanted(progress):
                continue
            self.effort.spent += 1
            member = progress.kind.members[progress.placed]
            checkpoint = transaction.checkpoint()
            victims: list[Placement] = []
            rows = self.chooser.feasible(member, progress.allowed)
            if len(rows):
                row = self.chooser.choose(member, rows, self.pack)
            elif self.clearing:
                progress.pool = progress.pool or Pool(self.clearing, progress.kind, progress.allowed)
                option = progress.pool.best(member)
                if option is None:
                    continue
                row, victims = option.row, option.victims
                self.clearing.take(victims, transaction)
            else:
                continue
            placement = Placement(member.pod, row, self.now, member.attempt.choices(row))
            transaction.place(placement)
            self.steps.append(Step(progress, member, placement, victims, checkpoint, self._bars))
            self.deepest = max(self.deepest, len(self.steps))
            self._bars = []
            self._count(progress, 1)
            return True
        return False

    def _retreat(self, transaction: Transaction) -> bool:
        """Go back to the last step that has an alternative. False if there is none."""
        while self.steps:
            for progress, row in self._bars:
                progress.allowed[row] = True
            step = self.steps.pop()
            transaction.rollback(step.checkpoint)
            self._count(step.progress, -1)
            step.progress.allowed[step.placement.row] = False
            self._bars = [*step.bars, (step.progress, step.placement.row)]
            if self.clearing:
                self.clearing.give_back(step.victims)
                for progress in self._progress:
                    progress.pool = None
                return True
            if self.at_most() == self.need.total - len(self.steps):
                return True
        return False

    def _count(self, progress: Progress, change: int) -> None:
        progress.placed += change
        if progress.kind.role is not None:
            self._role_needs[progress.kind.role] -= change


def _unmet(needed: int) -> int:
    return max(needed, 0)
