"""What every encoder is: learned once from training rows, stored, and applied to any rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.sparse import csr_array

from separatrix.names import normal_name
from separatrix.table import Column, Table
from separatrix_server.errors import InvalidInput
from separatrix_server.features.parsing import Spelling
from separatrix_server.features.sentences.encoder import SentenceEncoder
from separatrix_server.features.text_options import TextSettings
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.schema import ColumnType, Native, Schema
from separatrix_server.numerics.arrays import Array, Matrix

# What a caller sends. Here a Matrix may hold NaN or infinity.
Rows: TypeAlias = Matrix | Table
State: TypeAlias = tuple[dict[str, Any], dict[str, Array]]

COLUMN_TYPES = get_args(ColumnType)
_MOST_MISSING = 100
MAX_VALUES = 1 << 28  # 2 GiB of float64: the most that encoding may inflate a smaller input to


class Reading(NamedTuple):
    """How a column is to be read."""

    type: ColumnType
    spelling: Spelling | None = None  # of numbers, booleans and dates
    note: str = ""  # for the caller, if it is left out or may not be read as was meant


@dataclass(frozen=True, slots=True)
class EncodingOptions:
    """What the caller and the algorithm ask of an encoding."""

    scale: str = "none"
    columns: Mapping[str, ColumnType] = field(default_factory=dict)  # the others are inferred
    text: TextSettings = field(default_factory=TextSettings)
    text_columns: Mapping[str, TextSettings] = field(default_factory=dict)  # in place of `text`
    sentence_encoders: Mapping[str, SentenceEncoder] = field(default_factory=dict)  # that they name
    takes: tuple[Native, ...] = ("sparse",)  # as the algorithm declares
    unassembled: bool = False  # a large table's training rows may come as `Unassembled`
    missing: tuple[str, ...] = ()  # more spellings of a gap
    # What `settled` found in all of a job's rows, so that each part of them is encoded alike.
    readings: tuple[Reading, ...] | None = None  # of a table's columns, in order
    has_gaps: bool | None = None  # of a matrix

    def __post_init__(self) -> None:
        _one_of("scale", self.scale, ("none", "standard", "minmax", "splines"))
        for name, column_type in self.columns.items():
            _one_of(f"the type of column {name!r}", column_type, COLUMN_TYPES)
        if len(self.missing) > _MOST_MISSING or any(len(w) > _MOST_MISSING for w in self.missing):
            raise InvalidInput(
                f"missing may have {_MOST_MISSING} spellings of {_MOST_MISSING} characters at most"
            )

    def text_of(self, column: str) -> TextSettings:
        """One column's settings. Its name may differ in case and spaces, as anywhere else."""
        alike = (
            own for n, own in self.text_columns.items() if normal_name(n) == normal_name(column)
        )
        return self.text_columns.get(column) or next(alike, self.text)


def _one_of(subject: str, word: str, words: tuple[str, ...]) -> None:
    if word not in words:
        raise InvalidInput(f"{subject} must be one of {', '.join(words)}, not {word!r}")


class Labels(NamedTuple):
    """The classes of the training rows, for a codec that learns from them."""

    y: Array  # (rows,) class indices
    class_names: tuple[str, ...]
    splitter: Splitter  # of these rows, for cross-fitting


class Training(NamedTuple):
    """What an encoding is learned from, apart from the rows themselves."""

    options: EncodingOptions
    weight: Array | None = None  # (rows,); None if all are 1
    labels: Labels | None = None  # None for regression


class Encoded(NamedTuple):
    """Some rows' features, and how many of their cells were not taken as they came."""

    x: Matrix
    filled: int  # missing numbers, dates, booleans and vectors
    unseen: int  # category values that training never saw
    unreadable: int = 0  # texts that are empty, or have no known term
    unsure: Array | None = None  # (rows,) bool: too little can be read. None if no column is text

    def notes(self) -> list[str]:
        """What to tell of training rows."""
        note = f"Missing values: {self.filled:,}. The model learns from where they are."
        return [note] if self.filled else []


class Cells(NamedTuple):
    """One column as an encoder reads it, before it becomes features."""

    # Numbers, or (rows, length) vectors, with NaN for a gap. Or else indices into `texts`.
    values: Array
    texts: Sequence[str] = ()  # of a category or a text. A gap is the empty one
    known: Array | None = None  # of a category: each text's index among its values; -1 if unseen


class Encoder(ABC):
    inputs: int  # the width of a row as callers send it
    features: int  # the width of a row once it is encoded
    schema: Schema
    keeps_gaps: bool  # some features may be NaN, as an algorithm that takes "gaps" asked
    sentence_encoders: Mapping[int, SentenceEncoder] = {}  # by the position of a column in `schema`

    @abstractmethod
    def encode(self, rows: Rows, first_row: int = 0) -> Encoded:
        """The rows' features. A row's do not depend on its batch. Called from many threads.

        For a block of a larger request, `first_row` is the caller's number for its first row.
        """

    @abstractmethod
    def read(self, rows: Rows) -> Matrix | dict[int, Cells]:
        """Rows that `encode` accepts, in the caller's units and with their gaps.

        Named columns come by their positions in the schema, but for those that are left out.
        """

    @abstractmethod
    def row_bytes(self, rows: Rows) -> int:
        """An upper estimate of the memory that encoding any one of these rows takes, above 0.

        It may look at every row, so ask once for a request, not for each block.
        """

    @abstractmethod
    def state(self) -> State:
        """Settings that JSON can hold, and arrays: all that `restore_encoder` needs."""

    def extended(self, rows: Rows) -> tuple["Encoder", Array]:
        """An encoder that also knows these rows' terms, and the place of each old feature in it."""
        return self, np.arange(self.features)

    def text_columns(self, rows: Rows) -> dict[int, Column]:
        """The rows' columns that are read as text, by their positions in the schema."""
        return {}

    def check_width(self, rows: Rows) -> None:
        if rows.shape[1] != self.inputs:
            raise InvalidInput(
                f"the rows have {rows.shape[1]} columns, but the model takes {self.inputs}"
            )


def densified(x: csr_array) -> Array:
    """Sparse rows for an encoder that turns zeros into other values."""
    rows, columns = x.shape
    if rows * columns > MAX_VALUES:
        raise InvalidInput(
            f"this model makes sparse rows dense, and {rows:,} rows of {columns:,} columns are "
            f"too many for that: send at most {MAX_VALUES // columns:,} at a time"
        )
    return x.toarray()
