"""The arrays that boosting's compiled code works on.

A fit grows one or more members side by side, each on its own part of the rows. A member has a line
of scores for each class, or with two classes only for the later one. A round adds a tree to every
line, so a round's trees are numbered as the lines are.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.boosting.binning import Bins
from separatrix_server.numerics.arrays import Array

# A bound on the histograms that a thread keeps. A leaf beyond it has both children's built.
HISTOGRAM_BYTES = 128 << 20
# The two sets of a leaf's rows: those that the tree learns from, and those that it only scores.
SAMPLED, OTHERS = range(2)

_SUMS = [("gradient", np.int64), ("hessian_count", np.int64)]
# A leaf hangs on one side of the split `parent`.
_PLACE = [(name, np.int64) for name in ("depth", "parent", "side")]
_LEAF = np.dtype([*_PLACE, *_SUMS, ("gain", np.float64)], align=True)
# Bins up to `bin` go left, and the sums are the left side's. The feature is -1 for no split.
_QUESTION = [(name, np.int64) for name in ("feature", "bin", "gaps_right")]
_SPLIT = np.dtype([("reduction", np.float64), *_QUESTION, *_SUMS], align=True)


class TrainingSet(NamedTuple):
    """The rows, and each member's answers to them so far."""

    bins: Bins
    y: Array
    weights: Array  # (rows,)
    learns: Array  # (members, rows) bool: whether the member may learn from the row
    labels: Array  # (lines,) the class of each line
    residuals: Array  # (lines, rows) p - [y = class], as it was before this round
    scores: Array  # (lines, rows), to which each tree adds


class Round(NamedTuple):
    """One tree for each line, in arrays with room for the largest. Links count within a tree."""

    seeds: Array  # (lines,) of each tree's random draws
    leaf_counts: Array  # (lines,)
    splits: Array  # (lines, most leaves, 3) as in `Trees`
    side_weights: Array  # (lines, most leaves, 2) of the rows that go left and right
    gaps_right: Array  # (lines, most leaves), as are the rest
    thresholds: Array
    gains: Array
    leaf_values: Array

    @staticmethod
    def empty(seeds: Array, leaves: int) -> "Round":
        shape = len(seeds), leaves
        splits = np.empty((*shape, 3), np.int32)
        sides = np.empty((*shape, 2), np.float32), np.empty(shape, np.uint8)
        return Round(seeds, np.empty(len(seeds), np.int32), splits, *sides, *np.empty((3, *shape)))


class Workspace(NamedTuple):
    """The state of the tree that is being grown.

    The rows are cut into shards, consecutive ranges that threads can work on side by side.
    """

    order: Array  # (rows,) each shard's range is in the order of its sets, and then of its leaves
    spare: Array  # (rows,) room to partition them
    ranges: Array  # (shards, 2, most leaves, 2) where each set of each leaf starts and ends
    pairs: Array  # as in `Gradients`
    shard_sums: Array  # (shards, 2) of the sampled rows' pairs
    # (kept + 1, cells, 2). The first leaves keep their own, for subtraction, and all the
    # later ones take turns in the last.
    histograms: Array
    shard_histograms: Array  # (shards, cells, 2) of the smaller new leaf; empty if there is one
    leaves: Array  # (most leaves,) _LEAF
    best_splits: Array  # (most leaves,) _SPLIT
    new_leaves: Array  # the smaller and the larger child of the last split, or the root and -1
    goes_left: Array  # (256,) 1 for each byte of a row that the last split sends left
    offsets: Array  # (2, features) what places each new leaf's cuts; -1 if it skips the feature
    candidates: Array  # (2, groups) _SPLIT: the best of each new leaf in each group of features

    @staticmethod
    def empty(bins: Bins, rows: int, leaves: int, shards: int, is_even: bool) -> "Workspace":
        groups, cells = len(bins.group_starts) - 1, len(bins.edges)
        kept = min(leaves, HISTOGRAM_BYTES // (16 * cells))
        if kept < leaves:  # shards build only the smaller child's histograms
            shards = 1
        return Workspace(
            np.empty(rows, np.uint32),
            np.empty(rows, np.uint32),
            np.empty((shards, 2, leaves, 2), np.int64),
            np.empty((0 if is_even else rows, 2), np.int64),
            np.empty((shards, 2), np.int64),
            np.zeros((kept + 1, cells, 2), np.int64),
            np.zeros((shards if shards > 1 else 0, cells, 2), np.int64),
            np.zeros(leaves, _LEAF),
            np.zeros(leaves, _SPLIT),
            np.empty(2, np.int64),
            np.zeros(256, np.uint8),
            np.zeros((2, len(bins.features)), np.int16),
            np.zeros((2, groups), _SPLIT),
        )
