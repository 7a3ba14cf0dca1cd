"""The step of a proximal Newton method, which solves a lasso problem:

    d = argmin  g · d + ½ dᵀH d + l1 |w + d|₁

g (size,) and H (size, size) are those of the smooth part. Coordinate descent finds which weights
are zero, as in Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear models
via coordinate descent" (2010). It is slow along correlated columns, so it takes turns with an
exact solve for the other weights.
"""

import numpy as np

from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.glm.curvature import Full
from separatrix_server.learning.solvers.glm.objective import Point
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_vectorised
from separatrix_server.numerics.linalg import damped_cholesky

# Round figures. The step need not be exact, since the next iteration corrects it.
_MOST_TURNS, _SWEEPS_IN_A_TURN, _LEAST_GAIN_SHARE = 100, 10, 1e-6


def proximal_step(curvature: Full, point: Point) -> Work[Array]:
    """Solve the lasso problem above for d."""
    hessian = curvature.of_loss.copy()
    np.fill_diagonal(hessian, curvature.diagonal)
    l1 = point.objective.penalty.l1 * point.objective.penalised
    # Both kinds of turn move θ + d, and the quadratic's gradient there, in place.
    theta, gradient, gained = point.theta.copy(), point.gradient.copy(), 0.0
    for _ in range(_MOST_TURNS):
        gain = _descend_coordinates(hessian, l1, theta, gradient)
        gained += gain
        if gain <= _LEAST_GAIN_SHARE * gained:
            break
        gain, kept_signs = _solve_nonzero(hessian, l1, theta, gradient)
        gained += gain
        if kept_signs and (np.abs(gradient) <= l1)[theta == 0].all():  # the optimum's conditions
            break
        yield Step()
    return theta - point.theta


def _solve_nonzero(hessian: Array, l1: Array, theta: Array, gradient: Array) -> tuple[float, bool]:
    """A Newton step for the nonzero weights. Returns the gain, and whether none crossed zero."""
    free = np.flatnonzero((theta != 0) | (l1 == 0))
    rows, start, l1 = hessian[free], theta[free], l1[free]
    matrix = rows[:, free]
    step = -damped_cholesky(matrix).solve(gradient[free] + l1 * np.sign(start))
    crossings = np.where((start * step < 0) & (l1 > 0), -start / step, np.inf)
    # Weights that cross zero stop there. If that gains nothing, the step is cut short, so that half
    # as many cross, and so on.
    early = np.sort(crossings[crossings < 1])
    for length in [1.0, *early[(len(early) >> np.arange(1, len(early).bit_length() + 1))]]:
        move = np.where(crossings <= length, -start, length * step)
        smooth_rise = move @ (gradient[free] + matrix @ move / 2)
        gain = l1 @ (np.abs(start) - np.abs(start + move)) - smooth_rise
        if gain > 0:
            theta[free] += move
            gradient += move @ rows
            return float(gain), not len(early)
    return 0.0, not len(early)


@jit_vectorised
def _descend_coordinates(hessian: Array, l1: Array, theta: Array, gradient: Array) -> float:
    """Minimise along each parameter in turn, by soft thresholding. Returns the gain."""
    gain = 0.0
    for _ in range(_SWEEPS_IN_A_TURN):
        for j in range(len(theta)):
            old, curvature = theta[j], hessian[j, j]
            z = old * curvature - gradient[j]
            new = np.sign(z) * max(abs(z) - l1[j], 0.0) / curvature
            if new != old:
                move, theta[j] = new - old, new
                gain += l1[j] * (abs(old) - abs(new)) - move * (gradient[j] + curvature * move / 2)
                for k in range(len(theta)):
                    gradient[k] += move * hessian[j, k]
    return gain
