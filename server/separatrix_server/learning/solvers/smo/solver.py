"""Takes rounds on one plane until it stops, a moment at a time, and reports on them.

`dual` states the problem. The rounds are compiled; this is the Python around them, which keeps the
kernel cache, shrinks and restores the active rows, and decides why the plane has stopped.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Report, StopReason, next_report
from separatrix_server.learning.kernels import VALUE_WORK, Kernel, KernelEvaluator
from separatrix_server.learning.models.kernel import Expansion
from separatrix_server.learning.multiclass import Plane
from separatrix_server.learning.solvers.kernel_cache import CacheHolder, KernelCache
from separatrix_server.learning.solvers.smo.dual import BETA, bias, initial_state, violation
from separatrix_server.learning.solvers.smo.shrinking import ActiveSet
from separatrix_server.learning.solvers.smo.working_set import select_working_set, take_rounds
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.rows import row_length

# All are round figures. A larger working set needs fewer rounds, but computes more kernel rows that
# go unused. The Gram matrix of this one takes 128 KB, and so stays in the second-level cache.
_WORKING_SET = 128
# These keep each piece of work to a fraction of a second, so that a fit can be stopped.
_PIECE_PRODUCTS = 3_000_000_000  # of kernel rows that are computed at once
_PIECE_VALUES = 2_000_000  # of kernel rows that are held outside the cache
_PIECE_ROUNDS, _PIECE_GRADIENTS = 8, 500_000  # rounds in one compiled call, and rounds × rows
_MANY_PLANES = 10  # with this many, a plane reports at its pauses and not by the round


@dataclass(frozen=True)
class SvmProblem:
    """What all the planes of a fit share."""

    kernel: Kernel
    x: Matrix  # (rows, features)
    y: Array  # (rows,) class indices
    cost: Array  # (rows,) C, the bound of each alpha; a row with 0 takes no part
    tolerance: float
    max_steps: int | None
    shrinking: bool
    planes: int
    cache_bytes: int  # for all the planes together
    safe_alpha: float  # past it, rounding swamps the gradient and a plane gives up

    def kernel_rows_at_once(self, rows: int) -> int:
        """How many kernel rows of a plane with so many rows make one piece of work."""
        return _PIECE_PRODUCTS // (rows * (row_length(self.x) + VALUE_WORK))

    def working_set_size(self, rows: int) -> int:
        """A size whose kernel rows fit one piece of work and a quarter of the cache."""
        affordable = min(self.kernel_rows_at_once(rows), self.cache_bytes // (32 * rows))
        return max(8, min(_WORKING_SET, affordable))


class Solution(NamedTuple):
    """A plane as it stands. The default is one that has not begun."""

    expansion: Expansion = Expansion(np.empty(0, np.int64), np.empty(0), 0.0)
    metrics: dict[str, float] = {}  # noqa: RUF012
    stop_reason: StopReason | None = None


class PlaneSolver:
    """The picklable state of one plane. Where it pauses has no effect on the result."""

    def __init__(self, problem: SvmProblem, plane: Plane, cache_bytes: int) -> None:
        rows = plane.rows(problem.y)
        self._rows = rows = rows[problem.cost[rows] > 0]
        self._name, self._cache_bytes = plane.name, cache_bytes
        self._active = ActiveSet(initial_state(plane.signs(problem.y[rows]) * problem.cost[rows]))
        self._step_limit = problem.max_steps or max(10_000_000, 100 * len(rows))  # as in LIBSVM
        self._steps = self._rounds = 0
        self.stop_reason: StopReason | None = None
        self._start_rounds(problem)

    def advance(self, problem: SvmProblem, deadline: float) -> tuple[Solution, list[Report]]:
        """Work until the plane stops or `time.monotonic` passes the deadline."""
        reports: list[Report] = []
        by_the_round, reported = problem.planes < _MANY_PLANES, self._rounds
        while True:
            due = next_report(reported, problem.planes) if by_the_round else math.inf
            if self._restoring:
                self._restore_some(problem)
            else:
                self._optimise(problem, due)
            pausing = self.stop_reason is not None or time.monotonic() > deadline
            if pausing or self._rounds >= due:
                metrics, reported = self._metrics(), self._rounds
                reports.append(Report(reported, metrics, self._name, keep=bool(self.stop_reason)))
            if pausing:
                return Solution(self._expansion(), metrics, self.stop_reason), reports

    def _start_rounds(self, problem: SvmProblem) -> None:
        """Begin afresh on the rows that are now active: a first working set, and no cache."""
        # The working set is _members[:_size], as places among the active rows.
        self._members = np.empty(problem.working_set_size(len(self._active.indices)), np.int64)
        self._size = select_working_set(self._active.state, self._members, 0)
        self._holder, self._restoring = CacheHolder(), False

    def _take_rounds(self, problem: SvmProblem, most: int) -> bool:
        """Take from 1 to `most` rounds. True if the active rows have nothing left to gain."""
        if (cache := self._holder.cache) is None:
            rows, least = self._rows[self._active.indices], len(self._members)
            cache = KernelCache(problem.kernel, problem.x, rows, self._cache_bytes, least)
            self._holder.cache = cache
        limits, rounds = (problem.tolerance, most, self._step_limit - self._steps), 0
        while not rounds:
            self._size, missing, rounds, steps, settled = take_rounds(
                self._active.state, self._members, self._size, cache.slots, *limits
            )
            cache.compute_missing(missing)
        self._rounds, self._steps = self._rounds + rounds, self._steps + steps
        return settled

    def _optimise(self, problem: SvmProblem, last_round: float) -> None:
        """Take some rounds, and then stop, shrink or begin to restore if it is time to."""
        # Checks fall on multiples of the period, and so on the same rounds wherever it has paused.
        period = max(1, min(_PIECE_ROUNDS, _PIECE_GRADIENTS // len(self._active.indices)))
        most = int(min(last_round - self._rounds, period - self._rounds % period))
        settled = self._take_rounds(problem, most)
        check_due = self._rounds % period == 0
        if (settled or check_due) and abs(self._active.state[BETA]).max() > problem.safe_alpha:
            self.stop_reason = "no_progress"
        elif settled or self._steps == self._step_limit:
            if self._active.is_shrunk:
                self._holder, self._restoring = CacheHolder(), True
            else:
                self._stop(problem, "no_progress" if settled else "iteration_limit")
        elif problem.shrinking and check_due and self._active.shrink():
            self._start_rounds(problem)

    def _restore_some(self, problem: SvmProblem) -> None:
        """Do one piece of the work of taking back the rows that shrinking set aside."""
        self._rounds += 1
        rows, stale = self._rows, self._active.stale_rows()
        most = max(1, min(problem.kernel_rows_at_once(len(rows)), _PIECE_VALUES // len(rows)))
        evaluator = KernelEvaluator(problem.kernel, problem.x, rows, packed_bytes=0)
        self._active.apply_changes(stale[:most], evaluator.values(problem.x[rows[stale[:most]]]))
        if len(stale) <= most:
            self._active.restore()
            self._start_rounds(problem)
            self._stop(problem, "iteration_limit" if self._steps == self._step_limit else None)

    def _stop(self, problem: SvmProblem, unless_converged: StopReason | None) -> None:
        converged = violation(self._active.state) < problem.tolerance
        self.stop_reason = "converged" if converged else unless_converged

    def _metrics(self) -> dict[str, float]:
        objective, support = self._active.progress()
        if not math.isfinite(objective):
            raise InvalidInput(
                'the kernel overflowed. Use scale="standard", or a smaller gamma or degree',
                "NOT_FINITE",
            )
        return {
            "dual_objective": objective,
            "violation": violation(self._active.state),
            "support_vectors": float(support),
            "steps": float(self._steps),
        }

    def _expansion(self) -> Expansion:
        beta = self._active.beta()
        support = beta.nonzero()[0]
        return Expansion(self._rows[support], beta[support], bias(self._active.state))
