"""How far a metric on some rows may be from its value on all rows like them.

A row's influence is its weight times the metric's derivative by that weight. The variance of the
metric is about the sum of the squared influences (the infinitesimal jackknife), so no resampling is
needed. The rows of a group are not independent, and their influences are added before squaring. For
a difference between two models on the same rows, the influences are subtracted first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from separatrix_server.learning.metrics.figures import LOWER_IS_BETTER, ClassFigures, Figures
from separatrix_server.learning.metrics.ranking import sum_of_others
from separatrix_server.numerics.arrays import Array

_UPPER_QUANTILE = 0.975  # of a 95% interval


class _Spread(NamedTuple):
    error: float  # the standard error
    units: float  # the number of equal, independent rows that would tell as much
    freedom: float  # the degrees of freedom of the error: few, if a few rows make most of it


class Difference(NamedTuple):
    low: float
    high: float
    chance_above_zero: float  # one less the one-sided p-value


def _spread(influence: Array, shares: Array, groups: Array | None) -> _Spread | None:
    """The sampling error that influences give, or None if there is only one row or group."""
    if groups is not None:
        influence, shares = np.bincount(groups, influence), np.bincount(groups, shares)
    units, largest = 1 / float(shares @ shares), float(np.abs(influence).max())
    if np.count_nonzero(shares) < 2 or units <= 1 or not math.isfinite(largest):
        return None
    freedom = max(1.0, units - 1)
    if not largest:
        return _Spread(0.0, units, freedom)
    squares = influence / largest
    squares *= squares
    total, count = float(squares.sum()), int(np.count_nonzero(squares))
    # Satterthwaite's approximation: twice the squared variance, over the variance of the variance.
    excess = float(squares @ squares) / total**2 - 1 / len(squares)
    if excess > 0:
        freedom = min(freedom, 2 / excess)
    return _Spread(largest * math.sqrt(total * max(2, count) / max(1, count - 1)), units, freedom)


def standard_error(influence: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(influence))


def _wilson(share: float, trials: float, quantile: float) -> tuple[float, float]:
    """Wilson's (1927) interval for a share of so many trials."""
    prior = quantile**2 / trials  # z² / n, the relative weight that a share of one half gets
    half = math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    low, high = ((share + prior / 2 + side) / (1 + prior) for side in (-half, half))
    return max(0.0, min(low, share)), min(1.0, max(high, share))


def interval(
    figures: Figures, name: str, groups: Array | None = None
) -> tuple[float, float] | None:
    """The 95% interval of a defined metric. `groups` is (rows,) codes from 0."""
    value = figures.value(name)
    if not (spread := _spread(figures.influence(name), figures.unit_shares(name), groups)):
        return None
    if name == "r2" or name in LOWER_IS_BETTER:
        # A loss is positive and skewed, so the interval is made for its logarithm. 1 - R² is one.
        loss = 1 - value if name == "r2" else value
        reach = stdtrit(spread.freedom, _UPPER_QUANTILE) * spread.error / (loss or 1)
        low, high = (loss * math.exp(side * min(reach, 30)) for side in (-1, 1))
        return (1 - high, 1 - low) if name == "r2" else (low, high)
    # The others lie from 0 to 1, and are taken as a share of as many trials as give their variance.
    share = min(1.0, value)
    variance, error = share * (1 - share), spread.error
    trials = variance / error**2 if variance > 1e-12 and error > 1e-12 else spread.units
    if name == "auc" and isinstance(figures, ClassFigures) and figures.positive is not None:
        # A few positives that all rank high hide the long tail of those that would not.
        trials = min(trials, 1 / float(np.square(figures.unit_shares(name)).sum()))
    return _wilson(share, trials, stdtrit(max(1, spread.units - 1), _UPPER_QUANTILE))


def difference(
    first: Figures, second: Figures, name: str, groups: Array | None = None
) -> Difference | None:
    """The 95% interval of the first's metric less the second's, on the same rows."""
    gap, influence = first.value(name) - second.value(name), first.influence(name)
    if not (spread := _spread(influence - second.influence(name), first.unit_shares(name), groups)):
        return None
    # Where every row tells the same story, a few rows must still not make it certain.
    if not (error := max(spread.error, abs(gap) / spread.units)):
        return Difference(0.0, 0.0, 0.5)
    reach = float(stdtrit(spread.freedom, _UPPER_QUANTILE)) * error
    return Difference(gap - reach, gap + reach, float(stdtr(spread.freedom, gap / error)))


def unpaired_difference(first: Figures, second: Figures, name: str) -> tuple[float, float] | None:
    """The 95% interval of the first's metric less the second's, on different rows.

    Each end adds the squared reaches of their own intervals, as Newcombe does for two shares.
    Unlike a sum of variances, that stays wide where a few rows happen to have no mistake.
    """
    if not ((ours := interval(first, name)) and (theirs := interval(second, name))):
        return None
    own, other = first.value(name), second.value(name)
    below = math.hypot(own - ours[0], theirs[1] - other)
    above = math.hypot(ours[1] - own, other - theirs[0])
    return own - other - below, own - other + above


def chance_of_luck(figures: Figures) -> float:
    """The one-sided p-value of answers that have nothing to do with the truth.

    It tests the AUC as Mann and Whitney (1947) do, or the correlation for a regression. Rows that
    cannot show anything, such as those of one class, give 1.
    """
    squares = np.square(figures.share)
    if not isinstance(figures, ClassFigures):
        return _chance_of_correlation(figures, 1 / float(squares.sum()))
    if not figures.ranking:
        return 1.0
    present = figures.support > 0
    shares = figures.support[present] / figures.support.sum()
    own, count = np.bincount(figures.truth, squares, len(present))[present], len(shares)
    # A class's AUC has the variance (1 / its rows + 1 / the other rows) / 12. The AUCs of k classes
    # are correlated, which multiplies the variance of their mean by about k / (k - 1).
    variances = (own / shares**2 + sum_of_others(own) / sum_of_others(shares) ** 2) / 12
    error = math.sqrt(variances.sum() / (count * (count - 1)))
    return float(ndtr((0.5 - figures.ranking.auc) / error))


def _chance_of_correlation(figures: Figures, rows: float) -> float:
    with np.errstate(all="ignore"):
        x, y = (values / np.abs(values).max() for values in (figures.answers, figures.truth))
        x, y = x - figures.mean(x), y - figures.mean(y)
        r = figures.mean(x * y) / np.sqrt(figures.mean(x * x) * figures.mean(y * y))
        chance = float(stdtr(rows - 2, -r * np.sqrt((rows - 2) / np.maximum(0, 1 - r * r))))
    return chance if math.isfinite(chance) else 1.0
