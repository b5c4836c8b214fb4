"""What each queue uses: a charge for every placed pod, and what is nominated and pending."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from muster.engine.teams.measures import NOTHING, Ask, Measures
from muster.engine.teams.tree import Queue
from muster.objects.wire import Json
from muster.state.nodes import NodeTable
from muster.state.placement import Placement


class Origin(NamedTuple):
    """How a placed pod started."""

    queue: Queue | None
    """None for a pod that stands outside the queues, and only reduces what they have to share."""
    mark: int | None = None
    """Its strength, if it evicted others in order to start and was not surplus."""


@dataclass(eq=False, slots=True)
class Charge:
    placement: Placement
    queue: Queue | None
    mark: int | None
    ask: Ask
    is_leaving: bool
    claims: list[tuple[str, str]]


class Usage:
    """Writes the queues' running, leaving, nominated and pending amounts. Trials do not show in them."""

    def __init__(self, nodes: NodeTable, measures: Measures, origin: Callable[[Placement], Origin]) -> None:
        self.outside = [0] * len(measures.all)
        self.changed: dict[Queue, None] = {}
        """The leaves whose amounts have changed, until someone clears it."""
        self.relieved: dict[Queue, None] = {}
        """The same for the leaves that depend on an ancestor whose usage has fallen."""
        self.version = 0
        """It rises whenever other pods than before may be evictable."""
        self._nodes = nodes
        self._measures = measures
        self._origin = origin
        self._charges: dict[str, Charge] = {}
        self._by_leaf: dict[Queue, dict[str, Charge]] = {}
        self._dependents: dict[Queue, dict[Queue, None]] = {}
        self._priorities: dict[Queue | None, Counter[int]] = defaultdict(Counter)
        self._sharers: dict[tuple[str, str], list[Charge]] = {}
        """The pods that use each claim. The first pays for it."""
        self.charges: Mapping[str, Charge] = self._charges
        """By the pod's UID."""
        self.by_leaf: Mapping[Queue, Mapping[str, Charge]] = self._by_leaf

    def has_any_below(self, queue: Queue | None, priority: int) -> bool:
        return min(self._priorities.get(queue) or [priority]) < priority

    def charge(self, placement: Placement) -> None:
        uid = placement.pod.uid
        if uid in self._charges:
            return
        queue, mark = self._origin(placement)
        claims = self._measures.claims_of(placement.pod)
        charge = self._charges[uid] = Charge(placement, queue, mark, NOTHING, False, claims)
        for key in claims:
            self._sharers.setdefault(key, []).append(charge)
        if queue:
            self._by_leaf.setdefault(queue, {})[uid] = charge
        self._priorities[queue][placement.pod.priority] += 1
        self._measure(charge)

    def discharge(self, uid: str) -> None:
        if (charge := self._charges.pop(uid, None)) is None:
            return
        self._count(charge, -1)
        if charge.queue:
            del self._by_leaf[charge.queue][uid]
        priorities, priority = self._priorities[charge.queue], charge.placement.pod.priority
        priorities[priority] -= 1
        if not priorities[priority]:
            del priorities[priority]
        for key in charge.claims:
            self._sharers[key].remove(charge)
            if self._sharers[key]:
                self.remeasure(self._sharers[key][0])
            else:
                del self._sharers[key]

    def remeasure(self, charge: Charge) -> None:
        self._count(charge, -1)
        self._measure(charge)

    def claim_changed(self, manifest: Json) -> None:
        metadata = manifest["metadata"]
        for charge in self._sharers.get((metadata.get("namespace", ""), metadata["name"]), ())[:1]:
            self.remeasure(charge)

    def is_paid_for(self, claim: tuple[str, str]) -> bool:
        return claim in self._sharers

    def nominate(self, leaf: Queue, amounts: Mapping[int, int], sign: int) -> None:
        for queue in leaf.path:
            _add(queue.nominated, amounts, sign)
        self.version += 1
        self.touch(leaf, sign)

    def wait(self, leaf: Queue, amounts: Mapping[int, int], sign: int) -> None:
        for queue in leaf.path:
            _add(queue.pending, amounts, sign)
            queue.waiting += sign
        self.changed[leaf] = None

    def touch(self, leaf: Queue, sign: int) -> None:
        """Something that counts toward the leaf has come, or with a negative sign has gone."""
        self.changed[leaf] = None
        leaf.version += 1
        for queue in leaf.path[1:]:
            if dependents := queue.leaves if queue.spec.limits else self._dependents.get(queue):
                for each in dependents:
                    each.version += 1
                if sign < 0:
                    self.relieved.update(dict.fromkeys(dependents))
                    self._dependents.pop(queue, None)

    def depend_on_ancestors(self, leaf: Queue) -> None:
        """A standing in the leaf goes by their guarantees. Say so again once the leaf is `relieved`.

        A leaf always depends on the ancestors that have limits.
        """
        for queue in leaf.path[1:]:
            if queue.spec.guaranteed:
                self._dependents.setdefault(queue, {})[leaf] = None

    def _measure(self, charge: Charge) -> None:
        placement, measures = charge.placement, self._measures
        requests = placement.pod.requests.amounts
        if charge.claims:
            requests += measures.devices(key for key in charge.claims if self._sharers[key][0] is charge)
        charge.ask = measures.ask(requests, measures.kind_of(self._nodes.infos[placement.row].node))
        charge.is_leaving = placement.leaves_by is not None
        self._count(charge, 1)

    def _count(self, charge: Charge, sign: int) -> None:
        self.version += 1
        if charge.queue is None:
            _add(self.outside, charge.ask.amounts, 0 if charge.is_leaving else sign)
        elif charge.ask.amounts:
            for queue in charge.queue.path:
                _add(queue.leaving if charge.is_leaving else queue.running, charge.ask.amounts, sign)
            self.touch(charge.queue, sign)


def _add(totals: list[int], amounts: Mapping[int, int], sign: int) -> None:
    for measure, amount in amounts.items():
        totals[measure] += sign * amount
