"""A file as the rows that a command sends: labelled examples, or rows to predict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from separatrix.values import as_text
from separatrix_server.cli.files.blocks import Blocks
from separatrix_server.cli.files.conversion import TableReader
from separatrix_server.cli.files.formats import InputFile
from separatrix_server.cli.files.grid import Grid, blank, flattened
from separatrix_server.cli.files.inputs import Expectations, Inputs, sparse_inputs, table_inputs
from separatrix_server.cli.files.labels import read_labels
from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput

_UNLABELLED = "row(s) with no label"
_NO_CELLS = pa.chunked_array([], pa.string())


@dataclass(frozen=True)
class Batch:
    """The good rows of a block. Its grid has all of the file's columns, and knows the bad rows."""

    X: Any  # a Table, an ndarray or a CSR matrix
    grid: Grid
    labels: NDArray[Any] | None = None
    weights: NDArray[np.float64] | None = None

    def keep_rows(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        labels, weights = (None if a is None else a[kept] for a in (self.labels, self.weights))
        grid = self.grid.keep_rows(kept)
        return replace(self, X=self.X[kept], grid=grid, labels=labels, weights=weights)

    def without_bad_rows(self) -> Self:
        return self.keep_rows(self.grid.set_aside()) if self.grid.bad else self


def id_texts(column: pa.ChunkedArray) -> list[str]:
    """Ids as they are written, so that 007 stays 007, but without the spaces around them."""
    return [as_text(value).strip() for value in flattened(column).to_pylist()]


def _refuse_missing_ids(grid: Grid, at: int) -> None:
    grid.refuse(blank(grid.columns[at]).nonzero()[0], "the id is missing", at)


class QueryReader:
    """Rows to predict. Threads may `read` the `blocks` at once."""

    def __init__(
        self,
        file: InputFile,
        expected: Expectations,
        carry: Sequence[str] = (),
        ids: str | None = None,
    ) -> None:
        """`carried` has the positions of `ids` and `carry`, and `id_column` that of `ids`."""
        carry, self.id_column = [ids, *carry] if ids else carry, None
        self._file = file  # which may be a copy that lasts only as long as this
        blocks = file.blocks(list(expected.columns))
        first = blocks.first
        if not first.names and not len(first.lines):  # no records, and so no names
            columns = (_NO_CELLS,) * len(carry)
            self.blocks = blocks.map(lambda grid: replace(grid, names=(*carry,), columns=columns))
            self.carried = list(range(len(carry)))
            self._inputs = Inputs(lambda grid: np.empty((0, 1)), dict)
            return
        is_sparse = first.pairs is not None
        self.blocks = blocks if is_sparse else _trimmed(blocks, expected.inputs or 1)
        first = self.blocks.first
        self.carried = list(dict.fromkeys(map(first.find, carry)))
        self.id_column = self.carried[0] if ids else None
        if is_sparse:
            self._inputs = sparse_inputs(blocks, file.options, expected)
            return
        # A carried column is also a feature, unless the model has no place for it.
        by_position = not (expected.columns and first.has_header)
        spare = by_position and len(first.names) - len(self.carried) == expected.inputs
        aside = self.carried if spare else []
        self._inputs = table_inputs(self.blocks, aside, file.options, expected, every_key=True)

    def read(self, grid: Grid) -> Batch:
        for carried in self.carried:
            grid.check_readable(carried)
        if self.id_column is not None:
            _refuse_missing_ids(grid, self.id_column)
        return Batch(self._inputs.read(grid), grid).without_bad_rows()


class _LabelReader:
    """The blocks of a file that has labels, and the way to read those."""

    def __init__(
        self, file: InputFile, labelling: LabelOptions, expected: Expectations, to_fit: bool = False
    ) -> None:
        self._file, self._labelling, self._expected = file, labelling, expected
        blocks, self.target = self._table()
        self._names = blocks.first.names
        if to_fit:
            blocks.first.check()
        if labelling.skip_unlabelled:
            blocks = self._labelled_only(blocks.as_source())
        if to_fit:
            self.check_rows(len(blocks.first.lines), blocks.first.skipped)
        self.blocks = blocks.as_source()
        self._read_labels = self._label_reader(self.blocks)

    def _table(self) -> tuple[Blocks, int]:
        """The rows that are not empty, and the position of their labels."""
        file, labelling, expected = self._file, self._labelling, self._expected
        if file.format == "libsvm":
            if labelling.weight is not None:
                raise InvalidInput(
                    f"--weight names a column, and the LIBSVM file {file.source} has none"
                )
            return file.blocks([]), 0
        if labelling.target is None:
            raise InvalidInput(
                f"pass --target with the column of {file.source} that holds the labels, "
                "or --format libsvm if it is a LIBSVM file"
            )
        blocks = file.blocks([labelling.target, *expected.columns, *expected.split_columns])
        blocks = _trimmed(blocks, 1 + (expected.inputs or 0))
        blocks = blocks.map(lambda grid: grid.skipping(grid.empty_rows(), "empty row(s)"))
        if blocks.is_whole and not len(blocks.first.lines):
            blocks.first.check()
            raise _no_rows(blocks.first.source, blocks.first.names)
        return blocks, blocks.first.find(labelling.target)

    def check_rows(self, count: int, skipped: Mapping[str, int]) -> None:
        """Refuse a file that has turned out to have no rows, once those were skipped."""
        source = self._file.source
        if not count and _UNLABELLED in skipped:
            raise InvalidInput(f"{source}: the column {self._names[self.target]!r} holds no labels")
        if not count:
            raise _no_rows(source, self._names)

    def _label_reader(
        self, blocks: Blocks
    ) -> Callable[[Grid], tuple[NDArray[Any], NDArray[np.bool_]]]:
        """A function that gives each row of a block a label, and tells which really have one."""
        classes = self._expected.classes
        if not self._expected.regression:
            options, whole = self._labelling, blocks.is_whole
            return lambda grid: read_labels(grid, self.target, options, classes, whole)
        reader = TableReader(blocks.select([self.target]), ["number"], self._file.options)

        def read_numbers(grid: Grid) -> tuple[NDArray[Any], NDArray[np.bool_]]:
            numbers = reader.read(grid).columns[0].values
            return numbers, ~np.isnan(numbers)

        return read_numbers

    def _labelled_only(self, blocks: Blocks) -> Blocks:
        read = self._label_reader(blocks)

        def labelled(grid: Grid) -> Grid:
            lacking = ~read(grid)[1] & ~np.isin(grid.lines, list(grid.bad))
            return grid.skipping(lacking, _UNLABELLED)

        return blocks.map(labelled)

    def _labels(self, grid: Grid) -> NDArray[Any]:
        labels, present = self._read_labels(grid)
        problem = "the label is missing. --skip-unlabelled leaves out the rows that have none."
        grid.refuse((~present).nonzero()[0], problem, self.target)
        return labels


class FeedbackReader(_LabelReader):
    """Ids with their true labels."""

    def __init__(
        self, file: InputFile, labelling: LabelOptions, expected: Expectations, ids: str
    ) -> None:
        if labelling.weight is not None:
            raise InvalidInput("feedback has no weights, so leave out --weight")
        super().__init__(file, labelling, replace(expected, columns={ids: "category"}, inputs=1))
        self._ids = self.blocks.first.find(ids)
        if self._ids == self.target:
            raise InvalidInput("--id and --target name the same column")

    def read(self, grid: Grid) -> tuple[list[str], NDArray[Any]]:
        grid.check_readable(self._ids)
        _refuse_missing_ids(grid, self._ids)
        labels = self._labels(grid)
        grid.check()
        return id_texts(grid.columns[self._ids]), labels


class LabelledReader(_LabelReader):
    """Labelled rows. Threads may `read` the `blocks` at once."""

    def __init__(
        self, file: InputFile, labelling: LabelOptions, expected: Expectations, to_fit: bool = False
    ) -> None:
        super().__init__(file, labelling, expected, to_fit)
        blocks, aside = self.blocks, [self.target]
        self._weight = None if labelling.weight is None else blocks.first.find(labelling.weight)
        if self._weight is not None:
            aside.append(self._weight)
            self._weights = TableReader(blocks.select([self._weight]), ["number"], file.options)
        if blocks.first.pairs is not None:
            self.inputs = sparse_inputs(blocks, file.options, expected)
        else:
            self.inputs = table_inputs(blocks, aside, file.options, expected, not to_fit)

    def read(self, grid: Grid) -> Batch:
        labels, weights = self._labels(grid), None
        if self._weight is not None:
            weights = self._weights.read(grid).columns[0].values
            problem = "a weight must be a number that is not negative"
            grid.refuse((~(weights >= 0)).nonzero()[0], problem, self._weight)
        return Batch(self.inputs.read(grid), grid, labels, weights).without_bad_rows()


@dataclass(frozen=True)
class LabelledFile:
    X: Any  # a Table, an ndarray or a CSR matrix
    labels: NDArray[Any]
    places: Grid  # where each row is in the file
    weights: NDArray[np.float64] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)  # what later files must be read by


def read_labelled(
    path: Path, options: FileOptions, labelling: LabelOptions, expected: Expectations
) -> LabelledFile:
    """All the rows of a fit."""
    reader = LabelledReader(InputFile(path, options, whole=True), labelling, expected, to_fit=True)
    batch = reader.read(reader.blocks.first)
    batch.grid.check()
    assert batch.labels is not None
    report_skipped(batch.grid.source, batch.grid.skipped)
    places = batch.grid.select([])
    return LabelledFile(batch.X, batch.labels, places, batch.weights, reader.inputs.tags())


def _no_rows(source: str, names: Sequence[str]) -> InvalidInput:
    return InvalidInput(f"{source} {'has a header but no rows' if len(names) > 1 else 'is empty'}")


def report_skipped(source: str, skipped: Mapping[str, int]) -> None:
    for what, count in skipped.items():
        note(f"{source}: skipped {count} {what}.")


def _trimmed(blocks: Blocks, least: int) -> Blocks:
    """The blocks without the empty last columns of a headerless file, down to `least` columns."""
    width = len(blocks.first.names)
    while not blocks.first.has_header and width > least:
        if not all(blank(grid.columns[width - 1]).all() for grid in blocks):
            break
        width -= 1
    return blocks.select(range(width)).as_source()
