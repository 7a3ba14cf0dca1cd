"""Finds equal rows, so that n of them can be treated as one row of weight n.

Each row is hashed as Σ bits(value) × factor(feature), with random odd factors. A zero adds nothing,
so dense and sparse rows hash alike. Rows with equal hashes are then compared in full.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.hashing import first_equal
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.matvec import thread_pieces
from separatrix_server.numerics.rows import RowView, entries, entry, row_view, squared_distance
from separatrix_server.numerics.threads import in_threads


@jit
def _hash_rows(x: RowView, first: int, last: int, factors: Array, hashes: Array) -> None:
    for row in range(first, last):
        total = hashes[row]
        for at in entries(x, row):
            feature, value = entry(x, row, at)
            bits = np.float64(value + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
            # Round numbers differ only in their high bits, which a product would push out.
            total += (bits ^ (bits >> np.uint64(32))) * factors[feature]
        hashes[row] = total


@jit
def _undo_collisions(x: RowView, y: Array, first: Array) -> None:
    for row, other in enumerate(first):
        if other != row and (y[other] != y[row] or squared_distance(x, row, x, other, 1.0, np.inf)):
            first[row] = row


def hash_rows(x: Matrix, factors: Array) -> Array:
    """Each row's hash, as uint64. A feature whose factor is 0 does not count."""
    view, hashes = row_view(x), np.zeros(x.shape[0], np.uint64)
    parts = thread_pieces(x, len(hashes), 16)
    in_threads(lambda part: _hash_rows(view, part.start, part.stop, factors, hashes), parts)
    return hashes


def first_equal_row(x: Matrix, y: Array) -> Array:
    """For each row, the index of the first row with the same features and the same integer `y`.

    A row whose hash collides with that of an earlier, different row gets its own index.
    """
    factors = np.random.PCG64(0).random_raw(x.shape[1] + 1) | np.uint64(1)
    first = first_equal(hash_rows(x, factors) + y.astype(np.uint64) * factors[-1])
    _undo_collisions(row_view(x), y, first)
    return first
