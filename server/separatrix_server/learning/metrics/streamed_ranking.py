"""The figures of `ranking`, for rows that are read from disk in blocks.

One class is ranked at a time, with a score and a weight for each row in memory.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from separatrix_server.learning.metrics.ranking import (
    CURVE_POINTS,
    MEAN_RECALLS,
    ROC_PLACES,
    Places,
    Ranking,
    within_class,
)
from separatrix_server.numerics.arrays import Array

# For a class, consecutive blocks of the rows' true classes, weights, and scores for that class.
ClassScores: TypeAlias = Callable[[int], Iterator[tuple[Array, Array, Array]]]

_PLACES_AT_ONCE = 1 << 13  # a round figure


class _Sorted:
    """Rows in the order of their keys, which are negated scores."""

    def __init__(self, pairs: Array) -> None:
        """A pair is key + weight * 1j, since complex numbers sort in place. The first is spare."""
        pairs[0] = 0
        pairs[1:].sort()
        self.keys, self.sums = pairs.real[1:], pairs.imag
        np.cumsum(self.sums, out=self.sums)
        self.total = float(self.sums[-1])

    def rates(self, keys: Array) -> tuple[Array, Array]:
        """The share of the weight that outscores each key, and that which at least ties it."""
        order, found = keys.argsort(), np.empty((2, len(keys)))  # sorted keys are found sooner
        found[0, order] = self.sums[self.keys.searchsorted(keys[order])] / self.total
        found[1, order] = self.sums[self.keys.searchsorted(keys[order], "right")] / self.total
        return found[0], found[1]


class _OneClass:
    """A class's own rows and the other rows, sorted at the two ends of one array."""

    def __init__(self, blocks: Iterator[tuple[Array, Array, Array]], label: int, rows: int) -> None:
        pairs, own, others = np.empty(rows + 2, complex), 1, rows + 2
        for truth, weight, scores in blocks:
            block, is_own = np.column_stack([-scores, weight]).view(complex)[:, 0], truth == label
            ours, theirs = block[is_own & (weight > 0)], block[~is_own]
            pairs[own : (own := own + len(ours))] = ours
            pairs[others - len(theirs) : others], others = theirs, others - len(theirs)
        self.own, self.others = _Sorted(pairs[:own]), _Sorted(pairs[others - 1 :])

    def places(self, keys: Array) -> Places:
        support, others = self.own.total, self.others.total
        return Places.of(keys, self.own.rates(keys), self.others.rates(keys), support, others)

    def all_places(self) -> Iterator[tuple[slice, Array, Places]]:
        """In blocks: their indices, their shares of the class's weight, and their rates."""
        for start in range(0, len(self.own.keys), _PLACES_AT_ONCE):
            at = slice(start, start + _PLACES_AT_ONCE)
            shares = np.diff(self.own.sums[start : at.stop + 1]) / self.own.total
            yield at, shares, self.places(self.own.keys[at])

    def summary(self) -> tuple[float, float, Places]:
        """The AUC, the average precision, and the places that `Ranking.curves` can choose."""
        keys, area, precision = self.own.keys, 0.0, 0.0
        along_roc = np.empty(len(keys))
        for at, shares, places in self.all_places():
            area += shares @ places.placement
            precision += shares @ places.precision
            along_roc[at] = places.false + places.recall
        if len(keys) > CURVE_POINTS:
            first = self.places(keys[:1]).recall[0]
            recalls = np.r_[np.linspace(first, 1, CURVE_POINTS), np.linspace(0, 1, MEAN_RECALLS)]
            steps = np.linspace(along_roc[0], along_roc[-1], ROC_PLACES)
            chosen = self.own.sums[1:].searchsorted(recalls * self.own.total)
            keys = keys.take(np.sort(np.r_[chosen, along_roc.searchsorted(steps)]), mode="clip")
        return area, precision, self.places(keys.copy())

    def precision_slopes(self) -> Array:
        """The (2, places + 1) sums of `Places.precision_slopes`, from each place to the last."""
        slopes = np.zeros((2, len(self.own.keys) + 1))
        for at, shares, places in self.all_places():
            slopes[:, :-1][:, at] = places.precision_slopes(shares)
        for backwards in slopes[:, ::-1]:
            np.cumsum(backwards, out=backwards)
        return slopes


class StreamedRanking(Ranking):
    """Keeps only the places that the curves need, and reads the rows again for an influence."""

    def __init__(self, scores: ClassScores, rows: int, ranked: Array) -> None:
        self._scores, self._count, self._ranked = scores, rows, ranked
        self._areas, self._precisions, kept = zip(
            *(_OneClass(scores(label), label, rows).summary() for label in ranked), strict=True
        )
        self.auc = min(1.0, float(np.mean(self._areas)))
        self.average_precision = min(1.0, float(np.mean(self._precisions)))
        self._places = Places._make(np.concatenate(kept, axis=1))
        self._class = np.repeat(ranked, [len(places.keys) for places in kept])

    def _influence(self, add: Callable[[Array, int, float], None], means: tuple[float]) -> Array:
        influence = np.zeros(self._count)
        for label, mean in zip(self._ranked, means, strict=True):
            add(influence, label, mean)
        influence /= len(self._ranked)
        return influence

    def _blocks_of(self, influence: Array, label: int) -> Iterator[tuple[Array, ...]]:
        """Each block's part of `influence`, its keys and weights, and its rows of the class."""
        start = 0
        for truth, weight, scores in self._scores(label):
            part = influence[start : (start := start + len(truth))]
            yield part, -scores, weight, (truth == label) & (weight > 0)

    def auc_influence(self) -> Array:
        def add(influence: Array, label: int, area: float) -> None:
            one = _OneClass(self._scores(label), label, self._count)
            for part, keys, weight, is_own in self._blocks_of(influence, label):
                beaten = np.add(*one.own.rates(keys[~is_own])) / 2
                part[~is_own] += weight[~is_own] / one.others.total * (beaten - area)
                placement = 1 - np.add(*one.others.rates(keys[is_own])) / 2
                shares = weight[is_own] / one.own.total
                part[is_own] += within_class(placement, np.array(area), self.auc, shares)

        return self._influence(add, self._areas)

    def average_precision_influence(self) -> Array:
        def add(influence: Array, label: int, mean: float) -> None:
            one = _OneClass(self._scores(label), label, self._count)
            lost, gained = one.precision_slopes()
            for part, keys, weight, is_own in self._blocks_of(influence, label):
                first = one.own.keys.searchsorted(keys)
                part += weight * np.where(is_own, gained[first], -lost[first])
                own, shares = one.places(keys[is_own]).precision, weight[is_own] / one.own.total
                part[is_own] += within_class(own, np.array(mean), self.average_precision, shares)

        return self._influence(add, self._precisions)
