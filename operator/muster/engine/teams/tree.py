"""The tree of queues, and which of its leaves each pod is in."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache

from muster.api.names import QUEUE_LABEL
from muster.api.teamqueue import DEFAULT_QUEUE, QUEUE_NOT_ALLOWED, QUEUE_NOT_FOUND
from muster.engine.decisions import Condition
from muster.objects.selectors import Labels
from muster.objects.team_queue import Measure, QueueSpec

_NAMED_QUEUES = 5


class Queue:
    """One queue of the tree. Its lists have an entry for each counted measure, and cover its descendants."""

    def __init__(self, name: str, spec: QueueSpec, number: int, measures: list[Measure]) -> None:
        self.name = name
        self.spec = spec
        self.number = number
        """From 1, for arrays."""
        self.children: list[Queue] = []
        self.leaves: list[Queue] = []
        self.path: list[Queue] = [self]
        """Itself, and then its ancestors."""
        self.guaranteed = [spec.guaranteed.get(each, 0) for each in measures]
        self.limits = [spec.limits.get(each, math.inf) for each in measures]
        self.is_bounded = bool(spec.limits or spec.guaranteed)
        # Usage writes these.
        self.running = [0] * len(measures)
        """What is bound or being bound, and not leaving."""
        self.leaving = [0] * len(measures)
        self.nominated = [0] * len(measures)
        self.pending = [0] * len(measures)
        self.waiting = 0
        self.version = 0
        """Of a leaf. It rises with every change that could alter the standing of a unit in it."""
        # Shares writes these.
        self.demand = [0] * len(measures)
        self.exact_share: list[Fraction | int] = [0] * len(measures)
        self.share = [0] * len(measures)
        """Rounded down, which changes no comparison with a usage."""

    def __str__(self) -> str:
        return self.name


class Tree:
    """It never changes. If a TeamQueue does, another tree takes its place."""

    def __init__(self, specs: Mapping[str, QueueSpec], namespace_labels: Mapping[str, Labels]) -> None:
        """Every parent exists, none is its own ancestor, and `default` is no parent."""
        self.measures = sorted({each for spec in specs.values() for each in spec.measures})
        self.guaranteed = {
            index
            for index, each in enumerate(self.measures)
            if any(each in spec.guaranteed for spec in specs.values())
        }
        """The measures for which any queue names a guarantee."""
        self.has_implicit_default = DEFAULT_QUEUE not in specs
        every = sorted({DEFAULT_QUEUE: QueueSpec(), **specs}.items())
        self.queues = {
            name: Queue(name, spec, number, self.measures) for number, (name, spec) in enumerate(every, 1)
        }
        self.roots: list[Queue] = []
        for queue in self:
            (self.queues[queue.spec.parent].children if queue.spec.parent else self.roots).append(queue)
            while parent := queue.path[-1].spec.parent:
                queue.path.append(self.queues[parent])
        self.leaves = [each for each in self if not each.children]
        for leaf in self.leaves:
            for queue in leaf.path:
                queue.leaves.append(leaf)
        self.depth = max(len(each.path) for each in self.leaves)
        self._namespace_labels = namespace_labels
        self._open_to = lru_cache(maxsize=16384)(self._look_up)

    def __iter__(self) -> Iterator[Queue]:
        return iter(self.queues.values())

    def namespaces_changed(self) -> None:
        self._open_to.cache_clear()

    def open_to(self, namespace: str) -> list[str]:
        """The names of the leaves that a namespace may use."""
        return list(self._open_to(namespace))

    def resolve(self, namespace: str, named: str | None) -> Queue | Condition:
        """The leaf for a pod that names a queue, or that names none; or else why it must wait."""
        allowed = self._open_to(namespace)
        if named is None and len(allowed) > 1:
            names = ", ".join(list(allowed)[:_NAMED_QUEUES]) + ", ..." * (len(allowed) > _NAMED_QUEUES)
            message = f"the namespace {namespace} may use several queues ({names})"
            return Condition(QUEUE_NOT_FOUND, f"{message}: choose one with the label {QUEUE_LABEL}")
        name = next(iter(allowed), DEFAULT_QUEUE) if named is None else named
        if name in allowed:
            return allowed[name]
        queue = self.queues.get(name)
        if queue is None:
            return Condition(QUEUE_NOT_FOUND, f"there is no TeamQueue {name}")
        if queue.children:
            return Condition(QUEUE_NOT_ALLOWED, f"the queue {name} has children, and only those take work")
        return Condition(QUEUE_NOT_ALLOWED, f"the queue {name} is not open to the namespace {namespace}")

    def payer(self, namespace: str, named: str | None, is_trusted: bool) -> Queue:
        """The leaf that a placed pod is charged to. An untrusted name counts only if the pod could use it."""
        queue = self.queues.get(named or "")
        if queue and not queue.children and (is_trusted or queue.name in self._open_to(namespace)):
            return queue
        own = self.resolve(namespace, None)
        return own if isinstance(own, Queue) else self.queues[DEFAULT_QUEUE]

    def _look_up(self, namespace: str) -> dict[str, Queue]:
        """The implicit default is only for namespaces with no other, or it would be a way past limits."""
        labels = self._namespace_labels.get(namespace, {})
        allowed = {
            leaf.name: leaf
            for leaf in self.leaves
            if namespace in leaf.spec.namespaces or leaf.spec.namespace_selector.matches(labels)
        }
        return allowed or ({DEFAULT_QUEUE: self.queues[DEFAULT_QUEUE]} if self.has_implicit_default else {})
