"""The exponential, and the softmax p(k) = exp(s(k) - top) / Σ exp(s(j) - top).

`top` is the row's highest score. Subtracting it changes nothing, except that nothing overflows.
Training wants speed, and runs along many rows at once: `cross_entropy`. An answer wants the whole
range of small probabilities, and the same bits in any batch: `softmax`.
"""

import math

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit, jit_vectorised

# The Taylor series of 2^f, which for |f| <= 1/2 is right to the last bit.
_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(13))
_ATANH_SERIES = np.array([2 / power for power in range(31, 0, -2)])  # of 2 atanh(r) / r, in r²
# exp(-40) is too small to change a sum that holds a 1, and large enough that gradients made from
# it stay clear of the subnormal numbers, which are slow, even in float32.
_LOWEST_SCORE = -40.0
_BLOCK_ROWS = 256  # a round figure, at which a block's running sums stay in the first-level cache


@jit_vectorised
def exp(x: float) -> float:
    """e^x for x <= 0, in arithmetic that vectorises, as the C library's does not.

    It is 2^whole × 2^f, with a relative error of about |x| roundings. The series is summed in
    Estrin's order, whose terms do not wait for each other. Results below 2^-900 become 0, before
    their products can turn subnormal and slow.
    """
    c = _SERIES
    exponent = max(x * math.log2(math.e), -1023.0)
    whole = np.rint(exponent)
    f = exponent - whole
    f2 = f * f
    f4 = f2 * f2
    low = c[0] + c[1] * f + (c[2] + c[3] * f) * f2
    middle = c[4] + c[5] * f + (c[6] + c[7] * f) * f2
    high = c[8] + c[9] * f + (c[10] + c[11] * f) * f2 + c[12] * f4
    scale = np.int64(np.int64(np.int32(whole) + 1023) << 52).view(np.float64)
    value: float = (low + (middle + high * f4) * f4) * (scale if whole > -900 else 0.0)
    return value


@jit_vectorised
def log1p(x: float) -> float:
    """log(1 + x) = 2 atanh(x / (2 + x)) for x in [0, 1], in arithmetic that vectorises."""
    ratio = x / (2 + x)
    square, series = ratio * ratio, 0.0
    for term in range(16):
        series = series * square + _ATANH_SERIES[term]
    return series * ratio


@jit_vectorised
def cross_entropy(scores: Array, y: Array, rows: slice, losses: Array) -> None:
    """Replace scores[:, rows] with their softmax, and set losses[rows] to -log p(y).

    `scores` is (classes, rows). `y` holds each row's class, as an integer or a float.
    """
    top, total = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS)
    for first in range(rows.start, rows.stop, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, rows.stop - first)
        for row in range(count):
            top[row], total[row] = -np.inf, 0.0
        for label in range(len(scores)):
            line = scores[label, first:]
            for row in range(count):
                top[row] = line[row] if line[row] > top[row] else top[row]
        for row in range(first, first + count):
            losses[row] = top[row - first] - scores[int(y[row]), row]
        for label in range(len(scores)):
            line = scores[label, first:]
            for row in range(count):
                line[row] = exp(max(line[row] - top[row], _LOWEST_SCORE))
                total[row] += line[row]
        for row in range(count):
            losses[first + row] += np.log(total[row])
            total[row] = 1 / total[row]
        for label in range(len(scores)):
            line = scores[label, first:]
            for row in range(count):
                line[row] *= total[row]


@jit
def write_softmax(scores: Array, out: Array, scale: float = 1.0) -> None:
    """`softmax`, for compiled callers."""
    classes = scores.shape[1]
    for row in range(len(scores)):
        best, total = 0, 0.0
        for label in range(classes):
            if scores[row, label] > scores[row, best]:
                best = label
        for label in range(classes):
            out[row, label] = np.exp(scale * scores[row, label] - scale * scores[row, best])
            total += out[row, label]
        for label in range(classes):
            out[row, label] /= total
        # Scores a hair apart round to one probability, and the earlier class must not win by it.
        for label in range(best):
            if out[row, label] == out[row, best]:
                out[row, label] = np.nextafter(out[row, best], 0.0)


def softmax(scores: Array, scale: float = 1.0) -> Array:
    """(rows, classes) probabilities of `scale` × scores, with the same argmax. -inf gives 0."""
    # np.require would do this too, and take longer than all the rest does for one row.
    if scores.dtype.char != "d" or not scores.flags.carray:
        scores = np.array(scores, np.float64, order="C")
    out = np.empty(scores.shape)
    write_softmax(scores, out, scale)
    return out
