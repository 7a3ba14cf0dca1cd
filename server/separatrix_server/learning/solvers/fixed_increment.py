"""The perceptron's loops, for a team of planes that share their passes over the rows.

A plane is one vector: its weights (or, in a kernel's space, its product with each row), its bias,
and in the dual form an alpha for each row. So keeping the best plane and averaging planes are the
same for every form. The learning rate only scales a plane, and is 1 here.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.compiled import kernel
from separatrix_server.learning.model import Array
from separatrix_server.learning.solvers.row_passes import shuffle
from separatrix_server.learning.tables import (
    Table,
    add_row,
    at_hand,
    fetch_row,
    ordered_dot,
    prefetch,
    products,
    squared_norm,
)

# One record for each plane, padded so that threads do not write to the same cache line.
TALLY = np.dtype(
    [
        ("positive", np.int64),  # its positive class
        ("doubt", np.float64),  # a margin this near zero may owe its sign to rounding
        ("updates", np.float64),
        ("mistakes", np.float64),  # so far in this epoch
        ("loss", np.float64),
        ("last_mistakes", np.float64),  # in the last whole epoch
        ("last_loss", np.float64),
        ("clock", np.float64),  # the weight of all its visits
        ("blend", np.float64),  # its mean over them is current - blend × lag
        ("padding", np.float64, 7),
    ]
)
PROGRESS = np.dtype(
    [
        ("epoch", np.int64),  # whole epochs done
        ("cursor", np.int64),  # rows visited, and then rows judged, in this epoch
        ("random", np.int64),
        ("traced", np.int64),  # lines of the trace in use
        ("best_errors", np.float64),
        ("improved_at", np.int64),  # the last epoch that was clearly better than the marks
        ("errors_mark", np.float64),
        ("mistakes_mark", np.float64),
    ]
)
# A line of the trace is plane, row, epoch, update, bias and then weights.
TRACE_HEAD = 5
_AHEAD = 6  # rows between a prefetch and its use
# A row on the plane is worse than one on the right side, even where its label comes out right.
_ON_PLANE = 2.0**-20


class Examples(NamedTuple):
    rows: Array  # where each is in the table
    y: Array
    weight: Array
    width: int  # of the table, and so the place of the bias
    shuffled: bool
    average: bool  # the result is the mean, and no best plane is kept
    watchful: bool  # judge after every update; for one plane and few rows


class Planes(NamedTuple):
    current: Array  # (planes, numbers)
    lag: Array  # the sum of each update times the visits before it
    best: Array
    tally: Array
    progress: Array  # one record
    order: Array
    trace: Array  # no lines unless updates are traced


@kernel
def judge(
    table: Table, examples: Examples, team: Planes, start: int, stop: int
) -> tuple[float, float]:
    """The training errors of the current planes and of their means, each infinite if it is out.

    Several planes are judged as the one classifier that they make.
    """
    rows, y, weight, width = examples.rows, examples.y, examples.weight, examples.width
    current, lag, tally, limit = team.current, team.lag, team.tally, team.progress[0]["best_errors"]
    count, positive, doubt = len(current), tally[0]["positive"], tally[0]["doubt"]
    planes, margins, lags = np.empty(count, np.uint32), np.empty(count), np.empty(count)
    for p in range(count):
        planes[p] = p
    errors = np.inf if examples.average else 0.0
    mean_errors = np.inf if examples.watchful else 0.0
    for j in range(start, stop):
        if errors > limit and mean_errors > limit:
            return np.inf, np.inf
        products(table, rows[j], current, planes, margins)
        for p in range(count):
            margins[p] += current[p, width]
        if count == 1 and abs(margins[0]) <= doubt:
            margins[0] = ordered_dot(table, rows[j], current[0]) + current[0, width]
        if errors <= limit:
            errors += weight[j] * _error(margins, y[j], positive)
        if mean_errors <= limit:
            products(table, rows[j], lag, planes, lags)
            for p in range(count):
                margins[p] -= tally[p]["blend"] * (lags[p] + lag[p, width])
            mean_errors += weight[j] * _error(margins, y[j], positive)
    return errors if errors <= limit else np.inf, mean_errors if mean_errors <= limit else np.inf


@kernel
def _error(margins: Array, label: int, positive: int) -> float:
    if len(margins) == 1:
        return ((margins[0] > 0) != (label == positive)) + _ON_PLANE * (margins[0] == 0)
    own, beaten = margins[label], False
    for p in range(len(margins)):
        beaten |= (margins[p] > own) | ((margins[p] == own) & (p < label))
    return 1.0 * beaten


@kernel
def keep_best(team: Planes, average: bool, errors: float, mean_errors: float) -> None:
    progress, current, lag, best = team.progress[0], team.current, team.lag, team.best
    if min(errors, mean_errors) >= progress["best_errors"]:
        return
    progress["best_errors"] = min(errors, mean_errors)
    if not average:
        tally, share = team.tally, 1.0 * (mean_errors < errors)
        for j in range(current.shape[1]):
            for p in range(len(current)):
                best[p, j] = current[p, j] - share * tally[p]["blend"] * lag[p, j]


@kernel
def _record(team: Planes, p: int, row: int, width: int) -> None:
    progress, trace = team.progress[0], team.trace
    at = progress["traced"]
    trace[at, 0], trace[at, 1], trace[at, 2] = p, row, progress["epoch"] + 1
    trace[at, 3], trace[at, 4] = team.tally[p]["updates"], team.current[p, width]
    for j in range(trace.shape[1] - TRACE_HEAD):
        trace[at, TRACE_HEAD + j] = team.current[p, j]
    progress["traced"] += 1


@kernel
def visit(
    table: Table, examples: Examples, team: Planes, planes: Array, start: int, stop: int
) -> int:
    """Apply the rule to order[start:stop], and return how far it got.

    It pauses before a row that is not at hand, and when the trace is full.
    """
    rows, y, weight, width = examples.rows, examples.y, examples.weight, examples.width
    current, lag, tally, order = team.current, team.lag, team.tally, team.order
    margins, elapsed, at = np.empty(len(current) + 8), 0.0, start
    tracing, dual = len(team.trace) > 0, current.shape[1] > width + 1
    while at < stop:
        if at + 2 * _AHEAD < len(order):
            later = order[at + 2 * _AHEAD]
            prefetch(rows, later)
            prefetch(y, later)
            prefetch(weight, later)
            fetch_row(table, rows[order[at + _AHEAD]])
        if tracing and team.progress[0]["traced"] + len(planes) > len(team.trace):
            break
        j = order[at]
        row, label, paused = rows[j], y[j], False
        products(table, row, current, planes, margins)
        for k in range(len(planes)):
            p = planes[k]
            own = tally[p]
            sign = 2.0 * (label == own["positive"]) - 1.0
            lead = sign * (margins[p] + current[p, width])
            if lead > own["doubt"]:
                continue
            if lead >= -own["doubt"]:
                lead = sign * (ordered_dot(table, row, current[p]) + current[p, width])
                if lead > 0:
                    continue
            if not at_hand(table, row):
                paused = True
                break
            step, repeats = weight[j], 1.0
            if step > 1 and not examples.shuffled:
                # Adjacent copies of a row update only until it is on the right side.
                gain = squared_norm(table, row) + 1
                step = min(step, np.floor(-lead / gain) + 1) if gain > 0 else step
                repeats = np.ceil(step)
            delay = sign * step * (own["clock"] + elapsed + (repeats - 1) / 2)
            add_row(table, row, sign * step, current[p])
            add_row(table, row, delay, lag[p])
            current[p, width] += sign * step
            lag[p, width] += delay
            if dual:
                current[p, width + 1 + j] += step
                lag[p, width + 1 + j] += sign * delay
            own["updates"] += repeats
            own["mistakes"] += 1
            own["loss"] -= weight[j] * lead
            own["doubt"] = max(own["doubt"], -1e-9 * lead)
            if tracing:
                _record(team, np.int64(p), j, width)
            if examples.watchful:
                errors, mean_errors = judge(table, examples, team, np.int64(0), len(order))
                keep_best(team, examples.average, errors, mean_errors)
        if paused:
            break
        elapsed += weight[j]
        at += 1
    for k in range(len(planes)):
        own = tally[planes[k]]
        own["clock"] += elapsed
        own["blend"] = 1 / own["clock"] if own["clock"] > 0 else 0.0
    return at


@kernel
def end_epoch(
    examples: Examples, team: Planes, planes: Array, errors: float, mean_errors: float
) -> bool:
    """Keep the best, ready the next epoch, and say whether any plane has had a clean pass."""
    keep_best(team, examples.average, errors, mean_errors)
    progress, mistakes, clean = team.progress[0], 0.0, False
    for k in range(len(planes)):
        own = team.tally[planes[k]]
        mistakes += own["mistakes"]
        own["last_mistakes"], own["last_loss"] = own["mistakes"], own["loss"]
        own["mistakes"], own["loss"] = 0.0, 0.0
        if own["last_mistakes"] == 0:
            clean = True
            own["blend"] *= examples.average  # a clean plane is better than its mean
    progress["epoch"] += 1
    progress["cursor"] = 0
    if progress["best_errors"] < 0.98 * progress["errors_mark"]:
        progress["improved_at"], progress["errors_mark"] = progress["epoch"], progress["best_errors"]
    if mistakes < 0.8 * progress["mistakes_mark"]:
        progress["improved_at"], progress["mistakes_mark"] = progress["epoch"], mistakes
    if examples.shuffled:
        progress["random"] = shuffle(team.order, len(team.order), progress["random"])
    return clean


@kernel
def run_epochs(table: Table, examples: Examples, team: Planes, planes: Array, until: int) -> bool:
    """Whole epochs on one thread, up to `until` or a clean pass. False if it paused in one."""
    progress, count = team.progress[0], len(team.order)
    while progress["epoch"] < until:
        progress["cursor"] = visit(table, examples, team, planes, progress["cursor"], count)
        if progress["cursor"] < count:
            return False
        errors, mean_errors = judge(table, examples, team, np.int64(0), count)
        if end_epoch(examples, team, planes, errors, mean_errors):
            break
    return True
