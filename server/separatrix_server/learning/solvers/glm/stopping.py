"""When a descent ends: near the optimum, at a limit, or on finding that there is no optimum.

It has converged when the estimated gap f - min f, and the gain of the latest iterations, are both
within a goal. Without a penalty, classes that a plane separates have no optimum: see Albert and
Anderson, "On the existence of maximum likelihood estimates in logistic regression models" (1984).
"""

import math
from typing import NamedTuple

from separatrix_server.learning.contract import StopReason, Work
from separatrix_server.learning.solvers.glm.curvature import Full
from separatrix_server.learning.solvers.glm.methods import Method
from separatrix_server.learning.solvers.glm.objective import Objective, Point

# The default goal is this much for each parameter, and at least 50 times it, which is 2e-6. Within
# a gap g, a training row's probability is at most √(g / 2) from its optimum, so 2e-6 gives 0.001.
# More parameters share a gap, and so may have a larger one. New rows can lie where the loss is
# nearly flat, so the goal is also at most this share of f.
_DEFAULT_GAP = 4e-8
_ROUGH_GAP = 0.01  # a round figure: small beside the loss of one row
_MOST_FAILURES = 3  # line searches in a row that gain nothing, each after a restart

_SEPARATED_NOTE = (
    "The classes are separated, wholly or in part, so without a penalty there is no optimum: "
    "larger weights would always fit better. Use a penalty for weights that can be interpreted."
)


class Stopping(NamedTuple):
    """The stopping rule of one descent."""

    tolerance: float | None  # the goal as a share of f; None for the default
    max_iterations: int
    may_separate: bool  # nothing but the rows holds the weights back
    rough: bool = False  # the objective is itself an estimate, and not worth solving finely

    def reason(
        self, method: Method, values: list[float], gap: float, failures: int
    ) -> StopReason | None:
        """Why to stop now, if at all. `values` has f at the start and after each iteration."""
        objective, iteration, value = method.objective, len(values) - 1, values[-1]
        if self.may_separate and value < objective.least_weight / 100:
            return "separated"  # every row gives its own class more than 0.99
        window, noise = method.window(iteration), objective.rounding(value)
        gained = values[-1 - window] - value if window <= iteration else math.inf
        # No goal is finer than rounding. Both multiples of the noise here are round figures.
        if max(gap, gained) <= max(self._goal(objective, value), 10 * noise) or gap == 0:
            return "converged"
        if failures >= _MOST_FAILURES:  # which rounding explains only if the gap is near the noise
            return "converged" if gap <= 5000 * noise else "no_progress"
        return "iteration_limit" if iteration >= self.max_iterations else None

    def _goal(self, objective: Objective, value: float) -> float:
        if self.tolerance is not None:
            return self.tolerance * value
        row_weight = min(1.0, objective.total_weight / objective.rows)
        goal = _DEFAULT_GAP * min(row_weight * max(50, objective.size), value)
        return max(goal, _ROUGH_GAP * row_weight) if self.rough else goal


def is_separated(point: Point, converged: bool) -> Work[bool]:
    """Whether the unpenalised loss falls for ever in some direction."""
    objective = point.objective
    if point.value < objective.least_weight * math.log(2):
        return True  # every row gives its own class more than a half
    # Near an optimum, a Newton step taken tenfold overshoots. Where some rows are separated it
    # still gains, once a few Newton steps have settled the other rows.
    for _ in range(4 if converged else 0):
        curvature = yield from objective.best_curvature(point.theta)
        if not isinstance(curvature, Full):
            return False
        step = -curvature.solve(point.gradient)
        slope = float(step @ point.gradient)
        if -slope < 100 * objective.rounding(point.value):
            return False
        far = yield from objective.evaluate(point.theta + 10 * step)
        if far.value < point.value + slope / 2:
            return True
        point = yield from objective.evaluate(point.theta + step)
    return False


def notes_on(reason: StopReason) -> list[str]:
    return [_SEPARATED_NOTE] if reason == "separated" else []
