"""Approximations H of a Hessian, from cheap to full. Each solves H x = v for a flat (size,) v."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.linalg import Cholesky, damped_cholesky
from separatrix_server.numerics.threads import in_threads


class Curvature(ABC):
    """H is the curvature of the loss, plus a ridge on its diagonal."""

    cost = 4.0  # of measuring it, in evaluations of the loss: a round figure, if none is estimated

    def __init__(self, of_loss: Array, ridge: Array | float, *, exact: bool = False) -> None:
        self.of_loss = of_loss  # a (size, size) matrix, or its diagonal
        self.exact = exact  # it is the Hessian itself, not a sample or a part of it
        total = diagonal_of(of_loss) + ridge
        # An unpenalised constant column has no curvature, and no gradient either.
        self.diagonal = np.where(total > 0, total, 1.0)

    @abstractmethod
    def solve(self, vector: Array) -> Array: ...


class Diagonal(Curvature):
    """The diagonal alone, which is the Jacobi preconditioner."""

    def solve(self, vector: Array) -> Array:
        return vector / self.diagonal


class BlockDiagonal(Curvature):
    """A block for each plane, and nothing between planes. Its maker fills in `factors`.

    The blocks are float32, which halves their cost. They are scaled to a unit diagonal, and each
    vector to a largest entry of 1, so that they stay within its range.
    """

    def __init__(self, diagonal: Array, ridge: Array | float, planes: int) -> None:
        super().__init__(diagonal, ridge)
        self.scales = np.ascontiguousarray(self.diagonal.reshape(-1, planes).T ** -0.5)
        self.factors: list[Cholesky] = []

    def solve(self, vector: Array) -> Array:
        scaled = vector.reshape(self.scales.shape[::-1]).T * self.scales  # (planes, features + 1)
        largest = np.abs(scaled).max() or 1.0
        sides = (scaled / largest).astype(np.float32, order="C")
        solved = in_threads(lambda p: self.factors[p].solve(sides[p]), range(len(sides)))
        return (largest * self.scales * solved).T.ravel()


class Full(Curvature):
    """The whole matrix, which is factorised when it is first solved."""

    @cached_property
    def _factor(self) -> Cholesky:
        return damped_cholesky(self.of_loss, self.diagonal)

    def solve(self, vector: Array) -> Array:
        return self._factor.solve(vector)


def diagonal_of(hessian: Array) -> Array:
    """The diagonal of a Hessian that is held as a matrix, or as that diagonal already."""
    return hessian if hessian.ndim == 1 else hessian.diagonal()
