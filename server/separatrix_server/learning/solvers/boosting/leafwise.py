"""Grows one boosting tree, by always splitting the leaf that gains most.

This is LightGBM's method (Ke et al., 2017): leaf-wise growth on histograms, of which only the
smaller child's are built, while the larger child's are the parent's less those.

`schedule` puts the steps in order, and those that visit rows are in `shards`.
`histograms` defines G, H and a reduction.
"""

from separatrix_server.learning.solvers.boosting import histograms, shards
from separatrix_server.learning.solvers.boosting.binning import Bins
from separatrix_server.learning.solvers.boosting.histograms import (
    OFFSETS,
    TIE,
    Gradients,
    Rules,
    count_of,
    hessian_of,
    is_splittable,
)
from separatrix_server.learning.solvers.boosting.workspace import (
    SAMPLED,
    Round,
    TrainingSet,
    Workspace,
)
from separatrix_server.learning.solvers.trees.structure import FEATURE, LEFT, NO_GAPS, RIGHT, Record
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.random import draw

# A bound on a leaf's Newton step. A leaf of one rare class has a step of 1 / its probability, which
# would throw the scores far past the optimum and make the fit diverge.
_LARGEST_STEP = 10.0


@jit_unmanaged
def make_root(work: Workspace, rules: Rules, out: Round, line: int) -> None:
    """Start a tree of one leaf, once every shard has drawn its rows."""
    root = work.leaves[0]
    root["depth"], root["parent"], root["gradient"], root["hessian_count"] = 0, -1, 0, 0
    for shard in range(len(work.shard_sums)):
        root["gradient"] += work.shard_sums[shard, 0]
        root["hessian_count"] += work.shard_sums[shard, 1]
    work.new_leaves[0], work.new_leaves[1], out.leaf_counts[line] = 0, -1, 1
    out.seeds[line] = _draw_features(work.offsets[0], rules, out.seeds[line])


@jit_inlined
def _draw_features(offsets: Array, rules: Rules, state: int) -> int:
    """Choose a new leaf's features and their cuts, and return the next random state.

    This is selection sampling (Knuth, volume 2, section 3.4.2).
    """
    if rules.feature_share < 1 or rules.cuts:
        wanted = max(1, round(rules.feature_share * len(offsets)))
        for feature in range(len(offsets)):
            state, place = draw(state, len(offsets) - feature)
            state, offset = draw(state, OFFSETS)
            offsets[feature] = offset if place < wanted else -1
            wanted -= place < wanted
    return state


@jit_unmanaged
def find_splits(
    work: Workspace, data: TrainingSet, rules: Rules, line: int, group: int, children: slice
) -> None:
    """Make the histograms and candidate splits of some new leaves, in one group of features."""
    bins, gradients = data.bins, Gradients(data.residuals[line], work.pairs)
    kept, small, large = len(work.histograms) - 1, work.new_leaves[0], work.new_leaves[1]
    at_root = large < 0
    # The larger child has its parent's number, and so its parent's histograms if they were kept.
    by_subtraction = 0 <= large < kept and is_splittable(work.leaves[large], rules)
    for child in range(children.start, min(children.stop, 1 if at_root else 2)):
        number, best = work.new_leaves[child], work.candidates[child, group]
        leaf, cells = work.leaves[number], work.histograms[min(number, kept)]
        splittable = is_splittable(leaf, rules)
        if child == 1 and by_subtraction:
            parts = work.shard_histograms
            if not len(parts):
                parts = work.histograms[min(small, kept) :][:1]
            for part in range(len(parts)):
                histograms.subtract(cells, parts[part], bins, group)
        elif (splittable or by_subtraction) and len(work.shard_histograms):
            histograms.add_up(cells, work.shard_histograms, bins, group)
        elif splittable or by_subtraction:
            rows = work.order[shards.span_of(work, 0, SAMPLED, number)]
            histograms.build(cells, bins, group, rows, gradients, rules)
        # The root is split even for no gain. The gain may lie one level down, as in XOR, and
        # a root that stayed a leaf would stay one in every later round.
        best["reduction"], best["feature"] = -1.0 if at_root else _reduction(leaf, rules), -1
        if splittable:
            for feature in range(bins.group_starts[group], bins.group_starts[group + 1]):
                offset = work.offsets[child, feature]
                if offset >= 0:
                    histograms.try_feature(cells, bins, feature, offset, leaf, rules, best)


@jit_unmanaged
def split_best_leaf(work: Workspace, bins: Bins, rules: Rules, out: Round, line: int) -> bool:
    """Split the leaf that gains most, and say whether there was one. Its rows are not yet moved."""
    # The larger child takes over its parent's number, and the smaller gets the next one.
    small = int(out.leaf_counts[line])
    large = _choose_leaf(work, rules, small)
    if large < 0:
        return False
    leaf, best, split = work.leaves[large], work.best_splits[large], small - 1
    rows, left_rows = count_of(leaf["hessian_count"], rules), count_of(best["hessian_count"], rules)
    right_is_larger = 2 * left_rows < rows
    if best["gaps_right"] == NO_GAPS and bins.has_gaps[best["feature"]]:
        best["gaps_right"] = right_is_larger  # settled now, since rows not sampled may have gaps
    out.splits[line, split, FEATURE] = bins.features[best["feature"]]
    out.thresholds[line, split] = bins.edges[bins.first_cells[best["feature"]] + best["bin"]]
    out.gaps_right[line, split], out.gains[line, split] = best["gaps_right"], leaf["gain"]
    shards.set_sides(work.goes_left, bins, best)
    if leaf["parent"] >= 0:
        out.splits[line, leaf["parent"], leaf["side"]] = split

    # Both children begin as copies of their parent.
    leaf["parent"], leaf["depth"] = split, leaf["depth"] + 1
    work.leaves[small] = leaf
    on_left, on_right = (small, large) if right_is_larger else (large, small)
    left, right = work.leaves[on_left], work.leaves[on_right]
    left["side"], right["side"] = LEFT, RIGHT
    left["gradient"], left["hessian_count"] = best["gradient"], best["hessian_count"]
    right["gradient"] -= best["gradient"]
    right["hessian_count"] -= best["hessian_count"]
    out.splits[line, split, LEFT], out.splits[line, split, RIGHT] = ~on_left, ~on_right
    work.new_leaves[0], work.new_leaves[1], out.leaf_counts[line] = small, large, small + 1
    for child in range(2):
        out.seeds[line] = _draw_features(work.offsets[child], rules, out.seeds[line])
    return True


@jit_unmanaged
def set_leaf_values(
    work: Workspace, data: TrainingSet, rules: Rules, out: Round, line: int
) -> None:
    """Give each leaf the value -learning_rate × G / (H + l2), and each split its sides' weights."""
    side_weights = out.side_weights[line]
    for number in range(out.leaf_counts[line]):
        leaf = work.leaves[number]
        step = min(max(-leaf["gradient"] / _curvature(leaf, rules), -_LARGEST_STEP), _LARGEST_STEP)
        out.leaf_values[line, number] = rules.learning_rate * step
        if leaf["parent"] >= 0:
            side_weights[leaf["parent"], leaf["side"] - LEFT] = _weight(work, number, data, rules)
    # A split comes after its parent, so going backwards meets its own weights complete.
    for split in range(out.leaf_counts[line] - 2, -1, -1):
        for side in range(2):
            link = out.splits[line, split, LEFT + side]
            if link >= 0:
                side_weights[split, side] = side_weights[link, 0] + side_weights[link, 1]


@jit_inlined
def _weight(work: Workspace, leaf: int, data: TrainingSet, rules: Rules) -> float:
    """The weight of a leaf's sampled rows, in fixed point."""
    if rules.counts_are_weights:
        return count_of(work.leaves[leaf]["hessian_count"], rules) * rules.scale
    weight = 0.0
    for shard in range(len(work.ranges)):
        for row in work.order[shards.span_of(work, shard, SAMPLED, leaf)]:
            weight += data.weights[row]
    return weight * rules.scale


@jit_inlined
def _curvature(leaf: Record, rules: Rules) -> float:
    """H + l2, the denominator of a leaf's Newton step."""
    return max(hessian_of(leaf["hessian_count"], rules), rules.min_hessian) + rules.l2


@jit_inlined
def _reduction(leaf: Record, rules: Rules) -> float:
    return float(leaf["gradient"]) ** 2 / _curvature(leaf, rules)


@jit_inlined
def _choose_leaf(work: Workspace, rules: Rules, leaves: int) -> int:
    """Keep each new leaf's best candidate, and return the leaf whose split gains most, or -1."""
    for child in range(min(2, leaves)):
        number, candidates, best = work.new_leaves[child], work.candidates[child], 0
        for group in range(len(candidates)):
            if candidates[group]["reduction"] > candidates[best]["reduction"] * TIE:
                best = group
        work.best_splits[number], leaf = candidates[best], work.leaves[number]
        leaf["gain"] = max(candidates[best]["reduction"] - _reduction(leaf, rules), 0)
    chosen, to_beat = -1, -1.0
    for number in range(leaves):
        if work.best_splits[number]["feature"] >= 0 and work.leaves[number]["gain"] > to_beat:
            chosen, to_beat = number, work.leaves[number]["gain"] * TIE
    return chosen
