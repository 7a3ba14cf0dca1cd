"""Sends a file's blocks to a model, several at once, and deals with the rows that are bad."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from separatrix.errors import InvalidArgument
from separatrix.table import Table
from separatrix_server.cli.files.blocks import read_ahead
from separatrix_server.cli.files.grid import Grid, RefusedCell
from separatrix_server.cli.files.reading import Batch, LabelledReader, QueryReader
from separatrix_server.cli.files.writing import writing
from separatrix_server.cli.terminal import note

if TYPE_CHECKING:
    from separatrix import Classification, Model

T = TypeVar("T")

# The server names one bad cell at a time, so after a refusal the rows go in halves, down to about
# so many: a call then takes little longer than it would for one row.
_FEW_ROWS = 64
_REJECTS = pa.schema(
    {"file": "string", "line": "int64", "column": "string", "reason": "string", "row": "string"}
)


class Scoring(Generic[T]):
    """Iterating gives what `ask` makes of each run of good rows, in order. It runs in threads."""

    def __init__(
        self,
        reader: QueryReader | LabelledReader,
        ask: Callable[[Batch], T],
        rejects: Path | None,
    ) -> None:
        self._reader, self._ask, self._rejects = reader, ask, rejects
        self.rows = self.rejected = 0
        self.skipped = Counter[str]()

    def __enter__(self) -> "Scoring[T]":
        """The file of rejects appears only if the block succeeds."""
        with ExitStack() as stack:
            self._write = self._rejects and stack.enter_context(writing(self._rejects))
            self._show = stack.enter_context(_progress_bar(not self._reader.blocks.is_whole))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)
        if self.rejected and not exception[0]:
            note(f"Set {self.rejected:,} bad row(s) aside in {self._rejects}")

    def __iter__(self) -> Iterator[T]:
        with closing(read_ahead(self._score, self._reader.blocks)) as scored:
            for grid, rows, results in scored:
                if not self._write:
                    grid.check()
                elif grid.bad or not self.rows:
                    self._write(_rejected(grid))
                self.rows, self.rejected = self.rows + rows, self.rejected + len(grid.bad)
                self.skipped.update(grid.skipped)
                yield from results
                self._show(grid.progress, self.rows)

    def _score(self, grid: Grid) -> tuple[Grid, int, list[T]]:
        waiting, rows, results = [self._reader.read(grid)], 0, []
        while waiting and (self._rejects or not grid.bad):
            if not (count := len((batch := waiting.pop()).grid.lines)):
                continue
            try:
                results.append(self._ask(batch))
                rows += count
            except InvalidArgument as error:
                if not (cell := RefusedCell.of(error)) or cell.row >= count:
                    raise
                waiting += reversed(_halves(_without(batch, cell)))
        return grid.select([]), rows, results


def _without(batch: Batch, cell: RefusedCell) -> Batch:
    """The rows but for those that hold the text which the server refused."""
    columns = batch.X.columns if isinstance(batch.X, Table) else ()
    codes = next((c.values for c in columns if c.name == cell.column and c.kind == "string"), None)
    rows = [cell.row] if codes is None else np.flatnonzero(codes == codes[cell.row])
    batch.grid.refuse(rows, cell.problem, str(cell.column))
    return batch.without_bad_rows()


def _halves(batch: Batch) -> list[Batch]:
    if (count := len(batch.grid.lines)) <= _FEW_ROWS:
        return [batch]
    is_first = np.arange(count) < count // 2
    return [batch.keep_rows(is_first), batch.keep_rows(~is_first)]


def _rejected(grid: Grid) -> pa.Table:
    lines = sorted(grid.bad)
    rows = [grid.bad[line] for line in lines]
    fields = [row.column for row in rows], [row.problem for row in rows], [row.text for row in rows]
    return pa.table([[grid.source] * len(lines), lines, *fields], schema=_REJECTS)


def to_send(X: Any, version: "Model") -> Any:
    """The rows, as a matrix if they are just a model's numbers: a server reads that at once."""
    if not isinstance(X, Table) or len(X.columns) != len(version.columns):
        return X
    if any(column.kind != "number" for column in X.columns):
        return X
    if any(column.type != "number" for column in version.columns):
        return X
    return np.array([column.values for column in X.columns]).T


def counts_of(answer: "Classification") -> Counter[str]:
    """What a command tells of its answers as a whole."""
    flagged = {"ambiguous": int(answer.ambiguous.sum()), "unsure": int(answer.unsure.sum())}
    return Counter(
        filled=answer.filled, unseen=answer.unseen, unreadable=answer.unreadable, **flagged
    )


@contextmanager
def _progress_bar(is_long: bool) -> Iterator[Callable[[float, int], None]]:
    """A function that shows the share of the file and the rows that are done, on a terminal."""
    if not (is_long and sys.stderr.isatty()):
        yield lambda share, rows: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda share, rows: bar.update(task, completed=share, description=f"{rows:,} rows")
