"""What the engine asks its shell to do. The shell reports back through the Scheduler's methods."""

from typing import Literal, NamedTuple

from msgspec import Struct

from muster.api.profile import ExtenderSpec
from muster.framework.handle import CycleState, Task
from muster.framework.runtime import Framework
from muster.objects.group import PodGroup
from muster.objects.pod import Pod
from muster.objects.wire import Json


class Assignment(Struct, eq=False):
    """One pod, and the node to bind it to."""

    pod: Pod
    node_name: str
    state: CycleState
    annotations: dict[str, str] | None = None
    """For its Binding, from which the API server copies them to the pod."""
    obsolete: str | None = None
    """Why the pod must no longer be bound. It may be set at any time, so look just before binding."""


class Bind(Struct, eq=False):
    """Bind these pods, all or none as far as that is possible.

    Answer with `bind_aborted` if none was bound, or else with `bound` or `bind_failed` for each.
    """

    framework: Framework
    assignments: list[Assignment]
    obsolete: str | None = None
    """Why the gang must no longer start. It does not count once the first member has been bound."""


class Condition(NamedTuple):
    """Why a pod is not scheduled."""

    reason: str
    message: str
    nominated_node: str = ""


class ReportPod(Struct):
    """Write the PodScheduled condition, provided that the pod has not changed since."""

    pod: Pod
    condition: Condition


class Nominate(Struct):
    """Write only the pod's nominatedNodeName, provided that the pod has not changed since."""

    pod: Pod
    node_name: str


class Nominee(NamedTuple):
    """A preemptor, and the node that is being cleared for it."""

    pod: Pod
    node_name: str


class Victim(NamedTuple):
    """A pod to evict."""

    pod: Pod
    node_name: str
    preemptor: Pod
    """The victim itself, if its gang is restarted, or an earlier leader's eviction is being finished."""


class Evict(Struct, eq=False):
    """Store the nominations, try the Bindings and the deletions as dry runs, mark every victim, and only
    then delete the first.

    Answer with `eviction_failed` if any victim is left undeleted.
    """

    nominations: list[ReportPod]
    victims: list[Victim]
    bindings: list[Nominee] = []
    """One of each shape. If admission would not let it be bound, nobody need go."""
    is_for_gang: bool = False
    is_move: bool = False
    """If so, the victim goes through the Eviction API and is not marked, so that a budget can refuse."""
    later: list[Pod] = []
    """The pods to be moved after it. If a dry run refuses any of them, nobody need go."""
    purpose: str = ""
    """What the victims are told, as in "to accommodate gang default/train"."""
    events: list["Event"] = []
    """For the victims' gangs, once every victim has been deleted."""
    obsolete: bool = False
    """The room is no longer wanted. It does not count once the first victim has been marked."""


class ReportGroup(Struct):
    """Replace the group's status."""

    group: PodGroup
    status: Json


class Event(Struct):
    """Record a Kubernetes Event."""

    regarding: Pod | PodGroup
    type: Literal["Normal", "Warning"]
    reason: str
    action: str
    note: str
    scheduler_name: str
    related: Pod | None = None


class Candidate(NamedTuple):
    victims: list[Pod]
    violations: int


class Question(Struct, eq=False):
    """For extenders: to review `candidates`, or if there are none, to filter and score `node_names`."""

    pod: Pod
    extenders: list[ExtenderSpec]
    node_names: list[str] = []
    candidates: dict[str, Candidate] = {}


class Answer(Struct):
    """The extenders' answer to a Question. It names only nodes that were asked about."""

    error: str | None = None
    """Set, with the extender's name in it, if one that is not ignorable failed."""
    rejected: dict[str, str] = {}
    """The reason, for each node that was ruled out."""
    scores: dict[str, int] = {}
    """Weighted, and on the plugins' scale."""
    victims: dict[str, frozenset[str]] = {}
    """For each candidate that is left, the UIDs of the pods that may be evicted there."""


class Consult(Struct, eq=False):
    """Put the questions, and hand an answer to each to `answered`."""

    questions: list[Question]


class RunTask(Struct):
    """Run a plugin's background task. It needs no answer."""

    task: Task


Decision = Bind | ReportPod | Nominate | Evict | ReportGroup | Event | Consult | RunTask


class Decisions:
    """The decisions that the shell has yet to take, in order."""

    def __init__(self) -> None:
        self._decisions: list[Decision] = []

    def add(self, decision: Decision) -> None:
        self._decisions.append(decision)

    def take(self) -> list[Decision]:
        decisions, self._decisions = self._decisions, []
        return decisions
