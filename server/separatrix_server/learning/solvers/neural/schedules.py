"""Two ways to decide a network's learning rate, its last epoch and the weights that it keeps."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from separatrix_server.learning.contract import HeldRows, StopReason
from separatrix_server.learning.early_stopping import EarlyStopping
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.solvers.holdout import judge_held_rows
from separatrix_server.learning.solvers.neural.layers import score
from separatrix_server.learning.solvers.neural.trainer import Trainer
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.softmax import cross_entropy

# Round figures. The loss has levelled off when this many epochs, and steps, have not
# taken this share off it. More patience gives a lower training loss, and a longer fit.
_PATIENCE_EPOCHS, _PATIENCE_STEPS, _PROGRESS = 5, 20, 0.01
_DROPS, _DROP_FACTOR = 3, 3
# Likewise for the held rows' loss, which also gets a quarter as many epochs as its best one took.
_HELD_PATIENCE_EPOCHS, _HELD_PATIENCE_STEPS = 3, 150
# The t-th update of the average weighs 4 / (t + 3), so it is mostly of the last quarter of the fit.
# With 2, the log loss on twelve real tables was no lower, and the best epoch came later.
_RECENCY = 4
# A training loss, which dropout raises, of over this multiple of the held rows' loss shows that the
# network underfits, and its dropout is multiplied by the factor. That took a third off the log loss
# on the Letter data, and left that of noisy tables as it was. 1.15 and 1.3 did about equally well.
_UNDERFIT, _DROPOUT_FACTOR = 1.2, 0.8
# Temperature scaling: the scores are softened by whichever of these factors suits the held rows.
# Otherwise a network that is learning, but is too sure, would seem to get worse. It changes little
# on most tables, but took 15% off the loss with a category of 100,000 values of 4 rows each.
_CONFIDENCES = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25)
_AVERAGES_IN_AN_EPOCH = 8  # a round figure. Each reads every weight, those of rare inputs too


class Schedule(Protocol):
    """Trains one network."""

    latest: dict[str, float]  # the metrics of its latest epoch
    metrics: dict[str, float]  # of the epoch that it keeps
    stop_reason: StopReason | None

    def epoch(self) -> Iterator[bool]:
        """Train for an epoch, and yield True at each pause in it."""

    def weights(self) -> Array:
        """The weights that it keeps, as `Trainer.weights` gives them."""


class ReduceOnPlateau:
    """Lowers the rate whenever the training loss levels off, and stops when it does at the last."""

    def __init__(self, trainer: Trainer, rate: float, tolerance: float) -> None:
        self._trainer, self._rate, self._drops_left = trainer, rate, _DROPS
        self._plateau = EarlyStopping(max(_PATIENCE_EPOCHS, _PATIENCE_STEPS // trainer.steps))
        self._tolerance = tolerance * self._plateau.patience
        self.latest = self.metrics = dict[str, float]()
        self.stop_reason: StopReason | None = None

    def epoch(self) -> Iterator[bool]:
        yield from self._trainer.epoch(self._rate)
        loss = self._trainer.loss
        self.latest = self.metrics = {"loss": loss, "learning_rate": self._rate}
        # After the last drop, only the tolerance counts.
        enough = max(self._tolerance, _PROGRESS * loss) if self._drops_left else self._tolerance
        self._plateau.improved(loss, by=enough)
        if self._plateau.out_of_patience:
            self._plateau.wait_again()
            self._rate, self._drops_left = self._rate / _DROP_FACTOR, self._drops_left - 1
        if self._drops_left < 0:
            self.stop_reason = "converged"

    def weights(self) -> Array:
        return self._trainer.weights()


class AveragedEarlyStopping:
    """Keeps the running average of the weights from the epoch when it did best on held rows.

    The rate is constant. Averaging (Polyak and Juditsky, 1992) removes the noise of the steps as
    a falling rate would, but at every epoch, so the length of the fit need not be known.
    The best epoch is by the metric that the caller named, and then by the log loss. Patience lasts
    while either improves.
    """

    def __init__(
        self, trainer: Trainer, rate: float, tolerance: float, held: HeldRows, metric: Metric
    ) -> None:
        self._trainer, self._rate, self._tolerance, self._metric = trainer, rate, tolerance, metric
        self._x, self._y = trainer.scaler.inputs(held.x), held.y
        self._weight = held.weight / held.weight.sum()
        self._average, self._best = trainer.weights(), trainer.weights()
        self._averaged = self._epochs = 0
        self._plateau = EarlyStopping(
            max(_HELD_PATIENCE_EPOCHS, _HELD_PATIENCE_STEPS // trainer.steps)
        )
        self._lowest = math.inf, math.inf
        self.latest = self.metrics = dict[str, float]()
        self.stop_reason: StopReason | None = None

    def epoch(self) -> Iterator[bool]:
        every = max(1, self._trainer.chunks // _AVERAGES_IN_AN_EPOCH)
        for chunk, _ in enumerate(self._trainer.epoch(self._rate), 1):
            if chunk % every == 0:
                self._update_average()
            yield True
        self._update_average()
        self._epochs += 1
        confidence, log_loss, probabilities = self._softened(self._held_scores())
        named, held = judge_held_rows(
            self._metric, self._y, self._weight, log_loss, probabilities.T.copy
        )
        named = named or 0.0  # so that the log loss alone decides
        self.latest = {"loss": self._trainer.loss, "learning_rate": self._rate} | held
        self._plateau.improved(log_loss, by=self._tolerance)
        if self._trainer.loss > _UNDERFIT * log_loss:
            self._trainer.lower_dropout(_DROPOUT_FACTOR)
        if (named, log_loss) < self._lowest or self._epochs == 1:
            if named < self._lowest[0]:
                self._plateau.wait_again()
            self._lowest, self._best = (named, log_loss), self._with_confidence(confidence)
            self._plateau.patience = max(self._plateau.patience, self._epochs // 4)
            self.metrics = self.latest | {"epochs": self._epochs}
        if self._plateau.out_of_patience:
            self.stop_reason = "early_stopping"

    def weights(self) -> Array:
        return self._best

    def _update_average(self) -> None:
        self._averaged += 1
        change = self._trainer.weights()
        change -= self._average
        change *= _RECENCY / (self._averaged + _RECENCY - 1)
        self._average += change

    def _held_scores(self) -> Array:
        """The average's (classes, rows) scores."""
        layers, rows = self._trainer.layers._replace(values=self._average), len(self._y)
        scores = np.empty((rows, len(self._trainer.prior)))
        score(layers, self._x, layers.empty_activations(rows), scores)
        return np.ascontiguousarray(scores.T)

    def _softened(self, scores: Array) -> tuple[float, float, Array]:
        """The best c, with the log loss and the probabilities of prior + c (scores - prior)."""
        prior, losses, best = self._trainer.prior[:, None], np.empty(len(self._y)), None
        for confidence in _CONFIDENCES:
            probabilities = confidence * scores + (1 - confidence) * prior
            cross_entropy(probabilities, self._y, slice(0, len(losses)), losses)
            log_loss = float(self._weight @ losses)
            if best and not log_loss < best[1]:  # it is convex in c
                break
            best = confidence, log_loss, probabilities
        assert best
        return best

    def _with_confidence(self, confidence: float) -> Array:
        """A copy of the average that gives those softened scores."""
        values, layers, prior = self._average.copy(), self._trainer.layers, self._trainer.prior
        values[layers.offsets[-2] :] *= confidence
        values[-layers.widths[-1] :][: len(prior)] += (1 - confidence) * prior
        return values
