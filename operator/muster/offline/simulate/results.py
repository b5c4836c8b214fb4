"""What a simulation found. It is `-o json` as it stands. Times are in seconds from the start."""

from typing import Literal

from muster.offline.result import Result


class PodResult(Result, kw_only=True):
    namespace: str
    name: str
    gang: str | None
    requests: dict[str, int]
    """CPU is in millicores."""
    state: Literal["Pending", "Running", "Succeeded", "Evicted", "Moved", "Deleted"] = "Pending"
    node: str | None = None
    was_bound: bool = False
    """Whether it had its node in the input."""
    arrived: float
    bound: float | None = None
    ended: float | None = None
    reason: str | None = None
    message: str | None = None
    """Why it is pending."""
    queue: str | None = None
    lost_seconds: float = 0.0
    """For how long it had run, if it was evicted."""


class Eviction(Result, kw_only=True):
    at: float
    pod: str
    node: str
    preemptor: str | None
    """None if the pod's gang was restarted."""
    queue: str | None = None
    preemptor_queue: str | None = None

    @property
    def purpose(self) -> str:
        whose = f" of the queue {self.preemptor_queue}" if self.preemptor_queue else ""
        return f"for {self.preemptor}{whose}" if self.preemptor else "to restart its gang"


class NodeResult(Result, kw_only=True):
    name: str
    arrived: float
    allocatable: dict[str, int]
    requested: dict[str, int] = {}
    """At the run's busiest moment, as is `stranded_gpus`."""
    stranded_gpus: float = 0.0


class Move(Result, kw_only=True):
    at: float
    pod: str
    node: str
    destination: str
    """Where room is held for its replacement."""
    beneficiary: str
    """The waiting pod, or one member of the waiting gang."""

    @property
    def purpose(self) -> str:
        return f"to {self.destination}, for {self.beneficiary}"


class Stretch(Result, kw_only=True):
    state: Literal["waiting", "running"]
    start: float
    end: float


class GangResult(Result, kw_only=True):
    name: str
    members: int
    wait: float | None
    """Until it first started. None if it never did."""
    stretches: list[Stretch]


class Sample(Result, kw_only=True):
    """It holds until the next."""

    at: float
    utilization: dict[str, float]
    """The share of each resource that pods have requested."""
    pending: int
    nodes_in_use: int
    stranded_gpus: float


class Waits(Result, kw_only=True):
    mean: float = 0.0
    median: float = 0.0
    p95: float = 0.0
    max: float = 0.0


class Summary(Result, kw_only=True):
    placed: int
    pending: int
    evicted: int
    moved: int = 0
    """These do not count as evicted."""
    decisions: int
    duration: float
    busiest_at: float
    waits: Waits
    """Of the pods that were placed."""
    mean_utilization: dict[str, float]
    peak_utilization: dict[str, float]
    mean_nodes_in_use: float
    peak_nodes_in_use: int
    mean_stranded_gpus: float
    peak_stranded_gpus: float


class UsageSample(Result, kw_only=True):
    """It holds until the next. CPU is in millicores."""

    at: float
    used: int
    share: int
    pending: int


class TeamResource(Result, kw_only=True):
    """One counted resource of one queue."""

    resource: str
    node_selector: dict[str, str]
    guaranteed: int
    limit: int | None
    samples: list[UsageSample]


class TeamResult(Result, kw_only=True):
    """The pods of one TeamQueue. In a run with no queues, those that would be its pods in another run."""

    name: str
    placed: int
    pending: int
    evicted: int
    waits: Waits
    used: dict[str, float]
    """What its bound pods requested, times seconds."""
    lost: dict[str, float]
    """The same, for what its evicted pods had done."""
    resources: list[TeamResource]


class Run(Result, kw_only=True):
    profile: str
    summary: Summary
    pods: list[PodResult]
    evictions: list[Eviction]
    moves: list[Move] = []
    gangs: list[GangResult]
    nodes: list[NodeResult]
    samples: list[Sample]
    name: str = ""
    """Its profile, its set of queues, or both if the runs differ in both."""
    queue_set: str | None = None
    teams: list[TeamResult] = []


class Comparison(Result, kw_only=True):
    seed: int
    runs: list[Run]
    notes: list[str]
