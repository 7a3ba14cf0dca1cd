"""Matrix products and squared distances whose every entry is summed in one fixed order.

BLAS would not do. It picks its order by the shapes, so a row's answer would depend on its batch,
and it spends much of a small product on packing. It also has no squared differences, while
|a|² + |b|² - 2a·b cancels far from the origin. Here every entry is summed feature by feature, and
the speed comes from working on a tile of entries at once.

Rows that are used again and again are packed into panels, shaped (panels, features, lanes). A panel
holds one cache line of rows side by side, so that a feature of all of them loads as one vector.
This is the layout of Goto and van de Geijn, "Anatomy of high-performance matrix multiplication"
(2008). The arrays of one call are all float32 or all float64.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.intrinsics import (
    LINE_BYTES,
    TILE_ROWS,
    WIDE_LINES,
    add_scaled_line,
    line_length,
    tile,
    wide_tile,
)
from separatrix_server.numerics.jit import jit, jit_inlined, jit_unmanaged


def lanes(dtype: type) -> int:
    """How many numbers of a type fill a cache line."""
    return LINE_BYTES // np.dtype(dtype).itemsize


def empty_panels(rows: int, features: int, dtype: type, wide: bool = False) -> Array:
    """Allocate the panels for a number of rows, starting on a cache line."""
    lines = WIDE_LINES if wide else 1
    count = -(-rows // (lines * lanes(dtype)))
    size = count * features * lines * LINE_BYTES
    memory = np.empty(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(count, features, lines * lanes(dtype))


@jit
def pack(x: Array, rows: Array, panels: Array) -> None:
    """Copy x[rows] into panels. Spare lanes repeat the last row."""
    count, features, width = panels.shape
    for panel in range(count):
        for lane in range(width):
            row = rows[min(panel * width + lane, len(rows) - 1)]
            for feature in range(features):
                panels[panel, feature, lane] = x[row, feature]


def packed(x: Array, rows: Array | None = None) -> Array:
    """The float64 panels of x[rows], or of all of `x`."""
    rows = np.arange(len(x)) if rows is None else rows
    panels = empty_panels(len(rows), x.shape[1], np.float64)
    pack(read_only(x), rows, panels)
    return panels


@jit_unmanaged
def dot_products(a: Array, panels: Array, out: Array) -> None:
    """out[i, j] = a[i] · b[j] for each packed row b[j]. `out` has room for the spare lanes.

    All of `a` passes over each panel, so it is quickest with few enough rows to stay in the cache.
    """
    for panel in range(len(panels)):
        for row in range(0, len(a), TILE_ROWS):
            tile(a, panels[panel], None, out, (row, 0, panel * panels.shape[2]), False)


@jit_unmanaged
def streamed_dot_products(a: Array, panels: Array, out: Array) -> None:
    """As `dot_products`, for wide panels that may be too many for any cache.

    Each tile fetches its share of the next panel as it goes, so that the first one does not wait.
    """
    count, features, width = panels.shape
    tiles = -(-len(a) // TILE_ROWS)
    step = -(-width // max(tiles, 1))
    for panel in range(count):
        for at in range(tiles):
            place = at * TILE_ROWS, 0, panel * width
            ahead = features * (width + at * step), step
            wide_tile(a, panels[panel], None, out, place, ahead)


@jit_unmanaged
def squared_distances(a: Array, panels: Array, out: Array) -> None:
    """As `dot_products`, but out[i, j] = |a[i] - b[j]|²."""
    for panel in range(len(panels)):
        for row in range(0, len(a), TILE_ROWS):
            tile(a, panels[panel], None, out, (row, 0, panel * panels.shape[2]), True)


@jit_inlined
def product(a: Array, b: Array, start: Array, out: Array) -> None:
    """out = start + a @ b, with no packing, for as many rows and columns as `a` has.

    All but `a` are C-ordered and a whole number of cache lines wide. `start` is one row, or `out`.
    """
    for column in range(0, out.shape[1], line_length(out)):
        for row in range(0, len(a), TILE_ROWS):
            tile(a, b, start, out, (row, column, column), False)


@jit_inlined
def add_scaled(target: Array, source: Array, factor: float) -> None:
    """target += factor * source, for vectors that are a whole number of cache lines long."""
    for first in range(0, len(target), line_length(target)):
        add_scaled_line(target, source, factor, first)
