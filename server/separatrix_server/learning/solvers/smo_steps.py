"""The compiled loops of sequential minimal optimisation. See `smo` for the problem and its names."""

import numpy as np

from separatrix_server.learning.compiled import kernel
from separatrix_server.learning.heaps import keep_least
from separatrix_server.learning.model import Array

MOST_MEMBERS = 1024
_PLACE = MOST_MEMBERS - 1
_NOBODY = np.iinfo(np.int64).min
_LEAST_CURVATURE = 1e-100  # where two rows coincide, the step runs to a bound


@kernel
def extremes(beta: Array, gradient: Array, box: Array, active: Array) -> tuple[float, float]:
    """The highest gradient of a row that can rise, and the lowest of one that can fall."""
    highest, lowest = -np.inf, np.inf
    for row in active:
        highest = max(highest, gradient[row] if beta[row] < box[1, row] else -np.inf)
        lowest = min(lowest, gradient[row] if beta[row] > box[0, row] else np.inf)
    return highest, lowest


@kernel
def choose_members(
    beta: Array, gradient: Array, box: Array, active: Array, previous: Array, members: Array
) -> int:
    """Fill the next working set, newest first, and return its size.

    Up to half are free members of the last set, without which rounds would undo each other's work.
    The rest are the rows that most want to rise, and those that most want to fall.
    """
    taken, kept = np.zeros(len(beta), np.bool_), 0
    for row in previous:
        if kept < len(members) // 2 and box[0, row] < beta[row] < box[1, row]:
            taken[row], kept = True, kept + 1
    size, share = 0, (len(members) - kept) // 2
    keys, heap, places = np.empty(len(active)), np.empty(share), np.empty(share, np.int64)
    for side in range(2):
        for at, row in enumerate(active):
            can_move = (beta[row] != box[side, row]) & ~taken[row]
            keys[at] = gradient[row] * (1 - 2 * side) if can_move else np.inf
        for at in range(keep_least(keys, share, heap, places)):
            if heap[at] < np.inf:
                members[size] = active[places[at]]
                taken[members[size]], size = True, size + 1
    for row in previous:
        if kept and box[0, row] < beta[row] < box[1, row]:
            members[size], size, kept = row, size + 1, kept - 1
    return size


@kernel
def _ranked(value: float, place: int) -> int:
    """An integer that sorts as `value` does, with `place` in its last bits.

    The maximum of integers vectorises, where a search for the place of the largest float does not.
    """
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & ~_NOBODY)) & ~_PLACE) | place  # type: ignore[return-value]


@kernel
def _take_steps(gram: Array, state: Array, tolerance: float, most_steps: int) -> int:
    """Second-order selection: Fan, Chen and Lin, JMLR 6 (2005)."""
    beta, gradient, low, high, diagonal = state[0], state[1], state[2], state[3], state[4]
    size = len(beta)
    for steps in range(most_steps):
        best = _NOBODY
        for t in range(size):
            rank = _ranked(gradient[t], t)
            best = max(best, rank if beta[t] < high[t] else _NOBODY)
        if best == _NOBODY:
            return steps
        i = best & _PLACE
        top, own, best, violators = gradient[i], diagonal[i], _NOBODY, 0
        for t in range(size):
            slope = top - gradient[t]
            gain = slope * slope / max(own + diagonal[t] - 2 * gram[i, t], _LEAST_CURVATURE)
            can_fall, rank = beta[t] > low[t], _ranked(gain, t)
            best = max(best, rank if can_fall & (slope > 0) else _NOBODY)
            violators += can_fall & (slope >= tolerance)
        if not violators:
            return steps
        j = best & _PLACE
        curvature = max(own + diagonal[j] - 2 * gram[i, j], _LEAST_CURVATURE)
        headroom, legroom = high[i] - beta[i], beta[j] - low[j]
        step = min((top - gradient[j]) / curvature, headroom, legroom)
        beta[i] = high[i] if step == headroom else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == legroom else max(beta[j] - step, low[j])
        for t in range(size):
            gradient[t] -= step * (gram[i, t] - gram[j, t])
    return most_steps


@kernel
def optimise_members(
    gram: Array,
    members: Array,
    beta: Array,
    gradient: Array,
    box: Array,
    tolerance: float,
    most_steps: int,
    change: Array,
) -> int:
    """Take SMO steps within a working set. Updates `beta`, and returns the number of steps."""
    state = np.empty((5, len(members)))
    for t, row in enumerate(members):
        state[0, t], state[1, t], state[4, t] = beta[row], gradient[row], gram[t, t]
        state[2, t], state[3, t] = box[0, row], box[1, row]
    steps = _take_steps(gram, state, tolerance, most_steps)
    for t, row in enumerate(members):
        change[t], beta[row] = state[0, t] - beta[row], state[0, t]
    return steps
