"""One run of `shadow`: the operator's watches, on a client that cannot write, feed a Mirror and its Judge."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from muster.api.releases import BASELINE
from muster.engine import InconsistentState
from muster.errors import UserError
from muster.framework.profile import Profile, Registry
from muster.kube import resources
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.errors import ApiError, KubeError, explain
from muster.kube.resources import TypeMeta
from muster.kube.version import server_release
from muster.objects.wire import Json
from muster.offline.files.documents import Document
from muster.plugins.registry import installed
from muster.service.core import Core
from muster.service.signals import claim_signals
from muster.service.watch import sources
from muster.shadow.gangs import GangWatch
from muster.shadow.judge import Judge
from muster.shadow.mirror import Mirror
from muster.shadow.profiles import choose, own_names
from muster.shadow.report import Report, Tally, Verdict
from muster.shadow.rights import check_rights

_TICK_SECONDS = 0.2


class Audience(NamedTuple):
    """Who is told of a run while it lasts."""

    began: Callable[[str, int, Sequence[str]], None]
    """Given the profile's name, the number of nodes and the notes. Every bind from then on is judged."""
    judged: Callable[[Verdict], None]


async def shadow(
    credentials: Credentials,
    profile: str | None,
    files: Sequence[Document],
    seconds: float | None,
    audience: Audience,
) -> Report:
    """Follow the cluster for so long, or until SIGINT or SIGTERM. Raises UserError."""
    async with Client(credentials, may_write=lambda: False) as client:
        try:
            release = await server_release(client)
            registry = installed((release or BASELINE).followed)
            stored, is_forbidden = await _stored_profiles(client)
            try:
                chosen = choose(profile, files, stored, registry)
            except UserError as error:
                if is_forbidden and profile and not files:
                    hint = "you may not list the cluster's SchedulingProfiles, so give it with -f"
                    raise UserError(f"{error}; {hint}") from None
                raise
            session = _Session(client, registry, chosen, own_names(stored), audience)
            session.notes += filter(None, [release.caveat if release else None])
            return await session.run(math.inf if seconds is None else seconds)
        except KubeError as error:
            raise UserError(explain(error)) from None
        except InconsistentState as error:
            raise UserError(f"stopped after a fault in muster itself: {error}") from None


async def _stored_profiles(client: Client) -> tuple[list[Json], bool]:
    """Also returns whether they are forbidden. There are none where muster is not installed."""
    try:
        return await client.list(resources.SCHEDULING_PROFILES), False
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return [], error.status == 403


class _Session:
    def __init__(
        self, client: Client, registry: Registry, profile: Profile, own: set[str], audience: Audience
    ) -> None:
        self.notes = [f"The extender {each.url_prefix} is not asked." for each in profile.spec.extenders]
        self._client = client
        self._name = profile.scheduler_name
        self._audience = audience
        self._gangs = GangWatch(client.clock.now, own)
        self._mirror = mirror = Mirror(registry, client.clock.now, self._gangs)
        self._judge = Judge(mirror, mirror.instantiate(profile), own)
        self._tally = Tally()
        self._core = core = Core(lambda notify: mirror)
        own_groups = sources.group_reflector(core, client, resources.POD_GROUPS.api_version)
        self._reflectors = [*sources.reflectors(core, client), own_groups]

    async def run(self, seconds: float) -> Report:
        self.notes += await check_rights(self._client, self._reflectors)
        following = asyncio.create_task(self._follow(seconds), name="judge")
        watches = [asyncio.create_task(each.run(), name=f"watch {each.kind}") for each in self._reflectors]
        tasks: list[asyncio.Future[Any]] = [following, *watches, self._core.failed]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            return following.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(following, *watches, return_exceptions=True)

    async def _follow(self, seconds: float) -> Report:
        for reflector in self._reflectors:
            await reflector.synced.wait()
            if isinstance(reflector.kind, TypeMeta):  # The check of rights has not covered it.
                reflector.absence.announce()
        claim_signals(stop := asyncio.Event())
        self._mirror.changes.clear()  # The first lists are no changes.
        self._judge.is_open, start = True, time.monotonic()
        self._audience.began(self._name, self._mirror.view().cluster.nodes.count, self.notes)
        while not stop.is_set() and (left := start + seconds - time.monotonic()) > 0:
            await self._tick(min(left, _TICK_SECONDS))
        self._judge.is_open, elapsed = False, time.monotonic() - start
        while self._judge.has_doubts:
            await self._tick(_TICK_SECONDS)
        return self._tally.report(self._name, elapsed, *self._gangs.findings(), self.notes)

    async def _tick(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._gangs.recount()
        for verdict in self._judge.take_verdicts():
            self._tally.add(verdict)
            self._audience.judged(verdict)
        self._mirror.drain()
