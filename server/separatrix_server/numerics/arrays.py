"""The array types that every layer shares."""

from copy import copy
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

Array: TypeAlias = NDArray[Any]
# (rows, features), finite. Dense is C-contiguous float32 or float64. Sparse is CSR with float64
# values and sorted, unique int32 indices. Every buffer is read-only: see `as_matrix`.
Matrix: TypeAlias = Array | csr_array


def read_only(array: Array) -> Array:
    """A view that cannot be written. numba compiles writable and read-only arrays separately."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def as_matrix(x: Any) -> Matrix:
    """The same numbers as a `Matrix`, copied only where their type or layout requires it."""
    if isinstance(x, np.ndarray):
        exact_in_float32 = x.dtype == np.float32 or x.dtype.itemsize <= 2
        return read_only(np.ascontiguousarray(x, np.float32 if exact_in_float32 else np.float64))
    sparse = csr_array(x, dtype=np.float64)
    if not sparse.has_canonical_format:
        sparse = sparse.copy()
        sparse.sum_duplicates()
    sparse.data = read_only(sparse.data)
    sparse.indices = read_only(sparse.indices.astype(np.int32, copy=False))
    sparse.indptr = read_only(sparse.indptr.astype(np.int32, copy=False))
    return sparse


def csr_view(values: Array, columns: Array, starts: Array, features: int) -> csr_array:
    """CSR over these very buffers. scipy's constructor copies a small view of a large array."""
    x = csr_array((len(starts) - 1, features))
    x.data, x.indices, x.indptr = read_only(values), read_only(columns), read_only(starts)
    return x


def row_slice(x: Matrix, rows: slice) -> Matrix:
    """x[rows] for consecutive rows, with no copy of their values, which scipy would make."""
    if isinstance(x, np.ndarray):
        return x[rows]
    starts = x.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    view = copy(x)  # resizing a shallow copy takes a quarter of the time of scipy's constructor
    view.resize(len(starts) - 1, x.shape[1])
    view.data, view.indices = read_only(x.data[stored]), read_only(x.indices[stored])
    view.indptr = read_only(starts - starts[0])
    return view


def dense(x: Matrix) -> Array:
    """A bounded block of rows as an array. Dense rows are not copied."""
    return x if isinstance(x, np.ndarray) else read_only(x.toarray())


def stacked(first: Matrix, second: Matrix) -> Matrix:
    """The rows of both matrices in a new one, which is sparse if the first is."""
    if isinstance(first, np.ndarray):
        return as_matrix(np.concatenate([first, dense(second)]))
    return as_matrix(vstack([first, csr_array(second)], "csr"))


def are_within(values: Array, low: float, high: float) -> bool:
    """Whether low <= value <= high for every value. It is true of none, and false of a NaN."""
    return values.size == 0 or bool(low <= values.min() and values.max() <= high)
