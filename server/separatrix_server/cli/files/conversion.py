"""A grid's cells as typed columns. A cell that does not fit its type is refused by its line."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from separatrix.table import Column, ColumnKind, Table
from separatrix.wire.frames import to_column
from separatrix_server.cli.files.blocks import Blocks, once
from separatrix_server.cli.files.conventions import (
    THOUSANDS,
    depends_on_decimal_mark,
    starts_with_decimal_point,
    survey,
)
from separatrix_server.cli.files.grid import Grid, holds_text, text_cells
from separatrix_server.cli.files.options import FileOptions
from separatrix_server.features.column_reader import ColumnReader, mistyped
from separatrix_server.features.parsing import (
    Spelling,
    Unreadable,
    gap_test,
    guess_kind,
    is_code,
    read_cell,
    read_cells,
    shared_unit,
)

# A quantity is a number that may carry a unit, such as 12 kg. With None, the cells decide, and
# the file must be one block.
Wanted: TypeAlias = ColumnKind | Literal["quantity"] | None
Values: TypeAlias = NDArray[np.float64]

# Both are round figures.
_SAMPLE_ROWS = 500  # show whether a column is worth trying in Arrow
_THREADED_ROWS = 5_000  # in shorter columns, threads only fight over the interpreter
_THREE_DIGITS = re.compile(r"(?<=\d)([.,])(\d{3})(?!\d)")
_PLAIN = {mark: rf"^-?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?$" for mark in (".", ",")}
_USUAL_GAPS = ("NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?", "-", "\\N")
_ADVICE = {
    "decimal": "Pass --decimal point or --decimal comma.",
    "day_first": "Pass --dates day-first or --dates month-first.",
}


class TableReader:
    """Reads each column of a file's blocks as its kind. Threads may share it."""

    def __init__(
        self,
        blocks: Blocks,
        wanted: Sequence[Wanted],
        options: FileOptions,
        trained_on_commas: bool = False,
        missing: Sequence[str] = (),
    ) -> None:
        """`missing` are the caller's spellings of a gap."""
        self._blocks = blocks = blocks.map(partial(_blanked, missing)) if missing else blocks
        self._wanted = wanted
        self._given = given = Spelling(
            None if options.decimal is None else "." if options.decimal == "point" else ",",
            None if options.dates is None else options.dates == "day-first",
        )
        self._kinds: list[ColumnKind | None] = [
            "number" if own == "quantity" else own or _sampled_kind(cells)
            for own, cells in zip(wanted, blocks.first.columns, strict=True)
        ]
        self._conventions = once(partial(survey, blocks, self._kinds, given, trained_on_commas))
        self.has_commas = given.decimal == ","  # in any of the rows read so far

    def read(self, block: Grid) -> Table:
        """`block` is one that the blocks were mapped from. Its bad rows are marked, and stay."""
        blocks = self._blocks
        grid = blocks.first if blocks.is_whole else blocks.view(block)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if blocks.is_whole and len(grid.lines) > _THREADED_ROWS else map
            columns = list(each(partial(self._read, grid), range(len(grid.names))))
        if grid.absent:
            columns = [replace(column, absent=grid.absent.get(column.name)) for column in columns]
        return Table(tuple(columns))

    def _read(self, grid: Grid, at: int) -> Column:
        grid.check_readable(at)
        name, kind = grid.names[at], self._kinds[at]
        if kind not in (None, "string") and (cells := text_cells(grid.columns[at])) is not None:
            return self._parse(grid, at, cells, kind)
        source = grid.columns[at]
        if kind == "number" and pa.types.is_integer(source.type):  # and no code, however long
            source = source.cast(pa.float64(), safe=False)
        column = to_column(name, source)
        if column.kind != "string":
            _check_typed(grid, at, column, kind)
            return column
        if self._wanted[at] is None:
            reader = ColumnReader(column)
            if (kind := reader.kind()) != "string":
                return self._parse(grid, at, _as_cells(column), kind)
            if self._given.decimal and reader.has_unit():
                return _with_one_reading(column, self._given.decimal)
        return column

    def _parse(self, grid: Grid, at: int, cells: pa.ChunkedArray, kind: ColumnKind) -> Column:
        """Text cells as this kind. Arrow reads the plain ones, and `read_cell` the others."""
        name, wanted, spelling = grid.names[at], self._wanted[at], self._given
        self._kinds[at] = kind
        is_usual = kind == "number" and not spelling.decimal and starts_with_decimal_point(cells)
        if is_usual and (numbers := _cast(cells, kind)) is not None:
            return Column(name, kind, numbers)
        convention = None
        if kind == "number" and not spelling.decimal and depends_on_decimal_mark(cells):
            convention = self._conventions()[at]
            spelling = convention.spelling
        values, others = _read_plain(cells, kind, spelling)
        if len(others) and wanted is None:  # the sample may have misled
            column = to_column(name, cells)
            if (whole := ColumnReader(column).kind()) != kind:
                return column if whole == "string" else self._parse(grid, at, cells, whole)
        values, refused = _read_others(cells, values, others, kind, spelling)
        if kind == "date" and any(error.setting for _, error, _ in refused):
            values, refused = _read_others(
                cells, values, others, kind, self._conventions()[at].spelling
            )
        if wanted == "quantity" and any(_may_have_unit(text) for _, _, text in refused):
            convention = self._conventions()[at]
        if wanted == "quantity" and convention and convention.has_units:
            column, decimal = to_column(name, cells), self._given.decimal
            return _with_one_reading(column, decimal) if decimal and convention.unit else column
        retype = (
            "" if wanted else f"If the column holds categories, pass --column '{name}=category'."
        )
        advice = (f"{e}. {_ADVICE.get(e.setting or '', retype)}".strip() for _, e, _ in refused)
        grid.refuse([row for row, _, _ in refused], advice, at)
        if convention and convention.doubtful_points:
            _refuse_thousands_points(grid, at, cells)
        self.has_commas |= spelling.decimal == ","
        return Column(name, kind, values)


def _blanked(missing: Sequence[str], grid: Grid) -> Grid:
    """The grid without the cells that would be refused. The server blanks the other gaps."""
    is_gap = gap_test(missing)

    def blanked(source: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(source.type):
            return _without(source, [n for n in (math.inf, -math.inf) if is_gap(str(n))])
        if holds_text(source):
            texts = source.unique().drop_null().to_pylist()
            return _without(source, [text for text in texts if is_gap(text)])
        return source

    return replace(grid, columns=tuple(map(blanked, grid.columns)))


def _without(source: pa.ChunkedArray, cells: Sequence[object]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(source, pa.array(cells, source.type)), None, source)


def _as_cells(column: Column) -> pa.ChunkedArray:
    codes = pa.array(column.values, mask=column.values < 0)
    return pa.chunked_array([pa.array(column.dictionary, pa.large_string()).take(codes)])


def _check_typed(grid: Grid, at: int, column: Column, kind: ColumnKind | None) -> None:
    """Refuse what a format with types holds in place of a finite value of this kind."""
    infinite = np.unique(np.isinf(column.values).nonzero()[0])
    grid.refuse(infinite, "the number is infinite", at)
    if kind is not None and kind != "string":
        grid.refuse(mistyped(column, kind).nonzero()[0], f"this {column.kind} is not a {kind}", at)


def _sampled_kind(cells: pa.ChunkedArray) -> ColumnKind | None:
    """Numbers or dates, if some of a column's texts spell them.

    A file of 200 rows and 1,000 columns of numbers was read eight times as fast with this as
    without, since it makes no Python string of each cell.
    """
    if not holds_text(cells):
        return None
    step = len(cells) // _SAMPLE_ROWS + 1
    sample = cells if step == 1 else cells.take(np.arange(0, len(cells), step))
    if sample.null_count == len(sample):
        return None
    if (numbers := _cast(sample, "number")) is not None:
        whole = np.flatnonzero(numbers == np.rint(numbers))
        if not (len(whole) and any(map(is_code, sample.take(whole).unique().to_pylist()))):
            return "number"
    distinct, counts = sample.drop_null().value_counts().flatten()
    kind = guess_kind(distinct.to_pylist(), counts.to_numpy())
    return kind if kind in ("number", "date") else None


def _read_plain(
    cells: pa.ChunkedArray, kind: ColumnKind, spelling: Spelling
) -> tuple[Values, NDArray[np.intp]]:
    """Plain numbers and ISO dates, which Arrow reads, and the rows that hold anything else."""
    mark, none = spelling.decimal or ".", np.empty(0, np.intp)
    if kind != "boolean" and (kind == "date" or mark == "."):
        if (values := _cast(cells, kind)) is not None:
            return values, none
        if (values := _cast(_without(cells, _USUAL_GAPS), kind)) is not None:
            return values, none
    present = cells.is_valid().to_numpy()
    if kind == "number":
        plain = pc.if_else(pc.match_substring_regex(cells, _PLAIN[mark]), cells, None)
        pointed = plain if mark == "." else pc.replace_substring(plain, ",", ".")
        if (values := _cast(pointed, kind)) is not None:
            return values, np.flatnonzero(present & np.isnan(values))
    return np.full(len(cells), np.nan), np.flatnonzero(present)


def _cast(cells: pa.ChunkedArray, kind: ColumnKind) -> Values | None:
    try:
        if kind == "number":
            values: Values = cells.cast(pa.float64()).to_numpy()
            return None if np.isinf(values).any() else values
        values = to_column("", cells.cast(pa.timestamp("us"))).values
    except pa.ArrowInvalid:
        return None
    # Arrow alone takes an hour with no minutes.
    return (
        None if pc.any(pc.equal(pc.binary_length(cells), len("2024-01-31T09"))).as_py() else values
    )


def _read_others(
    cells: pa.ChunkedArray,
    values: Values,
    rows: NDArray[np.intp],
    kind: ColumnKind,
    spelling: Spelling,
) -> tuple[Values, list[tuple[int, Unreadable, str]]]:
    """The values with those of these rows put in, and each row that has none, with its text."""
    if not len(rows):
        return values, []
    coded = (
        (cells if len(rows) == len(cells) else cells.take(rows))
        .dictionary_encode()
        .combine_chunks()
    )
    texts, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    values, errors = values.copy(), {}
    with suppress(Unreadable):
        values[rows] = read_cells(texts, kind, spelling)[codes]
        return values, []
    distinct = np.full(len(texts), np.nan)
    for entry, text in enumerate(texts):
        try:
            distinct[entry] = read_cell(text, kind, spelling)
        except Unreadable as error:
            errors[entry] = error.with_traceback(None)
    values[rows] = distinct[codes]
    wrong = np.isin(codes, list(errors))
    pairs = zip(rows[wrong].tolist(), codes[wrong].tolist(), strict=True)
    return values, [(row, errors[entry], texts[entry]) for row, entry in pairs]


def _may_have_unit(text: str) -> bool:
    """A unit stands beside a digit, or is a currency's sign."""
    return any(map(str.isdigit, text)) or bool(shared_unit([text]))


def _with_one_reading(column: Column, decimal: str) -> Column:
    """Numbers with a unit, respelled for the server: "1,250 kg" as "1250 kg" or "1,2500 kg"."""

    def respelled(digits: re.Match[str]) -> str:
        return f"{digits[0]}0" if digits[1] == decimal else digits[2]

    texts = tuple(_THREE_DIGITS.sub(respelled, text) for text in column.dictionary)
    return replace(column, dictionary=texts)


def _refuse_thousands_points(grid: Grid, at: int, cells: pa.ChunkedArray) -> None:
    """Refuse cells like 1.250, which among decimal commas may be fractions or thousands."""
    rows = pc.match_substring_regex(cells, THOUSANDS).fill_null(False).to_numpy().nonzero()[0]
    problems = (
        f"{text!r} is ambiguous, since this file or the model's has decimal commas. "
        + _ADVICE["decimal"]
        for text in cells.take(rows).to_pylist()
    )
    grid.refuse(rows, problems, at)
