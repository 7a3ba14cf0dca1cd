"""Class scores from the margins of one-vs-one planes, which calibrate better than their votes.

This is pairwise coupling (Price et al., NIPS 7). The odds of a plane are exp(slope × margin), and
p(i) ∝ 1 / (1 + the summed odds against i). The score of a class is the logarithm of that.
"""

import math
from copy import copy

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.decisions import decide_by_planes, decide_by_scores
from separatrix_server.learning.model import Decision, Model
from separatrix_server.learning.models.kernel import KernelModel
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.jit import jit
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.stages import Encode, Score

# The two scores of a lone plane differ by twice its margin. Calibration then sets the true scale.
_SLOPE = 2.0


@jit
def _couple(log_odds: Array, scores: Array) -> None:
    classes = scores.shape[1]
    against = np.empty((classes, classes))
    for row in range(len(scores)):
        plane = 0
        for low in range(classes):
            against[low, low] = 0.0
            for high in range(low + 1, classes):
                against[low, high], against[high, low] = log_odds[row, plane], -log_odds[row, plane]
                plane += 1
        for own in range(classes):
            worst = total = 0.0
            for other in range(classes):
                worst = max(worst, against[own, other])
            for other in range(classes):
                total += np.exp(against[own, other] - worst)
            scores[row, own] = -worst - np.log(total)


def votes_by_pairs(model: Model) -> bool:
    """Whether a model has one-vs-one planes, for more than two classes."""
    planes = isinstance(model, LinearModel | KernelModel)
    return planes and model.settings["rule"] == "ovo" and model.score_count > 2


class Couple(Score):
    """Answers features with one-vs-one planes. A row is ambiguous where their votes are."""

    model: LinearModel | KernelModel

    def __init__(self, votes: Score, slope: float) -> None:
        if not (votes_by_pairs(votes.model) and type(slope) is float and 0 < slope < math.inf):
            raise InvalidInput("only one-vs-one planes can be coupled, at a positive slope")
        super().__init__(votes.model, votes.features, votes.classes, votes.learned)
        self.slope, self._planes = slope, len(votes.model.arrays["bias"])
        self.row_cost += 64 * self._planes  # two exponentials

    def _decide(self, x: Matrix) -> Decision:
        margins, classes = self.model.margins(x), len(self.learned)
        scores = np.empty((len(margins), classes))
        _couple(self.slope * margins, scores)
        ambiguous = decide_by_planes(margins, "ovo", classes).ambiguous
        return decide_by_scores(scores)._replace(ambiguous=ambiguous)

    def row_bytes(self, rows: Rows) -> int:
        return super().row_bytes(rows) + 2 * 8 * self._planes


def coupled(core: Predictor) -> Predictor:
    """The predictor with coupling in place of one-vs-one votes, if it has any."""
    if (
        isinstance(core, Encode)
        and isinstance(core.then, Score)
        and votes_by_pairs(core.then.model)
    ):
        changed = copy(core)
        changed.then = Couple(core.then, _SLOPE)
        changed.row_cost = changed.then.row_cost
        return changed
    return core
