"""The two stages that every predictor has: rows become features, and a model scores them."""

import math
from typing import Any

import numpy as np

from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.features.encoder import Encoder, Rows
from separatrix_server.learning.model import Decision, Model
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.columns import widen
from separatrix_server.predictor.background import Background
from separatrix_server.predictor.predictor import Answer, EncodedRows, Leaf, Predictor

# Scores and probabilities, as the model gives them and widened to all classes.
_BYTES_FOR_EACH_CLASS = 4 * 8


class Encode(Predictor):
    """Turns the caller's rows into the features that the next stage takes."""

    def __init__(
        self, encoder: Encoder, then: Predictor, background: Background | None = None
    ) -> None:
        self.encoder, self.then, self.background = encoder, then, background
        self.inputs, self.features = encoder.inputs, encoder.features
        self.columns = encoder.schema.columns
        self.classes, self.learned = then.classes, then.learned
        self.row_cost, self.has_probabilities = then.row_cost, then.has_probabilities
        self.encoding_cost = sum(each.row_cost for each in encoder.sentence_encoders.values())

    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        if isinstance(rows, EncodedRows):
            return self.then.answer(rows.features[self.encoder], scores, probabilities, first_row)
        x, filled, unseen, unreadable, unsure = self.encoder.encode(rows, first_row)
        answer = self.then.answer(x, scores, probabilities, first_row)
        if filled or unseen or unsure is not None:
            return Answer(*answer[:4], filled, unseen, unsure, unreadable=unreadable)
        return answer

    def probabilities_of(self, scores: Array) -> Array:
        return self.then.probabilities_of(scores)

    def project(self, rows: Rows, first_row: int = 0) -> tuple[Array, int, int]:
        x, filled, unseen = self.encoder.encode(rows, first_row)[:3]
        return self.then.project(x, first_row)[0], filled, unseen

    def row_bytes(self, rows: Rows) -> int:
        return self.encoder.row_bytes(rows) + self.then.row_bytes(rows)

    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        leaves = self.then.leaves(self.encoder)
        return [leaf._replace(background=self.background) for leaf in leaves]


class Score(Predictor):
    """Answers features with a fitted model."""

    def __init__(self, model: Model, features: int, classes: Array, learned: Array) -> None:
        self.model, self.classes, self.learned = model, classes, learned
        self.inputs = self.features = features
        self.row_cost, self.has_probabilities = model.row_cost(features), model.has_probabilities
        self._knows_all = len(learned) == len(classes)

    def answer(
        self, rows: Any, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        if probabilities and not self.has_probabilities:
            raise NotPossible(
                "this model has no probabilities. Ask for scores, or train it with `calibrate`",
                "NO_PROBABILITIES",
            )
        labels, raw, ambiguous = self._decide(rows)
        # For a few scores, Python's sum is quicker than any numpy call.
        if raw.size > 64 or not math.isfinite(sum(raw.ravel().tolist())):
            _refuse_overflow(raw)
        return Answer(
            labels if self._knows_all else self.learned[labels],
            ambiguous,
            self._widened(raw, -np.inf) if scores else None,
            self._widened(self.model.probabilities(raw), 0.0) if probabilities else None,
        )

    def probabilities_of(self, scores: Array) -> Array:
        raw = scores if self._knows_all else scores[:, self.learned]
        return self._widened(self.model.probabilities(raw), 0.0)

    def _decide(self, x: Matrix) -> Decision:
        return self.model.decide(x)

    def _widened(self, columns: Array, fill: float) -> Array:
        return columns if self._knows_all else widen(columns, self.learned, len(self.classes), fill)

    def project(self, rows: Any, first_row: int = 0) -> tuple[Array, int, int]:
        return self.model.project(rows), 0, 0

    def row_bytes(self, rows: Rows) -> int:
        return _BYTES_FOR_EACH_CLASS * max(1, len(self.classes))

    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        assert encoder
        return [Leaf(encoder, self.model, self.learned)]


def _refuse_overflow(scores: Array) -> None:
    """An impossible class may score -inf, but a row's best score must be a number."""
    if not (np.isfinite(scores).all() or np.isfinite(scores.max(axis=1)).all()):
        raise InvalidInput("a row's features are so large that its score overflows", "NOT_FINITE")
