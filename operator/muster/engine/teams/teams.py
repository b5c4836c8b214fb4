"""The TeamQueues in force, kept in step with the cluster."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from muster.api.names import QUEUE_ANNOTATION, QUEUE_LABEL, STRENGTH_ANNOTATION
from muster.engine.decisions import Condition
from muster.engine.gangs.membership import Gangs
from muster.engine.teams.balance import SHARE
from muster.engine.teams.measures import Measures
from muster.engine.teams.past_usage import PastUsage
from muster.engine.teams.shares import Peak, Shares
from muster.engine.teams.tree import Queue, Tree
from muster.engine.teams.usage import Origin, Usage
from muster.engine.timers import Timers
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.team_queue import QueueSpec
from muster.objects.wire import Json
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement, PlacementState

SYSTEM_CRITICAL = 2_000_000_000


class Books(NamedTuple):
    """All that is kept for one tree."""

    tree: Tree
    measures: Measures
    usage: Usage
    shares: Shares


class _Start(NamedTuple):
    queue: str | None
    mark: int | None
    is_trusted: bool
    """Whether this scheduler saw to it, rather than read it from a pod that its owner can edit."""


class Teams(Index):
    """It follows the placed pods only while there is a TeamQueue, so that without one it costs nothing."""

    def __init__(
        self, cluster: Cluster, gangs: Gangs, served: Container[str], timers: Timers, now: Callable[[], float]
    ) -> None:
        self.books: Books | None = None
        self._cluster = cluster
        self._gangs = gangs
        self._served = served
        self._timers = timers
        self._now = now
        self._specs: Mapping[str, QueueSpec] = {}
        self._starts: dict[str, _Start] = {}
        self._past: dict[str, PastUsage] = {}
        self._peaks: dict[tuple[str, object], Peak] = {}
        self._falling: dict[Queue, float] = {}
        self._is_following = False

    def rebuild(self, specs: Mapping[str, QueueSpec] | None = None) -> None:
        """With other queues, or with the same after a change in who is served. No unit may be queued."""
        self._specs = specs = self._specs if specs is None else specs
        for leaf in self._falling:
            self._timers.cancel(leaf)
        self._falling.clear()
        self.books = None
        if not specs:
            self._starts, self._past, self._peaks = {}, {}, {}
            return
        tree = Tree(specs, self._cluster.namespace_labels)
        measures = Measures(self._cluster, tree)
        self._past = {name: self._past.get(name) or PastUsage(0.0, self._now()) for name in tree.queues}
        self._peaks = {key: each for key, each in self._peaks.items() if key[0] in tree.queues}
        usage = Usage(self._cluster.nodes, measures, self._origin)
        usage.changed = dict.fromkeys(tree.leaves)
        self.books = Books(tree, measures, usage, Shares(tree, self._peaks))
        if not self._is_following:
            self._is_following = True
            self._cluster.index(lambda cluster: self)
            self._cluster.stores["ResourceClaim"].subscribe(self._claim_changed)
        for placement in self._cluster.placements.values():
            self.placed(placement)

    def refresh(self) -> Sequence[Queue]:
        """Bring the shares up to date. Returns the leaves whose units may stand otherwise than they did."""
        if self.books is None:
            return ()
        _, measures, usage, shares = self.books
        capacity = [
            max(each - taken, 0) for each, taken in zip(measures.offered(), usage.outside, strict=True)
        ]
        if not usage.changed and capacity == shares.capacity:
            return ()
        now, changed, relieved = self._now(), usage.changed, usage.relieved
        usage.changed, usage.relieved = {}, {}
        reshared = shares.update(changed, capacity, now)
        usage.version += len(reshared)
        for leaf in changed:
            self._await_fall(leaf, shares.falls_at(leaf))
        for queue in {queue for leaf in changed for queue in leaf.path}:
            part = 0.0
            for running, leaving, whole in zip(queue.running, queue.leaving, capacity, strict=True):
                part = max(part, (running + leaving) / (whole or 1))
            self._past[queue.name].set_rate(part, now)
        return list(dict.fromkeys((*changed, *reshared, *relieved)))

    @property
    def version(self) -> int:
        """It changes whenever other pods than before may be evictable."""
        return self.books.usage.version if self.books else 0

    def past_usage(self, name: str) -> PastUsage:
        return self._past[name]

    def restore_past_usage(self, name: str, seconds: float, since: float) -> None:
        if past := self._past.get(name):
            past.seconds, past.since = PastUsage(seconds, since).at(self._now()), self._now()

    # Pods

    def queue_for(self, pods: Iterable[Pod]) -> Queue | Condition | None:
        """The leaf of some pods that go together, or why they must wait. None if they stand outside."""
        if self.books is None:
            return None
        choices = {(pod.namespace, self._named_by(pod)) for pod in pods if pod.priority < SYSTEM_CRITICAL}
        found = [self.books.tree.resolve(*each) for each in sorted(choices, key=str)]
        if fault := next((each for each in found if isinstance(each, Condition)), None):
            return fault
        if len(names := sorted(set(map(str, found)))) > 1:
            return Condition("InvalidMembers", f"the members are in different queues: {', '.join(names)}")
        return found[0] if found else None

    def queue_of_placed(self, pods: Sequence[Pod]) -> Queue | None:
        """The leaf that a gang's later members join whatever their labels, while they may use it."""
        charge = self.books.usage.charges.get(pods[0].uid) if self.books and pods else None
        if (
            self.books
            and charge
            and charge.queue
            and charge.queue.name in self.books.tree.open_to(pods[0].namespace)
        ):
            return charge.queue
        return None

    def start(self, pod: Pod, queue: Queue, mark: int | None) -> dict[str, str]:
        """The pod is about to be assumed. Returns the annotations by which a successor will know the same."""
        self._starts[pod.uid] = _Start(queue.name, mark, True)
        return {QUEUE_ANNOTATION: queue.name, STRENGTH_ANNOTATION: _mark_text(mark)}

    def forget(self, uid: str) -> None:
        self._starts.pop(uid, None)

    def _named_by(self, pod: Pod) -> str | None:
        if (named := pod.labels.get(QUEUE_LABEL)) is not None:
            return named
        gang = self._gangs.by_member.get(pod.uid)
        named = gang.spec.queue if gang and gang.spec else None
        return named if named in self._specs else None

    def _origin(self, placement: Placement) -> Origin:
        pod = placement.pod
        if self.books is None or pod.scheduler_name not in self._served or pod.priority >= SYSTEM_CRITICAL:
            return Origin(None)
        if pod.uid not in self._starts:
            named = pod.annotations.get(QUEUE_ANNOTATION) or self._named_by(pod)
            self._starts[pod.uid] = _Start(named, _mark(pod.annotations.get(STRENGTH_ANNOTATION, "")), False)
        named, mark, is_trusted = self._starts[pod.uid]
        leaf = self.books.tree.payer(pod.namespace, named, is_trusted)
        if mark is None or leaf.name != named:
            return Origin(leaf)
        return Origin(
            leaf,
            min(mark, max((len(each.path) for each in leaf.path if each.spec.guaranteed), default=SHARE)),
        )

    # Following the cluster

    def placed(self, placement: Placement) -> None:
        if self.books and placement.state >= PlacementState.ASSUMED:
            self.books.usage.charge(placement)

    def removed(self, placement: Placement, trial: bool) -> None:
        if self.books and placement.state >= PlacementState.ASSUMED and not trial:
            self.books.usage.discharge(placement.pod.uid)

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if self.books and self.books.measures.kind_of(old) != self.books.measures.kind_of(new):
            usage = self.books.usage
            for charge in filter(None, map(usage.charges.get, self._cluster.nodes.infos[row].placements)):
                usage.remeasure(charge)

    def _claim_changed(self, old: Json | None, new: Json | None) -> None:
        if self.books and self.books.measures.counts_devices:
            self.books.usage.claim_changed(new or old or {})

    def _await_fall(self, leaf: Queue, moment: float | None) -> None:
        if moment == self._falling.get(leaf):
            return
        if moment is None:
            del self._falling[leaf]
            self._timers.cancel(leaf)
        else:
            self._falling[leaf] = moment
            self._timers.set(leaf, moment, partial(self._note_fall, leaf))

    def _note_fall(self, leaf: Queue) -> None:
        if self.books:
            self.books.usage.changed[leaf] = None


def _mark_text(mark: int | None) -> str:
    return "none" if mark is None else "share" if mark == SHARE else f"guarantee-{mark}"


def _mark(text: str) -> int | None:
    kind, _, depth = text.partition("-")
    if kind == "guarantee" and len(depth) == 1 and depth in "123456789":
        return int(depth)
    return SHARE if text == "share" else None
