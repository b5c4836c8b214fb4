"""Which rows have changed, so that what was computed from them is recomputed for those rows alone."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.state.arrays import ALL, Rows, only

_KEPT_CHANGES = 4096
_MEMO_BYTES = 24 << 20
_MEMO_ENTRIES = 1024


class Journal:
    def __init__(self) -> None:
        self.version = 0
        self._rows: list[int] = []

    def record(self, row: int) -> None:
        self.version += 1
        self._rows.append(row)
        if len(self._rows) > 2 * _KEPT_CHANGES:
            del self._rows[:_KEPT_CHANGES]

    def record_all(self) -> None:
        self.version += 1
        self._rows.clear()

    def since(self, version: int) -> set[int] | None:
        """The rows changed since `version`, or None if that is no longer known."""
        changes = self.version - version
        return set(self._rows[len(self._rows) - changes :]) if changes <= len(self._rows) else None


class Column:
    """A remembered answer for every row. Readers must not write to `values`."""

    __slots__ = ("_uniform", "values", "version")

    def __init__(self, values: NDArray[Any], version: int) -> None:
        self.values = values
        self.version = version
        self._uniform: tuple[int, bool] = (-1, False)

    def is_uniform(self, present: NDArray[np.bool_]) -> bool:
        """Whether every node has the same value, in which case the column cannot tell them apart."""
        if self._uniform[0] != self.version:
            values = self.values[present]
            self._uniform = (self.version, bool((values == values[:1]).all()))
        return self._uniform[1]


class Memo:
    """Columns by key, each kept up to date with a journal. The least recently used are forgotten."""

    def __init__(self) -> None:
        self._columns: OrderedDict[Hashable, Column] = OrderedDict()
        self._bytes = 0

    def column(self, key: Hashable, journal: Journal, compute: Callable[[Rows], NDArray[Any]]) -> Column:
        """`compute` must answer for a row from nothing but `key` and what `journal` tracks of that row."""
        column = self._columns.get(key)
        if column is None:
            return self._fill(key, journal, compute)
        self._columns.move_to_end(key)
        if column.version != journal.version:
            changed = journal.since(column.version)
            # Picking rows out costs more than computing them, so past a share it is cheaper to do all.
            if changed is None or len(changed) > 1 + len(column.values) // 8:
                return self._fill(key, journal, compute)
            rows = only(changed.pop()) if len(changed) == 1 else np.fromiter(changed, np.intp, len(changed))
            column.values[rows] = compute(rows)
            column.version = journal.version
        return column

    def _fill(self, key: Hashable, journal: Journal, compute: Callable[[Rows], NDArray[Any]]) -> Column:
        values = compute(ALL)
        column = Column(values if values.base is None else values.copy(), journal.version)
        if stale := self._columns.get(key):
            self._bytes -= stale.values.nbytes
        self._columns[key] = column
        self._bytes += values.nbytes
        while self._bytes > _MEMO_BYTES or len(self._columns) > _MEMO_ENTRIES:
            self._bytes -= self._columns.popitem(last=False)[1].values.nbytes
        return column
