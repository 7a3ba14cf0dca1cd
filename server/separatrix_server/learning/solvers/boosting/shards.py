"""The steps of a boosting tree that visit rows. Each works on one shard of them.

Sums are integers, and each row's draw depends on its number alone. So the tree is the same however
the rows are cut into shards.
"""

import numpy as np

from separatrix_server.learning.solvers.boosting import histograms
from separatrix_server.learning.solvers.boosting.binning import Bins, is_listed
from separatrix_server.learning.solvers.boosting.histograms import (
    Gradients,
    Rules,
    is_splittable,
    make_pair,
)
from separatrix_server.learning.solvers.boosting.workspace import (
    OTHERS,
    SAMPLED,
    Round,
    TrainingSet,
    Workspace,
)
from separatrix_server.learning.solvers.trees.structure import LEFT, Record
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.random import uniform_at


@jit_inlined
def span_of(work: Workspace, shard: int, kind: int, leaf: int) -> slice:
    """Where `order` has a leaf's `SAMPLED` rows or its `OTHERS`, which are ascending."""
    return slice(work.ranges[shard, kind, leaf, 0], work.ranges[shard, kind, leaf, 1])


@jit_unmanaged
def fill_root(
    work: Workspace, data: TrainingSet, rules: Rules, out: Round, line: int, shard: int
) -> None:
    """Draw the tree's rows, and add up their gradients and Hessians."""
    shards, all_rows = len(work.ranges), len(work.order)
    start, end = all_rows * shard // shards, all_rows * (shard + 1) // shards
    learns = data.learns[line * len(data.learns) // len(data.labels)]
    seed, share = out.seeds[line], rules.row_share
    order, spare, sampled = work.order[start:end], work.spare[start:end], 0
    for place in range(end - start):
        row = order[np.uint64(sampled)] = spare[np.uint64(place - sampled)] = start + place
        sampled += learns[np.uint64(row)] & (share == 1 or uniform_at(seed, row) < share)
    _copy(order[sampled:], spare)
    ranges = work.ranges[shard]
    ranges[SAMPLED, 0, 0], ranges[SAMPLED, 0, 1] = start, start + sampled
    ranges[OTHERS, 0, 0], ranges[OTHERS, 0, 1] = start + sampled, end

    residuals, weight, count = data.residuals[line], rules.even_weight, rules.most_count
    gradient_sum = hessian_count_sum = 0
    for row in order[:sampled]:
        if not rules.even_weight:
            weight = data.weights[row]
            count = int(min(max(np.rint(weight), 1.0), rules.most_count))
        gradient, hessian_count = make_pair(residuals[row], weight, count, rules)
        if not rules.even_weight:
            work.pairs[row, 0], work.pairs[row, 1] = gradient, hessian_count
        gradient_sum += gradient
        hessian_count_sum += hessian_count
    work.shard_sums[shard, 0], work.shard_sums[shard, 1] = gradient_sum, hessian_count_sum
    _build_own_histograms(work, data, rules, line, shard, 0)


@jit_inlined
def set_sides(goes_left: Array, bins: Bins, split: Record) -> None:
    """Say where a split sends each byte: a bin of its feature, or a combination of its bundle."""
    feature, last_bin = split["feature"], split["bin"]
    gap_bin = -1 if split["gaps_right"] else bins.bins_used[feature] - 1
    combinations = 0 if is_listed(bins) else bins.packed.combinations[bins.packed.bundles[feature]]
    if combinations:
        for code, b in enumerate(bins.packed.combined_bins[feature]):
            goes_left[code] = (b <= last_bin) | (b == gap_bin)
    else:
        for b in range(bins.bins_used[feature]):
            goes_left[b] = (b <= last_bin) | (b == gap_bin)


@jit_unmanaged
def divide_rows(work: Workspace, data: TrainingSet, rules: Rules, line: int, shard: int) -> None:
    """Share the rows of the leaf that was just split between its children."""
    small, large = work.new_leaves[0], work.new_leaves[1]
    left, right = (small, large) if work.leaves[small]["side"] == LEFT else (large, small)
    for kind in (SAMPLED, OTHERS):
        ranges = work.ranges[shard, kind]
        start, end = ranges[large, 0], ranges[large, 1]
        rows, spare = work.order[start:end], work.spare[start:end]
        middle = start + _partition(
            rows, spare, data.bins, work.best_splits[large]["feature"], work.goes_left
        )
        ranges[left, 0], ranges[left, 1] = start, middle
        ranges[right, 0], ranges[right, 1] = middle, end
    if small + 1 < rules.max_leaves and is_splittable(work.leaves[large], rules):
        _build_own_histograms(work, data, rules, line, shard, small)


@jit_unmanaged
def add_to_scores(work: Workspace, data: TrainingSet, out: Round, line: int, shard: int) -> None:
    """Add each leaf's value to the scores of its rows."""
    scores = data.scores[line]
    for leaf in range(out.leaf_counts[line]):
        value = out.leaf_values[line, leaf]
        for kind in (SAMPLED, OTHERS):
            for row in work.order[span_of(work, shard, kind, leaf)]:
                scores[row] += value


@jit_inlined
def _build_own_histograms(
    work: Workspace, data: TrainingSet, rules: Rules, line: int, shard: int, leaf: int
) -> None:
    """Build the histograms of a shard's rows of a leaf, if there are several shards.

    With one shard `leafwise` builds them, group by group, so that threads can share the work.
    """
    if len(work.shard_histograms):
        rows = work.order[span_of(work, shard, SAMPLED, leaf)]
        cells, gradients = work.shard_histograms[shard], Gradients(data.residuals[line], work.pairs)
        for group in range(len(data.bins.group_starts) - 1):
            histograms.build(cells, data.bins, group, rows, gradients, rules)


@jit_inlined
def _copy(target: Array, source: Array) -> None:
    for place in range(len(target)):
        target[place] = source[place]


@jit_inlined
def _partition(rows: Array, spare: Array, bins: Bins, feature: int, goes_left: Array) -> int:
    """Move the rows that go left to the front, keeping their order, and return their number."""
    left = 0
    # A row is written to both sides, and only one of them moves on: there is no branch.
    if is_listed(bins):
        group = 0
        while bins.group_starts[group + 1] <= feature:
            group += 1
        for place in range(len(rows)):
            row = rows[np.uint64(left)] = spare[np.uint64(place - left)] = rows[place]
            left += goes_left[_listed_bin(bins, group, feature, row)]
    else:  # a loop of its own, so that dense rows do not pay for that test
        column = bins.packed.columns[bins.packed.bundles[feature]]
        for place in range(len(rows)):
            row = rows[np.uint64(left)] = spare[np.uint64(place - left)] = rows[place]
            left += goes_left[column[row]]
    _copy(rows[left:], spare)
    return left


@jit_inlined
def _listed_bin(bins: Bins, group: int, feature: int, row: int) -> int:
    """The bin that the row lists for the feature, or else the bin of 0."""
    zero = cell = bins.zero_cells[feature]
    for at in range(bins.list_starts[group, row], bins.list_starts[group, row + 1]):
        if bins.listed[at, 1] == zero:
            cell = bins.listed[at, 0]
    return cell - bins.first_cells[feature]
