"""Backlog: what waits in one namespace. Only muster writes it."""

from typing import Literal

from pydantic import Field

from muster.api.conditions import Timestamp
from muster.api.model import Model
from muster.api.teamqueue import QueueResourceStatus

BACKLOG_NAME = "muster"
MAX_ENTRIES = 200
MAX_MESSAGE = 1024
MAX_QUEUES = 32


class BacklogEntry(Model):
    """A pod or a gang that waits."""

    kind: Literal["Pod", "Gang"]
    """Whether it is one pod, or pods that start together."""
    name: str
    """The pod, the PodGroup, or the workload whose annotations declare the gang."""
    queue: str
    """Its TeamQueue. It is default in a cluster without any, and empty for work that is in none."""
    position: int = Field(ge=1)
    """Its place in that queue, from 1, counting the work of every namespace."""
    reason: str
    """Why it waits, in one CamelCase word."""
    message: str = Field(max_length=MAX_MESSAGE)
    """Why it waits, in full."""
    expected_start: Timestamp | None = None
    """When the room that is kept for it will be free, if that can be known."""
    scheduler_name: str
    """The scheduler that its pods name."""


class BacklogQueue(Model):
    """A TeamQueue that the namespace may use."""

    name: str
    """The queue."""
    resources: list[QueueResourceStatus] = []
    """Its usage and share of each counted resource."""


class BacklogScheduler(Model):
    """One scheduler name's part of the backlog. Only an instance that serves the name changes it."""

    name: str
    """The scheduler name."""
    waiting: int
    """How many pods and gangs wait for it, listed or not."""


class BacklogStatus(Model):
    """What waits in the namespace, and how its queues stand."""

    waiting: list[BacklogEntry] = Field(default=[], max_length=MAX_ENTRIES)
    """By queue, and then in order. Of a longer line, those nearest to the front."""
    total: int = 0
    """How many pods and gangs wait, listed or not."""
    queues: list[BacklogQueue] = Field(default=[], max_length=MAX_QUEUES)
    """The namespace's TeamQueues."""
    schedulers: list[BacklogScheduler] = []
    """The total, by scheduler name."""
