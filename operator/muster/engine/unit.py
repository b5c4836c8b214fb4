"""Units: what the queue holds and an attempt places. A unit is a lone pod, a quorum, or a spare member."""

from collections.abc import Sequence

from muster.engine.gangs.membership import Gang
from muster.engine.gangs.quorum import Need
from muster.engine.pods import PendingPod
from muster.framework.gang import DEFAULT_RULES, GangRules
from muster.framework.handle import Quorum
from muster.framework.runtime import Framework
from muster.objects.group import GangSpec
from muster.objects.pod import Pod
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

    def __init__(self, framework: Framework, members: list[PendingPod], placed: Sequence[Pod] = ()) -> None:
        """`placed` are the other pods whose priority counts."""
        self.framework = framework
        self.members = members
        eldest = min(members, key=lambda member: (member.pod.created, member.serial))
        self.namespace = eldest.pod.namespace
        self.created = eldest.pod.created
        self.priority = min([pod.priority for pod in (*self.pods, *placed)])
        self.key: tuple[float, ...] = (*framework.sort_key(self), eldest.serial)
        """Its place in the queue."""

    @property
    def pods(self) -> list[Pod]:
        return [member.pod for member in self.members]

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
    def follows_placed_members(self) -> bool:
        """Whether its gang has members on nodes already."""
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

    def __init__(self, framework: Framework, member: PendingPod, gang: Gang, spec: GangSpec) -> None:
        self.gang, self.spec = gang, spec
        super().__init__(framework, [member])

    @property
    def follows_placed_members(self) -> bool:
        return True


class GangUnit(Unit):
    """The pending members of a gang that lacks its quorum. `need` says how many of them must be placed."""

    gang: Gang

    def __init__(
        self,
        framework: Framework,
        members: list[PendingPod],
        gang: Gang,
        spec: GangSpec,
        need: Need,
        placed: Sequence[Pod],
    ) -> None:
        self.gang, self.spec, self.need = gang, spec, need
        self.partly_bound = bool(placed)
        self.complete_since = sorted(member.pod.created for member in members)[need.total - 1]
        """When the last of the members that it needs was created."""
        super().__init__(framework, members, placed)

    @property
    def peers(self) -> Sequence[Pod]:
        return [pod for pod in {pod.shape: pod for pod in self.pods}.values() if pod.shape.affinity_terms]

    @property
    def follows_placed_members(self) -> bool:
        return self.partly_bound

    def quorum(self, planned: Sequence[Pod]) -> Quorum:
        return Quorum(str(self), tuple(planned), self.timeout)

    def turned_down(self, pod_name: str, reason: str) -> str:
        return f"the pod {pod_name} was turned down: {reason}."

    def __str__(self) -> str:
        return f"gang {self.gang.key}"
