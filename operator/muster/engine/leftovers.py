"""Devices that are still reserved for pods that have gone. They count as leaving, like terminating pods."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager

from muster.engine.unit import Unit
from muster.plugins.dynamic_resources.ledger import Ledger
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class Leftovers:
    def __init__(self, cluster: Cluster, pending: Container[str], released: Callable[[str], None]) -> None:
        """`released` is called with the UID of a pod whose last claim has been released."""
        self._placements = cluster.placements
        self._pending = pending
        self._released = released
        self._since: dict[str, float] = {}
        """By UID: the end of the pod's grace period, or else when it was first missed."""
        self._ledger = cluster.index(Ledger)
        self._ledger.on_release = self._forget

    def note(self, placement: Placement, now: float) -> None:
        """The pod has left its node."""
        if placement.pod.node_name and self._ledger.lingers(placement.pod):
            self._since[placement.pod.uid] = placement.leaves_by or now

    def coming(self, unit: Unit, now: float) -> dict[str, float]:
        """The pods whose claims are still worth waiting for, by UID, each with when that ends."""
        if not any(member.pod.shape.resource_claims for member in unit.members):
            return {}
        gone = (
            uid for uid in self._ledger.consumers() if not (uid in self._placements or uid in self._pending)
        )
        ends = ((uid, self._since.setdefault(uid, now) + unit.timeout) for uid in gone)
        return {uid: end for uid, end in ends if end > now}

    def presumed_released(self, uids: Iterable[str]) -> AbstractContextManager[None]:
        return self._ledger.without(uids)

    def needed_by(self, placements: list[Placement], coming: Mapping[str, float]) -> dict[str, float]:
        """Those of `coming` that have a claim or a device that these placements count on."""
        return {uid: coming[uid] for uid in self._ledger.in_the_way(coming, placements)} if coming else {}

    def _forget(self, uid: str) -> None:
        self._since.pop(uid, None)
        self._released(uid)
