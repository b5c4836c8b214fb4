"""What built-in filters can tell the planner and the queue, to spare them work. None of it is public."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from muster.framework.plugin import FilterPlugin
from muster.objects.pod import Pod
from muster.objects.quantity import PODS


class Likeness(NamedTuple):
    """How a filter that reads the CLUSTER sees one pod of a unit."""

    key: Hashable
    """Equal for pods that could swap nodes, such as those whose own claims differ only in name."""
    is_local: bool
    """Whether a node's answer depends only on `key`, that node and its pods, and more pods never help.

    If so, whatever else changes a node's answer must change `key`, or touch that node's row.
    """


class LikenessFilter(FilterPlugin, ABC):
    """A filter that reads the CLUSTER, but for many pods needs only the node in question."""

    @abstractmethod
    def likeness(self, pods: Sequence[Pod]) -> list[Likeness]:
        """For each of some pods that are planned together. What two of them share ties them to each other."""


class ResourceFilter(FilterPlugin, ABC):
    """A filter that turns down every node on which less of some resources is free than a pod requests."""

    @abstractmethod
    def counted(self, pod: Pod) -> Sequence[tuple[str, int]]:
        """Those resources, and the amounts. If they change, one of the plugin's hints must say yes."""


def insufficient(resource: str) -> str:
    """The reason that a ResourceFilter gives, in kube-scheduler's words."""
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"
