"""The linear support vector machine of Cortes and Vapnik, "Support-vector networks" (1995).

    minimise  ½ |w|² + c Σ weight loss(1 - y (w · x + b))

for each plane, with y = ±1, the loss max(0, ·) or its square, and no penalty on b. An update
minimises the new rows' loss plus a quadratic about the parent's plane, which stands for the old
objective. Weights are (planes, features) and bias is (planes,).

This module sets a fit up and makes its model. `solvers/hinge` does the training.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix_server.learning.contract import (
    SMALL_WEIGHTS,
    Algorithm,
    Fit,
    Outcome,
    Problem,
    Shape,
)
from separatrix_server.learning.decisions import plane_count
from separatrix_server.learning.linear_planes import LinearPlanes
from separatrix_server.learning.model import Model
from separatrix_server.learning.multiclass import (
    inherited,
    overall_reason,
    planes_of,
    train_in_turns,
)
from separatrix_server.learning.solvers.hinge.coordinate_descent import centred_norms
from separatrix_server.learning.solvers.hinge.newton import MOST_FACTORED
from separatrix_server.learning.solvers.hinge.trainer import Setup, Trainer
from separatrix_server.numerics.columns import far_shift, shifted
from separatrix_server.numerics.matvec import vecmat

_BIAS_CURVATURE = "support"  # the name of the array of each `Trainer.bias_curvature`
_OPEN_BYTES = 64 << 20  # a bound on the memory of the planes that are being solved at once
# The solvers centre columns inside their sums. For a column so many deviations from zero, that
# would lose ten of a square's sixteen digits, so it is shifted first.
_FAR = 1e5
# Coordinate descent is tried above so many columns that vary, and so many products in a Hessian.
# These round figures are about where a Newton step stops being cheap.
_DESCENT_COLUMNS, _DESCENT_PRODUCTS = 64, 5e7
_UNPROVEN = (
    "The objective stopped falling, but rounding keeps the duality gap above the tolerance. "
    'Use scale="standard", or a larger tolerance.'
)


@dataclass(frozen=True)
class Params:
    loss: str
    c: float
    multiclass: str
    tolerance: float
    max_iterations: int


def _setup(planes: LinearPlanes, params: Params) -> Setup:
    problem, x = planes.problem, planes.x
    mean, variance = planes.earlier.mean[planes.columns], planes.earlier.variance[planes.columns]
    if problem.parent:
        # A column that the new rows lack is not centred, and so keeps its weight.
        mean *= vecmat(x, np.arange(x.shape[0]), np.array(problem.weight), len(mean)) != 0
    shift = far_shift(x, mean, _FAR * np.sqrt(np.maximum(variance, 1)))
    x, centre, varied = shifted(x, shift), mean - shift, np.count_nonzero(variance)
    wide = varied > _DESCENT_COLUMNS and len(problem.y) * varied**2 > _DESCENT_PRODUCTS
    return Setup(
        x=x,
        y=problem.y,
        weight=problem.weight,
        shift=shift,
        centre=centre,
        variance=variance,
        row_norms=centred_norms(x, centre) if wide and not problem.parent else None,
        c=params.c,
        squared=params.loss == "squared_hinge",
        tolerance=params.tolerance,
        max_iterations=params.max_iterations,
        seed=problem.seed,
        shows_weights=problem.x.shape[1] <= SMALL_WEIGHTS,
    )


def _trainers(planes: LinearPlanes, multiclass: str) -> list[Trainer]:
    problem, start = planes.problem, planes.start(slice(None))
    if start is None or not (parent := problem.parent):
        return [Trainer(plane, None, 0.0) for plane in planes_of(problem, multiclass)]
    stored = parent.model.expect(_BIAS_CURVATURE, parent.model.arrays["bias"].shape)
    # The one plane of two classes is negated to become the first class's plane against the rest.
    curvatures = np.abs(inherited(stored, parent, multiclass, problem.classes))
    return list(map(Trainer, planes_of(problem, multiclass), start, curvatures))


def _trainer_bytes(rows: int, features: int) -> int:
    return 8 * (16 * rows + 8 * features + 2 * features**2 * (features <= MOST_FACTORED))


def fit(problem: Problem, params: Params) -> Fit:
    planes = LinearPlanes(problem, params.multiclass, with_variance=True, weighted_means=True)
    setup, trainers = _setup(planes, params), _trainers(planes, params.multiclass)

    def model() -> Model:
        found = ((slice(p, p + 1), trainer.result(setup)) for p, trainer in enumerate(trainers))
        curvatures = np.array([trainer.bias_curvature(setup) for trainer in trainers])
        return planes.model(found, {_BIAS_CURVATURE: curvatures})

    room = _OPEN_BYTES // _trainer_bytes(trainers[0].plane.row_count(setup.y), setup.x.shape[1])
    most_open = max(2 * problem.executor.width, room)
    train = partial(Trainer.train, setup=setup)
    yield from train_in_turns(problem.executor, train, trainers, model, most_open)
    bounds = [trainer.bounds for trainer in trainers if trainer.bounds]
    metrics = {
        "loss": sum(each.primal for each in bounds),
        "duality_gap": max(each.gap for each in bounds),
        "iterations": float(sum(trainer.iteration for trainer in trainers)),
    }
    reason = overall_reason(trainer.stop_reason for trainer in trainers)
    return Outcome(model(), reason, metrics, [_UNPROVEN] if reason == "no_progress" else [])


def memory(shape: Shape, params: Params) -> int:
    planes = plane_count(params.multiclass, shape.classes)
    solving = max(2 * _OPEN_BYTES, 2 * min(planes, 4) * _trainer_bytes(shape.rows, shape.features))
    return solving + planes * (24 * shape.features + 2048)


ALGORITHM = Algorithm(
    Params, fit, memory, takes=("sparse",), has_probabilities=False, updatable=True
)
