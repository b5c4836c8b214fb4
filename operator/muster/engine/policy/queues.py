"""The rules of rank between TeamQueues. Within one queue, and outside them all, priority decides."""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence

from muster.engine.gangs.membership import Gangs
from muster.engine.policy.priority import Claimant, EvictionRights, PriorityPolicy, Terms
from muster.engine.policy.reclaim import Reach, ReclaimRights
from muster.engine.policy.standing import Claim, Standing, Standings, level_of
from muster.engine.teams.balance import SHARE, SURPLUS, excess_at_start
from muster.engine.teams.teams import Teams
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement

Order = tuple[float, ...]

_EPOCH_SECONDS_A_QUEUE = 0.01


class QueuePolicy(PriorityPolicy):
    """The one policy. With no TeamQueue no unit has a queue, and every answer is PriorityPolicy's.

    - Between queues the higher level goes first: a guarantee, a share, and then surplus by priority.
      At one level, the queue with the lower past usage goes first where the two paths fork.
    - A reservation gives way to a higher level, and to an equal that goes first and has waited as long.
    - A nomination gives way to a higher level, unless it is within a guarantee.
    - Who may be evicted is said by ReclaimRights.
    """

    def __init__(self, cluster: Cluster, gangs: Gangs, teams: Teams, now: Callable[[], float]) -> None:
        super().__init__(cluster, gangs)
        self.teams = teams
        self.standings = Standings(teams, cluster.nodes)
        self._now = now
        self._epoch = -math.inf
        self._past: dict[Queue, Order] = {}
        self._orders: dict[Queue, tuple[Unit, int, Order]] = {}
        """The last that was worked out in each leaf, with the leaf's version then."""

    def standing(self, unit: Unit, is_fresh: bool = False) -> Standing | None:
        return self.standings.of(unit, unit.queue, is_fresh) if unit.queue else None

    def level(self, unit: Unit) -> float:
        """A nominee keeps the level at which it evicted."""
        if unit.queue is None:
            return math.inf
        claim = self.standings.claim_of(unit)
        if claim and claim.strength is not None:
            return level_of(claim.strength, unit.priority)
        return self.standings.of(unit, unit.queue).level

    # Order

    def order(self, unit: Unit) -> Order:
        """Where a queue's first unit stands among those of other queues. The smaller goes first."""
        if (leaf := unit.queue) is None:
            return (-1, *unit.key)
        if (known := self._orders.get(leaf)) and known[0] is unit and known[1] == leaf.version:
            return known[2]
        if leaf not in self._past:
            path = [self.teams.past_usage(each.name).at(self._epoch) / each.spec.weight for each in leaf.path]
            self._past[leaf] = (*path[::-1], *[0.0] * (self.standings.books.tree.depth - len(path)))
        order = (not unit.partly_bound, -self.level(unit), *self._past[leaf], unit.created, unit.key[-1])
        self._orders[leaf] = (unit, leaf.version, order)
        return order

    def comes_before(self, unit: Unit, other: Unit) -> bool:
        """In the scheduling queue."""
        return unit.key < other.key if unit.queue is other.queue else self.order(unit) < self.order(other)

    def queues_changed(self) -> None:
        self._past, self._orders = {}, {}

    def begin_epoch(self) -> bool:
        """All past usage is read at one time, less often the more queues there are. True if that is now."""
        books, now = self.teams.books, self._now()
        if books is None or now < self._epoch + _EPOCH_SECONDS_A_QUEUE * len(books.tree.queues):
            return False
        self._epoch, self._past, self._orders = now, {}, {}
        return True

    # Rank

    def outranks(self, one: Unit | Pod, other: Unit | Pod) -> bool:
        """Of a pod in another queue, no more can be said than that it does not."""
        if self.teams.books is None:
            return one.priority > other.priority
        if not (isinstance(one, Unit) and isinstance(other, Unit)):
            return one.priority > other.priority and not self._are_apart(one, other)
        claim = self.standings.claim_of(other)
        held = claim.strength if claim else None
        if self._are_apart(one, other):
            return (held is None or held <= SHARE) and self.level(one) > self.level(other)
        standing = self.standing(one) if held is not None and one.priority > other.priority else None
        return one.priority > other.priority and (
            standing is None or held is None or standing.strength >= held
        )

    def are_equals(self, one: Unit | Pod, other: Unit | Pod) -> bool:
        if isinstance(one, Unit) and isinstance(other, Unit) and self._are_apart(one, other):
            return self.level(one) == self.level(other)
        return one.priority == other.priority

    def goes_before(self, unit: Unit, other: Unit) -> bool:
        if not self._are_apart(unit, other):
            return super().goes_before(unit, other)
        if self.level(unit) != self.level(other):
            return self.level(unit) > self.level(other)
        has_waited = self._now() >= unit.complete_since + unit.rules.reserve_after_seconds
        return unit.reserver is not None and has_waited and self.order(unit) < self.order(other)

    def may_displace_assumed(self, one: Unit, other: Unit) -> bool:
        """Pods that wait in Permit count as their queue's, so another's waits until they can be evicted."""
        return one.priority > other.priority and not self._are_apart(one, other)

    def outranks_anything(self, unit: Unit) -> bool:
        return (unit.queue is not None and self.level(unit) >= SHARE) or super().outranks_anything(unit)

    def _are_apart(self, one: Unit | Pod, other: Unit | Pod) -> bool:
        if self.teams.books is None:
            return False
        first, second = self._queue_of(one), self._queue_of(other)
        return first is not second and first is not None and second is not None

    def _queue_of(self, subject: Unit | Pod) -> Queue | None:
        if isinstance(subject, Unit):
            return subject.queue
        if charge := self.standings.books.usage.charges.get(subject.uid):
            return charge.queue
        found = self.teams.queue_for([subject])
        return found if isinstance(found, Queue) else None

    def promised(self, unit: Unit) -> Counter[str]:
        """What counts as used when the unit's minResources is checked: what other gangs have yet to take.

        Another queue's gang counts only within its unused guarantee. What the unit's own queue can take back
        by its guarantee counts as free.
        """
        promised: Counter[str] = Counter()
        for gang in self._gangs.promising:
            theirs = self.teams.queue_of_placed(gang.census().placed)
            for resource, amount in gang.promised.items() if gang is not unit.gang else ():
                unused = self._unused_guarantee(theirs, resource) if theirs is not unit.queue else None
                promised[resource] += amount if unused is None else min(amount, unused)
        for resource, wanted in unit.spec.min_resources.items():
            if (self._unused_guarantee(unit.queue, resource) or 0) >= wanted + promised[resource]:
                promised[resource] = -wanted
        return promised

    def _unused_guarantee(self, leaf: Queue | None, resource: str) -> int | None:
        """None if no queue counts the resource."""
        measures = enumerate(self.standings.books.tree.measures) if leaf else ()
        unused = [
            leaf.guaranteed[at] - leaf.running[at]
            for at, each in measures
            if leaf and each.resource == resource
        ]
        return max(*unused, 0) if unused else None

    # Eviction

    def eviction_rights(
        self, unit: Unit, overrun: Iterable[Placement], held: Container[str]
    ) -> list[EvictionRights]:
        """In the order in which to try them: the mildest first."""
        overrun = list(overrun)
        plain = super().eviction_rights(unit, overrun, held)
        if unit.queue is None:
            return plain
        standing, now = self.standings.of(unit, unit.queue), self._now()
        for rights in plain:
            rights.equals = {each for each in rights.equals if not self._are_apart(unit, each.pod)}
        strangers = {each for each in overrun if self._are_apart(unit, each.pod)}
        return [
            ReclaimRights.of(each, strangers, self.standings, self._gangs, standing, option, reach, now)
            for each in plain
            for reach in Reach
            for option in standing.options
            if reach is not Reach.SHARES or option.strength > SHARE
        ]

    def may_move(self, unit: Unit, pod: Pod) -> bool:
        """Its replacement must be sure of the same queue, and of room within that queue's limits."""
        charge = self.teams.books.usage.charges.get(pod.uid) if self.teams.books else None
        if charge and charge.queue:
            is_same = self.teams.queue_for([pod]) is charge.queue
            return (
                is_same
                and not excess_at_start(charge.queue, charge.ask.zeroed())
                and super().may_move(unit, pod)
            )
        return super().may_move(unit, pod)

    def purpose(self, unit: Unit, victims: Iterable[Placement]) -> str:
        """What the victims of a unit that has been nominated are told."""
        if not any(self._are_apart(unit, each.pod) for each in victims):
            return f"to accommodate {unit}"
        level = self.level(unit)
        claim = "takes back what it is guaranteed" if level > SHARE else "takes back its share"
        claim = claim if level >= SHARE else "has a higher priority for what no queue is due"
        return f"to accommodate {unit}, whose queue {unit.queue} {claim}"

    # What units and holds count for

    def unit_added(self, unit: Unit) -> None:
        if unit.queue:
            self.standings.add(unit, unit.queue)

    def unit_removed(self, unit: Unit) -> None:
        if unit.queue:
            self.standings.remove(unit, unit.queue)
            self._orders.pop(unit.queue, None)

    def nominated(
        self, unit: Unit, placements: Sequence[Placement], victims: Iterable[Placement]
    ) -> Claim | None:
        """What a nomination is to count for. Ask while the unit's last hold stands."""
        if unit.queue is None:
            return None
        ask, balance = self.standings.ask_of(placements), self.standings.of(unit, unit.queue).balance.copy()
        for charge in filter(
            None, (self.standings.books.usage.charges.get(each.pod.uid) for each in victims)
        ):
            if charge.queue and not charge.is_leaving:
                balance.add(charge.queue, charge.ask.amounts, -1)
        before = self.standings.claim_of(unit)
        earlier = SURPLUS if before is None or before.strength is None else before.strength
        return Claim(unit, ask, max(balance.strength(unit.queue, ask), earlier), lambda other: False)

    def reserved(
        self, unit: Unit, placements: Sequence[Placement], gives_way: Callable[[Unit], bool]
    ) -> Claim | None:
        """What a reservation is to count for. With no placements it keeps only quota."""
        if unit.queue is None:
            return None
        ask = (
            self.standings.ask_of(placements)
            if placements
            else self.standings.of(unit, unit.queue).options[0].ask
        )
        return Claim(unit, ask, None, gives_way)

    def set_claim(self, unit: Unit, claim: Claim | None) -> None:
        if unit.queue:
            self.standings.set_claim(unit, unit.queue, claim)

    def mark_for(self, unit: Unit, was_nominated: bool) -> int | None:
        """For a unit that is about to start. After a restart, only its nomination shows that it evicted."""
        if unit.queue is None or not was_nominated:
            return None
        strength = max(self.level(unit), self.standings.of(unit, unit.queue).strength)
        return int(strength) if strength >= SHARE else None

    # The same rules as numbers, for counting room

    def claimant(
        self, unit: Unit, *, preempts: bool = False, reserves: bool = False, has_hold: bool = False
    ) -> Claimant:
        """What other queues might yield to eviction is not counted: Retries see to that."""
        plain = super().claimant(unit, preempts=preempts, reserves=reserves, has_hold=has_hold)
        if unit.queue is None:
            return plain
        return plain._replace(
            team=unit.queue.number, standing=self.level(unit) + 0.25 * (unit.reserver is not None)
        )

    def hold_terms(self, terms: Terms, unit: Unit, is_open_to_equals: bool = False) -> Terms:
        if unit.queue is None:
            return terms
        return terms._replace(team=unit.queue.number, standing=self.level(unit) - 0.5 * is_open_to_equals)

    def terms(self, placement: Placement) -> Terms:
        terms, books = super().terms(placement), self.teams.books
        charge = books.usage.charges.get(placement.pod.uid) if books else None
        if (
            charge is None
            or charge.queue is None
            or charge.is_leaving
            or self._yields_to_equals(placement.pod)
        ):
            return terms
        return terms._replace(team=charge.queue.number)
