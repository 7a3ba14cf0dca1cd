"""One pass of a linear model over a chunk of rows, for a loss and its gradient or its curvature.

With z = (x - centre, 1) for each row, and θ shaped (features + 1, planes):

    scores = zᵀθ,    gradient = Σ z ⊗ loss′(scores),    Hessian's diagonal = Σ z² ⊗ loss″(scores)

Rows are taken a block at a time, so that the sum finds them still in the cache. The sizes of the
blocks are round figures for that. Centring would fill sparse rows, so their sums are corrected.
There is a loop for dense rows and one for sparse rows, each for one plane and for several.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.chunks import Chunk
from separatrix_server.numerics.arrays import Array, Matrix, read_only
from separatrix_server.numerics.columns import far_shift, shifted
from separatrix_server.numerics.jit import jit, jit_vectorised
from separatrix_server.numerics.moments import Moments
from separatrix_server.numerics.rows import RowView, add_row, dot, entries, entry, row_view
from separatrix_server.numerics.softmax import cross_entropy, exp, log1p

# The kinds of pass, by what each sums.
LOG_LOSS = 0  # the gradient of the log loss
LOG_LOSS_DIAGONAL = 1  # the diagonal of its Hessian
SQUARED_ERROR = 2  # the gradient of half the squared error
GRAM_PRODUCT = 3  # that loss's Hessian times θ, which is its gradient for targets of zero

_NO_PROBABILITIES = np.empty((0, 0))


class Centring(NamedTuple):
    """What a pass subtracts from each row."""

    centre: Array  # (features,)
    shift: Array | None = None  # the part of it that is subtracted even from sparse values

    @classmethod
    def of(cls, x: Matrix, centre: Array, pooled: Moments) -> "Centring":
        """Shift the sparse columns that lie far from zero, where correcting would cost digits.

        At 100 deviations from zero, correcting a column's sum of squares costs four.
        """
        if isinstance(x, np.ndarray):
            return cls(centre)
        shift = far_shift(x, centre, 100 * np.sqrt(pooled.squares[0] / pooled.counts))
        return cls(centre, shift if shift.any() else None)


class _Terms(NamedTuple):
    """Which terms a pass sums, and what they need beside the rows' scores."""

    kind: int
    y: Array  # (rows,) float64 targets or classes
    weight: Array  # (rows,)
    probabilities: Array  # (classes, rows) for LOG_LOSS_DIAGONAL to fill, or empty


def linear_pass(
    kind: int,
    centring: Centring,
    theta: Array,
    chunk: Chunk,
    probabilities: Array = _NO_PROBABILITIES,
) -> tuple[float, Array]:
    """The summed loss and the sum that `kind` names, which is flat, as `theta` is."""
    x, (centre, shift) = chunk.x, centring
    theta = read_only(theta.reshape(len(centre) + 1, -1))
    y, weight = read_only(chunk.y.astype(np.float64, copy=False)), read_only(chunk.weight)
    terms = _Terms(kind, y, weight, probabilities)
    sums, one_plane = np.zeros(theta.shape), theta.shape[1] == 1
    if isinstance(x, np.ndarray):
        dense_pass = _dense_plane if one_plane else _dense_planes
        return dense_pass(read_only(x), read_only(centre), theta, terms, sums), sums.ravel()
    if shift is not None:
        x, centre = shifted(x, shift), centre - shift
    bias, centre = theta[-1] - centre @ theta[:-1], read_only(centre)
    sparse_pass = _sparse_plane if one_plane else _sparse_planes
    return sparse_pass(row_view(x), centre, theta, bias, terms, sums), sums.ravel()


@jit_vectorised
def _differentiate_plane(scores: Array, terms: _Terms, start: int, stop: int) -> float:
    """Replace a block's scores with the loss's weighted derivatives, and return its loss."""
    y, weight, loss = terms.y[start:stop], terms.weight[start:stop], 0.0
    if terms.kind == LOG_LOSS:
        for i in range(len(y)):
            sign = 2 * y[i] - 1
            margin = sign * scores[i]
            odds = exp(-abs(margin))  # of the less likely class
            loss += weight[i] * (log1p(odds) + (0.0 if margin > 0 else -margin))
            scores[i] = -sign * weight[i] * (odds if margin > 0 else 1.0) / (1 + odds)
    elif terms.kind == LOG_LOSS_DIAGONAL:
        for i in range(len(y)):
            odds = exp(max(-abs(scores[i]), -100.0))  # so that some curvature is always left
            scores[i] = odds / (1 + odds)
        if len(terms.probabilities):  # only their product is used, so their order is free
            for i in range(len(y)):
                terms.probabilities[0, start + i] = scores[i]
                terms.probabilities[1, start + i] = 1 - scores[i]
        for i in range(len(y)):
            scores[i] *= weight[i] * (1 - scores[i])
    else:
        for i in range(len(y)):
            error = scores[i] - y[i] if terms.kind == SQUARED_ERROR else scores[i]
            scores[i] = weight[i] * error
            loss += scores[i] * error / 2
    return loss


@jit_vectorised
def _differentiate_softmax(scores: Array, terms: _Terms, start: int, stop: int) -> float:
    """As `_differentiate_plane`, for (classes, rows) scores: p - [class is y], or p (1 - p)."""
    y, weight, loss = terms.y[start:stop], terms.weight[start:stop], 0.0
    losses, diagonal = np.empty(len(y)), terms.kind == LOG_LOSS_DIAGONAL
    cross_entropy(scores, y, slice(0, len(y)), losses)
    for k in range(len(terms.probabilities)):
        kept = terms.probabilities[k, start:]
        for i in range(len(y)):
            kept[i] = scores[k, i]
    for k in range(len(scores)):
        for i in range(len(y)):
            scores[k, i] *= weight[i] * (1 - scores[k, i] if diagonal else 1.0)
    for i in range(0 if diagonal else len(y)):
        scores[int(y[i]), i] -= weight[i]
        loss += weight[i] * losses[i]
    return loss


@jit_vectorised
def _dense_plane(x: Array, centre: Array, theta: Array, terms: _Terms, out: Array) -> float:
    rows, features = x.shape
    plane, sums, diagonal = theta.ravel(), out.ravel(), terms.kind == LOG_LOSS_DIAGONAL
    size = max(4, min(256, 16384 // (features + 1)) // 4 * 4)
    scores, loss = np.empty(size), 0.0
    for start in range(0, rows, size):
        last = min(size, rows - start) - 1
        # Four rows share each load of the plane. A short last group repeats its last row.
        for i in range(0, last + 1, 4):
            p, q = start + i, start + min(i + 1, last)
            r, s = start + min(i + 2, last), start + min(i + 3, last)
            a = b = c = d = 0.0
            for j in range(features):
                a += (x[p, j] - centre[j]) * plane[j]
                b += (x[q, j] - centre[j]) * plane[j]
                c += (x[r, j] - centre[j]) * plane[j]
                d += (x[s, j] - centre[j]) * plane[j]
            scores[i], scores[i + 1], scores[i + 2], scores[i + 3] = a, b, c, d
        for i in range(size):  # the repeats get 0, and so add nothing below
            scores[i] = scores[i] + plane[features] if i <= last else 0.0
        loss += _differentiate_plane(scores, terms, start, start + last + 1)
        for i in range(0, last + 1, 4):
            p, q = start + i, start + min(i + 1, last)
            r, s = start + min(i + 2, last), start + min(i + 3, last)
            a, b, c, d = scores[i], scores[i + 1], scores[i + 2], scores[i + 3]
            sums[features] += a + b + c + d
            for j in range(features):
                e, f = x[p, j] - centre[j], x[q, j] - centre[j]
                g, h = x[r, j] - centre[j], x[s, j] - centre[j]
                if diagonal:
                    e, f, g, h = e * e, f * f, g * g, h * h
                sums[j] += a * e + b * f + c * g + d * h
    return loss


@jit_vectorised
def _dense_planes(x: Array, centre: Array, theta: Array, terms: _Terms, out: Array) -> float:
    rows, features = x.shape
    size = min(rows, max(32, min(128, 32768 // (features + 1))))
    buffer, part, loss = np.empty((size, features + 1)), np.empty(out.shape), 0.0
    flat_part, flat_out = part.ravel(), out.ravel()
    for start in range(0, rows, size):
        z = buffer[: min(size, rows - start)]
        for i in range(len(z)):
            for j in range(features):
                z[i, j] = x[start + i, j] - centre[j]
            z[i, features] = 1.0
        scores = np.dot(theta.T, z.T)
        loss += _differentiate_softmax(scores, terms, start, start + len(z))
        if terms.kind == LOG_LOSS_DIAGONAL:
            for i in range(len(z)):
                for j in range(features):
                    z[i, j] *= z[i, j]
        np.dot(z.T, scores.T, part)
        for j in range(len(flat_out)):
            flat_out[j] += flat_part[j]
    return loss


# The sparse passes use Σ r (x - c) = Σ r x - c Σ r, and Σ r (x - c)² = Σ r x (x - 2c) + c² Σ r.


@jit
def _sparse_plane(
    x: RowView, centre: Array, theta: Array, bias: Array, terms: _Terms, out: Array
) -> float:
    plane, sums, diagonal = theta.ravel(), out.ravel(), terms.kind == LOG_LOSS_DIAGONAL
    scores, loss, total = np.empty(64), 0.0, 0.0
    for start in range(0, len(terms.y), len(scores)):
        stop = min(start + len(scores), len(terms.y))
        for i in range(start, stop):
            scores[i - start] = bias[0] + dot(x, i, plane)
        loss += _differentiate_plane(scores, terms, start, stop)
        for i in range(start, stop):
            derivative = scores[i - start]
            total += derivative
            if diagonal:
                for at in entries(x, i):
                    j, value = entry(x, i, at)
                    sums[j] += derivative * value * (value - 2 * centre[j])
            else:
                add_row(x, i, derivative, sums)
    for column in range(len(centre)):
        sums[column] += total * centre[column] * (centre[column] if diagonal else -1.0)
    sums[-1] = total
    return loss


@jit_vectorised
def _sparse_planes(
    x: RowView, centre: Array, theta: Array, bias: Array, terms: _Terms, out: Array
) -> float:
    planes, diagonal = len(bias), terms.kind == LOG_LOSS_DIAGONAL
    row, totals, loss = np.empty(planes), out[-1], 0.0
    for start in range(0, len(terms.y), 32):
        stop = min(start + 32, len(terms.y))
        scores = np.empty((planes, stop - start))
        for i in range(start, stop):
            for k in range(planes):
                row[k] = bias[k]
            for at in entries(x, i):
                j, value = entry(x, i, at)
                for k in range(planes):
                    row[k] += value * theta[j, k]
            for k in range(planes):
                scores[k, i - start] = row[k]
        loss += _differentiate_softmax(scores, terms, start, stop)
        for i in range(start, stop):
            for k in range(planes):
                row[k] = scores[k, i - start]
                totals[k] += row[k]
            for at in entries(x, i):
                j, value = entry(x, i, at)
                if diagonal:
                    value *= value - 2 * centre[j]
                for k in range(planes):
                    out[j, k] += value * row[k]
    for column in range(len(centre)):
        factor = centre[column] * (centre[column] if diagonal else -1.0)
        for k in range(planes):
            out[column, k] += factor * totals[k]
    return loss
