"""Boosting's early stopping: which rows it holds out, and which round it keeps."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.early_stopping import EarlyStopping
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Split, Splitter
from separatrix_server.numerics.arrays import Array, read_only

_HELD_SHARE = 0.1  # as in scikit-learn's HistGradientBoostingClassifier


class Plan(NamedTuple):
    """The rows of a fit, which of them each member learns from, and which it holds."""

    y: Array  # (rows,)
    weight: Array  # (rows,)
    learns: Array  # (members, rows) bool
    held: Array  # the rows that judge the rounds
    holders: Array  # the member that answers each of those
    kept: int  # the model is the mean of this many members, the first

    @staticmethod
    def of(y: Array, weight: Array, splits: Sequence[Split], kept: int) -> "Plan":
        """A member for each split."""
        learns = np.zeros((len(splits), len(y)), np.bool_)
        for member, split in enumerate(splits):
            learns[member, split.train] = True
        held = np.concatenate([split.held for split in splits])
        holders = np.arange(len(splits)).repeat([len(split.held) for split in splits])
        return Plan(read_only(y), read_only(weight), learns, held, holders, kept)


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
    """The rows that a lone member learns from, and those that tell it when to stop.

    An encoding that reads labels asks too, so that it can keep the held labels out of the features.
    """
    return learning_every_class(splitter.y, splitter.holdout(_HELD_SHARE))


class BestRound:
    """The round that did best on the held rows so far, or the latest if none are held.

    It goes by the metric that the caller named, and then by the log loss. A metric such as accuracy
    can stand still for many rounds, so patience lasts while either of them improves.
    """

    def __init__(self, plan: Plan, metric: Metric, patience: int, least_gain: float) -> None:
        self.number, self.metrics = 0, dict[str, float]()
        self._metric, self._least_gain = metric, least_gain
        self._y, self._weight = plan.y[plan.held], plan.weight[plan.held]
        self._shares = self._weight / self._weight.sum()
        self._stopping, self._lowest = EarlyStopping(patience), (math.inf, math.inf)

    @property
    def out_of_patience(self) -> bool:
        return self._stopping.out_of_patience

    def check(
        self,
        number: int,
        metrics: dict[str, float],
        losses: Array,
        probabilities: Callable[[], Array],
    ) -> dict[str, float]:
        """Judge a round by the held rows' losses and probabilities, and add to `metrics`."""
        is_best = True
        if len(losses):
            log_loss = float(self._shares @ losses)
            metrics = metrics | {"holdout_loss": log_loss}
            is_best = self._stopping.improved(log_loss, by=self._least_gain)
            if not math.isnan(loss := self._named_loss(probabilities)):
                value = loss if self._metric.lower_is_better else -loss
                metrics[f"holdout_{self._metric.name}"] = value
                if is_best := (loss, log_loss) < self._lowest:
                    self._lowest = loss, log_loss
                    self._stopping.wait_again()
        if is_best:
            self.number, self.metrics = number, metrics
        return metrics

    def _named_loss(self, probabilities: Callable[[], Array]) -> float:
        """NaN if no other metric was named, or if the held rows leave it undefined."""
        if not self._metric.named or self._metric.name == "log_loss":
            return math.nan
        return self._metric.loss(self._y, self._weight, probabilities())
