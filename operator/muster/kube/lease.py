"""Leader election on a Lease, by compare-and-swap.

No wall clocks are compared. A standby takes over once it has seen the Lease unchanged for the Lease's
duration. The leader may write until `renew_deadline` after it *sent* its last good renewal, which is before
any standby can have seen that renewal. The difference is the time that a write in flight has to land.
"""

import asyncio
import logging
import socket
import time
import uuid
from collections.abc import Callable
from math import ceil, inf
from typing import Self

from muster.errors import UserError
from muster.kube.client import Client, Object
from muster.kube.credentials import Credentials
from muster.kube.errors import ApiError, Fenced, KubeError, explain
from muster.kube.resources import LEASES
from muster.kube.timestamps import micro_time

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
"""The longest that a standby leaves between looks, and so about the time of a planned failover."""


class Lease:
    """Enter it, `await acquire()`, then lead for as long as `hold()` runs. Leaving releases it.

    It has connections of its own, so a renewal never waits behind other writes or their 429s.
    """

    def __init__(
        self,
        credentials: Credentials,
        namespace: str,
        name: str = "muster",
        *,
        identity: str | None = None,
        duration: float = 15.0,
        renew_deadline: float = 10.0,
        retry_period: float = 2.0,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        """`is_wanted` is asked just before a write that would take the Lease is sent."""
        if not 0 < retry_period < renew_deadline < duration:
            raise UserError("leader election needs 0 < retryPeriod < renewDeadline < leaseDuration")
        self.identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = Client(
            credentials, may_write=lambda: self._is_releasing or self.may_write() or is_wanted()
        )
        self._is_releasing = False
        self._taking: asyncio.Task[bool] | None = None
        """A write that may have made this process the holder, without its knowing."""
        self._namespace = namespace
        self._name = name
        self._duration = ceil(duration)
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        self._writable_until = -inf
        self._seen: Object = {}
        self._seen_at = -inf
        self._complaint = ""

    async def __aenter__(self) -> Self:
        await self._client.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self.release()
        finally:
            await self._client.__aexit__(*exc_info)

    def __str__(self) -> str:
        return f"Lease {self._namespace}/{self._name}"

    def may_write(self) -> bool:
        """Reads the clock itself, so it is right on the first call after the process was frozen."""
        return time.monotonic() < self._writable_until

    async def acquire(self) -> None:
        """Wait to become the leader. Raises UserError if the first try shows that it can never happen."""
        refusals: tuple[int, ...] = (400, 401, 403, 404, 422)
        while True:
            try:
                await self._claim(timeout=self._renew_deadline / 2)
            except (KubeError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status in refusals:
                    raise UserError(f"cannot take the {self}: {explain(error)}") from None
                if not isinstance(error, Fenced):
                    self._complain(error)
            if self.may_write():
                log.info("Leading as %s, with the %s", self.identity, self)
                return
            refusals = ()
            await asyncio.sleep(min(self._retry_period, _POLL_SECONDS))

    async def hold(self) -> None:
        """Keep renewing. Returns when the Lease is lost, and the process must then exit."""
        pause = self._retry_period
        while True:
            await asyncio.sleep(max(0, min(pause, self._writable_until - time.monotonic())))
            left = self._writable_until - time.monotonic()
            if left <= 0:
                return
            try:
                await self._claim(timeout=min(left, self._renew_deadline / 3))
                pause = self._retry_period
            except (KubeError, TimeoutError) as error:
                self._complain(error)
                pause = self._retry_period / 4

    async def release(self) -> None:
        """Stop writing and let a standby in at once. Cancel `acquire` or `hold` first. Idempotent."""
        leading, self._writable_until = self.may_write(), -inf
        taking, self._taking = self._taking, None
        if not (leading or taking):
            return
        self._is_releasing = True
        try:
            async with asyncio.timeout(self._retry_period):
                if taking:
                    await asyncio.wait([taking])  # Or it could land after the release.
                while not await self._vacate():
                    log.debug("A last renewal overtook the release of the %s", self)
        except (KubeError, TimeoutError) as error:
            self._complain(error)
        finally:
            self._is_releasing = False

    async def _vacate(self) -> bool:
        lease = await self._observe()
        if lease.get("spec", {}).get("holderIdentity") == self.identity:
            spec = lease["spec"] | {"holderIdentity": "", "leaseDurationSeconds": 1}
            return await self._swap(lease | {"spec": spec})
        return True

    async def _claim(self, timeout: float) -> None:
        """Take or renew the Lease, unless another holds it."""
        async with asyncio.timeout(timeout):
            lease = await self._observe()
            holder = self._seen.get("holderIdentity")
            started = time.monotonic()
            expires = self._seen_at + self._seen.get("leaseDurationSeconds", self._duration)
            if holder and holder != self.identity and started < expires:
                self._writable_until = -inf
                return
            now = micro_time(self._client.clock.now())
            spec = self._seen | {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self._duration,
                "renewTime": now,
            }
            if holder != self.identity:
                spec |= {"acquireTime": now, "leaseTransitions": self._seen.get("leaseTransitions", -1) + 1}
            swap = self._swap if holder == self.identity else self._take
            if await swap(lease | {"spec": spec}):
                self._seen, self._complaint = spec, ""
                self._writable_until = started + self._renew_deadline

    async def _observe(self) -> Object:
        try:
            lease = await self._client.get(LEASES, self._name, self._namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            # Deleting the Lease does not stop its holder, so what was last seen stays in force.
            return {"metadata": {"name": self._name, "namespace": self._namespace}}
        spec = lease.get("spec", {})
        if spec != self._seen:
            if (holder := spec.get("holderIdentity")) and holder != self._seen.get("holderIdentity"):
                log.info("The %s is held by %s", self, holder)
            self._seen, self._seen_at = spec, time.monotonic()
        return lease

    async def _take(self, lease: Object) -> bool:
        """A swap that runs to its end even if the caller is cancelled, so that `release` can undo it."""
        self._taking = taking = asyncio.create_task(self._swap(lease), name="take the Lease")
        taking.add_done_callback(lambda _: taking.cancelled() or taking.exception())
        is_taken = await asyncio.shield(taking)
        self._taking = None
        return is_taken

    async def _swap(self, lease: Object) -> bool:
        """Write the Lease; false if somebody else wrote it first."""
        write = self._client.replace if "resourceVersion" in lease["metadata"] else self._client.create
        try:
            await write(LEASES, lease)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    def _complain(self, error: KubeError | TimeoutError) -> None:
        complaint = explain(error) if isinstance(error, KubeError) else "no answer in time"
        if complaint != self._complaint:
            log.warning("Cannot update the %s: %s", self, complaint)
        self._complaint = complaint
