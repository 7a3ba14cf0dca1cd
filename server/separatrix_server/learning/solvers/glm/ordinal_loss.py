"""The objective of the proportional-odds model. θ is the weights w, and then the thresholds t.

A row of class k, with the score s = w · (x - centre), has the loss -log P(class k), which is

    softplus(t[k-1] - s) + softplus(s - t[k]) - log(1 - exp(t[k-1] - t[k]))

less the terms of a threshold that does not exist. The first two are the log losses of two binary
questions. The last is the same for the whole class, and grows without bound as two thresholds meet,
so no step can make them cross.
"""

import math
from functools import partial

import numpy as np

from separatrix_server.learning.chunks import Chunk, Chunks
from separatrix_server.learning.contract import Problem, Work
from separatrix_server.learning.solvers.glm.curvature import Curvature, Diagonal, Full
from separatrix_server.learning.solvers.glm.objective import Objective, Penalty
from separatrix_server.numerics.arrays import Array, dense
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.threads import blocks

MOST_FULL = 2000  # parameters in a full Hessian: a round bound on its memory
_BLOCK_VALUES = 1 << 17  # that are centred at once: 1 MB, a round figure for the cache


class OrdinalLoss(Objective):
    """The loss above, summed over a problem's rows."""

    def __init__(self, problem: Problem, penalty: Penalty, centre: Array, counts: Array) -> None:
        """`counts` (classes,) is the summed weight of each class."""
        super().__init__(penalty, len(centre), len(centre) + problem.classes - 1, problem.weight)
        self._centre, self._inner_counts = centre, counts[1:-1]
        # Rough steps for each value: a row's exponentials cost about as much as 100.
        self._chunks = Chunks.of(problem, 4 + 100 / len(centre), self.size)
        self._hessian_chunks = Chunks.of(problem, 4 + self.size / 2, self.size**2)

    def loss(self, theta: Array) -> Work[tuple[float, Array]]:
        gaps = np.diff(theta[self.weight_count :])
        if not (gaps > 0).all():
            return math.inf, np.zeros(self.size)
        value, gradient = yield from self._chunks.fold(partial(_loss_of, self._centre, theta))
        gap_slopes = -self._inner_counts / np.expm1(gaps)
        gradient[self.weight_count : -1] -= gap_slopes
        gradient[self.weight_count + 1 :] += gap_slopes
        return value - float(self._inner_counts @ np.log(-np.expm1(-gaps))), gradient

    def affordable(self, budget: float) -> type[Curvature]:
        # Roughly, BLAS adds 40 products to a Hessian while a pass of the loss handles one value.
        cost = self.size / 40 * (1 + self.size / self.rows)
        return Full if self.size <= MOST_FULL and cost <= budget else Diagonal

    def curvature(self, theta: Array, budget: float, ridge: Array | float) -> Work[Curvature]:
        full = self.affordable(budget) is Full
        chunks = self._hessian_chunks if full else self._chunks
        hessian = yield from chunks.fold(partial(_hessian_of, self._centre, theta, full))
        gaps = np.diff(theta[self.weight_count :])
        gap_curvatures = self._inner_counts / (2 * np.sinh(gaps / 2)) ** 2
        lower = np.arange(self.weight_count, self.size - 1)
        for side in (lower, lower + 1):
            hessian[(side,) * hessian.ndim] += gap_curvatures
        if not full:
            return Diagonal(hessian, ridge)
        hessian[lower, lower + 1] = hessian[lower + 1, lower] = -gap_curvatures
        return Full(hessian, ridge, exact=True)


def _loss_of(centre: Array, theta: Array, chunk: Chunk) -> tuple[float, Array]:
    """The two softplus terms, and their gradient."""
    features, gradient, loss = len(centre), np.zeros(len(theta)), 0.0
    for part in blocks(len(chunk.y), _BLOCK_VALUES // features):
        x, y, weight = chunk.cut(part)
        centred = dense(x) - centre
        scores = centred @ theta[:features]
        loss += _differentiate(scores, y, weight, theta[features:].copy(), gradient[features:])
        gradient[:features] += scores @ centred
    return loss, gradient


def _hessian_of(centre: Array, theta: Array, full: bool, chunk: Chunk) -> Array:
    """The Hessian of the softplus terms, or its diagonal. Its blocks are of w, of t, and mixed."""
    features, thresholds = len(centre), theta[len(centre) :].copy()
    of_t, mixed = np.zeros(len(thresholds)), np.zeros((len(thresholds), features))
    of_w = np.zeros((features, features) if full else features)
    for part in blocks(len(chunk.y), max(512 if full else 1, _BLOCK_VALUES // features)):
        x, y, weight = chunk.cut(part)
        z = dense(x) - centre
        _add_curvatures(z, z @ theta[:features], y, weight, thresholds, of_t, mixed)
        of_w += z.T @ z if full else np.einsum("ij,ij->j", z, z)
    return np.block([[of_w, mixed.T], [mixed, np.diag(of_t)]]) if full else np.append(of_w, of_t)


@jit
def _differentiate(
    scores: Array, y: Array, weight: Array, thresholds: Array, gradient: Array
) -> float:
    """Replace the scores with the loss's derivatives, and add to the thresholds' gradient."""
    loss = 0.0
    for i in range(len(y)):
        total = 0.0
        for k in range(max(0, y[i] - 1), min(y[i] + 1, len(thresholds))):
            sign = 1.0 if k == y[i] else -1.0
            margin = sign * (thresholds[k] - scores[i])
            odds = math.exp(-abs(margin))
            loss += weight[i] * (math.log(1 + odds) + max(-margin, 0.0))
            derivative = sign * weight[i] * (odds if margin > 0 else 1.0) / (1 + odds)
            gradient[k] -= derivative
            total += derivative
        scores[i] = total
    return loss


@jit
def _add_curvatures(
    z: Array, scores: Array, y: Array, weight: Array, thresholds: Array, of_t: Array, mixed: Array
) -> None:
    """Add to the thresholds' blocks, and multiply each row by the root of its own curvature."""
    for i in range(len(y)):
        total = 0.0
        for k in range(max(0, y[i] - 1), min(y[i] + 1, len(thresholds))):
            odds = math.exp(-abs(thresholds[k] - scores[i]))
            curvature = weight[i] * odds / (1 + odds) ** 2
            of_t[k] += curvature
            total += curvature
            for j in range(z.shape[1]):
                mixed[k, j] -= curvature * z[i, j]
        root = math.sqrt(total)
        for j in range(z.shape[1]):
            z[i, j] *= root
