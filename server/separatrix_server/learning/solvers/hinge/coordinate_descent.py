"""Coordinate descent on the dual in `problem`, which is quick on many columns of like scale.

It visits the rows in a random order, and moves each alpha to its best value given the others:

    alpha = clip(alpha + (slack - ridge alpha) / (|x - centre|² + rho + ridge), 0, limit)

with (ridge, limit) = (0, cost) for the hinge and (1 / (2 cost), ∞) for its square. Rows that are
firmly at a bound are skipped, which is called shrinking. This is Hsieh, Chang, Lin, Keerthi and
Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008).

That paper has no free bias, which ties the alphas by Σ alpha y = 0 so that none can move alone. The
method of multipliers unties them: β = multiplier + rho Σ alpha y, and after each pass the
multiplier moves to β.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.hinge.problem import Bounds, HingeProblem
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.intrinsics import prefetch
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.matvec import thread_pieces
from separatrix_server.numerics.random import first_state, shuffle
from separatrix_server.numerics.rows import (
    RowView,
    add_row,
    dot,
    prefetch_row,
    row_view,
    squared_norm,
)
from separatrix_server.numerics.threads import in_threads

# These are round figures. They change how long a fit takes, and not where it ends.
_STEP_WORK = 2e8  # products between returns to Python
_AHEAD = 4  # rows between a prefetch and its use
_RHO = 0.05  # of the mean |x - centre|². More meets the constraint sooner, but shortens every move
_SHRINKING_SLACK = 0.2  # a row at a bound and this far from the margin is left out of the next step
# The columns of a row's record, which fills one cache line.
_ALPHA, _SIGN, _COST, _DOT_CENTRE, _NORM, _ROW, _RECORD = 0, 1, 2, 3, 4, 5, 8


@jit
def _fill_norms(x: RowView, centre: Array, centre_norm: float, start: int, out: Array) -> None:
    for k in range(len(out)):
        out[k, 0] = dot(x, start + k, centre)
        out[k, 1] = max(0.0, squared_norm(x, start + k) - 2 * out[k, 0] + centre_norm)


def centred_norms(x: Matrix, centre: Array) -> Array:
    """The (rows, 2) values of x · centre and |x - centre|², which all the planes share."""
    view, norm, out = row_view(x), float(centre @ centre), np.empty((x.shape[0], 2))
    pieces = thread_pieces(x, len(out), 8)
    in_threads(lambda piece: _fill_norms(view, centre, norm, piece.start, out[piece]), pieces)
    return out


class _Sums(NamedTuple):
    """The scalars that descent keeps up to date beside u = Σ alpha y x.

    The weights are u - signed_alpha × centre. It keeps u, since a sparse row changes little of u.
    """

    signed_alpha: float = 0.0  # Σ alpha y
    u_dot_centre: float = 0.0
    multiplier: float = 0.0
    total_alpha: float = 0.0  # which at the optimum is at most twice the objective


class _Settings(NamedTuple):
    """What stays fixed during one call of `_descend`."""

    squared: bool
    centre_norm: float  # |centre|²
    rho: float
    goal: float  # the duality gap to stop at, as a share of the objective
    most_visits: float


@jit
def _descend(
    x: RowView,
    records: Array,
    active: Array,
    u: Array,
    sums: _Sums,
    settings: _Settings,
    random: int,
) -> tuple[_Sums, int, int]:
    """Pass over ever fewer rows, until the gaps that they show on the way sum to the goal.

    Returns the new sums, the number of visits and the generator's state.
    """
    signed_alpha, u_dot_centre, multiplier, total_alpha = sums
    squared, centre_norm, rho, goal, most_visits = settings
    count, visits, last_steepest = len(active), 0, np.inf
    while visits < most_visits and count:
        random = shuffle(active, count, random)
        kept, gap, steepest = 0, 0.0, 0.0
        for at in range(count):
            if at + 2 * _AHEAD < count:
                prefetch(records, _RECORD * active[at + 2 * _AHEAD])
                prefetch_row(x, np.int64(records[active[at + _AHEAD], _ROW]))
            i = active[at]
            alpha, sign, cost = records[i, _ALPHA], records[i, _SIGN], records[i, _COST]
            row, dot_centre = np.int64(records[i, _ROW]), records[i, _DOT_CENTRE]
            # (x - centre) · w + β, multiplied out.
            margin = dot(x, row, u) - u_dot_centre + multiplier
            margin += signed_alpha * (centre_norm + rho - dot_centre)
            slack = 1 - sign * margin
            ridge, limit = (0.5 / cost, np.inf) if squared else (0.0, cost)
            slope, hinge = slack - ridge * alpha, max(slack, 0.0)
            if (alpha == 0 and slope < -last_steepest) or (
                alpha == limit and slope > last_steepest
            ):
                continue  # shrinking: it presses on its bound harder than any row of the last pass
            active[kept] = i
            kept += 1
            moved = min(max(alpha + slope / (records[i, _NORM] + rho + ridge), 0.0), limit)
            if moved != alpha:
                # The row's part of the duality gap, which is zero where alpha has no need to move.
                gap += cost * hinge * (hinge if squared else 1.0)
                gap += alpha * (ridge * alpha / 2 - slack)
                steepest = max(steepest, abs(slope))
                step = sign * (moved - alpha)
                add_row(x, row, step, u)
                records[i, _ALPHA] = moved
                signed_alpha += step
                u_dot_centre += step * dot_centre
                total_alpha += moved - alpha
        visits += count + 8  # a pass has a fixed cost too
        count, last_steepest = kept, steepest
        if gap + rho * signed_alpha * signed_alpha <= goal * total_alpha / 2:
            break
        multiplier += rho * signed_alpha
    return _Sums(signed_alpha, u_dot_centre, multiplier, total_alpha), visits, random


class Descent(NamedTuple):
    """The solver's state. It is for a first fit only, whose penalties and targets it assumes."""

    bounds: Bounds
    records: Array  # (rows, _RECORD)
    active: Array  # the rows that the next step visits
    u: Array  # (features,)
    sums: _Sums
    random: int
    visits: int  # so far

    @classmethod
    def start(cls, problem: HingeProblem, row_norms: Array, bounds: Bounds, seed: int) -> "Descent":
        """The state at alpha = 0. `row_norms` are from `centred_norms`."""
        records = np.zeros((len(problem.rows), _RECORD))
        records[:, _SIGN], records[:, _COST] = problem.signs, problem.cost
        records[:, _DOT_CENTRE : _NORM + 1] = row_norms[problem.rows]
        records[:, _ROW] = problem.rows
        u = np.zeros(len(problem.centre))
        return cls(bounds, records, np.arange(len(records)), u, _Sums(), first_state(seed), 0)

    @property
    def alpha(self) -> Array:
        return self.records[:, _ALPHA].copy()

    def step(self, problem: HingeProblem, most_visits: float) -> tuple["Descent", float]:
        """Descend, and then measure the true gap on all the rows. Returns the work too."""
        records, u, gap = self.records.copy(), self.u.copy(), min(1.0, self.bounds.gap)
        settings = _Settings(
            problem.squared,
            centre_norm=float(problem.centre @ problem.centre),
            rho=_RHO * float(records[:, _NORM].mean()) or 1.0,
            # Rows left out may need to return, so one step cuts the gap a hundredfold at most.
            goal=max(gap / 100, min(problem.tolerance, gap / 4)),
            most_visits=float(min(most_visits, _STEP_WORK / problem.row_work)),
        )
        sums, visits, random = _descend(
            row_view(problem.x), records, self.active.copy(), u, self.sums, settings, self.random
        )
        beta, alpha = sums.multiplier + settings.rho * sums.signed_alpha, records[:, _ALPHA].copy()
        theta = np.append(u - sums.signed_alpha * problem.centre, beta)
        slack = problem.slack(theta)
        bounds = Bounds(theta, problem.objective(theta, slack), problem.dual(alpha)[0])
        shrunk = np.where(slack > 0, alpha == problem.cost, alpha == 0) & (
            abs(slack) > _SHRINKING_SLACK
        )
        visits += 2 * len(records)
        state = Descent(
            bounds, records, np.flatnonzero(~shrunk), u, sums, random, self.visits + visits
        )
        return state, visits * problem.row_work
