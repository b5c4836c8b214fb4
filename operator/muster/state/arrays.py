"""The types in which questions about many nodes are asked and answered."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Vector = NDArray[np.int64]
Rows = slice | NDArray[np.intp]
"""Some rows of the node table. `column[rows]` gives their values."""

ALL: Rows = slice(None)


def only(row: int) -> Rows:
    return slice(row, row + 1)
