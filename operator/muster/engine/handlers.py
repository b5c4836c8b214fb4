"""What each change in the cluster means to the engine, like kube-scheduler's eventhandlers.go."""

from collections.abc import Mapping

from muster.engine.binding.stage import BindingStage
from muster.engine.cache import PodCache
from muster.engine.enqueue.enqueuer import Enqueuer
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.holds import Holds
from muster.engine.pods import PendingPods
from muster.engine.policy.queues import QueuePolicy
from muster.engine.preemption.evictions import Evictions
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.status.reporter import Reporter
from muster.framework import events
from muster.framework.events import ClusterEvent
from muster.objects.dialects.table import gang_key
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.team_queue import QueueSpec
from muster.objects.wire import Json
from muster.state.cluster import Cluster


class EventHandlers:
    """Passes each change to the owners of the state that it touches. Every method is idempotent."""

    def __init__(
        self,
        cluster: Cluster,
        pods: PendingPods,
        gangs: Gangs,
        policy: QueuePolicy,
        queue: SchedulingQueue,
        holds: Holds,
        cache: PodCache,
        binding: BindingStage,
        evictions: Evictions,
        enqueuer: Enqueuer,
        reporter: Reporter,
    ) -> None:
        self._cluster = cluster
        self._pods = pods
        self._gangs = gangs
        self._policy = policy
        self._teams = policy.teams
        self._queue = queue
        self._holds = holds
        self._cache = cache
        self._binding = binding
        self._evictions = evictions
        self._enqueuer = enqueuer
        self._reporter = reporter

    def update_pod(self, pod: Pod) -> None:
        self._update_membership(pod.uid, pod)
        if pod.finished or (pod.terminating and not pod.node_name):
            self._remove_pod(pod.uid)
        elif pod.node_name:
            is_new = pod.uid in self._pods.by_uid or pod.uid not in self._cluster.placements
            self._enqueuer.remove(pod.uid)
            self._cache.bound(pod)
            self._enqueuer.note_event(events.ASSIGNED_POD_ADD if is_new else events.ASSIGNED_POD_UPDATE)
        elif pod.uid in self._pods.by_uid or pod.uid not in self._cluster.placements:
            self._enqueuer.update(pod)

    def delete_pod(self, uid: str) -> None:
        self._update_membership(uid, None)
        self._remove_pod(uid)

    def set_readable(self, api_version: str, is_readable: bool) -> None:
        if self._gangs.set_readable(api_version, is_readable):
            pods = {uid: each.pod for uid, each in self._cluster.placements.items() if each.pod.node_name}
            pods |= {each.pod.uid: each.pod for each in self._pods}
            for pod in [*pods.values(), *(pod for gang in self._gangs for pod in gang.members.values())]:
                before = self._gangs.by_member.get(pod.uid)
                self._update_membership(pod.uid, pod)
                if self._gangs.by_member.get(pod.uid) is not before and pod.uid in self._pods.by_uid:
                    self._enqueuer.reconsider(pending := self._pods.by_uid[pod.uid], "PodGroupUpdate")
                    if pending.attempts:
                        self._reporter.warn_of_markers(pod)

    def update_node(self, node: Node) -> None:
        info = self._cluster.nodes.find(node.name)
        old = info.node if info else None
        if old == node:
            return
        row = self._cluster.set_node(node.name, node)
        if old is None or _filtered(old) != _filtered(node):
            event = ClusterEvent.of("Node", old, node)
            self._cache.opened(row, event.name)
            self._holds.node_changed(
                row, old is None or (old.uid, old.allocatable) != (node.uid, node.allocatable)
            )
            self._announce(event)
            for hold in self._holds.on([row]) if old else ():
                if old and any(
                    old.labels.get(key) != node.labels.get(key) for key in hold.unit.topology_keys
                ):
                    self._binding.abort_pod(hold.placements[0].pod.uid)

    def delete_node(self, name: str) -> None:
        info = self._cluster.nodes.find(name)
        if info is None or info.node is None:
            return
        old = info.node
        self._cluster.set_node(name, None)
        for uid in list(info.placements):
            self._binding.must_not_bind(uid, f"the node {name} was deleted")
            self._binding.abort_pod(uid)
        self._holds.node_deleted(info.row)
        self._cluster.nodes.release_if_unused(info.row)
        self._announce(ClusterEvent(events.NODE_DELETE, old, None))

    def store(self, kind: str, namespace: str, name: str, new: Json | None) -> None:
        """An object of a kind that plugins watch has changed, or with None, is gone."""
        store = self._cluster.stores[kind]
        old = store.get(namespace, name)
        if old != new:
            store.put(namespace, name, new)
            self._announce(ClusterEvent.of(kind, old, new))
            if kind == "Namespace" and self._teams.books:
                self._teams.books.tree.namespaces_changed()
                self._enqueuer.leave_queues(name)

    def set_queues(self, specs: Mapping[str, QueueSpec] | None) -> None:
        """With None, the queues are the same, but which pods are muster's is not."""
        if specs or self._teams.books:
            self._enqueuer.leave_queues()
            self._teams.rebuild(specs)
            self._policy.queues_changed()
            self._queue.terms_changed(range(len(self._cluster.nodes.infos)))

    def refresh_queues(self) -> None:
        """Divide the cluster anew, and tell those whose standing that bears on."""
        if self._teams.books:
            leaves = self._teams.refresh()
            self._queue.leaves_changed(leaves)
            self._holds.leaves_changed(leaves)

    def _update_membership(self, uid: str, pod: Pod | None) -> None:
        before = self._gangs.by_member.get(uid)
        if before is None and (pod is None or gang_key(pod) is None):
            return
        for gang in self._gangs.update_pod(uid, pod, is_assumed=uid in self._pods.assumed):
            self._reporter.gang_changed(gang)
        if self._gangs.by_member.get(uid) is not before and (placement := self._cluster.placements.get(uid)):
            self._cluster.nodes.touch(placement.row)  # What evicting the pod would cost has changed.

    def _remove_pod(self, uid: str) -> None:
        self._binding.abort_pod(uid)
        self._enqueuer.remove(uid)
        if placement := self._cluster.placements.get(uid):
            self._evictions.forget(uid)
            self._cache.remove(placement)
            self._enqueuer.note_event(events.ASSIGNED_POD_DELETE)
        self._teams.forget(uid)

    def _announce(self, event: ClusterEvent) -> None:
        self._queue.announce(event)
        self._enqueuer.note_event(event.name)


def _filtered(node: Node) -> object:
    """What filters may read of a node."""
    return (node.uid, node.labels, node.taints, node.unschedulable, node.allocatable, node.declared_features)
