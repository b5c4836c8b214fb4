"""Units: what the queue holds and an attempt places. A unit is a lone pod, a quorum, or what is spare."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property

from muster.engine.gangs.gang import Gang
from muster.engine.gangs.quorum import Census, Headcount, Need, priority_of
from muster.engine.gangs.segments import Segment
from muster.engine.pods import PendingPod
from muster.engine.teams.tree import Queue
from muster.framework.gang import DEFAULT_RULES, GangRules
from muster.framework.handle import Quorum
from muster.framework.runtime import Framework
from muster.objects.group import GangSpec
from muster.objects.pod import Pod
from muster.objects.quantity import CPU, MEMORY, is_scalar
from muster.state.placement import Placement


class Unit:
    """Pods that are placed together or not at all. This base class is a lone pod.

    A unit never changes. If its members, their gang or their profile do, another takes its place.
    Making one raises PluginError if the QueueSort plugin fails.
    """

    gang: Gang | None = None
    spec = GangSpec()
    need = Need(1)
    partly_bound = False

    def __init__(
        self, framework: Framework, members: list[PendingPod], priority: int, queue: Queue | None
    ) -> None:
        self.queue = queue
        self.framework = framework
        self.members = members
        self.priority = priority
        eldest = min(members, key=_age) if len(members) > 1 else members[0]
        self.namespace = eldest.pod.namespace
        self.created, serial = self._age_from(eldest)
        self.key: tuple[float, ...] = (*framework.sort_key(self), serial)
        """Its place in the queue."""

    def _age_from(self, eldest: PendingPod) -> tuple[float, float]:
        return _age(eldest)

    @property
    def pods(self) -> list[Pod]:
        return [member.pod for member in self.members]

    @property
    def least_pods(self) -> list[Pod]:
        """The smallest of its members that are enough."""
        return self.pods

    @property
    def peers(self) -> Sequence[Pod]:
        """One member of each shape that has pod affinity terms, if others are planned along with it."""
        return ()

    @property
    def rules(self) -> GangRules:
        return self.framework.gang_rules or DEFAULT_RULES

    @property
    def timeout(self) -> float:
        """The longest that it waits in Permit, or for a pod whose grace period has ended."""
        return self.spec.timeout or self.rules.permit_waiting_time_seconds

    @property
    def not_before(self) -> float:
        """When its members' backoff ends."""
        return max([member.not_before for member in self.members])

    @property
    def runtime(self) -> int | None:
        """For how long it runs, if it is all batch pods that say so."""
        runtimes = [pod.runtime for pod in self.pods if pod.is_batch and pod.runtime is not None]
        return max(runtimes) if len(runtimes) == len(self.members) else None

    @property
    def complete_since(self) -> float:
        """When the last of the members that it needs was created."""
        return self.created

    @property
    def reserver(self) -> Hashable | None:
        """For whom room is kept while its units come and go. None if none is ever kept for it."""
        is_wanted = self.rules.reserve_for_lone_pods and self.gang is None and self.members[0].pod.is_batch
        return self.members[0] if is_wanted else None

    @property
    def topology_keys(self) -> list[str]:
        """The node labels whose domains confine its members."""
        keys = (self.spec.required_topology, *(each.required_topology for each in self.spec.segments))
        return list(filter(None, keys))

    @property
    def follows_placed_members(self) -> bool:
        """Whether its gang has members on nodes already."""
        return False

    def is_younger_than(self, other: "Unit") -> bool:
        return (self.created, self.key[-1]) > (other.created, other.key[-1])

    def serves(self, spec: GangSpec, segment: Segment | None) -> bool:
        """Whether it is the unit that these spare members need."""
        return False

    def has_given_up_on(self, placement: Placement, now: float) -> bool:
        """Whether a pod that is leaving has outstayed its grace period by the unit's timeout."""
        return placement.leaves_by is not None and placement.leaves_by + self.timeout <= now

    def quorum(self, planned: Sequence[Pod]) -> Quorum | None:
        """What plugins see as `state.quorum`."""
        return None

    def turned_down(self, pod_name: str, reason: str) -> str:
        """The message for a member that Reserve or Permit has rejected."""
        return f"0/1 nodes are available: 1 {reason}."

    def __str__(self) -> str:
        return f"pod {self.members[0].pod.key}"


class SpareMember(Unit):
    """A member beyond its gang's quorum. It is scheduled like a lone pod, within the gang's topology."""

    gang: Gang

    def __init__(
        self, framework: Framework, member: PendingPod, gang: Gang, spec: GangSpec, queue: Queue | None
    ) -> None:
        self.gang, self.spec = gang, spec
        super().__init__(framework, [member], member.pod.priority, queue)

    def serves(self, spec: GangSpec, segment: Segment | None) -> bool:
        return spec == self.spec and segment is not None and segment.rule is None

    @property
    def follows_placed_members(self) -> bool:
        return True


class GroupUnit(Unit):
    """Members of a gang that are planned in one search, and wait for each other in Permit."""

    gang: Gang
    segments: list[Segment]
    """How its members divide. Empty if the gang has no segments."""

    def headcount(self) -> Headcount:
        """What the members that are planned must bring to a quorum."""
        raise NotImplementedError

    @property
    def peers(self) -> Sequence[Pod]:
        return [pod for pod in {pod.shape: pod for pod in self.pods}.values() if pod.shape.affinity_terms]

    def quorum(self, planned: Sequence[Pod]) -> Quorum:
        return Quorum(f"gang {self.gang.key}", tuple(planned), self.timeout)

    def turned_down(self, pod_name: str, reason: str) -> str:
        return f"the pod {pod_name} was turned down: {reason}."


class SpareSegment(GroupUnit):
    """The pending members of a segment beyond its gang's quorum.

    Controllers create pods in parallel, so their ages do not follow their ranks. A segment therefore counts
    as younger than the one `ahead` of it, which has the next lower ranks.
    """

    def __init__(
        self,
        framework: Framework,
        members: list[PendingPod],
        gang: Gang,
        spec: GangSpec,
        segment: Segment,
        queue: Queue | None,
        ahead: Unit | None,
    ) -> None:
        self._least_age = (
            (ahead.created, math.nextafter(ahead.key[-1], math.inf)) if ahead else (-math.inf, 0)
        )
        self.gang, self.spec, self.segments = gang, spec, [segment]
        self.need, self.partly_bound = Need(len(members)), bool(segment.placed)
        super().__init__(framework, members, min(pod.priority for pod in segment.pods), queue)

    def _age_from(self, eldest: PendingPod) -> tuple[float, float]:
        return max(_age(eldest), self._least_age)

    def headcount(self) -> Headcount:
        return Headcount(GangSpec(len(self.members)))

    def serves(self, spec: GangSpec, segment: Segment | None) -> bool:
        return spec == self.spec and segment is not None and _uids([segment]) == _uids(self.segments)

    @property
    def follows_placed_members(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"a segment of gang {self.gang.key}"


class GangUnit(GroupUnit):
    """The pending members of a gang that lacks its quorum. `need` says how many of them must be placed."""

    def __init__(
        self,
        framework: Framework,
        members: list[PendingPod],
        gang: Gang,
        spec: GangSpec,
        census: Census,
        segments: list[Segment],
        queue: Queue | None,
    ) -> None:
        self.gang, self.spec, self.segments = gang, spec, segments
        self._counted = census.counted
        self.ended_count = len(census.ended)
        self.need, self.partly_bound = self.headcount().need, bool(census.placed)
        self._complete_since = sorted(member.pod.created for member in members)[self.need.total - 1]
        live = [*census.placed, *(member.pod for member in members)]
        super().__init__(framework, members, priority_of(spec, census.ended, live), queue)

    def headcount(self) -> Headcount:
        return Headcount(self.spec, self._counted)

    @cached_property
    def least_pods(self) -> list[Pod]:
        if len(self.members) == self.need.total:
            return self.pods
        headcount, chosen = self.headcount(), []
        for pods in sorted([each.pods for each in self.segments] or [[pod] for pod in self.pods], key=_size):
            if headcount.is_helped_by(pods):
                headcount.add(pods)
                chosen += pods
        return chosen

    def is_like(self, other: "GangUnit") -> bool:
        """Whether an attempt at either would come to the same."""
        return self._outline() == other._outline()

    def _outline(self) -> object:
        counted = len(self._counted) if self.segments else self.partly_bound
        return self.members, self.spec, self.need, self.priority, self.queue, counted, _uids(self.segments)

    @property
    def complete_since(self) -> float:
        return self._complete_since

    @property
    def reserver(self) -> Gang:
        return self.gang

    @property
    def follows_placed_members(self) -> bool:
        return self.partly_bound

    def __str__(self) -> str:
        return f"gang {self.gang.key}"


def _size(pods: list[Pod]) -> tuple[int, int, int]:
    """GPUs and the like first."""
    scalars = sum(amount for pod in pods for name, amount in pod.requests.amounts if is_scalar(name))
    return scalars, sum(pod.requests.get(CPU) for pod in pods), sum(pod.requests.get(MEMORY) for pod in pods)


def _age(member: PendingPod) -> tuple[float, int]:
    return member.pod.created, member.serial


def _uids(segments: list[Segment]) -> list[tuple[list[str], set[str]]]:
    return [([pod.uid for pod in each.pods], {pod.uid for pod in each.placed}) for each in segments]
