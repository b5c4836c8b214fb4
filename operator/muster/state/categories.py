"""An attribute of nodes, such as one label, as a column of small integers."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from muster.objects.node import Node
from muster.state.arrays import Mask, Rows, Vector

V = TypeVar("V", bound=Hashable)


class Categories(Generic[V]):
    """`values[codes[row]]` is the attribute of the node in `row`. Code 0 is `absent`, as of an empty row."""

    def __init__(self, read: Callable[[Node], V], absent: V, nodes: Iterable[Node | None]) -> None:
        self._read = read
        self.values = [absent]
        self._code_of = {absent: 0}
        self.codes = np.array([self._intern(node) for node in nodes], np.intp)

    def update(self, row: int, node: Node | None) -> None:
        self.codes[row] = self._intern(node)

    def _intern(self, node: Node | None) -> int:
        if node is None:
            return 0
        value = self._read(node)
        code = self._code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code

    def among(self, wanted: Iterable[V], rows: Rows) -> Mask:
        table = np.zeros(len(self.values), np.bool_)
        table[[self._code_of[value] for value in wanted if value in self._code_of]] = True
        return table[self.codes[rows]]

    def map(self, function: Callable[[V], Any], rows: Rows, dtype: DTypeLike = np.bool_) -> NDArray[Any]:
        """`function` of each row's value, called once for each distinct value."""
        codes = self.codes[rows]
        if len(codes) < len(self.values):
            return np.array([function(self.values[code]) for code in codes.tolist()], dtype)
        return np.array([function(value) for value in self.values], dtype)[codes]

    def totals(self, per_row: NDArray[Any]) -> Vector:
        """For each code, the sum of `per_row` over the rows that have it."""
        return np.bincount(self.codes, per_row, len(self.values)).astype(np.int64)
