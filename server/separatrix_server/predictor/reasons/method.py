"""What every way of working out reasons provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from separatrix_server.features.origins import RowWords, is_term
from separatrix_server.learning.model import Model
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.predictor.predictor import Answer, EncodedRows, Predictor

# One row's words and their contributions. A word is known by its column's position and its letters.
Words: TypeAlias = dict[tuple[int, str], float]


class Entries(NamedTuple):
    """Some cells of a matrix. A cell that comes several times holds the sum."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, x: Matrix) -> "Entries":
        """The stored cells, row after row. Of a dense matrix, those that are not 0."""
        if isinstance(x, np.ndarray):
            rows, columns = x.nonzero()
            return cls(rows, columns, x[rows, columns])
        return cls(np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), x.indices, x.data)


class Attribution(NamedTuple):
    """Some rows' scores, each split into a base and the contributions of the caller's columns."""

    base: Array
    contributions: Entries
    words: list[Words]  # for each row; empty if no column is text


class Method(ABC):
    """A way to split scores among columns. It is made once for a version, for many threads."""

    row_cost: int  # roughly the work of explaining one row, in the unit of `Model.row_cost`
    row_entries: int  # how many entries a row gets, beside one for each feature that it stores

    def __init__(self, core: Predictor) -> None:
        """It keeps no reference to the predictor, so that a cache of methods can let that go."""
        self._leaves = core.leaves()
        is_blend = bool(self._leaves[0].prefix)
        self._others = 0.0 if is_blend else _weight_of_others(self._leaves[0].model)

    def explained(self, core: Predictor, answer: Answer, labels: Array) -> Array:
        """The score to explain for each row and its label, from the core's answer with scores."""
        assert answer.scores is not None
        own = answer.scores[np.arange(len(labels)), labels]
        if not self._others:
            return own
        return own + self._others * (answer.scores.take(core.learned, axis=1).sum(axis=1) - own)

    @abstractmethod
    def attribute(
        self, core: Predictor, rows: EncodedRows, labels: Array, scores: Array
    ) -> Attribution:
        """Split the `explained` scores. A label indexes the classes, and is 0 for regression."""


def _weight_of_others(model: Model) -> float:
    """How much of each other class's score is added to that of the class being explained.

    It is 0, unless a class's own score says little. The scores of naive Bayes and of the nearest
    centroid all fall together as a row gets unusual, and boosting holds one of two classes at 0.
    These explain the class's lead over the mean of the others.
    """
    classes = model.score_count
    if model.kind == "trees":
        is_relative = model.settings["rule"] == "softmax" and classes == 2
    elif "tallies" in model.arrays:  # naive Bayes on counts, whose lone plane is a lead already
        is_relative = classes > 2
    else:
        is_relative = model.kind in ("gaussian", "centroid")
    return -1 / (classes - 1) if is_relative else 0.0


def words_of_terms(schema: Schema, by_feature: Entries, rows: EncodedRows) -> list[Words]:
    """Each row's words. A term's contribution is shared equally among its words."""
    sources = [RowWords(rows.texts, row) for row in range(rows.shape[0])]
    words: list[Words] = [defaultdict(float) for _ in sources]
    terms = is_term(schema, by_feature.columns)
    for row, feature, value in zip(*(part[terms].tolist() for part in by_feature), strict=True):
        own = sources[row].of(schema, feature)
        for word in own:
            words[row][word] += value / len(own)
    return words
