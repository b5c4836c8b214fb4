"""The kopf operator: its handlers reconcile SchedulingProfiles and PodGroups into the running loop.

Only `on.event` handlers are used, since every other kind writes annotations or finalizers that a GitOps
tool would see as drift. Status is written elsewhere, behind the leader's fence.
"""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from muster.kube.credentials import Credentials
from muster.kube.session import open_session
from muster.service.watch.mirror import Mirror


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Importing the module fails within the block, unless it has been imported already."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


# kopf imports the kubernetes package if it can, for conveniences that are not used here, and that is a
# quarter of all the time that muster takes to start.
with _hidden("kubernetes"):
    import kopf

log = logging.getLogger(__name__)

# Left to itself kopf would look up the user's name, and a container's user has none.
_IDENTITY: Any = "muster"
_WATCH_SECONDS = 60
_RESTART_SECONDS = 1.0


def _registry(credentials: Credentials, mirrors: Sequence[Mirror]) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(credentials))

    for mirror in mirrors:
        resource = mirror.resource
        handle = kopf.on.event(
            resource.group, resource.version, resource.plural, id=resource.plural, registry=registry
        )
        handle(_reconciler(mirror))
    return registry


def _reconciler(mirror: Mirror) -> Callable[..., Any]:
    async def reconcile(event: kopf.RawEvent, **_: Any) -> None:
        manifest = dict(event["object"])
        if event["type"] == "DELETED":
            mirror.forget(manifest)
        else:
            mirror.observe(manifest)

    return reconcile


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.client_timeout = _WATCH_SECONDS + 10
    settings.watching.connect_timeout = 5
    # Giving up and being restarted here is quicker than kopf's own minute of retries.
    settings.networking.error_backoffs = [0.2, 0.5, 1]
    settings.queueing.exit_timeout = 0.1
    return settings


async def run_kopf(credentials: Credentials, mirrors: Sequence[Mirror], started: Callable[[], None]) -> None:
    """kopf ends when a watched CRD is deleted, or the API server fails it, so it is started again and again.

    It takes over SIGINT and SIGTERM each time; `started` is the caller's chance to take them back.
    """
    while True:
        while not all(mirror.served for mirror in mirrors):  # noqa: ASYNC110
            await asyncio.sleep(_RESTART_SECONDS / 4)
        tasks = await kopf.spawn_tasks(
            registry=_registry(credentials, mirrors),
            settings=_settings(),
            standalone=True,
            clusterwide=True,
            identity=_IDENTITY,
        )
        started()
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        causes = (task.exception() for task in done if not task.cancelled())
        log.warning(
            "Restarting the watch on profiles and groups: %.300s", next(filter(None, causes), "it ended")
        )
        for mirror in mirrors:
            mirror.relist_soon()
        await asyncio.sleep(2 * _RESTART_SECONDS)
