"""Bound and assumed pods come and go through here, as through kube-scheduler's cache."""

from collections.abc import Callable, Collection

from muster.engine.holds.holds import Holds
from muster.engine.holds.releases import PendingReleases
from muster.engine.holds.reservations import Reservations
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.framework import events
from muster.framework.events import ClusterEvent
from muster.objects.pod import Pod
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class PodCache:
    """Changes the cluster's placements, and tells the queue and the holds what that means for them."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        holds: Holds,
        reservations: Reservations,
        releases: PendingReleases,
        now: Callable[[], float],
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._holds = holds
        self._reservations = reservations
        self._releases = releases
        self._now = now
        cluster.on_release = self._released

    def bound(self, pod: Pod) -> None:
        """The watch shows the pod on a node."""
        row = self._cluster.nodes.row_of(pod.node_name)
        placement = self._cluster.placements.get(pod.uid)
        if placement and placement.row == row:
            self._update(placement, pod)
            return
        if placement:
            self.remove(placement)
        self._cluster.add(Placement(pod, row, self._now()))
        self._queue.announce(ClusterEvent(events.ASSIGNED_POD_ADD, None, pod))
        for hold in self._holds.on([row]):
            self._holds.disturb(hold)

    def remove(self, placement: Placement) -> None:
        """Take a pod off its node for good."""
        now = self._now()
        self._cluster.remove(placement)
        self._releases.pod_left(placement, now)
        self._cluster.nodes.release_if_unused(placement.row)
        is_overdue = placement.leaves_by is not None and placement.leaves_by < now
        self.opened(
            placement.row, events.ASSIGNED_POD_DELETE, lasting=is_overdue or not placement.pod.is_batch
        )
        self._queue.announce(ClusterEvent(events.ASSIGNED_POD_DELETE, placement.pod, None))

    def moved_in(self, placements: list[Placement]) -> None:
        """Pods that were only held for are on their nodes now, where a gang can wait for them to end."""
        if rows := [placement.row for placement in placements if placement.pod.is_batch]:
            self._queue.opened(rows, events.ASSIGNED_POD_ADD)

    def opened(self, row: int, event_name: str, lasting: bool = True) -> None:
        """A node may take more than it did. Those who hold room there look first, if it may be enough."""
        self._queue.opened([row], event_name, lasting)
        for hold in self._holds.on([row]):
            if self._holds.may_have_room(hold):
                self._queue.wake(hold.unit, event_name)
            elif reservation := self._holds.reservation(hold.unit):
                self._reservations.pods_left(reservation)
            else:
                self._holds.progressed(hold)

    def changed(self, rows: Collection[int]) -> None:
        """Whether pods on these nodes can be evicted, or will end, may have changed."""
        self._queue.opened(rows, events.ASSIGNED_POD_UPDATE)
        for row in rows:
            self._cluster.nodes.touch_details(row)
        for hold in self._holds.on(rows):
            if self._holds.reservation(hold.unit):
                self._queue.wake(hold.unit, events.ASSIGNED_POD_UPDATE)

    def _update(self, placement: Placement, pod: Pod) -> None:
        old = placement.pod
        if not self._cluster.update(placement, pod):
            self._queue.announce_detail(old, pod)
            return
        self.changed([placement.row])
        if old.requests != pod.requests:
            self.opened(placement.row, events.ASSIGNED_POD_UPDATE)
        self._queue.announce(ClusterEvent(events.ASSIGNED_POD_UPDATE, old, pod))

    def _released(self, uid: str) -> None:
        self._releases.released(uid)
        self._holds.released(uid)
