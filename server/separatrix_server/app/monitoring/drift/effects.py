"""How far two histograms differ, and whether chance could explain it.

A change in the share of some set of bins is measured by Cohen's h = 2 asin √now - 2 asin √before,
whose noise is the same at every share: s = √(1/n + 1/m), for n rows in the window and m in the
profile. The effect is (|h| - 2 s) / π, from 0 to 1. A change is clear if the likelihood ratio of
the two samples passes Chernoff's bound, shared among all the sets and series that were tried.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.profile.histograms import (
    BINS,
    GAPS,
    NEGATIVE,
    NONZERO,
    OCTAVES,
    SQUARED_OCTAVES,
)

# A bound on the chance that any change is clear in rows like the training rows. It is loose, since
# the sets overlap, and a clear change must also be large to count.
_FALSE_ALARMS = 0.05
# Added to each share. It keeps a change in under about 3% of the rows from being a large effect.
_LEAST_SHARE = 0.002
# Sizes are compared only between so many values, and their spread in octaves counts as at least
# this. Both are round figures.
_FEWEST_SIZES, _LEAST_SPREAD = 3, 0.5
# Cohen's h of the median's share, for each standard deviation that normal values shift by.
_H_OF_A_DEVIATION = math.sqrt(2 / math.pi)

_first, _last = np.triu_indices(BINS)
RANGES = ((_first[:, None] <= np.arange(BINS)) & (np.arange(BINS) <= _last[:, None])) * 1.0


def evidence_needed(series: int) -> float:
    """The log likelihood ratio at which one test of each series is clear."""
    return math.log(max(1, series) / _FALSE_ALARMS)


class Change(NamedTuple):
    """A change in the share of the rows that one set of bins has."""

    effect: float = 0.0
    is_clear: bool = False
    before: float = 0.0
    now: float = 0.0
    bins: Array = np.zeros(0)  # 1 for each bin of the set, and 0 for the others

    def reaches(self, effect: float) -> bool:
        return self.is_clear and self.effect >= effect


def _share_evidence(shares: Array, m: float, n: float) -> Array:
    """The log likelihood ratios of the G-test, for (2, sets) shares of m rows and of n."""
    pooled = ((m * shares[0] + n * shares[1]) / (m + n)).clip(1e-15, 1 - 1e-15)
    ratios: Array = (m, n) @ (rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled))
    return ratios


def largest_change(
    training: Array, window: Array, sets: Array, needed: float, noise: float = 2.0
) -> Change:
    """The largest change between two histograms in any of the (sets, bins).

    `noise` is how many standard errors are taken off the effect.
    """
    m, n = training.sum(), window.sum()
    if min(m, n) < 1:
        return Change()
    shares = (np.array([training / m, window / n]) @ sets.T).clip(0, 1)
    angles = 2 * np.arcsin(np.sqrt((shares + _LEAST_SHARE) / (1 + 2 * _LEAST_SHARE)))
    effects = (np.abs(angles[1] - angles[0]) - noise * math.sqrt(1 / m + 1 / n)) / math.pi
    are_clear = _share_evidence(shares, m, n) > needed + math.log(len(sets))
    best = np.argmax(effects + are_clear)
    before, now = shares[:, best].tolist()
    return Change(max(0.0, effects.item(best)), are_clear.item(best), before, now, sets[best])


def share_change(before: float, m: float, now: float, n: float, needed: float) -> Change:
    """The change in a share, from `before` of m rows to `now` of n."""
    training, window = np.array([[before, m - before], [now, n - now]])
    return largest_change(training, window, np.eye(1, 2), needed)


def mix_changes(training: Array, window: Array, needed: float) -> tuple[Change, Change]:
    """The largest change in one of some unordered bins, and the change in all that have grown.

    The second set is chosen by looking, from all that there are, and so needs more evidence.
    """
    if min(m := training.sum(), n := window.sum()) < 1:
        return Change(), Change()
    used, gains = np.count_nonzero(training + window), window / n - training / m
    # The largest effects are among the largest gains and losses, in rows or in proportion.
    tried = np.argsort(-np.abs(np.sqrt(window / n) - np.sqrt(training / m)))[:BINS]
    singles = (tried[:, None] == np.arange(len(gains))) * 1.0
    one = largest_change(training, window, singles, needed + math.log(max(1, used / BINS)))
    grown, noise = (gains > 0)[None] * 1.0, max(2.0, math.sqrt(used))
    return one, largest_change(training, window, grown, needed + used * math.log(2), noise)


class Sizes(NamedTuple):
    """How large a series' values are, apart from zeros."""

    rows: float  # with a value
    nonzero: float  # how many
    negative: float
    octaves: float  # the mean of log2 |x|
    spread: float  # its standard deviation

    @classmethod
    def of(cls, counts: Array) -> Self:
        own = counts.tolist()
        mean, square = (own[slot] / max(own[NONZERO], 1e-9) for slot in (OCTAVES, SQUARED_OCTAVES))
        spread = math.sqrt(max(0.0, square - mean * mean))
        return cls(sum(own[:GAPS]), own[NONZERO], own[NEGATIVE], mean, spread)

    def noise(self, other: "Sizes") -> float:
        """The standard error of the difference in `octaves`, in standard deviations."""
        return math.sqrt(1 / max(self.nonzero, 1e-9) + 1 / max(other.nonzero, 1e-9))

    def _deviations(self, other: "Sizes") -> float:
        return abs(other.octaves - self.octaves) / max(self.spread, other.spread, _LEAST_SPREAD)

    def _size_evidence(self, other: "Sizes") -> float:
        """The log likelihood ratio of Student's test, which allows for a spread from few values."""
        t, count = self._deviations(other) / self.noise(other), self.nonzero + other.nonzero
        return count / 2 * math.log1p(t * t / max(count, 1))

    def shift_to(self, now: "Sizes", needed: float) -> Change:
        """The change in size, as the effect of a like shift in normal values."""
        if min(self.nonzero, now.nonzero) < _FEWEST_SIZES:
            return Change()
        deviations, noise = self._deviations(now), self.noise(now)
        effect = min(1.0, max(0.0, deviations - 2 * noise) * _H_OF_A_DEVIATION / math.pi)
        # Logarithms have a longer tail than normal values, hence the 2.
        return Change(effect, self._size_evidence(now) > needed + 2)

    def evidence_against(self, other: "Sizes") -> float:
        """The log likelihood ratio for a difference in size, or in the share of zeros."""
        if min(self.rows, other.rows) < 1:
            return 0.0
        shares = np.array([[own.nonzero / own.rows] for own in (self, other)]).clip(0, 1)
        return _share_evidence(shares, self.rows, other.rows).item() + self._size_evidence(other)

    def has_shape_of(self, other: "Sizes") -> bool:
        """Whether they could be the same values in another unit, to within noise and rounding."""
        if min(self.rows, other.rows) < 1:
            return False
        slack = 0.02 + 2 * math.sqrt(1 / self.rows + 1 / other.rows)
        return (
            abs(self.nonzero / self.rows - other.nonzero / other.rows) <= slack
            and abs(self.negative / self.rows - other.negative / other.rows) <= slack
            and abs(self.spread - other.spread)
            <= 0.1 + other.spread * (0.1 + 2 * self.noise(other))
        )

    def look_like(self, other: "Sizes") -> bool:
        slack = 0.1 + 4 * other.spread * self.noise(other)
        return self.has_shape_of(other) and abs(self.octaves - other.octaves) <= slack
