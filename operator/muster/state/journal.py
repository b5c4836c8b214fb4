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

Compute = Callable[[Rows], NDArray[Any]]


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
        self._asked_once: set[int] = set()
        """The hashes of keys."""
        self._answers: dict[Hashable, Any] = {}
        """For single rows, by the column's key and the row's."""

    def column(
        self,
        key: Hashable,
        journal: Journal,
        compute: Compute,
        row_key: Callable[[int], Hashable] | None = None,
        is_cheap: bool = False,
    ) -> Column:
        """`compute` must answer for a row from nothing but `key` and what `journal` tracks of that row.

        Rows that have the same `row_key` must get the same answer. A column that `is_cheap` is kept only
        from the second time that it is asked for, so that pods with unique requests displace nothing.
        """
        column = self._columns.get(key)
        if column is None:
            if is_cheap and self._is_new(hash(key)):
                return Column(compute(ALL), journal.version)
            return self._fill(key, journal, compute)
        self._columns.move_to_end(key)
        if column.version == journal.version:
            return column
        changed = journal.since(column.version)
        # Picking rows out costs more than computing them, so past a share it is cheaper to do all.
        if changed is None or len(changed) > 1 + len(column.values) // 8:
            return self._fill(key, journal, compute)
        if len(changed) > 1:
            rows = np.fromiter(changed, np.intp, len(changed))
            column.values[rows] = compute(rows)
        else:
            row = changed.pop()
            column.values[row] = (
                self._answer((key, row_key(row)), compute, row) if row_key else compute(only(row))[0]
            )
        column.version = journal.version
        return column

    def _is_new(self, key_hash: int) -> bool:
        if key_hash in self._asked_once:
            return False
        if len(self._asked_once) >= 4 * _MEMO_ENTRIES:
            self._asked_once.clear()
        self._asked_once.add(key_hash)
        return True

    def _answer(self, key: Hashable, compute: Compute, row: int) -> Any:
        """One row costs NumPy a third of what 5,000 do, and replicas leave node after node in one state."""
        answer = self._answers.get(key)
        if answer is None:
            if len(self._answers) >= _MEMO_ENTRIES:
                self._answers.clear()
            answer = self._answers[key] = compute(only(row))[0]
        return answer

    def _fill(self, key: Hashable, journal: Journal, compute: Compute) -> Column:
        values = compute(ALL)
        column = Column(values if values.base is None else values.copy(), journal.version)
        if stale := self._columns.get(key):
            self._bytes -= stale.values.nbytes
        self._columns[key] = column
        self._bytes += values.nbytes
        while self._bytes > _MEMO_BYTES or len(self._columns) > _MEMO_ENTRIES:
            self._bytes -= self._columns.popitem(last=False)[1].values.nbytes
        return column
