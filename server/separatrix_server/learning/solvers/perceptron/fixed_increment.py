"""The fixed-increment rule, as compiled loops over the rows.

    where y (w · x + b) <= 0:    w += y x,    b += y,    alpha[row] += 1

Several planes can share a pass, so that each row is loaded once for all of them.

The mean of a plane over T visits needs no work on a visit with no update. An update d after t
visits is missing from t of the T planes, so the mean is current - (Σ t d) / T. That sum is `lag`.
"""

import numpy as np

from separatrix_server.learning.solvers.perceptron.pocket import (
    consider,
    fill_products,
    margin_from,
    take_mean,
)
from separatrix_server.learning.solvers.perceptron.state import TRACE_HEAD, State, TrainingSet
from separatrix_server.learning.solvers.perceptron.stopping import note_improvement
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.intrinsics import prefetch
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged
from separatrix_server.numerics.random import shuffle
from separatrix_server.numerics.rows import add_row, entry, prefetch_row, squared_norm

_AHEAD = 6  # rows between a prefetch and its use; a round figure
_ROUNDING = 1e-9  # a bound on a margin's rounding, as a share of the largest wrong margin so far


@jit_unmanaged
def visit_rows(
    data: TrainingSet, state: State, active: Array, start: int, stop: int, products: Array
) -> int:
    """Apply the rule to order[start:stop] for the active planes, and return how far it got.

    It pauses before a mistake on a row whose Gram row is not cached, and when the trace is full.
    `products` is from `State.scratch`.
    """
    progress, counters, current = state.progress[0], state.counters, state.current
    visits, at = 0.0, start
    while at < stop:
        if progress["tracing"] and progress["traced"] + len(active) > len(state.trace):
            break
        _prefetch_ahead(data, state, at)
        j = state.order[at]
        row, paused = state.rows[j], False
        label = data.y[row]
        fill_products(data, state, j, current, active, products)
        for k in range(len(active)):
            p = active[k]
            sign = 2.0 * (label == counters[p]["positive"]) - 1.0
            if sign * (products[p] + current[p, state.bias_at]) > counters[p]["rounding"]:
                continue  # clearly on the right side, as most rows are
            signed_margin = sign * margin_from(products[p], data, state, j, current, p)
            if signed_margin > 0:
                continue
            if len(data.slots) and data.slots[j] < 0:
                paused = True
                break
            _update(data, state, p, j, sign, signed_margin, visits)
            if progress["tracing"]:
                _trace(state, p, row)
            if data.pocket_each_update:  # there is one plane, so `products` is free again
                consider(data, state, current, products)
        if paused:
            break
        visits += data.weight[row]
        at += 1
    for k in range(len(active)):
        own = counters[active[k]]
        own["visits"] += visits
        own["lag_share"] = 1 / own["visits"] if own["visits"] > 0 else 0.0
    return at


@jit_inlined
def _prefetch_ahead(data: TrainingSet, state: State, at: int) -> None:
    """Start loading the rows that come next: first their indices, and then the rest.

    Shuffled rows would each wait for main memory, and 400,000 of 40 columns took twice as long.
    """
    if at + 2 * _AHEAD < len(state.order):
        prefetch(state.rows, state.order[at + 2 * _AHEAD])
        row = state.rows[state.order[at + _AHEAD]]
        prefetch(data.y, row)
        prefetch(data.weight, row)
        if not len(data.slots):
            prefetch_row(data.x, row)


@jit_inlined
def _update(
    data: TrainingSet,
    state: State,
    p: int,
    j: int,
    sign: float,
    signed_margin: float,
    visits: float,
) -> None:
    """Correct plane p on row j. `visits` are those that its counter does not have yet."""
    own, bias_at, kernel = state.counters[p], state.bias_at, len(data.slots) > 0
    weight = data.weight[state.rows[j]]
    place = data.slots[j] if kernel else state.rows[j]  # in data.x: of its Gram row, or of itself
    step, repeats = weight, 1.0
    if weight > 1 and not data.shuffled:
        # The row acts as adjacent copies, which update only until it is on the right side. Each
        # of those updates raises y (w · x + b) by |x|² + 1.
        gain = 1 + (entry(data.x, place, j)[1] if kernel else squared_norm(data.x, place))
        step = min(weight, np.floor(-signed_margin / gain) + 1) if gain > 0 else weight
        repeats = np.ceil(step)
    lagged_step = step * (own["visits"] + visits + (repeats - 1) / 2)
    current, lag = state.current[p], state.lag[p]
    add_row(data.x, place, sign * step, current)
    add_row(data.x, place, sign * lagged_step, lag)
    current[bias_at] += sign * step
    lag[bias_at] += sign * lagged_step
    if len(current) > bias_at + 1:  # the dual form
        current[bias_at + 1 + j] += step
        lag[bias_at + 1 + j] += lagged_step
    own["updates"] += repeats
    own["mistakes"] += 1
    own["loss"] -= weight * signed_margin
    own["rounding"] = max(own["rounding"], -_ROUNDING * signed_margin)


@jit_inlined
def _trace(state: State, p: int, row: int) -> None:
    progress = state.progress[0]
    line = state.trace[progress["traced"]]
    line[0], line[1], line[2] = p, row, progress["epoch"] + 1
    line[3], line[4] = state.counters[p]["updates"], state.current[p, state.bias_at]
    for column in range(len(line) - TRACE_HEAD):
        line[TRACE_HEAD + column] = state.current[p, column]
    progress["traced"] += 1


@jit_unmanaged
def end_epoch(data: TrainingSet, state: State, active: Array) -> bool:
    """Prepare the next epoch, and say whether any plane has just had one with no mistake."""
    progress, mistakes, clean = state.progress[0], 0.0, False
    progress["epoch"], progress["visited"] = progress["epoch"] + 1, 0
    for k in range(len(active)):
        own = state.counters[active[k]]
        mistakes += own["mistakes"]
        own["last_mistakes"], own["last_loss"] = own["mistakes"], own["loss"]
        own["mistakes"], own["loss"], own["epochs"] = 0.0, 0.0, progress["epoch"]
        if own["last_mistakes"] == 0:
            clean = True
            own["lag_share"] *= data.average  # a plane that separates stands in for its mean
    note_improvement(state, mistakes)
    if data.shuffled:
        progress["random"] = shuffle(state.order, len(state.order), progress["random"])
    return clean


@jit_unmanaged
def run_epochs(data: TrainingSet, state: State, active: Array, until: int, products: Array) -> bool:
    """Run whole epochs up to `until`, or to one with no mistake. False if it paused within one."""
    progress, count = state.progress[0], len(state.order)
    while progress["epoch"] < until:
        progress["visited"] = visit_rows(data, state, active, progress["visited"], count, products)
        if progress["visited"] < count:
            return False
        if not data.pocket_each_update:
            if not data.average:
                consider(data, state, state.current, products)
            take_mean(state)
            consider(data, state, state.mean, products)
        if end_epoch(data, state, active):
            break
    return True
