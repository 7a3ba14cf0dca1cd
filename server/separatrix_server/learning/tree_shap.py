"""TreeSHAP: the exact Shapley values of the features of trees, in time linear in their size.

The game is the path-dependent one of Lundberg et al. (2020): at a split on a feature that is left
out, a row goes both ways, in the proportions that the training rows did. For a leaf of value v and
each feature j on its path, let z_j be the share of training weight that passes the path's tests of
j, and o_j be 1 if the row passes them and 0 if not. The Shapley weights are beta integrals, so

    the leaf's part in feature i's value = v (o_i − z_i) ∫₀¹ Π F_j(t) dt   over j ≠ i,
    where F_j(t) = z_j (1 − t) + o_j t.

The integrand is a polynomial, which Gauss-Legendre quadrature integrates exactly from half as many
points as the path has features. Every factor is positive there, so deep trees lose no accuracy.
Leaves share the factors of their common path, as in Linear TreeSHAP (Yu et al., 2022), so one pass
down a tree and one pass up serve them all.
"""

import numpy as np
from scipy.special import roots_legendre

from separatrix_server.learning.solvers.trees.structure import FEATURE, LEFT, Record, Trees
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit, jit_inlined, jit_unmanaged
from separatrix_server.numerics.lanes import LANES, load, store, total

# A tree's splits are listed with parents first. Node 0 is its root, and the children of the split
# in place s of that list are the nodes 2s + 1 and 2s + 2.
_SPLIT = np.dtype(
    [
        ("node", np.int32),  # the one that it splits
        ("previous", np.int32),  # where the path came out of its last test of this feature, or 0
        ("feature", np.int32),
        ("gaps_right", np.int32),
        ("links", np.int32, 2),  # as in `Trees`
        ("threshold", np.float64),
        ("share_before", np.float64),  # this feature's z before the split
        ("shares", np.float64, 2),  # and after it, on each side
    ]
)
_TREE = np.dtype(
    [
        ("first", np.int64),  # of its splits
        ("splits", np.int64),
        ("depth", np.int64),  # the most distinct features on a path
        ("only_class", np.int64),  # that its leaves vote for, or -1 if there are several
        ("first_rule", np.int64),  # its rows in the tables of quadrature points and weights
        ("rules", np.int64),
    ]
)
_LEAST_SHARE = 1e-100  # so that a factor always has a reciprocal
# Exact for 512 distinct features on one path. It bounds the work that a deeper tree can ask for.
_MOST_POINTS = 256
_SPLIT_COST = 100  # of both passes over a split, in the unit of `Model.row_cost`. A rough figure


class TreeShap:
    """Explains the sum of the trees' votes. `expected` (classes,) is that sum's training mean."""

    def __init__(self, trees: Trees, features: int, classes: int) -> None:
        self._votes = trees.leaf_starts, trees.vote_classes, trees.vote_values
        self._splits = np.empty(len(trees.splits), _SPLIT)
        self._trees = np.zeros(len(trees.roots), _TREE)
        self.expected = np.zeros(classes)
        _lay_out(trees, features, self._splits, self._trees, self.expected)
        self._points, self._weights = _quadrature(self._trees)
        self._most_nodes = 2 * int(self._trees["splits"].max()) + 1
        work = self._trees["splits"] * self._trees["rules"]
        shared = self._trees["only_class"] < 0
        self.row_cost = _SPLIT_COST * int(work[shared].sum() + work[~shared].sum() // (classes - 1))

    def values(self, x: Array, labels: Array, others: float) -> Array:
        """(rows, features) values, for the votes for each row's label plus `others` × the rest."""
        out, nodes = np.zeros(x.shape), self._most_nodes
        x, labels = np.array(x, np.float64, order="C"), np.array(labels, np.int64)
        order = labels.argsort()  # rows of one label share the values of the leaves
        scratch = np.empty(nodes), np.empty((3, nodes, LANES))
        layout = self._trees, self._splits, self._votes, self._points, self._weights
        _add_trees(x, labels, order, others, *layout, *scratch, out)
        return out


def _quadrature(trees: Array) -> tuple[Array, Array]:
    """Points in (0, 1) and their weights, LANES to a row. It tells each tree which rows to use."""
    trees["rules"] = np.clip(-(-trees["depth"] // (2 * LANES)), 1, _MOST_POINTS // LANES)
    sizes, which = np.unique(trees["rules"], return_inverse=True)
    trees["first_rule"] = (np.cumsum(sizes) - sizes)[which]
    points, weights = np.hstack([roots_legendre(size * LANES) for size in sizes])
    return (points.reshape(-1, LANES) + 1) / 2, weights.reshape(-1, LANES) / 2


@jit
def _lay_out(trees: Trees, features: int, splits: Array, out: Array, expected: Array) -> None:
    """List each tree's splits depth first, and add its leaves' votes to `expected`."""
    last_test = np.zeros(features, np.int32)  # each feature's `previous`, on the present path
    first = 0
    for index in range(len(out)):
        tree, own = out[index], splits[first:]
        tree.first, tree.only_class = first, -2
        # A link, its node, the share of the training weight there, and the features on its path.
        pending = [(np.int64(trees.roots[index]), 0, 1.0, 0)]
        while pending:
            link, node, reach, depth = pending.pop()
            parent = (node - 1) // 2
            if node < 0:  # both sides of split `link` are done
                last_test[own[link].feature] = own[link].previous
                continue
            if node:
                last_test[own[parent].feature] = node
            if link < 0:
                tree.depth = max(tree.depth, depth)
                _count_leaf(trees, ~link, reach, tree, expected)
                continue
            place, split = tree.splits, own[tree.splits]
            tree.splits += 1
            split.node, split.feature = node, trees.splits[link, FEATURE]
            split.threshold, split.gaps_right = trees.thresholds[link], trees.gaps_right[link]
            previous = split.previous = last_test[split.feature]
            before = own[(previous - 1) // 2].shares[(previous - 1) % 2] if previous else 1.0
            split.share_before = before
            pending.append((place, -1, 0.0, 0))
            cover = np.float64(trees.covers[link, 0]) + np.float64(trees.covers[link, 1])
            for side in range(2):
                share, child = trees.covers[link, side] / cover, trees.splits[link, LEFT + side]
                split.links[side], split.shares[side] = child, max(before * share, _LEAST_SHARE)
                below = depth + (previous == 0)
                pending.append((np.int64(child), 2 * place + 1 + side, reach * share, below))
        first += tree.splits


@jit_inlined
def _count_leaf(trees: Trees, leaf: np.int64, reach: float, tree: Record, expected: Array) -> None:
    for vote in range(trees.leaf_starts[leaf], trees.leaf_starts[leaf + 1]):
        voted = trees.vote_classes[vote]
        expected[voted] += reach * trees.vote_values[vote]
        tree.only_class = voted if tree.only_class == -2 or tree.only_class == voted else -1


@jit_unmanaged
def _add_trees(
    x: Array,
    labels: Array,
    order: Array,
    others: float,
    trees: Array,
    splits: Array,
    votes: tuple[Array, Array, Array],
    points: Array,
    weights: Array,
    passes: Array,
    scratch: Array,
    out: Array,
) -> None:
    above, below, reciprocals = scratch[0], scratch[1], scratch[2]
    for index in range(len(trees)):
        tree, label = trees[index], -1
        own = splits[tree.first : tree.first + tree.splits]
        for row in order:
            if others == 0 and tree.only_class >= 0 and tree.only_class != labels[row]:
                continue
            if labels[row] != label:
                label = labels[row]
                _set_leaves(own, votes, label, others, below)
            for rule in range(tree.first_rule, tree.first_rule + tree.rules):
                t = load(points, rule)
                store(above, 0, load(weights, rule))
                _down(own, x[row], t, passes, above, reciprocals)
                _up(own, t, passes, above, reciprocals, below, out[row])


@jit_inlined
def _set_leaves(
    splits: Array, votes: tuple[Array, Array, Array], label: int, others: float, below: Array
) -> None:
    starts, classes, values = votes
    for place in range(len(splits)):
        for side in range(2):
            leaf, value = ~splits[place].links[side], 0.0
            if leaf >= 0:
                for vote in range(starts[leaf], starts[leaf + 1]):
                    value += values[vote] if classes[vote] == label else others * values[vote]
                for lane in range(LANES):
                    below[2 * place + 1 + side, lane] = value


@jit_inlined
def _down(
    splits: Array, row: Array, t: Record, passes: Array, above: Array, reciprocals: Array
) -> None:
    """Give each node its o in `passes`, and in `above` the product of the factors on its path.

    A later test of a feature replaces its factor, so the earlier one is divided out.
    """
    passes[0], rest = 1.0, 1.0 - t
    for place in range(len(splits)):
        split, left = splits[place], 2 * place + 1
        value, before = row[np.uint32(split.feature)], passes[np.uint32(split.previous)]
        goes_right = (value > split.threshold) | (np.isnan(value) & (split.gaps_right > 0))
        on_right = before * goes_right
        on_left = before - on_right
        passes[np.uint64(left)], passes[np.uint64(left + 1)] = on_left, on_right
        reciprocal = 1.0 / (split.share_before * rest + before * t)
        store(reciprocals, place, reciprocal)
        without = load(above, split.node) * reciprocal
        store(above, left, without * (split.shares[0] * rest + on_left * t))
        store(above, left + 1, without * (split.shares[1] * rest + on_right * t))


@jit_inlined
def _up(
    splits: Array,
    t: Record,
    passes: Array,
    above: Array,
    reciprocals: Array,
    below: Array,
    out: Array,
) -> None:
    """Give each node, in `below`, its leaves' values times the factors on the way down to them.

    A split credits its feature for all the leaves under it, and takes back what the previous test
    of that feature credits for them. So each leaf counts once, by the last test on its path.
    """
    rest = 1.0 - t
    for place in range(len(splits) - 1, -1, -1):
        split, left = splits[np.uint64(place)], 2 * place + 1
        on_left, on_right = passes[np.uint64(left)], passes[np.uint64(left + 1)]
        to_left, to_right = split.shares[0], split.shares[1]
        from_left, from_right = load(below, left), load(below, left + 1)
        reciprocal = load(reciprocals, place)
        joined = reciprocal * (
            from_left * (to_left * rest + on_left * t)
            + from_right * (to_right * rest + on_right * t)
        )
        store(below, split.node, joined)
        credit = (on_left - to_left) * from_left + (on_right - to_right) * from_right
        taken_back = (on_left + on_right - split.share_before) * joined
        without = load(above, split.node) * reciprocal
        out[np.uint32(split.feature)] += total(without * (credit - taken_back))
