"""Histograms of a leaf's gradients and Hessians, and the best split of a feature in one.

With G and H the sums of the gradients and Hessians of a leaf's rows, its Newton step -G / (H + l2)
lowers the loss by about half of G² / (H + l2). We call that the leaf's reduction. A split gains the
reductions of its two sides, less that of the whole (Chen and Guestrin, "XGBoost", 2016, section
2.2). A histogram holds G, H and the count of rows in each bin, so one sweep tries every threshold.
That sweep sends gaps right, and ends with the split "gap or not". A second one sends them left.

The sums are in fixed point. A row is a pair of int64: its gradient, and `hessian_count`, which is
its Hessian shifted above its count. Integer sums are exact, so a histogram got by subtraction has
no noise, and no order of work changes a tree. Where all rows weigh the same, a row's pair is made
from its residual whenever it is added. That takes no longer than fetching it, and saves 16 bytes.

Where bins are listed, rows that hold 0 are never visited. The cell of a feature's 0 instead holds
the sums of all its other cells, which also tells at once whether the feature is worth a sweep.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.boosting.binning import Bins, is_listed
from separatrix_server.learning.solvers.boosting.packing import GROUP_BUNDLES, RUN_CELLS
from separatrix_server.learning.solvers.trees.structure import NO_GAPS, Record
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.intrinsics import add_pair, prefetch
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged

TIE = 1 + 1e-9  # reductions within this ratio differ only by rounding, and the first of them stands
# A leaf's rows are scattered, so each is fetched this many rows before its turn. A round figure,
# long enough to cover a wait for main memory.
_PREFETCH_ROWS = 24
OFFSETS = 1 << 15  # the random number that places a feature's cuts is below this


class Rules(NamedTuple):
    """The limits and the penalty of a boosting tree, and how its sums are packed."""

    max_leaves: int
    max_depth: int
    learning_rate: float
    min_leaf: int  # rows
    count_bits: int  # the low bits of a `hessian_count`, which hold the count
    most_count: int  # that a row has, however heavy it is
    even_weight: float  # that of every row, or 0 if they differ
    scale: float  # takes a weight into fixed point
    counts_are_weights: bool  # so a leaf has no need to add up its rows' weights
    min_hessian: float  # of a leaf, in fixed point
    l2: float  # in fixed point
    row_share: float  # that a tree learns from
    feature_share: float  # that a leaf tries
    cuts: int  # how many of a feature's edges a leaf tries, or 0 for all


class Gradients(NamedTuple):
    """What one tree is fitted to."""

    residuals: Array  # (rows,) p - [y = class]
    pairs: Array  # (rows, 2) if the rows' weights differ, and otherwise empty


@jit_inlined
def count_of(hessian_count: int, rules: Rules) -> int:
    return hessian_count & ((1 << rules.count_bits) - 1)


@jit_inlined
def hessian_of(hessian_count: int, rules: Rules) -> float:
    return float(hessian_count >> rules.count_bits)


@jit_inlined
def is_splittable(leaf: Record, rules: Rules) -> bool:
    rows = count_of(leaf["hessian_count"], rules)
    return leaf["depth"] < rules.max_depth and rows >= 2 * rules.min_leaf


@jit_inlined
def make_pair(residual: float, weight: float, count: int, rules: Rules) -> tuple[int, int]:
    """For a residual r, the gradient is w r, and the Hessian is w p (1 - p) = w |r| (1 - |r|)."""
    gradient = residual * (weight * rules.scale)
    return int(gradient), int(abs(gradient) * (1 - abs(residual))) << rules.count_bits | count


@jit_inlined
def _pair_of(gradients: Gradients, row: int, is_even: bool, rules: Rules) -> tuple[int, int]:
    if is_even:
        return make_pair(gradients.residuals[row], rules.even_weight, rules.most_count, rules)
    return gradients.pairs[row, 0], gradients.pairs[row, 1]


@jit_unmanaged
def build(
    cells: Array, bins: Bins, group: int, rows: Array, gradients: Gradients, rules: Rules
) -> None:
    """Make one group's histograms of `rows`, in (cells, 2)."""
    for feature in range(bins.group_starts[group], bins.group_starts[group + 1]):
        if not _is_empty(cells, bins, feature):
            _clear(cells[_cells_of(bins, feature)])
    if is_listed(bins):
        _add_listed(cells, bins.listed, bins.list_starts[group], rows, gradients, rules)
        return
    packed = bins.packed
    first, end = packed.group_starts[group], packed.group_starts[group + 1]
    for bundle in range(first, end):
        _clear(cells[RUN_CELLS * bundle :][: packed.combinations[bundle]])
    own, codes = cells[RUN_CELLS * first :], packed.codes[group]
    if rules.even_weight:  # compiled once for each answer, so that no row has to test it
        _add_packed(own, end - first, codes, rows, gradients, True, rules)
    else:
        _add_packed(own, end - first, codes, rows, gradients, False, rules)
    for bundle in range(first, end):
        _unbundle(cells, bins, bundle)


@jit_inlined
def _clear(cells: Array) -> None:
    for at in range(cells.size):
        cells.flat[at] = 0


@jit_inlined
def _add_cells(total: Array, part: Array, sign: int) -> None:
    for at in range(total.size):  # one flat loop vectorises
        total.flat[at] += sign * part.flat[at]


@jit_inlined
def _cells_of(bins: Bins, feature: int) -> slice:
    return slice(bins.first_cells[feature], bins.first_cells[feature] + bins.bins_used[feature])


@jit_inlined
def _is_empty(cells: Array, bins: Bins, feature: int) -> bool:
    """Whether the feature is listed and none of the leaf's rows list it, so its cells are all 0."""
    return is_listed(bins) and cells[bins.zero_cells[feature], 1] == 0


@jit_inlined
def _add_packed(
    cells: Array,
    bundles: int,
    codes: Array,
    rows: Array,
    gradients: Gradients,
    is_even: bool,
    rules: Rules,
) -> None:
    width, last = codes.shape[1], len(rows) - 1
    for place in range(len(rows)):
        row, later = rows[place], rows[np.uint64(min(place + _PREFETCH_ROWS, last))]
        prefetch(codes, width * later)
        prefetch(codes, width * later + width - 1)  # a row may lie across two cache lines
        if is_even:
            prefetch(gradients.residuals, later)
        else:
            prefetch(gradients.pairs, 2 * later)
        gradient, hessian_count = _pair_of(gradients, row, is_even, rules)
        for bundle in range(GROUP_BUNDLES):  # a constant, so that the loop is unrolled
            if bundle >= bundles:
                break
            add_pair(cells, RUN_CELLS * bundle + codes[row, bundle], gradient, hessian_count)


@jit_inlined
def _unbundle(cells: Array, bins: Bins, bundle: int) -> None:
    """Add the cell of each combination to its bin in each of the bundle's features."""
    packed, combined = bins.packed, cells[RUN_CELLS * bundle :]
    for code in range(packed.combinations[bundle]):
        gradient, hessian_count = combined[code, 0], combined[code, 1]
        if hessian_count:
            for feature in range(packed.bundle_starts[bundle], packed.bundle_starts[bundle + 1]):
                own = np.uint64(feature)
                cell = bins.first_cells[own] + packed.combined_bins[own, code]
                add_pair(cells, cell, gradient, hessian_count)


@jit_inlined
def _add_listed(
    cells: Array, listed: Array, starts: Array, rows: Array, gradients: Gradients, rules: Rules
) -> None:
    for row in rows:
        gradient, hessian_count = _pair_of(gradients, row, rules.even_weight > 0, rules)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            add_pair(cells, np.int64(listed[at, 0]), gradient, hessian_count)
            add_pair(cells, np.int64(listed[at, 1]), gradient, hessian_count)


@jit_inlined
def add_up(cells: Array, parts: Array, bins: Bins, group: int) -> None:
    """Make one group's histograms from (shards, cells, 2), those of each shard's rows."""
    for feature in range(bins.group_starts[group], bins.group_starts[group + 1]):
        total = cells[_cells_of(bins, feature)]
        _clear(total)
        for shard in range(len(parts)):
            _add_cells(total, parts[shard][_cells_of(bins, feature)], 1)


@jit_inlined
def subtract(parent: Array, child: Array, bins: Bins, group: int) -> None:
    """Turn a parent's histograms of one group into those of its other child."""
    for feature in range(bins.group_starts[group], bins.group_starts[group + 1]):
        if not _is_empty(child, bins, feature):
            _add_cells(parent[_cells_of(bins, feature)], child[_cells_of(bins, feature)], -1)


@jit_inlined
def _swap_zero_cell(cells: Array, cell: int, leaf: Record) -> None:
    """Turn the sums of a feature's listed rows into those of the leaf's other rows, or back."""
    cells[cell, 0] = leaf["gradient"] - cells[cell, 0]
    cells[cell, 1] = leaf["hessian_count"] - cells[cell, 1]


@jit_inlined
def try_feature(
    cells: Array, bins: Bins, feature: int, offset: int, leaf: Record, rules: Rules, best: Record
) -> None:
    """Put the feature's best split in `best`, if it beats what is there."""
    if is_listed(bins):
        if count_of(cells[bins.zero_cells[feature], 1], rules) < rules.min_leaf:
            return  # one side of any split has only listed rows
        _swap_zero_cell(cells, bins.zero_cells[feature], leaf)
    histogram = cells[_cells_of(bins, feature)]
    values, last = histogram[: len(histogram) - bins.has_gaps[feature]], len(histogram) - 1
    gaps = (histogram[last, 0], histogram[last, 1]) if bins.has_gaps[feature] else (0, 0)
    for gaps_left in range(2 if gaps[1] else 1):
        left, right = (gaps, (0, 0)) if gaps_left else ((0, 0), gaps)
        edges = _edges_to_try(values, left[1], right[1], offset, rules)
        if _sweep(values, edges, left, leaf, rules, best):
            best["feature"], best["gaps_right"] = feature, 1 - gaps_left if gaps[1] else NO_GAPS
    if best["feature"] == feature:
        best["bin"] = _middle_edge(values, best["bin"])
    if is_listed(bins):
        _swap_zero_cell(cells, bins.zero_cells[feature], leaf)


@jit_inlined
def _edges_to_try(
    histogram: Array, left: int, right: int, offset: int, rules: Rules
) -> tuple[int, int, int]:
    """The first, last and stride of the edges that leave enough rows on both sides.

    The sides start with those `hessian_count`. With `rules.cuts`, that many edges are evenly spaced
    from a random start. One cut is the rule of Geurts et al., "Extremely randomized trees", 2006.
    """
    first, last = -1, len(histogram) - 1
    while first < last and (first < 0 or count_of(left, rules) < rules.min_leaf):
        first += 1
        left += histogram[np.uint64(first), 1]
    if count_of(left, rules) < rules.min_leaf:
        return 0, -1, 1
    while last >= first and count_of(right, rules) < rules.min_leaf:
        right += histogram[np.uint64(last), 1]
        last -= 1
    if not 0 < rules.cuts <= last - first:
        return first, last, 1
    stride = (last - first) // rules.cuts + 1
    return first + offset * stride // OFFSETS, last, stride


@jit_inlined
def _sweep(
    histogram: Array,
    edges: tuple[int, int, int],
    start: tuple[int, int],
    leaf: Record,
    rules: Rules,
    best: Record,
) -> bool:
    """Try those edges, and say whether `best` changed.

    The left side starts with a G and a `hessian_count`: those of the gaps, or 0.
    """
    (edge, last, stride), (gradient, sums) = edges, start
    leaf_gradient, leaf_sums = leaf["gradient"], leaf["hessian_count"]
    to_beat, improved = best["reduction"] * TIE, False
    for b in range(last + 1):
        gradient += histogram.flat[2 * b]
        sums += histogram.flat[2 * b + 1]
        if b < edge:
            continue
        edge += stride
        left, right = hessian_of(sums, rules), hessian_of(leaf_sums - sums, rules)
        allowed = min(left, right) >= rules.min_hessian
        left, right = left + rules.l2, right + rules.l2
        # Both reductions over one denominator, so that only a new best needs a division.
        numerator = float(gradient) ** 2 * right + float(leaf_gradient - gradient) ** 2 * left
        if numerator > to_beat * (left * right) and allowed:
            best["reduction"], best["bin"], improved = numerator / (left * right), b, True
            best["gradient"], best["hessian_count"] = gradient, sums
            to_beat = best["reduction"] * TIE
    return improved


@jit_inlined
def _middle_edge(histogram: Array, edge: int) -> int:
    """The middle one of the edges that make the same split, since only empty bins part them.

    If only empty bins follow, the split is "gap or not", and every value has to go left.
    """
    last = edge
    while last + 1 < len(histogram) and histogram[last + 1, 1] == 0:
        last += 1
    return last if last + 1 == len(histogram) else (edge + last) // 2
