"""The dual problem of one plane, and the conditions of its optimum.

The rows have labels y = ±1, costs C and the (rows, rows) Gram matrix K. In terms of beta = y alpha:

    maximise  y·beta - ½ beta·K·beta,  where Σ beta = 0 and each beta lies between 0 and y C

The gradient is y - K·beta. At the optimum (the KKT conditions), no row whose beta can rise has a
higher gradient than a row whose beta can fall. The largest such excess is the violation. A row is
free if its beta is at neither bound. See Bottou and Lin, "Support vector machine solvers" (2007).
"""

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit

# A state is a (4, rows) array, which holds these for each row. LOW and HIGH are the bounds of beta.
BETA, GRADIENT, LOW, HIGH = range(4)
LEAST_KEY = np.iinfo(np.int64).min


@jit
def initial_state(signed_costs: Array) -> Array:
    """The state at beta = 0, from y C for each row."""
    state = np.empty((4, len(signed_costs)))
    for row, bound in enumerate(signed_costs):
        state[BETA, row], state[GRADIENT, row] = 0.0, 1.0 if bound > 0 else -1.0
        state[LOW, row], state[HIGH, row] = min(bound, 0.0), max(bound, 0.0)
    return state


@jit
def is_free(state: Array, row: int) -> bool:
    return state[LOW, row] < state[BETA, row] < state[HIGH, row]


@jit
def _reverse_negatives(bits: int) -> int:
    return bits ^ ((bits >> 63) & ~LEAST_KEY)


@jit
def sort_key(value: float) -> int:
    """An integer that sorts as the float does. A maximum vectorises only over integers."""
    return _reverse_negatives(np.float64(value).view(np.int64))  # type: ignore[arg-type]


@jit
def _from_sort_key(key: int) -> float:
    return np.int64(_reverse_negatives(key)).view(np.float64)


@jit
def extreme_gradients(state: Array) -> tuple[float, float]:
    """The highest gradient of a row that can rise, and the lowest of one that can fall."""
    highest = floor = sort_key(-np.inf)
    lowest = ceiling = sort_key(np.inf)
    for row in range(state.shape[1]):
        key = sort_key(state[GRADIENT, row])
        highest = max(highest, key if state[BETA, row] < state[HIGH, row] else floor)
        lowest = min(lowest, key if state[BETA, row] > state[LOW, row] else ceiling)
    return _from_sort_key(highest), _from_sort_key(lowest)


@jit
def violation(state: Array) -> float:
    """The largest breach of the KKT conditions, which is 0 at the optimum."""
    highest, lowest = extreme_gradients(state)
    return max(0.0, highest - lowest)


@jit
def gain_since(earlier: Array, state: Array) -> tuple[float, int]:
    """The rise in the objective, and in the number of support vectors.

    The objective is quadratic, so its rise is exactly the step times the mean of the two gradients.
    """
    gain, joined = 0.0, 0
    for row in range(state.shape[1]):
        change = state[BETA, row] - earlier[BETA, row]
        gain += change * (earlier[GRADIENT, row] + state[GRADIENT, row]) / 2
        joined += (state[BETA, row] != 0) - (earlier[BETA, row] != 0)
    return gain, joined


@jit
def bias(state: Array) -> float:
    """The mean gradient of the free rows or, with none, the middle of the range that is optimal."""
    free, total = 0, 0.0
    for row in range(state.shape[1]):
        if is_free(state, row):
            free, total = free + 1, total + state[GRADIENT, row]
    highest, lowest = extreme_gradients(state)
    return total / free if free else (highest + lowest) / 2
