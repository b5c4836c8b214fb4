"""The extension point of a plugin that has pods moved to make room. It is not public."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from muster.framework.plugin import PostFilterPlugin
from muster.objects.pod import Pod


class MoveRules(NamedTuple):
    only_reports: bool
    after_seconds: int
    max_moves_per_plan: int
    max_moves_per_hour: int


class MovePlugin(PostFilterPlugin, ABC):
    """Says which pods may be moved, and how often. The engine proves the moves and makes them."""

    rules: MoveRules

    @abstractmethod
    def movable_from(self, pod: Pod, started: float) -> float:
        """From when a placed pod may be moved. Infinite if never."""
