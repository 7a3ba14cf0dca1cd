"""Puts each feature's values into at most 256 bins, for boosting's histograms.

A feature has a bin for each value if there are few, and otherwise bins of equal weight. Its gaps,
if it has any, are one more bin, the last. Dense and sparse rows get the same bins.

A leaf's histograms are one array of cells, in which each feature has a run. Features are worked on
in groups, which threads can share out. A group holds its rows' bins in one of two forms:

    packed: a few bytes for each row, as `packing` describes
    listed: for each row, a list of only those cells that are not a feature's bin of 0
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.boosting.packing import RUN_CELLS, Packed, pack
from separatrix_server.learning.solvers.trees.discretise import in_feature_blocks
from separatrix_server.learning.solvers.trees.structure import midpoints
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.intrinsics import COUNTED, count_at_most
from separatrix_server.numerics.jit import jit, jit_inlined, jit_unmanaged
from separatrix_server.numerics.threads import blocks

# A stored value takes 12 bytes, so sparse rows this full are no larger when they are packed.
_PACKED_DENSITY = 1 / 12
# A listed group has about this many values for each row. Fewer would give more threads a share,
# and each row's list would cost more to find than to read. A round figure.
_LISTED_VALUES = 16
_PAUSE_VALUES = 1 << 20  # of sparse rows, binned between two pauses; a round figure


class Bins(NamedTuple):
    """The bin of every value. A "feature" here is a place in `features`."""

    features: Array  # the problem's number for each; rare features of sparse rows are left out
    bins_used: Array  # (features,) how many bins each has
    has_gaps: Array  # (features,) bool
    first_cells: Array  # (features,) where each one's run of cells begins
    edges: Array  # (cells,) a value above a bin's edge lies beyond that bin
    group_starts: Array  # (groups + 1,) each group's first feature
    packed: Packed
    # Listed: (values, 2) uint32, each value's cell and the cell of its feature's 0. They are in the
    # order of groups, rows and cells, and the next array says where each list begins.
    listed: Array
    list_starts: Array  # listed: (groups, rows + 1) uint32
    zero_cells: Array  # listed: (features,)


@jit_inlined
def is_listed(bins: Bins) -> bool:
    return len(bins.list_starts) > 0


@jit_unmanaged
def _find_bins(ascending: Array, weight: Array, most: int, beside: Array) -> int:
    """Fill `beside` with the (bins, 2) values on either side of each edge, and return the bins.

    `weight` is that of each sorted value, or empty if all weigh the same. Infinity is a gap, whose
    bin is not counted.
    """
    rows = len(ascending)
    while rows and ascending[rows - 1] == np.inf:
        rows -= 1
    total = 0.0 if len(weight) else float(rows)
    for place in range(min(rows, len(weight))):
        total += weight[place]
    distinct = 1
    for place in range(1, rows):
        distinct += ascending[place] != ascending[place - 1]
        if distinct > most:
            break
    current, last_quantile, weight_below, start = 0, 0, 0.0, 0
    while start < rows:
        if start and distinct > most and not len(weight):
            # Pass over the values that lie wholly before the next quantile.
            later = min(rows * (last_quantile + 1) // most - 1, rows - 1)
            while later > start and ascending[later - 1] == ascending[later]:
                later -= 1
            start = max(start, later)
            weight_below = float(start)
        value, end, weight_here = ascending[np.uint64(start)], start, 0.0
        while end < rows and ascending[np.uint64(end)] == value:
            weight_here += weight[np.uint64(end)] if len(weight) else 1.0
            end += 1
        # A value belongs to the quantile of its middle, so a very common one is set apart from
        # both its neighbours.
        quantile = min(int((weight_below + weight_here / 2) / (total or 1.0) * most), most - 1)
        if start and (distinct <= most or quantile > last_quantile):
            beside[current, 0], beside[current, 1] = ascending[start - 1], value
            current += 1
        last_quantile, weight_below, start = quantile, weight_below + weight_here, end
    beside[current, 0], beside[current, 1] = 0.0, np.inf
    return current + 1


@jit
def _look_up(x: Array, beside: Array, bins: Array) -> None:
    """Set each value's bin: how many bins after the first begin at or below it.

    One comparison of vectors finds the run of bins, and a second finds the bin in that run.
    """
    starts = np.full(COUNTED * COUNTED, np.nan)
    for b in range(len(beside)):
        starts[b] = beside[b, 1]
    run_ends = starts[COUNTED - 1 :: COUNTED].copy()
    for at in range(len(x)):
        first = COUNTED * count_at_most(run_ends, 0, x[at])
        bins[at] = first + count_at_most(starts, first, x[at])


@jit
def _bin_feature(
    x: Array, ascending: Array, weight: Array, most: int, bins: Array, beside: Array
) -> int:
    """Fill `bins` and `beside`, and return how many bins there are, with that of the gaps."""
    count = _find_bins(ascending, weight, most, beside)
    _look_up(x, beside[:count], bins)
    return count + int(ascending[-1] == np.inf)


def _packed_bins(x: Matrix | csc_array, features: Array, weight: Array, most: int) -> Work[Bins]:
    rows, count = x.shape
    columns, beside = np.empty((count, rows), np.uint8), np.zeros((count, min(most, rows) + 1, 2))
    bins_used, has_gaps = np.empty(count, np.int64), np.empty(count, np.bool_)
    is_even = weight.min() == weight.max()

    def bin_block(block: slice, values: Array) -> None:
        for feature, own in enumerate(values, block.start):
            if is_even:  # sorting the values alone is several times faster
                ascending, weights = np.sort(own), np.empty(0)
            else:
                order = np.argsort(own)
                ascending, weights = own[order], weight[order]
            found = columns[feature], beside[feature]
            bins_used[feature] = _bin_feature(own, ascending, weights, most, *found)
            has_gaps[feature] = ascending[-1] == np.inf

    yield from in_feature_blocks(x, bin_block)
    packed = yield from pack(columns, bins_used)
    first_cells, places = packed.first_cells(bins_used), np.arange(beside.shape[1])
    edges, is_used = np.zeros(RUN_CELLS * len(packed.combinations)), places < bins_used[:, None]
    edges[(first_cells[:, None] + places)[is_used]] = midpoints(*beside[is_used].T)
    return Bins(
        features,
        bins_used,
        has_gaps,
        first_cells,
        edges,
        group_starts=packed.bundle_starts[packed.group_starts],
        packed=packed,
        listed=np.empty((0, 2), np.uint32),
        list_starts=np.empty((0, 0), np.uint32),
        zero_cells=np.empty(0, np.int64),
    )


@jit
def _bin_stored(
    values: Array, rows: Array, starts: Array, weight: Array, most: int, bins: Array
) -> tuple[Array, Array, Array, Array]:
    """Bin some features of a CSC matrix, and put each stored value's bin in `bins`.

    Returns each feature's number of bins, its bin of 0 and whether it has gaps, and the values
    beside each bin's edge.
    """
    count, total = len(starts) - 1, weight.sum()
    bins_used, zero_bins = np.empty(count, np.int64), np.empty(count, np.int64)
    has_gaps = np.zeros(count, np.bool_)
    beside, cells = np.zeros((starts[-1] - starts[0] + 2 * count, 2)), 0
    for feature in range(count):
        first, stored = starts[feature], starts[feature + 1] - starts[feature]
        # One more value, a 0, stands for all the rows that store none.
        length = stored + (stored < len(weight))
        x, weights, own = np.zeros(length), np.zeros(length), np.empty(length, np.uint8)
        for at in range(stored):
            x[at] = np.inf if np.isnan(values[first + at]) else values[first + at]
            weights[at] = weight[rows[first + at]]
            has_gaps[feature] |= x[at] == np.inf
        if length > stored:
            weights[stored] = max(total - weights.sum(), 1e-17 * total)
        order = np.argsort(x)
        bins_used[feature] = _bin_feature(x, x[order], weights[order], most, own, beside[cells:])
        for at in range(stored):
            bins[first + at] = own[at]
        zero_bins[feature] = own[stored] if length > stored else 0  # with no 0, any bin serves
        cells += bins_used[feature]
    return bins_used, zero_bins, has_gaps, beside[:cells].copy()


def _listed_bins(x: csc_array, features: Array, weight: Array, most: int) -> Work[Bins]:
    rows, count = x.shape
    bins, parts = np.empty(x.nnz, np.uint8), []
    for block in blocks(count, _PAUSE_VALUES * count // max(1, x.nnz)):
        starts = x.indptr[block.start : block.stop + 1]
        parts.append(_bin_stored(x.data, x.indices, starts, weight, most, bins))
        yield Step()
    bins_used, zero_bins, has_gaps, beside = map(np.concatenate, zip(*parts, strict=True))
    first_cells = np.cumsum(bins_used) - bins_used
    zero_cells = first_cells + zero_bins
    shares = np.linspace(0, x.nnz, 2 + x.nnz // (rows * _LISTED_VALUES))[1:-1]
    group_starts = np.unique(np.r_[0, np.searchsorted(x.indptr, shares), count])
    lists, list_starts = list[Array](), np.zeros((len(group_starts) - 1, rows + 1), np.uint32)
    by_feature = csc_array((bins, x.indices, x.indptr), x.shape)
    for group, (first, end) in enumerate(pairwise(group_starts)):
        by_row = by_feature[:, first:end].tocsr()
        cells = first_cells[first:end].astype(np.uint32)[by_row.indices] + by_row.data
        zeros = zero_cells[first:end].astype(np.uint32)[by_row.indices]
        kept = cells != zeros
        list_starts[group] = sum(map(len, lists)) + np.append(0, np.cumsum(kept))[by_row.indptr]
        lists.append(np.column_stack([cells[kept], zeros[kept]]))
        yield Step()
    layout = features, bins_used, has_gaps, first_cells, midpoints(*beside.T), group_starts
    return Bins(*layout, Packed.nothing(), np.concatenate(lists), list_starts, zero_cells)


def _common_features(x: csr_array, counts: Array, min_leaf: int) -> Array:
    """The features that enough rows store to fill a leaf. No other can be split."""
    stored = csr_array((np.ones(x.nnz), x.indices, x.indptr), x.shape)
    features = np.flatnonzero(counts @ stored >= min_leaf)
    return features if len(features) else np.zeros(1, np.int64)


def bin_features(x: Matrix, weight: Array, most: int, counts: Array, min_leaf: int) -> Work[Bins]:
    """Bin by `weight`, into `most` bins and one for gaps. A leaf needs `min_leaf` of `counts`."""
    if not isinstance(x, csr_array):
        return (yield from _packed_bins(x, np.arange(x.shape[1]), weight, most))
    features = _common_features(x, counts, min_leaf)
    by_feature = x[:, features].tocsc()
    yield Step()
    is_full = by_feature.nnz >= _PACKED_DENSITY * x.shape[0] * len(features)
    binned = _packed_bins if is_full else _listed_bins
    return (yield from binned(by_feature, features, weight, most))
