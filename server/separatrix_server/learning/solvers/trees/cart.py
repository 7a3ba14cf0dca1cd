"""Grows CART trees (Breiman, Friedman, Olshen and Stone, 1984), depth first and with no pruning.

A node takes the split that lowers the impurity most, among a random draw of the features. It is a
leaf if it is pure, too small or too deep, or has no split. A leaf votes its classes' shares.

A fit must be able to stop, so there is no recursion. `start` puts the roots on a stack of pending
nodes, each `grow` does a bounded amount of work on it, and `finish` gives the trees.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Shape
from separatrix_server.learning.solvers.trees.discretise import Ranks, rank_bytes
from separatrix_server.learning.solvers.trees.exact_splits import (
    Entries,
    NodeSize,
    Rules,
    Scratch,
    class_term,
    purity,
    try_feature,
)
from separatrix_server.learning.solvers.trees.structure import (
    FEATURE,
    LEFT,
    RIGHT,
    GrownTrees,
    Record,
    Trees,
    finish_sides,
    midpoints,
)
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.random import draw

# The work of one `grow`, in rows × features searched, and the fixed cost of searching a feature, in
# rows. Round figures, for a pause after a fraction of a second.
_PAUSE_WORK, _SEARCH_OVERHEAD = 8_000_000, 20
_PROGRESS = np.dtype(
    [
        # How much of each array is in use, and the state of the random generator.
        *((name, np.int64) for name in ("pending", "splits", "leaves", "votes", "random")),
        # The search of the topmost pending node: how many features are drawn, and the best split
        # so far, which lies between the ranks `lower` and `upper`. Its feature is -1 if none.
        *((name, np.int64) for name in ("drawn", "feature", "lower", "upper", "gaps_right")),
        *((name, np.float64) for name in ("purity", "margin")),
    ],
    align=True,
)


@dataclass(frozen=True)
class TreeParams:
    """The parameters that a tree and a forest share."""

    criterion: str
    max_depth: int | None
    min_samples_leaf: int
    min_samples_split: int

    def rules(self, max_features: int) -> Rules:
        return Rules(
            self.criterion == "entropy",
            self.max_depth or np.iinfo(np.int32).max,
            float(self.min_samples_leaf),
            float(max(self.min_samples_split, 2 * self.min_samples_leaf)),
            max_features,
        )


class Growth(NamedTuple):
    """Trees that are partly grown. The arrays from `pending` on get longer as they grow."""

    progress: Array  # one _PROGRESS record
    order: Array  # uint32 places in the sample; a node is a range of them
    features: Array  # a permutation, whose front is what the current node has drawn
    roots: Array  # as in `Trees`, as are the splits and the votes
    pending: Array  # a stack of (start, end, depth, parent, side); the parent of root t is ~t
    splits: Array
    boundary_rows: Array  # (splits, 2) a row just below each threshold, and one just above
    gaps_right: Array
    side_weights: Array  # (splits, 2) the weight of each child, once that is closed
    gains: Array
    leaf_starts: Array
    vote_classes: Array
    vote_values: Array

    @property
    def finished(self) -> bool:
        return len(self.pending) == 0


def memory(shape: Shape, trees_at_once: int) -> int:
    """The bytes of the ranks, and of growing that many trees side by side."""
    return shape.rows * (shape.features * rank_bytes(shape.rows) + 200 * trees_at_once)


def in_safe_range(weight: Array) -> Array:
    """Rescale weights so that their squares are finite. Ordinary whole weights stay as they are."""
    heaviest = weight.max()
    return weight if 1 <= heaviest <= 2**40 else np.maximum(weight / heaviest, 1e-300)


def start(lengths: Array, features: int, classes: int, random: np.random.Generator) -> Growth:
    """Begin one tree for each consecutive run of a sample, whose runs have these lengths.

    Leaf k is there from the start: it is shared by all the nodes that hold only class k.
    """
    progress = np.zeros(1, _PROGRESS)
    progress["pending"], progress["random"] = len(lengths), random.integers(1 << 62)
    progress["leaves"] = progress["votes"] = classes
    ends, trees = np.cumsum(lengths), np.arange(len(lengths))
    return Growth(
        progress,
        order=np.arange(ends[-1], dtype=np.uint32),
        features=np.arange(features),
        roots=np.zeros(len(lengths), np.int32),
        pending=np.column_stack([ends - lengths, ends, 0 * trees, ~trees, 0 * trees])[::-1],
        splits=np.empty((0, 3), np.int32),
        boundary_rows=np.empty((0, 2), np.uint32),
        gaps_right=np.empty(0, np.uint8),
        side_weights=np.empty((0, 2), np.float32),
        gains=np.empty(0),
        leaf_starts=np.arange(classes + 1, dtype=np.int32),
        vote_classes=np.arange(classes, dtype=np.int32),
        vote_values=np.ones(classes),
    )


def grow(growth: Growth, ranks: Ranks, sample: Entries, classes: int, rules: Rules) -> Growth:
    """Grow a copy of the trees a little further. `growth` stays, since a task may be run twice."""
    # Every node still to come has a row of its own among the pending ones.
    lengths = growth.pending[:, 1] - growth.pending[:, 0]
    room = int(lengths.sum())
    after = Growth(*(a.copy() for a in growth[:4]), *(_extended(a, room) for a in growth[4:]))
    _grow(after, ranks, sample, rules, Scratch.empty(int(lengths.max()), classes), _PAUSE_WORK)
    pending, splits, leaves, votes = after.progress[0].item()[:4]
    used = (pending, *[splits] * 5, leaves + 1, votes, votes)
    return Growth(*after[:4], *(a[:n].copy() for a, n in zip(after[4:], used, strict=True)))


def _extended(array: Array, room: int) -> Array:
    longer = np.empty((len(array) + room, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def finish(growth: Growth, x: Array) -> GrownTrees:
    """The trees of a finished growth. A threshold lies midway between the values beside it."""
    thresholds = midpoints(*x[growth.boundary_rows.T, growth.splits[:, FEATURE]])
    leaves = growth.leaf_starts, growth.vote_classes, growth.vote_values
    sides = finish_sides(growth.gaps_right, growth.side_weights)
    return GrownTrees(Trees(growth.roots, growth.splits, thresholds, *sides, *leaves), growth.gains)


@jit_unmanaged
def _grow(
    growth: Growth, ranks: Ranks, sample: Entries, rules: Rules, scratch: Scratch, work: int
) -> None:
    progress = growth.progress[0]
    while progress["pending"]:
        node = growth.pending[progress["pending"] - 1]
        size = _load_node(growth.order[node[0] : node[1]], sample, scratch)
        large = size.total_count >= rules.min_split
        splittable = size.classes > 1 and large and node[2] < rules.max_depth
        if progress["drawn"] == 0 or not splittable:  # otherwise, a paused search goes on
            progress["feature"], progress["purity"], progress["margin"] = -1, -np.inf, 0.0
        while splittable and progress["drawn"] < len(growth.features):
            if progress["drawn"] >= rules.max_features and progress["feature"] >= 0:
                break
            if work <= 0:
                return
            work -= size.rows + _SEARCH_OVERHEAD
            feature = _draw_feature(growth.features, progress)
            try_feature(ranks, feature, size, rules, scratch, progress)
        _close_node(growth, ranks, rules, scratch, size.classes)


@jit_inlined
def _load_node(members: Array, sample: Entries, scratch: Scratch) -> NodeSize:
    """Copy a node's rows side by side, and number and weigh its classes."""
    node, label_of_class, classes, count = scratch.node, scratch.label_of_class, 0, 0.0
    for place in range(len(members)):
        member = members[place]
        k = sample.labels[member]
        if label_of_class[k] < 0:
            label_of_class[k], scratch.class_of_label[classes] = classes, k
            scratch.class_weights[classes] = 0.0
            classes += 1
        label = np.uint32(label_of_class[k])
        scratch.class_weights[label] += sample.weights[member]
        node.keys[place], node.labels[place] = sample.keys[member], label
        node.weights[place], node.counts[place] = sample.weights[member], sample.counts[member]
        count += sample.counts[member]
    for index in range(classes):
        label_of_class[scratch.class_of_label[index]] = -1
    return NodeSize(len(members), classes, count)


@jit_inlined
def _draw_feature(features: Array, progress: Record) -> int:
    """Draw without replacement, by one step of a Fisher-Yates shuffle."""
    drawn = progress["drawn"]
    progress["random"], offset = draw(progress["random"], len(features) - drawn)
    features[drawn], features[drawn + offset] = features[drawn + offset], features[drawn]
    progress["drawn"] = drawn + 1
    return features[drawn]


@jit_inlined
def _close_node(growth: Growth, ranks: Ranks, rules: Rules, scratch: Scratch, classes: int) -> None:
    """Replace the topmost pending node with a leaf, or with its best split and two children."""
    progress = growth.progress[0]
    progress["pending"] -= 1
    node = growth.pending[progress["pending"]]
    first, end, depth, parent, side = node[0], node[1], node[2], node[3], node[4]
    terms = weight = 0.0
    for label in range(classes):
        terms += class_term(scratch.class_weights[label], rules.entropy)
        weight += scratch.class_weights[label]
    if progress["feature"] < 0:
        link = _add_leaf(growth, scratch, classes, weight)
    else:
        link, members = progress["splits"], growth.order[first:end]
        growth.gains[link] = progress["purity"] - purity(terms, weight, rules.entropy)
        middle = first + _add_split(growth, ranks, members, scratch)
        _push(growth, middle, end, depth + 1, link, RIGHT)
        _push(growth, first, middle, depth + 1, link, LEFT)
    if parent < 0:
        growth.roots[~parent] = link
    else:
        growth.splits[parent, side], growth.side_weights[parent, side - LEFT] = link, weight
    progress["drawn"] = 0


@jit_inlined
def _add_leaf(growth: Growth, scratch: Scratch, classes: int, weight: float) -> int:
    """Record the node's class shares, and return the link to them."""
    if classes == 1:
        return ~scratch.class_of_label[0]
    progress = growth.progress[0]
    for label in range(classes):
        growth.vote_classes[progress["votes"]] = scratch.class_of_label[label]
        growth.vote_values[progress["votes"]] = scratch.class_weights[label] / weight
        progress["votes"] += 1
    progress["leaves"] += 1
    growth.leaf_starts[progress["leaves"]] = progress["votes"]
    return ~(progress["leaves"] - 1)


@jit_inlined
def _add_split(growth: Growth, ranks: Ranks, members: Array, scratch: Scratch) -> int:
    """Record the best split, move its left side to the front, and return that side's length."""
    progress, rows, spare = growth.progress[0], scratch.node.keys, scratch.ordered.keys
    lower, upper = progress["lower"], progress["upper"]
    feature, gaps_right = progress["feature"], progress["gaps_right"]
    row_ranks, also_left = ranks.ranks[feature], -1 if gaps_right else ranks.gap_ranks[feature]
    left = below = above = 0
    for place in range(len(members)):
        # A row is written to both sides, and only one of them moves on: there is no branch.
        rank, member = row_ranks[rows[place]], members[place]
        members[np.uint64(left)] = spare[np.uint64(place - left)] = member
        left += (rank <= lower) | (rank == also_left)
        below = max(below, (rank == lower) * place)
        above = max(above, (rank == upper) * place)
    for place in range(len(members) - left):
        members[np.uint64(left + place)] = spare[place]
    split = progress["splits"]
    growth.splits[split, FEATURE], growth.gaps_right[split] = feature, gaps_right
    growth.boundary_rows[split, 0], growth.boundary_rows[split, 1] = rows[below], rows[above]
    progress["splits"] += 1
    return left


@jit_inlined
def _push(growth: Growth, first: int, end: int, depth: int, parent: int, side: int) -> None:
    node = growth.pending[growth.progress[0]["pending"]]
    node[0], node[1], node[2], node[3], node[4] = first, end, depth, parent, side
    growth.progress[0]["pending"] += 1
