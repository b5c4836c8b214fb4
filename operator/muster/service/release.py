"""Chooses the release that the operator decides as, and notices when the API server becomes another.

Plugins, their indexes and the watches are all set up for one release, so a change takes a restart.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from prometheus_client import CollectorRegistry, Gauge

from muster.api.releases import BASELINE, Release
from muster.kube.errors import KubeError

log = logging.getLogger(__name__)

POLL_SECONDS = 30.0
AGREEING_POLLS = 4
"""While a control plane is being upgraded, its servers give different answers."""


class ReleaseMonitor:
    def __init__(self, server: Release | None, pinned: Release | None, registry: CollectorRegistry) -> None:
        """`pinned` is the release that the user has asked for, whatever the server is."""
        self.release = (pinned or server or BASELINE).followed
        self._server = server
        self._is_pinned = pinned is not None
        self._info = Gauge(
            "muster_kubernetes_release_info",
            "The API server's release, and the one that muster decides as.",
            ["server", "followed"],
            registry=registry,
        )
        self._unknown = Gauge(
            "muster_kubernetes_release_unknown",
            "Whether the API server is newer than muster knows, or does not say what it is.",
            registry=registry,
        )

    async def until_changed(self, ask: Callable[[], Awaitable[Release | None]]) -> None:
        """Returns once the server has settled on a release under which muster would decide otherwise."""
        last, agreeing = self._server, 0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                answer = await ask()
            except KubeError:
                continue  # The watches report a server that is away.
            last, agreeing = answer, agreeing + 1 if answer == last else 1
            if answer is None or answer == self._server or agreeing < AGREEING_POLLS:
                continue
            if answer.followed != self.release and not self._is_pinned:
                log.info("The API server is now Kubernetes %s. Restarting, to follow it", answer)
                return
            self._server = answer
            self.announce()

    def announce(self) -> None:
        """Say what the server is and what follows from that, in the log and the metrics."""
        server = self._server
        is_unknown = server is None or server.caveat is not None
        self._info.clear()
        self._info.labels(str(server or "unknown"), str(self.release)).set(1)
        self._unknown.set(is_unknown)
        found = f"is Kubernetes {server}" if server else "does not say which release it is"
        log.log(
            logging.WARNING if is_unknown else logging.INFO,
            "The API server %s%s. Deciding as kube-scheduler %s does",
            found,
            ", which is newer than muster knows" if server and is_unknown else "",
            self.release,
        )
