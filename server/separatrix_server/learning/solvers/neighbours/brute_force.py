"""Search with no tree: a quick lower bound for every row, then exact distances for the few left.

A dense row's bound comes from `lower_bounds`, and a sparse one's from |a|² + |b|² - 2a·b.
Bounds are float32, and are compared as int32. That keeps the order of the positive ones, puts the
negative ones below them all, and lets the search for a minimum vectorise.
"""

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.learning.model import Decision
from separatrix_server.learning.solvers.neighbours.lower_bounds import BoundEmbedding
from separatrix_server.learning.solvers.neighbours.voting import (
    NONE_FOUND,
    RADIUS,
    Candidates,
    Voters,
    add_candidate,
    vote,
)
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.heaps import keep_least
from separatrix_server.numerics.intrinsics import TILE_ROWS
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.products import streamed_dot_products
from separatrix_server.numerics.rows import (
    RowView,
    SparseIndex,
    SparseRows,
    dense_rows,
    sparse_products,
    sparse_rows,
    squared_distance,
)

_NEVER = np.iinfo(np.int32).max  # the bound of the padding after the last row
# Rows that one comparison skips, when the least of their bounds is too high: a round figure.
_RUN = 128
# The tiles of queries that share one pass over the rows: one for so many features, within these
# limits. More read the rows less often, and write more bounds than a cache holds. Tried on 16 to
# 784 features. Their bounds must also fit in those bytes, or in as many as the panels take.
_FEATURES_FOR_A_TILE, _FEWEST_TILES, _MOST_TILES = 24, 4, 12
_BOUNDS_BYTES = 8 << 20


def _empty_bounds(queries: int, rows: int) -> Array:
    return np.empty((queries, rows + -rows % _RUN), np.float32)


@jit
def _as_bound(radius: float) -> int:
    """The next float32 up, as an integer, so that no bound within the radius lies above it."""
    return np.int64(np.float32(radius).view(np.int32)) + 1  # type: ignore[return-value]


@jit
def _find_minima(bounds: Array, minima: Array) -> None:
    length = len(bounds) // len(minima)  # a constant would be unrolled, and then not vectorised
    for run in range(len(minima)):
        least = np.int32(_NEVER)
        for row in range(length):
            least = min(least, bounds[np.uint64(run * length + row)])
        minima[run] = least


@jit
def _answer_query(
    bounds: Array,
    queries: RowView,
    query: int,
    x: RowView,
    voters: Voters,
    candidates: Candidates,
    out: Decision,
) -> None:
    """Compute the exact distance of each row whose bound is within the radius, and vote.

    A first pass takes the rows with the least bounds, at least k of them. The radius is then near
    its final value, and the second pass rules out most of the rest.
    """
    minima = np.empty(len(bounds) // _RUN)
    for padding in range(len(voters.labels), len(bounds)):
        bounds[padding] = _NEVER
    _find_minima(bounds, minima)
    keep_least(minima, voters.k, candidates.heap_distances, candidates.heap_rows)
    kth_least = np.int64(candidates.heap_distances[0])
    found, limit = NONE_FOUND, _as_bound(np.inf)
    for floor, ceiling in ((np.int64(-_NEVER - 2), kth_least), (kth_least, np.int64(_NEVER))):
        for run in range(len(minima)):
            if minima[run] > min(ceiling, limit):
                continue
            for row in range(run * _RUN, (run + 1) * _RUN):
                bound = bounds[np.uint64(row)]
                if bound <= min(ceiling, limit) and bound > floor:
                    distance = squared_distance(queries, query, x, row, voters.scale, found[RADIUS])
                    if distance <= found[RADIUS]:
                        found = add_candidate(voters, candidates, found, row, distance)
                        limit = _as_bound(found[RADIUS])
    vote(voters, candidates, found, out, query)


@jit
def _search_dense(
    queries: Array,
    embedded: Array,
    x: Array,
    panels: Array,
    bounds: Array,
    voters: Voters,
    candidates: Candidates,
    out: Decision,
) -> None:
    bits = bounds.view(np.int32)
    for top in range(0, len(queries), len(bounds)):
        band = embedded[top : top + len(bounds)]
        streamed_dot_products(band, panels, bounds)
        for i in range(len(band)):
            _answer_query(bits[i], queries, top + i, x, voters, candidates, out)


@jit
def _search_sparse(
    queries: SparseRows,
    index: SparseIndex,
    bounds: Array,
    voters: Voters,
    candidates: Candidates,
    out: Decision,
) -> None:
    products, scale = np.empty(len(index.norms)), voters.scale
    for query in range(len(out.labels)):
        norm = sparse_products(queries, query, index.transposed, products)
        for row in range(len(products)):
            # The allowances cover rounding and underflow; a sum that overflowed bounds nothing.
            bound = (norm + index.norms[row]) * (1 - 1e-6) - 2 * products[row] - 1e-300
            bounds[row] = bound * scale * scale if 0 < bound < np.inf else 0.0
        _answer_query(bounds.view(np.int32), queries, query, index.rows, voters, candidates, out)


class DenseSearch:
    """Searches dense rows, with bounds for a band of queries from one matrix product."""

    def __init__(self, x: Array, voters: Voters) -> None:
        self._x, self._voters = x, voters
        self._embedding = BoundEmbedding(x, voters.scale, voters.k)
        self._panels = self._embedding.panels(x)
        wanted = np.clip(self._embedding.width // _FEATURES_FOR_A_TILE, _FEWEST_TILES, _MOST_TILES)
        room = max(_BOUNDS_BYTES, self._panels.nbytes)
        tiles = min(int(wanted), room // (4 * TILE_ROWS * len(x)))
        self._queries_at_once = TILE_ROWS * max(1, tiles)

    def answer(self, queries: Matrix, out: Decision) -> None:
        exact, voters = dense_rows(queries), self._voters
        embedded = self._embedding.embed(exact, is_query=True)
        bounds = _empty_bounds(min(self._queries_at_once, max(1, len(exact))), len(self._x))
        candidates = Candidates.empty(voters, out.scores.shape[1])
        _search_dense(exact, embedded, self._x, self._panels, bounds, voters, candidates, out)


class SparseSearch:
    """Searches sparse rows, with bounds from their inverted index."""

    def __init__(self, x: csr_array, voters: Voters) -> None:
        self._index, self._voters = SparseIndex.of(x), voters

    def answer(self, queries: Matrix, out: Decision) -> None:
        bounds = _empty_bounds(1, len(self._index.norms))[0]
        candidates = Candidates.empty(self._voters, out.scores.shape[1])
        _search_sparse(sparse_rows(queries), self._index, bounds, self._voters, candidates, out)
