"""Coordinate ascent on the dual of softmax regression, one row's variables at a time.

    minimise  |W - W₀|² / 2 + Σ cost × -t · log softmax(xᵀW)

`cost` is c times the row's weight, and t is its target, which is usually 1 at its class. At the
optimum W = W₀ + Σ x αᵀ, where α = cost (t - p) and p is the row's probabilities. A step gives one
row the α for which that holds, given the others. This is Shalev-Shwartz and Zhang, "Stochastic dual
coordinate ascent methods for regularized loss minimization" (2013).

That paper has no free intercept. A weight is freed from its penalty by the proximal point method:
after each pass its W₀ moves to where it is.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.sdca.basis import CONSTANT, Basis
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.intrinsics import LINE_BYTES, prefetch
from separatrix_server.numerics.jit import jit, jit_vectorised
from separatrix_server.numerics.rows import SparseRows, row_view
from separatrix_server.numerics.softmax import exp
from separatrix_server.numerics.threads import blocks

# These are round figures. They change how long a fit takes, and not where it ends.
_STEP_WORK = 500_000_000  # products between returns to Python
_MOST_NEWTON_STEPS = 30
_AHEAD = 8  # entries between a prefetch and its use
_MOST_SWEEPS = 100  # over the unsettled rows, between two passes
_DENSE_SHARE = 8  # once one in so many classes has moved, a vector over all of them is faster


class TrainingSet(NamedTuple):
    """The rows in the basis, with their targets."""

    x: csr_array
    y: Array  # (rows,) int32: the plane of its class, or ~i if its target is soft[i]
    weight: Array
    soft: Array | None = None  # (targets, planes) float32


class PassSummary(NamedTuple):
    """What one pass saw of the rows, each just before its step."""

    loss: float  # Σ weight × -t · log p
    change: float  # the root mean square of how far a step moved a row's scores
    largest_change: float  # or as far as the intercepts then moved them, if that is more


def _read_only_view(x: csr_array) -> SparseRows:
    """The rows as read-only arrays, so that each loop is compiled only once."""
    return SparseRows(*map(read_only, row_view(x)))


def fingerprints(x: csr_array) -> Array:
    """A random projection of each row, so that only equal rows share a number."""
    return x @ np.random.default_rng(0).random(x.shape[1])


def cost_per_c(planes: int) -> float:
    """The cost of a row for each unit of the caller's c.

    Two classes have a plane each here, ±w / 2, whose penalty is half that of the one plane w.
    """
    return 0.5 if planes == 2 else 1.0


@jit_vectorised
def _score(x: SparseRows, row: int, weights: Array, out: Array) -> None:
    planes, at, stop = len(out), np.int64(x.starts[row]), np.int64(x.starts[row + 1])
    for k in range(planes):
        out[k] = 0.0
    while at + 4 <= stop:  # four entries share each load and store of the sums
        for later in range(at + _AHEAD, min(at + _AHEAD + 4, stop)):
            first = np.int64(x.columns[later]) * planes
            for k in range(0, planes, LINE_BYTES // 4):
                prefetch(weights, first + k)
        p, q, r, s = x.columns[at], x.columns[at + 1], x.columns[at + 2], x.columns[at + 3]
        a, b, c, d = x.values[at], x.values[at + 1], x.values[at + 2], x.values[at + 3]
        for k in range(planes):
            out[k] += a * weights[p, k] + b * weights[q, k] + c * weights[r, k] + d * weights[s, k]
        at += 4
    for rest in range(at, stop):
        for k in range(planes):
            out[k] += x.values[rest] * weights[x.columns[rest], k]


@jit
def _score_rows(x: SparseRows, rows: Array, weights: Array, out: Array) -> None:
    for at in range(len(rows)):
        _score(x, rows[at], weights, out[at])


def scores_of(x: csr_array, rows: Array, weights: Array) -> Array:
    """The (rows, planes) float64 scores of some rows in the basis."""
    out = np.empty((len(rows), weights.shape[1]), np.float32)
    _score_rows(_read_only_view(x), read_only(rows.astype(np.int64)), read_only(weights), out)
    return out.astype(np.float64)


@jit_vectorised
def _solve_probabilities(free: Array, q: float, logs: Array, p: Array) -> None:
    """Solve p = softmax(free - q p) by Newton's method on log p, starting from `logs` and `p`.

    With λ for the normaliser, the equations are log p + q p + λ = free, and Σ p = 1.
    """
    shift = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        excess, slope = -1.0, 0.0
        for k in range(len(p)):
            share = p[k] / (1 + q * p[k])
            excess += p[k] + share * (free[k] - logs[k] - q * p[k] - shift)
            slope += share
        shift += excess / slope
        total = moved = 0.0
        for k in range(len(p)):
            step = (free[k] - logs[k] - q * p[k] - shift) / (1 + q * p[k])
            logs[k] = min(logs[k] + step, 0.0)
            p[k] = exp(logs[k])
            total += p[k]
            moved += min(1.0, p[k] * (1 + q)) * step * step
        if moved < 1e-4 and abs(total - 1) < 1e-2:  # the next step would be about its square
            break
    for k in range(len(p)):
        p[k] /= total


@jit_vectorised
def _add_moves(x: SparseRows, row: int, moves: Array, moved: Array, weights: Array) -> None:
    """weights += x[row] movesᵀ. `moved` lists the planes whose move is not 0."""
    entries = range(np.uint64(x.starts[row]), np.uint64(x.starts[row + 1]))
    if len(moves) >= _DENSE_SHARE and len(moved) * _DENSE_SHARE > len(moves):
        for at in entries:
            j, value = x.columns[at], x.values[at]
            for k in range(len(moves)):
                weights[j, k] += value * moves[k]
        return
    for plane in moved:
        move = moves[plane]
        for at in entries:
            weights[x.columns[at], plane] += x.values[at] * move


@jit_vectorised
def _softmax(scores: Array, logs: Array, p: Array) -> None:
    """Set one row's probabilities and their logarithms, which stay finite where those are 0."""
    top, total = -np.inf, 0.0
    for k in range(len(p)):
        top = max(top, scores[k])
    for k in range(len(p)):
        p[k] = exp(scores[k] - top)
        total += p[k]
    normaliser = top + np.log(total)
    for k in range(len(p)):
        logs[k], p[k] = scores[k] - normaliser, p[k] / total


@jit_vectorised
def _ascend(
    x: SparseRows,
    y: Array,
    soft: Array,
    costs: Array,
    norms: Array,
    order: Array,
    least: float,
    alpha: Array,
    weights: Array,
    changes: Array,
) -> float:
    """Step each of these rows, leaving out the moves that would change a score by under `least`.

    Returns Σ cost × loss. `changes` gets how far each step moved its row's scores.
    """
    planes = alpha.shape[1]
    scores, moves = np.empty(planes, np.float32), np.empty(planes, np.float32)
    target, free, moved = np.empty(planes), np.empty(planes), np.empty(planes, np.uint32)
    logs, p = np.empty(planes), np.empty(planes)
    loss = 0.0
    for row in order:
        _score(x, row, weights, scores)
        _softmax(scores, logs, p)
        cost, norm = costs[row], norms[row]
        for k in range(planes):
            target[k] = soft[~y[row], k] if y[row] < 0 else 1.0 * (k == y[row])
        for k in range(planes):
            # The log probabilities if the row's α were cost × t, which is where p = 0 puts it.
            free[k] = logs[k] + norm * (cost * target[k] - alpha[row, k])
            loss -= cost * target[k] * logs[k]
        _solve_probabilities(free, cost * norm, logs, p)
        count, square = 0, 0.0
        for k in range(planes):
            move = cost * (target[k] - p[k]) - alpha[row, k]
            moves[k] = move if abs(move) * norm > least else 0.0
            alpha[row, k] += moves[k]
            square += moves[k] ** 2
        for k in range(planes):
            moved[count] = k
            count += moves[k] != 0
        _add_moves(x, row, moves, moved[:count], weights)
        changes[row] = norm * np.sqrt(square)
    return loss


class Ascent:
    """The solver's state. It learns from the `active` rows, and any other keeps its α."""

    def __init__(self, rows: TrainingSet, weights: Array, seed: int) -> None:
        """`weights` is W, (basis, planes) float32, which it changes."""
        self.rows, self.weights, self.active = rows, weights, np.arange(len(rows.y))
        self.alpha = np.zeros((len(rows.y), weights.shape[1]), np.float32)
        self.norms = np.add.reduceat(rows.x.data**2, rows.x.indptr[:-1], dtype=np.float64)
        self._merged = rows  # what the steps read. See `learn_from`
        self._changes, self._random = np.zeros(len(rows.y)), np.random.default_rng(seed % 2**63)
        self._unpenalised, self._origin = np.empty((0, 1)), np.empty((0, weights.shape[1]))

    @classmethod
    def first(cls, rows: TrainingSet, basis: Basis, planes: int, seed: int) -> Self:
        """The state with no weights, and the intercepts that give the classes' shares."""
        ascent = cls(rows, np.zeros((basis.size, planes), np.float32), seed)
        priors = np.log(np.bincount(rows.y, rows.weight, planes))
        ascent.weights[0] = (priors - priors.mean()) / CONSTANT
        ascent._unpenalised = basis.unpenalised[:, None]
        ascent._origin = ascent.weights[: basis.leading].astype(np.float64)
        return ascent

    def copy_on(self, active: Array) -> Self:
        """Copy a state that has made no pass. The copy learns from only those rows."""
        other = copy(self)
        other._random = self._random.spawn(1)[0]
        other.weights, other.alpha = self.weights.copy(), self.alpha.copy()
        other._changes = self._changes.copy()
        other.learn_from(active)
        return other

    def learn_from(self, chosen: Array) -> None:
        """Make these rows the active ones. They must include any that were learned from before.

        Equal rows become one, whose target is their mean. The objective is the same, but equal rows
        of different classes would undo each other's steps for about c passes.
        """
        (x, y, weight, _), planes = self.rows, self.weights.shape[1]
        _, first, group = np.unique(fingerprints(x)[chosen], return_index=True, return_inverse=True)
        self.active, self._merged = chosen[first], self.rows
        if len(first) == len(chosen):
            return
        leaders, totals = self.active[group], weight.copy()
        totals[self.active] = np.bincount(group, weight[chosen])
        followers = chosen != leaders
        followers[followers] = self.alpha[chosen[followers]].any(axis=1)
        np.add.at(self.alpha, leaders[followers], self.alpha[chosen[followers]])
        self.alpha[chosen[followers]] = 0
        mixed = np.unique(leaders[y[chosen] != y[leaders]])
        targets, soft = y.copy(), np.zeros((len(mixed), planes), np.float32)
        targets[mixed] = ~np.arange(len(mixed))
        own, of = (rows[targets[leaders] < 0] for rows in (chosen, leaders))
        np.add.at(soft, (~targets[of], y[own]), weight[own] / totals[of])
        self._merged = TrainingSet(x, targets, totals, soft)

    def step(self, order: Array, c: float, least: float) -> Work[float]:
        """Step these rows in this order, and return their weighted loss."""
        (x, y, weight, soft), planes, loss = self._merged, self.weights.shape[1], 0.0
        soft = np.empty((0, planes), np.float32) if soft is None else soft
        fixed = _read_only_view(x), read_only(y), read_only(soft), c * weight, self.norms
        for part in blocks(len(order), 1 + _STEP_WORK * len(y) // (x.nnz * (planes + 8))):
            loss += _ascend(*fixed, order[part], least, self.alpha, self.weights, self._changes)
            yield Step()
        return loss / c

    def make_pass(self, c: float, least: float) -> Work[PassSummary]:
        """Step each active row once, in a random order. `least` is as in `_ascend`."""
        loss = yield from self.step(self._random.permutation(self.active), c, least)
        leading = self.weights[: len(self._origin)]
        origin = self._unpenalised * leading
        move, self._origin = origin - self._origin, origin
        leading += move
        # A move that all the planes share changes no probability, and never dies away: it comes
        # from the small moves that were left out, which keep a row's α from adding up to 0.
        drift = CONSTANT * np.abs(move - move.mean(axis=1, keepdims=True)).max(initial=0)
        changes = self._changes[self.active]
        return PassSummary(loss, np.sqrt(np.mean(changes**2)), max(changes.max(), drift))

    def revisit(self, c: float, least: float) -> Work[None]:
        """Spend the work of a pass on the rows that moved most in the last one.

        Under a weak penalty, nearly all that is left to do lies in a few rows that are alike and
        have different classes.
        """
        changes = self._changes[self.active]
        unsettled = self.active[changes > changes.mean()]
        sweeps = min(_MOST_SWEEPS, len(self.active) // max(1, len(unsettled)))
        order = self._random.permuted(np.tile(unsettled, (sweeps, 1)), axis=1)
        yield from self.step(order.ravel(), c, least)

    def scores(self, rows: Array) -> Array:
        return scores_of(self.rows.x, rows, self.weights)
