"""The arrays that hold finished trees, whichever way they were grown."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from separatrix_server.numerics.arrays import Array

Record: TypeAlias = Any  # one element of a structured array: compiled code's mutable struct
# The columns of `Trees.splits`.
FEATURE, LEFT, RIGHT = range(3)
# The threshold of a split that asks only whether there is a gap: no value is above it.
ABOVE_ALL = np.finfo(np.float64).max
# While a tree grows, the `gaps_right` of a split whose training rows had no gap.
NO_GAPS = 2


class Trees(NamedTuple):
    """Any number of trees. A link n >= 0 leads to split n, and a link ~n leads to leaf n.

    A leaf is a list of votes, so it costs only the classes that it holds, and can be shared.
    """

    roots: Array  # (trees,) int32 links
    splits: Array  # (splits, 3) int32: the feature, the left link and the right link
    thresholds: Array  # (splits,) float64; a value above it goes right
    gaps_right: Array  # (splits,) uint8: 1 if a gap goes right, and 0 if it goes left
    # (splits, 2) float32, above 0: the training weight that went left and right, in a unit that is
    # the same throughout a tree.
    covers: Array
    leaf_starts: Array  # (leaves + 1,) int32: where each leaf's votes begin
    vote_classes: Array  # (votes,) int32
    vote_values: Array  # (votes,) float64, added to the score of that class


class GrownTrees(NamedTuple):
    """Trees, with what only their training knows."""

    trees: Trees
    gains: Array  # (splits,) how far each split lowered the impurity or the loss


def renumber(links: Array, splits: Array | int, leaves: Array | int) -> Array:
    """Renumber links, for when that many splits and leaves are put in front of theirs."""
    return np.where(links >= 0, links + splits, links - leaves).astype(np.int32, copy=False)


def concatenate(parts: Sequence[Trees]) -> Trees:
    """All the parts' trees in one set of arrays."""
    renumbered: list[Trees] = []
    splits = leaves = votes = 0
    for part in parts:
        links = renumber(part.splits, splits, leaves)
        links[:, FEATURE] = part.splits[:, FEATURE]
        starts = part.leaf_starts[1 if renumbered else 0 :] + votes
        roots = renumber(part.roots, splits, leaves)
        renumbered.append(part._replace(roots=roots, splits=links, leaf_starts=starts))
        splits += len(part.splits)
        leaves += len(part.leaf_starts) - 1
        votes += len(part.vote_values)
    return Trees(*map(np.concatenate, zip(*renumbered, strict=True)))


def finish_sides(gaps_right: Array, weights: Array) -> tuple[Array, Array]:
    """The `gaps_right` and `covers` of grown splits, given the weights of their two sides.

    Where training had no gap, one follows the greater weight, as a typical value would.
    """
    covers = np.maximum(weights, np.finfo(np.float32).tiny).astype(np.float32)
    learned = np.where(gaps_right == NO_GAPS, covers[:, 1] > covers[:, 0], gaps_right)
    return learned.astype(np.uint8, copy=False), covers


def midpoints(lower: Array, upper: Array) -> Array:
    """Thresholds with lower <= threshold < upper, even where the two are adjacent floats.

    An `upper` that is not finite stands for the gaps, and gives `ABOVE_ALL`.
    """
    lower, upper = lower.astype(np.float64), upper.astype(np.float64)
    middle = lower / 2 + upper / 2
    between = np.where((lower <= middle) & (middle < upper), middle, lower)
    return np.where(upper < np.inf, between, ABOVE_ALL)
