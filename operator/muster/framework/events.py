"""Changes in the cluster that may help a pod that was turned down."""

from collections.abc import Callable
from typing import Any, NamedTuple

from muster.objects.pod import Pod

ASSIGNED_POD_ADD = "AssignedPodAdd"
ASSIGNED_POD_UPDATE = "AssignedPodUpdate"
ASSIGNED_POD_DELETE = "AssignedPodDelete"
NODE_ADD = "NodeAdd"
NODE_UPDATE = "NodeUpdate"
NODE_DELETE = "NodeDelete"


class ClusterEvent(NamedTuple):
    name: str
    """A kind followed by Add, Update or Delete, such as "PersistentVolumeUpdate"."""
    old: Any
    new: Any
    """Each is a Pod, a Node, the manifest of any other kind, or None if it does not exist."""

    @classmethod
    def of(cls, kind: str, old: Any, new: Any) -> "ClusterEvent":
        return cls(kind + ("Add" if old is None else "Delete" if new is None else "Update"), old, new)


Hint = Callable[[Pod, ClusterEvent], bool]
"""Whether the event may have helped this pod. It must not say no if it is unsure."""


def always(pod: Pod, event: ClusterEvent) -> bool:
    return True


class Watch(NamedTuple):
    """A kind that a plugin reads from `cluster.stores`. It is empty on a cluster that does not serve it."""

    api_version: str
    """With * for the version, as in "example.com/*", the first in which the server has the kind."""
    kind: str
    fields: tuple[str, ...] = ()
    """The dotted paths to keep besides name, namespace and UID. None given keeps everything."""
