"""Boosting's parameters, and the values of those that the caller leaves unset.

A caller who fixes the number of rounds gets the textbook method, with nothing random in it.
Otherwise the fit is tuned: it finds the number on held rows, and the rest follows from the rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput

# With fewer rows, held ones say too little to tune by. A round figure. On 10 to 45 rows of seven
# real tables, the textbook fit had three times the test log loss of the tuned one.
_FEWEST_TUNED_ROWS = 10
# A tuned fit averages folds up to this many rows × trees in a round, and this many values that they
# read. Folds take four times as long as a holdout and give five times the trees, for a gain that
# shrinks as the rows grow. Round figures, at which a fit takes some seconds.
_FOLDS, _MOST_FOLDED_SCORES, _MOST_FOLDED_VALUES = 5, 100_000, 5_000_000
# A tuned fit's rounds end before its trees could have more leaves than this, which is some 80 MB.
_MOST_LEAVES = 2_000_000
# A tuned fit starts with small trees, and doubles their leaves whenever the learning rates add up
# to this. Noisy data stops while they are small, and clean data goes on to deep interactions.
_DOUBLING = 3.5


@dataclass(frozen=True)
class Params:
    rounds: int | None
    learning_rate: float | None
    max_leaves: int | None
    max_depth: int | None
    min_samples_leaf: int | None
    l2: float | None
    bins: int | None
    early_stopping: bool | None
    subsample: float | None
    max_features: float | None
    cuts: int | None
    folds: int | None
    first_leaves: int | None

    def __post_init__(self) -> None:
        if self.early_stopping is False and (self.folds or 1) > 1:
            raise InvalidInput("folds are for early stopping: unset folds or early_stopping")


class Settings(NamedTuple):
    """The settings of one fit. The defaults are the textbook's, as in scikit-learn's boosting."""

    rounds: int = 100
    learning_rate: float = 0.1
    max_leaves: int = 31
    max_depth: int | None = None
    min_samples_leaf: int | None = None
    l2: float = 0.0
    bins: int = 255
    early_stopping: bool = False
    subsample: float = 1.0
    max_features: float = 1.0
    cuts: int = 255
    folds: int = 1
    first_leaves: int = 4096  # so that `max_leaves` is the limit from the start
    patience: int = 10  # rounds
    least_gain: float = 1e-7  # in the held rows' log loss, that counts as an improvement
    refits: bool = False  # under a time column, the model also learns from the held rows

    def leaves_after(self, rounds: int) -> int:
        """The most leaves in a tree, once that many rounds are grown."""
        doublings = min(rounds * self.learning_rate / _DOUBLING, 12)
        return min(self.max_leaves, round(self.first_leaves * 2**doublings))


def usual_leaf(rows: float, classes: int) -> int:
    """The fewest rows in a leaf: 20, or a twentieth of the rows, or half a typical class.

    Otherwise few rows could not be split at all, and small classes could not be set apart.
    """
    return int(np.clip(rows // max(20, 2 * classes), 1, 20))


def settle(
    params: Params, rows: int, classes: int, mean_weight: float = 1.0, features: int = 1
) -> Settings:
    """Take the caller's parameters, and choose a value for each of the others."""
    given = {name: value for name, value in vars(params).items() if value is not None}
    is_fixed = params.rounds is not None or params.early_stopping is False
    if is_fixed or rows < _FEWEST_TUNED_ROWS:
        return Settings(early_stopping=(params.folds or 1) > 1)._replace(**given)
    settings = _tuned(rows, classes, mean_weight, features)._replace(**given)
    if params.max_leaves and not params.first_leaves:
        settings = settings._replace(first_leaves=params.max_leaves)
    leaves = settings.folds * trees_per_round(classes) * settings.max_leaves
    return settings._replace(
        rounds=int(np.clip(_MOST_LEAVES // leaves, Settings().rounds, settings.rounds)),
        patience=math.ceil(np.clip(2 / settings.learning_rate, 10, 200)),
    )


def trees_per_round(classes: int) -> int:
    """How many trees a round adds to each member."""
    return 1 if classes == 2 else classes


def _tuned(rows: int, classes: int, mean_weight: float, features: int) -> Settings:
    """The settings of a tuned fit, before the caller's own are applied.

    More rows can bear larger trees and less randomness, and need longer steps to end in time.
    The values for up to 30,000 rows come from some twenty trials on sixteen public tables, where
    nearby values did about as well. Those for more rows carry the trend on, and are round figures.
    """

    def by_rows(*values: float) -> float:
        """Interpolate between the values for 3,000 rows, 10,000, 100,000 and a million."""
        return float(np.interp(math.log(rows), np.log([3e3, 1e4, 1e5, 1e6]), values))

    sampled = 0.7 * rows  # about what a tree of a fold learns from
    scores = rows * trees_per_round(classes)
    is_small = scores <= _MOST_FOLDED_SCORES and scores * features <= _MOST_FOLDED_VALUES
    return Settings(
        rounds=2000,
        learning_rate=by_rows(0.08, 0.08, 0.1, 0.2),
        first_leaves=round(by_rows(3, 6, 12, 31)),
        max_leaves=round(by_rows(32, 64, 64, 128)),
        min_samples_leaf=min(round(by_rows(8, 8, 20, 20)), usual_leaf(sampled, classes)),
        l2=by_rows(1, 5, 5, 5) * mean_weight,
        # Fewer bins keep the sweeps of few rows from costing more than their histograms.
        bins=int(np.clip(rows // 20, 64, 255)),
        early_stopping=True,
        subsample=0.9,
        max_features=by_rows(0.5, 0.8, 0.8, 0.8),
        cuts=round(by_rows(6, 32, 255, 255)),
        folds=_FOLDS if is_small else 1,
        least_gain=1e-4,
        refits=True,
    )
