"""What a logistic model keeps of its rows, so that an update does not forget them.

Their loss is kept as a quadratic about the optimum θ₀, which is Laplace's approximation (Bishop,
Pattern Recognition and Machine Learning, sections 4.4 and 4.5):

    loss(θ₀ + d) ≈ constant + g · d + ½ dᵀH d

A quadratic knows nothing of a class that arrives later, and a diagonal H little of correlated
columns. So class means and variances are kept too, from which synthetic rows are drawn.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Chunk
from separatrix_server.learning.contract import Parent, Problem
from separatrix_server.learning.solvers.glm.curvature import diagonal_of
from separatrix_server.learning.solvers.glm.hessian_cost import MOST_FULL
from separatrix_server.learning.solvers.glm.log_loss import EarlierLoss
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.learning.solvers.glm.passes import LOG_LOSS, Centring, linear_pass
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.columns import widen
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.moments import Moments

# Round figures, which trade the fidelity of an update against a model's size and an update's time.
MOST_STORED_FULL = 700  # parameters whose full Hessian is stored: 2 MB
_MOST_SYNTHETIC_VALUES, _MOST_SYNTHETIC_PAIRS = 1 << 18, 32


class Summary(NamedTuple):
    """The arrays that are stored beside the weights. They cover only the listed columns."""

    columns: Array  # increasing indices
    centre: Array  # (columns,) about which θ and H are taken: the first fit's mean
    counts: Array  # (classes,) summed weights
    means: Array  # (classes, columns)
    variances: Array  # (columns,) within classes
    curvature: Array  # H, over (columns + 1) × planes parameters: a matrix, or its diagonal

    @classmethod
    def of(cls, parent: Parent, features: int) -> "Summary":
        model, classes = parent.model, len(parent.positions)
        columns = model.expect("columns", (None,), np.int64)
        if not (len(columns) and (np.diff(columns, prepend=-1, append=features) > 0).all()):
            raise InvalidInput("the model's array 'columns' is not a list of its columns")
        size = (len(columns) + 1) * len(model.arrays["bias"])
        full = model.arrays.get("curvature", columns).size > size
        stored = model.expect("curvature", (size * (size + 1) // 2 if full else size,))
        return cls(
            columns,
            model.expect("centre", columns.shape),
            model.expect("counts", (classes,)),
            model.expect("means", (classes, len(columns))),
            model.expect("variances", columns.shape),
            _symmetric(stored, size) if full else stored,
        )

    @property
    def arrays(self) -> dict[str, Array]:
        """What a model stores. A full H is most of a small model, so only its triangle is kept."""
        hessian = self.curvature
        full = hessian.ndim == 2 and len(hessian) <= MOST_STORED_FULL
        stored = lapack.dtrttp(hessian.T)[0] if full else diagonal_of(hessian)
        return self._asdict() | {"curvature": stored}

    def widened(self, columns: Array) -> "Summary":
        """The summary over more columns. The new ones were all zero in the earlier rows."""
        if len(columns) == len(self.columns):
            return self
        places = np.searchsorted(columns, self.columns)
        planes = len(self.curvature) // (len(places) + 1)
        size = (len(columns) + 1) * planes
        parameters = (np.append(places, len(columns))[:, None] * planes + np.arange(planes)).ravel()
        if self.curvature.ndim == 2 and size <= MOST_FULL:
            curvature = np.zeros((size, size))
            curvature[np.ix_(parameters, parameters)] = self.curvature
        else:
            curvature = widen(diagonal_of(self.curvature), parameters, size)
        centre, means, variances = (
            widen(array, places, len(columns))
            for array in (self.centre, self.means, self.variances)
        )
        return Summary(columns, centre, self.counts, means, variances, curvature)

    def moments(self, positions: Array, classes: int) -> Moments:
        """The earlier rows' moments, at their classes' positions among so many classes."""
        arrays = (self.counts, self.means, np.outer(self.counts, self.variances))
        return Moments(*(widen(array.T, positions, classes).T.copy() for array in arrays))

    def earlier_loss(self, problem: Problem, parent: Parent, penalty: Penalty) -> EarlierLoss:
        """The quadratic about the parent's optimum, with synthetic rows if it needs them."""
        weights = parent.model.arrays["weights"][:, self.columns].T
        theta = np.vstack([weights, parent.model.arrays["bias"] + self.centre @ weights])
        # At the parent's optimum, the loss's gradient cancelled that of the penalty.
        gradient = -(penalty.l2 * theta + penalty.l1 * np.sign(theta))
        gradient[-1] = 0
        loss = EarlierLoss(theta.ravel(), gradient.ravel(), self.curvature)
        new_classes = np.setdiff1d(np.arange(problem.classes), parent.positions, assume_unique=True)
        if len(new_classes):
            loss = _with_new_classes(loss, parent.positions, problem.classes)
        # An intercept's curvature is Σ weight p (1 - p). Below 1, as on separated classes, even a
        # full quadratic holds nothing in place.
        elif self.curvature.ndim == 2 and self.curvature[-1, -1] > 1:
            return loss
        # Synthetic rows must only resist change, so their gradient at the parent's own answers is
        # taken out. In those answers, a new class has no probability.
        rows = self._synthetic_rows(parent.positions, problem.seed + parent.rows)
        as_parent = loss.theta.copy()
        as_parent[new_classes - problem.classes] = -1e9  # their intercepts, which end θ
        _, own_gradient = linear_pass(LOG_LOSS, Centring(self.centre), as_parent, rows)
        return loss._replace(gradient=loss.gradient - own_gradient, synthetic=rows)

    def _synthetic_rows(self, positions: Array, seed: int) -> Chunk:
        """Normal rows in mirrored pairs about each class mean, which weigh what the class did."""
        classes, features = self.means.shape
        pairs = max(1, min(_MOST_SYNTHETIC_VALUES // (2 * self.means.size), _MOST_SYNTHETIC_PAIRS))
        noise = np.random.default_rng(seed % 2**63).standard_normal((classes, pairs, features))
        noise *= np.sqrt(np.abs(self.variances))
        x = (self.means[:, None] + np.concatenate([noise, -noise], axis=1)).reshape(-1, features)
        return Chunk(x, positions.repeat(2 * pairs), self.counts.repeat(2 * pairs) / (2 * pairs))


def _with_new_classes(loss: EarlierLoss, positions: Array, classes: int) -> EarlierLoss:
    """Rewrite the quadratic with a plane for each class. A lone plane is the difference of two."""
    old_planes = np.eye(classes)[positions]  # (planes, classes): each in terms of the new planes
    if len(positions) == 2:
        old_planes = np.diff(old_planes, axis=0)
    planes = len(old_planes)
    # A lone plane θ becomes (-θ / 2, θ / 2). A diagonal cannot tie those two together, so it is
    # doubled, and the same move of their difference costs what it did.
    halves = 2 if planes == 1 else 1
    theta, gradient = (array.reshape(-1, planes) @ old_planes for array in loss[:2])
    if loss.hessian.ndim == 2 and theta.size <= MOST_FULL:
        old = loss.hessian.reshape(len(theta), planes, len(theta), planes)
        new = np.einsum("iajb,ak,bl->ikjl", old, old_planes, old_planes, optimize=True)
        hessian = new.reshape(theta.size, -1)
    else:
        hessian = halves * (diagonal_of(loss.hessian).reshape(-1, planes) @ old_planes**2).ravel()
    return EarlierLoss(theta.ravel() / halves, gradient.ravel(), hessian)


@jit
def _symmetric(triangle: Array, size: int) -> Array:
    """The matrix whose lower triangle that is, row by row."""
    matrix, at = np.empty((size, size)), 0
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = triangle[at]
            at += 1
    return matrix
