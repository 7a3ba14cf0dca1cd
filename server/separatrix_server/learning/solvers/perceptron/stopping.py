"""Decides when a perceptron's plane is finished, and for what reason.

An epoch with no mistake is convergence. On separable rows that comes (Novikoff, 1962), but it can
take 50,000 epochs on nine points, and until then a plateau looks just like rows that no plane
separates. So the budget counts work and not epochs, and on a plateau `separability` is asked:

    not separable    stop
    separable        go on, to the end of the budget
    unknown          stop, unless little work has been done
"""

from collections.abc import Sequence

import numpy as np

from separatrix_server.learning.contract import StopReason
from separatrix_server.learning.multiclass import Plane
from separatrix_server.learning.solvers.perceptron.separability import separable
from separatrix_server.learning.solvers.perceptron.state import Setup, State
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined

# Work is counted in products of a value and a weight, over all the planes of a model. These are
# round figures. More of any gives slow planes a better chance, and makes hopeless ones take longer.
_BUDGET = 5e8  # in all, with no `max_epochs`; the textbook's nine points need 3e7
_LEAST_WORK = 1e8  # before a plateau ends a plane that might be separable
_PLATEAU_WORK = 1e6  # with no clear improvement
_SEPARABILITY_WORK = 2e8  # for the tests of separability
_EPOCH_OVERHEAD = 300  # the fixed cost of an epoch, which is most of it for a handful of rows
ROW_OVERHEAD = 8  # likewise of a visit
# With so few mistakes in an epoch, one with none may be near, and a plateau must last longer.
_FEW_MISTAKES, _FEW_MISTAKES_PLATEAU = 20, 15


def plane_epoch_work(setup: Setup, rows: int) -> float:
    """The work of one plane's epoch. Zeros do not count, so dense and sparse rows stop alike."""
    # With a kernel only a mistake costs a pass over the rows, and one visit in 16 is taken as one.
    return rows * ((rows / 16 if setup.kernel else setup.nonzeros) + ROW_OVERHEAD)


@jit_inlined
def note_improvement(state: State, mistakes: float) -> None:
    """Record the epoch that has just ended, if it was a clear improvement.

    The pocket's errors must fall by 2% and by 0.2% of the rows, or the mistakes must halve. These
    are round figures, meant to be more than the noise from epoch to epoch.
    """
    progress = state.progress[0]
    epoch, errors = progress["epoch"], progress["pocket_errors"]
    if errors < 0.98 * progress["errors_to_beat"] - 0.002 * state.total_weight:
        progress["improved_at"], progress["errors_to_beat"] = epoch, errors
    if mistakes < 0.5 * progress["mistakes_to_beat"]:
        progress["improved_at"], progress["mistakes_to_beat"] = epoch, mistakes


class Stopping:
    """The stop reasons of one trainer's planes. Attributes are replaced, so a copy is shallow."""

    def __init__(self, setup: Setup, planes: Sequence[Plane]) -> None:
        self._planes = planes
        self.reasons: list[StopReason | None] = [None] * len(planes)
        self.separable: dict[int, bool | None] = {}  # of the planes for which it was asked
        work = plane_epoch_work(setup, max(1, planes[0].row_count(setup.y))) * setup.plane_count
        # The same amounts of work as epochs, within bounds for very large and very small data.
        self._most_epochs = setup.max_epochs or max(100, int(_BUDGET / (work + _EPOCH_OVERHEAD)))
        self._least_epochs = min(10_000, int(_LEAST_WORK / work))
        self._plateau_epochs = max(3, min(500, int(_PLATEAU_WORK / work)))
        self._check_at = setup.max_epochs or self._plateau_epochs

    @property
    def active(self) -> Array:
        """The indices of the unfinished planes."""
        return np.array([p for p, reason in enumerate(self.reasons) if not reason], np.uint32)

    @property
    def next_check(self) -> int:
        """The epoch before which only convergence can finish a plane."""
        return min(self._check_at, self._most_epochs)

    def after_epoch(self, setup: Setup, state: State) -> None:
        """Finish the planes that have converged, cannot converge, or have had their time."""
        epoch, reasons = int(state.progress["epoch"][0]), list(self.reasons)
        out_of_epochs = epoch >= self._most_epochs
        stalled = not out_of_epochs and epoch >= self._check_at and self._on_plateau(state, epoch)
        for p in self.active.tolist():
            if state.counters["last_mistakes"][p] == 0:
                reasons[p] = "converged"
            elif out_of_epochs or stalled:
                is_separable = self._is_separable(setup, state.rows, p)
                if is_separable is False:
                    reasons[p] = "not_separable"
                elif out_of_epochs:
                    reasons[p] = "iteration_limit"
                elif is_separable is None and epoch >= self._least_epochs:
                    reasons[p] = "no_progress"
        self.reasons = reasons

    def _on_plateau(self, state: State, epoch: int) -> bool:
        """Whether the last clear improvement was long ago. It also sets when to ask again."""
        length = self._plateau_epochs
        if state.counters["last_mistakes"].max() <= _FEW_MISTAKES:
            length = max(length, _FEW_MISTAKES_PLATEAU)
        due = int(state.progress["improved_at"][0]) + length
        self._check_at = due if due > epoch else epoch + max(length, epoch // 4)
        return due <= epoch

    def _is_separable(self, setup: Setup, rows: Array, p: int) -> bool | None:
        if setup.kernel is None and p not in self.separable:
            signs, work = self._planes[p].signs(setup.y[rows]), _SEPARABILITY_WORK
            answer = separable(setup.x, rows, signs, work / setup.plane_count)
            self.separable = self.separable | {p: answer}
        return self.separable.get(p)
