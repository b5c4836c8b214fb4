"""The extension points. A plugin subclasses those that it implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

from muster.api.model import Model
from muster.framework import events
from muster.framework.diagnosis import Diagnosis
from muster.framework.handle import Api, CycleState, Handle
from muster.framework.status import Rejection, Status
from muster.framework.views import Shape
from muster.objects.pod import Pod
from muster.state.arrays import Rows, Vector

MAX_NODE_SCORE = 100


class Reads(Enum):
    """All that a plugin's Filter and Score read, besides what `cache_key` returns for the pod.

    With NODE or NODE_AND_PODS, answers are remembered and recomputed only for nodes that have changed,
    and a pod that was turned down wakes when such a node would take it.
    """

    NODE = auto()
    """The node in question."""
    NODE_AND_PODS = auto()
    """The node in question and the pods on it. More pods must never make Filter pass."""
    CLUSTER = auto()
    """Any of the scheduler's state. `events_to_register` must name every event that can help."""
    ANYTHING = auto()
    """Nothing is assumed: no answer is remembered, and a pod that was turned down is retried on a timer."""


class NoArgs(Model):
    pass


class Plugin:
    """An instance serves one generation of one profile. Only async methods may wait or do I/O."""

    name: ClassVar[str]
    """What profiles call it. It defaults to the name of the class."""
    Args: ClassVar[type[Model]] = NoArgs
    reads: ClassVar[Reads] = Reads.ANYTHING
    reads_only_resources: ClassVar[bool] = False
    """With NODE_AND_PODS: only `nodes.resource` is read, so nodes that are equally full share answers."""
    watches: ClassVar[tuple[events.Watch, ...]] = ()

    def __init_subclass__(cls) -> None:
        """A subclass has its own name, and may read more than its base."""
        cls.name = vars(cls).get("name", cls.__name__)
        cls.reads_only_resources = vars(cls).get("reads_only_resources", False)

    def __init__(self, args: Any, handle: Handle) -> None:
        self.args = args
        self.handle = handle
        self.cluster = handle.cluster
        self.nodes = handle.cluster.nodes
        self.is_built_in = type(self).__module__.startswith("muster.plugins.")

    def cache_key(self, pod: Pod) -> Hashable:
        """Equal for pods that get the same answers. It is not used if the plugin reads ANYTHING."""
        shape: Shape = pod.shape
        return shape

    def events_to_register(self) -> Mapping[str, events.Hint]:
        """The events that may help a pod that this plugin has turned down or kept out of the queue."""
        if self.reads is Reads.ANYTHING:
            return dict.fromkeys(
                (events.NODE_ADD, events.NODE_UPDATE, events.ASSIGNED_POD_DELETE), events.always
            )
        return {}


class PreEnqueuePlugin(Plugin, ABC):
    @abstractmethod
    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A status keeps the pod out of the queue until it changes, or a registered event occurs."""


class Queued(Protocol):
    """What waits in the queue: a lone pod, or the pending members of a gang that lacks its quorum."""

    @property
    def pods(self) -> Sequence[Pod]: ...

    @property
    def priority(self) -> int:
        """That of the lowest member."""

    @property
    def partly_bound(self) -> bool: ...

    @property
    def created(self) -> float:
        """When the oldest pending member was."""


class QueueSortPlugin(Plugin, ABC):
    @abstractmethod
    def sort_key(self, queued: Queued) -> tuple[float, ...]:
        """The smallest goes first. All profiles share one queue, so their keys should be comparable."""


class PreFilterPlugin(Plugin, ABC):
    @abstractmethod
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        """Examine the pod, once an attempt. Do not count pods here: trials move them before Filter runs."""


class FilterPlugin(Plugin, ABC):
    reports_every_reason: ClassVar[bool] = False
    """Whether a node is reported under each rejection that covers it, or only under the first."""
    capacity_bounds_each_row: ClassVar[bool] = False
    """Whether each count of `capacity` holds for its own row. It always does if only that node is read."""

    @abstractmethod
    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterable[Rejection]:
        """Say which of `rows` cannot take the pod. Rows without a node may be among them."""

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        """Counts whose sum is at least the number of pods like this one that `rows` can take together.

        It lets the planner give up on a gang early. None means that this plugin sets no limit.
        """
        return None

    def shortage(self, pods: Sequence[Pod], count: int, rows: Rows) -> str | None:
        """What `rows` together lack for any `count` of `pods`, with the numbers, if anything."""
        return None

    def choose(self, state: CycleState, pod: Pod, row: int) -> Any:
        """What the pod takes on a node that has passed Filter, such as volumes or devices, or None.

        It must change nothing. The answer goes into `Placement.choices`, where the plugin's Index sees
        it come and go with the placement, and so takes part in every transaction.
        """
        return None


class Preempt(NamedTuple):
    """From PostFilter: make room by evicting pods of lower priority."""

    candidates: Callable[[int], int]
    """Given the number of nodes on which eviction might help, how many candidates to choose among."""


class PostFilterPlugin(Plugin, ABC):
    @abstractmethod
    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preempt | Status | None:
        """Runs when no node fits. The reason of a status is added to the pod's message."""


class PreScorePlugin(Plugin, ABC):
    @abstractmethod
    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        """`rows` are the nodes that will be scored."""


class ScorePlugin(Plugin, ABC):
    @abstractmethod
    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        """An int64 for each of `rows`. Rows without a node may be among them."""

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        """Bring the scores of the feasible nodes into 0 to 100, without writing to `scores`."""
        return scores


def scale_to_max(scores: Vector) -> Vector:
    """The usual normalization: the highest score becomes 100."""
    highest = scores.max()
    return scores * MAX_NODE_SCORE // highest if highest else scores


class ReservePlugin(Plugin, ABC):
    @abstractmethod
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """The pod has been assumed on the node. A status sends it, and its gang, back to the queue."""

    @abstractmethod
    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """Undo Reserve. It must be idempotent, and may run even if this plugin's Reserve did not."""


class PermitPlugin(Plugin, ABC):
    @abstractmethod
    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Allow, refuse or `wait`. It is asked again when a waiting pod's labels or annotations change."""


class PreBindPlugin(Plugin, ABC):
    def needs_pre_bind(self, state: CycleState, pod: Pod) -> bool:
        return True

    @abstractmethod
    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        """Must succeed for every member of a gang before the first is bound."""

    async def undo_pre_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        """The pod will not be bound after all. PreBind may have got any distance, or nowhere."""


class BindPlugin(Plugin, ABC):
    @abstractmethod
    async def bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> Status | None:
        """Bind the pod, or return SKIP."""


class PostBindPlugin(Plugin, ABC):
    @abstractmethod
    def post_bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The pod is bound. Nothing here can undo that."""


# By their names in a profile, in the order in which a pod meets them.
EXTENSION_POINTS: Mapping[str, type[Plugin]] = {
    "preEnqueue": PreEnqueuePlugin,
    "queueSort": QueueSortPlugin,
    "preFilter": PreFilterPlugin,
    "filter": FilterPlugin,
    "postFilter": PostFilterPlugin,
    "preScore": PreScorePlugin,
    "score": ScorePlugin,
    "reserve": ReservePlugin,
    "permit": PermitPlugin,
    "preBind": PreBindPlugin,
    "bind": BindPlugin,
    "postBind": PostBindPlugin,
}
