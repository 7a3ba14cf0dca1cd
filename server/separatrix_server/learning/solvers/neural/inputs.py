"""Turns features into a network's inputs: on one scale, as float32, a block of rows at a time.

A common input is standardised. A rare one, whose feature is mostly zero, is only divided by the
size of its other values, so that its zeros stay zeros and cost nothing. The values decide which it
is, so dense and sparse rows give the same inputs.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix, read_only
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.moments import column_statistics
from separatrix_server.numerics.rows import RowView, SparseRows, entries, entry, row_view

# An input is common above this share of non-zeros. A round figure: a dense product pays for zeros
# too, but is several times as fast for each value.
_COMMON_SHARE = 0.25
_CLIP = 3  # as in RealMLP
_LARGEST_INPUT = 1e12  # leaves float32 room for the sums of the layers


class Scaling(NamedTuple):
    """Input i is (x[columns[i]] - centers[i]) × scales[i]. The common inputs come first."""

    columns: Array  # (inputs,) int32: the features that are not constant
    centers: Array  # (common inputs,)
    scales: Array  # (inputs,)

    @staticmethod
    def fit(x: Matrix, weight: Array) -> "Scaling":
        low, high, mean, deviation, nonzero = column_statistics(x, weight)
        is_common = nonzero > _COMMON_SHARE + 1e-9  # a share of exactly that may be rounded up
        common, rare = (np.flatnonzero((low < high) & kind) for kind in (is_common, ~is_common))
        # A rare input is divided by the root mean square of its non-zeros. Together, a typical
        # row's rare inputs then get a length of 1, or a text's words would drown the other inputs.
        rare_in_a_row = max(1.0, nonzero[rare].sum())
        rare_spread = np.hypot(mean, deviation)[rare] * np.sqrt(rare_in_a_row / nonzero[rare])
        columns = np.concatenate([common, rare]).astype(np.int32)
        spread = np.concatenate([deviation[common], rare_spread])
        # Under extreme weights, a spread can vanish or overflow.
        spread = np.where((spread > 0) & (spread < np.inf), spread, np.maximum(high, -low)[columns])
        # Rounded to float32's digits, so that the order of the sums does not show in the model.
        step = np.ldexp(1.0, np.frexp(np.maximum(spread, 1e-300))[1] - 24)
        centers = np.rint(mean[common] / step[: len(common)]) * step[: len(common)]
        return Scaling(columns, centers, 1 / np.maximum(np.rint(spread / step) * step, 1e-300))


class DerivedInputs(NamedTuple):
    """More common inputs, made from the scaled ones: first the contrasts, and then the pieces.

    Afterwards all but the pieces are smoothly clipped: z / √(1 + (z / 3)²).
    """

    # (contrasts, n + 1) float32: each is a weighted sum of the first n inputs, plus a constant.
    mixing: Array
    sources: Array  # (pieces,) int32: the input that each is a piece of
    # (3, pieces) float32: a low, a slope and a mean. A piece is (input - low) × slope, clipped to
    # [0, 1], less the mean.
    pieces: Array


class Inputs(NamedTuple):
    """A block of rows, as the first layer reads them."""

    common: Array  # (rows, common inputs) float32
    rare: SparseRows  # float32 values, whose columns are the numbers of inputs


class Scaler:
    """Applies a scaling to blocks of rows."""

    def __init__(
        self, scaling: Scaling, features: int, derived: DerivedInputs | None = None
    ) -> None:
        self._scaling = Scaling(*map(read_only, scaling))
        self._derived = derived and DerivedInputs(*map(read_only, derived))
        self.arrays = scaling._asdict() | (derived._asdict() if derived else {})
        self.pieces = len(derived.sources) if derived else 0
        added = len(derived.mixing) + self.pieces if derived else 0
        # How many inputs are common, and how many there are in all.
        self.common, self.width = len(scaling.centers) + added, len(scaling.columns) + added
        self._input_of_feature = np.full(features, -1, np.int32)
        self._input_of_feature[scaling.columns] = np.arange(len(scaling.columns))
        common = scaling.columns[: len(scaling.centers)]
        self._all_common = np.array_equal(common, np.arange(features))

    def inputs(self, x: Matrix) -> Inputs:
        rows, common = x.shape[0], self.common
        room = min(x.size, rows * (self.width - common))
        rare = np.empty(room, np.float32), np.empty(room, np.uint32), np.empty(rows + 1, np.uint32)
        out = Inputs(np.empty((rows, common), np.float32), SparseRows(*rare))
        _scale_rows(row_view(x), self._input_of_feature, self._scaling, self._all_common, out)
        if self._derived:
            _derive(self._derived, out.common)
        return out


@jit_inlined
def _scaled(value: float, scale: float) -> float:
    return min(max(value * scale, -_LARGEST_INPUT), _LARGEST_INPUT)


@jit_unmanaged
def _scale_rows(
    x: RowView, input_of_feature: Array, scaling: Scaling, all_common: bool, out: Inputs
) -> None:
    """With `all_common`, feature i is input i. Dense rows then vectorise, in half the time."""
    centers, scales, (common, rare) = scaling.centers, scaling.scales, out
    count = rare.starts[0] = 0
    added = common.shape[1] - len(centers)
    for row in range(len(common)):
        if len(entries(x, row)) < len(input_of_feature):  # the row leaves out its zeros
            for i in range(len(centers)):
                common[row, i] = _scaled(0.0 - centers[i], scales[i])
        for at in entries(x, row):
            feature, value = entry(x, row, at)
            place = np.uint32(input_of_feature[feature])  # -1 wraps round, past every input
            if all_common:
                common[row, feature] = _scaled(value - centers[feature], scales[feature])
            elif place < len(centers):
                common[row, place] = _scaled(value - centers[place], scales[place])
            elif place < len(scales):
                # A zero is written too, and then written over, which spares a branch.
                end = np.uint64(count)
                rare.columns[end], rare.values[end] = place + added, _scaled(value, scales[place])
                count += value != 0
        rare.starts[row + 1] = count


@jit_unmanaged
def _derive(derived: DerivedInputs, common: Array) -> None:
    mixing, sources, shapes = derived
    lows, slopes, means = shapes[0], shapes[1], shapes[2]
    first_piece, mixed = common.shape[1] - len(sources), mixing.shape[1] - 1
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(common)):
        inputs, pieces = common[row, :first_piece], common[row, first_piece:]
        for contrast in range(len(mixing)):
            total = mixing[contrast, mixed]
            for i in range(mixed):
                total += mixing[contrast, i] * inputs[i]
            inputs[first_piece - len(mixing) + contrast] = total
        for i in range(len(pieces)):
            pieces[i] = inputs[np.uint32(sources[i])]
        for i in range(len(pieces)):
            pieces[i] = min(max((pieces[i] - lows[i]) * slopes[i], zero), one) - means[i]
        for i in range(len(inputs)):
            inputs[i] /= np.sqrt(one + inputs[i] * inputs[i] * np.float32(1 / _CLIP**2))
