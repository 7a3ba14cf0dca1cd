"""A chunk of delimited text as a grid, whose lines count from 0.

Arrow reads a chunk that has one record on each line. Anything else goes through the csv module,
which is slower but knows the line of every record and of every mistake. The two give the same
cells, since which of them reads a row depends on its neighbours.
"""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from separatrix_server.cli.files.delimited.dialect import DelimitedText, Record, split_lines
from separatrix_server.cli.files.grid import BadRow, Grid, contains
from separatrix_server.cli.files.text import count_lines
from separatrix_server.errors import quoted

# Round figures.
_BATCH_CELLS = 200_000  # held as Python strings at once
_ARROW_BYTES = 16 << 20  # that one of Arrow's threads parses. A longer row takes the slower way
_CACHED_BYTES = 1 << 20  # which stay in a core's cache, and are parsed about a sixth faster
_NO_QUOTES = "pass --no-quotes."


class RowFormat(NamedTuple):
    """A row has `least` to `width` fields, and perhaps some empty ones. Most have `usual`."""

    text: DelimitedText
    least: int
    width: int
    usual: int

    def evened(self, fields: list[str]) -> list[str] | None:
        """A record's `width` fields; none if it is an empty line, and None if it is no row."""
        width = self.width
        if len(fields) < self.least and not "".join(fields).strip():
            # With one column, an empty line is a row with a gap.
            return [""] * width if width == 1 or len(fields) > 1 else []
        if len(fields) < self.least or "".join(fields[width:]).strip():
            return None
        return (fields + [""] * width)[:width]

    def wrong_width(self, fields: list[str], line: str, last_line: int | None = None) -> BadRow:
        problem = f"{len(fields)} field(s) where the table has {self.width} column(s)."
        if last_line is not None:
            advice = "A quote opens here and closes on line {}; if it is only a character,"
            return BadRow(f"{problem} {advice} {_NO_QUOTES}", text=line, last_line=last_line)
        if len(fields) == 1:
            problem = f"{problem} The line is {quoted(line)}; remove it if it is no row."
        return BadRow(
            f"{problem} A value that holds the separator needs quotes, and a gap needs its "
            f"separator. If the separator is not {self.text.separator!r}, pass --separator.",
            text=line,
        )


def is_about_quotes(row: BadRow) -> bool:
    return row.problem.endswith(_NO_QUOTES)


def _grid(form: RowFormat, columns: list[Any], lines: Any, bad: dict[int, BadRow]) -> Grid:
    names = ("",) * form.width
    return Grid(form.text.source, names, tuple(columns), lines, bad=bad)


def _unpadded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells without leading spaces, which the csv module drops and Arrow does not."""
    if not (contains(column, b" ") and pc.any(pc.starts_with(column, " ")).as_py()):
        return column
    column = pc.ascii_ltrim(column, " ")
    return pc.if_else(pc.equal(column, ""), None, column)


def read_regular(form: RowFormat, data: bytes) -> tuple[Grid, int] | None:
    """The grid and the number of lines, or None unless each line is one row or one mistake."""
    text, ragged = form.text, list[Any]()
    if text.separator == " " or form.usual < form.least or not _suits_arrow(text, data):
        return None

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    if (table := _parse(form, data)) is None and (table := _parse(form, data, set_aside)) is None:
        return None
    # An unclosed quote swallows the lines after it without an error, so count them.
    count, rows = count_lines(data), table.num_rows
    if rows + len(ragged) != count or any(c.null_count < rows for c in table.columns[form.width :]):
        return None
    bad = {}
    for row in ragged:
        if (fields := text.fields_of(row.text)) is None or form.evened(fields) is not None:
            return None
        bad[row.number - 1] = form.wrong_width(fields, row.text)
    gaps = [pa.chunked_array([pa.nulls(rows, pa.string())])] * (form.width - form.usual)
    columns = table.columns[: form.width] + gaps
    if b" " in data:
        columns = list(map(_unpadded, columns))
    return _grid(form, columns, np.delete(np.arange(count), list(bad)), bad), count


def _suits_arrow(text: DelimitedText, data: bytes) -> bool:
    """Whether Arrow reads this text as the csv module does.

    It would drop a byte-order mark, miss a quote after spaces, and close one at the end.
    """
    if not (text.quoted and b'"' in data):
        return not data.startswith(codecs.BOM_UTF8)
    if b" " in data and b' "' in data:
        after = re.escape(text.separator.encode())
        if re.search(rb'[\r\n%b] +"' % after, data) or re.match(rb' +"', data):
            return False
    end = len(data) - 1 - data.endswith(b"\r\n")
    start = data.rfind(b"\n", 0, end) + 1
    last = data[data.rfind(b"\r", start, end) + 1 or start :].decode()
    return not data.startswith(codecs.BOM_UTF8) and text.fields_of(last) is not None


def _parse(form: RowFormat, data: bytes, on_ragged: Callable[[Any], str] | None = None) -> Any:
    names = [str(at) for at in range(form.usual)]
    # A quote that is open at the end of one of Arrow's own blocks would go unnoticed.
    size = _ARROW_BYTES if b'"' in data else _CACHED_BYTES
    # Threads do not know the numbers of their lines.
    threaded = len(data) > _ARROW_BYTES and not on_ragged
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=size, use_threads=threaded),
            pyarrow.csv.ParseOptions(
                delimiter=form.text.separator,
                quote_char='"' if form.text.quoted else False,
                ignore_empty_lines=form.usual > 1,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


class IrregularRows:
    """The `grid` of a chunk's first `count` lines. The `unfinished` rest goes on in the next."""

    def __init__(self, form: RowFormat, data: bytes, is_last: bool) -> None:
        self._form, self._lines, self._is_last = form, list(split_lines(data)), is_last
        self._bad: dict[int, BadRow] = {}
        self.count, self.spanning = 0, list[Record]()
        chunks: list[list[pa.Array]] = [[] for _ in range(form.width)]
        numbers, rows = list[int](), self._rows()
        while batch := list(islice(rows, _BATCH_CELLS // form.width + 100)):
            numbers += [number for number, _ in batch]
            columns = zip(*(fields for _, fields in batch), strict=True)
            for chunk, cells in zip(chunks, columns, strict=True):
                chunk.append(pa.array([cell or None for cell in cells], pa.string()))
        joined = [_unpadded(pa.chunked_array(chunk, pa.string())) for chunk in chunks]
        self.grid = _grid(form, joined, np.array(numbers, np.int64), self._bad)
        self.unfinished = "".join(self._lines[self.count :]).encode()

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line. After a mistake it rereads what a stray quote has swallowed."""
        lines, text = self._lines, self._form.text
        while (start := self.count) < len(lines):
            reader = text.reader(map(lines.__getitem__, range(start, len(lines))), strict=True)
            try:
                for fields in reader:
                    at, end = self.count, start + reader.line_num
                    if row := self._row(fields, end - 1):
                        yield at, row
                    if self.count < end:
                        break
            except csv.Error as error:
                at = self.count
                if "end of data" in str(error) and not self._is_last:
                    return
                if (alone := text.fields_of(lines[at])) is None:
                    self._bad[at] = BadRow(
                        f"a quoted field is not closed properly ({error}). If a quote in this "
                        f"file is only a character, {_NO_QUOTES}",
                        text=lines[at].rstrip("\r\n"),
                    )
                    self.count += 1
                elif row := self._row(alone, at):  # Arrow too lets text follow a closing quote
                    yield at, row

    def _row(self, fields: list[str], last: int) -> list[str] | None:
        """Count the lines of the next record, and give its fields if it is a row."""
        form, first = self._form, self.count
        row = fields if len(fields) == form.width else form.evened(fields)
        if row is None:
            line = self._lines[first].rstrip("\r\n")
            self._bad[first] = form.wrong_width(fields, line, last if last > first else None)
        elif row and last > first:
            self.spanning.append(Record(first, last, row))
        self.count = (first if row is None else last) + 1
        return row
