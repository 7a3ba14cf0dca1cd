"""How delimited text is written: its separator and its quotes, and the records that they give."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

from separatrix.names import normal_name
from separatrix_server.cli.files.blocks import once
from separatrix_server.cli.files.layout import HEAD_ROWS
from separatrix_server.cli.files.text import LINE_ENDS, Chunk, TextFile
from separatrix_server.errors import InvalidInput

# A tie goes to the earlier one: commas occur in numbers and prose, and semicolons seldom do.
_SEPARATORS = "\t;,|"
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[\r\n]', re.IGNORECASE)
_NUMBER = re.compile(r" *[-+]?(?:\d+(?:[.,]\d+)*\.?|\.\d+)(?:[eE][-+]?\d+)? *")
_QUOTED = re.compile(r'"[^"\r\n]+"')
_EDGE_OF_QUOTES = re.compile(r'[,;|\t]"|"[,;|\t]')
_PADDED_NUMBERS = re.compile(r"\d  +[-+.]*\d")
# Round figures, which bound the time that comparing separators takes.
_JUDGED_CELLS = 20  # of each row
_HEADER_ROWS = 3  # in which names are looked for

# R's write.table and MySQL put a backslash before a quote within quotes. CSV has no such sequence.
_ESCAPED_QUOTE = re.compile(rb'(?:^|[,;\t| ])"[^"\n]*\\"[^",;\t|\r\n]', re.MULTILINE)
_ONE_LINE_END = re.compile(rb"[^\r\n\x1a]\r?\n\Z")
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")

csv.field_size_limit(2**24)  # so that a quote that is never closed does not take the whole file


class Record(NamedTuple):
    line: int  # its first, from 1
    last_line: int
    fields: list[str]


class BadQuotes(InvalidInput):
    """A quote that does not enclose one field."""


def unescaped(file: TextFile) -> Callable[[bytes], bytes]:
    """A function that doubles a chunk's escaped quotes, if the file escapes any by backslash."""

    def may_escape(data: bytes) -> bool:
        return b"\\" in data and b'\\"' in data

    escapes = once(
        lambda: any(may_escape(data) and _ESCAPED_QUOTE.search(data) for data, *_ in file.chunks())
    )
    return lambda data: data.replace(b'\\"', b'""') if may_escape(data) and escapes() else data


def split_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


@dataclass(frozen=True)
class DelimitedText:
    file: TextFile
    unescape: Callable[[bytes], bytes]
    separator: str = ","  # a space stands for any run of spaces and tabs
    quoted: bool = True

    @property
    def source(self) -> str:
        return self.file.source

    @property
    def first_line(self) -> int:
        """The first line that is not Excel's sep=."""
        return 2 if _EXCEL_HINT.match(self.file.opening.data) else 1

    def _data(self, chunk: Chunk) -> bytes:
        data = chunk.data
        if chunk.is_last and not _ONE_LINE_END.search(data[-3:]):  # stripping copies it
            data = data.rstrip(LINE_ENDS)
        return self.unescape(data)

    def chunks(self, start: int) -> Iterator[Chunk]:
        """The text from line `start` on."""
        for chunk in self.file.chunks():
            data, at = self._data(chunk), 0
            while start > 1 and at < len(data) and (line := _LINE.match(data, at)):
                start, at = start - 1, line.end()
            chunk = chunk._replace(data=data[at:])
            del data
            if chunk.data or chunk.is_last:
                yield chunk

    def lines(self) -> Iterator[str]:
        lines = chain.from_iterable(map(split_lines, map(self._data, self.file.from_opening())))
        return self._spaced(lines)

    def _spaced(self, lines: Iterable[str]) -> Iterator[str]:
        if self.separator == " ":
            return (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
        return iter(lines)

    def reader(self, lines: Iterable[str], strict: bool) -> Any:
        return csv.reader(
            self._spaced(lines),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def fields_of(self, line: str) -> list[str] | None:
        """The fields of one line, or None if it leaves a quote open."""
        reader = self.reader([line, "\n"], strict=False)
        with suppress(csv.Error):
            fields: list[str] = next(reader)
            return fields if reader.line_num == 1 else None
        return None

    def head(self) -> list[Record]:
        """The first records that are not empty."""
        line = start = self.first_line
        reader, records = self.reader(islice(self.lines(), start - 1, None), False), list[Record]()
        with suppress(csv.Error):  # an endless field is refused when the rows are read
            for fields in reader:
                if "".join(fields).strip():
                    records.append(Record(line, start + reader.line_num - 1, fields))
                if len(records) == HEAD_ROWS:
                    break
                line = start + reader.line_num
        return records


def find_separator(text: DelimitedText, given: str | None, expected: Collection[str]) -> str:
    """The separator that is given or declared, or else that which best makes a table of the head.

    csv.Sniffer and DuckDB take decimal commas and the commas of prose for separators, and
    CleverCSV the marks of a list within a cell, so none of them is asked.
    """
    if given is not None:
        given = _SEPARATOR_WORDS.get(given, given)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InvalidInput(f"--separator is one character, 'tab' or 'space', not {given!r}")
        return given
    if hint := _EXCEL_HINT.match(text.file.opening.data):
        return hint[1].decode()
    wanted = set(map(normal_name, expected))
    candidates = _SEPARATORS + " " * _may_be_aligned(text)
    evidence = {mark: _evidence(replace(text, separator=mark), wanted) for mark in candidates}
    return max(evidence, key=evidence.__getitem__)


class _Evidence(NamedTuple):
    """The evidence for a separator, the weightiest first."""

    names: int = 0  # that are expected, and are fields of one row
    agreeing: float = 0  # the share of the rows that have the commonest width
    is_layout: bool = False  # tabs or padding, which values hardly ever hold
    whole_quotes: bool = False  # no field holds a quote that is next to another separator
    digits: int = 0  # the characters of the fields that are numbers
    unspaced: bool = False  # no space follows it, as one does a comma in prose
    is_usual: bool = False  # a bar is more often found within a list
    repeats: int = 0  # of values within their columns, which a wrong split joins to others


def _evidence(text: DelimitedText, wanted: set[str]) -> _Evidence:
    rows = [record.fields for record in text.head()]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if width <= 1:
        # The one column that is wanted, whose values may hold commas.
        return (
            _Evidence(1, 1)
            if len(widths) == 1 and {normal_name(rows[0][0])} == wanted
            else _Evidence()
        )
    # A header that leaves the row names unnamed is one field short.
    top = next(at for at, row in enumerate(rows) if len(row) == width)
    short_header = top > 0 and len(rows[top - 1]) == width - 1 > 1
    headers = rows[top - short_header : top + _HEADER_ROWS] if wanted else []
    names = max(
        (len(wanted & set(map(normal_name, row))) for row in headers if len(row) > 1), default=0
    )
    table = [row[:_JUDGED_CELLS] for row in rows if len(row) == width]
    cells = [cell for row in table for cell in row]
    digits = sum(len(cell) for cell in cells if _NUMBER.fullmatch(cell))
    lines = "".join(islice(text.lines(), HEAD_ROWS))
    agreeing, is_padded = len(table) + short_header / 2, False
    if text.separator == " ":
        if not (names or digits or _QUOTED.search(lines)) or len(rows) - top > len(table):
            return _Evidence()  # prose
        # A title above a TSV table may have a word for each column. But where runs of spaces part
        # the numbers of most rows, a tab is only more space.
        is_padded = 2 * sum(map(bool, map(_PADDED_NUMBERS.search, lines.splitlines()))) > len(rows)
        agreeing -= "\t" in lines and not is_padded
    return _Evidence(
        names,
        agreeing / len(rows),
        text.separator == "\t" or is_padded,
        not any(map(_EDGE_OF_QUOTES.search, cells)),
        digits,
        f"{text.separator} " not in lines,
        text.separator != "|",
        sum(len(column) - len(set(column)) for column in zip(*table, strict=True)),
    )


def _may_be_aligned(text: DelimitedText) -> bool:
    """Whether lines that are past any titles have no other separator, but in quotes and numbers."""
    lines = list(islice(text.lines(), HEAD_ROWS))
    unquoted = (_QUOTED.sub("", line) for line in lines[len(lines) // 2 :])
    words = (word for line in unquoted for word in line.split()[:_JUDGED_CELLS])
    return all(_NUMBER.fullmatch(word) for word in words if not set(word).isdisjoint(",;|"))
