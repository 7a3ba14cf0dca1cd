"""The kernel support vector machine (C-SVC) of Cortes and Vapnik, "Support-vector networks" (1995).

Each plane separates rows with labels y = ±1 in the kernel's feature space φ. It minimises

    ½ |w|² + c Σ weight(i) × max(0, 1 - y(i) (w·φ(x(i)) + bias))

`solvers.smo` solves the dual of that, whose answer is w = Σ alpha(i) y(i) φ(x(i)). The model keeps
the rows whose alpha is not 0, the support vectors, or for the linear kernel the (planes, features)
weights themselves. More than two classes take one plane for each pair, or for each class.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    Outcome,
    Problem,
    Shape,
    Step,
    Work,
    map_steps,
)
from separatrix_server.learning.decisions import plane_count
from separatrix_server.learning.kernels import choose_kernel
from separatrix_server.learning.models.kernel import KernelModel
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.multiclass import overall_reason, planes_of
from separatrix_server.learning.solvers.smo.groups import solve_planes
from separatrix_server.learning.solvers.smo.linear_scaling import LinearScaling
from separatrix_server.learning.solvers.smo.solver import Solution, SvmProblem
from separatrix_server.numerics.arrays import as_matrix, read_only
from separatrix_server.numerics.equal_rows import first_equal_row

# Sparse rows of up to this many cells are made dense, which takes 2 MB at most. Left sparse, a
# fit of 1,800 × 16 in ten classes took four times as long.
_DENSE_CELLS = 1 << 18
_UNFINISHED = (
    "Not every plane reached the optimum. Columns on very different scales are the usual cause: "
    'use scale="standard", a smaller c, or more max_iterations.'
)


@dataclass(frozen=True)
class Params:
    kernel: str
    c: float
    gamma: float | None
    degree: int
    coef0: float
    multiclass: str
    tolerance: float
    max_iterations: int | None
    shrinking: bool
    cache_mb: int
    probability: bool  # training then calibrates the version; the planes are the same


class _Prepared:
    """A problem made ready for the solver."""

    def __init__(self, problem: Problem, params: Params) -> None:
        self._problem, self._params, x = problem, params, problem.x
        # Copies become one heavier row, so both spellings take the same steps to the same model.
        self.weight = np.bincount(first_equal_row(x, problem.y), problem.weight, x.shape[0])
        self._scaling = LinearScaling.of(x) if params.kernel == "linear" else None
        self._planes = planes_of(problem, params.multiclass)
        self._svm = SvmProblem(
            kernel=choose_kernel(params, x, problem.weight),
            x=self._scaling.apply(x) if self._scaling else x,
            y=problem.y,
            cost=read_only(params.c * self.weight),
            tolerance=params.tolerance,
            max_steps=params.max_iterations,
            shrinking=params.shrinking,
            planes=len(self._planes),
            cache_bytes=params.cache_mb << 20,
            safe_alpha=self._scaling.safe_alpha if self._scaling else math.inf,
        )

    def narrow_features(self) -> bool:
        """Divide the features that are too wide for the linear kernel. False if there are none."""
        if self._scaling is None:
            return False
        self._scaling = self._scaling.narrowed(self._params.c * self.weight.max())
        self._svm = replace(self._svm, x=self._scaling.apply(self._problem.x), safe_alpha=math.inf)
        return self._scaling.divides

    def train(self) -> Work[list[Solution]]:
        return solve_planes(self._svm, self._planes, self._problem.executor, self.model)

    def model(self, solutions: list[Solution]) -> KernelModel | LinearModel:
        svm, rule, classes = self._svm, self._params.multiclass, self._problem.classes
        expansions = [solution.expansion for solution in solutions]
        if self._scaling is None:
            return KernelModel.from_expansions(svm.kernel, svm.x, svm.y, expansions, rule, classes)
        arrays = self._scaling.planes(svm.x, expansions)
        return LinearModel(arrays, {"rule": rule, "classes": classes})


def _metrics(solutions: list[Solution]) -> dict[str, float]:
    support = np.bincount(np.concatenate([solution.expansion.rows for solution in solutions]))
    return {
        "dual_objective": sum(solution.metrics["dual_objective"] for solution in solutions),
        "violation": max(solution.metrics["violation"] for solution in solutions),
        "support_vectors": float(np.count_nonzero(support)),
        "steps": sum(solution.metrics["steps"] for solution in solutions),
    }


def fit(problem: Problem, params: Params) -> Fit:
    if not isinstance(problem.x, np.ndarray) and math.prod(problem.x.shape) <= _DENSE_CELLS:
        problem = replace(problem, x=as_matrix(problem.x.toarray()))
    prepared = _Prepared(problem, params)
    solutions = yield from prepared.train()
    if any(solution.stop_reason == "no_progress" for solution in solutions):
        # Rounding stopped a plane. With the linear kernel, narrower features may cure that.
        so_far = prepared.model(solutions)
        if prepared.narrow_features():
            quiet = Step(snapshot=lambda: so_far)  # a fit that is stopped keeps the first planes
            solutions = yield from map_steps(prepared.train(), lambda step: quiet)
    reason = overall_reason(solution.stop_reason for solution in solutions)
    notes = [] if reason == "converged" else [_UNFINISHED]
    return Outcome(prepared.model(solutions), reason, _metrics(solutions), notes)


def memory(shape: Shape, params: Params) -> int:
    """The cache, the support vectors and their coefficients, and each plane's own state."""
    planes = plane_count(params.multiclass, shape.classes)
    cache = min(params.cache_mb << 20, 8 * shape.classes * shape.rows**2)
    weights = 8 * planes * shape.features if params.kernel == "linear" else 0
    return cache + shape.stored_bytes + weights + 100 * shape.rows * shape.classes + 1500 * planes


ALGORITHM = Algorithm(
    Params,
    fit,
    memory,
    takes=("sparse",),
    has_probabilities=False,
    distance_based=lambda params: True,
)
