"""The stage that turns a classifier's scores or probabilities into true probabilities.

    input(k) = the score of class k, or log(its probability + floor) if the model has probabilities
    score(k) = curve[k](input(k))
    probabilities = softmax(scores)

Each curve rises, and is straight between knots and beyond the outer ones. Straight curves are
Platt's method for two classes, and temperature scaling with an offset for more.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.softmax import softmax, write_softmax
from separatrix_server.predictor.predictor import Adjustment, Answer, Predictor

_MOST_KNOTS = 1000  # a bound, far above any use, on the work that an imported file can ask for
_MOST_SCORE = 1e300  # so that a huge input gives a probability of 0 or 1, and never a NaN


class Curves(NamedTuple):
    knots: Array  # (knots,) rising inputs
    values: Array  # (learned classes, knots) the score at each knot
    floor: float = 0.0  # added to a probability before its logarithm; 0 if the inputs are scores

    def apply(self, outputs: Array, learned: Array) -> tuple[Array, Array, Array]:
        """The labels, scores and probabilities for a model's (rows, classes) outputs."""
        labels = np.empty(len(outputs), np.int64)
        scores, probabilities = np.empty(outputs.shape), np.empty(outputs.shape)
        knots, values, floor = self
        _calibrate(outputs, learned, knots, values, floor, labels, scores, probabilities)
        return labels, scores, probabilities


@jit
def _calibrate(
    outputs: Array,
    learned: Array,
    knots: Array,
    values: Array,
    floor: float,
    labels: Array,
    scores: Array,
    probabilities: Array,
) -> None:
    for row in range(len(outputs)):
        for label in range(outputs.shape[1]):
            scores[row, label] = -np.inf
        best = learned[0]
        for curve, label in enumerate(learned):
            x = np.log(outputs[row, label] + floor) if floor else outputs[row, label]
            left = 0
            for knot in range(1, len(knots) - 1):
                left += x >= knots[knot]
            rise = values[curve, left + 1] - values[curve, left]
            score = values[curve, left] + rise * (x - knots[left]) / (knots[left + 1] - knots[left])
            scores[row, label] = min(score, _MOST_SCORE) if score > -_MOST_SCORE else -_MOST_SCORE
            if scores[row, label] > scores[row, best]:
                best = label
        labels[row] = best
    write_softmax(scores, probabilities)


class Calibrate(Adjustment):
    """Applies the curves. The label is the class with the highest calibrated probability."""

    def __init__(self, then: Predictor, curves: Curves) -> None:
        super().__init__(then)
        _check(then, curves)
        self.curves = Curves(read_only(curves.knots), read_only(curves.values), curves.floor)
        self.has_probabilities = True
        self.row_cost += 64 * len(self.classes)  # a logarithm and an exponential
        self._learned = np.array(then.learned, np.int64)

    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        from_scores = not self.curves.floor
        below = self.then.answer(rows, from_scores, not from_scores, first_row)
        outputs = below.scores if from_scores else below.probabilities
        assert outputs is not None
        labels, own, calibrated = self.curves.apply(outputs, self._learned)
        return Answer(
            labels,
            below.ambiguous,
            own if scores else None,
            calibrated if probabilities else None,
            *below[4:],
        )

    def probabilities_of(self, scores: Array) -> Array:
        return softmax(scores)


def _check(then: Predictor, curves: Curves) -> None:
    knots, values, floor = curves
    if not (
        knots.dtype == values.dtype == np.float64
        and knots.ndim == 1
        and 2 <= len(knots) <= _MOST_KNOTS
        and values.shape == (len(then.learned), len(knots))
        and np.isfinite(knots).all()
        and np.isfinite(values).all()
        and (knots[1:] > knots[:-1]).all()
        and (values[:, 1:] >= values[:, :-1]).all()
        and type(floor) is float
        and (0 < floor <= 1 if then.has_probabilities else floor == 0)
    ):
        raise InvalidInput("its calibration does not fit its model")
