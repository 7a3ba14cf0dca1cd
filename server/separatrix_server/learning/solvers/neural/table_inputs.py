"""Chooses a network's inputs for a table, whose columns differ in kind, unit and shape.

A number becomes a robust score, smoothly clipped (Holzmüller, Grinsztajn and Steinwart, 2024), and
piecewise-linear pieces between its quantiles (Gorishniy, Rubachev and Babenko, 2022). In a category
of many values each value is a rare input, so its row of the first layer is an embedding, which is
looked up. Terms and a vector's numbers are scaled as in any other network.
"""

import numpy as np

from separatrix_server.learning.schema import Schema
from separatrix_server.learning.solvers.neural.inputs import DerivedInputs, Scaler, Scaling
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.numerics.quantiles import distributions

# The kinds of input, in their order.
_NUMBER, _COMMON, _RARE, _UNUSED = range(4)

# The most pieces of one number, and of all. Each costs as much as a column. On twelve real tables,
# 32 gave a lower log loss than 16 or 8, and 48 no lower.
_PIECES, _ALL_PIECES = 32, 256
# A category of up to so many values has common inputs, which are centred and have gates.
_FEW_VALUES = 12
# Any other value's input is this height × √(rows / (rows + _RARE_ROWS)). Lower inputs are learned
# more slowly, so that a rare value's rows are not memorised. The best of a few tries.
_VALUE_HEIGHT, _RARE_ROWS = 0.5, 100
# The rest are round figures. Among so many values, one that has a single row gets no embedding.
_MANY_VALUES = 1000
# Contrasts: how many, among how many numbers at most, and between what variances of the scores.
_CONTRASTS, _MOST_MIXED, _VARIANCES = 16, 128, (1e-6, 0.05)
_SAMPLED_ROWS, _SAMPLED_VALUES = 10_000, 1 << 22  # the most that contrasts and knots are found from


def table_scaler(x: Matrix, weight: Array, schema: Schema) -> Scaler:
    """Fit the scaling of a table, and the contrasts and pieces that are derived from it."""
    scaling, numbers = _scaling(x, weight, schema)
    common = len(scaling.centers)
    count = min(len(weight), _SAMPLED_ROWS, 1 + _SAMPLED_VALUES // max(1, common))
    rows = np.sort(np.random.default_rng(0).choice(len(weight), count, replace=False))
    scores = Scaler(scaling, x.shape[1]).inputs(as_matrix(x[rows])).common[:, :numbers]
    scores, weight = scores.astype(np.float64), weight[rows] / weight[rows].max()
    mixing = _contrasts(scores, weight)
    contrasts = scores[:, : mixing.shape[1] - 1] @ mixing[:, :-1].T + mixing[:, -1]
    sources, pieces = _pieces(np.hstack([scores, contrasts]), weight)
    sources[sources >= numbers] += common - numbers
    derived = DerivedInputs(mixing.astype(np.float32, "C"), sources.astype(np.int32), pieces)
    return Scaler(scaling, x.shape[1], derived)


def _scaling(x: Matrix, weight: Array, schema: Schema) -> tuple[Scaling, int]:
    """The scaling, and how many of its first inputs are numbers that may be cut into pieces."""
    plain, width = Scaling.fit(x, weight), x.shape[1]
    centers, scales, kinds = np.zeros(width), np.zeros(width), np.full(width, _UNUSED)
    common = plain.columns[: len(plain.centers)]
    centers[common], scales[plain.columns] = plain.centers, plain.scales
    kinds[plain.columns], kinds[common], kinds[list(schema.pieces)] = _RARE, _COMMON, _UNUSED
    scales[list(schema.flags)] = 1
    counts = (weight / weight.mean()) @ x if schema.columns else np.empty(0)
    for column, start in zip(schema.columns, schema.starts, strict=True):
        own = slice(start, start + column.features)
        if column.kind == "indicator" and column.features <= _FEW_VALUES:
            centers[own], scales[own] = counts[own] / len(weight), 1
            kinds[own][kinds[own] == _RARE] = _COMMON
        elif column.kind == "indicator":
            scales[own] = _VALUE_HEIGHT * np.sqrt(counts[own] / (counts[own] + _RARE_ROWS))
            if column.features > _MANY_VALUES:
                kinds[own][counts[own] < 1.5] = _UNUSED
    numbers, in_vector = schema.numbers(width)
    # The rare columns of a sparse matrix stay rare, since there may be millions.
    last_kind = _RARE if schema.columns or isinstance(x, np.ndarray) else _COMMON
    numbers = numbers[(kinds[numbers] <= last_kind) & ~in_vector]
    kinds[numbers] = _NUMBER
    for feature, distribution in zip(numbers, distributions(x, weight, numbers), strict=True):
        centers[feature], spread = distribution.centre_and_spread()
        scales[feature] = 1 / spread if spread else 0.0
    columns = np.argsort(kinds, kind="stable")[: (kinds < _UNUSED).sum()].astype(np.int32)
    return Scaling(columns, centers[columns[kinds[columns] < _RARE]], scales[columns]), len(numbers)


def _contrasts(scores: Array, weight: Array) -> Array:
    """The principal components of small variance, each scaled to 1, as `DerivedInputs.mixing`.

    Where columns nearly follow from each other, as a length does from a width, what is left over
    may tell the most. It is so small that gradient descent would take many epochs to find it.
    """
    (rows, numbers), (least, most), none = scores.shape, _VARIANCES, np.zeros((0, 1))
    # With fewer than five rows for each number, small variances are chance.
    if not 1 < numbers <= min(_MOST_MIXED, rows // 5):
        return none
    distances = np.abs(scores).max(axis=1)
    for _ in range(2):  # outliers are left out: first those in a column, then those in a component
        usual = distances <= np.quantile(distances, 0.95)
        shares = weight[usual] / weight[usual].sum()
        mean = shares @ scores[usual]
        centred = (scores[usual] - mean) * np.sqrt(shares)[:, None]
        variances, directions = np.linalg.eigh(centred.T @ centred)
        directions /= np.sqrt(np.maximum(variances, least))
        distances = np.abs((scores - mean) @ directions).max(axis=1)
    chosen = directions.T[(least < variances) & (variances < most)][-_CONTRASTS:]
    return np.column_stack([chosen, -chosen @ mean]) if len(chosen) else none


def _pieces(scores: Array, weight: Array) -> tuple[Array, Array]:
    """The column of `scores` that each piece is of, and `DerivedInputs.pieces`."""
    count = min(_PIECES, _ALL_PIECES // max(1, scores.shape[1]))
    columns = np.arange(scores.shape[1] if count > 1 else 0)
    knots = [own.knots(count) for own in distributions(scores, weight, columns)]
    sources = columns.repeat([len(own[1:]) for own in knots]) if knots else columns
    lows = np.concatenate([[], *(own[:-1] for own in knots)])
    slopes = 1 / np.maximum(np.concatenate([[], *map(np.diff, knots)]), 1e-12)
    means = weight @ np.clip((scores[:, sources] - lows) * slopes, 0, 1) / weight.sum()
    return sources, np.array([lows, slopes, means], np.float32)
