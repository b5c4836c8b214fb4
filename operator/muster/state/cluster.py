"""The one copy of the cluster that decisions are made on."""

from collections import defaultdict
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar, cast

from muster.api.names import MOVABLE_ANNOTATION
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.selectors import Labels
from muster.objects.wire import Json
from muster.state.journal import Memo
from muster.state.lingering import LingeringIndex
from muster.state.nodes import NodeTable
from muster.state.placement import Index, Placement, PlacementState
from muster.state.store import Store

IndexT = TypeVar("IndexT", bound=Index)


class InconsistentState(Exception):
    """A change to the scheduler's state was cut short by a fault, so that no decision can rest on it."""


class Cluster:
    """The nodes, the pods placed on them, other objects, and the indexes derived from these."""

    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.placements: dict[str, Placement] = {}
        """By the pod's UID."""
        self.stores: defaultdict[str, Store] = defaultdict(Store)
        """By kind."""
        self.namespace_labels: dict[str, Labels] = {}
        self.memo = Memo()
        self.lingering: list[LingeringIndex] = []
        self.on_release: Callable[[str], None] = lambda uid: None
        """Called with the UID of a pod for which a lingering index reserves nothing any longer."""
        self._indexes: dict[object, Index] = {}
        self._following_nodes: list[Index] = []
        self._following_pods: list[Index] = []
        self.stores["Namespace"].subscribe(self._namespace_changed)

    def index(self, kind: Callable[["Cluster"], IndexT]) -> IndexT:
        """The one index of this class, shared by all profiles."""
        if kind not in self._indexes:
            index = self._indexes[kind] = kind(self)
            if type(index).node_changed is not Index.node_changed:
                self._following_nodes.append(index)
            if (type(index).placed, type(index).removed) != (Index.placed, Index.removed):
                self._following_pods.append(index)
            if isinstance(index, LingeringIndex):
                index.on_release = lambda uid: self.on_release(uid)
                self.lingering.append(index)
            for info in self.nodes.infos:
                if info.node:
                    index.node_changed(info.row, None, info.node)
            for placement in self.placements.values():
                index.placed(placement)
        return cast(IndexT, self._indexes[kind])

    def set_node(self, name: str, node: Node | None) -> int:
        row = self.nodes.row_of(name)
        old = self.nodes.infos[row].node
        self.nodes.set_node(row, node)
        for index in self._following_nodes:
            index.node_changed(row, old, node)
        return row

    def hold(self, placement: Placement) -> None:
        placement.state = PlacementState.HELD
        self.place(placement)

    def assume(self, placement: Placement) -> None:
        placement.state = PlacementState.ASSUMED
        self.place(placement)

    def add(self, placement: Placement) -> None:
        """Of a pod that is bound."""
        placement.state = PlacementState.BOUND
        self.place(placement)

    def place(self, placement: Placement) -> None:
        """Put a placement on its node, in whatever state it is."""
        try:
            self.placements[placement.pod.uid] = placement
            self.nodes.account(placement, 1)
            for index in self._following_pods:
                index.placed(placement)
        except Exception as error:
            raise InconsistentState(f"placing {placement} failed: {error!r}") from error

    def remove(self, placement: Placement, trial: bool = False) -> None:
        try:
            del self.placements[placement.pod.uid]
            self.nodes.account(placement, -1)
            for index in self._following_pods:
                index.removed(placement, trial)
        except Exception as error:
            raise InconsistentState(f"removing {placement} failed: {error!r}") from error

    def update(self, placement: Placement, pod: Pod) -> bool:
        """Give a placement a newer, bound version of its pod. True if a built-in plugin can tell."""
        old, placement.state = placement.pod, PlacementState.BOUND
        matters = (
            old.shape is not pod.shape
            or old.requests != pod.requests
            or old.labels != pod.labels
            or old.terminating != pod.terminating
            or old.controller != pod.controller
            or old.runtime != pod.runtime
            or old.annotations.get(MOVABLE_ANNOTATION) != pod.annotations.get(MOVABLE_ANNOTATION)
            or old.claim_statuses != pod.claim_statuses
        )
        if matters:
            self.remove(placement)
            placement.pod = pod
            self.place(placement)
        else:
            placement.pod = pod
            self.nodes.touch_details(placement.row)
        return matters

    def set_evicted(self, placement: Placement, when: float | None) -> None:
        self.remove(placement)
        placement.evicted_at = when
        self.place(placement)

    def has_left(self, pod: Pod) -> bool:
        """Whether the pod is gone, and all that it took is free."""
        return pod.uid not in self.placements and not self.lingers(pod)

    def lingers(self, pod: Pod) -> bool:
        return any(index.lingers(pod) for index in self.lingering)

    def transaction(self) -> "Transaction":
        return Transaction(self)

    def _namespace_changed(self, old: Json | None, new: Json | None) -> None:
        if new:
            self.namespace_labels[new["metadata"]["name"]] = new["metadata"].get("labels") or {}
        elif old:
            self.namespace_labels.pop(old["metadata"]["name"], None)


class Transaction:
    """Placements and removals that are undone when the `with` block ends, unless committed.

    Transactions nest. None may stay open while the cluster takes in changes from outside.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._infos = cluster.nodes.infos
        self._log: list[tuple[Placement, bool, int]] = []
        self._removed: set[Placement] = set()

    def place(self, placement: Placement) -> None:
        """Try a new placement, or put back one that this transaction has removed."""
        self._log.append((placement, True, self._infos[placement.row].version))
        self._cluster.place(placement)

    def remove(self, placement: Placement) -> None:
        self._log.append((placement, False, self._infos[placement.row].version))
        self._removed.add(placement)
        self._cluster.remove(placement, trial=True)

    def lift(self, placement: Placement) -> None:
        """Remove a pod that room is only held for, as if it had never been placed."""
        self._log.append((placement, False, self._infos[placement.row].version))
        self._cluster.remove(placement)

    def checkpoint(self) -> int:
        return len(self._log)

    def rollback(self, checkpoint: int = 0) -> None:
        while len(self._log) > checkpoint:
            placement, was_placed, version = self._log.pop()
            if was_placed:
                self._cluster.remove(placement, trial=placement in self._removed)
            else:
                self._cluster.place(placement)
                self._removed.discard(placement)
            self._infos[placement.row].version = version

    def commit(self) -> None:
        self._log.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.rollback()
