"""Stochastic gradient descent, with variance reduction (SVRG) so that it reaches the optimum.

An epoch starts at θ₀, where the whole gradient g is known. For each batch of rows, whose gradient
ĝ is scaled up to stand for all of them:

    θ ← θ - rate H⁻¹ (g(θ₀) + ĝ(θ) - ĝ(θ₀))

and with L1 the weights are then soft-thresholded. See Johnson and Zhang, "Accelerating stochastic
gradient descent using predictive variance reduction" (2013).
"""

import math

import numpy as np

from separatrix_server.learning.chunks import Chunk
from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.glm.log_loss import LogLoss
from separatrix_server.learning.solvers.glm.methods import FirstOrder
from separatrix_server.learning.solvers.glm.objective import Point
from separatrix_server.learning.solvers.glm.passes import LOG_LOSS, linear_pass
from separatrix_server.numerics.arrays import Array

# Round figures. More batches in an epoch would make more progress, and more calls from Python.
_BATCHES, _FEWEST_BATCH_ROWS = 16, 32
_MOST_BATCH_VALUES = 1 << 20  # bounds the copy that a batch is


class StochasticDescent(FirstOrder):
    """SVRG, whose direction is the move of one epoch. The rate rises if all of that is accepted."""

    objective: LogLoss
    stops_at_zero = False

    def __init__(self, objective: LogLoss, learning_rate: float | None, seed: int) -> None:
        super().__init__(objective)
        self._rate = learning_rate or 1 / _BATCHES
        self._random = np.random.default_rng(seed)
        self._direction = np.empty(0)

    def direction(self, point: Point) -> Work[Array]:
        loss, theta = self.objective, point.theta.copy()
        # Soft thresholding needs a diagonal H. Otherwise the budget grows, as that of L-BFGS does.
        budget = 0 if loss.penalty.l1 else 10 + self._steps
        curvature = yield from self.preconditioner.refresh(point, budget, self._steps)
        thresholds = self._rate * loss.penalty.l1 * loss.penalised / curvature.diagonal
        size = math.ceil(_MOST_BATCH_VALUES * loss.rows / max(1, loss.data.x.size))
        size = min(loss.rows, size, max(_FEWEST_BATCH_ROWS, math.ceil(loss.rows / _BATCHES)))
        order = self._random.permutation(loss.rows)
        for batch in range(_BATCHES):
            rows = np.sort(order.take(np.arange(batch * size, (batch + 1) * size), mode="wrap"))
            gradient = point.gradient + self._gradient_change(rows, point.theta, theta)
            theta -= self._rate * self.preconditioner.solve(gradient)
            if loss.penalty.l1:
                theta -= theta.clip(-thresholds, thresholds)
            yield Step()
        self._direction = theta - point.theta
        return self._direction

    def _gradient_change(self, rows: Array, start: Array, theta: Array) -> Array:
        """ĝ(θ) - ĝ(θ₀), with the terms that need no rows taken exactly."""
        loss, (x, y, weight) = self.objective, self.objective.data
        batch = Chunk(x[rows], y[rows], weight[rows] * (loss.rows / len(rows)))
        now, before = (linear_pass(LOG_LOSS, loss.centring, at, batch)[1] for at in (theta, start))
        change = now - before
        if loss.earlier:
            change += loss.earlier.quadratic(theta)[1] - loss.earlier.quadratic(start)[1]
        return change + loss.penalty.l2 * loss.penalised * (theta - start)

    def moved(self, before: Point, after: Point) -> None:
        super().moved(before, after)
        self._rate *= 1.1 if np.array_equal(after.theta, before.theta + self._direction) else 0.5

    def restart(self) -> None:
        super().restart()
        self._rate = min(self._rate, 1 / _BATCHES) / 10
