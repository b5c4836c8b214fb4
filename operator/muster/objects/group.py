"""What a gang needs in order to start, whichever way it was declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.objects.wire import Json


class GangKey(NamedTuple):
    namespace: str
    name: str
    origin: str = ""
    """Tells apart gangs of one name that are declared in different ways, or under different controllers."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class MemberSelector(Protocol):
    """Selects some of a gang's members. Equal selectors compare equal."""

    def matches(self, pod: Pod) -> bool: ...


@dataclass(frozen=True)
class ByLabels:
    """The members that a label selector matches. By default, all."""

    selector: Selector = field(default_factory=Selector)

    def matches(self, pod: Pod) -> bool:
        return self.selector.matches(pod.labels)


class Role(NamedTuple):
    """A kind of member that has a minimum of its own."""

    name: str
    min_member: int
    selector: MemberSelector


class Segments(NamedTuple):
    """How some members divide into segments, each of which is bound whole or not at all."""

    size: int
    selector: MemberSelector = ByLabels()
    group_by: tuple[str, ...] | None = None
    """The labels on which a segment's members agree. With None, a segment is consecutive ranks."""
    required_topology: str | None = None
    min_segments: int = 0


@dataclass(frozen=True)
class GangSpec:
    min_member: int = 1
    min_resources: Mapping[str, int] = field(default_factory=dict)
    timeout: int | None = None
    roles: tuple[Role, ...] = ()
    required_topology: str | None = None
    preferred_topology: tuple[str, ...] = ()
    segments: tuple[Segments, ...] = ()
    """The first that selects a member applies to it. A member that none selects stands alone."""
    rank_label: str | None = None
    restart_broken_after: int | None = None
    queue: str | None = None
    """The TeamQueue of the members that name none, if there is one of this name."""
    is_approximate: bool = False
    """Whether an operator made it once from a job's template, so that it may describe members that do not
    exist yet, or that no longer will."""
    fault: str | None = None
    """Why the declaration cannot be used."""


class Progress(NamedTuple):
    """How far a gang has come, in the terms of muster's own PodGroup."""

    phase: str
    is_scheduled: bool
    reason: str
    message: str
    counts: Mapping[str, int]
    """Of members, scheduled, running, succeeded and failed."""
    reservation: Json | None
    owners: list[str]
    """The live members' controllers."""
    now: float


class Dialect(NamedTuple):
    """One project's PodGroup: how its spec is read, and how its status is written."""

    api_version: str
    origin: str
    """Of the keys of its gangs. Dialects share one if pods join their groups in the same way."""
    spec: Callable[[Json], GangSpec]
    """Raises InvalidSpec."""
    status: Callable[[Progress, "PodGroup", Json], Json]
    """It is also given the status last written."""
    ended: Mapping[str, str]
    """Its phases of a run that has ended, each with muster's name for it."""
    is_own: bool = False
    """If not, another controller may write the status too, and is never fought."""
    scheduler_name: str | None = None
    """Whoever serves this name reports on the groups that have no pods yet."""
    has_status_subresource: bool = True


@dataclass(frozen=True)
class PodGroup:
    """A PodGroup of any dialect."""

    dialect: Dialect
    uid: str
    key: GangKey
    generation: int
    spec: GangSpec
    status: Json

    @property
    def api_version(self) -> str:
        return self.dialect.api_version
