"""The moments and the scatter of a problem's classes, gathered over its chunks.

The scatter within classes is Σ weight (x - its class's mean)(x - its class's mean)ᵀ. Both merge
exactly, so an update gives what a fit on all the rows would. A regression counts as one class.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Chunk, Chunks
from separatrix_server.learning.contract import Problem, Shape, Work
from separatrix_server.numerics.arrays import Array, dense
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.moments import Moments, group_moments
from separatrix_server.numerics.threads import blocks, thread_count

# Round figures for one product of the scatter: the values that the cache holds, but enough rows
# to repay writing the result.
_BLOCK_VALUES, _FEWEST_BLOCK_ROWS = 1 << 16, 1024


class Scatter(NamedTuple):
    moments: Moments  # with no squares
    within: Array  # (features, features)

    def merge(self, other: "Scatter") -> "Scatter":
        """Add the scatter of other rows, in place."""
        gaps = mean_gaps(self.moments, other.moments)
        np.add(self.within, other.within, out=self.within)
        np.add(self.within, gaps.T @ gaps, out=self.within)
        self.moments.merge(other.moments)
        return self


def gather_moments(problem: Problem, *, squares: bool) -> Work[Moments]:
    chunks = Chunks.of(problem, result=problem.classes * problem.x.shape[1])
    return chunks.fold(partial(_moments_of, problem.classes, squares), Moments.merge)


def gather_scatter(problem: Problem) -> Work[Scatter]:
    """The scatter of the classes. That of a regression has the target as its last column."""
    rows, features = problem.x.shape
    work = (2 + features / 2) * rows * features  # sparse rows are made dense
    chunks = Chunks.of(problem, work / max(1, problem.x.size), features**2)
    return chunks.fold(partial(_scatter_of, problem.classes), Scatter.merge)


def deviations(chunk: Chunk, means: Array, classes: int) -> Array:
    """Z = √weight (x - its class's mean), for which ZᵀZ is the scatter."""
    result = np.empty((len(chunk.y), means.shape[1]))
    _deviate(dense(chunk.x), _labels(classes, chunk), chunk.weight, means, result)
    if not classes:
        result[:, -1] = (chunk.y - means[0, -1]) * np.sqrt(chunk.weight)
    return result


def mean_gaps(first: Moments, second: Moments) -> Array:
    """The (classes, features) rows that Z gains when two sets of rows are merged."""
    total = first.counts + second.counts
    shares = second.counts / np.where(total > 0, total, 1)
    return np.sqrt(first.counts * shares)[:, None] * (second.means - first.means)


def target_mean(y: Array, weight: Array) -> float:
    """A regression's mean target, which is exact if the targets are all equal."""
    return float(y[0] + np.average(y - y[0], weights=weight))


def parent_array(problem: Problem, name: str, *shape: int) -> Array:
    """The parent's (classes, *shape) array, with zeros for the classes that are new."""
    assert problem.parent is not None
    positions = problem.parent.positions
    widened = np.zeros((problem.classes, *shape))
    widened[positions] = problem.parent.model.expect(name, (len(positions), *shape))
    return widened


def parent_moments(problem: Problem, name: str) -> Moments:
    """The parent's `counts` and its named array of class means, with no squares."""
    counts, means = parent_array(problem, "counts"), parent_array(problem, name, problem.x.shape[1])
    return Moments(counts, means, np.zeros((problem.classes, 0)))


def require_finite(squares: Array, columns: Array | None = None) -> None:
    """Refuse a column whose squares overflow. `columns` numbers them, if some were dropped."""
    if not (is_finite := np.isfinite(squares)).all():
        column = is_finite.argmin()
        raise InvalidInput(
            f"the values of column {column if columns is None else columns[column]} are too large "
            "to square; divide them by a power of ten",
            "NOT_FINITE",
        )


def moments_memory(shape: Shape, arrays: int) -> int:
    """Bytes for that many (classes, features) arrays, in the chunks under way and in their sum."""
    cells = max(1, shape.classes) * shape.features
    copies = (2 * thread_count() + 2) * arrays + thread_count()  # each thread has its origins too
    return 8 * (copies * cells + 8 * shape.features + 2 * shape.rows)


def scatter_memory(shape: Shape) -> int:
    """Bytes for the scatter or, with fewer rows than columns, the deviations and their products."""
    side = min(shape.rows, shape.features) + 1
    blocks_under_way = 2 * thread_count() * max(_BLOCK_VALUES, _FEWEST_BLOCK_ROWS * side)
    return 8 * ((3 * thread_count() + 3) * side**2 + side * shape.features + blocks_under_way)


def _labels(classes: int, chunk: Chunk) -> Array:
    return np.array(chunk.y) if classes else np.zeros(len(chunk.y), np.int32)


def _moments_of(classes: int, squares: bool, chunk: Chunk) -> Moments:
    x, y, weight = chunk
    return group_moments(x, weight, y if classes else None, max(1, classes), squares=squares)


def _scatter_of(classes: int, chunk: Chunk) -> Scatter:
    moments = _moments_of(classes, False, chunk)
    if not classes:
        means = np.append(moments.means, target_mean(chunk.y, chunk.weight))
        moments = moments._replace(means=means[None])
    width = moments.means.shape[1]
    within = np.zeros((width, width))
    for part in blocks(len(chunk.y), max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // width)):
        block = deviations(chunk.cut(part), moments.means, classes)
        within += block.T @ block
    return Scatter(moments, within)


@jit
def _deviate(x: Array, labels: Array, weight: Array, means: Array, result: Array) -> None:
    for i in range(x.shape[0]):
        label, root = labels[i], np.sqrt(weight[i])
        for j in range(x.shape[1]):
            result[i, j] = (x[i, j] - means[label, j]) * root
