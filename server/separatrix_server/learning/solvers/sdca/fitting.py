"""A first fit on text: the choice of c, the ascent to the optimum, and the rows that are kept."""

from functools import partial

import numpy as np
from scipy.special import log_softmax

from separatrix_server.learning.contract import (
    Fit,
    HeldProbabilities,
    Outcome,
    Problem,
    Report,
    Step,
    Work,
)
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.correctable import CorrectableModel, Kept, Moves
from separatrix_server.learning.solvers.sdca.ascent import Ascent, TrainingSet, cost_per_c
from separatrix_server.learning.solvers.sdca.basis import Basis
from separatrix_server.learning.solvers.sdca.penalty import choose_penalty
from separatrix_server.numerics.arrays import Array

# A fit with a given c ends once no step moves a score by more than this, which leaves probabilities
# within 0.001 of the optimum. A chosen c is itself only good to a factor of two, which moves scores
# by tenths, so there it is enough that the typical step is this small.
_FINE, _ROUGH = 1e-3, 0.05
# A model keeps this share of its training values, within these bounds: 2 to 32 MB. They are round
# figures, which trade an update's fidelity against its time and the model's size.
_KEPT_SHARE, _FEWEST_KEPT, _MOST_KEPT = 0.2, 1 << 18, 1 << 22


def sample_rows(rows: TrainingSet, errors: Array, count: int, seed: int) -> Kept:
    """About `count` rows that stand for all, each weighted by the inverse of its chance.

    `errors` is how much probability each row's class lacks. Rows near a boundary are the ones that
    an update could push over it, so they are likelier, and so are those of small classes.
    """
    errors = errors.clip(0, 1)
    odds = (errors + errors.mean() + 1e-9) / np.sqrt(np.bincount(rows.y)[rows.y])
    chances = np.ones(len(odds))
    if count < len(odds):
        chances = odds * (count / odds.sum())
        for _ in range(4):  # what is cut off at 1 goes to the others
            chances = np.minimum(1, chances * (count / chances.sum()))
    drawn = np.flatnonzero(np.random.default_rng(seed % 2**63).random(len(odds)) < chances)
    return Kept.of(rows.x[drawn], np.full(len(drawn), -1), rows.weight[drawn] / chances[drawn])


class TextFit:
    """A first fit. Its `c` is in the caller's units, and the ascent's is called the cost."""

    def __init__(self, problem: Problem, c: float | None) -> None:
        self._problem, self._basis = problem, Basis.of(problem.x, problem.weight, problem.schema)
        rows = TrainingSet(self._basis.rows(problem.x), problem.y, problem.weight)
        self._ascent = Ascent.first(rows, self._basis, problem.classes, problem.seed)
        self._cost_per_c = cost_per_c(problem.classes)
        self._is_given, self.c = c is not None, c or 1.0
        self.held: HeldProbabilities | None = None  # from the choice of c

    def settle_penalty(self) -> Work[None]:
        """Choose c, unless the caller gave it."""
        if not self._is_given:
            cost, self._ascent, self.held = yield from choose_penalty(
                self._problem, self._basis, self._ascent, self._snapshot
            )
            self.c = cost / self._cost_per_c

    def solve(self, most_passes: int) -> Fit:
        """Ascend on all the rows, for at most so many passes."""
        ascent, cost = self._ascent, self.c * self._cost_per_c
        ascent.learn_from(np.arange(len(self._problem.y)))
        total, least = self._problem.weight.sum(), (_FINE if self._is_given else _ROUGH) / 10
        for iteration in range(1, most_passes + 1):
            seen = yield from ascent.make_pass(cost, least)
            settled = seen.largest_change < _FINE if self._is_given else seen.change < _ROUGH
            is_last = settled or iteration == most_passes
            report = Report(iteration, {"loss": seen.loss / total}, keep=is_last)
            yield Step([report], partial(self._snapshot, ascent, cost), checkpoint=True)
            if is_last:
                break
            yield from ascent.revisit(cost, least)
        model = self._snapshot(ascent, cost, copy=False)
        return Outcome(model, "converged" if settled else "iteration_limit", report.metrics)

    def _snapshot(self, ascent: Ascent, cost: float, copy: bool = True) -> Model:
        errors = ascent.alpha.max(axis=1) / (cost * ascent.rows.weight)
        weights = ascent.weights.copy() if copy else ascent.weights
        return self._model(weights, errors, cost / self._cost_per_c)

    def adopt(self, model: Model) -> Model:
        """Convert another solver's model to the form that takes corrections."""
        weights, bias = model.arrays["weights"], model.arrays["bias"]
        if len(bias) == 1:
            weights, bias = np.vstack([-weights, weights]) / 2, np.append(-bias, bias) / 2
        ascent, y = self._ascent, self._problem.y
        ascent.weights = np.ascontiguousarray(self._basis.basis_weights(weights, bias))
        logs = log_softmax(ascent.scores(np.arange(len(y))), axis=1)
        return self._model(ascent.weights, -np.expm1(logs[np.arange(len(y)), y]), self.c)

    def _model(self, weights: Array, errors: Array, c: float) -> Model:
        rows = self._ascent.rows
        values = np.clip(_KEPT_SHARE * rows.x.nnz, _FEWEST_KEPT, _MOST_KEPT)
        count = max(1, int(values * len(rows.y) / rows.x.nnz))
        parts = self._basis, sample_rows(rows, errors, count, self._problem.seed), Moves()
        return CorrectableModel.of(weights, np.arange(weights.shape[1]), parts, float(c), count)
