"""TeamQueue: one team's part of the cluster."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from muster.api.conditions import Conditions, Timestamp
from muster.api.faults import Fault, InvalidSpec, quoted, refuse, repeats
from muster.api.model import MAX_INT32, Model
from muster.api.names import LabelKey, LabelValue, ObjectName
from muster.api.podgroup import MAX_RESOURCES, Quantity, Seconds
from muster.api.quantity import nanos
from muster.api.selectors import LabelSelector

DEFAULT_QUEUE = "default"
DEVICES_SUFFIX = ".deviceclass.resource.k8s.io/devices"
"""After a DeviceClass's name, it names that class's devices, as in a ResourceQuota."""
MAX_DEPTH = 8

QUEUE_LIMIT_REACHED = "QueueLimitReached"
QUEUE_NOT_FOUND = "QueueNotFound"
QUEUE_NOT_ALLOWED = "QueueNotAllowed"

_MAX_NAMESPACES = 1024
_NodeSelector = Annotated[dict[LabelKey, LabelValue], Field(max_length=16)]


class QueueResource(Model):
    """What the queue is promised of one resource, and the most that it may use."""

    name: LabelKey
    """A resource that pods request, or CLASS.deviceclass.resource.k8s.io/devices for a class of devices."""
    node_selector: _NodeSelector = {}
    """Labels of the nodes on which it counts, such as those with one type of GPU. Absent means all."""
    guaranteed: Quantity | None = None
    """What the queue can take back from others whenever it wants it."""
    limit: Quantity | None = None
    """The most that it may use, even if more is free."""

    @model_validator(mode="after")
    def _guarantee_is_within_the_limit(self) -> Self:
        guaranteed, limit = self.guaranteed, self.limit
        if guaranteed is not None and limit is not None and nanos(str(guaranteed)) > nanos(str(limit)):
            raise InvalidSpec(
                [Fault(("guaranteed",), f"is {guaranteed}, which is above the limit of {limit}")]
            )
        return self


class TeamQueueSpec(Model):
    """Who may use the queue, and what it is due."""

    parent: ObjectName | None = None
    """The queue whose share this one divides with its siblings. Only queues without children take work."""
    namespaces: list[ObjectName] = Field(default=[], max_length=_MAX_NAMESPACES)
    """The namespaces whose pods may use the queue."""
    namespace_selector: LabelSelector | None = None
    """Selects more such namespaces. With neither field, nobody may use the queue."""
    weight: int = Field(default=1, ge=1, le=MAX_INT32)
    """Its part of what is not guaranteed, beside the weights of its siblings."""
    min_runtime_seconds: Seconds = 0
    """For how long after its start a pod is safe from other queues."""
    resources: list[QueueResource] = Field(default=[], max_length=MAX_RESOURCES)
    """Its guarantees and limits. A resource that any queue names is shared fairly between all."""

    @field_validator("resources")
    @classmethod
    def _entries_differ(cls, resources: list[QueueResource]) -> list[QueueResource]:
        keys = ((each.name, frozenset(each.node_selector.items())) for each in resources)
        refuse(
            Fault((index, "name"), f"{quoted(resources[index].name)} has an earlier entry for the same nodes")
            for index in repeats(keys)
        )
        return resources


class QueueResourceStatus(Model):
    """How the queue stands in one counted resource."""

    name: str
    """The resource."""
    node_selector: dict[str, str] = {}
    """The nodes on which it counts."""
    guaranteed: str = "0"
    """What the spec in force guarantees."""
    used: str = "0"
    """What its pods that are bound, and have not finished, request."""
    share: str = "0"
    """What it is due just now, given what all queues want."""
    pending: str = "0"
    """What its waiting pods request."""


class PastUsage(Model):
    """What the queue has used lately, which orders it among its siblings."""

    hours: str = "0"
    """In hours of the whole cluster. It halves in a day."""
    time: Timestamp | None = None
    """When it was that much."""


class TeamQueueStatus(Model):
    """What the queue uses and is due, and whether its spec is in force."""

    resources: list[QueueResourceStatus] = []
    """Each counted resource: first those that the spec names, in its order."""
    waiting: int = 0
    """How many pods and gangs wait in it, or in the queues beneath it."""
    past_usage: PastUsage | None = None
    """What it has used lately."""
    observed_generation: int | None = None
    """The last generation that muster has read."""
    active_generation: int | None = None
    """The generation that is in force."""
    active: dict[str, Any] | None = None
    """The spec that is in force, which a restart falls back on if the latest is bad."""
    conditions: Conditions = []
    """Ready says whether the latest spec is in force. GuaranteesFit says whether all promises can be kept."""
