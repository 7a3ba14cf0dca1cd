"""The scores that boosting's members give the rows, and the residuals and losses of those."""

import numpy as np

from separatrix_server.learning.solvers.boosting.binning import Bins
from separatrix_server.learning.solvers.boosting.stopping import Plan
from separatrix_server.learning.solvers.boosting.workspace import TrainingSet
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_vectorised
from separatrix_server.numerics.softmax import cross_entropy, exp, log1p, softmax
from separatrix_server.numerics.threads import blocks, in_threads

_TASK_SCORES = 50_000  # whose softmax repays a hand-off to another thread; a round figure


class Members:
    """Models that grow side by side. Each starts at the log of its classes' shares."""

    def __init__(self, plan: Plan, bins: Bins, classes: int) -> None:
        y, weight, learns = plan.y, plan.weight, plan.learns
        totals = np.array([np.bincount(y, weight * own, classes) for own in learns])
        biases = np.log(totals) - np.log(totals[:, :1])
        self.bias: Array = biases[: plan.kept].mean(0)
        labels = np.arange(1 if classes == 2 else 0, classes, dtype=np.int32)
        scores = np.repeat(biases[:, labels].reshape(-1, 1), len(y), axis=1)
        self.kept_labels = np.tile(labels, plan.kept)
        lines = np.tile(labels, len(learns)), np.empty_like(scores), scores
        self.data = TrainingSet(bins, y, weight, learns, *lines)
        self._plan, self._total = plan, totals.sum()
        # Each row's loss is kept only if held rows will want it, or if a softmax needs the room.
        self._losses = np.empty((len(learns), len(y) if len(plan.held) or classes > 2 else 0))
        self._tasks = blocks(len(y), max(256, _TASK_SCORES // len(scores)))

    def update(self) -> float:
        """Bring the residuals up to date with the scores, and return the training loss."""
        return float(sum(in_threads(self._update_rows, self._tasks)) / self._total)

    def _update_rows(self, rows: slice) -> float:
        data = self.data
        arrays = data.scores, data.residuals, data.y, data.weights, data.learns
        return _set_residuals(*arrays, rows, self._losses)

    def held_losses(self) -> Array:
        """The log loss of each held row, by the member that holds it."""
        return self._losses[self._plan.holders, self._plan.held]

    def held_probabilities(self) -> Array:
        """The (held rows, classes) probabilities, each row's by the member that holds it."""
        by_member = self.data.scores.reshape(len(self._losses), -1, len(self.data.y))
        found = by_member[self._plan.holders, :, self._plan.held]
        return softmax(np.hstack([np.zeros_like(found), found]) if found.shape[1] == 1 else found)


@jit_vectorised
def _set_residuals(
    scores: Array,
    residuals: Array,
    y: Array,
    weights: Array,
    learns: Array,
    rows: slice,
    losses: Array,
) -> float:
    """Set these rows' residuals and losses, and return the weighted sum of those learned."""
    lines, total = len(scores) // len(learns), 0.0
    for member in range(len(learns)):
        loss = losses[member, rows] if losses.size else np.empty(rows.stop - rows.start)
        if lines == 1:
            _set_binary_residuals(y[rows], scores[member, rows], residuals[member, rows], loss)
        else:
            for line in range(member * lines, (member + 1) * lines):
                source, target = scores[line, rows], residuals[line, rows]
                for row in range(len(source)):
                    target[row] = source[row]
            own = residuals[member * lines :][:lines]
            cross_entropy(own, y, rows, losses[member])
            for row in range(rows.start, rows.stop):
                own[np.uint64(y[np.uint64(row)]), np.uint64(row)] -= 1
        weight, is_learned = weights[rows], learns[member, rows]
        for row in range(len(loss)):
            total += weight[row] * loss[row] * is_learned[row]
    return total


@jit_vectorised
def _set_binary_residuals(y: Array, scores: Array, residuals: Array, losses: Array) -> None:
    """Set the residuals and losses of two classes, of which the first has the score 0."""
    for row in range(len(y)):
        score = scores[row]
        odds = exp(-abs(score))  # of the less likely class
        residuals[row] = (1.0 if score > 0 else odds) / (1 + odds) - y[row]
        losses[row] = max(-score if y[row] else score, 0.0) + log1p(odds)
