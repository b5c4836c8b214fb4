"""What the queue holds: a lone pod, or the members that a gang needs for its quorum."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from muster.engine.decisions import Answer, Condition, Question
from muster.engine.gang import Gang, Need
from muster.framework.runtime import Framework, Verdict, call
from muster.objects.group import GangSpec
from muster.objects.pod import Pod
from muster.plugins.coscheduling import Coscheduling, CoschedulingArgs
from muster.state.placement import Placement

if TYPE_CHECKING:
    from muster.engine.holds import Hold

_ALONE = GangSpec()
_ONE = Need(1)
_DEFAULT_RULES = CoschedulingArgs()


class PendingPod:
    """An unbound pod, and what is remembered of it from one attempt to the next."""

    __slots__ = (
        "attempts",
        "condition",
        "errors",
        "gate",
        "is_ready",
        "nominated_node",
        "not_before",
        "pod",
        "queued_at",
        "refused_on",
        "reported",
        "serial",
        "unit",
    )

    def __init__(self, pod: Pod, serial: int) -> None:
        self.pod = pod
        self.serial = serial
        """Tells apart, in their order of arrival, pods that were created in the same second."""
        self.unit: Unit | None = None
        self.gate: Verdict | None = None
        self.is_ready = False
        """Whether a profile serves the pod, and lets it into the queue."""
        self.queued_at: float | None = None
        self.attempts = 0
        self.errors = 0
        self.not_before = 0.0
        self.refused_on: tuple[str, ...] = ()
        """The nodes on which binding has failed. They are tried last."""
        self.nominated_node = pod.nominated_node
        self.condition: Condition | None = None
        self.reported: tuple[Condition, str] | None = None
        """The condition last written, and the resourceVersion that it was written on."""


def gang_rules(framework: Framework | None) -> CoschedulingArgs | None:
    """A profile's rules for gangs, or None if it ignores them. Another scheduler's gangs get the defaults."""
    if framework is None:
        return _DEFAULT_RULES
    plugin = framework.plugins.get(Coscheduling.name)
    return plugin.args if isinstance(plugin, Coscheduling) and plugin in framework.permit else None


class Unit:
    """It is fixed when made. If its members, their gang or their profile change, another takes its place."""

    __slots__ = (
        "answers",
        "attempted_at",
        "created",
        "framework",
        "gang",
        "hold",
        "hopeless_at",
        "is_quorum",
        "key",
        "members",
        "need",
        "outstayed",
        "partly_bound",
        "priority",
        "spec",
    )

    def __init__(
        self,
        framework: Framework,
        members: list[PendingPod],
        gang: Gang | None = None,
        need: Need | None = None,
        placed: Sequence[Pod] = (),
    ) -> None:
        """Without a `need` it is a lone pod, which may be a member beyond its gang's quorum."""
        self.framework = framework
        self.members = members
        self.gang = gang
        self.spec = (gang.spec if gang else None) or _ALONE
        self.is_quorum = need is not None
        self.need = need or _ONE
        self.partly_bound = bool(placed)
        eldest = min(members, key=lambda member: (member.pod.created, member.serial))
        self.created = eldest.pod.created
        self.priority = min([pod.priority for pod in (*self.pods, *placed)])
        order = framework.queue_sort
        self.key: tuple[float, ...] = (
            *map(float, call("QueueSort", order, order.sort_key, self)),
            eldest.serial,
        )
        self.attempted_at = 0.0
        self.hold: Hold | None = None
        self.answers: dict[tuple[str, bool], tuple[Question, Answer]] = {}
        """From extenders, for the next attempt: by the pod's UID and whether it was about victims."""
        self.outstayed: list[Placement] = []
        """Victims that did not leave in time."""
        self.hopeless_at = -1
        """The queue's epoch in which no reservation could be found."""

    @property
    def pods(self) -> list[Pod]:
        return [member.pod for member in self.members]

    @property
    def rules(self) -> CoschedulingArgs:
        return gang_rules(self.framework) or _DEFAULT_RULES

    @property
    def timeout(self) -> float:
        return self.spec.timeout or self.rules.permit_waiting_time_seconds

    @property
    def not_before(self) -> float:
        return max([member.not_before for member in self.members])

    @property
    def complete_since(self) -> float:
        """When the last of the members that it needs was created."""
        return sorted(pod.created for pod in self.pods)[self.need.total - 1]

    @property
    def runtime(self) -> int | None:
        """For how long it runs, if it is all batch pods that say so."""
        runtimes = [pod.runtime for pod in self.pods if pod.is_batch and pod.runtime is not None]
        return max(runtimes) if len(runtimes) == len(self.members) else None

    def has_given_up_on(self, placement: Placement, now: float) -> bool:
        """Whether a pod that is leaving has outstayed its grace period by the unit's timeout."""
        return placement.leaves_by is not None and placement.leaves_by + self.timeout <= now

    def __str__(self) -> str:
        return f"gang {self.gang.key}" if self.gang and self.is_quorum else f"pod {self.members[0].pod.key}"
