"""The arithmetic of a quorum: which members count, and how many more are needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import sub
from typing import NamedTuple

from muster.objects.group import GangSpec, Role
from muster.objects.pod import Pod


class Need(NamedTuple):
    """How many more members must be placed: in all, and of each role."""

    total: int
    by_role: tuple[int, ...] = ()


@dataclass
class Census:
    """A gang's members at one moment, sorted by how they count."""

    live: list[Pod] = field(default_factory=list)
    """The members that are neither finished nor terminating."""
    placed: list[Pod] = field(default_factory=list)
    """The live members that are bound, or on their way to it."""
    succeeded: list[Pod] = field(default_factory=list)
    """The members that succeeded in the current run. A victim that exits cleanly has not."""

    @property
    def counted(self) -> list[Pod]:
        """The members that count toward the quorum."""
        return self.placed + self.succeeded


def roles_of(roles: Sequence[Role], pod: Pod) -> list[int]:
    return [index for index, role in enumerate(roles) if role.selector.matches(pod.labels)]


def need(spec: GangSpec, present: Iterable[Pod]) -> Need:
    """What the gang lacks if it has just these members."""
    count, lacking = 0, [role.min_member for role in spec.roles]
    for pod in present:
        count += 1
        for role in roles_of(spec.roles, pod) if lacking else ():
            lacking[role] = max(lacking[role] - 1, 0)
    return Need(max(spec.min_member - count, sum(lacking)), tuple(lacking))


class Surplus(NamedTuple):
    """How many more members a gang has than it needs: in all, and of each role. Any may be negative."""

    roles: Sequence[Role]
    total: int
    by_role: tuple[int, ...]

    @classmethod
    def of(cls, spec: GangSpec, present: Sequence[Pod]) -> "Surplus":
        by_role = (
            sum(role.selector.matches(pod.labels) for pod in present) - role.min_member for role in spec.roles
        )
        return cls(spec.roles, len(present) - spec.min_member, tuple(by_role))

    @property
    def has_quorum(self) -> bool:
        return self.total >= 0 and min(self.by_role, default=0) >= 0

    def without(self, pod: Pod, count: int = 1) -> "Surplus":
        lost = (count * role.selector.matches(pod.labels) for role in self.roles)
        return Surplus(self.roles, self.total - count, tuple(map(sub, self.by_role, lost)))
