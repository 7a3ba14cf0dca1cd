"""Cuts any number of rows into blocks that each take little memory and little time."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from separatrix_server.features.encoder import Rows
from separatrix_server.predictor.predictor import Predictor, slice_rows

T = TypeVar("T")

# Round figures. Smaller blocks would let a caller stop sooner, and spend more on each one's setup.
_BLOCK_BYTES = 2**25
_BLOCK_SECONDS = 0.1
_FIRST_BLOCK_COST = 5e8  # in the unit of `row_cost`: some hundredths of a second
_FASTEST_GROWTH = 16


def row_needs(predictor: Predictor, rows: Rows) -> tuple[float, int]:
    """Roughly the work and the bytes that one of these rows takes. Sparse features take less."""
    row_bytes = predictor.row_bytes(rows)
    density = min(1, row_bytes / (8 * max(1, predictor.features)))
    return predictor.row_cost * density + predictor.encoding_cost, row_bytes


def map_blocks(
    predictor: Predictor,
    rows: Rows,
    task: Callable[[Rows, int], T],
    before_each: Callable[[], None] = lambda: None,
) -> Iterator[T]:
    """`task(block, first_row)` for consecutive blocks. `before_each` may wait, or raise to stop."""
    return map_costly_blocks(rows, *row_needs(predictor, rows), task, before_each)


def map_costly_blocks(
    rows: Rows,
    row_cost: float,
    row_bytes: int,
    task: Callable[[Rows, int], T],
    before_each: Callable[[], None] = lambda: None,
) -> Iterator[T]:
    """As `map_blocks`, for a task that takes so much work and memory for each row."""
    count = rows.shape[0]
    # `row_cost` is rough, so it sizes only the first block, and the clock sizes the others.
    start, size = 0, _FIRST_BLOCK_COST / max(1, row_cost)
    while start < count:
        before_each()
        stop = min(count, start + max(1, int(min(size, _BLOCK_BYTES / row_bytes))))
        began = time.perf_counter()
        result = task(slice_rows(rows, slice(start, stop)), start)
        seconds = max(time.perf_counter() - began, _BLOCK_SECONDS / _FASTEST_GROWTH)
        start, size = stop, (stop - start) * max(0.5, _BLOCK_SECONDS / seconds)
        yield result


def joined(blocks: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """The fields of consecutive results as one: arrays are joined, and counts are summed."""
    if len(blocks) == 1:
        return blocks[0]
    return [_joined_field(field) for field in zip(*blocks, strict=True)]


def _joined_field(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return None if parts[0] is None else sum(parts)
