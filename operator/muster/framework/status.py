"""What plugins answer. Success is None throughout, and a failure is an exception."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from muster.state.arrays import Mask


class Code(Enum):
    SKIP = auto()
    UNSCHEDULABLE = auto()
    UNRESOLVABLE = auto()
    WAIT = auto()
    NARROW = auto()


@dataclass(frozen=True, slots=True)
class Status:
    code: Code
    reason: str = ""
    timeout: float = 0.0
    node_names: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"a reason must be a string, not a {type(self.reason).__name__}")
        if not self.timeout <= math.inf:
            raise ValueError("a timeout must be a number")


SKIP = Status(Code.SKIP)
"""From PreFilter or PreScore: the plugin's Filter or Score has nothing to say of this pod.
From Bind: the next plugin is to bind it."""


def unschedulable(reason: str) -> Status:
    """The pod cannot go ahead as things are."""
    return Status(Code.UNSCHEDULABLE, reason)


def unresolvable(reason: str) -> Status:
    """The pod cannot go ahead, and no eviction would change that."""
    return Status(Code.UNRESOLVABLE, reason)


def wait(seconds: float) -> Status:
    """From Permit: hold the pod, and its gang, until it is allowed or rejected or the time is up."""
    return Status(Code.WAIT, timeout=float(seconds))


def only_nodes(names: Iterable[str]) -> Status:
    """From PreFilter: no other node need be looked at."""
    return Status(Code.NARROW, node_names=frozenset(names))


class Rejection(NamedTuple):
    """Filter's reason for turning some nodes down."""

    reason: str
    rows: Mask
    """For each row that was asked about, whether it is turned down."""
    unresolvable: bool | Mask = False
    """Whether no eviction would help: for all of them, or for each row that was asked about."""


class PluginError(Exception):
    """A plugin raised, or broke its contract. It fails the attempt, and never the loop."""

    def __init__(self, point: str, plugin: str, cause: BaseException | str) -> None:
        super().__init__(f'running {point} plugin "{plugin}": {str(cause) or type(cause).__name__}')
        self.plugin = plugin
