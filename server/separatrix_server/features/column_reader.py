"""A column as it arrived, read as texts, numbers or vectors. File readers and encoders share it."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from separatrix.names import normal_name
from separatrix.table import Column, ColumnKind, factorize, renumber
from separatrix.values import EXACT_BELOW, as_text
from separatrix_server.errors import InvalidInput
from separatrix_server.features.parsing import (
    MISSING_WORDS,
    Spelling,
    Unreadable,
    guess_kind,
    infer_spelling,
    read_cells,
    read_vector,
    shared_unit,
)

_VECTOR_SAMPLE = 100  # the distinct strings that show whether they are lists. A round figure
_ADVICE = {
    None: "",
    "decimal": "; send it as a number",
    "day_first": "; send it as a date, or write it as YYYY-MM-DD",
}

ABSENT_KEY = "the record lacks this key; write null for a gap"


class BadCell(InvalidInput):
    """The refusal of one cell, which says where it is."""

    row: int
    column: int | str
    problem: str

    @classmethod
    def at(cls, row: int, column: int | str, problem: str) -> Self:
        error = cls(f"row {row}, column {column!r} (counting from 0): {problem}")
        error.row, error.column, error.problem = row, column, problem
        return error

    def after(self, rows: int) -> Self:
        """The same refusal, where that many rows came before these."""
        return self.at(rows + self.row, self.column, self.problem)


def refuse_absent(column: Column) -> None:
    """A fitted model needs each key that it uses in every record."""
    if column.absent is not None and column.absent.any():
        raise BadCell.at(int(column.absent.argmax()), column.name, ABSENT_KEY)


def mistyped(column: Column, kind: ColumnKind) -> NDArray[np.bool_]:
    """Which cells of a column that is not strings cannot be read as this kind."""
    if column.kind == kind or (column.kind, kind) == ("boolean", "number"):
        return np.zeros(len(column.values), np.bool_)
    wrong = ~column.gaps()
    if (column.kind, kind) == ("number", "boolean"):
        wrong &= (column.values != 0) & (column.values != 1)
    return wrong


class DistinctTexts(NamedTuple):
    """The distinct texts that a column's rows hold. A gap is the empty text."""

    texts: list[str]
    codes: NDArray[np.int32]  # (rows,) indices into `texts`


class ColumnReader:
    """Reads a column once, however often it is asked, and each distinct text of it once."""

    def __init__(self, column: Column, spelling: Spelling | None = None) -> None:
        """`spelling` is given if it was settled from more rows than these."""
        self.column, self._spelling = column, spelling
        self._vectors: dict[int, NDArray[np.float64]] = {}
        self._numbers: dict[tuple[ColumnKind, Spelling], NDArray[np.float64]] = {}

    @cached_property
    def distinct(self) -> DistinctTexts:
        column = self.column
        if column.kind == "string":
            # A slice of a table keeps the whole dictionary, and nothing may be learned from that.
            shifted = np.add(column.values, 1, dtype=np.intp)  # 0 is a gap
            used, codes = renumber(shifted, len(column.dictionary) + 1)
            texts = [column.dictionary[entry - 1] if entry else "" for entry in used.tolist()]
        elif column.kind == "vector":
            texts = [text_at(column, row) for row in range(len(column.values))]
            codes = np.arange(len(texts), dtype=np.int32)
        else:
            values, inverse = np.unique(column.values, return_inverse=True)
            texts = [_category_text(value, column) for value in values.tolist()]
            codes = inverse.astype(np.int32)
        if len(set(texts)) < len(texts):
            unique, places = factorize(texts)
            texts, codes = list(unique), places[codes]
        return DistinctTexts(texts, codes)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How many rows hold each distinct text."""
        return np.bincount(self.distinct.codes)

    def weights(self, weight: NDArray[Any] | None) -> NDArray[Any]:
        """The summed weight of each distinct text."""
        return self.counts * 1.0 if weight is None else np.bincount(self.distinct.codes, weight)

    def kind(self, unit: str = "") -> ColumnKind:
        """The kind that the cells are or spell, where a number may carry this unit."""
        if self.column.kind != "string" or self.column.categorical:
            return self.column.kind
        return guess_kind(self.distinct.texts, self.counts, unit)

    def has_unit(self) -> bool:
        """Whether the strings are numbers that share a unit, such as 12 kg."""
        unit = shared_unit(self.distinct.texts)
        return bool(unit) and self.kind(unit) == "number"

    def spelling(self, kind: ColumnKind) -> Spelling:
        """The conventions that the column's strings show, if they are of this kind."""
        if self._spelling or self.column.kind != "string":
            return self._spelling or Spelling()
        texts = self.distinct.texts
        unit = shared_unit(texts) if kind == "number" else ""
        return infer_spelling(texts, kind, Spelling(unit=unit))

    def _refusal(self, index: int, problem: str) -> BadCell:
        """The refusal of a distinct text, at the first row that holds it."""
        return BadCell.at(int((self.distinct.codes == index).argmax()), self.column.name, problem)

    def numbers(self, kind: ColumnKind, spelling: Spelling) -> NDArray[np.float64]:
        """The cells as this kind, whatever kind they came as: (rows, 1), with NaN for a gap."""
        if (kind, spelling) not in self._numbers:
            strings = self.column.kind == "string"
            values = self._parse(kind, spelling) if strings else self._convert(kind)
            self._numbers[kind, spelling] = view = np.ascontiguousarray(values)[:, None]
            view.setflags(write=False)
        return self._numbers[kind, spelling]

    def _parse(self, kind: ColumnKind, spelling: Spelling) -> NDArray[np.float64]:
        texts, codes = self.distinct
        try:
            return read_cells(texts, kind, spelling)[codes]
        except Unreadable as error:
            raise self._refusal(error.index, f"{error}{_ADVICE[error.setting]}") from None

    def _convert(self, kind: ColumnKind) -> NDArray[np.float64]:
        values, given = self.column.values, self.column.kind
        if given == kind:
            return values
        if (wrong := mistyped(self.column, kind)).any():
            row = int(wrong.argmax())
            shown = text_at(self.column, row) if values.ndim > 1 else _text(values.item(row), given)
            raise BadCell.at(row, self.column.name, f"the {given} {shown[:60]} is not a {kind}")
        return values if values.ndim == 1 else np.full(len(values), np.nan)

    def vector_lengths(self) -> Counter[int]:
        """How many of some distinct strings are lists of each length. Any other counts as 0."""
        texts = self.distinct.texts
        sample = (text for text in texts[:: len(texts) // _VECTOR_SAMPLE + 1] if not _is_gap(text))
        return Counter(0 if vector is None else len(vector) for vector in map(read_vector, sample))

    def vector_length(self) -> int:
        """The usual length of the column's lists, or 0 if it has none."""
        if self.column.kind != "string":
            return self.column.values.shape[1] if self.column.kind == "vector" else 0
        return next((length for length, _ in self.vector_lengths().most_common() if length), 0)

    def vectors(self, length: int) -> NDArray[np.float64]:
        """The cells as lists of this length, whatever kind they came as, with NaN for a gap."""
        values = self.column.values
        if self.column.kind != "vector" or values.shape[1] != length:
            if length not in self._vectors:
                self._vectors[length] = self._parse_vectors(length)
            values = self._vectors[length]
        view = np.ascontiguousarray(values).view()
        view.setflags(write=False)
        return view

    def _parse_vectors(self, length: int) -> NDArray[np.float64]:
        texts, codes = self.distinct
        values = np.full((len(texts), length), np.nan)
        for index, text in enumerate(texts):
            if (vector := read_vector(text)) is not None and len(vector) == length:
                values[index] = vector
            elif not _is_gap(text):
                problem = f"{text[:60]!r} is not a list of {length} numbers"
                if vector is not None:
                    problem = f"the list has {len(vector)} numbers, and the column's have {length}"
                raise self._refusal(index, problem)
        return values[codes]


def _is_gap(text: str) -> bool:
    """Among lists, an empty one is a gap too."""
    return len(text) < 20 and (text == "[]" or normal_name(text) in MISSING_WORDS)


def text_at(column: Column, row: int) -> str:
    """One cell as it is in `ColumnReader.distinct`."""
    if column.kind == "vector":
        vector = column.values[row]
        return "" if np.isnan(vector).all() else as_text(vector.tolist())
    value = column.values.item(row)
    if column.kind != "string":
        return _category_text(value, column)
    return column.dictionary[value] if value >= 0 else ""


def _category_text(value: float, column: Column) -> str:
    if abs(value) >= EXACT_BELOW:  # its neighbours have already been rounded to the same float64
        raise BadCell.at(
            int((column.values == value).argmax()),
            column.name,
            f"{value:.0f} has too many digits to be an exact category as a number; "
            "send the column as strings",
        )
    return _text(value, column.kind)


def _text(value: float, kind: ColumnKind) -> str:
    """A column holds booleans and dates as numbers, and this spells them as what they are."""
    if kind == "boolean" and value == value:
        return as_text(bool(value))
    if kind == "date" and abs(value) <= EXACT_BELOW and value.is_integer():
        return str(np.datetime_as_string(np.datetime64(int(value), "s"), unit="auto"))
    return as_text(value)
