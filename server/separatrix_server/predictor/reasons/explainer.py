"""The one way to a version's reasons and importances. It picks the method that suits it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Encoder, Rows
from separatrix_server.features.origins import columns_of
from separatrix_server.features.sentences.encoder import sharing_vectors
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.predictor.background import Background
from separatrix_server.predictor.blocks import map_costly_blocks
from separatrix_server.predictor.predictor import EncodedRows, Predictor
from separatrix_server.predictor.reasons.assumed import assumed_background
from separatrix_server.predictor.reasons.exact import LinearMethod, TreesMethod, has_linear_scores
from separatrix_server.predictor.reasons.method import Attribution, Entries, Method, Words
from separatrix_server.predictor.reasons.sampled import SampledMethod

_MOST_DENSE_COLUMNS = 1000  # sparse rows that are wider than this get sparse contributions
_ENTRY_BYTES = 96  # its three numbers, in the copies that are held at once


class Reasons(NamedTuple):
    """Some rows' reasons. For each row, base + the sum of its contributions = its score."""

    labels: Array  # as in Answer
    base: Array
    scores: Array
    contributions: Matrix  # (rows, the caller's columns)
    words: list[Words]  # for each row; empty if no column is text
    filled: int
    unseen: int


@dataclass
class _Derived:
    """What is worked out on a version's first request, and kept for as long as it is loaded."""

    method: Method
    backgrounds: dict[Encoder, Background]
    importances: tuple[Array, Array] | None = None


_derived: WeakKeyDictionary[Predictor, _Derived] = WeakKeyDictionary()


def _derive(core: Predictor) -> _Derived:
    leaves = core.leaves()
    backgrounds = {leaf.encoder: leaf.background or assumed_background(leaf) for leaf in leaves}
    leaf = leaves[0]
    is_blend = bool(leaf.prefix)
    if not is_blend and isinstance(leaf.model, TreesModel):
        return _Derived(TreesMethod(core, leaf.model), backgrounds)
    if not is_blend and has_linear_scores(leaf.model):
        return _Derived(LinearMethod(core, backgrounds[leaf.encoder]), backgrounds)
    return _Derived(SampledMethod(core, backgrounds), backgrounds)


class Explainer:
    """Explains the answers of a predictor. Only the first one for a predictor is slow to make."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        if predictor not in _derived:
            _derived[predictor] = _derive(predictor.core)
        self._derived = _derived[predictor]
        self._method = self._derived.method
        self.is_exact = not isinstance(self._method, SampledMethod)
        self.row_cost = self._method.row_cost + predictor.encoding_cost

    @staticmethod
    def is_ready(predictor: Predictor) -> bool:
        """Whether one has been made for this predictor before."""
        return predictor in _derived

    def row_bytes(self, rows: Rows) -> int:
        """An upper estimate of the memory that explaining any one of these rows takes."""
        size = 4 * self._predictor.row_bytes(rows) + _ENTRY_BYTES * self._method.row_entries
        return size + (0 if self.gives_sparse(rows) else 8 * self._predictor.inputs)

    def gives_sparse(self, rows: Rows) -> bool:
        return isinstance(rows, csr_array) and self._predictor.inputs > _MOST_DENSE_COLUMNS

    def _attribute(self, rows: EncodedRows) -> tuple[Array, Array, Attribution]:
        """The labels, the scores and their parts. Calibration and rules choose only the label."""
        predictor, core = self._predictor, self._predictor.core
        answer = core.answer(rows.as_rows(), scores=True)
        labels = (answer if predictor is core else predictor.answer(rows.as_rows())).labels
        indices = labels if len(core.classes) else np.zeros(len(labels), np.int64)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._method.explained(core, answer, indices)
            return labels, scores, self._method.attribute(core, rows, indices, scores)

    def explain(self, rows: Rows, first_row: int = 0) -> Reasons:
        """The reasons for a block of rows, each whatever others come with it."""
        with sharing_vectors():
            encoded = {each: each.encode(rows, first_row) for each in self._derived.backgrounds}
        features = {encoder: own.x for encoder, own in encoded.items()}
        count, width = shape = rows.shape[0], self._predictor.inputs
        texts = {at: own for each in encoded for at, own in each.text_columns(rows).items()}
        labels, scores, (base, entries, words) = self._attribute(
            EncodedRows(shape, features, texts)
        )
        if not np.isfinite(entries.values).all():
            raise InvalidInput(
                "a row's values are so large that its reasons overflow", "NOT_FINITE"
            )
        contributions: Matrix
        if self.gives_sparse(rows):
            contributions = csr_array((entries.values, entries[:2]), shape)
            contributions.eliminate_zeros()
        else:
            sums = np.bincount(
                entries.rows * width + entries.columns, entries.values, count * width
            )
            contributions = sums.astype(np.float64, copy=False).reshape(shape)
        filled = max(own.filled for own in encoded.values())
        unseen = max(own.unseen for own in encoded.values())
        return Reasons(labels, base, scores, contributions, words, filled, unseen)

    def explain_in_blocks(
        self, rows: Rows, before_each: Callable[[], None] = lambda: None
    ) -> Iterator[Reasons]:
        """The reasons for any number of rows. `before_each` may wait, or raise to stop."""
        size = self.row_bytes(rows)
        return map_costly_blocks(rows, self.row_cost, size, self.explain, before_each)

    def importances(self, before_each: Callable[[], None] = lambda: None) -> tuple[Array, Array]:
        """The positions of the columns that matter at all, the greatest first, and their shares.

        A column's importance is the mean size of its contributions to the background's rows.
        """
        if self._derived.importances is None:
            _, columns, sizes = self._sizes(before_each)
            columns, places = np.unique(columns, return_inverse=True)
            totals = np.bincount(places, sizes / max(1, len(sizes)), len(columns))
            order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
            self._derived.importances = columns[order], totals[order] / totals.sum()
        return self._derived.importances

    def _sizes(self, before_each: Callable[[], None]) -> Entries:
        """The size of each column's contribution to each background row."""
        leaf = self._predictor.leaves()[0]
        if isinstance(self._method, TreesMethod) and not leaf.background:
            gains = np.abs(leaf.model.arrays["feature_importances"])  # no rows say more than these
            features = np.flatnonzero(gains)
            return Entries(0 * features, columns_of(leaf.encoder.schema, features), gains[features])
        rows = {encoder: own.rows for encoder, own in self._derived.backgrounds.items()}
        count, width = min(x.shape[0] for x in rows.values()), self._predictor.inputs

        def sizes(numbers: Rows, first: int) -> Entries:
            chosen = np.arange(first, first + numbers.shape[0])
            block = {key: as_matrix(x[chosen * x.shape[0] // count]) for key, x in rows.items()}
            entries = self._attribute(EncodedRows((len(chosen), width), block))[2].contributions
            summed = Entries.of(csr_array((entries.values, entries[:2]), (len(chosen), width)))
            return summed._replace(values=np.abs(np.nan_to_num(summed.values)))

        row_bytes = _ENTRY_BYTES * (1 + self._method.row_entries)
        parts = map_costly_blocks(
            np.empty((count, 0)), self.row_cost, row_bytes, sizes, before_each
        )
        return Entries(*map(np.concatenate, zip(*parts, strict=True)))
