"""scale="splines": each number as a clipped robust score, and as piecewise-linear features.

A piece rises from 0 to 1 between two neighbouring quantiles of its column (Gorishniy, Rubachev and
Babenko, 2022). A linear model of the pieces is a linear spline of each column, and an L2 penalty on
their weights keeps that spline smooth. The pieces follow all the other features.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.features.assembly import unchecked_sparse
from separatrix_server.features.encoder import (
    MAX_VALUES,
    Cells,
    Encoded,
    Encoder,
    Rows,
    State,
    densified,
)
from separatrix_server.features.stored import Stored
from separatrix_server.numerics.arrays import Array, Matrix, read_only
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.quantiles import distributions
from separatrix_server.numerics.rows import SparseRows, row_view

# Round figures. More pieces follow a sharper bend, and each costs a fit as much as a column does,
# so many columns get fewer each.
_PIECES, _ALL_PIECES = 8, 384
_LARGEST_SCORE = 4.0


class Splines(NamedTuple):
    """The centre, the scale and the knots of each number.

    Score i is (x[features[i]] - centers[i]) × factors[i]. Pieces are made before it is clipped.
    """

    features: Array  # (numbers,) int64, ascending
    centers: Array
    factors: Array
    firsts: Array  # (numbers + 1,) int64: where each number's pieces begin
    lows: Array  # (pieces,) the score at which each starts to rise
    slopes: Array

    @classmethod
    def fit(cls, x: Matrix, weight: Array | None, features: Array, is_cut: Array) -> Self:
        """Only the features that `is_cut` marks get pieces."""
        pieces = min(_ALL_PIECES, MAX_VALUES // x.shape[0]) // max(1, int(is_cut.sum()))
        centers, factors = np.zeros((2, len(features)))
        lows, slopes = [np.empty(0)], [np.empty(0)]
        for at, distribution in enumerate(distributions(x, weight, features)):
            centers[at], spread = distribution.centre_and_spread()
            factors[at] = 1 / spread if spread else 0.0
            knots = distribution.knots(min(pieces, _PIECES) if is_cut[at] else 0)
            with np.errstate(over="ignore"):
                knots = np.clip((knots - centers[at]) * factors[at], -1e300, 1e300)
            lows.append(knots[:-1])
            slopes.append(1 / np.maximum(np.diff(knots), 1e-300))
        firsts = np.cumsum([len(own) for own in lows])
        return cls(features, centers, factors, firsts, np.concatenate(lows), np.concatenate(slopes))

    @classmethod
    def restore(cls, stored: Stored, width: int) -> Self:
        features, lows = stored.positions("features", width), stored.array("lows", np.float64)
        firsts = stored.array("firsts", np.int64, len(features) + 1)
        is_ordered = (firsts[:-1] <= firsts[1:]).all()
        stored.require(is_ordered and firsts[0] == 0 and firsts[-1] == len(lows), "firsts")
        centers = stored.array("centers", np.float64, len(features))
        factors = stored.array("factors", np.float64, len(features))
        slopes = stored.array("slopes", np.float64, len(lows))
        return cls(features, centers, factors, firsts, lows, slopes)


class SplineEncoder(Encoder):
    """Another encoder, whose unscaled numbers become scores and pieces."""

    PREFIX = "splines."  # of its arrays' names
    keeps_gaps = False

    def __init__(self, first: Encoder, splines: Splines, sparse: bool) -> None:
        self._first, self._splines, self._sparse = first, Splines(*map(read_only, splines)), sparse
        self.inputs, self.features = first.inputs, first.features + len(splines.lows)
        self.sentence_encoders = first.sentence_encoders
        shifts, factors = np.zeros(self.features), np.ones(self.features)
        for whole, own in zip((shifts, factors), first.schema.scaling or (), strict=False):
            whole[: len(own)] = own
        own_factors = factors[splines.features]
        shifts[splines.features] += splines.centers / np.where(own_factors, own_factors, 1)
        factors[splines.features] *= splines.factors
        sources = np.repeat(splines.features, np.diff(splines.firsts)).tolist()
        pieces = dict(enumerate(sources, first.features))
        self.schema = replace(first.schema, scaling=(shifts, factors), pieces=pieces)

    @classmethod
    def fit(cls, first: Encoder, x: Matrix, weight: Array | None) -> tuple[Self, Matrix]:
        """`x` is the training rows as `first` encoded them."""
        features, in_vector = first.schema.numbers(first.features)
        splines = Splines.fit(x, weight, features, ~in_vector)
        encoder = cls(first, splines, not isinstance(x, np.ndarray))
        return encoder, encoder._expanded(x)

    @classmethod
    def restore(cls, first: Encoder, stored: Stored) -> Self:
        own = Stored(stored.settings, stored.arrays, cls.PREFIX)
        own.require(not first.keeps_gaps, "features")
        sparse = stored.has("sparse") and stored.value("sparse", bool)  # a table's setting
        return cls(first, Splines.restore(own, first.features), sparse)

    def state(self) -> State:
        settings, arrays = self._first.state()
        return settings, arrays | {self.PREFIX + k: v for k, v in self._splines._asdict().items()}

    def encode(self, rows: Rows, first_row: int = 0) -> Encoded:
        encoded = self._first.encode(rows, first_row)
        return encoded._replace(x=self._expanded(encoded.x))

    def read(self, rows: Rows) -> Matrix | dict[int, Cells]:
        return self._first.read(rows)

    def extended(self, rows: Rows) -> tuple[Encoder, Array]:
        first, places = self._first.extended(rows)
        splines = self._splines._replace(features=read_only(places[self._splines.features]))
        encoder = SplineEncoder(first, splines, self._sparse)
        return encoder, np.append(places, np.arange(first.features, encoder.features))

    def text_columns(self, rows: Rows) -> dict[int, Column]:
        return self._first.text_columns(rows)

    def row_bytes(self, rows: Rows) -> int:
        added = len(self._splines.features) + len(self._splines.lows)
        return 2 * self._first.row_bytes(rows) + 16 * added

    def _expanded(self, x: Matrix) -> Matrix:
        rows, splines = x.shape[0], self._splines
        if isinstance(x, np.ndarray) or not self._sparse:
            out = np.empty((rows, self.features))
            _expand_dense(read_only(x if isinstance(x, np.ndarray) else densified(x)), splines, out)
            return read_only(out)
        room = x.nnz + rows * (len(splines.features) + len(splines.lows))
        if room >= 2**31:
            raise InvalidInput(f"these rows encode to {room:,} values, which is too many")
        values, features = np.empty(room), np.empty(room, np.int32)
        starts, pieces = np.empty(rows + 1, np.int32), np.empty(len(splines.lows))
        stored = row_view(x)
        assert isinstance(stored, SparseRows)
        count = _expand_sparse(stored, x.shape[1], splines, pieces, values, features, starts)
        values, features, starts = map(read_only, (values[:count], features[:count], starts))
        return unchecked_sparse(values, features, starts, self.features)


@jit_inlined
def _score(value: float, number: int, splines: Splines, pieces: Array) -> float:
    """Write a number's pieces, and return its clipped score."""
    factor = splines.factors[number]
    score = (value - splines.centers[number]) * factor if factor else 0.0
    for at in range(splines.firsts[number], splines.firsts[number + 1]):
        pieces[at] = min(max((score - splines.lows[at]) * splines.slopes[at], 0.0), 1.0)
    return min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE)


@jit_unmanaged
def _expand_dense(x: Array, splines: Splines, out: Array) -> None:
    width = x.shape[1]
    for row in range(len(x)):
        for feature in range(width):
            out[row, feature] = x[row, feature]
        for number, feature in enumerate(splines.features):
            out[row, feature] = _score(x[row, feature], number, splines, out[row, width:])


@jit_unmanaged
def _expand_sparse(
    x: SparseRows,
    width: int,
    splines: Splines,
    pieces: Array,
    values: Array,
    features: Array,
    starts: Array,
) -> int:
    """Merge each row's stored features with the numbers, which may be absent. Return the count."""
    count = starts[0] = 0
    numbers = len(splines.features)
    for row in range(len(starts) - 1):
        at, end, number = np.int64(x.starts[row]), np.int64(x.starts[row + 1]), 0
        while at < end or number < numbers:
            stored = np.int64(x.columns[at]) if at < end else width
            feature = min(stored, splines.features[number]) if number < numbers else stored
            value = 0.0
            if feature == stored:
                value, at = x.values[at], at + 1
            if number < numbers and feature == splines.features[number]:
                value, number = _score(value, number, splines, pieces), number + 1
            features[count], values[count] = feature, value
            count += value != 0
        for piece, value in enumerate(pieces):
            features[count], values[count] = width + piece, value
            count += value != 0
        starts[row + 1] = count
    return count
