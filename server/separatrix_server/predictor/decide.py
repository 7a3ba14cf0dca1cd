"""The stage that chooses a label from probabilities, and flags the rows that it is unsure of."""

from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.predictor.predictor import Adjustment, Answer, Predictor

NO_COSTS: Array = read_only(np.empty((0, 0)))


class Rule(NamedTuple):
    """How a label is chosen. With neither a positive class nor costs, a row keeps its own."""

    positive: int = -1  # of two classes, the one to answer from a probability of `threshold` up
    threshold: float = 0.0
    costs: Array = NO_COSTS  # (answered, true) classes; the label has the least expected cost
    below: float | None = None  # a row is unsure if the probability of its label is below this

    def apply(self, probabilities: Array, labels: Array, learned: Array) -> tuple[Array, Array]:
        """Each row's label, and whether it is unsure."""
        chosen, unsure = labels.astype(np.int64), np.empty(len(labels), np.bool_)
        positive, threshold, costs, below = self
        _decide(probabilities, learned, positive, threshold, costs, below or 0.0, chosen, unsure)
        return chosen, unsure


@jit
def _decide(
    probabilities: Array,
    learned: Array,
    positive: int,
    threshold: float,
    costs: Array,
    below: float,
    labels: Array,
    unsure: Array,
) -> None:
    for row in range(len(labels)):
        if positive >= 0:
            labels[row] = positive if probabilities[row, positive] >= threshold else 1 - positive
        elif len(costs):
            least = np.inf
            for answered in learned:
                cost = 0.0
                for true in range(len(costs)):
                    cost += costs[answered, true] * probabilities[row, true]
                if cost < least:
                    labels[row], least = answered, cost
        unsure[row] = probabilities[row, labels[row]] < below


class Decide(Adjustment):
    """Applies a rule. The scores and probabilities are those of the stage below."""

    def __init__(self, then: Predictor, rule: Rule) -> None:
        super().__init__(then)
        _check(then, rule)
        self.rule = rule._replace(costs=read_only(rule.costs))
        self.row_cost += rule.costs.size
        self._learned = np.array(then.learned, np.int64)

    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        below = self.then.answer(rows, scores, True, first_row)
        assert below.probabilities is not None
        labels, unsure = self.rule.apply(below.probabilities, below.labels, self._learned)
        if below.unsure is not None:
            unsure |= below.unsure
        return Answer(
            labels,
            below.ambiguous,
            below.scores,
            below.probabilities if probabilities else None,
            below.filled,
            below.unseen,
            below.unsure if self.rule.below is None else unsure,
            unreadable=below.unreadable,
        )


def _check(then: Predictor, rule: Rule) -> None:
    positive, threshold, costs, below = rule
    classes = len(then.classes)
    if not (
        then.has_probabilities
        and type(positive) is int
        and (positive == -1 or (classes == 2 and positive in (0, 1)))
        and all(type(p) is float and 0 <= p <= 1 for p in (threshold, below or 0.0))
        and costs.dtype == np.float64
        and costs.shape in ((0, 0), (classes, classes))
        and np.isfinite(costs).all()
    ):
        raise InvalidInput("its rule of decision does not fit its model")
