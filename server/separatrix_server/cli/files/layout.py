"""Where the table is in a grid of cells: its titles, its header and its edges."""

import re
from bisect import bisect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.names import normal_name
from separatrix.values import as_text
from separatrix_server.cli.files.blocks import Blocks, once
from separatrix_server.cli.files.grid import Grid, blank, holds_text
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput
from separatrix_server.features.parsing import MISSING_WORDS

HEAD_ROWS = 100  # in which the header and the separator are looked for. A round figure
_HEAD_CELLS = 20_000  # which tell as much in a few wide rows as in many narrow ones
_NUMBER_OR_DATE = re.compile(r"[-+−]?[.,]?\d[\d\s.,:/'+-]*(?:[et][\d.:+-]+z?)?")
_MADE_UP = re.compile(r"column_\d+")
_TOTALS = ("total", "totals", "sum", "grand total")

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    top: int  # the table's first row, be it the header or data
    header: tuple[str, ...] | None  # a name may be blank

    @property
    def named_width(self) -> int:
        """The number of columns up to the last that has a name."""
        return max((at + 1 for at, name in enumerate(self.header or ()) if name), default=0)

    @property
    def first_data_row(self) -> int:
        return self.top + (self.header is not None)


def find_layout(
    head: Sequence[Row], places: Sequence[str], expected: Collection[str], header: bool | None
) -> Layout:
    """Read the first rows of a grid, none of them empty. `expected` names should be in a header.

    `places` says where each row is, for messages.
    """
    enough = bisect(list(accumulate(len(row) - row.count("") for row in head)), _HEAD_CELLS)
    rows = [[normal_name(cell) for cell in row] for row in head[: enough + 3]]
    filled = [sum(map(bool, row)) for row in rows]
    comments = [row[0].startswith("#") and len(row) != len(rows[-1]) for row in rows]
    wide = [
        2 * n > max(filled) and not comment for n, comment in zip(filled, comments, strict=True)
    ]
    wanted = set(map(normal_name, expected))
    if any(map(_is_number_or_date, wanted)) and not (
        len(wanted) > 1 and any(map(wanted.issubset, rows))
    ):
        # A lone number is more likely a position, and would be found among the data.
        wanted = {name for name in wanted if not _is_number_or_date(name)}
    top = max(range(len(rows)), key=lambda at: (len(wanted.intersection(rows[at])), wide[at]))
    if header is False or not (header or _is_header(rows[top], rows[top + 1 :], wanted)):
        titles = (_is_title(row, rows[at + 1 :], header is None) for at, row in enumerate(rows))
        return Layout(next(at for at, title in enumerate(titles) if not title), None)
    for at in range(top):
        if wide[at] and _is_like(rows[at], rows[top + 1 :]):
            raise InvalidInput(
                f"{places[at]} looks like a row of the table, but lies above its header "
                f"({places[top]}). Move the header up, or pass --no-header if there is none."
            )
    return Layout(top, tuple(" ".join(cell.split()) for cell in head[top]))


def _is_title(row: Row, below: Sequence[Row], guess: bool) -> bool:
    """Whether a row above a table with no header cannot be one of its rows."""
    first, column = row[0], [other[0] for other in below if other[0] not in MISSING_WORDS]
    if not column or first in column or first in MISSING_WORDS or first[0].isdigit():
        return False
    if len(row) != len(below[-1]):
        return len(row) == 1 or first.startswith("#")
    # A spreadsheet pads a title to the table's width.
    return guess and len(row) > 1 and not any(row[1:]) and all(map(_is_number_or_date, column))


def _is_like(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row has numbers where the data has, and a number or a value of the data."""
    if not data or len(row) != len(data[0]):
        return False
    pairs = [pair for pair in zip(row, data[0], strict=True) if MISSING_WORDS.isdisjoint(pair)]
    if any(_is_number_or_date(cell) != _is_number_or_date(other) for cell, other in pairs):
        return False
    recurs = any(a and a == b for other in data for a, b in zip(row, other, strict=False))
    return recurs or len(row) == 1 or any(map(_is_number_or_date, row))


def _is_number_or_date(cell: str) -> bool:
    return _NUMBER_OR_DATE.fullmatch(cell) is not None


def _is_header(row: Row, below: Sequence[Row], wanted: set[str]) -> bool:
    if len(wanted) > 1 and wanted <= set(row):
        return True
    if len(row) > 2 and list(row) == [str(at) for at in range(len(row))]:  # as pandas numbers them
        if len(row) == 3:
            raise InvalidInput("0, 1, 2 may be names or values: pass --header or --no-header")
        return True
    heads_numbers, recurs = 0, False
    for at, cell in enumerate(row):
        if cell not in MISSING_WORDS and not _is_number_or_date(cell):
            under = [r[at] for r in below if at < len(r) and r[at] not in MISSING_WORDS]
            heads_numbers += bool(under) and all(map(_is_number_or_date, under))
            recurs |= cell in under
    numbers, named = sum(map(_is_number_or_date, row)), not wanted.isdisjoint(row)
    if not numbers:
        # A model that was trained with no header is seldom asked with one.
        nameless = bool(wanted) and all(map(_MADE_UP.fullmatch, wanted))
        return named or heads_numbers > 0 or not (recurs or nameless or set(row) <= MISSING_WORDS)
    # Years may be names, and a first row of data may hold a stray word.
    return heads_numbers > numbers or (named and (heads_numbers > 0 or not recurs))


def apply_layout(blocks: Blocks, layout: Layout, expected: Collection[str]) -> Blocks:
    """Name the columns of the rows under a header, and drop the emptiness around them."""
    header, width = layout.header or (), len(blocks.first.columns)
    if layout.top:
        note(f"{blocks.first.source}: skipped {layout.top} title row(s) above the table.")
    given = (*header, *[""] * width)[:width]
    names = tuple(name or f"column_{at + 1}" for at, name in enumerate(given))
    made_up = frozenset(name for name, own in zip(names, given, strict=True) if header and not own)
    blocks = blocks.map(partial(replace, names=names, has_header=bool(header), unnamed=made_up))
    blocks = blocks.map(partial(_without_padding, once(partial(_last_line, blocks))))
    unasked = [at for at, name in enumerate(names) if name in made_up and name not in expected]
    blocks = blocks.without(_margins(blocks, unasked, layout.named_width))
    if len(blocks.first.names) < 2:
        return blocks
    blocks = blocks.map(partial(_refuse_totals, once(partial(_line_of_totals, blocks))))
    return blocks.map(_refuse_second_header)


def _margins(blocks: Blocks, unnamed: Sequence[int], named_width: int) -> list[int]:
    """Those columns with no name that are empty, or hold a few remarks right of the table."""
    used, rows, places = dict.fromkeys(unnamed, 0), 0, dict[int, str]()
    for grid in blocks if unnamed else ():
        rows += len(grid.lines)
        for at in unnamed:
            if (filled := ~blank(grid.columns[at])).any():
                used[at] += int(filled.sum())
                places.setdefault(at, grid.where(int(filled.argmax())))
        if max(unnamed) < named_width and all(used.values()):
            return []
    remarks = [at for at in sorted(places) if at >= named_width and 2 * used[at] <= rows]
    for at in remarks:
        note(
            f"{places[at]}: left out {blocks.first.names[at]}, which has no name and is filled in "
            f"only {used[at]:,} row(s)."
        )
    return [at for at in unnamed if not used[at]] + remarks


def _without_padding(last_line: Callable[[], int | None], grid: Grid) -> Grid:
    if len(grid.names) == 1 or not len(grid.lines):
        return grid
    if not all(blank(column[-1:]).all() for column in grid.columns) or not (last := last_line()):
        return grid
    return grid.keep_rows(grid.lines <= last)


def _last_line(blocks: Blocks) -> int | None:
    """The table's last line, if a spreadsheet has saved rows of bare separators after it.

    They are rows of gaps if there is only one, or if every column has a gap above them.
    """
    gaps, filled = np.zeros((2, len(blocks.first.names)), bool)
    last = below = 0
    for grid in blocks:
        if end := int(np.flatnonzero(~grid.empty_rows()).max(initial=-1)) + 1:
            blanks = np.array([blank(column[:end]) for column in grid.columns])
            gaps |= blanks.any(axis=1) | (below > 0)
            filled |= ~blanks.all(axis=1)
            last, below = int(grid.lines[end - 1]), 0
        below += len(grid.lines) - end
    if below < 2 or gaps[filled].all():
        return None
    note(f"{blocks.first.source}: skipped {below} empty rows below the table.")
    return last


def _last_first_cell(grid: Grid) -> tuple[int, str] | None:
    """The last row that has a value in the first column, and that value."""
    if not len(rows := grid.columns[0].is_valid().to_numpy().nonzero()[0]):
        return None
    return int(rows[-1]), as_text(grid.columns[0][int(rows[-1])].as_py())


def _refuse_totals(line_of_totals: Callable[[], int | None], grid: Grid) -> Grid:
    row, word = _last_first_cell(grid) or (0, "")
    if normal_name(word) in _TOTALS and grid.lines[row] == line_of_totals():
        grid.refuse([row], f"{word!r} begins a row of totals. Remove the row.")
    return grid


def _line_of_totals(blocks: Blocks) -> int | None:
    """The line of the table's last row, if it begins with a word that no other does."""
    line, word = 0, ""
    for grid in blocks:
        if last := _last_first_cell(grid):
            line, word = int(grid.lines[last[0]]), last[1]
    return line if sum(grid.columns[0].to_pylist().count(word) for grid in blocks) == 1 else None


def _refuse_second_header(grid: Grid) -> Grid:
    """Refuse the repeated header of joined files, which would add a class or a category."""
    same = np.ones(len(grid.lines), bool)
    for name, column in zip(grid.names, grid.columns, strict=True):
        if not holds_text(column):
            return grid
        # Each file brings its own byte-order mark, which hides any quotes after it.
        spellings = pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'], column.type)
        same &= pc.is_in(column, spellings).to_numpy()
        if not same.any():
            return grid
    grid.refuse(same.nonzero()[0], "this repeats the header. Remove the row.")
    return grid
