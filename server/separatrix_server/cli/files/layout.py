"""Where the table is in a grid of cells: its titles, its header and its edges."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from separatrix_server.cli.files.cells import Cells, blank, spelled
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput
from separatrix_server.features.spelling import MISSING_WORDS, normal_name

HEAD_ROWS = 100
_NUMBER_OR_DATE = re.compile(r"[-+−]?[.,]?\d[\d\s.,:/'+-]*(?:[et][\d.:+-]+z?)?")
_TOTALS = ("total", "totals", "sum", "grand total")

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    top: int  # the table's first row, be it the header or data
    header: tuple[str, ...] | None

    @property
    def first_data_row(self) -> int:
        return self.top + (self.header is not None)


def find_layout(head: Sequence[Row], expected: Collection[str], header: bool | None) -> Layout:
    """Read the first rows of a grid, none of them empty. `expected` names should be in a header."""
    rows = [[normal_name(cell) for cell in row] for row in head]
    wanted = {normal_name(name) for name in expected}
    filled = [sum(map(bool, row)) for row in rows]
    wide = [2 * count > max(filled) for count in filled]
    words = {name for name in wanted if len(wanted) > 1 or not _is_figure(name)}
    top = max(range(len(rows)), key=lambda at: (len(words.intersection(rows[at])), wide[at]))
    if any(_is_figure(cell) for cell in words.intersection(rows[top])) and words - set(rows[top]):
        top = wide.index(True)  # a number among the data happened to be the name of a column
    if header is None:
        header = _names_columns(rows[top], rows[top + 1 :], words)
    if header:
        names = [" ".join(cell.split()) for cell in head[top]]
        while not names[-1]:
            names.pop()
        return Layout(top, tuple(names))
    is_data = (
        is_wide or any(map(_is_figure, row)) for is_wide, row in zip(wide, rows, strict=True)
    )
    return Layout(next(at for at, found in enumerate(is_data) if found), None)


def _is_figure(cell: str) -> bool:
    return _NUMBER_OR_DATE.fullmatch(cell) is not None


def _names_columns(row: Row, below: Sequence[Row], wanted: set[str]) -> bool:
    """Whether a row is a header rather than the first row of data."""
    counts_columns = len(row) > 3 and list(row) == [str(at) for at in range(len(row))]
    if counts_columns or (len(wanted) > 1 and wanted <= set(row)):
        return True
    recurs = False
    for at, cell in enumerate(row):
        if not cell or cell in MISSING_WORDS or _is_figure(cell):
            continue
        under = [r[at] for r in below if at < len(r) and r[at] and r[at] not in MISSING_WORDS]
        if under and all(map(_is_figure, under)):
            return True
        recurs |= cell in under
    named = not wanted.isdisjoint(row)
    return named and not recurs if any(map(_is_figure, row)) else named or not recurs


def frame(grid: Cells, layout: Layout) -> Cells:
    """Name the columns of the rows under a header, and drop the emptiness around them."""
    header = layout.header or ()
    if layout.top:
        note(f"{grid.source}: skipped {layout.top} title row(s) above the table.")
    if not len(grid.lines):
        raise InvalidInput(f"{grid.source} has a header but no rows")
    unnamed = [at for at in range(len(grid.columns)) if at >= len(header) or not header[at]]
    used = {at: ~blank(grid.columns[at]) for at in unnamed}
    unused = [at for at in unnamed if not used[at].any()]
    if header:
        for at in sorted(used.keys() - unused):
            if at >= len(header):
                row = int(used[at].argmax())
                raise InvalidInput(
                    f"{grid.where(row)}: {spelled(grid.columns[at][row].as_py())!r} is beyond the "
                    f"header's {len(header)} columns"
                )
    else:
        # Without names a column is known by its position, so only trailing ones can go.
        unused = [at for at in unused if at > max(used.keys() - unused)]
    names = (f"column_{at + 1}" if at in used else header[at] for at in range(len(grid.columns)))
    cells = replace(grid, names=tuple(names), has_header=bool(header)).without(unused)
    _refuse_totals(cells := _without_last_empty_rows(cells))
    return cells


def _without_last_empty_rows(cells: Cells) -> Cells:
    used = np.flatnonzero(~cells.empty_rows())
    if not len(used):
        raise InvalidInput(f"{cells.source} has a header but no rows")
    return cells.rows(np.arange(len(cells.lines)) <= used[-1])


def _refuse_totals(cells: Cells) -> None:
    first = cells.columns[0]
    last = spelled(first[-1].as_py())
    if normal_name(last) in _TOTALS and first.to_pylist().count(last) == 1 and len(cells.names) > 1:
        raise InvalidInput(f"{cells.where(-1)}: {last!r} begins a row of totals. Remove the row.")
