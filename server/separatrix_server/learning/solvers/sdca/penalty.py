"""Chooses c on held rows, so that confidence matches accuracy.

It takes the c with the least log loss, and moves it as little as it must to bring the mean
confidence up to, and not above, the accuracy. Log loss alone wants too little confidence where some
labels are wrong, since it pays dearly for each of those, and too much on a few easy rows.

The fits go from a strong penalty to ever weaker ones, each starting from the last. They need not
converge, so the whole path costs less than one fit.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from separatrix_server.learning.contract import HeldProbabilities, Problem, Step, Work
from separatrix_server.learning.model import Model
from separatrix_server.learning.solvers.sdca.ascent import Ascent, scores_of
from separatrix_server.learning.solvers.sdca.basis import Basis
from separatrix_server.numerics.arrays import Array

# The values tried, for rows of unit length and weight. Confidence rises only as log c, so ten rows
# of each class can need a million. The steps are coarse, since the loss is smooth in log c.
_FIRST, _RATIO, _STEPS = 0.25, 8.0, 9
# Round figures, which trade the precision of the choice against its time.
_FOLDS, _ENOUGH_HELD = 5, 1000  # so many rows tell an accuracy to within about three points
_LEAST_GAIN = 0.002  # in the mean held loss, for a step to be worth the slower fit
_PASSES, _MOST_PASSES, _SETTLED = 2, 3, 0.5
_SHORTFALL = 0.02  # of confidence below accuracy, which is left as it is
_LEAST_MOVE = 0.01
_MOST_KEPT_ANSWERS = 2**19  # probabilities for each step: a round bound on their memory
_UNTRIED = 100.0  # the choice where no row can be held out


class _Fold(NamedTuple):
    """An ascent on some of the rows, and the held rows that score it."""

    ascent: Ascent
    x: csr_array  # in the basis
    rows: Array  # those of `x` that are held
    y: Array  # of the held rows, as is the next
    weight: Array

    def log_probabilities(self) -> Array:
        """The logarithms of the held rows' probabilities."""
        logs: Array = log_softmax(scores_of(self.x, self.rows, self.ascent.weights), axis=1)
        return logs

    def sums(self, logs: Array) -> Array:
        """The held rows' loss, confidence and right answers, each summed by weight."""
        losses = -logs[np.arange(len(self.y)), self.y]
        confidences, is_right = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == self.y
        return np.array([losses, confidences, is_right]) @ self.weight


def _loss_and_excess(folds: list[_Fold], logs: list[Array]) -> tuple[float, float]:
    """The mean held loss, and by how much the mean confidence exceeds the accuracy."""
    total, count = sum(f.weight.sum() for f in folds), sum(len(f.rows) for f in folds)
    loss, confidence, accuracy = np.sum(list(map(_Fold.sums, folds, logs)), axis=0) / total
    # Laplace's rule of succession: twenty right answers of twenty do not show an accuracy of 1.
    return loss, confidence - (accuracy * count + 1) / (count + 2)


def _folds(problem: Problem, basis: Basis, start: Ascent) -> list[_Fold]:
    """The fewest folds that hold enough rows. No fold holds a class that it cannot learn."""
    if held := problem.held:
        ascent = start.copy_on(start.active)
        return [_Fold(ascent, basis.rows(held.x), np.arange(len(held.y)), held.y, held.weight)]
    folds = list[_Fold]()
    for train, rows in reversed(problem.splitter.folds(_FOLDS)):  # by time, the latest first
        rows = rows[np.isin(problem.y[rows], problem.y[train])]
        if len(rows) and len(np.unique(problem.y[train])) > 1:
            x, y, weight = start.rows.x, problem.y[rows], problem.weight[rows]
            folds.append(_Fold(start.copy_on(train), x, rows, y, weight))
        if sum(len(fold.rows) for fold in folds) >= _ENOUGH_HELD:
            break
    return folds


def _least_loss(losses: list[float]) -> float:
    """The step with the least loss, refined by the parabola through it and its neighbours."""
    best = int(np.argmin(losses))
    if best in (0, len(losses) - 1):
        return float(best)
    before, middle, after = losses[best - 1 : best + 2]
    return best + (before - after) / (2 * (before - 2 * middle + after))


def _best_step(losses: list[float], excesses: list[float]) -> float:
    """The chosen c, as a fractional place among the steps."""
    rising = np.maximum.accumulate(excesses) + 1e-9 * np.arange(len(excesses))
    lowest, highest = np.interp([-_SHORTFALL, 0], rising, np.arange(len(rising)))
    return float(np.clip(_least_loss(losses), lowest, highest))


def choose_penalty(
    problem: Problem, basis: Basis, start: Ascent, snapshot: Callable[[Ascent, float], Model]
) -> Work[tuple[float, Ascent, HeldProbabilities | None]]:
    """Return c to two digits, a state from which to fit all the rows, and held answers at c."""
    unit = 1 / float(np.mean(problem.weight * start.norms))
    if not (folds := _folds(problem, basis, start)):
        return float(f"{_UNTRIED * unit:.2g}"), start, None
    ascent, losses, excesses = folds[0].ascent, list[float](), list[float]()
    rows, answers = np.concatenate([fold.rows for fold in folds]), list[Array]()
    kept = slice(None, None, 1 + len(rows) * problem.classes // _MOST_KEPT_ANSWERS)
    for step in range(_STEPS):
        c = _FIRST * _RATIO**step * unit
        for fold in folds:
            for count in range(1, _MOST_PASSES + 1):
                seen = yield from fold.ascent.make_pass(c, _LEAST_MOVE)
                if count >= _PASSES and seen.change < _SETTLED:
                    break
        logs = [fold.log_probabilities() for fold in folds]
        answers.append(np.concatenate(logs)[kept].astype(np.float32))
        loss, excess = _loss_and_excess(folds, logs)
        is_least = bool(losses) and loss > losses[-1] - _LEAST_GAIN
        losses.append(loss)
        excesses.append(excess)
        yield Step(snapshot=partial(snapshot, ascent, c))
        if excess >= 0 or (is_least and excess >= -_SHORTFALL):
            break
    best = _best_step(losses, excesses)
    # Scores are nearly linear in log c, so those between two steps lie between theirs.
    between = np.tensordot(np.maximum(0, 1 - np.abs(np.arange(len(answers)) - best)), answers, 1)
    held = None if problem.held else HeldProbabilities(rows[kept], np.exp(between))
    return float(f"{_FIRST * _RATIO**best * unit:.2g}"), ascent, held
