"""A data set on disk: written chunk by chunk, and read as memory-mapped arrays.

Its folder holds `contents.json` and one raw file for each array.
"""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from xxhash import xxh3_128

from separatrix.table import Column, Table
from separatrix.v1 import data_pb2
from separatrix.wire.labels import CodedLabels
from separatrix.wire.lists import is_mostly_gaps, string_column
from separatrix_server.errors import Damaged, InvalidInput, OverLimit, quoted
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.storage.directory import sync
from separatrix_server.storage.examples import LabelledRows, decode_examples, decode_rows
from separatrix_server.storage.mapped import map_file, release

_EARLY_FLUSH_BYTES = 2**20
_MOST_ENTRIES = 2**31 - 1  # sparse indices are int32


def _describe(chunk: LabelledRows) -> dict[str, Any]:
    """What every chunk of one upload has in common."""
    rows = chunk.rows
    dense, labels = isinstance(rows, np.ndarray), chunk.labels.values.dtype
    return {
        "form": "table" if isinstance(rows, Table) else "dense" if dense else "sparse",
        "width": 0 if isinstance(rows, Table) else rows.shape[1],
        "element type": rows.dtype.name if isinstance(rows, np.ndarray) else "",
        "label type": "string" if labels.hasobject else labels.name,
        "use of weights": chunk.weights is not None,
    }


class DatasetWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._layout: dict[str, Any] = {}
        self._arrays: dict[str, tuple[str, int]] = {}  # each file's element type and length
        self._strings: dict[str, int] = {}
        self._names: set[str] = set()  # of a table's columns, in any chunk
        self._cells = 0
        self._digest = xxh3_128()
        self.rows = self.columns = self.size = 0

    @property
    def distinct_strings(self) -> int:
        return len(self._strings)

    def _write(self, name: str, array: Array) -> None:
        contents = np.ascontiguousarray(array).data
        self._digest.update(contents)
        with (self._folder / name).open("ab") as file:
            start = file.tell()
            file.write(contents)
            if array.nbytes >= _EARLY_FLUSH_BYTES and hasattr(os, "posix_fadvise"):
                # On pages not yet written this only starts the writing, so `finish` waits less.
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        self._arrays[name] = array.dtype.str, self._length(name) + array.size
        self.size += array.nbytes

    def _length(self, name: str) -> int:
        return self._arrays.get(name, ("", 0))[1]

    def _count_columns(self, table: Table) -> None:
        self._names.update(column.name for column in table.columns)
        self._cells += table.shape[0] * table.shape[1]
        joined = (self.rows + table.shape[0]) * len(self._names)
        if is_mostly_gaps(joined, self._cells):  # joining fills in the columns that a chunk lacks
            raise InvalidInput(
                f"the chunks have {len(self._names):,} different columns, and most lack most of "
                "them; send such data as a sparse matrix"
            )

    def _write_rows(self, chunk: LabelledRows, features: data_pb2.Features) -> None:
        rows = chunk.rows
        if isinstance(rows, Table):
            self._count_columns(rows)
            self._write("messages", np.frombuffer(features.SerializeToString(), np.uint8))
            self._write("message_ends", np.array([self._length("messages")]))
        elif isinstance(rows, np.ndarray):
            self._write("values", rows)
        else:
            before = self._length("values")
            if before + rows.nnz > _MOST_ENTRIES:
                raise OverLimit(f"a sparse data set holds at most {_MOST_ENTRIES:,} entries")
            self._write("row_starts", rows.indptr[1 if self.rows else 0 :] + np.int32(before))
            self._write("indices", rows.indices)
            self._write("values", rows.data)

    def _write_labels(self, labels: CodedLabels) -> None:
        if labels.values.dtype == object:
            known = self._strings
            codes = np.array([known.setdefault(s, len(known)) for s in labels.values], np.int32)
            labels = labels._replace(values=codes)
        self._write("labels", labels.expanded())

    def append(self, message: data_pb2.Examples) -> None:
        chunk = decode_examples(message, self.rows)
        layout = _describe(chunk)
        self._layout = self._layout or layout
        for what, value in layout.items():
            if value != self._layout[what]:
                raise InvalidInput(
                    f"the chunk at row {self.rows} differs from the first in its {what}: "
                    f"{value}, not {self._layout[what]}"
                )
        self._write_rows(chunk, message.features)
        self._write_labels(chunk.labels)
        if chunk.weights is not None:
            self._write("weights", chunk.weights)
        self.rows += chunk.rows.shape[0]
        self.columns = len(self._names) or chunk.rows.shape[1]

    def finish(self) -> None:
        contents = self._layout | {"arrays": self._arrays, "strings": list(self._strings)}
        self._digest.update(json.dumps(contents).encode())
        contents["digest"] = self._digest.hexdigest()
        (self._folder / "contents.json").write_text(json.dumps(contents))
        sync(*self._folder.iterdir(), self._folder, self._folder.parent)


def _alike(name: str, pieces: Sequence[Column | None], rows: int) -> list[Column | None]:
    """The pieces of a column as one kind, with None for those that hold only gaps.

    A chunk of records can lack a column, or hold only its gaps and so not show its kind. Lists
    that are not vectors when taken together become text, as they would in one chunk.
    """
    filled = [piece if piece and not piece.gaps().all() else None for piece in pieces]
    shapes = {(piece.kind, piece.values.shape[1:]) for piece in filled if piece}
    if vectors := [piece.values for piece in filled if piece and piece.kind == "vector"]:
        cells, values = rows * vectors[0].shape[1], sum(part.size for part in vectors)
        if len(shapes) > 1 or is_mostly_gaps(cells, values):
            filled = [_as_text(p) if p and p.kind == "vector" else p for p in filled]
    if len(kinds := sorted({piece.kind for piece in filled if piece})) > 1:
        raise InvalidInput(
            f"column {quoted(name)} is {' in one chunk and '.join(kinds)} in another"
        )
    return filled


def _as_text(vectors: Column) -> Column:
    rows = zip(vectors.values, vectors.gaps(), strict=True)
    return string_column(vectors.name, [None if gap else row for row, gap in rows])


def _join_absent(pieces: Sequence[Column | None], lengths: Sequence[int]) -> Array | None:
    if all(piece and piece.absent is None for piece in pieces):
        return None
    return np.concatenate(
        [
            piece.absent if piece and piece.absent is not None else np.full(length, piece is None)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
    )


def _join_column(name: str, pieces: Sequence[Column | None], lengths: Sequence[int]) -> Column:
    filled = _alike(name, pieces, sum(lengths))
    first = next(filter(None, filled), Column(name, "number", np.empty(0)))
    strings, shape = first.kind == "string", (sum(lengths), *first.values.shape[1:])
    values = np.full(shape, -1, np.int32) if strings else np.full(shape, np.nan)
    known: dict[str, int] = {}
    for piece, target in zip(filled, np.split(values, np.cumsum(lengths)), strict=False):
        if piece and strings:
            codes = [known.setdefault(word, len(known)) for word in piece.dictionary]
            target[:] = np.array([*codes, -1], np.int32)[piece.values]
        elif piece:
            target[:] = piece.values
    categorical = any(piece.categorical for piece in filled if piece)
    absent = _join_absent(pieces, lengths)
    return Column(name, first.kind, values, tuple(known), categorical, absent)


class _Pieces:
    """Keeps the chunks' columns until they are joined, in little more memory than the result."""

    def __init__(self, rows: int) -> None:
        self._numbers = defaultdict[str, Array](lambda: np.empty(rows))
        self._words: dict[str, str] = {}

    def kept(self, piece: Column, first_row: int) -> Column:
        if piece.kind == "string":  # one object for each word, however many chunks have it
            words = tuple(map(self._words.setdefault, piece.dictionary, piece.dictionary))
            return replace(piece, dictionary=words)
        if piece.kind == "vector":
            return piece
        # A column's pieces share one array, whose memory the next joined column can then reuse.
        values = self._numbers[piece.name][first_row : first_row + len(piece.values)]
        values[:] = piece.values
        return replace(piece, values=values)


def _join_tables(messages: Array, ends: Array, rows: int) -> Table:
    chunks, lengths, pieces, first_row = [], [], _Pieces(rows), 0
    for message in np.split(messages, ends[:-1]):
        table = decode_rows(data_pb2.Features.FromString(message.tobytes()))
        assert isinstance(table, Table)
        if len(ends) == 1:
            return table
        release(messages)
        chunks.append({column.name: pieces.kept(column, first_row) for column in table.columns})
        first_row += table.shape[0]
        lengths.append(table.shape[0])
        if len(chunks[-1]) < table.shape[1]:
            return table  # a repeated name, which the encoder refuses in its own words
    del pieces
    names = dict.fromkeys(name for chunk in chunks for name in chunk)
    return Table(
        tuple(_join_column(n, [chunk.pop(n, None) for chunk in chunks], lengths) for n in names)
    )


class StoredDataset:
    """A data set's folder, as arrays that map its files. Opening one reads no rows."""

    def __init__(self, folder: Path) -> None:
        try:
            self._contents = json.loads((folder / "contents.json").read_text())
            self._arrays = {
                name: map_file(folder / name, dtype, (length,))
                for name, (dtype, length) in self._contents["arrays"].items()
            }
        except (OSError, ValueError) as error:
            raise Damaged(f"the files of data set {folder.name} are missing or damaged") from error
        labels = self._arrays["labels"]
        strings = self._contents["strings"]
        self.labels = (
            CodedLabels(np.array(strings, object), labels) if strings else CodedLabels(labels)
        )
        self.weights: Array | None = self._arrays.get("weights")
        self.digest: str = self._contents["digest"]  # the same for the same upload
        self.form: str = self._contents["form"]
        self.width: int = self._contents["width"]  # 0 for a table
        self.size: int = sum(array.nbytes for array in self._arrays.values())

    def first_chunk(self) -> Table:
        """A table's first rows, for little work."""
        ends = self._arrays["message_ends"][:1]
        return _join_tables(self._arrays["messages"][: ends[0]], ends, self.labels.rows)

    def examples(self) -> LabelledRows:
        arrays, shape = self._arrays, (self.labels.rows, self.width)
        if self.form == "table":
            table = _join_tables(arrays["messages"], arrays["message_ends"], shape[0])
            return LabelledRows(table, self.labels, self.weights)
        if self.form == "dense":
            return LabelledRows(arrays["values"].reshape(shape), self.labels, self.weights)
        sparse = csr_array((arrays["values"], arrays["indices"], arrays["row_starts"]), shape)
        return LabelledRows(as_matrix(sparse), self.labels, self.weights)
