"""What a unit's TeamQueue means for one attempt: where its limits let it go, and what it is told."""

import math
from collections.abc import Callable

from muster.engine.algorithm import queue_messages
from muster.engine.placement.member import Plan
from muster.engine.policy.queues import QueuePolicy
from muster.engine.policy.standing import Confinement
from muster.engine.teams.balance import SHARE, Excess, excess_at_start
from muster.engine.teams.tree import Queue
from muster.engine.unit import GangUnit, Unit
from muster.state.arrays import Mask
from muster.state.placement import Placement


class Quota:
    def __init__(self, policy: QueuePolicy, unit: Unit, leaf: Queue) -> None:
        self._standings = policy.standings
        self._unit = unit
        self._leaf = leaf
        self._standing = policy.standings.of(unit, leaf, is_fresh=True)
        self.excess: Excess | None = self._standing.excess
        """The limit that keeps the unit from starting, if one does."""
        self.has_kinds = policy.standings.books.measures.is_typed
        """Whether any queue tells types of node apart. If not, nothing is ever confined."""

    @property
    def is_entitled(self) -> bool:
        """Whether it is within its share."""
        return self._standing.strength >= SHARE

    def confinements(self) -> list[Confinement]:
        """Where the members may go within the limits, in the order to try: whole kinds come first."""
        options = self._standing.options
        allowed = [each.kinds for each in options if each.excess is None] if self.has_kinds else []
        if len(allowed) in (0, len(options)):
            return [{}]
        whole = [each for each in allowed if len(set(each.values())) == 1]
        either = {uid: tuple(each[uid][0] for each in whole) for uid in whole[0]} if whole else None
        return [*filter(None, [either]), *(each for each in allowed if each not in whole)]

    def masks(self, confinement: Confinement) -> dict[str, Mask]:
        """The members that have the same kinds share one mask."""
        masks = {kinds: self._standings.books.measures.nodes_of(kinds) for kinds in set(confinement.values())}
        return {uid: masks[kinds] for uid, kinds in confinement.items()}

    def members(self) -> set[str] | None:
        """The UIDs of its smallest members, if another choice of members might pass a limit."""
        if len(self._unit.members) == 1:
            return None
        pods, least, best = self._unit.pods, self._unit.least_pods, self._standing.options[0]
        if len(least) == len(pods) or len({pod.requests for pod in pods}) == 1:
            return None
        excess = self._standing.balance.excess(self._leaf, self._standings.ask_on(best.kinds, pods))
        return {pod.uid for pod in least} if excess else None

    def admits_in_place_of(self, plan: Plan, placed: list[Placement]) -> bool:
        balance, charges = self._standing.balance.copy(), self._standings.books.usage.charges
        for charge in filter(None, (charges.get(each.pod.uid) for each in placed)):
            balance.add(charge.queue or self._leaf, charge.ask.amounts, -bool(charge.queue))
        return balance.excess(self._leaf, self._standings.ask_of(plan.placements)) is None

    def admits(self, plan: Plan) -> bool:
        """The members that were chosen may take more than the least that the unit could have."""
        if len(self._unit.members) > 1:
            ask, standing = self._standings.ask_of(plan.placements), self._standing
            self.excess = excess_at_start(self._leaf, ask) or self._standings.excess(
                self._unit, self._leaf, standing.balance, ask, standing.level
            )
        return self.excess is None

    def awaited(self, will_end: Callable[[Placement], bool]) -> list[Placement] | None:
        """The pods whose ends will soonest bring the unit within its limits. None if no ends will."""
        balance, ask, usage = (
            self._standing.balance.copy(),
            self._standing.options[0].ask,
            self._standings.books.usage,
        )
        awaited: list[Placement] = []
        while excess := balance.excess(self._leaf, ask):
            charges = [
                (leaf, each)
                for leaf in excess.queue.leaves
                for each in usage.by_leaf.get(leaf, {}).values()
                if excess.measure in each.ask.amounts
                and not each.is_leaving
                and each.placement not in awaited
            ]
            for leaf, each in sorted(charges, key=lambda entry: entry[1].placement.ends_by or math.inf):
                if balance.excess(self._leaf, ask) == excess and will_end(each.placement):
                    balance.add(leaf, each.ask.amounts, -1)
                    awaited.append(each.placement)
            if balance.excess(self._leaf, ask) == excess:
                return None
        return awaited

    def over_limit(self, excess: Excess) -> str:
        return queue_messages.over_limit(self._standings.books, self._standing, excess)

    def remark(self, found_no_victims: bool) -> str:
        """How the queue stands, and a gang's place in it."""
        books, unit = self._standings.books, self._unit
        text = queue_messages.in_queue(books, self._leaf, self._standing, found_no_victims, bool(self.excess))
        ahead = self._standings.count_ahead(unit, self._leaf) if isinstance(unit, GangUnit) else None
        return text if ahead is None else f"{text} It is number {ahead + 1} in that queue's line."
