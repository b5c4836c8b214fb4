"""Which pods and PodGroups make up each gang, and how far each gang has got."""

import math
from collections.abc import Container, Iterator, Mapping

from muster.engine.gangs.quorum import Census, need
from muster.objects.group import GangKey, GangSpec, PodGroup, gang_key
from muster.objects.pod import Pod


class Gang:
    """The pods that name one PodGroup, or that carry the annotation under one controller."""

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


class Gangs:
    """Every gang that has a member or a PodGroup. Only this class writes to a Gang."""

    def __init__(self) -> None:
        self._by_key: dict[GangKey, Gang] = {}
        self._by_member: dict[str, Gang] = {}
        self._half_started: dict[Gang, None] = {}
        self._changed: dict[Gang, None] = {}
        self.by_member: Mapping[str, Gang] = self._by_member
        self.half_started: Mapping[Gang, None] = self._half_started
        """Those that have members bound and others pending, and have never had their quorum."""

    def __iter__(self) -> Iterator[Gang]:
        return iter(self._by_key.values())

    def __contains__(self, gang: Gang) -> bool:
        return self._by_key.get(gang.key) is gang

    @property
    def has_changed(self) -> bool:
        return bool(self._changed)

    def mark_changed(self, gang: Gang) -> None:
        self._changed[gang] = None

    def take_changed(self) -> list[Gang]:
        """The gangs that must be counted and grouped again. Some may be gone."""
        changed = list(self._changed)
        self._changed.clear()
        return changed

    def update_pod(self, uid: str, pod: Pod | None, is_assumed: bool) -> list[Gang]:
        """Returns the gangs that the pod is or was in."""
        key = gang_key(pod) if pod else None
        old = self._by_member.get(uid)
        gangs = []
        if old and old.key != key:
            del old.members[uid], self._by_member[uid]
            old.evicted.discard(uid)
            self.mark_changed(old)
            gangs.append(self._prune(old))
        if pod and key:
            gang = self._by_member[uid] = self._get(key)
            if uid not in gang.members or _counts_otherwise(gang.members[uid], pod, is_assumed):
                self.mark_changed(gang)
            gang.members[uid] = pod
            gangs.append(gang)
        return gangs

    def update_group(self, group: PodGroup) -> None:
        gang = self._get(group.key)
        gang.started |= group.status.get("phase") in ("Scheduled", "Running")
        gang.groups[group.is_community] = group
        self.mark_changed(gang)

    def delete_group(self, group: PodGroup) -> None:
        gang = self._get(group.key)
        stored = gang.groups.get(group.is_community)
        if stored and stored.uid == group.uid:
            del gang.groups[group.is_community]
        self.mark_changed(self._prune(gang))

    def set_evicted(self, uid: str, is_evicted: bool) -> None:
        if gang := self._by_member.get(uid):
            (gang.evicted.add if is_evicted else gang.evicted.discard)(uid)
            self.mark_changed(gang)

    def recount(self, gang: Gang, census: Census, is_binding: bool) -> list[Pod]:
        """Bring what is derived from the census up to date. `is_binding` says that its quorum is under way.

        Returns the placed members about whose eviction, or end, other units may now think otherwise.
        """
        spec, exposed = gang.spec, []
        lacks_quorum = spec is not None and need(spec, census.counted).total > 0
        has_pending = len(census.live) > len(census.placed)
        bound = [pod for pod in census.placed if pod.node_name]
        if not is_binding:
            has_quorum = spec is not None and not lacks_quorum
            gang.started = bool(census.counted) and (has_quorum or gang.has_started(census))
        if gang.started or is_binding or not (spec and bound and has_pending):
            self._half_started.pop(gang, None)
        elif gang not in self._half_started:
            self._half_started[gang] = None
            exposed += bound
        # A member of high priority shields those that it would have to go with, until the gang changes.
        highest = max((pod.priority for pod in census.placed), default=-math.inf)
        exposed += (pod for pod in census.placed if pod.priority < max(highest, gang.highest_priority))
        gang.highest_priority = highest
        if (is_stalled := lacks_quorum and has_pending and bool(census.placed)) != gang.is_stalled:
            gang.is_stalled = is_stalled
            exposed += census.placed
        return exposed

    def _get(self, key: GangKey) -> Gang:
        if key not in self._by_key:
            self._by_key[key] = Gang(key)
        return self._by_key[key]

    def _prune(self, gang: Gang) -> Gang:
        if not (gang.members or gang.groups):
            del self._by_key[gang.key]
            self._half_started.pop(gang, None)
        return gang


def _counts_otherwise(old: Pod, new: Pod, is_assumed: bool) -> bool:
    return (
        old.finished != new.finished
        or old.terminating != new.terminating
        or old.labels != new.labels
        or old.annotations != new.annotations
        or (old.node_name != new.node_name and not is_assumed)
    )
