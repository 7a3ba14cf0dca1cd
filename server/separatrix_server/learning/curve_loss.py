"""The log loss of scores that are piecewise-linear curves of their inputs, as calibration's are."""

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit


@jit
def curve_loss(
    left: Array,
    along: Array,
    truth: Array,
    weight: Array,
    smoothing: float,
    values: Array,
    gradient: Array,
) -> float:
    """The summed loss of the curves `values`; its gradient is added to `gradient`.

    An input lies `along` of the way from the knot `left` to the next. Both are (rows, classes).
    The targets are smoothed: the other classes share a probability of `smoothing`.
    """
    classes, loss = len(values), 0.0
    scores, odds = np.empty(classes), np.empty(classes)
    for row in range(len(truth)):
        top, total = -np.inf, 0.0
        for k in range(classes):
            low, high = values[k, left[row, k]], values[k, left[row, k] + 1]
            scores[k] = low + along[row, k] * (high - low)
            top = max(top, scores[k])
        for k in range(classes):
            odds[k] = np.exp(scores[k] - top)
            total += odds[k]
        loss += weight[row] * np.log(total)
        for k in range(classes):
            target = 1 - smoothing if k == truth[row] else smoothing / (classes - 1)
            loss -= weight[row] * target * (scores[k] - top)
            residual = weight[row] * (odds[k] / total - target)
            gradient[k, left[row, k]] += residual * (1 - along[row, k])
            gradient[k, left[row, k] + 1] += residual * along[row, k]
    return loss
