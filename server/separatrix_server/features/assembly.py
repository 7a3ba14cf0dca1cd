"""The features of each column, laid side by side in one dense or sparse matrix."""

import copy
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import MAX_VALUES
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix, csr_view, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.threads import blocks, in_threads

_BLOCK = 4096  # rows that each column visits in turn, while they are cached. A round figure
_TAKEN_ROWS = 1 << 16  # at once, since numpy widens their codes to 8 bytes. A round figure
_CACHED_ROWS = 64  # an empty matrix is kept for each shape up to this, at 4 bytes a row


class Lookup(NamedTuple):
    """The features of a column's distinct texts, in CSR form, and which text each row has."""

    codes: Array  # (rows,) int32
    starts: Array  # (texts + 1,) int64
    features: Array  # int32, ascending within a text
    values: Array  # float64


# A plain array is (rows, features).
ColumnFeatures: TypeAlias = Array | Lookup


class FeatureLists:
    """A few rows' features, in CSR form. Lists are several times faster than arrays here."""

    __slots__ = (
        "_runs",
        "_sparse",
        "features",
        "filled",
        "starts",
        "unreadable",
        "unseen",
        "values",
    )

    def __init__(self, sparse: bool) -> None:
        self.starts = [0]
        self.features: list[int] = []
        self.values: list[float] = []
        self.filled = self.unseen = 0
        self.unreadable: list[int] = []  # the row of each text that could not be read
        self._sparse = sparse
        self._runs: list[tuple[int, int, Array]] = []  # of a dense matrix: row, offset, values

    def add_run(self, offset: int, values: Array) -> None:
        """Add neighbouring features to the current row."""
        if self._sparse:
            places = values.nonzero()[0]
            self.features += (places + offset).tolist()
            self.values += values[places].tolist()
        else:
            self._runs.append((len(self.starts) - 1, offset, values))

    def matrix(self, width: int) -> Matrix:
        if self._sparse:
            values = np.array(self.values, np.float64)
            features, starts = np.array(self.features, np.int32), np.array(self.starts, np.int32)
            for array in values, features, starts:
                array.setflags(write=False)
            return unchecked_sparse(values, features, starts, width)
        x = np.zeros((len(self.starts) - 1, width))
        for row, (begin, end) in enumerate(pairwise(self.starts)):
            x[row].put(self.features[begin:end], self.values[begin:end])
        for row, offset, values in self._runs:
            x[row, offset : offset + len(values)] += values
        x.setflags(write=False)
        return x


def unchecked_sparse(values: Array, features: Array, starts: Array, width: int) -> csr_array:
    """A matrix of read-only arrays in canonical form. scipy's checks take longer than encoding."""
    if (rows := len(starts) - 1) > _CACHED_ROWS:
        return csr_view(values, features, starts, width)
    x = copy.copy(_empty(rows, width))
    x.data, x.indices, x.indptr = values, features, starts
    return x


@lru_cache(1024)
def _empty(rows: int, width: int) -> csr_array:
    return as_matrix(csr_array((rows, width)))


def dense_matrix(
    columns: Sequence[ColumnFeatures], offsets: Sequence[int], shape: tuple[int, int]
) -> Array:
    if len(columns) == 1 and not isinstance(columns[0], Lookup) and shape[1] > 1:
        return read_only(np.ascontiguousarray(columns[0], np.float64))  # vectors need no copy
    x = np.zeros(shape)

    def write(rows: slice) -> None:
        block = x[rows]
        for column, offset in zip(columns, offsets, strict=True):
            if isinstance(column, Lookup):
                _write_lookup(block, offset, column.codes[rows], *column[1:])
            else:
                # Adding 0 leaves no -0.0, as in the other forms.
                np.add(column[rows], 0.0, out=block[:, offset : offset + column.shape[1]])

    in_threads(write, blocks(shape[0], _BLOCK))
    return read_only(x)


class ColumnMatrix(Unassembled):
    """What `dense_matrix` would give, made a few rows or a few features at a time."""

    def __init__(
        self, columns: Sequence[ColumnFeatures], offsets: Sequence[int], shape: tuple[int, int]
    ) -> None:
        self._columns, self._offsets, self.shape = columns, offsets, shape
        self.nbytes = sum(
            sum(part.nbytes for part in c) if isinstance(c, Lookup) else c.nbytes for c in columns
        )

    def __getitem__(self, rows: Array | slice) -> Array:
        columns = [
            c._replace(codes=read_only(c.codes[rows].copy())) if isinstance(c, Lookup) else c[rows]
            for c in self._columns
        ]
        count = len(columns[0].codes if isinstance(columns[0], Lookup) else columns[0])
        return dense_matrix(columns, self._offsets, (count, self.shape[1]))

    def features(self, block: slice) -> Array:
        out = np.empty((block.stop - block.start, self.shape[0]))
        for feature, values in enumerate(out, block.start):
            at = bisect_right(self._offsets, feature) - 1
            column, own = self._columns[at], feature - self._offsets[at]
            if isinstance(column, Lookup):
                entries = np.flatnonzero(column.features == own)
                by_text = np.zeros(len(column.starts))
                by_text[column.starts.searchsorted(entries, "right") - 1] = column.values[entries]
                for rows in blocks(len(values), _TAKEN_ROWS):
                    by_text.take(column.codes[rows], out=values[rows], mode="clip")
            else:
                np.add(column[:, own], 0.0, out=values)
        return out


def sparse_matrix(
    columns: Sequence[ColumnFeatures], offsets: Sequence[int], shape: tuple[int, int]
) -> csr_array:
    sizes = np.zeros(shape[0] + 1, np.int32)
    for column in columns:
        if isinstance(column, Lookup):
            sizes[1:] += np.diff(column.starts).astype(np.int32)[column.codes]
        else:
            sizes[1:] += np.count_nonzero(column, axis=1)
    # One long text in every row is a small table and a vast matrix.
    given = sum(shape[0] + len(c.values) if isinstance(c, Lookup) else c.size for c in columns)
    most = min(max(MAX_VALUES, 4 * given), 2**31 - 1)
    if (total := sizes.sum(dtype=np.int64)) > most:
        raise InvalidInput(f"these rows encode to {total:,} values, over the limit of {most:,}")
    starts = np.cumsum(sizes, dtype=np.int32, out=sizes)
    features, values = np.empty(total, np.int32), np.empty(total)

    def write(rows: slice) -> None:
        ends = starts[rows].copy()
        for column, offset in zip(columns, offsets, strict=True):
            if isinstance(column, Lookup):
                _append_lookup(ends, features, values, offset, column.codes[rows], *column[1:])
            else:
                numbers = read_only(np.ascontiguousarray(column[rows], np.float64))
                _append_numbers(ends, features, values, offset, numbers)

    in_threads(write, blocks(shape[0], _BLOCK))
    x = csr_array((values, features, starts), shape)
    x.has_canonical_format = True
    return as_matrix(x)


@jit
def _write_lookup(
    x: Array, offset: int, codes: Array, starts: Array, features: Array, values: Array
) -> None:
    for row in range(len(codes)):
        for entry in range(starts[codes[row]], starts[codes[row] + 1]):
            x[row, offset + features[entry]] = values[entry]


@jit
def _append_numbers(
    ends: Array, out_features: Array, out_values: Array, offset: int, numbers: Array
) -> None:
    for row in range(len(numbers)):
        for feature in range(numbers.shape[1]):
            if numbers[row, feature] != 0:
                out_features[ends[row]] = offset + feature
                out_values[ends[row]] = numbers[row, feature]
                ends[row] += 1


@jit
def _append_lookup(
    ends: Array,
    out_features: Array,
    out_values: Array,
    offset: int,
    codes: Array,
    starts: Array,
    features: Array,
    values: Array,
) -> None:
    for row in range(len(codes)):
        for entry in range(starts[codes[row]], starts[codes[row] + 1]):
            out_features[ends[row]] = offset + features[entry]
            out_values[ends[row]] = values[entry]
            ends[row] += 1
