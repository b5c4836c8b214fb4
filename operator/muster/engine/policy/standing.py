"""What each waiting or holding unit asks of its queue, and how strong that makes it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from muster.engine.teams.balance import SHARE, SURPLUS, Balance, Excess, excess_at_start
from muster.engine.teams.measures import Ask, Kind, total
from muster.engine.teams.teams import Books, Teams
from muster.engine.teams.tree import Queue
from muster.engine.unit import Unit
from muster.objects.pod import Pod
from muster.state.nodes import NodeTable
from muster.state.placement import Placement

_BELOW_ANY_STRENGTH = -(2**32)
_LONGEST_COUNTED = 2000


Confinement = Mapping[str, tuple[Kind, ...]]
"""The kinds of node that each pod, by UID, may go to. One that is not in it may go to any."""


class Option(NamedTuple):
    """How a unit would stand if its members started on certain kinds of node."""

    kinds: Confinement
    ask: Ask
    strength: int
    excess: Excess | None


class Standing(NamedTuple):
    """How a unit stands if it evicts nobody."""

    options: list[Option]
    """The best first."""
    level: int
    """Its strength, and among surplus units its priority. A higher level goes first."""
    balance: Balance
    """With the holds in its own queue as it meets them."""

    @property
    def strength(self) -> int:
        return self.options[0].strength

    @property
    def excess(self) -> Excess | None:
        return self.options[0].excess


@dataclass(eq=False)
class Claim:
    """What a hold counts for in its unit's queue."""

    unit: Unit
    ask: Ask
    strength: int | None
    """Of a nomination, as it was when it evicted. None for a reservation, whose strength may change."""
    gives_way: Callable[[Unit], bool]
    """For a reservation, whether another unit of the same queue may use it."""


def level_of(strength: int, priority: int) -> int:
    return _BELOW_ANY_STRENGTH + priority if strength == SURPLUS else strength


class Standings:
    """Owns what units and their holds count for. Every unit that it is given is in a queue."""

    def __init__(self, teams: Teams, nodes: NodeTable) -> None:
        self._teams = teams
        self._nodes = nodes
        self._waiting: dict[Queue, dict[Unit, dict[int, int]]] = {}
        """Each unit's demand, by leaf."""
        self._known: dict[Unit, tuple[int, Standing]] = {}
        self._fixed_asks: dict[Unit, Ask] = {}
        """Of the lone pods whose asks depend on neither their node nor their claims."""
        self._claims: dict[Queue, dict[Unit, Claim]] = {}
        """Under each queue on the path of their units."""

    @property
    def books(self) -> Books:
        assert self._teams.books
        return self._teams.books

    # Demand

    def add(self, unit: Unit, leaf: Queue) -> None:
        """A pod that names no type of node is demand for each type that it could get."""
        measures, seen, demand = self.books.measures, set[tuple[str, str]](), dict[int, int]()
        for pod in unit.pods:
            requests, own = self._requests(pod, seen), dict[int, int]()
            for kind in measures.kinds_for(pod):
                own |= measures.ask(requests, kind).amounts
            for measure, amount in own.items():
                demand[measure] = demand.get(measure, 0) + amount
        if len(unit.members) == 1 and not (measures.is_typed or measures.counts_devices):
            self._fixed_asks[unit] = self.ask_on({}, unit.pods)
        self._waiting.setdefault(leaf, {})[unit] = demand
        self.books.usage.wait(leaf, demand, 1)

    def remove(self, unit: Unit, leaf: Queue) -> None:
        self._known.pop(unit, None)
        self._fixed_asks.pop(unit, None)
        self.books.usage.wait(leaf, self._waiting[leaf].pop(unit), -1)
        if not self._waiting[leaf]:
            del self._waiting[leaf]

    def count_ahead(self, unit: Unit, leaf: Queue) -> int | None:
        """Of the units that go before it in its queue. None if the line is too long to count often."""
        line = self._waiting.get(leaf, {})
        return sum(each.key < unit.key for each in line) if len(line) <= _LONGEST_COUNTED else None

    # Holds

    def claim_of(self, unit: Unit) -> Claim | None:
        return self._claims.get(unit.queue, {}).get(unit) if unit.queue else None

    def claims_under(self, queue: Queue) -> Collection[Claim]:
        return self._claims.get(queue, {}).values()

    def set_claim(self, unit: Unit, leaf: Queue, claim: Claim | None) -> None:
        usage, before = self.books.usage, self.claim_of(unit)
        is_same = before and claim and (before.ask, before.strength) == (claim.ask, claim.strength)
        for each, sign in () if is_same else ((before, -1), (claim, 1)):
            if each and each.strength is not None:
                usage.nominate(leaf, each.ask.amounts, sign)
            elif each:
                usage.touch(leaf, sign)
        for queue in leaf.path:
            claims = self._claims.setdefault(queue, {})
            claims.pop(unit, None)
            if claim:
                claims[unit] = claim
            elif not claims:
                del self._claims[queue]

    # Asks

    def ask_of(self, placements: Iterable[Placement]) -> Ask:
        measures, seen = self.books.measures, set[tuple[str, str]]()
        return total(
            measures.ask(self._requests(each.pod, seen), measures.kind_of(self._nodes.infos[each.row].node))
            for each in placements
        )

    def ask_on(self, kinds: Confinement, pods: Sequence[Pod]) -> Ask:
        measures, seen = self.books.measures, set[tuple[str, str]]()
        asks = [
            measures.ask(self._requests(pod, seen), (kinds.get(pod.uid) or measures.kinds_for(pod))[0])
            for pod in pods
        ]
        return asks[0] if len(asks) == 1 else total(asks)

    def _confinements(self, unit: Unit, leaf: Queue) -> list[Confinement]:
        """For each kind of node, all who can on that kind. For a gang, also each kind filled to its limit."""
        measures = self.books.measures
        choices = {
            pod: kinds
            for pod in (unit.pods if measures.is_typed else ())
            if len(kinds := measures.kinds_for(pod)) > 1 and measures.is_counted(pod)
        }
        found: list[Confinement] = [
            {pod.uid: (kind if kind in kinds else kinds[0],) for pod, kinds in choices.items()}
            for kind in sorted({kind for kinds in choices.values() for kind in kinds})
        ]
        if len(choices) > 1 and any(each.spec.limits for each in leaf.path):
            found.append(self._filled(leaf, choices))
        return found or [{}]

    def _filled(self, leaf: Queue, choices: Mapping[Pod, Sequence[Kind]]) -> Confinement:
        balance, filled = Balance(self.books.tree.guaranteed), {}
        for pod, kinds in choices.items():
            asks = {
                kind: self.ask_on({pod.uid: (kind,)}, [pod]) for kind in sorted(kinds, key=len, reverse=True)
            }
            kind = next((kind for kind, ask in asks.items() if not balance.excess(leaf, ask)), kinds[0])
            balance.add(leaf, asks[kind].amounts)
            filled[pod.uid] = (kind,)
        return filled

    def _requests(self, pod: Pod, seen: set[tuple[str, str]]) -> tuple[tuple[str, int], ...]:
        """With the devices of the claims that neither a placed pod pays for, nor one that was `seen`."""
        _, measures, usage, _ = self.books
        if not (
            claims := [key for key in measures.claims_of(pod) if not (key in seen or usage.is_paid_for(key))]
        ):
            return pod.requests.amounts
        seen.update(claims)
        return pod.requests.amounts + measures.devices(claims)

    # Standing

    def of(self, unit: Unit, leaf: Queue, is_fresh: bool = False) -> Standing:
        """Unless `is_fresh`, it may not show that time has closed a reservation to the unit."""
        version, known = leaf.version, self._known.get(unit)
        if known and known[0] == version and not (is_fresh and self._may_have_drifted(leaf)):
            return known[1]
        asks: list[tuple[Confinement, Ask]]
        if ask := self._fixed_asks.get(unit):
            asks = [({}, ask)]
        else:
            asks = [(kinds, self.ask_on(kinds, unit.least_pods)) for kinds in self._confinements(unit, leaf)]
        standing = self._judge(unit, leaf, asks)
        if unit in self._waiting.get(leaf, ()):
            self._known[unit] = (version, standing)
        return standing

    def _may_have_drifted(self, leaf: Queue) -> bool:
        """Whether standings rest on more than the leaf's version covers: holds, node types or devices."""
        measures = self.books.measures
        return leaf.path[-1] in self._claims or measures.is_typed or measures.counts_devices

    def excess(self, unit: Unit, leaf: Queue, balance: Balance, ask: Ask, level: int) -> Excess | None:
        """Beside the reservations of other queues that share a limit with it, and are no weaker."""
        shared = [each for each in leaf.path[1:] if each.spec.limits]
        kept = [
            (claim.unit.queue, claim)
            for claim in (self.claims_under(shared[-1]) if shared else ())
            if claim.strength is None and claim.unit.queue and claim.unit.queue is not leaf
        ]
        if kept:
            balance = balance.copy()
            for theirs, claim in kept:
                strength = Balance(self.books.tree.guaranteed).strength(theirs, claim.ask)
                balance.add(theirs, claim.ask.amounts, level_of(strength, claim.unit.priority) >= level)
        return balance.excess(leaf, ask)

    def _judge(self, unit: Unit, leaf: Queue, asks: list[tuple[Confinement, Ask]]) -> Standing:
        """A nomination of lower priority gives way, unless it is stronger than the unit would then be."""
        balance, displaced = Balance(self.books.tree.guaranteed), []
        for claim in self.claims_under(leaf):
            if claim.strength is None:
                if claim.unit is not unit and not claim.gives_way(unit):
                    balance.add(leaf, claim.ask.amounts)
            elif claim.unit is unit or claim.unit.priority < unit.priority:
                balance.add(leaf, claim.ask.amounts, -1)
                displaced += [(claim.strength, claim)] * (claim.unit is not unit)
        for strength, claim in sorted(displaced, key=lambda each: -each[0]):
            if strength > max(balance.strength(leaf, ask) for _, ask in asks):
                balance.add(leaf, claim.ask.amounts)
        options = []
        for kinds, ask in asks:
            strength = balance.strength(leaf, ask)
            excess = self.excess(unit, leaf, balance, ask, level_of(strength, unit.priority))
            options.append(Option(kinds, ask, strength, excess or excess_at_start(leaf, ask)))
        if displaced or any(SHARE <= each.strength < len(leaf.path) for each in options):
            self.books.usage.depend_on_ancestors(leaf)
        if len(options) > 1:
            options.sort(key=lambda each: (each.excess is not None, -each.strength))
        return Standing(options, level_of(options[0].strength, unit.priority), balance)
