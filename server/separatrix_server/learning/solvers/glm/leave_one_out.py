"""What logistic regression would answer for a training row, had it not learned from that row.

One Newton step takes the row out of the fit (Rad and Maleki, "A scalable estimate of the
out-of-sample prediction error via approximate leave-one-out cross-validation", 2020):

    score' = score + weight × (p - y) × xᵀ H⁻¹ x

Only the diagonal of the Hessian H is used, so it costs two products with the rows. The leverages,
weight × p (1 - p) × xᵀ H⁻¹ x, then still add up to about the effective number of parameters. The
paper also divides the step by 1 - leverage, but with the diagonal that overshoots.
"""

import numpy as np

from separatrix_server.learning.contract import Problem
from separatrix_server.learning.model import Model
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.softmax import softmax

# The step is too rough to trust if it takes this much off the accuracy, or if the effective
# parameters are this share of the rows. Within both, in twelve trials on public tables, it left the
# accuracy within 1.5 points of that on new rows. At a share of 0.4 it left 4 or 5 points too much.
_MOST_CORRECTION, _MOST_MEAN_LEVERAGE = 0.12, 0.25
_MOST_CURVATURES = 2**20  # a round bound on the memory and time that the diagonal takes


def _softmax_coupling(probabilities: Array) -> Array:
    """The factor, from 1 to 2, on each class's curvature when the other scores move against it.

    It is 1 + Σ p(j)² / (1 - p(k))², over the classes j other than k.
    """
    squares = probabilities**2
    others = squares.sum(axis=1, keepdims=True) - squares
    factors: Array = 1 + (others / np.maximum((1 - probabilities) ** 2, 1e-12)).clip(0, 1)
    return factors


def left_out_probabilities(
    problem: Problem, model: Model, penalty: Penalty, rows: Array, x: Matrix
) -> Array | None:
    """Estimate the leave-one-out probabilities of some of the problem's rows, with features `x`.

    The result is None where the estimate cannot be trusted.
    """
    planes = slice(1, 2) if problem.classes == 2 else slice(None)
    if x.shape[1] * problem.classes > _MOST_CURVATURES:
        return None
    probabilities = model.probabilities(model.decide(x).scores)
    y, weight = problem.y[rows], problem.weight[rows, None]
    residuals = (weight * (probabilities - (y[:, None] == np.arange(problem.classes))))[:, planes]
    curvatures = (weight * probabilities * (1 - probabilities))[:, planes]
    coupled = curvatures if problem.classes == 2 else curvatures * _softmax_coupling(probabilities)
    squares, scale = (x * x).astype(np.float64, copy=False), problem.weight.sum() / weight.sum()
    diagonal = squares.T @ coupled * scale + penalty.l2
    inverse = np.divide(1, diagonal, np.zeros_like(diagonal), where=diagonal > 0)
    if penalty.l1:  # a weight that is held at 0 does not move
        inverse *= model.arrays["weights"].T != 0
    variances = squares @ inverse  # of the scores: xᵀ H⁻¹ x
    scores = np.log(np.maximum(probabilities, 1e-300))
    scores[:, planes] += residuals * variances
    leverages = (curvatures * variances).sum(axis=1)
    correction = np.mean(probabilities.argmax(axis=1) == y) - np.mean(scores.argmax(axis=1) == y)
    is_sound = correction <= _MOST_CORRECTION and leverages.mean() <= _MOST_MEAN_LEVERAGE
    return softmax(scores) if is_sound and np.isfinite(scores).all() else None
