"""What built-in filters can tell the planner and the queue, beyond Filter's answer. None of it is public."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework.handle import CycleState
from muster.framework.plugin import FilterPlugin
from muster.objects.pod import Pod
from muster.objects.quantity import PODS
from muster.state.arrays import Mask
from muster.state.placement import Placement

AHEAD_OF_PARTNER = object()
"""It is in a pod's CycleState while a PartnerFilter is to assume that a partner will follow."""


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


class Revision(NamedTuple):
    """One try at making room for a pod by changing what other members have chosen."""

    row: int
    steps: int
    """What it cost, each about one pass of the filters over one node."""
    choices: Mapping[Placement, Any]
    """Those that would change. It is empty if the try has failed."""


class ChoiceFilter(FilterPlugin, ABC):
    """A filter whose `choose` takes the first of several possible choices, which may not suit later pods."""

    @abstractmethod
    def choices_matter(self, pods: Sequence[Pod]) -> bool:
        """False if `choose` never keeps out one of these pods that another choice would let in."""

    @abstractmethod
    def is_possible(self, state: CycleState, pod: Pod, row: int, choice: Any) -> bool:
        """Whether an earlier choice could be made now, on a node that has passed Filter."""

    @abstractmethod
    def revisions(
        self, state: CycleState, pod: Pod, rows: NDArray[np.intp], fellows: Collection[Placement]
    ) -> Iterator[Revision]:
        """Tries to let the pod onto one of the rows, which Filter has rejected. It must change nothing."""


class PartnerFilter(FilterPlugin, ABC):
    """A filter that lets some pods go only beside a partner: another pod of some description."""

    @abstractmethod
    def needs_a_partner(self, pod: Pod) -> bool: ...

    @abstractmethod
    def is_partner(self, pod: Pod, other: Pod) -> bool:
        """Whether `other` is of the description that `pod` gives."""

    @abstractmethod
    def beside(self, pod: Pod, rows: Mask) -> Mask:
        """Where the pod could go if its partners were on these rows. For one row it holds both ways."""

    @abstractmethod
    def has_partner(self, pod: Pod, row: int) -> bool:
        """Whether a pod that is not its own partner has one beside it on this row."""


class ResourceFilter(FilterPlugin, ABC):
    """A filter that turns down every node on which less of some resources is free than a pod requests."""

    @abstractmethod
    def counted(self, pod: Pod) -> Sequence[tuple[str, int]]:
        """Those resources, and the amounts. If they change, one of the plugin's hints must say yes."""


def insufficient(resource: str) -> str:
    """The reason that a ResourceFilter gives, in kube-scheduler's words."""
    return "Too many pods" if resource == PODS else f"Insufficient {resource}"
