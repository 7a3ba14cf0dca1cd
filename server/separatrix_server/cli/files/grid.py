"""A file's cells before they are given types, each row with the line that it came from."""

import json
import re
from ast import literal_eval
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from difflib import get_close_matches
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from separatrix.errors import InvalidArgument
from separatrix.names import ColumnNames, listed, normal_name
from separatrix.values import EXACT_BELOW, as_text
from separatrix.wire.errors import WireError
from separatrix_server.errors import InvalidInput

_BAD_CELL = re.compile(
    r"""row (\d+), column (\d+|'.*?'|".*?") \(counting from 0\): (.*)""", re.DOTALL
)
_NO_HEADER = "If these are values and not names, pass --no-header."


class BadRow(NamedTuple):
    problem: str
    column: str | None = None
    text: str | None = None  # the row, once it is no longer in its grid
    last_line: int | None = None  # which goes in the problem's braces

    def after(self, lines: int) -> "BadRow":
        """The same, where that many lines came before those that it counts."""
        if self.last_line is None:
            return self
        return BadRow(self.problem.format(self.last_line + lines), self.column, self.text)


class RefusedCell(NamedTuple):
    """The server's refusal of one cell. A column with no name has a position from 1."""

    row: int
    column: str | int
    problem: str

    @classmethod
    def of(cls, error: Exception) -> "RefusedCell | None":
        if not (cell := _BAD_CELL.match(str(error))):
            return None
        column = literal_eval(cell[2])
        return cls(int(cell[1]), column if isinstance(column, str) else column + 1, cell[3])


@dataclass(frozen=True)
class Grid:
    source: str  # the file, and the sheet if it has any
    names: tuple[str, ...]
    columns: tuple[pa.ChunkedArray, ...]
    lines: NDArray[np.int64]
    unit: str = "line"  # what `lines` counts
    has_header: bool = True
    typed: bool = False  # the format tells the number 1 from the text "1"
    mixed: frozenset[str] = frozenset()  # the columns of such a format that hold several types
    unnamed: frozenset[str] = frozenset()  # the names made up for gaps in a header
    # Why a column cannot be read, by its name. It is told only if the column is used.
    faults: Mapping[str, str] = field(default_factory=dict)
    # Which records lack a key, for each key that some do.
    absent: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    # The block's bad rows by their lines. The grids that are made from this one add to it.
    bad: dict[int, BadRow] = field(default_factory=dict)
    skipped: Mapping[str, int] = field(default_factory=dict)  # rows left out, by what they were
    pairs: Any = None  # of a LIBSVM file: a CSR matrix whose columns are its own indices
    progress: float = 1.0  # the share of the file that ends with this block

    def refuse(
        self, rows: Any, problem: str | Iterable[str], column: int | str | None = None
    ) -> None:
        """Mark the rows at these indices as bad. A row keeps the first problem that it is given."""
        if len(rows):
            name = self.names[column] if isinstance(column, int) else column
            problems = repeat(problem) if isinstance(problem, str) else problem
            for line, own in zip(self.lines[rows].tolist(), problems, strict=False):
                self.bad.setdefault(line, BadRow(own, name))

    def set_aside(self) -> NDArray[np.bool_]:
        """Give the bad rows their text, and tell which rows are good."""
        is_bad = np.isin(self.lines, list(self.bad))
        taken, names = self.keep_rows(is_bad), distinct_names(self.names)
        cells = zip(*(column.to_pylist() for column in taken.columns), strict=True)
        for line, row in zip(taken.lines.tolist(), cells, strict=True):
            if (bad := self.bad[line]).text is None:
                record = dict(zip(names, row, strict=True))
                self.bad[line] = bad._replace(
                    text=json.dumps(record, ensure_ascii=False, default=str)
                )
        return ~is_bad

    def check(self) -> None:
        """Refuse the first bad row, if there is one."""
        if self.bad:
            problem, column, *_ = self.bad[line := min(self.bad)]
            place = "" if column is None else f", column {column!r}"
            raise InvalidInput(f"{self.source}, {self.unit} {line}{place}: {problem}")

    def where(self, row: int, column: int | None = None) -> str:
        place = f"{self.source}, {self.unit} {self.lines[row]}"
        return place if column is None else f"{place}, column {self.names[column]!r}"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give the refusal of a cell by its row's index the place that a person sees."""
        try:
            yield
        except (InvalidInput, InvalidArgument) as error:
            if not (cell := RefusedCell.of(error)) or cell.row >= len(self.lines):
                raise
            place = f"{self.where(cell.row)}, column {cell.column!r}"
            raise InvalidInput(f"{place}: {cell.problem}") from None

    @cached_property
    def _index(self) -> ColumnNames:
        return ColumnNames(self.names)

    def check_readable(self, at: int) -> None:
        if fault := self.faults.get(self.names[at]):
            raise InvalidInput(fault)

    def named(self, name: str, others: Container[str] = ()) -> int:
        """The position of the column of this name, as `ColumnNames.matching` finds it."""
        found = self._index.matching(name, others)
        if not found:
            raise self._lacks(name)
        if len(found) > 1:
            raise InvalidInput(f"{self.source} has {len(found)} columns named {name!r}")
        return found[0]

    def named_all(self, names: Sequence[str], known: Collection[str]) -> list[int]:
        """The position of each of these names, which are among the `known` ones of a model."""
        for name in names:
            self.named(name, known)  # for its advice
        try:
            return self._index.find(names, known)
        except WireError as error:
            raise InvalidInput(f"{self.source}: {error}") from None

    def find(self, name: str) -> int:
        """The column that a person means by a name, a position from 1, "first" or "last"."""
        width, word = len(self.names), normal_name(name)
        places = {str(at + 1): at for at in range(width)}
        places |= {"first": 0, "last": width - 1, "-1": width - 1}
        return (
            places[word] if word in places and not self._index.matching(name) else self.named(name)
        )

    def _lacks(self, name: str) -> InvalidInput:
        message = f"{self.source} has no column {name!r}."
        if len(self.names) == 1 and self.unit == "line" and not self.typed:
            message += " It was read as one column; see --separator (such as 'space') and --format."
        if not self.has_header:
            return InvalidInput(
                f"{message} It seems to have no header, so its {len(self.names)} columns go by "
                "position, from 1. If its first row does name them, pass --header."
            )
        if close := get_close_matches(name, self.names, 1):
            message += f" Did you mean {close[0]!r}?"
        message += f" Its columns: {listed(self.names)}."
        return InvalidInput(message if close or self.typed else f"{message} {_NO_HEADER}")

    def after(self, lines: int) -> Self:
        """The same rows, where that many lines came before those that this grid counts."""
        bad = {lines + at: row.after(lines) for at, row in self.bad.items()}
        return replace(self, lines=self.lines + lines, bad=bad)

    def select(self, positions: Sequence[int]) -> Self:
        names = tuple(self.names[at] for at in positions)
        return replace(self, names=names, columns=tuple(self.columns[at] for at in positions))

    def keep_rows(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        mask = pa.array(kept)
        columns = tuple(column.filter(mask) for column in self.columns)
        absent = {name: rows[kept] for name, rows in self.absent.items() if rows[kept].any()}
        pairs = None if self.pairs is None else self.pairs[kept]
        return replace(self, columns=columns, lines=self.lines[kept], absent=absent, pairs=pairs)

    def skipping(self, rows: NDArray[np.bool_], what: str) -> Self:
        if not rows.any():
            return self
        return replace(self.keep_rows(~rows), skipped={**self.skipped, what: int(rows.sum())})

    def empty_rows(self) -> NDArray[np.bool_]:
        empty = np.ones(len(self.lines), bool)
        for column in self.columns:
            empty &= blank(column)
            if not empty.any():
                break
        return empty


def distinct_names(given: Sequence[str]) -> list[str]:
    """The names made distinct: a repeated one becomes name.1, name.2 and so on, as in pandas."""
    taken, repeats, names = set(given), Counter[str](), []
    for name in given:
        while repeats[name] and f"{name}.{repeats[name]}" in taken:
            repeats[name] += 1
        names.append(f"{name}.{repeats[name]}" if repeats[name] else name)
        repeats[name] += 1
    return names


def holds_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def text_cells(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column as plain text if it holds any, coded or not."""
    column = flattened(column) if pa.types.is_dictionary(column.type) else column
    return column if holds_text(column) else None


def contains(column: pa.ChunkedArray, byte: bytes) -> bool:
    """Whether text may hold this byte. It looks at whole buffers, and not at each cell."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(data is not None and byte in data.to_pybytes() for data in buffers)


def flattened(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column with plain values: nested ones and those of an extension type become text."""
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        texts = [as_text(value) or None for value in column.to_pylist()]
        return pa.chunked_array([pa.array(texts, pa.large_string())])
    return column


def blank(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which cells hold nothing, or only spaces."""
    if holds_text(column):
        return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    return column.is_null(nan_is_null=True).to_numpy()


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as one column: typed if they share a type, and otherwise as text."""
    types = set(map(type, values)) - {type(None)}
    if types == {date, datetime}:
        values = [datetime(v.year, v.month, v.day) if type(v) is date else v for v in values]
    if types and any(types <= family for family in ({int, float}, {bool}, {date, datetime})):
        with suppress(OverflowError, pa.ArrowInvalid):  # an integer that the type cannot hold
            return pa.chunked_array([pa.array(values)])
    if types == {list} and {type(v) for row in values for v in row or ()} <= {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.chunked_array([pa.array(values, pa.large_list(pa.float64()))])
    commas = float in types and any("," in value for value in values if isinstance(value, str))
    texts = [_text_among_others(value, commas) or None for value in values]
    return pa.chunked_array([pa.array(texts, pa.large_string())])


def _text_among_others(value: Any, commas: bool) -> str:
    """A value's text, such that a number is still read as itself beside cells that were text."""
    if not isinstance(value, float):
        return as_text(value)
    # Written in full, a larger number would look like a code.
    text = as_text(value) if abs(value) < EXACT_BELOW else repr(value)
    # Beside the text "2,5", the number 1.125 would be read as 1125. 1.1250 cannot be.
    return f"{text}0" if commas and text[-4:-3] == "." else text
