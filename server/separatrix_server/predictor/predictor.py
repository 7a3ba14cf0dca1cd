"""What answers a version's rows: a tree of stages, each of which is a `Predictor` itself.

    Encode -> Score                                        one model
    Blend -> (Encode -> Score, Encode -> Score, ...)       several, each with its own encoding

Either is a predictor's core. On top of it may come, from the top, `Decide`, `Calibrate` and `Keep`.
A stage below an `Encode` takes features. Any other takes the caller's rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from separatrix.table import Column, Table
from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.features.encoder import Encoder, Rows
from separatrix_server.features.sentences.encoder import SentenceEncoder
from separatrix_server.learning.model import Model
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix, row_slice
from separatrix_server.numerics.softmax import softmax
from separatrix_server.predictor.background import Background

if TYPE_CHECKING:
    from separatrix_server.predictor.profile.profile import Profile


class Answer(NamedTuple):
    labels: Array  # (rows,) indices into the predictor's classes; values for regression
    ambiguous: Array  # (rows,) bool
    scores: Array | None  # (rows, classes)
    probabilities: Array | None  # (rows, classes)
    filled: int = 0  # missing numbers, dates and booleans
    unseen: int = 0  # category values that training never saw
    # (rows,) bool: the rows for a person to look at. None from a predictor that never flags any.
    unsure: Array | None = None
    top_labels: Array | None = None  # (rows, top) indices into the classes, the best first
    top_probabilities: Array | None = None  # (rows, top)
    unreadable: int = 0  # texts that are empty, or have no known term
    versions: Array | None = None  # (rows,) set by a rollout, where another version has answered


class EncodedRows(NamedTuple):
    """Rows that have been through each of a predictor's encoders already."""

    shape: tuple[int, int]  # as the caller's rows would have
    features: dict[Encoder, Matrix]
    texts: Mapping[int, Column] = {}  # the text columns by their positions, for naming words

    def as_rows(self) -> Rows:
        """For `answer`: no stage above an `Encode` reads more of the rows than their shape."""
        return cast(Rows, self)


class Leaf(NamedTuple):
    """One of a predictor's models, with the encoder that makes its features."""

    encoder: Encoder
    model: Model
    learned: Array  # as in Predictor
    prefix: str = ""  # of its arrays' names, such as "members.0."
    background: Background | None = None  # format 1 has none


class Predictor(ABC):
    """A stage, together with the stages below it. It is immutable, and many threads call it."""

    classes: Array  # the labels in their order; empty for regression
    # The index in `classes` of each class that a model knows. A class that had no weight in
    # training keeps its column, with probability 0.
    learned: Array
    columns: tuple[ColumnSchema, ...] = ()  # in training order; none if they have no names
    inputs: int  # the width of a row
    features: int  # the width of a row once it is encoded, summed over the encodings
    row_cost: int  # of answering one row, were it dense, in the unit of `Model.row_cost`
    encoding_cost = 0  # of its sentence encoders for one row, beside that and in the same unit
    has_probabilities: bool
    profile: "Profile | None" = None  # only a version's top stage has one, and none in format 1

    @abstractmethod
    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        """Answer each row, whatever others come with it.

        For a block of a larger request, `first_row` is the caller's number for its first row.
        """

    def probabilities_of(self, scores: Array) -> Array:
        """The probabilities that go with an answer's scores, if it has probabilities."""
        return softmax(scores)

    def project(self, rows: Rows, first_row: int = 0) -> tuple[Array, int, int]:
        """The rows on an LDA's discriminants, and how many values were filled and unseen."""
        raise NotPossible("only an lda model has a projection", "NO_PROJECTION")

    @abstractmethod
    def row_bytes(self, rows: Rows) -> int:
        """An upper estimate of the memory that answering any one of these rows takes.

        It may look at every row, so ask once for a request, not for each block.
        """

    @abstractmethod
    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        """The models, to look at and not to answer with. `encoder` is that of a stage above."""

    @property
    def core(self) -> "Predictor":
        """The encoding and model, or the blend, beneath any adjustments."""
        return self

    def sentence_encoders(self) -> dict[str, SentenceEncoder]:
        """Those that it uses, by their digests."""
        used = (each for leaf in self.leaves() for each in leaf.encoder.sentence_encoders.values())
        return {each.digest: each for each in used}

    def only_leaf(self) -> Leaf | None:
        """The one model, or None if there are several."""
        first, *others = self.leaves()
        return None if others else first

    @cached_property
    def longest_label(self) -> int:
        """In bytes."""
        return max((len(str(label).encode()) for label in self.classes.tolist()), default=0)

    def labels_of(self, answered: Array) -> Array:
        """An answer's labels as the caller knows them."""
        return self.classes[answered] if len(self.classes) else answered


class Adjustment(Predictor):
    """A stage that passes a classifier its rows untouched, and may change its answers."""

    def __init__(self, then: Predictor) -> None:
        if not len(then.classes):
            raise InvalidInput("only a classifier can be calibrated or given a rule")
        self.then = then
        self.classes, self.learned, self.columns = then.classes, then.learned, then.columns
        self.inputs, self.features = then.inputs, then.features
        self.row_cost, self.has_probabilities = then.row_cost, then.has_probabilities
        self.encoding_cost = then.encoding_cost

    @property
    def core(self) -> Predictor:
        return self.then.core

    def probabilities_of(self, scores: Array) -> Array:
        return self.then.probabilities_of(scores)

    def project(self, rows: Rows, first_row: int = 0) -> tuple[Array, int, int]:
        return self.then.project(rows, first_row)

    def row_bytes(self, rows: Rows) -> int:
        """Its own scores and probabilities are held beside those from below."""
        return self.then.row_bytes(rows) + 2 * 8 * len(self.classes)

    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        return self.then.leaves(encoder)


def empty_projection(predictor: Predictor) -> Array:
    """The projection of no rows, which still has its width."""
    leaf = predictor.leaves()[0]
    return leaf.model.project(as_matrix(np.zeros((1, leaf.encoder.features))))[:0]


def slice_rows(rows: Rows, block: slice) -> Rows:
    """Consecutive rows of a table or a matrix, with no copy of their values."""
    if block.stop - block.start == rows.shape[0]:
        return rows
    return rows[block] if isinstance(rows, Table) else row_slice(rows, block)
