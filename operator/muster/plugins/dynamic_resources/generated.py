"""The claim that muster makes for a pod's extended resources: planned, then written, and perhaps removed."""

from muster.framework import Api, Pod, RequestFailed
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.extended import ANNOTATION, Translation, claim_name, owner_of
from muster.plugins.dynamic_resources.ledger import Claim, Ledger
from muster.plugins.dynamic_resources.writes import API_VERSION, FINALIZER, ClaimChanged

_STATUS_FIELD = "extendedResourceClaimStatus"
_WATCH_SECONDS = 30.0
_TRIES = 8


class PlannedClaim(Claim):
    """It exists only in placements, and holds their devices as a stored claim would."""

    __slots__ = ("mappings",)

    def __init__(self, pod: Pod, translation: Translation) -> None:
        # The UID is only what the IDs of its shares are derived from.
        metadata = {"namespace": pod.namespace, "name": claim_name(pod), "uid": pod.uid}
        super().__init__({"metadata": metadata, "spec": translation.spec})
        self.mappings = translation.mappings


class GeneratedClaims:
    """The writes for one pod. Its status names a claim only while that exists, wherever a crash strikes."""

    def __init__(self, ledger: Ledger, pod: Pod, api: Api) -> None:
        self._ledger = ledger
        self._pod = pod
        self._api = api

    async def provide(self, planned: PlannedClaim, allocation: Allocation) -> Claim:
        """The stored claim for the plan: one that an earlier attempt has left, or else a new one."""
        left = self._ledger.generated_for(self._pod)
        if len(left) == 1 and left[0].manifest["spec"] == planned.manifest["spec"]:
            # The watch may have yet to show that it was deleted.
            self._ledger.learn(stored := await self._read(left[0].metadata["name"]))
            if left[0].stored in (None, allocation) and stored["metadata"]["uid"] == left[0].metadata["uid"]:
                return left[0]
        await self.remove_leftovers()
        created = (await self._create(planned))["metadata"]

        def find() -> Claim | None:
            found = self._ledger.find(created["namespace"], created["name"])
            return found if found and found.metadata["uid"] == created["uid"] else None

        try:
            # From then on the ledger counts the claim's devices, even if the pod goes.
            await self._api.until(lambda: find() is not None, _WATCH_SECONDS)
        except TimeoutError:
            raise ClaimChanged(f"the watch has not shown the new claim {planned}") from None
        if claim := find():
            return claim
        raise ClaimChanged(f"claim {planned} is being deleted")

    async def announce(self, claim: Claim, planned: PlannedClaim) -> None:
        """Tell the kubelet which container gets which devices."""
        status = {"resourceClaimName": claim.metadata["name"], "requestMappings": planned.mappings}
        if not (await self._set_status(status)).get("status", {}).get(_STATUS_FIELD):
            raise ClaimChanged(
                f"the API server does not keep status.{_STATUS_FIELD}: turn on its gate DRAExtendedResource"
            )

    async def remove_leftovers(self) -> None:
        """The pod is in PreBind, and is to use none of the claims that were made for it earlier."""
        if self._ledger.generated_for(self._pod):
            await self.remove(await self._api.get("v1", "Pod", self._pod.namespace, self._pod.name))

    async def remove(self, stored_pod: Json | None) -> None:
        """`stored_pod` is not bound. It is None if the pod is gone."""
        if stored_pod and (stored_pod.get("status") or {}).get(_STATUS_FIELD):
            await self._set_status(None)
        names = [each.metadata["name"] for each in self._ledger.generated_for(self._pod)]
        # A claim may have been created though no reply came, and the watch has yet to show it.
        for name in dict.fromkeys([*names, claim_name(self._pod)]):
            try:
                await self._delete(name)
            except RequestFailed as error:
                if error.status != 404:
                    raise

    async def _create(self, planned: PlannedClaim) -> Json:
        pod, name, spec = self._pod, planned.metadata["name"], planned.manifest["spec"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        metadata = {
            "namespace": pod.namespace,
            "name": name,
            "annotations": {ANNOTATION: "true"},
            "ownerReferences": [owner],
            "finalizers": [FINALIZER],
        }
        try:
            return await self._api.create(
                {"apiVersion": API_VERSION, "kind": "ResourceClaim", "metadata": metadata, "spec": spec}
            )
        except RequestFailed as error:
            if error.status != 409:
                raise
            stored = await self._read(name)
            if owner_of(stored) != pod.uid or stored["spec"] != spec:
                raise
            return stored

    async def _delete(self, name: str) -> None:
        """The finalizer goes last, so that a claim is never allocated, usable and without it."""
        for _ in range(_TRIES):
            stored = await self._read(name)
            metadata = stored["metadata"]
            if owner_of(stored) != self._pod.uid:
                return
            self._ledger.learn(stored)
            if not metadata.get("deletionTimestamp"):
                await self._api.delete(stored)
                continue
            kept = [each for each in metadata.get("finalizers") or () if each != FINALIZER]
            try:
                await self._api.replace(stored | {"metadata": metadata | {"finalizers": kept}})
                return
            except RequestFailed as error:
                if error.status != 409:
                    raise
        raise ClaimChanged(f"claim {self._pod.namespace}/{name} keeps changing")

    async def _read(self, name: str) -> Json:
        return await self._api.get(API_VERSION, "ResourceClaim", self._pod.namespace, name)

    async def _set_status(self, status: Json | None) -> Json:
        pod = self._pod
        metadata = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        change = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {_STATUS_FIELD: status}}
        return await self._api.patch(change, "status")
