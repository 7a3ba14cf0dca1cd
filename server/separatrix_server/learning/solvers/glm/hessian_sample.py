"""The Hessian of the log loss, estimated from the rows that add most to it.

With z = (x - centre, 1), probabilities p and unit vectors e, it is a sum over pairs of classes:

    H = Σ_{a<b} G_ab ⊗ (e_a - e_b)(e_a - e_b)ᵀ,    G_ab = Σ_rows weight p_a p_b z zᵀ

Most rows add almost nothing to most pairs, so each pair draws its own rows, in proportion to
weight p_a p_b (importance sampling). The block of plane a alone is the G of a against all the rest.
A G is (width, width), where the width is features + 1. H is (size, size), in the order of θ.
"""

import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.chunks import Chunk
from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.glm.passes import LOG_LOSS_DIAGONAL, Centring, linear_pass
from separatrix_server.numerics.arrays import Array, dense, read_only
from separatrix_server.numerics.jit import jit_vectorised
from separatrix_server.numerics.linalg import Cholesky, damped_cholesky
from separatrix_server.numerics.threads import blocks, in_threads

_REST = -1  # as the second class of a pair: all the others
_BLOCK_VALUES = 1 << 17  # of rows that are multiplied at once: 1 MB, a round figure for the cache
_STEP_WORK = 2e9  # the width³ of a thread's blocks between two pauses: a fraction of a second


class _Draw(NamedTuple):
    """The sample from one chunk."""

    x: Array  # at least the rows that any pair drew, not centred
    picks: Array  # (pairs, most rows) positions in `x`
    weights: Array  # (pairs, most rows) the weight p_a p_b that each stands for; 0 where unused


class HessianSample(NamedTuple):
    """The rows that all the chunks drew, from which H or its blocks are summed."""

    centre: Array
    diagonal: Array  # (size,) of H, exactly
    draws: list[_Draw]

    def full(self) -> Array:
        """H, from a sample that was drawn for pairs of classes."""
        width = len(self.centre) + 1
        planes, ones = len(self.diagonal) // width, np.ones(width)
        pairs, rows = _class_pairs(planes), sum(draw.picks.shape[1] for draw in self.draws)
        parts = blocks(len(pairs), _BLOCK_VALUES // (rows * width))
        grams = np.concatenate(in_threads(lambda part: self._grams(part, ones, np.float64), parts))
        if planes == 1:
            return grams[0]
        hessian = np.zeros((width, planes, width, planes))
        _place_pairs(grams, pairs, hessian)
        return hessian.reshape(width * planes, -1)

    def full_with_rare_columns(self) -> Array:
        """H, with its diagonal raised where the sample missed over half of it.

        A sample can miss every row of a rare column, whose step would then be huge. Correcting the
        other columns too would hide their collinearity.
        """
        hessian, width = self.full(), len(self.centre) + 1
        missed = np.maximum(self.diagonal - 2 * hessian.diagonal(), 0)
        np.fill_diagonal(hessian, hessian.diagonal() + missed)
        if (planes := len(missed) // width) > 1:
            # Moving a column's weight in all planes at once must still cost nothing.
            missed, column = missed.reshape(width, planes), np.arange(width)
            shares = missed / np.maximum(missed.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            by_column = hessian.reshape(width, planes, width, planes)
            by_column[column, :, column, :] -= missed[:, :, None] * shares[:, None, :]
        return hessian

    def block_factors(self, scales: Array) -> Work[list[Cholesky]]:
        """Each plane's block, factorised. `scales` (planes, width) give it a unit diagonal."""
        planes, width = scales.shape

        def factorise(plane: int) -> Cholesky:
            (gram,) = self._grams(slice(plane, plane + 1), scales[plane], np.float32)
            # A diagonal below the sample's own could make the block indefinite.
            exact = self.diagonal[plane::planes] * scales[plane] ** 2
            diagonal = 1 + np.maximum(gram.diagonal() - exact, 0)
            return damped_cholesky(gram, diagonal, 1e-5)  # some digits above float32's rounding

        factors = []
        for part in blocks(planes, 2 * math.ceil(_STEP_WORK / width**3)):
            factors += in_threads(factorise, range(planes)[part])
            yield Step()
        return factors

    def _grams(self, pairs: slice, scales: Array, dtype: type) -> Array:
        """(pairs, width, width): the G of those pairs, with z multiplied by `scales`."""
        most = sum(draw.picks.shape[1] for draw in self.draws)
        rows: Array = np.empty((pairs.stop - pairs.start, most, len(scales)), dtype)
        used, centre = np.zeros(len(rows), np.int64), read_only(self.centre)
        for x, picks, weights in self.draws:
            _gather(read_only(x), picks[pairs], weights[pairs], centre, scales, rows, used)
        rows = rows[:, : used.max()]
        for pair in np.flatnonzero(used < used.max()):
            rows[pair, used[pair] :] = 0
        return rows.transpose(0, 2, 1) @ rows


def draw_sample(
    centring: Centring, theta: Array, by_pairs: bool, share: float, chunk: Chunk
) -> tuple[Array, list[_Draw]]:
    """A chunk's part of a `HessianSample`, for pairs of classes or for each against the rest.

    Each draws that share of the rows. A share of 1 is exact.
    """
    count, planes = len(chunk.y), len(theta) // (len(centring.centre) + 1)
    pairs = _class_pairs(planes) if by_pairs else np.array([(a, _REST) for a in range(planes)])
    probabilities = np.empty((max(2, planes), count))
    _, diagonal = linear_pass(LOG_LOSS_DIAGONAL, centring, theta, chunk, probabilities)
    shape = (len(pairs), min(count, math.ceil(share * count)))
    picks, weights = np.zeros(shape, np.int64), np.zeros(shape)
    _draw(probabilities, read_only(chunk.weight), pairs, picks, weights)
    drawn = np.zeros(count, np.bool_)
    drawn[picks] = True
    if isinstance(chunk.x, np.ndarray) and 3 * drawn.sum() > count:  # a copy would save little
        return diagonal, [_Draw(chunk.x, picks, weights)]
    x = dense(chunk.x[np.flatnonzero(drawn)])
    return diagonal, [_Draw(x, (np.cumsum(drawn) - 1)[picks], weights)]


def exact_hessian(centring: Centring, theta: Array, chunk: Chunk) -> Array:
    """H from all of a chunk's rows, a bounded block at a time."""
    width, hessian = len(centring.centre) + 1, np.zeros((len(theta), len(theta)))
    row_values = max(width, math.comb(len(theta) // width, 2))
    for part in blocks(len(chunk.y), max(256, 2 * _BLOCK_VALUES // row_values)):
        drawn = draw_sample(centring, theta, True, 1, chunk.cut(part))
        hessian += HessianSample(centring.centre, *drawn).full()
    return hessian


@cache
def _class_pairs(planes: int) -> Array:
    return np.array(list(combinations(range(max(2, planes)), 2)))


@jit_vectorised
def _draw(probabilities: Array, weight: Array, pairs: Array, picks: Array, weights: Array) -> None:
    """Systematic sampling, with one pick for each `stride` of the summed weight p_a p_b.

    A row above the stride is always taken, as it is. A smaller one stands for those skipped.
    """
    rows, most = len(weight), picks.shape[1]
    curvatures = np.empty(rows)
    for pair in range(len(pairs)):
        a, b, total = pairs[pair, 0], pairs[pair, 1], 0.0
        for i in range(rows):
            other = 1 - probabilities[a, i] if b == _REST else probabilities[b, i]
            curvatures[i] = weight[i] * probabilities[a, i] * other
            total += curvatures[i]
        stride = total / most if most < rows else 0.0
        skipped, used = stride / 2, 0
        for i in range(rows):
            curvature = curvatures[i]
            if curvature < stride:
                skipped += curvature
                if skipped < stride:
                    continue
                skipped, curvature = skipped - stride, stride
            if used < most:
                picks[pair, used], weights[pair, used] = i, curvature
                used += 1


@jit_vectorised
def _gather(
    x: Array, picks: Array, weights: Array, centre: Array, scales: Array, rows: Array, used: Array
) -> None:
    """Append √weight × z × scales to each pair's `rows`, of which `used` are filled."""
    features = len(centre)
    for pair in range(len(picks)):
        for pick in range(picks.shape[1]):
            if weights[pair, pick] > 0:
                i, root, row = picks[pair, pick], np.sqrt(weights[pair, pick]), used[pair]
                for j in range(features):
                    rows[pair, row, j] = (x[i, j] - centre[j]) * (root * scales[j])
                rows[pair, row, features] = root * scales[features]
                used[pair] += 1


@jit_vectorised
def _place_pairs(grams: Array, pairs: Array, hessian: Array) -> None:
    """Add each G_ab ⊗ (e_a - e_b)(e_a - e_b)ᵀ to a (width, planes, width, planes) Hessian."""
    for i in range(len(hessian)):
        for pair in range(len(pairs)):
            a, b = pairs[pair, 0], pairs[pair, 1]
            for j in range(len(hessian)):
                value = grams[pair, i, j]
                hessian[i, a, j, b] = hessian[i, b, j, a] = -value
                hessian[i, a, j, a] += value
                hessian[i, b, j, b] += value
