"""Finds the copies among a job's rows, which every split then keeps on one side.

Equal rows need not be copies. Where columns are coarse, different cases look alike, new rows will
look like them too, and keeping them apart would understate the model. So equal rows count as copies
only if chance does not explain them. Chance is estimated in two ways:

- From the columns, cut into two halves that are taken to be independent, with any dependence inside
  a half. If a of the D distinct rows share a row's first half, and b its second, then n a b / D² of
  n rows are expected to equal it.
- From the labels. Copies share their label, so equal rows that do not are chance at work.

Rows are compared by 64-bit hashes. A collision would only keep two different rows together.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy.special import pdtrc

from separatrix.table import Column
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.features.column_types import infer_type
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.numerics.equal_rows import hash_rows
from separatrix_server.numerics.hashing import first_equal

Cells: TypeAlias = Matrix | tuple[Column, ...]  # of a table, the columns that a model learns from

_SIGNIFICANCE = 0.05  # the conventional level
_SAMPLE = 1_000  # rows that show whether a column varies, and how finely; a round figure
# Equal rows that are more than this share of all the rows, and more than the root of their number,
# are a common case, such as an empty text. A round figure: so many would also unbalance any split.
_COMMON_SHARE = 0.05


def copy_groups(cells: Cells, y: Array) -> Array | None:
    """A group for each row, which copies share. None if there are no copies."""
    if isinstance(cells, tuple) and not cells:
        return None
    hashes = _hashes(cells, first_half=False)
    first = first_equal(hashes)
    rows = len(first)
    distinct = np.flatnonzero(first == np.arange(rows))
    if len(distinct) == rows:
        return None
    sizes = np.bincount(first, minlength=rows)[distinct]
    a, b = _sharing_each_half(cells, hashes, distinct)
    unit = rows / len(distinct) ** 2
    if sizes[unit * a * b >= 1].sum() > rows / 2:
        return None  # most rows would have their like by chance
    repeated = (sizes > 1) & (sizes <= max(np.sqrt(rows), _COMMON_SHARE * rows))
    # A row that is seen, and whose count is Poisson with a small mean, repeats with half that mean.
    # Dependence between the halves lowers one or the other of these two averages.
    pairings = max(np.mean((a - 1) * (b - 1)), np.mean(a - 1) * np.mean(b - 1))
    by_columns = len(distinct) * unit * pairings / 2
    by_labels = _repeats_by_labels(y, first, distinct[repeated], sizes[repeated])
    # Repeats must be significantly more than twice chance: then one is more likely a copy than not.
    count = int(repeated.sum())
    if not count or pdtrc(count - 1, 2 * max(by_columns, by_labels)) >= _SIGNIFICANCE:
        return None
    is_copied = np.zeros(rows, bool)
    is_copied[distinct[repeated]] = True
    return np.where(is_copied[first], first, np.arange(rows))


def _repeats_by_labels(y: Array, first: Array, repeated: Array, sizes: Array) -> float:
    """How many of the repeated rows are chance, going by those whose labels differ."""
    mixed = np.bincount(first[y != y[first]], minlength=len(y))[repeated] > 0
    if not mixed.any():
        return 0.0
    if y.dtype.kind == "f":
        return float(mixed.sum())
    # k unrelated rows have one class with probability Σ share^k, and so go unnoticed.
    shares, (ks, times) = np.bincount(y) / len(y), np.unique(sizes, return_counts=True)
    noticed = times @ (1 - (shares ** ks[:, None]).sum(1)) / len(sizes)
    return float(mixed.sum() / noticed)


def _sharing_each_half(cells: Cells, hashes: Array, distinct: Array) -> tuple[Array, Array]:
    """For each distinct row, how many of them have its first half, and how many its second."""
    if any(_is_fine(cells, distinct[:: len(distinct) // _SAMPLE + 1])):
        return np.ones(len(distinct)), np.ones(len(distinct))
    half = _hashes(cells, first_half=True)[distinct]
    left, right = first_equal(half), first_equal(hashes[distinct] - half)
    return np.bincount(left)[left] * 1.0, np.bincount(right)[right] * 1.0


def _is_fine(cells: Cells, chosen: Array) -> Iterator[bool]:
    """Whether each column alone tells most rows apart, and could take more values than it has rows.

    Text and measurements do. Their words or digits are in effect many columns, in both halves.
    """
    if isinstance(cells, np.ndarray):
        yield from (_is_measured(values, len(cells)) for values in cells[chosen].T)
    for column in cells if isinstance(cells, tuple) else ():
        some = column[chosen]
        if column.kind != "string":
            yield _is_measured(some.values.reshape(len(chosen), -1)[:, 0], len(column.values))
        elif 2 * len(np.unique(some.values)) > len(chosen):
            yield infer_type(ColumnReader(some))[0] in ("text", "number", "date")


def _is_measured(values: Array, rows: int) -> bool:
    seen = np.unique(values[np.isfinite(values)]).astype(np.float64) / 2  # so no gap overflows
    if 2 * len(seen) <= max(2, len(values)):
        return False
    return bool((seen[-1] - seen[0]) / rows > np.diff(seen).min())


def _hashes(cells: Cells, first_half: bool) -> Array:
    """Each row's hash, which is a sum over its columns, or over the first half of them."""
    random = np.random.default_rng(0)
    if not isinstance(cells, tuple):
        factors = _odd_factors(random, cells.shape[1])
        if first_half:
            factors[_middle(cells) :] = 0
        return hash_rows(cells, factors)
    hashes = np.zeros(len(cells[0].values), np.uint64)
    # Each number of a vector counts as a column.
    blocks = [column.values.reshape(len(hashes), -1) for column in cells]
    left = sum(block.shape[1] for block in blocks) // (2 if first_half else 1)
    for block in blocks:
        if left > 0:
            factors = _odd_factors(random, block.shape[1])
            factors[left:] = 0
            hashes += hash_rows(as_matrix(block.astype(np.float64, copy=False)), factors)
        left -= block.shape[1]
    return hashes


def _odd_factors(random: np.random.Generator, count: int) -> Array:
    return random.integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _middle(x: Matrix) -> int:
    """The column before which lies half of what varies."""
    if isinstance(x, np.ndarray):
        varying = np.flatnonzero((x[:: len(x) // _SAMPLE + 1] != x[0]).any(0))
    else:
        varying = np.sort(x[:_SAMPLE].indices)
    return int(varying[len(varying) // 2]) if len(varying) else 0
