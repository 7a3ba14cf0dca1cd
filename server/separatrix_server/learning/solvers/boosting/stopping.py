"""Boosting's early stopping: which rows it holds out, and which round it keeps."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.early_stopping import EarlyStopping
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Split
from separatrix_server.learning.solvers.holdout import judge_held_rows
from separatrix_server.numerics.arrays import Array, read_only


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
        """The plan that has one member for each split."""
        learns = np.zeros((len(splits), len(y)), np.bool_)
        for member, split in enumerate(splits):
            learns[member, split.train] = True
        held = np.concatenate([split.held for split in splits])
        holders = np.arange(len(splits)).repeat([len(split.held) for split in splits])
        return Plan(read_only(y), read_only(weight), learns, held, holders, kept)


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
            loss, held = judge_held_rows(
                self._metric, self._y, self._weight, log_loss, probabilities
            )
            metrics = metrics | held
            is_best = self._stopping.improved(log_loss, by=self._least_gain)
            if loss is not None and (is_best := (loss, log_loss) < self._lowest):
                self._lowest = loss, log_loss
                self._stopping.wait_again()
        if is_best:
            self.number, self.metrics = number, metrics
        return metrics
