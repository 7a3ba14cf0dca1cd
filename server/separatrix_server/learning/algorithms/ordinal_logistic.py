"""Ordinal logistic regression: one plane, cut into ordered classes by increasing thresholds.

    P(class ≤ k | x) = sigmoid(thresholds[k] - w · x)

It minimises Σ weight × -log P(the row's class | x) + |w|² / 2c, or with no penalty the sum alone.
This is the proportional-odds model of McCullagh, "Regression models for ordinal data" (1980).
`weights` is (1, features), and `thresholds` is (classes - 1,).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.class_moments import gather_moments, moments_memory, require_finite
from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    Outcome,
    Problem,
    Shape,
    with_snapshot,
)
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.ordinal import OrdinalModel
from separatrix_server.learning.solvers.glm import methods
from separatrix_server.learning.solvers.glm.descent import minimise
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.learning.solvers.glm.ordinal_loss import MOST_FULL, OrdinalLoss
from separatrix_server.learning.solvers.glm.stopping import Stopping, notes_on
from separatrix_server.numerics.arrays import Array


@dataclass(frozen=True)
class Params:
    penalty: str
    c: float
    tolerance: float | None
    max_iterations: int

    def __post_init__(self) -> None:
        if self.penalty == "l1":
            raise InvalidInput("the penalty of ordinal_logistic is l2 or none, not l1")


def fit(problem: Problem, params: Params) -> Fit:
    moments = yield from gather_moments(problem, squares=True)
    pooled, counts = moments.pooled(), moments.counts
    require_finite(pooled.squares[0])
    centre = pooled.means[0]
    objective = OrdinalLoss(problem, Penalty.named(params.penalty, params.c), centre, counts)

    def model(theta: Array) -> Model:
        weights, thresholds = np.split(theta, [len(centre)])
        arrays = {"weights": weights[None], "thresholds": thresholds + centre @ weights}
        return OrdinalModel(arrays | {"bias": np.zeros(1)}, {})

    method = (methods.Newton if methods.hessian_is_cheap(objective) else methods.Lbfgs)(objective)
    stopping = Stopping(params.tolerance, params.max_iterations, params.penalty == "none")
    # With no weights, the best thresholds are the log odds of the classes up to each.
    odds = np.cumsum(counts)[:-1] / np.cumsum(counts[::-1])[-2::-1]
    start = np.append(np.zeros(len(centre)), np.log(odds))
    point, reason, metrics = yield from with_snapshot(
        minimise(method, start, stopping, model), partial(model, start)
    )
    return Outcome(model(point.theta), reason, metrics, notes_on(reason))


def memory(shape: Shape, params: Params) -> int:
    size = shape.features + shape.classes
    vectors = methods.vector_count(size) * size
    return moments_memory(shape, 2) + 8 * (vectors + 8 * min(size, MOST_FULL) ** 2)


ALGORITHM = Algorithm(Params, fit, memory, target="ordered_classes")
