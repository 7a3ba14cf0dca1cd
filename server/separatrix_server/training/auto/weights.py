"""Weighs the members of a blend by their out-of-fold answers.

    score(class) = log share(class) + Σ weight[m] · (log p[m](class) − log share(class))

The shares are those of the classes among the training rows, so members that know nothing fade to
them. The weights are non-negative, and minimise the log loss of the softmax of these scores, which
is convex in them. They need not add up to 1, so fitting them also calibrates the blend.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.blend import LEAST_PROBABILITY
from separatrix_server.training.targets import in_effective_rows

# A penalty on the summed log loss draws the weights towards being equal, and their sum towards 1.
# So few rows give a plain average, and many rows are believed. On sixteen real tables, the test
# loss was level within 0.1% for the first from 3 to 50, and for the second from 1 to 300.
_EQUALITY, _UNIT_SUM = 20.0, 5.0
_MOST_STEPS, _TOLERANCE = 30, 1e-3  # of Newton's method; the second is in summed log loss
# What a member must take off the log loss, as a share of it: this much to be kept at all, and this
# much more for each unit of its `row_cost`, which is 0.1% for about a tenth of a millisecond.
# Both are round figures.
_LEAST_GAIN, _GAIN_FOR_COST = 2e-4, 1e-9
_LEAST_WEIGHT = 1e-3  # a blend has a member even if none is better than the shares
_RESAMPLES = 8  # parts of the rows, over which a named metric's gain is to be steady


def price(row_cost: Array | int) -> Array | float:
    """The share of the log loss that a model must take off, to repay its time to answer."""
    return _LEAST_GAIN + _GAIN_FOR_COST * row_cost


class Pool:
    """The members' answers to the same held rows."""

    def __init__(self, answers: Sequence[Array], y: Array, weight: Array, shares: Array) -> None:
        """Each of `answers` is (rows, classes) probabilities."""
        self._y, self._prior = y, np.log(shares)
        self._weight = in_effective_rows(weight)
        # (members, classes, rows), since numpy sums quickly over a leading axis.
        self._evidence = np.empty((len(answers), len(shares), len(y)))
        for own, probabilities in zip(self._evidence, answers, strict=True):
            np.log(np.maximum(probabilities.T, LEAST_PROBABILITY), out=own)
            own -= self._prior[:, None]
        self._rows = np.arange(len(y))

    def _log_probabilities(self, weights: Array) -> Array:
        scores: Array = np.tensordot(weights, self._evidence, 1) + self._prior[:, None]
        scores -= scores.max(axis=0)
        scores -= np.log(np.exp(scores).sum(axis=0))
        return scores

    def probabilities(self, weights: Array) -> Array:
        """(rows, classes) for the blend with these weights."""
        return np.ascontiguousarray(np.exp(self._log_probabilities(weights)).T)

    def losses(self, weights: Array) -> Array:
        """Each row's log loss, times its weight."""
        losses: Array = -self._weight * self._log_probabilities(weights)[self._y, self._rows]
        return losses

    def losses_alone(self) -> Array:
        """(members, rows): `losses` for each member by itself."""
        return -self._weight * (self._evidence[:, self._y, self._rows] + self._prior[self._y])

    def _derivatives(self, weights: Array, among: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of the summed log loss, by the weights of some members."""
        probabilities, centred = np.exp(self._log_probabilities(weights)), self._evidence[among]
        centred -= np.einsum("mcr,cr->mr", centred, probabilities)[:, None]
        gradient = -centred[:, self._y, self._rows] @ self._weight
        centred *= np.sqrt(probabilities * self._weight)
        flat = centred.reshape(len(among), -1)
        return gradient, flat @ flat.T

    def _fit(self, among: Array) -> tuple[Array, Array]:
        """The best weights, which are 0 but for some members, and the Hessian for those."""
        count, weights = len(among), np.zeros(len(self._evidence))
        penalty = _EQUALITY * (np.eye(count) - 1 / count) + _UNIT_SUM
        weights[among] = 1 / count

        def objective(weights: Array) -> float:
            away = weights[among] - 1 / count
            return float(self.losses(weights).sum() + away @ penalty @ away / 2)

        value = objective(weights)
        for _ in range(_MOST_STEPS):
            gradient, hessian = self._derivatives(weights, among)
            gradient, hessian = gradient + penalty @ (weights[among] - 1 / count), hessian + penalty
            # With hessian = RᵀR, the least of the quadratic model is a least-squares problem.
            root, step = cholesky(hessian), np.zeros(len(weights))
            target = root @ weights[among] - solve_triangular(root, gradient, trans="T")
            step[among] = nnls(root, target)[0] - weights[among]
            while (gain := -gradient @ step[among]) > _TOLERANCE:
                if (lower := objective(weights + step)) < value:
                    break
                step /= 2
            if gain <= _TOLERANCE:
                break
            weights, value = np.maximum(weights + step, 0), lower
        return weights, hessian

    def weights(self, row_costs: Array) -> Array:
        """The weights, which are 0 for the members that do not repay their time to answer."""
        among = np.arange(len(row_costs))
        while True:
            weights, hessian = self._fit(among)
            # How far the quadratic model's least rises when one weight is held at 0.
            gains = weights[among] ** 2 / (2 * np.diag(np.linalg.inv(hessian)))
            prices = self.losses(weights).sum() * price(row_costs[among])
            if len(among) == 1 or (gains > prices).all():
                weights[among] = np.maximum(weights[among], _LEAST_WEIGHT)
                return weights
            among = np.delete(among, np.argmax(prices - gains))

    def by_metric(self, weights: Array, metric: Metric, weight: Array) -> Array:
        """These weights, or those of fewer members if that is clearly better by the metric.

        A metric such as accuracy moves in steps, and weights fitted to it would follow its noise.
        So it only chooses among calibrated blends: of all the members, all but one, and each alone.
        """
        parts = [self._rows[part::_RESAMPLES] for part in range(min(_RESAMPLES, len(self._rows)))]

        def losses(weights: Array) -> Array:
            answers = self.probabilities(weights)
            return np.array([metric.loss(self._y[p], weight[p], answers[p]) for p in parts])

        kept, usual = np.flatnonzero(weights), losses(weights)
        subsets = [np.array([member]) for member in range(len(weights))]
        subsets += [np.delete(kept, place) for place in range(len(kept)) if len(kept) > 2]
        best, most = weights, 0.0
        for other, _ in map(self._fit, subsets):
            gains = usual - losses(other)
            clear_gain = gains.mean() - 2 * gains.std() / np.sqrt(max(1, len(parts) - 1))
            if other.any() and clear_gain > most:
                best, most = other, clear_gain
        return best
