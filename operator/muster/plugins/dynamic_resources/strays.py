"""Releases the claims that are reserved for a pod that nobody is binding.

A crash between PreBind and Bind leaves such claims, and so does an undo that fails. The pod first gets
a moment to start on the devices that it has, which keeps the room of a gang that is partly bound. A claim
that was made for the pod's extended resources is deleted.
"""

from contextlib import suppress
from functools import partial

from muster.framework import Api, Handle, Pod, RequestFailed
from muster.plugins.dynamic_resources.extended import owner_of
from muster.plugins.dynamic_resources.generated import GeneratedClaims, PlannedClaim
from muster.plugins.dynamic_resources.ledger import Claim, Ledger
from muster.plugins.dynamic_resources.writes import ClaimChanged, ClaimWriter
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement

GRACE_SECONDS = 2.0


class Strays(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._ledger = cluster.index(Ledger)
        self._pods: dict[str, Pod] = {}
        self._releasing: str | None = None
        self._is_sweeping = False

    def check(self, pod: Pod, handle: Handle) -> None:
        """The pod is known not to be past PreBind."""
        if self._ledger.lingers(pod) or self._ledger.generated_for(pod):
            self._pods[pod.uid] = pod
            self._start(handle)

    def spare(self, pod: Pod) -> None:
        """The pod has reached PreBind, so its claims stay as they are. Raises if it is too late."""
        if pod.uid == self._releasing:
            raise ClaimChanged("the pod's claims are being released")
        self._pods.pop(pod.uid, None)

    def placed(self, placement: Placement) -> None:
        if placement.pod.node_name:
            self._pods.pop(placement.pod.uid, None)

    def _start(self, handle: Handle) -> None:
        if self._pods and not self._is_sweeping:
            self._is_sweeping = True
            handle.spawn(partial(self._sweep, handle))

    async def _sweep(self, handle: Handle, api: Api) -> None:
        try:
            due = list(self._pods)
            with suppress(TimeoutError):
                await api.until(lambda: not self._pods, GRACE_SECONDS)
            for uid in due:
                # One that fails goes to the back, where it keeps no other waiting.
                if pod := self._pods.pop(uid, None):
                    self._pods[uid], self._releasing = pod, uid
                    await self._release(pod, self._ledger.reserved_for(pod), api)
                    self._pods.pop(uid, None)
        finally:
            self._releasing, self._is_sweeping = None, False
            self._start(handle)

    async def undo(self, pod: Pod, claims: list[Claim], handle: Handle, api: Api) -> None:
        """The pod has been through PreBind, and will not be bound. If this fails, a sweep tries again."""
        try:
            await self._release(pod, claims, api)
        except Exception:
            self._pods[pod.uid] = pod
            self._start(handle)
            raise

    async def _release(self, pod: Pod, claims: list[Claim], api: Api) -> None:
        """Unless the pod is bound after all: a Binding can land though its reply never came."""
        stored = None
        try:
            stored = await api.get("v1", "Pod", pod.namespace, pod.name)
        except RequestFailed as error:
            if error.status != 404:
                raise
        if stored and stored["metadata"]["uid"] != pod.uid:
            stored = None
        if stored and stored["spec"].get("nodeName"):
            return
        for claim in claims:
            if not (isinstance(claim, PlannedClaim) or owner_of(claim.manifest) == pod.uid):
                await ClaimWriter(self._ledger, claim, api).release(pod)
        if pod.shape.scalar_requests:
            await GeneratedClaims(self._ledger, pod, api).remove(stored)
