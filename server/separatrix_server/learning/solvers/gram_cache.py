"""The rows of a Gram matrix that the dual perceptron has needed most recently."""

from typing import Any

import numpy as np

from separatrix_server.learning.kernels import Basis, Kernel
from separatrix_server.learning.model import Array, Matrix, as_matrix
from separatrix_server.learning.tables import GramRows


class GramCache:
    """Empty until it is opened, and again after a journey to another process."""

    def __init__(self) -> None:
        self._table: GramRows | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GramCache, ()

    def open(self, kernel: Kernel, x: Matrix, rows: Array, size: int) -> GramRows:
        """The table for x[rows], in at most `size` bytes, but with room for one row at least."""
        if self._table is None:
            count = len(rows)
            slots = max(1, min(count, size // (8 * count)))
            self._x, self._rows, self._basis = x, rows, Basis(kernel, x, rows)
            self._owners, self._oldest = np.full(slots, -1), 0
            self._table = GramRows(np.empty((slots, count)), np.full(count, -1))
        return self._table

    def load(self, wanted: Array) -> None:
        """Compute the first of these rows that fit, in place of the oldest."""
        assert self._table is not None
        wanted = wanted[: len(self._owners)]
        slots = (self._oldest + np.arange(len(wanted))) % len(self._owners)
        evicted = self._owners[slots]
        self._table.slots[evicted[evicted >= 0]] = -1
        self._table.values[slots] = self._basis.values(as_matrix(self._x[self._rows[wanted]]))
        self._table.slots[wanted], self._owners[slots] = slots, wanted
        self._oldest = int(slots[-1]) + 1
