"""The problem that a linear SVM solves for one plane, and the bound that proves it solved.

    minimise  ½ Σ penalty θ² + Σ cost loss(slack),    slack = target - y ((x - centre) · w + β)

where θ = (w, β), and the loss is max(0, slack) or its square. In a first fit every target is 1, and
the penalty is 1 for a weight and 0 for β. In an update θ is the change from the parent.

The dual has an alpha >= 0 for each row, which for the hinge is at most its cost:

    maximise  Σ alpha target - ½ Σ v² / penalty - Σ alpha² / (4 cost),
    v = Σ alpha y (x - centre, 1)

The last term is the squared hinge's only. A β with no penalty requires Σ alpha y = 0. Any such
alpha gives a lower bound on the minimum, and so shows how far from it a θ can be.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.jit import jit_vectorised
from separatrix_server.numerics.matvec import matvec, vecmat
from separatrix_server.numerics.rows import row_length


class Bounds(NamedTuple):
    """A point, and two values between which the minimum lies."""

    theta: Array  # (features + 1,)
    primal: float  # the objective at theta
    dual: float

    @property
    def gap(self) -> float:
        """The duality gap, as a share of the objective."""
        return max(0.0, 1 - self.dual / self.primal) if self.primal else 0.0

    def tightened(self, other: "Bounds") -> "Bounds":
        best = other if other.primal <= self.primal else self
        return best._replace(dual=max(self.dual, other.dual))


@jit_vectorised
def _loss(slack: Array, cost: Array, squared: bool) -> float:
    total = 0.0
    for i in range(len(slack)):
        hinge = max(slack[i], 0.0)
        total += cost[i] * hinge * (hinge if squared else 1.0)
    return total


@jit_vectorised
def _class_sums(
    sign: float, alpha: Array, signs: Array, cost: Array, targets: Array, own: Array
) -> tuple[float, float, float]:
    """Put one class's alphas in `own`, and sum alpha, alpha target and alpha² / (4 cost)."""
    total = linear = quadratic = 0.0
    for i in range(len(alpha)):
        value = own[i] = alpha[i] if signs[i] == sign else 0.0
        total += value
        linear += value * targets[i]
        quadratic += value * value / (4 * cost[i])
    return total, linear, quadratic


class HingeProblem(NamedTuple):
    """The terms of one plane's objective."""

    x: Matrix
    centre: Array  # (features,) it is never subtracted from x itself, which may be sparse
    variance: Array  # (features,) roughly
    rows: Array  # (rows,) this plane's rows of x; the next three are for those
    signs: Array  # y, as ±1
    cost: Array  # c × the row's weight
    targets: Array
    penalty: Array  # (features + 1,)
    squared: bool
    tolerance: float  # of the gap

    @property
    def row_work(self) -> int:
        """The work of visiting a row, as a number of products. 16 is its rough fixed cost."""
        return row_length(self.x) + 16

    def margins(self, theta: Array, rows: Array) -> Array:
        """(x - centre, 1) · θ for these rows of x."""
        margins = matvec(self.x, rows, theta[:-1])
        margins += theta[-1] - self.centre @ theta[:-1]
        return margins

    def sum_rows(self, factors: Array, rows: Array) -> Array:
        """Σ factor (x - centre, 1) over these rows of x."""
        total = vecmat(self.x, rows, factors, len(self.penalty))
        total[-1] = factors.sum()
        total[:-1] -= total[-1] * self.centre
        return total

    def slack(self, theta: Array) -> Array:
        return self.targets - self.signs * self.margins(theta, self.rows)

    def objective(self, theta: Array, slack: Array) -> float:
        return float(theta @ (self.penalty * theta)) / 2 + _loss(slack, self.cost, self.squared)

    def dual(self, alpha: Array) -> tuple[float, Array]:
        """A lower bound on the objective, and v for this alpha.

        Where Σ alpha y has to be zero, the bound first scales the heavier class's alphas down.
        """
        own, vectors, sums = np.empty(len(alpha)), [], []
        for sign in (1.0, -1.0):
            sums.append(_class_sums(sign, alpha, self.signs, self.cost, self.targets, own))
            vectors.append(self.sum_rows(own, self.rows))
        total, linear, quadratic = np.array(sums).T
        free = self.penalty[-1] == 0
        scale = total.min() / np.maximum(total, 1e-300) if free else np.ones(2)
        v = (scale[0] * vectors[0] - scale[1] * vectors[1])[: -1 if free else None]
        value = scale @ linear - self.squared * (scale**2 @ quadratic)
        return float(value - v @ (v / self.penalty[: len(v)]) / 2), vectors[0] - vectors[1]
