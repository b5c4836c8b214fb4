"""What the scheduler lends to plugins."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from muster.api.releases import BASELINE, Release
from muster.framework.views import ClusterView
from muster.objects.pod import Pod
from muster.objects.wire import Json


class Quorum(NamedTuple):
    """The members of a gang that were planned together, in the order in which they pass Permit."""

    gang: str
    members: tuple[Pod, ...]
    timeout: float


class CycleState(dict[Any, Any]):
    """What plugins note down during one attempt at one pod. Each uses itself as its key."""

    peers: Sequence[Pod] = ()
    """One pod of each shape that is planned together with this one, and may be placed before it."""
    quorum: Quorum | None = None
    """From Reserve on, if the pod starts with a gang."""


class WaitingPod:
    """A pod that waits in Permit. `allow` and `reject` may be called at any time, from any thread."""

    def __init__(self, pod: Pod, node_name: str, changed: Callable[[], None]) -> None:
        self.pod = pod
        self.node_name = node_name
        self.deadlines: dict[str, float] = {}
        """For each plugin that has yet to allow the pod."""
        self.rejection: tuple[str, str] | None = None
        self._changed = changed

    def allow(self, plugin: str) -> None:
        self.deadlines.pop(plugin, None)
        self._changed()

    def reject(self, plugin: str, reason: str) -> None:
        self.rejection = self.rejection or (plugin, reason)
        self._changed()


class RequestFailed(Exception):
    """The API server refused a request. `status` is the HTTP status, or 0 if no reply came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api(Protocol):
    """The outside world, as PreBind and Bind may use it. Requests raise RequestFailed."""

    async def bind(self, pod: Pod, node_name: str) -> None: ...

    async def get(self, api_version: str, kind: str, namespace: str, name: str) -> Json: ...

    async def replace(self, manifest: Json, subresource: str | None = None) -> Json:
        """Fails with 409 if the manifest's resourceVersion is not the current one."""

    async def create(self, manifest: Json) -> Json:
        """Fails with 409 if the name is taken, which it also is after a try whose reply was lost."""

    async def patch(self, change: Json, subresource: str | None = None) -> Json:
        """A JSON merge patch. `change` names its object as a manifest does."""

    async def delete(self, manifest: Json) -> None:
        """Fails with 409 if the object of that name has another UID."""

    async def until(self, condition: Callable[[], bool], timeout: float) -> None:
        """Wait until the cluster's state makes `condition` true. Raises TimeoutError, or what it raises."""


Task = Callable[[Api], Awaitable[None]]
"""Some I/O that a plugin wants done in the background."""


@dataclass(frozen=True)
class Handle:
    """What the scheduler gives to every plugin, like kube-scheduler's framework.Handle."""

    cluster: ClusterView
    now: Callable[[], float]
    """Seconds since the epoch. It is virtual in tests and simulations."""
    waiting_pods: dict[str, WaitingPod] = field(default_factory=dict)
    """By UID."""
    _tasks: list[Task] = field(default_factory=list)
    release: Release = BASELINE
    """The Kubernetes release to decide as. It never changes while a scheduler runs."""

    def spawn(self, errand: Task) -> None:
        """Have the running scheduler do some I/O soon. Failures are logged; `explain` does none at all."""
        self._tasks.append(errand)

    def take_tasks(self) -> list[Task]:
        """For the scheduler, not for plugins."""
        tasks = self._tasks.copy()
        self._tasks.clear()
        return tasks
