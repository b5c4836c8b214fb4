"""The Lease, the probes and the metrics endpoint, on a thread of their own.

They have their own event loop and connections, so no plan, however large, and no relist keeps them waiting.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack

from prometheus_client import CollectorRegistry

from muster import termination
from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import ApiError, KubeError, explain, is_transient
from muster.kube.lease import Lease
from muster.kube.resources import NAMESPACES
from muster.service.options import Options

log = logging.getLogger(__name__)

STUCK_SECONDS = 60.0

_OWN_NAMESPACE = "muster-system"
_FALLBACK_NAMESPACE = "kube-system"


def stuck(heartbeat: float, now: float) -> str | None:
    """The loop beats even while the API server is away, so silence means that it is stuck."""
    silence = now - heartbeat
    return f"the scheduling loop has not turned for {silence:.0f} s" if silence > STUCK_SECONDS else None


class Leadership:
    """Its futures may be awaited from any loop, through `asyncio.wrap_future`."""

    def __init__(self, options: Options, registry: CollectorRegistry, heartbeat: Callable[[], float]) -> None:
        self.synced: Future[None] = Future()
        """Set by the owner. Only a replica that has listed everything is ready, or runs for the Lease."""
        self.leading: Future[None] = Future()
        self.ended: Future[None] = Future()
        """It fails with a UserError if the Lease is lost or the port cannot be had."""
        self._stop: Future[None] = Future()
        self._options = options
        self._registry = registry
        self._heartbeat = heartbeat
        self._lease: Lease | None = None
        for future in (self.synced, self.leading, self.ended, self._stop):
            future.set_running_or_notify_cancel()  # So that no waiter's cancellation cancels it.

    def start(self) -> None:
        threading.Thread(target=self._run, name="leadership", daemon=True).start()

    def stop(self) -> None:
        """Release the Lease and stop serving."""
        self._stop.set_result(None)

    def may_write(self) -> bool:
        return self._lease.may_write() if self._lease else not self._options.election.leader_elect

    def _run(self) -> None:
        try:
            asyncio.run(self._main())
        except Exception as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _main(self) -> None:
        async with AsyncExitStack() as stack:
            if self._options.secure_port:
                await self._serve(stack)
            leading = asyncio.create_task(self._lead(stack), name="lead")
            await asyncio.wait(
                [leading, asyncio.wrap_future(self._stop)], return_when=asyncio.FIRST_COMPLETED
            )
            if not leading.cancel():
                leading.result()
            await asyncio.wait([leading])

    async def _serve(self, stack: AsyncExitStack) -> None:
        # aiohttp's server and cryptography take a while to import, and not every run needs them.
        from muster.service.http.authorization import Authorizer
        from muster.service.http.serving import serve

        options = self._options
        paths = (options.authentication_kubeconfig, options.authorization_kubeconfig)
        clients = [
            await stack.enter_async_context(Client(load_credentials(each or options.kubeconfig)))
            for each in paths
        ]
        serving = serve(
            options.bind_address,
            options.secure_port,
            live=self._complaint,
            ready=lambda: None if self.synced.done() else "the first lists are not complete",
            registry=self._registry,
            authorizer=Authorizer(*clients),
            cert_file=options.tls_cert_file,
            key_file=options.tls_private_key_file,
        )
        await stack.enter_async_context(serving)

    def _complaint(self) -> str | None:
        return stuck(self._heartbeat(), time.monotonic())

    async def _lead(self, stack: AsyncExitStack) -> None:
        election = self._options.election
        await asyncio.wrap_future(self.synced)
        if not election.leader_elect:
            self.leading.set_result(None)
            await asyncio.Future()
        credentials = load_credentials(self._options.kubeconfig)
        async with Client(credentials) as client:
            namespace = election.resource_namespace or await _default_namespace(client)
        lease = self._lease = Lease(
            credentials,
            namespace,
            election.resource_name,
            duration=election.lease_duration,
            renew_deadline=election.renew_deadline,
            retry_period=election.retry_period,
            is_wanted=lambda: not (termination.is_requested() or self._stop.done()),
        )
        await stack.enter_async_context(lease)
        await lease.acquire()
        self.leading.set_result(None)
        holding = asyncio.create_task(lease.hold(), name="hold the Lease")
        try:
            while not (holding.done() or self._complaint()):
                await asyncio.wait([holding], timeout=1)
        finally:
            holding.cancel()
            await asyncio.wait([holding])
        raise UserError(f"lost the {lease}: {self._complaint() or 'it could not be renewed in time'}")


async def _default_namespace(client: Client) -> str:
    """If it depended on where a replica runs, one in the cluster and one outside would both lead."""
    while True:
        try:
            await client.get(NAMESPACES, _OWN_NAMESPACE)
        except KubeError as error:
            if isinstance(error, ApiError) and error.status == 404:
                return _FALLBACK_NAMESPACE
            if not is_transient(error):
                cure = "or name one with --leader-elect-resource-namespace"
                raise UserError(f"cannot tell the Lease's namespace: {explain(error)}, {cure}") from None
            log.warning("Cannot tell where the Lease is: %s", error)
            await asyncio.sleep(1)
        else:
            return _OWN_NAMESPACE
