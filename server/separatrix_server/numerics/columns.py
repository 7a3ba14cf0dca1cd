"""Two changes of a matrix's columns that leave a linear model's optimum where it is.

Dropping empty columns saves the time that a solver spends on vectors as wide as the matrix.
Shifting columns that lie far from zero saves digits, and a free bias absorbs the shift.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix, csr_view, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.rows import RowView, entries, entry, row_view

# Dropping columns costs a pass over the values and a copy of their indices. These round figures
# say when that is not repaid.
FEW_COLUMNS = 4096  # up to so many cost little even if they are empty
_MOST_VALUES_PER_COLUMN = 16  # with more, the passes over the rows outweigh the wide vectors
_MOST_KEPT_SHARE = 0.75


def drop_empty_columns(
    x: Matrix,
    weight: Array | None = None,
    threshold: float = 0.0,
    keep: Array | None = None,
    few: int = FEW_COLUMNS,
) -> tuple[Matrix, Array]:
    """A wide sparse matrix without its empty columns, and the increasing indices of the others.

    A column is empty if Σ weight × |value| is at most `threshold`, and `keep` does not list it.
    Where dropping would not pay, as with only `few` columns, `x` itself is returned. At least one
    column always remains.
    """
    rows, features = x.shape
    if isinstance(x, np.ndarray) or features <= max(few, x.size / _MOST_VALUES_PER_COLUMN):
        return x, np.arange(features)
    sums = np.zeros(features)
    _add_absolute_values(row_view(x), read_only(np.ones(rows) if weight is None else weight), sums)
    used = sums > threshold
    if keep is not None:
        used[keep] = True
    used[0] |= not used.any()
    kept = np.flatnonzero(used)
    if len(kept) > _MOST_KEPT_SHARE * features:
        return x, np.arange(features)
    places = np.full(features, -1, np.int32)
    places[kept] = np.arange(len(kept))
    columns = places.take(x.indices)
    if columns.min(initial=0) >= 0:  # no stored value goes, so the values need no copy
        return csr_view(x.data, columns, x.indptr, len(kept)), kept
    stored = np.flatnonzero(columns >= 0)
    starts = np.searchsorted(stored, x.indptr).astype(np.int32)
    return csr_view(x.data[stored], columns[stored], starts, len(kept)), kept


def widen(array: Array, places: Array, length: int, fill: float = 0.0) -> Array:
    """`array` at those places of a last axis of that length, and `fill` at the others."""
    if len(places) == length and (places[:-1] < places[1:]).all():
        return array
    result = np.full((*array.shape[:-1], length), fill)
    result[..., places] = array
    return result


def far_shift(x: Matrix, centre: Array, limit: Array) -> Array:
    """The shift of each column: its `centre` if that is over its `limit` from zero, otherwise 0.

    The limit is some multiple of the column's spread, by how many digits the caller can spare.
    A sparse column is shifted only if every row stores it, so that the rows stay as sparse.
    """
    far = np.abs(centre) > limit
    if far.any() and not isinstance(x, np.ndarray):
        far &= np.bincount(x.indices, minlength=len(far)) == x.shape[0]
    return np.where(far, centre, 0.0)


def shifted(x: Matrix, shift: Array) -> Matrix:
    """The rows less a shift from `far_shift`. They are copied only if some column moves."""
    if not shift.any():
        return x
    if isinstance(x, np.ndarray):
        return read_only(x - shift)
    return csr_view(x.data - shift[x.indices], x.indices, x.indptr, len(shift))


@jit
def _add_absolute_values(x: RowView, weight: Array, sums: Array) -> None:
    for i in range(len(weight)):
        for at in entries(x, i):
            j, value = entry(x, i, at)
            sums[j] += weight[i] * abs(value)
