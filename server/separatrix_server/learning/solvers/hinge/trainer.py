"""Trains one plane of a linear SVM, until its duality gap is small enough.

On many columns it starts with coordinate descent, and changes to Newton's method if that has not
finished for about the work that Newton's would have taken. Otherwise it is Newton's throughout.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Report, StopReason
from separatrix_server.learning.multiclass import Pieces, Plane
from separatrix_server.learning.solvers.hinge.coordinate_descent import Descent
from separatrix_server.learning.solvers.hinge.newton import Newton, can_factor
from separatrix_server.learning.solvers.hinge.problem import Bounds, HingeProblem
from separatrix_server.numerics.arrays import Array, Matrix

_TURN_WORK = 1e8  # products of two numbers: a fraction of a second
_PATIENCE = 200  # iterations in which neither bound moves, before giving up; a round figure


class Setup(NamedTuple):
    """The rows and settings that all the planes of one model share."""

    x: Matrix  # less `shift`
    y: Array
    weight: Array
    shift: Array  # (features,), as are the next two
    centre: Array  # the mean of x, roughly
    variance: Array
    row_norms: Array | None  # from `centred_norms`; None where coordinate descent is not tried
    c: float
    squared: bool
    tolerance: float
    max_iterations: int
    seed: int
    shows_weights: bool  # in events


def _descent_visits(problem: HingeProblem) -> float:
    """The visits of coordinate descent that take about as long as Newton's method would.

    It assumes 10 or 50 Newton steps, 20 passes for conjugate gradients, and that BLAS is 20 times
    as fast as a pass. All are rough.
    """
    rows, width = len(problem.rows), len(problem.penalty)
    steps = 10 if problem.squared else 50
    if not can_factor(problem):
        return 20.0 * steps * rows
    return steps * rows + width**2 * (rows + steps * width) / (20 * problem.row_work)


class Trainer:
    """The state of one plane's fit: its solver and its best bounds."""

    def __init__(self, plane: Plane, parent: Array | None, parent_curvature: float) -> None:
        """In an update, `parent` is the parent's weights and bias, with its `bias_curvature`."""
        self.plane, self._parent = plane, parent
        self._curvature = parent_curvature  # and that of its own rows too, once it has finished
        self.stop_reason: StopReason | None = None
        self.bounds: Bounds | None = None  # the tightest so far
        self.iteration = self._improved_at = 0
        self._solver: Descent | Newton | None = None  # only while it is training

    def bias_curvature(self, setup: Setup) -> float:
        """The loss's curvature along the bias: 2 Σ cost over support vectors, a parent's too.

        It says how firmly the rows hold the plane, and so how hard an update is pulled back to it.
        """
        if self._solver is None:
            return self._curvature
        cost = setup.c * setup.weight[self.plane.rows(setup.y)]
        return self._curvature + 2 * float(cost @ (self._solver.alpha > 0))

    def result(self, setup: Setup) -> Array:
        """The best weights so far, and then the bias, for rows that are not shifted or centred."""
        plane = self.bounds.theta.copy() if self.bounds else np.zeros(len(setup.centre) + 1)
        plane[-1] -= (setup.centre + setup.shift) @ plane[:-1]
        return plane if self._parent is None else plane + self._parent

    def train(self, setup: Setup) -> Pieces:
        """Take the solver's steps until the plane stops."""
        if not self.plane.row_count(setup.y):  # an update that lacks both its classes
            self.stop_reason = "converged"
            return
        problem = self._problem(setup)
        solver = self._solver or self._first_solver(setup, problem)
        while self.stop_reason is None:
            before = solver.bounds
            solver, work = self._step(problem, solver)
            self._solver = solver
            reports = [] if solver.bounds is before else [self._end_iteration(setup, solver.bounds)]
            if self.stop_reason:
                self._curvature, self._solver = self.bias_curvature(setup), None
            yield reports, work / _TURN_WORK

    def _problem(self, setup: Setup) -> HingeProblem:
        rows = self.plane.rows(setup.y)
        problem = HingeProblem(
            x=setup.x,
            centre=setup.centre,
            variance=setup.variance,
            rows=rows,
            signs=self.plane.signs(setup.y[rows]),
            cost=setup.c * setup.weight[rows],
            targets=np.ones(len(rows)),
            # In an update, this estimates the diagonal of the Hessian of the parent's objective.
            penalty=np.append(1 + self._curvature * setup.variance, self._curvature),
            squared=setup.squared,
            tolerance=setup.tolerance,
        )
        if self._parent is None:
            return problem
        theta = self._parent.copy()
        theta[-1] += (setup.centre + setup.shift) @ theta[:-1]
        return problem._replace(targets=problem.slack(theta))

    def _first_solver(self, setup: Setup, problem: HingeProblem) -> Descent | Newton:
        zero = np.zeros(len(problem.penalty))
        self.bounds = Bounds(zero, problem.objective(zero, problem.targets), 0.0)
        if setup.row_norms is None:
            return Newton.start(problem, zero)
        return Descent.start(problem, setup.row_norms, self.bounds, setup.seed)

    def _step(
        self, problem: HingeProblem, solver: Descent | Newton
    ) -> tuple[Descent | Newton, float]:
        if isinstance(solver, Descent):
            if (left := _descent_visits(problem) - solver.visits) > 0:
                return solver.step(problem, left)
            assert self.bounds is not None
            near = self.bounds.gap < 0.3  # a round figure; from there, its alpha is worth keeping
            solver = Newton.start(problem, self.bounds.theta, solver.alpha if near else None)
        return solver.step(problem)

    def _end_iteration(self, setup: Setup, latest: Bounds) -> Report:
        """Take in a solver's new bounds, decide whether to stop, and return the event."""
        if not math.isfinite(latest.primal):
            raise InvalidInput('the objective overflowed; use scale="standard"', "NOT_FINITE")
        assert self.bounds is not None
        old, new = self.bounds, self.bounds.tightened(latest)
        self.bounds, self.iteration = new, self.iteration + 1
        if max(old.primal - new.primal, new.dual - old.dual) > 1e-14 * new.primal:  # past rounding
            self._improved_at = self.iteration
        if new.gap <= setup.tolerance:
            self.stop_reason = "converged"
        elif self.iteration >= setup.max_iterations:
            self.stop_reason = "iteration_limit"
        elif isinstance(self._solver, Newton) and self.iteration >= self._improved_at + _PATIENCE:
            self.stop_reason = "no_progress"
        metrics = {"loss": new.primal, "duality_gap": new.gap}
        report = Report(self.iteration, metrics, self.plane.name, keep=bool(self.stop_reason))
        if not setup.shows_weights:
            return report
        plane = self.result(setup)
        return report._replace(weights=plane[:-1], bias=float(plane[-1]))
