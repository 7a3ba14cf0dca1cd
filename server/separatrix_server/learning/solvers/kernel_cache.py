"""Rows of a Gram matrix, of which the most recently computed are kept."""

import numpy as np

from separatrix_server.learning.compiled import kernel as compiled
from separatrix_server.learning.kernels import Basis, Kernel
from separatrix_server.learning.model import Array, Matrix
from separatrix_server.learning.threads import blocks

_BATCH_BYTES = 16 << 20  # of kernel values computed at a time


@compiled
def _claim(wanted: Array, slot_of: Array, owners: Array, hand: int, missing: Array) -> tuple[int, int]:
    """Give each wanted row a slot, and list those that must be computed.

    Slots are reused in turn from `hand`, passing over any that are wanted. Returns the new hand
    and the length of the list.
    """
    needed, count = np.zeros(len(owners), np.bool_), 0
    for row in wanted:
        if slot_of[row] >= 0:
            needed[slot_of[row]] = True
    for row in wanted:
        if slot_of[row] < 0:
            while needed[hand]:
                hand = (hand + 1) % len(owners)
            if owners[hand] >= 0:
                slot_of[owners[hand]] = -1
            slot_of[row], owners[hand], needed[hand] = hand, row, True
            missing[count], count, hand = row, count + 1, (hand + 1) % len(owners)
    return hand, count


@compiled
def _add_rows(values: Array, slot_of: Array, wanted: Array, factors: Array, total: Array) -> None:
    for at, row in enumerate(wanted):
        slot, factor = slot_of[row], factors[at]
        for column in range(len(total)):
            total[column] += factor * values[slot, column]


class KernelCache:
    """The kernel between any of x[rows] and x[rows[columns]]. Its size changes no result."""

    def __init__(self, kernel: Kernel, x: Matrix, rows: Array, columns: Array, size: int) -> None:
        self._x, self._rows = x, rows
        packed = 8 * len(columns) * x.shape[1]
        packed *= packed <= size // 2
        self._basis = Basis(kernel, x, rows[columns], kept_bytes=packed)
        slots = max(1, min(len(rows), (size - packed) // (8 * len(columns))))
        self._values = np.empty((slots, len(columns)))
        self._slot_of = np.full(len(rows), -1)
        self._owners, self._hand = np.full(slots, -1), 0

    def combine(self, wanted: Array, factors: Array) -> Array:
        """factors · kernel[wanted], summed in that order."""
        slots, width = self._values.shape
        total, missing = np.zeros(width), np.empty(len(wanted), np.int64)
        for part in blocks(len(wanted), min(slots, _BATCH_BYTES // (8 * width))):
            self._hand, count = _claim(wanted[part], self._slot_of, self._owners, self._hand, missing)
            if count:
                new = missing[:count]
                self._values[self._slot_of[new]] = self._basis.values(self._x[self._rows[new]])
            _add_rows(self._values, self._slot_of, wanted[part], factors[part], total)
        return total
