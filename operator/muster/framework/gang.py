"""The extension point of a plugin that starts gangs whole. It is not public."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from muster.framework.events import Watch
from muster.framework.handle import Quorum, WaitingPod
from muster.framework.plugin import PermitPlugin

_MARKERS = ("metadata.labels", "metadata.annotations")

CONTROLLER_WATCHES = (
    Watch(
        "batch/v1",
        "Job",
        (
            *_MARKERS,
            *(f"spec.{each}" for each in ("completions", "parallelism", "suspend")),
            *(f"status.{each}" for each in ("completedIndexes", "conditions", "failedIndexes", "succeeded")),
        ),
    ),
    Watch("apps/v1", "ReplicaSet", (*_MARKERS, "spec.replicas", "status.conditions")),
    Watch("apps/v1", "StatefulSet", (*_MARKERS, "spec.podManagementPolicy", "spec.replicas")),
)
"""What tells which members a gang's controllers have seen succeed, and which they will yet make."""


class GangRules(NamedTuple):
    """A profile's settings for gangs. The gangs of another scheduler get the defaults."""

    permit_waiting_time_seconds: int = 60
    reserve_after_seconds: int = 300
    max_reservation_seconds: int = 86400
    evict_broken_gangs: bool = True
    restart_broken_after_seconds: int | None = None
    reserve_for_lone_pods: bool = False


DEFAULT_RULES = GangRules()


class GangPlugin(PermitPlugin, ABC):
    """Keeps a quorum together in Permit. With one, a profile's gangs are queued and planned as units."""

    rules: GangRules

    @abstractmethod
    def members_changed(self, quorum: Quorum, waiting: Sequence[WaitingPod]) -> None:
        """Called once all of a quorum have reached Permit, and whenever the wait of one changes."""
