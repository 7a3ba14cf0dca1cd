"""The curvature that a method steers by: how it is damped, and when it is measured again.

    H = the loss's curvature + l2 + λ D,    λ = 0.003 √(gᵀ D⁻¹ g / Σ weight)

g is the gradient, and D the diagonal of the fit's first H, so that units do not matter. λ D is the
damping of Levenberg and Marquardt. Where the rows that use a column are already certain, the loss
is nearly flat along it; an undamped step is then huge, and lands where H says nothing. λ fades with
the gradient, so the last steps are Newton's.

The constants here are round figures. They trade passes over the rows against measurements of H.
"""

import math

from separatrix_server.learning.contract import Work
from separatrix_server.learning.solvers.glm.curvature import Curvature, Diagonal
from separatrix_server.learning.solvers.glm.objective import Objective, Point
from separatrix_server.numerics.arrays import Array

_DAMPING = 0.003
# H is stale once f has fallen by this ratio.
_STALE_DIAGONAL, _STALE_MATRIX = 1.1, 1.01


class Preconditioner:
    """Holds the latest H of one fit."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self.curvature: Curvature | None = None
        self.measured_at = math.inf  # the objective's value where that was measured
        self._first_diagonal: Array | None = None  # D
        self._damping = 0.0  # the λ in `curvature`
        self._due = 0.0  # the iteration before which it is not measured again

    def measure(self, point: Point, budget: float) -> Work[Curvature]:
        """Measure H at the point, for at most `budget` evaluations of the loss."""
        objective, self.curvature = self._objective, None  # frees the old one's memory first
        ridge = objective.penalty.l2 * objective.penalised
        if self._first_diagonal is not None:
            self._damping = self._damping_at(point)
            ridge += self._damping * self._first_diagonal
        self.curvature = curvature = yield from objective.curvature(point.theta, budget, ridge)
        self.measured_at = point.value
        if self._first_diagonal is None:
            self._first_diagonal = curvature.diagonal
        return curvature

    def refresh(self, point: Point, budget: float, iteration: int) -> Work[Curvature]:
        """Measure H ever more rarely, and only if it is stale or the budget buys a fuller kind."""
        if known := self.curvature:
            is_fullest = isinstance(known, self._objective.affordable(budget))
            if iteration < self._due or (is_fullest and not self._is_stale(point)):
                return known
        curvature = yield from self.measure(point, budget)
        self._due = iteration + max(curvature.cost, iteration) / 2
        return curvature

    def solve(self, vector: Array) -> Array:
        """H⁻¹ vector, less any part that cannot change the model's answers."""
        assert self.curvature is not None
        return self._objective.without_redundancy(self.curvature.solve(vector))

    def is_recent(self, point: Point) -> bool:
        """Whether f has fallen little since H was measured, by the looser of the two ratios."""
        return self.measured_at <= _STALE_DIAGONAL * point.value

    def _damping_at(self, point: Point) -> float:
        squared = float(point.subgradient @ (point.subgradient / self._first_diagonal))
        return _DAMPING * math.sqrt(squared / self._objective.total_weight)

    def _is_stale(self, point: Point) -> bool:
        """Whether the objective has fallen since, or H holds far more damping than is due now."""
        if isinstance(self.curvature, Diagonal):
            return not self.is_recent(point)
        assert self._first_diagonal is not None
        outweighs_l2 = self._damping * self._first_diagonal.max() > self._objective.penalty.l2
        return self.measured_at > _STALE_MATRIX * point.value or (
            outweighs_l2 and self._damping > max(1e-7, 300 * self._damping_at(point))
        )
