"""Whether, and how, a pod's claims can be satisfied on every node at once."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from muster.framework import Mask, Pod, Vector
from muster.objects.dialects.table import gang_key
from muster.plugins.volumes.affinity import allowed_topologies, reaching
from muster.plugins.volumes.objects import Claim, claims_of
from muster.plugins.volumes.scoring import Use
from muster.plugins.volumes.storage import Draw, Promise, Storage
from muster.state.arrays import ALL

REASON_AFFINITY = "node(s) didn't match PersistentVolume's node affinity"
REASON_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
REASON_NO_ROOM = "node(s) did not have enough free storage"
REASON_MISSING = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class Matching:
    """As in kube-scheduler, a node is reported for the first bound and the first unbound claim that fail."""

    def __init__(self, storage: Storage, pod: Pod) -> None:
        self.rejected: defaultdict[str, Mask] = defaultdict(lambda: storage.nodes.full(ALL, False))
        """By reason."""
        self._storage = storage
        self._nodes = storage.nodes
        self._set_aside: dict[Claim, str] = {}
        self._shelved: dict[Claim, NDArray[np.intp]] = {}
        """For each row, the position on the class's shelf of the volume that the claim would take."""
        self._gang = gang_key(pod)
        self._pooled: dict[Claim, NDArray[np.intp]] = {}
        """For a member of a gang, on each row, the position of the pool that the claim would draw on."""
        claims = [storage.claims.get(key) for key in claims_of(pod)]
        self._check_bound([claim for claim in claims if claim and claim.is_bound])
        self._unbound = [claim for claim in claims if claim and not claim.is_bound]
        if None in claims or not all(map(storage.is_delayed, self._unbound)):  # PreFilter says more.
            self.rejected[REASON_NO_VOLUME][:] = True
        elif self._unbound:
            self._check_unbound()

    def promises(self, row: int) -> Iterator[Promise]:
        """For a row that is not rejected."""
        for claim in self._unbound:
            shelf = self._storage.shelf(claim.class_name)
            if claim in self._set_aside:
                yield Promise(claim.key, claim.uid, self._set_aside[claim])
            elif claim in self._shelved and (position := self._shelved[claim][row]) != shelf.none:
                yield Promise(claim.key, claim.uid, shelf.volumes[position].name)
            else:
                node_name = self._selected_node(claim) or self._nodes.infos[row].name
                yield Promise(claim.key, claim.uid, node_name=node_name, draw=self._draw(claim, row))

    def _draw(self, claim: Claim, row: int) -> Draw | None:
        if self._gang and claim in self._pooled and (pools := self._storage.pools(claim.class_name)):
            return Draw(self._gang, pools.uids[self._pooled[claim][row]], claim.size)
        promise = self._storage.promise(claim)
        return promise.draw if promise else None

    def uses(self) -> tuple[dict[str, Use], dict[str, Use]]:
        """By class: what the claims would use of existing volumes, and of the room for new ones."""
        nothing = Use.none(self._nodes.size)
        existing: dict[str, Use] = {}
        provisioned: dict[str, Use] = {}
        for claim in sorted(self._unbound, key=attrgetter("size")):
            name, sizes = claim.class_name, self._volume_sizes(claim)
            takes, use = sizes >= 0, existing.get(name, nothing)
            existing[name] = Use(
                use.claims + takes, use.requested + takes * claim.size, use.capacity + takes * sizes
            )
            if pools := self._storage.pools(name):
                # The claims of a class share one pool, so their capacities are not added up.
                use = provisioned.get(name, nothing)
                provisioned[name] = Use(
                    use.claims + 1, use.requested + claim.size, pools.capacity_for(claim.size)
                )
        return existing, provisioned

    def _volume_sizes(self, claim: Claim) -> Vector:
        """Of the existing volume that the claim would take on each row, or -1."""
        if claim in self._shelved:
            return self._storage.shelf(claim.class_name).sizes(self._shelved[claim])
        size = self._storage.volumes[self._set_aside[claim]].size if claim in self._set_aside else -1
        return self._nodes.full(ALL, size, np.int64)

    def _check_bound(self, claims: list[Claim]) -> None:
        self._remaining = self._nodes.full(ALL, True)
        for claim in claims:
            if volume := self._storage.volumes.get(claim.volume_name):
                self._reject(REASON_AFFINITY, ~self._storage.able_to_mount(volume))
            else:
                self._reject(REASON_MISSING, self._remaining)

    def _check_unbound(self) -> None:
        self._remaining = self._nodes.full(ALL, True)
        to_provision: list[tuple[Claim, Mask]] = []
        to_match = []
        for claim in self._unbound:
            node_name = self._selected_node(claim)
            if node_name is None:
                to_match.append(claim)
                continue
            # A gang that shares a claim may be too large for one node, and nothing is provisioned until
            # all of it has a place. PreBind checks that the new volume reaches each member's node.
            if claim.selected_node is not None or not claim.spans_nodes:
                self._reject(REASON_NO_VOLUME, ~self._nodes.names().among([node_name], ALL))
            to_provision.append((claim, self._nodes.full(ALL, True)))
        to_provision += [(claim, self._match(claim)) for claim in sorted(to_match, key=attrgetter("size"))]
        for claim, rows in to_provision:
            self._check_provisioning(claim, rows)
        for claim, rows in sorted(to_provision, key=lambda each: -each[0].size):
            self._check_sum(claim, rows)

    def _selected_node(self, claim: Claim) -> str | None:
        if claim.selected_node is None and (promise := self._storage.promise(claim)):
            return promise.node_name or None
        return claim.selected_node

    def _match(self, claim: Claim) -> Mask:
        """Find the claim an existing volume on each row. Returns the rows on which there is none."""
        if volume := self._storage.set_aside_for(claim):
            # The claim will be bound to it in any case, so provisioning another would not help.
            self._set_aside[claim] = volume.name
            return ~reaching(self._nodes, volume.affinity)
        shelf = self._storage.shelf(claim.class_name)
        taken = [
            positions for other, positions in self._shelved.items() if other.class_name == claim.class_name
        ]
        positions = self._shelved[claim] = shelf.smallest(claim, taken)
        unmatched: Mask = positions == shelf.none
        return unmatched

    def _check_provisioning(self, claim: Claim, rows: Mask) -> None:
        storage = self._storage
        if claim in self._set_aside or not storage.provisioner(claim.class_name):
            self._reject(REASON_NO_VOLUME, rows)
            return
        allowed = allowed_topologies(storage.storage_class(claim.class_name) or {})
        self._reject(REASON_NO_VOLUME, rows & ~reaching(self._nodes, allowed))
        if pools := storage.pools(claim.class_name):
            self._reject(REASON_NO_ROOM, rows & ~pools.with_room_for(claim.size))

    def _check_sum(self, claim: Claim, rows: Mask) -> None:
        """The new volumes of a gang must fit together. kube-scheduler judges each claim by itself."""
        storage = self._storage
        if not (self._gang and (pools := storage.pools(claim.class_name))):
            return
        if (promise := storage.promise(claim)) and promise.draw:
            return
        taken = [
            (positions, other.size)
            for other, positions in self._pooled.items()
            if other.class_name == claim.class_name
        ]
        positions = pools.tightest(claim.size, pools.left(storage.drawn_by(self._gang)), taken)
        self._pooled[claim] = np.where(rows, positions, pools.none)
        self._reject(REASON_NO_ROOM, rows & (positions == pools.none))

    def _reject(self, reason: str, rows: Mask) -> None:
        self.rejected[reason] |= rows & self._remaining
        self._remaining = self._remaining & ~rows
