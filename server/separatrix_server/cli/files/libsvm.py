"""LIBSVM text: a label, then index:value pairs, on each line."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from separatrix_server.cli.files.blocks import Blocks, read_ahead
from separatrix_server.cli.files.grid import BadRow, Grid
from separatrix_server.cli.files.text import Chunk, TextFile, count_lines
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput

_PAIR = r"^\d{1,9}:[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_libsvm(file: TextFile) -> Blocks:
    """Grids of the labels, with the `pairs`."""

    def grids() -> Iterator[Grid]:
        line = 0
        for grid, count in read_ahead(partial(_grid, file.source), file.chunks()):
            yield grid.after(line)
            line += count

    return Blocks.of(grids)


def _words(contents: str) -> tuple[NDArray[np.int64], pa.Array]:
    """The numbers of the lines that hold a row, and the words of each."""
    text = pa.array([contents], pa.large_string())
    lines = pc.split_pattern_regex(text, r"\r\n|\r|\n").flatten()
    lines = pc.utf8_trim_whitespace(pc.list_element(pc.split_pattern(lines, "#"), 0))
    used = np.flatnonzero(pc.binary_length(lines).to_numpy())
    return used + 1, pc.ascii_split_whitespace(lines.take(used))


def _grid(source: str, chunk: Chunk) -> tuple[Grid, int]:
    """The rows, by their lines within the chunk, and how many lines it has."""
    lines, words = _words(chunk.data.decode())
    tokens, rows = words.flatten(), pc.list_parent_indices(words).to_numpy()
    is_pair = pc.match_substring_regex(tokens, _PAIR).to_numpy(zero_copy_only=False)
    is_first = np.diff(rows, prepend=-1) > 0
    halves = pc.split_pattern(tokens.filter(is_pair), ":")
    indices = pc.list_element(halves, 0).cast(pa.int32()).to_numpy()
    values = pc.list_element(halves, 1).cast(pa.float64()).to_numpy()
    starts = np.searchsorted(rows[is_pair], np.arange(len(lines) + 1))
    pairs = csr_array((values, indices, starts), (len(lines), int(indices.max(initial=0)) + 1))
    labels = pa.chunked_array([pc.if_else(is_pair[is_first], None, tokens.filter(is_first))])
    grid = Grid(source, ("label",), (labels,), lines, pairs=pairs, progress=chunk.progress)
    others = np.flatnonzero(~is_pair & ~is_first)
    others = others[~pc.starts_with(tokens.take(others), "qid:").to_numpy(zero_copy_only=False)]
    for at in [*others, *np.flatnonzero(is_pair)[np.isinf(values)]]:
        problem = f"{tokens[at].as_py()!r} is not {'finite' if is_pair[at] else 'index:value'}"
        text = " ".join(words[rows[at]].as_py())
        grid.bad.setdefault(int(lines[rows[at]]), BadRow(problem, text=text))
    return grid.keep_rows(~np.isin(lines, list(grid.bad))), count_lines(chunk.data)


class SparseReader:
    """A block's pairs as a matrix, `width` wide if that is given."""

    def __init__(
        self, blocks: Blocks, given_first: int | None, width: int | None, trained_first: int | None
    ) -> None:
        self._is_given, self._width, self._note = given_first is not None, width, cache(note)
        first = trained_first if given_first is None else given_first
        self.first = _shown_first_index(blocks, width) if first is None else first

    def read(self, grid: Grid) -> csr_array:
        pairs, source = grid.pairs.tocoo(), grid.source
        rows, indices, values = pairs.row, pairs.col - self.first, pairs.data
        if (indices < 0).any() and self._is_given:
            raise InvalidInput(f"{source} has a feature numbered 0, but --first-index is 1")
        if (indices < 0).any():
            # Either the training file never used its feature 0, or the two count differently.
            raise InvalidInput(
                f"{source} has a feature numbered 0, and the model's file was read from 1. If "
                "both count from 0, train again with --first-index 0; if only this one does, pass "
                "it here."
            )
        width = self._width or int(indices.max(initial=0)) + 1
        if not (known := indices < width).all():
            self._note(f"{source}: some values lie beyond the model's {width} features.")
            rows, indices, values = rows[known], indices[known], values[known]
        return csr_array((values, (rows, indices)), shape=(len(grid.lines), width))


def _shown_first_index(blocks: Blocks, width: int | None) -> int:
    highest = 0
    for grid in blocks:
        if (grid.pairs.indices == 0).any():
            return 0
        highest = max(highest, grid.pairs.indices.max(initial=0))
    if width is None or highest in (0, width):
        return 1
    raise InvalidInput(
        f"{blocks.first.source} may number its features from 0 or from 1, and the model was not "
        "trained on a LIBSVM file that would tell. Pass --first-index 0 or --first-index 1."
    )
