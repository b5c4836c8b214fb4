"""Resources that stay reserved for a pod for a while after it is gone, such as devices and attachments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from muster.objects.pod import Pod
from muster.state.placement import Index, Placement


class LingeringIndex(Index, ABC):
    """An index of such resources. The engine waits for their release as it does for a terminating pod."""

    on_release: Callable[[str], None]
    """To be called with the UID of a pod for which nothing is reserved any longer. The cluster sets it."""

    @abstractmethod
    def wanted_by(self, pod: Pod) -> bool:
        """Whether the pod asks for any of these resources."""

    @abstractmethod
    def lingers(self, pod: Pod) -> bool:
        """Whether anything is reserved for the pod."""

    @abstractmethod
    def consumers(self) -> Iterable[str]:
        """The UIDs of the pods for which anything is reserved. Those that are placed may be left out.

        Another unique name may stand for a pod that is not known.
        """

    @abstractmethod
    def without(self, uids: Iterable[str]) -> AbstractContextManager[None]:
        """Within the block, these consumers count as released. None of them is placed."""

    @abstractmethod
    def in_the_way(self, uids: Iterable[str], placements: Iterable[Placement]) -> list[str]:
        """Those of these consumers that have something that one of the placements has chosen."""
