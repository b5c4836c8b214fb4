"""An engine that only follows the cluster, and can be asked how things stood a moment ago."""

import itertools
import random
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from muster.engine import Scheduler
from muster.framework.profile import Registry
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.shadow.gangs import GangWatch

_REMEMBERED = 2000


class Change(NamedTuple):
    """Something that happened to the cluster, and that filters may care about."""

    at: float
    what: str
    node: str | None
    """The node that it happened on, if any."""
    swap: Callable[[Any], Any]
    """Puts in a version of the object, or None, and returns the one that was there."""
    before: Any
    bound_by: str | None = None
    """For a bind, the scheduler's name."""


class Pending(NamedTuple):
    """What was seen of a pod before it was bound."""

    serial: int
    """Its place among arrivals."""
    since: float
    nominated_node: str


class Mirror(Scheduler):
    """It serves no profile, so it assumes no pod and holds no room: what is placed is what is bound."""

    def __init__(self, registry: Registry, now: Callable[[], float], gangs: GangWatch) -> None:
        super().__init__(registry, now, random.Random())
        self.changes: deque[Change] = deque(maxlen=_REMEMBERED)
        self.on_bind: Callable[[Pod, Pending], None] = lambda pod, pending: None
        """Told of a pod that was seen pending and now has a node."""
        self.on_change: Callable[[Change], None] = lambda change: None
        self.on_relist: Callable[[], None] = lambda: None
        self._gang_watch = gangs
        self._state = self.view().cluster
        self._pending: dict[str, Pending] = {}
        self._nominees: dict[str, Pod] = {}
        self._serials = itertools.count()

    def drain(self) -> None:
        """Drop what the engine has saved up for a scheduling loop. Call it now and then."""
        self.catch_up()
        self.report()
        self.take_decisions()

    # Looking back

    @contextmanager
    def without(self, pods: Iterable[Pod]) -> Iterator[None]:
        """Within the block, these pods are not on their nodes."""
        with ExitStack() as stack:
            for pod in pods:
                stack.callback(self._swap_pod, pod.uid, self._swap_pod(pod.uid, None))
            yield

    def nominees(self, priority: int) -> list[Pod]:
        """The pending pods for which room is kept from a pod of this priority."""
        return [each for each in self._nominees.values() if each.priority >= priority]

    @contextmanager
    def as_if_bound(self, nominees: Iterable[Pod]) -> Iterator[None]:
        """Within the block, these pods are on their nominated nodes."""
        with ExitStack() as stack:
            for pod in nominees:
                stack.callback(self._swap_pod, pod.uid, pod)
                stack.callback(self._swap_pod, pod.uid, None)
                self._swap_pod(pod.uid, replace(pod, node_name=pod.nominated_node))
            yield

    def undo_until(self, changes: Iterable[Change], holds: Callable[[], bool]) -> Change | None:
        """Undo one change after another, and return the one before which `holds`. All are then redone."""
        with ExitStack() as stack:
            for change in changes:
                stack.callback(change.swap, change.swap(change.before))
                if holds():
                    return change
        return None

    # What the watches call

    def update_pod(self, pod: Pod) -> None:
        self._gang_watch.update_pod(pod)
        old = self._swap_pod(pod.uid, pod)
        self._nominees.pop(pod.uid, None)
        if not pod.node_name:
            pending = self._pending.get(pod.uid) or Pending(next(self._serials), self.now(), "")
            self._pending[pod.uid] = pending._replace(nominated_node=pod.nominated_node)
            if pod.nominated_node:
                self._nominees[pod.uid] = pod
        elif was := self._pending.pop(pod.uid, None):
            self._note_pod(pod, "was bound", None, pod.scheduler_name)
            self.on_bind(pod, was)
        elif old is None:
            if not pod.finished:
                self._note_pod(pod, "appeared on its node", None)
        elif pod.finished:
            self._note_pod(pod, "ended", old)
        elif (old.labels, old.requests, old.terminating) != (pod.labels, pod.requests, pod.terminating):
            self._note_pod(pod, "changed", old)

    def delete_pod(self, uid: str) -> None:
        self._gang_watch.delete_pod(uid)
        self._pending.pop(uid, None)
        self._nominees.pop(uid, None)
        if old := self._swap_pod(uid, None):
            self._note_pod(old, "was deleted", old)

    def sweep_pods(self, uids: Container[str]) -> None:
        for uid in [uid for uid in (*self._pending, *self._gang_watch.members) if uid not in uids]:
            self.delete_pod(uid)
        super().sweep_pods(uids)
        self.on_relist()

    def update_node(self, node: Node) -> None:
        self._change(f"the node {node.name}", node.name, partial(self._swap_node, node.name), node)

    def delete_node(self, name: str) -> None:
        self._change(f"the node {name}", name, partial(self._swap_node, name), None)

    def update_object(self, kind: str, manifest: Json) -> None:
        self._change_object(kind, manifest, self.watched.trim(kind, manifest))

    def delete_object(self, kind: str, manifest: Json) -> None:
        self._change_object(kind, manifest, None)

    def update_group(self, group: PodGroup) -> None:
        self._gang_watch.update_group(group)
        super().update_group(group)

    def delete_group(self, group: PodGroup) -> None:
        self._gang_watch.delete_group(group)
        super().delete_group(group)

    # Remembering

    def _change_object(self, kind: str, manifest: Json, new: Json | None) -> None:
        namespace, name = manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
        subject = f"the {kind} {namespace}/{name}" if namespace else f"the {kind} {name}"
        self._change(subject, None, partial(self._swap_object, kind, namespace, name), new)

    def _change(self, subject: str, node: str | None, swap: Callable[[Any], Any], new: object) -> None:
        if (old := swap(new)) != new:
            verb = "appeared" if old is None else "was deleted" if new is None else "changed"
            self._note(Change(self.now(), f"{subject} {verb}", node, swap, old))

    def _note_pod(self, pod: Pod, verb: str, old: Pod | None, bound_by: str | None = None) -> None:
        swap = partial(self._swap_pod, pod.uid)
        self._note(Change(self.now(), f"the pod {pod.key} {verb}", pod.node_name, swap, old, bound_by))

    def _note(self, change: Change) -> None:
        self.changes.append(change)
        self.on_change(change)

    def _swap_pod(self, uid: str, pod: Pod | None) -> Pod | None:
        placement = self._state.placements.get(uid)
        old = placement.pod if placement else None
        if pod:
            super().update_pod(pod)
        else:
            super().delete_pod(uid)
        return old

    def _swap_node(self, name: str, node: Node | None) -> Node | None:
        info = self._state.nodes.find(name)
        old = info.node if info else None
        if node:
            super().update_node(node)
        else:
            super().delete_node(name)
        return old

    def _swap_object(self, kind: str, namespace: str, name: str, manifest: Json | None) -> Json | None:
        old = self._state.stores[kind].get(namespace, name)
        if manifest:
            super().update_object(kind, manifest)
        elif old:
            super().delete_object(kind, old)
        return old
