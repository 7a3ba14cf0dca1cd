"""What every type of column provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

from separatrix.table import Column
from separatrix_server.features.assembly import ColumnFeatures, FeatureLists
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.features.encoder import Cells, State, Training
from separatrix_server.features.sentences.encoder import SentenceEncoder
from separatrix_server.features.stored import Stored
from separatrix_server.numerics.arrays import Array


class EncodedColumn(NamedTuple):
    features: ColumnFeatures
    filled: int = 0
    unseen: int = 0
    unreadable: Array | None = None  # of a text column: (rows,) bool


class Codec(ABC):
    """What was learned of one column, by which its cells become features."""

    width: int  # how many features
    values: Sequence[str] = ()  # as in ColumnSchema
    parts: Sequence[str] = ()  # as in ColumnSchema
    gaps: Sequence[int] = ()  # as in Schema, counted from the column's first feature
    scaling: tuple[Array, Array] | None = None  # of the first features; the rest are not scaled
    keeps_gaps = False  # as in Encoder
    is_optional = True  # False for a text column that training rows seldom left empty
    sentence_encoder: SentenceEncoder | None = None

    @property
    def dense_width(self) -> int:
        """How many features are seldom 0. Indicators and terms count as one."""
        return len(self.parts) or 1

    @classmethod
    @abstractmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self: ...

    @classmethod
    @abstractmethod
    def restore(cls, stored: Stored) -> Self: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def encode(self, reader: ColumnReader) -> EncodedColumn: ...

    @abstractmethod
    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        """Add one cell to the lists, with the same bits that `encode` gives."""

    def encode_training(self, reader: ColumnReader, training: Training) -> EncodedColumn:
        """The rows that `fit` was given. No row's features may depend on its own label."""
        return self.encode(reader)

    def read(self, reader: ColumnReader) -> Cells:
        """The column in the caller's units, as `Encoder.read` gives it. By default, as texts."""
        texts, codes = reader.distinct
        return Cells(codes, texts)

    def extended(self, reader: ColumnReader) -> Self:
        """The codec with the new terms of an update, as features that follow those of `values`."""
        return self

    def most_values(self, column: Column) -> int:
        """A bound on how many features of one of these cells are not 0."""
        return self.dense_width
