"""The kopf handlers, which reconcile each kind that users write into the running scheduler.

Only `on.event` handlers are used, since every other kind writes annotations or finalizers that a GitOps
tool would see as drift. Status is written elsewhere, behind the leader's fence.

kopf ends when a watch is refused, and never watches a CRD that was absent at its start. So each kind has a
registry and a run of kopf to itself. To add a kind, give it a handler here and an Informer in `sources`.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import aiohttp
import kopf

from muster.kube.credentials import Credentials
from muster.kube.resources import POD_GROUPS, SCHEDULING_PROFILES, TEAM_QUEUES, Resource
from muster.kube.session import open_session
from muster.service.watch.informer import Informer

log = logging.getLogger(__name__)

# Left to itself kopf would look up the user's name, and a container's user has none.
_IDENTITY: Any = "muster"
_NO_OBJECT = "metadata.name=-"
_WATCH_SECONDS = 25
_DISCOVERY_SECONDS = 10.0
_RESTART_SECONDS = 2.0


async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    """kopf shares muster's credentials, which follow their files as they rotate."""
    session = open_session(memo.credentials, memo.note_lists)
    return kopf.AiohttpSession(server=memo.credentials.server, aiohttp_session=session)


@cache
def _registry(resource: Resource) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(login)
    return registry


@kopf.on.event(SCHEDULING_PROFILES.api_version, "schedulingprofiles", registry=_registry(SCHEDULING_PROFILES))
async def reconcile_scheduling_profile(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Put a profile in force, or take it out."""
    memo.informer.receive(event)


@kopf.on.event(POD_GROUPS.api_version, "podgroups", registry=_registry(POD_GROUPS))
async def reconcile_pod_group(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Declare a gang, or withdraw it."""
    memo.informer.receive(event)


@kopf.on.event(TEAM_QUEUES.api_version, "teamqueues", registry=_registry(TEAM_QUEUES))
async def reconcile_team_queue(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Give a team its part of the cluster, or take it away."""
    memo.informer.receive(event)


async def run_kopf(credentials: Credentials, informer: Informer, started: Callable[[], None]) -> None:
    """Keep kopf watching the informer's kind whenever it is served, until cancelled.

    kopf takes over SIGINT and SIGTERM each time that it starts; `started` is the chance to take them back.
    """
    while True:
        await informer.served.wait()
        cause = await _run_once(credentials, informer, started)
        log.warning("Restarting the watch on %s: %.300s", informer.resource, cause)
        informer.relist_soon()
        await asyncio.sleep(_RESTART_SECONDS)


async def _run_once(credentials: Credentials, informer: Informer, started: Callable[[], None]) -> object:
    """Returns why kopf ended."""
    lists, first_asked = 0, ""

    async def note_lists(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """kopf tells no handler that it has listed, but its requests show it.

        Its lists are made to match nothing, since the informer's own take in each object at a small part of
        the cost. Its first watch goes on from the informer's last list. If it lists again, so must that.
        """
        nonlocal lists, first_asked
        if not request.url.path.endswith(informer.resource.path()):
            return await send(request)
        if "watch" in request.url.query:
            # Until it has had an event, kopf resumes from the version that it asked for first.
            asked = request.url.query.get("resourceVersion", "")
            first_asked = first_asked or asked
            if lists == 1 and asked == first_asked:
                request.url = request.url.update_query(resourceVersion=informer.listed_version)
            return await send(request)
        lists += 1
        request.url = request.url.update_query(fieldSelector=_NO_OBJECT)
        response = await send(request)
        if lists > 1:
            informer.relist_soon()
        return response

    tasks = await kopf.spawn_tasks(
        registry=_registry(informer.resource),
        settings=_settings(),
        memo=kopf.Memo(credentials=credentials, informer=informer, note_lists=note_lists),
        standalone=True,
        clusterwide=True,
        identity=_IDENTITY,
    )
    started()
    try:
        while True:
            done, _ = await asyncio.wait(
                tasks, timeout=_DISCOVERY_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if done or not lists:  # Discovery may lag behind a new CRD.
                break
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    causes = (task.exception() for task in done if not task.cancelled())
    return next(filter(None, causes), "it ended" if done else "discovery does not show the kind")


class _NoDiffBase(kopf.DiffBaseStorage):
    """Event handlers are given no diff, but kopf would copy each object several times to make one."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        pass


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.client_timeout = _WATCH_SECONDS + 7
    settings.watching.connect_timeout = 5
    # Giving up and being restarted here is quicker than kopf's own minute of retries.
    settings.networking.error_backoffs = [0.2, 0.5, 1]
    settings.networking.request_timeout = 65
    settings.queueing.exit_timeout = 0.1
    return settings
