"""Naive Bayes: a class k scores log P(k) + Σ_j log P(x_j | k), as if its columns were independent.

With N[k] the class's summed weight, and T[k, j] its weighted tally of column j:

    gaussian      x_j is normal, with the class's mean and variance; a flag of gaps is Bernoulli
    multinomial   x_j counts events, each with the chance (T[k, j] + α) / Σ_j (T[k, j] + α)
    bernoulli     x_j is above `binarize` with the chance (T[k, j] + α) / (N[k] + 2α)

The last two are linear in x, so they give planes, shaped (classes, features). See Manning, Raghavan
and Schütze, Introduction to Information Retrieval, chapter 13.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.chunks import Chunk, Chunks
from separatrix_server.learning.class_moments import (
    gather_moments,
    moments_memory,
    parent_array,
    parent_moments,
    require_finite,
)
from separatrix_server.learning.closed_form import softmax_planes, solved
from separatrix_server.learning.contract import Algorithm, Fit, Problem, Shape, Work
from separatrix_server.learning.model import Model, Setting
from separatrix_server.learning.models.gaussian import GaussianModel
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.models.presence import PresenceModel
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.rows import RowView, entries, entry, row_view
from separatrix_server.numerics.threads import blocks, in_threads

_COUNT_VALUES = -1.0  # in place of a threshold for presence
_BLOCK_WEIGHTS = 1 << 16  # that are worth a thread, a round figure


@dataclass(frozen=True)
class Params:
    distribution: str
    alpha: float
    var_smoothing: float
    binarize: float


def fit(problem: Problem, params: Params) -> Fit:
    learn = _gaussian if params.distribution == "gaussian" else _counted
    model = yield from learn(problem, params)
    return (yield from solved(model, {"total_weight": float(model.arrays["counts"].sum())}))


def _gaussian(problem: Problem, params: Params) -> Work[Model]:
    moments = yield from gather_moments(problem, squares=True)
    if problem.parent:
        earlier = parent_moments(problem, "means")
        squares = parent_array(problem, "variances", problem.x.shape[1]) * earlier.counts[:, None]
        moments = earlier._replace(squares=squares).merge(moments)
    pooled = moments.pooled()
    require_finite(pooled.squares[0])
    arrays = {
        "counts": moments.counts,
        "means": moments.means,
        "variances": np.divide(moments.squares, moments.counts[:, None], out=moments.squares),
        # Each column's own, since a floor taken from the widest column drowns the narrow ones.
        "floors": params.var_smoothing * pooled.squares[0] / pooled.counts,
    }
    if problem.schema.flags:
        arrays["flags"] = np.array(list(problem.schema.flags), np.int64)
    return GaussianModel(arrays, {})


def _counted(problem: Problem, params: Params) -> Work[Model]:
    classes, features = problem.classes, problem.x.shape[1]
    bernoulli = params.distribution == "bernoulli"
    task = partial(_tally, classes, float(params.binarize) if bernoulli else _COUNT_VALUES)
    counts, tallies = yield from Chunks.of(problem, result=classes * features).fold(task)
    if problem.parent:
        counts += parent_array(problem, "counts")
        tallies += parent_array(problem, "tallies", features)
    weights, bias = np.empty((classes, features)), np.log(counts / counts.sum())
    fill, alpha = _bernoulli_planes if bernoulli else _multinomial_planes, float(params.alpha)
    in_threads(
        lambda part: fill(counts[part], tallies[part], alpha, weights[part], bias[part]),
        blocks(classes, _BLOCK_WEIGHTS // features),
    )
    arrays = softmax_planes(weights, bias) | {"counts": counts, "tallies": tallies}
    settings: dict[str, Setting] = {"rule": "logistic", "classes": classes}
    if bernoulli:
        return PresenceModel(arrays, settings | {"threshold": params.binarize})
    return LinearModel(arrays, settings)


def _tally(classes: int, threshold: float, chunk: Chunk) -> tuple[Array, Array]:
    """A chunk's N and T."""
    x, y, weight = chunk
    tallies = np.zeros((classes, x.shape[1]))
    if _add_tallies(row_view(x), y, weight, threshold, tallies) and threshold == _COUNT_VALUES:
        raise InvalidInput(
            f"multinomial naive_bayes takes counts, but column {(x < 0).nonzero()[1].min()} has a "
            "negative value. Use the gaussian distribution, or leave the columns unscaled"
        )
    return np.bincount(y, weight, classes), tallies


@jit
def _add_tallies(x: RowView, y: Array, weight: Array, threshold: float, tallies: Array) -> int:
    """Add the values, or whether they are above the threshold. Returns how many are negative."""
    negative = 0
    for i in range(len(y)):
        label, w = np.uint32(y[i]), weight[i]
        for at in entries(x, i):
            j, value = entry(x, i, at)
            negative += int(value < 0)
            tallies[label, j] += w * (value if threshold < 0 else 1.0 if value > threshold else 0.0)
    return negative


@jit
def _multinomial_planes(
    counts: Array, tallies: Array, alpha: float, weights: Array, bias: Array
) -> None:
    """A weight is the log chance of its event. Most tallies of text are 0, and share one log."""
    for k in range(len(counts)):
        total = alpha * tallies.shape[1]
        for j in range(tallies.shape[1]):
            total += tallies[k, j]
        log_total, log_alpha = math.log(total), math.log(alpha)
        for j in range(tallies.shape[1]):
            tally = tallies[k, j]
            weights[k, j] = (math.log(tally + alpha) if tally else log_alpha) - log_total


@jit
def _bernoulli_planes(
    counts: Array, tallies: Array, alpha: float, weights: Array, bias: Array
) -> None:
    """A weight is the log odds of presence, and the bias gains the log chance of all absent."""
    for k in range(len(counts)):
        log_total = math.log(counts[k] + 2 * alpha)
        never_seen = math.log(alpha), math.log(counts[k] + alpha)
        all_absent = 0.0
        for j in range(tallies.shape[1]):
            present, absent = never_seen
            if tallies[k, j]:
                present = math.log(tallies[k, j] + alpha)
                absent = math.log(max(counts[k] - tallies[k, j], 0.0) + alpha)
            weights[k, j] = present - absent
            all_absent += absent - log_total
        bias[k] += all_absent


def memory(shape: Shape, params: Params) -> int:
    return moments_memory(shape, 2)


ALGORITHM = Algorithm(Params, fit, memory, takes=("sparse",), updatable=True)
