"""Spreads the planes of a model over an executor, within one budget for their kernel caches.

A task is a group of planes, which are solved one after another. A large plane is a group of its
own. Small ones share a group, because a task for each costs too much: with 4,950 planes of 20 rows,
such a fit took 1.6 times as long.
"""

import copy
import time
from collections.abc import Callable
from functools import partial

from separatrix_server.learning.contract import Report, StopReason, Work
from separatrix_server.learning.model import Model
from separatrix_server.learning.multiclass import Pieces, Plane, overall_reason, train_in_turns
from separatrix_server.learning.solvers.smo.solver import PlaneSolver, Solution, SvmProblem
from separatrix_server.numerics.threads import Executor, blocks

# Both are round figures.
_TURN_SECONDS = 0.1  # of a task, after which the fit can report or be stopped
_GROUPS_PER_WORKER = 8  # so that workers finish at about the same time


class _Group:
    """Some planes and their solutions so far: a `multiclass.Trainer`."""

    def __init__(self, planes: list[Plane]) -> None:
        self._planes = planes
        self.solutions = [Solution()] * len(planes)
        self._finished = 0
        self._solver: PlaneSolver | None = None

    @property
    def stop_reason(self) -> StopReason | None:
        if self._finished < len(self._planes):
            return None
        return overall_reason(solution.stop_reason for solution in self.solutions)

    def train(self, problem: SvmProblem, cache_bytes: int) -> Pieces:
        """Solve the planes in order. Each piece is a whole turn, measured by the clock."""
        # The group that this one was copied from must stay as it was.
        self._solver, self.solutions = copy.deepcopy(self._solver), self.solutions.copy()
        reports: list[Report] = []
        deadline = time.monotonic() + _TURN_SECONDS
        while self._finished < len(self._planes):
            solver = self._solver or PlaneSolver(problem, self._planes[self._finished], cache_bytes)
            self.solutions[self._finished], new_reports = solver.advance(problem, deadline)
            reports += new_reports
            self._finished += solver.stop_reason is not None
            self._solver = None if solver.stop_reason else solver
            if self._finished == len(self._planes) or time.monotonic() >= deadline:
                yield reports, 1.0
                reports, deadline = [], time.monotonic() + _TURN_SECONDS


def _planes_at_once(problem: SvmProblem, rows: int, workers: int) -> int:
    """How many planes to solve side by side.

    It is as many as the cache holds whole, or one for each worker if two working sets of each fit.
    """
    if rows <= problem.working_set_size(rows):
        return 1  # most of the time of such planes is Python's, so threads only slow each other
    with_whole_gram = problem.cache_bytes // (8 * rows * rows)
    with_two_sets = problem.cache_bytes // (16 * rows * problem.working_set_size(rows))
    return max(1, min(problem.planes, max(with_whole_gram, min(workers, with_two_sets))))


def solve_planes(
    problem: SvmProblem,
    planes: list[Plane],
    executor: Executor,
    model_of: Callable[[list[Solution]], Model],
) -> Work[list[Solution]]:
    """Solve every plane. `model_of` makes the snapshots, in which some may not have begun."""
    rows = max(plane.row_count(problem.y) for plane in planes)
    # A group has no more planes than one piece of work can compute whole Gram matrices for.
    in_one_piece = problem.kernel_rows_at_once(rows) // rows
    size = min(in_one_piece, 1 + len(planes) // (_GROUPS_PER_WORKER * executor.width))
    groups = [_Group(planes[part]) for part in blocks(len(planes), size)]

    def solutions() -> list[Solution]:
        return [solution for group in groups for solution in group.solutions]

    at_once = _planes_at_once(problem, rows, executor.width)
    train = partial(_Group.train, problem=problem, cache_bytes=problem.cache_bytes // at_once)
    for step in train_in_turns(executor, train, groups, lambda: model_of(solutions()), at_once):
        # A group that has begun may still have planes that have not, and so have no metrics.
        all_begun = all(group.solutions[-1].metrics for group in groups)
        yield step._replace(checkpoint=step.checkpoint and all_begun)
    return solutions()
