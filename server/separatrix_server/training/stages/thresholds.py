"""Thresholds on a probability that keep a promised recall, precision or accuracy on new rows.

Each is a share of rows, and is noisy. Of many thresholds, the last one that just meets a target on
the held rows tends to be one that was lucky there, and it then falls short. So a threshold is
judged by the lower end of Wilson's interval for its share, and not by the share itself.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import Array

# In standard errors. A wider margin breaks fewer promises, and gives away more of whatever was not
# promised. One keeps about five promises in six outright, and the others within sampling error.
_MARGIN = 1.0
# Among all the thresholds, some pass that margin by luck even where the target is out of reach,
# above all those that leave few rows. So a target is taken on only if one passes this wider one.
_MARGIN_OF_PROOF = 2.0


class _Cuts(NamedTuple):
    """For each threshold, from the highest, sums over the rows that reach it."""

    thresholds: Array
    hits: Array  # the weight of those that count for the share
    weight: Array
    squares: Array  # of the weights


def _cuts(probability: Array, hit: Array, weight: Array) -> _Cuts:
    """A threshold lies midway between two held probabilities, and the last is 0.

    Votes come in steps, which the final model must not cross by a rounding.
    """
    order = np.argsort(-probability, kind="stable")
    falling, weight = probability[order], weight[order] / weight.max()
    ends = np.flatnonzero(falling[1:] < falling[:-1])
    above, below = falling[ends], falling[ends + 1]
    thresholds = np.append(np.maximum((above + below) / 2, np.nextafter(below, 1)), 0.0)
    sums = (np.cumsum(terms) for terms in (weight * hit[order], weight, weight**2))
    return _Cuts(thresholds, *(each[np.append(ends, -1)] for each in sums))


def _least_share(hits: Array, weight: Array, squares: Array, margin: float) -> Array:
    """The lower end of Wilson's interval, with Kish's effective number of rows."""
    share, spread = np.minimum(hits / weight, 1), margin**2 * squares / weight**2
    half_width = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    least: Array = (share + spread / 2 - half_width) / (1 + spread)
    return least


def _last_that_keeps(cuts: _Cuts, target: float, promise: str) -> int:
    """The lowest threshold whose rows have at least the target share of hits."""
    proven = _least_share(*cuts[1:], _MARGIN_OF_PROOF)
    if proven.max() < target:
        best = max(0, math.floor(1000 * proven.max())) / 1000
        reached = cuts.weight[proven.argmax()] / cuts.weight[-1]
        raise InvalidInput(
            f"no threshold can promise {promise} of {target:g}. The best that the held-out rows "
            f"vouch for is {best:g}, on {reached:.1%} of the rows. Ask for that or less, or train "
            "on more rows or with another algorithm",
            "TARGET_NOT_REACHABLE",
        )
    return int(np.flatnonzero(_least_share(*cuts[1:], _MARGIN) >= target)[-1])


def for_recall(probability: Array, positive: Array, weight: Array, target: float) -> float:
    """The highest threshold that catches that share of the positive rows. At worst it is 0."""
    cuts, own = _cuts(probability, positive, weight), weight[positive] / weight.max()
    enough = _least_share(cuts.hits, own.sum(), own @ own, _MARGIN) >= target
    return float(cuts.thresholds[enough.argmax()]) if enough.any() else 0.0


def for_precision(probability: Array, positive: Array, weight: Array, target: float) -> float:
    """The threshold that catches the most positive rows at that precision."""
    cuts = _cuts(probability, positive, weight)
    last = _last_that_keeps(cuts, target, "a precision")
    # Going lower than the last positive row would only add mistakes.
    return float(cuts.thresholds[np.searchsorted(cuts.hits, cuts.hits[last])])


def for_accuracy(confidence: Array, right: Array, weight: Array, target: float) -> float:
    """The threshold that answers the most rows at that accuracy."""
    cuts = _cuts(confidence, right, weight)
    return float(cuts.thresholds[_last_that_keeps(cuts, target, "an accuracy")])
