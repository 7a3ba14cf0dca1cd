"""Exact reasons, for a version that is one linear model or one model of trees."""

import numpy as np

from separatrix_server.features.origins import columns_of, has_terms, is_term
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.learning.tree_shap import TreeShap
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks, in_threads
from separatrix_server.predictor.background import Background
from separatrix_server.predictor.couple import votes_by_pairs
from separatrix_server.predictor.predictor import EncodedRows, Predictor
from separatrix_server.predictor.reasons.method import (
    Attribution,
    Entries,
    Method,
    Words,
    words_of_terms,
)

# Both are rough figures, in the unit of `row_cost`: numpy's passes over one entry, and the work
# that repays handing rows to another thread.
_ENTRY_COST, _THREAD_WORK = 100, 10_000_000


def has_linear_scores(model: Model) -> bool:
    """One-vs-one planes are linear, but the votes that they give each class are not."""
    return model.kind in ("linear", "correctable", "discriminant") and not votes_by_pairs(model)


class LinearMethod(Method):
    """A feature contributes weight × (its value − the typical row's)."""

    def __init__(self, core: Predictor, background: Background) -> None:
        super().__init__(core)
        leaf = self._leaves[0]
        self._encoder, self._schema = leaf.encoder, leaf.encoder.schema
        self._weights, bias = leaf.model.arrays["weights"], leaf.model.arrays["bias"]
        self._is_signed = len(bias) == 1 and leaf.model.score_count == 2
        self._weight_sums = self._weights.sum(axis=0) if self._others else None
        classes = np.arange(leaf.model.score_count)
        self._columns, places = np.unique(
            columns_of(self._schema, background.features), return_inverse=True
        )
        # (classes, columns): what each column of the typical row adds to each score.
        self._typical = np.zeros((len(classes), len(self._columns)))
        for label in classes.tolist():
            terms = self._weight(label, background.features) * background.means
            self._typical[label] = np.bincount(places, terms, len(self._columns))
        biases = np.append(-bias, bias) if self._is_signed else bias
        self._bases = biases + self._others * (bias.sum() - biases) + self._typical.sum(axis=1)
        self.row_entries = len(self._columns)
        self.row_cost = _ENTRY_COST * (2 * self.row_entries + 2000 * has_terms(self._schema))

    def _weight(self, labels: Array | int, features: Array) -> Array:
        """Each feature's weight in the explained score of the label beside it."""
        if self._is_signed:
            return self._weights[0, features] * (2 * labels - 1)
        own = self._weights[labels, features]
        if self._weight_sums is None:
            return own
        return own + self._others * (self._weight_sums[features] - own)

    def attribute(
        self, core: Predictor, rows: EncodedRows, labels: Array, scores: Array
    ) -> Attribution:
        x, labels = rows.features[self._encoder], core.learned.searchsorted(labels)
        at, features, values = Entries.of(x)
        values = values * self._weight(labels[at], features)
        count, words = len(labels), list[Words]()
        if has_terms(self._schema):
            words = words_of_terms(self._schema, Entries(at, features, values), rows)
        contributions = Entries(
            np.append(at, np.repeat(np.arange(count), len(self._columns))),
            np.append(columns_of(self._schema, features), np.tile(self._columns, count)),
            np.append(values, -self._typical[labels]),
        )
        return Attribution(self._bases[labels], contributions, words)


class TreesMethod(Method):
    """A column contributes the sum of its features' TreeSHAP values."""

    def __init__(self, core: Predictor, model: TreesModel) -> None:
        super().__init__(core)
        leaf = self._leaves[0]
        self._encoder, self._schema = leaf.encoder, leaf.encoder.schema
        self._model, used, classes = model, model.used_features, model.score_count
        trees = model.narrowed(np.zeros((0, leaf.encoder.features)))[1]
        self._shap = TreeShap(trees, len(used), classes)
        self._divisor = len(trees.roots) if model.settings["rule"] == "mean" else 1
        means = (model.arrays["bias"] + self._shap.expected) / self._divisor
        self._bases = means + self._others * (means.sum() - means)
        self._columns, self._terms = columns_of(self._schema, used), is_term(self._schema, used)
        self.row_entries = len(used)
        self.row_cost = self._shap.row_cost + _ENTRY_COST * len(used)

    def attribute(
        self, core: Predictor, rows: EncodedRows, labels: Array, scores: Array
    ) -> Attribution:
        x, labels = rows.features[self._encoder], core.learned.searchsorted(labels)
        used, count, words = self._model.narrowed(x)[0], len(labels), list[Words]()
        parts = in_threads(
            lambda part: self._shap.values(used[part], labels[part], self._others),
            blocks(count, max(8, _THREAD_WORK // max(1, self.row_cost))),
        )
        values = np.concatenate(parts) / self._divisor
        if has_terms(self._schema):  # a term that a text lacks counts for its column only
            at, places = ((used != 0) & self._terms).nonzero()
            present = Entries(at, self._model.used_features[places], values[at, places])
            words = words_of_terms(self._schema, present, rows)
        at, places = values.nonzero()
        contributions = Entries(at, self._columns[places], values[at, places])
        return Attribution(self._bases[labels], contributions, words)
