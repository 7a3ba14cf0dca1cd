"""Packs the bins of dense rows, so that a row's are fetched together and added in few steps.

A bundle is a run of features that share one byte of each row, and one run of a histogram's cells.
Most bundles are one feature, and the byte is its bin. Neighbouring features whose bins occur in few
combinations, as a category's indicators do, are one bundle, and the byte numbers the combination.
Their own histograms are then sums of its cells, and lie after those in the run.

A group is some neighbouring bundles, whose bytes lie row by row.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Step, Work
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.threads import blocks, in_threads

# The most in a group: half a cache line of a row. Smaller groups keep their histograms in the
# first-level cache, but fetch each row more often: groups of 7 were 10% faster at the root of a
# million rows, and up to 30% slower below it.
GROUP_BUNDLES = 32
# The cells of a bundle: one for each byte, and a few that keep runs out of each other's cache sets.
RUN_CELLS = 261
# More combinations save steps for each row, and cost some for each leaf. A round figure.
_MOST_COMBINATIONS = 48
_BLOCK_ROWS = 1 << 13  # packed together, while their bytes are cached; a round figure
_PAUSE_VALUES = 1 << 25  # bundled between two pauses; a round figure


class Packed(NamedTuple):
    """The rows' bytes, and what they mean."""

    codes: Array  # (groups, rows, the most bundles in a group) uint8
    columns: Array  # (bundles, rows) the bytes again, for reading one bundle's
    group_starts: Array  # (groups + 1,) each group's first bundle
    bundle_starts: Array  # (bundles + 1,) each bundle's first feature
    bundles: Array  # (features,) the bundle of each
    combinations: Array  # (bundles,) how many each has; 0 for a lone feature
    combined_bins: Array  # (features, most combinations) uint8: the feature's bin in each

    @staticmethod
    def nothing() -> "Packed":
        codes, bins = np.empty((0, 0, 0), np.uint8), np.empty((0, 0), np.uint8)
        none = np.empty(0, np.int64)
        return Packed(codes, bins, none, none, none, none, bins)

    def first_cells(self, bins_used: Array) -> Array:
        """Where each feature's histogram begins."""
        sizes, before = np.diff(self.bundle_starts), np.cumsum(bins_used) - bins_used
        runs = RUN_CELLS * np.arange(len(sizes)) + self.combinations
        first: Array = before + (runs - before[self.bundle_starts[:-1]]).repeat(sizes)
        return first


@jit
def _extend(codes: Array, count: int, bins: Array, bins_used: int, out: Array) -> Array:
    """Number the pairs of a row's code and its bin in `out`, and return those that occur.

    It gives up once there are too many for a bundle.
    """
    numbers = np.full((count, bins_used), -1, np.int16)
    pairs, found = np.empty((_MOST_COMBINATIONS + 1, 2), np.uint8), 0
    for row in range(len(codes)):
        code, b = codes[row], bins[row]
        if numbers[code, b] < 0:
            numbers[code, b], pairs[found, 0], pairs[found, 1] = found, code, b
            found += 1
            if found > _MOST_COMBINATIONS:
                break
        out[row] = numbers[code, b]
    return pairs[:found]


def _bundle(
    columns: Array, bins_used: Array, first: int, combined: Array
) -> tuple[int, int, Array]:
    """The end of the bundle that starts at a feature, its number of combinations, and its bytes."""
    codes, count, end = columns[first], int(bins_used[first]), first + 1
    combined[first] = np.arange(_MOST_COMBINATIONS)
    while end < len(columns) and max(count, bins_used[end]) <= _MOST_COMBINATIONS:
        if bins_used[first : end + 1].sum() > RUN_CELLS - _MOST_COMBINATIONS:
            break
        extended = np.empty_like(codes)
        pairs = _extend(codes, count, columns[end], bins_used[end], extended)
        if len(pairs) > _MOST_COMBINATIONS:
            break
        codes, count = extended, len(pairs)
        combined[first:end, :count] = combined[first:end, pairs[:, 0]]
        combined[end, :count] = pairs[:, 1]
        end += 1
    return end, count if end > first + 1 else 0, codes


def pack(columns: Array, bins_used: Array) -> Work[Packed]:
    """Pack (features, rows) bins. Their array is cut down to hold the bundles' bytes."""
    features, rows = columns.shape
    combined = np.zeros((features, _MOST_COMBINATIONS), np.uint8)
    starts, combinations = [0], list[int]()
    while starts[-1] < features:
        end, count, codes = _bundle(columns, bins_used, starts[-1], combined)
        if end * rows // _PAUSE_VALUES > starts[-1] * rows // _PAUSE_VALUES:
            yield Step()
        columns[len(combinations)] = codes
        starts.append(end)
        combinations.append(count)
    columns.resize((len(combinations), rows), refcheck=False)  # no view of it is read again
    groups = -(-len(columns) // GROUP_BUNDLES)
    group_starts = len(columns) * np.arange(groups + 1) // groups  # as even as can be
    packed = np.zeros((groups, rows, np.diff(group_starts).max()), np.uint8)

    def write(block: slice) -> None:
        for group, (first, end) in enumerate(pairwise(group_starts)):
            for place, codes in enumerate(columns[first:end]):
                packed[group, block, place] = codes[block]

    in_threads(write, blocks(rows, _BLOCK_ROWS))
    bundles = np.arange(len(columns)).repeat(np.diff(starts))
    return Packed(
        packed, columns, group_starts, np.array(starts), bundles, np.array(combinations), combined
    )
