"""One gang: its members, its declaration, and how far it has got."""

import math
from collections.abc import Container, Mapping
from functools import cached_property

from muster.engine.gangs.controllers import Controllers
from muster.engine.gangs.quorum import Census, Headcount
from muster.objects.dialects.table import gang_spec, group_in_force
from muster.objects.group import GangKey, GangSpec, PodGroup
from muster.objects.pod import Pod


class Gang:
    """The pods that name one PodGroup, or that annotations put together. Only Gangs writes to it."""

    def __init__(self, key: GangKey, controllers: Controllers) -> None:
        self.key = key
        self.controllers = controllers
        self.members: dict[str, Pod] = {}
        self.groups: dict[str, PodGroup] = {}
        """By API version."""
        self.evicted: set[str] = set()
        """The UIDs of members that are being evicted, though the watch may not show it yet."""
        self.was_evicted = False
        """Whether it has lost members to this scheduler since it last had its quorum."""
        self.started = False
        """Whether the current run is known to have had its quorum bound."""
        self.has_shrunk = False
        """Whether it runs on with too few members for a quorum, so that newcomers do not wait for one."""
        self.broken_since: float | None = None
        """Since when it has been below its quorum with members both placed and pending."""
        self.may_restart = False
        """Whether it has been broken for so long that it may be evicted whole."""
        self.promised: Mapping[str, int] = {}
        """The part of its minResources that its members have yet to take, for a while after its start."""
        self.highest_priority = -math.inf
        """Among the placed members, when they were last counted."""

    @property
    def group(self) -> PodGroup | None:
        return group_in_force(self.groups.values())

    @cached_property
    def spec(self) -> GangSpec | None:
        return gang_spec(self.key, self.group, self.members.values())

    def forget_spec(self) -> None:
        vars(self).pop("spec", None)

    @property
    def is_broken(self) -> bool:
        """If so, the members that it has placed cannot be expected to end."""
        return self.broken_since is not None

    def census(self, assumed: Container[str] = ()) -> Census:
        census = Census()
        succeeded = []
        for pod in self.members.values():
            if pod.terminating or pod.uid in self.evicted:
                continue
            if not pod.finished:
                census.live.append(pod)
                if pod.node_name or pod.uid in assumed:
                    census.placed.append(pod)
            elif pod.phase == "Succeeded" and not pod.preempted_by:
                succeeded.append(pod)
        if succeeded:
            controllers = {pod.controller.uid for pod in census.live if pod.controller}
            eldest = min((pod.created for pod in census.live if pod.node_name), default=None)
            census.succeeded = [
                pod
                for pod in succeeded
                if (pod.controller and pod.controller.uid in controllers)
                or (eldest is not None and (pod.ended is None or eldest <= pod.ended))
            ]
        if self.spec:
            census.written_off = self.controllers.written_off(self.spec, census.live, census.succeeded)
        return census

    def seniority(self) -> tuple[float, GangKey]:
        """The older gang has the smaller. No two are equal, so two never yield to each other."""
        return (
            min((pod.created for pod in self.members.values() if not pod.finished), default=0.0),
            self.key,
        )

    def has_started(self, census: Census) -> bool:
        """After a restart nothing is remembered, but successes and replacements still tell."""
        if self.started or census.ended:
            return True
        first_bound = min((pod.bound_at for pod in census.placed if pod.bound_at), default=None)
        if first_bound is None or self.spec is None:
            return False
        # One that was only ever half bound still has all the members that it was planned with.
        early = [pod for pod in census.live if pod.created <= first_bound]
        return len(early) < len(census.live) and not Headcount(self.spec, early).has_quorum
