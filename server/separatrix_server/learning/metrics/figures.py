"""How well answers match the truth. One implementation serves Evaluate, validation and search."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from separatrix_server.learning.metrics.ranking import Curve, JointRanking, Ranking, within_class
from separatrix_server.numerics.arrays import Array

MAX_CONFUSION_CLASSES = 500
LOWER_IS_BETTER = frozenset({"log_loss", "rmse", "mae"})
# A true class that was given no probability costs log(1 / this), about 36, and not infinity.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_RELIABILITY_BINS = 10  # the usual number, so that the error compares with other people's
# A ranking reads the scores again. Past both of these they are computed again, and not kept.
_KEPT_SCORES, _KEPT_CLASSES = 2**22, 4

# Consecutive blocks of answers: (rows,) labels, and (rows, classes) probabilities or scores.
Blocks: TypeAlias = Callable[[], Iterable[tuple[Array, Array]]]


class Metric(NamedTuple):
    """The figure by which a job chooses between models."""

    name: str = "auc"
    positive: int = 1  # the index of the positive class, where there are two
    named: bool = False  # the caller chose it. If not, a fit may stop early by its own loss

    @property
    def lower_is_better(self) -> bool:
        return self.name in LOWER_IS_BETTER

    def as_loss(self, value: float) -> float:
        """A value of the metric, negated if need be so that lower is better."""
        return value if self.lower_is_better else -value

    def figures(self, truth: Array, weight: Array, probabilities: Array) -> "ClassFigures":
        """The figures of (rows, classes) probabilities, and of their likeliest labels."""
        classes, block = probabilities.shape[1], (probabilities.argmax(1), probabilities)
        positive = self.positive if classes == 2 else None
        return ClassFigures(truth, weight, classes, positive, lambda: [block], True)

    def loss(self, truth: Array, weight: Array, probabilities: Array) -> float:
        """`as_loss` of the metric of (rows, classes) probabilities, or NaN if it is undefined."""
        return self.as_loss(self.figures(truth, weight, probabilities).value(self.name))


def keeps_scores(rows: int, classes: int) -> bool:
    """Whether `ClassFigures` keeps the scores of so many rows in memory."""
    return rows * classes <= _KEPT_SCORES or classes <= _KEPT_CLASSES


class Figures(ABC):
    """The metrics of one model's answers to labelled rows, each computed when it is asked for."""

    def __init__(self, truth: Array, weight: Array, answers: Array) -> None:
        self.truth, self.weight, self.answers = truth, weight, answers
        self.share: Array = weight / weight.sum()

    @abstractmethod
    def value(self, name: str) -> float:
        """The value of a metric, which is not finite where the metric is undefined."""

    @abstractmethod
    def influence(self, name: str) -> Array:
        """(rows,) each row's part in the sampling error of a metric. See `uncertainty`."""

    @abstractmethod
    def baseline(self, name: str) -> float:
        """The value of a metric for one answer to every row: the commonest class, or the mean."""

    @abstractmethod
    def unit_shares(self, name: str) -> Array:
        """(rows,) how much each row counts for in a metric."""

    @property
    def has_one_answer(self) -> bool:
        return bool(self.answers.min() == self.answers.max())

    def defined(self, names: Iterable[str]) -> dict[str, float]:
        return {name: value for name in names if math.isfinite(value := self.value(name))}

    def mean(self, values: Array) -> float:
        """The weighted mean of the rows' values. Dividing last keeps a ratio of counts exact."""
        return float(np.sum(values * self.weight) / self.weight.sum())


def concatenated(parts: Iterable[Array], rows: int) -> Array:
    """As `np.concatenate`, which would hold all the parts at once."""
    whole, start = np.empty(rows), 0
    for part in parts:
        whole[start : (start := start + len(part))] = part
    return whole


class Block(NamedTuple):
    """Some consecutive rows, with their answers. A regression needs no flags or scores."""

    truth: Array
    weight: Array
    answers: Array
    flags: Array = np.empty(0)  # a bit for each thing that is counted of an answer, below 256
    scores: Array = np.empty(0)  # (rows, classes asked for) probabilities, or else `leads`


class NumberFigures(Figures):
    """The metrics of a regression. Each is a sum over blocks, of which rows in memory are one."""

    NAMES = ("rmse", "r2", "mae")

    def __init__(self, truth: Array, weight: Array, answers: Array) -> None:
        super().__init__(truth, weight, answers)
        self._measure(lambda: [Block(truth, weight, answers)], len(truth))

    @np.errstate(all="ignore")
    def _measure(self, blocks: Callable[[], Iterable[Block]], rows: int) -> None:
        self._blocks, self._rows = blocks, rows
        self._total = math.fsum(block.weight.sum() for block in blocks())
        # Measured from one of its values, a constant target has a spread of exactly 0, and no R².
        firsts = (b.truth[(b.weight > 0).argmax()] for b in blocks() if b.weight.any())
        self._origin, self._centre = next(firsts, 0.0), 0.0
        self._centre = self._mean_of(self._deviations)
        self._rmse, self._spread = map(self._root_mean_square, (self._errors, self._deviations))

    def _errors(self, block: Block) -> Array:
        return np.where(block.weight > 0, block.truth - block.answers, 0)

    def _deviations(self, block: Block) -> Array:
        return np.where(block.weight > 0, block.truth - self._origin - self._centre, 0)

    def _mean_of(self, values_of: Callable[[Block], Array]) -> float:
        return float(sum(np.sum(values_of(b) * b.weight) for b in self._blocks()) / self._total)

    def _root_mean_square(self, values_of: Callable[[Block], Array]) -> np.float64:
        """Squares are in units of a block's largest value, so they neither overflow nor vanish."""
        roots = []
        for block in self._blocks():
            values = values_of(block)
            unit = np.abs(values).max() or 1
            squares = np.sum(np.square(values / unit) * block.weight)
            roots.append(unit * math.sqrt(squares / self._total))
        return np.float64(math.hypot(*roots))

    @np.errstate(all="ignore")
    def value(self, name: str) -> float:
        if name == "mae":
            return self._mean_of(lambda block: np.abs(self._errors(block)))
        values = {"rmse": self._rmse, "r2": 1 - (self._rmse / self._spread) ** 2}
        return float(values.get(name, math.nan))

    @np.errstate(all="ignore")
    def influence(self, name: str) -> Array:
        value = self.value(name)

        def derivatives(block: Block) -> Array:
            errors = self._errors(block)
            if name == "mae":
                return np.subtract(np.abs(errors), value)
            of_error = np.square(errors / (self._rmse or 1))
            if name == "rmse":
                return np.multiply(of_error - 1, value / 2)
            of_spread = np.square(self._deviations(block) / self._spread)
            return np.multiply(of_spread - of_error, (self._rmse / self._spread) ** 2)

        parts = (block.weight / self._total * derivatives(block) for block in self._blocks())
        return concatenated(parts, self._rows)

    def unit_shares(self, name: str) -> Array:
        return concatenated((block.weight / self._total for block in self._blocks()), self._rows)

    def baseline(self, name: str) -> float:
        if name == "mae":
            return self._mean_of(lambda block: np.abs(self._deviations(block)))
        return {"rmse": float(self._spread), "r2": 0.0}[name]


def _ratio(part: Array, whole: Array) -> Array:
    ratio: Array = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
    return ratio


def leads(scores: Array) -> Array:
    """Each class's lead over the best of the others. Unlike scores, leads compare across rows."""
    second, best = np.partition(scores, -2)[:, -2:].T
    ahead: Array = scores - best[:, None]
    ahead[np.arange(len(scores)), scores.argmax(1)] = best - second
    return ahead


class ClassFigures(Figures):
    """The metrics of a classifier. `truth` indexes `classes` classes, the model's own first.

    With a `positive` class, AUC, PR-AUC and F1 are that class's. Without one, AUC and PR-AUC are
    means over the classes that some row has. Macro averages also cover those that are predicted.
    """

    NAMES = (
        *("accuracy", "majority_accuracy", "balanced_accuracy", "f1", "auc", "pr_auc"),
        *("log_loss", "brier", "calibration_error"),
        *("macro_precision", "macro_recall", "macro_f1"),
        *("weighted_precision", "weighted_recall", "weighted_f1"),
    )

    def __init__(
        self,
        truth: Array,
        weight: Array,
        classes: int,
        positive: int | None,
        blocks: Blocks,
        has_probabilities: bool,
    ) -> None:
        self.positive, self.has_probabilities = positive, has_probabilities
        self._blocks, self._kept = blocks, list[Array]()
        labels, own, start = [], [], 0
        for answered, scores in self._comparable():
            true = truth[start : (start := start + len(answered))]
            known = true < scores.shape[1]
            labels.append(answered)
            own.append(np.where(known, scores[np.arange(len(true)), true * known], -np.inf))
            if keeps_scores(len(truth), scores.shape[1]):
                self._kept.append(scores)
        super().__init__(truth.astype(np.int64), weight, np.concatenate(labels))
        self._own_scores = np.concatenate(own)
        self.support: Array = np.bincount(truth, weight, classes)

    def _comparable(self) -> Iterator[tuple[Array, Array]]:
        for labels, scores in self._blocks():
            yield labels, np.ascontiguousarray(scores if self.has_probabilities else leads(scores))

    def _scores(self) -> Iterable[Array]:
        return self._kept or (scores for _, scores in self._comparable())

    @cached_property
    def ranked_classes(self) -> Array:
        """The classes whose AUC counts. Each needs weight both in and outside it."""
        present = np.flatnonzero(self.support)
        if len(present) < 2:
            return present[:0]
        return present if self.positive is None else present[present == self.positive]

    @cached_property
    def ranking(self) -> Ranking | None:
        if not len(ranked := self.ranked_classes):
            return None
        shares = self.support / self.support.sum()
        with np.errstate(all="ignore"):
            return JointRanking(
                self.truth, self.share, shares, ranked, self._own_scores, self._scores
            )

    @cached_property
    def _predicted(self) -> Array:
        return np.bincount(self.answers, self.weight, len(self.support))

    @cached_property
    def per_class(self) -> dict[str, Array]:
        """The (classes,) precision, recall and F1. A ratio with nothing to divide by is 0."""
        right = self.weight * (self.truth == self.answers)
        hits = np.bincount(self.truth, right, len(self.support))
        return {
            "precision": _ratio(hits, self._predicted),
            "recall": _ratio(hits, self.support),
            "f1": _ratio(hits, self.support / 2 + self._predicted / 2),
        }

    def confusion(self) -> Array | None:
        """(true class, predicted class) summed weights."""
        if (classes := len(self.support)) > MAX_CONFUSION_CLASSES:
            return None
        cells = self.truth * classes + self.answers
        return np.bincount(cells, self.weight, classes**2).reshape(classes, classes)

    def _probability_sums(self) -> tuple[float, Array]:
        """The Brier score's sum, and (3, bins) each bin's weight, probabilities and hits."""
        sums, squares, start = np.zeros((3, _RELIABILITY_BINS)), 0.0, 0
        for block in self._scores():
            rows = slice(start, start := start + len(block))
            share, truth = self.share[rows], self.truth[rows]
            own = np.maximum(self._own_scores[rows], 0)
            squares += share @ (np.einsum("ij,ij->i", block, block) - 2 * own + 1)
            label = block.argmax(1) if self.positive is None else self.positive
            stated = block[np.arange(len(block)), label]
            # A bin includes its upper edge, as in scikit-learn's calibration_curve.
            bins = np.searchsorted(np.linspace(0, 1, _RELIABILITY_BINS + 1)[1:-1], stated)
            for total, values in zip(sums, (1, stated, truth == label), strict=True):
                total += np.bincount(bins, share * values, _RELIABILITY_BINS)
        return squares, sums

    @cached_property
    def _probability_figures(self) -> tuple[float, Curve]:
        """The Brier score and the reliability curve, from one more reading of the probabilities."""
        squares, sums = self._probability_sums()
        brier = max(0.0, squares)
        shares, stated, true = sums[:, sums[0] > 0]
        curve = Curve(stated / shares, true / shares, shares=shares)
        return brier if self.positive is None else brier / 2, curve

    def reliability(self) -> Curve | None:
        return self._probability_figures[1] if self.has_probabilities else None

    def row_values(self, name: str) -> Array | None:
        """The rows' own values of a metric that is their mean, or else None."""
        if name == "accuracy":
            return np.equal(self.truth, self.answers)
        if name == "mae":
            return np.abs(self.truth - self.answers)
        if name == "log_loss" and self.has_probabilities:
            return -np.log(np.maximum(self._own_scores, _LEAST_PROBABILITY))
        return None

    def _averaged(self, name: str) -> Array:
        """(classes,) how much each class counts for in a metric that is a mean over classes."""
        counts: Array = self.support + self._predicted > 0
        if name == "f1":
            counts = (np.arange(len(self.support)) == self.positive) & (self.support > 0)
        elif name == "balanced_accuracy":
            counts = self.support > 0
        elif name.startswith("weighted_"):
            counts = self.support
        return counts

    def value(self, name: str) -> float:
        if (values := self.row_values(name)) is not None:
            return self.mean(values)
        match name:
            case "auc" | "pr_auc" if self.ranking:
                return self.ranking.auc if name == "auc" else self.ranking.average_precision
            case "majority_accuracy":
                return self.baseline("accuracy")
            case "brier" if self.has_probabilities:
                return float(self._probability_figures[0])
            case "calibration_error" if curve := self.reliability():
                return float(curve.shares @ np.abs(curve.x - curve.y))
        of_class = "recall" if name == "balanced_accuracy" else name.rpartition("_")[2]
        if of_class in self.per_class and (counts := self._averaged(name)).any():
            return float(self.per_class[of_class] @ counts / counts.sum())
        return math.nan

    def _class_share(self) -> Array:
        return _ratio(self.weight, self.support[self.truth])

    @np.errstate(all="ignore")
    def influence(self, name: str) -> Array:
        if (values := self.row_values(name)) is not None:
            return np.multiply(self.share, values - self.value(name))
        if name in ("auc", "pr_auc") and (ranking := self.ranking):
            return (
                ranking.auc_influence() if name == "auc" else ranking.average_precision_influence()
            )
        counts, right = self._averaged(name), self.truth == self.answers
        if name == "balanced_accuracy":
            recalls = self.per_class["recall"][self.truth]
            influence = within_class(right, recalls, self.value(name), self._class_share())
        else:  # F1 = 2 hits / (support + predicted), and a row counts for one class in each
            f1, rate = self.per_class["f1"], _ratio(counts, self.support + self._predicted)
            sides = ((right - f1[side]) * rate[side] for side in (self.truth, self.answers))
            influence = self.weight * sum(sides)
        return influence / int(counts.sum())

    def unit_shares(self, name: str) -> Array:
        if name in ("accuracy", "log_loss", "mae"):
            return self.share
        if name in ("f1", "pr_auc") and self.positive is not None:
            return np.where(self.truth == self.positive, self._class_share(), 0)
        return self._class_share() / np.count_nonzero(self.support)

    def baseline(self, name: str) -> float:
        shares, commonest = self.support / self.support.sum(), self.support.argmax()
        present, f1 = shares[shares > 0], 2 * shares[commonest] / (1 + shares[commonest])
        values = {
            "accuracy": shares[commonest],
            "balanced_accuracy": 1 / len(present),
            "f1": f1 * (commonest == self.positive),
            "macro_f1": f1 / len(present),
            "auc": 0.5,
            "pr_auc": 1 / len(present) if self.positive is None else shares[self.positive],
            "log_loss": present @ np.log(1 / present),
            "mae": shares @ np.abs(np.arange(len(shares)) - commonest),
        }
        return float(values[name])
