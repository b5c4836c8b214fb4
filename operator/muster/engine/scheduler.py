"""The engine's one entrance. The operator, `explain`, `simulate` and the tests all drive this."""

import random
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from muster.engine.barrier import Barrier, Flight
from muster.engine.context import Backoff, Context
from muster.engine.decisions import Answer, Assignment, Bind, Consult, Decision
from muster.engine.dispatcher import Dispatcher
from muster.engine.evictions import Evictions
from muster.engine.extenders import Consultations
from muster.engine.observer import Observer
from muster.engine.reports import Reporter
from muster.engine.roster import Roster
from muster.engine.watched import Watched
from muster.framework import events
from muster.framework.events import ClusterEvent
from muster.framework.profile import Profile, Registry
from muster.framework.runtime import Framework
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.state.placement import Placement


class Scheduler:
    """Tell it what the API server has, call `step` until it has nothing to do, and act on its decisions.

    Every input is idempotent. No method may be called while another runs.
    """

    def __init__(
        self,
        registry: Registry,
        now: Callable[[], float],
        rng: random.Random,
        *,
        observer: Observer | None = None,
        backoff: Backoff | None = None,
        notify: Callable[[], None] = lambda: None,
    ) -> None:
        """`notify` is called, from any thread, if a plugin gives the scheduler something to do."""
        self.context = context = Context(now, rng, observer or Observer(), backoff or Backoff())
        context.handle = replace(context.handle, release=registry.release)
        self.cluster = context.cluster
        self.watched = Watched(registry)
        self.frameworks = context.frameworks
        self.pending = context.pending
        self.barrier = Barrier(context, notify)
        self.reporter = Reporter(context, self.barrier, self.pending)
        self._consultations = Consultations(context)
        self.roster = Roster(context, self.pending, self.barrier, self._consultations, self.reporter)
        self._evictions = Evictions(context, self.barrier, self.roster, self.reporter)
        self.dispatcher = Dispatcher(
            context, self.barrier, self.roster, self.reporter, self._evictions, self._consultations
        )

    # Driving

    def catch_up(self) -> None:
        """Do all that is due but attempts. A standby calls only this."""
        self.context.timers.run_due(self.context.now())
        self.roster.settle()
        self.barrier.review()
        self.roster.settle()
        self._consultations.admit()

    def take_over(self) -> None:
        """Call once, when everything has been listed and this scheduler may write."""
        for pending in self.pending.values():
            # A standby may have known the pod since before it was nominated.
            pending.nominated_node = pending.pod.nominated_node
            # PreEnqueue is where a plugin finds what an earlier leader had claimed for a pod.
            if pending.pod.shape.resource_claims:
                self.roster.reconsider(pending, "ForceActivate")
        self.catch_up()
        self._evictions.resume()

    def step(self) -> bool:
        """Make one attempt. False if there is none to make."""
        self.catch_up()
        unit = self.context.queue.pop()
        if unit is not None:
            self.dispatcher.attempt(unit)
        return unit is not None

    def report(self) -> None:
        """Turn what has changed since the last call into status writes. Fewer calls mean fewer writes."""
        self.roster.settle()
        self.reporter.flush()

    def take_decisions(self) -> list[Decision]:
        decisions, self.context.decisions = self.context.decisions, []
        return decisions

    def next_due(self) -> float | None:
        """When there is next something to do even if nothing happens."""
        return self.context.timers.next_due()

    # Policy

    def instantiate(self, profile: Profile) -> Framework:
        """Raises PluginError if a plugin cannot be set up. Nothing is served until `serve`."""
        return Framework(profile, self.context.handle, self.context.observer.timed)

    def serve(self, framework: Framework) -> None:
        """Put a profile in force, whole, and retry its pods."""
        if self.context.frameworks.get(framework.name) is not framework:
            self.context.frameworks[framework.name] = framework
            self._profile_changed(framework.name)

    def stop_serving(self, scheduler_name: str) -> None:
        if self.context.frameworks.pop(scheduler_name, None):
            self._profile_changed(scheduler_name)

    def _profile_changed(self, scheduler_name: str) -> None:
        self.roster.profile_changed(scheduler_name)
        for gang in self.context.gangs.by_key.values():
            self.reporter.gang_changed(gang)

    def update_group(self, group: PodGroup) -> None:
        self.roster.regroup(self.context.gangs.update_group(group))

    def delete_group(self, group: PodGroup) -> None:
        self.roster.regroup(self.context.gangs.delete_group(group))

    # Pods

    def update_pod(self, pod: Pod) -> None:
        self._update_membership(pod.uid, pod)
        if pod.finished or (pod.terminating and not pod.node_name):
            self._remove_pod(pod.uid)
        elif pod.node_name:
            self._update_bound_pod(pod)
        elif pod.uid in self.pending or pod.uid not in self.cluster.placements:
            self.roster.update(pod)

    def delete_pod(self, uid: str) -> None:
        self._update_membership(uid, None)
        self._remove_pod(uid)

    def _update_membership(self, uid: str, pod: Pod | None) -> None:
        gangs = self.context.gangs
        before = gangs.by_member.get(uid)
        old = before.members[uid] if before else None
        for gang in gangs.update_pod(uid, pod):
            self.reporter.gang_changed(gang)
            if not (old and pod and gang is before and self._is_same_member(old, pod)):
                self.roster.regroup(gang)
        if gangs.by_member.get(uid) is not before and (placement := self.cluster.placements.get(uid)):
            self.cluster.nodes.touch(placement.row)  # What evicting the pod would cost has changed.

    def _is_same_member(self, old: Pod, new: Pod) -> bool:
        return (
            (old.finished, old.terminating, old.labels, old.annotations)
            == (new.finished, new.terminating, new.labels, new.annotations)
        ) and (old.node_name == new.node_name or new.uid in self.barrier.assumed)

    def _remove_pod(self, uid: str) -> None:
        if assumed := self.barrier.assumed.get(uid):
            self.barrier.abort(assumed[0])
        self.roster.dismiss(uid)
        if placement := self.cluster.placements.get(uid):
            self.context.vacate(placement)
            self.roster.note(events.ASSIGNED_POD_DELETE)

    def _update_bound_pod(self, pod: Pod) -> None:
        context = self.context
        self.roster.dismiss(pod.uid)
        row = self.cluster.nodes.row_of(pod.node_name)
        placement = self.cluster.placements.get(pod.uid)
        if placement and placement.row == row:
            old = placement.pod
            if self.cluster.update(placement, pod):
                # Room that is being left helps only those that would make room, so holders are not woken.
                context.queue.changes.opened([row], events.ASSIGNED_POD_UPDATE)
                if old.requests != pod.requests:
                    context.opened(row, events.ASSIGNED_POD_UPDATE)
                context.announce(ClusterEvent(events.ASSIGNED_POD_UPDATE, old, pod))
            return
        if placement:
            context.vacate(placement)
        self.cluster.place(Placement(pod, row, context.now()))
        context.announce(ClusterEvent(events.ASSIGNED_POD_ADD, None, pod))
        self._disturb(row)

    def _disturb(self, row: int) -> None:
        """Something other than this scheduler may have spoilt the room that is held on a node."""
        for hold in self.context.holds.on([row]):
            hold.disturbed = True
            self.context.queue.wake(hold.unit)

    # Nodes and other objects

    def update_node(self, node: Node) -> None:
        info = self.cluster.nodes.find(node.name)
        old = info.node if info else None
        if old == node:
            return
        row = self.cluster.set_node(node.name, node)
        if old is None or _filtered(old) != _filtered(node):
            event = ClusterEvent.of("Node", old, node)
            self.context.queue.changes.node_added |= old is None
            self.context.opened(row, event.name)
            self._disturb(row)
            self._announce(event)

    def delete_node(self, name: str) -> None:
        info = self.cluster.nodes.find(name)
        if info is None or info.node is None:
            return
        old = info.node
        self.cluster.set_node(name, None)
        for hold in self.context.holds.on([info.row]):
            if isinstance(hold, Flight):
                self.barrier.abort(hold)
            elif hold.unit.hold is hold:
                self.context.release(hold)
                self.context.queue.wake(hold.unit, events.NODE_DELETE)
        for uid in list(info.placements):
            if assumed := self.barrier.assumed.get(uid):
                assumed[1].assignment.obsolete = f"the node {name} was deleted"
                self.barrier.abort(assumed[0])
        self.cluster.nodes.release_if_unused(info.row)
        self._announce(ClusterEvent(events.NODE_DELETE, old, None))

    def update_object(self, kind: str, manifest: Json) -> None:
        """For the kinds in `watched`."""
        self._store(kind, manifest, self.watched.trim(kind, manifest))

    def delete_object(self, kind: str, manifest: Json) -> None:
        self._store(kind, manifest, None)

    def _store(self, kind: str, manifest: Json, new: Json | None) -> None:
        key = (manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])
        store = self.cluster.stores[kind]
        old = store.get(*key)
        if old != new:
            store.put(*key, new)
            self._announce(ClusterEvent.of(kind, old, new))

    def _announce(self, event: ClusterEvent) -> None:
        self.context.announce(event)
        self.roster.note(event.name)

    # After a list: whatever it lacks was deleted while nobody watched.

    def sweep_pods(self, uids: Container[str]) -> None:
        known = {*self.cluster.placements, *self.pending, *self.context.gangs.by_member}
        for uid in sorted(uid for uid in known if uid not in uids):
            self.delete_pod(uid)

    def sweep_nodes(self, uids: Container[str]) -> None:
        for name in [node.name for node in self.cluster.nodes if node.uid not in uids]:
            self.delete_node(name)

    def sweep_groups(self, is_community: bool, uids: Container[str]) -> None:
        groups = [gang.groups.get(is_community) for gang in self.context.gangs.by_key.values()]
        for group in groups:
            if group and group.uid not in uids:
                self.delete_group(group)

    def sweep_objects(self, kind: str, uids: Container[str]) -> None:
        for manifest in [each for each in self.cluster.stores[kind] if each["metadata"]["uid"] not in uids]:
            self.delete_object(kind, manifest)

    # Outcomes of decisions

    def bound(self, assignment: Assignment) -> None:
        self.barrier.bound(assignment)

    def bind_failed(self, assignment: Assignment, message: str) -> None:
        """The pod is known not to be bound."""
        self.barrier.bind_failed(assignment, message)

    def bind_aborted(self, bind: Bind, message: str, culprit: Assignment | None) -> None:
        self.barrier.bind_aborted(bind, message, culprit)

    def eviction_failed(self, survivors: Iterable[Pod], message: str | None) -> None:
        """With no `message`, the eviction was found obsolete, which is nobody's failure."""
        self._evictions.failed(survivors, message)

    def answered(self, consult: Consult, answers: list[Answer]) -> None:
        self._consultations.answered(consult, answers)


def _filtered(node: Node) -> object:
    return (node.uid, node.labels, node.taints, node.unschedulable, node.allocatable)
