"""Linear discriminant analysis: normal classes with means m[k], which share one covariance S.

    score[k] = xᵀS⁻¹m[k] - m[k]ᵀS⁻¹m[k] / 2 + log P(k)

S (features, features) is the covariance within classes. Shrinkage moves it toward its mean variance
times I. Fisher's projection (components, features) has the directions along which the means vary
most, relative to S. See Hastie, Tibshirani and Friedman, The Elements of Statistical Learning,
section 4.3.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Chunk
from separatrix_server.learning.class_moments import (
    Scatter,
    deviations,
    gather_moments,
    gather_scatter,
    mean_gaps,
    parent_moments,
    require_finite,
    scatter_memory,
)
from separatrix_server.learning.closed_form import softmax_planes, solved
from separatrix_server.learning.contract import Algorithm, Fit, Problem, Shape, Step, Work
from separatrix_server.learning.models.discriminant import DiscriminantModel
from separatrix_server.learning.solvers.glm.row_space import CentredRows
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.linalg import damped_cholesky
from separatrix_server.numerics.moments import Moments

_SINGULAR_NOTE = (
    "There are too few rows to estimate the covariance of so many columns, so the probabilities "
    "are overconfident. Set shrinkage, for example to 0.5."
)


@dataclass(frozen=True)
class Params:
    shrinkage: float
    components: int | None


class _Within(NamedTuple):
    """The scatter within classes, in the smaller of two forms. The model keeps it for updates."""

    moments: Moments
    name: str  # "scatter", or with fewer rows than columns the "deviations" Z, where ZᵀZ is that
    array: Array


def fit(problem: Problem, params: Params) -> Fit:
    most = min(problem.classes - 1, problem.x.shape[1])
    if params.components and params.components > most:
        raise InvalidInput(
            f"components is {params.components}, but {problem.classes} classes in "
            f"{problem.x.shape[1]} columns have at most {most}"
        )
    within = yield from _gather(problem)
    counts, means, _ = within.moments
    priors, centre = counts / counts.sum(), within.moments.pooled().means[0]
    gaps = means - centre
    solve = yield from _inverse_covariance(within, priors @ gaps**2, params.shrinkage)
    weights = solve(gaps.T).T
    bias = np.log(priors) - (weights * gaps).sum(axis=1) / 2 - weights @ centre
    projection, ratios = _projection(gaps, weights, priors, params.components or most)
    arrays = softmax_planes(weights, bias) | {within.name: within.array}
    arrays |= {"projection": projection, "centre": centre, "counts": counts, "means": means}
    model = DiscriminantModel(arrays, {"rule": "logistic", "classes": problem.classes})
    metrics = {"total_weight": float(counts.sum()), "fisher_ratio": float(ratios.sum())}
    rows = len(problem.y) + (problem.parent.rows if problem.parent else 0)
    singular = not params.shrinkage and rows - problem.classes < len(centre)
    return (yield from solved(model, metrics, [_SINGULAR_NOTE] if singular else []))


def _gather(problem: Problem) -> Work[_Within]:
    rows, features = problem.x.shape
    earlier = _parent_scatter(problem)
    if earlier:
        rows += len(earlier.array) + problem.classes
    if rows < features:
        moments = yield from gather_moments(problem, squares=False)
        data = Chunk(problem.x, problem.y, problem.weight)
        array = deviations(data, moments.means, problem.classes)
        if earlier:
            array = np.vstack([earlier.array, mean_gaps(earlier.moments, moments), array])
            moments = earlier.moments.merge(moments)
        return _Within(moments, "deviations", array)
    scatter = yield from gather_scatter(problem)
    if earlier:
        matrix = earlier.array if earlier.name == "scatter" else earlier.array.T @ earlier.array
        scatter.merge(Scatter(earlier.moments, matrix))
    return _Within(scatter.moments, "scatter", scatter.within)


def _parent_scatter(problem: Problem) -> _Within | None:
    if problem.parent is None:
        return None
    model, features = problem.parent.model, problem.x.shape[1]
    name, rows = ("scatter", features) if "scatter" in model.arrays else ("deviations", None)
    return _Within(parent_moments(problem, "means"), name, model.expect(name, (rows, features)))


def _inverse_covariance(
    within: _Within, between: Array, shrinkage: float
) -> Work[Callable[[Array], Array]]:
    """A function that multiplies (features, n) by S⁻¹. `between` is the means' variance."""
    array, total = within.array, within.moments.counts.sum()
    is_matrix = within.name == "scatter"
    variances = (array.diagonal() if is_matrix else np.einsum("ij,ij->j", array, array)) / total
    require_finite(variances + between)
    # A direction with no variance within the classes is the best there is, and a pseudo-inverse
    # would drop it. A floor, in each column's own units and some digits above rounding, keeps it.
    floors = np.maximum(1e-10 * variances, 1e-9 * between - variances)
    ridge = np.maximum(floors, shrinkage * variances.mean())
    ridge[ridge == 0] = 1  # a constant column, whose weight is 0 whatever this is
    share = (1 - shrinkage) / total
    if is_matrix:
        factor = damped_cholesky(share * array, (1 - shrinkage) * variances + ridge)
        yield Step()
        return factor.solve
    # Woodbury: (D + ZᵀZ)⁻¹ = D⁻¹ - D⁻¹ Zᵀ (I + Z D⁻¹ Zᵀ)⁻¹ Z D⁻¹.
    inner = yield from CentredRows(array, np.zeros(len(ridge)), np.sqrt(share / ridge)).gram()
    np.fill_diagonal(inner, inner.diagonal() + 1 + 1e-14 * inner.diagonal().max())
    inner_factor = cho_factor(inner.T, overwrite_a=True, check_finite=False)
    yield Step()

    def solve(sides: Array) -> Array:
        alpha = cho_solve(inner_factor, array @ (sides / ridge[:, None]), check_finite=False)
        return (sides - share * (alpha.T @ array).T) / ridge[:, None]

    return solve


def _projection(gaps: Array, weights: Array, priors: Array, components: int) -> tuple[Array, Array]:
    """Fisher's axes, with unit variance within classes, and the variance between along each.

    With G the means' `gaps` from the centre times √P(k), they come from the eigenvectors of the
    small matrix G S⁻¹Gᵀ. `weights` is gaps S⁻¹.
    """
    roots = np.sqrt(priors)[:, None]
    gaps, weights = roots * gaps, roots * weights
    if len(gaps) > gaps.shape[1]:
        basis, gaps = np.linalg.qr(gaps)
        weights = basis.T @ weights
    ratios, vectors = np.linalg.eigh(gaps @ weights.T)
    ratios, vectors = ratios[::-1][:components], vectors.T[::-1][:components]
    # Class means on one line leave later axes with nothing to separate.
    lengths = np.where(ratios > 1e-14 * ratios[0], np.sqrt(ratios), np.inf)
    axes = vectors @ weights / lengths[:, None]
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    return axes * signs, ratios


def memory(shape: Shape, params: Params) -> int:
    return scatter_memory(shape) + 8 * 8 * shape.classes * shape.features


ALGORITHM = Algorithm(Params, fit, memory, updatable=True)
