"""What a plugin may read of the cluster. These are protocols: the objects behind them have more, which is
not public. Nothing that they return may be written to, or kept beyond the call in which it was asked for.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.state.arrays import Mask, Rows, Vector


class ResourceColumn(Protocol):
    """One resource, with an amount for each row. CPU is in millicores."""

    @property
    def allocatable(self) -> Vector: ...

    @property
    def requested(self) -> Vector: ...

    @property
    def free(self) -> Vector: ...


class LabelColumn(Protocol):
    """One node label. `values[codes[row]]` is its value in a row, and code 0 stands for None."""

    @property
    def codes(self) -> NDArray[Any]: ...

    @property
    def values(self) -> Sequence[str | None]: ...

    def among(self, wanted: Iterable[str | None], rows: Rows) -> Mask:
        """Which of `rows` have one of these values."""

    def map(self, function: Callable[[str | None], Any], rows: Rows, dtype: DTypeLike = ...) -> NDArray[Any]:
        """`function` of the value in each of `rows`. It is called once for each distinct value."""


class NodeRow(Protocol):
    """A node with its pods, like kube-scheduler's NodeInfo."""

    @property
    def name(self) -> str: ...

    @property
    def row(self) -> int: ...

    @property
    def node(self) -> Node | None:
        """None if the row is not in use."""

    @property
    def pods(self) -> list[Pod]:
        """Those that take up room on it: bound, assumed, held for, or on trial."""


class Nodes(Protocol):
    """The nodes as a table, with a row for each node and a NumPy column for each resource and label."""

    @property
    def count(self) -> int: ...

    @property
    def present(self) -> Mask:
        """Which rows have a node."""

    def resource(self, resource: str) -> ResourceColumn: ...

    def label(self, key: str) -> LabelColumn: ...

    def names(self) -> LabelColumn: ...

    def find(self, name: str) -> NodeRow | None: ...

    def each(self, rows: Rows) -> Sequence[NodeRow]: ...

    def full(self, rows: Rows, value: Any, dtype: Any = ...) -> NDArray[Any]:
        """A new array with `value` for each of `rows`."""

    def __iter__(self) -> Iterator[Node]: ...


class Objects(Protocol):
    """The manifests of one kind that a plugin `watches`."""

    def get(self, namespace: str, name: str) -> Json | None:
        """The namespace of a cluster-scoped object is ""."""

    def __iter__(self) -> Iterator[Json]: ...

    def __len__(self) -> int: ...


class ClusterView(Protocol):
    """The cluster as the scheduler sees it, like kube-scheduler's SnapshotSharedLister."""

    @property
    def nodes(self) -> Nodes: ...

    @property
    def stores(self) -> Mapping[str, Objects]:
        """By kind."""


class Shape(Protocol):
    """`pod.shape`: one object for all pods of a namespace that ask the same of a node.

    That is their requests, images, ports, volumes, claims, affinities, tolerations and spread constraints.
    """

    @property
    def images(self) -> Sequence[str]: ...

    def __hash__(self) -> int: ...
