"""A category of many values, for trees: how common each value is, and its rate of each class.

A value's rate of a class is (the class's weight in its rows + m × the class's overall share) /
(the weight of its rows + m), so a rare value stays near the overall share. A tree that splits on a
rate sets any number of like values apart at once.

A rate made from a row's own label would give that label away. So a training row gets the rates of
the other folds, and only new rows get those of all the training rows. That leaves two leaks:

- The folds of a very common value have slightly different rates, and the lower one is, the more of
  the class that fold holds. So the commonest values get only the overall shares. Each has a
  frequency rank of its own, by which a tree can single it out.
- The rows that stop boosting early would look better than new rows if training rows had seen their
  labels. So no training row's rates include those of its holdout. Boosting on folds holds every
  row in turn and has no such guard, so its held loss may be a little low.
"""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from separatrix.table import Column
from separatrix_server.features.assembly import FeatureLists
from separatrix_server.features.codecs.categories import CategoryCodec
from separatrix_server.features.codecs.codec import EncodedColumn
from separatrix_server.features.column_reader import ColumnReader, text_at
from separatrix_server.features.encoder import State, Training
from separatrix_server.features.stored import Stored, packed
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.solvers.holdout import stopping_split
from separatrix_server.numerics.arrays import Array

# The next four were tried on nine public tables, where nearby figures did as well to within noise.
# A column of up to this many values keeps an indicator for each, which loses nothing but is wider.
# It is also the most values that count as very common, each of which has this share of the rows.
_MOST_INDICATORS, _COMMON_SHARE = 16, 0.02
_SMOOTHING = 10.0  # m, in rows of the mean weight: more trusts a rare value less
_FOLDS = 5  # more give a training row more rows to go by, and take longer
_MOST_RATES = 10  # beyond this many classes, rates are of groups of classes. A round figure


class _Fold(NamedTuple):
    """Two masks of the training rows."""

    source: Array  # the rows whose labels are counted
    target: Array  # the rows that get those rates


# All the columns of a table are cross-fitted on the same folds.
_known_folds: WeakKeyDictionary[Splitter, list[_Fold]] = WeakKeyDictionary()
_finding_folds = threading.Lock()  # or each column's thread would find them, in 60 bytes a row


def _folds(splitter: Splitter) -> list[_Fold]:
    def mask(rows: Array) -> Array:
        marked = np.zeros(len(splitter.y), np.bool_)
        marked[rows] = True
        return marked

    with _finding_folds:
        if splitter not in _known_folds:
            stopping = _Fold(*map(mask, stopping_split(splitter)))
            others = ~stopping.target
            splits = splitter.covering_folds(_FOLDS)
            folds = [_Fold(mask(train) & others, mask(held) & others) for train, held in splits]
            _known_folds[splitter] = [*folds, stopping]
        return _known_folds[splitter]


def _class_groups(class_names: Sequence[str]) -> tuple[list[Array], list[str]]:
    """Ways to put the classes into groups, each as (classes,) group numbers, and the rates' names.

    Few classes are each a group. Many are grouped by each digit of their index in turn, so that a
    few rates together still point to one class, and 10,000 classes need only 40.
    """
    classes = np.arange(len(class_names))
    if len(classes) <= _MOST_RATES:
        return [classes], [f"rate of {name}" for name in class_names]
    digits = math.ceil(math.log(len(classes), _MOST_RATES) - 1e-9)
    base = math.ceil(len(classes) ** (1 / digits) - 1e-9)
    groupings = [classes // base**digit % base for digit in range(digits)]
    rates = sum(int(groups.max()) + 1 for groups in groupings)
    return groupings, [f"rate of class group {number + 1}" for number in range(rates)]


class _LabelCounts:
    """Counts the labels of one column's training rows, value by value."""

    def __init__(self, codes: Array, values: int, training: Training) -> None:
        assert training.labels
        self._codes, self._y = codes, training.labels.y
        self._weight = None if training.weight is None else training.weight / training.weight.mean()
        self._groupings, names = _class_groups(training.labels.class_names)
        self._first = int(len(names) == 2)  # of two rates, one says all
        self.parts = ["frequency rank", *names[self._first :]]
        self._shares = np.bincount(self._y, self._weight, len(training.labels.class_names))
        self._shares = self._shares / self._shares.sum()
        # Rows are counted with no weight, since a class weight would give a lone row's label away.
        counts = np.bincount(codes, minlength=values + 1)
        order = np.argsort(-counts, kind="stable")
        commonest = order[:_MOST_INDICATORS]
        self._common = commonest[counts[commonest] >= _COMMON_SHARE * len(codes)]
        # Other values of one count share a rank, or a tree could single out rare values too.
        self._ranks = np.maximum(np.searchsorted(-counts[order], -counts), len(self._common)) + 1
        self._ranks[self._common] = np.arange(len(self._common)) + 1

    def features(self, rows: Array | slice) -> Array:
        """(values + 1, parts) by the labels of these rows. The last is for a value never seen."""
        codes, y = self._codes[rows], self._y[rows]
        weight, rates = None if self._weight is None else self._weight[rows], []
        for groups in self._groupings:
            shares = np.bincount(groups, self._shares)
            cells = groups[y]
            cells += codes * np.int64(len(shares))
            sums = np.bincount(cells, weight, len(self._ranks) * len(shares))
            sums = sums.reshape(-1, len(shares))
            sums[self._common] = 0
            rates.append((sums + _SMOOTHING * shares) / (sums.sum(1, keepdims=True) + _SMOOTHING))
        return np.column_stack([self._ranks, np.hstack(rates)[:, self._first :]]).astype(np.float32)


def needs_rates(reader: ColumnReader, training: Training) -> bool:
    """Whether a category has too many values for indicators, and the algorithm takes rates."""
    can = "categories" in training.options.takes and training.labels is not None
    return can and len(reader.distinct.texts) > _MOST_INDICATORS


class CategoryRateCodec(CategoryCodec):
    """Finds a value as `CategoryCodec` does, and gives its row of a table of features."""

    def __init__(self, values: list[str]) -> None:
        super().__init__(values)
        self.gaps = []  # a gap is one more value

    def _with_table(self, parts: Sequence[str], table: Array) -> Self:
        self.parts, self.width, self._table = parts, len(parts), table
        return self

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        codec = super().fit(reader, training)
        counts = _LabelCounts(codec._codes(reader), len(codec.values), training)
        return codec._with_table(counts.parts, counts.features(slice(None)))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        codec, parts = super().restore(stored), stored.words("parts")
        stored.require(parts, "parts")
        table = stored.array("table", np.float32, (len(codec.values) + 1) * len(parts))
        return codec._with_table(parts, table.reshape(-1, len(parts)))

    def state(self) -> State:
        settings, arrays = super().state()
        own = {"parts": packed(self.parts), "table": self._table.ravel()}
        return settings | {"codec": "rates"}, arrays | own

    def _codes(self, reader: ColumnReader) -> Array:
        """Each row's row of the table. That of a value never seen, -1, is wrapped round."""
        texts, codes = reader.distinct
        return (self.indices_of(texts) % (len(self.values) + 1))[codes]

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        codes = self._codes(reader)
        unseen = int(np.count_nonzero(codes == len(self.values)))
        return EncodedColumn(self._table[codes].astype(np.float64), unseen=unseen)

    def encode_training(self, reader: ColumnReader, training: Training) -> EncodedColumn:
        assert training.labels
        codes = self._codes(reader)
        counts = _LabelCounts(codes, len(self.values), training)
        # The earliest rows of a time column are in no fold, and keep the overall shares.
        features = counts.features(slice(0)).take(codes, axis=0)
        for source, target in _folds(training.labels.splitter):
            rows = np.flatnonzero(target)  # indices and `take` are several times faster than a mask
            features[rows] = counts.features(source).take(codes.take(rows), axis=0)
        return EncodedColumn(features)

    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        place = self.index_of(text_at(column, row))
        lists.unseen += place < 0
        for feature, value in enumerate(self._table[place].tolist(), offset):
            if value:
                lists.features.append(feature)
                lists.values.append(value)
