"""A table of predictions as CSV, TSV, xlsx, Parquet or JSON Lines. Text never becomes a formula."""

import io
import json
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from separatrix.values import as_text
from separatrix_server.cli.files.destination import replacing
from separatrix_server.cli.files.formats import format_of, suffix_of
from separatrix_server.cli.files.grid import contains, flattened, holds_text
from separatrix_server.cli.files.text import opener_of
from separatrix_server.cli.terminal import visible
from separatrix_server.errors import InvalidInput

Write: TypeAlias = Callable[[pa.Table], None]

# Round figures.
_BATCH_ROWS = 20_000  # held as Python values at once
_SPOOLED_BYTES = 1 << 24  # of printed output, past which it waits on disk for the command's end
_TEXT = pa.large_string()
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
# A signed number and a sign on its own are harmless.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?!([\d.,]+([eE][-+]?\d+)?|[-+]*)\s*\Z))")
# Some readers start a new row here, even within quotes.
_BARE_RETURN = re.compile("\r(?!\n)")


def check_output(path: Path, source: Path) -> None:
    if source.is_dir() and source.resolve() in path.resolve().parents:
        raise InvalidInput(f"{path} is in the input folder; name a file outside it")
    if path.is_file() and source.is_file() and path.samefile(source):
        raise InvalidInput(f"{path} is the input file; name another for the output")
    name = format_of(path)
    binary = name in ("xlsx", "parquet")
    if name in ("libsvm", "arff") or (
        binary and path.suffix.lower() not in (".xlsx", ".parquet", ".pq")
    ):
        raise InvalidInput(f"{path} cannot be written; use .csv, .tsv, .xlsx, .parquet or .jsonl")


@contextmanager
def writing(path: Path | None, as_json: bool = False) -> Iterator[Write]:
    """A function that takes one or more tables of a schema. Nothing appears if the block fails.

    A file's name chooses its format. With no path they are printed, as CSV or `as_json`.
    """
    if path is None:
        with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
            on_screen = sys.stdout.isatty()
            with _json(spool, True) if as_json else _csv(spool, ",", on_screen) as write:
                yield write
            spool.seek(0)
            shutil.copyfileobj(io.TextIOWrapper(spool, "utf-8", newline=""), sys.stdout)
        return
    name, suffix = format_of(path), suffix_of(path)
    with replacing(path) as draft, ExitStack() as stack:
        if name in ("xlsx", "parquet"):
            yield stack.enter_context(_workbook(draft) if name == "xlsx" else _parquet(draft))
            return
        file = stack.enter_context(opener_of(path)(draft, "wb"))
        if name == "jsonl":
            yield stack.enter_context(_json(file, array=suffix == ".json"))
        else:
            yield stack.enter_context(_csv(file, "\t" if suffix == ".tsv" else ","))


@contextmanager
def _parquet(path: Path) -> Iterator[Write]:
    import pyarrow.parquet

    with path.open("wb") as file, ExitStack() as stack:
        writer = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(file, table.schema)
            )
            writer.write_table(table)

        yield write


def _is_plain(column: pa.ChunkedArray, separator: str) -> bool:
    """Whether every text starts with a letter or a digit, and needs no quotes."""
    if any(contains(column, mark.encode()) for mark in f'"\r\n{separator}'):
        return False
    return bool(pc.all(pc.ascii_is_alnum(pc.utf8_slice_codeunits(column, 0, 1))).as_py())


@contextmanager
def _csv(file: IO[bytes], separator: str, on_screen: bool = False) -> Iterator[Write]:
    """A CSV writer. Arrow's own quotes every text, and the csv module is slow on many rows."""
    is_first = True

    def field(value: Any) -> str:
        text = str(value)
        if isinstance(value, str):
            text = _BARE_RETURN.sub("\n", "'" + text if _FORMULA.match(text) else text)
            text = visible(text) if on_screen else text
        needs_quotes = separator in text or '"' in text or "\n" in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    def fields(column: pa.ChunkedArray) -> pa.Array:
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return column.combine_chunks().cast(_TEXT)
        column = flattened(column)
        if holds_text(column) and not on_screen and _is_plain(column, separator):
            return column.combine_chunks().cast(_TEXT)
        coded = column.combine_chunks().dictionary_encode()
        return pa.array(map(field, coded.dictionary.to_pylist()), _TEXT).take(coded.indices)

    def write(table: pa.Table) -> None:
        nonlocal is_first
        if is_first:
            file.write(separator.join(map(field, table.column_names)).encode() + b"\n")
        is_first = False
        if table.num_rows:
            *columns, last = (fields(column).fill_null("") for column in table.columns)
            nothing, between, end = (pa.scalar(text, _TEXT) for text in ("", separator, "\n"))
            if not columns:  # an empty line would be no row
                last = pc.if_else(pc.equal(last, nothing), pa.scalar('""', _TEXT), last)
            last = pc.binary_join_element_wise(last, nothing, end)
            lines = pc.binary_join_element_wise(*columns, last, between)
            _, offsets, data = lines.buffers()
            file.write(data[: memoryview(offsets).cast("q")[len(lines)]])

    yield write


@contextmanager
def _json(file: IO[bytes], array: bool) -> Iterator[Write]:
    count = 0

    def write(table: pa.Table) -> None:
        nonlocal count
        names = table.column_names
        for row in _rows(table):
            line = json.dumps(dict(zip(names, row, strict=True)), default=str)
            file.write(f"{(',' if count else '[') if array else ''}{line}\n".encode())
            count += 1

    yield write
    if array:
        file.write(b"]\n" if count else b"[]\n")


def _rows(table: pa.Table) -> Iterator[list[Any]]:
    for batch in table.to_batches(_BATCH_ROWS):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield [None if isinstance(v, float) and not math.isfinite(v) else v for v in row]


@contextmanager
def _workbook(path: Path) -> Iterator[Write]:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet, row = workbook.add_worksheet("predictions"), 0

        def write(table: pa.Table) -> None:
            nonlocal row
            if max(row, 1) + table.num_rows > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
                raise InvalidInput("so many rows or columns do not fit on a sheet; write a CSV")
            for values in chain([] if row else [table.column_names], _rows(table)):
                _write_cells(sheet, row, values)
                row += 1

        yield write


def _write_cells(sheet: Any, row: int, values: list[Any]) -> None:
    for column, value in enumerate(values):
        # A sheet keeps 15 digits of a number.
        if isinstance(value, float | None) or (isinstance(value, int) and abs(value) < 1e15):
            sheet.write(row, column, value)
        elif sheet.write_string(row, column, as_text(value)):
            raise InvalidInput(f"row {row} has more text than a cell holds; write a CSV")
