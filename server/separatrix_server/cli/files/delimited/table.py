"""Delimited text as blocks of rows: where the table is, and how its quotes are meant."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from separatrix_server.cli.files.blocks import Blocks, read_ahead
from separatrix_server.cli.files.delimited.dialect import (
    BadQuotes,
    DelimitedText,
    Record,
    find_separator,
    unescaped,
)
from separatrix_server.cli.files.delimited.fields import (
    IrregularRows,
    RowFormat,
    is_about_quotes,
    read_regular,
)
from separatrix_server.cli.files.delimited.quotes import CHECKED_RECORDS, check_line_breaks
from separatrix_server.cli.files.grid import Grid
from separatrix_server.cli.files.layout import Layout, apply_layout, find_layout
from separatrix_server.cli.files.options import FileOptions
from separatrix_server.cli.files.text import TextFile
from separatrix_server.errors import InvalidInput

_FRACTION = re.compile(r"[-+]?\d*\.\d+")


def read_delimited(file: TextFile, options: FileOptions, expected: Collection[str]) -> Blocks:
    quoted = options.quotes is not False
    text = DelimitedText(file, unescaped(file) if quoted else bytes, quoted=quoted)
    text = replace(text, separator=find_separator(text, options.separator, expected))
    first = next(text.lines(), "")
    may_be_unquoted = text.separator == "\t" and "\t" in first and first[0] != '"'
    if options.quotes is not None or not may_be_unquoted:
        return apply_layout(*_read_rows(text, options, expected), expected)
    try:
        blocks, layout = _read_rows(text, options, expected)
        has_quotes = any(b'"' in chunk.data for chunk in file.chunks())
        if not (has_quotes and any(any(map(is_about_quotes, g.bad.values())) for g in blocks)):
            return apply_layout(blocks, layout, expected)
    except BadQuotes:
        pass
    # Many programs write TSV with no quoting at all.
    file.note(
        f"{file.source}: its quotes do not seem to enclose fields, so each is read as a plain "
        "character. --quotes overrules that."
    )
    return apply_layout(*_read_rows(replace(text, quoted=False), options, expected), expected)


def _read_rows(
    text: DelimitedText, options: FileOptions, expected: Collection[str]
) -> tuple[Blocks, Layout]:
    if not (head := text.head()):
        raise InvalidInput(f"{text.source} is empty")
    places = [f"{text.source}, line {record.line}" for record in head]
    layout = find_layout([record.fields for record in head], places, expected, options.header)
    records = head[layout.first_data_row :]
    rows = [record.fields for record in records]
    if layout.header:
        layout = _with_row_names(layout, rows)
        header = head[layout.top]
        start = header.last_line + 1
        if header.last_line > header.line and not options.quotes:
            check_line_breaks(text, [header], [], header.last_line - header.line)
    else:
        start = head[layout.top - 1].last_line + 1 if layout.top else text.first_line
    width = len(layout.header or rows[0])
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else width
    form = RowFormat(text, layout.named_width or width, width, usual)
    evened = (r._replace(fields=(r.fields + [""] * width)[:width]) for r in records)
    plain = None if options.quotes else [r for r in evened if r.last_line == r.line]
    return Blocks.of(partial(_grids, form, start, plain)), layout


def _with_row_names(layout: Layout, rows: Sequence[list[str]]) -> Layout:
    """The layout with a blank name for R's row names, if its header is one field short of them."""
    header = layout.header or ()
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return layout
    names = {row[0] for row in rows}
    filled = sum(bool(row[-1].strip()) for row in rows)  # not just a separator after each row
    if len(names) < len(rows) or 2 * filled <= len(rows) or any(map(_FRACTION.fullmatch, names)):
        return layout
    return replace(layout, header=("", *header))


def _grids(form: RowFormat, line: int, plain: Sequence[Record] | None) -> Iterator[Grid]:
    """The rows from this line on. Records of several lines are compared with the `plain` ones."""
    unfinished, spanning, breaks = b"", list[Record](), 0
    chunks = form.text.chunks(line)
    for chunk, regular in read_ahead(lambda each: (each, read_regular(form, each.data)), chunks):
        if regular and not unfinished:
            grid, count = regular
        else:
            rows = IrregularRows(form, unfinished + chunk.data, chunk.is_last)
            grid, count, unfinished = rows.grid, rows.count, rows.unfinished
            breaks += sum(last - first for first, last, _ in rows.spanning)
            checked = rows.spanning[: CHECKED_RECORDS - len(spanning)]
            spanning += [Record(line + first, line + last, own) for first, last, own in checked]
        if chunk.is_last and spanning and plain is not None:
            check_line_breaks(form.text, spanning, plain, breaks)
        yield replace(grid.after(line), progress=chunk.progress)
        line += count
