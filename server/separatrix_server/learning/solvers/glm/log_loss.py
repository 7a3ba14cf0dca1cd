"""The objective of logistic regression, whose loss is -log P(the row's class).

With z = (x - centre, 1), two classes have one plane, and P(later class) = sigmoid(zᵀθ). More have
a plane each, and P = softmax(zᵀθ). The flat θ is a (features + 1, planes) array, whose last row is
the intercepts. Centring changes no optimum, and keeps the intercepts apart from the weights.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix_server.learning.chunks import Chunk, Chunks, added
from separatrix_server.learning.contract import Problem, Work
from separatrix_server.learning.decisions import plane_count
from separatrix_server.learning.solvers.glm.curvature import (
    BlockDiagonal,
    Curvature,
    Diagonal,
    Full,
)
from separatrix_server.learning.solvers.glm.hessian_cost import MOST_FULL, HessianCosts
from separatrix_server.learning.solvers.glm.hessian_sample import (
    HessianSample,
    draw_sample,
    exact_hessian,
)
from separatrix_server.learning.solvers.glm.objective import Objective, Penalty
from separatrix_server.learning.solvers.glm.passes import (
    LOG_LOSS,
    LOG_LOSS_DIAGONAL,
    Centring,
    linear_pass,
)
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.threads import blocks, in_threads

T = TypeVar("T")

# Round figures.
_MOST_EXACT_WORK = 3e9  # multiply-adds of an exact Hessian in one chunk: a fraction of a second
_SYNTHETIC_BLOCK = 1 << 17  # values that are worth a thread


class EarlierLoss(NamedTuple):
    """In an update, what stands for the loss on the rows that are gone. See `summary`."""

    theta: Array  # the parent's, about which the loss is expanded
    gradient: Array
    hessian: Array  # a matrix, or its diagonal
    synthetic: Chunk | None = None  # rows whose loss is added to the quadratic

    def quadratic(self, theta: Array) -> tuple[float, Array]:
        """The value and the gradient of g · d + ½ dᵀH d, where d is the move from the parent."""
        move = theta - self.theta
        product = self.hessian * move if self.hessian.ndim == 1 else self.hessian @ move
        return float(self.gradient @ move + product @ move / 2), self.gradient + product


class LogLoss(Objective):
    """The log loss of a problem's rows and, in an update, the stand-in for the earlier rows."""

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        centring: Centring,
        earlier: EarlierLoss | None = None,
    ) -> None:
        self.planes = planes = plane_count("ovr", problem.classes)
        features = problem.x.shape[1]
        super().__init__(penalty, features * planes, (features + 1) * planes, problem.weight)
        self.centring, self.earlier = centring, earlier
        problem = replace(problem, y=read_only(problem.y.astype(np.float64)))  # once for all passes
        self.data = Chunk(problem.x, problem.y, problem.weight)  # all the rows, for SGD
        self._costs = HessianCosts(problem.x, planes, bool(penalty.l1))
        self._chunks = Chunks.of(problem, self._costs.work_per_value, self.size)

    def loss(self, theta: Array) -> Work[tuple[float, Array]]:
        sums = yield from self._sum(partial(linear_pass, LOG_LOSS, self.centring, theta))
        return added(sums, self.earlier.quadratic(theta)) if self.earlier else sums

    def without_redundancy(self, direction: Array) -> Array:
        # Adding one vector to every plane changes no probability. L2 is least where they sum to 0.
        if self.planes > 1 and not self.penalty.l1 and self.earlier is None:
            by_plane = direction.reshape(-1, self.planes)
            by_plane -= by_plane @ np.full((self.planes, 1), 1 / self.planes)
        return direction

    def affordable(self, budget: float) -> type[Curvature]:
        if budget and self.earlier and self.earlier.hessian.ndim == 2:
            return Full  # most of an update's Hessian is known already, and its summary needs it
        return self._costs.affordable(budget)

    def curvature(self, theta: Array, budget: float, ridge: Array | float) -> Work[Curvature]:
        kind, centring = self.affordable(budget), self.centring
        if kind is Diagonal:
            sums = yield from self._sum(partial(linear_pass, LOG_LOSS_DIAGONAL, centring, theta))
            return Diagonal(self._plus_earlier(sums[1]), ridge)
        share = self._costs.sample_rows(kind) / self.rows
        drawn = yield from self._sum(partial(draw_sample, centring, theta, kind is Full, share))
        sample = HessianSample(centring.centre, *drawn)
        curvature: Curvature
        if kind is Full:
            hessian = sample.full() if share >= 1 else sample.full_with_rare_columns()
            curvature = Full(self._plus_earlier(hessian), ridge, exact=share >= 1)
        else:
            curvature = BlockDiagonal(self._plus_earlier(sample.diagonal), ridge, self.planes)
            curvature.factors = yield from sample.block_factors(curvature.scales)
        curvature.cost = self._costs.cost[kind]
        return curvature

    def best_curvature(self, theta: Array) -> Work[Curvature]:
        work = self.rows * (self.size + 60) ** 2  # the 60 stands for gathering a row, roughly
        if self.size > MOST_FULL or work > _MOST_EXACT_WORK * len(self._chunks.parts):
            return (yield from super().best_curvature(theta))
        hessian = yield from self._sum(partial(exact_hessian, self.centring, theta))
        return Full(self._plus_earlier(hessian), 0.0, exact=True)

    def _sum(self, task: Callable[[Chunk], T]) -> Work[T]:
        """The task's results, added up over the rows and any synthetic ones."""
        total = yield from self._chunks.fold(task)
        if self.earlier and (rows := self.earlier.synthetic):
            parts = map(rows.cut, blocks(len(rows.y), _SYNTHETIC_BLOCK // rows.x.shape[1]))
            return reduce(added, in_threads(task, parts), total)
        return total

    def _plus_earlier(self, hessian: Array) -> Array:
        if self.earlier is None:
            return hessian
        earlier = self.earlier.hessian
        # np.diag turns a matrix into its diagonal, and a diagonal into a matrix.
        return hessian + (earlier if earlier.ndim == hessian.ndim else np.diag(earlier))
