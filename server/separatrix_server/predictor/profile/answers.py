"""The half of a profile that is about answers: what they should be like, and how often right.

A row's chance of being right is its confidence, plus the amount by which confidence fell short of
the truth among reference rows with the same label and a like confidence. That is calibration by
histogram binning (Zadrozny and Elkan, 2001), of the answered label alone, so it holds whatever rule
or class weights chose that label. With no probabilities, the bins go by the margin of the scores.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np

from separatrix_server.features.stored import Stored
from separatrix_server.numerics.arrays import Array, are_within
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.histograms import (
    BINS,
    EDGES,
    MOST_ROWS,
    SLOTS,
    fit_edges,
    histograms,
    is_histogram,
)

# Where the reference answers came from.
#   held       rows that the answering model had not learned from
#   training   training rows, for a model too simple to fit their noise, or corrected for that
#   rough      training rows or their labels. They give a rough mix of labels, and no accuracy
Basis: TypeAlias = Literal["held", "training", "rough"]

# A classifier's counts are these two sums, and then each label's count. A regression's are the
# histogram of its values.
CONFIDENCE, RIGHT, LABELS = range(3)

_MOST_CLASSES_APART = 16  # more share their bins, since each has too few rows. A round figure
_PRIOR_ROWS = 2.0  # an offset from few rows shrinks, as if so many more had needed none


def _confidence(labels: Array, outputs: Array, are_probabilities: bool) -> Array:
    """The probability of each row's label, or else the lead of its best score over the next."""
    if are_probabilities:
        confidence: Array = outputs[np.arange(len(labels)), labels]
        return confidence
    second, best = np.partition(outputs, -2, axis=1)[:, -2:].T
    return np.nan_to_num(best - second)


def _shrunk_means(cells: Array, values: Array, weight: Array, count: int) -> Array:
    totals = np.bincount(cells, weight, count) + _PRIOR_ROWS
    return np.bincount(cells, weight * values, count) / totals


def _empty() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class AnswerProfile:
    basis: Basis
    rows: float  # how many reference rows there were in effect. With 0, nothing is known
    training: Array  # their counts
    edges: Array = field(default_factory=_empty)  # (EDGES,) of confidence, or of values
    offsets: Array = field(default_factory=_empty)  # BINS for each label, or for all; or none
    median: float = 0.0  # of a regression's values
    # Of two classes, if the version keeps no held answers: (cells, 3) float32, a probability of the
    # second class and the rows of each class near it. A revised threshold is judged on these.
    ranking: Array = field(default_factory=_empty)

    @classmethod
    def of_values(cls, values: Array, rows: float) -> Self:
        edges, medians = fit_edges(values[None])
        counts = histograms(values[None], edges)[0] * (rows / len(values))
        return cls("training", rows, counts, edges[0], median=medians.item())

    @classmethod
    def of_labels(cls, counts: Array) -> Self:
        return cls("rough", float(counts.sum()), np.append(np.zeros(LABELS), counts))

    @classmethod
    def calibrated(
        cls,
        predictor: Predictor,
        basis: Basis,
        answered: tuple[Array, Array],
        is_right: Array,
        weight: Array,
    ) -> Self:
        """From labels and outputs. The weights add up to the effective number of rows."""
        (labels, outputs), classes = answered, len(predictor.classes)
        confidence = _confidence(labels, outputs, predictor.has_probabilities)
        claimed, edges = confidence * predictor.has_probabilities, fit_edges(confidence[None])[0][0]
        groups = classes if classes <= _MOST_CLASSES_APART else 1
        group, shortfall = labels % groups, is_right - claimed
        offsets = np.full(groups, weight @ shortfall / weight.sum())
        offsets += _shrunk_means(group, shortfall - offsets[group], weight, groups)
        cells = group * BINS + edges.searchsorted(confidence, "right")
        offsets = offsets.repeat(BINS)
        offsets += _shrunk_means(cells, shortfall - offsets[cells], weight, len(offsets))
        sums = weight @ claimed, weight @ is_right
        counts = np.append(sums, np.bincount(labels, weight, classes))
        return cls(basis, float(weight.sum()), counts, edges, offsets)

    @classmethod
    def restore(cls, predictor: Predictor, stored: Stored) -> Self:
        basis, classes = stored.choice("basis", get_args(Basis)), len(predictor.classes)
        rows, median = stored.value("rows", float), stored.value("median", float)
        training = stored.array("training", np.float64, LABELS + classes if classes else SLOTS)
        edges, offsets = (stored.array(name, np.float64) for name in ("edges", "offsets"))
        ranking = stored.array("ranking", np.float32)
        stored.require(0 <= rows <= MOST_ROWS and np.isfinite(median), "rows")
        if classes:
            stored.require(are_within(training, 0, 2 * rows), "training")
        else:
            stored.require(is_histogram(training[None]), "training")
        is_calibrated = bool(classes) and basis != "rough"
        sizes = (BINS, classes * BINS) if is_calibrated else (0,)
        stored.require(len(offsets) in sizes and (np.abs(offsets) <= 4).all(), "offsets")
        size = EDGES if is_calibrated or not classes else 0
        stored.require(len(edges) == size and (edges[1:] >= edges[:-1]).all(), "edges")
        if len(ranking):
            stored.require(classes == 2 and is_calibrated and len(ranking) % 3 == 0, "ranking")
            ranking = ranking.reshape(-1, 3)
            is_bounded = ((ranking >= 0) & (ranking <= (1, MOST_ROWS, MOST_ROWS))).all()
            stored.require(is_bounded and ranking[:, 1:].any(), "ranking")
        return cls(basis, rows, training, edges, offsets, median, ranking)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {"training": self.training, "edges": self.edges, "offsets": self.offsets}
        settings = {"basis": self.basis, "rows": self.rows, "median": self.median}
        return settings, arrays | {"ranking": self.ranking.astype(np.float32).ravel()}

    def count(self, predictor: Predictor, labels: Array, outputs: Array | None) -> Array:
        """`outputs` are probabilities if there are any, or scores. Only `offsets` need them."""
        if not len(predictor.classes):
            return histograms(labels[None], self.edges[None])[0]
        sums = [0.0, 0.0]
        if len(self.offsets):
            assert outputs is not None
            confidence = _confidence(labels, outputs, predictor.has_probabilities)
            group = labels % (len(self.offsets) // BINS)
            offsets = self.offsets[group * BINS + self.edges.searchsorted(confidence, "right")]
            claimed = confidence.sum() if predictor.has_probabilities else 0.0
            sums = [claimed, claimed + offsets.sum()]
        return np.append(sums, np.bincount(labels, minlength=len(predictor.classes)))
