"""What the solvers minimise: a smooth convex loss, summed over the rows, plus a penalty.

    f(θ) = Σ weight × loss(row, θ) + l2 |w|² / 2 + l1 |w|₁

θ is a flat (size,) vector: the weights w, and then the intercepts, which are not penalised.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Work
from separatrix_server.learning.solvers.glm.curvature import Curvature
from separatrix_server.numerics.arrays import Array


class Penalty(NamedTuple):
    """The factors l1 and l2 of the equation above."""

    l1: float
    l2: float

    @classmethod
    def named(cls, name: str, c: float) -> "Penalty":
        return cls((name == "l1") / c, (name == "l2") / c)


class Point(NamedTuple):
    """The objective, evaluated at θ."""

    objective: "Objective"
    theta: Array
    value: float
    gradient: Array  # of the smooth part, which is all but the L1 penalty
    subgradient: Array  # the shortest one of f, which is 0 at the optimum; without L1, the gradient


class Objective(ABC):
    """A subclass gives the loss and its curvature, and this class adds the penalty."""

    def __init__(self, penalty: Penalty, weight_count: int, size: int, row_weight: Array) -> None:
        self.penalty, self.weight_count, self.size = penalty, weight_count, size
        self.penalised = np.arange(size) < weight_count
        self.rows = len(row_weight)
        self.total_weight = float(row_weight.sum())  # of the rows, as is the next
        self.least_weight = float(row_weight.min())

    @abstractmethod
    def loss(self, theta: Array) -> Work[tuple[float, Array]]:
        """The summed loss, and its gradient in a new array."""

    @abstractmethod
    def affordable(self, budget: float) -> type[Curvature]:
        """The fullest kind of curvature that costs at most `budget` evaluations of the loss."""

    @abstractmethod
    def curvature(self, theta: Array, budget: float, ridge: Array | float) -> Work[Curvature]:
        """The loss's curvature of that kind, plus `ridge` on its diagonal."""

    def best_curvature(self, theta: Array) -> Work[Curvature]:
        """The curvature of the loss alone, exact if that is at all practical."""
        return self.curvature(theta, math.inf, 0.0)

    def without_redundancy(self, direction: Array) -> Array:
        """Remove, in place, whatever part of a direction cannot change the model's answers."""
        return direction

    def smooth_part(self, theta: Array) -> Work[tuple[float, Array]]:
        """The value and the gradient of f without its L1 penalty."""
        value, gradient = yield from self.loss(theta)
        if l2 := self.penalty.l2:
            weights = theta[: self.weight_count]
            value += l2 * float(weights @ weights) / 2
            gradient[: self.weight_count] += l2 * weights
        return value, gradient

    def evaluate(self, theta: Array) -> Work[Point]:
        value, gradient = yield from self.smooth_part(theta)
        subgradient = gradient
        if l1 := self.penalty.l1:
            subgradient = gradient.copy()
            weights, part = theta[: self.weight_count], subgradient[: self.weight_count]
            value += l1 * float(np.abs(weights).sum())
            part += np.where(weights == 0, -part.clip(-l1, l1), np.copysign(l1, weights))
        return Point(self, theta, value, gradient, subgradient)

    def rounding(self, value: float) -> float:
        """An estimate of the noise in f: that of its sum, and of logarithms of numbers near 1."""
        return 1e-14 * value + 1e-17 * self.total_weight
