"""Finds the exact best split of one CART node on one feature.

With w(k) the weight of class k in a node, and W their sum, minus W × the impurity is

    Gini:     Σ w(k)² / W - W
    entropy:  Σ w(k) log w(k) - W log W

We call this the purity, and leave out Gini's last term, whose total no split changes. The best
split has the highest sum of its two sides' purities. The node's rows are put in the order of the
feature's ranks, and one sweep then scores every threshold.

Gaps have the highest rank, so that sweep sends them right, and its last split is "gap or not". If
the node has gaps, a second sweep over the values in reverse keeps them with the low values instead.

Two shortcuts spare the sort. Where (rank, class) pairs are few, the rows are tallied by pair, which
more than halves a tree's time on the Letter data. Rows of rank 0, which are most rows of a count or
an indicator, are what the others leave of the node, which saves a quarter on Spambase.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix_server.learning.solvers.trees.discretise import Ranks
from separatrix_server.learning.solvers.trees.structure import NO_GAPS, Record
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined

# A tally has to scan its empty cells too, and should stay in the second-level cache. So it has at
# most this many cells for each row, and in all. Round figures.
_CELLS_PER_ROW, _MOST_CELLS = 6, 1 << 15
_DIGIT_BITS = 11  # of the radix sort at most, so that its counters stay in the first-level cache
_FEW_ROWS = 20  # a round figure. Sorting so few without the radix sort saves 2 to 5% of a fit.
_TIE = 1e-11  # purities this close, relative to the node's weight, differ only by rounding
# n log n for small whole weights. Calling log instead makes a tree take up to twice as long.
_N_LOG_N = np.arange(4096.0) * np.log(np.maximum(np.arange(4096.0), 1))


class Rules(NamedTuple):
    """The criterion and the limits of a CART tree."""

    entropy: bool  # or else Gini
    max_depth: int
    min_leaf: float
    min_split: float
    max_features: int  # drawn at each node; more are drawn until one can be split


class Entries(NamedTuple):
    """Parallel arrays that describe rows, or merged rows."""

    keys: Array  # uint32 row numbers, or ranks once in order
    labels: Array  # uint32
    weights: Array
    counts: Array  # how many rows each counts as, for the limits on leaves and splits

    @staticmethod
    def empty(length: int) -> "Entries":
        return Entries(*np.empty((2, length), np.uint32), *np.empty((2, length)))


class NodeSize(NamedTuple):
    rows: int
    classes: int  # that occur in the node
    total_count: float


class Scratch(NamedTuple):
    """The node that is being searched, and room for the search."""

    # Its labels number only the classes that occur in it, so a small node has a small tally.
    node: Entries
    label_of_class: Array  # (classes,) all -1 between uses
    class_of_label: Array  # (classes,)
    class_weights: Array  # (classes,) by label
    ordered: Entries  # the node in the order of one feature
    tally: Array  # (2, cells) weights and counts by (rank, label), all zero between uses
    sort_keys: Array  # (2, rows) rank << 32 | place in the node; the sort moves between the two
    digit_counts: Array
    side_weights: Array  # (classes, 2) each label's weight to the left and to the right
    sides: Array  # (entries, 4) Σ `class_term` and W up to each entry, and then from it on

    @staticmethod
    def empty(rows: int, classes: int) -> "Scratch":
        return Scratch(
            Entries.empty(rows),
            np.full(classes, -1),
            np.empty(classes, np.int64),
            np.empty(classes),
            Entries.empty(rows + classes + 1),
            np.zeros((2, min(_MOST_CELLS, _CELLS_PER_ROW * rows))),
            np.empty((2, rows), np.int64),
            np.empty(1 << _DIGIT_BITS, np.uint32),
            np.empty((classes, 2)),
            np.empty((rows + classes, 4)),
        )


@jit_inlined
def class_term(weight: float, entropy: bool) -> float:
    """One class's part of the purity: w², or w log w."""
    if not entropy:
        return weight * weight
    if weight < len(_N_LOG_N) and weight == int(weight):
        return _N_LOG_N[np.uint32(weight)]
    return weight * np.log(weight)


@jit_inlined
def purity(terms: float, weight: float, entropy: bool) -> float:
    """The purity of rows with that Σ `class_term` and that weight."""
    return terms - class_term(weight, entropy) if entropy else terms / weight


@jit_inlined
def _make_sort_keys(ranks: Array, rows: int, scratch: Scratch) -> tuple[int, int, int]:
    """List the rows above rank 0. Return their number, and their least and greatest rank."""
    node_rows, keys = scratch.node.keys, scratch.sort_keys[0]
    count, least, most = 0, 1 << 32, 0
    for place in range(rows):
        rank: Any = np.int64(ranks[node_rows[place]])
        keys[np.uint64(count)] = rank << 32 | place
        count += rank > 0
        # Rank 0 wraps round, and so is never the least.
        least, most = min(least, (rank - 1) & 0xFFFFFFFF), max(most, rank)
    return count, least + 1, most


@jit_inlined
def _tally(
    scratch: Scratch, rows: int, least: int, most: int, classes: int, counted: bool, end: int
) -> int:
    """Append the listed rows to `ordered`, merged by rank and class. Return its new end."""
    node, ordered = scratch.node, scratch.ordered
    weights, counts = scratch.tally[0], scratch.tally[1]
    for index in range(rows):
        key = scratch.sort_keys[0, index]
        place = np.uint32(key)
        cell = np.uint64(((key >> 32) - least) * classes + node.labels[place])
        weights[cell] += node.weights[place]
        if counted:
            counts[cell] += node.counts[place]
    # With no branch and no division: an empty cell is written too, and then written over.
    rank, label = least, 0
    for index in range((most - least + 1) * classes):
        entry, weight = np.uint64(end), weights[index]
        ordered.keys[entry], ordered.labels[entry], ordered.weights[entry] = rank, label, weight
        weights[index] = 0
        if counted:
            ordered.counts[entry], counts[index] = counts[index], 0
        end += weight > 0
        label += 1
        carry = label == classes
        rank += carry
        label *= not carry
    return end


@jit_inlined
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits


@jit_inlined
def _radix_sort(scratch: Scratch, rows: int, least: int, most: int) -> int:
    """Sort sort_keys[0] by rank, and say which half of `sort_keys` holds the result."""
    # A digit has no more values than about the rows, or clearing its counters would dominate.
    bits, widest = _bit_length(most - least | 1), min(_DIGIT_BITS, _bit_length(rows))
    passes = (bits + widest - 1) // widest
    width = (bits + passes - 1) // passes
    digits, mask, base = scratch.digit_counts, (1 << width) - 1, least << 32
    for done in range(passes):
        source, target = scratch.sort_keys[done & 1], scratch.sort_keys[~done & 1]
        shift = 32 + done * width
        for digit in range(mask + 1):
            digits[digit] = 0
        for index in range(rows):
            digits[np.uint64((source[index] - base) >> shift & mask)] += 1
        start = 0
        for digit in range(mask + 1):
            digits[digit], start = start, start + digits[digit]
        for index in range(rows):
            bucket = np.uint64((source[index] - base) >> shift & mask)
            target[digits[bucket]] = source[index]
            digits[bucket] += 1
    return passes & 1


@jit_inlined
def _sort(scratch: Scratch, rows: int, least: int, most: int, counted: bool, end: int) -> int:
    """Append the listed rows to `ordered`, in order of rank. Return its new end."""
    node, ordered, keys = scratch.node, scratch.ordered, scratch.sort_keys
    if rows > _FEW_ROWS:
        half = _radix_sort(scratch, rows, least, most)
    else:
        # Counting the smaller keys has no branch to mispredict, as an insertion sort would.
        half = 1
        for index in range(rows):
            smaller = 0
            for other in range(rows):
                smaller += keys[0, other] < keys[0, index]
            keys[1, np.uint64(smaller)] = keys[0, index]
    for index in range(rows):
        key, entry = keys[half, index], np.uint64(end + index)
        place = np.uint32(key)
        ordered.keys[entry] = key >> 32
        ordered.labels[entry], ordered.weights[entry] = node.labels[place], node.weights[place]
        if counted:
            ordered.counts[entry] = node.counts[place]
    return end + rows


@jit_inlined
def _fill_rank_zero(scratch: Scratch, size: NodeSize, counted: bool, end: int) -> None:
    """Make the first entries, one for each class, hold what the others leave of the node."""
    keys, labels, weights, counts = scratch.ordered
    for label in range(size.classes):
        keys[label], labels[label], counts[label] = 0, label, 0.0
        weights[label] = scratch.class_weights[label]
    counts[0] = size.total_count + _TIE * size.total_count
    for index in range(size.classes, end):
        entry = np.uint64(index)
        weights[labels[entry]] -= weights[entry]
        if counted:
            counts[0] -= counts[entry]
    # Where rounding has swallowed a light row, its side must still weigh something.
    for label in range(size.classes):
        weights[label] = max(weights[label], 1e-17 * scratch.class_weights[label])


@jit_inlined
def _put_in_order(ranks: Array, size: NodeSize, counted: bool, scratch: Scratch) -> int:
    """Fill `ordered` and return its length, which is 0 if the feature is constant in the node."""
    rows, least, most = _make_sort_keys(ranks, size.rows, scratch)
    if rows == 0 or (rows == size.rows and least == most):
        return 0
    at_zero = size.classes if rows < size.rows else 0
    if (most - least + 1) * size.classes <= min(_CELLS_PER_ROW * rows, _MOST_CELLS):
        end = _tally(scratch, rows, least, most, size.classes, counted, at_zero)
    else:
        end = _sort(scratch, rows, least, most, counted, at_zero)
    if at_zero:
        _fill_rank_zero(scratch, size, counted, end)
    return end


@jit_inlined
def _sum_sides(scratch: Scratch, entries: int, classes: int, entropy: bool) -> None:
    """Fill `sides` from both ends. Subtracting one side from the whole would lose light rows."""
    labels, weights = scratch.ordered.labels, scratch.ordered.weights
    totals, sides = scratch.side_weights, scratch.sides
    for label in range(classes):
        totals[label, 0] = totals[label, 1] = 0.0
    left_terms = left = right_terms = right = 0.0
    for front in range(entries):
        before, weight = totals[labels[front], 0], weights[front]
        totals[labels[front], 0] = before + weight
        left_terms += class_term(before + weight, entropy) - class_term(before, entropy)
        left += weight
        sides[front, 0], sides[front, 1] = left_terms, left
        back = np.uint64(entries - 1 - front)
        before, weight = totals[labels[back], 1], weights[back]
        totals[labels[back], 1] = before + weight
        right_terms += class_term(before + weight, entropy) - class_term(before, entropy)
        right += weight
        sides[back, 2], sides[back, 3] = right_terms, right


@jit_inlined
def _allowed_splits(counts: Array, entries: int, min_leaf: float) -> tuple[int, int]:
    """The range of entries after which a split leaves both sides large enough."""
    first, count = 0, counts[0]
    while count < min_leaf and first < entries - 1:
        first += 1
        count += counts[first]
    end, count = entries - 1, counts[entries - 1]
    while count < min_leaf and end > 0:
        end -= 1
        count += counts[end]
    return first, end


@jit_inlined
def _reverse_values(ordered: Entries, entries: int) -> int:
    """Reverse the entries that come before the gaps, and return their number."""
    keys, labels, weights, counts = ordered
    values = entries - 1
    while values and keys[values - 1] == keys[entries - 1]:
        values -= 1
    for low in range(values // 2):
        high = values - 1 - low
        keys[low], keys[high] = keys[high], keys[low]
        labels[low], labels[high] = labels[high], labels[low]
        weights[low], weights[high] = weights[high], weights[low]
        counts[low], counts[high] = counts[high], counts[low]
    return values


@jit_inlined
def try_feature(
    ranks: Ranks, feature: int, size: NodeSize, rules: Rules, scratch: Scratch, best: Record
) -> None:
    """Put this feature's best split in `best`, if it beats what is there."""
    counted = rules.min_leaf > 1  # otherwise any side is large enough, and counts are not needed
    entries = _put_in_order(ranks.ranks[feature], size, counted, scratch)
    if entries == 0:
        return
    has_gaps = scratch.ordered.keys[entries - 1] == ranks.gap_ranks[feature]
    distinct = ranks.distinct[feature]
    if _sweep(scratch, entries, entries, distinct, size, rules, best):
        best["feature"], best["gaps_right"] = feature, 1 if has_gaps else NO_GAPS
    if has_gaps:
        values = _reverse_values(scratch.ordered, entries)
        if _sweep(scratch, entries, values, distinct, size, rules, best):
            best["feature"], best["gaps_right"] = feature, 0


@jit_inlined
def _sweep(
    scratch: Scratch,
    entries: int,
    tried: int,
    distinct: int,
    size: NodeSize,
    rules: Rules,
    best: Record,
) -> bool:
    """Try each split among the first `tried` ordered entries, and say whether `best` changed.

    Of equally good splits, the one with the widest margin in ranks is the safest for new rows.
    """
    _sum_sides(scratch, entries, size.classes, rules.entropy)
    first, end = 0, entries - 1
    if rules.min_leaf > 1:
        first, end = _allowed_splits(scratch.ordered.counts, entries, rules.min_leaf)
    keys, sides = scratch.ordered.keys, scratch.sides
    tie, top, improved = _TIE * sides[0, 3], best["purity"], False
    for entry in range(first, min(end, tried - 1)):
        last, following = np.uint64(entry), np.uint64(entry + 1)
        both = purity(sides[last, 0], sides[last, 1], rules.entropy)
        both += purity(sides[following, 2], sides[following, 3], rules.entropy)
        if both >= top - tie and keys[last] != keys[following]:
            lower, upper = min(keys[last], keys[following]), max(keys[last], keys[following])
            margin = (upper - lower) / distinct
            if both > top + tie or margin > best["margin"]:
                top, improved = both, True
                best["margin"], best["lower"], best["upper"] = margin, lower, upper
    best["purity"] = top
    return improved
