"""Finds out whether any plane separates two classes, and so whether a perceptron can converge.

By Gordan's theorem, exactly one of these holds for the vectors z = y (x, 1): some plane has
plane · z > 0 for all of them, or their convex hull contains the origin. The point of the hull that
is nearest the origin settles which: it is zero, or it is such a plane.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.matvec import matvec
from separatrix_server.numerics.rows import dense_rows

_ROUNDS = 12  # of adding rows, after which the answer is unknown; a round figure
_TOUCHING = 1e-13  # hulls this close, as a share of the columns' ranges, differ by rounding alone


def separable(x: Matrix, rows: Array, signs: Array, effort: float) -> bool | None:
    """Whether a plane separates x[rows] by their signs.

    It is None if that would take far more than `effort` products, or if rounding leaves a doubt.
    The question is put for a few rows. If those cannot be separated, neither can all; if they can,
    the rows that their plane gets most wrong join them.
    """
    width = x.shape[1] + 2
    batch = 4 * width
    size = min(len(rows), 2 * batch)
    if size * width * min(size, width) > effort:  # roughly the work of one least squares
        return None
    sides = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    chosen = np.concatenate([side[:: len(side) // batch + 1] for side in sides])
    for _ in range(_ROUNDS):
        block = dense_rows(x[rows[chosen]])
        centre = block.mean(axis=0)
        block -= centre
        scale = np.abs(block).max(axis=0)
        scale[np.ptp(block, axis=0) == 0] = np.inf  # a constant column becomes zero
        plane = _nearest_point(block / scale, signs[chosen])
        if plane is None or np.linalg.norm(plane) < _TOUCHING:
            return None if plane is None else False
        if len(rows) * x.size > effort * x.shape[0]:  # too much to try the plane on every row
            return None
        weights = plane[:-1] / scale
        margins = signs * (matvec(x, rows, weights) + (plane[-1] - centre @ weights))
        wrong = np.flatnonzero(margins <= 0)
        if not len(wrong):
            return True
        if not margins[chosen].min() > 0:  # by rounding, it fails on the very rows it was made for
            return None
        nearest = chosen[np.argsort(margins[chosen])[: 2 * batch]]
        chosen = np.concatenate([nearest, wrong[np.argsort(margins[wrong])[:batch]]])
    return None


def _nearest_point(x: Array, signs: Array) -> Array | None:
    """The direction of the hull's nearest point, or None if the solver fails.

    Non-negative least squares finds it in a small part of the time that a general solver of linear
    programs needs to start.
    """
    from scipy.optimize import nnls  # slow to import, and most fits never come here

    system = np.vstack([x.T * signs, signs, np.ones(len(x))])
    target = np.zeros(len(system))
    target[-1] = 1
    try:
        shares = nnls(system, target, maxiter=10 * sum(system.shape))[0]
    except (RuntimeError, ValueError):  # it cycled, or the rows overflowed
        return None
    return system[:-1] @ shares
