"""Logistic regression: a sigmoid of one plane for two classes, otherwise a softmax.

    minimise  Σ weight × -log P(the row's class | x) + penalty(weights) / c

The penalty is |w|² / 2, |w|₁ or none. The model has `weights` (planes, features) and `bias`
(planes,). See Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 4.4.
This file poses the problem and picks a method from `solvers.glm`, which works on centred columns.
A table with text goes to `solvers.sdca`, which also chooses c if it is unset.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.class_moments import gather_moments, require_finite
from separatrix_server.learning.contract import (
    SMALL_WEIGHTS,
    Algorithm,
    Fit,
    Outcome,
    Problem,
    Shape,
    Work,
    with_snapshot,
)
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.correctable import CorrectableModel
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.solvers.glm import methods
from separatrix_server.learning.solvers.glm.curvature import Curvature
from separatrix_server.learning.solvers.glm.descent import minimise
from separatrix_server.learning.solvers.glm.hessian_cost import MOST_FULL, MOST_IN_BLOCKS
from separatrix_server.learning.solvers.glm.log_loss import LogLoss
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.learning.solvers.glm.passes import Centring
from separatrix_server.learning.solvers.glm.row_space import MOST_VALUES, RowSpace
from separatrix_server.learning.solvers.glm.stochastic import StochasticDescent
from separatrix_server.learning.solvers.glm.stopping import Stopping, notes_on
from separatrix_server.learning.solvers.glm.summary import MOST_STORED_FULL, Summary
from separatrix_server.learning.solvers.sdca.correcting import correct
from separatrix_server.learning.solvers.sdca.fitting import TextFit
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.columns import drop_empty_columns, widen

# Above so many columns, the empty ones are dropped. It is a round figure near MOST_FULL, since a
# narrower problem may then afford a full Hessian.
_FEW_COLUMNS = 1000
_USUAL_C = 1.0
# The dual solver slows as c grows on classes that overlap. After so many passes, a round figure, a
# fit with a given c goes to the primal methods.
_MOST_DUAL_PASSES = 300
_MOST_SPANNING_ROWS = 2500  # a round bound on the memory of a row space


@dataclass(frozen=True)
class Params:
    penalty: str
    c: float | None
    solver: str
    tolerance: float | None
    max_iterations: int
    learning_rate: float | None

    def __post_init__(self) -> None:
        if self.learning_rate is not None and self.solver not in ("gd", "sgd"):
            raise InvalidInput("learning_rate needs the solver gd or sgd; the others have none")


def fit(problem: Problem, params: Params) -> Fit:
    parent, columns = problem.parent, problem.schema.columns
    if parent and isinstance(parent.model, CorrectableModel):
        return correct(problem, parent, parent.model)
    is_text = not parent and any(column.type == "text" and column.features for column in columns)
    if is_text and (params.penalty == "l2" or (params.penalty == "l1" and params.c is None)):
        return _fit_text(problem, params)
    return _fit_primal(problem, params)


def _fit_text(problem: Problem, params: Params) -> Fit:
    """The dual solver chooses c, and also fits unless the caller asks for more than it can do."""
    text, outcome = TextFit(problem, params.c), None
    yield from text.settle_penalty()
    if params.penalty == "l2" and params.solver == "auto" and params.tolerance is None:
        outcome = yield from text.solve(min(params.max_iterations, _MOST_DUAL_PASSES))
        is_stuck = outcome.stop_reason != "converged" and params.max_iterations > _MOST_DUAL_PASSES
        outcome = None if is_stuck and params.c else outcome
    if outcome is None:
        outcome = yield from _fit_primal(problem, replace(params, c=text.c))
        if params.penalty == "l2":
            outcome = outcome._replace(model=text.adopt(outcome.model))
        else:
            settings = outcome.model.settings | {"c": text.c}
            outcome = outcome._replace(model=LinearModel(outcome.model.arrays, settings))
    held = text.held if params.penalty == "l2" else None  # the penalty that they were fitted with
    return outcome._replace(metrics={**outcome.metrics, "c": text.c}, held=held)


def _fit_primal(problem: Problem, params: Params) -> Fit:
    features = problem.x.shape[1]
    penalty = Penalty.named(params.penalty, params.c or _USUAL_C)
    objective, summary = yield from _pose(problem, penalty)
    model = partial(_model, summary, features)
    # Wide rows are solved as a smaller problem, whose θ `on_columns` maps back to their columns.
    space, minimised = None, objective
    if _suits_row_space(problem, params, summary):
        first_model = partial(model, _start(objective, summary))
        space = yield from with_snapshot(RowSpace.of(problem, summary.centre), first_model)
        minimised = LogLoss(space.problem, objective.penalty, Centring(np.zeros(len(space.pivots))))
    method, start = _method(minimised, params, problem.seed), _start(minimised, summary)
    preconditioner = method.preconditioner

    def snapshot(theta: Array) -> Model:
        return model(space.on_columns(theta)) if space else model(theta, preconditioner.curvature)

    stopping = Stopping(
        params.tolerance,
        params.max_iterations,
        may_separate=params.penalty == "none" and problem.parent is None,
        # A diagonal is only a rough summary of the earlier rows.
        rough=objective.earlier is not None and objective.earlier.hessian.ndim == 1,
    )
    shows_plane = problem.classes == 2 and features <= SMALL_WEIGHTS
    point, reason, metrics = yield from with_snapshot(
        minimise(method, start, stopping, snapshot, shows_plane), partial(snapshot, start)
    )
    theta = space.on_columns(point.theta) if space else point.theta
    recent = preconditioner.curvature if not space and preconditioner.is_recent(point) else None
    curvature = yield from with_snapshot(
        _curvature_to_keep(problem, objective, theta, recent), partial(model, theta)
    )
    return Outcome(model(theta, curvature), reason, metrics, notes_on(reason))


def _pose(problem: Problem, penalty: Penalty) -> Work[tuple[LogLoss, Summary]]:
    """The objective, and the summary of all rows so far, with a first guess at its curvature."""
    parent = problem.parent
    old = Summary.of(parent, problem.x.shape[1]) if parent else None
    # No residual exceeds 1, so a column's gradient is at most Σ weight |x|. If that is within the
    # L1 penalty, the column's weight is 0 at the optimum.
    keep = old.columns if old else None
    x, columns = drop_empty_columns(problem.x, problem.weight, penalty.l1, keep, _FEW_COLUMNS)
    problem = replace(problem, x=x)
    moments = yield from gather_moments(problem, squares=True)
    pooled = moments.pooled()
    require_finite(pooled.squares[0], columns)
    centre, earlier = pooled.means[0], None
    if parent and old:
        old = old.widened(columns)
        centre, earlier = old.centre, old.earlier_loss(problem, parent, penalty)
        moments.merge(old.moments(parent.positions, problem.classes))
    objective = LogLoss(problem, penalty, Centring.of(x, centre, pooled), earlier)
    total = moments.counts.sum()
    variances = moments.squares.sum(axis=0) / total
    # The Hessian's diagonal, if p (1 - p) were 1 / (2 classes) for every row.
    guess = np.append(variances, 1).repeat(objective.planes) * (total / (2 * problem.classes))
    arrays = columns, centre, moments.counts, moments.means, variances, guess
    return objective, Summary(*map(read_only, arrays))


def _suits_row_space(problem: Problem, params: Params, summary: Summary) -> bool:
    """Whether the rows' Gram matrix costs less than the passes that it saves, by round figures."""
    rows, features = problem.x.shape
    # The rows span the optimum only under L2, and with no earlier rows.
    if not (
        isinstance(problem.x, np.ndarray)
        and problem.parent is None
        and params.penalty == "l2"
        and params.solver not in ("gd", "sgd")
        and max(2 * rows, 256) <= features <= MOST_VALUES / rows
        and rows <= min(1000 + 250 * problem.classes, _MOST_SPANNING_ROWS)
    ):
        return False
    # In that matrix, a few columns of very large variance would round the others away.
    variances = np.sort(summary.variances + summary.means.var(axis=0))
    return bool(variances.sum() < 1e6 * variances[:-rows].sum())


def _start(objective: LogLoss, summary: Summary) -> Array:
    """The parent's θ, or else no weights, and the intercepts that give the classes' shares."""
    if objective.earlier:
        return objective.earlier.theta
    theta, priors = np.zeros(objective.size), np.log(summary.counts)
    theta[objective.weight_count :] = (
        np.diff(priors) if len(priors) == 2 else priors - priors.mean()
    )
    return theta


def _method(objective: LogLoss, params: Params, seed: int) -> methods.Method:
    if params.solver == "gd":
        return methods.GradientDescent(objective, params.learning_rate)
    if params.solver == "sgd":
        return StochasticDescent(objective, params.learning_rate, seed)
    # With L1, L-BFGS has only a diagonal curvature, and is slow on correlated columns.
    needs_hessian = params.penalty == "l1" and objective.size <= MOST_FULL
    if params.solver == "newton" or (
        params.solver == "auto" and (needs_hessian or methods.hessian_is_cheap(objective))
    ):
        return methods.Newton(objective)
    return methods.Lbfgs(objective)


def _curvature_to_keep(
    problem: Problem, objective: LogLoss, theta: Array, recent: Curvature | None
) -> Work[Curvature]:
    """The loss's curvature at θ, for later updates. A recent one will do if it is full enough."""
    full, earlier = objective.size <= MOST_STORED_FULL, objective.earlier
    # Synthetic rows stand for rows whose curvature is kept already. So they are taken out of the
    # objective first, unless a class has arrived, about which that curvature knows nothing.
    has_new_class = problem.parent and len(problem.parent.positions) < problem.classes
    if earlier and earlier.synthetic and not has_new_class:
        objective.earlier = earlier._replace(synthetic=None)
    elif recent and (recent.of_loss.ndim == 2 or not full):
        return recent
    return (yield from objective.curvature(theta, math.inf if full else 0, 0.0))


def _model(
    summary: Summary, features: int, theta: Array, curvature: Curvature | None = None
) -> Model:
    """The model on all the columns, uncentred."""
    theta = theta.reshape(len(summary.columns) + 1, -1)
    bias = theta[-1] - summary.centre @ theta[:-1]
    arrays = {
        "weights": widen(theta[:-1].T, summary.columns, features),
        "bias": bias - bias.mean() if len(bias) > 1 else bias,
        **(summary._replace(curvature=curvature.of_loss) if curvature else summary).arrays,
    }
    return LinearModel(arrays, {"rule": "logistic", "classes": len(summary.counts)})


def memory(shape: Shape, params: Params) -> int:
    planes = 1 if shape.classes == 2 else shape.classes
    used = min(shape.features, shape.stored_bytes // 12) if shape.sparse else shape.features
    size = (used + 1) * planes
    vectors = methods.vector_count(size) * size + 4 * shape.classes * used
    hessians = 5 * min(size, MOST_FULL) ** 2 + min(size * used, MOST_IN_BLOCKS)
    if shape.features >= 2 * shape.rows:
        hessians += 6 * min(shape.rows, _MOST_SPANNING_ROWS) ** 2
    others = (planes + 4) * shape.features + 2 * shape.rows
    return 8 * (vectors + hessians + others) + min(shape.stored_bytes // 2, 1 << 28)


def _chosen(model: Model) -> dict[str, object]:
    return {"c": model.settings.get("c", _USUAL_C)}


ALGORITHM = Algorithm(Params, fit, memory, takes=("sparse",), updatable=True, chosen=_chosen)
