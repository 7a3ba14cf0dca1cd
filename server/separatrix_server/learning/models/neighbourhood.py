"""A correction to a blend's scores, from the classes of the training rows that resemble a row.

    similarity(j) = exp(−Σ slope[a] · |gap| + step[a] · (gap ≠ 0))    over the axes a
    score(class) = log (prior + Σ similarity(j) · observed[class, j])
                 − log (prior + Σ similarity(j) · expected[class, j])

An axis is a column, and the gap is between the two rows' positions on it. A number's position is
its rank from 0 to 1. A category has no slope, so only whether it differs counts. The score is the
log of a kernel-smoothed ratio of observed to expected counts. With equal similarities, that ratio
is the posterior mean of a Poisson rate whose prior is Gamma(prior, prior).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import label_by_scores
from separatrix_server.learning.model import Decision, Model
from separatrix_server.numerics.arrays import Array, Matrix, are_within
from separatrix_server.numerics.jit import jit, jit_vectorised
from separatrix_server.numerics.rows import RowView, entries, entry, row_view

_GAP_POSITION = -0.5  # away from every value, and equal to other gaps
_FARTHEST = np.float32(40)  # a similarity of e^-40 counts for nothing, and is not subnormal
_LARGEST = 1e20  # of any stored float32, so that no gap or sum of counts overflows
_BLOCK = 1024  # rows whose distances stay in the first-level cache. A round figure


class Axes(NamedTuple):
    """How features become positions."""

    axis_of_feature: Array  # (features,) int32, or -1. A category's indicators share an axis
    is_category: Array  # (axes,) uint8
    knots: Array  # (axes, knots) evenly spaced quantiles of each number

    def positions(self, x: Matrix) -> Array:
        """The (rows, axes) positions of the rows, as float32."""
        out = np.zeros((x.shape[0], len(self.knots)), np.float32)
        _place(row_view(x), self, out)
        return out


class Neighbourhood(NamedTuple):
    """The training rows, and how much each axis counts. All are float32."""

    positions: Array  # (axes, rows)
    observed: Array  # (classes, rows): a row's weight at its class, and 0 at the others
    expected: Array  # (classes, rows): its weight times the blend's out-of-fold probabilities
    slopes: Array  # (axes,)
    steps: Array  # (axes,)
    prior: Array  # (1,)

    @property
    def row_cost(self) -> int:
        return row_work(len(self.slopes), self.positions.shape[1], len(self.observed))


@jit
def _rank(knots: Array, value: float) -> float:
    """A value's rank from 0 to 1. It is linear between the knots, so different values differ."""
    if np.isnan(value):
        return _GAP_POSITION
    below, to = np.searchsorted(knots, value), np.searchsorted(knots, value, side="right")
    place = (below + to - 1) / 2
    if 0 < below == to < len(knots):
        low, high = knots[below - 1] / 2, knots[below] / 2
        place = below - 1 + (value / 2 - low) / max(high - low, 1e-300)
    return float(place / (len(knots) - 1))


@jit
def _place(x: RowView, axes: Axes, out: Array) -> None:
    values = np.empty(out.shape[1])
    for row in range(len(out)):
        values[:] = 0
        for at in entries(x, row):
            feature, value = entry(x, row, at)
            axis = axes.axis_of_feature[feature]
            if axis >= 0 and value != 0:
                values[axis] = feature + 1.0 if axes.is_category[axis] else value
        for axis, value in enumerate(values):
            out[row, axis] = value if axes.is_category[axis] else _rank(axes.knots[axis], value)


@jit_vectorised
def similarities(near: Neighbourhood, position: Array, out: Array) -> None:
    """Write the similarity of one row to each training row."""
    zero, one = np.float32(0), np.float32(1)
    for first in range(0, len(out), _BLOCK):
        block = out[first : first + _BLOCK]
        block[:] = 0
        for axis in range(len(position)):
            own, others = position[axis], near.positions[axis, first : first + _BLOCK]
            slope, step = near.slopes[axis], near.steps[axis]
            for j in range(len(block)):
                gap = abs(others[j] - own)
                block[j] += slope * gap + (step if gap > zero else zero)
        # e^-d = (e^(-d/64))^64, by a short series in float32. Its relative error is under 0.1%.
        # `numerics.softmax.exp` has half the lanes and thirteen terms, for digits not needed here.
        for j in range(len(block)):
            d = min(block[j], _FARTHEST) * np.float32(1 / 64)
            tail = np.float32(1 / 6) - d * (np.float32(1 / 24) - d * np.float32(1 / 130))
            value = one - d * (one - d * (np.float32(1 / 2) - d * tail))
            for _ in range(6):
                value *= value
            block[j] = value


@jit_vectorised
def counts(near: Neighbourhood, similarity: Array, label: int) -> tuple[float, float]:
    """The observed and the expected count of a class, each with the prior."""
    observed = expected = np.float32(0)
    were, would_be = near.observed[label], near.expected[label]
    for j in range(len(similarity)):
        observed += similarity[j] * were[j]
        expected += similarity[j] * would_be[j]
    return float(near.prior[0] + observed), float(near.prior[0] + expected)


@jit
def write_scores(near: Neighbourhood, positions: Array, scores: Array) -> None:
    similarity = np.empty(near.positions.shape[1], np.float32)
    for row in range(len(scores)):
        similarities(near, positions[row], similarity)
        for label in range(scores.shape[1]):
            observed, expected = counts(near, similarity, label)
            scores[row, label] = np.log(observed / expected)


class NeighbourhoodModel(Model):
    """Holds the arrays of `Axes` and of `Neighbourhood`."""

    kind = "neighbourhood"
    has_probabilities = takes_gaps = True

    @cached_property
    def _axes(self) -> Axes:
        return Axes(*(self.arrays[name] for name in Axes._fields))

    @cached_property
    def _near(self) -> Neighbourhood:
        return Neighbourhood(*(self.arrays[name] for name in Neighbourhood._fields))

    def check(self, features: int, classes: int) -> None:
        positions = self.expect("positions", (None, None), np.float32)
        axes, rows = positions.shape
        self.expect("is_category", (axes,), np.uint8)
        knots = self.expect("knots", (axes, None))
        places = self.expect("axis_of_feature", (features,), np.int32)
        sizes = [self.expect(name, (axes,), np.float32) for name in ("slopes", "steps")]
        sizes += [self.expect(n, (classes, rows), np.float32) for n in ("observed", "expected")]
        if not (
            classes > 1
            and axes <= features
            and knots.shape[1] > 1
            and (knots[:, :-1] <= knots[:, 1:]).all()
            and (places < axes).all()
            and all(are_within(values, 0, _LARGEST) for values in sizes)
            and are_within(positions, -_LARGEST, _LARGEST)
            and 0 < self.expect("prior", (1,), np.float32) <= _LARGEST
        ):
            raise InvalidInput("the model's axes, counts or prior are not valid")

    @cached_property
    def score_count(self) -> int:
        return len(self.arrays["observed"])

    def row_cost(self, values: int) -> int:
        return self._near.row_cost

    def row_scratch(self, values: int) -> int:
        return len(self._near.slopes)

    def decide_block(self, x: Matrix, out: Decision) -> None:
        write_scores(self._near, self._axes.positions(x), out.scores)
        label_by_scores(out)


def row_work(axes: int, rows: int, classes: int) -> int:
    """The work of comparing one row with so many, in the unit of `Model.row_cost`."""
    return rows * (axes + classes + 2)


MODEL = NeighbourhoodModel
