"""The rows that boosting and networks hold out to stop on, and the metrics of those rows."""

import math
from collections.abc import Callable

import numpy as np

from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Split, Splitter
from separatrix_server.numerics.arrays import Array

_HELD_SHARE = 0.1  # as in scikit-learn's HistGradientBoostingClassifier


def whole(rows: int) -> Split:
    """The split that holds no row."""
    return Split(np.arange(rows), np.empty(0, np.int64))


def learning_every_class(y: Array, split: Split) -> Split:
    """The split, with any class that only its held rows have moved to its training rows."""
    train, held = split
    is_learned = np.bincount(y[train], minlength=y.max() + 1) > 0
    if not is_learned.all():
        train, held = np.union1d(train, np.flatnonzero(~is_learned[y])), held[is_learned[y[held]]]
    return Split(train, held) if len(held) else whole(len(y))


def stopping_split(splitter: Splitter) -> Split:
    """The rows that a lone model of boosting learns from, and those that tell it when to stop.

    An encoding that reads labels asks too, so that it can keep the held labels out of the features.
    """
    return learning_every_class(splitter.y, splitter.holdout(_HELD_SHARE))


def judge_held_rows(
    metric: Metric, y: Array, weight: Array, log_loss: float, probabilities: Callable[[], Array]
) -> tuple[float | None, dict[str, float]]:
    """The metric that the caller named, as a loss, and the held rows' metrics for an event.

    The loss is None if no metric but the log loss was named, or if these rows leave it undefined.
    """
    metrics = {"holdout_loss": log_loss}
    if not metric.named or metric.name == "log_loss" or not math.isfinite(log_loss):
        return None, metrics
    if math.isnan(loss := metric.loss(y, weight, probabilities())):
        return None, metrics
    return loss, metrics | {f"holdout_{metric.name}": metric.as_loss(loss)}
