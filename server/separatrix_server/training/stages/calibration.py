"""Fits the curves of a `Calibrate` stage to held answers, by penalised log loss.

First comes a straight curve, with one slope for all classes and an offset for each. Then each
class's curve may bend at the knots, under a normal prior around that line. So few rows give Platt's
method, and many give what isotonic regression would, but with no flat steps to tie rows together.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.curve_loss import curve_loss
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.predictor.calibrate import Curves
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.training.targets import in_effective_rows

# A vote gives a class exactly 0, where a small floor makes an outlier of the row. Naive Bayes ranks
# rows by probabilities far below any large floor. With a floor of 1 the input is nearly the
# probability itself, as in Platt's method. So each of these is tried.
_FLOORS = (1.0, 1e-2, 1e-5, 1e-300)
# More segments and wider priors follow a bent curve better, and noise too. These are round figures,
# checked with benchmarks/decisions.py. The priors are standard deviations, in log odds.
_SEGMENTS = 12
_OFFSET_PRIOR = 2.0
# Each is the prior of the bends that all classes share, and that of each class's own. The wide one
# is taken only if it lowers the objective by more than noise would: by 1 for each class, and by
# so much more. That was chosen on ten public tables, with 500 and 2,000 rows.
_NARROW_PRIOR, _WIDE_PRIOR, _LEAST_GAIN = (0.15, 0.09), (0.5, 0.3), 2
_LEAST_SLOPE = 1e-3  # of a segment, as a share of the straight curve's: the ranking is kept
_LEAST_SEGMENT = 1e-3  # as a share of the spread of the inputs
_SOLVER = {"maxiter": 200, "ftol": 1e-7}


class _Solution(NamedTuple):
    objective: float
    knots: Array
    values: Array


def _knots(inputs: Array, truth: Array) -> tuple[Array, float]:
    """Knots where rows are decided: among the inputs of the true class and of its best rival.

    With them comes the typical size of the difference between those two.
    """
    rows, others = np.arange(len(truth)), inputs.copy()
    others[rows, truth] = -np.inf
    own, rival = inputs[rows, truth], others.max(axis=1)
    spread = float(np.abs(own - rival).mean()) or 1.0
    inner = np.quantile([own, rival], np.linspace(0, 1, _SEGMENTS + 1)[1:-1])
    knots = [inputs.min()]
    for knot in (*inner, inputs.max()):
        if knot - knots[-1] > _LEAST_SEGMENT * spread:
            knots.append(knot)
    if len(knots) == 1:
        knots.append(knots[0] + max(spread, abs(knots[0])))
    return np.array(knots), spread


class _CurveProblem:
    """The penalised log loss of curves on (rows, classes) inputs, and its minimum."""

    def __init__(self, inputs: Array, truth: Array, weight: Array) -> None:
        self._knots, self._spread = _knots(inputs, truth)
        self._widths, self._classes = np.diff(self._knots), inputs.shape[1]
        left = np.searchsorted(self._knots[1:-1], inputs, side="right")
        along = (inputs - self._knots[left]) / self._widths[left]
        weight = in_effective_rows(weight)  # so that the priors suit any unit of weight
        # As in Platt's method, n rows can vouch for no more than (n + 1) / (n + 2). Without that
        # smoothing, rows that are all right would ask for an infinite slope.
        smoothing = 1 / (weight.sum() + 2)
        left, along = np.ascontiguousarray(left), np.ascontiguousarray(along)
        self._rows = left, along, truth, weight, smoothing
        # A curve is held at the middle knot, so that its offset and its slope are nearly unrelated.
        self._middle = len(self._knots) // 2

    def _values(self, offsets: Array, rises: Array) -> Array:
        values = np.zeros((self._classes, len(self._knots)))
        values[:, 1:] = np.cumsum(rises, axis=-1)
        values += (offsets - values[:, self._middle])[:, None]
        return values

    def _loss(self, offsets: Array, rises: Array) -> tuple[float, Array, Array]:
        """The loss with the offsets' prior, and its gradients for the offsets and the rises."""
        values = self._values(offsets, rises)
        by_value = np.zeros_like(values)
        loss = curve_loss(*self._rows, values, by_value)
        by_offset = by_value.sum(axis=1)
        by_value[:, self._middle] -= by_offset
        by_rise = np.cumsum(by_value[:, :0:-1], axis=1)[:, ::-1]
        prior_gradient = offsets / _OFFSET_PRIOR**2
        return loss + float(prior_gradient @ offsets) / 2, by_offset + prior_gradient, by_rise

    @cached_property
    def _straight(self) -> tuple[Array, float]:
        """The offsets and the one slope."""
        from scipy.optimize import minimize

        unit = self._widths / self._spread

        def objective(point: Array) -> tuple[float, Array]:
            loss, by_offset, by_rise = self._loss(point[:-1], point[-1] * unit)
            return loss, np.append(by_offset, by_rise.sum(axis=0) @ unit)

        start = np.append(np.zeros(self._classes), 1.0)
        bounds = [(None, None)] * self._classes + [(_LEAST_SLOPE, None)]
        best = minimize(objective, start, jac=True, bounds=bounds, options=_SOLVER).x
        return best[:-1], best[-1] / self._spread

    def solve(self, shared_prior: float, own_prior: float) -> _Solution:
        from scipy.optimize import minimize

        offsets, slope = self._straight
        straight, classes = slope * self._widths, self._classes

        def objective(point: Array) -> tuple[float, Array]:
            rises = point[classes:].reshape(classes, -1)
            loss, by_offset, by_rise = self._loss(point[:classes], rises)
            shared = rises.mean(axis=0)
            bend, own = (shared - straight) / shared_prior, (rises - shared) / own_prior
            loss += (bend @ bend + (own * own).sum()) / 2
            by_rise = by_rise + bend / (shared_prior * classes) + own / own_prior
            return loss, np.append(by_offset, by_rise)

        start = np.append(offsets, np.tile(straight, classes))
        bounds = [(None, None)] * classes + [(_LEAST_SLOPE * r, None) for r in start[classes:]]
        best = minimize(objective, start, jac=True, bounds=bounds, options=_SOLVER)
        values = self._values(best.x[:classes], best.x[classes:].reshape(classes, -1))
        # Beyond the held inputs a curve goes on at the straight slope, and not at that of its last
        # segment, which may rest on few rows.
        reach = self._knots[-1] - self._knots[0]
        knots = np.concatenate([self._knots[:1] - reach, self._knots, self._knots[-1:] + reach])
        values = np.hstack([values[:, :1] - slope * reach, values, values[:, -1:] + slope * reach])
        return _Solution(best.fun, knots, values)


def fit_curves(held: HeldAnswers, learned: Array, are_probabilities: bool) -> Curves:
    """Curves for the classes `learned`, which include that of every held row."""
    outputs, truth = held.outputs[:, learned], np.searchsorted(learned, held.truth)
    floors = _FLOORS if are_probabilities else (0.0,)

    def fitted(floor: float) -> tuple[_Solution, _CurveProblem, float]:
        problem = _CurveProblem(np.log(outputs + floor) if floor else outputs, truth, held.weight)
        return problem.solve(*_WIDE_PRIOR), problem, floor

    wide, problem, floor = min(map(fitted, floors), key=lambda fit: fit[0].objective)
    narrow = problem.solve(*_NARROW_PRIOR)
    best = wide if narrow.objective - wide.objective > _LEAST_GAIN + len(learned) else narrow
    return Curves(read_only(best.knots), read_only(best.values), floor)
