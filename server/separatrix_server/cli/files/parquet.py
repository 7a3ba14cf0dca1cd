"""A Parquet file, or a folder of them as Spark, Dask and Arrow write it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from pyarrow.fs import FileSelector, LocalFileSystem

from separatrix_server.cli.files.blocks import Blocks
from separatrix_server.cli.files.grid import Grid
from separatrix_server.errors import InvalidInput

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})")
_DIGITS = re.compile(r"(\d+)")
_BUFFER_BYTES = 1 << 16  # for each column. With none, Arrow reads a whole row group at once


class _Part(NamedTuple):
    path: Path
    source: str
    partition: dict[str, str | None]  # from folders such as year=2024


def read_parquet(path: Path, source: str, block_bytes: int | None) -> Blocks:
    parts = _parts(path) if path.is_dir() else [_Part(path, source, {})]
    schema = _schema(parts, source)
    if block_bytes:
        return Blocks.of(lambda: _grids(parts, schema, block_bytes))
    return Blocks.of(lambda: [_joined(list(_grids(parts, schema, None)), source)])


def _parts(folder: Path) -> list[_Part]:
    """A folder's data files, in the order of their names, with part.2 before part.10."""
    # `Path.rglob` would silently pass over a linked subfolder, and one that cannot be read.
    root, parts = folder.resolve(), []
    found = LocalFileSystem().get_file_info(FileSelector(str(root), recursive=True))
    files = (folder / Path(entry.path).relative_to(root) for entry in found if entry.is_file)
    for path in sorted(files, key=_natural_order):
        *above, _ = names = path.relative_to(folder).parts
        if not any(name[0] in "._" and "=" not in name for name in names):
            pairs = (map(unquote, name.split("=", 1)) for name in above if "=" in name)
            partition = {key: None if value == _NULL_PARTITION else value for key, value in pairs}
            parts.append(_Part(path, str(path), partition))
    if not parts:
        raise InvalidInput(f"the folder {folder} holds no Parquet files")
    return parts


def _natural_order(path: Path) -> list[Any]:
    return [int(run) if at % 2 else run for at, run in enumerate(_DIGITS.split(str(path)))]


@contextmanager
def _opened(part: _Part) -> Iterator[pyarrow.parquet.ParquetFile]:
    # Given a name instead of an open file, Arrow would take "s3:..." for a URL.
    with part.path.open("rb") as file:
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InvalidInput(f"{part.source} cannot be read as Parquet: {error}") from None


def _schema(parts: Sequence[_Part], source: str) -> pa.Schema:
    """Every file's columns, each in a type that holds them all, and then the partitions'."""
    schemas: list[pa.Schema] = []
    for part in parts:
        with _opened(part) as file:
            if file.schema_arrow not in schemas[-1:]:
                schemas.append(file.schema_arrow)
    try:
        fields = (
            pa.unify_schemas(schemas, promote_options="permissive") if schemas[1:] else schemas[0]
        )
    except pa.ArrowException as error:
        raise InvalidInput(f"the files of {source} do not hold one table: {error}") from None
    # pandas stores a frame's unnamed index as a column.
    kept = [field for field in fields if not field.name.startswith("__index_level_")]
    for key in dict.fromkeys(key for part in parts for key in part.partition):
        if key not in fields.names:
            whole = all(_WHOLE_NUMBER.fullmatch(part.partition.get(key) or "0") for part in parts)
            kept.append(pa.field(key, pa.int64() if whole else pa.string()))
    return pa.schema(kept)


def _grids(parts: Sequence[_Part], schema: pa.Schema, block_bytes: int | None) -> Iterator[Grid]:
    for index, part in enumerate(parts):
        with _opened(part) as file:
            done, count = 0, file.metadata.num_rows
            for table in _tables(file, block_bytes):
                grid = _grid(table, part, schema, done)
                done += table.num_rows
                yield replace(grid, progress=(index + done / max(1, count)) / len(parts))


def _tables(file: pyarrow.parquet.ParquetFile, block_bytes: int | None) -> Iterator[pa.Table]:
    facts = file.metadata
    stored = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
    size = max(stored, 8 * facts.num_columns * facts.num_rows)
    if block_bytes is None or size <= block_bytes:
        yield file.read()
        return
    for batch in file.iter_batches(max(1, facts.num_rows * block_bytes // size)):
        yield pa.Table.from_batches([batch])


def _grid(table: pa.Table, part: _Part, schema: pa.Schema, done: int) -> Grid:
    count, own = table.num_rows, dict[str, list[pa.ChunkedArray]]()  # a name may be repeated
    for name, column in zip(table.column_names, table.columns, strict=True):
        own.setdefault(name, []).append(column)
    columns, absent = [], {}
    for field in schema:
        if own.get(field.name):
            column = own[field.name].pop(0)
        elif field.name in part.partition:
            column = pa.chunked_array([pa.repeat(pa.scalar(part.partition[field.name]), count)])
        else:
            column, absent[field.name] = pa.chunked_array([pa.nulls(count)]), np.ones(count, bool)
        columns.append(column if column.type == field.type else column.cast(field.type))
    rows = np.arange(done + 1, done + count + 1)
    names = tuple(schema.names)
    return Grid(part.source, names, tuple(columns), rows, "row", typed=True, absent=absent)


def _joined(grids: Sequence[Grid], source: str) -> Grid:
    """Several files as one table, whose rows are counted through them all."""
    if len(grids) == 1:
        return grids[0]
    columns = tuple(
        pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        for parts in zip(*(grid.columns for grid in grids), strict=True)
    )
    absent = {
        name: np.concatenate([np.full(len(grid.lines), name in grid.absent) for grid in grids])
        for name in {name for grid in grids for name in grid.absent}
    }
    rows = np.arange(1, sum(len(grid.lines) for grid in grids) + 1)
    return replace(grids[0], source=source, columns=columns, lines=rows, absent=absent)
