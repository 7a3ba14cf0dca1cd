"""Shifts and scales the features so that the products of the linear kernel keep their digits.

The solver sees (x - shift) / divisor. A shift leaves the optimum where it is, since the bias is
free. A divisor changes the penalty on its feature's weight, so it is a last resort.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.models.kernel import Expansion
from separatrix_server.numerics.arrays import Array, Matrix, csr_view, read_only
from separatrix_server.numerics.columns import far_shift, shifted
from separatrix_server.numerics.moments import column_statistics

# Both are bounds on rounding. A feature is shifted if it lies this many of its ranges from zero,
# where its products would lose four of their sixteen digits.
_FAR = 100
# The widest range × √C that a feature keeps. A step then rounds the gradient by about 1e-6.
_WIDEST = 1e5


class LinearScaling(NamedTuple):
    """The shift, divisor and range of each feature. Each array is (features,)."""

    shift: Array
    divisor: Array
    ranges: Array

    @classmethod
    def of(cls, x: Matrix) -> "LinearScaling":
        """The scaling that only shifts."""
        low, high, *_ = column_statistics(x)
        return cls(far_shift(x, low, _FAR * (high - low)), np.ones(len(low)), high - low)

    @property
    def safe_alpha(self) -> float:
        """The alpha below which a step rounds the gradient by about 1e-5 at most."""
        return float(10 * (_WIDEST / self.ranges.max()) ** 2)

    def narrowed(self, cost: float) -> "LinearScaling":
        """The scaling that also divides the features whose products would drown all the others.

        Their weights are so small that the penalty on them is about 1e-10 of one row's cost even
        afterwards. That could still turn a plane that those features separate by themselves, so
        this is only for when an alpha has passed `safe_alpha`, which shows that they do not.
        """
        return self._replace(divisor=np.maximum(1, self.ranges * np.sqrt(cost) / _WIDEST))

    @property
    def divides(self) -> bool:
        return bool((self.divisor > 1).any())

    def apply(self, x: Matrix) -> Matrix:
        x = shifted(x, self.shift)
        if not self.divides:
            return x
        if isinstance(x, np.ndarray):
            return read_only(x / self.divisor)
        return csr_view(x.data / self.divisor[x.indices], x.indices, x.indptr, x.shape[1])

    def planes(self, scaled: Matrix, expansions: list[Expansion]) -> dict[str, Array]:
        """The weights, Σ beta x, and the bias of each plane, for the features as given."""
        weights = np.array([e.coefficients @ scaled[e.rows] for e in expansions]) / self.divisor
        bias = np.array([e.bias for e in expansions]) - weights @ self.shift
        return {"weights": weights, "bias": bias}
