"""A gang's members, and which of them count toward its quorum."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from muster.objects.group import GangKey, GangSpec, PodGroup, Role, gang_key
from muster.objects.pod import Pod


class Need(NamedTuple):
    """How many more members must be placed: in all, and of each role."""

    total: int
    by_role: tuple[int, ...] = ()


@dataclass
class Census:
    live: list[Pod] = field(default_factory=list)
    """The members that are neither finished nor terminating."""
    placed: list[Pod] = field(default_factory=list)
    """The live members that are bound, or on their way to it."""
    succeeded: list[Pod] = field(default_factory=list)
    """The members that succeeded in the current run. A victim that exits cleanly has not."""

    @property
    def counted(self) -> list[Pod]:
        return self.placed + self.succeeded


@dataclass
class Tenure:
    """One stretch of having room kept. It outlives the plans by which the room is chosen."""

    since: float
    exclusive_from: float
    """From when the room is kept against equals too."""
    node_names: dict[str, str] = field(default_factory=dict)
    """Where room was last kept for each member, by UID."""
    lent: set[str] = field(default_factory=set)
    """The UIDs of the backfillers."""


class Gang:
    def __init__(self, key: GangKey) -> None:
        self.key = key
        self.members: dict[str, Pod] = {}
        self.groups: dict[bool, PodGroup] = {}
        """By whether the group is the community's."""
        self.started = False
        """Whether the current run is known to have had its quorum bound."""
        self.is_stalled = False
        """Whether it is below its quorum with members pending, so that those it has placed will not end."""
        self.evicted: set[str] = set()
        """The UIDs of members that are being evicted, though the watch may not show it yet."""
        self.highest_priority = -math.inf
        """Among the placed members, when they were last counted."""
        self.tenure: Tenure | None = None
        self.has_reserved = False
        self.reserves_from = 0.0
        """After a reservation has lapsed, when the next may begin."""

    @property
    def group(self) -> PodGroup | None:
        return self.groups.get(False) or self.groups.get(True)

    @property
    def spec(self) -> GangSpec | None:
        if not self.key.controller_uid:
            return self.group.spec if self.group else None
        newest = next(reversed(self.members.values()), None)
        return GangSpec.from_annotations(newest) if newest else None

    def census(self, assumed: Container[str] = ()) -> Census:
        census = Census()
        succeeded = []
        for pod in self.members.values():
            if pod.phase == "Succeeded" and not pod.preempted_by:
                succeeded.append(pod)
            elif not (pod.terminating or pod.finished or pod.uid in self.evicted):
                census.live.append(pod)
                if pod.node_name or pod.uid in assumed:
                    census.placed.append(pod)
        if succeeded:
            controllers = {pod.controller.uid for pod in census.live if pod.controller}
            eldest = min((pod.created for pod in census.live if pod.node_name), default=None)
            census.succeeded = [
                pod
                for pod in succeeded
                if (pod.controller and pod.controller.uid in controllers)
                or (eldest is not None and (pod.ended is None or eldest <= pod.ended))
            ]
        return census

    def seniority(self) -> tuple[float, GangKey]:
        """The older gang has the smaller. No two are equal, so two never yield to each other."""
        return (
            min((pod.created for pod in self.members.values() if not pod.finished), default=0.0),
            self.key,
        )

    def has_started(self, census: Census) -> bool:
        """After a restart nothing is remembered, but successes and replacements still tell."""
        if self.started or census.succeeded:
            return True
        first_bound = min((pod.bound_at for pod in census.placed if pod.bound_at), default=None)
        unbound = [pod.created for pod in census.live if not pod.node_name]
        return first_bound is not None and bool(unbound) and min(unbound) > first_bound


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


class Gangs:
    """Every gang that has a member or a PodGroup."""

    def __init__(self) -> None:
        self.by_key: dict[GangKey, Gang] = {}
        self.by_member: dict[str, Gang] = {}
        self.half_started: dict[Gang, None] = {}
        """Those that have members bound and others pending, and have never had their quorum."""

    def update_pod(self, uid: str, pod: Pod | None) -> list[Gang]:
        """Returns the gangs that the pod is or was in."""
        key = gang_key(pod) if pod else None
        old = self.by_member.get(uid)
        gangs = []
        if old and old.key != key:
            del old.members[uid], self.by_member[uid]
            old.evicted.discard(uid)
            gangs.append(self._prune(old))
        if pod and key:
            gang = self.by_member[uid] = self._get(key)
            gang.members[uid] = pod
            gangs.append(gang)
        return gangs

    def update_group(self, group: PodGroup) -> Gang:
        gang = self._get(group.key)
        gang.started |= group.status.get("phase") in ("Scheduled", "Running")
        gang.groups[group.is_community] = group
        return gang

    def delete_group(self, group: PodGroup) -> Gang:
        gang = self._get(group.key)
        stored = gang.groups.get(group.is_community)
        if stored and stored.uid == group.uid:
            del gang.groups[group.is_community]
        return self._prune(gang)

    def _get(self, key: GangKey) -> Gang:
        if key not in self.by_key:
            self.by_key[key] = Gang(key)
        return self.by_key[key]

    def _prune(self, gang: Gang) -> Gang:
        if not (gang.members or gang.groups):
            del self.by_key[gang.key]
            self.half_started.pop(gang, None)
        return gang
