"""Corrects a blend where rows that resemble each other share more than its members have found.

The bookings of one party, or the flights of one stormy evening, agree in several columns at once,
and there are too many such groups for trees to set each apart. Which columns must agree, and how
closely, is learned by gradient descent on the log loss, as in neighbourhood components analysis
(Goldberger and others, 2004). `NeighbourhoodModel` has the equations.

A held row is compared only with the rows that its fold learned from, so no label reaches its own
answer, and groups and times are kept apart as they are for the members. The similarity is learned
without half of the held rows, and is kept only if it clearly helps those. They are not even
neighbours while it is learned: a row that was found to help another is helped by it in turn.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Problem
from separatrix_server.learning.models.neighbourhood import (
    Axes,
    Neighbourhood,
    NeighbourhoodModel,
    row_work,
    write_scores,
)
from separatrix_server.learning.neighbourhood_gradient import add_row_gradient
from separatrix_server.learning.sampling import Split
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix, dense, read_only
from separatrix_server.numerics.softmax import softmax
from separatrix_server.numerics.threads import blocks, in_threads
from separatrix_server.predictor.blend import LEAST_PROBABILITY
from separatrix_server.training.auto.assembly import Term
from separatrix_server.training.auto.pairs import QUANTILES, best_pair, is_discrete
from separatrix_server.training.auto.weights import price

# Round figures. The first two bound each one's time to answer, at about 0.15 ms.
_MOST_AXES, _MOST_ROW_WORK, _KNOTS = 32, 1_500_000, 65
_MOST_KEPT, _FEWEST_ROWS, _MOST_JUDGED = 3, 200, 5_000
_LITTLE_WORK = 150_000  # for a row. Up to this, a search that fails is made again on other halves
_BLOCK_ROWS = 1_000  # answered between two looks at the clock
# The next were tried on 28 real tables, where nearby values did about as well. The loss has a least
# for each kind of likeness, so descent starts from a wide similarity and from narrow ones. Each is
# the sum of the steps, and the prior's total over the classes.
_STARTS = ((4.0, 2.0), (10.0, 0.7), (22.0, 0.25))
_PAIR_STEP, _FIRST_STRENGTH = 5.0, 0.7
_BATCH, _RATE = 64, 0.12  # of Adam, on the logarithms of the parameters
_FEWEST_STEPS, _MOST_STEPS, _DESCENT_WORK = 60, 200, 50_000_000  # the last is steps × row work
_LEAST_DISTANCE = 0.03  # an axis that adds less than this between typical rows is left out
# In standard errors. Two missed gains of 1 to 4%, and one that is kept by chance does little harm.
_LEAST_EVIDENCE = 1.0
_LEAST_GAIN = 0.002  # of the log loss, beside its price: less is not worth storing rows for
_CAUTION = 3.0  # the squared evidence at which a neighbourhood gets half its strength


class BlendAnswers(NamedTuple):
    """The blend's out-of-fold answers to some of a problem's rows."""

    splits: Sequence[Split]
    rows: Array  # those that are answered
    folds: Array  # for each of those, the split that holds it
    probabilities: Array


def axes_of(x: Matrix, schema: Schema, importances: Array) -> tuple[Axes, Array]:
    """The axes of the most important columns, and their importances."""
    columns = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    if schema.columns:
        columns = columns[[schema.columns[at].features > 0 for at in columns]]
    columns = columns[:_MOST_AXES]
    places, is_category = np.full(x.shape[1], -1, np.int32), np.zeros(len(columns), np.uint8)
    knots = np.zeros((len(columns), _KNOTS))
    for axis, at in enumerate(columns.tolist()):
        first = schema.starts[at] if schema.columns else at
        if schema.columns and schema.columns[at].kind == "indicator":
            places[first : first + schema.columns[at].features], is_category[axis] = axis, 1
            continue
        places[first], values = axis, dense(x[:, [first]])
        if len(known := values[~np.isnan(values)]):
            knots[axis] = np.quantile(known, np.linspace(0, 1, _KNOTS), method="nearest")
    return Axes(read_only(places), read_only(is_category), read_only(knots)), importances[columns]


def _only(axes: Axes, kept: Array) -> Axes:
    places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    return Axes(places[axes.axis_of_feature], axes.is_category[kept], axes.knots[kept])


def _neighbours(problem: Problem, held: BlendAnswers, axes: Axes, rows: Array) -> list[Array]:
    """The positions, observed and expected of a `Neighbourhood` of these rows."""
    y, weight = problem.y, problem.weight / problem.weight.mean()
    # A row that no fold has answered is expected to have the classes' shares.
    expected = np.tile(np.bincount(y, weight) / len(y), (len(rows), 1))
    _, at, answered = np.intersect1d(rows, held.rows, return_indices=True)
    expected[at] = held.probabilities[answered]
    observed = y[rows, None] == np.arange(problem.classes)
    positions, weight = axes.positions(as_matrix(problem.x[rows])), weight[rows, None]
    return [_as_float32(values.T) for values in (positions, observed * weight, expected * weight)]


class _Found(NamedTuple):
    near: Neighbourhood
    kept: Array  # (axes,) bool: those that `near` has
    strength: float  # its weight in the blend


class _Search:
    """Finds one neighbourhood that corrects these answers."""

    def __init__(
        self,
        problem: Problem,
        held: BlendAnswers,
        axes: Axes,
        seed: int,
        is_over: Callable[[], object],
    ) -> None:
        self._held, self._axes, self._seed, self._is_over = held, axes, seed, is_over
        # Of the answered rows.
        self._y, self._weight = problem.y[held.rows], problem.weight[held.rows]
        self._weight = self._weight / problem.weight.mean()
        self._positions = axes.positions(as_matrix(problem.x[held.rows]))
        self._scores = np.log(np.maximum(held.probabilities, LEAST_PROBABILITY))
        halves = problem.splitter.of(held.rows).relabelled(self._y, seed).holdout(0.5)
        random = np.random.default_rng(seed)
        self._taught, self._judged = halves.train, random.permutation(halves.held)[:_MOST_JUDGED]
        # Of the rows that are stored as neighbours, and those of them that are left to learn from.
        most = _MOST_ROW_WORK // row_work(len(axes.knots), 1, problem.classes)
        stored = np.sort(np.random.default_rng(problem.seed).permutation(len(problem.y))[:most])
        self._stored = _neighbours(problem, held, axes, stored)
        self._visible = np.array([np.isin(stored, train) for train, _ in held.splits])
        is_left = ~np.isin(stored, held.rows[self._judged])
        self._left = [_as_float32(values[:, is_left]) for values in self._stored]
        # They count for more, so that the prior keeps its meaning once all the rows are there.
        self._left_visible = _as_float32(
            self._visible[:, is_left] * len(stored) / (1 + is_left.sum())
        )

    def _near(self, rows: list[Array], values: Array) -> Neighbourhood:
        slopes, steps = values[:-2].reshape(2, -1)
        own = slopes * (self._axes.is_category == 0), steps, values[-2:-1]
        return Neighbourhood(*rows, *map(_as_float32, own))

    def _gradient(self, values: Array, batch: Array) -> Array:
        held, near, gradient = self._held, self._near(self._left, values), np.zeros(len(values))
        for at in batch.tolist():
            row = self._positions[at], self._scores[at], int(self._y[at]), self._weight[at]
            add_row_gradient(near, values[-1], row, self._left_visible[held.folds[at]], gradient)
        return gradient

    def _starts(self, importances: Array) -> list[Array]:
        """Slopes, steps, prior and strength: for each of `_STARTS`, and for any telling pair."""
        held, shares = self._held, importances**0.5 / sum(importances**0.5)
        starts = [(3 * total * shares, total * shares, prior) for total, prior in _STARTS]
        discrete = is_discrete(self._positions, self._axes.is_category)
        y, weight = self._y, self._weight
        if pair := best_pair(self._positions, discrete, held.probabilities, y, weight):
            slopes, steps = shares.copy(), shares.copy()
            slopes[pair] = np.where(discrete[pair], 1, QUANTILES)
            steps[pair] = np.where(discrete[pair], _PAIR_STEP, _LEAST_DISTANCE)
            starts.append((slopes, steps, _STARTS[0][1]))
        classes = self._scores.shape[1]
        return [np.array([*a, *b, prior / classes, _FIRST_STRENGTH]) for a, b, prior in starts]

    def _descend(self, start: Array) -> _Found:
        """The running average of Adam's steps."""
        logs = np.log(start)
        average, means, squares = logs.copy(), 0 * logs, 0 * logs
        random = np.random.default_rng(self._seed)
        work = self._near(self._stored, start).row_cost
        for step in range(1, 1 + np.clip(_DESCENT_WORK // work, _FEWEST_STEPS, _MOST_STEPS)):
            if self._is_over():
                break
            values = np.exp(logs)
            gradient = values * self._gradient(values, random.choice(self._taught, _BATCH))
            means += 0.1 * (gradient - means)
            squares += 0.05 * (gradient**2 - squares)
            size = np.sqrt(squares / (1 - 0.95**step)) + 1e-9
            logs -= _RATE * means / (1 - 0.9**step) / size
            logs[-1] = min(logs[-1], 0)  # a stronger one would bet all on a single neighbour
            average += (logs - average) * 4 / (step + 3)
        near = self._near(self._stored, np.exp(average))
        distances = near.slopes / 3 + near.steps
        kept = distances >= min(_LEAST_DISTANCE, distances.max())
        parts = {
            name: _as_float32(getattr(near, name)[kept])
            for name in ("positions", "slopes", "steps")
        }
        return _Found(near._replace(**parts), kept, math.exp(average[-1]))

    def corrected(self, found: _Found, among: Array) -> Array:
        """The probabilities of some of the answered rows. They are incomplete once time is up."""
        scores, folds = self._scores[among], self._held.folds[among]

        def correct_block(near: Neighbourhood, block: Array) -> None:
            if not self._is_over():
                positions = self._positions[among[block]].compress(found.kept, axis=1)
                corrections = np.empty((len(block), scores.shape[1]))
                write_scores(near, positions, corrections)
                scores[block] += found.strength * corrections

        def correct_fold(fold: int) -> None:
            near, visible, own = found.near, self._visible[fold], np.flatnonzero(folds == fold)
            near = Neighbourhood._make([*(_as_float32(a[:, visible]) for a in near[:3]), *near[3:]])
            parts = [own[block] for block in blocks(len(own), _BLOCK_ROWS)]
            in_threads(partial(correct_block, near), parts)

        in_threads(correct_fold, np.unique(folds).tolist())
        return softmax(scores)

    def _judge(self, found: _Found) -> tuple[float, _Found]:
        """What it takes off the judged rows' log loss, or 0 if that is unsure or too little.

        It comes back weaker as that gain is less sure, since a wrong correction costs the most.
        """
        among, places = self._judged, np.arange(len(self._judged))
        y, weight = self._y[among], self._weight[among]
        after = np.maximum(self.corrected(found, among)[places, y], LEAST_PROBABILITY)
        gains = weight * (np.log(after) - self._scores[among, y])
        cost = found.near.row_cost
        least = -np.mean(weight * self._scores[among, y]) * (_LEAST_GAIN + price(cost))
        gain, error = float(gains.mean()), gains.std() / math.sqrt(len(gains))
        if gain <= max(least, _LEAST_EVIDENCE * error):
            return 0.0, found
        return gain, found._replace(strength=found.strength / (1 + _CAUTION * (error / gain) ** 2))

    def best(self, importances: Array) -> _Found | None:
        if not (len(self._taught) and len(self._judged)):
            return None
        judged = map(self._judge, in_threads(self._descend, self._starts(importances)))
        gain, found = max(judged, key=lambda each: each[0])
        return found if gain else None


def _as_float32(values: Array) -> Array:
    return read_only(np.ascontiguousarray(values, np.float32))


def find_neighbourhoods(
    problem: Problem, held: BlendAnswers, importances: Array, is_over: Callable[[], object]
) -> tuple[BlendAnswers, list[Term]]:
    """Add neighbourhoods while one helps, and give the corrected answers too.

    The problem has indicators for its categories. `importances` has one for each column.
    """
    (axes, importances), terms = axes_of(problem.x, problem.schema, importances), list[Term]()
    if not len(importances) or len(held.rows) < _FEWEST_ROWS:
        return held, terms
    work = row_work(len(axes.knots), len(problem.y), problem.classes)
    misses_left = 2 if work <= _LITTLE_WORK else 1
    for seed in count(problem.seed):
        if is_over() or not misses_left or len(terms) == _MOST_KEPT:
            break
        search = _Search(problem, held, axes, seed, is_over)
        if not (best := search.best(importances)):
            misses_left -= 1
            continue
        probabilities = search.corrected(best, np.arange(len(held.rows)))
        if is_over():
            break
        held = held._replace(probabilities=probabilities)
        arrays = _only(axes, best.kept)._asdict() | best.near._asdict()
        terms.append(Term(NeighbourhoodModel(arrays, {}), best.strength))
    return held, terms
