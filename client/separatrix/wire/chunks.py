"""Whatever holds the caller's rows, as rows that can be cut into messages of a bounded size."""

from collections.abc import Sequence, Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from separatrix.table import Column, Table
from separatrix.wire.errors import WireError
from separatrix.wire.features import Csr, Rows, check_sparse_width, matrix_of_lists
from separatrix.wire.frames import is_plain_frame, to_table
from separatrix.wire.labels import CodedLabels
from separatrix.wire.packed import FLOAT64, INT32, check_shape, utf8_bounds, wire_dtype

MESSAGE_BYTES = 3 << 20  # the most that goes into a lone message: under every default limit
CHUNK_BYTES = 1 << 20  # of a stream: a round figure, far above what a message costs by itself
_STRING_OVERHEAD = 4  # its tag and its length
_VARINT_BYTES = 10  # at most
_SMALL_DICTIONARY_BYTES = 1 << 10  # negligible beside a chunk, so it is not counted row by row


def _sparse_rows(matrix: Any) -> Csr:
    csr = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    check_shape(*csr.shape)
    check_sparse_width(csr.shape[1])
    return Csr(csr.data, csr.indices, csr.indptr, csr.shape)


def _any_array(X: Any) -> NDArray[Any]:
    if is_plain_frame(X):
        nullable = not all(isinstance(dtype, np.dtype) for dtype in X.dtypes)
        mixed = X.dtypes.nunique() > 1
        return X.to_numpy(FLOAT64, na_value=np.nan) if nullable or mixed else X.to_numpy()
    if np.ma.is_masked(X):
        return X.astype(FLOAT64).filled(np.nan)
    try:
        values = np.asarray(X)
    except ValueError:  # ragged
        return np.fromiter(X, object)
    # One string in a list turns all of numpy's values into strings, which would hide the culprit.
    return np.array(X, object) if values.dtype.kind in "US" else values


def _dense_rows(X: Any) -> NDArray[Any]:
    values = X if type(X) is np.ndarray else _any_array(X)
    if values.ndim not in (1, 2):
        found = f"an array of shape {values.shape}" if values.ndim else type(X).__name__
        raise WireError(f"X must be a matrix, a table or a list of rows, not {found}")
    if not values.size:
        check_shape(len(values), values.shape[-1])
    if values.dtype.kind not in "OUS":
        return values if values.ndim == 2 else values[np.newaxis]
    rows: Sequence[Any] = values.tolist()
    nested = isinstance(rows[0], Sized) and not isinstance(rows[0], str | bytes)
    return matrix_of_lists(rows if nested else [rows])


def to_rows(X: Any) -> Rows:
    """X as a matrix, sparse rows or a table, sharing its memory. Flat numbers are one row."""
    if type(X) is not np.ndarray or X.dtype.kind in "VOUT":
        if hasattr(type(X), "tocsr"):
            return _sparse_rows(X)
        if (table := to_table(X)) is not None:
            return table
    return _dense_rows(X)


def part_of(rows: Rows, part: slice) -> Rows:
    if not isinstance(rows, Csr):
        return rows[part]
    starts = rows.row_starts[part.start : part.stop + 1]
    span = slice(starts[0], starts[-1])
    shape = (len(starts) - 1, rows.shape[1])
    return Csr(rows.values[span], rows.indices[span], starts - starts[0], shape)


def _string_bytes(dictionary: Sequence[str], codes: NDArray[Any]) -> int | NDArray[Any]:
    """For each row, its code and, as if no other row shared it, its string."""
    sizes = utf8_bounds(dictionary)
    if sum(sizes) + _STRING_OVERHEAD * len(sizes) <= _SMALL_DICTIONARY_BYTES:
        return INT32.itemsize
    return (np.array([*sizes, 0]) + (_STRING_OVERHEAD + INT32.itemsize))[codes]


def _column_bytes(column: Column) -> int | NDArray[Any]:
    absent = int(column.absent is not None)
    if column.kind == "string":
        return _string_bytes(column.dictionary, column.values) + absent
    return FLOAT64.itemsize * (column.values.shape[1] if column.kind == "vector" else 1) + absent


def row_bytes(rows: Rows) -> int | NDArray[Any]:
    """About the most that a row adds to a message: one figure for all rows, or one for each."""
    if isinstance(rows, np.ndarray):
        return rows.shape[1] * wire_dtype(rows.dtype).itemsize
    if isinstance(rows, Table):
        return sum(map(_column_bytes, rows.columns))
    per_value = wire_dtype(rows.values.dtype).itemsize + INT32.itemsize
    return np.diff(rows.row_starts).astype(np.int64) * per_value + INT32.itemsize


def label_bytes(labels: CodedLabels) -> int | NDArray[Any]:
    """As `row_bytes`, for labels."""
    if labels.codes is None or labels.values.dtype != object:
        return _VARINT_BYTES
    return _string_bytes(labels.values.tolist(), labels.codes)


def split(count: int, sizes: int | NDArray[Any], chunk_bytes: int = CHUNK_BYTES) -> list[slice]:
    """All the rows as one part if they fit in a lone message; otherwise chunks of them."""
    if isinstance(sizes, int):
        step = count if count * sizes <= MESSAGE_BYTES else max(chunk_bytes // sizes, 1)
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]
    ends = np.cumsum(sizes)
    if ends[-1] <= MESSAGE_BYTES:
        return [slice(0, count)]
    cuts = np.searchsorted(ends, np.arange(chunk_bytes, ends[-1], chunk_bytes), "right")
    return [slice(*bounds) for bounds in pairwise(sorted({0, *cuts.tolist(), count}))]
