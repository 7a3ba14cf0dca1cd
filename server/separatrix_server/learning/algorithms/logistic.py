"""Logistic regression: a sigmoid of one plane for two classes, otherwise a softmax."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Work, offering
from separatrix_server.learning.fitting import Algorithm, Fit, Outcome, Problem, Shape
from separatrix_server.learning.likelihood.columns import narrowed, spread
from separatrix_server.learning.likelihood.descent import Descent, notes_on
from separatrix_server.learning.likelihood.directions import (
    GradientDescent,
    Lbfgs,
    Method,
    Newton,
    history_length,
)
from separatrix_server.learning.likelihood.log_loss import MOST_PER_PLANE, MOST_WHOLE, LogLoss
from separatrix_server.learning.likelihood.memory import (
    MOST_REMEMBERED,
    Memory,
    diagonal_of,
)
from separatrix_server.learning.likelihood.objective import Penalty, Point
from separatrix_server.learning.likelihood.passes import Origin
from separatrix_server.learning.likelihood.stochastic import StochasticDescent
from separatrix_server.learning.model import Array, Model
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.moments import gather_moments, require_finite


@dataclass(frozen=True)
class Params:
    penalty: str
    c: float
    solver: str
    tolerance: float | None
    max_iterations: int
    learning_rate: float | None

    def __post_init__(self) -> None:
        if self.learning_rate is not None and self.solver not in ("gd", "sgd"):
            raise InvalidInput("learning_rate needs the solver gd or sgd; the others have none")


def _fit(problem: Problem, params: Params) -> Fit:
    features = problem.x.shape[1]
    objective, memory = yield from _prepare(problem, Penalty.named(params.penalty, params.c))
    method = _method(objective, params, problem.seed)

    def model(theta: Array, curvature: Array | None = None) -> Model:
        if curvature is None:
            curvature = method.curvature.loss if method.curvature else memory.curvature
        if objective.size > MOST_REMEMBERED:
            curvature = diagonal_of(curvature)
        return _model(theta, memory._replace(curvature=curvature), features)

    may_separate = params.penalty == "none" and problem.parent is None
    descent = Descent(
        objective, method, model, params.tolerance, params.max_iterations, may_separate
    )
    point, reason, metrics = yield from descent.run(_start(problem, objective, memory))
    curvature = yield from offering(
        _final_curvature(problem, objective, method, point), partial(model, point.theta)
    )
    return Outcome(model(point.theta, curvature), reason, metrics, notes_on(reason))


def _prepare(problem: Problem, penalty: Penalty) -> Work[tuple[LogLoss, Memory]]:
    """The objective, and the memory of all rows so far, with a first guess at its curvature."""
    parent = problem.parent
    earlier = Memory.of(parent, problem.x.shape[1]) if parent else None
    problem, columns = narrowed(problem, penalty.l1, earlier.columns if earlier else None)
    moments = yield from gather_moments(problem, squares=True)
    pooled = moments.pooled()
    require_finite(pooled.squares[0], columns)
    earlier = earlier.widened(columns) if earlier else None
    centre = earlier.centre if earlier else pooled.means[0]
    objective = LogLoss(problem, penalty, Origin.at(centre, pooled, problem.weight))
    if parent and earlier:
        objective.anchor = earlier.anchor(problem, objective)
        moments.absorb(earlier.moments(parent.positions, problem.classes))
    total = moments.counts.sum()
    variances = moments.squares.sum(axis=0) / total
    guess = np.append(variances, 1).repeat(objective.planes) * (total / (2 * problem.classes))
    return objective, Memory(columns, centre, moments.counts, moments.means, variances, guess)


def _start(problem: Problem, objective: LogLoss, memory: Memory) -> Array:
    if objective.anchor:
        return objective.anchor.theta
    theta, priors = np.zeros(objective.size), np.log(memory.counts)
    theta[objective.weights :] = np.diff(priors) if problem.classes == 2 else priors - priors.mean()
    return theta


def _method(objective: LogLoss, params: Params, seed: int) -> Method:
    if params.solver == "gd":
        return GradientDescent(objective, params.learning_rate)
    if params.solver == "sgd":
        return StochasticDescent(objective, params.learning_rate, seed)
    hessian_is_free = objective.rows * objective.size**2 < 4e6
    hessian_is_needed = params.penalty == "l1" and objective.size <= MOST_WHOLE
    if params.solver == "newton" or (
        params.solver == "auto" and (hessian_is_free or hessian_is_needed)
    ):
        return Newton(objective)
    return Lbfgs(objective)


def _final_curvature(
    problem: Problem, objective: LogLoss, method: Method, point: Point
) -> Work[Array]:
    """The curvature to remember. The solver's last will do if it is recent and whole enough."""
    whole, last, anchor = objective.size <= MOST_REMEMBERED, method.curvature, objective.anchor
    if anchor and anchor.replay and problem.parent:
        # Stand-ins count once, for the class that they came with, or updates would ever stiffen.
        if len(problem.parent.positions) == problem.classes:
            objective.anchor, last = anchor._replace(replay=None), None
    if last and method.curvature_at < 1.1 * point.value and (last.loss.ndim == 2 or not whole):
        return last.loss
    return (yield from objective.curvature(point.theta, math.inf if whole else 0)).loss


def _model(theta: Array, memory: Memory, features: int) -> LinearModel:
    theta = theta.reshape(len(memory.columns) + 1, -1)
    bias = theta[-1] - memory.centre @ theta[:-1]
    arrays = {
        "weights": spread(theta[:-1].T, memory.columns, features),
        "bias": bias - bias.mean() if len(bias) > 1 else bias,
        **memory._asdict(),
    }
    return LinearModel(arrays, {"rule": "logistic", "classes": len(memory.counts)})


def _memory(shape: Shape, params: Params) -> int:
    planes = 1 if shape.classes == 2 else shape.classes
    used = min(shape.features, shape.stored_bytes // 12) if shape.sparse else shape.features
    size = (used + 1) * planes
    vectors = (2 * history_length(size) + 12) * size + 4 * shape.classes * used
    hessians = 4 * min(size, MOST_WHOLE) ** 2 + min(size * used, MOST_PER_PLANE)
    return 8 * (vectors + hessians + (planes + 4) * shape.features + 2 * shape.rows) + min(
        shape.stored_bytes // 2, 1 << 28
    )


ALGORITHM = Algorithm(Params, _fit, _memory, takes_sparse=True, updatable=True)
