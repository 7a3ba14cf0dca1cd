"""Sorts each feature once, since a split depends only on the order of its values.

CART then works on exact ranks, which are made here, and boosting on the bins of its `binning`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.jit import jit_unmanaged
from separatrix_server.numerics.threads import blocks, in_threads, thread_count

# The values that a thread sorts in one task, and between two pauses. Round figures: a task's copy
# of them is 1 MB, and a pause comes after a fraction of a second.
_TASK_VALUES, _PAUSE_VALUES = 1 << 17, 1 << 20


class Ranks(NamedTuple):
    """The order of the rows on each feature."""

    ranks: Array  # (features, rows) the place of each value among its feature's distinct ones
    distinct: Array  # (features,) how many of those there are
    gap_ranks: Array  # (features,) the rank of a gap, which is the highest; -1 if there is none

    @property
    def has_gaps(self) -> bool:
        return bool(self.gap_ranks.max() >= 0)


def in_feature_blocks(
    x: Array | csc_array | Unassembled, use: Callable[[slice, Array], None]
) -> Work[None]:
    """Call `use` on threads with each block of features and its (features, rows) values.

    A gap becomes infinity there, which sorts last and equals itself.
    """
    rows, features = x.shape

    def copy(block: slice) -> None:
        if isinstance(x, Unassembled):
            values = x.features(block)
        else:
            part = x[:, block] if isinstance(x, np.ndarray) else x[:, block].toarray()
            values = np.array(part.T, np.float64, order="C")
        np.fmin(values, np.inf, out=values)
        use(block, values)

    tasks = blocks(features, _TASK_VALUES // rows)
    tasks_per_thread = max(1, _PAUSE_VALUES // max(rows, _TASK_VALUES))
    for batch in blocks(len(tasks), thread_count() * tasks_per_thread):
        in_threads(copy, tasks[batch])
        yield Step()


@jit_unmanaged
def _rank(values: Array, order: Array, ranks: Array, distinct: Array, gap_ranks: Array) -> None:
    for feature in range(len(values)):
        rank, last = 0, values[feature, order[feature, 0]]
        for place in range(values.shape[1]):
            row = np.uint64(order[feature, place])
            rank += values[feature, row] != last
            last = values[feature, row]
            ranks[feature, row] = rank
        distinct[feature], gap_ranks[feature] = rank + 1, rank if last == np.inf else -1


def rank_bytes(rows: int) -> int:
    """The size of one rank, in a problem of so many rows."""
    return 2 if rows <= 1 << 16 else 4


def rank_features(x: Array) -> Work[Ranks]:
    """Rank the values of each feature. Equal values share a rank."""
    ranks = np.empty(x.shape[::-1], f"u{rank_bytes(len(x))}")
    distinct, gap_ranks = np.empty((2, x.shape[1]), np.int64)

    def rank(block: slice, values: Array) -> None:
        _rank(values, np.argsort(values), ranks[block], distinct[block], gap_ranks[block])

    yield from in_feature_blocks(x, rank)
    return Ranks(read_only(ranks), read_only(distinct), read_only(gap_ranks))
