"""The rows that the members learn from: a sample, its folds, and their features.

All the folds of an encoding share one encoder, fitted to the whole sample, so that a prediction
encodes a row once for all their models. That leaks no label: where features are made from labels,
each fold gets features of its own, made without the labels of its held rows.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Problem
from separatrix_server.learning.sampling import Split, Splitter
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import ThreadExecutor, in_threads
from separatrix_server.storage.examples import stored_size
from separatrix_server.training.preparation import Prepared, prepare
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.trials import representative
from separatrix_server.training.splits.subset import Subset

# All are round figures. Up to this many rows are cut into folds. From more, one part is held, since
# it is enough to weigh the members by, and each further fold would cost as much as the first.
MOST_FOLDED_ROWS = 40_000
_HELD_SHARE, _MOST_HELD = 0.1, 100_000
_ENOUGH_HELD = 1_000  # up to twice that share is held, to reach so many rows
# In a sample, a rare class keeps this share of an equal part of the rows, and at least so many.
_RARE_SHARE, _RARE_ROWS = 0.1, 10


def sample_of(data: Subset, size: int, seed: int, scratch: Path) -> Subset:
    """About so many random rows. A rare class keeps more of its rows, at a lower weight."""
    if size >= data.size:
        return data
    y, share = data.targets.y, size / data.size
    counts = np.bincount(y)
    least = max(_RARE_ROWS, _RARE_SHARE * size / np.count_nonzero(counts))
    chances = np.clip(least / np.maximum(counts, 1), share, 1)
    # Not the stream of `seed` itself, from which a caller may well have drawn the labels.
    is_chosen = np.random.default_rng([seed, size]).random(len(y), np.float32) < chances[y]
    for lost in np.setdiff1d(np.flatnonzero(counts), y[is_chosen]):
        is_chosen[np.argmax(y == lost)] = True
    sample = data.take(np.flatnonzero(is_chosen), scratch)
    targets = sample.targets
    factors = share / chances[targets.y]
    weight, sample_weight = targets.weight * factors, targets.sample_weight * factors
    return sample._replace(targets=targets._replace(weight=weight, sample_weight=sample_weight))


def _teaching_every_class(split: Split, y: Array) -> Split:
    """The same, but the rows of a class that training lacks are trained on, and not held."""
    is_learned = np.bincount(y[split.train], minlength=y.max() + 1)[y] > 0
    if is_learned.all():
        return split
    train = np.union1d(split.train, np.flatnonzero(~is_learned))
    return Split(train, split.held[is_learned[split.held]])


def whole_split(rows: int) -> Split:
    """The split that holds nothing."""
    return Split(np.arange(rows), np.empty(0, np.int64))


def splits_of(splitter: Splitter, folds: int) -> list[Split]:
    """So many folds, or fewer, with the latest first. If no row can be held, a `whole_split`."""
    rows = len(splitter.y)
    if folds > 1 and rows <= MOST_FOLDED_ROWS:
        splits = splitter.folds(min(folds, rows))
    else:
        held = np.clip(_HELD_SHARE * rows, min(2 * _HELD_SHARE * rows, _ENOUGH_HELD), _MOST_HELD)
        splits = [splitter.holdout(float(held / rows))]
    splits = [_teaching_every_class(splits[fold], splitter.y) for fold in representative(splits)]
    return [split for split in splits if len(split.held)] or [whole_split(rows)]


class Encoding(NamedTuple):
    """One encoder, and the features that it gives a sample."""

    prepared: Prepared
    problems: list[Problem]  # of all the rows, for each split

    @classmethod
    def fit(cls, recipe: Recipe, sample: Subset, splits: list[Split]) -> "Encoding":
        def holding(split: Split) -> Prepared:
            data = sample._replace(given_splitter=sample.splitter.holding(split))
            return prepare(recipe, data, ThreadExecutor())

        first = holding(splits[0])
        if not first.encoder.schema.reads_labels:
            return cls(first, [first.problem] * len(splits))
        return cls(first, [each.problem for each in (first, *in_threads(holding, splits[1:]))])

    @property
    def stored_bytes(self) -> int:
        return sum({id(each.x): stored_size(each.x) for each in self.problems}.values())
