"""Search in a k-d tree (Friedman, Bentley and Finkel, 1977), for dense rows with few features.

The tree is stored as nothing but an order of the rows. Node 1 holds them all, and nodes 2n and
2n + 1 hold the two halves of node n. Each node has the bounding box of its rows, and a search skips
a node whose box lies beyond the radius. The boxes are measured when a model is loaded, so a search
is exact in any order of the rows, and quick in the order that `arrange` gives.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.model import Decision
from separatrix_server.learning.solvers.neighbours.voting import (
    NONE_FOUND,
    RADIUS,
    Candidates,
    Voters,
    add_candidate,
    vote,
)
from separatrix_server.numerics.arrays import Array, Matrix, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.random import draw
from separatrix_server.numerics.rows import dense_rows, squared_distance
from separatrix_server.numerics.threads import blocks, in_threads

# Both are round figures. Smaller leaves mean fewer distances, but more boxes to keep and to test.
_MOST_LEAF_ROWS = 24
_TASK_ROWS = 20_000  # to be split by one thread, so as to repay the hand-off


def _depth(rows: int) -> int:
    return (max(0, rows - 1) // _MOST_LEAF_ROWS).bit_length()


@jit
def _widest_feature(x: Array, order: Array, start: int, stop: int) -> int:
    """The feature with the widest range, judged on a few dozen of the node's rows."""
    widest, width, stride = 0, 0.0, 1 + (stop - start) // 32
    for feature in range(x.shape[1]):
        low = high = x[order[start], feature]
        for at in range(start, stop, stride):
            low, high = min(low, x[order[at], feature]), max(high, x[order[at], feature])
        if high - low > width:
            widest, width = feature, high - low
    return widest


@jit
def _select(keys: Array, order: Array, low: int, high: int, middle: int) -> None:
    """Hoare's selection: afterwards no key before `middle` exceeds one from there to `high`."""
    state = middle
    while low < high:
        state, offset = draw(state, high - low + 1)  # a fixed pivot is quadratic on some orders
        pivot, left, right = keys[low + offset], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if right < middle:
            low = left
        if middle < left:
            high = right


@jit
def _split(x: Array, order: Array, keys: Array, level: int, first: int, last: int) -> None:
    """Split some nodes of one level, each at the median of its widest feature."""
    count = len(order)
    for node in range(first, last):
        start, stop = node * count >> level, (node + 1) * count >> level
        feature = _widest_feature(x, order, start, stop)
        for at in range(start, stop):
            keys[at] = x[order[at], feature]
        _select(keys, order, start, stop - 1, (2 * node + 1) * count >> (level + 1))


def arrange(x: Array, order: Array) -> Iterator[None]:
    """Permute the row indices `order` until each node is a compact box. Yields after each level."""
    keys = np.empty(len(order))

    def split(level: int, nodes: slice) -> None:
        _split(x, order, keys, level, nodes.start, nodes.stop)

    for level in range(_depth(len(order))):
        in_threads(partial(split, level), blocks(1 << level, (_TASK_ROWS << level) // len(order)))
        yield


@jit
def _measure_boxes(x: Array, boxes: Array) -> None:
    leaves = len(boxes) // 2
    for node in range(2 * leaves - 1, 0, -1):
        for feature in range(x.shape[1]):
            low, high = np.inf, -np.inf
            if node >= leaves:
                leaf = node - leaves
                for row in range(leaf * len(x) // leaves, (leaf + 1) * len(x) // leaves):
                    low, high = min(low, x[row, feature]), max(high, x[row, feature])
            else:
                low = min(boxes[2 * node, feature, 0], boxes[2 * node + 1, feature, 0])
                high = max(boxes[2 * node, feature, 1], boxes[2 * node + 1, feature, 1])
            boxes[node, feature, 0], boxes[node, feature, 1] = low, high


class _Tree(NamedTuple):
    x: Array  # (rows, features) in the tree's order
    boxes: Array  # (nodes, features, 2) the least and the greatest value
    stored_at: Array  # (rows,) each row's index in the model; empty if that is its index in `x`

    @classmethod
    def over(cls, x: Array, stored_at: Array) -> "_Tree":
        tree = cls(read_only(x), np.empty((2 << _depth(len(x)), x.shape[1], 2)), stored_at)
        _measure_boxes(tree.x, tree.boxes)
        return tree


@jit
def _box_distance(queries: Array, query: int, boxes: Array, node: int, scale: float) -> float:
    """The squared distance to a node's box. It rounds as a row's does, so none inside is nearer."""
    total = 0.0
    for feature in range(queries.shape[1]):
        value = queries[query, feature]
        nearest = min(max(value, boxes[node, feature, 0]), boxes[node, feature, 1])
        total += ((value - nearest) * scale) ** 2
    return total


@jit
def _search(
    queries: Array, trees: tuple[_Tree, ...], voters: Voters, candidates: Candidates, out: Decision
) -> int:
    """Search depth first, the nearer child first. Returns how many distances were computed."""
    nodes, distances = np.empty(64, np.int64), np.empty(64)  # a stack, with one node for each level
    scale, computed = voters.scale, 0
    for query in range(len(queries)):
        found = NONE_FOUND
        for x, boxes, stored_at in trees:
            leaves = len(boxes) // 2
            nodes[0], distances[0], waiting = 1, 0.0, 1
            while waiting:
                waiting -= 1
                node = nodes[waiting]
                if distances[waiting] > found[RADIUS]:
                    continue
                if node < leaves:
                    left = _box_distance(queries, query, boxes, 2 * node, scale)
                    right = _box_distance(queries, query, boxes, 2 * node + 1, scale)
                    nearer = 2 * node + (right < left)
                    nodes[waiting], distances[waiting] = nearer ^ 1, max(left, right)
                    nodes[waiting + 1], distances[waiting + 1] = nearer, min(left, right)
                    waiting += 2
                    continue
                leaf = node - leaves
                for at in range(leaf * len(x) // leaves, (leaf + 1) * len(x) // leaves):
                    computed += 1
                    distance = squared_distance(queries, query, x, at, scale, found[RADIUS])
                    if distance <= found[RADIUS]:
                        row = stored_at[at] if len(stored_at) else at
                        found = add_candidate(voters, candidates, found, row, distance)
        vote(voters, candidates, found, out, query)
    return computed


class TreeSearch:
    """Searches `x`, whose first `arranged` rows are in a tree's order.

    The rest were appended by updates. They are arranged here, into a second tree.
    """

    def __init__(self, x: Array, arranged: int, voters: Voters) -> None:
        appended = np.arange(arranged, len(x))
        for _ in arrange(x, appended):
            pass
        self._trees = _Tree.over(x[:arranged], appended[:0]), _Tree.over(x[appended], appended)
        self._voters = voters

    def answer(self, queries: Matrix, out: Decision) -> int:
        """Fill `out`, and return how many distances that took."""
        candidates = Candidates.empty(self._voters, out.scores.shape[1])
        return _search(dense_rows(queries), self._trees, self._voters, candidates, out)
