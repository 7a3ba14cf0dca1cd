"""The loop that every method shares: choose a direction d, search along it, report, and stop.

The search starts at the length t = 1, and backtracks until Armijo's condition holds:

    f(θ + t d) ≤ f(θ) + 0.0001 t g · d

See Nocedal and Wright, Numerical Optimization (second edition), sections 3.1 and 3.5, which also
give the constant and the interpolation.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from separatrix_server.learning.contract import Report, Step, StopReason, Work
from separatrix_server.learning.model import Model
from separatrix_server.learning.solvers.glm.methods import Method
from separatrix_server.learning.solvers.glm.objective import Point
from separatrix_server.learning.solvers.glm.stopping import Stopping, is_separated
from separatrix_server.numerics.arrays import Array

_SUFFICIENT_DECREASE = 1e-4
# A Newton step gains 1/2 of |g · d| on a quadratic, and 1 - 1/e = 0.63 on the exponential tail of
# the log loss, where it is too short. Past about midway, twice the step is tried. That saves about
# a tenth of the time on the tall benchmark, and little or nothing on the others.
_UNDERSHOOT = 0.56


def minimise(
    method: Method,
    start: Array,
    stopping: Stopping,
    model: Callable[[Array], Model],
    shows_plane: bool = False,
) -> Work[tuple[Point, StopReason, dict[str, float]]]:
    """Descend from `start`, and return the last point, the stop reason and the metrics.

    `model` turns a θ into a snapshot. With `shows_plane`, events carry that model's one plane.
    """
    point = yield from method.objective.evaluate(start)
    values, failures = [point.value], 0
    reason: StopReason | None = None
    while reason is None:
        direction = yield from method.direction(point)
        slope = float(point.subgradient @ direction)
        gap = method.estimated_gap(point, slope)
        # Where rows may be separated, a doubled step would leave no curvature to steer by.
        may_double = method.is_newton_at(point) and not stopping.may_separate
        reached = yield from _line_search(point, direction, slope, method.stops_at_zero, may_double)
        if reached:
            method.moved(point, reached)
            point, failures = reached, 0
        else:
            method.restart()
            failures += 1
        values.append(point.value)
        reason = stopping.reason(method, values, gap, failures)
        report = Report(len(values) - 1, _metrics(point), keep=reason is not None)
        if shows_plane:
            arrays = model(point.theta).arrays
            report = report._replace(weights=arrays["weights"][0], bias=arrays["bias"].item())
        yield Step([report], partial(model, point.theta), checkpoint=True)
    if stopping.may_separate and (yield from is_separated(point, reason == "converged")):
        reason = "separated"
    return point, reason, dict(report.metrics)


def _line_search(
    point: Point, direction: Array, slope: float, stops_at_zero: bool, may_double: bool
) -> Work[Point | None]:
    """The first point that meets Armijo's condition, or None once a gain would be only noise."""
    objective, length = point.objective, 1.0
    noise = objective.rounding(point.value)
    while -math.inf < slope < 0 and (length == 1 or -length * slope > noise):
        theta = point.theta + (direction if length == 1 else length * direction)
        if objective.penalty.l1 and stops_at_zero:
            theta[(theta * point.theta < 0) & objective.penalised] = 0.0
        trial = yield from objective.evaluate(theta)
        rise, linear = trial.value - point.value, length * slope
        # Near the optimum a whole step still improves θ when f can no longer show it.
        if rise <= _SUFFICIENT_DECREASE * linear + (noise if length == 1 else 0):
            if may_double and length == 1 and rise < _UNDERSHOOT * slope:
                return (yield from _better_of_double(trial, direction))
            return trial
        # The minimum of the parabola through what is known, kept from a tenth to a half of the way.
        share = linear / (2 * (linear - rise))
        length *= min(share, 0.5) if share > 0.1 else 0.1
        yield Step()
    return None


def _better_of_double(single: Point, direction: Array) -> Work[Point]:
    """The better of that step and twice it. An evaluation costs far less than a new Hessian."""
    objective, theta = single.objective, single.theta + direction
    if single.value <= 0.1 * objective.total_weight:  # the rows are nearly separated
        return single
    if objective.penalty.l1:
        theta[(theta * single.theta <= 0) & objective.penalised] = 0.0
    double = yield from objective.evaluate(theta)
    return double if double.value < single.value else single


def _metrics(point: Point) -> dict[str, float]:
    objective, norm = point.objective, math.sqrt(point.subgradient @ point.subgradient)
    total = objective.total_weight
    metrics = {"loss": point.value / total, "gradient_norm": norm / total}
    if objective.penalty.l1:
        metrics["nonzero_weights"] = float(np.count_nonzero(point.theta[: objective.weight_count]))
    return metrics
