"""Where a column's values lie, by statistics that outliers do not move."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix

_MOST_ROWS = 30_000  # that are read. A round figure, at which a quantile is within half a per cent
_NORMAL_DEVIATIONS = 1.4826  # a normal distribution's standard deviation, in median deviations
_TAIL = 0.01  # the share of the weight beyond each outer knot, so that an outlier is never a knot


class Distribution(NamedTuple):
    """The weighted values of one column."""

    values: Array  # distinct and ascending
    weights: Array  # of each

    def centre_and_spread(self) -> tuple[float, float]:
        """The median, and the median distance from it, in the units of a standard deviation.

        Only the other values count for the distance, so a column that is mostly one value has a
        spread too. A constant column's is 0.
        """
        centre = _quantiles(self.values, self.weights, 0.5)
        others = self.values != centre
        if not others.any():
            return float(centre), 0.0
        with np.errstate(over="ignore"):
            distances = np.abs(self.values[others] - centre)
        order = np.argsort(distances, kind="stable")
        distance = _quantiles(distances[order], self.weights[others][order], 0.5)
        return float(centre), _NORMAL_DEVIATIONS * min(max(float(distance), 1e-300), 1e308)

    def knots(self, pieces: int) -> Array:
        """The ends of at most so many pieces of about equal weight, or no ends if there is one.

        No value counts for much more than one piece, or a column that is mostly 0 would have all
        its knots there.
        """
        weights = self.weights
        for _ in range(3):
            weights = np.minimum(weights, weights.sum() / max(1, min(pieces, len(weights))))
        knots = np.unique(
            _quantiles(self.values, weights, np.linspace(_TAIL, 1 - _TAIL, pieces + 1))
        )
        return knots if len(knots) > 2 else knots[:0]


def _quantiles(values: Array, weights: Array, shares: Array | float) -> Array:
    below = np.cumsum(weights)
    # Weights such as 0.1 do not add up exactly, and must still act as copies do.
    return values[below.searchsorted(shares * below[-1] * (1 - 1e-12))]


def distributions(x: Matrix, weight: Array | None, columns: Array) -> Iterator[Distribution]:
    """The distribution of each of these columns, which have no gaps. Many rows are sampled."""
    rows = np.arange(x.shape[0]) if weight is None else np.flatnonzero(weight)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    is_even = weight is None or np.ptp(weight[rows]) == 0
    sparse = None if isinstance(x, np.ndarray) else x[rows][:, columns].tocsc()
    for place, column in enumerate(columns.tolist()):
        if sparse is None:
            values = x[rows, column].astype(np.float64)
        else:
            values, stored = np.zeros(len(rows)), slice(*sparse.indptr[place : place + 2])
            values[sparse.indices[stored]] = sparse.data[stored]
        if weight is None or is_even:
            yield Distribution(*np.unique(values, return_counts=True))
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            yield Distribution(distinct, np.bincount(codes, weight[rows]))
