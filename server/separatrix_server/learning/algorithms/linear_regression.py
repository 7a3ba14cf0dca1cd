"""Least squares and ridge regression. Where many planes fit equally well, the shortest is taken.

    minimise  Σ weight (y - w · x - bias)² + ridge |w|²,    ridge = 1 / c, or 0

With Z (rows, features) and t (rows,) the centred x and y times √weight, w solves the normal
equations (ZᵀZ + ridge I) w = Zᵀt. They are factorised in the smaller of the two dimensions or, if
both are large, solved by conjugate gradients. See Hastie, Tibshirani and Friedman, The Elements of
Statistical Learning, sections 3.2 and 3.4.1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Chunks
from separatrix_server.learning.class_moments import (
    gather_moments,
    gather_scatter,
    require_finite,
    scatter_memory,
    target_mean,
)
from separatrix_server.learning.closed_form import solved
from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    Outcome,
    Problem,
    Report,
    Shape,
    Step,
    Work,
    with_snapshot,
)
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.solvers.glm.passes import (
    GRAM_PRODUCT,
    SQUARED_ERROR,
    Centring,
    linear_pass,
)
from separatrix_server.learning.solvers.glm.row_space import MOST_VALUES, CentredRows
from separatrix_server.numerics.arrays import Array, dense
from separatrix_server.numerics.columns import drop_empty_columns, widen
from separatrix_server.numerics.linalg import ConjugateGradients

# Round figures. Factorising is exact, but takes time and memory that grow faster than the data.
_MOST_DIRECT = 2500  # unknowns in a system that is factorised
_MOST_FILLED_WORK = 3e8  # that sparse rows may cost when they are treated as dense
_RESIDUAL, _MOST_ITERATIONS = 1e-7, 20_000  # of conjugate gradients


@dataclass(frozen=True)
class Params:
    penalty: str | None
    c: float | None

    def __post_init__(self) -> None:
        if self.penalty == "l1":
            raise InvalidInput("the penalty of linear_regression is none or l2, not l1")

    @property
    def ridge(self) -> float:
        penalised = self.penalty == "l2" or (self.penalty is None and self.c is not None)
        return penalised / (self.c or 1.0)


class _Inverse(NamedTuple):
    solve: Callable[[Array], Array]
    # Normal equations square the condition number. Where that has cost digits, this many rounds of
    # iterative refinement, with residuals from the rows, win them back.
    refinements: int


def fit(problem: Problem, params: Params) -> Fit:
    rows, features = problem.x.shape
    if not np.isfinite(np.ptp(problem.y) ** 2):
        raise InvalidInput("the targets are too large to square; divide them by a power of ten")
    if not _is_direct(rows, features, not isinstance(problem.x, np.ndarray)):
        return (yield from _by_conjugate_gradients(problem, params.ridge))
    solve = _by_columns if rows > features else _by_rows
    model, squared_error = yield from solve(problem, params.ridge)
    rmse = np.sqrt(max(squared_error, 0) / problem.weight.sum())
    return (yield from solved(model, {"rmse": rmse}))


def _is_direct(rows: int, features: int, sparse: bool) -> bool:
    unknowns = min(rows, features)
    if sparse:
        return features <= 64 or rows * features * max(unknowns, 300) <= _MOST_FILLED_WORK
    return unknowns <= _MOST_DIRECT and (rows > features or rows * features <= MOST_VALUES)


def _model(weights: Array, bias: float) -> Model:
    arrays = {"weights": weights[None], "bias": np.array([bias])}
    return LinearModel(arrays, {"rule": "values", "classes": 0})


def _pass(
    chunks: Chunks, kind: int, centring: Centring, weights: Array, mean: float
) -> Work[tuple[float, Array]]:
    """The squared error of the plane through the means, and the pass's sum for each weight."""
    loss, sums = yield from chunks.fold(
        partial(linear_pass, kind, centring, np.append(weights, mean))
    )
    return 2 * loss, sums[:-1]


def _by_columns(problem: Problem, ridge: float) -> Work[tuple[Model, float]]:
    """The model and its squared error, from the normal equations as they stand."""
    moments, scatter = yield from gather_scatter(problem)
    centre, mean = moments.means[0, :-1], moments.means[0, -1]
    gram, right = scatter[:-1, :-1], scatter[-1, :-1]
    require_finite(gram.diagonal())
    inverse = _pseudo_inverse(gram, ridge)
    weights = inverse.solve(right)
    error = scatter[-1, -1] - weights @ (right + ridge * weights)
    chunks = Chunks.of(problem, 2)
    for _ in range(inverse.refinements):
        error, gradient = yield from _pass(chunks, SQUARED_ERROR, Centring(centre), weights, mean)
        weights = weights - inverse.solve(gradient + ridge * weights)
    return _model(weights, mean - centre @ weights), error


def _by_rows(problem: Problem, ridge: float) -> Work[tuple[Model, float]]:
    """The same from their dual form: w = Zᵀα, where (Z Zᵀ + ridge I) α = t."""
    moments = yield from gather_moments(problem, squares=True)
    require_finite(moments.squares[0])
    centre, mean = moments.means[0], target_mean(problem.y, problem.weight)
    centred = CentredRows(dense(problem.x), centre, np.ones(len(centre)))
    gram, roots = (yield from centred.gram()), np.sqrt(problem.weight)
    gram *= np.outer(roots, roots)
    # Centring makes Z Zᵀ singular along `roots`. No answer has a part along it, so it is filled in.
    gram += np.outer(roots * (gram.diagonal().mean() / problem.weight.sum()), roots)
    inverse, target = _pseudo_inverse(gram, ridge), roots * (problem.y - mean)
    alpha = inverse.solve(target)
    weights, residuals = centred.combined(roots * alpha), ridge * alpha
    for _ in range(inverse.refinements):
        residuals = target - roots * np.array([(row - centre) @ weights for row in centred.x])
        step = inverse.solve(residuals - ridge * alpha)
        alpha, weights = alpha + step, weights + centred.combined(roots * step)
    return _model(weights, mean - centre @ weights), float(residuals @ residuals)


def _pseudo_inverse(gram: Array, ridge: float) -> _Inverse:
    """The inverse of gram + ridge I or, if that is singular, what gives the shortest solution.

    Rank is judged with a unit diagonal, so that a column of small values is not taken for a
    redundant one. Below 1e-13 or so of the largest, an eigenvalue is only rounding.
    """
    diagonal = gram.diagonal() + ridge
    scales = np.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = gram * scales
    scaled *= scales[:, None]
    np.fill_diagonal(scaled, 1)
    factor, failed = lapack.dpotrf(scaled.T, lower=True)
    rcond = 0 if failed else lapack.dpocon(factor, np.abs(scaled).sum(0).max(), uplo="L")[0]
    if rcond > 1e-13:  # the reciprocal of the condition number
        solve = partial(lapack.dpotrs, factor, lower=True)
        return _Inverse(lambda v: scales * solve(scales * v)[0], 0 if rcond > 1e-6 else 2)
    values, vectors = np.linalg.eigh(scaled)
    kept = values > 1e-14 * values[-1]
    basis = vectors[:, kept] * scales[:, None]
    null = np.linalg.qr(vectors[:, ~kept] * scales[:, None])[0]

    def shortest(vector: Array) -> Array:
        return vector - null @ (vector @ null)

    return _Inverse(lambda v: shortest(basis @ (shortest(v) @ basis / values[kept])), 2)


def _by_conjugate_gradients(whole: Problem, ridge: float) -> Fit:
    """ZᵀZ is never formed: each product with it is a pass over the rows."""
    x, columns = drop_empty_columns(whole.x)
    problem = replace(whole, x=x)
    moments = yield from gather_moments(problem, squares=True)
    require_finite(moments.squares[0], columns)
    centre, mean = moments.means[0], target_mean(problem.y, problem.weight)
    chunks, centring = Chunks.of(problem, 2, len(columns)), Centring.of(x, centre, moments)
    diagonal, zero = moments.squares[0] + ridge, np.zeros(len(columns))
    # Scaling the columns would change which of many exact fits is the shortest.
    is_unique = ridge > 0 or len(problem.y) > len(columns)
    scales = 1 / np.where(diagonal > 0, diagonal, np.inf) if is_unique else diagonal > 0

    def model(weights: Array) -> Model:
        return _model(widen(weights, columns, whole.x.shape[1]), mean - centre @ weights)

    def iterate() -> Fit:
        _, gradient = yield from _pass(chunks, SQUARED_ERROR, centring, zero, mean)
        solver = ConjugateGradients(-gradient, lambda residual: residual * scales)
        while solver.unfinished(_RESIDUAL, _MOST_ITERATIONS):
            _, product = yield from _pass(chunks, GRAM_PRODUCT, centring, solver.direction, 0)
            solver.step(product + ridge * solver.direction)
            report = Report(solver.steps, {"residual": solver.relative_residual})
            yield Step([report], partial(model, solver.solution), True)
        error, _ = yield from _pass(chunks, SQUARED_ERROR, centring, solver.solution, mean)
        metrics = {"rmse": float(np.sqrt(error / problem.weight.sum()))}
        yield Step([Report(solver.steps + 1, metrics, keep=True)])
        spent = solver.steps >= _MOST_ITERATIONS
        return Outcome(model(solver.solution), "iteration_limit" if spent else "converged", metrics)

    return (yield from with_snapshot(iterate(), partial(model, zero)))


def memory(shape: Shape, params: Params) -> int:
    if _is_direct(shape.rows, shape.features, shape.sparse):
        return scatter_memory(shape)
    return 8 * (24 * shape.features + 2 * shape.rows) + min(shape.stored_bytes // 2, 1 << 28)


ALGORITHM = Algorithm(Params, fit, memory, target="numbers", takes=("sparse",))
