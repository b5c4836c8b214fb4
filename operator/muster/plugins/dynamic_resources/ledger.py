"""Which claim has which devices: by what is stored, by what placements count on, and in trials."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.extended import ExtendedResources, owner_of
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.state.cluster import Cluster
from muster.state.counts import RowCounts
from muster.state.lingering import LingeringIndex
from muster.state.placement import Placement

NAME = "DynamicResources"


class Claim:
    """One ResourceClaim, through all of its versions."""

    __slots__ = ("consumers", "freed_in", "held", "manifest", "planned", "stored")

    def __init__(self, manifest: Json) -> None:
        self.manifest = manifest
        self.stored: Allocation | None = None
        self.consumers: tuple[str, ...] = ()
        """The UIDs in status.reservedFor."""
        self.planned: dict[str, Allocation] = {}
        """What each placed pod, by UID, counts on the claim to have."""
        self.held: list[Allocation] = []
        """Those of `stored` and `planned` that the inventory counts just now, each once."""
        self.freed_in = (0, "")
        """The version in which it last gave up an allocation."""

    @property
    def metadata(self) -> Json:
        return self.manifest["metadata"]

    def __str__(self) -> str:
        return "/".join(_key(self.manifest))


Choice = Mapping[Claim, Allocation]
"""What a placement has of this plugin: an allocation for every claim of its pod."""


class Ledger(LingeringIndex):
    def __init__(self, cluster: Cluster) -> None:
        self.claimants = RowCounts()
        """How many pods with claims each node has."""
        self._inventory = cluster.index(Inventory)
        self._extended = cluster.index(ExtendedResources)
        self._placements = cluster.placements
        self._counted: set[str] = set()
        """The UIDs of the pods in `claimants`."""
        self._generated: dict[str, list[Claim]] = {}
        """The claims for extended resources, by their pod's UID."""
        self._claims: dict[tuple[str, str], Claim] = {}
        self._reserved: dict[str, list[Claim]] = {}
        """By the consumer's UID."""
        self._unplaced: dict[str, None] = {}
        """Those of the consumers that have no placement."""
        self._absent: set[str] = set()
        """The pods that a transaction has removed on trial."""
        cluster.stores["ResourceClaim"].subscribe(self._claim_changed)

    def find(self, namespace: str, name: str) -> Claim | None:
        return self._claims.get((namespace, name))

    def reserved_for(self, pod: Pod) -> list[Claim]:
        return list(self._reserved.get(pod.uid, ()))

    def generated_for(self, pod: Pod) -> list[Claim]:
        """The stored claims that were made for the pod's extended resources."""
        return list(self._generated.get(pod.uid, ()))

    def wanted_by(self, pod: Pod) -> bool:
        shape = pod.shape
        if shape.resource_claims:
            return True
        return bool(shape.scalar_requests and (self._extended.backing(pod) or pod.uid in self._generated))

    def consumers(self) -> Iterable[str]:
        return self._unplaced.keys()

    @contextmanager
    def without(self, uids: Iterable[str]) -> Iterator[None]:
        """Meanwhile these consumers, none of which is placed, count as released."""
        absent = set(uids)
        claims = {claim for uid in absent for claim in self._reserved[uid]}
        self._absent |= absent
        try:
            for claim in claims:
                self._settle(claim)
            yield
        finally:
            self._absent -= absent
            for claim in claims:
                self._settle(claim)

    def in_the_way(self, uids: Iterable[str], placements: Iterable[Placement]) -> list[str]:
        """Those of the consumers that have a claim, a device or a counter that the placements have chosen."""
        chosen = {
            claim: each for placed in placements for claim, each in placed.choices.get(NAME, {}).items()
        }
        footprint = self._inventory.footprint
        wanted = footprint(each for allocation in chosen.values() for each in allocation.holdings)
        return [
            uid
            for uid in uids
            if any(
                claim in chosen or (claim.stored and not wanted.isdisjoint(footprint(claim.stored.holdings)))
                for claim in self._reserved[uid]
            )
        ]

    def allocation(self, claim: Claim) -> Allocation | None:
        """What a pod that came now would have to go along with."""
        if claim.stored and not self._is_vacated(claim):
            return claim.stored
        # A preemptor's devices are no use to others while its victims have them.
        is_sound = self._inventory.is_undisputed
        return next((each for each in claim.planned.values() if all(map(is_sound, each.holdings))), None)

    def has_freed_since(self, manifest: Json) -> bool:
        """Whether this claim has given up devices, even ones that the watch has never shown it to have."""
        claim = self._current(manifest)
        return claim is None or claim.freed_in > _version(manifest)

    def learn(self, manifest: Json) -> None:
        """Take in a reply from the API server, so that nothing depends on how soon the watch brings it."""
        claim = self._current(manifest)
        if claim and _version(manifest) > _version(claim.manifest):
            manifest["metadata"].pop("managedFields", None)
            self._update(claim, manifest, manifest.get("status"))

    def placed(self, placement: Placement) -> None:
        uid = placement.pod.uid
        if uid in self._reserved or NAME in placement.choices:
            self._absent.discard(uid)
            self._unplaced.pop(uid, None)
            for claim, allocation in placement.choices.get(NAME, {}).items():
                claim.planned[uid] = allocation
            self._count(placement)
            self._moved(placement)

    def removed(self, placement: Placement, trial: bool) -> None:
        uid = placement.pod.uid
        if uid in self._counted:
            if trial:
                self._absent.add(uid)
            for claim in placement.choices.get(NAME, ()):
                del claim.planned[uid]
            if uid in self._reserved:
                self._unplaced[uid] = None
            self._counted.remove(uid)
            self.claimants.add(placement.row, -1)
            self._moved(placement)

    def lingers(self, pod: Pod) -> bool:
        return pod.uid in self._reserved

    def _current(self, manifest: Json) -> Claim | None:
        claim = self._claims.get(_key(manifest))
        return claim if claim and claim.metadata["uid"] == manifest["metadata"]["uid"] else None

    def _count(self, placement: Placement) -> None:
        if placement.pod.uid not in self._counted:
            self._counted.add(placement.pod.uid)
            self.claimants.add(placement.row, 1)

    def _moved(self, placement: Placement) -> None:
        chosen = placement.choices.get(NAME, ())
        for claim in chosen:
            self._settle(claim, placement.row)
        for claim in self._reserved.get(placement.pod.uid, ()):
            if claim not in chosen:
                self._settle(claim, placement.row)

    def _is_vacated(self, claim: Claim) -> bool:
        """Whether the claim would be deallocated if the pods that are removed on trial were gone."""
        return bool(claim.consumers) and self._absent.issuperset(claim.consumers)

    def _settle(self, claim: Claim, row: int | None = None) -> None:
        """Bring the inventory up to date. `row` is that of a placement that has just come or gone."""
        held = [claim.stored] if claim.stored and not self._is_vacated(claim) else []
        for allocation in claim.planned.values():
            if allocation not in held:
                held.append(allocation)
        before, claim.held = claim.held, held
        for allocation in held:
            if allocation not in before:
                self._inventory.hold(allocation.holdings, 1, row)
        for allocation in before:
            if allocation not in held:
                self._inventory.hold(allocation.holdings, -1, row)

    def _claim_changed(self, old: Json | None, new: Json | None) -> None:
        key = _key(new or old or {})
        claim = self._claims.get(key)
        if claim and (new is None or new["metadata"]["uid"] != claim.metadata["uid"]):
            self._update(self._claims.pop(key), claim.manifest, None)
        if new:
            claim = self._claims.get(key) or self._claims.setdefault(key, Claim(new))
            # Only a reply that has overtaken the watch can be newer than what the watch brings.
            if claim.manifest is old or _version(new) >= _version(claim.manifest):
                self._update(claim, new, new.get("status"))

    def _update(self, claim: Claim, manifest: Json, status: Json | None) -> None:
        status, before = status or {}, claim.consumers
        for uid in before:
            self._reserved[uid].remove(claim)
            if not self._reserved[uid]:
                del self._reserved[uid]
                self._unplaced.pop(uid, None)
        self._file_by_owner(claim, manifest)
        claim.manifest = manifest
        claim.consumers = tuple(each["uid"] for each in status.get("reservedFor") or ())
        for uid in claim.consumers:
            self._reserved.setdefault(uid, []).append(claim)
            if placement := self._placements.get(uid):
                self._count(placement)
            else:
                self._unplaced[uid] = None
        stored = None if status.get("allocation") is None else Allocation.parse(status["allocation"])
        if claim.stored and claim.stored != stored:
            claim.freed_in = _version(manifest)
        claim.stored = next((each for each in claim.planned.values() if each == stored), stored)
        self._settle(claim)
        if claim.stored and not set(before).symmetric_difference(claim.consumers) <= claim.planned.keys():
            self._inventory.touch(claim.stored.holdings)  # Who would have to go to free them has changed.
        for uid in before:
            if uid not in self._reserved:
                self.on_release(uid)

    def _file_by_owner(self, claim: Claim, manifest: Json) -> None:
        """`manifest` is about to become the claim's."""
        if (owner := owner_of(claim.manifest)) and claim in self._generated.get(owner, ()):
            self._generated[owner].remove(claim)
            if not self._generated[owner]:
                del self._generated[owner]
        if (owner := owner_of(manifest)) and self._claims.get(_key(manifest)) is claim:
            self._generated.setdefault(owner, []).append(claim)


def _key(manifest: Json) -> tuple[str, str]:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]


def _version(manifest: Json) -> tuple[int, str]:
    """The API server numbers the versions of an object in rising order."""
    number = manifest["metadata"].get("resourceVersion", "")
    return len(number), number
