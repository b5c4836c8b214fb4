"""The one copy of the cluster that decisions are made on."""

from collections import defaultdict
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar, cast

from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.selectors import Labels
from muster.objects.wire import Json
from muster.state.journal import Memo
from muster.state.nodes import NodeTable
from muster.state.placement import Index, Placement
from muster.state.store import Store

IndexT = TypeVar("IndexT", bound=Index)


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.placements: dict[str, Placement] = {}
        """By the pod's UID."""
        self.stores: defaultdict[str, Store] = defaultdict(Store)
        """By kind."""
        self.namespace_labels: dict[str, Labels] = {}
        self.memo = Memo()
        self._indexes: dict[object, Index] = {}
        self.stores["Namespace"].subscribe(self._namespace_changed)

    def index(self, kind: Callable[["Cluster"], IndexT]) -> IndexT:
        """The one index of this class, shared by all profiles."""
        if kind not in self._indexes:
            index = self._indexes[kind] = kind(self)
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
        for index in self._indexes.values():
            index.node_changed(row, old, node)
        return row

    def place(self, placement: Placement) -> None:
        self.placements[placement.pod.uid] = placement
        self.nodes.account(placement, 1)
        for index in self._indexes.values():
            index.placed(placement)

    def remove(self, placement: Placement, trial: bool = False) -> None:
        del self.placements[placement.pod.uid]
        self.nodes.account(placement, -1)
        for index in self._indexes.values():
            index.removed(placement, trial)

    def update(self, placement: Placement, pod: Pod) -> bool:
        """Give a placement a newer version of its pod. Returns whether that can matter to other pods."""
        old = placement.pod
        matters = (
            old.shape is not pod.shape
            or old.requests != pod.requests
            or old.labels != pod.labels
            or old.terminating != pod.terminating
            or old.controller != pod.controller
            or old.claim_statuses != pod.claim_statuses
        )
        if matters:
            self.remove(placement)
            placement.pod = pod
            self.place(placement)
        else:
            placement.pod = pod
            if old.started != pod.started or old.runtime != pod.runtime:
                self.nodes.touch(placement.row)
        return matters

    def has_left(self, pod: Pod) -> bool:
        """Whether the pod is gone, and all that it took is free."""
        return pod.uid not in self.placements and not any(
            each.lingers(pod) for each in self._indexes.values()
        )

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
