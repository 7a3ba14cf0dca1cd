"""Tells a line break within quotes from rows that lie between two stray quotes.

A cell that starts with a quote and a later one that ends with 15" are, to any CSV parser, one
field. The rows between them would vanish with no error.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Self

from separatrix_server.cli.files.delimited.dialect import BadQuotes, DelimitedText, Record

# Round figures.
CHECKED_RECORDS = 1_000  # of those that span lines
_CHANCE_ONE_IN = 10  # among real line breaks, fewer than this look like rows by chance
_MANY_LINES = 4  # so many lines of prose hardly all have the table's number of separators
_INCHES = re.compile(r'\d"\s*$')
_RUNS = re.compile(r"(\d+)|[^\W\d]+")


def check_line_breaks(
    text: DelimitedText, checked: Sequence[Record], plain: Sequence[Record], breaks: int
) -> None:
    """Refuse the first records of several lines if each line is a row like those of `plain`.

    `breaks` is how many line breaks lie within quotes in all.
    """
    joined = {line for record in checked for line in range(record.line, record.last_line + 1)}
    numbered = enumerate(islice(text.lines(), checked[-1].last_line), 1)
    lines = {at: line for at, line in numbered if at in joined}
    if len(checked[0].fields) > 1:
        columns = [_Column.of(r.fields[at] for r in plain) for at in range(len(checked[0].fields))]
        doubtful = [r for r in checked if _holds_rows(r, lines, text.separator, columns)]
    else:
        doubtful = _doubtful_in_one_column(checked, lines, text)
    if len(doubtful) * _CHANCE_ONE_IN > len(checked):
        line, last_line, _ = doubtful[0]
        raise BadQuotes(
            f"{text.source}, line {line}: a quote opens here and closes on line {last_line}, which "
            "would make one row of lines that look like several. Pass --no-quotes if a quote is "
            "only a character, or --quotes if these lines are one row."
        )
    text.file.note(
        f"{text.source}: {breaks:,} line break(s) lie within quotes, and begin no new row."
    )


def _lines_of(record: Record, lines: Mapping[int, str]) -> list[str]:
    return [lines[at] for at in range(record.line, record.last_line + 1)]


def _doubtful_in_one_column(
    checked: Sequence[Record], lines: Mapping[int, str], text: DelimitedText
) -> list[Record]:
    """The records that may be several rows. With one column, only the quotes can tell."""
    end = checked[-1].last_line if len(checked) == CHECKED_RECORDS else None
    others = (line for at, line in enumerate(islice(text.lines(), end), 1) if at not in lines)
    quoted = [line for line in islice(others, CHECKED_RECORDS) if '"' in line]
    if not all(line.lstrip().startswith('"') for line in quoted):
        return list(checked)  # a writer that encloses fields leaves no quote outside one
    # With no sign of such a writer, a lone run of lines is more likely rows than a paragraph.
    is_lone = not quoted and len(checked) == 1 and '"' not in checked[0].fields[0]

    def is_doubtful(record: Record) -> bool:
        own = _lines_of(record, lines)
        is_run = len(own) > 2 and all(map(str.strip, own))
        return bool(_INCHES.search(own[-1])) or (is_lone and is_run)

    return list(filter(is_doubtful, checked))


def _shape(cell: str) -> str:
    """What the cells of one column tend to share: A17 and B2 are both a0, and -1.5 is 0."""
    shape = _RUNS.sub(lambda run: "0" if run[1] else "a", cell.strip())
    return shape if "a" in shape or "0" not in shape else "0"


class _Column(NamedTuple):
    """What the rows of one line show of a column."""

    shapes: set[str]
    categories: set[str]  # its values, if they recur

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        counts = Counter(map(str.strip, cells))
        recur = 2 * len(counts) <= counts.total()
        return cls(set(map(_shape, counts)), set(counts) if recur else set())

    def is_foreign(self, cell: str, own: str) -> bool:
        """Whether a cell is a new gap, category or non-number, beside the record's `own` cell."""
        shapes, shape = self.shapes | {_shape(own)}, _shape(cell)
        if shapes <= {"0", ""} or not shape:
            return shape not in shapes
        return bool(self.categories) and cell.strip() not in {*self.categories, own.strip()}


def _holds_rows(
    record: Record, lines: Mapping[int, str], separator: str, columns: Sequence[_Column]
) -> bool:
    """Whether each line of a record would be a row of the table, if quotes were characters."""
    own = (line.rstrip("\r\n") for line in _lines_of(record, lines))
    rows = [line.split(None if separator == " " else separator) for line in own if line.strip()]
    width = len(record.fields)
    if len(rows) < 2 or any(len(row) < width or any(row[width:]) for row in rows):
        return False
    others = [at for at, field in enumerate(record.fields) if not set(field) & set("\r\n")]
    if others and all(rows[0][at][:1] == '"' or rows[-1][at][:1] == '"' for at in others):
        return False  # the writer does enclose fields in quotes
    if separator == "\t" and others:
        # It is one cell if all that its quotes enclose would be foreign to the other columns.
        foreign = sum(
            columns[at].is_foreign(row[at], record.fields[at]) for row in rows for at in others
        )
        if foreign == (len(rows) - 1) * len(others):
            return False
    if len(rows) >= _MANY_LINES:
        return True
    cells = [(_shape(row[at]), columns[at].shapes) for row in rows for at in others]
    if separator == "\t":  # prose seldom has tabs, so it is enough that numbers stay numbers
        return not any(usual == {"0"} and "a" in shape for shape, usual in cells)
    prose = any(cell.startswith(" ") for row in rows for cell in row[1:])
    return not prose and all(shape in usual or not (shape and usual) for shape, usual in cells)
