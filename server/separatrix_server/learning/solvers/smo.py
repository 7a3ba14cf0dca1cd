"""One plane of a support vector machine, by sequential minimal optimisation.

With beta = y × alpha, the dual is to maximise y·beta - beta·K·beta / 2, where beta sums to 0 and
each entry lies in its box, between 0 and y × cost. Its gradient is y - K·beta. At the optimum, no
row that can rise has a higher gradient than a row that can fall; the excess is the violation.

Steps are taken in rounds, each within a small working set whose Gram matrix fits the processor's
cache. The other gradients are then brought up to date at once, by a matrix product.
"""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.fitting import Report, StopReason, next_report
from separatrix_server.learning.kernels import Basis, Kernel
from separatrix_server.learning.model import Array, Matrix, read_only
from separatrix_server.learning.models.kernel import Expansion
from separatrix_server.learning.multiclass import Plane
from separatrix_server.learning.solvers.kernel_cache import KernelCache
from separatrix_server.learning.solvers.smo_steps import choose_members, extremes, optimise_members

_TURN_SECONDS = 0.1
_ROUND_PRODUCTS = 3_000_000_000
_ROUND_STEPS = 20_000
_LEAST_TO_SHRINK = 2_000
_NO_ROWS = np.empty(0, np.int64)
MEMBERS=[128]


@dataclass(frozen=True)
class Dual:
    """What all the planes of a fit share."""

    kernel: Kernel
    x: Matrix
    y: Array
    cost: Array  # (rows,) the bound of each alpha; a row with 0 takes no part
    tolerance: float
    max_steps: int | None
    shrinking: bool
    cache_bytes: int  # for each plane
    planes: int


class _Scratch:
    """Holds the cache, which is shared by the copies of a solver but never sent with one."""

    cache: KernelCache | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Scratch, ()


class Smo:
    """The state of one plane: a `multiclass.Part`."""

    def __init__(self, plane: Plane) -> None:
        self.plane = plane
        self.stop_reason: StopReason | None = None
        self.expansion = Expansion(_NO_ROWS, np.empty(0), 0.0)
        self.metrics: dict[str, float] = {}
        self._steps = self._rounds = 0

    def advance(self, dual: Dual) -> list[Report]:
        """Work for a moment. Where it pauses has no effect on the result."""
        if not self.metrics:
            self._begin(dual)
        deadline, reports = time.monotonic() + _TURN_SECONDS, []
        while True:
            self._work(dual)
            pausing = self.stop_reason is not None or time.monotonic() > deadline
            if pausing or self._rounds >= self._report_due:
                self._report_due = next_report(self._rounds, dual.planes)
                reports.append(self._report())
            if pausing:
                break
        support = np.flatnonzero(self._beta)
        self.expansion = Expansion(self._rows[support], self._beta[support], self._bias())
        if self.stop_reason:
            del self._scratch, self._rows, self._signs, self._box, self._beta, self._gradient
            del self._active
        return reports

    def _begin(self, dual: Dual) -> None:
        rows = self.plane.rows(dual.y)
        self._rows = read_only(rows[dual.cost[rows] > 0])
        self._signs = read_only(self.plane.signs(dual.y[self._rows]))
        reach = self._signs * dual.cost[self._rows]
        self._box = np.array([np.minimum(reach, 0), np.maximum(reach, 0)])
        self._beta, self._gradient = np.zeros(len(reach)), self._signs.copy()
        self._members = self._aside = self._unapplied = _NO_ROWS
        self._report_due = self._shrink_due = 1
        self._activate(np.arange(len(reach)))

    def _activate(self, active: Array) -> None:
        self._active, self._members, self._scratch = active, _NO_ROWS, _Scratch()
        self._measure()

    def _measure(self) -> None:
        self._highest, self._lowest = extremes(self._beta, self._gradient, self._box, self._active)

    def _work(self, dual: Dual) -> None:
        """One bounded piece of work, and the choice of the next."""
        self._rounds += 1
        limit = dual.max_steps or max(10_000_000, 100 * len(self._rows))
        stuck = False
        if len(self._unapplied):
            self._catch_up(dual)
        else:
            stuck = not self._round(dual, limit - self._steps)
        if len(self._unapplied):
            return
        converged = self._highest - self._lowest < dual.tolerance
        if not (converged or stuck or self._steps >= limit):
            if dual.shrinking and not len(self._aside) and self._steps >= self._shrink_due:
                self._shrink()
        elif len(self._aside):
            self._unapplied = np.flatnonzero(self._beta != self._beta_when_shrunk)
            self._scratch = _Scratch()
            if not len(self._unapplied):
                self._take_back()
        elif converged:
            self.stop_reason = "converged"
        else:
            self.stop_reason = "no_progress" if stuck else "iteration_limit"

    def _batch_rows(self, dual: Dual, columns: int) -> int:
        """How many rows of the Gram matrix can be computed in a fraction of a second."""
        stored = dual.x.size // dual.x.shape[0]
        return max(8, _ROUND_PRODUCTS // (columns * (stored + 32)))

    def _round(self, dual: Dual, steps_left: int) -> bool:
        """Optimise one working set. False if rounding lets nothing move."""
        state = self._beta, self._gradient, self._box
        members = np.empty(min(MEMBERS[0], self._batch_rows(dual, len(self._active))), np.int64)
        if len(self._active) <= len(members):
            members = self._active
        else:
            members = members[: choose_members(*state, self._active, self._members, members)]
        rows = self._rows[members]
        gram = Basis(dual.kernel, dual.x, rows).padded_values(dual.x[rows])
        # Solving a set exactly is wasted while the rows outside it are far from settled.
        tolerance = max(dual.tolerance / 2, (self._highest - self._lowest) / 10)
        change, most = np.empty(len(members)), min(steps_left, _ROUND_STEPS)
        self._steps += optimise_members(gram, members, *state, tolerance, most, change)
        moved = np.flatnonzero(change)
        if self._scratch.cache is None:
            self._scratch.cache = KernelCache(
                dual.kernel, dual.x, self._rows, self._active, dual.cache_bytes
            )
        effect = self._scratch.cache.combine(members[moved], change[moved])
        if not math.isfinite(effect.sum() + gram.trace()):
            raise InvalidInput(
                'the kernel overflowed. Use scale="standard", or a smaller gamma or degree',
                "NOT_FINITE",
            )
        self._gradient[self._active] -= effect
        self._members = members
        self._measure()
        return len(moved) > 0

    def _shrink(self) -> None:
        """Set aside the rows that are pressed against a bound, if that is most of them."""
        self._shrink_due = self._steps + min(1000, len(self._rows))
        if len(self._rows) < _LEAST_TO_SHRINK or self._highest <= self._lowest:
            return
        idle = (self._beta == self._box[0]) & (self._gradient < self._lowest)
        idle |= (self._beta == self._box[1]) & (self._gradient > self._highest)
        if idle.mean() > 0.7:
            self._aside, self._beta_when_shrunk = np.flatnonzero(idle), self._beta.copy()
            self._activate(np.flatnonzero(~idle))

    def _catch_up(self, dual: Dual) -> None:
        """Apply some of the changes that the rows set aside have missed."""
        most = min(self._batch_rows(dual, len(self._aside)), 1 + 2_000_000 // len(self._aside))
        batch, self._unapplied = self._unapplied[:most], self._unapplied[most:]
        values = Basis(dual.kernel, dual.x, self._rows[self._aside], 0).values(dual.x[self._rows[batch]])
        self._gradient[self._aside] -= (self._beta - self._beta_when_shrunk)[batch] @ values
        if not len(self._unapplied):
            self._take_back()

    def _take_back(self) -> None:
        self._aside, self._beta_when_shrunk = _NO_ROWS, np.empty(0)
        self._shrink_due = self._steps + 1
        self._activate(np.arange(len(self._rows)))

    def _bias(self) -> float:
        """The gradient of any free row; with none, the middle of the range that is allowed."""
        free = (self._box[0] < self._beta) & (self._beta < self._box[1])
        if free.any():
            return float(self._gradient[free].mean())
        return float(np.mean([end for end in (self._highest, self._lowest) if math.isfinite(end)]))

    def _report(self) -> Report:
        self.metrics = {
            "dual_objective": float(self._beta @ (self._signs + self._gradient)) / 2,
            "violation": max(0.0, self._highest - self._lowest),
            "support_vectors": float(np.count_nonzero(self._beta)),
            "steps": float(self._steps),
        }
        finished = self.stop_reason is not None
        return Report(self._rounds, self.metrics, self.plane.name, keep=finished)
