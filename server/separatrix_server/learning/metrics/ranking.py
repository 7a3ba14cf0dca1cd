"""How well scores rank each class's rows above the others: AUC, average precision and their curves.

Each of a class's own rows is a "place": a threshold, at that row's score. Every figure is made from
the rates at the places. `JointRanking` finds those for all classes in one reading of the scores,
and `StreamedRanking` for one class at a time, in less memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit

CURVE_POINTS = 101  # one for each hundredth of recall
# A ROC curve also has its two ends, and that of one class has two corners at each place.
MEAN_RECALLS, ROC_PLACES = CURVE_POINTS - 2, CURVE_POINTS // 2 - 1
_SEARCHES_AT_ONCE = 256  # a round figure, at which their state stays in the first-level cache


class Curve(NamedTuple):
    x: Array
    y: Array
    thresholds: Array = np.empty(0)
    shares: Array = np.empty(0)


class Places(NamedTuple):
    """Some places, with the rates above each, and down to and including it."""

    keys: Array  # negated scores, so that the best sorts first
    recall_above: Array
    recall: Array
    false_above: Array  # the false positive rate
    false: Array
    precision: Array
    predicted: Array  # the weight of all the rows that score at least as much

    @classmethod
    def of(
        cls,
        keys: Array,
        recalls: Sequence[Array],
        false_rates: Sequence[Array],
        support: Array | float,
        others: Array | float,
    ) -> "Places":
        """Both rates are (above, including). `support` and `others` are what they are shares of."""
        hits = recalls[1] * support
        predicted = hits + false_rates[1] * others
        return cls._make((keys, *recalls, *false_rates, hits / predicted, predicted))

    @property
    def placement(self) -> Array:
        """The share of the other rows that each outscores. A tie is half. The mean is the AUC."""
        return 1 - (self.false_above + self.false) / 2

    def precision_slopes(self, shares: Array) -> tuple[Array, Array]:
        """The derivatives of share × precision by the weight of a row that scores at least as much.

        They are what it loses for a row of another class, and what it gains for one of its own.
        """
        slope = shares / self.predicted
        return slope * self.precision, slope * (1 - self.precision)


class Ranking(ABC):
    """One-vs-rest rankings, for each of the ranked classes, whose figures are averaged."""

    auc: float
    average_precision: float
    _ranked: Array  # rising class indices
    _places: Places  # class by class, the best first: at least those that the curves can choose
    _class: Array  # of each of those

    @abstractmethod
    def auc_influence(self) -> Array:
        """The placements of DeLong et al. (1988), centred and weighted. See `uncertainty`."""

    @abstractmethod
    def average_precision_influence(self) -> Array:
        """Each row's influence, through the precision at every place that it ties or outscores."""

    def curves(self) -> tuple[Curve, Curve]:
        """The ROC curve and the precision-recall curve."""
        if len(self._ranked) == 1:
            return _own_curves(self._places)
        return _mean_curves(self._places, self._class, self._ranked)


class JointRanking(Ranking):
    """Ranks all the classes at once, with memory that grows with the rows and not rows × classes.

    Only a class's own rows are sorted. The other rows are counted into the gaps between them.

    `own_scores` is (rows,), each row's score for its true class. `blocks` gives the (rows, classes)
    scores in consecutive blocks. Each ranked class needs weight both in and outside it.
    """

    def __init__(
        self,
        truth: Array,
        weight: Array,
        support: Array,
        ranked: Array,
        own_scores: Array,
        blocks: Callable[[], Iterable[Array]],
    ) -> None:
        self._truth, self._weight, self._ranked, self._blocks = truth, weight, ranked, blocks
        self._support, self._others = support, sum_of_others(support)
        is_ranked = np.zeros(len(support), bool)
        is_ranked[ranked] = True
        rows = np.flatnonzero(is_ranked[truth] & (weight > 0))
        rows = rows[np.argsort(-own_scores[rows])]
        self._rows = rows[np.argsort(truth[rows], kind="stable")]  # that of each place
        self._class, self._keys = truth[self._rows], -own_scores[self._rows]
        self._starts = np.searchsorted(self._class, np.arange(len(support) + 1))
        own, others = support[self._class], self._others[self._class]
        self._share = weight[self._rows] / own
        recalls = self._running(self._share)
        half_passed = recalls[1] / others / 2
        self._beaten, level, below = self._place_others(half_passed, half_passed)
        false_rates = [self._running(weights)[1] / others for weights in (below, level)]
        self._places = Places.of(self._keys, recalls, false_rates, own, others)
        self.auc = min(1.0, float(self._share @ self._places.placement) / len(ranked))
        self.average_precision = min(1.0, float(self._share @ self._places.precision) / len(ranked))

    def _running(self, values: Array) -> tuple[Array, Array]:
        """Sums within each class: over the places that score higher, and at least as high."""
        above, through = np.empty((2, len(values)))
        _running_sums(values, self._keys, self._starts, above, through)
        return above, through

    def _place_others(self, if_above: Array, if_level: Array) -> tuple[Array, Array, Array]:
        """One pass over the scores. See `_place_block`."""
        looked_up, (level, below) = np.zeros(len(self._truth)), np.zeros((2, len(self._keys)))
        places, first = (self._keys, self._starts, if_above, if_level, level, below), 0
        for block in self._blocks():
            rows = slice(first, first := first + len(block))
            truth, weight = self._truth[rows], self._weight[rows]
            _place_block(self._ranked, block, truth, weight, looked_up[rows], *places)
        return looked_up, level, below

    def _class_means(self, values: Array) -> Array:
        return np.bincount(self._class, self._share * values, len(self._support))

    def _less_other_classes(self, looked_up: Array, of_class: Array) -> Array:
        """Each row's weight, times what it looked up less `of_class` summed over other classes."""
        influence: Array = self._weight * (looked_up - sum_of_others(of_class)[self._truth])
        return influence

    def auc_influence(self) -> Array:
        placement = self._places.placement
        areas = self._class_means(placement)
        rates = np.divide(areas, self._others, out=np.zeros_like(areas), where=areas > 0)
        influence = self._less_other_classes(self._beaten, rates)
        influence[self._rows] += within_class(placement, areas[self._class], self.auc, self._share)
        return influence / len(self._ranked)

    def average_precision_influence(self) -> Array:
        precision = self._places.precision
        lost, gained = self._places.precision_slopes(self._share)
        totals = np.bincount(self._class, lost, len(self._support))
        spared = self._place_others(self._running(lost)[1], np.zeros(len(lost)))[0]
        influence = self._less_other_classes(spared, totals)
        gains = np.bincount(self._class, gained)[self._class] - self._running(gained)[0]
        means = self._class_means(precision)[self._class]
        own = within_class(precision, means, self.average_precision, self._share)
        influence[self._rows] += own + self._weight[self._rows] * gains
        return influence / len(self._ranked)


def _own_curves(places: Places) -> tuple[Curve, Curve]:
    """Points of one class's curves, spread evenly along each."""
    thresholds = -places.keys
    # Just above a place's score, the other rows down to it count, and it does not.
    corners = [
        (places.false_above, places.false),
        (places.recall_above, places.recall),
        (np.nextafter(thresholds, np.inf), thresholds),
    ]
    at = _evenly_spaced(places.false + places.recall, ROC_PLACES)
    x, y, cuts = (np.column_stack((above[at], level[at])).ravel() for above, level in corners)
    roc = Curve(np.r_[0, x, 1], np.r_[0, y, 1], np.r_[np.inf, cuts, -np.inf])
    at = _evenly_spaced(places.recall, CURVE_POINTS)
    return roc, Curve(places.recall[at], places.precision[at], thresholds[at])


def _mean_curves(places: Places, classes: Array, ranked: Array) -> tuple[Curve, Curve]:
    """At each recall, the mean over classes of the false positive rate and of the precision."""
    recall = np.linspace(0, 1, MEAN_RECALLS)
    # Recall is at most 1, so adding twice the class makes one rising list of every class's.
    at = np.searchsorted(2 * classes + places.recall, 2 * ranked[:, None] + recall)
    at = np.minimum(at, np.searchsorted(classes, ranked, "right")[:, None] - 1)
    low, high = places.recall_above[at], places.recall[at]
    # Through a tie, the ROC curve is a straight line.
    part = np.divide(recall - low, high - low, out=np.ones_like(low), where=high > low)
    false = places.false_above[at] * (1 - part) + places.false[at] * part
    roc = Curve(np.r_[0, false.mean(0), 1], np.r_[0, recall, 1])
    return roc, Curve(recall, places.precision[at].mean(0))


def _evenly_spaced(rising: Array, most: int) -> Array:
    """The indices of at most so many different values, evenly spread from the first to the last."""
    if len(rising) <= most:
        return np.flatnonzero(np.diff(rising, prepend=-1))
    return np.unique(np.searchsorted(rising, np.linspace(rising[0], rising[-1], most)))


def within_class(values: Array, class_means: Array, overall: float, share: Array) -> Array:
    """The rows' influence on their class's mean, where `share` is of the class's weight.

    A class of one row has no spread of its own, so a small class borrows that round `overall`.
    """
    influence: Array = share * (values - class_means + share * (values - overall))
    return influence


def sum_of_others(values: Array) -> Array:
    """For each value, the sum of the rest. The total less a large value would lose a small one."""
    others = np.zeros(len(values))
    others[1:] = values[:-1].cumsum()
    others[:-1] += values[:0:-1].cumsum()[::-1]
    return others


@jit
def _running_sums(values: Array, keys: Array, starts: Array, above: Array, through: Array) -> None:
    for label in range(len(starts) - 1):
        total, place, stop = 0.0, starts[label], starts[label + 1]
        while place < stop:
            first, before = place, total
            while place < stop and (place == first or keys[place] == keys[first]):
                total += values[place]
                place += 1
            for tied in range(first, place):
                above[tied], through[tied] = before, total


@jit
def _search_together(keys: Array, start: int, stop: int, sought: Array, found: Array) -> None:
    """The first place from `start` whose key is at least each sought one. There must be one.

    The bisections advance in step and with no branch, so that their waits for memory overlap.
    """
    for each in range(len(sought)):
        found[each] = start
    span = stop - start
    while span > 1:
        half = span // 2
        for each in range(len(sought)):
            found[each] += half * (keys[np.uint64(found[each] + half - 1)] < sought[each])
        span -= half


@jit
def _place_block(
    classes: Array,
    scores: Array,
    truth: Array,
    weight: Array,
    looked_up: Array,
    keys: Array,
    starts: Array,
    if_above: Array,
    if_level: Array,
    level: Array,
    below: Array,
) -> None:
    """Find where each row falls among the places of each class but its own.

    Its weight is added to `level` at the first place that does not outscore it, and to `below` at
    the first that it outscores. `looked_up` gains `if_above` of the last place that outscores it,
    and `if_level` of the last that scores at least as much.
    """
    sought = np.empty(_SEARCHES_AT_ONCE)
    rows, found = np.empty(len(sought), np.int64), np.empty(len(sought), np.int64)
    for label in classes:
        start, stop = starts[label], starts[label + 1]
        for first in range(0, len(truth), len(sought)):
            count = 0
            for row in range(first, min(len(truth), first + len(sought))):
                key = -scores[row, label] if label < scores.shape[1] else np.inf
                is_other = truth[row] != label
                if key <= keys[stop - 1]:
                    rows[count], sought[count] = row, key
                    count += is_other
                elif is_other:  # with many classes, most rows score below all of another's
                    looked_up[row] += if_above[stop - 1] + if_level[stop - 1]
            _search_together(keys, start, stop, sought[:count], found)
            for each in range(count):
                row, low, high = rows[each], found[each], found[each]
                level[low] += weight[row]
                if keys[low] == sought[each]:
                    high += np.searchsorted(keys[low:stop], sought[each], "right")
                if high < stop:
                    below[high] += weight[row]
                if low > start:
                    looked_up[row] += if_above[low - 1]
                if high > start:
                    looked_up[row] += if_level[high - 1]
