"""Histograms of equal length, which add up and hold none of the values that they count.

One has BINS bins, the count of gaps, and four sums over the values that are not 0. The sums give
the typical size of values however far outside the bins they are. Sizes are in octaves, log2 |x|,
and are rounded to a quarter, so that even the histogram of one row gives no value away.
"""

import math
import sys

import numpy as np

from separatrix_server.numerics.arrays import Array, are_within
from separatrix_server.numerics.jit import jit

# A round figure. More bins would see finer changes, and every stored period would be larger.
BINS = 16
EDGES = BINS - 1  # bin k has the values from edge k - 1 up to, and without, edge k
GAPS, NONZERO, NEGATIVE, OCTAVES, SQUARED_OCTAVES = range(BINS, BINS + 5)
SLOTS = BINS + 5
CODE_EDGES = np.arange(EDGES) + 0.5  # with these, the whole number k is in bin k
MOST_ROWS = 1e9  # a bound, far above any use, on a stored count

_STEPS_IN_AN_OCTAVE = 4
_MOST_OCTAVES = 1100  # more than any float64 has
_LARGEST = sys.float_info.max
# An edge lies this share of its size beside a value, which then keeps its bin if sent as float32.
_CLEARANCE = 2.0**-22


def fit_edges(values: Array) -> tuple[Array, Array]:
    """The (series, EDGES) edges and the medians of (series, rows) values, with NaN for a gap.

    The first and last bins are outside the values' range. The others hold about equal shares, but
    equal values are never parted, and the bins that few values leave over are empty. A value with
    two shares or more has a bin to itself, or it would hide any growth of the rare ones below it.
    """
    edges, medians = np.zeros((len(values), EDGES)), np.zeros(len(values))
    _write_edges(np.sort(np.ascontiguousarray(values, np.float64), axis=1), edges, medians)
    return edges, medians


def histograms(values: Array, edges: Array) -> Array:
    """The (series, SLOTS) counts of (series, rows) values."""
    counts = np.zeros((len(values), SLOTS))
    values, edges = (np.require(array, np.float64, ["C", "W"]) for array in (values, edges))
    _count(values, edges, counts)
    return counts


def is_histogram(counts: Array) -> bool:
    """Whether stored (series, SLOTS) counts could be those of some rows."""
    sizes, rows = counts[:, :OCTAVES], counts[:, NONZERO].astype(np.float64)
    is_bounded = np.abs(counts[:, OCTAVES]) <= _MOST_OCTAVES * rows
    return are_within(sizes, 0, MOST_ROWS) and bool(is_bounded.all())


@jit
def _beside(value: float, side: int) -> float:
    value = min(max(value, -_LARGEST), _LARGEST)
    return min(max(value + side * (abs(value) * _CLEARANCE + 1e-300), -_LARGEST), _LARGEST)


@jit
def _write_edges(ordered: Array, edges: Array, medians: Array) -> None:
    for series in range(len(ordered)):
        values, count = ordered[series], ordered.shape[1]
        while count and math.isnan(values[count - 1]):
            count -= 1
        if not count:
            continue
        medians[series], start = _beside(values[count // 2], 0), 0
        for edge in range(EDGES):
            if start == count or edge == EDGES - 1:
                edges[series, edge] = _beside(values[count - 1], 1)
                continue
            edges[series, edge] = _beside(values[start], -1)
            share = max(1, (count - start) // (EDGES - 1 - edge))
            first_tie, end = start + share - 1, start + share
            while first_tie > start and values[first_tie - 1] == values[first_tie]:
                first_tie -= 1
            while end < count and values[end] == values[end - 1]:
                end += 1
            start = first_tie if first_tie > start and end - first_tie >= 2 * share else end


@jit
def _count(values: Array, edges: Array, counts: Array) -> None:
    for series in range(len(values)):
        own_edges, own = edges[series], counts[series]
        nonzero = negative = octaves = squares = 0.0
        for value in values[series]:
            if math.isnan(value):
                own[GAPS] += 1
                continue
            place = 0
            for edge in range(EDGES):
                place += value >= own_edges[edge]
            own[place] += 1
            if value:
                steps = math.log2(min(abs(value), _LARGEST)) * _STEPS_IN_AN_OCTAVE
                size = np.rint(steps) / _STEPS_IN_AN_OCTAVE
                nonzero, negative = nonzero + 1, negative + (value < 0)
                octaves, squares = octaves + size, squares + size * size
        own[NONZERO], own[NEGATIVE] = nonzero, negative
        own[OCTAVES], own[SQUARED_OCTAVES] = octaves, squares
