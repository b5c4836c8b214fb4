"""The writes to a ResourceClaim. Each carries the version that it was decided on."""

from collections.abc import Awaitable, Callable, Sequence

from muster.framework import Api, Pod, RequestFailed
from muster.objects.times import timestamp
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.demand import Demand
from muster.plugins.dynamic_resources.ledger import Claim, Ledger

API_VERSION = "resource.k8s.io/v1"
FINALIZER = "resource.kubernetes.io/delete-protection"
MAX_CONSUMERS = 256


class ClaimChanged(Exception):
    pass


class ClaimWriter:
    def __init__(self, ledger: Ledger, claim: Claim, api: Api) -> None:
        self._ledger = ledger
        self._claim = claim
        self._api = api

    async def reserve(
        self, allocation: Allocation, demand: Demand | None, pods: Sequence[Pod], now: float
    ) -> None:
        """Allocation and reservation are one write, so whatever a crash leaves behind names its pod."""
        claim = self._claim

        async def write() -> None:
            manifest, metadata = claim.manifest, claim.metadata
            status = manifest.get("status") or {}
            if metadata.get("deletionTimestamp") or not self._exists():
                raise ClaimChanged(f"claim {claim} is being deleted")
            if claim.stored and claim.stored != allocation:
                raise ClaimChanged(f"claim {claim} has been given other devices meanwhile")
            added = [pod for pod in pods if pod.uid not in claim.consumers]
            if not claim.stored:
                if demand is None:
                    raise ClaimChanged(f"claim {claim} has been deallocated meanwhile")
                stamp = {"allocationTimestamp": timestamp(now)} if allocation.has_conditions else {}
                status = status | {"allocation": allocation.manifest(demand) | stamp}
                if FINALIZER not in (finalizers := metadata.get("finalizers") or []):
                    metadata = metadata | {"finalizers": [*finalizers, FINALIZER]}
                    await self._replace(manifest | {"metadata": metadata})
                    return await write()
            if added:
                entries = [{"resource": "pods", "name": pod.name, "uid": pod.uid} for pod in added]
                status = status | {"reservedFor": [*(status.get("reservedFor") or ()), *entries]}
                await self._replace(manifest | {"status": status}, "status")
            return None

        await self._despite_conflicts(write)

    async def release(self, pod: Pod) -> None:
        """Take the pod off the claim, and deallocate it if the pod was the last."""

        async def write() -> None:
            if self._exists() and pod.uid in self._claim.consumers:
                await self._keep(set(self._claim.consumers) - {pod.uid})

        try:
            # A write whose reply was lost may have landed.
            await self._refresh()
            await self._despite_conflicts(write)
        except RequestFailed as error:
            if error.status != 404:
                raise

    async def deallocate_if_unused(self) -> None:
        async def write() -> None:
            claim = self._claim
            if self._exists() and claim.stored and not (claim.consumers or claim.planned):
                await self._keep(set())

        await self._despite_conflicts(write)

    async def _keep(self, consumers: set[str]) -> None:
        manifest = self._claim.manifest
        kept = [each for each in manifest["status"].get("reservedFor") or () if each["uid"] in consumers]
        status = manifest["status"] | {"reservedFor": kept} if kept else {}
        await self._replace(manifest | {"status": status}, "status")

    async def _despite_conflicts(self, write: Callable[[], Awaitable[None]]) -> None:
        """A conflict means that another write got through, and each consumer may have one to make."""
        for _ in range(MAX_CONSUMERS):
            version = self._claim.metadata["resourceVersion"]
            try:
                return await write()
            except RequestFailed as error:
                if error.status != 409:
                    raise
                await self._refresh()
                if self._claim.metadata["resourceVersion"] == version:
                    raise
        raise ClaimChanged(f"claim {self._claim} keeps changing")

    async def _replace(self, manifest: Json, subresource: str | None = None) -> None:
        self._ledger.learn(await self._api.replace(manifest, subresource))

    async def _refresh(self) -> None:
        namespace, name = self._claim.metadata["namespace"], self._claim.metadata["name"]
        self._ledger.learn(await self._api.get(API_VERSION, "ResourceClaim", namespace, name))

    def _exists(self) -> bool:
        metadata = self._claim.metadata
        return self._ledger.find(metadata["namespace"], metadata["name"]) is self._claim
