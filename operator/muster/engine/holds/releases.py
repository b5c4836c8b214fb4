"""Pods that are gone but still have devices or the like. They count as leaving, like terminating pods."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from muster.engine.unit import Unit
from muster.state.cluster import Cluster
from muster.state.lingering import LingeringIndex
from muster.state.placement import Placement


class PendingReleases:
    """Since when each release has been due, so that no unit waits for one for ever."""

    def __init__(self, cluster: Cluster, pending: Container[str]) -> None:
        self._cluster = cluster
        self._pending = pending
        self._since: dict[str, float] = {}
        """By UID: the end of the pod's grace period, or else when it was first missed."""

    def pod_left(self, placement: Placement, now: float) -> None:
        if placement.pod.node_name and self._cluster.lingers(placement.pod):
            self._since[placement.pod.uid] = placement.leaves_by or now

    def released(self, uid: str) -> None:
        self._since.pop(uid, None)

    def coming(self, unit: Unit, now: float) -> dict[str, float]:
        """The pods whose release is worth the unit's wait, by UID, each with when that wait ends."""
        wanted = (each for each in self._cluster.lingering if any(map(each.wanted_by, unit.pods)))
        consumers = (uid for index in wanted for uid in index.consumers())
        gone = (uid for uid in consumers if not (uid in self._cluster.placements or uid in self._pending))
        ends = ((uid, self._since.setdefault(uid, now) + unit.timeout) for uid in gone)
        return {uid: end for uid, end in ends if end > now}

    @contextmanager
    def presumed(self, coming: Container[str]) -> Iterator[None]:
        """Within the block, these releases have happened."""
        with ExitStack() as stack:
            for index in self._cluster.lingering:
                stack.enter_context(index.without(_consumers(index, coming)))
            yield

    def needed_by(self, placements: list[Placement], coming: Mapping[str, float]) -> dict[str, float]:
        """Those of `coming` that these placements count on."""
        needed = (
            index.in_the_way(_consumers(index, coming), placements) for index in self._cluster.lingering
        )
        return {uid: coming[uid] for uids in needed for uid in uids}


def _consumers(index: LingeringIndex, among: Container[str]) -> Iterable[str]:
    return [uid for uid in index.consumers() if uid in among]
